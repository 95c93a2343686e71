// The limits on language models and encoders. A folder here has no weights, so one that is inside
// its limits fails for the lack of those.
#include "base/limits.h"
#include "support/confined.h"
#include "support/tiny_model.h"

#define CONFIG(layers, vocabulary)                                              \
    "{'model_type': 'llama', 'hidden_size': 8192, 'intermediate_size': 28672, " \
    "'vocab_size': " vocabulary ", 'num_attention_heads': 64, 'num_hidden_layers': " layers "}"

static trv_status load_config(confined *test, const char *pattern, size_t count) {
    temporary_file("model/model.safetensors", "\2\0\0\0\0\0\0\0{}", 10);
    temporary_text("model/config.json", expanded(test, count, pattern));
    return trv_model_load(test->session, temporary_path("model"), NULL, &(trv_model *){NULL});
}

static void layers_and_sizes(void **state) {
    const char *layers = CONFIG("^", "262144");
    assert_fails(load_config(*state, layers, TRV_LIMIT_LAYERS), TRV_INVALID_DATA, "embed_tokens");
    assert_fails(load_config(*state, layers, TRV_LIMIT_LAYERS + 1), TRV_OUT_OF_RANGE,
                 "the limit is 512");

    const char *sizes = CONFIG("80", "^");
    assert_fails(load_config(*state, sizes, TRV_LIMIT_MODEL_SIZE), TRV_INVALID_DATA,
                 "embed_tokens");
    assert_fails(load_config(*state, sizes, TRV_LIMIT_MODEL_SIZE + 1), TRV_INVALID_DATA,
                 "to 1073741824");
}

static void modules_of_an_encoder(void **state) {
    confined *test = *state;
    temporary_file("encoder/model.safetensors", "\2\0\0\0\0\0\0\0{}", 10);
    temporary_text("encoder/config.json", expanded(test, 0, "{'model_type': 'bert'}"));
    temporary_text("encoder/modules.json", expanded(test, TRV_LIMIT_ENCODER_MODULES, "[`{},`{}]"));
    assert_fails(
        trv_encoder_load(test->session, temporary_path("encoder"), NULL, &(trv_encoder *){NULL}),
        TRV_OUT_OF_RANGE, "the limit is 64");
}

static trv_status start_generation(trv_context *context, size_t candidates, size_t alternatives) {
    trv_generation_options options;
    trv_generation_options_init(&options);
    options.candidate_count = candidates;
    options.log_probabilities = true;
    options.alternative_count = alternatives;

    trv_generation *generation = NULL;
    trv_status status = trv_generation_create(context, (int32_t[]){1}, 1, &options, &generation);
    trv_generation_release(generation);
    return status;
}

static void drafts_candidates_and_alternatives(void **state) {
    confined *test = *state;
    test->cap = 32 << 20;
    trv_model *model = NULL;
    tiny_options options = {.kv_limit = 16 << 20, .device_steps = TRV_LIMIT_DRAFT_LENGTH + 1};
    assert_fails(tiny_model_create(test->runtime, options, &model), TRV_OUT_OF_RANGE, "32");
    options.device_steps--;
    model = tiny_model(test->runtime, options);

    trv_context *context = NULL;
    trv_context_settings settings;
    trv_context_settings_init(&settings);
    settings.draft_length = TRV_LIMIT_DRAFT_LENGTH + 1;
    assert_fails(trv_context_create(model, &settings, &context), TRV_OUT_OF_RANGE, "32");
    settings.draft_length--;
    assert_ok(trv_context_create(model, &settings, &context));

    assert_ok(start_generation(context, TRV_LIMIT_CANDIDATES, TRV_LIMIT_ALTERNATIVES));
    assert_fails(start_generation(context, TRV_LIMIT_CANDIDATES + 1, 0), TRV_OUT_OF_RANGE, "1024");
    assert_fails(start_generation(context, 1, TRV_LIMIT_ALTERNATIVES + 1), TRV_OUT_OF_RANGE, "256");
    trv_context_release(context);
    trv_model_release(model);
}

static int run_all(void) {
    const struct CMUnitTest tests[] = {
        CONFINED_TEST(layers_and_sizes),
        CONFINED_TEST(modules_of_an_encoder),
        CONFINED_TEST(drafts_candidates_and_alternatives),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

int main(void) {
    return run_on_small_stack(run_all);
}
