// The ops on a paged KV cache: cache_write and paged_attention.
//
// Their decompositions clamp places that are out of range, since a device cannot report them.
#include <trivet/elementwise.h>
#include <trivet/indexing.h>
#include <trivet/ops.h>

#include "ir/ops/attention.h"
#include "ir/shape.h"

enum {
    GROUP = 32,      // The elements of a head that share a scale.
    MOST_INPUTS = 9, // Of cache_write on q8_0.
};

static int64_t count_groups(int64_t size) {
    return size / GROUP + (size % GROUP > 0);
}

size_t trv_kv_cache_types(trv_dtype dtype, int64_t pages, int64_t kv_heads, int64_t blocks,
                          int64_t key_size, int64_t value_size, trv_type out_types[4]) {
    if (!out_types || (dtype != TRV_F32 && dtype != TRV_F16 && dtype != TRV_Q8_0)) {
        return 0;
    }

    trv_dtype stored = dtype == TRV_Q8_0 ? TRV_I8 : dtype;
    out_types[0] = TRV_TYPE(stored, pages, kv_heads, blocks, key_size, TRV_KV_BLOCK);
    out_types[1] = TRV_TYPE(stored, pages, kv_heads, blocks, TRV_KV_BLOCK, value_size);
    if (dtype != TRV_Q8_0) {
        return 2;
    }

    out_types[2] = TRV_TYPE(TRV_F16, pages, kv_heads, blocks, count_groups(key_size), TRV_KV_BLOCK);
    out_types[3] =
        TRV_TYPE(TRV_F16, pages, kv_heads, blocks, count_groups(value_size), TRV_KV_BLOCK);
    return 4;
}

static trv_status check_cache(trv_value *const *tensors, size_t count) {
    static const char *const names[] = {"the cached keys", "the cached values", "the key scales",
                                        "the value scales"};
    const trv_type *keys = &tensors[0]->type;
    const trv_type *values = &tensors[1]->type;
    TRV_EXPECT(keys->rank == 5 && values->rank == 5, "expected a cache of tensors with 5 axes");
    TRV_EXPECT(keys->dims[3] > 0 && values->dims[4] > 0,
               "the cache's head sizes must be numbers above 0");

    trv_type expected[4];
    size_t expected_count =
        trv_kv_cache_types(keys->dtype == TRV_I8 ? TRV_Q8_0 : keys->dtype, keys->dims[0],
                           keys->dims[1], keys->dims[2], keys->dims[3], values->dims[4], expected);
    TRV_EXPECT(expected_count > 0, "expected a cache of f32, f16 or i8, found %s",
               trv_dtype_name(keys->dtype));
    TRV_EXPECT(count == expected_count, "expected %zu tensors in a cache of %s, found %zu",
               expected_count, trv_dtype_name(keys->dtype), count);

    for (size_t i = 0; i < count; i++) {
        TRV_TRY(trv_expect_type(&tensors[i]->type, &expected[i], names[i]));
    }
    return TRV_OK;
}

// The node's first operand has a row for each token.
static trv_status check_operands(const trv_node *node, size_t leading, const char *first) {
    trv_cache_operands operands = trv_cache_operands_of(node->inputs, node->input_count, leading);
    TRV_TRY(trv_expect_activation(trv_input_type(node, 0), 3, first));

    trv_type per_token = TRV_TYPE(TRV_I32, trv_input_type(node, 0)->dims[0]);
    const trv_type *table = &operands.places.page_table->type;
    TRV_TRY(trv_expect_type(&operands.places.positions->type, &per_token, "the positions"));
    TRV_TRY(trv_expect_type(&operands.places.sequences->type, &per_token, "the sequences"));
    TRV_EXPECT(table->dtype == TRV_I32 && table->rank == 2,
               "expected the page table to be i32 with 2 axes, found %s", TRV_SHOW_TYPE(table));
    return check_cache(node->inputs + leading + 3, operands.tensor_count);
}

trv_status trv_infer_cache_write(trv_node *node) {
    TRV_TRY(check_operands(node, 2, "the keys"));
    trv_cache_operands operands = trv_cache_operands_of(node->inputs, node->input_count, 2);
    TRV_EXPECT(node->output_count == operands.tensor_count,
               "expected a result for each tensor of the cache");

    const int64_t *dims = operands.cache.keys->type.dims;
    trv_type expected = TRV_TYPE(TRV_F32, trv_input_type(node, 0)->dims[0], dims[1], dims[3]);
    TRV_TRY(trv_expect_type(trv_input_type(node, 0), &expected, "the keys"));
    expected.dims[2] = operands.cache.values->type.dims[4];
    TRV_TRY(trv_expect_type(trv_input_type(node, 1), &expected, "the values"));

    for (size_t i = 0; i < node->output_count; i++) {
        node->outputs[i].type = *trv_input_type(node, node->input_count - node->output_count + i);
    }
    return TRV_OK;
}

