// CHLO's special functions, spelled out in primitives. f16 and bf16 are computed as f32.
#include <math.h>

#include "base/arithmetic.h"
#include "import/stablehlo/translation.h"

#define PI 3.14159265358979323846

static trv_value *plus(trv_builder *builder, trv_value *x, double number) {
    return trv_add(builder, x, trv_scalar_like(builder, x, number));
}

static trv_value *times(trv_builder *builder, trv_value *x, double number) {
    return trv_mul(builder, x, trv_scalar_like(builder, x, number));
}

static trv_value *over(trv_builder *builder, double number, trv_value *x) {
    return trv_div(builder, trv_scalar_like(builder, x, number), x);
}

static trv_value *below(trv_builder *builder, trv_value *x, double number) {
    return trv_less(builder, x, trv_scalar_like(builder, x, number));
}

static trv_value *equals(trv_builder *builder, trv_value *x, double number) {
    return trv_equal(builder, x, trv_scalar_like(builder, x, number));
}

// `x`, but `number` where the condition holds.
static trv_value *except(trv_builder *builder, trv_value *x, trv_value *condition, double number) {
    return trv_select(builder, condition, trv_scalar_like(builder, x, number), x);
}

static trv_value *is_whole(trv_builder *builder, trv_value *x) {
    return trv_equal(builder, x, trv_floor(builder, x));
}

// Zero and the negative integers, where the gamma function has its poles.
static trv_value *is_pole(trv_builder *builder, trv_value *x) {
    trv_value *is_not_positive = trv_less_equal(builder, x, trv_scalar_like(builder, x, 0));
    return trv_and(builder, is_not_positive, is_whole(builder, x));
}

// The coefficients start with the highest power's.
static trv_value *polynomial(trv_builder *builder, trv_value *x, const double *coefficients,
                             size_t count) {
    trv_value *sum = trv_scalar_like(builder, x, coefficients[0]);
    for (size_t i = 1; i < count; i++) {
        sum = plus(builder, trv_mul(builder, sum, x), coefficients[i]);
    }
    return sum;
}

// exp(x) / 2, which overflows only where cosh and sinh do. CHLO defines the two this way, and the
// rounding of the sum puts them a few ULP from the C library's, and next to JAX's.
static trv_value *half_exp(trv_builder *builder, trv_value *x) {
    return trv_exp(builder, plus(builder, x, log(0.5)));
}

static trv_value *hyperbolic_cosine(trv_builder *builder, trv_value *const *inputs) {
    trv_value *rising = half_exp(builder, inputs[0]);
    return trv_add(builder, rising, half_exp(builder, trv_neg(builder, inputs[0])));
}

// Near 0, with m = exp(x) - 1, it is (m + m / (m + 1)) / 2.
static trv_value *hyperbolic_sine(trv_builder *builder, trv_value *const *inputs) {
    trv_value *x = inputs[0];
    trv_value *far = half_exp(builder, x);
    far = trv_sub(builder, far, half_exp(builder, trv_neg(builder, x)));
    trv_value *m = trv_expm1(builder, x);
    trv_value *near =
        times(builder, trv_add(builder, m, trv_div(builder, m, plus(builder, m, 1))), 0.5);
    return trv_select(builder, below(builder, trv_abs(builder, x), 1), near, far);
}

// Lanczos's approximation with g = 7, for z >= -1/2 and t = z + g + 1/2:
//     gamma(z + 1) = sqrt(2 pi) t^(z + 1/2) exp(-t) a(z),  a(z) = c[0] + sum of c[k] / (z + k)
// An argument below 1/2 is reflected: gamma(x) gamma(1 - x) = pi / sin(pi x).
typedef struct lanczos {
    trv_value *is_reflected;
    trv_value *z;
    trv_value *t;
    trv_value *log_t;
    trv_value *a;
    trv_value *a_slope;
} lanczos;

