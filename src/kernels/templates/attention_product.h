// The small matrix products of attention: queries times transposed keys, and weights times values.
//
// Each result is one chain of multiply-adds in ascending depth, so the shape of the tile that holds
// it changes no bit. Nor does unpacking the right side first, which is exact.
#ifndef TRV_KERNELS_TEMPLATES_ATTENTION_PRODUCT_H
#define TRV_KERNELS_TEMPLATES_ATTENTION_PRODUCT_H

#include "kernels/attention.h"
#include "tensor/dtype.h"
#include "tensor/half.h"

enum {
    TILE_ROWS = 6,
    PANEL_VECTORS = 4,
    PANEL = PANEL_VECTORS * LANES, // The columns of one product.
    CACHE_LINE = 64,
};

// out[rows][PANEL] (+)= left[rows][depth] * right[depth][PANEL]. Pitches count elements.
typedef struct product {
    float *out;
    size_t out_pitch;
    bool accumulates;
    const float *left;
    size_t left_pitch;
    const void *right;
    ptrdiff_t right_pitch;
    size_t depth;

    // The steps in depth prefetch from four blocks in turn, since memory delivers most to several
    // streams. `ahead` counts the bytes of all four so far, and each step adds `ahead_step`.
    const char *upcoming[TRV_SPAN_BLOCKS];
    size_t ahead;
    size_t ahead_step;
} product;

typedef void product_kernel(product *job);

// Twelve sums are what sixteen registers can hold, so a tall tile goes over the depth twice.
SIMD_INLINE int passes_for(size_t rows) {
    return rows * PANEL_VECTORS <= 12 ? 1 : 2;
}

SIMD_INLINE vf32 load_right(const char *line, int vector, trv_dtype dtype) {
    return dtype == TRV_F16 ? simd_load_f16((const uint16_t *)line + vector * LANES)
                            : simd_load((const float *)line + vector * LANES);
}

// The shorter side is loaded first and stays in registers, while the other passes through one.
SIMD_INLINE void add_outer_product(vf32 sums[TILE_ROWS][PANEL_VECTORS], const float *const *left,
                                   size_t k, const char *line, int rows, int vectors,
                                   trv_dtype dtype) {
    bool is_tall = rows > vectors;
    int longer = TRV_MAX(rows, vectors);
    int shorter = TRV_MIN(rows, vectors);
    UNROLLED for (int outer = 0; outer < longer; outer++) {
        UNROLLED for (int inner = 0; inner < shorter; inner++) {
            int row = is_tall ? outer : inner;
            int v = is_tall ? inner : outer;
            sums[row][v] = simd_fma(simd_splat(left[row][k]), load_right(line, v, dtype), sums[row][v]);
        }
    }
}

SIMD_INLINE void multiply_pass(product *job, size_t column, int rows, int vectors,
                               trv_dtype dtype) {
    vf32 sums[TILE_ROWS][PANEL_VECTORS];
    const float *left[TILE_ROWS];
    UNROLLED for (int row = 0; row < rows; row++) {
        left[row] = job->left + row * job->left_pitch;
        UNROLLED for (int v = 0; v < vectors; v++) {
            const float *out = job->out + row * job->out_pitch + column + v * LANES;
            sums[row][v] = job->accumulates ? simd_load(out) : simd_splat(0);
        }
    }

    ptrdiff_t size = dtype == TRV_F16 ? sizeof(uint16_t) : sizeof(float);
    const char *line = (const char *)job->right + column * size;
    size_t ahead = job->ahead;
    for (size_t k = 0; k < job->depth; k++) {
        const char *wanted = job->upcoming[k % TRV_SPAN_BLOCKS] + ahead / TRV_SPAN_BLOCKS;
        __builtin_prefetch(wanted, 0, 2);
        if (vectors * LANES * size > CACHE_LINE) {
            __builtin_prefetch(wanted + CACHE_LINE, 0, 2);
        }
        add_outer_product(sums, left, k, line, rows, vectors, dtype);
        ahead += job->ahead_step;
        line += job->right_pitch * size;
    }
    job->ahead = ahead;

    float *out = job->out + column;
    size_t out_pitch = job->out_pitch;
    UNROLLED for (int row = 0; row < rows; row++) {
        UNROLLED for (int v = 0; v < vectors; v++) {
            simd_store(out + row * out_pitch + v * LANES, sums[row][v]);
        }
    }
}

#define DEFINE_PRODUCT(rows, dtype) \
    static void multiply_##rows##_##dtype(product *job) { \
        int vectors = PANEL_VECTORS / passes_for(rows); \
        ROLLED for (size_t column = 0; column < PANEL; column += vectors * LANES) { \
            multiply_pass(job, column, rows, vectors, dtype); \
        } \
    }
#define PRODUCT_ENTRY(rows, dtype) multiply_##rows##_##dtype,
#define EACH_HEIGHT(X, dtype) \
    X(1, dtype) X(2, dtype) X(3, dtype) X(4, dtype) X(5, dtype) X(6, dtype)

EACH_HEIGHT(DEFINE_PRODUCT, TRV_F32)
EACH_HEIGHT(DEFINE_PRODUCT, TRV_F16)

