// Random sequences of everything that can be done to contexts. After each, the logits must have the
// bits, and the sampled token must be the one, of a fresh context that takes the tokens in one run.
#include <string.h>

#include "base/arithmetic.h"
#include "support/tiny_model.h"

enum {
    SUBJECTS = 4,
    MOST_NEW_TOKENS = 40,
    ROW_BYTES = TINY_VOCABULARY * sizeof(float),
};

// A context, and what it should hold. An embedding is listed as the token that it was made from.
typedef struct subject {
    trv_context *context;
    int32_t tokens[TINY_CONTEXT];
    size_t step;
    size_t known;
} subject;

typedef struct trial {
    uint64_t seed;
    trv_model *model;
    trv_model *reference; // The same weights with dynamic shapes, on one thread.
    trv_model *drafters[3];
    subject subjects[SUBJECTS];
    uint64_t accepted;
} trial;

static size_t below(trial *run, size_t limit) {
    return random_below(&run->seed, limit);
}

static subject *pick(trial *run) {
    return &run->subjects[below(run, SUBJECTS)];
}

static void expect_rows(trial *run, const subject *one, const float *rows, size_t count) {
    static float expected[TINY_CONTEXT * TINY_VOCABULARY];
    trv_context *fresh = tiny_context(run->reference, NULL, 0);
    assert_ok(
        trv_context_decode_logits(fresh, one->tokens, one->step, expected, TRV_COUNT_OF(expected)));
    assert_memory_equal(rows, expected + (one->step - count) * TINY_VOCABULARY, count * ROW_BYTES);
    trv_context_release(fresh);
}

static void expect_token(trial *run, subject *one, int32_t token) {
    expect_rows(run, one, trv_context_logits(one->context), 1);

    int32_t expected = 0;
    trv_context *fresh = tiny_context(run->reference, one->tokens, one->step);
    trv_sampling sampling;
    trv_context_get_sampling(one->context, &sampling);
    assert_ok(trv_context_set_sampling(fresh, &sampling));
    assert_ok(trv_context_decode(fresh, &expected));
    trv_context_release(fresh);

    assert_int_equal(token, expected);
    one->tokens[one->step++] = token;
    one->known = one->step;
}

// Adds tokens to the list, and gives their count. They are few kinds, so that n-grams repeat.
static size_t invent(trial *run, subject *one) {
    size_t most = TRV_MIN(MOST_NEW_TOKENS, TINY_CONTEXT - one->step);
    size_t count = most > 0 ? 1 + below(run, most) : 0;
    for (size_t i = 0; i < count; i++) {
        one->tokens[one->step++] = (int32_t)below(run, 12);
    }
    one->known = one->step;
    return count;
}

static void prefill(trial *run) {
    subject *one = pick(run);
    size_t count = invent(run, one);
    assert_ok(trv_context_prefill(one->context, one->tokens + one->step - count, count));
}

static void prefill_embeddings(trial *run) {
    subject *one = pick(run);
    size_t count = invent(run, one);
    float embeddings[MOST_NEW_TOKENS * TINY_WIDTH];
    float per_layer[MOST_NEW_TOKENS * TINY_PER_LAYER_WIDTH];
    const int32_t *tokens = one->tokens + one->step - count;
    size_t room = count * TINY_WIDTH;
    size_t per_layer_room = count * TINY_PER_LAYER_WIDTH;
    assert_fails(trv_model_embed_tokens(run->model, tokens, 1, embeddings, TINY_WIDTH - 1, NULL, 0),
                 TRV_INVALID_ARGUMENT, "do not fit");
    assert_ok(trv_model_embed_tokens(run->model, tokens, count, embeddings, room, per_layer,
                                     per_layer_room));
    assert_ok(trv_context_prefill_embeddings(one->context, embeddings, per_layer, count));
}

