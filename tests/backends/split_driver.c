// Split plans on the device that TRIVET_TEST_DEVICE names. test_split.py runs this with XLA's.
#include "base/arithmetic.h"
#include "runtime/session.h"
#include "support/mixed_graph.h"

typedef struct limits {
    uint32_t missing_dtypes;
    uint32_t inner_dtypes;
} limits;

static const limits all_limits[] = {
    {0, 0},
    {TRV_DTYPE_BIT(TRV_I64) | TRV_DTYPE_BIT(TRV_BOOL), 0},
    {0, TRV_DTYPE_BIT(TRV_I64) | TRV_DTYPE_BIT(TRV_BOOL)},
};

// The device's own methods, and how often they have been called.
static trv_backend_methods real;
static size_t uploads;
static size_t device_runs;

static trv_status count_upload(trv_backend *backend, const trv_tensor *tensor, trv_tensor **out) {
    uploads++;
    return real.upload(backend, tensor, out);
}

static trv_status count_run(trv_backend *backend, const trv_backend_plan *plan,
                            trv_tensor *const *inputs, trv_tensor **outputs,
                            const trv_run_options *options) {
    device_runs++;
    return real.run(backend, plan, inputs, outputs, options);
}

static test_graph *start(const char *host_ops, limits chosen) {
    static trv_backend_methods counting;
    static trv_capabilities capabilities;
    test_graph *test = test_graph_start_on(test_device(), 1);
    test->options.host_ops = host_ops;
    test->options.split = TRV_SPLIT_ALWAYS;

    trv_backend *device = test->session->backend;
    assert_non_null(device->capabilities);
    capabilities = *device->capabilities;
    capabilities.missing_dtypes = chosen.missing_dtypes;
    capabilities.inner_dtypes = chosen.inner_dtypes;
    device->capabilities = &capabilities;

    counting = real = *device->methods;
    counting.upload = count_upload;
    counting.run = count_run;
    device->methods = &counting;
    uploads = device_runs = 0;
    return test;
}

static void run_mixed(test_graph *test, uint64_t seed, trv_tensor **out_results) {
    test->seed = seed;
    trv_function *function = mixed_graph(test);
    assert_ok(trv_executable_run(test_compile_function(test, function), test->inputs.items,
                                 function->input_count, out_results, MIXED_OUTPUTS, NULL));
    for (size_t i = 0; i < MIXED_OUTPUTS; i++) {
        out_results[i] = test_on_host(test, test_adopt(test, out_results[i]));
    }
}

static void random_graphs_give_the_unsplit_results(void **state) {
    (void)state;
    size_t count = test_is_full() ? 120 : 24;
    size_t all_runs = 0;
    for (size_t i = 0; i < count; i++) {
        test_graph *whole = test_graph_start(1);
        test_graph *split = start(NULL, all_limits[i % TRV_COUNT_OF(all_limits)]);
        trv_tensor *expected[MIXED_OUTPUTS] = {0};
        trv_tensor *found[MIXED_OUTPUTS] = {0};
        run_mixed(whole, 1 + i / TRV_COUNT_OF(all_limits), expected);
        run_mixed(split, 1 + i / TRV_COUNT_OF(all_limits), found);

        // The sign of a zero sum depends on the order of its terms.
        for (size_t k = 0; k < MIXED_OUTPUTS; k++) {
            if (expected[k]->type.dtype == TRV_F32) {
                assert_tensors_near(found[k], expected[k], 0);
            } else {
                assert_same_bits(found[k], expected[k]);
            }
        }
        assert_true(device_runs > 0);
        all_runs += device_runs;
        test_graph_end(whole);
        test_graph_end(split);
    }
    assert_true(all_runs > 2 * count);
}