static lanczos expand_lanczos(trv_builder *builder, trv_value *x) {
    static const double coefficients[] = {
        0.99999999999980993,  676.52036812188510,    -1259.1392167224029,
        771.32342877765308,   -176.61502916214060,   12.507343278686905,
        -0.13857109526572012, 9.9843695780195709e-6, 1.5056327351493116e-7,
    };
    lanczos parts = {below(builder, x, 0.5)};
    trv_value *negated = trv_neg(builder, x);
    parts.z = trv_select(builder, parts.is_reflected, negated, plus(builder, x, -1));
    parts.t = plus(builder, parts.z, 7.5);
    trv_value *ratio = trv_div(builder, parts.z, trv_scalar_like(builder, x, 7.5));
    parts.log_t = plus(builder, trv_log1p(builder, ratio), log(7.5));

    parts.a = trv_scalar_like(builder, x, coefficients[0]);
    parts.a_slope = trv_scalar_like(builder, x, 0);
    for (size_t k = 1; k < TRV_COUNT_OF(coefficients); k++) {
        trv_value *shifted = plus(builder, parts.z, (double)k);
        trv_value *squared = trv_mul(builder, shifted, shifted);
        parts.a = trv_add(builder, parts.a, over(builder, coefficients[k], shifted));
        parts.a_slope = trv_sub(builder, parts.a_slope, over(builder, coefficients[k], squared));
    }
    return parts;
}

// pi times the distance to the nearest integer, which is exact where pi x is not.
static trv_value *reduced_angle(trv_builder *builder, trv_value *x) {
    return times(builder, trv_sub(builder, x, trv_floor(builder, plus(builder, x, 0.5))), PI);
}

static trv_value *log_gamma(trv_builder *builder, trv_value *const *inputs) {
    trv_value *x = inputs[0];
    lanczos parts = expand_lanczos(builder, x);

    // (z + 1/2) log t - t, in a form that does not overflow before the result does.
    trv_value *power = plus(builder, parts.z, 0.5);
    power = trv_sub(builder, power, trv_div(builder, parts.t, parts.log_t));
    trv_value *direct = plus(builder, trv_mul(builder, power, parts.log_t), log(2 * PI) / 2);
    direct = trv_add(builder, direct, trv_log(builder, parts.a));

    trv_value *sine = trv_abs(builder, trv_sin(builder, reduced_angle(builder, x)));
    trv_value *reflected = plus(builder, trv_neg(builder, trv_log(builder, sine)), log(PI));
    reflected = trv_sub(builder, reflected, direct);

    trv_value *result = trv_select(builder, parts.is_reflected, reflected, direct);
    result = except(builder, result, is_pole(builder, x), INFINITY);
    return except(builder, result, equals(builder, x, INFINITY), INFINITY);
}

// digamma(z + 1) = log t + a'(z) / a(z) - g / t, and digamma(x) = digamma(1 - x) - pi cot(pi x).
static trv_value *digamma(trv_builder *builder, trv_value *const *inputs) {
    trv_value *x = inputs[0];
    lanczos parts = expand_lanczos(builder, x);
    trv_value *direct = trv_add(builder, parts.log_t, trv_div(builder, parts.a_slope, parts.a));
    direct = trv_sub(builder, direct, over(builder, 7, parts.t));

    trv_value *angle = reduced_angle(builder, x);
    trv_value *cosine = times(builder, trv_cos(builder, angle), PI);
    trv_value *reflected =
        trv_sub(builder, direct, trv_div(builder, cosine, trv_sin(builder, angle)));

    trv_value *result = trv_select(builder, parts.is_reflected, reflected, direct);
    return except(builder, result, is_pole(builder, x), NAN);
}

