// Shapes that depend on data, and symbols that turn out to be 1. Expected values are NumPy's.
#include "ir/module.h"
#include "support/graph.h"

static trv_tensor *run(test_graph *test, trv_executable *executable, trv_tensor *a, trv_tensor *b) {
    trv_tensor *result = NULL;
    assert_ok(trv_executable_run(executable, (trv_tensor *[]){a, b}, b ? 2 : 1, &result, 1, NULL));
    return test_on_host(test, test_adopt(test, result));
}

static trv_value *open_input(trv_builder *builder, trv_dtype dtype) {
    return trv_input(builder, NULL, TRV_TYPE(dtype, TRV_DIM_UNKNOWN));
}

static trv_tensor *integer(test_graph *test, double value) {
    return test_tensor(test, TRV_SCALAR(TRV_I32), &value, 1);
}

#define VECTOR(...) TRV_TYPE(TRV_F32, sizeof((double[]){__VA_ARGS__}) / 8), ELEMENTS(__VA_ARGS__)

static void nonzero_gives_as_many_columns_as_the_data_has(void **state) {
    (void)state;
    test_graph *test = test_graph_start_on(test_device(), 2);
    trv_builder *g = test->builder;
    trv_value *x = trv_input(g, "x", TRV_TYPE(TRV_F32, TRV_DIM_UNKNOWN, TRV_DIM_UNKNOWN));
    trv_output(g, NULL, trv_nonzero(g, x));
    trv_executable *executable = test_compile(test);

    trv_type wide = TRV_TYPE(TRV_F32, 2, 3);
    assert_elements(
        run(test, executable, test_tensor(test, wide, ELEMENTS(0, 5, 0, -1, 0, 2)), NULL),
        TRV_TYPE(TRV_I64, 2, 3), ELEMENTS(0, 1, 1, 1, 0, 2));
    assert_elements(
        run(test, executable, test_tensor(test, wide, ELEMENTS(0, 0, 0, 0, 7, 0)), NULL),
        TRV_TYPE(TRV_I64, 2, 1), ELEMENTS(1, 1));
    assert_elements(
        run(test, executable, test_tensor(test, wide, ELEMENTS(0, 0, 0, 0, 0, 0)), NULL),
        TRV_TYPE(TRV_I64, 2, 0), NULL, 0);
    test_graph_end(test);
}

static trv_value *above(trv_builder *g, trv_value *x, trv_value *bound) {
    return trv_compress(g, x, trv_greater(g, x, bound), 0);
}

// x[x > 0], and of those the ones above their mean, doubled and joined to the count of x.
static void build_two_filters(trv_builder *g) {
    trv_value *x = open_input(g, TRV_F32);
    trv_value *size = trv_dim_to_value(g, trv_value_type(x)->dims[0]);
    trv_value *positive = above(g, x, trv_scalar(g, TRV_F32, 0));
    trv_value *large = above(g, positive, trv_mean(g, positive, TRV_INTS(0), false));
    trv_value *parts[] = {trv_add(g, large, large),
                          trv_expand_dims(g, trv_convert(g, size, TRV_F32), 0)};
    trv_output(g, NULL, trv_concat(g, parts, 2, 0));
}

static void planning_resumes_after_each_pause(void **state) {
    (void)state;
    test_graph *test = test_graph_start(2);
    build_two_filters(test->builder);
    trv_executable *executable = test_compile(test);

    trv_tensor *x = test_tensor(test, VECTOR(1, -4, 9, 2, 8));
    assert_elements(run(test, executable, x, NULL), VECTOR(18, 16, 5));
    assert_elements(x, VECTOR(1, -4, 9, 2, 8));
    assert_elements(run(test, executable, test_tensor(test, VECTOR(-1, -2)), NULL), VECTOR(2));

    trv_tensor *bound = test_tensor(test, VECTOR(0, 0, 0));
    assert_ok(trv_executable_run(executable, &x, 1, &bound, 1, NULL));
    assert_elements(bound, VECTOR(18, 16, 5));
    assert_fails(trv_executable_run(executable, &bound, 1, &x, 1, NULL), TRV_INVALID_ARGUMENT,
                 "output 0 is f32[3], but the tensor bound to it is f32[5]");

    trv_tensor *started = NULL;
    assert_ok(trv_executable_start(executable, &x, 1, &started, 1, NULL, NULL));
    assert_elements(test_adopt(test, started), VECTOR(18, 16, 5));

    trv_tensor *plan = NULL;
    assert_ok(trv_executable_print_plan(executable, trv_tensor_type(x), 1, NULL, &plan));
    assert_non_null(
        memmem(trv_tensor_data(plan), (size_t)trv_tensor_type(plan)->dims[0], "once the data", 13));
    trv_tensor_release(plan);
    test_graph_end(test);
}

