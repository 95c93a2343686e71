// A tier's kernels for copy.h. Each is one body, specialized by a constant element size.
#include "base/arithmetic.h"
#include "kernels/copy.h"

// As in trv_copy_kernel, with the size of an element.
typedef struct copy_job {
    uint8_t *out;
    ptrdiff_t out_pitch;
    const uint8_t *in;
    ptrdiff_t row_stride;
    ptrdiff_t column_stride;
    ptrdiff_t size;
} copy_job;

enum {
    // The side of a square whose lines, both read and written, stay in L1 while it is transposed.
    TRANSPOSE_TILE = 32,

    // Up to here, moving vectors inline beats a call to memcpy.
    SHORT_ROW_BYTES = 256,
};

SIMD_INLINE uint8_t *destination(const copy_job *job, ptrdiff_t row, ptrdiff_t column) {
    return job->out + (row * job->out_pitch + column) * job->size;
}

SIMD_INLINE const uint8_t *source(const copy_job *job, ptrdiff_t row, ptrdiff_t column) {
    return job->in + (row * job->row_stride + column * job->column_stride) * job->size;
}

SIMD_INLINE void copy_elements(const copy_job *job, ptrdiff_t row, ptrdiff_t start, ptrdiff_t end) {
    for (ptrdiff_t column = start; column < end; column++) {
        memcpy(destination(job, row, column), source(job, row, column), job->size);
    }
}

// Writes `bytes` bytes, a vector's worth at least. The last vector overlaps the one before it.
SIMD_INLINE void write_vectors(uint8_t *out, const uint8_t *in, bool repeats, size_t bytes) {
    size_t last = bytes - sizeof(vf32);
    for (size_t offset = 0; offset < last; offset += sizeof(vf32)) {
        memcpy(out + offset, in + (repeats ? 0 : offset), sizeof(vf32));
    }
    memcpy(out + last, in + (repeats ? 0 : last), sizeof(vf32));
}

SIMD_INLINE void copy_row(const copy_job *job, ptrdiff_t row, size_t bytes) {
    if (bytes > SHORT_ROW_BYTES) {
        memcpy(destination(job, row, 0), source(job, row, 0), bytes);
    } else {
        write_vectors(destination(job, row, 0), source(job, row, 0), false, bytes);
    }
}

SIMD_INLINE void fill_row(const copy_job *job, ptrdiff_t row, size_t bytes) {
    typedef uint64_t words __attribute__((vector_size(sizeof(vf32))));

    // Multiplying by a 1 in each element's lowest place repeats the element across the word.
    uint64_t element = 0;
    memcpy(&element, source(job, row, 0), job->size);
    words pattern = element * (UINT64_MAX / (UINT64_MAX >> (64 - 8 * job->size))) + (words){0};
    write_vectors(destination(job, row, 0), (const uint8_t *)&pattern, true, bytes);
}

SIMD_INLINE void transpose_square(const copy_job *job, ptrdiff_t row, ptrdiff_t column) {
    vf32 lines[LANES];
    UNROLLED for (ptrdiff_t i = 0; i < LANES; i++) {
        memcpy(&lines[i], source(job, row, column + i), sizeof(vf32));
    }
    simd_transpose(lines);
    UNROLLED for (ptrdiff_t i = 0; i < LANES; i++) {
        memcpy(destination(job, row + i, column), &lines[i], sizeof(vf32));
    }
}

SIMD_INLINE void transpose_tile(const copy_job *job, ptrdiff_t row, ptrdiff_t end_row,
                                ptrdiff_t start, ptrdiff_t end) {
    for (; job->size == sizeof(float) && row + LANES <= end_row; row += LANES) {
        ptrdiff_t column = start;
        for (; column + LANES <= end; column += LANES) {
            transpose_square(job, row, column);
        }
        for (ptrdiff_t i = 0; i < LANES && column < end; i++) {
            copy_elements(job, row + i, column, end);
        }
    }

    for (; row < end_row; row++) {
        copy_elements(job, row, start, end);
    }
}

SIMD_INLINE void copy_strided(const copy_job *job, ptrdiff_t rows, ptrdiff_t columns) {
    size_t bytes = columns * job->size;
    if (job->column_stride == 1 && bytes >= sizeof(vf32)) {
        for (ptrdiff_t row = 0; row < rows; row++) {
            copy_row(job, row, bytes);
        }
    } else if (job->column_stride == 0 && bytes >= sizeof(vf32)) {
        for (ptrdiff_t row = 0; row < rows; row++) {
            fill_row(job, row, bytes);
        }
    } else if (job->row_stride == 1) {
        for (ptrdiff_t row = 0; row < rows; row += TRANSPOSE_TILE) {
            for (ptrdiff_t column = 0; column < columns; column += TRANSPOSE_TILE) {
                transpose_tile(job, row, TRV_MIN(row + TRANSPOSE_TILE, rows), column,
                               TRV_MIN(column + TRANSPOSE_TILE, columns));
            }
        }
    } else {
        for (ptrdiff_t row = 0; row < rows; row++) {
            copy_elements(job, row, 0, columns);
        }
    }
}

#define DEFINE_COPY_KERNEL(size)                                                                  \
    static void copy_##size(void *out, ptrdiff_t out_pitch, const void *in, ptrdiff_t row_stride, \
                            ptrdiff_t column_stride, size_t rows, size_t columns) {               \
        copy_job job = {out, out_pitch, in, row_stride, column_stride, size};                     \
        copy_strided(&job, (ptrdiff_t)rows, (ptrdiff_t)columns);                                  \
    }

DEFINE_COPY_KERNEL(1)
DEFINE_COPY_KERNEL(2)
DEFINE_COPY_KERNEL(4)
DEFINE_COPY_KERNEL(8)

const trv_copy_kernels TRV_TIER(trv_copy_kernels) = {
    {[1] = copy_1, [2] = copy_2, [4] = copy_4, [8] = copy_8}};
