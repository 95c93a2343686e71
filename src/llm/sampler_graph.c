#include "llm/sampler_graph.h"

#include <math.h>

#include <trivet/trivet.h>

#include "base/arithmetic.h"
#include "llm/sampler.h"
#include "tensor/tensor.h"

// Draws for one token. All of them miss a nucleus of 0.5 once in 64 tokens at most.
#define ROUNDS 6

enum {
    TEMPERATURE,
    LAST_OF_TOP_K,
    TOP_P,
    MIN_P_DISTANCE, // From the peak.
    SETTING_COUNT
};

static trv_value *item_of(trv_builder *builder, trv_value *list, int64_t index) {
    return trv_slice_axis(builder, list, 0, index, index + 1);
}

static trv_value *sum_of(trv_builder *builder, trv_value *x) {
    return trv_reduce(builder, TRV_REDUCE_SUM, x, TRV_INTS(0), true);
}

static trv_value *only(trv_builder *builder, trv_value *is_kept, trv_value *weights) {
    return trv_select(builder, is_kept, weights, trv_scalar(builder, TRV_F32, 0));
}

// The token at which the running weight passes that share of the whole.
static trv_value *find_by_weight(trv_builder *builder, trv_value *weights, trv_value *share) {
    trv_value *running = trv_cumulative(builder, TRV_REDUCE_SUM, weights, 0, false);
    trv_value *target = trv_mul(builder, share, sum_of(builder, weights));
    trv_value *is_past = trv_greater(builder, running, target);
    return trv_reshape(builder, trv_argmax(builder, is_past, 0, TRV_I32), TRV_INTS(1));
}

static trv_value *build_draw(trv_builder *builder, trv_value *logits) {
    trv_value *settings = trv_input(builder, "settings", TRV_TYPE(TRV_F32, SETTING_COUNT));
    trv_value *uniforms = trv_input(builder, "uniforms", TRV_TYPE(TRV_F32, ROUNDS));

    trv_value *sorted = NULL;
    trv_sort(builder, &logits, 1, 1, 0, true, &sorted);
    trv_value *last = trv_convert(builder, item_of(builder, settings, LAST_OF_TOP_K), TRV_I32);
    trv_value *is_top = trv_greater_equal(builder, logits, trv_take(builder, sorted, last, 0));

    trv_value *distances = trv_sub(builder, item_of(builder, sorted, 0), logits);
    trv_value *scaled = trv_div(builder, distances, item_of(builder, settings, TEMPERATURE));
    trv_value *weights = only(builder, is_top, trv_exp(builder, trv_neg(builder, scaled)));
    trv_value *nucleus =
        trv_mul(builder, sum_of(builder, weights), item_of(builder, settings, TOP_P));
    trv_value *is_near =
        trv_less_equal(builder, distances, item_of(builder, settings, MIN_P_DISTANCE));
    weights = only(builder, is_near, weights);

    trv_value *token = trv_full(builder, TRV_TYPE(TRV_I32, 1), 0);
    trv_value *is_done = trv_full(builder, TRV_TYPE(TRV_BOOL, 1), false);
    for (int round = 0; round < ROUNDS; round++) {
        trv_value *drawn = find_by_weight(builder, weights, item_of(builder, uniforms, round));
        token = trv_select(builder, is_done, token, drawn);

        trv_value *is_above = trv_greater(builder, logits, trv_take(builder, logits, drawn, 0));
        weights = only(builder, is_above, weights);
        is_done =
            trv_or(builder, is_done, trv_less_equal(builder, sum_of(builder, weights), nucleus));
    }
    return token;
}

static trv_value *build_greedy(trv_builder *builder, trv_value *logits) {
    return trv_reshape(builder, trv_argmax(builder, logits, 0, TRV_I32), TRV_INTS(1));
}