static void wide_integers_and_masks_cross_unchanged(void **state) {
    (void)state;
    for (size_t i = 0; i < TRV_COUNT_OF(all_limits); i++) {
        test_graph *test = start("reverse", all_limits[i]);
        trv_builder *builder = test->builder;
        trv_tensor *wide = test_random(test, TRV_TYPE(TRV_I64, 3));
        memcpy(wide->data, (int64_t[]){BEYOND_DOUBLE, INT64_MIN + 1, 5}, wide->size);
        trv_value *x =
            test_input(test, test_tensor(test, TRV_TYPE(TRV_F32, 3), ELEMENTS(-1, 2, 3)));

        trv_value *n = trv_neg(builder, test_input(test, wide));
        trv_value *mask = trv_less(builder, trv_neg(builder, x), x);
        trv_value *outputs[] = {trv_neg(builder, trv_reverse(builder, n, TRV_INTS(0))),
                                trv_not(builder, trv_reverse(builder, mask, TRV_INTS(0)))};
        trv_tensor *results[2];
        test_run_all(test, outputs, 2, results);

        const int64_t expected[] = {5, INT64_MIN + 1, BEYOND_DOUBLE};
        assert_memory_equal(results[0]->data, expected, sizeof expected);
        assert_elements(results[1], TRV_TYPE(TRV_BOOL, 3), ELEMENTS(0, 0, 1));
        assert_int_equal(device_runs, all_limits[i].missing_dtypes ? 1 : 2);
        test_graph_end(test);
    }
}

// (x, y) -> (|2x| + 2x, x), for any length. The host takes the absolute value.
static trv_executable *compile_step(test_graph *test) {
    trv_builder *builder = test->builder;
    trv_value *x = trv_input(builder, "x", TRV_TYPE(TRV_F32, trv_builder_symbol(builder)));
    trv_input(builder, "y", *trv_value_type(x));
    trv_value *twice = trv_add(builder, x, x);
    trv_output(builder, NULL, trv_add(builder, trv_abs(builder, twice), twice));
    trv_output(builder, NULL, x);
    return test_compile(test);
}

static trv_tensor *pair(test_graph *test, double first, double second, bool is_on_device) {
    trv_tensor *tensor = test_tensor(test, TRV_TYPE(TRV_F32, 2), ELEMENTS(first, second));
    trv_tensor *uploaded = NULL;
    if (is_on_device) {
        assert_ok(trv_session_upload(test->session, tensor, &uploaded));
        return test_adopt(test, uploaded);
    }
    return tensor;
}

static void expect_pair(test_graph *test, trv_tensor *tensor, double first, double second) {
    assert_elements(test_on_host(test, tensor), TRV_TYPE(TRV_F32, 2), ELEMENTS(first, second));
}

static void a_value_stays_on_the_device_between_its_segments(void **state) {
    (void)state;
    test_graph *test = start("abs", all_limits[0]);
    trv_tensor *inputs[] = {pair(test, -1, 3, false), pair(test, 0, 0, false)};
    trv_tensor *outputs[] = {pair(test, 0, 0, false), pair(test, 0, 0, false)};
    assert_ok(trv_executable_run(compile_step(test), inputs, 2, outputs, 2, NULL));

    // x and |2x| go up, and 2x does not.
    assert_int_equal(device_runs, 2);
    assert_int_equal(uploads, 2);
    expect_pair(test, outputs[0], 0, 12);
    expect_pair(test, inputs[0], -1, 3);
    test_graph_end(test);
}

static void donated_inputs_may_be_bound_as_outputs(void **state) {
    (void)state;
    test_graph *test = start("abs", all_limits[0]);
    trv_executable *step = compile_step(test);
    trv_run_options options;
    trv_run_options_init(&options);
    options.uses = (trv_use[]){TRV_READ_WRITE, TRV_READ_WRITE};

    for (int places = 0; places < 4; places++) {
        trv_tensor *tensors[] = {pair(test, -1, 3, places & 1), pair(test, 7, 7, places & 2)};
        assert_ok(trv_executable_run(step, tensors, 2, tensors, 2, &options));
        expect_pair(test, tensors[1], -1, 3);
        assert_ok(trv_executable_run(step, tensors, 2, tensors, 2, &options));
        expect_pair(test, tensors[0], 0, 48);
        expect_pair(test, tensors[1], 0, 12);
    }
    test_graph_end(test);
}

static void asynchronous_runs_chain(void **state) {
    (void)state;
    test_graph *test = start("abs", all_limits[0]);
    trv_executable *step = compile_step(test);
    trv_tensor *values[8] = {pair(test, -1, 3, false), pair(test, 0, 0, true)};
    for (size_t i = 0; i < 6; i += 2) {
        assert_ok(trv_executable_start(step, values + i, 2, values + i + 2, 2, NULL, NULL));
        test_adopt(test, values[i + 2]);
        test_adopt(test, values[i + 3]);
    }

    expect_pair(test, values[6], 0, 192);
    expect_pair(test, values[7], 0, 48);
    expect_pair(test, values[2], 0, 12);
    test_graph_end(test);
}

