#include "ir/function.h"
#include "support/graph.h"

static trv_value *input(test_graph *test, trv_type type) {
    return trv_input(test->builder, NULL, type);
}

// That the op which was just called gave NULL, and why.
static void assert_refused(test_graph *test, const trv_value *result, const char *text) {
    assert_null(result);
    assert_fails(trv_builder_status(test->builder), TRV_INVALID_ARGUMENT, text);
}

static void assert_type(const trv_value *value, const char *text) {
    assert_string_equal(TRV_SHOW_TYPE(trv_value_type(value)), text);
}

static void the_first_error_names_the_node_and_is_kept(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_builder *builder = test->builder;
    trv_builder_label(builder, "layer 2");
    trv_value *sum =
        trv_add(builder, input(test, TRV_TYPE(TRV_F32, 2)), input(test, TRV_TYPE(TRV_F32, 3)));
    trv_output(builder, "y",
               trv_softmax(builder, trv_matmul(builder, trv_relu(builder, sum), sum), -1));

    trv_function *function = NULL;
    assert_fails(trv_builder_finish(builder, &function), TRV_INVALID_ARGUMENT,
                 "layer 2: add(f32[2], f32[3]): the operands' dimensions do not match");
    assert_null(function);
    test_graph_end(test);
}

static void wrong_operands_and_attributes_are_refused(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_builder *builder = test->builder;
    trv_value *x = input(test, TRV_TYPE(TRV_F32, 2, 3));
    trv_value *ids = input(test, TRV_TYPE(TRV_I32, 3));
    trv_value *zero = trv_scalar(builder, TRV_F32, 0);

    assert_refused(test, trv_add(builder, x, ids), "one element type");
    assert_refused(test, trv_exp(builder, ids), "must hold floats, found i32");
    assert_refused(test, trv_neg(builder, NULL), "operand 0 is NULL");
    assert_refused(test, trv_neg(builder, input(test, TRV_TYPE(TRV_Q8_0, 32))),
                   "cannot be quantized");
    assert_refused(test, trv_reshape(builder, x, TRV_INTS(4, -1)), "do not fill [4,-1]");
    assert_refused(test, trv_reshape(builder, x, TRV_INTS(-2, -3)), "not valid dimensions");
    assert_refused(test, trv_transpose(builder, x, TRV_INTS(1, 1)), "different axes below 2");
    assert_refused(test, trv_broadcast_to(builder, x, TRV_INTS(4, 3)),
                   "axis 0 cannot be broadcast");
    assert_refused(test, trv_slice_axis(builder, x, 1, 2, 4), "axis 1 cannot be cut");
    assert_refused(test, trv_concat(builder, (trv_value *[]){x, ids}, 2, 0), "part 1 must match");
    assert_refused(test, trv_pad(builder, x, zero, TRV_INTS(-3, 0), TRV_INTS(0, 0), TRV_NO_INTS),
                   "axis 0");
    assert_refused(test, trv_reduce(builder, TRV_REDUCE_XOR, x, TRV_INTS(0), false),
                   "xor does not take f32");
    assert_refused(test, trv_reduce(builder, TRV_REDUCE_SUM, x, TRV_INTS(2), true), "below 2");
    assert_refused(test, trv_matmul(builder, x, x), "contracted axes [1] and [0] differ");
    assert_refused(test, trv_take(builder, x, x, 0), "the indices must hold integers");
    assert_refused(test, trv_rms_norm(builder, x, x, 0), "the scale must be f32[3]");
    assert_refused(test, trv_full(builder, TRV_TYPE(TRV_F32, trv_builder_symbol(builder)), 1),
                   "symbol");
    test_graph_end(test);
}

static void a_value_of_another_builder_is_refused(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_value *inner = trv_input(trv_region(test->builder), NULL, TRV_SCALAR(TRV_F32));
    assert_refused(test, trv_neg(test->builder, inner), "belongs to another builder");
    test_graph_end(test);
}

static void symbols_are_kept_where_they_can_be_and_are_fresh_elsewhere(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_builder *builder = test->builder;
    trv_value *x = input(test, TRV_TYPE(TRV_F32, trv_builder_symbol(builder), 6));

    assert_type(trv_add(builder, x, input(test, TRV_TYPE(TRV_F32, 2, 1, 1))), "f32[2,?0,6]");
    assert_type(trv_reshape(builder, x, TRV_INTS(-1, 2, 3)), "f32[?0,2,3]");
    assert_type(trv_reshape(builder, x, TRV_INTS(x->type.dims[0], 2, -1)), "f32[?0,2,3]");
    assert_type(trv_slice_axis(builder, x, -1, 1, 3), "f32[?0,2]");
    assert_type(trv_reshape(builder, x, TRV_INTS(-1)), "f32[?1]");
    assert_type(trv_concat(builder, (trv_value *[]){x, x}, 2, 0), "f32[?2,6]");
    test_graph_end(test);
}

static void the_listing_shows_live_nodes_alone(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_builder *builder = test->builder;
    trv_value *x = trv_input(builder, "x", TRV_TYPE(TRV_F32, trv_builder_symbol(builder), 4));
    trv_exp(builder, x);
    trv_builder_label(builder, "double");
    trv_output(builder, "y", trv_mul(builder, x, trv_scalar(builder, TRV_F32, 2)));

    trv_writer text = {&test->arena.allocator};
    trv_function_write(test_finish(test), "main", &text);
    assert_string_equal(text.bytes.items,
                        "main(%0 x: f32[?0,4]) {\n"
                        "  %2 = constant {tensor = 2} : f32[]  // double\n"
                        "  %3 = broadcast %2 {dims = [?0,4], axes = []} : f32[?0,4]  // double\n"
                        "  %4 = mul %0, %3 : f32[?0,4]  // double\n"
                        "  return %4\n"
                        "}\n");
    test_graph_end(test);
}

static void regions_cannot_nest_without_end(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_builder *region = test->builder;
    for (int depth = 0; depth < 1000; depth++) {
        region = trv_region(region);
    }
    assert_fails(trv_builder_status(test->builder), TRV_OUT_OF_RANGE, "nested");
    test_graph_end(test);
}

static void a_builder_and_a_stream_last_until_their_last_release(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_stream *stream = NULL;
    assert_ok(trv_stream_create(test->session, NULL, &stream));

    size_t live = test->watched.live;
    trv_builder_release(trv_builder_retain(test->builder));
    trv_stream_release(trv_stream_retain(stream));
    assert_int_equal(test->watched.live, live);

    trv_stream_release(stream);
    test_graph_end(test);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_error_names_the_node_and_is_kept),
        cmocka_unit_test(wrong_operands_and_attributes_are_refused),
        cmocka_unit_test(a_value_of_another_builder_is_refused),
        cmocka_unit_test(symbols_are_kept_where_they_can_be_and_are_fresh_elsewhere),
        cmocka_unit_test(the_listing_shows_live_nodes_alone),
        cmocka_unit_test(a_builder_and_a_stream_last_until_their_last_release),
        cmocka_unit_test(regions_cannot_nest_without_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
