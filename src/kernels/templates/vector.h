// A tier's kernels for vector.h: f32, and the integers that masks and indices are made of.
#include "kernels/templates/loops.h"
#include "kernels/templates/math.h"
#include "kernels/templates/reduce.h"
#include "tensor/half.h"

// Maps on f32.

SIMD_INLINE vf32 simd_multiply(vf32 a, vf32 b) {
    return a * b;
}

SIMD_INLINE vf32 simd_sign(vf32 x) {
    return simd_select(simd_abs(x) > 0, simd_with_sign(simd_splat(1), x), x);
}

// Adding a half would round the float just below a half up to 1.
SIMD_INLINE vf32 simd_round_away(vf32 x) {
    return simd_with_sign(simd_abs(simd_floor(simd_abs(x) + 0x1.fffffep-2F)), x);
}

// clang-format off
#define F32_UNARY(X) \
    X(ABS,        f32, simd_abs(x)) \
    X(NEG,        f32, -x) \
    X(SIGN,       f32, simd_sign(x)) \
    X(CEIL,       f32, -simd_floor(-x)) \
    X(FLOOR,      f32, simd_floor(x)) \
    X(ROUND_EVEN, f32, simd_round_even(x)) \
    X(ROUND_AWAY, f32, simd_round_away(x)) \
    X(SQRT,       f32, simd_sqrt(x)) \
    X(RSQRT,      f32, 1 / simd_sqrt(x)) \
    X(EXP,        f32, simd_exp(x)) \
    X(EXPM1,      f32, simd_expm1(x)) \
    X(LOG1P,      f32, simd_log1p(x)) \
    X(LOG,        f32, simd_log(x)) \
    X(SIGMOID,    f32, simd_sigmoid(x)) \
    X(TANH,       f32, simd_tanh(x)) \
    X(ERF,        f32, simd_erf(x)) \
    X(ERFC,       f32, simd_erfc(x))

#define F32_BINARY(X) \
    X(ADD,        f32, x + y) \
    X(SUB,        f32, x - y) \
    X(MUL,        f32, x * y) \
    X(DIV,        f32, x / y) \
    X(MAX,        f32, simd_maximum(x, y)) \
    X(MIN,        f32, simd_minimum(x, y))

#define F32_ACTIVATIONS(X) \
    X(SILU,       f32, simd_silu(x)) \
    X(GELU,       f32, simd_gelu(x)) \
    X(GELU_TANH,  f32, simd_gelu_tanh(x))

// With each one's identity.
#define F32_REDUCTIONS(X) \
    X(ADD,        f32, simd_add,      -0.0F) \
    X(MUL,        f32, simd_multiply, 1) \
    X(MAX,        f32, simd_maximum,  -INFINITY) \
    X(MIN,        f32, simd_minimum,  INFINITY)
// clang-format on

// Two vectors a step, since one long chain of dependent instructions leaves units idle.
SIMD_INLINE void map_vectors(float *out, const float *a, const float *b, size_t count,
                             simd_binary *function) {
    size_t i = 0;
    for (; i + 2 * LANES <= count; i += 2 * LANES) {
        vf32 first = function(simd_load(a + i), simd_load(b + i));
        vf32 second = function(simd_load(a + i + LANES), simd_load(b + i + LANES));
        simd_store(out + i, first);
        simd_store(out + i + LANES, second);
    }

    for (; i < count; i += LANES) {
        size_t left = count - i;
        vf32 result = function(simd_load_up_to(a + i, left), simd_load_up_to(b + i, left));
        simd_store_up_to(out + i, result, left);
    }
}

