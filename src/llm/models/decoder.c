// One block, with what only some families have in brackets:
//
//   x += [norm] output(attention(rope([norm] q), rope([norm] k), [norm] v))    q, k, v of norm(x)
//   x += [norm] down(activation(gate) * up)                                    gate, up of norm(x)
//   [x += norm(project(activation(gate(x)) * this layer's embedding))]
//   [x *= scale]
//
// Once the last keys and values are written, later tokens need nothing more from this run. From
// that point on, the stack computes only the rows whose logits are wanted.
//
// Among several ranks, each has all of x, and its share of the heads and of the feed-forward's
// columns. `output` and `down` then give partial sums, which one all-reduce each adds up.
#include "llm/models/decoder.h"

#include <trivet/collectives.h>
#include <trivet/elementwise.h>
#include <trivet/indexing.h>
#include <trivet/layers.h>
#include <trivet/ops.h>

#include "base/arithmetic.h"
#include "base/number.h"

typedef struct rotation {
    trv_value *cos;
    trv_value *sin;
} rotation;

typedef struct decoder {
    trv_weight_scope scope; // At the layer being built.
    trv_builder *builder;
    const trv_model_config *config;
    trv_kv_layout layout;
    int64_t page_count;

    trv_decoder_inputs stream;

    // For each kind of layer, once one has needed them: its angles, and the latest cache.
    rotation rotations[TRV_LAYER_KIND_COUNT];
    trv_kv_cache caches[TRV_LAYER_KIND_COUNT];
} decoder;

static int64_t row_count(const trv_value *x) {
    return trv_value_type(x)->dims[0];
}

// All of the hidden state, from each rank's share of the inputs. Where two shares meet inside a
// quantized block, both ranks hold the block, and each has zeros for the other's inputs.
static trv_value *project_from_shares(const decoder *self, trv_value *x, const char *name,
                                      trv_share inputs, bool has_bias) {
    trv_builder *builder = self->builder;
    trv_share outputs = trv_share_whole(self->config->hidden_size);
    trv_share held = inputs;
    trv_value *matrix = trv_weight_part(self->scope, name, outputs, &held);
    int64_t before = inputs.start - held.start;
    x = trv_layer_pad(builder, x, before, held.count - inputs.count - before);

    trv_value *sum = trv_linear(builder, x, matrix, NULL);
    if (self->scope.weights->job.rank_count > 1) {
        sum = trv_all_reduce(builder, TRV_REDUCE_SUM, sum);
    }
    trv_value *bias = trv_layer_bias(self->scope, name, outputs, has_bias);
    return bias ? trv_add(builder, sum, bias) : sum;
}

static const trv_layer_config *layer_of(const decoder *self) {
    return &self->config->layers[self->scope.layer];
}

static const trv_attention_config *attention_of(const decoder *self) {
    return &self->config->attention[layer_of(self)->kind];
}

static trv_head_shares heads_of(const decoder *self) {
    return trv_share_heads(self->scope.weights->job, self->config->head_count,
                           attention_of(self)->kv_head_count);
}

static trv_value *rope_frequencies(decoder *self) {
    const trv_attention_config *attention = attention_of(self);
    trv_type type = TRV_TYPE(TRV_F32, trv_config_rope_size(attention) / 2);
    trv_tensor *tensor = NULL;
    if (trv_builder_failed(self->builder) ||
        trv_builder_check(self->builder,
                          trv_tensor_allocate(self->scope.weights->runtime, &type, &tensor))) {
        return NULL;
    }
    trv_rope_frequencies(&attention->rope, type.dims[0], tensor->data);
    trv_value *frequencies = trv_constant(self->builder, tensor);
    trv_tensor_release(tensor);

    trv_weight_scope model = {self->scope.weights, self->builder, TRV_NO_LAYER};
    if (attention->rope.takes_divisors && trv_weight_exists(model, "rope_freqs")) {
        trv_value *divisors = trv_weight_vector(model, "rope_freqs", type.dims[0], 0);
        frequencies = trv_div(self->builder, frequencies, divisors);
    }
    return frequencies;
}

