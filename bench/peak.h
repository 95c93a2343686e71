// Tasks that do nothing but a tier's multiply-adds, on f32 or on bytes, to measure its peak.
#ifndef TRV_BENCH_PEAK_H
#define TRV_BENCH_PEAK_H

#include "base/cpu.h"
#include "base/pool.h"

// A task runs this many steps of this many independent instructions.
enum {
    PEAK_STEPS = 1 << 19,
    PEAK_CHAINS = 24,
};

// On x86, twelve sums hide the latency, and are each taken twice in a step.
#define TWELVE(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11)

#if defined(__x86_64__)
#define CLOBBER(chain) "xmm" #chain,
#define PEAK_LOOP(STEP)                                                                  \
    "vzeroall\n1:\n" TWELVE(STEP) TWELVE(STEP) "dec %0\njnz 1b\nvzeroupper" : "+r"(left) \
        : : TWELVE(CLOBBER) "xmm12", "xmm13", "xmm14", "xmm15", "cc"
#else
#define CHAINS(X) TWELVE(X) X(12) X(13) X(14) X(15) X(16) X(17) X(18) X(19) X(20) X(21) X(22) X(23)
#define CLOBBER(chain) "v" #chain,
#define PEAK_LOOP(STEP)                                                        \
    "movi v31.2d, 0\n1:\n" CHAINS(STEP) "subs %0, %0, 1\nb.ne 1b" : "+r"(left) \
        : : CHAINS(CLOBBER) "v31", "cc"
#endif

#define PEAK_TASK(name, STEP)                                     \
    static void name(void *context, size_t task, size_t worker) { \
        (void)context, (void)task, (void)worker;                  \
        size_t left = PEAK_STEPS;                                 \
        __asm__ volatile(PEAK_LOOP(STEP));                        \
    }

typedef struct peak_tasks {
    int lanes; // Of 32 bits. 0 for a tier with no such tasks.
    trv_task_function *floats;
    trv_task_function *bytes;
} peak_tasks;

#if defined(__x86_64__)
#define FLOATS_256(chain) "vfmadd231ps %%ymm14, %%ymm15, %%ymm" #chain "\n"
#define FLOATS_512(chain) "vfmadd231ps %%zmm14, %%zmm15, %%zmm" #chain "\n"
#define PAIRS_256(chain) \
    "vpmaddubsw %%ymm14, %%ymm15, %%ymm13\nvpaddw %%ymm13, %%ymm" #chain ", %%ymm" #chain "\n"
#define BYTES_256(chain) "%{vex%} vpdpbusd %%ymm14, %%ymm15, %%ymm" #chain "\n"
#define BYTES_512(chain) "vpdpbusd %%zmm14, %%zmm15, %%zmm" #chain "\n"

PEAK_TASK(floats_256, FLOATS_256)
PEAK_TASK(floats_512, FLOATS_512)
PEAK_TASK(pairs_256, PAIRS_256)
PEAK_TASK(bytes_256, BYTES_256)
PEAK_TASK(bytes_512, BYTES_512)

static const peak_tasks peaks[TRV_ISA_COUNT] = {
    [TRV_ISA_AVX2] = {8, floats_256, pairs_256},
    [TRV_ISA_AVX_VNNI] = {8, floats_256, bytes_256},
    [TRV_ISA_AVX512] = {16, floats_512, bytes_512},
};

#else
#define FLOATS_128(chain) "fmla v" #chain ".4s, v31.4s, v31.4s\n"

// sdot vCHAIN.4s, v31.16b, v31.16b, which the assembler refuses in a file for the baseline.
#define BYTES_128(chain) ".inst 0x4E9F97E0 + " #chain "\n"

PEAK_TASK(floats_128, FLOATS_128)
PEAK_TASK(bytes_128, BYTES_128)

static const peak_tasks peaks[TRV_ISA_COUNT] = {[TRV_ISA_NEON] = {4, floats_128, bytes_128}};
#endif

#endif
