// Rotary embeddings and dense attention, with the parts that paged attention shares.
#include "ir/ops/attention.h"

#include <float.h>

#include <trivet/elementwise.h>
#include <trivet/ops.h>

#include "base/options.h"
#include "ir/shape.h"

TRV_SCHEMA(rope, TRV_FIELD(rope, interleaved, BOOL));
TRV_SCHEMA(attention, TRV_FIELD(attention, scale, FLOAT), TRV_FIELD(attention, soft_cap, FLOAT),
           TRV_FIELD(attention, window, INT), TRV_FIELD(attention, causal, BOOL));

trv_value *trv_widen_activation(trv_builder *builder, trv_value *x) {
    trv_dtype dtype = trv_value_type(x)->dtype;
    return dtype == TRV_F16 || dtype == TRV_BF16 ? trv_convert(builder, x, TRV_F32) : x;
}

trv_status trv_expect_activation(const trv_type *type, int rank, const char *what) {
    TRV_EXPECT(type->dtype == TRV_F32 && type->rank == rank,
               "expected %s to be f32, f16 or bf16 with %d axes, found %s", what, rank,
               TRV_SHOW_TYPE(type));
    return TRV_OK;
}

trv_status trv_infer_rope(trv_node *node) {
    const trv_type *x = trv_input_type(node, 0);
    const trv_type *cos = trv_input_type(node, 1);
    TRV_TRY(trv_expect_activation(x, 3, "x"));
    TRV_TRY(trv_expect_activation(cos, 2, "cos"));
    TRV_TRY(trv_expect_type(trv_input_type(node, 2), cos, "sin"));

    int64_t pairs = cos->dims[1];
    TRV_EXPECT(trv_dims_agree(x->dims[0], cos->dims[0]), "expected a row of angles for each token");
    TRV_EXPECT(!trv_dim_is_symbol(pairs) && !trv_dim_is_symbol(x->dims[2]),
               "the head size and the count of angles must be numbers");
    TRV_EXPECT(2 * pairs <= x->dims[2], "expected at most %lld angles for a head, found %lld",
               (long long)x->dims[2] / 2, (long long)pairs);

    node->outputs[0].type = *x;
    return TRV_OK;
}

// The turned part gets an axis of 2 that tells a pair's elements apart.
void trv_decompose_rope(trv_builder *builder, const trv_operation *operation,
                        trv_value **out_outputs) {
    bool interleaved = ((const trv_rope_attributes *)operation->attributes)->interleaved;
    trv_value *x = operation->inputs[0];
    const int64_t *dims = trv_value_type(x)->dims;
    int64_t pairs = trv_value_type(operation->inputs[1])->dims[1];
    int axis = interleaved ? 3 : 2;

    trv_value *paired =
        trv_reshape(builder, trv_slice_axis(builder, x, 2, 0, 2 * pairs),
                    TRV_INTS(dims[0], dims[1], interleaved ? pairs : 2, interleaved ? 2 : pairs));
    trv_value *first = trv_slice_axis(builder, paired, axis, 0, 1);
    trv_value *second = trv_slice_axis(builder, paired, axis, 1, 2);
    trv_value *cos =
        trv_expand_dims(builder, trv_expand_dims(builder, operation->inputs[1], 1), axis);
    trv_value *sin =
        trv_expand_dims(builder, trv_expand_dims(builder, operation->inputs[2], 1), axis);

    trv_value *turned[] = {
        trv_sub(builder, trv_mul(builder, first, cos), trv_mul(builder, second, sin)),
        trv_add(builder, trv_mul(builder, second, cos), trv_mul(builder, first, sin)),
    };
    trv_value *parts[] = {
        trv_reshape(builder, trv_concat(builder, turned, 2, axis),
                    TRV_INTS(dims[0], dims[1], 2 * pairs)),
        trv_slice_axis(builder, x, 2, 2 * pairs, dims[2]),
    };
    out_outputs[0] = 2 * pairs == dims[2] ? parts[0] : trv_concat(builder, parts, 2, 2);
}

trv_value *trv_rope(trv_builder *builder, trv_value *x, trv_value *cos, trv_value *sin,
                    trv_rope_pairing pairing) {
    if (pairing != TRV_ROPE_HALVES && pairing != TRV_ROPE_INTERLEAVED) {
        return trv_builder_fail(builder, "rope: %d is no pairing", (int)pairing);
    }

    trv_rope_attributes attributes = {pairing == TRV_ROPE_INTERLEAVED};
    trv_value *inputs[] = {x, cos, sin};
    for (size_t i = 0; i < 3; i++) {
        inputs[i] = trv_widen_activation(builder, inputs[i]);
    }
    trv_value *turned = trv_emit(builder, TRV_OP_ROPE, &attributes, inputs, 3);
    return trv_convert(builder, turned, trv_value_type(x)->dtype);
}

