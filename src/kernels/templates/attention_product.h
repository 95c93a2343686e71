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
    PANEL = PANEL_VECTORS * LANES,
    CACHE_LINE = 64,

    // The processors that prefer one stream all have AVX-512, so no other tier holds its loops.
    MAY_STREAM = LANES > 8,
};

// Keeps the compiler from deriving dozens of addresses from a value ahead of time, and spilling
// them.
#define HIDE(value) __asm__ volatile("" : "+r"(value))

typedef enum panel_kind {
    PANEL_F32,
    PANEL_F16,
    PANEL_I8_KEYS,   // Its scales are [group of lines][64].
    PANEL_I8_VALUES, // Its scales are [group of columns][64], with one for each line.
    PANEL_KIND_COUNT,
} panel_kind;

// The right side of a product: lines of PANEL columns. Keys have a line for each element of the
// head, and values have one for each position.
typedef struct panel {
    panel_kind kind;
    const char *lines;
    ptrdiff_t pitch; // In bytes.
    const float *scales;
} panel;

// out[rows][PANEL] (+)= left[rows][depth] * right[depth][PANEL]
typedef struct product {
    float *out;
    size_t out_pitch;
    bool accumulates;
    const float *left;
    size_t left_pitch;
    panel right;
    size_t depth;

    // The steps in depth prefetch from four blocks in turn, since memory delivers most to several
    // streams. `ahead` counts the bytes of all four so far, and each step adds `ahead_step`.
    const char *upcoming[TRV_SPAN_BLOCKS];
    size_t ahead;
    size_t ahead_step;

    // What that brings waits in the L2 cache. Each line fetches the same of the next panel from
    // there.
    uintptr_t to_next_panel;

    // Or, if this is not 0, each step prefetches from here on as much as it reads.
    uintptr_t stream;
} product;

typedef void product_kernel(product *job);

// The vector at `column` of line `k`, which starts at `line`. `kind` is the panel's, as a constant.
SIMD_INLINE vf32 load_panel(panel_kind kind, const char *line, const float *scales, size_t k,
                            size_t column) {
    if (kind == PANEL_F32) {
        return simd_load((const float *)line + column);
    }
    if (kind == PANEL_F16) {
        return simd_load_f16((const uint16_t *)line + column);
    }

    vf32 steps = simd_load_i8((const int8_t *)line + column);
    if (kind == PANEL_I8_KEYS) {
        return steps * simd_load(scales + k / TRV_KV_GROUP * TRV_KV_BLOCK + column);
    }
    size_t group = column % PANEL / TRV_KV_GROUP;
    return steps * scales[group * TRV_KV_BLOCK + k];
}

// Three quarters of the registers can hold sums, so with sixteen a tall tile goes over the depth
// twice.
SIMD_INLINE int passes_for(size_t rows) {
    return rows * PANEL_VECTORS <= REGISTERS * 3 / 4 ? 1 : 2;
}

SIMD_INLINE void prefetch_lines(const char *wanted, size_t size) {
    UNROLLED for (size_t line = 0; line < size; line += CACHE_LINE) {
        __builtin_prefetch(wanted + line, 0, 2);
    }
}

// A tile's way through the depth. All but `line` stay the same, and the counts are constants.
typedef struct pass {
    int rows;
    int vectors;
    panel_kind kind;
    size_t column;
    const float *left[TILE_ROWS];
    const char *line;
    ptrdiff_t pitch;
    const float *scales;
} pass;

// The shorter side stays in registers, while the longer passes through one.
SIMD_INLINE void add_line(pass *at, size_t k, vf32 sums[TILE_ROWS][PANEL_VECTORS]) {
    bool is_tall = at->rows > at->vectors;
    int longer = TRV_MAX(at->rows, at->vectors);
    int shorter = TRV_MIN(at->rows, at->vectors);
    UNROLLED for (int outer = 0; outer < longer; outer++) {
        UNROLLED for (int inner = 0; inner < shorter; inner++) {
            int row = is_tall ? outer : inner;
            int v = is_tall ? inner : outer;
            vf32 right = load_panel(at->kind, at->line, at->scales, k, at->column + v * LANES);
            sums[row][v] = simd_fma_by(right, at->left[row][k], sums[row][v]);
        }
    }
    at->line += at->pitch;
}

// Whole tiles of f32 do nearly all of a prefill's work. So many of them meet a panel that each has
// only a few lines to prefetch, and can do that first.
SIMD_INLINE void add_lines_to_whole_tile(const product *job, pass *at,
                                         vf32 sums[TILE_ROWS][PANEL_VECTORS]) {
    size_t end = job->ahead + job->depth * job->ahead_step;
    for (size_t line = job->ahead / CACHE_LINE; line < end / CACHE_LINE; line++) {
        prefetch_lines(job->upcoming[line % TRV_SPAN_BLOCKS] + line / TRV_SPAN_BLOCKS * CACHE_LINE,
                       1);
    }
    _Pragma("GCC unroll 4") for (size_t k = 0; k < job->depth; k++) {
        add_line(at, k, sums);
    }
}

