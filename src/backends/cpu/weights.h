// Weights: constant matrices that are packed once, when a module is compiled.
#ifndef TRV_BACKENDS_CPU_WEIGHTS_H
#define TRV_BACKENDS_CPU_WEIGHTS_H

#include "ir/module.h"
#include "kernels/packed.h"

// A matrix within a constant, and what it is packed to.
typedef struct trv_weight {
    trv_tensor *source;
    size_t offset; // Of the first row, in bytes.
    trv_matrix_layout layout;
    size_t row_count;
    trv_dtype dtype;

    // A convolution's rows may be `tap_count` runs of the layout's columns, `tap_stride` apart.
    // The layout's depth counts them all. It is 0 for a plain matrix.
    size_t tap_count;
    ptrdiff_t tap_stride;

    trv_tensor *packed;
} trv_weight;

// Sets each weight's `packed`, which the caller releases, even after a failure. Unless `cache_key`
// is 0, they are mapped from the runtime's cache if it can hold them.
TRV_MUST_USE trv_status trv_weights_pack(trv_runtime *runtime, uint64_t cache_key,
                                         trv_weight *weights, size_t count);

// The pass. In the new module, each linear whose weight follows from a constant reads it packed, as
// do most convolutions and each embedding that shares such a weight, and a dot with a constant
// matrix is a linear. It runs before constants are folded, which would make copies of the weights,
// and may run again afterwards, for the weights that folding has made.
TRV_MUST_USE trv_status trv_pack_weights(const trv_module *module, uint64_t cache_key,
                                         trv_module **out_module);

#endif
