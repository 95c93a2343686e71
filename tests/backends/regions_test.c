// Scatter, sorts, windows and factorizations as the builder offers them. JAX is their oracle in
// tests/import; these are the forms that it cannot express.
#include <math.h>

#include "passes/passes.h"
#include "support/graph.h"

static const trv_scatter_axes into_rows = {
    {1, {1}}, {1, {0}}, .scatter_dims_to_operand_dims = {1, {0}}, .index_vector_dim = 1};

static void many_updates_of_one_row_all_count(void **state) {
    (void)state;
    test_graph *test = test_graph_start(4);
    trv_builder *builder = test->builder;
    trv_value *x = test_input(test, test_tensor(test, TRV_TYPE(TRV_F32, 2, 1), ELEMENTS(0, 0)));
    trv_value *sums =
        trv_scatter_reduce(builder, TRV_REDUCE_SUM, trv_broadcast_to(builder, x, TRV_INTS(2, 32)),
                           trv_full(builder, TRV_TYPE(TRV_I32, 20000), 1),
                           trv_full(builder, TRV_TYPE(TRV_F32, 20000, 32), 1), into_rows);
    trv_tensor *result = test_run(test, sums);
    for (size_t i = 0; i < 64; i++) {
        assert_near(element_of(result, i), i < 32 ? 0 : 20000, 0);
    }
    test_graph_end(test);
}

// Keeps the greater key at each place, with its payload.
static void a_region_scatters_several_values_together(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_builder *builder = test->builder;
    trv_builder *region = trv_region(builder);
    trv_value *scalars[4];
    for (size_t i = 0; i < 4; i++) {
        scalars[i] = trv_input(region, NULL, TRV_SCALAR(i % 2 == 0 ? TRV_F16 : TRV_I64));
    }
    trv_value *wins = trv_greater(region, scalars[2], scalars[0]);
    trv_output(region, NULL, trv_select(region, wins, scalars[2], scalars[0]));
    trv_output(region, NULL, trv_select(region, wins, scalars[3], scalars[1]));

    trv_value *values[] = {trv_full(builder, TRV_TYPE(TRV_F16, 2, 2), 0),
                           trv_full(builder, TRV_TYPE(TRV_I64, 2, 2), -1)};
    trv_value *rows = test_input(test, test_tensor(test, TRV_TYPE(TRV_U8, 3), ELEMENTS(1, 1, 0)));
    trv_value *keys =
        test_input(test, test_tensor(test, TRV_TYPE(TRV_F16, 3, 2), ELEMENTS(5, 1, 2, 3, -4, 6)));
    trv_value *updates[] = {keys, trv_iota(builder, TRV_TYPE(TRV_I64, 3, 2), 0)};
    trv_scatter_with(builder, region, values, rows, updates, 2, into_rows, values);
    assert_elements(test_run(test, values[1]), TRV_TYPE(TRV_I64, 2, 2), ELEMENTS(-1, 2, 0, 1));
    test_graph_end(test);
}

// Euclid's algorithm, whose loop keeps the region from running on lanes.
static void a_reducer_may_hold_a_loop(void **state) {
    (void)state;
    test_graph *test = test_graph_start(2);
    trv_builder *region = trv_region(test->builder);
    trv_builder *loop[] = {trv_region(region), trv_region(region), region};
    trv_value *pairs[3][2];
    for (size_t i = 0; i < 6; i++) {
        pairs[i / 2][i % 2] = trv_input(loop[i / 2], NULL, TRV_SCALAR(TRV_I32));
    }
    trv_output(loop[0], NULL, trv_convert(loop[0], pairs[0][1], TRV_BOOL));
    trv_output(loop[1], NULL, pairs[1][1]);
    trv_output(loop[1], NULL, trv_rem(loop[1], pairs[1][0], pairs[1][1]));
    trv_while(region, loop[0], loop[1], pairs[2], 2, pairs[2]);
    trv_output(region, NULL, pairs[2][0]);

    trv_value *x = test_input(
        test, test_tensor(test, TRV_TYPE(TRV_I32, 2, 3), ELEMENTS(12, 18, 30, 35, 14, 49)));
    trv_value *zero = trv_integer(test->builder, TRV_I32, 0);
    trv_reduce_with(test->builder, region, &x, &zero, 1, TRV_INTS(-1), &x);
    assert_elements(test_run(test, x), TRV_TYPE(TRV_I32, 2), ELEMENTS(6, 7));
    test_graph_end(test);
}

