#include "kernels/matmul.h"

trv_matmul_method trv_find_matmul_method(trv_isa isa, trv_dtype dtype, size_t token_count) {
    (void)token_count;
    trv_matmul_kernels kernels = {0};
    trv_matmul_kernels_portable(&kernels);
#if defined(__x86_64__)
    if (isa >= TRV_ISA_AVX2) {
        trv_matmul_kernels_avx2(&kernels);
    }
#else
    (void)isa;
#endif

    if (trv_dtype_is(dtype, TRV_KIND_FLOAT)) {
        return (trv_matmul_method){TRV_FORM_F32, NULL, kernels.floats};
    }
    return (trv_matmul_method){TRV_FORM_BYTES, kernels.to_form[TRV_FORM_BYTES], kernels.quantized};
}
