#include "ir/function.h"
#include "support/graph.h"

static trv_tensor *run_one(test_graph *test, trv_executable *executable, trv_tensor *input) {
    trv_tensor *output = NULL;
    assert_ok(trv_executable_run(executable, &input, 1, &output, 1, NULL));
    return test_adopt(test, output);
}

// A vector of twice the input's length, counting up from that length.
static void build_shape_arithmetic(trv_builder *builder) {
    int64_t length = trv_builder_symbol(builder);
    trv_input(builder, "x", TRV_TYPE(TRV_F32, length));
    trv_value *size = trv_dim_to_value(builder, length);
    int64_t doubled = trv_value_to_dim(builder, trv_add(builder, size, size));
    trv_output(builder, "y",
               trv_add(builder, trv_iota(builder, TRV_TYPE(TRV_I64, doubled), 0), size));
}

static void one_compile_runs_any_size(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    build_shape_arithmetic(test->builder);
    trv_executable *executable = test_compile(test);

    // More sizes than the cache holds, and then the first again.
    for (int64_t size = 0; size < 40; size++) {
        trv_tensor *output = run_one(test, executable, test_random(test, TRV_TYPE(TRV_F32, size)));
        assert_int_equal(output->type.dims[0], 2 * size);
    }
    assert_elements(run_one(test, executable, test_random(test, TRV_TYPE(TRV_F32, 2))),
                    TRV_TYPE(TRV_I64, 4), ELEMENTS(2, 3, 4, 5));
    test_graph_end(test);
}

static void wrong_arguments_are_refused_and_the_executable_stays_usable(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_builder *builder = test->builder;
    trv_type type = TRV_TYPE(TRV_F32, trv_builder_symbol(builder));
    trv_value *a = trv_input(builder, "a", type);
    trv_output(builder, "sum", trv_add(builder, a, trv_input(builder, "b", type)));
    trv_executable *executable = test_compile(test);

    trv_tensor *two = test_tensor(test, TRV_TYPE(TRV_F32, 2), ELEMENTS(1, 2));
    trv_tensor *three = test_random(test, TRV_TYPE(TRV_F32, 3));
    trv_tensor *ints = test_random(test, TRV_TYPE(TRV_I32, 2));
    trv_tensor *both[] = {two, two};
    trv_tensor *output = NULL;
    trv_run_options named = {sizeof named, "other"};
    trv_run_options donated = {sizeof donated, NULL, (trv_use[]){TRV_READ_WRITE, TRV_READ_ONLY}};

    assert_fails(trv_executable_run(executable, both, 1, &output, 1, NULL), TRV_INVALID_ARGUMENT,
                 "expected 2 inputs, found 1");
    assert_fails(trv_executable_run(executable, (trv_tensor *[]){two, ints}, 2, &output, 1, NULL),
                 TRV_INVALID_ARGUMENT, "input 1 (b) must be f32[?0], found i32[2]");
    assert_fails(trv_executable_run(executable, (trv_tensor *[]){two, three}, 2, &output, 1, NULL),
                 TRV_INVALID_ARGUMENT, "?0 is already 2");
    assert_fails(trv_executable_run(executable, both, 2, &three, 1, NULL), TRV_INVALID_ARGUMENT,
                 "bound to it is f32[3]");
    assert_fails(trv_executable_run(executable, both, 2, &output, 1, &named), TRV_NOT_FOUND,
                 "'other'");
    assert_fails(trv_executable_run(executable, both, 2, &output, 1, &donated),
                 TRV_INVALID_ARGUMENT, "shares its memory");

    assert_ok(trv_executable_run(executable, both, 2, &output, 1, NULL));
    assert_elements(test_adopt(test, output), TRV_TYPE(TRV_F32, 2), ELEMENTS(2, 4));
    test_graph_end(test);
}