static trv_status add_up(const trv_custom_call *call) {
    *(float *)call->user += *(const float *)call->inputs[0];
    return *(float *)call->user < 10 ? TRV_OK : trv_fail(TRV_OUT_OF_RANGE, "too much");
}

static void custom_ops_run_on_the_host_and_may_fail(void **state) {
    (void)state;
    test_graph *test = start(NULL, all_limits[0]);
    float sum = 0;
    trv_custom_op_options options = {sizeof options, "add_up", .run = add_up, .user = &sum};
    trv_custom_op *op = NULL;
    assert_ok(trv_custom_op_create(test->runtime, &options, &op));

    trv_value *x = trv_neg(test->builder, test_input(test, pair(test, -6, 0, false)));
    trv_custom(test->builder, op, NULL, 0, &x, 1, NULL, 0);
    trv_custom_op_release(op);
    trv_output(test->builder, NULL, x);
    trv_executable *executable = test_compile(test);

    trv_tensor *results[2] = {0};
    assert_ok(trv_executable_run(executable, test->inputs.items, 1, results, 1, NULL));
    assert_near(sum, 6, 0);
    expect_pair(test, test_adopt(test, results[0]), 6, 0);
    assert_fails(trv_executable_run(executable, test->inputs.items, 1, results + 1, 1, NULL),
                 TRV_OUT_OF_RANGE, "too much");
    assert_null(results[1]);
    assert_int_equal(device_runs, 2);
    test_graph_end(test);
}

static void sparse_ops_run_on_the_host(void **state) {
    (void)state;
    test_graph *test = start(NULL, all_limits[0]);
    trv_builder *builder = test->builder;
    trv_tensor *matrix = NULL;
    trv_type type = TRV_TYPE(TRV_F32, 2, 2);
    type.storage = TRV_SPARSE;
    assert_ok(trv_sparse_from_entries(test->runtime, type, (int64_t[]){0, 1, 1, 0}, (float[]){2, 3},
                                      2, NULL, &matrix));

    trv_value *operands[2] = {test_input(test, test_adopt(test, matrix))};
    operands[1] = trv_neg(builder, test_input(test, pair(test, 1, 10, false)));
    trv_value *product = trv_contract(builder, "ij,j->i", TRV_PLUS_TIMES, operands, 2, NULL);
    trv_output(builder, NULL, trv_neg(builder, product));
    trv_output(builder, NULL, trv_reformat(builder, operands[0], NULL, TRV_F64));

    trv_tensor *results[2];
    assert_ok(
        trv_executable_start(test_compile(test), test->inputs.items, 2, results, 2, NULL, NULL));
    expect_pair(test, test_adopt(test, results[0]), 20, 3);
    assert_int_equal(trv_sparse_stored_count(test_on_host(test, test_adopt(test, results[1]))), 2);
    assert_int_equal(device_runs, 2);
    test_graph_end(test);
}

// The plugin compiles again whenever planning fails, so the graph is small.
static void every_allocation_may_fail(void **state) {
    (void)state;
    test_graph *test = start("abs", all_limits[0]);
    trv_executable *step = compile_step(test);
    trv_tensor *inputs[] = {pair(test, -1, 3, false), pair(test, 0, 0, false)};

    trv_tensor *outputs[2] = {0};
    for (int round = 0; round < 2; round++) {
        outputs[0] = outputs[1] = NULL;
        for (size_t failing = 1; !outputs[0]; failing++) {
            test->watched.fail_at = test->watched.made + failing;
            trv_status status = trv_executable_run(step, inputs, 2, outputs, 2, NULL);
            assert_true(status ? trv_status_code(status) == TRV_OUT_OF_MEMORY : !!outputs[1]);
            trv_status_release(status);
        }

        test->watched.fail_at = 0;
        expect_pair(test, test_adopt(test, outputs[0]), 0, 12);
        test_adopt(test, outputs[1]);
    }
    test_graph_end(test);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_graphs_give_the_unsplit_results),
        cmocka_unit_test(wide_integers_and_masks_cross_unchanged),
        cmocka_unit_test(a_value_stays_on_the_device_between_its_segments),
        cmocka_unit_test(donated_inputs_may_be_bound_as_outputs),
        cmocka_unit_test(asynchronous_runs_chain),
        cmocka_unit_test(custom_ops_run_on_the_host_and_may_fail),
        cmocka_unit_test(sparse_ops_run_on_the_host),
        cmocka_unit_test(every_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
