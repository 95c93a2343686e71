// A tier's kernel for chain.h. The choice of op is made once for a strip of vectors.
#include "kernels/chain.h"
#include "kernels/templates/math.h"

enum {
    STRIP = 8,
    STRIP_ELEMENTS = STRIP * LANES,
    LINE_ELEMENTS = 16
};

#define APPLY(expression)                                                                      \
    UNROLLED for (int i = 0; i < STRIP; i++) {                                                 \
        if (i < vectors) {                                                                     \
            vf32 x = strip[i];                                                                 \
            vf32 y =                                                                           \
                is_scalar ? simd_splat(*operand) : simd_load_up_to(operand + i * LANES, left); \
            strip[i] = (expression);                                                           \
        }                                                                                      \
    }

SIMD_INLINE void apply_link(vf32 strip[STRIP], int vectors, size_t left, trv_link_op op,
                            bool is_scalar, const float *operand) {
    switch (op) {
    case TRV_LINK_ADD:
        APPLY(x + y)
        break;
    case TRV_LINK_MUL:
        APPLY(x * y)
        break;
    case TRV_LINK_MAX:
        APPLY(simd_maximum(x, y))
        break;
    case TRV_LINK_MIN:
        APPLY(simd_minimum(x, y))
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

// A whole strip from element `at` on, or one vector of which `left` lanes are used.
SIMD_INLINE void compute_strip(vf32 strip[STRIP], int vectors, size_t left, const float *first,
                               const trv_link *links, size_t link_count, size_t at) {
    UNROLLED for (int i = 0; i < STRIP; i++) {
        strip[i] = i < vectors ? simd_load_up_to(first + at + i * LANES, left) : (vf32){0};
    }

    for (const trv_link *link = links; link < links + link_count; link++) {
        if (__builtin_expect(link->op >= TRV_LINK_EXP, 0)) {
            apply_function(strip, vectors, link->op);
        } else if (link->is_scalar) {
            apply_link(strip, vectors, left, link->op, true, link->operand);
        } else {
            apply_link(strip, vectors, left, link->op, false, link->operand + at);
        }
    }
}

static void run_chain(float *out, const float *first, const trv_link *links, size_t link_count,
                      size_t count, trv_traffic traffic) {
    bool streams = traffic.bypasses_cache && (uintptr_t)out % sizeof(vf32) == 0;
    vf32 strip[STRIP];
    size_t at = 0;

    for (; at + STRIP_ELEMENTS <= count; at += STRIP_ELEMENTS) {
        if (traffic.fetch_distance > 0) {
            uintptr_t ahead = (uintptr_t)(first + at) + traffic.fetch_distance * sizeof(float);
            UNROLLED for (size_t line = 0; line < STRIP_ELEMENTS; line += LINE_ELEMENTS) {
                __builtin_prefetch((const void *)(ahead + line * sizeof(float)));
            }
        }

        compute_strip(strip, STRIP, LANES, first, links, link_count, at);
        UNROLLED for (int i = 0; i < STRIP; i++) {
            if (streams) {
                simd_stream(out + at + i * LANES, strip[i]);
            } else {
                simd_store(out + at + i * LANES, strip[i]);
            }
        }
    }

    for (; at < count; at += LANES) {
        compute_strip(strip, 1, count - at, first, links, link_count, at);
        simd_store_up_to(out + at, strip[0], count - at);
    }
}

static void fence(void) {
    simd_stream_fence();
}

const trv_chain_kernels TRV_TIER(trv_chain_kernels) = {run_chain, fence};