#define DEFINE_VECTOR_MAP(ID, expression, second)            \
    SIMD_INLINE vf32 lanes_##ID(vf32 x, TRV_UNUSED vf32 y) { \
        return expression;                                   \
    }                                                        \
    TRV_MAP_KERNEL(map_##ID##_f32) {                         \
        map_vectors(out, a, second, count, lanes_##ID);      \
    }
#define DEFINE_VECTOR_UNARY(ID, Type, expression) DEFINE_VECTOR_MAP(ID, expression, a)
#define DEFINE_VECTOR_BINARY(ID, Type, expression) DEFINE_VECTOR_MAP(ID, expression, b)

F32_UNARY(DEFINE_VECTOR_UNARY)
F32_BINARY(DEFINE_VECTOR_BINARY)
F32_ACTIVATIONS(DEFINE_VECTOR_UNARY)
EQUALITIES(DEFINE_BINARY, float)
DEFINE_ORDERINGS(float)
DEFINE_UNARY(IS_FINITE, float, uint8_t, fabsf(x) < INFINITY)

// Reductions on f32.

// The lanes of several rows are folded together, which is most of the work when rows are short.
SIMD_INLINE void reduce_rows(float *out, const float *in, size_t rows, size_t columns,
                             simd_binary *combine, float identity) {
    for (size_t row = 0; row < rows; row += LANES) {
        size_t height = TRV_MIN(rows - row, LANES);
        vf32 partial[LANES];
        for (size_t i = 0; i < height; i++) {
            const float *elements = in + (row + i) * columns;
            partial[i] = reduce_to_lanes(elements, columns, combine, identity);
        }

        if (height == LANES) {
            simd_store(out + row, simd_fold_each(partial, combine));
            continue;
        }
        for (size_t i = 0; i < height; i++) {
            out[row + i] = simd_fold(partial[i], combine)[0];
        }
    }
}

#define DEFINE_VECTOR_REDUCTION(ID, Type, combine, identity)                                \
    static void reduce_##ID##_f32(void *out, const void *in, size_t rows, size_t columns) { \
        reduce_rows(out, in, rows, columns, combine, identity);                             \
    }

F32_REDUCTIONS(DEFINE_VECTOR_REDUCTION)

// Integers.

DEFINE_UNSIGNED(uint8_t)
DEFINE_UNSIGNED(uint32_t)
DEFINE_ORDERED_INTEGER(int32_t)
DEFINE_LOOP(map_NOT_bool, uint8_t, uint8_t, x ^ 1)

// Conversions.

TRV_MAP_KERNEL(convert_F16_F32) {
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        simd_store((float *)out + i, simd_load_f16((const uint16_t *)a + i));
    }
    for (; i < count; i++) {
        ((float *)out)[i] = trv_f16_to_f32(((const uint16_t *)a)[i]);
    }
}

TRV_MAP_KERNEL(convert_F32_F16) {
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        simd_store_f16((uint16_t *)out + i, simd_load((const float *)a + i));
    }
    for (; i < count; i++) {
        ((uint16_t *)out)[i] = trv_f32_to_f16(((const float *)a)[i]);
    }
}

// 2^31 - 1 is no float, so the lanes that saturate there are set afterwards.
SIMD_INLINE vf32 lanes_to_i32(vf32 x, TRV_UNUSED vf32 y) {
    vf32 number = simd_select(simd_is_nan(x), simd_splat(0), x);
    vf32 clamped = simd_max(simd_min(number, simd_splat(0x1.fffffep30F)), simd_splat(-0x1p31F));
    return (vf32)(__builtin_convertvector(clamped, vi32) | ((x >= 0x1p31F) & INT32_MAX));
}

TRV_MAP_KERNEL(convert_F32_I32) {
    map_vectors(out, a, a, count, lanes_to_i32);
}

// Clamps the magnitude's bits as an integer: compilers vectorize that, but not a float's min.
SIMD_INLINE int32_t saturate(float x, int32_t lowest, int32_t highest) {
    int32_t magnitude = (int32_t)(trv_f32_bits(x) & INT32_MAX);
    int32_t bound = (int32_t)trv_f32_bits(0x1p30F);
    int32_t bounded = TRV_MIN(magnitude, bound) & -(magnitude <= 0x7F800000);
    int32_t whole = (int32_t)trv_f32_from_bits((trv_f32_bits(x) & 0x80000000) | (uint32_t)bounded);
    return TRV_MIN(TRV_MAX(whole, lowest), highest);
}

