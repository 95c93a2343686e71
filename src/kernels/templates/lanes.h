// What every tier's vector header shares: the vector types, and what C's operators can say of them.
//
// A tier defines LANES, REGISTERS (how many vectors it has), THIS_ISA and TRV_TIER(name), includes
// this file, and defines the primitives declared below. Comparing two vectors gives a mask: a vi32
// whose lanes are 0 or -1.
#ifndef TRV_KERNELS_TEMPLATES_LANES_H
#define TRV_KERNELS_TEMPLATES_LANES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef float vf32 __attribute__((vector_size(4 * LANES)));
typedef int32_t vi32 __attribute__((vector_size(4 * LANES)));
typedef uint32_t vu32 __attribute__((vector_size(4 * LANES)));

// With a sanitizer's checks in every copy, forced inlining and unrolling take minutes to compile.
#if defined(TRV_SANITIZED)
#define SIMD_INLINE static inline __attribute__((unused))
#else
#define SIMD_INLINE static inline __attribute__((always_inline))
#endif

// Before a loop of constant length: UNROLLED. Before one whose iterations touch different elements,
// even if its arrays are the same: INDEPENDENT.
#if defined(TRV_SANITIZED)
#define UNROLLED
#define INDEPENDENT
#elif defined(__clang__)
#define UNROLLED _Pragma("clang loop unroll(full)")
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#pragma clang diagnostic ignored "-Wpass-failed"
#else
#define UNROLLED _Pragma("GCC unroll 16")
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

// Before a loop whose body is too large to be worth a second copy.
#define ROLLED _Pragma("GCC unroll 1")

// a * b + c, rounded once if the tier can.
SIMD_INLINE vf32 simd_fma(vf32 a, vf32 b, vf32 c);

// a < b ? a : b, and a > b ? a : b. So both give b if either is NaN.
SIMD_INLINE vf32 simd_min(vf32 a, vf32 b);
SIMD_INLINE vf32 simd_max(vf32 a, vf32 b);

SIMD_INLINE vf32 simd_select(vi32 mask, vf32 if_set, vf32 if_clear);
SIMD_INLINE vf32 simd_sqrt(vf32 x);
SIMD_INLINE vf32 simd_floor(vf32 x);
SIMD_INLINE vf32 simd_round_even(vf32 x);

// Only the first `count` lanes touch memory, with count < LANES. The others are loaded as 0.
SIMD_INLINE vf32 simd_load_first(const float *in, size_t count);
SIMD_INLINE void simd_store_first(float *out, vf32 x, size_t count);

// An aligned store that need not pass through the cache, and what orders such stores before others.
SIMD_INLINE void simd_stream(float *out, vf32 x);
SIMD_INLINE void simd_stream_fence(void);

SIMD_INLINE vf32 simd_load_i8(const int8_t *in);
SIMD_INLINE vf32 simd_load_f16(const uint16_t *in);
SIMD_INLINE void simd_store_f16(uint16_t *out, vf32 x);

// Lane i takes the value of lane i ^ distance, for a constant power of two.
SIMD_INLINE vf32 simd_swap(vf32 x, int distance);

// Lanes 0, 2, 4 and so on of `low`, and then those of `high`.
SIMD_INLINE vf32 simd_even_lanes(vf32 low, vf32 high);

SIMD_INLINE void simd_transpose(vf32 rows[LANES]);

// Subtracting zero changes no value, not even -0.
SIMD_INLINE vf32 simd_splat(float value) {
    return value - (vf32){0};
}

// simd_fma with one factor for all lanes. NEON takes that from a lane, and so saves the broadcast,
// but compilers do not find the instruction for a factor that is used twice.
SIMD_INLINE vf32 simd_fma_by(vf32 a, float factor, vf32 c) {
#if defined(__aarch64__)
    __asm__("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(c) : "w"(a), "w"(factor));
    return c;
#else
    return simd_fma(a, simd_splat(factor), c);
#endif
}

SIMD_INLINE vi32 simd_lane_numbers(void) {
    vi32 numbers = {0};
    UNROLLED for (int lane = 0; lane < LANES; lane++) {
        numbers[lane] = lane;
    }
    return numbers;
}

typedef float unaligned_vf32 __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

SIMD_INLINE vf32 simd_load(const float *in) {
    return *(const unaligned_vf32 *)in;
}

SIMD_INLINE void simd_store(float *out, vf32 x) {
    *(unaligned_vf32 *)out = x;
}

// A whole vector if `count` allows, so that one loop body can serve the tail too.
SIMD_INLINE vf32 simd_load_up_to(const float *in, size_t count) {
    return __builtin_expect(count >= LANES, 1) ? simd_load(in) : simd_load_first(in, count);
}

SIMD_INLINE void simd_store_up_to(float *out, vf32 x, size_t count) {
    if (__builtin_expect(count >= LANES, 1)) {
        simd_store(out, x);
    } else {
        simd_store_first(out, x, count);
    }
}

// Runs `body` with `i` at each vector of `count` elements, and `left` as the count for the two
// functions above. The body is compiled twice, so that whole vectors pay nothing for the tail.
#define FOR_VECTORS(count, body)                   \
    do {                                           \
        size_t i = 0;                              \
        for (; i + LANES <= (count); i += LANES) { \
            const size_t left = LANES;             \
            body                                   \
        }                                          \
        if (i < (count)) {                         \
            const size_t left = (count) % LANES;   \
            body                                   \
        }                                          \
    } while (0)

// The first `count` lanes of x, and `filler` in the others.
SIMD_INLINE vf32 simd_keep_first(vf32 x, size_t count, float filler) {
    return simd_select(simd_lane_numbers() < (int32_t)count, x, simd_splat(filler));
}

SIMD_INLINE vf32 simd_abs(vf32 x) {
    return (vf32)((vi32)x & INT32_MAX);
}

// `magnitude`, whose sign bit is clear, with the sign of x.
SIMD_INLINE vf32 simd_with_sign(vf32 magnitude, vf32 x) {
    return (vf32)((vi32)magnitude | ((vi32)x & INT32_MIN));
}

SIMD_INLINE vf32 simd_add(vf32 a, vf32 b) {
    return a + b;
}

SIMD_INLINE vi32 simd_is_nan(vf32 x) {
    return x != x; // NOLINT(misc-redundant-expression)
}

typedef vf32 simd_binary(vf32 a, vf32 b);

// Combines the lanes as a tree, halves first, and gives the result in all of them.
SIMD_INLINE vf32 simd_fold(vf32 x, simd_binary *combine) {
    UNROLLED for (int level = 1; level <= __builtin_ctz(LANES); level++) {
        x = combine(x, simd_swap(x, LANES >> level));
    }
    return x;
}

// Lane i of the result is the fold of rows[i], by the same tree. Overwrites the rows.
SIMD_INLINE vf32 simd_fold_each(vf32 rows[LANES], simd_binary *combine) {
    simd_transpose(rows);
    UNROLLED for (int level = 1; level <= __builtin_ctz(LANES); level++) {
        UNROLLED for (int i = 0; i < LANES / 2; i++) {
            if (i < LANES >> level) {
                rows[i] = combine(rows[i], rows[i + (LANES >> level)]);
            }
        }
    }
    return rows[0];
}

#endif