// Angles are computed for the tokens of each run, so that a long context needs no table.
static rotation build_rotation(decoder *self) {
    trv_builder *builder = self->builder;
    trv_value *positions = trv_convert(builder, self->stream.positions, TRV_F32);
    trv_value *frequencies = rope_frequencies(self);
    trv_value *angles = trv_mul(builder, trv_expand_dims(builder, positions, 1), frequencies);

    rotation turn;
    turn.cos = trv_cos(builder, angles);
    turn.sin = trv_sin(builder, angles);
    if (attention_of(self)->rope.amplitude != 1) {
        trv_value *amplitude = trv_scalar(builder, TRV_F32, attention_of(self)->rope.amplitude);
        turn.cos = trv_mul(builder, turn.cos, amplitude);
        turn.sin = trv_mul(builder, turn.sin, amplitude);
    }
    return turn;
}

// What is done to queries and keys alike.
static trv_value *place_heads(decoder *self, trv_value *heads, const char *norm_name) {
    const trv_model_config *config = self->config;
    if (config->has_query_key_norms) {
        heads = trv_layer_normalize(self->scope, heads, norm_name);
    }
    if (config->has_learned_positions) {
        return heads;
    }

    rotation *turn = &self->rotations[layer_of(self)->kind];
    if (!turn->cos) {
        *turn = build_rotation(self);
    }
    return trv_rope(self->builder, heads, turn->cos, turn->sin,
                    config->has_interleaved_rope ? TRV_ROPE_INTERLEAVED : TRV_ROPE_HALVES);
}

static bool has_fused_qkv(const decoder *self) {
    return self->config->has_fused_qkv || trv_weight_exists(self->scope, "attn_qkv");
}

// [T, own heads, head size]. If one matrix gives queries, keys and values, `first` of its heads
// come before those of this kind.
static trv_value *project_heads(decoder *self, trv_value *x, const char *name, int64_t first,
                                trv_share own) {
    const trv_attention_config *attention = attention_of(self);
    if (has_fused_qkv(self)) {
        name = "attn_qkv";
        own.start += first;
        own.total = self->config->head_count + 2 * attention->kv_head_count;
    }

    int64_t size = attention->head_size;
    trv_value *heads = trv_layer_project_share(self->scope, x, name, trv_share_times(own, size),
                                               self->config->has_qkv_biases);
    return trv_reshape(self->builder, heads, TRV_INTS(row_count(x), own.count, size));
}

typedef struct state_name {
    char text[64];
} state_name;

// A head finds the layers that it reads by their role, since it does not know their numbers.
static state_name name_state(const decoder *self, size_t part) {
    static const char *const parts[] = {"keys", "values", "key_scales", "value_scales"};
    const trv_model_config *config = self->config;
    trv_layer_kind kind = layer_of(self)->kind;
    bool is_shared =
        config->backbone_size > 0 ||
        (config->serves_head && self->scope.layer == trv_config_last_owner(config, kind));

    state_name name;
    if (is_shared) {
        trv_format(name.text, sizeof name.text, "state.shared_%s.%s",
                   kind == TRV_LAYER_FULL ? "full" : "sliding", parts[part]);
    } else {
        trv_format(name.text, sizeof name.text, "state.%lld.%s", (long long)self->scope.layer,
                   parts[part]);
    }
    return name;
}

static trv_kv_cache input_cache(decoder *self) {
    const trv_attention_config *attention = attention_of(self);
    trv_type types[4];
    size_t count = trv_kv_cache_types(self->layout.dtype, self->page_count, heads_of(self).kv.count,
                                      self->layout.page_size / TRV_KV_BLOCK, attention->head_size,
                                      attention->head_size, types);

    trv_value *parts[4] = {NULL};
    for (size_t i = 0; i < count; i++) {
        parts[i] = trv_input(self->builder, name_state(self, i).text, types[i]);
    }
    return (trv_kv_cache){parts[0], parts[1], parts[2], parts[3]};
}

