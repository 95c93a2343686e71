// Elementary functions of a vector of f32.
//
// Each reduces its argument and evaluates a minimax polynomial, whose coefficients are listed from
// the constant term up. tests/kernels/math_test.c holds the bound on each function's error.
#ifndef TRV_KERNELS_TEMPLATES_MATH_H
#define TRV_KERNELS_TEMPLATES_MATH_H

#include <math.h>

#include "base/arithmetic.h"

// ln 2 in two parts. The first is short enough for its product with any exponent to be exact.
#define LN2_HIGH 0x1.63p-1F
#define LN2_LOW (-2.12194440e-4F)

// Adding this to a small float rounds it to an integer, which is then in the sum's low bits.
#define ROUNDER 0x1.8p23F

#define POLYNOMIAL(x, coefficients) simd_polynomial(x, coefficients, TRV_COUNT_OF(coefficients))

SIMD_INLINE vf32 simd_polynomial(vf32 x, const float *coefficients, int count) {
    vf32 sum = simd_splat(coefficients[count - 1]);
    UNROLLED for (int i = count - 2; i >= 0; i--) {
        sum = simd_fma(sum, x, simd_splat(coefficients[i]));
    }
    return sum;
}

// IEEE 754's minimum and maximum: NaN if either operand is, and -0 is below +0.
#if defined(__aarch64__)
SIMD_INLINE vf32 simd_minimum(vf32 a, vf32 b) {
    return vminq_f32(a, b);
}

SIMD_INLINE vf32 simd_maximum(vf32 a, vf32 b) {
    return vmaxq_f32(a, b);
}
#else
SIMD_INLINE vf32 simd_minimum(vf32 a, vf32 b) {
    return (vf32)((vi32)simd_min(a, b) | (vi32)simd_min(b, a));
}

SIMD_INLINE vf32 simd_maximum(vf32 a, vf32 b) {
    vi32 one = (vi32)simd_max(a, b);
    vi32 other = (vi32)simd_max(b, a);
    return (vf32)((one | other) ^ ((one ^ other) & INT32_MIN));
}
#endif

// x = n ln 2 + r with |r| <= ln 2 / 2, so e^x = 2^n e^r. `rounded` is n + ROUNDER.
typedef struct exp_parts {
    vf32 rounded;
    vf32 r;
} exp_parts;

SIMD_INLINE exp_parts exp_reduce(vf32 x) {
    vf32 rounded = simd_fma(x, simd_splat((float)M_LOG2E), simd_splat(ROUNDER));
    vf32 n = rounded - ROUNDER;
    vf32 r = simd_fma(n, simd_splat(-LN2_LOW), simd_fma(n, simd_splat(-LN2_HIGH), x));
    return (exp_parts){rounded, r};
}

// (e^r - 1 - r) / r^2
SIMD_INLINE vf32 exp_curvature(vf32 r) {
    static const float series[] = {0.49999994F, 0.166665211F, 0.0416682623F, 0.00836867187F,
                                   0.00138209667F};
    return POLYNOMIAL(r, series);
}

SIMD_INLINE vf32 exp_of_reduced(vf32 r) {
    return simd_fma(simd_fma(exp_curvature(r), r, simd_splat(1)), r, simd_splat(1));
}

// 2^(n + shift), which must be a normal float, or else 2^-127, which comes out as 0.
SIMD_INLINE vf32 exp_power(vf32 rounded, unsigned shift) {
    return (vf32)(((vu32)rounded + (127 + shift)) << 23);
}

// e^x for x <= 88, but 0 where that is below 2^-126.5. For weights that are summed with a 1.
SIMD_INLINE vf32 simd_exp_flushing(vf32 x) {
    exp_parts parts = exp_reduce(simd_max(simd_splat(-88), x));
    return exp_of_reduced(parts.r) * exp_power(parts.rounded, 0);
}

// e^x for x <= 0. The last multiplication rounds the subnormal results.
SIMD_INLINE vf32 simd_exp_negative(vf32 x) {
    exp_parts parts = exp_reduce(simd_max(simd_splat(-104), x));
    return exp_of_reduced(parts.r) * exp_power(parts.rounded, 64) * 0x1p-64F;
}

