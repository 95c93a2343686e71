// The machine's read bandwidth, which benchmarks measure in the same run as what they compare to
// it.
#ifndef TRV_BENCH_BANDWIDTH_H
#define TRV_BENCH_BANDWIDTH_H

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/runtime.h"

enum {
    READ_TASK_SIZE = 1 << 20,
    READ_ROUNDS = 5
};

// Four streams a thread, a byte from each cache line.
static inline void read_four_streams(void *context, size_t task, size_t worker) {
    (void)worker;
    const volatile uint8_t *memory = (const uint8_t *)context + task * READ_TASK_SIZE;
    for (size_t at = 0; at < READ_TASK_SIZE / 4; at += 64) {
        for (size_t stream = 0; stream < 4; stream++) {
            (void)memory[stream * (READ_TASK_SIZE / 4) + at];
        }
    }
}

static inline void read_one_stream(void *context, size_t task, size_t worker) {
    (void)worker;
    const volatile uint8_t *memory = (const uint8_t *)context + task * READ_TASK_SIZE;
    for (size_t at = 0; at < READ_TASK_SIZE; at += 64) {
        __builtin_prefetch((const void *)((uintptr_t)memory + at + 8192));
        (void)memory[at];
    }
}

// In bytes a second, for the faster way to read. The memory has been written, and is much larger
// than the caches.
static inline double read_bandwidth(const trv_runtime *runtime, void *memory, size_t size) {
    double best = 1e9;
    for (int round = 0; round < 2 * READ_ROUNDS; round++) {
        double start = trv_clock_seconds();
        trv_pool_run(runtime->pool, size / READ_TASK_SIZE,
                     round % 2 ? read_one_stream : read_four_streams, memory);
        double seconds = trv_clock_seconds() - start;
        best = TRV_MIN(best, seconds);
    }
    return (double)size / best;
}

#endif
