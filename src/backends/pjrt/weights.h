// Weights are no part of a program's text. Each is uploaded once, shared by every plan of the
// session that uses it, and passed as an argument behind the function's own.
#ifndef TRV_BACKENDS_PJRT_WEIGHTS_H
#define TRV_BACKENDS_PJRT_WEIGHTS_H

#include "backends/pjrt/device.h"

typedef struct trv_pjrt_weight {
    struct trv_pjrt_weight *next;
    size_t user_count;  // Guarded by the back end's lock, as is `next`.
    trv_tensor *source; // Keeps the address, by which a weight is found, from being used again.
    trv_dtype dtype;    // On the device.
    trv_pjrt_buffer *buffer;
} trv_pjrt_weight;

typedef TRV_ARRAY(trv_pjrt_weight *) trv_pjrt_weights;

// Turns the large constants of a function of primitives into inputs, and appends a weight for each.
// The caller releases those, also after a failure.
TRV_MUST_USE trv_status trv_pjrt_lift_weights(trv_pjrt *self, const trv_function *function,
                                              trv_pjrt_weights *weights,
                                              trv_function **out_function);

void trv_pjrt_weights_release(trv_pjrt *self, trv_pjrt_weights *weights);

#endif
