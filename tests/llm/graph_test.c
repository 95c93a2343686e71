// Graphs of one's own, with answers that follow from a formula: their signatures, their drafters,
// and cancelling in the middle of a prefill.
#include <string.h>

#include "base/arithmetic.h"
#include "base/status.h"
#include "support/tiny_model.h"

// The chain model follows token t with (t + stride) % SIZE. Its embedding and its hidden state are
// the token, one-hot.
enum {
    SIZE = 11,
    LENGTH = 600,
};

static trv_value *one_hot(trv_builder *builder, trv_value *tokens) {
    trv_type type = TRV_TYPE(TRV_I32, trv_value_type(tokens)->dims[0], SIZE);
    trv_value *ids = trv_iota(builder, type, 1);
    return trv_convert(builder, trv_equal(builder, ids, trv_expand_dims(builder, tokens, 1)),
                       TRV_F32);
}

static trv_value *rotate(trv_builder *builder, trv_value *x, int64_t stride) {
    trv_value *parts[] = {trv_slice_axis(builder, x, 1, SIZE - stride, SIZE),
                          trv_slice_axis(builder, x, 1, 0, SIZE - stride)};
    return trv_concat(builder, parts, 2, 1);
}

static trv_builder *new_builder(trv_runtime *runtime) {
    trv_builder *builder = NULL;
    assert_ok(trv_builder_create(runtime, &builder));
    return builder;
}

static trv_value *open_input(trv_builder *builder, const char *name) {
    return trv_input(builder, name, TRV_TYPE(TRV_I32, trv_builder_symbol(builder)));
}

static trv_model_definition new_definition(trv_runtime *runtime) {
    trv_model_definition definition;
    trv_model_definition_init(&definition);
    definition.context_length = LENGTH;
    definition.page_size = 64;
    assert_ok(trv_module_create(runtime, &definition.module));
    return definition;
}

// `spy`, unless it is NULL, is called once in each run.
static trv_model *chain_model(trv_runtime *runtime, int64_t stride, trv_custom_op *spy) {
    trv_model_definition definition = new_definition(runtime);
    trv_builder *builder = new_builder(runtime);
    trv_output(builder, "embeddings", one_hot(builder, open_input(builder, "tokens")));
    assert_ok(add_function(definition.module, "embed", builder));

    builder = new_builder(runtime);
    trv_value *x =
        trv_input(builder, "embeddings", TRV_TYPE(TRV_F32, trv_builder_symbol(builder), SIZE));
    if (spy) {
        trv_custom(builder, spy, NULL, 0, &x, 1, NULL, 0);
    }
    x = trv_take(builder, x, open_input(builder, "logit_rows"), 0);
    trv_output(builder, "logits", rotate(builder, x, stride));
    trv_output(builder, "hidden", x);
    assert_ok(add_function(definition.module, "prefill", builder));

    trv_model *model = NULL;
    assert_ok(model_from_definition(runtime, &definition, NULL, &model));
    return model;
}

// Right for stride 1 only if it is given both the token and the hidden state of the one before.
static trv_model *chain_head(trv_runtime *runtime) {
    trv_model_definition definition = new_definition(runtime);
    trv_builder *builder = new_builder(runtime);
    trv_value *token = trv_input(builder, "embeddings", TRV_TYPE(TRV_F32, 1, SIZE));
    trv_value *hidden = trv_input(builder, "hidden", TRV_TYPE(TRV_F32, 1, SIZE));
    trv_output(builder, "logits",
               trv_mul(builder, rotate(builder, token, 1), rotate(builder, hidden, 2)));
    trv_output(builder, "hidden", token);
    assert_ok(add_function(definition.module, "draft", builder));

    trv_model *head = NULL;
    assert_ok(model_from_definition(runtime, &definition, NULL, &head));
    return head;
}