static void output_cache(decoder *self, trv_kv_cache cache) {
    trv_value *parts[] = {cache.keys, cache.values, cache.key_scales, cache.value_scales};
    for (size_t i = 0; i < TRV_COUNT_OF(parts) && parts[i]; i++) {
        trv_output(self->builder, name_state(self, i).text, parts[i]);
    }
}

static bool has_keys_as_values(const decoder *self) {
    bool is_implied = self->scope.weights->checkpoint->gguf && self->config->has_value_norm &&
                      !has_fused_qkv(self) && !trv_weight_exists(self->scope, "attn_v");
    return attention_of(self)->has_keys_as_values || is_implied;
}

static trv_kv_cache write_cache(decoder *self, trv_value *source) {
    const trv_model_config *config = self->config;
    trv_share own = heads_of(self).kv;
    trv_value *keys = project_heads(self, source, "attn_k", config->head_count, own);
    trv_value *values =
        has_keys_as_values(self)
            ? keys
            : project_heads(self, source, "attn_v", config->head_count + own.total, own);

    keys = place_heads(self, keys, "attn_k_norm");
    if (config->has_value_norm) {
        values = trv_rms_norm(self->builder, values, NULL, config->norm_epsilon);
    }

    trv_kv_cache cache =
        trv_kv_cache_write(self->builder, input_cache(self), keys, values, self->stream.places);
    output_cache(self, cache);
    return cache;
}

static trv_kv_cache share_cache(decoder *self) {
    trv_weight_skip(self->scope, "attn_k");
    trv_weight_skip(self->scope, "attn_k_norm");
    trv_weight_skip(self->scope, "attn_v");

    trv_kv_cache cache = self->caches[layer_of(self)->kind];
    return cache.keys ? cache : input_cache(self);
}

// Narrows everything that has a row for each token, and gives what is left of `source`.
static trv_value *keep_wanted_rows(decoder *self, trv_value *source) {
    trv_decoder_inputs *stream = &self->stream;
    trv_value **values[] = {
        &source,
        &stream->hidden,
        &stream->positions,
        &stream->per_layer,
        &stream->places.positions,
        &stream->places.sequences,
        &self->rotations[TRV_LAYER_FULL].cos,
        &self->rotations[TRV_LAYER_FULL].sin,
        &self->rotations[TRV_LAYER_SLIDING].cos,
        &self->rotations[TRV_LAYER_SLIDING].sin,
    };
    for (size_t i = 0; i < TRV_COUNT_OF(values); i++) {
        if (*values[i]) {
            *values[i] = trv_take(self->builder, *values[i], stream->rows, 0);
        }
    }
    return source;
}

static trv_value *attend(decoder *self, trv_value *queries, trv_kv_cache cache) {
    const trv_model_config *config = self->config;
    trv_attention_options options;
    trv_attention_options_init(&options);
    options.scale = (float)layer_of(self)->attention_scale;
    options.window = attention_of(self)->window;

    trv_value *heads =
        trv_paged_attention(self->builder, queries, cache, self->stream.places, &options);
    trv_share own = trv_share_times(heads_of(self).queries, attention_of(self)->head_size);
    heads = trv_reshape(self->builder, heads, TRV_INTS(row_count(queries), own.count));
    return project_from_shares(self, heads, "attn_output", own, config->has_attention_output_bias);
}

