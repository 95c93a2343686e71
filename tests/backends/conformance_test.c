// What every back end must do with sessions, tensors and runs. TRIVET_TEST_DEVICE chooses the back
// end, and test_conformance.py runs the suite on XLA's plugin.
#include <math.h>

#include "support/graph.h"
#include "tensor/tensor.h"

static test_graph *start(void) {
    return test_graph_start_on(test_device(), 1);
}

static trv_tensor *upload(test_graph *test, trv_tensor *tensor) {
    trv_tensor *copy = NULL;
    assert_ok(trv_session_upload(test->session, tensor, &copy));
    return test_adopt(test, copy);
}

// total + step, on f32 vectors of any one length.
static trv_executable *compile_sum(test_graph *test) {
    trv_builder *builder = test->builder;
    trv_type type = TRV_TYPE(TRV_F32, trv_builder_symbol(builder));
    trv_value *total = trv_input(builder, "total", type);
    trv_output(builder, "total", trv_add(builder, total, trv_input(builder, "step", type)));
    return test_compile(test);
}

static trv_run_options donating_first(void) {
    static const trv_use uses[] = {TRV_READ_WRITE, TRV_READ_ONLY};
    trv_run_options options;
    trv_run_options_init(&options);
    options.uses = uses;
    return options;
}

static void every_element_type_goes_to_the_device_and_back(void **state) {
    (void)state;
    test_graph *test = start();
    const trv_type types[] = {TRV_SCALAR(0), TRV_TYPE(0, 0, 3), TRV_TYPE(0, 2, 3, 5)};
    for (trv_dtype dtype = TRV_BOOL; dtype <= TRV_F64; dtype++) {
        for (size_t i = 0; i < 3; i++) {
            trv_tensor *host = test_random(test, trv_type_with_dtype(&types[i], dtype));
            trv_tensor *copy = upload(test, host);
            assert_same_bits(test_on_host(test, copy), host);
            assert_same_bits(test_on_host(test, upload(test, copy)), host);
        }
    }

    float elements[2];
    trv_tensor *pair = upload(test, test_tensor(test, TRV_TYPE(TRV_F32, 2), ELEMENTS(3, 4)));
    assert_fails(trv_tensor_read(pair, elements, 4), TRV_INVALID_ARGUMENT, "takes 8 bytes");
    assert_ok(trv_tensor_read(pair, elements, sizeof elements));
    assert_true(elements[0] == 3 && elements[1] == 4);
    assert_int_equal(trv_tensor_data(pair) != NULL,
                     trv_session_get_device_info(test->session)->is_host);
    test_graph_end(test);
}

static void a_run_may_have_no_inputs_no_outputs_or_one_value_twice(void **state) {
    (void)state;
    test_graph *test = start();
    trv_value *counted = trv_iota(test->builder, TRV_TYPE(TRV_U8, 3), 0);
    assert_elements(test_run(test, counted), TRV_TYPE(TRV_U8, 3), ELEMENTS(0, 1, 2));

    trv_tensor *x = test_tensor(test, TRV_TYPE(TRV_I64, 2), ELEMENTS(3000000000, -1));
    test_input(test, x);
    test_run_all(test, NULL, 0, NULL);

    trv_tensor *results[2];
    trv_value *same = test_input(test, upload(test, x));
    test_input(test, x);
    test_run_all(test, (trv_value *[]){same, same}, 2, results);
    assert_same_bits(results[0], x);
    assert_same_bits(results[1], x);
    test_graph_end(test);
}

static void one_executable_takes_any_size_from_host_or_device(void **state) {
    (void)state;
    test_graph *test = start();
    trv_executable *sum = compile_sum(test);
    for (int64_t size = 0; size <= 40; size += 20) {
        trv_tensor *x = test_random(test, TRV_TYPE(TRV_F32, size));
        trv_tensor *output = NULL;
        assert_ok(
            trv_executable_run(sum, (trv_tensor *[]){x, upload(test, x)}, 2, &output, 1, NULL));

        trv_tensor *doubled = test_on_host(test, test_adopt(test, output));
        assert_int_equal(trv_tensor_type(doubled)->dims[0], size);
        for (int64_t i = 0; i < size; i++) {
            assert_near(element_of(doubled, i), 2 * element_of(x, i), 0);
        }
    }
    test_graph_end(test);
}