// clang-format off
#define CONVERSIONS(X) \
    X(BF16, F32,  uint16_t, float,    trv_bf16_to_f32(x)) \
    X(F64,  F32,  double,   float,    x) \
    X(I8,   F32,  int8_t,   float,    x) \
    X(I16,  F32,  int16_t,  float,    x) \
    X(I32,  F32,  int32_t,  float,    x) \
    X(I64,  F32,  int64_t,  float,    x) \
    X(U8,   F32,  uint8_t,  float,    x) \
    X(U16,  F32,  uint16_t, float,    x) \
    X(U32,  F32,  uint32_t, float,    x) \
    X(F32,  BF16, float,    uint16_t, trv_f32_to_bf16(x)) \
    X(F32,  F64,  float,    double,   x) \
    X(F32,  BOOL, float,    uint8_t,  x != 0) \
    X(F32,  I8,   float,    int8_t,   saturate(x, INT8_MIN, INT8_MAX)) \
    X(F32,  U8,   float,    uint8_t,  saturate(x, 0, UINT8_MAX)) \
    X(F32,  I16,  float,    int16_t,  saturate(x, INT16_MIN, INT16_MAX)) \
    X(I8,   U32,  int8_t,   uint32_t, x) \
    X(U8,   U32,  uint8_t,  uint32_t, x) \
    X(I32,  U64,  int32_t,  uint64_t, x) \
    X(U64,  U32,  uint64_t, uint32_t, x) \
    X(U32,  U8,   uint32_t, uint8_t,  x)

#define COPIES(X) X(U8, U8) X(U16, U16) X(U32, U32) X(U64, U64)
// clang-format on

#define DEFINE_CONVERSION(FROM, TO, Type, Result, expression) \
    DEFINE_LOOP(convert_##FROM##_##TO, Type, Result, expression)

#define DEFINE_COPY(FROM, TO)                               \
    TRV_MAP_KERNEL(convert_##FROM##_##TO) {                 \
        memmove(out, a, count *trv_dtype_size(TRV_##FROM)); \
    }

CONVERSIONS(DEFINE_CONVERSION) // NOLINT(bugprone-signed-char-misuse)
COPIES(DEFINE_COPY)

#define COPY_ENTRY(FROM, TO) [TRV_##FROM][TRV_##TO] = convert_##FROM##_##TO,
#define CONVERSION_ENTRY(FROM, TO, ...) COPY_ENTRY(FROM, TO)
#define ACTIVATION_ENTRY(ID, ...) [TRV_ACTIVATION_##ID] = map_##ID##_f32,

// clang-format off
const trv_vector_kernels TRV_TIER(trv_vector_kernels) = {
    .maps = {
        [TRV_BOOL] = {MAP_ENTRY(NOT, bool, )},
        [TRV_U8] = {UNSIGNED_MAPS(uint8_t)},
        [TRV_U32] = {UNSIGNED_MAPS(uint32_t)},
        [TRV_I32] = {ORDERED_INTEGER_MAPS(int32_t)},
        [TRV_F32] = {F32_UNARY(MAP_ENTRY) F32_BINARY(MAP_ENTRY) EQUALITIES(MAP_ENTRY, float)
                     ORDERING_ENTRIES(float) MAP_ENTRY(IS_FINITE, float, )},
    },
    .reductions = {
        [TRV_U8] = {UNSIGNED_REDUCTIONS(uint8_t)},
        [TRV_U32] = {UNSIGNED_REDUCTIONS(uint32_t)},
        [TRV_I32] = {ORDERED_INTEGER_REDUCTIONS(int32_t)},
        [TRV_F32] = {F32_REDUCTIONS(REDUCTION_ENTRY)},
    },
    .conversions = {
        CONVERSIONS(CONVERSION_ENTRY) COPIES(COPY_ENTRY)
        COPY_ENTRY(F16, F32) COPY_ENTRY(F32, F16) COPY_ENTRY(F32, I32)
    },
    .activations = {F32_ACTIVATIONS(ACTIVATION_ENTRY)},
};
// clang-format on
