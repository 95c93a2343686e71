// Every op on the device of TRIVET_TEST_DEVICE, against the CPU back end. On the CPU itself, the
// graph takes the way through StableHLO text and back instead.
#include <math.h>

#include "base/arithmetic.h"
#include "export/stablehlo/spelling.h"
#include "ir/ops/regions.h"
#include "ir/shape.h"
#include "support/graph.h"

enum {
    MOST_OUTPUTS = 512
};

static void run_on(trv_session *session, const trv_module *module, trv_tensor **inputs,
                   trv_tensor **outputs) {
    const trv_function *function = trv_module_find(module, NULL);
    trv_executable *executable = NULL;
    assert_ok(trv_session_compile(session, module, NULL, &executable));
    assert_ok(trv_executable_run(executable, inputs, function->input_count, outputs,
                                 function->output_count, NULL));
    trv_executable_release(executable);
}

static trv_module *through_text(test_graph *test, trv_module *module) {
    trv_tensor *text = NULL;
    assert_ok(trv_module_export(module, "stablehlo", NULL, &text));
    trv_module_release(module);
    assert_ok(trv_module_parse(test->runtime, text->data, text->size, NULL, &module));
    trv_tensor_release(text);
    return module;
}

// A few units in the last place, of the result or of 1. A back end may keep a narrow float wide
// between two ops.
static double tolerance_of(trv_dtype dtype) {
    static const double tolerances[TRV_PLAIN_DTYPE_COUNT] = {
        [TRV_F16] = 0x1p-8, [TRV_BF16] = 0x1p-5, [TRV_F32] = 0x1p-17, [TRV_F64] = 0x1p-40};
    return tolerances[dtype];
}

static void compare(const trv_tensor *actual, const trv_tensor *expected, const char *name) {
    assert_string_equal(TRV_SHOW_TYPE(&actual->type), TRV_SHOW_TYPE(&expected->type));
    trv_dtype dtype = actual->type.dtype;
    for (size_t i = 0; i < trv_type_elements(&actual->type); i++) {
        double a = element_of(actual, i);
        double b = element_of(expected, i);
        bool agrees = trv_dtype_is(dtype, TRV_KIND_FLOAT)
                          ? a == b || (isnan(a) && isnan(b)) ||
                                fabs(a - b) <= tolerance_of(dtype) * fmax(1, fmin(fabs(a), fabs(b)))
                          : trv_element_get_i64(dtype, actual->data, i) ==
                                trv_element_get_i64(dtype, expected->data, i);
        if (!agrees) {
            fail_msg("%s, element %zu of %s: expected %.9g, found %.9g", name, i,
                     TRV_SHOW_TYPE(&actual->type), b, a);
        }
    }
}

// Ends the test.
static void check_outputs(test_graph *test) {
    trv_function *function = test_finish(test);
    trv_module *module = NULL;
    trv_session *cpu = NULL;
    assert_in_range(function->output_count, 1, MOST_OUTPUTS);
    assert_ok(trv_module_from_function(function, &module));
    assert_ok(trv_session_open(test->runtime, "cpu", &cpu));

    trv_tensor *expected[MOST_OUTPUTS] = {NULL};
    trv_tensor *actual[MOST_OUTPUTS] = {NULL};
    run_on(cpu, module, test->inputs.items, expected);
    module =
        trv_session_get_device_info(test->session)->is_host ? through_text(test, module) : module;
    run_on(test->session, module, test->inputs.items, actual);

    for (size_t i = 0; i < function->output_count; i++) {
        compare(test_on_host(test, test_adopt(test, actual[i])), test_adopt(test, expected[i]),
                function->output_ports[i].name);
    }
    trv_session_release(cpu);
    trv_module_release(module);
    test_graph_end(test);
}

#define RANDOM(...) test_input(test, test_random(test, TRV_TYPE(__VA_ARGS__)))
#define CHECK(value) trv_output(builder, #value, value)

static void every_op_is_spelled_legalized_decomposed_or_known_to_be_refused(void **state) {
    (void)state;
    for (trv_op op = 0; op < TRV_OP_COUNT; op++) {
        bool is_refused = trv_op_has(op, TRV_HAS_EFFECT) || trv_op_has(op, TRV_TAKES_SPARSE);
        if (!is_refused && !trv_spellings[op].name && !trv_ops[op].decompose &&
            !trv_is_legalized(&(trv_node){op})) {
            fail_msg("%s cannot be written as StableHLO", trv_ops[op].name);
        }
    }
}

