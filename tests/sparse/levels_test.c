// Formats, writing through levels, borrowed arrays, and what each refuses.
#include <fenv.h>

#include "base/arithmetic.h"
#include "sparse/random_tensors.h"

#define AT(...) ((const int64_t[]){__VA_ARGS__})
#define VALUES(...) ((const double[]){__VA_ARGS__})
#define FORMAT(text, tasks) \
    (&(trv_sparse_options){sizeof(trv_sparse_options), text, .task_count = (tasks)})

static trv_tensor *create(trv_runtime *runtime, const char *format, size_t task_count) {
    trv_tensor *tensor = NULL;
    assert_ok(
        trv_sparse_create(runtime, TRV_TYPE(TRV_F64, 3, 2), FORMAT(format, task_count), &tensor));
    return tensor;
}

static trv_status put(trv_tensor *tensor, size_t task, int64_t row, int64_t column, double value) {
    return trv_sparse_write(tensor, task, AT(row, column), &value);
}

static void a_bad_format_says_what_is_wrong(void **state) {
    static const char *const cases[][2] = {
        {"Dense(Sparse(Element))", "found 'Sparse(Element))'"},
        {"Dense(Element(0))", "the levels cover 1 axes"},
        {"Dense(SparseList(Element(0))", "expected ), found ''"},
        {"Dense(SparseList(Element(0))))", "expected the end"},
        {"Dense(SparseList(Element(x)))", "expected a fill value"},
        {"Dense(SparseList(Element(0.5)))", "i32 cannot hold the fill value 0.5"},
        {"SparseList(Dense(Pattern()))", "a Pattern needs a sparse level"},
        {"SparseCOO{9}(Element)", "from 1 to 8 axes"},
        {"SparseList(Shard(SparseList(Element)))", "must allow concurrent writes"},
        {"dense", "needs a format of levels"},
    };
    for (size_t i = 0; i < TRV_COUNT_OF(cases); i++) {
        trv_tensor *tensor = NULL;
        assert_fails(
            trv_sparse_create(*state, TRV_TYPE(TRV_I32, 3, 2), FORMAT(cases[i][0], 0), &tensor),
            TRV_INVALID_ARGUMENT, cases[i][1]);
        assert_null(tensor);
    }
}

static void a_list_takes_entries_in_order_and_goes_on_after_a_thaw(void **state) {
    trv_tensor *tensor = create(*state, " Dense( SparseList( Element(-1.5) ) ) ", 0);
    assert_string_equal(trv_sparse_format(tensor).text, "Dense(SparseList(Element(-1.5)))");
    assert_ok(put(tensor, 0, 0, 1, 5));
    assert_fails(put(tensor, 0, 0, 0, 6), TRV_INVALID_ARGUMENT,
                 "writing [0,0]: a SparseList takes");
    assert_fails(put(tensor, 0, 3, 0, 6), TRV_OUT_OF_RANGE, "[3,0] is outside");
    assert_fails(put(tensor, 1, 1, 0, 6), TRV_OUT_OF_RANGE, "a task below 1");
    double value = 0;
    assert_fails(trv_sparse_read(tensor, AT(0, 1), &value), TRV_INVALID_ARGUMENT, "thawed");

    assert_ok(trv_sparse_freeze(tensor));
    assert_fails(put(tensor, 0, 1, 0, 6), TRV_INVALID_ARGUMENT, "frozen");
    assert_ok(trv_sparse_thaw(tensor));
    assert_ok(put(tensor, 0, 1, 0, 6));
    assert_ok(put(tensor, 0, 0, 1, 7));
    assert_ok(trv_sparse_freeze(tensor));
    assert_int_equal(trv_sparse_stored_count(tensor), 2);
    assert_holds(trv_tensor_retain(tensor), VALUES(-1.5, 7, 6, -1.5, -1.5, -1.5));

    assert_ok(trv_sparse_clear(tensor));
    assert_ok(put(tensor, 0, 0, 0, 1));
    assert_ok(trv_sparse_freeze(tensor));
    assert_holds(tensor, VALUES(1, -1.5, -1.5, -1.5, -1.5, -1.5));
}

static void dicts_take_entries_in_any_order_across_thaws(void **state) {
    static const char *const formats[] = {NULL, "Dense(Shard(SparseDict(Element)))",
                                          "SparseDict(Dense(Element))"};
    uint64_t seed = 1;
    for (size_t trial = 0; trial < 60; trial++) {
        trv_tensor *tensor = create(*state, formats[trial % 3], 3);
        double expected[6] = {0};
        for (size_t step = 0; step < 8; step++) {
            int64_t at = (int64_t)random_below(&seed, 6);
            expected[at] = (double)random_below(&seed, 4);
            assert_ok(put(tensor, trial % 3 == 1 ? at / 2 : 0, at / 2, at % 2, expected[at]));
            if (step % 3 == 1) {
                assert_ok(trv_sparse_freeze(tensor));
                assert_holds(trv_tensor_retain(tensor), expected);
                assert_ok(trv_sparse_thaw(tensor));
            }
        }
        trv_tensor_release(tensor);
    }
}

