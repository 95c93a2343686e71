// The kernels for vector.h that all tiers share: f64, the less common integer types, integer ops
// that processors have no vectors for, and the functions that come from the C library.
#include "kernels/portable/simd.h"

#include "base/arithmetic.h"
#include "kernels/templates/loops.h"

// Integers.

static uint64_t unsigned_power(uint64_t base, uint64_t exponent) {
    uint64_t result = 1;
    for (; exponent > 0; exponent >>= 1) {
        result *= exponent & 1 ? base : 1;
        base *= base;
    }
    return result;
}

// A negative power truncates to 0 unless the base is 1 or -1.
static uint64_t signed_power(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1) {
        return 0;
    }
    return unsigned_power((uint64_t)base, (uint64_t)exponent);
}

// clang-format off
#define SIGNED_UNARY(X, Type) \
    X(ABS,  Type, Type, x < 0 ? 0 - (uint64_t)x : (uint64_t)x) \
    X(SIGN, Type, Type, (x > 0) - (x < 0))

#define SIGNED_BINARY(X, Type) \
    X(DIV,  Type, Type, y == 0 ? UINT64_MAX : y == -1 ? 0 - (uint64_t)x : (uint64_t)(x / y)) \
    X(REM,  Type, Type, y == 0 ? x : y == -1 ? 0 : x % y) \
    X(POW,  Type, Type, signed_power(x, y))

#define UNSIGNED_UNARY(X, Type) \
    X(ABS,           Type, Type, x) \
    X(SIGN,          Type, Type, x != 0) \
    X(POPCOUNT,      Type, Type, __builtin_popcountll(x)) \
    X(LEADING_ZEROS, Type, Type, (x ? __builtin_clzll(x) : 64) + BIT_COUNT(Type) - 64)

#define UNSIGNED_BINARY(X, Type, Signed) \
    X(DIV,  Type, Type, y == 0 ? UINT64_MAX : (uint64_t)(x / y)) \
    X(REM,  Type, Type, y == 0 ? x : x % y) \
    X(POW,  Type, Type, unsigned_power(x, y)) \
    X(SHIFT_RIGHT_ARITHMETIC, Type, Type, (Signed)x >> TRV_MIN(y, (Type)(BIT_COUNT(Type) - 1)))
// clang-format on

#define DEFINE_RARE_INTEGERS(Signed, Unsigned) \
    SIGNED_UNARY(DEFINE_UNARY, Signed)         \
    SIGNED_BINARY(DEFINE_BINARY, Signed)       \
    UNSIGNED_UNARY(DEFINE_UNARY, Unsigned)     \
    UNSIGNED_BINARY(DEFINE_BINARY, Unsigned, Signed)

#define RARE_SIGNED_MAPS(Type) SIGNED_UNARY(MAP_ENTRY, Type) SIGNED_BINARY(MAP_ENTRY, Type)
#define RARE_UNSIGNED_MAPS(Type) UNSIGNED_UNARY(MAP_ENTRY, Type) UNSIGNED_BINARY(MAP_ENTRY, Type, )

DEFINE_RARE_INTEGERS(int8_t, uint8_t)
DEFINE_RARE_INTEGERS(int16_t, uint16_t)
DEFINE_RARE_INTEGERS(int32_t, uint32_t)
DEFINE_RARE_INTEGERS(int64_t, uint64_t)
DEFINE_ORDERED_INTEGER(int8_t)
DEFINE_ORDERED_INTEGER(int16_t)
DEFINE_ORDERED_INTEGER(int64_t)
DEFINE_UNSIGNED(uint16_t)
DEFINE_UNSIGNED(uint64_t)

// Floats.

static double maximum(double x, double y) {
    return isnan(x) || x > y || (x == y && signbit(y)) ? x : y;
}

static double minimum(double x, double y) {
    return isnan(x) || x < y || (x == y && signbit(x)) ? x : y;
}

static double sigmoid(double x) {
    double small = exp(-fabs(x));
    return (x < 0 ? small : 1) / (1 + small);
}

// On f32 too these are computed as doubles, which makes them right to the last bit or nearly.
// clang-format off
#define LIBRARY_UNARY(X, Type) \
    X(CBRT,  Type, Type, cbrt(x)) \
    X(TAN,   Type, Type, tan(x)) \
    X(ASIN,  Type, Type, asin(x)) \
    X(ACOS,  Type, Type, acos(x)) \
    X(ATAN,  Type, Type, atan(x)) \
    X(SINH,  Type, Type, sinh(x)) \
    X(COSH,  Type, Type, cosh(x)) \
    X(ASINH, Type, Type, asinh(x)) \
    X(ACOSH, Type, Type, acosh(x)) \
    X(ATANH, Type, Type, atanh(x))

