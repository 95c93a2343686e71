// BERT's block, which normalizes after each branch:
//
//   x = norm(x + output(attention(q, k, v)))      q, k, v of x
//   x = norm(x + down(activation(up(x))))
//
// Where only a text's first token is pooled, the last block drops the others after its attention.
#include "llm/encoders/graph.h"

#include <math.h>

#include <trivet/trivet.h>

#include "base/arithmetic.h"
#include "base/hash.h"
#include "base/number.h"
#include "ir/module.h"
#include "llm/models/layers.h"

// Part of the cache key. Raise it when the same files come to give another graph.
#define GRAPH_VERSION 1

// MPNet's relative positions, which its config cannot change.
#define BUCKET_COUNT 32
#define FARTHEST_DISTANCE 128

typedef struct encoder_builder {
    trv_weight_scope scope; // At the layer being built.
    trv_builder *builder;
    const trv_checkpoint *checkpoint;
    const trv_recipe *recipe;
    trv_encoder_graph *graph;
    trv_value *inputs[TRV_ENCODER_INPUT_COUNT];
    trv_value *bias; // Of the attention, or NULL.
} encoder_builder;

static int64_t dim_of(const trv_value *x, int axis) {
    return trv_value_type(x)->dims[axis];
}

static void add_inputs(encoder_builder *self) {
    static const char *const names[TRV_ENCODER_INPUT_COUNT] = {
        "tokens", "types", "positions", "places", "texts", "pools", "first_rows", "last_rows"};
    int64_t token_count = trv_builder_symbol(self->builder);
    int64_t text_count = trv_builder_symbol(self->builder);
    for (size_t i = 0; i < TRV_ENCODER_INPUT_COUNT; i++) {
        int64_t count = i < TRV_ENCODER_FIRST_ROWS ? token_count : text_count;
        self->inputs[i] = trv_input(self->builder, names[i], TRV_TYPE(TRV_I32, count));
    }
}

static int64_t read_size(encoder_builder *self, const char *key, int64_t fallback) {
    trv_status status = TRV_OK;
    int64_t size = trv_setting_size((trv_settings){self->checkpoint->settings, .status = &status},
                                    key, NULL, fallback);
    trv_builder_check(self->builder, status);
    return size;
}

static trv_value *look_up(encoder_builder *self, const char *name, int64_t rows, int64_t size,
                          trv_encoder_input input) {
    return trv_embedding(self->builder, trv_weight_table(self->scope, name, rows, size),
                         self->inputs[input]);
}

// ELECTRA's embeddings may be narrower than its layers.
static trv_value *embed_tokens(encoder_builder *self) {
    const trv_model_config *config = &self->checkpoint->config;
    bool is_projected = trv_weight_exists(self->scope, "token_embd_proj");
    int64_t size = is_projected ? read_size(self, "embedding_size", 128) : config->hidden_size;

    trv_value *x = look_up(self, "token_embd", config->vocabulary_size, size, TRV_ENCODER_TOKENS);
    if (trv_encoder_family_of(self->checkpoint)->has_token_types) {
        int64_t type_count = read_size(self, "type_vocab_size", 2);
        x = trv_add(self->builder, x,
                    look_up(self, "token_types", type_count, size, TRV_ENCODER_TYPES));
    }
    x = trv_add(
        self->builder, x,
        look_up(self, "position_embd", config->context_length, size, TRV_ENCODER_POSITIONS));
    x = trv_layer_normalize(self->scope, x, "token_embd_norm");
    return is_projected
               ? trv_layer_project(self->scope, x, "token_embd_proj", config->hidden_size, true)
               : x;
}

// Half of the buckets are for later keys. Of each half, half hold one distance each, and the rest
// grow geometrically: by a factor of 16 over 8 buckets, so the square of the distance doubles.
static int32_t bucket_of(int64_t distance) {
    const int32_t exact = BUCKET_COUNT / 4;
    int32_t size = (int32_t)TRV_MIN(distance < 0 ? -distance : distance, FARTHEST_DISTANCE - 1);
    int32_t bucket = size < exact ? size : exact + ilogb((double)(size * size) / (exact * exact));
    return bucket + (distance > 0 ? BUCKET_COUNT / 2 : 0);
}