static void a_shard_position_belongs_to_its_first_writer(void **state) {
    trv_tensor *tensor = create(*state, "Dense(Shard(SparseList(Element(0))))", 3);
    assert_ok(put(tensor, 1, 2, 0, 4));
    assert_ok(put(tensor, 1, 0, 1, 1.5));
    assert_fails(put(tensor, 0, 2, 1, 9), TRV_INVALID_ARGUMENT, "which task 1 owns");

    // The fill value claims the row, and stores nothing.
    assert_ok(put(tensor, 2, 1, 0, 0));
    assert_fails(put(tensor, 1, 1, 1, 9), TRV_INVALID_ARGUMENT, "which task 2 owns");
    assert_ok(trv_sparse_freeze(tensor));
    assert_int_equal(trv_sparse_stored_count(tensor), 2);

    const char *tree = "sparse f64[3,2]\n"
                       "└─ Dense [3]\n"
                       "   ├─ [0]: Shard(1) -> SparseList [2]\n"
                       "   │  └─ [1]: 1.5\n"
                       "   ├─ [1]: Shard -> 0\n"
                       "   ⋮ 1 more\n";
    trv_tensor *text = NULL;
    assert_ok(trv_sparse_print(tensor, 2, &text));
    assert_int_equal(trv_tensor_size(text), strlen(tree));
    assert_memory_equal(trv_tensor_data(text), tree, strlen(tree));
    trv_tensor_release(text);

    trv_tensor *moved = NULL;
    assert_ok(trv_sparse_convert(tensor, FORMAT(NULL, 2), &moved));
    assert_ok(trv_sparse_thaw(moved));
    assert_fails(put(moved, 2, 1, 0, 1), TRV_OUT_OF_RANGE, "a task below 2");
    assert_fails(put(moved, 1, 0, 1, 1), TRV_INVALID_ARGUMENT, "which task 0 owns");
    trv_tensor_release(moved);

    assert_ok(
        trv_sparse_convert(tensor, FORMAT("SparseList(Shard(SparseDict(Element)))", 2), &moved));
    assert_ok(trv_sparse_thaw(moved));
    assert_fails(put(moved, 0, 1, 0, 1), TRV_INVALID_ARGUMENT, "does not allow concurrent writes");
    trv_tensor_release(moved);
    assert_holds(tensor, VALUES(0, 1.5, 0, 0, 4, 0));
}

static void count_release(void *count) {
    ++*(int *)count;
}

static void arrays_are_borrowed_without_a_copy(void **state) {
    const double values[] = {1, 2, 3};
    const trv_sparse_arrays schemes[] = {
        {TRV_SPARSE_CSR, TRV_I32, 3, (int32_t[]){0, 1, 1, 3}, {NULL, (int32_t[]){0, 0, 1}}, values},
        {TRV_SPARSE_CSC, TRV_I64, 3, AT(0, 2, 3), {AT(0, 2, 2)}, values},
        {TRV_SPARSE_COO, TRV_I64, 3, NULL, {AT(0, 2, 2), AT(0, 0, 1)}, values},
    };
    for (size_t i = 0; i < TRV_COUNT_OF(schemes); i++) {
        int released = 0;
        trv_tensor *tensor = NULL;
        trv_sparse_arrays back;
        assert_ok(trv_sparse_borrow(*state, TRV_TYPE(TRV_F64, 3, 2), &schemes[i], count_release,
                                    &released, &tensor));
        assert_ok(trv_sparse_get_arrays(tensor, &back));
        assert_int_equal(back.scheme, schemes[i].scheme);
        assert_ptr_equal(back.starts, schemes[i].starts);
        assert_memory_equal(back.indices, schemes[i].indices, sizeof back.indices);
        assert_ptr_equal(back.values, values);

        trv_tensor *result = NULL;
        assert_ok(
            trv_einsum("ij,ik->jk", (const trv_tensor *[]){tensor, tensor}, 2, NULL, &result));
        assert_holds(result, VALUES(5, 6, 6, 9));
        assert_ok(trv_sparse_convert(tensor, NULL, &result));
        assert_holds(result, VALUES(1, 0, 0, 0, 2, 3));

        assert_ok(trv_sparse_thaw(tensor));
        assert_ok(put(tensor, 0, 2, 0, 8));
        assert_ok(trv_sparse_freeze(tensor));
        assert_true(values[1] == 2 && released == 0);
        assert_holds(tensor, VALUES(1, 0, 0, 0, 8, 3));
        assert_int_equal(released, 1);
    }
}

