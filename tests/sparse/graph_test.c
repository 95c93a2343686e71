// Sparse values in graphs, and sparse tensors given to functions that were written for dense ones.
#include "base/arithmetic.h"
#include "ir/ops/combiners.h"
#include "ir/shape.h"
#include "sparse/algebra.h"
#include "sparse/random_tensors.h"
#include "support/graph.h"

// A dense matrix with about one element in `one_in` that is not 0, and its sparse form.
typedef struct pair {
    trv_tensor *dense;
    trv_tensor *sparse;
} pair;

static pair random_pair(test_graph *test, int64_t rows, int64_t columns, size_t one_in,
                        const char *format) {
    pair result = {test_random(test, TRV_TYPE(TRV_F32, rows, columns))};
    float *elements = trv_tensor_data(result.dense);
    for (int64_t at = 0; at < rows * columns; at++) {
        elements[at] = random_below(&test->seed, one_in) ? 0 : fabsf(elements[at]);
    }

    trv_sparse_options options = {sizeof options, format};
    assert_ok(trv_sparse_convert(result.dense, &options, &result.sparse));
    test_adopt(test, result.sparse);
    return result;
}

static trv_tensor *run_one(test_graph *test, trv_executable *executable, trv_tensor *a,
                           trv_tensor *b) {
    trv_tensor *result = NULL;
    assert_ok(trv_executable_run(executable, (trv_tensor *[]){a, b}, b ? 2 : 1, &result, 1, NULL));
    return test_adopt(test, result);
}

static bool plan_has(test_graph *test, trv_executable *executable, trv_tensor *a, trv_tensor *b,
                     const char *kernel) {
    trv_tensor *text = NULL;
    trv_type types[] = {a->type, (b ? b : a)->type};
    assert_ok(trv_executable_print_plan(executable, types, b ? 2 : 1, NULL, &text));
    return memmem(test_adopt(test, text)->data, text->size, kernel, strlen(kernel)) != NULL;
}

static void one_executable_takes_any_matrix_with_its_epilogue_fused(void **state) {
    (void)state;
    test_graph *test = test_graph_start(2);
    trv_tensor *bias = test_random(test, TRV_TYPE(TRV_F32, 19));
    trv_executable *executables[2];
    for (int is_sparse = 0; is_sparse < 2; is_sparse++) {
        trv_builder *builder = test->builder;
        trv_type type = TRV_TYPE(TRV_F32, trv_builder_symbol(builder), 300);
        type.storage = is_sparse ? TRV_SPARSE : TRV_DENSE;
        trv_value *a = trv_input(builder, "a", type);
        trv_value *x = trv_input(builder, "x", TRV_TYPE(TRV_F32, 300, 19));
        trv_value *product = is_sparse ? trv_contract(builder, "ij,jk->ik", TRV_PLUS_TIMES,
                                                      (trv_value *[]){a, x}, 2, NULL)
                                       : trv_matmul(builder, a, x);
        trv_output(builder, "y",
                   trv_relu(builder, trv_add(builder, product, trv_constant(builder, bias))));
        executables[is_sparse] = test_compile(test);
    }

    static const char *const formats[] = {TRV_FORMAT_CSR, "Dense(Shard(SparseList(Element)))",
                                          "SparseCOO(Element)", "SparseList(SparseDict(Element))"};
    for (size_t i = 0; i < 4; i++) {
        pair a = random_pair(test, i % 2 ? 700 : 5, 300, 3, formats[i]);
        trv_tensor *x = test_random(test, TRV_TYPE(TRV_F32, 300, 19));
        assert_tensors_near(run_one(test, executables[1], a.sparse, x),
                            run_one(test, executables[0], a.dense, x), 1e-4);
        assert_true(plan_has(test, executables[1], a.sparse, x, "1 kernels"));
    }
    test_graph_end(test);
}

static trv_value *square_and_add(trv_builder *builder, trv_value *a, trv_value *b) {
    trv_value *square =
        trv_contract(builder, "ij,jk->ik", TRV_PLUS_TIMES, (trv_value *[]){a, a}, 2, b);
    return trv_union(builder, TRV_COMBINE_ADD, square, trv_reformat(builder, b, NULL, TRV_F32));
}