// 2^n comes as two factors, so that results may be subnormal or overflow.
SIMD_INLINE vf32 simd_exp(vf32 x) {
    exp_parts parts = exp_reduce(simd_min(simd_splat(89), simd_max(simd_splat(-104), x)));
    vu32 biased = (vu32)parts.rounded + 2 * 127;
    vu32 half = biased >> 1;
    return exp_of_reduced(parts.r) * (vf32)(half << 23) * (vf32)((biased - half) << 23);
}

// e^x - 1 = 2^n (e^r - 1) + (2^n - 1), halved on the way so that n may be 128.
SIMD_INLINE vf32 simd_expm1(vf32 x) {
    exp_parts parts = exp_reduce(simd_min(simd_splat(89), simd_max(simd_splat(-20), x)));
    vf32 power = exp_power(parts.rounded, -1U);
    vf32 small = simd_fma(parts.r * parts.r, exp_curvature(parts.r), parts.r);
    return simd_select(simd_abs(x) < 0x1p-25F, x, 2 * simd_fma(power, small, power - 0.5F));
}

// x = 2^e (1 + f) with 1 + f between 2/3 and 4/3, so log x = e ln 2 + f + f^2 P(f).
SIMD_INLINE vf32 simd_log(vf32 x) {
    static const float series[] = {-0.5F,         0.333332151F,  -0.249998033F,
                                   0.200104371F,  -0.166802883F, 0.140055016F,
                                   -0.121865489F, 0.139858559F,  -0.128830984F};
    const uint32_t two_thirds = 0x3F2AAAAB;

    vi32 is_tiny = x < 0x1p-126F;
    vu32 bits = (vu32)simd_select(is_tiny, x * 0x1p23F, x);
    vi32 exponent = (vi32)(bits - two_thirds) >> 23;
    vf32 f = (vf32)(bits - ((vu32)exponent << 23)) - 1;
    vf32 e = __builtin_convertvector(exponent - (is_tiny & 23), vf32);

    vf32 result = simd_fma(e, simd_splat((float)M_LN2), simd_fma(f * f, POLYNOMIAL(f, series), f));
    result = simd_select(x < INFINITY, result, x);
    return simd_select(x == 0, simd_splat(-INFINITY), (vf32)((vi32)result | (x < 0)));
}

// What rounding 1 + x loses is put back through the logarithm's slope.
SIMD_INLINE vf32 simd_log1p(vf32 x) {
    vf32 sum = 1 + x;
    vf32 lost = (x - (sum - 1)) / sum;
    return simd_with_sign(simd_abs(simd_log(sum) + (vf32)((vi32)lost & ~simd_is_nan(lost))), x);
}

// With a = n ln 2 / 2 + r and t = tanh r, the addition formula gives
// tanh a = (2^n - 1 + (2^n + 1) t) / (2^n + 1 + (2^n - 1) t). From 9.1 on, that is 1.
SIMD_INLINE exp_parts tanh_reduce(vf32 x) {
    vf32 a = simd_min(simd_splat(9.1F), simd_abs(x));
    vf32 rounded = simd_fma(a, simd_splat(2 * (float)M_LOG2E), simd_splat(ROUNDER));
    return (exp_parts){rounded, simd_fma(rounded - ROUNDER, simd_splat((float)M_LN2 / -2), a)};
}

SIMD_INLINE vf32 tanh_of_reduced(vf32 r) {
    static const float series[] = {-0.333333224F, 0.133311421F, -0.0527152084F};
    vf32 square = r * r;
    return simd_fma(r * square, POLYNOMIAL(square, series), r);
}

SIMD_INLINE vf32 tanh_restore(vf32 x, vf32 rounded, vf32 t) {
    vf32 below = exp_power(rounded, 0) - 1;
    vf32 above = exp_power(rounded, 0) + 1;
    return simd_with_sign(simd_fma(above, t, below) / simd_fma(below, t, above), x);
}

