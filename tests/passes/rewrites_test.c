// The rewrites that a back end may ask for: each keeps the results, and leaves none of its pattern.
#include "passes/passes.h"
#include "support/mixed_graph.h"

static void release_function(void *function) {
    trv_function_release(function);
}

static void run(test_graph *test, trv_function *function, trv_tensor **out_results) {
    assert_ok(trv_executable_run(test_compile_function(test, function), test->inputs.items,
                                 function->input_count, out_results, function->output_count, NULL));
    for (size_t i = 0; i < function->output_count; i++) {
        test_adopt(test, out_results[i]);
    }
}

// Gives the rewritten function.
static trv_function *check_pass(test_graph *test, trv_function *before, trv_pass pass,
                                double tolerance) {
    trv_function *after = NULL;
    assert_ok(pass.transform(before, (void *)pass.context, &after));
    assert_ok(trv_arena_adopt(&test->arena, release_function, after));

    size_t count = before->output_count;
    trv_tensor **results = trv_allocate(&test->arena.allocator, 2 * count, sizeof *results);
    run(test, before, results);
    run(test, after, results + count);
    for (size_t i = 0; i < count; i++) {
        if (results[i]->type.dtype == TRV_F32) {
            assert_tensors_near(results[count + i], results[i], tolerance);
        } else {
            assert_same_bits(results[count + i], results[i]);
        }
    }
    return after;
}

// The nodes of `op` whose first operand comes from a `source`, or from anything for TRV_OP_COUNT.
static size_t count_pattern(const trv_function *function, trv_op op, trv_op source) {
    size_t count = 0;
    for (size_t i = 0; i < function->node_count; i++) {
        const trv_node *node = function->nodes[i];
        count += node->op == op && (source == TRV_OP_COUNT || trv_match(node->inputs[0], source));
    }
    return count;
}

// The permutation with that number, in the factorial number system.
static trv_ints permutation(int rank, int number) {
    trv_ints order = trv_ints_range(0, rank);
    for (int i = 0; i < rank; i++) {
        int other = i + number % (rank - i);
        int64_t chosen = order.values[other];
        order.values[other] = order.values[i];
        order.values[i] = chosen;
        number /= rank - i;
    }
    return order;
}

static void check_permutation(int rank, int number) {
    test_graph *test = test_graph_start(1);
    trv_builder *builder = test->builder;
    trv_type type = trv_type_of(TRV_I32, trv_ints_range(2, 2 + rank));
    trv_value *x = trv_convert(builder, test_input(test, test_random(test, type)), TRV_F32);
    x = trv_transpose(builder, x, permutation(rank, number));

    for (int set = 0; set < 1 << rank; set++) {
        trv_ints axes = {0};
        for (int axis = 0; axis < rank; axis++) {
            if (set >> axis & 1) {
                trv_ints_push(&axes, axis);
            }
        }

        trv_value *sums = trv_reduce(builder, TRV_REDUCE_SUM, x, axes, false);
        trv_output(builder, NULL, sums);
        trv_output(builder, NULL, trv_reduce(builder, TRV_REDUCE_SUM, x, axes, true));
        if (axes.count < rank) {
            trv_output(builder, NULL, trv_reduce(builder, TRV_REDUCE_MAX, sums, TRV_INTS(0), true));
        }
    }

    trv_function *before = test_finish(test);
    trv_function *after = check_pass(test, before, (trv_pass){trv_reduce_before_transpose}, 0);
    assert_true(number == 0 || count_pattern(before, TRV_OP_REDUCE, TRV_OP_TRANSPOSE) > 0);
    assert_int_equal(count_pattern(after, TRV_OP_REDUCE, TRV_OP_TRANSPOSE), 0);
    test_graph_end(test);
}

static void no_reduce_is_fed_by_a_transpose(void **state) {
    (void)state;
    for (int rank = 1, orders = 1; rank <= 4; rank++, orders *= rank) {
        for (int number = 0; number < orders; number++) {
            check_permutation(rank, number);
        }
    }
}

static trv_value *weights(test_graph *test, trv_type type) {
    return trv_constant(test->builder, test_random(test, type));
}

static void batch_norm_after_a_convolution_multiplies(void **state) {
    (void)state;
    for (int variant = 0; variant < 4; variant++) {
        bool has_bias = variant & 1;
        bool is_learning = variant & 2;
        test_graph *test = test_graph_start(1);
        trv_builder *builder = test->builder;
        trv_type per_feature = TRV_TYPE(TRV_F32, 4, 1, 1);

        trv_value *x = test_input(test, test_random(test, TRV_TYPE(TRV_F32, 2, 3, 6, 6)));
        x = trv_convolution(builder, x, weights(test, TRV_TYPE(TRV_F32, 4, 3, 3, 3)), NULL);
        x = has_bias ? trv_add(builder, weights(test, per_feature), x) : x;
        trv_value *spread = is_learning ? test_input(test, test_random(test, per_feature))
                                        : weights(test, per_feature);
        x = trv_sub(builder, x, weights(test, per_feature));
        trv_output(builder, NULL, trv_div(builder, x, trv_sqrt(builder, trv_exp(builder, spread))));

        // The results are below 16, where floats lie 1e-6 apart.
        trv_function *after =
            check_pass(test, test_finish(test), (trv_pass){trv_batch_norm_by_reciprocal}, 2e-6);
        assert_int_equal(count_pattern(after, TRV_OP_DIV, TRV_OP_SUB), is_learning);
        assert_int_equal(count_pattern(after, TRV_OP_MUL, TRV_OP_SUB), !is_learning);
        test_graph_end(test);
    }
}

static bool takes_softmax(const void *context, const trv_node *node) {
    (void)context;
    return node->op == TRV_OP_SOFTMAX;
}

static void composites_that_a_back_end_lacks_are_expanded(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_builder *builder = test->builder;
    trv_type row = TRV_TYPE(TRV_F32, 8);
    trv_value *x = test_input(test, test_random(test, TRV_TYPE(TRV_F32, 1, 2, 5, 8)));
    x = trv_layer_norm(builder, x, weights(test, row), weights(test, row), 1e-5);
    x = trv_attention(builder, x, x, x, NULL, NULL);
    x = trv_linear(builder, x, weights(test, TRV_TYPE(TRV_F32, 8, 8)), weights(test, row));
    trv_output(builder, NULL, trv_softmax(builder, trv_gelu(builder, x), -1));

    trv_pass pass = {trv_decompose, &(trv_capabilities){takes_softmax}};
    trv_function *after = check_pass(test, test_finish(test), pass, 1e-5);
    for (trv_op op = 0; op < TRV_OP_COUNT; op++) {
        bool is_left = trv_ops[op].decompose && count_pattern(after, op, TRV_OP_COUNT) > 0;
        assert_int_equal(is_left, op == TRV_OP_SOFTMAX);
    }
    test_graph_end(test);
}

static void narrowing_keeps_every_bit(void **state) {
    (void)state;
    for (uint64_t seed = 1; seed <= 100; seed++) {
        test_graph *test = test_graph_start(1);
        test->seed = seed;
        check_pass(test, mixed_graph(test), (trv_pass){trv_narrow_integers}, 0);
        test_graph_end(test);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_reduce_is_fed_by_a_transpose),
        cmocka_unit_test(batch_norm_after_a_convolution_multiplies),
        cmocka_unit_test(composites_that_a_back_end_lacks_are_expanded),
        cmocka_unit_test(narrowing_keeps_every_bit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
