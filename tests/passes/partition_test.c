// The shape of partitions. backends/split_test.c runs them on a device.
#include "passes/partition.h"

#include "ir/ops/attributes.h"
#include "support/mixed_graph.h"

static bool takes_all(const void *context, const trv_node *node) {
    (void)context;
    (void)node;
    return true;
}

static const trv_capabilities generous = {takes_all};
static const trv_capabilities strict = {takes_all, .missing_dtypes = TRV_DTYPE_BIT(TRV_I64),
                                        .inner_dtypes = TRV_DTYPE_BIT(TRV_BOOL),
                                        .needs_input = true};

static trv_partition split(test_graph *test, const trv_function *function,
                           const trv_capabilities *capabilities) {
    trv_split_target target = {capabilities};
    trv_partition partition;
    assert_ok(trv_split_rules_parse(&test->options, &target.rules));
    assert_ok(trv_partition_function(function, &target, &test->arena, &partition));
    return partition;
}

static test_graph *start(const char *host_ops) {
    test_graph *test = test_graph_start(1);
    test->options.host_ops = host_ops;
    test->options.split = TRV_SPLIT_ALWAYS;
    return test;
}

// `sides` has a letter for each segment, d or h.
static trv_partition expect_sides(test_graph *test, const trv_function *function,
                                  const trv_capabilities *capabilities, const char *sides) {
    trv_partition partition = split(test, function, capabilities);
    char found[32] = "";
    for (size_t i = 0; i < partition.segment_count && i + 1 < sizeof found; i++) {
        found[i] = partition.segments[i].is_device ? 'd' : 'h';
    }
    assert_string_equal(found, sides);
    return partition;
}

static trv_value *input(test_graph *test, trv_type type) {
    return trv_input(test->builder, NULL, type);
}

static trv_function *finish_with(test_graph *test, trv_value *output) {
    trv_output(test->builder, NULL, output);
    return test_finish(test);
}

static void eight_branches_become_three_segments(void **state) {
    (void)state;
    test_graph *test = start("tanh");
    trv_builder *builder = test->builder;
    for (int i = 0; i < 8; i++) {
        trv_value *x = input(test, TRV_TYPE(TRV_F32, 10));
        trv_output(builder, NULL, trv_neg(builder, trv_tanh(builder, trv_exp(builder, x))));
    }

    trv_function *function = test_finish(test);
    size_t in_one_sweep = 1;
    for (size_t i = 1; i < function->node_count; i++) {
        in_one_sweep +=
            (function->nodes[i]->op == TRV_OP_TANH) != (function->nodes[i - 1]->op == TRV_OP_TANH);
    }
    assert_int_equal(in_one_sweep, 17);

    trv_partition partition = expect_sides(test, function, &generous, "dhd");
    assert_int_equal(partition.segments[0].bytes_in, 8 * 40);
    assert_int_equal(partition.segments[0].bytes_out, 8 * 40);
    assert_int_equal(partition.segments[2].bytes_out, 0);
    assert_string_equal(partition.reasons[1], "it is a host op");
    test_graph_end(test);
}

static void check_segment(const trv_partition *partition, size_t index, bool *is_known) {
    const trv_segment *segment = &partition->segments[index];
    const trv_function *function = segment->function;
    assert_true(index == 0 || segment->is_device != segment[-1].is_device);
    assert_true(segment->node_count > 0 && function->output_count > 0);
    assert_true(!segment->is_device || function->input_count > 0);

    for (size_t i = 0; i < function->input_count; i++) {
        assert_true(function->inputs[i]->use_count > 0);
        assert_true(is_known[segment->inputs[i]->id]);
        assert_false(segment->is_device && function->inputs[i]->type.dtype == TRV_BOOL);
    }
    for (size_t i = 0; i < function->output_count; i++) {
        assert_true(function->outputs[i]->node && !trv_match_constant(function->outputs[i]));
        assert_false(segment->is_device && function->outputs[i]->type.dtype == TRV_BOOL);
        is_known[segment->outputs[i]->id] = true;
    }
    for (size_t i = 0; segment->is_device && i < function->node_count; i++) {
        assert_int_not_equal(function->nodes[i]->outputs[0].type.dtype, TRV_I64);
        assert_int_not_equal(function->nodes[i]->op, TRV_OP_MAX);
    }
}

