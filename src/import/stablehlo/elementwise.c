// Ops on single elements, but for the special functions.
#include <math.h>

#include "base/cursor.h"
#include "import/stablehlo/translation.h"
#include "ir/ops/regions.h"

static void translate_function(trv_site *site) {
    site->outputs[0] = site->row->function(site->builder, site->inputs);
}

static void translate_same(trv_site *site) {
    site->outputs[0] = trv_emit_elementwise(site->builder, site->row->op, site->inputs);
}

static void translate_convert(trv_site *site) {
    site->outputs[0] = trv_convert(site->builder, site->inputs[0], site->output_types->dtype);
}

static void translate_compare(trv_site *site) {
    static const trv_op directions[] = {TRV_OP_EQUAL,      TRV_OP_NOT_EQUAL, TRV_OP_LESS,
                                        TRV_OP_LESS_EQUAL, TRV_OP_GREATER,   TRV_OP_GREATER_EQUAL};
    trv_op op = directions[trv_site_choice(site, "comparison_direction|$0", "EQ|NE|LT|LE|GT|GE")];
    if (trv_string_is(trv_mlir_find_text(&site->op->attributes, "compare_type|$1"), "TOTALORDER")) {
        site->inputs[0] = trv_total_order_key(site->builder, site->inputs[0]);
        site->inputs[1] = trv_total_order_key(site->builder, site->inputs[1]);
    }
    site->outputs[0] = trv_emit_elementwise(site->builder, op, site->inputs);
}

static trv_value *clamp(trv_builder *builder, trv_value *const *inputs) {
    return trv_min(builder, trv_max(builder, inputs[1], inputs[0]), inputs[2]);
}

static trv_value *square(trv_builder *builder, trv_value *const *inputs) {
    return trv_mul(builder, inputs[0], inputs[0]);
}

static trv_value *real_part(trv_builder *builder, trv_value *const *inputs) {
    (void)builder;
    return inputs[0];
}

static trv_value *imaginary_part(trv_builder *builder, trv_value *const *inputs) {
    return trv_full(builder, inputs[0]->type, 0);
}

static trv_value *is_plus_infinity(trv_builder *builder, trv_value *const *inputs) {
    return trv_equal(builder, inputs[0], trv_scalar_like(builder, inputs[0], INFINITY));
}

static trv_value *is_minus_infinity(trv_builder *builder, trv_value *const *inputs) {
    return trv_equal(builder, inputs[0], trv_scalar_like(builder, inputs[0], -INFINITY));
}

static trv_value *is_infinite(trv_builder *builder, trv_value *const *inputs) {
    return is_plus_infinity(builder, (trv_value *[]){trv_abs(builder, inputs[0])});
}

static trv_dtype unsigned_of_size(size_t size) {
    return size == 1 ? TRV_U8 : size == 2 ? TRV_U16 : size == 4 ? TRV_U32 : TRV_U64;
}

static trv_dtype unsigned_like(const trv_value *x) {
    return unsigned_of_size(trv_dtype_size(trv_value_type(x)->dtype));
}

static trv_value *mask(trv_builder *builder, trv_value *bits, uint64_t kept) {
    return trv_and(builder, bits, trv_integer(builder, unsigned_like(bits), (int64_t)kept));
}

static trv_value *shift_down(trv_builder *builder, trv_value *bits, int64_t count) {
    return trv_shift_right_logical(builder, bits, trv_integer(builder, unsigned_like(bits), count));
}

// A bool is one bit here, so a number's bits lie along a last axis, lowest first.
static void translate_bitcast(trv_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    trv_dtype dtype = site->output_types->dtype;
    if ((dtype == TRV_BOOL) == (x->type.dtype == TRV_BOOL)) {
        site->outputs[0] = trv_bitcast(builder, x, dtype);
        return;
    }

    trv_dtype whole = dtype == TRV_BOOL ? x->type.dtype : dtype;
    trv_dtype integer = unsigned_of_size(trv_dtype_size(whole));
    trv_value *places = trv_iota(builder, TRV_TYPE(integer, 8 * (int64_t)trv_dtype_size(whole)), 0);
    if (dtype == TRV_BOOL) {
        trv_value *bits = trv_expand_dims(builder, trv_bitcast(builder, x, integer), -1);
        bits = mask(builder, trv_shift_right_logical(builder, bits, places), 1);
        site->outputs[0] = trv_convert(builder, bits, TRV_BOOL);
    } else {
        trv_value *bits = trv_shift_left(builder, trv_convert(builder, x, integer), places);
        site->outputs[0] = trv_bitcast(
            builder, trv_reduce(builder, TRV_REDUCE_OR, bits, TRV_INTS(-1), false), dtype);
    }
}

