// Contexts: their steps, their pages, their files and their errors.
#include <stdio.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/file.h"
#include "support/tiny_model.h"

typedef struct fixture {
    watched_allocator watched;
    trv_runtime *runtime;
    trv_model *model;
    int32_t tokens[TINY_CONTEXT + 1];
} fixture;

typedef struct row {
    float logits[TINY_VOCABULARY];
} row;

static int set_up(void **state) {
    static fixture shared;
    shared.runtime = test_runtime(2, &shared.watched);
    shared.model = tiny_model(shared.runtime, (tiny_options){0});
    tiny_tokens(&(uint64_t){1}, shared.tokens, TRV_COUNT_OF(shared.tokens));
    *state = &shared;
    return 0;
}

static int tear_down(void **state) {
    fixture *shared = *state;
    trv_model_release(shared->model);
    trv_runtime_release(shared->runtime);
    assert_int_equal(shared->watched.live, 0);
    return 0;
}

static row next_row(trv_context *context) {
    row next;
    assert_ok(trv_context_decode_logits(context, NULL, 0, next.logits, TINY_VOCABULARY));
    return next;
}

static void expect_state(trv_context *context, size_t step, const row *expected) {
    assert_int_equal(trv_context_step(context), step);
    row found = next_row(context);
    assert_memory_equal(&found, expected, sizeof found);
}

static size_t pages_in_use(trv_model *model) {
    return trv_model_kv_bytes(model) / trv_model_get_info(model)->page_bytes;
}

static void the_last_token_is_counted_but_not_computed(void **state) {
    fixture *shared = *state;
    trv_context *context = tiny_context(shared->model, shared->tokens, 10);
    const trv_context_counts *counts = trv_context_get_counts(context);
    assert_int_equal(trv_context_step(context), 10);
    assert_int_equal(counts->computed_tokens, 9);
    assert_null(trv_context_logits(context));

    int32_t token = 0;
    assert_ok(trv_context_decode(context, &token));
    assert_int_equal(trv_context_step(context), 11);
    assert_int_equal(trv_context_tokens(context)[10], token);
    assert_int_equal(counts->computed_tokens, 10);
    for (size_t i = 0; i < TINY_VOCABULARY; i++) {
        assert_true(trv_context_logits(context)[i] <= trv_context_logits(context)[token]);
    }
    trv_context_release(context);
}

static void a_rollback_and_a_shared_prefix_compute_nothing_again(void **state) {
    fixture *shared = *state;
    trv_context *context = tiny_context(shared->model, shared->tokens, 100);
    const trv_context_counts *counts = trv_context_get_counts(context);
    assert_ok(trv_context_set_step(context, 30));
    next_row(context);
    assert_int_equal(counts->computed_tokens, 99 + 1);

    shared->tokens[80] ^= 1;
    assert_int_equal(trv_context_reuse_prefix(context, shared->tokens, 90), 80);
    assert_ok(trv_context_prefill(context, shared->tokens + 80, 10));
    assert_int_equal(counts->computed_tokens, 100 + 9);
    trv_context_release(context);
}

static void bad_calls_leave_the_context_as_it_was(void **state) {
    fixture *shared = *state;
    trv_context *context = tiny_context(shared->model, shared->tokens, 50);
    assert_ok(trv_context_set_step(context, 40));
    row before = next_row(context);

    row rows[2];
    assert_fails(trv_context_prefill(context, shared->tokens, 161), TRV_OUT_OF_RANGE,
                 "40 of its 200 tokens, and 161 more");
    assert_fails(trv_context_prefill(context, (int32_t[]){1, TINY_VOCABULARY}, 2), TRV_OUT_OF_RANGE,
                 "token 1 has the id 260");
    assert_fails(trv_context_decode_logits(context, (int32_t[]){-1}, 1, rows->logits, 260),
                 TRV_OUT_OF_RANGE, "the id -1");
    assert_fails(trv_context_decode_logits(context, shared->tokens, 2, rows->logits, 519),
                 TRV_INVALID_ARGUMENT, "2 rows of 260");
    assert_fails(trv_context_prefill_embeddings(context, rows->logits, NULL, 1),
                 TRV_INVALID_ARGUMENT, "64 per-layer");
    assert_fails(trv_context_set_step(context, 51), TRV_OUT_OF_RANGE, "step 51");
    assert_fails(trv_context_prefill(context, NULL, 1), TRV_INVALID_ARGUMENT, "NULL");

    trv_context_settings settings;
    trv_context_get_settings(context, &settings);
    settings.length = 39;
    assert_fails(trv_context_set_settings(context, &settings), TRV_OUT_OF_RANGE, "holds 40");
    settings.length = 201;
    assert_fails(trv_context_set_settings(context, &settings), TRV_OUT_OF_RANGE, "limit is 200");

    expect_state(context, 40, &before);
    trv_context_get_settings(context, &settings);
    assert_int_equal(settings.length, TINY_CONTEXT);
    assert_ok(trv_context_set_step(context, 50));
    trv_context_release(context);
}