static trv_value *attention_branch(decoder *self) {
    const trv_model_config *config = self->config;
    int64_t last_writer = config->layer_count - config->shared_layer_count - 1;

    trv_value *source = trv_layer_normalize(self->scope, self->stream.hidden, "attn_norm");
    trv_kv_cache *cache = &self->caches[layer_of(self)->kind];
    *cache = self->scope.layer <= last_writer ? write_cache(self, source) : share_cache(self);
    if (self->scope.layer == last_writer && self->stream.rows) {
        source = keep_wanted_rows(self, source);
    }

    trv_value *queries = project_heads(self, source, "attn_q", 0, heads_of(self).queries);
    return attend(self, place_heads(self, queries, "attn_q_norm"), *cache);
}

static trv_value *activate(const decoder *self, trv_value *x) {
    return trv_layer_activate(self->builder, self->config->activation, x);
}

static trv_value *feed_forward_branch(decoder *self) {
    const trv_model_config *config = self->config;
    int64_t size = layer_of(self)->feed_forward_size;
    trv_share own = trv_share_columns(self->scope.weights->job, size,
                                      trv_weight_block(self->scope, "ffn_down", size));
    bool has_biases = config->has_feed_forward_biases;

    trv_value *x = trv_layer_normalize(self->scope, self->stream.hidden, "ffn_norm");
    trv_value *inner = trv_layer_project_share(self->scope, x, "ffn_up", own, has_biases);
    if (config->has_plain_feed_forward) {
        inner = activate(self, inner);
    } else {
        trv_value *gate = trv_layer_project_share(self->scope, x, "ffn_gate", own, has_biases);
        inner = trv_mul(self->builder, activate(self, gate), inner);
    }
    return project_from_shares(self, inner, "ffn_down", own, has_biases);
}

static trv_value *per_layer_branch(decoder *self) {
    trv_builder *builder = self->builder;
    int64_t layer = self->scope.layer;
    int64_t size = self->config->per_layer_size;
    trv_value *embedding = trv_slice_axis(builder, self->stream.per_layer, 1, layer, layer + 1);
    embedding = trv_reshape(builder, embedding, TRV_INTS(row_count(embedding), size));

    trv_value *gate = trv_layer_project(self->scope, self->stream.hidden, "inp_gate", size, false);
    trv_value *inner = trv_mul(builder, activate(self, gate), embedding);
    return trv_layer_project(self->scope, inner, "proj", self->config->hidden_size, false);
}

static void join(decoder *self, trv_value *branch, const char *norm_name) {
    if (self->config->has_post_norms) {
        branch = trv_layer_normalize(self->scope, branch, norm_name);
    }
    self->stream.hidden = trv_add(self->builder, self->stream.hidden, branch);
}

static void build_block(decoder *self) {
    char label[32];
    trv_format(label, sizeof label, "layer %lld", (long long)self->scope.layer);
    trv_builder_label(self->builder, label);

    join(self, attention_branch(self), "post_attention_norm");
    join(self, feed_forward_branch(self), "post_ffw_norm");
    if (self->stream.per_layer) {
        join(self, per_layer_branch(self), "post_norm");
    }

    trv_value *scale = self->config->has_layer_scales
                           ? trv_weight_buffer(self->scope, "layer_output_scale", TRV_F32, 1, false)
                           : NULL;
    if (scale) {
        self->stream.hidden = trv_mul(self->builder, self->stream.hidden, scale);
    }
    trv_builder_label(self->builder, NULL);
}

trv_value *trv_decoder_build(trv_weight_scope scope, trv_kv_layout layout,
                             trv_decoder_inputs inputs) {
    decoder self = {
        .scope = scope,
        .builder = scope.builder,
        .config = &scope.weights->checkpoint->config,
        .layout = layout,
        .page_count = trv_builder_symbol(scope.builder),
        .stream = inputs,
    };
    for (int64_t i = 0; i < self.config->layer_count && !trv_builder_failed(self.builder); i++) {
        self.scope.layer = i;
        build_block(&self);
    }
    return trv_layer_normalize(scope, self.stream.hidden, "output_norm");
}
