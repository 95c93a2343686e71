// Attention within each of the sequences that lie end to end.
#include <trivet/elementwise.h>
#include <trivet/indexing.h>
#include <trivet/reduction.h>

#include "ir/ops/attention.h"
#include "ir/shape.h"

enum {
    QUERIES,
    KEYS,
    VALUES,
    SEQUENCES,
    BIAS,
};

trv_status trv_infer_ragged_attention(trv_node *node) {
    const trv_type *queries = trv_input_type(node, QUERIES);
    const trv_type *keys = trv_input_type(node, KEYS);
    const trv_type *values = trv_input_type(node, VALUES);
    TRV_TRY(trv_expect_activation(queries, 3, "the queries"));
    TRV_TRY(trv_expect_activation(keys, 3, "the keys"));
    TRV_TRY(trv_expect_activation(values, 3, "the values"));
    TRV_TRY(trv_expect_attention(node->attributes, queries->dims[1], keys->dims[1]));

    const int64_t *dims = queries->dims;
    trv_type expected = TRV_TYPE(TRV_F32, dims[0], keys->dims[1], dims[2]);
    TRV_TRY(trv_expect_type(keys, &expected, "the keys"));
    expected.dims[2] = values->dims[2];
    TRV_TRY(trv_expect_type(values, &expected, "the values"));
    expected = TRV_TYPE(TRV_I32, dims[0]);
    TRV_TRY(trv_expect_type(trv_input_type(node, SEQUENCES), &expected, "the sequences"));

    if (node->input_count > BIAS) {
        const trv_type *bias = trv_input_type(node, BIAS);
        TRV_TRY(trv_expect_activation(bias, 2, "the bias"));
        TRV_EXPECT(trv_dims_agree(bias->dims[0], dims[1]) && bias->dims[1] % 2 == 1,
                   "expected a bias with a row of odd length for each head, found %s",
                   TRV_SHOW_TYPE(bias));
    }

    node->outputs[0].type = TRV_TYPE(TRV_F32, dims[0], dims[1], values->dims[2]);
    return TRV_OK;
}

// bool[tokens, tokens]. A number may come again in a later run, so the runs are counted.
static trv_value *share_sequence(trv_builder *builder, trv_value *sequences, trv_value *places) {
    trv_value *before = trv_sub(builder, places, trv_integer(builder, TRV_I32, 1));
    trv_value *starts = trv_not_equal(builder, sequences, trv_take(builder, sequences, before, 0));
    trv_value *runs =
        trv_cumulative(builder, TRV_REDUCE_SUM, trv_convert(builder, starts, TRV_I32), 0, false);

    trv_value *is_real = trv_less_equal(builder, trv_integer(builder, TRV_I32, 0), sequences);
    return trv_and(builder, trv_equal(builder, trv_expand_dims(builder, runs, 1), runs), is_real);
}

// Dense attention on one long sequence, with a mask between the parts.
void trv_decompose_ragged_attention(trv_builder *builder, const trv_operation *operation,
                                    trv_value **out_outputs) {
    trv_value *const *inputs = operation->inputs;
    const int64_t *dims = trv_value_type(inputs[QUERIES])->dims;
    trv_value *places = trv_iota(builder, TRV_TYPE(TRV_I32, dims[0]), 0);
    trv_value *mask = share_sequence(builder, inputs[SEQUENCES], places);

    if (operation->input_count > BIAS) {
        int64_t reach = trv_value_type(inputs[BIAS])->dims[1] / 2;
        trv_value *distances = trv_sub(builder, places, trv_expand_dims(builder, places, 1));
        trv_value *columns = trv_add(builder, distances, trv_integer(builder, TRV_I32, reach));
        trv_value *bias = trv_take(builder, inputs[BIAS], columns, 1);
        mask = trv_select(builder, mask, bias, trv_scalar(builder, TRV_F32, -INFINITY));
    }

    trv_value *dense[4];
    for (size_t i = QUERIES; i <= VALUES; i++) {
        dense[i] =
            trv_expand_dims(builder, trv_transpose(builder, inputs[i], TRV_INTS(1, 0, 2)), 0);
    }
    dense[3] = trv_broadcast_to(builder, mask, TRV_INTS(1, dims[1], dims[0], dims[0]));

    trv_value *mixed = trv_emit(builder, TRV_OP_ATTENTION, operation->attributes, dense, 4);
    int64_t size = trv_value_type(inputs[VALUES])->dims[2];
    mixed = trv_reshape(builder, mixed, TRV_INTS(dims[1], dims[0], size));
    out_outputs[0] = trv_transpose(builder, mixed, TRV_INTS(1, 0, 2));
}

trv_value *trv_ragged_attention(trv_builder *builder, trv_value *queries, trv_value *keys,
                                trv_value *values, trv_value *sequences, trv_value *bias,
                                const trv_attention_options *options) {
    trv_attention_attributes settings;
    if (!trv_read_attention_options(builder, options, &settings)) {
        return NULL;
    }

    trv_value *inputs[] = {queries, keys, values, sequences, bias};
    size_t count = bias ? BIAS + 1 : BIAS;
    for (size_t i = 0; i < count; i++) {
        inputs[i] = trv_widen_activation(builder, inputs[i]);
    }
    trv_value *mixed = trv_emit(builder, TRV_OP_RAGGED_ATTENTION, &settings, inputs, count);
    return trv_convert(builder, mixed, trv_value_type(queries)->dtype);
}
