// A tier's kernel for chain.h. The choice of op is made once for a strip of vectors.
#include "kernels/chain.h"
#include "kernels/templates/math.h"

enum {
    STRIP = 8,
    STRIP_ELEMENTS = STRIP * LANES,
    LINE_ELEMENTS = 16,
    RECTANGLE_ROWS = 4,
};

// The first `vectors` of a strip are used, and lie in rows of `across`. Each has `left` lanes.
typedef struct strip_shape {
    int vectors;
    int across;
    size_t left;
} strip_shape;

SIMD_INLINE ptrdiff_t offset_in_strip(strip_shape shape, int i, ptrdiff_t pitch) {
    return i / shape.across * pitch + i % shape.across * LANES;
}

#define APPLY(expression)                                                                    \
    UNROLLED for (int i = 0; i < STRIP; i++) {                                               \
        if (i < shape.vectors) {                                                             \
            vf32 x = strip[i];                                                               \
            vf32 y = is_scalar ? simd_splat(*operand)                                        \
                               : simd_load_up_to(operand + offset_in_strip(shape, i, pitch), \
                                                 shape.left);                                \
            strip[i] = (expression);                                                         \
        }                                                                                    \
    }

// Neither NaN nor a zero, so that the processor's own minimum and maximum are exact with it first.
// For a ReLU, adding 0 then settles the sign of a zero.
SIMD_INLINE bool is_plain_bound(float bound) {
    return islessgreater(bound, 0);
}

SIMD_INLINE void apply_link(vf32 strip[STRIP], strip_shape shape, trv_link_op op, bool is_scalar,
                            const float *operand, ptrdiff_t pitch) {
    switch (op) {
    case TRV_LINK_ADD:
        APPLY(x + y)
        break;
    case TRV_LINK_MUL:
        APPLY(x * y)
        break;
    case TRV_LINK_MAX:
        if (is_scalar && is_plain_bound(*operand)) {
            APPLY(simd_max(y, x))
        } else if (is_scalar && *operand == 0 && !signbit(*operand)) {
            APPLY(simd_max(y, x) + 0.0F)
        } else {
            APPLY(simd_maximum(x, y))
        }
        break;
    case TRV_LINK_MIN:
        if (is_scalar && is_plain_bound(*operand)) {
            APPLY(simd_min(y, x))
        } else {
            APPLY(simd_minimum(x, y))
        }
        break;
    case TRV_LINK_SUB:
        APPLY(x - y)
        break;
    case TRV_LINK_SUB_FROM:
        APPLY(y - x)
        break;
    case TRV_LINK_DIV:
        APPLY(x / y)
        break;
    case TRV_LINK_DIV_INTO:
        APPLY(y / x)
        break;
    default:
        __builtin_unreachable();
    }
}

// Out of line, so that the functions' many constants do not crowd the strip out of the registers.
__attribute__((noinline)) static void map_vectors(vf32 *vectors, int count, trv_link_op op) {
    if (op == TRV_LINK_EXP) {
        for (int i = 0; i < count; i++) {
            vectors[i] = simd_exp(vectors[i]);
        }
        return;
    }

    // In stages, since a whole tanh is too long a dependency for several to be in flight.
    exp_parts parts[STRIP];
    for (int i = 0; i < count; i++) {
        parts[i] = tanh_reduce(vectors[i]);
    }
    for (int i = 0; i < count; i++) {
        parts[i].r = tanh_of_reduced(parts[i].r);
    }
    for (int i = 0; i < count; i++) {
        vectors[i] = tanh_restore(vectors[i], parts[i].rounded, parts[i].r);
    }
}

SIMD_INLINE void apply_function(vf32 strip[STRIP], int vectors, trv_link_op op) {
    vf32 stored[STRIP];
    UNROLLED for (int i = 0; i < STRIP; i++) {
        stored[i] = strip[i];
    }
    map_vectors(stored, vectors, op);
    UNROLLED for (int i = 0; i < STRIP; i++) {
        strip[i] = stored[i];
    }
}