// Decodes to the end of the context with a drafter, which it releases.
static trv_context_counts count_chain(trv_runtime *runtime, trv_model *drafter, bool always) {
    trv_model *model = chain_model(runtime, 1, NULL);
    trv_context *context = tiny_context(model, (int32_t[]){0}, 1);
    trv_context_settings settings;
    trv_context_get_settings(context, &settings);
    settings.drafter = drafter ? TRV_DRAFTER_MODEL : TRV_DRAFTER_NGRAM;
    settings.draft_model = drafter;
    settings.always_draft = always;
    assert_ok(trv_context_set_settings(context, &settings));

    for (int32_t step = 1; step < LENGTH; step++) {
        int32_t token = 0;
        assert_ok(trv_context_decode(context, &token));
        assert_int_equal(token, step % SIZE);
    }

    trv_context_counts counts = *trv_context_get_counts(context);
    trv_context_release(context);
    trv_model_release(model);
    trv_model_release(drafter);
    return counts;
}

static void drafters_that_are_right_get_eight_tokens_a_run(void **state) {
    trv_runtime *runtime = *state;
    trv_model *drafters[] = {chain_model(runtime, 1, NULL), chain_head(runtime), NULL};

    // The head needs one step for a hidden state, and lookup needs the chain to come round.
    const size_t plain_steps[] = {0, 1, SIZE};
    for (size_t i = 0; i < TRV_COUNT_OF(drafters); i++) {
        trv_context_counts counts = count_chain(runtime, drafters[i], true);
        assert_int_equal(counts.accepted_tokens, counts.drafted_tokens);
        assert_int_equal(counts.runs,
                         plain_steps[i] + trv_divide_up(LENGTH - 1 - plain_steps[i], 8));
    }
}

static void a_drafter_that_is_wrong_is_backed_off(void **state) {
    trv_runtime *runtime = *state;
    trv_context_counts forced = count_chain(runtime, chain_model(runtime, 2, NULL), true);
    assert_int_equal(forced.accepted_tokens, 0);
    assert_true(forced.drafted_tokens > 6 * LENGTH);

    trv_context_counts paced = count_chain(runtime, chain_model(runtime, 2, NULL), false);
    assert_in_range(paced.drafted_tokens, 1, LENGTH / 3);
}

static void a_head_must_fit_its_model_and_cannot_run_alone(void **state) {
    trv_runtime *runtime = *state;
    trv_model *model = tiny_model(runtime, (tiny_options){0});
    trv_model *heads[] = {
        chain_head(runtime),
        tiny_model(runtime, (tiny_options){.is_head = true, .kv_dtype = TRV_F32})};
    const char *const messages[] = {"hidden size is 11, where 32", "reads \"state.1.0\" as f32"};

    for (size_t i = 0; i < TRV_COUNT_OF(heads); i++) {
        trv_context *context = NULL;
        trv_context_settings settings;
        trv_context_settings_init(&settings);
        settings.drafter = TRV_DRAFTER_MODEL;
        settings.draft_model = heads[i];
        assert_fails(trv_context_create(model, &settings, &context), TRV_INVALID_ARGUMENT,
                     messages[i]);
        assert_fails(trv_context_create(heads[i], NULL, &context), TRV_INVALID_ARGUMENT,
                     "drafter head");
        trv_model_release(heads[i]);
    }
    trv_model_release(model);
}

typedef struct spy_state {
    trv_context *context;
    size_t runs;
} spy_state;

static trv_status cancel_third_run(const trv_custom_call *call) {
    spy_state *spy = call->user;
    if (++spy->runs == 3) {
        trv_context_cancel(spy->context);
    }
    return spy->runs == 5 ? trv_status_create(TRV_SYSTEM_ERROR, "the device is busy") : TRV_OK;
}

