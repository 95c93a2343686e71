// Conversion between any two types, quantized ones included, by way of f32.
#ifndef TRV_KERNELS_RECODE_H
#define TRV_KERNELS_RECODE_H

#include "kernels/vector.h"

// `count` is a whole number of both types' blocks.
void trv_recode(trv_isa isa, trv_dtype to, void *out, trv_dtype from, const void *in, size_t count);

#endif