static void a_donated_input_becomes_the_output(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_tensor *input = test_tensor(test, TRV_TYPE(TRV_F32, 2), ELEMENTS(1, -2));
    trv_output(test->builder, NULL, trv_neg(test->builder, test_input(test, input)));
    trv_executable *executable = test_compile(test);
    assert_ptr_not_equal(run_one(test, executable, input), input);
    assert_elements(input, TRV_TYPE(TRV_F32, 2), ELEMENTS(1, -2));

    trv_tensor *output = NULL;
    trv_run_options options = {sizeof options, NULL, (trv_use[]){TRV_READ_WRITE}};
    assert_ok(trv_executable_run(executable, &input, 1, &output, 1, &options));
    assert_ptr_equal(test_adopt(test, output), input);
    assert_elements(output, TRV_TYPE(TRV_F32, 2), ELEMENTS(-1, 2));
    test_graph_end(test);
}

static void outputs_may_be_bound_to_each_others_inputs(void **state) {
    (void)state;
    for (trv_use use = TRV_READ_ONLY; use <= TRV_READ_WRITE; use++) {
        test_graph *test = test_graph_start(1);
        trv_tensor *pair[] = {test_tensor(test, TRV_TYPE(TRV_I32, 2), ELEMENTS(1, 2)),
                              test_tensor(test, TRV_TYPE(TRV_I32, 2), ELEMENTS(3, 4))};
        trv_value *a = test_input(test, pair[0]);
        trv_output(test->builder, NULL, trv_neg(test->builder, test_input(test, pair[1])));
        trv_output(test->builder, NULL, trv_reverse(test->builder, a, TRV_INTS(0)));

        trv_run_options options = {sizeof options, NULL, (trv_use[]){use, use}};
        assert_ok(trv_executable_run(test_compile(test), pair, 2, pair, 2, &options));
        assert_elements(pair[0], TRV_TYPE(TRV_I32, 2), ELEMENTS(-3, -4));
        assert_elements(pair[1], TRV_TYPE(TRV_I32, 2), ELEMENTS(2, 1));
        test_graph_end(test);
    }
}

static void a_warm_run_of_a_small_network_allocates_nothing(void **state) {
    (void)state;
    test_graph *test = test_graph_start(2);
    trv_builder *builder = test->builder;
    trv_tensor *input = test_random(test, TRV_TYPE(TRV_F32, 1, 64));
    trv_value *x = test_input(test, input);
    for (int layer = 0; layer < 3; layer++) {
        trv_value *weights = trv_constant(builder, test_random(test, TRV_TYPE(TRV_F32, 64, 64)));
        trv_value *bias = trv_constant(builder, test_random(test, TRV_TYPE(TRV_F32, 64)));
        x = trv_relu(builder, trv_add(builder, trv_matmul(builder, x, weights), bias));
    }
    trv_output(builder, NULL, x);

    trv_executable *executable = test_compile(test);
    trv_tensor *output = run_one(test, executable, input);
    size_t before = test->watched.made;
    assert_ok(trv_executable_run(executable, &input, 1, &output, 1, NULL));
    assert_int_equal(test->watched.made, before);
    test_graph_end(test);
}

// Fibonacci numbers, in a loop whose carried values change places, with a captured limit.
static void build_loop(trv_builder *builder) {
    trv_type number = TRV_SCALAR(TRV_I32);
    trv_value *limit = trv_input(builder, "limit", number);

    trv_builder *condition = trv_region(builder);
    trv_output(condition, NULL, trv_less(condition, trv_input(condition, NULL, number), limit));
    trv_input(condition, NULL, number);

    trv_builder *body = trv_region(builder);
    trv_value *a = trv_input(body, NULL, number);
    trv_value *b = trv_input(body, NULL, number);
    trv_output(body, NULL, b);
    trv_output(body, NULL, trv_add(body, a, b));

    trv_value *carried[] = {trv_integer(builder, TRV_I32, 0), trv_integer(builder, TRV_I32, 1)};
    trv_while(builder, condition, body, carried, 2, carried);

    trv_builder *branches[] = {trv_region(builder), trv_region(builder)};
    trv_output(branches[0], NULL, trv_integer(builder, TRV_I32, -1));
    trv_output(branches[1], NULL, carried[0]);
    trv_case(builder, limit, branches, 2, carried, 1);
    trv_output(builder, "first", carried[0]);
}