// Hurwitz's zeta(s, q), the sum of (q + k)^-s. After ten terms, with a = q + 10, Euler and
// Maclaurin give the rest: a^-s (a / (s - 1) + 1/2 + sum of B[2j] / (2j)! s (s + 1) ... (s + 2j -
// 2) / a^(2j - 1)).
static trv_value *sum_zeta(trv_builder *builder, trv_value *s, trv_value *q) {
    static const double bernoulli[] = {
        0.08333333333333333,    -0.001388888888888889,   3.306878306878307e-05,
        -8.267195767195768e-07, 2.08767569878681e-08,    -5.284190138687493e-10,
        1.3382536530684679e-11, -3.3896802963225827e-13, 8.586062056277845e-15,
        -2.174868698558062e-16, 5.5090028283602295e-18,  -1.3954464685812522e-19,
    };
    trv_value *exponent = trv_neg(builder, s);
    trv_value *sum = trv_pow(builder, q, exponent);
    for (int k = 1; k < 10; k++) {
        sum = trv_add(builder, sum, trv_pow(builder, plus(builder, q, k), exponent));
    }

    trv_value *a = plus(builder, q, 10);
    trv_value *inverse_square = over(builder, 1, trv_mul(builder, a, a));
    trv_value *series = trv_scalar_like(builder, s, bernoulli[TRV_COUNT_OF(bernoulli) - 1]);
    for (int j = TRV_COUNT_OF(bernoulli) - 1; j > 0; j--) {
        trv_value *factor = trv_mul(builder, plus(builder, s, 2 * j - 1), inverse_square);
        factor = trv_mul(builder, factor, plus(builder, s, 2 * j));
        series = plus(builder, trv_mul(builder, series, factor), bernoulli[j - 1]);
    }

    trv_value *rest = plus(builder, trv_mul(builder, series, trv_div(builder, s, a)), 0.5);
    rest = trv_add(builder, rest, trv_div(builder, a, plus(builder, s, -1)));
    trv_value *scale = trv_pow(builder, a, exponent);
    rest = trv_mul(builder, scale, rest);
    return trv_add(builder, sum, except(builder, rest, equals(builder, scale, 0), 0));
}

// At a pole, the two sides agree only for even powers. Other powers of negative numbers are NaN.
static trv_value *zeta(trv_builder *builder, trv_value *const *inputs) {
    trv_value *s = inputs[0];
    trv_value *q = inputs[1];
    trv_value *result = sum_zeta(builder, s, q);
    trv_value *at_pole = is_pole(builder, q);
    trv_value *is_even = is_whole(builder, times(builder, s, 0.5));

    result = except(builder, result, at_pole, NAN);
    result = except(builder, result, trv_and(builder, at_pole, is_even), INFINITY);
    result = except(builder, result, below(builder, s, 1), NAN);
    return except(builder, result, equals(builder, s, 1), INFINITY);
}

// polygamma(n, x) = (-1)^(n + 1) n! zeta(n + 1, x), for whole n > 0.
static trv_value *polygamma(trv_builder *builder, trv_value *const *inputs) {
    trv_value *n = inputs[0];
    trv_value *next = plus(builder, n, 1);
    trv_value *result = trv_exp(builder, log_gamma(builder, &next));
    result = trv_mul(builder, result, zeta(builder, (trv_value *[]){next, inputs[1]}));
    trv_value *negated = trv_neg(builder, result);
    result = trv_select(builder, is_whole(builder, times(builder, n, 0.5)), negated, result);

    trv_value *order_zero = digamma(builder, &inputs[1]);
    result = trv_select(builder, equals(builder, n, 0), order_zero, result);
    result = except(builder, result, trv_not(builder, is_whole(builder, n)), NAN);
    return except(builder, result, below(builder, n, 0), NAN);
}