static void running_totals_and_pools_ignore_their_padding(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_builder *builder = test->builder;
    trv_value *x =
        test_input(test, test_tensor(test, TRV_TYPE(TRV_F32, 4), ELEMENTS(-3, -1, -4, -2)));
    trv_window window = {TRV_INTS(2), TRV_INTS(2), TRV_INTS(1), TRV_INTS(1)};
    trv_value *outputs[] = {trv_cumulative(builder, TRV_REDUCE_PRODUCT, x, 0, true),
                            trv_reduce_window(builder, TRV_REDUCE_MAX, x, window)};
    trv_tensor *results[2];
    test_run_all(test, outputs, 2, results);
    assert_elements(results[0], TRV_TYPE(TRV_F32, 4), ELEMENTS(24, -8, 8, -2));
    assert_elements(results[1], TRV_TYPE(TRV_F32, 3), ELEMENTS(-3, -1, -2));
    test_graph_end(test);
}

// The distance between the two windows is 2^63 elements.
static void a_pools_windows_may_be_any_distance_apart(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_builder *builder = test->builder;
    trv_value *x = test_input(test, test_tensor(test, TRV_SCALAR(TRV_F32), ELEMENTS(2)));
    x = trv_broadcast_to(builder, x, TRV_INTS(1, 2, 1 << 15));
    trv_window window = {TRV_INTS(1, 1, 1), TRV_INTS(1, INT64_C(1) << 48, 1), TRV_INTS(0, 0, 0),
                         TRV_INTS(0, INT64_C(1) << 48, 0)};
    x = trv_reduce_window(builder, TRV_REDUCE_SUM, x, window);
    assert_elements(test_run(test, trv_reduce(builder, TRV_REDUCE_SUM, x, TRV_INTS(0, 2), false)),
                    TRV_TYPE(TRV_F32, 2), ELEMENTS(1 << 16, 0));
    test_graph_end(test);
}

enum {
    ORDER_OUTPUTS = 6
};

static void add_orders(trv_builder *builder, trv_value *x, trv_value *y) {
    trv_value *outputs[ORDER_OUTPUTS] = {x, y};
    trv_sort(builder, outputs, 2, 1, 0, true, outputs);
    trv_top_k(builder, trv_transpose(builder, x, TRV_INTS(1, 0)), 3, &outputs[2], &outputs[3]);
    outputs[4] = trv_argmax(builder, x, 0, TRV_I32);
    outputs[5] = trv_argmin(builder, x, 1, TRV_U8);
    for (size_t i = 0; i < ORDER_OUTPUTS; i++) {
        trv_output(builder, NULL, outputs[i]);
    }
}

static bool takes_primitives(const void *context, const trv_node *node) {
    (void)context;
    return !trv_ops[node->op].decompose;
}

// The kernels sort by radix, and the decompositions by a network.
static void orders_agree_with_their_decompositions(void **state) {
    (void)state;
    for (trv_dtype dtype = TRV_BOOL; dtype <= TRV_F64; dtype++) {
        test_graph *test = test_graph_start(3);
        int64_t length = dtype % 2 == 0 ? 37 : 1100;
        trv_tensor *inputs[] = {test_random(test, TRV_TYPE(dtype, length, 5)),
                                test_random(test, TRV_TYPE(TRV_F32, length, 5))};
        trv_element_set_f64(dtype, trv_tensor_data(inputs[0]), 11, NAN);
        trv_value *x = test_input(test, inputs[0]);
        add_orders(test->builder, x, test_input(test, inputs[1]));

        trv_function *functions[2] = {test_finish(test)};
        trv_tensor *results[2][ORDER_OUTPUTS] = {{NULL}};
        assert_ok(
            trv_decompose(functions[0], &(trv_capabilities){takes_primitives}, &functions[1]));
        for (size_t i = 0; i < 2; i++) {
            assert_ok(trv_executable_run(test_compile_function(test, functions[i]), inputs, 2,
                                         results[i], ORDER_OUTPUTS, NULL));
        }
        for (size_t i = 0; i < ORDER_OUTPUTS; i++) {
            assert_same_bits(test_adopt(test, results[0][i]), test_adopt(test, results[1][i]));
        }
        trv_function_release(functions[1]);
        test_graph_end(test);
    }
}