static void a_donated_tensor_is_updated_where_it_lies(void **state) {
    (void)state;
    test_graph *test = start();
    trv_executable *sum = compile_sum(test);
    trv_run_options options = donating_first();
    trv_type type = TRV_TYPE(TRV_F32, 2);
    trv_tensor *step = test_tensor(test, type, ELEMENTS(1, 10));

    trv_tensor *totals[] = {upload(test, step), test_tensor(test, type, ELEMENTS(1, 10))};
    for (size_t i = 0; i < 2; i++) {
        for (int round = 0; round < 3; round++) {
            assert_ok(trv_executable_run(sum, (trv_tensor *[]){totals[i], step}, 2, &totals[i], 1,
                                         &options));
        }
        assert_elements(test_on_host(test, totals[i]), type, ELEMENTS(4, 40));
    }
    assert_elements(step, type, ELEMENTS(1, 10));

    // Its memory goes to the output: a device says so, and the host shows it.
    trv_tensor *output = NULL;
    assert_ok(trv_executable_run(sum, (trv_tensor *[]){totals[0], step}, 2, &output, 1, &options));
    assert_elements(test_on_host(test, test_adopt(test, output)), type, ELEMENTS(5, 50));
    if (trv_session_get_device_info(test->session)->is_host) {
        assert_ptr_equal(trv_tensor_data(output), trv_tensor_data(totals[0]));
    } else {
        assert_fails(trv_tensor_to_host(totals[0], &output), TRV_INVALID_ARGUMENT, "was donated");
        assert_fails(
            trv_executable_run(sum, (trv_tensor *[]){step, totals[0]}, 2, &output, 1, NULL),
            TRV_INVALID_ARGUMENT, "input 1: the tensor of f32[2] was donated");
    }
    test_graph_end(test);
}

static void asynchronous_runs_feed_each_other(void **state) {
    (void)state;
    test_graph *test = start();
    trv_executable *sum = compile_sum(test);
    trv_run_options options = donating_first();
    trv_type type = TRV_TYPE(TRV_F32, 2);
    trv_tensor *step = test_tensor(test, type, ELEMENTS(1, 10));

    trv_tensor *total = trv_tensor_retain(upload(test, step));
    for (int round = 0; round < 999; round++) {
        trv_tensor *inputs[] = {total, step};
        assert_ok(trv_executable_start(sum, inputs, 2, &total, 1, &options, NULL));
        trv_tensor_release(inputs[0]);
    }
    assert_true(trv_type_equal(trv_tensor_type(test_adopt(test, total)), &type));

    trv_tensor *last = NULL;
    assert_ok(trv_executable_run(sum, (trv_tensor *[]){total, step}, 2, &last, 1, NULL));
    assert_elements(test_on_host(test, test_adopt(test, last)), type, ELEMENTS(1001, 10010));
    test_graph_end(test);
}

static void wrong_arguments_fail_before_anything_runs(void **state) {
    (void)state;
    test_graph *test = start();
    trv_value *x = trv_input(test->builder, "x", TRV_TYPE(TRV_F32, 2, 3));
    trv_output(test->builder, NULL, trv_neg(test->builder, x));
    trv_executable *negate = test_compile(test);

    trv_tensor *right = test_random(test, TRV_TYPE(TRV_F32, 2, 3));
    trv_tensor *turned = upload(test, test_random(test, TRV_TYPE(TRV_F32, 3, 2)));
    trv_tensor *whole = upload(test, test_random(test, TRV_TYPE(TRV_I32, 2, 3)));
    trv_tensor *outputs[2] = {NULL};
    assert_fails(trv_executable_run(negate, &turned, 1, outputs, 1, NULL), TRV_INVALID_ARGUMENT,
                 "f32[3,2]");
    assert_fails(trv_executable_start(negate, &whole, 1, outputs, 1, NULL, NULL),
                 TRV_INVALID_ARGUMENT, "i32[2,3]");
    assert_fails(trv_executable_start(negate, NULL, 0, outputs, 1, NULL, NULL),
                 TRV_INVALID_ARGUMENT, "expected 1 inputs, found 0");
    assert_fails(trv_executable_start(negate, &right, 1, outputs, 2, NULL, NULL),
                 TRV_INVALID_ARGUMENT, "expected 1 outputs, found 2");
    assert_fails(trv_executable_run(negate, &right, 1, &turned, 1, NULL), TRV_INVALID_ARGUMENT,
                 "the tensor bound to it is f32[3,2]");
    assert_null(outputs[0]);
    test_graph_end(test);
}