trv_status trv_infer_paged_attention(trv_node *node) {
    const trv_attention_attributes *settings = node->attributes;
    TRV_TRY(check_operands(node, 1, "the queries"));
    trv_kv_cache cache = trv_cache_operands_of(node->inputs, node->input_count, 1).cache;

    const trv_type *queries = trv_input_type(node, 0);
    trv_type type = TRV_TYPE(TRV_F32, queries->dims[0], queries->dims[1], cache.keys->type.dims[3]);
    TRV_TRY(trv_expect_type(queries, &type, "the queries"));
    TRV_TRY(trv_expect_attention(settings, queries->dims[1], cache.keys->type.dims[1]));
    TRV_EXPECT(settings->causal, "paged attention is always causal");

    type.dims[2] = cache.values->type.dims[4];
    node->outputs[0].type = type;
    return TRV_OK;
}

static trv_value *i32(trv_builder *builder, int64_t value) {
    return trv_integer(builder, TRV_I32, value);
}

static trv_value *blocks_per_page(trv_builder *builder, trv_kv_cache cache) {
    int64_t blocks = trv_value_type(cache.keys)->dims[2];
    return trv_convert(builder, trv_dim_to_value(builder, blocks), TRV_I32);
}

// Vectors as the columns of a matrix.
static trv_value *stack(trv_builder *builder, trv_value **vectors, size_t count) {
    for (size_t i = 0; i < count; i++) {
        vectors[i] = trv_expand_dims(builder, vectors[i], 1);
    }
    return trv_concat(builder, vectors, count, 1);
}

// i32[tokens, 3]: a page, a block and a place in it. Padding has page -1, which scatter drops.
static trv_value *locate_tokens(trv_builder *builder, const trv_cache_operands *operands) {
    trv_token_places places = operands->places;
    trv_value *blocks = blocks_per_page(builder, operands->cache);
    trv_value *block = trv_div(builder, places.positions, i32(builder, TRV_KV_BLOCK));

    trv_value *cell[] = {places.sequences, trv_div(builder, block, blocks)};
    trv_gather_axes one_cell = {.collapsed_slice_dims = TRV_INTS(0, 1),
                                .start_index_map = TRV_INTS(0, 1),
                                .index_vector_dim = 1,
                                .slice_sizes = TRV_INTS(1, 1)};
    trv_value *page = trv_gather(builder, places.page_table, stack(builder, cell, 2), one_cell);
    trv_value *is_padding = trv_less(builder, places.sequences, i32(builder, 0));

    trv_value *place[] = {trv_select(builder, is_padding, i32(builder, -1), page),
                          trv_rem(builder, block, blocks),
                          trv_rem(builder, places.positions, i32(builder, TRV_KV_BLOCK))};
    return stack(builder, place, 3);
}

// `heads` is [tokens, kv_heads, size], and positions run along `position_axis` of the tensor.
static trv_value *store_heads(trv_builder *builder, trv_value *tensor, trv_value *places,
                              trv_value *heads, int position_axis) {
    trv_scatter_axes axes = {.update_window_dims = TRV_INTS(1, 2),
                             .inserted_window_dims = TRV_INTS(0, 2, position_axis),
                             .scatter_dims_to_operand_dims = TRV_INTS(0, 2, position_axis),
                             .index_vector_dim = 1};
    trv_value *stored = trv_convert(builder, heads, trv_value_type(tensor)->dtype);
    return trv_scatter(builder, tensor, places, stored, axes);
}

// Each element's scale as f32, with the groups along `axis` becoming `size` elements.
static trv_value *spread_scales(trv_builder *builder, trv_value *scales, int axis, int64_t size) {
    trv_value *elements = trv_iota(builder, TRV_TYPE(TRV_I32, size), 0);
    trv_value *groups = trv_div(builder, elements, i32(builder, GROUP));
    return trv_convert(builder, trv_take(builder, scales, groups, axis), TRV_F32);
}