static void loops_and_branches_use_the_values_around_them(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    build_loop(test->builder);
    trv_executable *executable = test_compile(test);

    const double cases[][2] = {{0, -1}, {-5, 0}, {50, 55}, {56, 89}};
    for (size_t i = 0; i < 4; i++) {
        trv_tensor *limit = test_tensor(test, TRV_SCALAR(TRV_I32), cases[i], 1);
        assert_elements(run_one(test, executable, limit), TRV_SCALAR(TRV_I32), &cases[i][1], 1);
    }
    test_graph_end(test);
}

static void a_called_function_and_a_bound_input_settle_their_symbols(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    build_shape_arithmetic(test->builder);
    trv_function *callee = test_finish(test);
    trv_tensor *input = test_random(test, TRV_TYPE(TRV_F32, 1));

    trv_value *value = test_input(test, input);
    trv_call(test->builder, callee, &value, 1, &value, 1);
    assert_elements(test_run(test, value), TRV_TYPE(TRV_I64, 2), ELEMENTS(1, 2));

    trv_function *bound = NULL;
    trv_tensor *output = NULL;
    assert_ok(trv_function_bind(callee, &input, 1, &bound));
    assert_ok(trv_executable_run(test_compile_function(test, bound), NULL, 0, &output, 1, NULL));
    assert_elements(test_adopt(test, output), TRV_TYPE(TRV_I64, 2), ELEMENTS(1, 2));
    trv_function_release(bound);
    test_graph_end(test);
}

static trv_status same_type(const trv_custom_call *call, trv_type *out_types) {
    out_types[0] = call->input_types[0];
    return TRV_OK;
}

static trv_status scale_positive(const trv_custom_call *call) {
    const float *in = call->inputs[0];
    for (int64_t i = 0; i < call->input_types[0].dims[0]; i++) {
        if (in[i] < 0) {
            return trv_status_create(TRV_CHECK_FAILED, call->attributes[0].text);
        }
        ((float *)call->outputs[0])[i] = in[i] * (float)call->attributes[0].real;
    }
    return TRV_OK;
}

static void a_custom_op_gets_its_attributes_and_can_fail_the_run(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_builder *builder = test->builder;
    trv_custom_op_options options = {sizeof options, "scale", same_type, scale_positive};
    trv_custom_op *op = NULL;
    assert_ok(trv_custom_op_create(test->runtime, &options, &op));

    trv_value *x = trv_input(builder, "x", TRV_TYPE(TRV_F32, trv_builder_symbol(builder)));
    x = trv_reverse(builder, x, TRV_INTS(0));
    trv_custom(builder, op, &(trv_attribute){"factor", 0, 3, "negative"}, 1, &x, 1, &x, 1);
    trv_custom_op_release(op);
    trv_output(builder, NULL, x);
    trv_executable *executable = test_compile(test);

    trv_tensor *input = test_tensor(test, TRV_TYPE(TRV_F32, 2), ELEMENTS(1, 2));
    assert_elements(run_one(test, executable, input), TRV_TYPE(TRV_F32, 2), ELEMENTS(6, 3));

    trv_tensor *output = NULL;
    input = test_tensor(test, TRV_TYPE(TRV_F32, 1), ELEMENTS(-1));
    assert_fails(trv_executable_run(executable, &input, 1, &output, 1, NULL), TRV_CHECK_FAILED,
                 "scale: negative");
    assert_null(output);
    test_graph_end(test);
}

