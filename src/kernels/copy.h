// Kernels that move elements of 1, 2, 4 or 8 bytes without looking at them.
#ifndef TRV_KERNELS_COPY_H
#define TRV_KERNELS_COPY_H

#include "kernels/tier.h"

// out[row * out_pitch + column] = in[row * row_stride + column * column_stride], all counted in
// elements. A stride may be 0 or negative. There are fast paths for a column stride of 1 (rows are
// copied), one of 0 (rows are filled) and a row stride of 1 (blocks are transposed).
typedef void trv_copy_kernel(void *out, ptrdiff_t out_pitch, const void *in, ptrdiff_t row_stride,
                             ptrdiff_t column_stride, size_t rows, size_t columns);

typedef struct trv_copy_kernels {
    trv_copy_kernel *by_size[9];
} trv_copy_kernels;

TRV_DECLARE_LOWER_TIERS(trv_copy_kernels)

static inline trv_copy_kernel *trv_find_copy_kernel(trv_isa isa, size_t element_size) {
    return trv_copy_kernels_of(isa)->by_size[element_size];
}

#endif
