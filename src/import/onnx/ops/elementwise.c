// Ops on single elements: arithmetic, comparisons, casts and activations.
#include <math.h>

#include "import/onnx/translation.h"

static trv_value *translate_direct(trv_onnx_site *site) {
    return trv_emit_elementwise(site->builder, site->node->row->variant, site->inputs);
}

static trv_value *translate_variadic(trv_onnx_site *site) {
    trv_value *total = site->inputs[0];
    for (size_t i = 1; i < site->input_count; i++) {
        total = trv_emit_elementwise(site->builder, site->node->row->variant,
                                     (trv_value *[]){total, site->inputs[i]});
    }
    return total;
}

static trv_value *translate_mean(trv_onnx_site *site) {
    trv_value *sum = translate_variadic(site);
    return trv_div(site->builder, sum,
                   trv_scalar_like(site->builder, sum, (double)site->input_count));
}

static trv_value *translate_reciprocal(trv_onnx_site *site) {
    trv_value *x = site->inputs[0];
    return trv_div(site->builder, trv_scalar_like(site->builder, x, 1), x);
}

// The exponent may have another type. The result has the base's.
static trv_value *translate_pow(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *base = site->inputs[0];
    trv_value *exponent = site->inputs[1];
    trv_dtype dtype = trv_dtype_of(base);
    bool is_inexact = trv_dtype_is(dtype, TRV_KIND_INTEGER) &&
                      trv_dtype_is(trv_dtype_of(exponent), TRV_KIND_FLOAT);
    trv_dtype common = is_inexact ? TRV_F64 : dtype;

    base = trv_convert(builder, base, common);
    exponent = trv_term_fold(site, trv_convert(builder, exponent, common));
    double power = 0;
    bool is_square = trv_match_scalar(exponent, &power) && power == 2 &&
                     trv_rank_of(exponent) <= trv_rank_of(base) && trv_match_constant(exponent);
    return trv_convert(builder,
                       is_square ? trv_mul(builder, base, base) : trv_pow(builder, base, exponent),
                       dtype);
}

static trv_value *translate_mod(trv_onnx_site *site) {
    return (trv_onnx_integer(site, "fmod", 0) ? trv_rem : trv_mod)(site->builder, site->inputs[0],
                                                                   site->inputs[1]);
}

static trv_value *translate_bit_shift(trv_onnx_site *site) {
    bool is_signed = trv_dtype_is(trv_dtype_of(site->inputs[0]), TRV_KIND_SIGNED);
    trv_onnx_expect(site, trv_onnx_has(site, "direction"), "the attribute direction is missing");
    trv_op op = trv_onnx_choice(site, "direction", "LEFT|RIGHT") == 0 ? TRV_OP_SHIFT_LEFT
                : is_signed ? TRV_OP_SHIFT_RIGHT_ARITHMETIC
                            : TRV_OP_SHIFT_RIGHT_LOGICAL;
    return trv_emit_elementwise(site->builder, op, site->inputs);
}

static trv_value *translate_is_nan(trv_onnx_site *site) {
    return trv_not_equal(site->builder, site->inputs[0], site->inputs[0]);
}

// No value equals NaN.
static trv_value *translate_is_inf(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    double high = trv_onnx_integer(site, "detect_positive", 1) ? INFINITY : NAN;
    double low = trv_onnx_integer(site, "detect_negative", 1) ? -INFINITY : NAN;
    return trv_or(builder, trv_equal(builder, x, trv_scalar_like(builder, x, high)),
                  trv_equal(builder, x, trv_scalar_like(builder, x, low)));
}

static trv_value *translate_cast(trv_onnx_site *site) {
    trv_dtype dtype = site->inputs[1] ? trv_dtype_of(site->inputs[1])
                                      : trv_onnx_dtype(site, "to", TRV_DTYPE_NONE);
    return trv_convert(site->builder, site->inputs[0], dtype);
}

