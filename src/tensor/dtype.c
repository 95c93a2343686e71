#include "tensor/dtype.h"

#include <math.h>

#include "base/string.h"
#include "tensor/half.h"

const trv_dtype_traits trv_dtypes[TRV_DTYPE_COUNT] = {
    [TRV_DTYPE_NONE] = {"none", 0, 1, 0},
    [TRV_BOOL] = {"bool", TRV_KIND_BOOL, 1, 1},
    [TRV_I8] = {"i8", TRV_KIND_SIGNED, 1, 1},
    [TRV_I16] = {"i16", TRV_KIND_SIGNED, 1, 2},
    [TRV_I32] = {"i32", TRV_KIND_SIGNED, 1, 4},
    [TRV_I64] = {"i64", TRV_KIND_SIGNED, 1, 8},
    [TRV_U8] = {"u8", TRV_KIND_UNSIGNED, 1, 1},
    [TRV_U16] = {"u16", TRV_KIND_UNSIGNED, 1, 2},
    [TRV_U32] = {"u32", TRV_KIND_UNSIGNED, 1, 4},
    [TRV_U64] = {"u64", TRV_KIND_UNSIGNED, 1, 8},
    [TRV_F16] = {"f16", TRV_KIND_FLOAT, 1, 2},
    [TRV_BF16] = {"bf16", TRV_KIND_FLOAT, 1, 2},
    [TRV_F32] = {"f32", TRV_KIND_FLOAT, 1, 4},
    [TRV_F64] = {"f64", TRV_KIND_FLOAT, 1, 8},
    [TRV_Q8_0] = {"q8_0", TRV_KIND_QUANTIZED, 32, 34},
    [TRV_Q4_0] = {"q4_0", TRV_KIND_QUANTIZED, 32, 18},
    [TRV_Q4_1] = {"q4_1", TRV_KIND_QUANTIZED, 32, 20},
    [TRV_Q5_0] = {"q5_0", TRV_KIND_QUANTIZED, 32, 22},
    [TRV_Q5_1] = {"q5_1", TRV_KIND_QUANTIZED, 32, 24},
    [TRV_Q2_K] = {"q2_k", TRV_KIND_QUANTIZED, 256, 84},
    [TRV_Q3_K] = {"q3_k", TRV_KIND_QUANTIZED, 256, 110},
    [TRV_Q4_K] = {"q4_k", TRV_KIND_QUANTIZED, 256, 144},
    [TRV_Q5_K] = {"q5_k", TRV_KIND_QUANTIZED, 256, 176},
    [TRV_Q6_K] = {"q6_k", TRV_KIND_QUANTIZED, 256, 210},
    [TRV_IQ4_NL] = {"iq4_nl", TRV_KIND_QUANTIZED, 32, 18},
    [TRV_IQ4_XS] = {"iq4_xs", TRV_KIND_QUANTIZED, 256, 136},
    [TRV_Q16] = {"q16", TRV_KIND_QUANTIZED, 64, 130},
};

const char *trv_dtype_name(trv_dtype dtype) {
    return trv_dtypes[trv_dtype_is(dtype, TRV_KIND_ANY) ? dtype : TRV_DTYPE_NONE].name;
}

trv_dtype trv_dtype_from_name(const char *name) {
    for (int dtype = 0; name && dtype < TRV_DTYPE_COUNT; dtype++) {
        if (trv_string_is_any_case(trv_string_of(name), trv_dtypes[dtype].name)) {
            return dtype;
        }
    }
    return TRV_DTYPE_NONE;
}

// The bits of the integer of that type which is nearest to `value` in the direction of 0.
static int64_t saturate(trv_dtype dtype, double value) {
    bool is_signed = trv_dtype_is(dtype, TRV_KIND_SIGNED);
    int bits = (int)trv_dtype_size(dtype) * 8 - is_signed;
    uint64_t highest = UINT64_MAX >> (64 - bits);

    if (value >= ldexp(1, bits)) {
        return (int64_t)highest;
    }
    if (value > 0) {
        return (int64_t)(uint64_t)value;
    }
    if (!is_signed || isnan(value)) {
        return 0;
    }
    return value <= -ldexp(1, bits) ? (int64_t)~highest : (int64_t)value;
}

double trv_element_get_f64(trv_dtype dtype, const void *elements, size_t index) {
    switch (dtype) {
    case TRV_F16:
        return trv_f16_to_f32(((const uint16_t *)elements)[index]);
    case TRV_BF16:
        return trv_bf16_to_f32(((const uint16_t *)elements)[index]);
    case TRV_F32:
        return ((const float *)elements)[index];
    case TRV_F64:
        return ((const double *)elements)[index];
    case TRV_U64:
        return (double)((const uint64_t *)elements)[index];
    default:
        return (double)trv_element_get_i64(dtype, elements, index);
    }
}

int64_t trv_element_get_i64(trv_dtype dtype, const void *elements, size_t index) {
    if (trv_dtype_is(dtype, TRV_KIND_FLOAT)) {
        return saturate(TRV_I64, trv_element_get_f64(dtype, elements, index));
    }

    size_t size = trv_dtype_size(dtype);
    uint64_t bits = 0;
    memcpy(&bits, (const char *)elements + index * size, size);
    uint64_t sign = trv_dtype_is(dtype, TRV_KIND_SIGNED) ? UINT64_C(1) << (8 * size - 1) : 0;
    return (int64_t)((bits ^ sign) - sign);
}

void trv_element_set_f64(trv_dtype dtype, void *elements, size_t index, double value) {
    switch (dtype) {
    case TRV_BOOL:
        ((uint8_t *)elements)[index] = value != 0;
        break;
    case TRV_F16:
        ((uint16_t *)elements)[index] = trv_f32_to_f16(trv_f64_to_odd_f32(value));
        break;
    case TRV_BF16:
        ((uint16_t *)elements)[index] = trv_f32_to_bf16(trv_f64_to_odd_f32(value));
        break;
    case TRV_F32:
        ((float *)elements)[index] = (float)value;
        break;
    case TRV_F64:
        ((double *)elements)[index] = value;
        break;
    default:
        trv_element_set_i64(dtype, elements, index, saturate(dtype, value));
    }
}

void trv_element_set_i64(trv_dtype dtype, void *elements, size_t index, int64_t value) {
    if (trv_dtype_is(dtype, TRV_KIND_INTEGER)) {
        size_t size = trv_dtype_size(dtype);
        memcpy((char *)elements + index * size, &value, size);
    } else {
        trv_element_set_f64(dtype, elements, index, (double)value);
    }
}
