// A language model on each kernel tier that the processor runs.
#include "base/arithmetic.h"
#include "support/kernel_check.h"
#include "support/tiny_model.h"

enum {
    TOKEN_COUNT = 90
};

static const trv_dtype kv_dtypes[] = {TRV_F32, TRV_F16, TRV_Q8_0};

static trv_model *model_on(trv_isa isa, trv_dtype kv_dtype, size_t thread_count) {
    trv_runtime_options options;
    trv_runtime_options_init(&options);
    options.isa = trv_isa_name(isa);
    options.thread_count = thread_count;
    trv_runtime *runtime = NULL;
    assert_ok(trv_runtime_create(&options, &runtime));

    // QEMU is slow to reserve the address space of a cache with no limit.
    trv_model *model =
        tiny_model(runtime, (tiny_options){.kv_dtype = kv_dtype, .kv_limit = 16 << 20});
    trv_runtime_release(runtime);
    return model;
}

static trv_context *context_on(trv_isa isa, trv_dtype kv_dtype, size_t token_count) {
    int32_t tokens[TOKEN_COUNT];
    tiny_tokens(&(uint64_t){1}, tokens, token_count);
    trv_model *model = model_on(isa, kv_dtype, 1);
    trv_context *context = tiny_context(model, tokens, token_count);
    trv_model_release(model);
    return context;
}

typedef float logit_rows[TOKEN_COUNT][TINY_VOCABULARY];

// The logits after each token, from feeding `step` of them at a time.
static void feed(trv_model *model, const int32_t *tokens, size_t step, logit_rows out) {
    trv_context *context = tiny_context(model, NULL, 0);
    for (size_t i = 0; i < TOKEN_COUNT; i += step) {
        size_t count = TRV_MIN(TOKEN_COUNT - i, step);
        assert_ok(
            trv_context_decode_logits(context, tokens + i, count, out[i], count * TINY_VOCABULARY));
    }
    trv_context_release(context);
}

static void expect_batch(trv_model *model, const int32_t *tokens, logit_rows expected) {
    static const size_t lengths[] = {1, 17, 64, 65, TOKEN_COUNT};
    trv_context *contexts[TRV_COUNT_OF(lengths)];
    int32_t next[TRV_COUNT_OF(lengths)];
    for (size_t i = 0; i < TRV_COUNT_OF(lengths); i++) {
        contexts[i] = tiny_context(model, tokens, lengths[i]);
    }

    assert_ok(trv_context_decode_batch(contexts, TRV_COUNT_OF(lengths), next));
    for (size_t i = 0; i < TRV_COUNT_OF(lengths); i++) {
        assert_memory_equal(trv_context_logits(contexts[i]), expected[lengths[i] - 1],
                            sizeof expected[0]);
        trv_context_release(contexts[i]);
    }
}

static void threads_chunks_and_batches_change_no_bit_on_any_tier(void **state) {
    (void)state;
    static logit_rows expected;
    static logit_rows found;
    int32_t tokens[TOKEN_COUNT];
    tiny_tokens(&(uint64_t){2}, tokens, TOKEN_COUNT);

    for (size_t i = 0; i < TRV_COUNT_OF(kv_dtypes); i++) {
        FOR_EACH_TIER(isa) {
            trv_model *single = model_on(isa, kv_dtypes[i], 1);
            trv_model *shared = model_on(isa, kv_dtypes[i], 3);
            feed(single, tokens, 1, expected);

            feed(single, tokens, 7, found);
            assert_memory_equal(found, expected, sizeof found);
            feed(shared, tokens, TOKEN_COUNT, found);
            assert_memory_equal(found, expected, sizeof found);
            expect_batch(single, tokens, expected);

            trv_model_release(single);
            trv_model_release(shared);
        }
    }
}

// The cache comes from the file, so the tiers differ only in how they round one token's sums.
static void expect_restored(trv_isa isa, trv_dtype kv_dtype, const char *path,
                            const float *expected) {
    trv_context *context = context_on(isa, kv_dtype, 0);
    assert_ok(trv_context_restore(context, path));

    float logits[TINY_VOCABULARY];
    assert_ok(trv_context_decode_logits(context, NULL, 0, logits, TINY_VOCABULARY));
    assert_int_equal(trv_context_get_counts(context)->computed_tokens, 1);
    for (size_t i = 0; i < TINY_VOCABULARY; i++) {
        assert_near(logits[i], expected[i], 1e-3);
    }
    trv_context_release(context);
}

static void a_context_saved_on_one_tier_goes_on_on_any_other(void **state) {
    (void)state;
    const char *path = temporary_path("context");
    for (size_t i = 0; i < TRV_COUNT_OF(kv_dtypes); i++) {
        FOR_EACH_TIER(writer) {
            trv_context *context = context_on(writer, kv_dtypes[i], TOKEN_COUNT);
            assert_ok(trv_context_save(context, path));
            float logits[TINY_VOCABULARY];
            assert_ok(trv_context_decode_logits(context, NULL, 0, logits, TINY_VOCABULARY));
            trv_context_release(context);

            FOR_EACH_TIER(reader) {
                expect_restored(reader, kv_dtypes[i], path, logits);
            }
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_chunks_and_batches_change_no_bit_on_any_tier),
        cmocka_unit_test(a_context_saved_on_one_tier_goes_on_on_any_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