static inline product_kernel *find_product(trv_dtype dtype, size_t rows) {
    static product_kernel *const kernels[2][TILE_ROWS] = {{EACH_HEIGHT(PRODUCT_ENTRY, TRV_F32)},
                                                          {EACH_HEIGHT(PRODUCT_ENTRY, TRV_F16)}};
    return kernels[dtype == TRV_F16][rows - 1];
}

// Part of a block, as the right side of a product. Keys have a line for each element of the head,
// and values have one for each position.
typedef struct panel_source {
    trv_dtype dtype;
    bool is_keys;
    trv_kv_block block;
    ptrdiff_t line_stride;
    ptrdiff_t column_stride;
    size_t first_line;
    size_t lines;
    size_t first_column;
    size_t columns; // At most PANEL.
} panel_source;

static inline const void *panel_start(const panel_source *source) {
    ptrdiff_t index = (ptrdiff_t)source->first_line * source->line_stride +
                      (ptrdiff_t)source->first_column * source->column_stride;
    return (const char *)source->block.elements + index * (ptrdiff_t)trv_dtype_size(source->dtype);
}

SIMD_INLINE size_t scale_index(const panel_source *source, size_t line, size_t column) {
    line += source->first_line;
    column += source->first_column;
    return source->is_keys ? line / TRV_KV_GROUP * TRV_KV_BLOCK + column
                           : column / TRV_KV_GROUP * TRV_KV_BLOCK + line;
}

static void unpack_halves(float *panel, const panel_source *source) {
    const uint16_t *in = panel_start(source);
    ptrdiff_t stride = source->line_stride;
    for (float *end = panel + source->lines * PANEL; panel < end; panel += PANEL, in += stride) {
        UNROLLED for (size_t column = 0; column < PANEL; column += LANES) {
            simd_store(panel + column, simd_load_f16(in + column));
        }
    }
}

static void unpack_quantized_keys(float *panel, const panel_source *source) {
    const int8_t *in = panel_start(source);
    for (size_t first = 0; first < source->lines; first += TRV_KV_GROUP) {
        vf32 scales[PANEL_VECTORS];
        UNROLLED for (size_t v = 0; v < PANEL_VECTORS; v++) {
            scales[v] = simd_load_f16(source->block.scales + scale_index(source, first, v * LANES));
        }

        size_t end = TRV_MIN(first + TRV_KV_GROUP, source->lines);
        for (size_t line = first; line < end; line++) {
            UNROLLED for (size_t v = 0; v < PANEL_VECTORS; v++) {
                vf32 steps = simd_load_i8(in + line * TRV_KV_BLOCK + v * LANES);
                simd_store(panel + line * PANEL + v * LANES, steps * scales[v]);
            }
        }
    }
}

static void unpack_quantized_values(float *panel, const panel_source *source) {
    float scales[(PANEL + TRV_KV_GROUP - 1) / TRV_KV_GROUP * TRV_KV_BLOCK];
    const uint16_t *halves =
        source->block.scales + source->first_column / TRV_KV_GROUP * TRV_KV_BLOCK;
    for (size_t i = 0; i < TRV_COUNT_OF(scales); i += LANES) {
        simd_store(scales + i, simd_load_f16(halves + i));
    }

    const int8_t *in = panel_start(source);
    const float *scale = scales + source->first_line;
    ptrdiff_t stride = source->line_stride;
    for (float *end = panel + source->lines * PANEL; panel < end; panel += PANEL, in += stride) {
        UNROLLED for (size_t column = 0; column < PANEL; column += LANES) {
            float factor = scale[column / TRV_KV_GROUP * TRV_KV_BLOCK];
            simd_store(panel + column, simd_load_i8(in + column) * factor);
        }
        scale++;
    }
}

// For the last columns of a head whose size is no multiple of a panel's.
static void unpack_elements(float *panel, const panel_source *source) {
    const void *in = panel_start(source);
    for (size_t line = 0; line < source->lines; line++) {
        for (size_t column = 0; column < source->columns; column++) {
            size_t index = line * source->line_stride + column;
            float *out = &panel[line * PANEL + column];
            if (source->dtype == TRV_F16) {
                *out = trv_f16_to_f32(((const uint16_t *)in)[index]);
            } else {
                uint16_t scale = source->block.scales[scale_index(source, line, column)];
                *out = (float)((const int8_t *)in)[index] * trv_f16_to_f32(scale);
            }
        }
    }
}

// Writes f32[lines][PANEL], with zeros past the source's columns.
static void unpack_panel(float *panel, const panel_source *source) {
    if (source->columns < PANEL) {
        memset(panel, 0, source->lines * PANEL * sizeof(float));
    }

    if (source->dtype == TRV_F32) {
        trv_copy_kernel *copy = TRV_TIER(trv_copy_kernels).by_size[sizeof(float)];
        copy(panel, PANEL, panel_start(source), source->line_stride, source->column_stride,
             source->lines, source->columns);
    } else if (source->columns < PANEL) {
        unpack_elements(panel, source);
    } else if (source->dtype == TRV_F16) {
        unpack_halves(panel, source);
    } else if (source->is_keys) {
        unpack_quantized_keys(panel, source);
    } else {
        unpack_quantized_values(panel, source);
    }
}

#endif