static trv_value *translate_bit_cast(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_dtype from = trv_dtype_of(site->inputs[0]);
    trv_dtype to = trv_onnx_dtype(site, "to", TRV_DTYPE_NONE);
    trv_onnx_expect(site, trv_dtype_size(from) == trv_dtype_size(to), "%s and %s differ in size",
                    trv_dtype_name(from), trv_dtype_name(to));
    trv_value *bits = trv_convert(builder, site->inputs[0], from == TRV_BOOL ? TRV_U8 : from);
    return trv_convert(builder, trv_bitcast(builder, bits, to == TRV_BOOL ? TRV_U8 : to), to);
}

// A bound that is left out does not apply.
static trv_value *translate_clip(trv_onnx_site *site) {
    static const char *const names[] = {"min", "max"};
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    for (int side = 0; side < 2; side++) {
        trv_value *bound = site->inputs[1 + side];
        if (trv_onnx_has(site, names[side])) {
            bound = trv_scalar_like(builder, x, trv_onnx_real(site, names[side], 0));
        }
        if (bound) {
            x = (side == 0 ? trv_max : trv_min)(builder, x,
                                                trv_reshape(builder, bound, TRV_NO_INTS));
        }
    }
    return x;
}

// ---- Activations ----

static trv_value *attribute_like(trv_onnx_site *site, const char *name, double fallback) {
    return trv_scalar_like(site->builder, site->inputs[0], trv_onnx_real(site, name, fallback));
}

static trv_value *translate_relu(trv_onnx_site *site) {
    return trv_relu(site->builder, site->inputs[0]);
}

static trv_value *translate_leaky_relu(trv_onnx_site *site) {
    return trv_leaky_relu(site->builder, site->inputs[0],
                          site->inputs[1] ? site->inputs[1] : attribute_like(site, "alpha", 0.01));
}

static trv_value *translate_thresholded_relu(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    return trv_select(builder, trv_greater(builder, x, attribute_like(site, "alpha", 1)), x,
                      trv_scalar_like(builder, x, 0));
}

static trv_value *translate_elu(trv_onnx_site *site) {
    return trv_elu(site->builder, site->inputs[0], trv_onnx_real(site, "alpha", 1));
}

static trv_value *translate_selu(trv_onnx_site *site) {
    trv_value *unit =
        trv_elu(site->builder, site->inputs[0], trv_onnx_real(site, "alpha", 1.6732632423543772));
    return trv_mul(site->builder, unit, attribute_like(site, "gamma", 1.0507009873554805));
}

// max(0, x) + min(0, alpha * (exp(x / alpha) - 1))
static trv_value *translate_celu(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    trv_value *alpha = attribute_like(site, "alpha", 1);
    trv_value *curve = trv_mul(builder, alpha, trv_expm1(builder, trv_div(builder, x, alpha)));
    return trv_add(builder, trv_relu(builder, x),
                   trv_min(builder, curve, trv_scalar_like(builder, x, 0)));
}

static trv_value *translate_hard_sigmoid(trv_onnx_site *site) {
    return trv_hard_sigmoid(site->builder, site->inputs[0], trv_onnx_real(site, "alpha", 0.2),
                            trv_onnx_real(site, "beta", 0.5));
}

static trv_value *translate_hard_swish(trv_onnx_site *site) {
    trv_value *x = site->inputs[0];
    return trv_mul(site->builder, x, trv_hard_sigmoid(site->builder, x, 1.0 / 6, 0.5));
}

static trv_value *translate_softplus(trv_onnx_site *site) {
    return trv_softplus(site->builder, site->inputs[0]);
}

static trv_value *translate_softsign(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    return trv_div(builder, x, trv_onnx_plus(builder, trv_abs(builder, x), 1));
}

static trv_value *translate_mish(trv_onnx_site *site) {
    return trv_mul(site->builder, site->inputs[0],
                   trv_tanh(site->builder, translate_softplus(site)));
}