// The size from data is used in shape arithmetic with one from the input's type.
static void a_size_may_be_an_input(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_builder *g = test->builder;
    trv_value *x = open_input(g, TRV_F32);
    trv_builder_label(g, "cut");
    int64_t cut = trv_value_to_dim(g, trv_input(g, "n", TRV_SCALAR(TRV_I32)));
    trv_value *rest =
        trv_sub(g, trv_dim_to_value(g, trv_value_type(x)->dims[0]), trv_dim_to_value(g, cut));
    trv_output(g, NULL, trv_slice_axis(g, x, 0, 0, trv_value_to_dim(g, rest)));
    trv_function *function = test_finish(test);
    trv_executable *executable = test_compile_function(test, function);

    trv_tensor *inputs[] = {test_tensor(test, VECTOR(1, 2, 3)), integer(test, -2)};
    trv_tensor *result = NULL;
    assert_fails(trv_executable_run(executable, inputs, 2, &result, 1, NULL), TRV_INVALID_ARGUMENT,
                 "cut: value_to_dim: a dimension cannot be -2");
    assert_elements(run(test, executable, inputs[0], integer(test, 1)), VECTOR(1, 2));
    assert_elements(run(test, executable, inputs[0], integer(test, 2)), VECTOR(1));

    trv_function *fixed = NULL;
    trv_type types[] = {TRV_TYPE(TRV_F32, 3), TRV_SCALAR(TRV_I32)};
    assert_fails(trv_function_specialize(function, types, 2, &fixed), TRV_UNSUPPORTED,
                 "depends on data");
    test_graph_end(test);
}

// while len(x) < n: x = concat(x, x[x > 1] * 2)
static void build_growing_loop(trv_builder *g) {
    trv_value *x = open_input(g, TRV_F32);
    trv_value *wanted = trv_convert(g, trv_input(g, "n", TRV_SCALAR(TRV_I32)), TRV_I64);

    trv_builder *test = trv_region(g);
    int64_t length = trv_value_type(open_input(test, TRV_F32))->dims[0];
    trv_output(test, NULL, trv_less(test, trv_dim_to_value(test, length), wanted));

    trv_builder *body = trv_region(g);
    trv_value *parts[2] = {open_input(body, TRV_F32)};
    parts[1] = trv_mul(body, above(body, parts[0], trv_scalar(body, TRV_F32, 1)),
                       trv_scalar(g, TRV_F32, 2));
    trv_output(body, NULL, trv_concat(body, parts, 2, 0));

    trv_while(g, test, body, &x, 1, &x);
    trv_output(g, NULL, trv_neg(g, x));
}

static void a_loop_may_change_its_shapes(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    build_growing_loop(test->builder);
    trv_executable *executable = test_compile(test);

    trv_tensor *x = test_tensor(test, VECTOR(1, 3));
    assert_elements(run(test, executable, x, integer(test, 4)), VECTOR(-1, -3, -6, -6, -12));
    assert_elements(run(test, executable, x, integer(test, 0)), VECTOR(-1, -3));
    test_graph_end(test);
}

