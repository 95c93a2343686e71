// What the executor adds to a model's speed, and what it costs.
//
//     bench_generation drafting MODEL        n-gram drafting against none; needs a real chat model
//     bench_generation candidates MODEL      four candidates against one
//     bench_generation start MODEL FOLDER    from starting a process to the first token, with
//                                            FOLDER as the weight cache
//     bench_generation idle MODEL            the processor time of a second after an answer
//     bench_generation sampler               one draw from 151,936 logits
//
// The two sides of a ratio take turns. Each figure is a median, with the lowest and the highest.
#include <spawn.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "llm/sampler.h"
#include "timing.h"

enum {
    ROUNDS = 5,
    VOCABULARY = 151936,
};

static const int32_t short_prompt[] = {785, 672, 315, 9625, 374, 279, 3283, 429, 582, 1618};

static const struct {
    const char *name;
    const char *question;
} tasks[] = {
    {"repeating", "Repeat this text exactly, word for word:\n\n"
                  "The lighthouse keeper climbed the stairs every evening at six. He trimmed the "
                  "wick, polished the lens and wrote the weather in a green notebook. When fog "
                  "came in from the bay, he rang the bell twice a minute until morning. His "
                  "daughter brought soup at midnight and counted the ships that passed. In forty "
                  "years, no boat was lost on the rocks below the tower, and the village gave him "
                  "a silver watch when he retired to a cottage far from the sea."},
    {"story", "Write a short story about a robot who learns to paint."},
    {"advice", "How should I prepare for my first long hike in the mountains?"},
};

static void report(const char *name, double *samples, const char *unit) {
    double median = median_of(samples, ROUNDS);
    printf("  %-34s %8.3f %s (%.3f to %.3f)\n", name, median, unit, samples[0],
           samples[ROUNDS - 1]);
}

static trv_model *load(const char *path, const char *cache_folder) {
    trv_runtime_options options;
    trv_runtime_options_init(&options);
    options.cache_folder = cache_folder;

    trv_runtime *runtime = NULL;
    trv_session *session = NULL;
    trv_model *model = NULL;
    require(trv_runtime_create(&options, &runtime));
    require(trv_session_open(runtime, "cpu", &session));
    require(trv_model_load(session, path, NULL, &model));
    trv_session_release(session);
    trv_runtime_release(runtime);
    return model;
}

typedef struct variant {
    const char *name;
    trv_drafter drafter;
    size_t candidate_count;
} variant;

typedef struct workload {
    trv_model *model;
    const int32_t *prompt;
    size_t prompt_count;
    trv_sampling sampling;
    trv_generation_options options;
} workload;

// In a new context, so that a drafter has learnt nothing yet.
static trv_generation_counts generate(workload work, variant how) {
    trv_context_settings settings;
    trv_context_settings_init(&settings);
    settings.drafter = how.drafter;
    work.options.candidate_count = how.candidate_count;

    trv_context *context = NULL;
    trv_generation *generation = NULL;
    require(trv_context_create(work.model, &settings, &context));
    require(trv_context_set_sampling(context, &work.sampling));
    require(
        trv_generation_create(context, work.prompt, work.prompt_count, &work.options, &generation));

    const trv_piece *piece = NULL;
    do {
        require(trv_generation_next(generation, &piece));
    } while (piece);

    trv_generation_counts counts = *trv_generation_get_counts(generation);
    trv_generation_release(generation);
    trv_context_release(context);
    return counts;
}

// A candidate's first token comes from the prompt's run, and is not counted.
static void compare_variants(workload work, const variant sides[2]) {
    double speeds[2][ROUNDS];
    double ratios[ROUNDS];
    trv_generation_counts counts = {0};
    for (size_t round = 0; round < ROUNDS; round++) {
        for (size_t side = 0; side < 2; side++) {
            counts = generate(work, sides[side]);
            size_t decoded = counts.generated_tokens - sides[side].candidate_count;
            speeds[side][round] = (double)decoded / counts.decode_seconds;
        }
        ratios[round] = speeds[1][round] / speeds[0][round];
    }

    report(sides[0].name, speeds[0], "tokens/s");
    report(sides[1].name, speeds[1], "tokens/s");
    report("ratio", ratios, "x");
    printf("  %zu tokens, %zu drafted, %zu accepted\n", counts.generated_tokens,
           counts.drafted_tokens, counts.accepted_tokens);
}

static workload workload_of(trv_model *model, size_t max_tokens) {
    workload work = {model, short_prompt, TRV_COUNT_OF(short_prompt)};
    trv_sampling_init(&work.sampling);
    trv_generation_options_init(&work.options);
    work.options.max_tokens = max_tokens;
    return work;
}

static void measure_drafting(trv_model *model) {
    for (size_t i = 0; i < TRV_COUNT_OF(tasks); i++) {
        trv_chat *chat = NULL;
        const trv_prompt *prompt = NULL;
        require(trv_chat_create(model, NULL, &chat));
        require(trv_chat_add(chat, "user", tasks[i].question, strlen(tasks[i].question)));
        require(trv_chat_render(chat, &prompt));

        // Free text is sampled, since a small model that is greedy soon repeats itself.
        workload work = workload_of(model, 128);
        work.prompt = prompt->tokens;
        work.prompt_count = prompt->token_count;
        work.sampling.temperature = i == 0 ? 0 : 0.8F;
        work.sampling.top_p = 0.95F;

        printf("%s\n", tasks[i].name);
        compare_variants(work, (variant[]){{"no drafter", TRV_DRAFTER_NONE, 1},
                                           {"n-gram drafter", TRV_DRAFTER_NGRAM, 1}});
        trv_chat_release(chat);
    }
}