static trv_value *translate_shrink(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_dtype dtype = trv_dtype_of(site->inputs[0]);
    trv_value *x = trv_convert(builder, site->inputs[0],
                               trv_dtype_is(dtype, TRV_KIND_FLOAT) ? dtype : TRV_F64);
    double bias = trv_onnx_real(site, "bias", 0);
    double edge = trv_onnx_real(site, "lambd", 0.5);
    trv_value *high =
        trv_select(builder, trv_greater(builder, x, trv_scalar_like(builder, x, edge)),
                   trv_onnx_plus(builder, x, -bias), trv_scalar_like(builder, x, 0));
    trv_value *is_low = trv_less(builder, x, trv_scalar_like(builder, x, -edge));
    return trv_convert(builder, trv_select(builder, is_low, trv_onnx_plus(builder, x, bias), high),
                       dtype);
}

// What a second input does to an activation.
enum {
    GATES,
    IS_BIAS,
    IS_BIAS_OF_TANH_FORM
};

static trv_value *translate_gelu(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    int variant = site->node->row->variant;
    trv_value *other = site->inputs[1];
    trv_value *x =
        other && variant != GATES ? trv_add(builder, site->inputs[0], other) : site->inputs[0];
    bool uses_tanh =
        variant == IS_BIAS_OF_TANH_FORM || trv_onnx_choice(site, "approximate", "none|tanh");
    trv_value *y = (uses_tanh ? trv_gelu_tanh : trv_gelu)(builder, x);
    return other && variant == GATES ? trv_mul(builder, y, other) : y;
}

static trv_value *translate_swish(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    double alpha = trv_onnx_real(site, "alpha", site->node->domain.size > 0 ? 1.702 : 1);
    trv_value *y =
        alpha == 1 ? trv_silu(builder, x)
                   : trv_mul(builder, x, trv_sigmoid(builder, trv_onnx_times(builder, x, alpha)));
    return site->inputs[1] ? trv_mul(builder, y, site->inputs[1]) : y;
}

