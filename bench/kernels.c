// The matmul kernels' speed, beside the limits of the machine measured in the same run.
//
//     bench_kernels [-t THREADS] [-n TOKENS,...] [-k DEPTH] [TYPE...]
//
// Weights have 1024 rows, and there are so many matrices that each comes from memory. TRIVET_ISA
// chooses the tier.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bandwidth.h"
#include "base/clock.h"
#include "base/runtime.h"
#include "kernels/matmul.h"
#include "peak.h"

enum {
    ROWS = 1024,
    MEMORY_SIZE = 256 << 20,
    ROUNDS = 5,
};

typedef struct bench {
    trv_runtime *runtime;
    size_t depth;
    uint8_t *memory;
    uint8_t *scratch;
    uint8_t *tokens;
    float *out;

    trv_dtype dtype;
    size_t token_count;
    trv_matmul_method method;
} bench;

static double best_seconds(bench *run, size_t task_count, trv_task_function *task) {
    double best = 1e9;
    for (int round = 0; round < ROUNDS; round++) {
        double start = trv_clock_seconds();
        trv_pool_run(run->runtime->pool, task_count, task, run);
        double seconds = trv_clock_seconds() - start;
        best = TRV_MIN(best, seconds);
    }
    return best;
}

static void print_limits(bench *run) {
    size_t threads = trv_runtime_thread_count(run->runtime);
    printf("%s, %zu threads: read %.1f GB/s", trv_runtime_isa(run->runtime), threads,
           read_bandwidth(run->runtime, run->memory, MEMORY_SIZE) / 1e9);

    const peak_tasks *peak = &peaks[run->runtime->isa];
    if (peak->lanes > 0) {
        double operations = 4.0 * (double)threads * PEAK_STEPS * PEAK_CHAINS * 2 * peak->lanes;
        printf(", f32 peak %.0f GOP/s, int8 peak %.0f GOP/s",
               operations / best_seconds(run, 4 * threads, peak->floats) / 1e9,
               4 * operations / best_seconds(run, 4 * threads, peak->bytes) / 1e9);
    }
    printf("\n");
}

static void multiply_matrix(void *context, size_t task, size_t worker) {
    const bench *run = context;
    run->method.multiply(&(trv_matmul_block){
        .dtype = run->dtype,
        .depth = run->depth,
        .weights = run->memory + task * trv_packed_size(run->dtype, ROWS, run->depth),
        .row_count = ROWS,
        .tokens = run->tokens,
        .token_pitch = trv_form_row_size(run->method.form, run->depth),
        .token_count = run->token_count,
        .out = run->out + worker * TRV_MATMUL_MAX_TOKENS * ROWS,
        .out_pitch = ROWS,
        .scratch = run->scratch + worker * TRV_MATMUL_SCRATCH_SIZE,
        .read_pattern = run->runtime->read_pattern,
    });
}

static void fill_tokens(const bench *run) {
    float *row = run->out;
    for (size_t k = 0; k < run->depth; k++) {
        row[k] = (float)(k % 37) - 18;
    }

    size_t pitch = trv_form_row_size(run->method.form, run->depth);
    for (size_t token = 0; token < run->token_count; token++) {
        if (run->method.to_form) {
            run->method.to_form(run->tokens + token * pitch, row, run->depth);
        } else {
            memcpy(run->tokens + token * pitch, row, pitch);
        }
    }
}

static void print_type(bench *run, trv_dtype dtype, const char *token_counts) {
    printf("%-7s", trv_dtype_name(dtype));
    run->dtype = dtype;
    size_t size = trv_packed_size(dtype, ROWS, run->depth);
    size_t threads = trv_runtime_thread_count(run->runtime);

    for (char *next = (char *)token_counts; *next; next += *next != 0) {
        size_t wanted = strtoul(next, &next, 10);
        run->token_count = TRV_MAX(1, TRV_MIN(wanted, TRV_MATMUL_MAX_TOKENS));
        run->method = trv_find_matmul_method(run->runtime->isa, dtype, run->token_count);
        fill_tokens(run);

        // Many tokens are not bound by memory, and need no more than a few matrices.
        size_t count = TRV_MIN(MEMORY_SIZE / size, run->token_count > 16 ? 8 * threads : SIZE_MAX);
        double matrices = (double)count / best_seconds(run, count, multiply_matrix) / 1e9;
        printf(" | %3zu: %5.0f GOP/s %4.1f GB/s", run->token_count,
               matrices * 2 * (double)(ROWS * run->depth * run->token_count),
               matrices * (double)size);
    }
    printf("\n");
}

static bool allocate_buffers(bench *run) {
    const trv_allocator *heap = &trv_system_allocator;
    size_t threads = trv_runtime_thread_count(run->runtime);
    run->memory = trv_allocate_aligned(heap, MEMORY_SIZE, 1);
    run->scratch = trv_allocate_aligned(heap, threads, TRV_MATMUL_SCRATCH_SIZE);
    run->tokens = trv_allocate_aligned(heap, TRV_MATMUL_MAX_TOKENS, run->depth * sizeof(float));
    run->out = trv_allocate_aligned(heap, threads * TRV_MATMUL_MAX_TOKENS * ROWS, sizeof(float));
    if (run->memory) {
        // These bytes are ordinary numbers in every type, and speed depends on nothing else.
        memset(run->memory, 0x31, MEMORY_SIZE);
    }
    return run->memory && run->scratch && run->tokens && run->out;
}

int main(int argc, char **argv) {
    trv_runtime_options options;
    trv_runtime_options_init(&options);
    bench run = {.depth = 1024};
    const char *token_counts = "1,4,8,120";

    for (int option = 0; (option = getopt(argc, argv, "t:n:k:")) != -1;) {
        if (option == 't') {
            options.thread_count = strtoul(optarg, NULL, 10);
        } else if (option == 'n') {
            token_counts = optarg;
        } else if (option == 'k') {
            size_t depth = strtoul(optarg, NULL, 10);
            run.depth = trv_round_up(TRV_MAX(1, TRV_MIN(depth, 1 << 15)), TRV_QUANT_MAX_BLOCK);
        } else {
            return 2;
        }
    }

    trv_status status = trv_runtime_create(&options, &run.runtime);
    if (status || !allocate_buffers(&run)) {
        fprintf(stderr, "%s\n", status ? trv_status_message(status) : "out of memory");
        return 1;
    }

    print_limits(&run);
    for (trv_dtype dtype = 0; dtype < TRV_DTYPE_COUNT; dtype++) {
        bool is_wanted = optind == argc;
        for (int i = optind; i < argc; i++) {
            is_wanted |= trv_dtype_from_name(argv[i]) == dtype;
        }
        if (is_wanted && trv_dtype_is_packable(dtype)) {
            print_type(&run, dtype, token_counts);
        }
    }
    return 0;
}
