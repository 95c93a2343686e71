// The operations on single elements. The IR's op table and the kernels' are both made from this
// list. Their meaning is StableHLO's, or CHLO's where only it has them.
//
// All operands have one dtype, of the kinds given, except for select's first, which is bool. The
// result has the SAME dtype, or is BOOL. Integer arithmetic wraps. x / 0 has all bits set, x % 0
// is x, and INT_MIN / -1 is INT_MIN. max and min give NaN if either operand is NaN. On bool, add
// and max mean or; mul and min mean and.
#ifndef TRV_TENSOR_ELEMENTWISE_H
#define TRV_TENSOR_ELEMENTWISE_H

// clang-format off
#define TRV_ELEMENTWISE_OPS(X) \
    /* id                     name                    operands, kinds, result */ \
    X(ABS,                    abs,                    1, NUMBER,  SAME) \
    X(NEG,                    neg,                    1, NUMBER,  SAME) \
    X(SIGN,                   sign,                   1, NUMBER,  SAME) \
    X(CEIL,                   ceil,                   1, FLOAT,   SAME) \
    X(FLOOR,                  floor,                  1, FLOAT,   SAME) \
    X(ROUND_EVEN,             round_even,             1, FLOAT,   SAME) \
    X(ROUND_AWAY,             round_away,             1, FLOAT,   SAME) \
    X(SQRT,                   sqrt,                   1, FLOAT,   SAME) \
    X(RSQRT,                  rsqrt,                  1, FLOAT,   SAME) \
    X(CBRT,                   cbrt,                   1, FLOAT,   SAME) \
    X(EXP,                    exp,                    1, FLOAT,   SAME) \
    X(EXPM1,                  expm1,                  1, FLOAT,   SAME) \
    X(LOG,                    log,                    1, FLOAT,   SAME) \
    X(LOG1P,                  log1p,                  1, FLOAT,   SAME) \
    X(SIGMOID,                sigmoid,                1, FLOAT,   SAME) \
    X(SIN,                    sin,                    1, FLOAT,   SAME) \
    X(COS,                    cos,                    1, FLOAT,   SAME) \
    X(TAN,                    tan,                    1, FLOAT,   SAME) \
    X(ASIN,                   asin,                   1, FLOAT,   SAME) \
    X(ACOS,                   acos,                   1, FLOAT,   SAME) \
    X(ATAN,                   atan,                   1, FLOAT,   SAME) \
    X(SINH,                   sinh,                   1, FLOAT,   SAME) \
    X(COSH,                   cosh,                   1, FLOAT,   SAME) \
    X(TANH,                   tanh,                   1, FLOAT,   SAME) \
    X(ASINH,                  asinh,                  1, FLOAT,   SAME) \
    X(ACOSH,                  acosh,                  1, FLOAT,   SAME) \
    X(ATANH,                  atanh,                  1, FLOAT,   SAME) \
    X(ERF,                    erf,                    1, FLOAT,   SAME) \
    X(ERFC,                   erfc,                   1, FLOAT,   SAME) \
    X(IS_FINITE,              is_finite,              1, FLOAT,   BOOL) \
    X(NOT,                    not,                    1, BITS,    SAME) \
    X(POPCOUNT,               popcount,               1, INTEGER, SAME) \
    X(LEADING_ZEROS,          leading_zeros,          1, INTEGER, SAME) \
    X(ADD,                    add,                    2, PLAIN,   SAME) \
    X(SUB,                    sub,                    2, NUMBER,  SAME) \
    X(MUL,                    mul,                    2, PLAIN,   SAME) \
    X(DIV,                    div,                    2, NUMBER,  SAME) \
    X(REM,                    rem,                    2, NUMBER,  SAME) \
    X(POW,                    pow,                    2, NUMBER,  SAME) \
    X(MAX,                    max,                    2, PLAIN,   SAME) \
    X(MIN,                    min,                    2, PLAIN,   SAME) \
    X(ATAN2,                  atan2,                  2, FLOAT,   SAME) \
    X(AND,                    and,                    2, BITS,    SAME) \
    X(OR,                     or,                     2, BITS,    SAME) \
    X(XOR,                    xor,                    2, BITS,    SAME) \
    X(SHIFT_LEFT,             shift_left,             2, INTEGER, SAME) \
    X(SHIFT_RIGHT_LOGICAL,    shift_right_logical,    2, INTEGER, SAME) \
    X(SHIFT_RIGHT_ARITHMETIC, shift_right_arithmetic, 2, INTEGER, SAME) \
    X(EQUAL,                  equal,                  2, PLAIN,   BOOL) \
    X(NOT_EQUAL,              not_equal,              2, PLAIN,   BOOL) \
    X(LESS,                   less,                   2, PLAIN,   BOOL) \
    X(LESS_EQUAL,             less_equal,             2, PLAIN,   BOOL) \
    X(GREATER,                greater,                2, PLAIN,   BOOL) \
    X(GREATER_EQUAL,          greater_equal,          2, PLAIN,   BOOL) \
    X(SELECT,                 select,                 3, PLAIN,   SAME)
// clang-format on

typedef enum trv_elementwise {
#define X(id, name, operands, kinds, result) TRV_ELEMENTWISE_##id,
    TRV_ELEMENTWISE_OPS(X)
#undef X
    TRV_ELEMENTWISE_COUNT
} trv_elementwise;

#endif
