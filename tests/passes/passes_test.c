#include "backends/cpu/backend.h"
#include "passes/fusion.h"
#include "passes/memory.h"
#include "support/graph.h"

// The ops of the function after the pass, as in "exp add".
static void assert_ops_after(test_graph *test, trv_transform *pass, const void *context,
                             const char *expected) {
    trv_function *result = NULL;
    assert_ok(pass(test_finish(test), (void *)context, &result));

    trv_writer text = {&test->arena.allocator};
    for (size_t i = 0; i < result->node_count; i++) {
        trv_write_format(&text, "%s%s", i > 0 ? " " : "", trv_ops[result->nodes[i]->op].name);
    }
    trv_function_release(result);
    assert_string_equal(trv_writer_string(&text).data, expected);
}

static void equal_nodes_are_merged_but_effects_never_are(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_builder *builder = test->builder;
    trv_custom_op_options options = {sizeof options, "probe", .run = do_nothing};
    trv_custom_op *probe = NULL;
    assert_ok(trv_custom_op_create(test->runtime, &options, &probe));

    trv_value *x = trv_input(builder, "x", TRV_SCALAR(TRV_F32));
    for (int i = 0; i < 3; i++) {
        trv_value *sum = trv_add(builder, x, trv_scalar(builder, TRV_F32, i < 2 ? 0.0 : -0.0));
        trv_custom(builder, probe, NULL, 0, &sum, 1, NULL, 0);
    }
    trv_custom_op_release(probe);
    assert_ops_after(test, trv_merge_common, NULL,
                     "constant add custom custom constant add custom");
    test_graph_end(test);
}

static void constants_are_folded_but_large_masks_are_not_stored(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_builder *builder = test->builder;
    trv_value *two = trv_sqrt(builder, trv_scalar(builder, TRV_F32, 4));
    trv_output(builder, NULL,
               trv_less(builder, trv_iota(builder, TRV_TYPE(TRV_F32, 100, 100), 0), two));
    assert_ops_after(test, trv_fold_constants, &trv_cpu_evaluator, "constant iota broadcast less");
    test_graph_end(test);
}

static void chains_of_transposes_and_reshapes_collapse(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_builder *builder = test->builder;
    trv_value *x = trv_input(builder, "x", TRV_TYPE(TRV_F32, 2, 3, 4));
    for (int i = 0; i < 3; i++) {
        x = trv_transpose(builder, x, TRV_INTS(1, 2, 0));
    }
    trv_output(builder, NULL,
               trv_reshape(builder, trv_reshape(builder, x, TRV_INTS(24)), TRV_INTS(4, 6)));
    assert_ops_after(test, trv_simplify, NULL, "reshape");
    test_graph_end(test);
}

static bool takes_nothing(const void *context, const trv_node *node) {
    (void)context;
    (void)node;
    return false;
}

static const trv_capabilities primitives_only = {takes_nothing};

static trv_function *decomposed(test_graph *test, const trv_function *function) {
    trv_function *result = NULL;
    assert_ok(trv_decompose(function, (void *)&primitives_only, &result));
    assert_ok(trv_function_keep(result, &test->arena));
    trv_function_release(result);
    return result;
}

static void each_composite_agrees_with_its_decomposition(void **state) {
    (void)state;
    test_graph *test = test_graph_start(2);
    trv_builder *builder = test->builder;
    trv_tensor *input = test_random(test, TRV_TYPE(TRV_F32, 5, 37));
    trv_value *x = trv_input(builder, "x", TRV_TYPE(TRV_F32, trv_builder_symbol(builder), 37));
    trv_value *row = trv_constant(builder, test_random(test, TRV_TYPE(TRV_F32, 37)));
    trv_value *table = trv_constant(builder, test_random(test, TRV_TYPE(TRV_BF16, 9, 37)));
    trv_value *ids = trv_constant(builder, test_random(test, TRV_TYPE(TRV_I32, 2, 3)));

    enum {
        COUNT = 8
    };
    trv_value *outputs[COUNT] = {
        trv_rms_norm(builder, x, row, 1e-2),
        trv_layer_norm(builder, x, row, row, 1e-2),
        trv_softmax(builder, x, 0),
        trv_silu(builder, x),
        trv_gelu(builder, x),
        trv_gelu_tanh(builder, x),
        trv_linear(builder, x, table, NULL),
        trv_embedding(builder, table, ids),
    };
    for (int i = 0; i < COUNT; i++) {
        trv_output(builder, NULL, outputs[i]);
    }

    trv_function *function = test_finish(test);
    trv_tensor *direct[COUNT] = {0};
    trv_tensor *expected[COUNT] = {0};
    assert_ok(
        trv_executable_run(test_compile_function(test, function), &input, 1, direct, COUNT, NULL));
    assert_ok(trv_executable_run(test_compile_function(test, decomposed(test, function)), &input, 1,
                                 expected, COUNT, NULL));
    for (int i = 0; i < COUNT; i++) {
        assert_tensors_near(test_adopt(test, direct[i]), test_adopt(test, expected[i]), 2e-6);
    }
    test_graph_end(test);
}

