// Attention and rotary embeddings: ONNX's own, and those of ONNX Runtime's optimizer.
#include <math.h>

#include "import/onnx/translation.h"

// [batch, tokens, heads * size] as [batch, heads, tokens, size]. Four axes stay as they are.
static trv_value *split_heads(trv_onnx_site *site, trv_value *x, const char *count) {
    if (!trv_onnx_expect_rank(site, x, 3, 4) || x->type.rank == 4) {
        return x;
    }
    int64_t heads = trv_onnx_count(site, count);
    int64_t size = trv_term_dim(site, TERM_DIV(site, x->type.dims[2], heads));
    x = trv_reshape(site->builder, x, TRV_INTS(x->type.dims[0], x->type.dims[1], heads, size));
    return trv_onnx_move_axis(site->builder, x, 2, 1);
}

static trv_value *join_heads(trv_onnx_site *site, trv_value *x) {
    x = trv_onnx_move_axis(site->builder, x, 1, 2);
    return trv_reshape(site->builder, x,
                       TRV_INTS(trv_dim_of(x, 0), trv_dim_of(x, 1), trv_onnx_span(site, x, 2, 4)));
}

typedef struct attention {
    trv_value *queries;
    trv_value *keys;
    trv_value *values;
    trv_value *bias; // These two may be NULL.
    trv_value *is_seen;
    bool is_causal; // With the last query at the last key.
} attention;

static void restrict_to(trv_builder *builder, attention *self, trv_value *is_seen) {
    self->is_seen = self->is_seen ? trv_and(builder, self->is_seen, is_seen) : is_seen;
}

static void add_bias(trv_builder *builder, attention *self, trv_value *bias) {
    self->bias = self->bias && bias ? trv_add(builder, self->bias, bias) : bias ? bias : self->bias;
}

static void append_to_past(trv_builder *builder, attention *self, trv_value *keys,
                           trv_value *values) {
    if (keys || values) {
        self->keys = trv_concat(builder, (trv_value *[]){keys, self->keys}, 2, 2);
        self->values = trv_concat(builder, (trv_value *[]){values, self->values}, 2, 2);
    }
}

static trv_value *positions_of(trv_builder *builder, const trv_value *x, int axis) {
    return trv_onnx_places(builder, TRV_I64, trv_dim_of(x, 2), axis, 4);
}

// `first` is the position of the first query. A bound below 0 does not apply.
static void restrict_to_window(trv_builder *builder, attention *self, trv_value *first,
                               int64_t back, int64_t ahead) {
    trv_value *distances =
        trv_sub(builder, trv_add(builder, positions_of(builder, self->queries, 2), first),
                positions_of(builder, self->keys, 3));
    if (back >= 0) {
        restrict_to(builder, self,
                    trv_less_equal(builder, distances, trv_integer(builder, TRV_I64, back)));
    }
    if (ahead >= 0) {
        restrict_to(builder, self,
                    trv_greater_equal(builder, distances, trv_integer(builder, TRV_I64, -ahead)));
    }
}

static trv_value *per_batch(trv_builder *builder, trv_value *vector) {
    return trv_reshape(builder, trv_convert(builder, vector, TRV_I64), TRV_INTS(-1, 1, 1, 1));
}

static trv_value *mask_of(trv_builder *builder, const attention *self) {
    trv_value *never = trv_scalar_like(builder, self->queries, -INFINITY);
    return self->bias && self->is_seen ? trv_select(builder, self->is_seen, self->bias, never)
           : self->bias                ? self->bias
                                       : self->is_seen;
}

static trv_value *attend(trv_onnx_site *site, const attention *self) {
    trv_attention_options options;
    trv_attention_options_init(&options);
    options.scale = (float)trv_onnx_real(site, "scale", 0);
    options.soft_cap = (float)fmax(trv_onnx_real(site, "softcap", 0), 0);
    options.causal = self->is_causal;
    return trv_attention(site->builder, self->queries, self->keys, self->values,
                         mask_of(site->builder, self), &options);
}