static void results_and_constants_can_be_sparse(void **state) {
    (void)state;
    test_graph *test = test_graph_start(2);
    trv_builder *builder = test->builder;
    trv_tensor *tensors[2];
    const double *elements[] = {(double[]){1, 2, 0, 3}, (double[]){0, 10, 20, 0}};
    for (size_t i = 0; i < 2; i++) {
        assert_ok(trv_sparse_convert(test_tensor(test, TRV_TYPE(TRV_F32, 2, 2), elements[i], 4),
                                     NULL, &tensors[i]));
        test_adopt(test, tensors[i]);
    }

    trv_value *a = test_input(test, tensors[0]);
    trv_value *sum = square_and_add(builder, a, trv_constant(builder, tensors[1]));
    trv_value *outputs[] = {sum, trv_reduce_sparse(builder, TRV_REDUCE_MAX, sum, TRV_INTS(-1)), a,
                            trv_intersect(builder, TRV_COMBINE_SUB, sum, a), sum};
    trv_tensor *results[5];
    test_run_all(test, outputs, 5, results);

    assert_holds(trv_tensor_retain(results[0]), (double[]){0, 18, 20, 0});
    assert_holds(trv_tensor_retain(results[1]), (double[]){18, 20});
    assert_ptr_equal(results[2], tensors[0]);
    assert_holds(trv_tensor_retain(results[3]), (double[]){0, 16, 0, 0});
    assert_ptr_equal(results[4], results[0]);
    test_graph_end(test);
}

static void wrong_uses_are_errors(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_builder *builder = test->builder;
    trv_value *a = trv_input(builder, "a", TRV_SPARSE_TYPE(TRV_F32, 2, 3));
    trv_exp(builder, a);
    assert_fails(trv_builder_status(builder), TRV_INVALID_ARGUMENT, "cannot be sparse");
    trv_contract(builder, "ij,jk->ik", TRV_PLUS_TIMES, (trv_value *[]){a, a}, 2, NULL);
    assert_fails(trv_builder_status(builder), TRV_INVALID_ARGUMENT, "j is 2 in operand 2");
    trv_reformat(builder, a, "Dense(Element)", TRV_F32);
    assert_fails(trv_builder_status(builder), TRV_INVALID_ARGUMENT, "cover 1 axes");
    trv_reduce_sparse(builder, TRV_REDUCE_XOR, a, TRV_INTS(0));
    assert_fails(trv_builder_status(builder), TRV_UNSUPPORTED, "xor");

    trv_output(builder, NULL, trv_union(builder, TRV_COMBINE_ADD, a, a));
    trv_executable *executable = test_compile(test);
    trv_tensor *matrix = random_pair(test, 2, 3, 2, NULL).sparse;
    trv_tensor *output = matrix;
    assert_fails(trv_executable_run(executable, &matrix, 1, &output, 1, NULL), TRV_INVALID_ARGUMENT,
                 "no tensor can be bound");

    output = NULL;
    assert_ok(trv_sparse_thaw(matrix));
    assert_fails(trv_executable_run(executable, &matrix, 1, &output, 1, NULL), TRV_INVALID_ARGUMENT,
                 "freeze it");
    test_graph_end(test);
}

typedef trv_value *model(trv_builder *builder, trv_value *a, trv_value *x);

static trv_value *transposed_products(trv_builder *builder, trv_value *a, trv_value *x) {
    trv_value *turned = trv_transpose(builder, a, TRV_INTS(1, 0));
    return trv_matmul(builder, trv_matmul(builder, x, turned), trv_max(builder, a, turned));
}

static trv_value *normalized(trv_builder *builder, trv_value *a, trv_value *x) {
    trv_ints dims = TRV_INTS(40, 40);
    trv_value *is_diagonal = trv_equal(builder, trv_iota(builder, trv_type_of(TRV_I32, dims), 0),
                                       trv_iota(builder, trv_type_of(TRV_I32, dims), 1));
    trv_value *looped = trv_add(builder, a, trv_convert(builder, is_diagonal, TRV_F32));
    trv_value *sums = trv_reduce(builder, TRV_REDUCE_SUM, looped, TRV_INTS(1), true);
    return trv_matmul(builder, trv_div(builder, looped, sums), x);
}

static trv_value *pruned_layer(trv_builder *builder, trv_value *a, trv_value *x) {
    return trv_tanh(builder, trv_linear(builder, x, a, NULL));
}

static trv_value *iterated(trv_builder *builder, trv_value *a, trv_value *x) {
    trv_value *carried[] = {trv_scalar(builder, TRV_I32, 0), a, x};
    trv_builder *regions[] = {trv_region(builder), trv_region(builder)};
    trv_value *inside[2][3];
    for (size_t i = 0; i < 6; i++) {
        inside[i / 3][i % 3] = trv_input(regions[i / 3], NULL, *trv_value_type(carried[i % 3]));
    }

    trv_builder *body = regions[1];
    trv_output(regions[0], NULL,
               trv_less(regions[0], inside[0][0], trv_scalar(regions[0], TRV_I32, 3)));
    trv_output(body, NULL, trv_add(body, inside[1][0], trv_scalar(body, TRV_I32, 1)));
    trv_output(body, NULL, inside[1][1]);
    trv_output(body, NULL,
               trv_matmul(body, trv_mul(body, inside[1][1], inside[1][1]), inside[1][2]));

    trv_value *results[3];
    trv_while(builder, regions[0], body, carried, 3, results);
    return trv_matmul(builder, results[1], results[2]);
}