#define DIRECT(name, opset, inputs, op) \
    { name, opset, inputs, inputs, "", translate_direct, 0, TRV_OP_##op }
#define WIDENS TRV_ONNX_WIDENS

// clang-format off
const trv_onnx_op trv_onnx_elementwise[] = {
    DIRECT("Abs",            1,  1, ABS),
    DIRECT("Acos",           7,  1, ACOS),
    DIRECT("Acosh",          9,  1, ACOSH),
    DIRECT("Add",            1,  2, ADD),
    DIRECT("And",            1,  2, AND),
    DIRECT("Asin",           7,  1, ASIN),
    DIRECT("Asinh",          9,  1, ASINH),
    DIRECT("Atan",           7,  1, ATAN),
    DIRECT("Atanh",          9,  1, ATANH),
    DIRECT("BitwiseAnd",     18, 2, AND),
    DIRECT("BitwiseNot",     18, 1, NOT),
    DIRECT("BitwiseOr",      18, 2, OR),
    DIRECT("BitwiseXor",     18, 2, XOR),
    DIRECT("Ceil",           1,  1, CEIL),
    DIRECT("Cos",            7,  1, COS),
    DIRECT("Cosh",           9,  1, COSH),
    DIRECT("Div",            1,  2, DIV),
    DIRECT("Equal",          1,  2, EQUAL),
    DIRECT("Erf",            9,  1, ERF),
    DIRECT("Exp",            1,  1, EXP),
    DIRECT("Expm1",          29, 1, EXPM1),
    DIRECT("Floor",          1,  1, FLOOR),
    DIRECT("Greater",        1,  2, GREATER),
    DIRECT("GreaterOrEqual", 12, 2, GREATER_EQUAL),
    DIRECT("Less",           1,  2, LESS),
    DIRECT("LessOrEqual",    12, 2, LESS_EQUAL),
    DIRECT("Log",            1,  1, LOG),
    DIRECT("Log1p",          29, 1, LOG1P),
    DIRECT("Mul",            1,  2, MUL),
    DIRECT("Neg",            1,  1, NEG),
    DIRECT("Not",            1,  1, NOT),
    DIRECT("Or",             1,  2, OR),
    DIRECT("Round",          11, 1, ROUND_EVEN),
    DIRECT("Sigmoid",        1,  1, SIGMOID),
    DIRECT("Sign",           9,  1, SIGN),
    DIRECT("Sin",            7,  1, SIN),
    DIRECT("Sinh",           9,  1, SINH),
    DIRECT("Sqrt",           1,  1, SQRT),
    DIRECT("Sub",            1,  2, SUB),
    DIRECT("Tan",            7,  1, TAN),
    DIRECT("Tanh",           1,  1, TANH),
    DIRECT("Where",          9,  3, SELECT),
    DIRECT("Xor",            1,  2, XOR),

    {"Max",             1,  1, TRV_ONNX_MANY, "", translate_variadic, 0, TRV_OP_MAX},
    {"Mean",            1,  1, TRV_ONNX_MANY, "", translate_mean, WIDENS, TRV_OP_ADD},
    {"Min",             1,  1, TRV_ONNX_MANY, "", translate_variadic, 0, TRV_OP_MIN},
    {"Sum",             1,  1, TRV_ONNX_MANY, "", translate_variadic, 0, TRV_OP_ADD},
    {"BitCast",         26, 1, 1, "to", translate_bit_cast},
    {"BitShift",        11, 2, 2, "direction", translate_bit_shift},
    {"Cast",            6,  1, 1, "round_mode saturate to", translate_cast},
    {"CastLike",        15, 2, 2, "round_mode saturate", translate_cast},
    {"Clip",            1,  1, 3, "max min", translate_clip},
    {"IsInf",           10, 1, 1, "detect_negative detect_positive", translate_is_inf},
    {"IsNaN",           9,  1, 1, "", translate_is_nan},
    {"Mod",             10, 2, 2, "fmod", translate_mod},
    {"Pow",             1,  2, 2, "", translate_pow, WIDENS},
    {"Reciprocal",      1,  1, 1, "", translate_reciprocal},

    {"Celu",            12, 1, 1, "alpha", translate_celu, WIDENS},
    {"Elu",             1,  1, 1, "alpha", translate_elu, WIDENS},
    {"GeGLU",           29, 2, 2, "approximate", translate_gelu, WIDENS},
    {"Gelu",            20, 1, 1, "approximate", translate_gelu},
    {"HardSigmoid",     1,  1, 1, "alpha beta", translate_hard_sigmoid, WIDENS},
    {"HardSwish",       14, 1, 1, "", translate_hard_swish, WIDENS},
    {"LeakyRelu",       1,  1, 1, "alpha", translate_leaky_relu, WIDENS},
    {"Mish",            18, 1, 1, "", translate_mish, WIDENS},
    {"PRelu",           7,  2, 2, "", translate_leaky_relu},
    {"Relu",            1,  1, 1, "", translate_relu},
    {"Selu",            6,  1, 1, "alpha gamma", translate_selu, WIDENS},
    {"Shrink",          9,  1, 1, "bias lambd", translate_shrink, WIDENS},
    {"Softplus",        1,  1, 1, "", translate_softplus, WIDENS},
    {"Softsign",        1,  1, 1, "", translate_softsign, WIDENS},
    {"SwiGLU",          28, 2, 2, "alpha", translate_swish, WIDENS},
    {"Swish",           24, 1, 1, "alpha", translate_swish, WIDENS},
    {"ThresholdedRelu", 1,  1, 1, "alpha", translate_thresholded_relu, WIDENS},

    {"com.microsoft.BiasGelu",  1, 2, 2, "", translate_gelu, WIDENS, IS_BIAS},
    {"com.microsoft.FastGelu",  1, 1, 2, "", translate_gelu, WIDENS, IS_BIAS_OF_TANH_FORM},
    {"com.microsoft.Gelu",      1, 1, 1, "", translate_gelu},
    {"com.microsoft.QuickGelu", 1, 1, 1, "alpha", translate_swish, WIDENS},
    {NULL},
};
// clang-format on