static void bad_arrays_are_refused(void **state) {
    const struct {
        const int64_t *starts;
        const int64_t *columns;
        const char *message;
    } cases[] = {
        {AT(1, 1, 2), AT(0, 1), "expected starts[0] to be 0"},
        {AT(0, 3, 2), AT(0, 1), "starts[2] is 2, which is below the 3"},
        {AT(0, 1, 1), AT(0, 1), "the count of 2, found 1"},
        {AT(0, 1, 2), AT(0, 2), "entry 1 has the index 2 on an axis of 2"},
        {AT(0, 1, 2), AT(-1, 1), "entry 0 has the index -1"},
        {AT(0, 2, 2), AT(1, 0), "entry 1 belongs ahead of"},
        {AT(0, 2, 2), AT(1, 1), "entry 1 repeats"},
    };
    for (size_t i = 0; i < TRV_COUNT_OF(cases); i++) {
        int released = 0;
        trv_tensor *tensor = NULL;
        trv_sparse_arrays arrays = {
            TRV_SPARSE_CSR, TRV_I64, 2, cases[i].starts, {NULL, cases[i].columns}};
        assert_fails(trv_sparse_borrow(*state, TRV_TYPE(TRV_F32, 2, 2), &arrays, count_release,
                                       &released, &tensor),
                     TRV_INVALID_DATA, cases[i].message);
        assert_int_equal(released, 0);
    }
}

static void only_a_stored_zero_times_nan_is_nan(void **state) {
    trv_tensor *a = NULL;
    trv_tensor *x = NULL;
    trv_tensor *result = NULL;
    assert_ok(trv_sparse_from_entries(*state, TRV_TYPE(TRV_F64, 3, 2), AT(1, 0, 0, 1, 0, 1),
                                      VALUES(0, 2, 3), 3, NULL, &a));
    assert_ok(trv_tensor_create(*state, TRV_TYPE(TRV_F64, 2), VALUES(NAN, 10), 16, &x));
    assert_ok(trv_einsum("ij,j", (const trv_tensor *[]){a, x}, 2, NULL, &result));
    assert_holds(result, VALUES(50, NAN, 0));
    assert_ok(trv_einsum("ij,j->ij", (const trv_tensor *[]){a, x}, 2, NULL, &result));
    assert_holds(result, VALUES(0, 50, NAN, 0, 0, 0));

    assert_ok(trv_sparse_union(TRV_COMBINE_DIV, a, a, NULL, &result));
    assert_holds(result, VALUES(NAN, 1, NAN, NAN, NAN, NAN));
    trv_tensor_release(a);
    trv_tensor_release(x);
}

static void a_bad_einsum_says_what_is_wrong(void **state) {
    static const char *const cases[][2] = {
        {"ij->i", "expected 1 operands, found 2"},
        {"ijk,ij->i", "operand 1 is given 3 axes"},
        {"ij,jk->ik", "j is 3 in operand 2"},
        {"ij,ij->k", "the result has k, but no operand does"},
        {"ij,ij->ii", "the result has i twice"},
        {"i2,ij->i", "expected a letter, found '2,ij->i'"},
        {"ij,ij-i", "expected '->'"},
    };
    trv_tensor *a = create(*state, TRV_FORMAT_CSR, 0);
    const trv_tensor *operands[] = {a, a};
    trv_tensor *result = NULL;
    assert_ok(trv_sparse_freeze(a));
    for (size_t i = 0; i < TRV_COUNT_OF(cases); i++) {
        assert_fails(trv_einsum(cases[i][0], operands, 2, NULL, &result), TRV_INVALID_ARGUMENT,
                     cases[i][1]);
    }

    trv_einsum_options options = {sizeof options, TRV_MIN_PLUS, NULL, true,
                                  FORMAT("Dense(SparseList(Element(0)))", 0)};
    assert_fails(trv_einsum("ij,kj->ik", operands, 2, &options, &result), TRV_INVALID_ARGUMENT,
                 "the fill value is inf");
    assert_null(result);
    trv_tensor_release(a);
}

static void a_conversion_rounds_to_nearest_whatever_the_host_does(void **state) {
    trv_tensor *wide = NULL;
    trv_tensor *narrow = NULL;
    assert_ok(trv_sparse_from_entries(*state, TRV_TYPE(TRV_F64, 1), AT(0), VALUES(1 + 0x1p-40), 1,
                                      NULL, &wide));

    fesetround(FE_UPWARD);
    trv_status status = trv_sparse_convert(
        wide, &(trv_sparse_options){sizeof(trv_sparse_options), .dtype = TRV_F32}, &narrow);
    fesetround(FE_TONEAREST);
    assert_ok(status);

    float value = 0;
    assert_ok(trv_sparse_read(narrow, AT(0), &value));
    assert_true(value == 1);
    trv_tensor_release(wide);
    trv_tensor_release(narrow);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bad_format_says_what_is_wrong),
        cmocka_unit_test(a_list_takes_entries_in_order_and_goes_on_after_a_thaw),
        cmocka_unit_test(dicts_take_entries_in_any_order_across_thaws),
        cmocka_unit_test(a_shard_position_belongs_to_its_first_writer),
        cmocka_unit_test(arrays_are_borrowed_without_a_copy),
        cmocka_unit_test(bad_arrays_are_refused),
        cmocka_unit_test(only_a_stored_zero_times_nan_is_nan),
        cmocka_unit_test(a_bad_einsum_says_what_is_wrong),
        cmocka_unit_test(a_conversion_rounds_to_nearest_whatever_the_host_does),
    };
    return cmocka_run_group_tests(tests, open_runtime, close_runtime);
}
