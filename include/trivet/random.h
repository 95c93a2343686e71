// Random values. Each element is a function of the seed and of its own place alone, so the results
// are the same whatever the threads, the fusion or the device.
//
// `seed` is an integer scalar, and a value like any other: pass a new one for each draw.
#ifndef TRIVET_RANDOM_H
#define TRIVET_RANDOM_H

#include <trivet/graph.h>

TRV_BEGIN_DECLARATIONS

// Floats from 0 up to but not including 1. Compare them with a probability for a Bernoulli mask.
TRV_API trv_value *trv_random_uniform(trv_builder *builder, trv_type type, trv_value *seed);

// Floats with mean 0 and variance 1.
TRV_API trv_value *trv_random_normal(trv_builder *builder, trv_type type, trv_value *seed);

// Integers from `low` up to but not including `high`.
TRV_API trv_value *trv_random_integers(trv_builder *builder, trv_type type, trv_value *seed,
                                       int64_t low, int64_t high);

TRV_END_DECLARATIONS

#endif