SIMD_INLINE size_t bytes_of_step(const pass *at) {
    return (size_t)at->vectors * LANES *
           (at->kind == PANEL_F32   ? 4
            : at->kind == PANEL_F16 ? 2
                                    : 1);
}

SIMD_INLINE void add_lines_behind_stream(product *job, pass *at,
                                         vf32 sums[TILE_ROWS][PANEL_VECTORS]) {
    uintptr_t stream = job->stream;
    for (size_t k = 0; k < job->depth; k++, stream += bytes_of_step(at)) {
        UNROLLED for (size_t line = 0; line < bytes_of_step(at); line += CACHE_LINE) {
            __builtin_prefetch((const void *)(stream + line));
        }
        add_line(at, k, sums);
    }
    job->stream = stream;
}

SIMD_INLINE void add_lines_and_prefetch(const product *job, pass *at,
                                        vf32 sums[TILE_ROWS][PANEL_VECTORS]) {
    for (size_t k = 0, ahead = job->ahead; k < job->depth; k++, ahead += job->ahead_step) {
        prefetch_lines(job->upcoming[k % TRV_SPAN_BLOCKS] + ahead / TRV_SPAN_BLOCKS,
                       bytes_of_step(at));
        if (at->kind != PANEL_F32) {
            __builtin_prefetch((const void *)((uintptr_t)at->line + job->to_next_panel));
        }
        add_line(at, k, sums);
    }
}

SIMD_INLINE void multiply_pass(product *job, size_t column, int rows, int vectors,
                               panel_kind kind) {
    HIDE(job);
    vf32 sums[TILE_ROWS][PANEL_VECTORS];
    pass at = {
        rows, vectors, kind, column, {0}, job->right.lines, job->right.pitch, job->right.scales};
    const float *earlier = job->out + column;
    UNROLLED for (int row = 0; row < rows; row++, earlier += job->out_pitch) {
        at.left[row] = job->left + row * job->left_pitch;
        UNROLLED for (int v = 0; v < vectors; v++) {
            sums[row][v] = job->accumulates ? simd_load(earlier + v * LANES) : simd_splat(0);
        }
    }

    if (kind == PANEL_F32 && rows == TILE_ROWS) {
        add_lines_to_whole_tile(job, &at, sums);
    } else if (MAY_STREAM && job->stream) {
        add_lines_behind_stream(job, &at, sums);
    } else {
        add_lines_and_prefetch(job, &at, sums);
    }

    HIDE(job);
    job->ahead += job->depth * job->ahead_step;

    float *out = job->out + column;
    size_t out_pitch = job->out_pitch;
    UNROLLED for (int row = 0; row < rows; row++) {
        UNROLLED for (int v = 0; v < vectors; v++) {
            simd_store(out + row * out_pitch + v * LANES, sums[row][v]);
        }
    }
}

#define DEFINE_PRODUCT(rows, kind)                                                  \
    static void multiply_##rows##_##kind(product *job) {                            \
        int vectors = PANEL_VECTORS / passes_for(rows);                             \
        ROLLED for (size_t column = 0; column < PANEL; column += vectors * LANES) { \
            multiply_pass(job, column, rows, vectors, PANEL_##kind);                \
        }                                                                           \
    }
#define PRODUCT_ENTRY(rows, kind) [PANEL_##kind][rows - 1] = multiply_##rows##_##kind,

// clang-format off
#define EACH_HEIGHT(X, kind) X(1, kind) X(2, kind) X(3, kind) X(4, kind) X(5, kind) X(6, kind)
#define EACH_PRODUCT(X) \
    EACH_HEIGHT(X, F32) EACH_HEIGHT(X, F16) EACH_HEIGHT(X, I8_KEYS) EACH_HEIGHT(X, I8_VALUES)
// clang-format on

EACH_PRODUCT(DEFINE_PRODUCT)

// `rows_left` may be more than one tile takes.
static inline void multiply_tile(product *job, size_t rows_left) {
    static product_kernel *const kernels[PANEL_KIND_COUNT][TILE_ROWS] = {
        EACH_PRODUCT(PRODUCT_ENTRY)};
    kernels[job->right.kind][TRV_MIN(rows_left, TILE_ROWS) - 1](job);
}

SIMD_INLINE void unpack_lines(float *out, panel from, size_t lines, panel_kind kind) {
    for (size_t k = 0; k < lines; k++, from.lines += from.pitch) {
        UNROLLED for (size_t column = 0; column < PANEL; column += LANES) {
            simd_store(out + k * PANEL + column,
                       load_panel(kind, from.lines, from.scales, k, column));
        }
    }
}

// Writes f32[lines][PANEL].
static void unpack_panel(float *out, const panel *from, size_t lines) {
    switch (from->kind) {
    case PANEL_F16:
        unpack_lines(out, *from, lines, PANEL_F16);
        break;
    case PANEL_I8_KEYS:
        unpack_lines(out, *from, lines, PANEL_I8_KEYS);
        break;
    case PANEL_I8_VALUES:
        unpack_lines(out, *from, lines, PANEL_I8_VALUES);
        break;
    default:
        unpack_lines(out, *from, lines, PANEL_F32);
    }
}

#endif