static trv_value *for_each_query_head(trv_onnx_site *site, const attention *self, trv_value *x) {
    trv_term group = TERM_DIV(site, trv_dim_of(self->queries, 1), trv_dim_of(x, 1));
    return trv_onnx_repeat(site, x, 1, trv_term_dim(site, group));
}

static trv_value *scores_of(trv_onnx_site *site, const attention *self) {
    trv_builder *builder = site->builder;
    trv_value *keys =
        trv_onnx_move_axis(builder, for_each_query_head(site, self, self->keys), 2, 3);
    trv_value *products = trv_matmul(builder, self->queries, keys);
    trv_value *size = trv_onnx_scalar(site, TERM(site, trv_dim_of(keys, 2)), trv_dtype_of(keys));
    return trv_onnx_has(site, "scale")
               ? trv_onnx_times(builder, products, trv_onnx_real(site, "scale", 0))
               : trv_div(builder, products, trv_sqrt(builder, size));
}

// Step by step, for f64 and for a node that gives its scores: as they are, capped, masked, and as
// weights. A query that sees no key gets zeros.
static trv_value *attend_in_stages(trv_onnx_site *site, const attention *self, trv_value **stages) {
    trv_builder *builder = site->builder;
    double cap = trv_onnx_real(site, "softcap", 0);
    stages[1] = stages[0] = scores_of(site, self);
    if (cap > 0) {
        stages[1] = trv_onnx_times(
            builder, trv_tanh(builder, trv_onnx_times(builder, stages[0], 1 / cap)), cap);
    }

    trv_value *never = trv_scalar_like(builder, self->queries, -INFINITY);
    stages[2] = self->bias ? trv_add(builder, stages[1], self->bias) : stages[1];
    stages[2] = self->is_seen ? trv_select(builder, self->is_seen, stages[2], never) : stages[2];
    trv_value *top = trv_reduce(builder, TRV_REDUCE_MAX, stages[2], TRV_INTS(3), true);
    stages[3] = trv_select(builder, trv_equal(builder, top, never),
                           trv_scalar_like(builder, top, 0), trv_softmax(builder, stages[2], 3));
    return trv_matmul(builder, stages[3], for_each_query_head(site, self, self->values));
}

// A mask may be too short for the keys, and then hides the rest.
static void read_mask(trv_onnx_site *site, attention *self, trv_value *mask) {
    trv_builder *builder = site->builder;
    bool is_bool = trv_dtype_of(mask) == TRV_BOOL;
    trv_term low[TRV_MAX_RANK];
    trv_term high[TRV_MAX_RANK];
    int rank = trv_rank_of(mask);
    for (int axis = 0; axis < rank; axis++) {
        low[axis] = TERM(site, 0);
        high[axis] = axis == rank - 1
                         ? TERM_SUB(site, trv_dim_of(self->keys, 2), trv_dim_of(mask, -1))
                         : low[0];
    }
    mask = is_bool ? mask : trv_convert(builder, mask, trv_dtype_of(self->queries));
    *(is_bool ? &self->is_seen : &self->bias) = trv_onnx_pad(
        site, mask, trv_scalar_like(builder, mask, is_bool ? 0 : -INFINITY), low, high);
}