static trv_value *with_no_rule(trv_builder *builder, trv_value *a, trv_value *x) {
    return trv_matmul(builder, trv_exp(builder, a), x);
}

// Compares with the dense function, for the sparse tensor as an input and as a constant.
static void check_model(model *build, bool stays_sparse) {
    test_graph *test = test_graph_start(2);
    pair a = random_pair(test, 40, 40, 8, NULL);
    trv_tensor *x = test_random(test, TRV_TYPE(TRV_F32, 40, 40));
    trv_value *a_input = trv_input(test->builder, "a", a.dense->type);
    trv_output(test->builder, NULL,
               build(test->builder, a_input, trv_input(test->builder, "x", x->type)));
    trv_function *function = test_finish(test);
    trv_tensor *expected = run_one(test, test_compile_function(test, function), a.dense, x);

    trv_function *changed[2];
    assert_ok(trv_function_with_sparse_inputs(function, (bool[]){true, false}, 2, &changed[0]));
    assert_ok(trv_function_bind(function, (trv_tensor *[]){a.sparse, NULL}, 2, &changed[1]));
    for (size_t i = 0; i < 2; i++) {
        trv_executable *executable = test_compile_function(test, changed[i]);
        assert_tensors_near(run_one(test, executable, i ? x : a.sparse, i ? NULL : x), expected,
                            1e-4);

        trv_tensor *text = NULL;
        assert_ok(trv_module_print(trv_executable_module(executable), &text));
        const char *stand_in = "is_stand_in = true";
        assert_int_equal(!memmem(text->data, text->size, stand_in, strlen(stand_in)), stays_sparse);
        trv_tensor_release(text);
        trv_function_release(changed[i]);
    }
    test_graph_end(test);
}

static void a_dense_model_keeps_a_sparse_operand_sparse(void **state) {
    (void)state;
    check_model(transposed_products, true);
    check_model(normalized, true);
    check_model(pruned_layer, true);
    check_model(iterated, true);
    check_model(with_no_rule, false);
}

static trv_status compile_and_run(trv_session *session, const trv_function *dense, trv_tensor *a) {
    trv_function *function = NULL;
    trv_module *module = NULL;
    trv_executable *executable = NULL;
    trv_tensor *result = NULL;
    trv_status status = trv_function_with_sparse_inputs(dense, (bool[]){true, true}, 2, &function);
    status = status ? status : trv_module_from_function(function, &module);
    status = status ? status : trv_session_compile(session, module, NULL, &executable);
    status = status ? status
                    : trv_executable_run(executable, (trv_tensor *[]){a, a}, 2, &result, 1, NULL);

    trv_tensor_release(result);
    trv_executable_release(executable);
    trv_module_release(module);
    trv_function_release(function);
    return status;
}

static trv_status build_and_run(trv_runtime *runtime, void *context) {
    (void)context;
    trv_builder *builder = NULL;
    TRV_TRY(trv_builder_create(runtime, &builder));
    trv_type type = TRV_TYPE(TRV_F32, 40, 40);
    trv_value *input = trv_input(builder, "a", type);
    trv_output(builder, NULL,
               iterated(builder, input, normalized(builder, input, trv_input(builder, "x", type))));

    trv_function *function = NULL;
    trv_session *session = NULL;
    trv_tensor *a = NULL;
    trv_status status = trv_builder_finish(builder, &function);
    status = status ? status : trv_session_open(runtime, NULL, &session);
    status =
        status ? status
               : trv_sparse_from_entries(runtime, type, (int64_t[]){0, 1, 1, 2}, NULL, 2, NULL, &a);
    status = status ? status : compile_and_run(session, function, a);

    trv_tensor_release(a);
    trv_session_release(session);
    trv_function_release(function);
    trv_builder_release(builder);
    return status;
}

static void a_failed_allocation_leaks_no_sparse_result(void **state) {
    (void)state;
    fail_each_allocation(build_and_run, NULL);
}

static trv_value *wide_square(trv_builder *builder, trv_value *left, trv_value *right) {
    return trv_dot(builder, left, right,
                   (trv_dot_axes){.a_contracted = TRV_INTS(1), .b_contracted = TRV_INTS(0)},
                   TRV_I64);
}