static void a_batch_advances_whole_or_not_at_all(void **state) {
    fixture *shared = *state;
    trv_model *other = tiny_model(shared->runtime, (tiny_options){0});
    trv_context *good = tiny_context(shared->model, shared->tokens, 5);
    trv_context *bad[] = {tiny_context(shared->model, shared->tokens, TINY_CONTEXT),
                          tiny_context(shared->model, NULL, 0),
                          tiny_context(other, shared->tokens, 5), trv_context_retain(good)};
    const char *const messages[] = {"200 of its 200", "empty", "another model", "twice"};

    for (size_t i = 0; i < TRV_COUNT_OF(bad); i++) {
        int32_t tokens[2];
        assert_fails(trv_context_decode_batch((trv_context *[]){good, bad[i]}, 2, tokens),
                     i == 0 ? TRV_OUT_OF_RANGE : TRV_INVALID_ARGUMENT, messages[i]);
        assert_int_equal(trv_context_step(good), 5);
        trv_context_release(bad[i]);
    }
    trv_context_release(good);
    trv_model_release(other);
}

static void generating_in_a_clone_leaves_the_source_and_a_second_clone_untouched(void **state) {
    fixture *shared = *state;
    trv_context *source = tiny_context(shared->model, shared->tokens, 70);
    row before = next_row(source);

    trv_context *first = NULL;
    trv_context *second = NULL;
    assert_ok(trv_context_clone(source, &first));
    assert_ok(trv_context_set_step(first, 60));
    for (int i = 0; i < 20; i++) {
        assert_ok(trv_context_decode(first, &(int32_t){0}));
    }
    assert_ok(trv_context_clone(source, &second));

    expect_state(source, 70, &before);
    expect_state(second, 70, &before);
    trv_context_release(source);
    trv_context_release(first);
    trv_context_release(second);
}

static void candidates_share_the_prompt_and_one_run_a_step(void **state) {
    fixture *shared = *state;
    trv_context *source = tiny_context(shared->model, shared->tokens, 130);
    trv_sampling sampling;
    trv_context_get_sampling(source, &sampling);
    sampling.temperature = 2;
    assert_ok(trv_context_set_sampling(source, &sampling));

    trv_context *candidates[4];
    assert_ok(trv_context_fork(source, 4, candidates));
    trv_context_release(source);
    assert_int_equal(pages_in_use(shared->model), 3);

    for (int i = 0; i < 8; i++) {
        assert_ok(trv_context_decode_batch(candidates, 4, (int32_t[4]){0}));
    }
    assert_int_equal(pages_in_use(shared->model), 2 + 4);
    for (size_t i = 0; i < 4; i++) {
        assert_int_equal(trv_context_get_counts(candidates[i])->runs, 8);
        assert_memory_not_equal(trv_context_tokens(candidates[i]),
                                trv_context_tokens(candidates[(i + 1) % 4]), 138 * sizeof(int32_t));
    }

    for (size_t i = 0; i < 4; i++) {
        trv_context_reset(candidates[i]);
    }
    assert_int_equal(pages_in_use(shared->model), 0);
    for (size_t i = 0; i < 4; i++) {
        trv_context_release(candidates[i]);
    }
}

static void static_prefills_take_the_largest_length_and_then_the_smallest_that_fits(void **state) {
    fixture *shared = *state;
    trv_model *model = tiny_model(shared->runtime, (tiny_options){.shapes = TRV_SHAPES_STATIC});
    assert_int_equal(trv_model_get_info(model)->shapes, TRV_SHAPES_STATIC);

    // With lengths 4 and 16, and one token pending.
    const size_t counts[] = {1, 2, 6, 17, 18, 38};
    const size_t runs[] = {0, 1, 1, 1, 2, 3};
    for (size_t i = 0; i < TRV_COUNT_OF(counts); i++) {
        trv_context *context = tiny_context(model, shared->tokens, counts[i]);
        assert_int_equal(trv_context_get_counts(context)->runs, runs[i]);
        assert_int_equal(pages_in_use(model), runs[i] > 0);
        trv_context_release(context);
    }
    trv_model_release(model);
}