static void decode_logits(trial *run) {
    subject *one = pick(run);
    bool is_pending = one->step == TINY_CONTEXT || (one->step > 0 && below(run, 2));
    size_t count = is_pending ? 0 : invent(run, one);
    float rows[MOST_NEW_TOKENS * TINY_VOCABULARY];
    assert_ok(trv_context_decode_logits(one->context, one->tokens + one->step - count, count, rows,
                                        TRV_COUNT_OF(rows)));
    expect_rows(run, one, rows, TRV_MAX(count, 1));
}

static void decode_batch(trial *run) {
    size_t members = below(run, 2) ? (size_t)1 << below(run, SUBJECTS) : below(run, 1 << SUBJECTS);
    for (size_t round = 1 + below(run, 5); round > 0; round--) {
        subject *batch[SUBJECTS];
        trv_context *contexts[SUBJECTS];
        size_t count = 0;
        for (size_t i = 0; i < SUBJECTS; i++) {
            subject *one = &run->subjects[i];
            if ((members >> i & 1) && one->step > 0 && one->step < TINY_CONTEXT) {
                run->accepted -= trv_context_get_counts(one->context)->accepted_tokens;
                batch[count] = one;
                contexts[count++] = one->context;
            }
        }

        int32_t tokens[SUBJECTS];
        assert_ok(trv_context_decode_batch(contexts, count, tokens));
        for (size_t i = 0; i < count; i++) {
            expect_token(run, batch[i], tokens[i]);
            run->accepted += trv_context_get_counts(contexts[i])->accepted_tokens;
        }
    }
}

static void set_step(trial *run) {
    subject *one = pick(run);
    size_t reach = below(run, 4) ? TRV_MIN(one->known, 2 * TINY_WINDOW) : one->known;
    one->step = one->known - below(run, reach + 1);
    assert_fails(trv_context_set_step(one->context, one->known + 1), TRV_OUT_OF_RANGE, "step");
    assert_ok(trv_context_set_step(one->context, one->step));
}

static void clone(trial *run) {
    subject copy = *pick(run);
    assert_ok(trv_context_clone(copy.context, &copy.context));

    subject *one = pick(run);
    trv_context_release(one->context);
    *one = copy;
}

static void save_and_restore(trial *run) {
    subject copy = *pick(run);
    const char *path = temporary_path("context");
    assert_ok(trv_context_save(copy.context, path));

    subject *one = pick(run);
    copy.context = one->context;
    copy.known = copy.step;
    assert_ok(trv_context_restore(one->context, path));
    *one = copy;
}

static void reuse_prefix(trial *run) {
    subject *one = pick(run);
    subject wanted = below(run, 2) ? *one : *pick(run);
    wanted.context = one->context;
    wanted.step = below(run, wanted.known + 1);
    invent(run, &wanted);

    size_t shared = trv_context_reuse_prefix(one->context, wanted.tokens, wanted.step);
    assert_true(shared <= one->known);
    assert_memory_equal(one->tokens, wanted.tokens, shared * sizeof *one->tokens);
    assert_ok(trv_context_prefill(one->context, wanted.tokens + shared, wanted.step - shared));
    *one = wanted;
}

static void change_settings(trial *run) {
    static const size_t chunks[] = {1, 7, 64, 512};
    size_t drafter = below(run, 5);
    trv_context_settings settings;
    trv_context_settings_init(&settings);
    settings.chunk_size = chunks[below(run, TRV_COUNT_OF(chunks))];
    settings.drafter = (trv_drafter)TRV_MIN(drafter, TRV_DRAFTER_MODEL);
    settings.draft_model = drafter >= 2 ? run->drafters[drafter - 2] : NULL;
    settings.draft_length = below(run, 12);
    settings.always_draft = below(run, 4) > 0;
    assert_ok(trv_context_set_settings(pick(run)->context, &settings));
}

static void change_sampling(trial *run) {
    trv_sampling sampling;
    trv_sampling_init(&sampling);
    sampling.temperature = 0.4F * (float)below(run, 3);
    sampling.top_k = 10 * below(run, 3);
    sampling.top_p = below(run, 2) ? 0.8F : 1;
    sampling.seed = random_bits(&run->seed);
    sampling.candidate = (uint32_t)below(run, 4);
    assert_ok(trv_context_set_sampling(pick(run)->context, &sampling));
}

