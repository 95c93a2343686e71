// `trivet bench` for a language model: its speed on random tokens, through the generation loop that
// `generate` uses. Times are wall-clock, and include greedy sampling.
#include <math.h>
#include <stdio.h>

#include <trivet/generation.h>

#include "device.h"
#include "language_model.h"
#include "output.h"
#include "report.h"
#include "statistics.h"

static size_t prompt_size = 512;
static size_t decode_size = 128;
static size_t depth;
static size_t repetitions;
static size_t candidate_count = 1;

const option token_bench_options[] = {
    {'p', "prompt-tokens", "N", "Tokens to prefill; 0 skips it (default: 512)",
     .count = &prompt_size, .most = 1e9},
    {'n', "decode-tokens", "N", "Tokens to decode; 0 skips it (default: 128)",
     .count = &decode_size, .most = 1e9},
    {'d', "depth", "N", "Tokens already in the context (default: 0)", .count = &depth, .most = 1e9},
    {0, "candidates", "N", "Decode N sequences as one batch, and count all of their tokens",
     .count = &candidate_count, .least = 1, .most = 1024},
    {0},
};

typedef struct benchmark {
    trv_context *context;
    size_t vocabulary_size;
    int32_t *tokens;
    uint64_t random;
} benchmark;

typedef struct timing {
    double first_token; // Seconds until the first token.
    double rest;        // Seconds from then until the last.
    size_t computed;    // Tokens of the prompt that were not in the KV cache.
} timing;

static void randomize(benchmark *bench, size_t start, size_t end) {
    for (size_t i = start; i < end; i++) {
        bench->random = bench->random * 6364136223846793005U + 1442695040888963407U;
        bench->tokens[i] = (int32_t)((bench->random >> 33) % bench->vocabulary_size);
    }
}

// Generates after `fresh` new tokens on top of the depth, which stays in the KV cache.
static trv_status time_generation(benchmark *bench, size_t fresh, size_t generated,
                                  size_t candidates, timing *out_timing) {
    trv_generation_options options;
    trv_generation_options_init(&options);
    options.max_tokens = generated;
    options.candidate_count = candidates;
    options.ignore_model_stop_tokens = true;
    randomize(bench, depth, depth + fresh);

    double start = seconds_now();
    trv_generation *generation = NULL;
    const trv_piece *piece = NULL;
    TRY(trv_generation_create(bench->context, bench->tokens, depth + fresh, &options, &generation));
    trv_status status = trv_generation_next(generation, &piece);

    double middle = seconds_now();
    while (!status && piece) {
        status = trv_generation_next(generation, &piece);
    }

    const trv_generation_counts *counts = trv_generation_get_counts(generation);
    *out_timing = (timing){middle - start, seconds_now() - middle,
                           counts->prompt_tokens - counts->reused_tokens};
    trv_generation_release(generation);
    return status;
}

static trv_status prefill_speed(benchmark *bench, bool warming, double *out_speed) {
    (void)warming;
    timing time = {0};
    TRY(time_generation(bench, prompt_size, 1, 1, &time));
    *out_speed = (double)time.computed / time.first_token;
    return TRV_OK;
}

static trv_status decode_speed(benchmark *bench, bool warming, double *out_speed) {
    size_t steps = warming ? 1 : decode_size;
    timing time = {0};
    TRY(time_generation(bench, 1, steps + 1, candidate_count, &time));
    *out_speed = (double)(steps * candidate_count) / time.rest;
    return TRV_OK;
}

static trv_status measure(benchmark *bench, trv_status (*speed)(benchmark *, bool, double *),
                          summary *out_summary) {
    double *samples = keep(allocate(repetitions, sizeof *samples));
    TRY(speed(bench, true, &samples[0]));
    for (size_t i = 0; i < repetitions; i++) {
        TRY(speed(bench, false, &samples[i]));
    }

    *out_summary = summarize(samples, repetitions);
    return TRV_OK;
}

static void print_speed(const char *name, size_t size, summary speed) {
    if (wants_json()) {
        put_count(format_text("%s_tokens", name), size);
        put_real(format_text("%s_tokens_per_second", name), speed.median);
        put_open(format_text("%s_range", name), '[');
        put_real(NULL, speed.least);
        put_real(NULL, speed.most);
        put_close(']');
    } else if (size > 0) {
        printf("%-8s %5zu tokens  %9.1f tokens/s  (%.1f to %.1f)\n", name, size, speed.median,
               speed.least, speed.most);
    }
}

static void print_results(const trv_runtime *runtime, summary prefill, summary decode) {
    if (wants_json()) {
        put_open(NULL, '{');
        put_text("device", device_name());
        put_text("isa", trv_runtime_isa(runtime));
        put_count("threads", trv_runtime_thread_count(runtime));
        put_count("depth", depth);
        put_count("candidates", candidate_count);
        put_count("repetitions", repetitions);
    } else {
        printf("%s (%s), threads %zu, depth %zu, candidates %zu, median of %zu\n", device_name(),
               trv_runtime_isa(runtime), trv_runtime_thread_count(runtime), depth, candidate_count,
               repetitions);
    }

    print_speed("prefill", prompt_size, prefill);
    print_speed("decode", decode_size, decode);
    if (wants_json()) {
        put_close('}');
    }
}

static trv_status bench_loaded(language_model *loaded, void *user) {
    (void)user;
    size_t needed = depth + (prompt_size > decode_size ? prompt_size + 1 : decode_size + 2);
    if (needed > loaded->info->context_length) {
        return fail("the benchmark needs a context of %zu tokens, and the model's has %zu", needed,
                    loaded->info->context_length);
    }

    trv_sampling greedy;
    trv_sampling_init(&greedy);
    TRY(trv_context_set_sampling(loaded->context, &greedy));

    benchmark bench = {loaded->context, loaded->info->vocabulary_size,
                       keep(allocate(needed, sizeof *bench.tokens))};
    randomize(&bench, 0, depth);

    summary prefill = {NAN, NAN, NAN};
    summary decode = prefill;
    TRY(prompt_size > 0 ? measure(&bench, prefill_speed, &prefill) : TRV_OK);
    TRY(decode_size > 0 ? measure(&bench, decode_speed, &decode) : TRV_OK);
    print_results(trv_session_runtime(loaded->session), prefill, decode);
    return TRV_OK;
}

trv_status bench_language_model(const char *name, size_t runs) {
    repetitions = runs == NOT_GIVEN ? 3 : runs;
    return with_language_model(name, WITH_TOKENS_ONLY, bench_loaded, NULL);
}