static void segments_of_random_graphs_are_closed_and_lean(void **state) {
    (void)state;
    for (uint64_t seed = 1; seed <= 300; seed++) {
        test_graph *test = start(NULL);
        test->seed = seed;
        trv_partition partition = split(test, mixed_graph(test), &strict);

        const trv_function *graph = partition.graph;
        bool *is_known = trv_allocate(&test->arena.allocator, graph->value_count, sizeof(bool));
        for (size_t i = 0; i < graph->input_count; i++) {
            is_known[graph->inputs[i]->id] = true;
        }
        for (size_t i = 0; i < partition.segment_count; i++) {
            check_segment(&partition, i, is_known);
        }
        for (size_t i = 0; i < graph->output_count; i++) {
            assert_true(is_known[graph->outputs[i]->id] || trv_match_constant(graph->outputs[i]));
        }
        test_graph_end(test);
    }
}

static void effects_keep_their_order(void **state) {
    (void)state;
    test_graph *test = start(NULL);
    trv_custom_op_options options;
    trv_custom_op_options_init(&options);
    options.name = "note";
    options.run = do_nothing;
    trv_custom_op *op = NULL;
    assert_ok(trv_custom_op_create(test->runtime, &options, &op));

    // But for its effect, the last could run with the first.
    trv_value *x = input(test, TRV_TYPE(TRV_F32, 3));
    trv_custom(test->builder, op, NULL, 0, &x, 1, NULL, 0);
    trv_value *y = trv_exp(test->builder, trv_tanh(test->builder, x));
    trv_custom(test->builder, op, NULL, 0, &y, 1, NULL, 0);
    trv_custom(test->builder, op, NULL, 0, &x, 1, NULL, 0);
    trv_custom_op_release(op);

    test->options.host_ops = "tanh";
    trv_partition partition = expect_sides(test, test_finish(test), &generous, "hdh");
    assert_int_equal(partition.segments[2].node_count, 2);
    assert_ptr_equal(partition.segments[2].nodes[1]->inputs[0], partition.graph->inputs[0]);
    test_graph_end(test);
}

static void only_segments_that_repay_their_transfers_stay_and_share_weights(void **state) {
    (void)state;
    test_graph *test = start("tanh");
    trv_builder *builder = test->builder;
    trv_tensor *tensor = test_random(test, TRV_TYPE(TRV_F32, 256, 256));
    trv_value *weight = trv_constant(builder, tensor);
    trv_value *x = input(test, TRV_TYPE(TRV_F32, 64, 256));
    x = trv_tanh(builder, trv_matmul(builder, x, weight));
    x = trv_tanh(builder, trv_neg(builder, x));
    trv_function *function = finish_with(test, trv_matmul(builder, x, weight));
    expect_sides(test, function, &generous, "dhdhd");

    test->options.split = TRV_SPLIT_AUTO;
    trv_partition partition = expect_sides(test, function, &generous, "dhd");
    assert_non_null(strstr(partition.reasons[partition.segments[1].nodes[1]->index], "too small"));
    for (size_t i = 0; i < 3; i += 2) {
        const trv_function *segment = partition.segments[i].function;
        assert_int_equal(segment->input_count, 1);
        assert_ptr_equal(trv_match_constant(segment->nodes[0]->outputs), tensor);
    }
    test_graph_end(test);
}

static void a_graph_may_be_all_on_one_side_or_compute_nothing(void **state) {
    (void)state;
    test_graph *test = start("tanh");
    test->options.split = TRV_SPLIT_AUTO;
    trv_type type = TRV_TYPE(TRV_F32, 2);
    expect_sides(test, finish_with(test, trv_exp(test->builder, input(test, type))), &strict, "d");
    expect_sides(test, finish_with(test, trv_tanh(test->builder, input(test, type))), &strict, "h");
    expect_sides(test, finish_with(test, input(test, type)), &strict, "");

    // A host op counts inside a composite too.
    trv_value *gelu = trv_gelu_tanh(test->builder, input(test, type));
    expect_sides(test, finish_with(test, gelu), &strict, "h");

    trv_function *closed =
        finish_with(test, trv_exp(test->builder, trv_iota(test->builder, type, 0)));
    expect_sides(test, closed, &generous, "d");
    expect_sides(test, closed, &strict, "h");
    test_graph_end(test);
}

