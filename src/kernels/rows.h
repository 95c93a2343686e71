// Kernels that work on each row of an f32 matrix by itself: norms, softmax and rotary embeddings.
#ifndef TRV_KERNELS_ROWS_H
#define TRV_KERNELS_ROWS_H

#include "kernels/tier.h"

// `out` has no gaps, and may be `in` if that has none. `columns` is above 0.
typedef struct trv_rows {
    float *out;
    const float *in;
    ptrdiff_t in_pitch;
    size_t count;
    size_t columns;

    // For the norms. An RMS norm has no bias, and its scale may be NULL.
    const float *scale;
    const float *bias;
    float epsilon;

    // For rotations: all rows turn by the same angles.
    const float *cos;
    const float *sin;
    size_t pairs;
} trv_rows;

typedef void trv_row_kernel(const trv_rows *rows);

typedef struct trv_row_kernels {
    trv_row_kernel *rms_norm;
    trv_row_kernel *layer_norm;
    trv_row_kernel *softmax;
    trv_row_kernel *rotate_halves;
    trv_row_kernel *rotate_interleaved;
} trv_row_kernels;

TRV_DECLARE_TIERS(trv_row_kernels)

#endif