static void cancel(trial *run) {
    subject *one = pick(run);
    if (one->step < TINY_CONTEXT) {
        trv_context_cancel(one->context);
        assert_fails(trv_context_prefill(one->context, (int32_t[]){1}, 1), TRV_CANCELLED, "");
    }
}

static void reset(trial *run) {
    subject *one = pick(run);
    if (below(run, 4) == 0) {
        trv_context_reset(one->context);
        *one = (subject){one->context};
    }
}

static void expect_tokens(const subject *one) {
    assert_int_equal(trv_context_step(one->context), one->step);
    const int32_t *tokens = trv_context_tokens(one->context);
    for (size_t i = 0; i < one->step; i++) {
        assert_true(tokens[i] < 0 || tokens[i] == one->tokens[i]);
    }
}

static void run_operations(trial *run) {
    static void (*const operations[])(trial *) = {
        prefill,       prefill,         prefill_embeddings,
        decode_logits, decode_logits,   decode_batch,
        decode_batch,  decode_batch,    set_step,
        set_step,      clone,           save_and_restore,
        reuse_prefix,  change_settings, change_settings,
        cancel,        change_sampling, reset,
    };
    for (size_t left = test_is_full() ? 6000 : 300; left > 0; left--) {
        operations[below(run, TRV_COUNT_OF(operations))](run);
        for (size_t i = 0; i < SUBJECTS; i++) {
            expect_tokens(&run->subjects[i]);
        }
    }
}

static void run_trial(tiny_options options, uint64_t seed) {
    trv_runtime *runtime = test_runtime(1 + seed % 3, NULL);
    trv_runtime *single = test_runtime(1, NULL);
    tiny_options head = options;
    head.is_head = true;

    // The drafters are a model that is always right, one that is wrong, and a head.
    trial run = {.seed = seed, .model = tiny_model(runtime, options)};
    run.reference = tiny_model(single, (tiny_options){.kv_dtype = options.kv_dtype});
    run.drafters[0] = trv_model_retain(run.model);
    run.drafters[1] = tiny_model(runtime, (tiny_options){.seed = 1});
    run.drafters[2] = tiny_model(runtime, head);
    for (size_t i = 0; i < SUBJECTS; i++) {
        run.subjects[i].context = tiny_context(run.model, NULL, 0);
    }

    run_operations(&run);
    assert_true(run.accepted > 0 || options.has_fixed_shapes);

    for (size_t i = 0; i < SUBJECTS; i++) {
        trv_context_release(run.subjects[i].context);
    }
    assert_int_equal(trv_model_kv_bytes(run.model), 0);
    for (size_t i = 0; i < TRV_COUNT_OF(run.drafters); i++) {
        trv_model_release(run.drafters[i]);
    }
    trv_model_release(run.model);
    trv_model_release(run.reference);
    trv_runtime_release(runtime);
    trv_runtime_release(single);
}

static const trv_dtype kv_dtypes[] = {TRV_F32, TRV_F16, TRV_Q8_0};

static void dynamic_shapes_match_a_fresh_run(void **state) {
    (void)state;
    for (size_t i = 0; i < TRV_COUNT_OF(kv_dtypes); i++) {
        run_trial((tiny_options){.kv_dtype = kv_dtypes[i]}, 10 + i);
    }
}

static void static_shapes_match_a_fresh_dynamic_run(void **state) {
    (void)state;
    for (size_t i = 0; i < TRV_COUNT_OF(kv_dtypes); i++) {
        run_trial((tiny_options){.kv_dtype = kv_dtypes[i], .shapes = TRV_SHAPES_STATIC}, 20 + i);
    }
}

static void a_graph_with_fixed_shapes_matches_a_fresh_dynamic_run(void **state) {
    (void)state;
    run_trial((tiny_options){.has_fixed_shapes = true}, 30);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dynamic_shapes_match_a_fresh_run),
        cmocka_unit_test(static_shapes_match_a_fresh_dynamic_run),
        cmocka_unit_test(a_graph_with_fixed_shapes_matches_a_fresh_dynamic_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
