// The StableHLO reader: ops that JAX does not emit, and text that is wrong. Expected values are
// worked out from the specification, and the programs check them themselves.
#include "base/arithmetic.h"
#include "base/limits.h"
#include "base/writer.h"
#include "support/graph.h"

#define MAIN(body) "func.func @main() {\n" body "\nreturn\n}"
#define BINARY_REGION(type, body) "{^bb0(%a: tensor<" type ">, %b: tensor<" type ">): " body "}"

// Loads, compiles without folding, and runs a program with no inputs and no outputs.
static trv_status run_text(trv_runtime *runtime, trv_string text, const trv_load_options *load) {
    trv_module *module = NULL;
    trv_session *session = NULL;
    trv_executable *executable = NULL;
    trv_compile_options options;
    trv_compile_options_init(&options);
    options.fold_constants = false;

    trv_status status = trv_module_parse(runtime, text.data, text.size, load, &module);
    status = status ? status : trv_session_open(runtime, NULL, &session);
    status = status ? status : trv_session_compile(session, module, &options, &executable);
    status = status ? status : trv_executable_run(executable, NULL, 0, NULL, 0, NULL);
    trv_executable_release(executable);
    trv_session_release(session);
    trv_module_release(module);
    return status;
}

static trv_status run_job(trv_runtime *runtime, void *text) {
    return run_text(runtime, trv_string_of(text), NULL);
}

static trv_status run(const char *text) {
    trv_runtime *runtime = test_runtime(2, NULL);
    trv_status status = run_text(runtime, trv_string_of(text), NULL);
    trv_runtime_release(runtime);
    return status;
}

// clang-format off
static const char clamped_gather[] = MAIN(
    "%x = stablehlo.constant dense<[1, 2, 3]> : tensor<3xi32>\n"
    "%i = stablehlo.constant dense<[7, 0xFFFFFFFFFFFFFFFF, 0]> : tensor<3xui64>\n"
    "%y = \"stablehlo.gather\"(%x, %i) {slice_sizes = array<i64: 1>, dimension_numbers =\n"
    "  #stablehlo.gather<collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>}\n"
    "  : (tensor<3xi32>, tensor<3xui64>) -> tensor<3xi32>\n"
    "check.expect_eq_const %y, dense<[3, 3, 1]> : tensor<3xi32>");

// Windows of two start at -1, 2, 3 and 9, and are summed in a wider type.
static const char clipped_scatter[] = MAIN(
    "%x = stablehlo.constant dense<100> : tensor<4xi8>\n"
    "%i = stablehlo.constant dense<[-1, 2, 3, 9]> : tensor<4xi16>\n"
    "%u = stablehlo.constant dense<[[1, 2], [4, 8], [32, 64], [5, 5]]> : tensor<4x2xi8>\n"
    "%y = \"stablehlo.scatter\"(%x, %i, %u) (" BINARY_REGION("i32",
    "  %s = stablehlo.add %a, %b : tensor<i32> stablehlo.return %s : tensor<i32>") ")\n"
    "  {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1],\n"
    "  scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}\n"
    "  : (tensor<4xi8>, tensor<4xi16>, tensor<4x2xi8>) -> tensor<4xi32>\n"
    "check.expect_eq_const %y, dense<[102, 100, 104, 140]> : tensor<4xi32>");

static const char tuples_and_if[] = MAIN(
    "%p = stablehlo.constant dense<false> : tensor<i1>\n"
    "%n = stablehlo.constant dense<5> : tensor<i32>\n"
    "%inner = stablehlo.tuple %p, %n : tuple<tensor<i1>, tensor<i32>>\n"
    "%t = \"stablehlo.if\"(%p) ({ stablehlo.return %inner : tuple<tensor<i1>, tensor<i32>> }, {\n"
    "  %m = stablehlo.negate %n : tensor<i32>\n"
    "  %other = stablehlo.tuple %p, %m : tuple<tensor<i1>, tensor<i32>>\n"
    "  stablehlo.return %other : tuple<tensor<i1>, tensor<i32>>\n"
    "}) : (tensor<i1>) -> tuple<tensor<i1>, tensor<i32>>\n"
    "%y = stablehlo.get_tuple_element %t[1] : (tuple<tensor<i1>, tensor<i32>>) -> tensor<i32>\n"
    "check.expect_eq_const %y, dense<-5> : tensor<i32>");

