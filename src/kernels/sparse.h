// The inner loops of sparse products: one sparse row against the rows of a dense matrix.
#ifndef TRV_KERNELS_SPARSE_H
#define TRV_KERNELS_SPARSE_H

#include "kernels/tier.h"

// The rows of `matrix`, `width` elements each, that a sparse row's `count` indices pick.
typedef struct trv_picked_rows {
    const void *matrix;
    size_t width;
    const void *indices;
    bool wide; // The indices have 64 bits, and not 32.
    size_t count;
    size_t readable; // At least `count`: the indices after those are used to prefetch.
} trv_picked_rows;

typedef void trv_picked_kernel(void *out, const void *factors, const trv_picked_rows *rows);

// Each pair is for f32 and for f64.
typedef struct trv_sparse_kernels {
    // out[k] = the sum over e, in order, of factors[e] * row e [k]
    trv_picked_kernel *sum_rows[2];

    // out[e] = the sum over k, in an order fixed by the width, of factors[k] * row e [k]
    trv_picked_kernel *dot_rows[2];
} trv_sparse_kernels;

TRV_DECLARE_LOWER_TIERS(trv_sparse_kernels)

#endif