// The high half of a product. With halves a1 a0 and b1 b0, no partial sum below overflows. A
// negative operand has been read as 2^width too large, which added the other operand once.
static trv_value *multiply_high(trv_builder *builder, trv_value *const *inputs) {
    trv_dtype dtype = inputs[0]->type.dtype;
    int64_t half = 4 * (int64_t)trv_dtype_size(dtype);
    uint64_t low = (UINT64_C(1) << half) - 1;
    trv_value *a = trv_bitcast(builder, inputs[0], unsigned_like(inputs[0]));
    trv_value *b = trv_bitcast(builder, inputs[1], unsigned_like(inputs[1]));
    trv_value *a0 = mask(builder, a, low);
    trv_value *a1 = shift_down(builder, a, half);
    trv_value *b0 = mask(builder, b, low);
    trv_value *b1 = shift_down(builder, b, half);

    trv_value *first = shift_down(builder, trv_mul(builder, a0, b0), half);
    first = trv_add(builder, first, trv_mul(builder, a1, b0));
    trv_value *second = mask(builder, first, low);
    second = trv_add(builder, second, trv_mul(builder, a0, b1));
    trv_value *high = trv_mul(builder, a1, b1);
    high = trv_add(builder, high, shift_down(builder, first, half));
    high = trv_add(builder, high, shift_down(builder, second, half));

    if (trv_dtype_is(dtype, TRV_KIND_SIGNED)) {
        high = trv_sub(builder, high, trv_mul(builder, shift_down(builder, a, 2 * half - 1), b));
        high = trv_sub(builder, high, trv_mul(builder, shift_down(builder, b, 2 * half - 1), a));
    }
    return trv_bitcast(builder, high, dtype);
}

// Neighbouring floats of one sign have neighbouring bits.
static trv_value *next_after(trv_builder *builder, trv_value *const *inputs) {
    trv_value *x = inputs[0];
    trv_value *toward = inputs[1];
    trv_dtype integer = unsigned_like(x);
    uint64_t sign = UINT64_C(1) << (8 * trv_dtype_size(integer) - 1);
    trv_value *zero = trv_scalar_like(builder, x, 0);
    trv_value *one = trv_integer(builder, integer, 1);
    trv_value *bits = trv_bitcast(builder, x, integer);

    trv_value *rises = trv_less(builder, x, toward);
    trv_value *grows = trv_equal(builder, rises, trv_greater(builder, x, zero));
    trv_value *step = trv_select(builder, grows, one, trv_integer(builder, integer, -1));
    trv_value *least =
        trv_or(builder, mask(builder, trv_bitcast(builder, toward, integer), sign), one);
    trv_value *moved = trv_add(builder, bits, step);
    moved = trv_select(builder, trv_equal(builder, x, zero), least, moved);

    // max is NaN if either is.
    trv_value *greater = trv_max(builder, x, toward);
    trv_value *result = trv_bitcast(builder, moved, x->type.dtype);
    result = trv_select(builder, trv_equal(builder, x, toward), toward, result);
    return trv_select(builder, trv_equal(builder, greater, greater), result, greater);
}

// Rounds off the last `dropped` bits, with ties to even.
static trv_value *round_mantissa(trv_builder *builder, trv_value *bits, int64_t dropped) {
    uint64_t unit = UINT64_C(1) << dropped;
    trv_value *is_odd = mask(builder, shift_down(builder, bits, dropped), 1);
    trv_value *bias = trv_integer(builder, unsigned_like(bits), (int64_t)(unit / 2 - 1));
    return mask(builder, trv_add(builder, bits, trv_add(builder, is_odd, bias)), ~(unit - 1));
}

