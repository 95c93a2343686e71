// The f32 functions that have vector kernels, against the C library's doubles.
#include <math.h>

#include "base/arithmetic.h"
#include "kernels/vector.h"
#include "support/kernel_check.h"
#include "tensor/half.h"

enum {
    BATCH = 4096
};

typedef struct function {
    const char *name;
    double (*exact)(double);
    double ulps;

    // Left of this, rounding the argument or a subnormal factor costs more than the bound. Results
    // there are tiny, and are held to an absolute bound.
    float tail;
} function;

static double rsqrt(double x) {
    return 1 / sqrt(x);
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double silu(double x) {
    return x * sigmoid(x);
}

static double gelu(double x) {
    return x * (erfc(-x * M_SQRT1_2) / 2);
}

static double gelu_tanh(double x) {
    return x * sigmoid(2 * sqrt(2 / M_PI) * (x + 0.044715 * x * x * x));
}

static double worst_error(trv_map_kernel *kernel, const function *tested, const float *in,
                          size_t count) {
    float out[BATCH];
    kernel(out, in, NULL, NULL, count);

    double worst = 0;
    for (size_t i = 0; i < count; i++) {
        double exact = tested->exact(in[i]);
        if (in[i] < tested->tail && fabs(out[i] - exact) < 1e-7 && signbit(out[i])) {
            continue;
        }
        double error = ulp_error(TRV_F32, out[i], exact);
        if (error > tested->ulps) {
            fail_msg("%s(%a) is %a, %.2f ULP from %a", tested->name, in[i], out[i], error, exact);
        }
        worst = fmax(worst, error);
    }
    return worst;
}

// Steps evenly through the bit patterns, and more finely through the magnitudes that matter most.
static void sweep(trv_isa isa, trv_map_kernel *kernel, const function *tested) {
    static const float special[] = {
        0,       -0.0F,     INFINITY,        -INFINITY,       NAN,      -NAN,
        1,       -1,        0x1p-149F,       -0x1p-149F,      88.7228F, 88.7229F,
        -103.9F, 0x1p-126F, 0x1.fffffep127F, -0x1.fffffep127F};
    double worst = worst_error(kernel, tested, special, TRV_COUNT_OF(special));

    uint64_t seed = 1;
    uint32_t bits = 0;
    for (int batch = 0; batch < (test_is_full() ? 2000 : 60); batch++) {
        float in[BATCH];
        for (size_t i = 0; i < BATCH; i += 2) {
            bits += 0x9E3779B1;
            in[i] = trv_f32_from_bits(bits);
            in[i + 1] = ldexpf(random_float(&seed), batch % 9 - 1) * 0.93F;
        }
        worst = fmax(worst, worst_error(kernel, tested, in, BATCH));
    }
    print_message("%-9s %-8s %.2f ULP\n", tested->name, trv_isa_name(isa), worst);
}

static void test_elementary_functions_are_within_their_bounds(void **state) {
    (void)state;
    static const struct {
        trv_elementwise op;
        function function;
    } cases[] = {
        {TRV_ELEMENTWISE_RSQRT, {"rsqrt", rsqrt, 1.5, -INFINITY}},
        {TRV_ELEMENTWISE_EXP, {"exp", exp, 1.5, -INFINITY}},
        {TRV_ELEMENTWISE_LOG, {"log", log, 1.5, -INFINITY}},
        {TRV_ELEMENTWISE_EXPM1, {"expm1", expm1, 2, -INFINITY}},
        {TRV_ELEMENTWISE_LOG1P, {"log1p", log1p, 2, -INFINITY}},
        {TRV_ELEMENTWISE_TANH, {"tanh", tanh, 2.5, -INFINITY}},
        {TRV_ELEMENTWISE_ERF, {"erf", erf, 2, -INFINITY}},
        {TRV_ELEMENTWISE_ERFC, {"erfc", erfc, 3.5, -INFINITY}},
        {TRV_ELEMENTWISE_SIGMOID, {"sigmoid", sigmoid, 2.5, -INFINITY}},
    };
    for (size_t i = 0; i < TRV_COUNT_OF(cases); i++) {
        FOR_EACH_TIER(isa) {
            sweep(isa, trv_find_map_kernel(isa, cases[i].op, TRV_F32), &cases[i].function);
        }
    }
}

static void test_activations_are_within_their_bounds(void **state) {
    (void)state;
    static const function functions[TRV_ACTIVATION_COUNT] = {
        [TRV_ACTIVATION_SILU] = {"silu", silu, 3.5, -87},
        [TRV_ACTIVATION_GELU] = {"gelu", gelu, 4.5, -12.9F},
        [TRV_ACTIVATION_GELU_TANH] = {"gelu_tanh", gelu_tanh, 3.5, -1},
    };
    for (int activation = 0; activation < TRV_ACTIVATION_COUNT; activation++) {
        FOR_EACH_TIER(isa) {
            sweep(isa, trv_find_activation_kernel(isa, activation), &functions[activation]);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_elementary_functions_are_within_their_bounds),
        cmocka_unit_test(test_activations_are_within_their_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