#define F32_UNARY(X) \
    LIBRARY_UNARY(X, float) \
    X(SIN,   float, float, sinf(x)) \
    X(COS,   float, float, cosf(x))

#define F32_BINARY(X) \
    X(REM,   float, float, fmodf(x, y)) \
    X(POW,   float, float, powf(x, y)) \
    X(ATAN2, float, float, atan2(x, y))

#define F64_UNARY(X) \
    LIBRARY_UNARY(X, double) \
    X(ABS,        double, double, fabs(x)) \
    X(NEG,        double, double, -x) \
    X(SIGN,       double, double, fabs(x) > 0 ? copysign(1, x) : x) \
    X(CEIL,       double, double, ceil(x)) \
    X(FLOOR,      double, double, floor(x)) \
    X(ROUND_EVEN, double, double, nearbyint(x)) \
    X(ROUND_AWAY, double, double, round(x)) \
    X(SQRT,       double, double, sqrt(x)) \
    X(RSQRT,      double, double, 1 / sqrt(x)) \
    X(EXP,        double, double, exp(x)) \
    X(EXPM1,      double, double, expm1(x)) \
    X(LOG1P,      double, double, log1p(x)) \
    X(LOG,        double, double, log(x)) \
    X(SIGMOID,    double, double, sigmoid(x)) \
    X(SIN,        double, double, sin(x)) \
    X(COS,        double, double, cos(x)) \
    X(TANH,       double, double, tanh(x)) \
    X(ERF,        double, double, erf(x)) \
    X(ERFC,       double, double, erfc(x)) \
    X(IS_FINITE,  double, uint8_t, fabs(x) < INFINITY)

#define F64_ASSOCIATIVE(X) \
    X(ADD,   double, double, x + y) \
    X(MUL,   double, double, x * y) \
    X(MAX,   double, double, maximum(x, y)) \
    X(MIN,   double, double, minimum(x, y))

#define F64_BINARY(X) \
    F64_ASSOCIATIVE(X) \
    EQUALITIES(X, double) \
    X(SUB,   double, double, x - y) \
    X(DIV,   double, double, x / y) \
    X(REM,   double, double, fmod(x, y)) \
    X(POW,   double, double, pow(x, y)) \
    X(ATAN2, double, double, atan2(x, y))

F32_UNARY(DEFINE_UNARY)
F32_BINARY(DEFINE_BINARY)
F64_UNARY(DEFINE_UNARY)
F64_BINARY(DEFINE_BINARY)
F64_ASSOCIATIVE(DEFINE_REDUCTION)
DEFINE_ORDERINGS(double)

const trv_vector_kernels trv_rare_vector_kernels = {
    .maps = {
        [TRV_I8] = {RARE_SIGNED_MAPS(int8_t) ORDERED_INTEGER_MAPS(int8_t)},
        [TRV_I16] = {RARE_SIGNED_MAPS(int16_t) ORDERED_INTEGER_MAPS(int16_t)},
        [TRV_I32] = {RARE_SIGNED_MAPS(int32_t)},
        [TRV_I64] = {RARE_SIGNED_MAPS(int64_t) ORDERED_INTEGER_MAPS(int64_t)},
        [TRV_U8] = {RARE_UNSIGNED_MAPS(uint8_t)},
        [TRV_U16] = {RARE_UNSIGNED_MAPS(uint16_t) UNSIGNED_MAPS(uint16_t)},
        [TRV_U32] = {RARE_UNSIGNED_MAPS(uint32_t)},
        [TRV_U64] = {RARE_UNSIGNED_MAPS(uint64_t) UNSIGNED_MAPS(uint64_t)},
        [TRV_F32] = {F32_UNARY(MAP_ENTRY) F32_BINARY(MAP_ENTRY)},
        [TRV_F64] = {F64_UNARY(MAP_ENTRY) F64_BINARY(MAP_ENTRY) ORDERING_ENTRIES(double)},
    },
    .reductions = {
        [TRV_I8] = {ORDERED_INTEGER_REDUCTIONS(int8_t)},
        [TRV_I16] = {ORDERED_INTEGER_REDUCTIONS(int16_t)},
        [TRV_I64] = {ORDERED_INTEGER_REDUCTIONS(int64_t)},
        [TRV_U16] = {UNSIGNED_REDUCTIONS(uint16_t)},
        [TRV_U64] = {UNSIGNED_REDUCTIONS(uint64_t)},
        [TRV_F64] = {F64_ASSOCIATIVE(REDUCTION_ENTRY)},
    },
};
// clang-format on
