#include "kernels/convert.h"

#include "base/arithmetic.h"
#include "kernels/vector.h"
#include "tensor/quant.h"

// Elements widened at a time: a whole number of blocks of any quantized type.
enum {
    STRETCH = 1024
};

static void convert_blocks(trv_isa isa, trv_dtype to, char *out, trv_dtype from, const char *in,
                           size_t count) {
    trv_map_kernel *narrow = trv_find_convert_kernel(isa, TRV_F32, to);
    for (size_t start = 0; start < count; start += STRETCH) {
        float wide[STRETCH];
        size_t length = TRV_MIN(STRETCH, count - start);
        trv_dequantize(from, wide, in + trv_dtype_bytes(from, start), length);
        narrow(out + trv_dtype_bytes(to, start), wide, NULL, NULL, length);
    }
}

void trv_convert_elements(trv_isa isa, trv_dtype to, void *out, trv_dtype from, const void *in,
                          size_t count) {
    uint64_t host_mode = trv_float_mode_enter();
    if (trv_dtype_is(from, TRV_KIND_QUANTIZED)) {
        convert_blocks(isa, to, out, from, in, count);
    } else if (count > 0) {
        trv_find_convert_kernel(isa, from, to)(out, in, NULL, NULL, count);
    }
    trv_float_mode_leave(host_mode);
}

trv_status trv_convert_tensor(const trv_tensor *tensor, trv_dtype dtype, trv_tensor **out_tensor) {
    trv_type type = trv_type_with_dtype(&tensor->type, dtype);
    TRV_TRY(trv_tensor_allocate(tensor->runtime, &type, out_tensor));
    trv_convert_elements(tensor->runtime->isa, dtype, (*out_tensor)->data, tensor->type.dtype,
                         tensor->data, trv_type_elements(&type));
    return TRV_OK;
}
