#include "llm/models/functions.h"

#include <math.h>

#include <trivet/trivet.h>

static const trv_model_config *config_of(trv_weight_scope scope) {
    return &scope.weights->checkpoint->config;
}

static trv_value *scaled(trv_builder *builder, trv_value *x, double factor) {
    return trv_mul(builder, x, trv_scalar(builder, TRV_F32, factor));
}

// If the table is split, the rank that has a token's row gives it, and the others give zeros.
static trv_value *look_up_tokens(trv_weight_scope scope, trv_value *tokens) {
    trv_builder *builder = scope.builder;
    trv_value *table = trv_weight_token_table(scope);
    trv_share own = trv_share_vocabulary(scope.weights->job, config_of(scope)->vocabulary_size);
    if (trv_value_type(table)->dims[0] == own.total) {
        return trv_embedding(builder, table, tokens);
    }

    trv_value *ids = trv_sub(builder, tokens, trv_integer(builder, TRV_I32, own.start));
    trv_value *is_own =
        trv_and(builder, trv_greater_equal(builder, ids, trv_integer(builder, TRV_I32, 0)),
                trv_less(builder, ids, trv_integer(builder, TRV_I32, own.count)));
    trv_value *rows =
        trv_select(builder, trv_expand_dims(builder, is_own, 1), trv_embedding(builder, table, ids),
                   trv_scalar(builder, TRV_F32, 0));
    return trv_all_reduce(builder, TRV_REDUCE_SUM, rows);
}

static void build_embed(trv_weight_scope scope, trv_kv_layout layout) {
    (void)layout;
    const trv_model_config *config = config_of(scope);
    trv_builder *builder = scope.builder;
    trv_value *tokens =
        trv_input(builder, "tokens", TRV_TYPE(TRV_I32, trv_builder_symbol(builder)));

    trv_value *embeddings = look_up_tokens(scope, tokens);
    if (config->has_scaled_embeddings) {
        embeddings = scaled(builder, embeddings, sqrt((double)config->hidden_size));
    }
    trv_output(builder, "embeddings", embeddings);

    if (config->per_layer_size > 0) {
        trv_value *table =
            trv_weight_table(scope, "per_layer_token_embd", config->per_layer_vocabulary_size,
                             config->layer_count * config->per_layer_size);
        trv_value *rows = trv_embedding(builder, table, tokens);
        trv_output(builder, "per_layer_embeddings",
                   scaled(builder, rows, sqrt((double)config->per_layer_size)));
    }
}

static trv_token_places input_places(trv_builder *builder, int64_t token_count) {
    int64_t sequence_count = trv_builder_symbol(builder);
    int64_t page_count = trv_builder_symbol(builder);

    trv_token_places places;
    places.positions = trv_input(builder, "positions", TRV_TYPE(TRV_I32, token_count));
    places.sequences = trv_input(builder, "sequence", TRV_TYPE(TRV_I32, token_count));
    places.page_table =
        trv_input(builder, "page_table", TRV_TYPE(TRV_I32, sequence_count, page_count));
    return places;
}

// Each layer's embedding of a token is mixed with a projection of its main embedding.
static trv_value *input_per_layer(trv_weight_scope scope, trv_value *embeddings) {
    const trv_model_config *config = config_of(scope);
    trv_builder *builder = scope.builder;
    int64_t token_count = trv_value_type(embeddings)->dims[0];
    int64_t width = config->layer_count * config->per_layer_size;
    trv_ints dims = TRV_INTS(token_count, config->layer_count, config->per_layer_size);

    trv_value *own =
        trv_input(builder, "per_layer_embeddings", TRV_TYPE(TRV_F32, token_count, width));
    own = trv_reshape(builder, own, dims);

    trv_value *projected =
        trv_layer_project(scope, embeddings, "per_layer_model_proj", width, false);
    projected = scaled(builder, projected, 1 / sqrt((double)config->hidden_size));
    projected =
        trv_layer_normalize(scope, trv_reshape(builder, projected, dims), "per_layer_proj_norm");
    return scaled(builder, trv_add(builder, projected, own), M_SQRT1_2);
}

// The last rank's share is padded to the size of the others.
static trv_value *gather_logits(trv_weight_scope scope, trv_value *logits, trv_share own) {
    trv_builder *builder = scope.builder;
    int64_t rank_count = scope.weights->job.rank_count;
    int64_t width = trv_share_vocabulary((trv_job){0, rank_count}, own.total).count;
    logits = trv_layer_pad(builder, logits, 0, width - own.count);
    logits = trv_all_gather(builder, logits, 1, (size_t)rank_count);
    return trv_slice_axis(builder, logits, 1, 0, own.total);
}

static trv_value *build_logits(trv_weight_scope scope, trv_value *hidden) {
    const trv_model_config *config = config_of(scope);
    trv_builder *builder = scope.builder;
    trv_builder_label(builder, "logits");
    trv_value *matrix = trv_weight_output(scope);
    trv_share own = trv_share_vocabulary(scope.weights->job, config->vocabulary_size);
    trv_value *logits =
        trv_linear(builder, hidden, matrix, trv_layer_bias(scope, "output", own, false));

    if (config->logit_cap > 0) {
        trv_value *cap = trv_scalar(builder, TRV_F32, config->logit_cap);
        logits = trv_mul(builder, trv_tanh(builder, trv_div(builder, logits, cap)), cap);
    }
    return own.count < own.total ? gather_logits(scope, logits, own) : logits;
}

