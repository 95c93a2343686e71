// Conversions between any two plain types, for the pairs that have no kernel in a tier's table.
//
// A chunk is widened without loss to doubles or to 64-bit integers, and narrowed from there.
#include "base/arithmetic.h"
#include "kernels/vector_table.h"
#include "tensor/half.h"

enum {
    CHUNK = 256
};

#define CONVERT_EACH(Type, Result, expression)     \
    for (size_t i = 0; i < count; i++) {           \
        Type x = ((const Type *)in)[i];            \
        ((Result *)out)[i] = (Result)(expression); \
    }

#define CASE(dtype, Type, Result, expression)  \
    case dtype:                                \
        CONVERT_EACH(Type, Result, expression) \
        break;

// `end` is the first value past the highest: a power of two, which a double holds exactly.
#define SATURATE(Type, lowest, highest, end) \
    (isnan(x) ? 0 : x <= (lowest) ? (Type)(lowest) : x >= (end) ? (Type)(highest) : (Type)x)

// Keeps a trace of the bits that a double would drop, so that narrowing further rounds only once.
static float odd_f32_of_unsigned(uint64_t x) {
    uint64_t dropped = x >> 53 ? x & 0x7FF : 0;
    return trv_f64_to_odd_f32((double)((x - dropped) | (dropped ? 0x800 : 0)));
}

static float odd_f32_of_signed(int64_t x) {
    return x < 0 ? -odd_f32_of_unsigned(0 - (uint64_t)x) : odd_f32_of_unsigned((uint64_t)x);
}

// clang-format off
static void widen(void *out, const void *in, trv_dtype from, size_t count) {
    switch (from) {
    case TRV_BOOL:
    CASE(TRV_U8,   uint8_t,  int64_t, x)
    CASE(TRV_U16,  uint16_t, int64_t, x)
    CASE(TRV_U32,  uint32_t, int64_t, x)
    CASE(TRV_I8,   int8_t,   int64_t, x) // NOLINT(bugprone-signed-char-misuse)
    CASE(TRV_I16,  int16_t,  int64_t, x)
    CASE(TRV_I32,  int32_t,  int64_t, x)
    CASE(TRV_F16,  uint16_t, double,  trv_f16_to_f32(x))
    CASE(TRV_BF16, uint16_t, double,  trv_bf16_to_f32(x))
    CASE(TRV_F32,  float,    double,  x)
    default:
        memcpy(out, in, count * sizeof(int64_t));
    }
}

static void narrow_signed(void *out, const void *in, trv_dtype to, size_t count) {
    switch (to) {
    CASE(TRV_BOOL, int64_t, uint8_t,  x != 0)
    case TRV_I8:
    CASE(TRV_U8,   int64_t, uint8_t,  x)
    case TRV_I16:
    CASE(TRV_U16,  int64_t, uint16_t, x)
    case TRV_I32:
    CASE(TRV_U32,  int64_t, uint32_t, x)
    CASE(TRV_F16,  int64_t, uint16_t, trv_f32_to_f16(odd_f32_of_signed(x)))
    CASE(TRV_BF16, int64_t, uint16_t, trv_f32_to_bf16(odd_f32_of_signed(x)))
    CASE(TRV_F32,  int64_t, float,    x)
    CASE(TRV_F64,  int64_t, double,   x)
    default:
        memcpy(out, in, count * sizeof(int64_t));
    }
}

static void narrow_unsigned(void *out, const void *in, trv_dtype to, size_t count) {
    switch (to) {
    CASE(TRV_F16,  uint64_t, uint16_t, trv_f32_to_f16(odd_f32_of_unsigned(x)))
    CASE(TRV_BF16, uint64_t, uint16_t, trv_f32_to_bf16(odd_f32_of_unsigned(x)))
    CASE(TRV_F32,  uint64_t, float,    x)
    CASE(TRV_F64,  uint64_t, double,   x)
    default:
        narrow_signed(out, in, to, count);
    }
}

