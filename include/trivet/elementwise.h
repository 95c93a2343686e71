// Ops on single elements, with StableHLO's meaning.
//
// Operands have one dtype, and are broadcast against each other as in NumPy. Two different symbols
// on one axis must turn out equal. Integer arithmetic wraps and never traps: x / 0 has all bits
// set, and x % 0 is x. Division truncates. max and min give NaN if either operand is NaN.
#ifndef TRIVET_ELEMENTWISE_H
#define TRIVET_ELEMENTWISE_H

#include <trivet/graph.h>

TRV_BEGIN_DECLARATIONS

TRV_API trv_value *trv_abs(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_neg(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_sign(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_ceil(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_floor(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_round_even(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_round_away(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_sqrt(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_rsqrt(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_cbrt(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_exp(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_expm1(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_log(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_log1p(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_sigmoid(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_sin(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_cos(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_tan(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_asin(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_acos(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_atan(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_sinh(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_cosh(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_tanh(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_asinh(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_acosh(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_atanh(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_erf(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_erfc(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_is_finite(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_not(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_popcount(trv_builder *builder, trv_value *x);
TRV_API trv_value *trv_leading_zeros(trv_builder *builder, trv_value *x);

TRV_API trv_value *trv_add(trv_builder *builder, trv_value *a, trv_value *b);
TRV_API trv_value *trv_sub(trv_builder *builder, trv_value *a, trv_value *b);
TRV_API trv_value *trv_mul(trv_builder *builder, trv_value *a, trv_value *b);
TRV_API trv_value *trv_div(trv_builder *builder, trv_value *a, trv_value *b);
TRV_API trv_value *trv_rem(trv_builder *builder, trv_value *a, trv_value *b);
TRV_API trv_value *trv_pow(trv_builder *builder, trv_value *a, trv_value *b);
TRV_API trv_value *trv_max(trv_builder *builder, trv_value *a, trv_value *b);
TRV_API trv_value *trv_min(trv_builder *builder, trv_value *a, trv_value *b);
TRV_API trv_value *trv_atan2(trv_builder *builder, trv_value *a, trv_value *b);
TRV_API trv_value *trv_and(trv_builder *builder, trv_value *a, trv_value *b);
TRV_API trv_value *trv_or(trv_builder *builder, trv_value *a, trv_value *b);
TRV_API trv_value *trv_xor(trv_builder *builder, trv_value *a, trv_value *b);
TRV_API trv_value *trv_shift_left(trv_builder *builder, trv_value *a, trv_value *b);
TRV_API trv_value *trv_shift_right_logical(trv_builder *builder, trv_value *a, trv_value *b);
TRV_API trv_value *trv_shift_right_arithmetic(trv_builder *builder, trv_value *a, trv_value *b);

// These give bool.
TRV_API trv_value *trv_equal(trv_builder *builder, trv_value *a, trv_value *b);
TRV_API trv_value *trv_not_equal(trv_builder *builder, trv_value *a, trv_value *b);
TRV_API trv_value *trv_less(trv_builder *builder, trv_value *a, trv_value *b);
TRV_API trv_value *trv_less_equal(trv_builder *builder, trv_value *a, trv_value *b);
TRV_API trv_value *trv_greater(trv_builder *builder, trv_value *a, trv_value *b);
TRV_API trv_value *trv_greater_equal(trv_builder *builder, trv_value *a, trv_value *b);

TRV_API trv_value *trv_select(trv_builder *builder, trv_value *condition, trv_value *if_true,
                              trv_value *if_false);

// A float becomes an integer by truncation, saturating, with NaN as 0. To and from a quantized
// type, this quantizes and dequantizes.
TRV_API trv_value *trv_convert(trv_builder *builder, trv_value *x, trv_dtype dtype);

// The same bits as another type. A narrower one adds a last axis, and a wider one consumes it.
TRV_API trv_value *trv_bitcast(trv_builder *builder, trv_value *x, trv_dtype dtype);

TRV_END_DECLARATIONS

#endif
