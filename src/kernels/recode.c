#include "kernels/recode.h"

#include "base/arithmetic.h"
#include "tensor/quant.h"

enum {
    CHUNK = 4 * TRV_QUANT_MAX_BLOCK
};

void trv_recode(trv_isa isa, trv_dtype to, void *out, trv_dtype from, const void *in,
                size_t count) {
    if (trv_dtype_is(from, TRV_KIND_PLAIN) && trv_dtype_is(to, TRV_KIND_PLAIN)) {
        trv_find_convert_kernel(isa, from, to)(out, in, NULL, NULL, count);
        return;
    }

    for (size_t start = 0; start < count; start += CHUNK) {
        size_t length = TRV_MIN(count - start, CHUNK);
        const void *source = (const char *)in + trv_dtype_bytes(from, start);
        void *target = (char *)out + trv_dtype_bytes(to, start);

        float values[CHUNK];
        if (trv_dtype_is(from, TRV_KIND_QUANTIZED)) {
            trv_dequantize(from, values, source, length);
        } else {
            trv_find_convert_kernel(isa, from, TRV_F32)(values, source, NULL, NULL, length);
        }

        if (trv_dtype_is(to, TRV_KIND_QUANTIZED)) {
            trv_quantize(to, target, values, length);
        } else {
            trv_find_convert_kernel(isa, TRV_F32, to)(target, values, NULL, NULL, length);
        }
    }
}