// Giles's polynomials in w = -log(1 - x^2), from "Approximating the erfinv function". They have the
// precision of f32.
static trv_value *estimate_erf_inverse(trv_builder *builder, trv_value *x, trv_value *w) {
    static const double centre[] = {2.81022636e-08,  3.43273939e-07, -3.5233877e-06,
                                    -4.39150654e-06, 0.00021858087,  -0.00125372503,
                                    -0.00417768164,  0.246640727,    1.50140941};
    static const double tail[] = {-0.000200214257, 0.000100950558, 0.00134934322,
                                  -0.00367342844,  0.00573950773,  -0.0076224613,
                                  0.00943887047,   1.00167406,     2.83297682};
    trv_value *near = polynomial(builder, plus(builder, w, -2.5), centre, TRV_COUNT_OF(centre));
    trv_value *far =
        polynomial(builder, plus(builder, trv_sqrt(builder, w), -3), tail, TRV_COUNT_OF(tail));
    return trv_mul(builder, trv_select(builder, below(builder, w, 5), near, far), x);
}

// Halley's method on erf(y) = x, for x >= 0. Near 1, erfc keeps the precision that erf loses. Past
// the polynomials' range it starts from erfc(y) = exp(-y^2) / (y sqrt(pi)).
static trv_value *refine_erf_inverse(trv_builder *builder, trv_value *x, trv_value *y,
                                     trv_value *w) {
    trv_value *distance = plus(builder, trv_neg(builder, x), 1);
    trv_value *depth = trv_neg(builder, trv_log(builder, distance));
    trv_value *correction = times(builder, trv_log(builder, times(builder, depth, PI)), 0.5);
    trv_value *far = trv_sqrt(builder, trv_sub(builder, depth, correction));
    y = trv_select(builder, below(builder, w, 16), y, far);

    for (int i = 0; i < 3; i++) {
        trv_value *by_erf = trv_sub(builder, trv_erf(builder, y), x);
        trv_value *by_erfc = trv_sub(builder, distance, trv_erfc(builder, y));
        trv_value *error = trv_select(builder, below(builder, x, 0.5), by_erf, by_erfc);
        trv_value *growth = times(builder, trv_exp(builder, trv_mul(builder, y, y)), sqrt(PI) / 2);
        trv_value *step = trv_mul(builder, error, growth);
        y = trv_sub(builder, y,
                    trv_div(builder, step, plus(builder, trv_mul(builder, y, step), 1)));
    }
    return y;
}

trv_value *trv_erf_inverse(trv_builder *builder, trv_value *x) {
    trv_value *w = trv_neg(builder, trv_log1p(builder, trv_mul(builder, x, trv_neg(builder, x))));
    trv_value *y = estimate_erf_inverse(builder, x, w);
    trv_value *magnitude = trv_abs(builder, x);
    if (trv_value_type(x)->dtype == TRV_F64) {
        y = refine_erf_inverse(builder, magnitude, trv_abs(builder, y), w);
        y = trv_mul(builder, y, trv_sign(builder, x));
    }
    trv_value *infinity = times(builder, x, INFINITY);
    return trv_select(builder, equals(builder, magnitude, 1), infinity, y);
}

static trv_value *erf_inverse(trv_builder *builder, trv_value *const *inputs) {
    return trv_erf_inverse(builder, inputs[0]);
}

// Clenshaw's recurrence for a Chebyshev series at y / 2. For f32, the first terms are too small.
static trv_value *chebyshev(trv_builder *builder, trv_value *y, const double *coefficients,
                            size_t count) {
    double negligible = trv_value_type(y)->dtype == TRV_F64 ? 0 : 3e-9;
    trv_value *sums[3];
    sums[0] = sums[1] = sums[2] = trv_scalar_like(builder, y, 0);

    for (size_t i = 0; i < count; i++) {
        if (fabs(coefficients[i]) > negligible) {
            sums[2] = sums[1];
            sums[1] = sums[0];
            sums[0] = trv_sub(builder, trv_mul(builder, y, sums[1]), sums[2]);
            sums[0] = plus(builder, sums[0], coefficients[i]);
        }
    }
    return times(builder, trv_sub(builder, sums[0], sums[2]), 0.5);
}