void trv_attention_options_init_sized(trv_attention_options *options, size_t size) {
    trv_attention_options defaults = {.size = sizeof defaults};
    trv_options_fill(options, size, &defaults);
}

bool trv_read_attention_options(trv_builder *builder, const trv_attention_options *options,
                                trv_attention_attributes *out_settings) {
    trv_attention_options read;
    trv_attention_options_init(&read);
    if (trv_builder_check(builder, trv_options_copy(&read, options))) {
        return false;
    }
    *out_settings = (trv_attention_attributes){read.scale, read.soft_cap, read.window, read.causal};
    return true;
}

trv_status trv_expect_attention(const trv_attention_attributes *settings, int64_t heads,
                                int64_t kv_heads) {
    TRV_EXPECT(isfinite((float)settings->scale), "expected a finite scale, found %g",
               settings->scale);
    TRV_EXPECT(isfinite((float)settings->soft_cap) && settings->soft_cap >= 0,
               "expected a finite soft cap of 0 or more, found %g", settings->soft_cap);
    TRV_EXPECT(settings->window >= 0, "expected a window of 0 or more, found %lld",
               (long long)settings->window);
    TRV_EXPECT(trv_dim_is_symbol(heads) || trv_dim_is_symbol(kv_heads) ||
                   (kv_heads > 0 && heads % kv_heads == 0),
               "expected the %lld query heads to be a multiple of the %lld KV heads",
               (long long)heads, (long long)kv_heads);
    return TRV_OK;
}

trv_status trv_infer_attention(trv_node *node) {
    const trv_type *queries = trv_input_type(node, 0);
    const trv_type *keys = trv_input_type(node, 1);
    const trv_type *values = trv_input_type(node, 2);
    TRV_TRY(trv_expect_activation(queries, 4, "the queries"));
    TRV_TRY(trv_expect_activation(keys, 4, "the keys"));
    TRV_TRY(trv_expect_activation(values, 4, "the values"));
    TRV_TRY(trv_expect_attention(node->attributes, queries->dims[1], keys->dims[1]));

    const int64_t *dims = queries->dims;
    trv_type expected = TRV_TYPE(TRV_F32, dims[0], keys->dims[1], keys->dims[2], dims[3]);
    TRV_TRY(trv_expect_type(keys, &expected, "the keys"));
    expected.dims[3] = values->dims[3];
    TRV_TRY(trv_expect_type(values, &expected, "the values"));

    if (node->input_count > 3) {
        const trv_type *mask = trv_input_type(node, 3);
        trv_dtype dtype = mask->dtype == TRV_BOOL ? TRV_BOOL : TRV_F32;
        expected = TRV_TYPE(dtype, dims[0], dims[1], dims[2], keys->dims[2]);
        TRV_TRY(trv_expect_type(mask, &expected, "the mask"));
    }

    node->outputs[0].type = TRV_TYPE(TRV_F32, dims[0], dims[1], dims[2], values->dims[3]);
    return TRV_OK;
}

int64_t trv_head_group(int64_t heads, int64_t kv_heads) {
    if (heads == kv_heads) {
        return 1;
    }
    return heads >= 0 && kv_heads > 0 ? heads / kv_heads : -1;
}

trv_value *trv_attention_scores(trv_builder *builder, const trv_attention_attributes *settings,
                                trv_value *products, int64_t key_size) {
    trv_value *scale =
        settings->scale == 0 && trv_dim_is_symbol(key_size)
            ? trv_rsqrt(builder, trv_convert(builder, trv_dim_to_value(builder, key_size), TRV_F32))
            : trv_scalar(builder, TRV_F32, trv_attention_scale(settings, key_size));
    trv_value *scores = trv_mul(builder, products, scale);
    if (settings->soft_cap == 0) {
        return scores;
    }

    trv_value *cap = trv_scalar(builder, TRV_F32, settings->soft_cap);
    return trv_mul(builder, trv_tanh(builder, trv_div(builder, scores, cap)), cap);
}

// NULL stands for true.
static trv_value *both(trv_builder *builder, trv_value *a, trv_value *b) {
    return a && b ? trv_and(builder, a, b) : a ? a : b;
}

trv_value *trv_attention_sees(trv_builder *builder, const trv_attention_attributes *settings,
                              trv_value *query_positions, trv_value *key_positions) {
    trv_value *is_past = NULL;
    trv_value *is_recent = NULL;
    if (settings->causal) {
        is_past = trv_less_equal(builder, key_positions, query_positions);
    }
    if (settings->window > 0 && settings->window <= INT32_MAX) {
        is_recent = trv_less(builder, trv_sub(builder, query_positions, key_positions),
                             trv_integer(builder, TRV_I32, settings->window));
    }
    return both(builder, is_past, is_recent);
}