static const char map_with_capture[] = MAIN(
    "%x = stablehlo.iota dim = 0 : tensor<3xf32>\n"
    "%one = stablehlo.constant dense<1.0> : tensor<f32>\n"
    "%two = stablehlo.add %one, %one : tensor<f32>\n"
    "%y = \"stablehlo.map\"(%x, %x) (" BINARY_REGION("f32",
    "  %p = stablehlo.multiply %a, %b : tensor<f32>\n"
    "  %q = stablehlo.compare LT, %p, %two : (tensor<f32>, tensor<f32>) -> tensor<i1>\n"
    "  stablehlo.return %q : tensor<i1>") ") {dimensions = array<i64: 0>}\n"
    "  : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xi1>\n"
    "check.expect_eq_const %y, dense<[true, true, false]> : tensor<3xi1>");

// The features are the columns, with means 2 and 20 and variances 1 and 100.
static const char batch_norm[] = MAIN(
    "%x = stablehlo.constant dense<[[1.0, 10.0], [3.0, 30.0]]> : tensor<2x2xf32>\n"
    "%scale = stablehlo.constant dense<[2.0, 3.0]> : tensor<2xf32>\n"
    "%y, %mean, %variance = \"stablehlo.batch_norm_training\"(%x, %scale, %scale)\n"
    "  {epsilon = 0.0 : f32, feature_index = 1 : i64} : (tensor<2x2xf32>, tensor<2xf32>,\n"
    "  tensor<2xf32>) -> (tensor<2x2xf32>, tensor<2xf32>, tensor<2xf32>)\n"
    "check.expect_eq_const %y, dense<[[0.0, 0.0], [4.0, 6.0]]> : tensor<2x2xf32>\n"
    "check.expect_eq_const %variance, dense<[1.0, 100.0]> : tensor<2xf32>\n"
    "%g:3 = \"stablehlo.batch_norm_grad\"(%x, %scale, %mean, %variance, %y)\n"
    "  {epsilon = 3.0 : f32, feature_index = 1 : i64} : (tensor<2x2xf32>, tensor<2xf32>,\n"
    "  tensor<2xf32>, tensor<2xf32>, tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<2xf32>, tensor<2xf32>)\n"
    "check.expect_almost_eq_const %g#0, dense<[[-1.5, -0.025829], [1.5, 0.025829]]> : tensor<2x2xf32>\n"
    "check.expect_almost_eq_const %g#1, dense<[2.0, 5.91198]> : tensor<2xf32>\n"
    "check.expect_eq_const %g#2, dense<[4.0, 6.0]> : tensor<2xf32>");

static const char bits_of_a_number[] = MAIN(
    "%x = stablehlo.constant dense<\"0x0B\"> : tensor<8xi1>\n"
    "%y = stablehlo.bitcast_convert %x : (tensor<8xi1>) -> tensor<i8>\n"
    "check.expect_eq_const %y, dense<11> : tensor<i8>\n"
    "%z = stablehlo.bitcast_convert %y : (tensor<i8>) -> tensor<8xi1>\n"
    "check.expect_eq_const %z, dense<[1, 1, 0, 1, 0, 0, 0, 0]> : tensor<8xi1>");
// clang-format on

static const char *const programs[] = {clamped_gather,   clipped_scatter, tuples_and_if,
                                       map_with_capture, batch_norm,      bits_of_a_number};

static void ops_follow_the_specification(void **state) {
    (void)state;
    for (size_t i = 0; i < sizeof programs / sizeof *programs; i++) {
        assert_ok(run(programs[i]));
    }
}

static void every_failed_allocation_is_reported(void **state) {
    (void)state;
    for (size_t i = 0; i < sizeof programs / sizeof *programs; i++) {
        fail_each_allocation(run_job, (void *)programs[i]);
    }
}

// Each copy is exactly as large as its text, so that a sanitizer sees any read past the end.
static void text_that_is_cut_off_is_an_error(void **state) {
    (void)state;
    trv_runtime *runtime = test_runtime(1, NULL);
    for (size_t i = 0; i < sizeof programs / sizeof *programs; i++) {
        for (size_t size = 1; size < strlen(programs[i]); size++) {
            char *copy = trv_allocate_copy(&trv_system_allocator, programs[i], size, 1);
            trv_status status = run_text(runtime, (trv_string){copy, size}, NULL);
            assert_non_null(status);
            trv_status_release(status);
            trv_free(&trv_system_allocator, copy);
        }
    }
    trv_runtime_release(runtime);
}

#define TWO "%x = stablehlo.constant dense<[1.0, 2.0]> : tensor<2xf32>\n"