static void narrow_float(void *out, const void *in, trv_dtype to, size_t count) {
    switch (to) {
    CASE(TRV_BOOL, double, uint8_t,  x != 0)
    CASE(TRV_I8,   double, int8_t,   SATURATE(int8_t, INT8_MIN, INT8_MAX, 0x1p7))
    CASE(TRV_I16,  double, int16_t,  SATURATE(int16_t, INT16_MIN, INT16_MAX, 0x1p15))
    CASE(TRV_I32,  double, int32_t,  SATURATE(int32_t, INT32_MIN, INT32_MAX, 0x1p31))
    CASE(TRV_I64,  double, int64_t,  SATURATE(int64_t, -0x1p63, INT64_MAX, 0x1p63))
    CASE(TRV_U8,   double, uint8_t,  SATURATE(uint8_t, 0, UINT8_MAX, 0x1p8))
    CASE(TRV_U16,  double, uint16_t, SATURATE(uint16_t, 0, UINT16_MAX, 0x1p16))
    CASE(TRV_U32,  double, uint32_t, SATURATE(uint32_t, 0, UINT32_MAX, 0x1p32))
    CASE(TRV_U64,  double, uint64_t, SATURATE(uint64_t, 0, UINT64_MAX, 0x1p64))
    CASE(TRV_F16,  double, uint16_t, trv_f32_to_f16(trv_f64_to_odd_f32(x)))
    CASE(TRV_BF16, double, uint16_t, trv_f32_to_bf16(trv_f64_to_odd_f32(x)))
    CASE(TRV_F32,  double, float,    x)
    default:
        memcpy(out, in, count * sizeof(double));
    }
}
// clang-format on

// Kept out of line, or each of the kernels below would get a copy.
__attribute__((noinline)) static void convert(uint8_t *out, const uint8_t *in, trv_dtype from,
                                              trv_dtype to, size_t count) {
    for (size_t start = 0; start < count; start += CHUNK) {
        size_t length = TRV_MIN(count - start, CHUNK);
        uint8_t *results = out + start * trv_dtype_size(to);
        union {
            int64_t integers[CHUNK];
            double floats[CHUNK];
        } wide;

        widen(&wide, in + start * trv_dtype_size(from), from, length);
        if (trv_dtype_is(from, TRV_KIND_FLOAT)) {
            narrow_float(results, wide.floats, to, length);
        } else if (from == TRV_U64) {
            narrow_unsigned(results, wide.integers, to, length);
        } else {
            narrow_signed(results, wide.integers, to, length);
        }
    }
}

// clang-format off
#define EACH_TARGET(X, FROM) \
    X(FROM, BOOL) X(FROM, I8) X(FROM, I16) X(FROM, I32) X(FROM, I64) X(FROM, U8) X(FROM, U16) \
    X(FROM, U32) X(FROM, U64) X(FROM, F16) X(FROM, BF16) X(FROM, F32) X(FROM, F64)

#define EACH_PAIR(X) \
    EACH_TARGET(X, BOOL) EACH_TARGET(X, I8) EACH_TARGET(X, I16) EACH_TARGET(X, I32) \
    EACH_TARGET(X, I64) EACH_TARGET(X, U8) EACH_TARGET(X, U16) EACH_TARGET(X, U32) \
    EACH_TARGET(X, U64) EACH_TARGET(X, F16) EACH_TARGET(X, BF16) EACH_TARGET(X, F32) \
    EACH_TARGET(X, F64)
// clang-format on

#define DEFINE_KERNEL(FROM, TO)                       \
    TRV_MAP_KERNEL(convert_##FROM##_##TO) {           \
        convert(out, a, TRV_##FROM, TRV_##TO, count); \
    }
#define ENTRY(FROM, TO) [TRV_##FROM][TRV_##TO] = convert_##FROM##_##TO,

EACH_PAIR(DEFINE_KERNEL)

trv_map_kernel *const trv_general_conversions[TRV_PLAIN_DTYPE_COUNT][TRV_PLAIN_DTYPE_COUNT] = {
    EACH_PAIR(ENTRY)};