static trv_value *relative_bias(encoder_builder *self) {
    const trv_model_config *config = &self->checkpoint->config;
    int64_t reach = config->context_length - 1;
    trv_tensor *tensor = NULL;
    if (trv_builder_failed(self->builder) ||
        trv_builder_check(self->builder,
                          trv_tensor_allocate(self->scope.weights->runtime,
                                              &TRV_TYPE(TRV_I32, 2 * reach + 1), &tensor))) {
        return NULL;
    }
    for (int64_t distance = -reach; distance <= reach; distance++) {
        ((int32_t *)tensor->data)[reach + distance] = bucket_of(distance);
    }
    trv_value *buckets = trv_constant(self->builder, tensor);
    trv_tensor_release(tensor);

    int64_t rows = read_size(self, "relative_attention_num_buckets", BUCKET_COUNT);
    trv_value *table = trv_weight_table(self->scope, "attn_rel_b", rows, config->head_count);
    return trv_transpose(self->builder, trv_embedding(self->builder, table, buckets),
                         TRV_INTS(1, 0));
}

static trv_value *attend(encoder_builder *self, trv_value *x) {
    static const char *const names[] = {"attn_q", "attn_k", "attn_v"};
    const trv_model_config *config = &self->checkpoint->config;
    trv_ints dims =
        TRV_INTS(dim_of(x, 0), config->head_count, config->hidden_size / config->head_count);

    trv_value *heads[3];
    for (size_t i = 0; i < 3; i++) {
        heads[i] = trv_layer_project(self->scope, x, names[i], config->hidden_size, true);
    }
    for (size_t i = 0; i < 3; i++) {
        heads[i] = trv_reshape(self->builder, heads[i], dims);
    }
    trv_value *mixed = trv_ragged_attention(self->builder, heads[0], heads[1], heads[2],
                                            self->inputs[TRV_ENCODER_TEXTS], self->bias, NULL);
    return trv_reshape(self->builder, mixed, TRV_INTS(dim_of(x, 0), config->hidden_size));
}

// `rows` are the tokens whose results are wanted, or NULL for all.
static trv_value *build_block(encoder_builder *self, trv_value *x, trv_value *rows) {
    const trv_model_config *config = &self->checkpoint->config;
    trv_builder *builder = self->builder;
    char label[32];
    trv_format(label, sizeof label, "layer %lld", (long long)self->scope.layer);
    trv_builder_label(builder, label);

    trv_value *branch = attend(self, x);
    if (rows) {
        branch = trv_take(builder, branch, rows, 0);
        x = trv_take(builder, x, rows, 0);
    }
    branch = trv_layer_project(self->scope, branch, "attn_output", config->hidden_size, true);
    x = trv_layer_normalize(self->scope, trv_add(builder, branch, x), "attn_output_norm");

    branch = trv_layer_project(self->scope, x, "ffn_up", config->layers[0].feed_forward_size, true);
    branch = trv_layer_activate(builder, config->activation, branch);
    branch = trv_layer_project(self->scope, branch, "ffn_down", config->hidden_size, true);
    return trv_layer_normalize(self->scope, trv_add(builder, branch, x), "layer_output_norm");
}

// Combines the rows of each text, one after another, so that no other text has any influence.
static trv_value *reduce_texts(encoder_builder *self, trv_reduction reduction, trv_value *x) {
    trv_builder *builder = self->builder;
    trv_value *initial = trv_scalar(builder, TRV_F32, reduction == TRV_REDUCE_MAX ? -INFINITY : 0);
    trv_ints dims = TRV_INTS(dim_of(self->inputs[TRV_ENCODER_FIRST_ROWS], 0), dim_of(x, 1));
    trv_scatter_axes by_row = {
        .update_window_dims = TRV_INTS(1),
        .inserted_window_dims = TRV_INTS(0),
        .scatter_dims_to_operand_dims = TRV_INTS(0),
        .index_vector_dim = 1,
    };
    return trv_scatter_reduce(builder, reduction, trv_broadcast_to(builder, initial, dims),
                              self->inputs[TRV_ENCODER_POOLS], x, by_row);
}