// Gives the steps, still as f32.
static trv_value *quantize(trv_builder *builder, trv_value *heads, int64_t size,
                           trv_value **out_scales) {
    const int64_t *dims = trv_value_type(heads)->dims;
    int64_t groups = count_groups(size);
    trv_value *padded = trv_pad(builder, heads, trv_scalar(builder, TRV_F32, 0), TRV_INTS(0, 0, 0),
                                TRV_INTS(0, 0, groups * GROUP - size), TRV_NO_INTS);
    trv_value *grouped = trv_reshape(builder, padded, TRV_INTS(dims[0], dims[1], groups, GROUP));

    trv_value *limit = trv_scalar(builder, TRV_F32, INT8_MAX);
    trv_value *largest =
        trv_reduce(builder, TRV_REDUCE_MAX, trv_abs(builder, grouped), TRV_INTS(3), false);
    *out_scales = trv_convert(builder, trv_div(builder, largest, limit), TRV_F16);

    trv_value *steps = trv_div(builder, heads, spread_scales(builder, *out_scales, 2, size));
    steps = trv_min(builder, trv_round_even(builder, steps), limit);
    return trv_max(builder, steps, trv_neg(builder, limit));
}

void trv_decompose_cache_write(trv_builder *builder, const trv_operation *operation,
                               trv_value **out_outputs) {
    trv_cache_operands operands =
        trv_cache_operands_of(operation->inputs, operation->input_count, 2);
    trv_value *const *tensors = operation->inputs + operation->input_count - operands.tensor_count;
    trv_value *places = locate_tokens(builder, &operands);

    for (int side = 0; side < 2; side++) {
        trv_value *heads = operation->inputs[side];
        if (operands.tensor_count == 4) {
            trv_value *scales = NULL;
            heads =
                quantize(builder, heads, trv_value_type(tensors[side])->dims[3 + side], &scales);
            out_outputs[2 + side] = store_heads(builder, tensors[2 + side], places, scales, 4);
        }
        out_outputs[side] = store_heads(builder, tensors[side], places, heads, 4 - side);
    }
}

// The table's axes replace that of the pages. A single page is not copied.
static trv_value *take_pages(trv_builder *builder, trv_value *tensor, trv_value *table) {
    const int64_t *dims = trv_value_type(table)->dims;
    if (trv_value_type(tensor)->dims[0] == 1 && dims[0] == 1 && dims[1] == 1) {
        return trv_expand_dims(builder, tensor, 0);
    }
    return trv_take(builder, tensor, table, 0);
}

// f32[sequences, pages, kv_heads, blocks, ...], with a block's two axes as they are stored.
static trv_value *read_pages(trv_builder *builder, trv_value *tensor, trv_value *scales,
                             trv_value *table, bool is_keys) {
    trv_value *read = trv_convert(builder, take_pages(builder, tensor, table), TRV_F32);
    if (!scales) {
        return read;
    }

    int64_t size = trv_value_type(tensor)->dims[is_keys ? 3 : 4];
    trv_value *factors = spread_scales(builder, take_pages(builder, scales, table), 4, size);
    return trv_mul(builder, read,
                   is_keys ? factors : trv_transpose(builder, factors, TRV_INTS(0, 1, 2, 3, 5, 4)));
}

// bool[tokens, sequences, pages, blocks, 64]
static trv_value *find_seen(trv_builder *builder, const trv_attention_attributes *settings,
                            const trv_cache_operands *operands) {
    trv_token_places places = operands->places;
    const int64_t *table = trv_value_type(places.page_table)->dims;
    int64_t blocks = trv_value_type(operands->cache.keys)->dims[2];
    trv_type slots = TRV_TYPE(TRV_I32, table[0], table[1], blocks, TRV_KV_BLOCK);

    trv_value *position =
        trv_mul(builder, trv_iota(builder, slots, 1), blocks_per_page(builder, operands->cache));
    position = trv_add(builder, position, trv_iota(builder, slots, 2));
    position = trv_mul(builder, position, i32(builder, TRV_KV_BLOCK));
    position = trv_add(builder, position, trv_iota(builder, slots, 3));

    trv_ints per_token = TRV_INTS(trv_value_type(places.positions)->dims[0], 1, 1, 1, 1);
    trv_value *is_own = trv_equal(builder, trv_reshape(builder, places.sequences, per_token),
                                  trv_iota(builder, slots, 0));
    trv_value *query_position = trv_reshape(builder, places.positions, per_token);
    return trv_and(builder, is_own,
                   trv_attention_sees(builder, settings, query_position, position));
}

