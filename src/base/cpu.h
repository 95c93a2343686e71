// What the processor can do, and how much of it the process may use.
#ifndef TRV_BASE_CPU_H
#define TRV_BASE_CPU_H

#include "base/status.h"

// A kernel tier. Of those that a processor runs, the last is the best.
typedef enum trv_isa {
    TRV_ISA_PORTABLE,
    TRV_ISA_AVX2,     // With FMA and F16C.
    TRV_ISA_AVX_VNNI, // AVX2, and byte dot products on its vectors.
    TRV_ISA_AVX512,   // F, BW, DQ, VL and VNNI.
    TRV_ISA_NEON,     // With byte dot products.
    TRV_ISA_COUNT,
} trv_isa;

// What an x86 processor says of itself. A word of a leaf that it lacks is 0.
typedef struct trv_x86_features {
    uint32_t leaf_1_ecx;
    uint32_t leaf_7_ebx;
    uint32_t leaf_7_ecx;
    uint32_t leaf_7_1_eax;
    uint32_t saved_state; // XCR0: the registers that the system keeps across a switch of threads.
} trv_x86_features;

// A set of tiers has the bit 1 << isa for each.
unsigned trv_isas_of_x86(trv_x86_features features);
unsigned trv_isas_of_processor(void);

// How a core reads memory fastest, as docs/tiers.md describes. No result depends on this.
typedef enum trv_read_pattern {
    TRV_READ_SEVERAL_STREAMS,
    TRV_READ_ONE_STREAM_NEAR, // Zen 4, and only for quantized weights.
    TRV_READ_ONE_STREAM_FAR,  // Zen 5 and later.
} trv_read_pattern;

trv_read_pattern trv_processor_read_pattern(void);

const char *trv_isa_name(trv_isa isa);
bool trv_isa_is_supported(trv_isa isa);

// The tier of that name or, for NULL or "", the best that the processor runs.
TRV_MUST_USE trv_status trv_isa_choose(const char *name, trv_isa *out_isa);

// The processors that affinity and cgroup quotas leave to this process.
size_t trv_cpu_count(void);

// The tightest quota of the process's cgroup and its parents, in whole processors, or SIZE_MAX.
// `membership` is /proc/self/cgroup and `root` is /sys/fs/cgroup.
size_t trv_cpu_quota(const char *membership, const char *root);

// Kernels round to nearest, keep subnormals and never trap, whatever the host has set for its
// thread. Entering gives the host's mode, for leaving to restore.
uint64_t trv_float_mode_enter(void);
void trv_float_mode_leave(uint64_t host_mode);

#endif