static trv_value *average(encoder_builder *self, trv_pooling pooling, trv_value *x) {
    trv_builder *builder = self->builder;
    trv_value *one = trv_scalar(builder, TRV_F32, 1);
    trv_value *weights = trv_broadcast_to(builder, one, TRV_INTS(dim_of(x, 0), 1));
    if (pooling == TRV_POOLING_WEIGHTED) {
        weights = trv_expand_dims(
            builder, trv_convert(builder, self->inputs[TRV_ENCODER_PLACES], TRV_F32), 1);
        x = trv_mul(builder, x, weights);
    }

    trv_value *sum = reduce_texts(self, TRV_REDUCE_SUM, x);
    trv_value *total = trv_max(builder, reduce_texts(self, TRV_REDUCE_SUM, weights), one);
    return trv_div(builder, sum,
                   pooling == TRV_POOLING_MEAN_SQRT ? trv_sqrt(builder, total) : total);
}

static trv_value *pool(encoder_builder *self, trv_value *x) {
    trv_value *parts[TRV_LIMIT_ENCODER_MODULES] = {NULL};
    size_t count = self->recipe->poolings.count;
    for (size_t i = 0; i < count; i++) {
        trv_pooling pooling = self->recipe->poolings.items[i];
        if (pooling == TRV_POOLING_FIRST || pooling == TRV_POOLING_LAST) {
            size_t rows =
                pooling == TRV_POOLING_FIRST ? TRV_ENCODER_FIRST_ROWS : TRV_ENCODER_LAST_ROWS;
            parts[i] = trv_take(self->builder, x, self->inputs[rows], 0);
        } else if (pooling == TRV_POOLING_MAX) {
            parts[i] = reduce_texts(self, TRV_REDUCE_MAX, x);
        } else {
            parts[i] = average(self, pooling, x);
        }
    }
    return count == 1 ? parts[0] : trv_concat(self->builder, parts, count, 1);
}

static trv_value *normalize(trv_builder *builder, trv_value *x) {
    trv_value *squares =
        trv_reduce(builder, TRV_REDUCE_SUM, trv_mul(builder, x, x), TRV_INTS(1), true);
    trv_value *length = trv_sqrt(builder, squares);
    return trv_div(builder, x, trv_max(builder, length, trv_scalar(builder, TRV_F32, 1e-12)));
}

static trv_value *dense(trv_weight_scope scope, const trv_head_stage *stage, trv_value *x) {
    trv_value *y = trv_layer_project(scope, x, stage->name, stage->size, stage->has_bias);
    y = trv_layer_activate(scope.builder, stage->activation, y);
    if (stage->has_residual && dim_of(x, 1) != stage->size) {
        x = trv_layer_project(scope, x, "residual", stage->size, false);
    }
    return stage->has_residual ? trv_add(scope.builder, y, x) : y;
}

static void count_weights(trv_encoder_graph *graph, const trv_weights *weights) {
    uint64_t facts[] = {GRAPH_VERSION, weights->checkpoint->tensors->fingerprint, weights->dtype};
    graph->cache_key = trv_hash(graph->cache_key, facts, sizeof facts);
    graph->parameter_count += weights->parameter_count;
    graph->weight_bytes += weights->bytes;
}

// The head is small, and its errors go straight into the result, so it stays as stored.
static trv_value *build_stage(encoder_builder *self, const trv_head_stage *stage, trv_value *x) {
    if (stage->kind == TRV_STAGE_NORMALIZE) {
        return normalize(self->builder, x);
    }

    trv_weights weights;
    if (trv_builder_check(self->builder,
                          trv_weights_init(stage->checkpoint, self->scope.weights->runtime,
                                           TRV_DTYPE_NONE, &weights))) {
        return NULL;
    }
    weights.prefix = stage->checkpoint == self->checkpoint ? self->scope.weights->prefix : "";

    trv_weight_scope scope = {&weights, self->builder, TRV_NO_LAYER};
    x = stage->kind == TRV_STAGE_DENSE ? dense(scope, stage, x)
                                       : trv_layer_normalize(scope, x, stage->name);
    count_weights(self->graph, &weights);
    return x;
}