// The strip that starts at element `at` of row `row`.
SIMD_INLINE void compute_strip(vf32 strip[STRIP], strip_shape shape, const trv_link *first,
                               const trv_link *links, size_t link_count, ptrdiff_t row, size_t at) {
    const float *start = first->operand + row * first->pitch + at;
    UNROLLED for (int i = 0; i < STRIP; i++) {
        strip[i] =
            i < shape.vectors
                ? simd_load_up_to(start + offset_in_strip(shape, i, first->pitch), shape.left)
                : (vf32){0};
    }

    for (const trv_link *link = links; link < links + link_count; link++) {
        if (__builtin_expect(link->op >= TRV_LINK_EXP, 0)) {
            apply_function(strip, shape.vectors, link->op);
        } else if (link->is_scalar) {
            apply_link(strip, shape, link->op, true, link->operand, 0);
        } else {
            apply_link(strip, shape, link->op, false, link->operand + row * link->pitch + at,
                       link->pitch);
        }
    }
}

static void run_chain(float *out, const float *first, const trv_link *links, size_t link_count,
                      size_t count, trv_traffic traffic) {
    bool streams = traffic.bypasses_cache && (uintptr_t)out % sizeof(vf32) == 0;
    const trv_link start = {.operand = first};
    vf32 strip[STRIP];
    size_t at = 0;

    for (; at + STRIP_ELEMENTS <= count; at += STRIP_ELEMENTS) {
        if (traffic.fetch_distance > 0) {
            uintptr_t ahead = (uintptr_t)(first + at) + traffic.fetch_distance * sizeof(float);
            UNROLLED for (size_t line = 0; line < STRIP_ELEMENTS; line += LINE_ELEMENTS) {
                __builtin_prefetch((const void *)(ahead + line * sizeof(float)));
            }
        }

        compute_strip(strip, (strip_shape){STRIP, STRIP, LANES}, &start, links, link_count, 0, at);
        UNROLLED for (int i = 0; i < STRIP; i++) {
            if (streams) {
                simd_stream(out + at + i * LANES, strip[i]);
            } else {
                simd_store(out + at + i * LANES, strip[i]);
            }
        }
    }

    for (; at < count; at += LANES) {
        compute_strip(strip, (strip_shape){1, 1, count - at}, &start, links, link_count, 0, at);
        simd_store_up_to(out + at, strip[0], count - at);
    }
}

SIMD_INLINE void store_strip(float *out, ptrdiff_t pitch, const vf32 strip[STRIP],
                             strip_shape shape) {
    UNROLLED for (int i = 0; i < STRIP; i++) {
        if (i < shape.vectors) {
            simd_store_up_to(out + offset_in_strip(shape, i, pitch), strip[i], shape.left);
        }
    }
}

static void run_row(float *out, const trv_link *first, const trv_link *links, size_t link_count,
                    ptrdiff_t row, size_t start, size_t end) {
    trv_link moved[TRV_CHAIN_LINKS];
    for (size_t i = 0; i < link_count; i++) {
        moved[i] = links[i];
        moved[i].operand += links[i].is_scalar ? 0 : row * links[i].pitch + (ptrdiff_t)start;
    }
    run_chain(out + start, first->operand + row * first->pitch + start, moved, link_count,
              end - start, (trv_traffic){0});
}

// A strip takes a few vectors from each of a few rows. What that leaves goes row by row.
static void run_rectangle(float *out, ptrdiff_t out_pitch, const trv_link *first,
                          const trv_link *links, size_t link_count, size_t rows, size_t columns) {
    const strip_shape wide = {STRIP, STRIP / RECTANGLE_ROWS, LANES};
    const strip_shape narrow = {RECTANGLE_ROWS, 1, LANES};
    vf32 strip[STRIP];
    ptrdiff_t row = 0;

    for (; (size_t)row + RECTANGLE_ROWS <= rows; row += RECTANGLE_ROWS) {
        size_t at = 0;
        for (; at + wide.across * LANES <= columns; at += wide.across * LANES) {
            compute_strip(strip, wide, first, links, link_count, row, at);
            store_strip(out + row * out_pitch + at, out_pitch, strip, wide);
        }
        if (at + LANES <= columns) {
            compute_strip(strip, narrow, first, links, link_count, row, at);
            store_strip(out + row * out_pitch + at, out_pitch, strip, narrow);
            at += LANES;
        }
        for (ptrdiff_t i = row; at < columns && i < row + RECTANGLE_ROWS; i++) {
            run_row(out + i * out_pitch, first, links, link_count, i, at, columns);
        }
    }
    for (; (size_t)row < rows; row++) {
        run_row(out + row * out_pitch, first, links, link_count, row, 0, columns);
    }
}

static void fence(void) {
    simd_stream_fence();
}

const trv_chain_kernels TRV_TIER(trv_chain_kernels) = {run_chain, run_rectangle, fence};
