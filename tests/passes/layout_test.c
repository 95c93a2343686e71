// Choosing layouts. A network whose kernels are inputs is left as it is, and so is the oracle.
#include <math.h>

#include "base/arithmetic.h"
#include "ir/ops/convolution.h"
#include "passes/passes.h"
#include "support/graph.h"

typedef struct network {
    test_graph *test;
    trv_builder *builder;
    bool has_constants;
    uint64_t seed;
} network;

static trv_value *weight(network *net, trv_ints dims, double scale) {
    trv_tensor *tensor = test_random(net->test, trv_type_of(TRV_F32, dims));
    for (size_t i = 0; i < trv_type_elements(&tensor->type); i++) {
        ((float *)tensor->data)[i] *= (float)scale;
    }
    return net->has_constants ? trv_constant(net->builder, tensor) : test_input(net->test, tensor);
}

static trv_value *convolve(network *net, trv_value *x, int64_t filters, int64_t taps,
                           int64_t groups) {
    int spatial = x->type.rank - 2;
    trv_ints dims = trv_ints_repeat(taps, x->type.rank);
    dims.values[0] = filters;
    dims.values[1] = x->type.dims[1] / groups;

    trv_convolution_options options;
    trv_convolution_options_init(&options);
    options.padding_low = options.padding_high = trv_ints_repeat(taps / 2, spatial);
    options.feature_groups = groups;
    trv_value *kernel = weight(net, dims, 1 / sqrt((double)dims.values[1] * pow(taps, spatial)));
    x = trv_convolution(net->builder, x, kernel, &options);

    dims = trv_ints_repeat(1, spatial + 1);
    dims.values[0] = filters;
    return trv_add(net->builder, x, weight(net, dims, 1));
}

static trv_value *upsample(network *net, trv_value *x) {
    trv_ints dims = trv_ints_repeat(random_between(&net->seed, 1, 4), x->type.rank);
    dims.values[0] = x->type.dims[1];
    dims.values[1] = 8;
    return trv_transposed_convolution(net->builder, x, weight(net, dims, 0.2),
                                      trv_ints_repeat(2, x->type.rank - 2), TRV_NO_INTS,
                                      TRV_NO_INTS, TRV_NO_INTS, 1);
}

static trv_value *add_layer(network *net, trv_value *x) {
    trv_builder *builder = net->builder;
    int rank = x->type.rank;
    int64_t features = x->type.dims[1];
    trv_ints ones = trv_ints_repeat(1, rank - 2);
    trv_ints margins = trv_ints_range(0, rank);
    margins.values[1] = 4;

    switch (random_between(&net->seed, 0, 10)) {
    case 0:
        return trv_add(builder, x, convolve(net, x, features, 3, 1));
    case 1:
        return trv_relu(builder, convolve(net, x, features, 3, features));
    case 2:
        return trv_gelu(builder, convolve(net, x, 4 * random_between(&net->seed, 2, 9), 1, 1));
    case 3:
        return convolve(net, x, 4 * random_between(&net->seed, 4, 7), 3, 4);
    case 4:
        return trv_max_pool(builder, x, trv_ints_repeat(3, rank - 2),
                            trv_ints_repeat(random_between(&net->seed, 1, 2), rank - 2), ones);
    case 5:
        return trv_average_pool(builder, x, trv_ints_repeat(2, rank - 2), ones, ones, false);
    case 6:
        return trv_concat(builder, (trv_value *[]){convolve(net, x, 4, 1, 1), x}, 2, 1);
    case 7:
        x = trv_pad(builder, x, trv_scalar(builder, TRV_F32, 0.5), margins, margins, TRV_NO_INTS);
        return trv_slice_axis(builder, x, -1, 2, 5);
    case 8:
        return trv_reverse(builder, x, TRV_INTS(random_between(&net->seed, 0, rank - 1)));
    case 9:
        return upsample(net, x);
    default:
        return trv_mul(
            builder, x,
            trv_sigmoid(builder, convolve(net, trv_mean(builder, x, trv_ints_range(2, rank), true),
                                          features, 1, 1)));
    }
}

static trv_tensor *run_network(test_graph *test, int round, bool has_constants) {
    network net = {test, test->builder, has_constants, (uint64_t)round << 32};
    test->seed = (uint64_t)round;
    trv_ints dims = TRV_INTS(random_between(&net.seed, 1, 2), 3);
    for (int axis = 0; axis <= round % 3; axis++) {
        trv_ints_push(&dims, random_between(&net.seed, 2, round % 3 == 2 ? 4 : 11));
    }

    trv_tensor *input = test_random(test, trv_type_of(TRV_F32, dims));
    trv_type type = input->type;
    for (int axis = 0; round % 2 && axis < type.rank; axis++) {
        type.dims[axis] = axis == 1 ? 3 : trv_builder_symbol(net.builder);
    }
    assert_ok(TRV_ARRAY_PUSH(&test->arena.allocator, &test->inputs, input));

    trv_value *x = convolve(&net, trv_input(net.builder, NULL, type), 8, 3, 1);
    for (int layer = 0; layer < 4; layer++) {
        x = add_layer(&net, x);
        assert_ok(trv_builder_status(net.builder));
    }
    return test_run(test, x);
}

static void test_random_networks_keep_their_results(void **state) {
    (void)state;
    for (int round = 0; round < (test_is_full() ? 3000 : 150); round++) {
        test_graph *plain = test_graph_start(1);
        test_graph *moved = test_graph_start(2);
        assert_tensors_near(run_network(moved, round, true), run_network(plain, round, false),
                            3e-5);
        test_graph_end(moved);
        test_graph_end(plain);
    }
}