static size_t count_blocks(test_graph *test, const trv_function *function) {
    trv_block **block_of = NULL;
    assert_ok(trv_find_blocks(function, true, &test->arena, &block_of));

    size_t count = 0;
    for (size_t i = 0; i < function->node_count; i++) {
        count += block_of[i] && block_of[i]->nodes[0] == function->nodes[i];
    }
    return count;
}

static void a_norm_and_a_softmax_written_from_primitives_are_one_block(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_builder *builder = test->builder;
    trv_value *x = trv_input(builder, "x", TRV_TYPE(TRV_F32, 3, 8, 64));
    trv_output(builder, NULL,
               trv_softmax(builder, trv_layer_norm(builder, x, NULL, NULL, 1e-5), -1));
    assert_int_equal(count_blocks(test, decomposed(test, test_finish(test))), 1);
    test_graph_end(test);
}

static void a_product_takes_its_bias_and_activation_as_an_epilogue(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_builder *builder = test->builder;
    trv_value *x = trv_input(builder, "x", TRV_TYPE(TRV_F32, 8, 8));
    trv_value *bias = trv_input(builder, "bias", TRV_TYPE(TRV_F32, 8));
    trv_output(builder, NULL, trv_relu(builder, trv_linear(builder, x, x, bias)));

    const trv_function *function = test_finish(test);
    trv_block **block_of = NULL;
    assert_ok(trv_find_blocks(function, true, &test->arena, &block_of));
    assert_int_equal(block_of[function->node_count - 1]->anchor->op, TRV_OP_LINEAR);
    assert_int_equal(block_of[function->node_count - 1]->node_count, 2);
    test_graph_end(test);
}

static void buffers_alive_together_never_overlap_and_others_share(void **state) {
    (void)state;
    enum {
        COUNT = 300
    };
    trv_lifetime buffers[COUNT];
    trv_lifetime *list[COUNT];
    uint64_t seed = 1;
    size_t sum = 0;
    for (size_t i = 0; i < COUNT; i++) {
        size_t first = random_below(&seed, 200);
        buffers[i] =
            (trv_lifetime){first, first + random_below(&seed, 6), 1 + random_below(&seed, 5000)};
        list[i] = &buffers[i];
        sum += buffers[i].size;
    }

    size_t total = trv_plan_memory(list, COUNT);
    assert_true(total < sum / 8);
    for (const trv_lifetime *a = buffers; a < buffers + COUNT; a++) {
        assert_true(a->offset % TRV_ALIGNMENT == 0 && a->offset + a->size <= total);
        for (const trv_lifetime *b = buffers; b < a; b++) {
            assert_true(a->last < b->first || b->last < a->first ||
                        a->offset + a->size <= b->offset || b->offset + b->size <= a->offset);
        }
    }

    // The list is now in the order of placing. No lower place was free for any of them.
    for (size_t i = 0; i < COUNT; i++) {
        for (size_t offset = 0; offset < list[i]->offset; offset += TRV_ALIGNMENT) {
            bool is_taken = false;
            for (size_t k = 0; k < i && !is_taken; k++) {
                is_taken = list[k]->last >= list[i]->first &&
                           list[k]->offset < offset + list[i]->size &&
                           offset < list[k]->offset + list[k]->size;
            }
            assert_true(is_taken);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_nodes_are_merged_but_effects_never_are),
        cmocka_unit_test(constants_are_folded_but_large_masks_are_not_stored),
        cmocka_unit_test(chains_of_transposes_and_reshapes_collapse),
        cmocka_unit_test(each_composite_agrees_with_its_decomposition),
        cmocka_unit_test(a_norm_and_a_softmax_written_from_primitives_are_one_block),
        cmocka_unit_test(a_product_takes_its_bias_and_activation_as_an_epilogue),
        cmocka_unit_test(buffers_alive_together_never_overlap_and_others_share),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
