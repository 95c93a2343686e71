// What the processor can do, and how much of it the process may use.
#ifndef TRV_BASE_CPU_H
#define TRV_BASE_CPU_H

#include "base/status.h"

// A kernel tier. Each is laid over the portable one.
typedef enum trv_isa {
    TRV_ISA_PORTABLE,
    TRV_ISA_AVX2, // With FMA and F16C.
    TRV_ISA_COUNT,
} trv_isa;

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