static void a_full_pool_is_an_error_that_passes(void **state) {
    fixture *shared = *state;
    uint64_t page_bytes = trv_model_get_info(shared->model)->page_bytes;
    trv_model *model = tiny_model(shared->runtime, (tiny_options){.kv_limit = 3 * page_bytes});
    trv_context *large = tiny_context(model, shared->tokens, 100);
    trv_context *small = tiny_context(model, shared->tokens, 10);
    row before = next_row(small);

    assert_fails(trv_context_prefill(small, shared->tokens, 100), TRV_OUT_OF_MEMORY,
                 "KV cache is full: its 3 pages");
    expect_state(small, 10, &before);

    trv_context_release(large);
    assert_ok(trv_context_prefill(small, shared->tokens, 100));
    trv_context_release(small);
    trv_model_release(model);

    assert_fails(tiny_model_create(shared->runtime, (tiny_options){.kv_limit = 100}, &model),
                 TRV_OUT_OF_MEMORY, "the limit is 100");
}

static void a_limit_beyond_the_address_space_is_lowered(void **state) {
    fixture *shared = *state;
    trv_model *model = tiny_model(shared->runtime, (tiny_options){.kv_limit = UINT64_MAX});
    trv_context_release(tiny_context(model, shared->tokens, TINY_CONTEXT));
    trv_model_release(model);
}

static void warm_decoding_allocates_nothing_across_pages(void **state) {
    fixture *shared = *state;
    trv_context *contexts[] = {tiny_context(shared->model, shared->tokens, 3),
                               tiny_context(shared->model, shared->tokens, 9)};
    trv_sampling sampling;
    trv_context_get_sampling(contexts[0], &sampling);
    sampling.temperature = 1;
    sampling.top_p = 0.9F;
    sampling.repetition_penalty = 1.1F;
    assert_ok(trv_context_set_sampling(contexts[0], &sampling));

    size_t made = 0;
    for (int i = 0; i < 90; i++) {
        assert_ok(trv_context_decode(contexts[0], &(int32_t){0}));
        assert_ok(trv_context_decode_batch(contexts, 2, (int32_t[2]){0}));
        made = i == 0 ? shared->watched.made : made;
    }
    assert_int_equal(shared->watched.made, made);
    assert_int_equal(pages_in_use(shared->model), 3 + 2);
    trv_context_release(contexts[0]);
    trv_context_release(contexts[1]);
}

static void a_restored_context_has_the_sampling_and_computes_nothing_again(void **state) {
    fixture *shared = *state;
    trv_context *saved = tiny_context(shared->model, shared->tokens, 70);
    trv_sampling sampling;
    trv_context_get_sampling(saved, &sampling);
    sampling.temperature = 1.5F;
    sampling.presence_penalty = 2;
    sampling.seed = 99;
    assert_ok(trv_context_set_sampling(saved, &sampling));
    assert_ok(trv_context_decode(saved, &(int32_t){0}));
    assert_ok(trv_context_save(saved, temporary_path("good")));

    trv_model *twin = tiny_model(shared->runtime, (tiny_options){0});
    trv_context *restored = tiny_context(twin, NULL, 0);
    assert_ok(trv_context_restore(restored, temporary_path("good")));
    for (int i = 0; i < 30; i++) {
        int32_t tokens[2];
        assert_ok(trv_context_decode(saved, &tokens[0]));
        assert_ok(trv_context_decode(restored, &tokens[1]));
        assert_int_equal(tokens[0], tokens[1]);
    }
    assert_int_equal(trv_context_get_counts(restored)->computed_tokens, 30);

    trv_context_release(saved);
    trv_context_release(restored);
    trv_model_release(twin);
}

static void a_file_from_another_model_is_refused(void **state) {
    fixture *shared = *state;
    const char *path = temporary_path("foreign");
    trv_context *context = tiny_context(shared->model, shared->tokens, 20);
    row before = next_row(context);

    const tiny_options others[] = {
        {.seed = 1}, {.kv_dtype = TRV_F32}, {.shapes = TRV_SHAPES_STATIC}};
    for (size_t i = 0; i < TRV_COUNT_OF(others); i++) {
        trv_model *other = tiny_model(shared->runtime, others[i]);
        trv_context *foreign = tiny_context(other, shared->tokens, 5);
        assert_ok(trv_context_save(foreign, path));
        assert_fails(trv_context_restore(context, path), TRV_INVALID_DATA, "another model");
        trv_context_release(foreign);
        trv_model_release(other);
    }
    expect_state(context, 20, &before);
    trv_context_release(context);
}

static void expect_refused(trv_context *context, const char *bytes, size_t size) {
    trv_status status = trv_context_restore(context, temporary_file("damaged", bytes, size));
    assert_true(trv_status_code(status) == TRV_INVALID_DATA ||
                trv_status_code(status) == TRV_UNSUPPORTED);
    assert_non_null(strstr(trv_status_message(status), "damaged: "));
    trv_status_release(status);
}