// Every query meets every page of the table, which wastes nothing when there is one sequence. The
// scores are [kv_heads, tokens, group, sequences, pages, blocks, 64].
void trv_decompose_paged_attention(trv_builder *builder, const trv_operation *operation,
                                   trv_value **out_outputs) {
    const trv_attention_attributes *settings = operation->attributes;
    trv_cache_operands operands =
        trv_cache_operands_of(operation->inputs, operation->input_count, 1);
    trv_kv_cache cache = operands.cache;
    trv_value *table = operands.places.page_table;
    const int64_t *dims = trv_value_type(operation->inputs[0])->dims;
    const int64_t *stored = trv_value_type(cache.values)->dims;

    trv_ints grouped = TRV_INTS(dims[0], stored[1], trv_head_group(dims[1], stored[1]), dims[2]);
    trv_value *products =
        trv_dot(builder, trv_reshape(builder, operation->inputs[0], grouped),
                read_pages(builder, cache.keys, cache.key_scales, table, true),
                (trv_dot_axes){TRV_INTS(1), TRV_INTS(2), TRV_INTS(3), TRV_INTS(4)}, TRV_F32);
    trv_value *seen = find_seen(builder, settings, &operands);
    trv_value *weights =
        trv_attention_weights(builder, trv_attention_scores(builder, settings, products, dims[2]),
                              trv_expand_dims(builder, seen, 1), TRV_INTS(3, 4, 5, 6));

    // A weight of 0 would not hide a stale NaN.
    trv_value *is_used = trv_reduce(builder, TRV_REDUCE_OR, seen, TRV_INTS(0), false);
    trv_value *values =
        trv_select(builder, trv_expand_dims(builder, trv_expand_dims(builder, is_used, 2), 5),
                   read_pages(builder, cache.values, cache.value_scales, table, false),
                   trv_scalar(builder, TRV_F32, 0));

    trv_dot_axes positions = {TRV_INTS(0), TRV_INTS(2), TRV_INTS(3, 4, 5, 6), TRV_INTS(0, 1, 3, 4)};
    trv_value *mixed = trv_dot(builder, weights, values, positions, TRV_F32);
    out_outputs[0] = trv_reshape(builder, trv_transpose(builder, mixed, TRV_INTS(1, 0, 2, 3)),
                                 TRV_INTS(dims[0], dims[1], stored[4]));
}

// Appends the places and the cache to the `count` operands so far, and gives the new count.
static size_t list_operands(trv_value **inputs, size_t count, trv_token_places places,
                            trv_kv_cache cache) {
    inputs[count++] = places.positions;
    inputs[count++] = places.sequences;
    inputs[count++] = places.page_table;
    inputs[count++] = cache.keys;
    inputs[count++] = cache.values;
    if (cache.key_scales || cache.value_scales) {
        inputs[count++] = cache.key_scales;
        inputs[count++] = cache.value_scales;
    }
    return count;
}

trv_kv_cache trv_kv_cache_write(trv_builder *builder, trv_kv_cache cache, trv_value *keys,
                                trv_value *values, trv_token_places places) {
    trv_value *inputs[MOST_INPUTS] = {trv_widen_activation(builder, keys)};
    inputs[1] = trv_widen_activation(builder, values);
    size_t count = list_operands(inputs, 2, places, cache);

    trv_value *outputs[4] = {NULL};
    trv_emit_operation(builder, &(trv_operation){TRV_OP_CACHE_WRITE, NULL, inputs, count}, outputs,
                       trv_cache_operands_of(inputs, count, 2).tensor_count);
    return (trv_kv_cache){outputs[0], outputs[1], outputs[2], outputs[3]};
}

trv_value *trv_paged_attention(trv_builder *builder, trv_value *queries, trv_kv_cache cache,
                               trv_token_places places, const trv_attention_options *options) {
    trv_attention_attributes settings;
    if (!trv_read_attention_options(builder, options, &settings)) {
        return NULL;
    }
    settings.causal = true;

    trv_value *inputs[MOST_INPUTS] = {trv_widen_activation(builder, queries)};
    size_t count = list_operands(inputs, 1, places, cache);
    trv_value *mixed = trv_emit(builder, TRV_OP_PAGED_ATTENTION, &settings, inputs, count);
    return trv_convert(builder, mixed, trv_value_type(queries)->dtype);
}
