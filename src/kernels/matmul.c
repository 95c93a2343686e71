#include "kernels/matmul.h"

trv_matmul_method trv_find_matmul_method(trv_isa isa, trv_dtype dtype, size_t token_count) {
    (void)token_count;
    const trv_matmul_kernels *kernels = trv_matmul_kernels_of(isa);
    if (trv_dtype_is(dtype, TRV_KIND_FLOAT)) {
        return (trv_matmul_method){TRV_FORM_F32, NULL, kernels->floats};
    }
    return (trv_matmul_method){TRV_FORM_BYTES, kernels->to_form[TRV_FORM_BYTES],
                               kernels->quantized};
}
