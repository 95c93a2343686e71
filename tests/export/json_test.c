#include <math.h>
#include <stdio.h>

#include "ir/module.h"
#include "support/graph.h"

// Written by hand from docs/module-json.md: y = x * x + [1, inf], for any number of rows.
static const char version_1[] =
    "{\"format\": \"trivet.module\", \"version\": 1, \"functions\": [{\"name\": \"main\",\n"
    " \"inputs\": [{\"id\": 0, \"name\": \"x\", \"dtype\": \"f32\", \"dims\": [\"rows\", 2]}],\n"
    " \"nodes\": [\n"
    "  {\"op\": \"mul\", \"inputs\": [0, 0], \"attributes\": {},\n"
    "   \"outputs\": [{\"id\": 1, \"dtype\": \"f32\", \"dims\": [\"rows\", 2]}]},\n"
    "  {\"op\": \"constant\", \"inputs\": [], \"attributes\": {\"tensor\":\n"
    "    {\"dtype\": \"f32\", \"dims\": [2], \"elements\": [1, \"inf\"]}},\n"
    "   \"outputs\": [{\"id\": 2, \"dtype\": \"f32\", \"dims\": [2]}]},\n"
    "  {\"op\": \"broadcast\", \"inputs\": [2],\n"
    "   \"attributes\": {\"dims\": [\"rows\", 2], \"axes\": [1]},\n"
    "   \"outputs\": [{\"id\": 3, \"dtype\": \"f32\", \"dims\": [\"rows\", 2]}]},\n"
    "  {\"op\": \"add\", \"inputs\": [1, 3], \"attributes\": {},\n"
    "   \"outputs\": [{\"id\": 4, \"dtype\": \"f32\", \"dims\": [\"rows\", 2]}]}],\n"
    " \"outputs\": [{\"id\": 4, \"name\": \"y\"}]}]}";

static void a_file_of_version_1_loads_and_runs(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_module *module = NULL;
    assert_ok(trv_module_parse(test->runtime, version_1, strlen(version_1), NULL, &module));

    trv_tensor *input = test_tensor(test, TRV_TYPE(TRV_F32, 2, 2), ELEMENTS(2, 0, 3, 0));
    trv_tensor *output = NULL;
    assert_ok(trv_executable_run(test_compile_function(test, trv_module_find(module, NULL)), &input,
                                 1, &output, 1, NULL));
    assert_elements(test_adopt(test, output), input->type, ELEMENTS(5, INFINITY, 10, INFINITY));
    trv_module_release(module);
    test_graph_end(test);
}

static void assert_edit_fails(test_graph *test, const char *from, const char *to, trv_code code,
                              const char *text) {
    const char *place = strstr(version_1, from);
    assert_non_null(place);
    trv_writer json = {&test->arena.allocator};
    trv_write_format(&json, "%.*s%s%s", (int)(place - version_1), version_1, to,
                     place + strlen(from));

    trv_module *module = NULL;
    assert_fails(trv_module_parse(test->runtime, json.bytes.items, json.bytes.count, NULL, &module),
                 code, text);
    assert_null(module);
}

static void malformed_cyclic_and_inconsistent_files_are_refused(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    assert_edit_fails(test, "[0, 0]", "[0, 0", TRV_INVALID_DATA, "line 4");
    assert_edit_fails(test, "[0, 0]", "[0, 4]", TRV_INVALID_DATA,
                      "node 0: value 4 is used before it is made");
    assert_edit_fails(test, "[0, 0]", "[0]", TRV_INVALID_DATA, "at least 2 operands");
    assert_edit_fails(test, "\"id\": 1", "\"id\": 0", TRV_INVALID_DATA, "made twice");
    assert_edit_fails(test, "1, \"dtype\": \"f32\"", "1, \"dtype\": \"i32\"", TRV_INVALID_DATA,
                      "declared i32[?0,2], but is f32[?0,2]");
    assert_edit_fails(test, "[1, \"inf\"]", "[1]", TRV_INVALID_DATA, "has 2 elements, but 1");
    assert_edit_fails(test, "\"inf\"", "\"nan:0\"", TRV_INVALID_DATA, "expected a value of f32");
    assert_edit_fails(test, "\"axes\": [1]", "\"axes\": [7]", TRV_INVALID_DATA, "axes below 2");
    assert_edit_fails(test, "[\"rows\", 2], \"axes\"", "[\"other\", 2], \"axes\"", TRV_INVALID_DATA,
                      "symbol");
    assert_edit_fails(test, "\"mul\"", "\"frobnicate\"", TRV_UNSUPPORTED, "op frobnicate");
    assert_edit_fails(test, "\"version\": 1", "\"version\": 2", TRV_UNSUPPORTED, "version 2");
    assert_edit_fails(test, "\"version\": 1", "\"version\": 1, \"weights\": \"w\"",
                      TRV_INVALID_DATA, "by its path");
    assert_edit_fails(test, "trivet.module", "other", TRV_INVALID_DATA, "not a module");
    assert_edit_fails(test, "{", "// note\n{", TRV_INVALID_DATA, "JSON starts with a comment");
    assert_edit_fails(test, "{", " /* a\nb */ {", TRV_INVALID_DATA, "JSON starts with a comment");
    assert_edit_fails(test, version_1, "[1, 2]", TRV_INVALID_DATA, "not a module");

    for (size_t size = 1; size < strlen(version_1); size++) {
        trv_module *module = NULL;
        assert_fails(trv_module_parse(test->runtime, version_1, size, NULL, &module),
                     TRV_INVALID_DATA, "line");
    }
    test_graph_end(test);
}

