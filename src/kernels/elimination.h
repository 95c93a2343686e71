// The row operations of Gaussian elimination, on f32 and f64.
#ifndef TRV_KERNELS_ELIMINATION_H
#define TRV_KERNELS_ELIMINATION_H

#include "kernels/tier.h"

// Strides and pitches count elements.
typedef struct trv_row_operations {
    // row[j] -= factors[k * factor_stride] * rows[k * pitch + j], for each k below `count` in turn.
    void (*subtract)(void *row, size_t columns, const void *factors, size_t factor_stride,
                     const void *rows, size_t pitch, size_t count);

    // row[j * stride] /= divisor, which the type holds exactly.
    void (*divide)(void *row, size_t columns, size_t stride, double divisor);
} trv_row_operations;

typedef struct trv_elimination_kernels {
    trv_row_operations f32;
    trv_row_operations f64;
} trv_elimination_kernels;

TRV_DECLARE_TIERS(trv_elimination_kernels)

#endif