trv_value *trv_attention_weights(trv_builder *builder, trv_value *scores, trv_value *seen,
                                 trv_ints axes) {
    if (seen) {
        scores = trv_select(builder, seen, scores, trv_scalar(builder, TRV_F32, -INFINITY));
    }

    // The sum is at least 1 unless nothing is seen, and then 0 / 1 is the weight that is wanted.
    trv_value *largest = trv_max(builder, trv_reduce(builder, TRV_REDUCE_MAX, scores, axes, true),
                                 trv_scalar(builder, TRV_F32, -FLT_MAX));
    trv_value *weights = trv_exp(builder, trv_sub(builder, scores, largest));
    trv_value *sum = trv_reduce(builder, TRV_REDUCE_SUM, weights, axes, true);
    return trv_div(builder, weights, trv_max(builder, sum, trv_scalar(builder, TRV_F32, 1)));
}

// bool[query_count, key_count], or NULL.
static trv_value *seen_by_position(trv_builder *builder, const trv_attention_attributes *settings,
                                   int64_t query_count, int64_t key_count) {
    trv_value *lead = trv_sub(builder, trv_dim_to_value(builder, key_count),
                              trv_dim_to_value(builder, query_count));
    trv_value *queries = trv_add(builder, trv_iota(builder, TRV_TYPE(TRV_I32, query_count, 1), 0),
                                 trv_convert(builder, lead, TRV_I32));
    trv_value *keys = trv_iota(builder, TRV_TYPE(TRV_I32, 1, key_count), 1);
    return trv_attention_sees(builder, settings, queries, keys);
}

// The scores are [batch, kv_heads, group, query_count, key_count].
void trv_decompose_attention(trv_builder *builder, const trv_operation *operation,
                             trv_value **out_outputs) {
    const trv_attention_attributes *settings = operation->attributes;
    trv_value *const *inputs = operation->inputs;
    const int64_t *dims = trv_value_type(inputs[0])->dims;
    const int64_t *value_dims = trv_value_type(inputs[2])->dims;
    trv_ints batch = TRV_INTS(0, 1);

    int64_t group = trv_head_group(dims[1], value_dims[1]);
    trv_value *queries =
        trv_reshape(builder, inputs[0], TRV_INTS(dims[0], value_dims[1], group, dims[2], dims[3]));
    trv_value *products = trv_dot(builder, queries, inputs[1],
                                  (trv_dot_axes){batch, batch, TRV_INTS(4), TRV_INTS(3)}, TRV_F32);
    trv_value *scores = trv_attention_scores(builder, settings, products, dims[3]);
    trv_value *seen = seen_by_position(builder, settings, dims[2], value_dims[2]);

    if (operation->input_count > 3) {
        trv_value *mask = trv_reshape(builder, inputs[3], trv_type_dims(trv_value_type(scores)));
        if (trv_value_type(mask)->dtype == TRV_BOOL) {
            seen = both(builder, seen, mask);
        } else {
            scores = trv_add(builder, scores, mask);
        }
    }

    trv_value *weights = trv_attention_weights(builder, scores, seen, TRV_INTS(4));
    trv_value *mixed = trv_dot(builder, weights, inputs[2],
                               (trv_dot_axes){batch, batch, TRV_INTS(4), TRV_INTS(2)}, TRV_F32);
    out_outputs[0] =
        trv_reshape(builder, mixed, TRV_INTS(dims[0], dims[1], dims[2], value_dims[3]));
}

trv_value *trv_attention(trv_builder *builder, trv_value *queries, trv_value *keys,
                         trv_value *values, trv_value *mask, const trv_attention_options *options) {
    trv_attention_attributes settings;
    if (!trv_read_attention_options(builder, options, &settings)) {
        return NULL;
    }

    trv_value *inputs[] = {queries, keys, values, mask};
    size_t count = mask ? 4 : 3;
    for (size_t i = 0; i < count; i++) {
        inputs[i] = trv_widen_activation(builder, inputs[i]);
    }

    const trv_type *type = trv_value_type(queries);
    if (mask && type->rank == 4 && trv_value_type(keys)->rank == 4) {
        trv_ints scores = trv_type_dims(type);
        scores.values[3] = trv_value_type(keys)->dims[2];
        inputs[3] = trv_broadcast_to(builder, inputs[3], scores);
    }
    return trv_convert(builder, trv_emit(builder, TRV_OP_ATTENTION, &settings, inputs, count),
                       type->dtype);
}