static void elementwise_ops_agree_for_every_type(void **state) {
    (void)state;
    static const trv_dtype usual[] = {TRV_BOOL, TRV_I32, TRV_U8, TRV_F32};
    size_t count = test_is_full() ? TRV_F64 : TRV_COUNT_OF(usual);
    for (size_t i = 0; i < count; i++) {
        test_graph *test = test_graph_start_on(test_device(), 1);
        trv_dtype dtype = test_is_full() ? TRV_BOOL + i : usual[i];
        trv_value *operands[] = {RANDOM(TRV_BOOL, 24), RANDOM(dtype, 24), RANDOM(dtype, 24)};
        for (trv_op op = 0; trv_op_is_elementwise(op); op++) {
            if (trv_elementwise_takes(op, dtype)) {
                trv_output(
                    test->builder, trv_ops[op].name,
                    trv_emit_elementwise(test->builder, op, operands + (op != TRV_OP_SELECT)));
            }
        }
        for (trv_dtype to = TRV_BOOL; to <= TRV_F64; to++) {
            trv_output(test->builder, "convert", trv_convert(test->builder, operands[1], to));
        }
        check_outputs(test);
    }
}

static void constants_of_every_type_keep_their_values(void **state) {
    (void)state;
    test_graph *test = test_graph_start_on(test_device(), 1);
    trv_builder *builder = test->builder;
    for (trv_dtype dtype = TRV_BOOL; dtype <= TRV_F64; dtype++) {
        CHECK(trv_constant(builder, test_random(test, TRV_TYPE(dtype, 2, 1, 3))));
        CHECK(trv_constant(builder, test_random(test, TRV_TYPE(dtype, 3, 7))));
        CHECK(trv_constant(builder, test_random(test, TRV_TYPE(dtype, 0))));
        CHECK(trv_constant(builder, test_tensor(test, TRV_TYPE(dtype, 4),
                                                ELEMENTS(-INFINITY, INFINITY, NAN, 1e-3))));
    }
    trv_output(builder, "a \"name\" \\ \n", trv_integer(builder, TRV_I8, -128));
    check_outputs(test);
}

static void ops_that_move_elements_agree(void **state) {
    (void)state;
    test_graph *test = test_graph_start_on(test_device(), 1);
    trv_builder *builder = test->builder;
    trv_value *x = RANDOM(TRV_F32, 4, 6);
    trv_value *ids = RANDOM(TRV_I32, 5);
    trv_value *starts[] = {test_input(test, test_random(test, TRV_SCALAR(TRV_I8))),
                           trv_integer(builder, TRV_U64, -1)};
    trv_value *part = trv_slice(builder, x, TRV_INTS(1, 0), TRV_INTS(3, 6), TRV_INTS(1, 2));
    trv_scatter_axes rows = {TRV_INTS(1), TRV_INTS(0), .scatter_dims_to_operand_dims = TRV_INTS(0),
                             .index_vector_dim = 1};

    CHECK(trv_reverse(builder, trv_transpose(builder, x, TRV_INTS(1, 0)), TRV_INTS(0)));
    CHECK(trv_broadcast(builder, ids, TRV_INTS(2, 5, 3), TRV_INTS(1)));
    CHECK(trv_concat(builder, (trv_value *[]){x, x}, 2, 1));
    CHECK(trv_pad(builder, x, trv_scalar(builder, TRV_F32, 9), TRV_INTS(-1, 2), TRV_INTS(1, -3),
                  TRV_INTS(1, 0)));
    CHECK(trv_dynamic_slice(builder, x, starts, TRV_INTS(2, 2)));
    CHECK(trv_dynamic_update_slice(builder, x, part, starts));
    CHECK(trv_bitcast(builder, trv_bitcast(builder, x, TRV_U8), TRV_I32));
    CHECK(trv_take(builder, x, ids, 1));
    CHECK(trv_scatter(builder, x, trv_iota(builder, TRV_TYPE(TRV_I32, 5), 0), RANDOM(TRV_F32, 5, 6),
                      rows));
    CHECK(trv_scatter_reduce(builder, TRV_REDUCE_SUM, x, ids, RANDOM(TRV_F32, 5, 6), rows));
    check_outputs(test);
}

static void reductions_and_sorts_agree(void **state) {
    (void)state;
    test_graph *test = test_graph_start_on(test_device(), 1);
    trv_builder *builder = test->builder;
    trv_value *x = RANDOM(TRV_F32, 5, 8);
    trv_value *whole = RANDOM(TRV_I16, 5, 8);
    for (trv_reduction kind = TRV_REDUCE_SUM; kind <= TRV_REDUCE_XOR; kind++) {
        CHECK(trv_reduce(builder, kind, whole, TRV_INTS(1), false));
        CHECK(trv_reduce(builder, kind, RANDOM(TRV_BOOL, 9, 2), TRV_INTS(1), false));
        CHECK(trv_reduce(builder, kind, RANDOM(TRV_U64, 2, 0), TRV_INTS(1), false));
    }
    CHECK(trv_reduce(builder, TRV_REDUCE_SUM, trv_abs(builder, RANDOM(TRV_BF16, 3000)), TRV_INTS(0),
                     false));
    CHECK(trv_reduce_window(builder, TRV_REDUCE_MAX, x,
                            (trv_window){TRV_INTS(2, 3), TRV_INTS(1, 2), TRV_INTS(1, 0)}));
    CHECK(trv_cumulative(builder, TRV_REDUCE_SUM, x, 1, true));
    CHECK(trv_argmin(builder, whole, 0, TRV_I64));

    trv_value *pair[2];
    trv_sort(builder, (trv_value *[]){whole, x}, 2, 1, 1, true, pair);
    CHECK(pair[1]);
    trv_top_k(builder, x, 3, &pair[0], &pair[1]);
    CHECK(pair[1]);
    check_outputs(test);
}