// Random bits, so that there are huge integers, subnormals and NaNs of every payload.
static trv_tensor *random_bytes(test_graph *test, trv_type type) {
    trv_tensor *tensor = NULL;
    assert_ok(trv_tensor_allocate(test->runtime, &type, &tensor));
    for (size_t i = 0; i < tensor->size; i++) {
        uint8_t byte = random_below(&test->seed, 4) == 0 ? 0xFF : (uint8_t)random_bits(&test->seed);
        ((uint8_t *)tensor->data)[i] = type.dtype == TRV_BOOL ? byte & 1 : byte;
    }
    return test_adopt(test, tensor);
}

static trv_module *module_of_every_dtype(test_graph *test) {
    for (trv_dtype dtype = TRV_BOOL; dtype < TRV_DTYPE_COUNT; dtype++) {
        trv_output(test->builder, NULL,
                   trv_constant(test->builder, random_bytes(test, TRV_TYPE(dtype, 2, 256))));
    }

    trv_module *module = NULL;
    trv_function *function = test_finish(test);
    assert_ok(trv_module_from_function(function, &module));
    assert_ok(trv_module_add(module, "other", function));
    return module;
}

static void assert_same_constants(const trv_module *actual, const trv_module *expected) {
    const trv_function *function = trv_module_find(expected, "main");
    assert_ptr_equal(trv_module_find(actual, "main"), trv_module_find(actual, "other"));
    for (size_t i = 0; i < function->output_count; i++) {
        assert_same_bits(trv_match_constant(trv_module_find(actual, "main")->outputs[i]),
                         trv_match_constant(function->outputs[i]));
    }
}

static void constants_keep_every_bit_in_memory_and_in_files(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_module *module = module_of_every_dtype(test);
    trv_module *loaded = NULL;
    trv_tensor *json = NULL;
    assert_ok(trv_module_export(module, "json", NULL, &json));
    assert_ok(
        trv_module_parse(test->runtime, test_adopt(test, json)->data, json->size, NULL, &loaded));
    assert_same_constants(loaded, module);
    trv_module_release(loaded);

    assert_ok(trv_module_save(module, "json", temporary_path("all.json"), NULL));
    assert_ok(trv_module_load(test->runtime, temporary_path("all.json"), NULL, &loaded));
    assert_same_constants(loaded, module);
    trv_module_release(loaded);
    trv_module_release(module);

    module = module_of_every_dtype(test);
    assert_ok(trv_module_save(module, "json", temporary_path("next.json"), NULL));
    assert_int_equal(
        rename(temporary_path("next.json.safetensors"), temporary_path("all.json.safetensors")), 0);
    assert_fails(trv_module_load(test->runtime, temporary_path("all.json"), NULL, &loaded),
                 TRV_INVALID_DATA, "saved with another module");
    trv_module_release(module);
    test_graph_end(test);
}

static void a_sparse_constant_keeps_its_format_and_entries(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_sparse_options options = {sizeof options, "SparseList(SparseList(Element(7)))"};
    trv_type type = {TRV_I64, TRV_SPARSE, 2, {1000000000, 3}};
    trv_tensor *tensor = NULL;
    assert_ok(trv_sparse_from_entries(test->runtime, type, (int64_t[]){999999999, 2},
                                      (int64_t[]){INT64_MAX}, 1, &options, &tensor));
    trv_output(test->builder, NULL, trv_constant(test->builder, test_adopt(test, tensor)));

    trv_module *module = NULL;
    trv_tensor *json = NULL;
    assert_ok(trv_module_of_builder(test->builder, &module));
    assert_ok(trv_module_export(module, "json", NULL, &json));
    trv_module_release(module);
    assert_ok(
        trv_module_parse(test->runtime, test_adopt(test, json)->data, json->size, NULL, &module));

    int64_t value = 0;
    const trv_tensor *loaded = trv_match_constant(trv_module_find(module, NULL)->outputs[0]);
    assert_string_equal(trv_sparse_format(loaded).text, options.format);
    assert_ok(trv_sparse_read(loaded, (int64_t[]){999999999, 2}, &value));
    assert_true(value == INT64_MAX);
    trv_module_release(module);
    test_graph_end(test);
}