static void malformed_text_gives_its_line_and_column(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {MAIN(TWO "%y = stablehlo.add %x, %z : tensor<2xf32>"),
         "line 3, column 24: %z is not defined"},
        {MAIN(TWO "%y = stablehlo.abs %x#1 : tensor<2xf32>"), "%x has no result #1"},
        {MAIN(TWO "%y = stablehlo.add %x : tensor<2xf32>"),
         "line 3, column 6: stablehlo.add: expected 2 operands, found 1"},
        {MAIN(TWO "%y = stablehlo.abs %x : tensor<3xf32>"),
         "result 0 is declared as f32[3], but is f32[2]"},
        {MAIN(TWO "%y = stablehlo.transpose %x, dims = [1] : tensor<2xf32>"), "line 3, column 6"},
        {MAIN(TWO "%y = stablehlo.compare XX, %x, %x : tensor<2xi1>"), "EQ|NE|LT|LE|GT|GE"},
        {MAIN(TWO "call @absent() : () -> ()"), "there is no function @absent"},
        {MAIN("%x = stablehlo.constant dense<[1, 2, 3]> : tensor<2xi8>"),
         "line 2, column 36: expected 2 items"},
        {MAIN("%x = stablehlo.constant dense<256> : tensor<i8>"), "expected i8, found '256>'"},
        {MAIN("%x = stablehlo.constant dense<\"0x0G\"> : tensor<i8>"),
         "line 2, column 34: expected two hexadecimal"},
        {MAIN("%x = stablehlo.constant dense<\"0x010203\"> : tensor<2xi8>"),
         "expected 4 hexadecimal digits"},
        {MAIN("%x = stablehlo.constant dense_resource<__elided__> : tensor<9xf32>"),
         "line 2, column 25: the constant is missing"},
        {MAIN("%x = stablehlo.iota dim = 0 : tensor<99999999999x99999999999xf32>"),
         "line 2, column 38"},
        {"func.func @main() {\n}", "does not end with a return"},
        {MAIN("") MAIN(""), "@main is defined twice"},
        {"HloModule example", "line 1, column 1: expected an op, found 'HloModule'"},
        {"module {}", "a public function, found none"},
        {"", "or module JSON, found an empty file"},
        {"// note", "found nothing but comments"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_fails(run(cases[i][0]), TRV_INVALID_DATA, cases[i][1]);
    }
}

static void everything_unsupported_is_listed_once(void **state) {
    (void)state;
    assert_fails(
        run(MAIN(TWO "%a = other.op %x { nested\n } : tensor<2xi4>\n"
                     "%b = \"stablehlo.fft\"(%a) : (tensor<2xi4>) -> tensor<2xcomplex<f32>>\n"
                     "%c = stablehlo.fft %x, type = FFT : tensor<2xf32>\n"
                     "stablehlo.custom_call @mine(%c) : (tensor<2xf32>) -> ()")),
        TRV_UNSUPPORTED,
        "not supported: op other.op, type i4, type complex<f32>, op stablehlo.fft, custom call "
        "@mine");
    assert_fails(run("ML\xEFR\x0DStableHLO_v1.0.0"), TRV_UNSUPPORTED, "as_text()");
}

static void checks_fail_just_past_their_bounds(void **state) {
    (void)state;
#define CHECK(name, other)                                          \
    MAIN("%a = stablehlo.constant dense<1.0> : tensor<f32>\n"       \
         "%b = stablehlo.constant dense<" other "> : tensor<f32>\n" \
         "stablehlo.custom_call @check." name "(%a, %b) : (tensor<f32>, tensor<f32>) -> ()")
    assert_ok(run(CHECK("expect_close", "0x3F800003")));
    assert_ok(run(CHECK("expect_almost_eq", "1.0009")));
    assert_fails(run(CHECK("expect_eq", "0x3F800001")), TRV_CHECK_FAILED,
                 "line 4: check.expect_eq");
    assert_fails(run(CHECK("expect_close", "0x3F800004")), TRV_CHECK_FAILED, "found 1");
    assert_fails(run(CHECK("expect_close", "-1.0")), TRV_CHECK_FAILED, "expected -1");
    assert_fails(run(CHECK("expect_almost_eq", "1.0011")), TRV_CHECK_FAILED, "differ");
    assert_fails(run(CHECK("expect_almost_eq", "0x7FC00000")), TRV_CHECK_FAILED, "differ");
}

static void nesting_is_bounded(void **state) {
    (void)state;
    static const char *const openings[][2] = {
        {"", "module {"}, {"module attributes {a = ", "["}, {"func.func @f(%a: ", "tuple<"}};
    trv_writer text = {&trv_system_allocator};
    for (size_t i = 0; i < 3; i++) {
        trv_write_text(&text, openings[i][0]);
        for (int level = 0; level <= TRV_LIMIT_NESTING; level++) {
            trv_write_text(&text, openings[i][1]);
        }
        assert_fails(run(text.bytes.items), TRV_INVALID_DATA, "nested more than");
        trv_writer_truncate(&text, 0);
    }
    assert_fails(run(MAIN("call @main() : () -> ()")), TRV_OUT_OF_RANGE, "calls itself");
    trv_writer_free(&text);
}