static void a_tensor_outlives_its_session_and_serves_no_other(void **state) {
    (void)state;
    test_graph *test = start();
    trv_executable *sum = compile_sum(test);
    trv_tensor *host = test_random(test, TRV_TYPE(TRV_F32, 5));

    trv_session *other = NULL;
    trv_tensor *foreign = NULL;
    assert_ok(trv_session_open(test->runtime, test_device(), &other));
    assert_ok(trv_session_upload(other, host, &foreign));
    trv_session_release(other);
    assert_same_bits(test_on_host(test, test_adopt(test, foreign)), host);

    if (!trv_session_get_device_info(test->session)->is_host) {
        assert_fails(trv_executable_run(sum, (trv_tensor *[]){host, foreign}, 2, &host, 1, NULL),
                     TRV_INVALID_ARGUMENT, "input 1 lies on the device of another session");
        trv_tensor *sparse = NULL;
        assert_fails(trv_sparse_convert(foreign, NULL, &sparse), TRV_INVALID_ARGUMENT,
                     "on a device");
        trv_constant(test->builder, foreign);
        assert_fails(trv_builder_status(test->builder), TRV_INVALID_ARGUMENT, "on a device");
    }
    test_graph_end(test);
}

static void integer_arithmetic_never_traps_and_conversions_saturate(void **state) {
    (void)state;
    test_graph *test = start();
    trv_builder *builder = test->builder;
    trv_type type = TRV_TYPE(TRV_I32, 3);
    trv_value *a = test_input(test, test_tensor(test, type, ELEMENTS(7, INT32_MIN, -7)));
    trv_value *b = test_input(test, test_tensor(test, type, ELEMENTS(0, -1, 2)));
    trv_value *x =
        test_input(test, test_tensor(test, TRV_TYPE(TRV_F32, 3), ELEMENTS(NAN, 1e20, -2.9)));
    trv_value *outputs[] = {trv_div(builder, a, b), trv_rem(builder, a, b),
                            trv_convert(builder, x, TRV_I32), trv_take(builder, b, a, 0),
                            trv_reduce(builder, TRV_REDUCE_MAX, x, TRV_INTS(0), false)};

    trv_tensor *results[5];
    test_run_all(test, outputs, 5, results);
    assert_elements(results[0], type, ELEMENTS(-1, INT32_MIN, -3));
    assert_elements(results[1], type, ELEMENTS(7, 0, -1));
    assert_elements(results[2], type, ELEMENTS(0, INT32_MAX, -2));
    assert_elements(results[3], type, ELEMENTS(2, 0, 0));
    assert_elements(results[4], TRV_SCALAR(TRV_F32), ELEMENTS(NAN));
    test_graph_end(test);
}