static void build_a_bit_of_everything(trv_builder *builder) {
    build_loop(builder);
    trv_value *x = trv_input(builder, "x", TRV_TYPE(TRV_F32, trv_builder_symbol(builder), 20));
    trv_value *weights = trv_sin(builder, trv_iota(builder, TRV_TYPE(TRV_F32, 4, 20), 1));
    trv_value *y =
        trv_gelu(builder, trv_linear(builder, trv_rms_norm(builder, x, NULL, 1), weights, NULL));
    trv_output(
        builder, NULL,
        trv_mean(builder, trv_concat(builder, (trv_value *[]){y, x}, 2, 1), TRV_INTS(0), false));
}

static trv_status compile_and_run(trv_runtime *runtime, void *context) {
    (void)context;
    trv_builder *builder = NULL;
    trv_function *function = NULL;
    trv_module *module = NULL;
    trv_session *session = NULL;
    trv_executable *executable = NULL;
    trv_tensor *tensors[4] = {0};

    trv_status status = trv_builder_create(runtime, &builder);
    build_a_bit_of_everything(builder);
    status = status ? status : trv_builder_finish(builder, &function);
    status = status ? status : trv_module_from_function(function, &module);
    status = status ? status : trv_session_open(runtime, NULL, &session);
    status = status ? status : trv_session_compile(session, module, NULL, &executable);
    status =
        status ? status : trv_tensor_create(runtime, TRV_SCALAR(TRV_I32), NULL, 0, &tensors[0]);
    status = status ? status
                    : trv_tensor_create(runtime, TRV_TYPE(TRV_F32, 3, 20), NULL, 0, &tensors[1]);
    status = status ? status : trv_executable_run(executable, tensors, 2, tensors + 2, 2, NULL);

    for (int i = 0; i < 4; i++) {
        trv_tensor_release(tensors[i]);
    }
    trv_session_release(session);
    trv_executable_release(executable);
    trv_module_release(module);
    trv_function_release(function);
    trv_builder_release(builder);
    return status;
}

static void any_failed_allocation_is_a_status_and_leaks_nothing(void **state) {
    (void)state;
    fail_each_allocation(compile_and_run, NULL);
}

static trv_status count_call(const trv_custom_call *call) {
    ++*(int *)call->user;
    return TRV_OK;
}

static void a_custom_op_without_results_runs_whatever_its_name(void **state) {
    (void)state;
    static const char *const names[] = {"shape_assertion", "trivet.shape_assertion"};
    test_graph *test = test_graph_start(1);
    int calls = 0;
    trv_value *x =
        trv_input(test->builder, "x", TRV_TYPE(TRV_F32, trv_builder_symbol(test->builder)));
    for (size_t i = 0; i < 2; i++) {
        trv_custom_op_options options = {sizeof options, names[i], .run = count_call,
                                         .user = &calls};
        trv_custom_op *op = NULL;
        assert_ok(trv_custom_op_create(test->runtime, &options, &op));
        trv_custom(test->builder, op, NULL, 0, &x, 1, NULL, 0);
        trv_custom_op_release(op);
    }
    trv_output(test->builder, NULL, x);

    run_one(test, test_compile(test), test_random(test, TRV_TYPE(TRV_F32, 2)));
    assert_int_equal(calls, 2);
    test_graph_end(test);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_compile_runs_any_size),
        cmocka_unit_test(wrong_arguments_are_refused_and_the_executable_stays_usable),
        cmocka_unit_test(a_donated_input_becomes_the_output),
        cmocka_unit_test(outputs_may_be_bound_to_each_others_inputs),
        cmocka_unit_test(a_warm_run_of_a_small_network_allocates_nothing),
        cmocka_unit_test(loops_and_branches_use_the_values_around_them),
        cmocka_unit_test(a_called_function_and_a_bound_input_settle_their_symbols),
        cmocka_unit_test(a_custom_op_gets_its_attributes_and_can_fail_the_run),
        cmocka_unit_test(any_failed_allocation_is_a_status_and_leaks_nothing),
        cmocka_unit_test(a_custom_op_without_results_runs_whatever_its_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