static trv_value *translate_attention(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value **inputs = site->inputs;
    attention self = {split_heads(site, inputs[0], "q_num_heads"),
                      split_heads(site, inputs[1], "kv_num_heads"),
                      split_heads(site, inputs[2], "kv_num_heads")};
    int64_t count = trv_dim_of(self.queries, 2);
    bool ends_together = count == trv_dim_of(self.keys, 2) && !inputs[6];
    append_to_past(builder, &self, inputs[4], inputs[5]);
    site->outputs[1] = self.keys;
    site->outputs[2] = self.values;
    if (inputs[3]) {
        read_mask(site, &self, inputs[3]);
    }

    trv_value *first = trv_dim_to_value(builder, inputs[4] ? trv_dim_of(inputs[4], 2) : 0);
    if (inputs[6]) {
        trv_value *lengths = per_batch(builder, inputs[6]);
        restrict_to(builder, &self,
                    trv_less(builder, positions_of(builder, self.keys, 3), lengths));
        first = trv_sub(builder, lengths, trv_dim_to_value(builder, count));
    }

    bool is_staged = (site->output_count > 3 && site->node->outputs.items[3].size > 0) ||
                     trv_dtype_of(self.queries) == TRV_F64;
    bool is_causal = trv_onnx_integer(site, "is_causal", 0);
    self.is_causal = is_causal && ends_together && !is_staged;
    restrict_to_window(builder, &self, first, trv_onnx_integer(site, "left_window_size", -1),
                       self.is_causal ? -1
                       : is_causal    ? 0
                                      : trv_onnx_integer(site, "right_window_size", -1));

    trv_value *stages[4] = {NULL};
    trv_value *y = is_staged ? attend_in_stages(site, &self, stages) : attend(site, &self);
    site->outputs[3] =
        stages[trv_onnx_place(site, trv_onnx_integer(site, "qk_matmul_output_mode", 0), 4)];
    return trv_rank_of(inputs[0]) == 3 ? join_heads(site, y) : y;
}

static trv_value *modify(trv_onnx_site *site, const char *name, trv_value *x) {
    if (!trv_onnx_has(site, name)) {
        return x;
    }
    const trv_onnx_graph *graph = trv_onnx_subgraph(site, name);
    trv_dtype dtype = trv_onnx_dtype(site, "softmax_precision", trv_dtype_of(x));
    const trv_onnx_value *results =
        trv_onnx_inline(site, graph, &(trv_onnx_value){trv_convert(site->builder, x, dtype)}, 1);
    return trv_convert(site->builder,
                       results && graph->outputs.count > 0 ? results[0].tensor : NULL,
                       trv_dtype_of(x));
}

static trv_value *translate_flex_attention(trv_onnx_site *site) {
    attention self = {site->inputs[0], site->inputs[1], site->inputs[2]};
    trv_value *scores = modify(site, "score_mod", scores_of(site, &self));
    trv_value *weights = modify(site, "prob_mod", trv_softmax(site->builder, scores, 3));
    return trv_matmul(site->builder, weights, for_each_query_head(site, &self, self.values));
}

// ---- Rotary embeddings ----

// x is [batch, heads, tokens, size]. The tables have a row for each position or, without
// `positions`, for each token of the batch.
static trv_value *rotate(trv_onnx_site *site, trv_value *x, trv_value *const *tables,
                         trv_value *positions, bool is_interleaved) {
    trv_builder *builder = site->builder;
    x = trv_onnx_move_axis(builder, x, 1, 2);
    trv_ints dims = trv_dims_of(x);
    int64_t tokens = trv_onnx_span(site, x, 0, 2);
    int64_t turned = trv_onnx_integer(site, "rotary_embedding_dim", 0);
    int64_t pairs = turned > 0 ? turned / 2 : trv_dim_of(tables[0], -1);

    trv_value *rows[2];
    for (int i = 0; i < 2; i++) {
        rows[i] = positions ? trv_onnx_take(site, tables[i], positions, 0) : tables[i];
        rows[i] = trv_broadcast_to(builder, trv_slice_axis(builder, rows[i], -1, 0, pairs),
                                   TRV_INTS(dims.values[0], dims.values[1], pairs));
        rows[i] = trv_reshape(builder, rows[i], TRV_INTS(tokens, pairs));
    }
    x = trv_rope(builder, trv_reshape(builder, x, TRV_INTS(tokens, dims.values[2], dims.values[3])),
                 rows[0], rows[1], is_interleaved ? TRV_ROPE_INTERLEAVED : TRV_ROPE_HALVES);
    return trv_onnx_move_axis(builder, trv_reshape(builder, x, dims), 2, 1);
}