static void a_damaged_or_cut_off_file_is_refused(void **state) {
    fixture *shared = *state;
    trv_context *context = tiny_context(shared->model, shared->tokens, 6);
    float zeros[TINY_PER_LAYER_WIDTH] = {0};
    assert_ok(trv_context_prefill_embeddings(context, zeros, zeros, 1));
    assert_ok(trv_context_save(context, temporary_path("whole")));
    row before = next_row(context);

    trv_file *file = NULL;
    assert_ok(trv_file_open(&trv_system_allocator, temporary_path("whole"), &file));
    size_t size = file->bytes.size;
    char *bytes = trv_string_copy(&trv_system_allocator, file->bytes);
    trv_file_release(file);

    for (size_t at = 0; at < size; at += at < 160 || size - at < 300 ? 1 : 293) {
        expect_refused(context, bytes, at);
        bytes[at] ^= 0x40;
        expect_refused(context, bytes, size);
        bytes[at] ^= 0x40;
    }
    expect_refused(context, bytes, size + 1);
    assert_fails(trv_context_restore(context, temporary_path("absent")), TRV_NOT_FOUND, "absent");

    expect_state(context, 7, &before);
    assert_int_equal(pages_in_use(shared->model), 1);
    trv_free(&trv_system_allocator, bytes);
    trv_context_release(context);
}

static trv_status use_contexts(trv_model *model, trv_context **contexts, const int32_t *tokens) {
    trv_context_settings settings;
    trv_context_settings_init(&settings);
    settings.drafter = TRV_DRAFTER_MODEL;
    settings.draft_model = model;
    settings.draft_length = 1;
    settings.always_draft = true;
    TRV_TRY(trv_context_create(model, &settings, &contexts[0]));

    float zeros[TINY_PER_LAYER_WIDTH] = {0};
    TRV_TRY(trv_context_prefill(contexts[0], tokens, 2));
    TRV_TRY(trv_context_prefill_embeddings(contexts[0], zeros, zeros, 1));
    TRV_TRY(trv_context_fork(contexts[0], 2, contexts + 1));
    TRV_TRY(trv_context_decode_batch(contexts + 1, 2, (int32_t[2]){0}));
    TRV_TRY(trv_context_save(contexts[1], temporary_path("allocations")));
    return trv_context_restore(contexts[0], temporary_path("allocations"));
}

// The first round makes the plans, so that the refusals fall on the executor's own allocations.
// Tearing down counts the leaks.
static void every_failed_allocation_is_an_error_and_leaks_nothing(void **state) {
    fixture *shared = *state;
    for (size_t number = 0;; number++) {
        trv_context *contexts[3] = {0};
        shared->watched.fail_at = number ? shared->watched.made + number : 0;
        trv_status status = use_contexts(shared->model, contexts, shared->tokens);
        bool was_refused = shared->watched.made >= shared->watched.fail_at;
        shared->watched.fail_at = 0;

        if (status) {
            assert_fails(status, TRV_OUT_OF_MEMORY, "");
        }
        for (size_t i = 0; i < TRV_COUNT_OF(contexts); i++) {
            trv_context_release(contexts[i]);
        }
        assert_int_equal(pages_in_use(shared->model), 0);
        if (!was_refused) {
            assert_true(number > 20);
            return;
        }
    }
}

static trv_status create_and_decode(trv_runtime *runtime, void *unused) {
    (void)unused;
    trv_model *model = NULL;
    trv_context *context = NULL;
    TRV_TRY(tiny_model_create(runtime, (tiny_options){0}, &model));

    trv_status status = trv_context_create(model, NULL, &context);
    status = status ? status : trv_context_prefill(context, (int32_t[]){1}, 1);
    status = status ? status : trv_context_decode(context, &(int32_t){0});
    trv_model_release(model);
    trv_context_release(context);
    return status;
}

static void making_a_model_survives_every_failed_allocation(void **state) {
    (void)state;
    fail_each_allocation(create_and_decode, NULL);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(the_last_token_is_counted_but_not_computed),
        TEST(a_rollback_and_a_shared_prefix_compute_nothing_again),
        TEST(bad_calls_leave_the_context_as_it_was),
        TEST(a_batch_advances_whole_or_not_at_all),
        TEST(generating_in_a_clone_leaves_the_source_and_a_second_clone_untouched),
        TEST(candidates_share_the_prompt_and_one_run_a_step),
        TEST(static_prefills_take_the_largest_length_and_then_the_smallest_that_fits),
        TEST(a_full_pool_is_an_error_that_passes),
        TEST(a_limit_beyond_the_address_space_is_lowered),
        TEST(warm_decoding_allocates_nothing_across_pages),
        TEST(a_restored_context_has_the_sampling_and_computes_nothing_again),
        TEST(a_file_from_another_model_is_refused),
        TEST(a_damaged_or_cut_off_file_is_refused),
        TEST(every_failed_allocation_is_an_error_and_leaks_nothing),
        TEST(making_a_model_survives_every_failed_allocation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