// while len(x) < 4: x = concat(x, x @ w), where w is large enough to be packed, and doubles.
static void a_loop_that_changes_shapes_may_use_outer_weights(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_builder *g = test->builder;
    trv_tensor *matrix = test_random(test, TRV_TYPE(TRV_F32, 64, 64));
    for (size_t i = 0; i < (size_t)64 * 64; i++) {
        ((float *)matrix->data)[i] = i % 65 == 0 ? 2 : 0;
    }
    trv_value *weights = trv_constant(g, matrix);
    trv_type rows = TRV_TYPE(TRV_F32, TRV_DIM_UNKNOWN, 64);
    trv_value *x = trv_linear(g, trv_input(g, NULL, rows), weights, NULL);

    trv_builder *condition = trv_region(g);
    int64_t length = trv_value_type(trv_input(condition, NULL, rows))->dims[0];
    trv_output(
        condition, NULL,
        trv_less(condition, trv_dim_to_value(condition, length), trv_integer(g, TRV_I64, 4)));

    trv_builder *body = trv_region(g);
    trv_value *parts[2] = {trv_input(body, NULL, rows)};
    parts[1] = trv_linear(body, parts[0], weights, NULL);
    trv_output(body, NULL, trv_concat(body, parts, 2, 0));
    trv_while(g, condition, body, &x, 1, &x);
    trv_output(g, NULL, trv_slice_axis(g, x, 1, 0, 1));

    trv_tensor *row = test_random(test, TRV_TYPE(TRV_F32, 1, 64));
    *(float *)row->data = 1;
    assert_elements(run(test, test_compile(test), row, NULL), TRV_TYPE(TRV_F32, 4, 1),
                    ELEMENTS(2, 4, 4, 8));
    test_graph_end(test);
}

// The loop's shapes stay as they are, but one inside it comes from shape arithmetic outside.
static void a_size_known_outside_a_loop_is_known_inside(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_builder *g = test->builder;
    trv_value *x = open_input(g, TRV_F32);
    trv_value *fewer =
        trv_sub(g, trv_dim_to_value(g, trv_value_type(x)->dims[0]), trv_integer(g, TRV_I64, 1));

    trv_builder *condition = trv_region(g);
    trv_value *total = trv_input(condition, NULL, TRV_SCALAR(TRV_F32));
    trv_output(condition, NULL, trv_less(condition, total, trv_scalar(g, TRV_F32, 10)));

    trv_builder *body = trv_region(g);
    total = trv_input(body, NULL, TRV_SCALAR(TRV_F32));
    trv_value *start = trv_slice_axis(body, x, 0, 0, trv_value_to_dim(body, fewer));
    trv_output(body, NULL,
               trv_add(body, total, trv_reduce(body, TRV_REDUCE_SUM, start, TRV_INTS(0), false)));

    total = trv_scalar(g, TRV_F32, 0);
    trv_while(g, condition, body, &total, 1, &total);
    trv_output(g, NULL, trv_expand_dims(g, total, 0));
    assert_elements(run(test, test_compile(test), test_tensor(test, VECTOR(1, 2, 50)), NULL),
                    VECTOR(12));
    test_graph_end(test);
}

static trv_status stop_after(void *user) {
    int *left = user;
    return --*left > 0 ? TRV_OK : trv_status_create(TRV_CANCELLED, "enough");
}

static void build_idle_loop(trv_builder *g) {
    trv_value *x = open_input(g, TRV_F32);
    trv_value *n = trv_input(g, "n", TRV_SCALAR(TRV_I32));
    trv_builder *test = trv_region(g);
    trv_input(test, NULL, *trv_value_type(x));
    trv_output(test, NULL, trv_convert(test, n, TRV_BOOL));

    trv_builder *body = trv_region(g);
    trv_output(body, NULL, trv_input(body, NULL, *trv_value_type(x)));
    trv_while(g, test, body, &x, 1, &x);
    trv_output(g, NULL, x);
}

static void build_loop_in_condition(trv_builder *g) {
    trv_value *x = open_input(g, TRV_F32);
    trv_value *goes_on = trv_convert(g, trv_input(g, "n", TRV_SCALAR(TRV_I32)), TRV_BOOL);
    trv_builder *outer[] = {trv_region(g), trv_region(g)};
    trv_builder *inner[] = {trv_region(outer[0]), trv_region(outer[0])};
    for (size_t i = 0; i < 2; i++) {
        trv_output(inner[i], NULL, trv_input(inner[i], NULL, TRV_SCALAR(TRV_BOOL)));
    }
    trv_while(outer[0], inner[0], inner[1], &goes_on, 1, &goes_on);
    trv_input(outer[0], NULL, *trv_value_type(x));
    trv_output(outer[0], NULL, goes_on);
    trv_output(outer[1], NULL, trv_input(outer[1], NULL, *trv_value_type(x)));
    trv_while(g, outer[0], outer[1], &x, 1, &x);
    trv_output(g, NULL, x);
}

