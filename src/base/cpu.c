#include "base/cpu.h"

#include <limits.h>
#include <sched.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/cursor.h"
#include "base/file.h"
#include "base/number.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

const char *trv_isa_name(trv_isa isa) {
    static const char *const names[TRV_ISA_COUNT] = {"portable", "avx2", "avx_vnni", "avx512",
                                                     "neon"};
    return names[isa];
}

static bool has_all(uint32_t word, uint32_t bits) {
    return (word & bits) == bits;
}

// The bits are those of Intel's manual, volume 2, under CPUID, and volume 1, chapter 13.
unsigned trv_isas_of_x86(trv_x86_features features) {
    const uint32_t fma_avx_f16c = 1U << 12 | 1U << 28 | 1U << 29;
    const uint32_t avx2 = 1U << 5;
    const uint32_t avx_vnni = 1U << 4;
    const uint32_t avx512_f_dq_bw_vl = 1U << 16 | 1U << 17 | 1U << 30 | 1U << 31;
    const uint32_t avx512_vnni = 1U << 11;
    const uint32_t ymm_state = 0x06;
    const uint32_t zmm_state = 0xE0;

    unsigned isas = 1U << TRV_ISA_PORTABLE;
    if (!has_all(features.leaf_1_ecx, fma_avx_f16c) || !has_all(features.leaf_7_ebx, avx2) ||
        !has_all(features.saved_state, ymm_state)) {
        return isas;
    }

    isas |= 1U << TRV_ISA_AVX2;
    if (has_all(features.leaf_7_1_eax, avx_vnni)) {
        isas |= 1U << TRV_ISA_AVX_VNNI;
    }
    if (has_all(features.leaf_7_ebx, avx512_f_dq_bw_vl) &&
        has_all(features.leaf_7_ecx, avx512_vnni) && has_all(features.saved_state, zmm_state)) {
        isas |= 1U << TRV_ISA_AVX512;
    }
    return isas;
}

bool trv_isa_is_supported(trv_isa isa) {
    return trv_isas_of_processor() >> isa & 1;
}

trv_status trv_isa_choose(const char *name, trv_isa *out_isa) {
    bool wants_best = !name || !name[0];
    for (int isa = TRV_ISA_COUNT - 1; isa >= 0; isa--) {
        if (wants_best ? trv_isa_is_supported(isa) : strcmp(name, trv_isa_name(isa)) == 0) {
            *out_isa = isa;
            TRV_REQUIRE(wants_best || trv_isa_is_supported(isa), TRV_UNSUPPORTED,
                        "this processor cannot run the kernel tier '%s'", name);
            return TRV_OK;
        }
    }
    return trv_fail(TRV_INVALID_ARGUMENT,
                    "unknown kernel tier '%s': expected portable, avx2, avx_vnni, avx512 or neon",
                    name);
}

// A missing file is no error here: it means that there is no such limit.
static trv_file *open_if_present(const char *path) {
    trv_file *file = NULL;
    trv_status_release(trv_file_open(&trv_system_allocator, path, &file));
    return file;
}

// The number that is word `index` of the file, or 0.
static uint64_t read_number(const char *root, trv_string group, const char *name, int index) {
    char path[PATH_MAX];
    trv_format(path, sizeof path, "%s%.*s/%s", root, (int)group.size, group.data, name);
    trv_file *file = open_if_present(path);
    trv_cursor cursor = trv_cursor_of_text(file ? file->bytes : trv_string_of(""));

    uint64_t number = 0;
    for (int i = 0; i <= index && trv_cursor_parse_u64(&cursor, &number); i++) {
        trv_cursor_take_while(&cursor, trv_is_space);
    }
    trv_file_release(file);
    return number;
}

static size_t quota_of_group(const char *root, trv_string group) {
    uint64_t quota = read_number(root, group, "cpu.max", 0);
    uint64_t period = read_number(root, group, "cpu.max", 1);
    if (quota == 0) {
        char version_1[PATH_MAX];
        trv_format(version_1, sizeof version_1, "%s/cpu", root);
        quota = read_number(version_1, group, "cpu.cfs_quota_us", 0);
        period = read_number(version_1, group, "cpu.cfs_period_us", 0);
    }
    return quota > 0 && period > 0 ? trv_divide_up(quota, period) : SIZE_MAX;
}

static bool is_in_line(int byte) {
    return byte != '\n';
}

// A line is "ID:CONTROLLERS:/PATH". Version 2 names no controllers.
static bool find_cpu_group(trv_string line, trv_string *out_group) {
    size_t start = trv_string_find(line, trv_string_of(":/"), 0);
    trv_string controllers = trv_string_slice(line, 0, start);
    *out_group = trv_string_slice(line, start + 1, line.size);
    return trv_string_ends_with(controllers, ":") || trv_string_ends_with(controllers, "cpu") ||
           trv_string_ends_with(controllers, "cpu,cpuacct");
}

size_t trv_cpu_quota(const char *membership, const char *root) {
    size_t tightest = quota_of_group(root, trv_string_of(""));
    trv_file *file = open_if_present(membership);
    trv_cursor cursor = trv_cursor_of_text(file ? file->bytes : trv_string_of(""));

    do {
        trv_string group;
        if (!find_cpu_group(trv_cursor_take_while(&cursor, is_in_line), &group)) {
            continue;
        }
        for (size_t end = 2; end <= group.size; end++) {
            if (end == group.size || group.data[end] == '/') {
                size_t quota = quota_of_group(root, trv_string_slice(group, 0, end));
                tightest = TRV_MIN(tightest, quota);
            }
        }
    } while (trv_cursor_accept(&cursor, "\n"));

    trv_file_release(file);
    return tightest;
}

size_t trv_cpu_count(void) {
    long count = sysconf(_SC_NPROCESSORS_ONLN);
#if defined(__linux__)
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
        count = CPU_COUNT(&allowed);
    }
#endif
    size_t quota = trv_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup");
    return TRV_MIN((size_t)TRV_MAX(count, 1), quota);
}

#if defined(__x86_64__)

// Every exception masked, and nothing else set. The low six bits only record exceptions.
enum {
    PLAIN_MXCSR = 0x1F80,
    MXCSR_FLAGS = 0x3F
};

uint64_t trv_float_mode_enter(void) {
    unsigned host_mode = _mm_getcsr();
    if ((host_mode & ~MXCSR_FLAGS) != PLAIN_MXCSR) {
        _mm_setcsr(PLAIN_MXCSR);
    }
    return host_mode;
}

void trv_float_mode_leave(uint64_t host_mode) {
    if ((host_mode & ~MXCSR_FLAGS) != PLAIN_MXCSR) {
        _mm_setcsr((unsigned)host_mode);
    }
}

#elif defined(__aarch64__)

uint64_t trv_float_mode_enter(void) {
    uint64_t host_mode = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(host_mode));
    if (host_mode != 0) {
        __asm__ volatile("msr fpcr, xzr");
    }
    return host_mode;
}

void trv_float_mode_leave(uint64_t host_mode) {
    if (host_mode != 0) {
        __asm__ volatile("msr fpcr, %0" : : "r"(host_mode));
    }
}

#else
#error "Trivet runs on x86-64 and AArch64"
#endif
