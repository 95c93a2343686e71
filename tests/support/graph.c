#include "support/graph.h"

#include <stdlib.h>

#include "ir/function.h"

test_graph *test_graph_start_on(const char *device, size_t thread_count) {
    test_graph *test = trv_allocate(&trv_system_allocator, 1, sizeof *test);
    assert_non_null(test);
    test->runtime = test_runtime(thread_count, &test->watched);
    trv_arena_init(&test->arena, &trv_system_allocator);
    trv_compile_options_init(&test->options);
    assert_ok(trv_session_open(test->runtime, device, &test->session));
    assert_ok(trv_builder_create(test->runtime, &test->builder));
    return test;
}

test_graph *test_graph_start(size_t thread_count) {
    return test_graph_start_on("cpu", thread_count);
}

void test_graph_end(test_graph *test) {
    trv_builder_release(test->builder);
    trv_session_release(test->session);
    trv_runtime_release(test->runtime);
    trv_arena_clear(&test->arena);
    assert_int_equal(test->watched.live, 0);
    trv_free(&trv_system_allocator, test);
}

trv_tensor *test_adopt(test_graph *test, trv_tensor *tensor) {
    assert_ok(trv_tensor_keep(tensor, &test->arena));
    trv_tensor_release(tensor);
    return tensor;
}

trv_tensor *test_on_host(test_graph *test, trv_tensor *tensor) {
    trv_tensor *host = NULL;
    assert_ok(trv_tensor_to_host(tensor, &host));
    return test_adopt(test, host);
}

const char *test_device(void) {
    const char *device = getenv("TRIVET_TEST_DEVICE");
    return device ? device : "cpu";
}

static trv_tensor *zeros(test_graph *test, trv_type type) {
    trv_tensor *tensor = NULL;
    assert_ok(trv_tensor_create(test->runtime, type, NULL, 0, &tensor));
    return test_adopt(test, tensor);
}

trv_tensor *test_tensor(test_graph *test, trv_type type, const double *elements, size_t count) {
    trv_tensor *tensor = zeros(test, type);
    assert_int_equal(count, trv_type_elements(&type));
    for (size_t i = 0; i < count; i++) {
        trv_element_set_f64(type.dtype, tensor->data, i, elements[i]);
    }
    return tensor;
}

trv_tensor *test_random(test_graph *test, trv_type type) {
    trv_tensor *tensor = zeros(test, type);
    for (size_t i = 0; i < trv_type_elements(&type); i++) {
        double value = random_float(&test->seed);
        if (!trv_dtype_is(type.dtype, TRV_KIND_FLOAT)) {
            value = type.dtype == TRV_BOOL ? value > 0 : value * 9;
        }
        trv_element_set_f64(type.dtype, tensor->data, i, value);
    }
    return tensor;
}

trv_value *test_input(test_graph *test, trv_tensor *tensor) {
    assert_ok(TRV_ARRAY_PUSH(&test->arena.allocator, &test->inputs, tensor));
    return trv_input(test->builder, NULL, tensor->type);
}

trv_function *test_finish(test_graph *test) {
    trv_function *function = NULL;
    assert_ok(trv_builder_finish(test->builder, &function));
    assert_ok(trv_function_keep(function, &test->arena));
    trv_function_release(function);

    trv_builder_release(test->builder);
    assert_ok(trv_builder_create(test->runtime, &test->builder));
    test->inputs.count = 0;
    return function;
}

static void release_executable(void *executable) {
    trv_executable_release(executable);
}

trv_executable *test_compile_function(test_graph *test, trv_function *function) {
    trv_module *module = NULL;
    trv_executable *executable = NULL;
    assert_ok(trv_module_from_function(function, &module));
    assert_ok(trv_session_compile(test->session, module, &test->options, &executable));
    trv_module_release(module);
    assert_ok(trv_arena_adopt(&test->arena, release_executable, executable));
    return executable;
}

trv_executable *test_compile(test_graph *test) {
    return test_compile_function(test, test_finish(test));
}

void test_run_all(test_graph *test, trv_value *const *outputs, size_t count,
                  trv_tensor **out_results) {
    for (size_t i = 0; i < count; i++) {
        trv_output(test->builder, NULL, outputs[i]);
        out_results[i] = NULL;
    }

    size_t input_count = test->inputs.count;
    assert_ok(trv_executable_run(test_compile(test), test->inputs.items, input_count, out_results,
                                 count, NULL));
    for (size_t i = 0; i < count; i++) {
        out_results[i] = test_on_host(test, test_adopt(test, out_results[i]));
    }
}

trv_tensor *test_run(test_graph *test, trv_value *output) {
    trv_tensor *result = NULL;
    test_run_all(test, &output, 1, &result);
    return result;
}

double element_of(const trv_tensor *tensor, size_t index) {
    return trv_element_get_f64(tensor->type.dtype, trv_tensor_data(tensor), index);
}

void assert_elements(const trv_tensor *tensor, trv_type type, const double *elements,
                     size_t count) {
    assert_string_equal(TRV_SHOW_TYPE(&tensor->type), TRV_SHOW_TYPE(&type));
    assert_int_equal(count, trv_type_elements(&type));
    for (size_t i = 0; i < count; i++) {
        assert_near(element_of(tensor, i), elements[i], 0);
    }
}

void assert_tensors_near(const trv_tensor *actual, const trv_tensor *expected, double tolerance) {
    assert_string_equal(TRV_SHOW_TYPE(&actual->type), TRV_SHOW_TYPE(&expected->type));
    for (size_t i = 0; i < trv_type_elements(&actual->type); i++) {
        assert_near(element_of(actual, i), element_of(expected, i), tolerance);
    }
}

void assert_same_bits(const trv_tensor *actual, const trv_tensor *expected) {
    assert_string_equal(TRV_SHOW_TYPE(&actual->type), TRV_SHOW_TYPE(&expected->type));
    assert_memory_equal(trv_tensor_data(actual), trv_tensor_data(expected), actual->size);
}