static trv_status run_scale(const trv_custom_call *call) {
    assert_int_equal(call->attribute_count, 8);
    assert_string_equal(call->attributes[0].text, "a\"b");
    assert_string_equal(call->attributes[1].name, "factor");
    static const trv_attribute lists[] = {{"axes", 1, 1}, {"axes", 2, 2},   {"same", 6, 6},
                                          {"same", 6, 6}, {"list", 0, 0.5}, {"list", 4, 4}};
    for (size_t i = 0; i < TRV_COUNT_OF(lists); i++) {
        assert_string_equal(call->attributes[2 + i].name, lists[i].name);
        assert_int_equal(call->attributes[2 + i].integer, lists[i].integer);
        assert_near(call->attributes[2 + i].real, lists[i].real, 0);
    }

    for (int64_t i = 0; i < call->input_types->dims[0]; i++) {
        ((float *)call->outputs[0])[i] =
            ((const float *)call->inputs[0])[i] * (float)call->attributes[1].real;
    }
    return TRV_OK;
}

static void a_custom_call_names_an_op_of_the_application(void **state) {
    (void)state;
    trv_runtime *runtime = test_runtime(1, NULL);
    trv_custom_op *op = NULL;
    trv_custom_op_options definition = {sizeof definition, "scale", infer_same, run_scale};
    assert_ok(trv_custom_op_create(runtime, &definition, &op));

    const char *text =
        MAIN(TWO "%y = stablehlo.custom_call @scale(%x) {note = \"a\\22b\", backend_config ="
                 " {factor = 1.5 : f32, axes = array<i64: 1, 2>, same = dense<6> : tensor<2xi64>}, "
                 "list = [0.5, 4], operand_layouts = [dense<0> : tensor<1xindex>]}"
                 " : (tensor<2xf32>) -> tensor<2xf32>\n"
                 "check.expect_eq_const %y, dense<[1.5, 3.0]> : tensor<2xf32>");
    trv_load_options options = {sizeof options, &op, 1};
    assert_ok(run_text(runtime, trv_string_of(text), &options));

    text = MAIN(TWO "%y = stablehlo.custom_call @scale(%x) {many = dense<1> : tensor<65537xi64>}"
                    " : (tensor<2xf32>) -> tensor<2xf32>");
    assert_fails(run_text(runtime, trv_string_of(text), &options), TRV_OUT_OF_RANGE, "65536");
    trv_custom_op_release(op);
    trv_runtime_release(runtime);
}

static void input_types_fix_open_dimensions(void **state) {
    (void)state;
    const char *text =
        "func.func @main(%x: tensor<?x2xf32>) -> tensor<?x2xf32> { return %x : tensor<?x2xf32> }";
    trv_runtime *runtime = test_runtime(1, NULL);
    trv_module *module = NULL;
    trv_type types[] = {TRV_TYPE(TRV_F32, 7, 2), TRV_TYPE(TRV_F32, 7, 3)};
    trv_load_options options = {sizeof options, .input_types = types, .input_type_count = 1};

    size_t count = 0;
    assert_ok(trv_module_load(runtime, temporary_text("open.mlir", text), &options, &module));
    assert_int_equal(trv_function_outputs(trv_module_find(module, NULL), &count)->type.dims[0], 7);
    trv_module_release(module);

    options.input_type_count = 2;
    assert_fails(trv_module_parse(runtime, text, strlen(text), &options, &module),
                 TRV_INVALID_ARGUMENT, "keep_unused");
    options = (trv_load_options){sizeof options, .input_types = types + 1, .input_type_count = 1};
    assert_fails(trv_module_parse(runtime, text, strlen(text), &options, &module),
                 TRV_INVALID_ARGUMENT, "found f32[7,3]");
    trv_runtime_release(runtime);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ops_follow_the_specification),
        cmocka_unit_test(every_failed_allocation_is_reported),
        cmocka_unit_test(text_that_is_cut_off_is_an_error),
        cmocka_unit_test(malformed_text_gives_its_line_and_column),
        cmocka_unit_test(everything_unsupported_is_listed_once),
        cmocka_unit_test(checks_fail_just_past_their_bounds),
        cmocka_unit_test(nesting_is_bounded),
        cmocka_unit_test(a_custom_call_names_an_op_of_the_application),
        cmocka_unit_test(input_types_fix_open_dimensions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
