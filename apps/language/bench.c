// `trivet bench` for a language model: its speed on random tokens, through the generation loop that
// `generate` uses. Times are wall-clock, and include greedy sampling.
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include <trivet/generation.h>

#include "device.h"
#include "language/model.h"
#include "output.h"
#include "profile.h"
#include "ranks.h"
#include "report.h"
#include "statistics.h"

static size_t prompt_size = 512;
static size_t decode_size = 128;
static size_t depth;
static size_t repetitions;
static size_t candidate_count = 1;
static size_t warm_up_size = NOT_GIVEN;
static const char *depth_file;
static bool profiles;

const option token_bench_options[] = {
    {'p', "prompt-tokens", "N", "Tokens to prefill; 0 skips it (default: 512)",
     .count = &prompt_size, .most = 1e9},
    {'n', "decode-tokens", "N", "Tokens to decode; 0 skips it (default: 128)",
     .count = &decode_size, .most = 1e9},
    {'d', "depth", "N", "Tokens already in the context (default: 0)", .count = &depth, .most = 1e9},
    {0, "candidates", "N", "Decode N sequences as one batch, and count all of their tokens",
     .count = &candidate_count, .least = 1, .most = 1024},
    {0, "warm-up", "N", "Tokens to prefill as a warm-up (default: as many as are timed)",
     .count = &warm_up_size, .least = 1, .most = 1e9},
    {0, "depth-file", "FILE", "Keep the context at that depth in a file, and fill it only once",
     .text = &depth_file},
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

// NULL ends it.
static trv_status observe(trv_context *context, profile *kernels) {
    trv_context_settings settings;
    trv_context_get_settings(context, &settings);
    settings.kernel_ran = kernels ? add_to_profile : NULL;
    settings.user = kernels;
    return trv_context_set_settings(context, &settings);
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

static trv_status prefill_speed(benchmark *bench, size_t size, double *out_speed) {
    timing time = {0};
    TRY(time_generation(bench, size, 1, 1, &time));
    *out_speed = (double)time.computed / time.first_token;
    return TRV_OK;
}

static trv_status decode_speed(benchmark *bench, size_t size, double *out_speed) {
    timing time = {0};
    TRY(time_generation(bench, 1, size + 1, candidate_count, &time));
    *out_speed = (double)(size * candidate_count) / time.rest;
    return TRV_OK;
}

typedef struct phase {
    const char *name;
    trv_status (*speed)(benchmark *bench, size_t size, double *out_speed);
    size_t size;
    size_t warm_up_size;
    size_t step_count; // In a run.

    summary speeds;
    profile kernels;
} phase;

static trv_status measure(benchmark *bench, phase *part) {
    part->speeds = (summary){NAN, NAN, NAN};
    if (part->size == 0) {
        return TRV_OK;
    }

    double *samples = keep(allocate(repetitions, sizeof *samples));
    TRY(part->speed(bench, part->warm_up_size, &samples[0]));
    for (size_t i = 0; i < repetitions; i++) {
        TRY(part->speed(bench, part->size, &samples[i]));
    }
    part->speeds = summarize(samples, repetitions);
    if (!profiles) {
        return TRV_OK;
    }

    TRY(observe(bench->context, &part->kernels));
    double start = seconds_now();
    trv_status status = part->speed(bench, part->size, &samples[0]);
    part->kernels.seconds = seconds_now() - start;
    part->kernels.run_count = part->step_count;
    return status ? status : observe(bench->context, NULL);
}

static trv_status use_depth_file(benchmark *bench) {
    if (access(depth_file, F_OK) != 0) {
        TRY(trv_context_prefill(bench->context, bench->tokens, depth + 1));
        return trv_context_save(bench->context, depth_file);
    }

    // The generations find these tokens in the context, and compute whatever more the depth needs.
    TRY(trv_context_restore(bench->context, depth_file));
    size_t saved = trv_context_step(bench->context);
    memcpy(bench->tokens, trv_context_tokens(bench->context),
           (saved < depth ? saved : depth) * sizeof *bench->tokens);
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

static void print_results(const trv_runtime *runtime, phase *prefill, phase *decode) {
    if (wants_json()) {
        put_open(NULL, '{');
        put_text("device", device_name());
        put_text("isa", trv_runtime_isa(runtime));
        put_count("threads", trv_runtime_thread_count(runtime));
        put_count("ranks", trv_communicator_rank_count(ranks()));
        put_count("depth", depth);
        put_count("candidates", candidate_count);
        put_count("repetitions", repetitions);
    } else {
        printf("%s (%s), threads %zu, ranks %zu, depth %zu, candidates %zu, median of %zu\n",
               device_name(), trv_runtime_isa(runtime), trv_runtime_thread_count(runtime),
               trv_communicator_rank_count(ranks()), depth, candidate_count, repetitions);
    }

    print_speed(prefill->name, prefill->size, prefill->speeds);
    print_speed(decode->name, decode->size, decode->speeds);
    print_profile("prefill_profile", "A prefill", &prefill->kernels);
    print_profile("decode_profile", "A step of decoding", &decode->kernels);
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

    benchmark bench = {loaded->context, loaded->info->vocabulary_size,
                       keep(allocate(needed, sizeof *bench.tokens))};
    randomize(&bench, 0, depth);
    TRY(depth_file ? use_depth_file(&bench) : TRV_OK);

    trv_sampling greedy;
    trv_sampling_init(&greedy);
    TRY(trv_context_set_sampling(loaded->context, &greedy));

    size_t warm_up = warm_up_size < prompt_size ? warm_up_size : prompt_size;
    phase prefill = {"prefill", prefill_speed, prompt_size, warm_up, 1};
    phase decode = {"decode", decode_speed, decode_size, 1, decode_size + 1};
    TRY(measure(&bench, &prefill));
    TRY(measure(&bench, &decode));
    print_results(trv_session_runtime(loaded->session), &prefill, &decode);
    return TRV_OK;
}

trv_status bench_language_model(const char *name, size_t runs, bool wants_profile) {
    repetitions = runs == NOT_GIVEN ? 3 : runs;
    profiles = wants_profile;
    return with_language_model(name, WITH_TOKENS_ONLY, bench_loaded, NULL);
}