// Exponents that `kept` bits cannot hold become infinity or, subnormal ones included, zero.
static trv_value *limit_exponent(trv_builder *builder, trv_value *bits, int64_t exponent_bits,
                                 int64_t mantissa_bits, int64_t kept) {
    trv_dtype integer = unsigned_like(bits);
    int64_t bias = (INT64_C(1) << (exponent_bits - 1)) - 1;
    int64_t reach = (INT64_C(1) << (kept - 1)) - 1;
    int64_t field = (2 * bias + 1) << mantissa_bits;
    trv_value *exponent = mask(builder, bits, (uint64_t)field);
    trv_value *zero = mask(builder, bits, UINT64_C(1) << (exponent_bits + mantissa_bits));
    trv_value *infinity = trv_or(builder, zero, trv_integer(builder, integer, field));

    trv_value *greatest = trv_integer(builder, integer, (bias + reach) << mantissa_bits);
    trv_value *least = trv_integer(builder, integer, (bias - reach) << mantissa_bits);
    bits = trv_select(builder, trv_greater(builder, exponent, greatest), infinity, bits);
    return trv_select(builder, trv_less_equal(builder, exponent, least), zero, bits);
}

// The pretty form writes the two counts as in "e5m10".
static bool read_format(trv_site *site, int64_t *out_exponent, int64_t *out_mantissa) {
    trv_cursor format = {trv_mlir_find_text(&site->op->attributes, "format")};
    *out_exponent = trv_site_integer(site, "exponent_bits", 0);
    *out_mantissa = trv_site_integer(site, "mantissa_bits", -1);
    if (trv_cursor_accept(&format, "e") && trv_cursor_parse_i64(&format, out_exponent) &&
        trv_cursor_accept(&format, "m")) {
        trv_cursor_parse_i64(&format, out_mantissa);
    }
    return *out_exponent >= 1 && *out_mantissa >= 0;
}

static void translate_reduce_precision(trv_site *site) {
    static const int mantissas[TRV_DTYPE_COUNT] = {
        [TRV_F16] = 10, [TRV_BF16] = 7, [TRV_F32] = 23, [TRV_F64] = 52};
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    int64_t mantissa_bits = mantissas[x->type.dtype];
    int64_t exponent_bits = 8 * (int64_t)trv_dtype_size(x->type.dtype) - 1 - mantissa_bits;
    int64_t exponent = 0;
    int64_t mantissa = 0;
    if (!read_format(site, &exponent, &mantissa) || mantissa_bits == 0) {
        trv_builder_fail(builder, "expected floats, and a format such as e5m10");
        return;
    }

    trv_value *bits = trv_bitcast(builder, x, unsigned_like(x));
    if (mantissa < mantissa_bits) {
        bits = round_mantissa(builder, bits, mantissa_bits - mantissa);
    }
    if (exponent < exponent_bits) {
        bits = limit_exponent(builder, bits, exponent_bits, mantissa_bits, exponent);
    }
    trv_value *reduced = trv_bitcast(builder, bits, x->type.dtype);

    // Without a mantissa there is no NaN.
    trv_value *not_a_number = mantissa > 0 ? x : trv_scalar_like(builder, x, INFINITY);
    site->outputs[0] = trv_select(builder, trv_equal(builder, x, x), reduced, not_a_number);
}

static void translate_constant_like(trv_site *site) {
    trv_type type = trv_type_with_dtype(&site->inputs[0]->type, site->output_types->dtype);
    site->outputs[0] = trv_full(site->builder, type, trv_site_real(site, "value", 0));
}

