// A language model from a graph of one's own: see docs/language-model-graphs.md.
//
// Its ten tokens are digits, and it continues with the last digit of the sum of the last two. It
// finds the earlier one in its KV cache: attention with equal scores over a window of two gives
// their mean.
#include <stdio.h>

#include <trivet/trivet.h>

enum {
    DIGITS = 10
};

static trv_value *sum_of_last_two(trv_builder *builder, trv_value *tokens) {
    int64_t count = trv_value_type(tokens)->dims[0];
    trv_type table = TRV_TYPE(TRV_I32, trv_builder_symbol(builder), trv_builder_symbol(builder));
    trv_token_places places;
    places.positions = trv_input(builder, "positions", TRV_TYPE(TRV_I32, count));
    places.sequences = trv_input(builder, "sequence", TRV_TYPE(TRV_I32, count));
    places.page_table = trv_input(builder, "page_table", table);

    trv_type types[4];
    trv_kv_cache cache = {0};
    trv_kv_cache_types(TRV_F32, trv_builder_symbol(builder), 1, 1, 1, 1, types);
    cache.keys = trv_input(builder, "state.keys", types[0]);
    cache.values = trv_input(builder, "state.values", types[1]);

    trv_value *zeros = trv_full(builder, TRV_TYPE(TRV_F32, count, 1, 1), 0);
    trv_value *digits = trv_convert(builder, tokens, TRV_F32);
    cache = trv_kv_cache_write(builder, cache, zeros,
                               trv_reshape(builder, digits, TRV_INTS(count, 1, 1)), places);
    trv_output(builder, "state.keys", cache.keys);
    trv_output(builder, "state.values", cache.values);

    trv_attention_options options;
    trv_attention_options_init(&options);
    options.window = 2;
    trv_value *mean = trv_paged_attention(builder, zeros, cache, places, &options);
    return trv_reshape(builder, trv_add(builder, mean, mean), TRV_INTS(count, 1));
}

static void build_prefill(trv_builder *builder) {
    trv_value *tokens =
        trv_input(builder, "tokens", TRV_TYPE(TRV_I32, trv_builder_symbol(builder)));
    trv_value *rows =
        trv_input(builder, "logit_rows", TRV_TYPE(TRV_I32, trv_builder_symbol(builder)));

    trv_value *sums = trv_take(builder, sum_of_last_two(builder, tokens), rows, 0);
    trv_value *next = trv_rem(builder, sums, trv_scalar(builder, TRV_F32, DIGITS));
    trv_value *misses = trv_sub(builder, next, trv_iota(builder, TRV_TYPE(TRV_F32, DIGITS), 0));
    trv_output(builder, "logits", trv_neg(builder, trv_abs(builder, misses)));
}

static trv_status create_model(trv_runtime *runtime, trv_model **out_model) {
    trv_builder *builder = NULL;
    trv_status status = trv_builder_create(runtime, &builder);
    if (status) {
        return status;
    }
    build_prefill(builder);

    trv_model_definition definition;
    trv_model_definition_init(&definition);
    definition.context_length = 1000;
    definition.page_size = TRV_KV_BLOCK;

    trv_function *prefill = NULL;
    trv_session *session = NULL;
    status = trv_builder_finish(builder, &prefill);
    status = status ? status : trv_module_create(runtime, &definition.module);
    status = status ? status : trv_module_add(definition.module, "prefill", prefill);
    status = status ? status : trv_session_open(runtime, "cpu", &session);
    status = status ? status : trv_model_create(session, &definition, NULL, out_model);

    trv_session_release(session);
    trv_module_release(definition.module);
    trv_function_release(prefill);
    trv_builder_release(builder);
    return status;
}

static trv_status continue_and_print(trv_context *context) {
    trv_status status = TRV_OK;
    while (!status && trv_context_step(context) < 12) {
        int32_t token = 0;
        status = trv_context_decode(context, &token);
    }

    for (size_t i = 0; i < trv_context_step(context); i++) {
        printf("%d", trv_context_tokens(context)[i]);
    }
    putchar('\n');
    return status;
}

int main(void) {
    trv_runtime *runtime = NULL;
    trv_model *model = NULL;
    trv_context *context = NULL;
    trv_status status = trv_runtime_create(NULL, &runtime);
    status = status ? status : create_model(runtime, &model);
    status = status ? status : trv_context_create(model, NULL, &context);

    // Prints 112358314594.
    status = status ? status : trv_context_prefill(context, (int32_t[]){1, 1}, 2);
    status = status ? status : continue_and_print(context);

    // Goes back and takes another turn, and prints 112370774156.
    status = status ? status : trv_context_set_step(context, 4);
    status = status ? status : trv_context_prefill(context, (int32_t[]){7}, 1);
    status = status ? status : continue_and_print(context);

    int exit_status = status ? 1 : 0;
    if (status) {
        fprintf(stderr, "%s\n", trv_status_message(status));
    }
    trv_status_release(status);
    trv_context_release(context);
    trv_model_release(model);
    trv_runtime_release(runtime);
    return exit_status;
}
