// A tier's kernels for sparse.h. Each is one body, specialized by a constant element size; a vf32
// stands for a vector of either type.
//
// They wait for memory and not for arithmetic, so they round the product and the sum apart, and
// give the bits that scalar code does.
#include "kernels/sparse.h"

typedef double vf64 __attribute__((vector_size(sizeof(vf32))));

enum {
    WIDEST_STRIP = 8, // Vectors of sums that stay in registers.
    PREFETCH_ENTRIES = 12,
    CACHE_LINE = 64,
};

SIMD_INLINE const char *picked(const trv_picked_rows *rows, size_t size, size_t entry) {
    size_t index = rows->wide ? ((const int64_t *)rows->indices)[entry]
                              : ((const int32_t *)rows->indices)[entry];
    return (const char *)rows->matrix + index * rows->width * size;
}

SIMD_INLINE vf32 splat_element(size_t size, const void *elements, size_t at) {
    return size == sizeof(float) ? simd_splat(((const float *)elements)[at])
                                 : (vf32)(((const double *)elements)[at] - (vf64){0});
}

SIMD_INLINE vf32 add_product(size_t size, vf32 sum, vf32 a, vf32 b) {
    return size == sizeof(float) ? sum + a * b : (vf32)((vf64)sum + (vf64)a * (vf64)b);
}

// `bytes` is a vector's worth or less.
SIMD_INLINE vf32 load_bytes(const void *from, size_t bytes) {
    return simd_load_up_to(from, bytes / sizeof(float));
}

SIMD_INLINE void prefetch_strip(const trv_picked_rows *rows, size_t size, size_t entry,
                                size_t offset, size_t bytes) {
    if (entry + PREFETCH_ENTRIES < rows->readable) {
        const char *ahead = picked(rows, size, entry + PREFETCH_ENTRIES) + offset;
        for (size_t line = 0; line < bytes; line += CACHE_LINE) {
            __builtin_prefetch(ahead + line);
        }
    }
}

// Sums `vectors` vectors from byte `offset` of each row on. Each has `bytes` bytes.
SIMD_INLINE void sum_strip(size_t size, char *out, const void *factors, const trv_picked_rows *rows,
                           size_t offset, size_t vectors, size_t bytes) {
    vf32 sums[WIDEST_STRIP] = {{0}};
    for (size_t entry = 0; entry < rows->count; entry++) {
        const char *row = picked(rows, size, entry) + offset;
        vf32 factor = splat_element(size, factors, entry);
        prefetch_strip(rows, size, entry, offset, vectors * sizeof(vf32));
        UNROLLED for (size_t i = 0; i < vectors; i++) {
            sums[i] = add_product(size, sums[i], factor, load_bytes(row + i * bytes, bytes));
        }
    }

    UNROLLED for (size_t i = 0; i < vectors; i++) {
        simd_store_up_to((void *)(out + offset + i * bytes), sums[i], bytes / sizeof(float));
    }
}

SIMD_INLINE void sum_rows(size_t size, void *out, const void *factors,
                          const trv_picked_rows *rows) {
    size_t bytes = rows->width * size;
    size_t offset = 0;
    for (; bytes - offset >= WIDEST_STRIP * sizeof(vf32); offset += WIDEST_STRIP * sizeof(vf32)) {
        sum_strip(size, out, factors, rows, offset, WIDEST_STRIP, sizeof(vf32));
    }

    UNROLLED for (int halvings = 1; halvings <= __builtin_ctz(WIDEST_STRIP); halvings++) {
        size_t vectors = WIDEST_STRIP >> halvings;
        if (bytes - offset >= vectors * sizeof(vf32)) {
            sum_strip(size, out, factors, rows, offset, vectors, sizeof(vf32));
            offset += vectors * sizeof(vf32);
        }
    }
    if (offset < bytes) {
        sum_strip(size, out, factors, rows, offset, 1, bytes - offset);
    }
}

SIMD_INLINE void store_total(size_t size, void *out, size_t at, vf32 sums) {
    if (size == sizeof(float)) {
        ((float *)out)[at] = simd_fold(sums, simd_add)[0];
        return;
    }

    double total = 0;
    UNROLLED for (int lane = 0; lane < LANES / 2; lane++) {
        total += ((vf64)sums)[lane];
    }
    ((double *)out)[at] = total;
}

SIMD_INLINE void dot_rows(size_t size, void *out, const char *factors,
                          const trv_picked_rows *rows) {
    size_t bytes = rows->width * size;
    for (size_t entry = 0; entry < rows->count; entry++) {
        const char *row = picked(rows, size, entry);
        prefetch_strip(rows, size, entry, 0, bytes < 4 * CACHE_LINE ? bytes : 4 * CACHE_LINE);

        vf32 sums = {0};
        for (size_t offset = 0; offset < bytes; offset += sizeof(vf32)) {
            sums = add_product(size, sums, load_bytes(factors + offset, bytes - offset),
                               load_bytes(row + offset, bytes - offset));
        }
        store_total(size, out, entry, sums);
    }
}

static void sum_rows_f32(void *out, const void *factors, const trv_picked_rows *rows) {
    sum_rows(sizeof(float), out, factors, rows);
}

static void sum_rows_f64(void *out, const void *factors, const trv_picked_rows *rows) {
    sum_rows(sizeof(double), out, factors, rows);
}

static void dot_rows_f32(void *out, const void *factors, const trv_picked_rows *rows) {
    dot_rows(sizeof(float), out, factors, rows);
}

static void dot_rows_f64(void *out, const void *factors, const trv_picked_rows *rows) {
    dot_rows(sizeof(double), out, factors, rows);
}

const trv_sparse_kernels TRV_TIER(trv_sparse_kernels) = {
    {sum_rows_f32, sum_rows_f64},
    {dot_rows_f32, dot_rows_f64},
};