static trv_function *take_rows(test_graph *test, trv_dtype dtype, int64_t offset) {
    trv_builder *builder = test->builder;
    trv_value *rows = trv_convert(builder, input(test, TRV_TYPE(dtype, 2)), TRV_I64);
    rows = trv_add(builder, rows, trv_integer(builder, TRV_I64, offset));
    return finish_with(test, trv_take(builder, input(test, TRV_TYPE(TRV_F32, 9, 3)), rows, 0));
}

static void wide_integers_go_to_the_device_only_if_they_provably_fit(void **state) {
    (void)state;
    test_graph *test = start(NULL);
    expect_sides(test, take_rows(test, TRV_I16, INT32_MAX - INT16_MAX), &strict, "d");
    expect_sides(test, take_rows(test, TRV_I16, INT32_MAX - INT16_MAX + 1), &strict, "dh");
    expect_sides(test, take_rows(test, TRV_I64, 1), &strict, "h");
    test_graph_end(test);
}

static void symbols_and_unknown_ops_are_refused_by_name(void **state) {
    (void)state;
    test_graph *test = start("sort, tahn");
    trv_split_target target = {&generous};
    assert_fails(trv_split_rules_parse(&test->options, &target.rules), TRV_INVALID_ARGUMENT,
                 "unknown host op 'tahn'");

    trv_value *x = input(test, TRV_TYPE(TRV_F32, trv_builder_symbol(test->builder)));
    trv_builder_label(test->builder, "gate");
    trv_partition partition;
    assert_fails(trv_partition_function(finish_with(test, trv_exp(test->builder, x)), &target,
                                        &test->arena, &partition),
                 TRV_UNSUPPORTED, "gate: exp (node 0) has the dynamic shape f32[?0]");
    test_graph_end(test);
}

static bool takes_primitives(const void *context, const trv_node *node) {
    (void)context;
    return !trv_ops[node->op].decompose && node->region_count == 0;
}

static trv_status build_and_split(trv_runtime *runtime, void *context) {
    trv_builder *builder = NULL;
    TRV_TRY(trv_builder_create(runtime, &builder));
    trv_value *x = trv_input(builder, "x", TRV_TYPE(TRV_F32, 3, 3));
    trv_value *rows = trv_argmax(builder, trv_silu(builder, x), 1, TRV_I64);
    rows = trv_add(builder, rows, trv_integer(builder, TRV_I64, 1));
    trv_output(builder, "y",
               trv_less(builder, x, trv_take(builder, trv_tanh(builder, x), rows, 0)));

    trv_function *function = NULL;
    trv_status status = trv_builder_finish(builder, &function);
    trv_builder_release(builder);
    TRV_TRY(status);

    trv_arena arena;
    trv_arena_init(&arena, &runtime->allocator);
    status = trv_partition_function(function, context, &arena, &(trv_partition){0});
    trv_arena_clear(&arena);
    trv_function_release(function);
    return status;
}

static void every_allocation_may_fail(void **state) {
    (void)state;
    trv_capabilities capabilities = strict;
    capabilities.takes = takes_primitives;
    fail_each_allocation(build_and_split,
                         &(trv_split_target){&capabilities, {{[TRV_OP_TANH] = true}, true}});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(eight_branches_become_three_segments),
        cmocka_unit_test(segments_of_random_graphs_are_closed_and_lean),
        cmocka_unit_test(effects_keep_their_order),
        cmocka_unit_test(only_segments_that_repay_their_transfers_stay_and_share_weights),
        cmocka_unit_test(a_graph_may_be_all_on_one_side_or_compute_nothing),
        cmocka_unit_test(wide_integers_go_to_the_device_only_if_they_provably_fit),
        cmocka_unit_test(symbols_and_unknown_ops_are_refused_by_name),
        cmocka_unit_test(every_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