static void a_warm_run_allocates_nothing(void **state) {
    (void)state;
    test_graph *test = test_graph_start(2);
    trv_builder *builder = test->builder;
    trv_tensor *input = test_random(test, TRV_TYPE(TRV_F32, 64, 64));
    trv_value *x = test_input(test, input);
    for (int layer = 0; layer < 3; layer++) {
        trv_value *weight = trv_constant(builder, test_random(test, TRV_TYPE(TRV_F32, 64, 64)));
        x = trv_tanh(builder, trv_matmul(builder, x, weight));
    }
    trv_value *rows = trv_argmax(builder, x, 1, TRV_I32);
    x = trv_scatter(builder, x, rows, trv_take(builder, x, rows, 1), into_rows);
    x = trv_triangular_solve(builder, trv_cholesky(builder, x),
                             trv_cumulative(builder, TRV_REDUCE_SUM, x, 0, false), true, true);
    trv_lu(builder, x, &x, NULL);
    add_orders(builder, x, x);

    trv_executable *executable = test_compile(test);
    trv_tensor *outputs[ORDER_OUTPUTS] = {NULL};
    assert_ok(trv_executable_run(executable, &input, 1, outputs, ORDER_OUTPUTS, NULL));
    size_t made = test->watched.made;
    assert_ok(trv_executable_run(executable, &input, 1, outputs, ORDER_OUTPUTS, NULL));
    assert_int_equal(test->watched.made, made);
    for (size_t i = 0; i < ORDER_OUTPUTS; i++) {
        trv_tensor_release(outputs[i]);
    }
    test_graph_end(test);
}

static void wrong_operands_are_named(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_builder *builder = test->builder;
    trv_value *x = trv_input(builder, NULL, TRV_TYPE(TRV_F32, 2, 3));
    trv_value *rows = trv_input(builder, NULL, TRV_TYPE(TRV_I32, 3));

    trv_scatter(builder, x, rows, x, into_rows);
    assert_fails(trv_builder_status(builder), TRV_INVALID_ARGUMENT,
                 "axis 0 of the updates differs");
    trv_top_k(builder, x, 4, NULL, NULL);
    assert_fails(trv_builder_status(builder), TRV_INVALID_ARGUMENT, "k is 4");
    trv_cholesky(builder, x);
    assert_fails(trv_builder_status(builder), TRV_INVALID_ARGUMENT, "expected a square matrix");
    trv_reduce_window(builder, TRV_REDUCE_XOR, x, (trv_window){TRV_INTS(1, 1)});
    assert_fails(trv_builder_status(builder), TRV_INVALID_ARGUMENT, "xor does not take f32");
    trv_reduce_window(builder, TRV_REDUCE_SUM, x, (trv_window){TRV_INTS(1, 0)});
    assert_fails(trv_builder_status(builder), TRV_INVALID_ARGUMENT,
                 "along axis 1 must be positive");
    trv_sort_with(builder, trv_region(builder), &x, 1, 0, &rows);
    assert_fails(trv_builder_status(builder), TRV_INVALID_ARGUMENT, "the comparator");
    test_graph_end(test);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(many_updates_of_one_row_all_count),
        cmocka_unit_test(a_region_scatters_several_values_together),
        cmocka_unit_test(a_reducer_may_hold_a_loop),
        cmocka_unit_test(running_totals_and_pools_ignore_their_padding),
        cmocka_unit_test(a_pools_windows_may_be_any_distance_apart),
        cmocka_unit_test(orders_agree_with_their_decompositions),
        cmocka_unit_test(a_warm_run_allocates_nothing),
        cmocka_unit_test(wrong_operands_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