static void a_dot_sums_in_the_type_of_its_result(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    trv_tensor *dense = test_tensor(test, TRV_TYPE(TRV_I32, 1, 1), ELEMENTS(100000));
    trv_tensor *sparse = NULL;
    assert_ok(trv_sparse_convert(dense, NULL, &sparse));
    test_adopt(test, sparse);

    trv_value *a = test_input(test, sparse);
    assert_elements(test_run(test, wide_square(test->builder, a, test_input(test, dense))),
                    TRV_TYPE(TRV_I64, 1, 1), ELEMENTS(1e10));

    a = trv_input(test->builder, "a", dense->type);
    trv_output(test->builder, NULL, wide_square(test->builder, a, a));
    trv_function *function = NULL;
    assert_ok(trv_function_with_sparse_inputs(test_finish(test), &(bool){true}, 1, &function));
    assert_elements(run_one(test, test_compile_function(test, function), sparse, NULL),
                    TRV_TYPE(TRV_I64, 1, 1), ELEMENTS(1e10));
    trv_function_release(function);
    test_graph_end(test);
}

static const struct {
    trv_combiner combiner;
    trv_op op;
} same_ops[] = {
    {TRV_COMBINE_ADD, TRV_OP_ADD}, {TRV_COMBINE_MUL, TRV_OP_MUL}, {TRV_COMBINE_MIN, TRV_OP_MIN},
    {TRV_COMBINE_MAX, TRV_OP_MAX}, {TRV_COMBINE_AND, TRV_OP_AND}, {TRV_COMBINE_OR, TRV_OP_OR},
    {TRV_COMBINE_SUB, TRV_OP_SUB}, {TRV_COMBINE_DIV, TRV_OP_DIV},
};

// On every pair of some awkward numbers, which integers take as their extremes or as 0.
static void assert_combines_alike(test_graph *test, trv_combiner combiner, trv_op op,
                                  trv_dtype dtype) {
    static const double numbers[] = {0, 1, -1, 7, -2.5, INFINITY, -INFINITY, NAN};
    size_t count = TRV_COUNT_OF(numbers);
    trv_tensor *sides[2];
    trv_value *operands[2];
    for (size_t side = 0; side < 2; side++) {
        sides[side] = test_random(test, TRV_TYPE(dtype, (int64_t)(count * count)));
        for (size_t i = 0; i < count * count; i++) {
            trv_element_set_f64(dtype, sides[side]->data, i, numbers[side ? i % count : i / count]);
        }
        operands[side] = test_input(test, sides[side]);
    }

    const trv_tensor *expected = test_run(test, trv_emit_elementwise(test->builder, op, operands));
    for (size_t i = 0; i < count * count; i++) {
        trv_datum found = trv_combine(dtype, combiner, trv_datum_get(dtype, sides[0]->data, i),
                                      trv_datum_get(dtype, sides[1]->data, i));
        assert_true(trv_datum_same(dtype, found, trv_datum_get(dtype, expected->data, i)));
    }

    if (trv_op_is_reduction(op)) {
        trv_cell identity;
        trv_write_identity(op, dtype, &identity);
        assert_true(trv_datum_same(dtype, trv_identity(dtype, combiner),
                                   trv_datum_get(dtype, &identity, 0)));
    }
}

static void combiners_and_identities_are_those_of_the_graph_ops(void **state) {
    (void)state;
    static const trv_dtype dtypes[] = {TRV_BOOL, TRV_I32, TRV_I64, TRV_F32, TRV_F64};
    test_graph *test = test_graph_start(1);
    for (size_t i = 0; i < TRV_COUNT_OF(same_ops); i++) {
        for (size_t k = 0; k < TRV_COUNT_OF(dtypes); k++) {
            trv_dtype dtype = TRV_DTYPE_NONE;
            assert_ok(trv_combined_dtype(same_ops[i].combiner, dtypes[k], TRV_DTYPE_NONE, &dtype));
            if (trv_elementwise_takes(same_ops[i].op, dtype)) {
                assert_combines_alike(test, same_ops[i].combiner, same_ops[i].op, dtype);
            }
        }
    }
    test_graph_end(test);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_executable_takes_any_matrix_with_its_epilogue_fused),
        cmocka_unit_test(results_and_constants_can_be_sparse),
        cmocka_unit_test(wrong_uses_are_errors),
        cmocka_unit_test(a_dense_model_keeps_a_sparse_operand_sparse),
        cmocka_unit_test(a_failed_allocation_leaks_no_sparse_result),
        cmocka_unit_test(a_dot_sums_in_the_type_of_its_result),
        cmocka_unit_test(combiners_and_identities_are_those_of_the_graph_ops),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
