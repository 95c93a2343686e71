// Matrix Market and FROSTT files.
#include "base/arithmetic.h"
#include "base/number.h"
#include "sparse/random_tensors.h"

#define BANNER "%%MatrixMarket matrix "
#define REAL BANNER "coordinate real general\n"

static void files_give_these_matrices(void **state) {
    static const struct {
        const char *text;
        double elements[4];
    } cases[] = {
        {BANNER "coordinate real skew-symmetric\n2 2 1\n2 1 3\n", {0, -3, 3, 0}},
        {BANNER "coordinate pattern skew-symmetric\n2 2 1\n2 1\n", {0, -1, 1, 0}},
        {BANNER "coordinate integer symmetric\n2 2 2\n2 1 3\n1 1 4\n", {4, 3, 3, 0}},
        {BANNER "coordinate real hermitian\n2 2 1\n1 2 3\n", {0, 3, 3, 0}},
        {BANNER "coordinate pattern general\n2 2 3\n2 2\n1 2\n2 2", {0, 1, 0, 1}},
        {REAL "2 2 2\n1 2 2\n1 2 3\n", {0, 5, 0, 0}},
        {"%matrixmarket MATRIX Coordinate Real GENERAL\r\n% note\r\n\r\n 2\t2 2 \r\n\r\n1 1 7\r\n"
         "% more\r\n2 1 8 % last\r\n\r\n",
         {7, 0, 8, 0}},
        {"\xEF\xBB\xBF" REAL "2 2 4\n1 1 1.5D+02\n1 2 +1.5\n2 1 -.5\n2.0 2.000e+00 -INF\n",
         {150, 1.5, -0.5, -INFINITY}},
        {REAL "2 2 0\n", {0, 0, 0, 0}},
        {BANNER "array real general\n2 2\n1\n2\n3\n4\n", {1, 3, 2, 4}},
        {BANNER "array integer symmetric\n2 2\n1\n2\n3\n", {1, 2, 2, 3}},
        {BANNER "array real skew-symmetric\n2 2\n5\n", {0, -5, 5, 0}},
        {"# note\n2 2 1.5\n1 2 2\n1 2 3\n", {0, 5, 0, 1.5}},
        {"2 1\n2 2\n1 1 9\n", {9, 0, 0, 0}},
        {"# dimensions: 2 2\n# fill value: inf\n1 1 9\n", {9, INFINITY, INFINITY, INFINITY}},
    };

    for (size_t i = 0; i < TRV_COUNT_OF(cases); i++) {
        trv_tensor *tensor = NULL;
        assert_ok(trv_sparse_load(*state, temporary_text("matrix", cases[i].text), NULL, &tensor));
        assert_true(trv_type_same_dims(&tensor->type, &TRV_TYPE(TRV_F64, 2, 2)));
        assert_holds(tensor, cases[i].elements);
    }
}