static void a_prefill_that_is_cancelled_or_fails_stops_there_and_is_undone(void **state) {
    trv_runtime *runtime = *state;
    spy_state spy = {0};
    trv_custom_op *op = NULL;
    trv_custom_op_options options;
    trv_custom_op_options_init(&options);
    options.name = "spy";
    options.run = cancel_third_run;
    options.user = &spy;
    assert_ok(trv_custom_op_create(runtime, &options, &op));

    trv_model *model = chain_model(runtime, 1, op);
    spy.context = tiny_context(model, (int32_t[]){4}, 1);
    trv_context_settings settings;
    trv_context_get_settings(spy.context, &settings);
    settings.chunk_size = 10;
    assert_ok(trv_context_set_settings(spy.context, &settings));

    const int32_t zeros[500] = {0};
    assert_fails(trv_context_prefill(spy.context, zeros, 500), TRV_CANCELLED, "cancelled");
    assert_int_equal(spy.runs, 3);
    assert_fails(trv_context_prefill(spy.context, zeros, 500), TRV_SYSTEM_ERROR, "busy");
    assert_int_equal(trv_context_step(spy.context), 1);

    int32_t token = 0;
    assert_ok(trv_context_decode(spy.context, &token));
    assert_int_equal(token, 5);
    trv_context_release(spy.context);
    trv_model_release(model);
    trv_custom_op_release(op);
}

// A good function with one more input, which is also an output if it is state.
static void expect_refused(trv_runtime *runtime, const char *function, const char *name,
                           trv_type type, const char *message) {
    trv_model_definition definition = new_definition(runtime);
    trv_builder *builder = new_builder(runtime);
    trv_value *x = one_hot(builder, open_input(builder, "tokens"));
    trv_output(builder, "logits", trv_take(builder, x, open_input(builder, "logit_rows"), 0));

    type.dims[0] = type.dims[0] < 0 ? trv_builder_symbol(builder) : type.dims[0];
    trv_value *extra = trv_input(builder, name, type);
    if (strncmp(name, "state.", 6) == 0) {
        trv_output(builder, name, trv_neg(builder, extra));
    }
    assert_ok(add_function(definition.module, function, builder));

    trv_model *model = NULL;
    assert_fails(model_from_definition(runtime, &definition, NULL, &model), TRV_INVALID_ARGUMENT,
                 message);
}

static void a_wrong_signature_is_named(void **state) {
    trv_runtime *runtime = *state;
    expect_refused(runtime, "main", "positions", TRV_TYPE(TRV_I32, -1), "no function \"prefill\"");
    expect_refused(runtime, "prefill", "mask", TRV_TYPE(TRV_I32, -1),
                   "function \"prefill\": input \"mask\"");
    expect_refused(runtime, "prefill", "positions", TRV_TYPE(TRV_I64, -1),
                   "expected i32[T], found i64");
    expect_refused(runtime, "prefill", "embeddings", TRV_TYPE(TRV_F32, -1, 4), "\"embed\"");
    expect_refused(runtime, "prefill", "page_table", TRV_TYPE(TRV_I32, -1, 3), "needs 10");
    expect_refused(runtime, "prefill", "positions", TRV_TYPE(TRV_I32, 8), "\"decode\"");
    expect_refused(runtime, "prefill", "state.x", TRV_TYPE(TRV_F32, 20, 64), "\"page_table\"");
    expect_refused(runtime, "prefill", "state.x", TRV_TYPE(TRV_F32, -1, 64), "number of pages");
}

static int set_up(void **state) {
    *state = test_runtime(1, NULL);
    return 0;
}

static int tear_down(void **state) {
    trv_runtime_release(*state);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(drafters_that_are_right_get_eight_tokens_a_run),
        cmocka_unit_test(a_drafter_that_is_wrong_is_backed_off),
        cmocka_unit_test(a_head_must_fit_its_model_and_cannot_run_alone),
        cmocka_unit_test(a_prefill_that_is_cancelled_or_fails_stops_there_and_is_undone),
        cmocka_unit_test(a_wrong_signature_is_named),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
