// Stands in for src/base/cpu_features.c: with the emulated kernels, every x86 tier runs. They read
// in one stream, which few of the machines that run the tests would do by themselves.
#include "base/cpu.h"

unsigned trv_isas_of_processor(void) {
    return 1U << TRV_ISA_PORTABLE | 1U << TRV_ISA_AVX2 | 1U << TRV_ISA_AVX_VNNI |
           1U << TRV_ISA_AVX512;
}

trv_read_pattern trv_processor_read_pattern(void) {
    return TRV_READ_ONE_STREAM_FAR;
}
