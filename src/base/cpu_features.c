// Asks the processor what it is. The tests that emulate tiers link their own answers in place of
// this file.
#include "base/cpu.h"

#if defined(__x86_64__)
#include <cpuid.h>

unsigned trv_isas_of_processor(void) {
    trv_x86_features features = {0};
    uint32_t last_subleaf = 0;
    uint32_t unused[3];

    __get_cpuid(1, &unused[0], &unused[1], &features.leaf_1_ecx, &unused[2]);
    __get_cpuid_count(7, 0, &last_subleaf, &features.leaf_7_ebx, &features.leaf_7_ecx, &unused[0]);
    if (last_subleaf >= 1) {
        __get_cpuid_count(7, 1, &features.leaf_7_1_eax, &unused[0], &unused[1], &unused[2]);
    }

    // The instruction faults unless the system has enabled it.
    if (features.leaf_1_ecx & bit_OSXSAVE) {
        __asm__ volatile("xgetbv" : "=a"(features.saved_state) : "c"(0) : "edx");
    }
    return trv_isas_of_x86(features);
}

trv_read_pattern trv_processor_read_pattern(void) {
    const uint32_t zen_3_and_4 = 0x19;
    const uint32_t zen_5 = 0x1A;
    uint32_t vendor = 0;
    uint32_t signature = 0;
    uint32_t unused[3];
    __get_cpuid(0, &unused[0], &vendor, &unused[1], &unused[2]);
    __get_cpuid(1, &signature, &unused[0], &unused[1], &unused[2]);

    uint32_t family = (signature >> 8 & 0xF) + (signature >> 20 & 0xFF);
    if (vendor != signature_AMD_ebx) {
        return TRV_READ_SEVERAL_STREAMS;
    }
    if (family >= zen_5) {
        return TRV_READ_ONE_STREAM_FAR;
    }
    bool is_zen_4 = family == zen_3_and_4 && (trv_isas_of_processor() & 1U << TRV_ISA_AVX512);
    return is_zen_4 ? TRV_READ_ONE_STREAM_NEAR : TRV_READ_SEVERAL_STREAMS;
}

#else
#include <sys/auxv.h>

unsigned trv_isas_of_processor(void) {
    // The tier is compiled for Armv8.2, of which the compiler may also use these two parts.
    const unsigned long needed = HWCAP_ASIMDDP | HWCAP_ASIMDRDM | HWCAP_ATOMICS;
    bool has_neon = (getauxval(AT_HWCAP) & needed) == needed;
    return 1U << TRV_ISA_PORTABLE | (unsigned)has_neon << TRV_ISA_NEON;
}

trv_read_pattern trv_processor_read_pattern(void) {
    return TRV_READ_SEVERAL_STREAMS;
}
#endif