static void polling_ends_a_loop_that_never_would(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    void (*builds[])(trv_builder *) = {build_idle_loop, build_growing_loop,
                                       build_loop_in_condition};
    for (size_t i = 0; i < 3; i++) {
        builds[i](test->builder);
        trv_executable *executable = test_compile(test);

        int left = 100;
        trv_run_options options;
        trv_run_options_init(&options);
        options.poll = stop_after;
        options.user = &left;

        // Nothing in the vector is above 1, so it does not get longer.
        trv_tensor *inputs[] = {test_tensor(test, VECTOR(0, 1)), integer(test, 4)};
        trv_tensor *output = NULL;
        trv_status status = trv_executable_run(executable, inputs, 2, &output, 1, &options);
        assert_int_equal(trv_status_code(status), TRV_CANCELLED);
        assert_int_equal(left, 0);
        assert_null(output);
        trv_status_release(status);
    }
    test_graph_end(test);
}

// The first branch is an error for fewer than three elements.
static void build_branches(trv_builder *g, trv_value *x, trv_value *index) {
    trv_builder *branches[] = {trv_region(g), trv_region(g)};
    trv_output(branches[0], NULL, trv_slice_axis(branches[0], x, 0, 1, 3));
    trv_output(branches[1], NULL, trv_concat(branches[1], (trv_value *[]){x, x}, 2, 0));
    trv_case(g, index, branches, 2, &x, 1);
    trv_output(g, NULL, trv_neg(g, x));
}

static void only_the_branch_taken_is_planned(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_builder *g = test->builder;
    trv_value *x = open_input(g, TRV_F32);
    build_branches(g, x, trv_input(g, "index", TRV_SCALAR(TRV_I32)));
    trv_executable *by_data = test_compile(test);

    trv_tensor *one = test_tensor(test, VECTOR(7));
    trv_tensor *three = test_tensor(test, VECTOR(1, 2, 3));
    assert_elements(run(test, by_data, three, integer(test, 0)), VECTOR(-2, -3));
    assert_elements(run(test, by_data, one, integer(test, -1)), VECTOR(-7, -7));

    g = test->builder;
    x = open_input(g, TRV_F32);
    trv_value *is_short =
        trv_less(g, trv_dim_to_value(g, trv_value_type(x)->dims[0]), trv_integer(g, TRV_I64, 3));
    build_branches(g, x, trv_convert(g, is_short, TRV_I32));
    trv_executable *by_shape = test_compile(test);
    assert_elements(run(test, by_shape, one, NULL), VECTOR(-7, -7));

    trv_tensor *result = run(test, by_shape, three, NULL);
    size_t made = test->watched.made;
    assert_ok(trv_executable_run(by_shape, &three, 1, &result, 1, NULL));
    assert_int_equal(test->watched.made, made);
    assert_elements(result, VECTOR(-2, -3));
    test_graph_end(test);
}

static trv_status note_call(const trv_custom_call *call) {
    int *order = call->user;
    *order = *order * 10 + (int)call->input_types[0].dims[0];
    return TRV_OK;
}

static void effects_keep_their_order_across_a_pause(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    int order = 0;
    trv_custom_op *note = NULL;
    trv_custom_op_options options = {sizeof options, "note", .run = note_call, .user = &order};
    assert_ok(trv_custom_op_create(test->runtime, &options, &note));

    trv_builder *g = test->builder;
    trv_value *x = test_input(test, test_tensor(test, VECTOR(1, -1, 2)));
    trv_value *positive = above(g, x, trv_scalar(g, TRV_F32, 0));
    trv_custom(g, note, NULL, 0, &positive, 1, NULL, 0);
    trv_custom(g, note, NULL, 0, &x, 1, NULL, 0);
    assert_elements(test_run(test, positive), VECTOR(1, 2));
    assert_int_equal(order, 23);

    trv_custom_op_release(note);
    test_graph_end(test);
}

static void a_stream_computes_a_size_at_once(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_stream *stream = NULL;
    assert_ok(trv_stream_create(test->session, NULL, &stream));
    trv_builder *g = trv_stream_builder(stream);

    trv_value *x = trv_neg(g, trv_constant(g, test_tensor(test, VECTOR(1, -4, -9))));
    trv_tensor *result = NULL;
    assert_ok(trv_stream_read(stream, above(g, x, trv_scalar(g, TRV_F32, 0)), &result));
    assert_elements(test_adopt(test, result), VECTOR(4, 9));

    trv_stream_release(stream);
    test_graph_end(test);
}