static trv_status add_sampler(trv_runtime *runtime, trv_module *module, const char *name,
                              trv_type type, trv_value *(*choose)(trv_builder *, trv_value *)) {
    trv_builder *builder = NULL;
    TRV_TRY(trv_builder_create(runtime, &builder));
    trv_value *logits = trv_convert(builder, trv_input(builder, "logits", type), TRV_F32);
    trv_value *position = trv_input(builder, "position", TRV_TYPE(TRV_I32, 1));

    logits = trv_reshape(builder, logits, TRV_INTS(-1));
    trv_value *is_number = trv_equal(builder, logits, logits);
    logits = trv_select(builder, is_number, logits, trv_scalar(builder, TRV_F32, -INFINITY));
    trv_output(builder, "token", choose(builder, logits));
    trv_output(builder, "position", trv_add(builder, position, trv_integer(builder, TRV_I32, 1)));

    trv_function *function = NULL;
    trv_status status = trv_builder_finish(builder, &function);
    trv_builder_release(builder);
    status = status ? status : trv_module_add(module, name, function);
    trv_function_release(function);
    return status;
}

trv_status trv_sampler_graph_compile(trv_session *session, trv_type logits,
                                     trv_executable **out_sampler) {
    trv_runtime *runtime = trv_session_runtime(session);
    trv_module *module = NULL;
    TRV_TRY(trv_module_create(runtime, &module));

    trv_status status = add_sampler(runtime, module, "greedy", logits, build_greedy);
    status = status ? status : add_sampler(runtime, module, "draw", logits, build_draw);
    status = status ? status : trv_session_compile(session, module, NULL, out_sampler);
    trv_module_release(module);
    return status;
}

bool trv_sampler_graph_takes(const trv_sampling *sampling) {
    return !sampling->mask && sampling->repetition_penalty == 1 &&
           sampling->presence_penalty == 0 && sampling->frequency_penalty == 0;
}

// They follow from the settings and the place alone, so no result has to be waited for.
static trv_status make_draw_inputs(const trv_sampling *sampling, size_t place,
                                   const trv_tensor *logits, trv_tensor **out_inputs) {
    size_t vocabulary_size = trv_type_elements(&logits->type);
    size_t top_k = sampling->top_k ? TRV_MIN(sampling->top_k, vocabulary_size) : vocabulary_size;
    const float settings[SETTING_COUNT] = {
        [TEMPERATURE] = sampling->temperature,
        [LAST_OF_TOP_K] = (float)(top_k - 1),
        [TOP_P] = sampling->top_p,
        [MIN_P_DISTANCE] = -logf(sampling->min_p) * sampling->temperature,
    };
    float uniforms[ROUNDS];
    trv_sampling_uniforms(sampling, place, uniforms, ROUNDS);

    TRV_TRY(trv_tensor_create(logits->runtime, TRV_TYPE(TRV_F32, SETTING_COUNT), settings,
                              sizeof settings, &out_inputs[0]));
    return trv_tensor_create(logits->runtime, TRV_TYPE(TRV_F32, ROUNDS), uniforms, sizeof uniforms,
                             &out_inputs[1]);
}

trv_status trv_sampler_graph_start(trv_executable *sampler, const trv_sampling *sampling,
                                   size_t place, trv_tensor *logits, trv_tensor *position,
                                   trv_tensor *out_token_and_position[2]) {
    bool draws = sampling->temperature > 0;
    trv_run_options options;
    trv_run_options_init(&options);
    options.function = draws ? "draw" : "greedy";

    trv_tensor *inputs[4] = {logits, position};
    trv_status status = draws ? make_draw_inputs(sampling, place, logits, inputs + 2) : TRV_OK;
    if (!status) {
        status = trv_executable_start(sampler, inputs, draws ? 4 : 2, out_token_and_position, 2,
                                      &options, NULL);
    }
    trv_tensor_release(inputs[2]);
    trv_tensor_release(inputs[3]);
    return status;
}