static void measure_candidates(trv_model *model) {
    workload work = workload_of(model, 48);
    work.sampling.temperature = 0.8F;
    work.sampling.top_p = 0.95F;
    work.options.ignore_model_stop_tokens = true;
    compare_variants(work, (variant[]){{"one candidate", TRV_DRAFTER_NONE, 1},
                                       {"four candidates", TRV_DRAFTER_NONE, 4}});
}

// The child's part: writes a byte as soon as it has its token.
static void make_first_token(trv_model *model) {
    generate(workload_of(model, 1), (variant){"", TRV_DRAFTER_NONE, 1});
    putchar('.');
    fflush(stdout);
}

static double time_child(char **arguments) {
    int ends[2];
    posix_spawn_file_actions_t actions;
    if (pipe(ends) != 0 || posix_spawn_file_actions_init(&actions) != 0 ||
        posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO) != 0) {
        require(trv_status_create(TRV_SYSTEM_ERROR, "cannot make a pipe"));
    }

    pid_t child = 0;
    char byte = 0;
    double start = trv_clock_seconds();
    bool has_started = posix_spawnp(&child, arguments[0], &actions, NULL, arguments, environ) == 0;
    close(ends[1]);
    if (!has_started || read(ends[0], &byte, 1) != 1) {
        require(trv_status_create(TRV_SYSTEM_ERROR, "the child gave no token"));
    }
    double seconds = trv_clock_seconds() - start;

    waitpid(child, NULL, 0);
    close(ends[0]);
    posix_spawn_file_actions_destroy(&actions);
    return seconds;
}

static void measure_start(char *program, char *model, char *folder) {
    char *arguments[] = {program, "first-token", model, folder, NULL};
    printf("  %-34s %8.3f s\n", "the run that warms the cache", time_child(arguments));

    double seconds[ROUNDS];
    for (size_t round = 0; round < ROUNDS; round++) {
        seconds[round] = time_child(arguments);
    }
    report("start to first token", seconds, "s");
}

static void measure_idling(trv_model *model) {
    generate(workload_of(model, 4), (variant){"", TRV_DRAFTER_NONE, 1});

    // Workers spin for a moment before they sleep.
    usleep(20000);
    clock_t start = clock();
    sleep(1);
    printf("  %.3f ms in an idle second\n", 1e3 * (double)(clock() - start) / CLOCKS_PER_SEC);
}

static void time_draws(trv_sampler *sampler, const char *name, trv_sampling sampling,
                       const float *logits) {
    enum {
        DRAWS = 200
    };
    double times[ROUNDS];
    for (size_t round = 0; round < ROUNDS; round++) {
        double start = trv_clock_seconds();
        for (size_t position = 0; position < DRAWS; position++) {
            trv_history history = {short_prompt, TRV_COUNT_OF(short_prompt), 0};
            sampling.seed++;
            require(trv_sampler_choose(sampler, &sampling, logits, history, &(int32_t){0}));
        }
        times[round] = (trv_clock_seconds() - start) / DRAWS * 1e3;
    }
    report(name, times, "ms");
}

// Logits so flat that no block can be skipped, which is the sampler's worst case.
static void measure_sampler(void) {
    static float logits[VOCABULARY];
    for (size_t i = 0; i < VOCABULARY; i++) {
        logits[i] = (float)(trv_hash_integer(i) % 1000000) * 4e-6F;
    }

    trv_runtime *runtime = NULL;
    trv_sampler sampler;
    require(trv_runtime_create(NULL, &runtime));
    require(trv_sampler_init(&sampler, runtime, VOCABULARY));

    trv_sampling sampling;
    trv_sampling_init(&sampling);
    time_draws(&sampler, "greedy", sampling, logits);
    sampling.temperature = 0.8F;
    sampling.top_p = 0.9F;
    time_draws(&sampler, "top-p 0.9", sampling, logits);
    sampling.top_k = 40;
    time_draws(&sampler, "top-k 40 and top-p 0.9", sampling, logits);

    trv_sampler_free(&sampler);
    trv_runtime_release(runtime);
}

int main(int count, char **arguments) {
    const char *command = count > 1 ? arguments[1] : "";
    trv_model *model = NULL;
    if (count == 2 && strcmp(command, "sampler") == 0) {
        measure_sampler();
    } else if (count == 3 && strcmp(command, "drafting") == 0) {
        measure_drafting(model = load(arguments[2], NULL));
    } else if (count == 3 && strcmp(command, "candidates") == 0) {
        measure_candidates(model = load(arguments[2], NULL));
    } else if (count == 3 && strcmp(command, "idle") == 0) {
        measure_idling(model = load(arguments[2], NULL));
    } else if (count == 4 && strcmp(command, "first-token") == 0) {
        make_first_token(model = load(arguments[2], arguments[3]));
    } else if (count == 4 && strcmp(command, "start") == 0) {
        measure_start(arguments[0], arguments[2], arguments[3]);
    } else {
        fprintf(stderr,
                "usage: %s drafting MODEL | candidates MODEL | start MODEL FOLDER | idle MODEL | "
                "sampler\n",
                arguments[0]);
        return 2;
    }
    trv_model_release(model);
    return 0;
}