// ONNX Runtime's has the positions first, may have just the first of them, and may leave the count
// of heads to the width of its tables.
static trv_value *translate_rotary_embedding(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    bool is_own = site->node->domain.size == 0;
    trv_value *x = site->inputs[0];
    trv_value **tables = site->inputs + (is_own ? 1 : 2);
    trv_value *positions = site->inputs[is_own ? 3 : 1];
    if (trv_rank_of(x) == 3 && trv_onnx_integer(site, "num_heads", 0) == 0) {
        int64_t size = trv_term_dim(site, TERM_MUL(site, trv_dim_of(tables[0], -1), 2));
        x = trv_onnx_move_axis(
            builder,
            trv_reshape(builder, x, TRV_INTS(trv_dim_of(x, 0), trv_dim_of(x, 1), -1, size)), 2, 1);
    }
    x = split_heads(site, x, "num_heads");
    if (!is_own && trv_rank_of(positions) < 2) {
        positions =
            trv_add(builder, positions,
                    trv_iota(builder, TRV_TYPE(trv_dtype_of(positions), trv_dim_of(x, 2)), 0));
    }

    trv_value *y = rotate(site, x, tables, positions, trv_onnx_integer(site, "interleaved", 0));
    return trv_rank_of(site->inputs[0]) == 3 ? join_heads(site, y) : y;
}

// ---- ONNX Runtime's attention ----

// The mask has each row's count of keys, or is 0 for the keys to hide. Those get a finite bias.
static trv_value *attend_with_padding(trv_onnx_site *site, attention *self, trv_value *mask) {
    trv_builder *builder = site->builder;
    self->is_causal = trv_onnx_integer(site, "unidirectional", 0);
    if (!mask) {
        return join_heads(site, attend(site, self));
    }
    if (!trv_onnx_expect_rank(site, mask, 1, 3) ||
        !trv_dims_agree(trv_dim_of(mask, 0), trv_dim_of(self->queries, 0))) {
        return trv_onnx_refuse(site, "a mask that has start positions");
    }

    trv_value *is_seen = NULL;
    if (trv_rank_of(mask) == 1) {
        is_seen = trv_less(builder, positions_of(builder, self->keys, 3), per_batch(builder, mask));
    } else {
        is_seen = trv_greater(builder, mask, trv_scalar_like(builder, mask, 0));
        is_seen = trv_expand_dims(
            builder, trv_rank_of(mask) == 2 ? trv_expand_dims(builder, is_seen, 1) : is_seen, 1);
    }
    double hidden = trv_onnx_real(site, "mask_filter_value", -10000);
    add_bias(builder, self,
             trv_select(builder, is_seen, trv_scalar_like(builder, self->queries, 0),
                        trv_scalar_like(builder, self->queries, hidden)));
    return join_heads(site, attend(site, self));
}

// Cuts the last axis in three.
static void unpack(trv_onnx_site *site, trv_value *x, const trv_term *sizes,
                   trv_value **out_parts) {
    trv_term start = TERM(site, 0);
    for (int i = 0; i < 3; start = TERM_ADD(site, start, sizes[i++])) {
        out_parts[i] = trv_onnx_cut(site, x, TRV_MAX(trv_rank_of(x) - 1, 0), start, sizes[i]);
    }
}