// exp(-|x|) I1(x). The series are those of that over x for x in [0, 8], and of that times sqrt(x)
// for 8 / x in [0, 1].
static trv_value *bessel_i1e(trv_builder *builder, trv_value *const *inputs) {
    static const double near[] = {
        2.7779141127610464e-18,  -2.111421214358166e-17,  1.5536319577362005e-16,
        -1.1055969477353862e-15, 7.600684294735408e-15,   -5.042185504727912e-14,
        3.223793365945575e-13,   -1.9839743977649436e-12, 1.1736186298890901e-11,
        -6.663489723502027e-11,  3.625590281552117e-10,   -1.8872497517228294e-09,
        9.381537386495773e-09,   -4.445059128796328e-08,  2.0032947535521353e-07,
        -8.568720264695455e-07,  3.4702513081376785e-06,  -1.3273163656039436e-05,
        4.781565107550054e-05,   -0.00016176081582589674, 0.0005122859561685758,
        -0.0015135724506312532,  0.004156422944312888,    -0.010564084894626197,
        0.024726449030626516,    -0.05294598120809499,    0.1026436586898471,
        -0.17641651835783406,    0.25258718644363365};
    static const double far[] = {
        7.517296310842105e-18,   4.414348323071708e-18,   -4.6503053684893586e-17,
        -3.209525921993424e-17,  2.96262899764595e-16,    3.3082023109209285e-16,
        -1.8803547755107825e-15, -3.8144030724370075e-15, 1.0420276984128802e-14,
        4.272440016711951e-14,   -2.1015418427726643e-14, -4.0835511110921974e-13,
        -7.198551776245908e-13,  2.0356285441470896e-12,  1.4125807436613782e-11,
        3.2526035830154884e-11,  -1.8974958123505413e-11, -5.589743462196584e-10,
        -3.835380385964237e-09,  -2.6314688468895196e-08, -2.512236237870209e-07,
        -3.882564808877691e-06,  -0.00011058893876262371, -0.009761097491361469,
        0.7785762350182801};
    trv_value *x = trv_abs(builder, inputs[0]);
    trv_value *small = plus(builder, times(builder, x, 0.5), -2);
    small = trv_mul(builder, x, chebyshev(builder, small, near, TRV_COUNT_OF(near)));
    trv_value *large = plus(builder, over(builder, 32, x), -2);
    large = chebyshev(builder, large, far, TRV_COUNT_OF(far));
    large = trv_div(builder, large, trv_sqrt(builder, x));

    trv_value *is_small = trv_less_equal(builder, x, trv_scalar_like(builder, x, 8));
    trv_value *magnitude = trv_select(builder, is_small, small, large);
    return trv_mul(builder, trv_sign(builder, inputs[0]), magnitude);
}

static void translate_special(trv_site *site) {
    trv_dtype dtype = site->inputs[0]->type.dtype;
    for (size_t i = 0; i < site->input_count; i++) {
        site->inputs[i] = trv_convert(site->builder, site->inputs[i],
                                      trv_dtype_computed(site->inputs[i]->type.dtype));
    }
    site->outputs[0] =
        trv_convert(site->builder, site->row->function(site->builder, site->inputs), dtype);
}

const trv_translation trv_special_translations[] = {
    {"chlo.bessel_i1e", 1, 1, 0, translate_special, .function = bessel_i1e},
    {"chlo.cosh", 1, 1, 0, translate_special, .function = hyperbolic_cosine},
    {"chlo.digamma", 1, 1, 0, translate_special, .function = digamma},
    {"chlo.erf_inv", 1, 1, 0, translate_special, .function = erf_inverse},
    {"chlo.lgamma", 1, 1, 0, translate_special, .function = log_gamma},
    {"chlo.polygamma", 2, 1, 0, translate_special, .function = polygamma},
    {"chlo.sinh", 1, 1, 0, translate_special, .function = hyperbolic_sine},
    {"chlo.zeta", 2, 1, 0, translate_special, .function = zeta},
    {NULL},
};