static trv_value *build_results(encoder_builder *self) {
    const trv_recipe *recipe = self->recipe;
    int64_t layer_count = self->checkpoint->config.layer_count;
    bool pools_first =
        recipe->poolings.count == 1 && recipe->poolings.items[0] == TRV_POOLING_FIRST;

    add_inputs(self);
    trv_value *x = embed_tokens(self);
    self->bias =
        trv_encoder_family_of(self->checkpoint)->has_relative_bias ? relative_bias(self) : NULL;
    for (int64_t i = 0; i < layer_count && !trv_builder_failed(self->builder); i++) {
        self->scope.layer = i;
        x = build_block(self, x,
                        pools_first && i == layer_count - 1 ? self->inputs[TRV_ENCODER_FIRST_ROWS]
                                                            : NULL);
    }

    trv_builder_label(self->builder, "head");
    x = pools_first ? x : pool(self, x);
    for (size_t i = 0; i < recipe->stages.count; i++) {
        x = build_stage(self, &recipe->stages.items[i], x);
    }
    if (recipe->task == TRV_ENCODER_RERANKS) {
        return trv_layer_activate(self->builder, recipe->score_activation, x);
    }
    bool is_cut = recipe->kept_size > 0 && recipe->kept_size < dim_of(x, 1);
    return is_cut ? trv_slice_axis(self->builder, x, 1, 0, recipe->kept_size) : x;
}

static trv_status build_function(trv_weights *weights, const trv_recipe *recipe,
                                 trv_encoder_graph *graph, trv_function **out_function) {
    trv_builder *builder = NULL;
    TRV_TRY(trv_builder_create(weights->runtime, &builder));
    encoder_builder self = {
        {weights, builder, TRV_NO_LAYER}, builder, weights->checkpoint, recipe, graph};

    trv_value *results = build_results(&self);
    graph->result_size = (size_t)dim_of(results, 1);
    trv_output(builder, "results", results);

    return trv_builder_consume(builder, out_function);
}

// The listing has all that the settings decide, and the fingerprints stand for the weights.
static trv_status hash_listing(trv_encoder_graph *graph) {
    trv_tensor *listing = NULL;
    TRV_TRY(trv_module_print(graph->module, &listing));
    graph->cache_key = trv_hash(graph->cache_key, listing->data, listing->size);
    trv_tensor_release(listing);
    return TRV_OK;
}

trv_status trv_encoder_graph_build(const trv_checkpoint *checkpoint, const trv_recipe *recipe,
                                   trv_runtime *runtime, trv_dtype dtype,
                                   trv_encoder_graph *out_graph) {
    *out_graph = (trv_encoder_graph){0};
    TRV_TRY(trv_module_create(runtime, &out_graph->module));
    TRV_TRY(trv_module_give(out_graph->module, checkpoint->arena));

    trv_weights weights;
    TRV_TRY(trv_weights_init(checkpoint, runtime, dtype, &weights));
    weights.prefix = trv_encoder_family_of(checkpoint)->prefix;
    if (!trv_weight_exists((trv_weight_scope){&weights, NULL, TRV_NO_LAYER}, "token_embd")) {
        weights.prefix = "";
    }

    trv_function *function = NULL;
    TRV_TRY(build_function(&weights, recipe, out_graph, &function));
    trv_status status = trv_module_add(out_graph->module, "encode", function);
    trv_function_release(function);
    TRV_TRY(status);

    count_weights(out_graph, &weights);
    TRV_TRY(trv_weights_check_all_used(&weights));
    return hash_listing(out_graph);
}