static void an_error_names_its_line(void **state) {
    static const char *const cases[][3] = {
        {"a.mtx", REAL "2 2 2\n1 1 1\n3 1 1\n",
         "line 4, column 1: expected an index from 1 to 2, found '3'"},
        {"a.mtx", REAL "2 2 1\n1 0 1\n",
         "line 3, column 3: expected an index from 1 to 2, found '0'"},
        {"a.mtx", REAL "2 2 1\n1 1.5 1\n", "found '1.5'"},
        {"a.mtx", REAL "2 2 1\n\n1 1 1,5\n", "line 4, column 5: expected a number, found '1,5'"},
        {"a.mtx", REAL "2 2 1\n1 1\n",
         "line 3, column 4: expected a number, found the end of the line"},
        {"a.mtx", REAL "2 2 1\n1 1 1 2\n", "line 3, column 7: expected the end of the line"},
        {"a.mtx", REAL "2 2 1\n1 1 1\n% note\n2 2 1\n",
         "line 5, column 1: expected 1 entries, found 2"},
        {"a.mtx", REAL "2 2 9000000000000\n1 1 1\n",
         "line 2, column 1: expected 9000000000000 entries"},
        {"a.mtx", REAL "2 -2 1\n", "line 2, column 3: expected the number of columns"},
        {"a.mtx", REAL, "expected the number of rows"},
        {"a.mtx", BANNER "coordinate integer general\n1 1 1\n1 1 0.5\n", "expected an integer"},
        {"a.mtx", BANNER "coordinate real symmetric\n2 3 0\n",
         "line 2, column 1: a matrix with a symmetry"},
        {"a.mtx", BANNER "coordinate real skew-symmetric\n2 2 1\n2 2 1\n",
         "line 3, column 1: the diagonal"},
        {"a.mtx", BANNER "coordinate real\n", "line 1, column 38: expected general"},
        {"a.mtx", BANNER "array real general\n2 2\n1\n",
         "expected 4 entries, but the file ends after 1"},
        {"a.mtx", "1 1 1\n", "expected the banner %%MatrixMarket"},
        {"a.tns", "1 1 1\n0 1 1\n", "line 2, column 1: expected an index from 1 on"},
        {"a.tns", "1 1 1 1\n2 2 2\n", "line 2, column 6: expected a number"},
        {"a.tns", "1 1 1 1 1 1 1 1 1 1\n", "expected up to 8 indices, found 9"},
        {"a.tns", "# nothing\n", "there are no entries"},
    };
    trv_tensor *tensor = NULL;
    for (size_t i = 0; i < TRV_COUNT_OF(cases); i++) {
        assert_fails(
            trv_sparse_load(*state, temporary_text(cases[i][0], cases[i][1]), NULL, &tensor),
            TRV_INVALID_DATA, cases[i][2]);
    }

    const char *path = temporary_text("a.mtx", BANNER "coordinate complex general\n");
    assert_fails(trv_sparse_load(*state, path, NULL, &tensor), TRV_UNSUPPORTED, "complex");
    path = temporary_text("a.tns", "1 1 1\r2 2 2\r");
    assert_fails(trv_sparse_load(*state, path, NULL, &tensor), TRV_UNSUPPORTED, "CR alone");
    path = temporary_text("a.mtx", REAL "1 1 1\n1 1 3e9\n");
    trv_sparse_options options = {sizeof options, .dtype = TRV_I32};
    assert_fails(trv_sparse_load(*state, path, &options, &tensor), TRV_INVALID_DATA, "fits i32");
}

// Long enough to be read in several pieces, with lines between the entries.
static void the_first_error_of_a_long_file_is_the_one_reported(void **state) {
    enum {
        COUNT = 60000
    };
    char *text = malloc(COUNT * 30);
    size_t size = sprintf(text, "%s%d 1 %d\n", REAL, COUNT, COUNT);
    for (int row = COUNT; row > 0; row--) {
        size += sprintf(text + size, "%d 1 %d.25\n%s", row, row, row % 1000 ? "" : "\n");
    }

    trv_tensor *tensor = NULL;
    assert_ok(trv_sparse_load(*state, temporary_text("long.mtx", text), NULL, &tensor));
    for (int64_t row = 0; row < COUNT; row++) {
        double value = 0;
        assert_ok(trv_sparse_read(tensor, (int64_t[]){row, 0}, &value));
        assert_true(value == (double)row + 1.25);
    }
    trv_tensor_release(tensor);

    strstr(text, "\n30000 1")[1] = 'x';
    strstr(text, "\n10 1")[1] = 'x';
    assert_fails(trv_sparse_load(*state, temporary_text("long.mtx", text), NULL, &tensor),
                 TRV_INVALID_DATA, "line 30033,");
    free(text);
}

static void numbers_round_as_the_c_library_rounds_them(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (size_t trial = 0; trial < 300000; trial++) {
        // Every other one is near a tie between two doubles.
        uint64_t digits = random_bits(&seed) >> random_below(&seed, 64);
        digits = trial % 2 ? digits : (digits | 1 << 10) >> 10 << 10 >> random_below(&seed, 11);
        char text[80];
        int length =
            sprintf(text, "%0*llu", (int)random_below(&seed, 24), (unsigned long long)digits);
        size_t point = random_below(&seed, length + 1);
        memmove(text + point + 1, text + point, length - point);
        text[point] = '.';
        int exponent = trial % 4 ? (int)random_below(&seed, 70) - 35 : length - (int)point;
        length += 1 + sprintf(text + length + 1, "e%d", exponent);

        double value = 0;
        assert_int_equal(trv_parse_f64(trv_string_of(text), &value), length);
        assert_true(value == strtod(text, NULL));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_give_these_matrices),
        cmocka_unit_test(an_error_names_its_line),
        cmocka_unit_test(the_first_error_of_a_long_file_is_the_one_reported),
        cmocka_unit_test(numbers_round_as_the_c_library_rounds_them),
    };
    return cmocka_run_group_tests(tests, open_runtime, close_runtime);
}
