// A language model on each kernel tier that the processor runs.
#include "base/arithmetic.h"
#include "support/kernel_check.h"
#include "support/tiny_model.h"

enum {
    TOKEN_COUNT = 90
};

static trv_context *context_on(trv_isa isa, trv_dtype kv_dtype, size_t token_count) {
    trv_runtime_options options;
    trv_runtime_options_init(&options);
    options.isa = trv_isa_name(isa);
    options.thread_count = 1;
    trv_runtime *runtime = NULL;
    assert_ok(trv_runtime_create(&options, &runtime));

    int32_t tokens[TOKEN_COUNT];
    tiny_tokens(&(uint64_t){1}, tokens, token_count);
    trv_model *model = tiny_model(runtime, (tiny_options){.kv_dtype = kv_dtype});
    trv_context *context = tiny_context(model, tokens, token_count);
    trv_model_release(model);
    trv_runtime_release(runtime);
    return context;
}

// The cache comes from the file, so the tiers differ only in how they round one token's sums.
static void expect_restored(trv_isa isa, trv_dtype kv_dtype, const char *path,
                            const float *expected) {
    trv_context *context = context_on(isa, kv_dtype, 0);
    assert_ok(trv_context_restore(context, path));

    float logits[TINY_VOCABULARY];
    assert_ok(trv_context_decode_logits(context, NULL, 0, logits, TINY_VOCABULARY));
    assert_int_equal(trv_context_get_counts(context)->computed, 1);
    for (size_t i = 0; i < TINY_VOCABULARY; i++) {
        assert_near(logits[i], expected[i], 1e-3);
    }
    trv_context_release(context);
}

static void a_context_saved_on_one_tier_goes_on_on_any_other(void **state) {
    (void)state;
    static const trv_dtype kv_dtypes[] = {TRV_F32, TRV_F16};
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
        cmocka_unit_test(a_context_saved_on_one_tier_goes_on_on_any_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