SIMD_INLINE vf32 simd_tanh(vf32 x) {
    exp_parts parts = tanh_reduce(x);
    return tanh_restore(x, parts.rounded, tanh_of_reduced(parts.r));
}

// factor / (1 + e^-x), by way of e^-|x|, which cannot overflow.
SIMD_INLINE vf32 simd_scaled_sigmoid(vf32 factor, vf32 x) {
    vf32 small = simd_exp_negative(-simd_abs(x));
    return simd_select(x < 0, factor * small, factor) / (1 + small);
}

SIMD_INLINE vf32 simd_sigmoid(vf32 x) {
    return simd_scaled_sigmoid(simd_splat(1), x);
}

SIMD_INLINE vf32 simd_silu(vf32 x) {
    return simd_scaled_sigmoid(x, x);
}

// (1 + tanh u) / 2 is the sigmoid of 2u, with u = sqrt(2 / pi) (x + 0.044715 x^3).
SIMD_INLINE vf32 simd_gelu_tanh(vf32 x) {
    vf32 slope = simd_fma(x * x, simd_splat(0.0713548163F), simd_splat(1.59576912F));
    return simd_scaled_sigmoid(x, x * slope);
}

// erf a = 1 - e^(a P(a) - a), computed as in expm1. From 4 on, that is 1.
SIMD_INLINE vf32 simd_erf(vf32 x) {
    static const float series[] = {-0.128379166F,   -0.636619568F,   -0.102776304F,
                                   0.0191478226F,   0.000169503386F, -0.00167567364F,
                                   0.000637360383F, -0.00011885992F, 9.38773064e-06F};
    vf32 a = simd_min(simd_splat(4), simd_abs(x));
    vf32 exponent = simd_fma(a, POLYNOMIAL(a, series), -a);
    vf32 rounded = simd_fma(exponent, simd_splat((float)M_LOG2E), simd_splat(ROUNDER));
    vf32 r = simd_fma(rounded - ROUNDER, simd_splat(-(float)M_LN2), exponent);

    vf32 power = exp_power(rounded, 0);
    return simd_with_sign(simd_fma(-power, simd_fma(r * r, exp_curvature(r), r), 1 - power), x);
}

// 2^64 erfc(a sqrt(share)) for a >= 0, from erfc z = e^(-z^2) / (1 + z sqrt(pi) - z P(z) / Q(z)).
// An error in z^2 would grow with z, so it is taken as an exact square and a small remainder.
SIMD_INLINE vf32 erfc_enlarged(vf32 a, float share) {
    static const float above[] = {0.644073665F, 0.559963286F, 0.223184109F, 0.0388054438F};
    static const float below[] = {1, 1.29361463F, 0.79019326F, 0.257427007F, 0.0388100408F};

    a = simd_min(simd_splat(10.5F / sqrtf(share)), a);
    vf32 high = (vf32)((vu32)a & 0xFFFFF000);
    exp_parts parts = exp_reduce(high * high * -share);
    vf32 r = simd_fma((high - a) * share, a + high, parts.r);

    vf32 z = a * sqrtf(share);
    vf32 rest = simd_fma(-z, POLYNOMIAL(z, above) / POLYNOMIAL(z, below), simd_splat(1));
    vf32 divisor = simd_fma(z, simd_splat(1.7724539F), rest);
    return exp_of_reduced(r) / divisor * exp_power(parts.rounded, 64);
}

SIMD_INLINE vf32 simd_erfc(vf32 x) {
    vf32 tail = erfc_enlarged(simd_abs(x), 1) * 0x1p-64F;
    return simd_select(x < 0, 2 - tail, tail);
}

// x times the normal distribution's mass below x. Going by erfc keeps the negative tail accurate.
SIMD_INLINE vf32 simd_gelu(vf32 x) {
    vf32 tail = erfc_enlarged(simd_abs(x), 0.5F) * 0x1p-65F;
    return x * simd_select(x < 0, tail, 1 - tail);
}

#endif
