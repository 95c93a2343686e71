// Stands in for src/base/cpu_features.c: with the emulated kernels, every x86 tier runs. They read
// in one stream, which few of the machines that run the tests would do by themselves.
#include "base/cpu.h"

unsigned trv_isas_of_processor(void) {
    return 1U << TRV_ISA_PORTABLE | 1U << TRV_ISA_AVX2 | 1U << TRV_ISA_AVX_VNNI |
           1U << TRV_ISA_AVX512;
}

bool trv_processor_prefers_one_stream(void) {
    return true;
}