#define SAME(name, inputs, id) \
    { name, inputs, 1, 0, translate_same, TRV_OP_##id }
#define FUNCTION(name, inputs, function_) \
    { name, inputs, 1, 0, translate_function, .function = function_ }

const trv_translation trv_elementwise_translations[] = {
    SAME("stablehlo.abs", 1, ABS),
    SAME("stablehlo.add", 2, ADD),
    SAME("stablehlo.and", 2, AND),
    SAME("stablehlo.atan2", 2, ATAN2),
    SAME("stablehlo.cbrt", 1, CBRT),
    SAME("stablehlo.ceil", 1, CEIL),
    SAME("stablehlo.cosine", 1, COS),
    SAME("stablehlo.count_leading_zeros", 1, LEADING_ZEROS),
    SAME("stablehlo.divide", 2, DIV),
    SAME("stablehlo.exponential", 1, EXP),
    SAME("stablehlo.exponential_minus_one", 1, EXPM1),
    SAME("stablehlo.floor", 1, FLOOR),
    SAME("stablehlo.is_finite", 1, IS_FINITE),
    SAME("stablehlo.log", 1, LOG),
    SAME("stablehlo.log_plus_one", 1, LOG1P),
    SAME("stablehlo.logistic", 1, SIGMOID),
    SAME("stablehlo.maximum", 2, MAX),
    SAME("stablehlo.minimum", 2, MIN),
    SAME("stablehlo.multiply", 2, MUL),
    SAME("stablehlo.negate", 1, NEG),
    SAME("stablehlo.not", 1, NOT),
    SAME("stablehlo.or", 2, OR),
    SAME("stablehlo.popcnt", 1, POPCOUNT),
    SAME("stablehlo.power", 2, POW),
    SAME("stablehlo.remainder", 2, REM),
    SAME("stablehlo.round_nearest_afz", 1, ROUND_AWAY),
    SAME("stablehlo.round_nearest_even", 1, ROUND_EVEN),
    SAME("stablehlo.rsqrt", 1, RSQRT),
    SAME("stablehlo.select", 3, SELECT),
    SAME("stablehlo.shift_left", 2, SHIFT_LEFT),
    SAME("stablehlo.shift_right_arithmetic", 2, SHIFT_RIGHT_ARITHMETIC),
    SAME("stablehlo.shift_right_logical", 2, SHIFT_RIGHT_LOGICAL),
    SAME("stablehlo.sign", 1, SIGN),
    SAME("stablehlo.sine", 1, SIN),
    SAME("stablehlo.sqrt", 1, SQRT),
    SAME("stablehlo.subtract", 2, SUB),
    SAME("stablehlo.tan", 1, TAN),
    SAME("stablehlo.tanh", 1, TANH),
    SAME("stablehlo.xor", 2, XOR),
    SAME("chlo.acos", 1, ACOS),
    SAME("chlo.acosh", 1, ACOSH),
    SAME("chlo.asin", 1, ASIN),
    SAME("chlo.asinh", 1, ASINH),
    SAME("chlo.atan", 1, ATAN),
    SAME("chlo.atanh", 1, ATANH),
    SAME("chlo.erf", 1, ERF),
    SAME("chlo.erfc", 1, ERFC),
    SAME("chlo.tan", 1, TAN),
    SAME("@mhlo.erf", 1, ERF),
    SAME("@mhlo.tan", 1, TAN),

    FUNCTION("stablehlo.clamp", 3, clamp),
    FUNCTION("stablehlo.imag", 1, imaginary_part),
    FUNCTION("stablehlo.real", 1, real_part),
    FUNCTION("chlo.conj", 1, real_part),
    FUNCTION("chlo.is_inf", 1, is_infinite),
    FUNCTION("chlo.is_neg_inf", 1, is_minus_infinity),
    FUNCTION("chlo.is_pos_inf", 1, is_plus_infinity),
    FUNCTION("chlo.mulhi", 2, multiply_high),
    FUNCTION("chlo.next_after", 2, next_after),
    FUNCTION("chlo.square", 1, square),

    {"stablehlo.bitcast_convert", 1, 1, 0, translate_bitcast},
    {"stablehlo.compare", 2, 1, 0, translate_compare},
    {"stablehlo.convert", 1, 1, 0, translate_convert},
    {"stablehlo.reduce_precision", 1, 1, 0, translate_reduce_precision},
    {"chlo.constant_like", 1, 1, 0, translate_constant_like},
    {NULL},
};