// It has the three projections in one matrix, and past keys and values in one tensor.
static trv_value *translate_packed_attention(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value **inputs = site->inputs;
    if (trv_onnx_integer(site, "do_rotary", 0) ||
        trv_onnx_integer(site, "past_present_share_buffer", 0)) {
        return trv_onnx_refuse(site, "do_rotary or past_present_share_buffer");
    }
    trv_term_list sizes = trv_onnx_list(site, "qkv_hidden_sizes", TRV_ONNX_PLACES - 1);
    while (sizes.count < 3) {
        sizes.items[sizes.count++] = TERM_DIV(site, trv_dim_of(inputs[1], 1), 3);
    }

    trv_value *parts[3];
    trv_value *projected = trv_onnx_matmul(site, inputs[0], inputs[1]);
    unpack(site, inputs[2] ? trv_add(builder, projected, inputs[2]) : projected, sizes.items,
           parts);
    attention self = {split_heads(site, parts[0], "num_heads"),
                      split_heads(site, parts[1], "num_heads"),
                      split_heads(site, parts[2], "num_heads"), inputs[5]};
    if (inputs[4]) {
        append_to_past(builder, &self, trv_onnx_pick(builder, inputs[4], 0, 0),
                       trv_onnx_pick(builder, inputs[4], 0, 1));
    }
    if (site->output_count > 1) {
        trv_value *both[] = {trv_expand_dims(builder, self.keys, 0),
                             trv_expand_dims(builder, self.values, 0)};
        site->outputs[1] = trv_concat(builder, both, 2, 0);
    }
    return attend_with_padding(site, &self, inputs[3]);
}

// Keys and values that come split into heads have their bias already.
static trv_value *translate_multi_head_attention(trv_onnx_site *site) {
    trv_value **inputs = site->inputs;
    if (!inputs[1] || !inputs[2]) {
        return trv_onnx_refuse(site, "packed queries, keys or values");
    }

    trv_value *parts[3] = {NULL};
    if (inputs[3]) {
        trv_term width = TERM(site, trv_dim_of(inputs[0], 2));
        trv_term rest = TERM_SUB(site, trv_dim_of(inputs[3], 0), TERM_MUL(site, width, 2));
        unpack(site, inputs[3], (trv_term[]){width, width, rest}, parts);
    }
    for (int i = 0; i < 3; i++) {
        bool has_bias = parts[i] && trv_rank_of(inputs[i]) == 3;
        parts[i] = split_heads(
            site, has_bias ? trv_add(site->builder, inputs[i], parts[i]) : inputs[i], "num_heads");
    }

    attention self = {parts[0], parts[1], parts[2], inputs[5]};
    append_to_past(site->builder, &self, inputs[6], inputs[7]);
    site->outputs[1] = self.keys;
    site->outputs[2] = self.values;
    return attend_with_padding(site, &self, inputs[4]);
}

// The cache, lengthened to `total` positions if it is shorter, with `fresh` written at `positions`.
static trv_value *store(trv_onnx_site *site, trv_value *cache, trv_value *fresh,
                        trv_value *positions, trv_term total) {
    trv_builder *builder = site->builder;
    trv_type empty = *trv_value_type(fresh);
    empty.dims[2] = 0;
    cache = cache ? cache : trv_full(builder, empty, 0);
    trv_term zero = TERM(site, 0);
    trv_term high[TRV_MAX_RANK] = {
        zero, zero, TERM_MAX(site, TERM_SUB(site, total, trv_dim_of(cache, 2)), 0), zero};
    if (!trv_onnx_expect_rank(site, cache, 4, 4)) {
        return NULL;
    }
    cache = trv_onnx_pad(site, cache, trv_scalar_like(builder, cache, 0),
                         (trv_term[]){zero, zero, zero, zero}, high);
    return trv_scatter(
        builder, cache, positions, fresh,
        (trv_scatter_axes){TRV_INTS(1, 3), TRV_INTS(2), TRV_INTS(0), TRV_INTS(0), TRV_INTS(2), 2});
}