static void a_spelled_out_composite_comes_back_as_it_was(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_value *x = trv_input(test->builder, "x", TRV_TYPE(TRV_F32, 4));
    trv_output(test->builder, "y", trv_mul(test->builder, x, trv_sigmoid(test->builder, x)));

    trv_module *module = NULL;
    trv_tensor *first = NULL;
    trv_tensor *second = NULL;
    assert_ok(trv_module_of_builder(test->builder, &module));
    assert_ok(trv_module_export(module, "json", NULL, &first));
    trv_module_release(module);
    assert_ok(trv_module_parse(test->runtime, first->data, first->size, NULL, &module));
    assert_ok(trv_module_export(module, "json", NULL, &second));
    assert_same_bits(test_adopt(test, second), test_adopt(test, first));
    trv_module_release(module);
    test_graph_end(test);
}

static void graphviz_draws_a_fused_block_as_a_group(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_value *x = trv_input(test->builder, "a \"b\"", TRV_TYPE(TRV_F32, 4));
    trv_output(test->builder, "y", trv_exp(test->builder, trv_neg(test->builder, x)));

    trv_module *module = NULL;
    trv_tensor *text = NULL;
    assert_ok(trv_module_of_builder(test->builder, &module));
    assert_fails(trv_module_export(module, "svg", NULL, &text), TRV_INVALID_ARGUMENT, "json, dot");
    assert_ok(trv_module_export(module, "dot", NULL, &text));
    const char *dot = trv_string_copy(&test->arena.allocator,
                                      (trv_string){test_adopt(test, text)->data, text->size});
    assert_non_null(strstr(dot, "label=\"a \\\"b\\\"\\nf32[4]\""));
    assert_non_null(strstr(strstr(dot, "subgraph cluster0"), "    node1 [label=\"exp"));
    assert_non_null(strstr(dot, "node0 -> node1;"));
    trv_module_release(module);
    test_graph_end(test);
}

static trv_status read_and_write(trv_runtime *runtime, void *context) {
    (void)context;
    trv_module *module = NULL;
    trv_tensor *json = NULL;
    TRV_TRY(trv_module_parse(runtime, version_1, strlen(version_1), NULL, &module));
    trv_status status = trv_module_export(module, "json", NULL, &json);
    trv_tensor_release(json);
    trv_module_release(module);
    return status;
}

static void any_failed_allocation_is_a_status_and_leaks_nothing(void **state) {
    (void)state;
    fail_each_allocation(read_and_write, NULL);
}

static const char at_least_two[] =
    "func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {\n"
    "  %n = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xf32>) -> tensor<i32>\n"
    "  %two = stablehlo.constant dense<2> : tensor<i32>\n"
    "  %holds = stablehlo.compare GE, %n, %two : (tensor<i32>, tensor<i32>) -> tensor<i1>\n"
    "  stablehlo.custom_call @shape_assertion(%holds, %n) {error_message = \"only {0}\"}\n"
    "    : (tensor<i1>, tensor<i32>) -> ()\n"
    "  return %x : tensor<?xf32>\n"
    "}\n";

static void an_assertion_on_shapes_comes_back_and_still_holds(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_module *module = NULL;
    trv_tensor *json = NULL;
    assert_ok(trv_module_parse(test->runtime, at_least_two, strlen(at_least_two), NULL, &module));
    assert_ok(trv_module_export(module, "json", NULL, &json));
    trv_module_release(module);
    assert_ok(
        trv_module_parse(test->runtime, test_adopt(test, json)->data, json->size, NULL, &module));
    trv_executable *executable = test_compile_function(test, trv_module_find(module, NULL));

    trv_tensor *output = NULL;
    trv_tensor *input = test_tensor(test, TRV_TYPE(TRV_F32, 1), ELEMENTS(5));
    assert_fails(trv_executable_run(executable, &input, 1, &output, 1, NULL), TRV_INVALID_ARGUMENT,
                 "only 1");
    input = test_tensor(test, TRV_TYPE(TRV_F32, 2), ELEMENTS(5, 6));
    assert_ok(trv_executable_run(executable, &input, 1, &output, 1, NULL));
    assert_same_bits(test_adopt(test, output), input);

    // Once it has held, nothing is left of it.
    trv_function *fixed = NULL;
    assert_ok(trv_function_specialize(trv_module_find(module, NULL), &input->type, 1, &fixed));
    assert_int_equal(fixed->node_count, 0);
    trv_function_release(fixed);
    trv_module_release(module);
    test_graph_end(test);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_of_version_1_loads_and_runs),
        cmocka_unit_test(malformed_cyclic_and_inconsistent_files_are_refused),
        cmocka_unit_test(constants_keep_every_bit_in_memory_and_in_files),
        cmocka_unit_test(a_sparse_constant_keeps_its_format_and_entries),
        cmocka_unit_test(a_spelled_out_composite_comes_back_as_it_was),
        cmocka_unit_test(graphviz_draws_a_fused_block_as_a_group),
        cmocka_unit_test(any_failed_allocation_is_a_status_and_leaks_nothing),
        cmocka_unit_test(an_assertion_on_shapes_comes_back_and_still_holds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