static void products_and_factorizations_agree(void **state) {
    (void)state;
    test_graph *test = test_graph_start_on(test_device(), 1);
    trv_builder *builder = test->builder;
    trv_dot_axes axes = {TRV_INTS(0), TRV_INTS(1), TRV_INTS(2), TRV_INTS(0)};
    const trv_dtype triples[][3] = {{TRV_F32, TRV_F32, TRV_F32},
                                    {TRV_F16, TRV_F16, TRV_F32},
                                    {TRV_F32, TRV_BF16, TRV_F32},
                                    {TRV_I8, TRV_U8, TRV_I32},
                                    {TRV_BOOL, TRV_BOOL, TRV_BOOL}};
    for (size_t i = 0; i < TRV_COUNT_OF(triples); i++) {
        trv_value *a = RANDOM(triples[i][0], 2, 3, 5);
        CHECK(trv_dot(builder, a, RANDOM(triples[i][1], 5, 2, 4), axes, triples[i][2]));
    }

    trv_convolution_options options;
    trv_convolution_options_init(&options);
    options.input_axes = TRV_INTS(0, 3, 1, 2);
    options.strides = TRV_INTS(2, 1);
    options.padding_low = TRV_INTS(1, 0);
    options.reversal = TRV_INTS(0, 1);
    options.feature_groups = 2;
    trv_value *image = RANDOM(TRV_F32, 2, 7, 6, 4);
    CHECK(trv_convolution(builder, image, RANDOM(TRV_F32, 6, 2, 3, 2), &options));

    trv_value *wide = RANDOM(TRV_F64, 2, 4, 9);
    trv_value *square = trv_matmul(builder, wide, trv_transpose(builder, wide, TRV_INTS(0, 2, 1)));
    trv_value *lu[2];
    trv_lu(builder, wide, &lu[0], &lu[1]);
    CHECK(lu[0]);
    CHECK(lu[1]);
    CHECK(trv_cholesky(builder, square));
    CHECK(trv_triangular_solve(builder, square, wide, false, true));
    check_outputs(test);
}

static void layers_agree_for_every_kind_of_weight(void **state) {
    (void)state;
    test_graph *cpu = test_graph_start(1);
    trv_value *plain = trv_constant(cpu->builder, test_random(cpu, TRV_TYPE(TRV_F32, 9, 32)));
    trv_tensor *blocks = test_run(cpu, trv_convert(cpu->builder, plain, TRV_Q4_0));

    test_graph *test = test_graph_start_on(test_device(), 1);
    trv_builder *builder = test->builder;
    trv_value *x = RANDOM(TRV_F32, 3, 32);
    trv_value *ids = RANDOM(TRV_I32, 4);
    trv_value *narrow = trv_constant(builder, test_random(test, TRV_TYPE(TRV_BF16, 9, 32)));
    CHECK(trv_linear(builder, x, narrow, RANDOM(TRV_F32, 9)));
    CHECK(trv_embedding(builder, narrow, ids));
    CHECK(trv_embedding(builder, trv_constant(builder, blocks), ids));
    CHECK(trv_rms_norm(builder, x, RANDOM(TRV_F32, 32), 1e-5));
    CHECK(trv_layer_norm(builder, x, NULL, NULL, 1e-5));
    CHECK(trv_softmax(builder, x, 0));
    CHECK(trv_gelu(builder, trv_silu(builder, trv_gelu_tanh(builder, x))));

    trv_value *keys = RANDOM(TRV_F32, 1, 2, 5, 8);
    CHECK(trv_attention(builder, RANDOM(TRV_F32, 1, 4, 3, 8), keys, keys, NULL, NULL));
    check_outputs(test);
    test_graph_end(cpu);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_op_is_spelled_legalized_decomposed_or_known_to_be_refused),
        cmocka_unit_test(elementwise_ops_agree_for_every_type),
        cmocka_unit_test(constants_of_every_type_keep_their_values),
        cmocka_unit_test(ops_that_move_elements_agree),
        cmocka_unit_test(reductions_and_sorts_agree),
        cmocka_unit_test(products_and_factorizations_agree),
        cmocka_unit_test(layers_agree_for_every_kind_of_weight),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