static void build_prefill(trv_weight_scope scope, trv_kv_layout layout) {
    const trv_model_config *config = config_of(scope);
    trv_builder *builder = scope.builder;
    int64_t token_count = trv_builder_symbol(builder);

    trv_decoder_inputs inputs = {0};
    inputs.hidden =
        trv_input(builder, "embeddings", TRV_TYPE(TRV_F32, token_count, config->hidden_size));
    if (config->per_layer_size > 0) {
        inputs.per_layer = input_per_layer(scope, inputs.hidden);
    }
    inputs.places = input_places(builder, token_count);
    inputs.positions = inputs.places.positions;
    inputs.rows = trv_input(builder, "logit_rows", TRV_TYPE(TRV_I32, trv_builder_symbol(builder)));

    if (config->has_learned_positions) {
        trv_value *table =
            trv_weight_table(scope, "position_embd", config->context_length, config->hidden_size);
        inputs.hidden =
            trv_add(builder, inputs.hidden, trv_embedding(builder, table, inputs.positions));
    }

    trv_value *hidden = trv_decoder_build(scope, layout, inputs);
    trv_output(builder, "logits", build_logits(scope, hidden));
    if (config->serves_head) {
        trv_output(builder, "hidden", hidden);
    }
}

// A head may score only the tokens of its likeliest clusters, which spares it from reading most of
// its output matrix. The others get a logit below all of those.
static trv_value *build_clustered_logits(trv_weight_scope scope, trv_value *hidden) {
    const trv_model_config *config = config_of(scope);
    trv_builder *builder = scope.builder;
    int64_t row_count = trv_value_type(hidden)->dims[0];
    int64_t cluster_size = config->vocabulary_size / config->cluster_count;
    trv_builder_label(builder, "logits");

    trv_value *scores =
        trv_layer_project(scope, hidden, "masked_embd_centroids", config->cluster_count, false);
    trv_value *clusters = NULL;
    trv_top_k(builder, scores, config->chosen_cluster_count, &scores, &clusters);

    trv_value *members =
        trv_weight_buffer(scope, "masked_embd_ordering", TRV_I32, config->vocabulary_size, true);
    members = trv_reshape(builder, members, TRV_INTS(config->cluster_count, cluster_size));
    trv_value *tokens = trv_take(builder, members, clusters, 0);
    tokens = trv_reshape(builder, tokens,
                         TRV_INTS(row_count, config->chosen_cluster_count * cluster_size));

    trv_value *rows = trv_embedding(builder, trv_weight_output_table(scope), tokens);
    trv_value *products = trv_mul(builder, rows, trv_expand_dims(builder, hidden, 1));
    trv_value *logits = trv_reduce(builder, TRV_REDUCE_SUM, products, TRV_INTS(2), false);

    trv_value *least = trv_reduce(builder, TRV_REDUCE_MIN, logits, TRV_INTS(1), true);
    trv_value *below = trv_sub(builder, least, trv_scalar(builder, TRV_F32, 1));
    trv_scatter_axes by_row = {
        .inserted_window_dims = TRV_INTS(1),
        .input_batching_dims = TRV_INTS(0),
        .scatter_indices_batching_dims = TRV_INTS(0),
        .scatter_dims_to_operand_dims = TRV_INTS(1),
        .index_vector_dim = 2,
    };
    below = trv_broadcast_to(builder, below, TRV_INTS(row_count, config->vocabulary_size));
    return trv_scatter(builder, below, tokens, logits, by_row);
}

static void build_draft(trv_weight_scope scope, trv_kv_layout layout) {
    const trv_model_config *config = config_of(scope);
    trv_builder *builder = scope.builder;
    int64_t token_count = trv_builder_symbol(builder);
    trv_type row_type = TRV_TYPE(TRV_F32, token_count, config->backbone_size);

    trv_value *halves[2];
    halves[0] = trv_input(builder, "embeddings", row_type);
    halves[1] = trv_input(builder, "hidden", row_type);
    trv_decoder_inputs inputs = {0};
    inputs.hidden = trv_layer_project(scope, trv_concat(builder, halves, 2, 1),
                                      "nextn.pre_projection", config->hidden_size, false);

    // Its queries stand at the pending token, whose own keys and values are not written yet.
    inputs.places = input_places(builder, token_count);
    inputs.positions = inputs.places.positions;
    inputs.places.positions = trv_sub(builder, inputs.positions, trv_integer(builder, TRV_I32, 1));

    trv_value *hidden = trv_decoder_build(scope, layout, inputs);
    trv_output(
        builder, "hidden",
        trv_layer_project(scope, hidden, "nextn.post_projection", config->backbone_size, false));
    trv_output(builder, "logits",
               config->cluster_count > 0 ? build_clustered_logits(scope, hidden)
                                         : build_logits(scope, hidden));
}

static trv_status add_function(trv_weights *weights, trv_kv_layout layout, trv_module *module,
                               const char *name, void (*build)(trv_weight_scope, trv_kv_layout)) {
    trv_builder *builder = NULL;
    TRV_TRY(trv_builder_create(weights->runtime, &builder));
    build((trv_weight_scope){weights, builder, TRV_NO_LAYER}, layout);

    trv_function *function = NULL;
    trv_status status = trv_builder_finish(builder, &function);
    trv_builder_release(builder);
    TRV_TRY(status);

    status = trv_module_add(module, name, function);
    trv_function_release(function);
    return status;
}

trv_status trv_model_add_functions(trv_weights *weights, trv_kv_layout layout, trv_module *module) {
    if (weights->checkpoint->config.backbone_size > 0) {
        return add_function(weights, layout, module, "draft", build_draft);
    }
    TRV_TRY(add_function(weights, layout, module, "embed", build_embed));
    return add_function(weights, layout, module, "prefill", build_prefill);
}
