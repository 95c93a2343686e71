// The transforms of Winograd's F(4x4, 3x3).
//
// Along one axis, four results of a filter g over six elements d come from six products, one for
// each of the points 0, infinity, A, -A, B and -B:
//
//   y[k] = sum over points p of p^k * g(p) * d_p / n_p
//
// where g(p) is the filter as a polynomial, d_p is d times the coefficients of the polynomial that
// vanishes at the other finite points, and n_p is that polynomial's value at p. Infinity counts for
// y[3] alone. A and B lie on either side of 1, which loses less than the usual 1 and 2 do, and are
// short enough for all constants but the n_p to be exact.
#ifndef TRV_KERNELS_TEMPLATES_WINOGRAD_H
#define TRV_KERNELS_TEMPLATES_WINOGRAD_H

#include "kernels/convolution.h"
#include "kernels/packed.h"

#define POINT_A 0.625F
#define POINT_B 1.5F
#define SQUARE_A (POINT_A * POINT_A)
#define SQUARE_B (POINT_B * POINT_B)

enum {
    TILE = TRV_WINOGRAD_TILE,
    PATCH = TRV_WINOGRAD_PATCH,
};

SIMD_INLINE vf32 add_scaled(vf32 sum, float factor, vf32 x) {
    return simd_fma(simd_splat(factor), x, sum);
}

// even + point * odd, and even - point * odd
SIMD_INLINE void at_both_signs(vf32 out[2], vf32 even, float point, vf32 odd) {
    out[0] = add_scaled(even, point, odd);
    out[1] = add_scaled(even, -point, odd);
}

SIMD_INLINE void transform_elements(vf32 out[PATCH], const vf32 d[PATCH]) {
    UNROLLED for (int i = 0; i < 2; i++) {
        vf32 upper = add_scaled(d[i + 4], -(SQUARE_A + SQUARE_B), d[i + 2]);
        out[i] = add_scaled(upper, SQUARE_A * SQUARE_B, d[i]);
    }
    at_both_signs(out + 2, add_scaled(d[4], -SQUARE_B, d[2]), POINT_A,
                  add_scaled(d[3], -SQUARE_B, d[1]));
    at_both_signs(out + 4, add_scaled(d[4], -SQUARE_A, d[2]), POINT_B,
                  add_scaled(d[3], -SQUARE_A, d[1]));
}

// The filter at points 2 * pair and 2 * pair + 1.
SIMD_INLINE void evaluate_filter(vf32 out[2], int pair, vf32 g0, vf32 g1, vf32 g2) {
    float point = pair == 1 ? POINT_A : POINT_B;
    if (pair == 0) {
        out[0] = g0;
        out[1] = g2;
    } else {
        at_both_signs(out, add_scaled(g0, point * point, g2), point, g1);
    }
}

SIMD_INLINE void combine_products(vf32 y[TILE], const vf32 m[PATCH]) {
    const float by_a = (float)(0.5 / (SQUARE_A * (double)(SQUARE_A - SQUARE_B)));
    const float by_b = (float)(0.5 / (SQUARE_B * (double)(SQUARE_B - SQUARE_A)));
    vf32 even[2] = {(m[2] + m[3]) * by_a, (m[4] + m[5]) * by_b};
    vf32 odd[2] = {(m[2] - m[3]) * (by_a * POINT_A), (m[4] - m[5]) * (by_b * POINT_B)};

    y[0] = add_scaled(even[0] + even[1], 1 / (SQUARE_A * SQUARE_B), m[0]);
    y[1] = odd[0] + odd[1];
    y[2] = add_scaled(even[0] * SQUARE_A, SQUARE_B, even[1]);
    y[3] = add_scaled(add_scaled(m[1], SQUARE_A, odd[0]), SQUARE_B, odd[1]);
}

SIMD_INLINE void transform_patch_vector(float *out, size_t pitch, const float *const *patch,
                                        size_t at, size_t left) {
    vf32 rows[PATCH][PATCH];
    ROLLED for (int row = 0; row < PATCH; row++) {
        vf32 line[PATCH];
        UNROLLED for (int i = 0; i < PATCH; i++) {
            line[i] = simd_load_up_to(patch[row * PATCH + i] + at, left);
        }
        transform_elements(rows[row], line);
    }

    ROLLED for (int column = 0; column < PATCH; column++) {
        vf32 line[PATCH];
        vf32 points[PATCH];
        UNROLLED for (int i = 0; i < PATCH; i++) {
            line[i] = rows[i][column];
        }
        transform_elements(points, line);
        UNROLLED for (int i = 0; i < PATCH; i++) {
            simd_store(out + (i * PATCH + column) * pitch + at, points[i]);
        }
    }
}

static void transform_patch(float *out, size_t pitch, const float *const *patch, size_t count) {
    FOR_VECTORS(count, { transform_patch_vector(out, pitch, patch, i, left); });
}

SIMD_INLINE void transform_filter_pair(float *out, size_t pitch, const float *const *taps,
                                       size_t count, int pair) {
    for (size_t at = 0; at < count; at += LANES) {
        vf32 columns[3][2];
        UNROLLED for (int i = 0; i < 3; i++) {
            evaluate_filter(columns[i], pair, simd_load(taps[i] + at), simd_load(taps[3 + i] + at),
                            simd_load(taps[6 + i] + at));
        }

        float *to = out + at;
        UNROLLED for (int i = 0; i < PATCH; i++, to += 2 * pitch) {
            vf32 points[2];
            evaluate_filter(points, i % 3, columns[0][i / 3], columns[1][i / 3], columns[2][i / 3]);
            simd_store(to, points[0]);
            simd_store(to + pitch, points[1]);
        }
    }
}

static void transform_filters(float *out, size_t pitch, const float *const *taps, size_t count,
                              int pair) {
    const float *kept[9];
    memcpy(kept, taps, sizeof kept);
    if (pair == 0) {
        transform_filter_pair(out, pitch, kept, count, 0);
    } else if (pair == 1) {
        transform_filter_pair(out, pitch, kept, count, 1);
    } else {
        transform_filter_pair(out, pitch, kept, count, 2);
    }
}

// Gives 0 in the lanes whose results are all finite, and NaN in the others.
SIMD_INLINE vf32 finish_tile_vector(float *const *outs, size_t filter, const float *products,
                                    size_t pitch, size_t left) {
    vf32 rows[PATCH][TILE];
    ROLLED for (int row = 0; row < PATCH; row++) {
        vf32 line[PATCH];
        UNROLLED for (int i = 0; i < PATCH; i++) {
            line[i] = simd_load_up_to(products + (row * PATCH + i) * pitch, left);
        }
        combine_products(rows[row], line);
    }

    vf32 probe = {0};
    ROLLED for (int column = 0; column < TILE; column++) {
        vf32 line[PATCH];
        vf32 results[TILE];
        UNROLLED for (int i = 0; i < PATCH; i++) {
            line[i] = rows[i][column];
        }
        combine_products(results, line);
        UNROLLED for (int i = 0; i < TILE; i++) {
            simd_store_up_to(outs[i * TILE + column] + filter, results[i], left);
        }
        probe = add_scaled(probe, 0, (results[0] + results[1]) + (results[2] + results[3]));
    }
    return probe;
}

static bool finish_tile(float *const *outs, size_t filter, const float *products, size_t pitch,
                        size_t count) {
    vf32 probe = {0};
    FOR_VECTORS(count,
                { probe += finish_tile_vector(outs, filter + i, products + i, pitch, left); });
    return simd_fold(probe, simd_add)[0] == 0;
}

#endif
