// Slicing early. With the whole result as a second output nothing can be narrowed, which makes the
// same graph its own oracle.
#include "passes/passes.h"
#include "support/graph.h"

typedef struct cut {
    int axis;
    int64_t start;
    int64_t limit;
} cut;

static trv_value *constant(test_graph *test, trv_type type) {
    return trv_constant(test->builder, test_random(test, type));
}

// A transformer's last feed-forward block, on [2, 7, 8].
static trv_value *last_layer(test_graph *test, bool has_symbols) {
    trv_builder *builder = test->builder;
    test->seed = 1;
    trv_tensor *tokens = test_random(test, TRV_TYPE(TRV_F32, 2, 7, 8));
    trv_type type = tokens->type;
    type.dims[1] = has_symbols ? trv_builder_symbol(builder) : 7;
    assert_ok(TRV_ARRAY_PUSH(&test->arena.allocator, &test->inputs, tokens));

    trv_value *x = trv_tanh(builder, trv_input(builder, NULL, type));
    trv_value *hidden = trv_layer_norm(builder, x, NULL, NULL, 1e-5);
    hidden =
        trv_gelu(builder, trv_matmul(builder, hidden, constant(test, TRV_TYPE(TRV_F32, 8, 20))));
    trv_value *weight = constant(test, TRV_TYPE(TRV_F32, 8, 20));
    return trv_add(builder, x,
                   trv_linear(builder, hidden, weight, constant(test, TRV_TYPE(TRV_F32, 8))));
}

static trv_value *take(test_graph *test, trv_value *x, cut part) {
    return trv_slice_axis(test->builder, x, part.axis, part.start, part.limit);
}

// The tokens that the first product takes after the pass.
static int64_t check_cuts(cut first, cut second, bool has_symbols) {
    test_graph *test = test_graph_start(1);
    trv_tensor *results[2][3];
    for (int with_whole = 0; with_whole < 2; with_whole++) {
        trv_value *y = last_layer(test, has_symbols);
        trv_value *outputs[] = {take(test, y, first), take(test, y, second), y};
        test_run_all(test, outputs, 2 + with_whole, results[with_whole]);
    }
    assert_same_bits(results[0][0], results[1][0]);
    assert_same_bits(results[0][1], results[1][1]);

    trv_value *y = last_layer(test, has_symbols);
    trv_output(test->builder, NULL, take(test, y, first));
    trv_output(test->builder, NULL, take(test, y, second));
    trv_function *after = NULL;
    assert_ok(trv_slice_early(test_finish(test), NULL, &after));

    int64_t tokens = 0;
    for (size_t i = 0; i < after->node_count; i++) {
        const trv_node *node = after->nodes[i];
        tokens += node->op == TRV_OP_DOT ? node->outputs->type.dims[1] : 0;
    }
    trv_function_release(after);
    test_graph_end(test);
    return tokens;
}

static void test_products_take_only_the_tokens_that_are_read(void **state) {
    (void)state;
    for (int has_symbols = 0; has_symbols < 2; has_symbols++) {
        assert_int_equal(check_cuts((cut){1, 0, 1}, (cut){1, 0, 1}, has_symbols), 1);
        assert_int_equal(check_cuts((cut){1, 2, 5}, (cut){1, 2, 5}, has_symbols), 3);
    }
}

static void test_different_slices_and_slices_of_features_stay(void **state) {
    (void)state;
    assert_int_equal(check_cuts((cut){1, 0, 1}, (cut){1, 1, 2}, false), 7);
    assert_int_equal(check_cuts((cut){1, 0, 1}, (cut){0, 0, 1}, false), 7);
    assert_int_equal(check_cuts((cut){2, 0, 1}, (cut){2, 0, 1}, false), 7);
}

static trv_status narrow(trv_runtime *runtime, void *context) {
    (void)context;
    trv_builder *builder = NULL;
    TRV_TRY(trv_builder_create(runtime, &builder));
    trv_value *x = trv_input(builder, NULL, TRV_TYPE(TRV_F32, 4, 4));
    trv_output(builder, NULL, trv_slice_axis(builder, trv_matmul(builder, x, x), 0, 0, 1));

    trv_function *functions[2] = {0};
    trv_status status = trv_builder_finish(builder, &functions[0]);
    status = status ? status : trv_slice_early(functions[0], NULL, &functions[1]);
    trv_function_release(functions[1]);
    trv_function_release(functions[0]);
    trv_builder_release(builder);
    return status;
}

static void test_each_allocation_may_fail(void **state) {
    (void)state;
    fail_each_allocation(narrow, NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_products_take_only_the_tokens_that_are_read),
        cmocka_unit_test(test_different_slices_and_slices_of_features_stay),
        cmocka_unit_test(test_each_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