static size_t transposes_after_pass(test_graph *test, trv_value *output) {
    trv_output(test->builder, NULL, output);
    trv_function *after = NULL;
    assert_ok(trv_choose_layouts(test_finish(test), NULL, &after));

    size_t count = 0;
    for (size_t i = 0; i < after->node_count; i++) {
        const trv_node *node = after->nodes[i];
        count += node->op == TRV_OP_TRANSPOSE && !trv_match_constant(node->inputs[0]);
    }
    trv_function_release(after);
    return count;
}

static void test_only_the_result_of_a_network_is_transposed(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    for (int round = 0; round < 40; round++) {
        network net = {test, test->builder, true, (uint64_t)round << 32};
        trv_value *x = trv_input(net.builder, NULL, TRV_TYPE(TRV_F32, 2, 3, 9, 9));
        x = convolve(&net, convolve(&net, x, 8, 3, 1), 8, 1, 1);
        for (int layer = 0; layer < 5; layer++) {
            x = add_layer(&net, x);
        }
        assert_int_equal(transposes_after_pass(test, x), 1);
    }
    test_graph_end(test);
}

static void test_a_lone_convolution_keeps_its_layout(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    network net = {test, test->builder, true};
    trv_value *x = trv_input(net.builder, NULL, TRV_TYPE(TRV_F32, 2, 3, 9, 9));
    assert_int_equal(transposes_after_pass(test, convolve(&net, x, 8, 3, 1)), 0);
    test_graph_end(test);
}

static trv_value *between_transposes(trv_builder *builder, trv_value *x, trv_ints back) {
    x = trv_transpose(builder, x, TRV_INTS(1, 2, 0));
    x = trv_mul(builder, trv_abs(builder, x), trv_iota(builder, TRV_TYPE(TRV_I32, 2), 0));
    return trv_transpose(builder, x, back);
}

static void test_transposes_cancel_across_elementwise_ops(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_type type = TRV_TYPE(TRV_I32, 2, 1, 3);
    trv_value *x = trv_input(test->builder, NULL, type);
    assert_int_equal(
        transposes_after_pass(test, between_transposes(test->builder, x, TRV_INTS(2, 0, 1))), 0);
    x = trv_input(test->builder, NULL, type);
    assert_int_equal(
        transposes_after_pass(test, between_transposes(test->builder, x, TRV_INTS(2, 1, 0))), 1);

    x = test_input(test, test_tensor(test, type, ELEMENTS(1, 2, 3, -4, 5, -6)));
    assert_elements(test_run(test, between_transposes(test->builder, x, TRV_INTS(2, 0, 1))), type,
                    ELEMENTS(0, 0, 0, 4, 5, 6));
    test_graph_end(test);
}

// A batch norm, a transposed layer, Winograd's algorithm and pooling, from recognition to a run.
static trv_status compile_and_run(trv_runtime *runtime, void *context) {
    trv_tensor *const *tensors = context;
    trv_builder *builder = NULL;
    TRV_TRY(trv_builder_create(runtime, &builder));
    trv_type type = tensors[0]->type;
    type.dims[2] = trv_builder_symbol(builder);
    trv_value *kernel = trv_full(builder, TRV_TYPE(TRV_F32, 32, 32, 3, 3), 0.5);
    trv_value *vector = trv_iota(builder, TRV_TYPE(TRV_F32, 32), 0);

    trv_value *x = trv_convolution(builder, trv_input(builder, NULL, type), kernel, NULL);
    x = trv_batch_norm(builder, x, vector, vector, vector, vector, 1);
    x = trv_max_pool(builder, x, TRV_INTS(4, 4), TRV_NO_INTS, TRV_NO_INTS);
    trv_output(builder, NULL,
               trv_transposed_convolution(builder, x, kernel, TRV_INTS(2, 2), TRV_NO_INTS,
                                          TRV_NO_INTS, TRV_NO_INTS, 1));

    trv_function *functions[2] = {0};
    trv_module *module = NULL;
    trv_session *session = NULL;
    trv_executable *executable = NULL;
    trv_tensor *result = NULL;
    trv_status status = trv_builder_finish(builder, &functions[0]);
    status = status ? status : trv_recognize(functions[0], NULL, &functions[1]);
    status = status ? status : trv_module_from_function(functions[1], &module);
    status = status ? status : trv_session_open(runtime, "cpu", &session);
    status = status ? status : trv_session_compile(session, module, NULL, &executable);
    status = status ? status : trv_executable_run(executable, tensors, 1, &result, 1, NULL);

    trv_tensor_release(result);
    trv_executable_release(executable);
    trv_session_release(session);
    trv_module_release(module);
    trv_function_release(functions[1]);
    trv_function_release(functions[0]);
    trv_builder_release(builder);
    return status;
}

static void test_each_allocation_may_fail(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_tensor *input = test_random(test, TRV_TYPE(TRV_F32, 1, 32, 14, 14));
    fail_each_allocation(compile_and_run, &input);
    test_graph_end(test);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_random_networks_keep_their_results),
        cmocka_unit_test(test_only_the_result_of_a_network_is_transposed),
        cmocka_unit_test(test_a_lone_convolution_keeps_its_layout),
        cmocka_unit_test(test_transposes_cancel_across_elementwise_ops),
        cmocka_unit_test(test_each_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
