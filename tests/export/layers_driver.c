// Saves a module of the builder's layers as JSON, for test_coreml.py. Usage: layers_driver PATH
#include "support/graph.h"

static trv_value *weight(test_graph *test, trv_type type) {
    return trv_constant(test->builder, test_random(test, type));
}

// Four query heads on two KV heads.
static trv_value *attend(test_graph *test, trv_value *x, trv_value *mask) {
    trv_builder *builder = test->builder;
    trv_value *angles = weight(test, TRV_TYPE(TRV_F32, 10, 1));
    trv_value *cosines = trv_cos(builder, angles);
    x = trv_reshape(builder, x, TRV_INTS(10, 4, 4));
    x = trv_rope(builder, x, cosines, trv_sin(builder, angles), TRV_ROPE_HALVES);
    x = trv_transpose(builder, trv_reshape(builder, x, TRV_INTS(2, 5, 4, 4)), TRV_INTS(0, 2, 1, 3));

    trv_attention_options options;
    trv_attention_options_init(&options);
    options.causal = true;
    trv_value *keys = trv_slice_axis(builder, x, 1, 0, 2);
    x = trv_attention(builder, x, keys, trv_slice_axis(builder, x, 1, 2, 4), mask, &options);
    return trv_reshape(builder, trv_transpose(builder, x, TRV_INTS(0, 2, 1, 3)),
                       TRV_INTS(2, 5, 16));
}

int main(int count, char **arguments) {
    assert_int_equal(count, 2);
    test_graph *test = test_graph_start(1);
    trv_builder *builder = test->builder;
    trv_value *ids = trv_input(builder, "ids", TRV_TYPE(TRV_I32, 2, 5));
    trv_value *mask = trv_input(builder, "mask", TRV_TYPE(TRV_BOOL, 2, 1, 1, 5));
    trv_value *row = weight(test, TRV_TYPE(TRV_F32, 16));

    trv_value *x = trv_embedding(builder, weight(test, TRV_TYPE(TRV_F16, 12, 16)), ids);
    x = trv_add(builder, x, attend(test, trv_rms_norm(builder, x, row, 1e-6), mask));
    x = trv_linear(builder, trv_silu(builder, x), weight(test, TRV_TYPE(TRV_BF16, 16, 16)), row);
    x = trv_layer_norm(builder, trv_gelu(builder, x), row, NULL, 1e-5);
    x = trv_linear(builder, trv_gelu_tanh(builder, x), weight(test, TRV_TYPE(TRV_F32, 7, 16)),
                   NULL);
    x = trv_softplus(builder, trv_elu(builder, x, 0.5));
    x = trv_add(builder, trv_sinh(builder, trv_sigmoid(builder, x)),
                trv_cosh(builder, trv_tanh(builder, x)));
    trv_output(builder, "y", trv_softmax(builder, x, 1));

    trv_module *module = NULL;
    assert_ok(trv_module_from_function(test_finish(test), &module));
    assert_ok(trv_module_save(module, "json", arguments[1], NULL));
    trv_module_release(module);
    test_graph_end(test);
    return 0;
}