static void loops_and_branches_use_weights_and_values_from_outside(void **state) {
    (void)state;
    test_graph *test = start();
    trv_builder *builder = test->builder;
    trv_type vector = TRV_TYPE(TRV_I32, 100);
    trv_tensor *weights = test_random(test, vector);
    trv_value *outer = trv_constant(builder, weights);
    trv_value *limit = test_input(test, test_tensor(test, TRV_SCALAR(TRV_I32), ELEMENTS(3)));

    trv_builder *condition = trv_region(builder);
    trv_value *count = trv_input(condition, NULL, TRV_SCALAR(TRV_I32));
    trv_input(condition, NULL, vector);
    trv_output(condition, NULL, trv_less(condition, count, limit));

    trv_builder *body = trv_region(builder);
    count = trv_input(body, NULL, TRV_SCALAR(TRV_I32));
    trv_value *total = trv_input(body, NULL, vector);
    trv_builder *branches[] = {trv_region(body), trv_region(body)};
    trv_output(branches[0], NULL, trv_constant(branches[0], weights));
    trv_output(branches[1], NULL, trv_add(branches[1], total, trv_mul(branches[1], outer, limit)));
    trv_case(body, count, branches, 2, &total, 1);
    trv_output(body, NULL, trv_add(body, count, trv_integer(body, TRV_I32, 1)));
    trv_output(body, NULL, total);

    trv_value *ends[2];
    trv_value *starts[] = {trv_integer(builder, TRV_I32, 0), trv_full(builder, vector, 99)};
    trv_while(builder, condition, body, starts, 2, ends);
    trv_tensor *result = test_run(test, ends[1]);
    for (size_t i = 0; i < 100; i++) {
        assert_near(element_of(result, i), 7 * element_of(weights, i), 0);
    }
    test_graph_end(test);
}

static trv_status run_everything(trv_session *session, trv_module *module, trv_tensor **tensors) {
    trv_runtime *runtime = trv_session_runtime(session);
    trv_type type = TRV_TYPE(TRV_F32, 64);
    TRV_TRY(trv_tensor_create(runtime, type, NULL, 0, &tensors[0]));

    trv_builder *builder = NULL;
    trv_function *function = NULL;
    TRV_TRY(trv_builder_create(runtime, &builder));
    trv_value *x = trv_input(builder, "x", type);
    trv_output(builder, "y", trv_add(builder, x, trv_constant(builder, tensors[0])));
    trv_status status = trv_builder_finish(builder, &function);
    trv_builder_release(builder);
    status = status ? status : trv_module_add(module, "main", function);
    trv_function_release(function);
    TRV_TRY(status);

    trv_executable *executable = NULL;
    TRV_TRY(trv_session_upload(session, tensors[0], &tensors[1]));
    TRV_TRY(trv_session_compile(session, module, NULL, &executable));
    status = trv_executable_start(executable, &tensors[1], 1, &tensors[2], 1, NULL, NULL);
    status = status ? status : trv_tensor_to_host(tensors[2], &tensors[3]);
    trv_executable_release(executable);
    return status;
}

static trv_status open_and_run(trv_runtime *runtime, void *context) {
    (void)context;
    trv_session *session = NULL;
    trv_module *module = NULL;
    trv_tensor *tensors[4] = {NULL};
    trv_status status = trv_session_open(runtime, test_device(), &session);
    status = status ? status : trv_module_create(runtime, &module);
    status = status ? status : run_everything(session, module, tensors);

    for (size_t i = 0; i < 4; i++) {
        trv_tensor_release(tensors[i]);
    }
    trv_module_release(module);
    trv_session_release(session);
    return status;
}

static void any_failed_allocation_is_a_status_and_leaks_nothing(void **state) {
    (void)state;
    fail_each_allocation(open_and_run, NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_element_type_goes_to_the_device_and_back),
        cmocka_unit_test(a_run_may_have_no_inputs_no_outputs_or_one_value_twice),
        cmocka_unit_test(one_executable_takes_any_size_from_host_or_device),
        cmocka_unit_test(a_donated_tensor_is_updated_where_it_lies),
        cmocka_unit_test(asynchronous_runs_feed_each_other),
        cmocka_unit_test(wrong_arguments_fail_before_anything_runs),
        cmocka_unit_test(a_tensor_outlives_its_session_and_serves_no_other),
        cmocka_unit_test(integer_arithmetic_never_traps_and_conversions_saturate),
        cmocka_unit_test(loops_and_branches_use_weights_and_values_from_outside),
        cmocka_unit_test(any_failed_allocation_is_a_status_and_leaks_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