static void a_symbol_that_turns_out_one_is_broadcast(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_builder *g = test->builder;
    trv_value *a = open_input(g, TRV_F32);
    trv_value *difference = trv_sub(g, a, open_input(g, TRV_F32));
    trv_output(g, NULL, trv_add(g, difference, trv_iota(g, *trv_value_type(difference), 0)));
    trv_executable *sums = test_compile(test);

    trv_tensor *one = test_tensor(test, VECTOR(10));
    trv_tensor *inputs[] = {test_tensor(test, VECTOR(1, 3, 5)), test_tensor(test, VECTOR(1, 2))};
    assert_elements(run(test, sums, one, inputs[0]), VECTOR(9, 8, 7));
    assert_elements(run(test, sums, inputs[0], one), VECTOR(-9, -6, -3));
    assert_fails(trv_executable_run(sums, inputs, 2, &(trv_tensor *){NULL}, 1, NULL),
                 TRV_INVALID_ARGUMENT, "do not match");

    g = test->builder;
    a = trv_input(g, NULL, TRV_TYPE(TRV_F32, TRV_DIM_UNKNOWN, 1, 2));
    trv_output(g, NULL,
               trv_matmul(g, a, trv_input(g, NULL, TRV_TYPE(TRV_F32, TRV_DIM_UNKNOWN, 2, 1))));
    trv_tensor *row = test_tensor(test, TRV_TYPE(TRV_F32, 1, 1, 2), ELEMENTS(1, 2));
    trv_tensor *columns = test_tensor(test, TRV_TYPE(TRV_F32, 2, 2, 1), ELEMENTS(3, 4, 5, 6));
    assert_elements(run(test, test_compile(test), row, columns), TRV_TYPE(TRV_F32, 2, 1, 1),
                    ELEMENTS(11, 17));
    test_graph_end(test);
}

static trv_status compile_and_run_loop(trv_runtime *runtime, void *context) {
    (void)context;
    trv_builder *builder = NULL;
    trv_module *module = NULL;
    trv_session *session = NULL;
    trv_executable *executable = NULL;
    trv_tensor *tensors[3] = {0};

    TRV_TRY(trv_builder_create(runtime, &builder));
    build_growing_loop(builder);
    trv_status status = trv_module_of_builder(builder, &module);
    status = status ? status : trv_session_open(runtime, NULL, &session);
    status = status ? status : trv_session_compile(session, module, NULL, &executable);
    status = status ? status
                    : trv_tensor_create(runtime, TRV_TYPE(TRV_F32, 1), &(float){3}, 4, &tensors[0]);
    status = status ? status
                    : trv_tensor_create(runtime, TRV_SCALAR(TRV_I32), &(int){2}, 4, &tensors[1]);
    status = status ? status : trv_executable_run(executable, tensors, 2, tensors + 2, 1, NULL);

    for (int i = 0; i < 3; i++) {
        trv_tensor_release(tensors[i]);
    }
    trv_executable_release(executable);
    trv_session_release(session);
    trv_module_release(module);
    trv_builder_release(builder);
    return status;
}

static void any_failed_allocation_is_a_status_and_leaks_nothing(void **state) {
    (void)state;
    fail_each_allocation(compile_and_run_loop, NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nonzero_gives_as_many_columns_as_the_data_has),
        cmocka_unit_test(planning_resumes_after_each_pause),
        cmocka_unit_test(a_size_may_be_an_input),
        cmocka_unit_test(a_loop_may_change_its_shapes),
        cmocka_unit_test(a_loop_that_changes_shapes_may_use_outer_weights),
        cmocka_unit_test(a_size_known_outside_a_loop_is_known_inside),
        cmocka_unit_test(polling_ends_a_loop_that_never_would),
        cmocka_unit_test(only_the_branch_taken_is_planned),
        cmocka_unit_test(effects_keep_their_order_across_a_pause),
        cmocka_unit_test(a_stream_computes_a_size_at_once),
        cmocka_unit_test(a_symbol_that_turns_out_one_is_broadcast),
        cmocka_unit_test(any_failed_allocation_is_a_status_and_leaks_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