// Input 5 has each row's last position, and input 6 the longest row's length. A first prompt starts
// at 0 and may end in padding.
static trv_value *translate_group_query_attention(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value **inputs = site->inputs;
    if (trv_onnx_integer(site, "smooth_softmax", 0) == 1 || !inputs[5] || !inputs[6]) {
        return trv_onnx_refuse(site, "smooth_softmax, or no lengths");
    }
    if (!inputs[1]) {
        int64_t heads = trv_onnx_count(site, "num_heads");
        int64_t shared = trv_onnx_count(site, "kv_num_heads");
        trv_term size = TERM_DIV(site, trv_dim_of(inputs[0], 2), heads + 2 * shared);
        trv_term narrow = TERM_MUL(site, size, shared);
        unpack(site, inputs[0], (trv_term[]){TERM_MUL(site, size, heads), narrow, narrow}, inputs);
    }
    attention self = {split_heads(site, inputs[0], "num_heads"),
                      split_heads(site, inputs[1], "kv_num_heads"),
                      split_heads(site, inputs[2], "kv_num_heads"), inputs[10]};

    int64_t count = trv_dim_of(self.queries, 2);
    trv_term total = trv_onnx_term(site, inputs[6], 0);
    trv_value *lengths = trv_onnx_plus(builder, per_batch(builder, inputs[5]), 1);
    trv_value *first =
        trv_relu(builder, trv_sub(builder, lengths, trv_dim_to_value(builder, count)));
    trv_value *positions =
        trv_reshape(builder, trv_add(builder, first, positions_of(builder, self.queries, 3)),
                    TRV_INTS(trv_dim_of(self.queries, 0), count));
    if (trv_onnx_integer(site, "do_rotary", 0)) {
        bool is_interleaved = trv_onnx_integer(site, "rotary_interleaved", 0);
        trv_value *turns = inputs[9] ? inputs[9] : positions;
        self.queries = rotate(site, self.queries, inputs + 7, turns, is_interleaved);
        self.keys = rotate(site, self.keys, inputs + 7, turns, is_interleaved);
    }

    site->outputs[1] = self.keys = store(site, inputs[3], self.keys, positions, total);
    site->outputs[2] = self.values = store(site, inputs[4], self.values, positions, total);
    int64_t window = trv_onnx_integer(site, "local_window_size", -1);
    restrict_to_window(builder, &self, first, window > 0 ? window - 1 : -1, 0);
    restrict_to(builder, &self, trv_less(builder, positions_of(builder, self.keys, 3), lengths));
    return join_heads(site, attend(site, &self));
}

#define WIDENS TRV_ONNX_WIDENS

// clang-format off
const trv_onnx_op trv_onnx_attention[] = {
    {"Attention", 23, 3, 7, "is_causal kv_num_heads left_window_size q_num_heads "
     "qk_matmul_output_mode right_window_size scale softcap softmax_precision",
     translate_attention, WIDENS},
    {"RotaryEmbedding", 23, 3, 4, "interleaved num_heads rotary_embedding_dim",
     translate_rotary_embedding, WIDENS},
    {"ai.onnx.preview.FlexAttention", 1, 3, 3, "prob_mod scale score_mod softmax_precision",
     translate_flex_attention, WIDENS},

    {"com.microsoft.Attention", 1, 2, 6, "do_rotary mask_filter_value num_heads "
     "past_present_share_buffer qkv_hidden_sizes scale unidirectional",
     translate_packed_attention, WIDENS},
    {"com.microsoft.GroupQueryAttention", 1, 1, 11, "do_rotary kv_num_heads local_window_size "
     "num_heads rotary_interleaved scale smooth_softmax softcap",
     translate_group_query_attention, WIDENS},
    {"com.microsoft.MultiHeadAttention", 1, 1, 8, "mask_filter_value num_heads scale unidirectional",
     translate_multi_head_attention, WIDENS},
    {"com.microsoft.RotaryEmbedding", 1, 4, 4, "interleaved num_heads rotary_embedding_dim",
     translate_rotary_embedding, WIDENS},
    {NULL},
};
// clang-format on
