// dot on the CPU back end, against a loop over every index.
#include <math.h>

#include "support/graph.h"
#include "tensor/tensor.h"

// Axes are letters, as in einsum, and `sizes` has the size of each letter from 'a' on.
typedef struct contraction {
    const char *a;
    const char *b;
    const char *result;
    int64_t sizes[6];
} contraction;

static const contraction contractions[] = {
    {"ac", "cb", "ab", {7, 37, 19}},
    {"ac", "bc", "ab", {33, 16, 5}},
    {"ca", "cb", "ab", {13, 50, 9}},
    {"ac", "cb", "ab", {1, 70, 21}},
    {"ab", "b", "a", {45, 23}},
    {"b", "ba", "a", {45, 23}},
    {"a", "a", "", {131}},
    {"a", "b", "ab", {5, 18}},
    {"ac", "cb", "ab", {2, 3, 40}},
    {"ac", "cb", "ab", {20, 2, 7}},
    {"ac", "cb", "ab", {5, 6, 0}},
    {"ac", "cb", "ab", {0, 6, 3}},
    {"abd", "adc", "abc", {3, 5, 17, 11}},
    {"bad", "cad", "abc", {3, 5, 17, 11}},
    {"ab", "ab", "a", {9, 33}},
    {"abc", "ac", "ab", {3, 21, 6}},
    {"abcd", "cde", "abe", {2, 3, 4, 5, 18}},
    {"acbd", "dec", "abe", {2, 3, 4, 5, 18}},
    {"ab", "bcd", "acd", {3, 7, 4, 5}},
    {"abc", "c", "ab", {3, 7, 9}},
    {"acbe", "adbe", "abcd", {2, 3, 5, 6, 8}},
};

static trv_type type_of(const contraction *spec, const char *letters, trv_dtype dtype) {
    trv_ints dims = {0};
    for (; *letters; letters++) {
        trv_ints_push(&dims, spec->sizes[*letters - 'a']);
    }
    return trv_type_of(dtype, dims);
}

static trv_dot_axes axes_of(const contraction *spec) {
    trv_dot_axes axes = {0};
    for (const char *letter = spec->a; *letter; letter++) {
        const char *partner = strchr(spec->b, *letter);
        if (partner) {
            bool is_batch = strchr(spec->result, *letter);
            trv_ints_push(is_batch ? &axes.a_batch : &axes.a_contracted, letter - spec->a);
            trv_ints_push(is_batch ? &axes.b_batch : &axes.b_contracted, partner - spec->b);
        }
    }
    return axes;
}

static size_t place_of(const contraction *spec, const char *letters, const size_t *indices) {
    size_t place = 0;
    for (; *letters; letters++) {
        place = place * (size_t)spec->sizes[*letters - 'a'] + indices[*letters - 'a'];
    }
    return place;
}

static trv_tensor *calculate(test_graph *test, const contraction *spec, const trv_tensor *a,
                             const trv_tensor *b, trv_dtype dtype) {
    size_t letter_count = 0;
    size_t term_count = 1;
    for (; strchr(spec->a, 'a' + (int)letter_count) || strchr(spec->b, 'a' + (int)letter_count);
         letter_count++) {
        term_count *= (size_t)spec->sizes[letter_count];
    }

    trv_type type = type_of(spec, spec->result, dtype);
    double *sums = trv_allocate(&test->arena.allocator, trv_type_elements(&type), sizeof *sums);
    for (size_t term = 0; term < term_count; term++) {
        size_t indices[6] = {0};
        for (size_t letter = 0, rest = term; letter < letter_count; letter++) {
            indices[letter] = rest % (size_t)spec->sizes[letter];
            rest /= (size_t)spec->sizes[letter];
        }
        sums[place_of(spec, spec->result, indices)] +=
            element_of(a, place_of(spec, spec->a, indices)) *
            element_of(b, place_of(spec, spec->b, indices));
    }

    trv_tensor *expected = test_random(test, type);
    for (size_t i = 0; i < trv_type_elements(&type); i++) {
        if (trv_dtype_is(dtype, TRV_KIND_INTEGER)) {
            trv_element_set_i64(dtype, expected->data, i, (int64_t)sums[i]);
        } else {
            trv_element_set_f64(dtype, expected->data, i, sums[i]);
        }
    }
    return expected;
}

// Runs with both operands as inputs, and with each as a constant, which must change no bit.
static void check_contraction(const contraction *spec, const trv_dtype dtypes[3],
                              double tolerance) {
    test_graph *test = test_graph_start(2);
    trv_tensor *a = test_random(test, type_of(spec, spec->a, dtypes[0]));
    trv_tensor *b = test_random(test, type_of(spec, spec->b, dtypes[1]));

    trv_value *lefts[] = {test_input(test, a), trv_constant(test->builder, a)};
    trv_value *rights[] = {test_input(test, b), trv_constant(test->builder, b)};
    trv_value *dots[4];
    for (size_t i = 0; i < 4; i++) {
        dots[i] = trv_dot(test->builder, lefts[i / 2], rights[i % 2], axes_of(spec), dtypes[2]);
    }

    trv_tensor *results[4];
    test_run_all(test, dots, 4, results);
    assert_tensors_near(results[0], calculate(test, spec, a, b, dtypes[2]), tolerance);
    for (size_t i = 1; i < 4; i++) {
        assert_same_bits(results[i], results[0]);
    }
    test_graph_end(test);
}

static void check_all(trv_dtype a, trv_dtype b, trv_dtype result, double tolerance) {
    for (size_t i = 0; i < sizeof contractions / sizeof contractions[0]; i++) {
        check_contraction(&contractions[i], (trv_dtype[]){a, b, result}, tolerance);
    }
}

static void floats_are_summed_over_any_axes(void **state) {
    (void)state;
    check_all(TRV_F32, TRV_F32, TRV_F32, 1e-5);
    check_all(TRV_F64, TRV_F64, TRV_F64, 1e-13);
}

// The results are below 8, where a last place is 2^-8 for f16 and 2^-5 for bf16.
static void half_floats_are_summed_in_f32_and_rounded_once(void **state) {
    (void)state;
    check_all(TRV_F16, TRV_F16, TRV_F16, 0x1p-8);
    check_all(TRV_BF16, TRV_BF16, TRV_BF16, 0x1p-5);
    check_all(TRV_BF16, TRV_BF16, TRV_F32, 1e-5);
}

static void integers_are_exact_and_wrap(void **state) {
    (void)state;
    for (trv_dtype dtype = TRV_BOOL; dtype <= TRV_I64; dtype++) {
        check_all(dtype, dtype, dtype, 0);
    }
    check_all(TRV_U8, TRV_U8, TRV_U8, 0);
}

static void operands_and_result_may_have_different_types(void **state) {
    (void)state;
    check_all(TRV_I8, TRV_I8, TRV_I32, 0);
    check_all(TRV_U8, TRV_I8, TRV_I64, 0);
    check_all(TRV_F32, TRV_I8, TRV_F32, 1e-4);
    check_all(TRV_F16, TRV_F32, TRV_F32, 1e-5);
    check_all(TRV_F32, TRV_F32, TRV_F64, 1e-13);
}

static void large_products_are_divided_without_gaps(void **state) {
    (void)state;
    static const contraction large[] = {
        {"ac", "cb", "ab", {1030, 70, 20}},
        {"ac", "bc", "ab", {9, 150, 1100}},
        {"abd", "adc", "abc", {3, 130, 35, 50}},
    };
    for (size_t i = 0; i < sizeof large / sizeof large[0]; i++) {
        check_contraction(&large[i], (trv_dtype[]){TRV_F32, TRV_F32, TRV_F32}, 1e-4);
        check_contraction(&large[i], (trv_dtype[]){TRV_I32, TRV_I32, TRV_I32}, 0);
    }
}

static void reversed_and_repeated_operands_are_read_as_they_lie(void **state) {
    (void)state;
    test_graph *test = test_graph_start(2);
    trv_builder *builder = test->builder;
    trv_value *a = test_input(test, test_random(test, TRV_TYPE(TRV_F32, 3, 9, 12)));
    trv_value *b = test_input(test, test_random(test, TRV_TYPE(TRV_F32, 24, 20)));

    a = trv_reverse(builder, a, TRV_INTS(0, 1));
    b = trv_slice(builder, trv_reverse(builder, b, TRV_INTS(1)), TRV_INTS(0, 1), TRV_INTS(24, 20),
                  TRV_INTS(2, 1));
    b = trv_broadcast_to(builder, b, TRV_INTS(3, 12, 19));

    trv_tensor *results[3];
    test_run_all(test, (trv_value *[]){a, b, trv_matmul(builder, a, b)}, 3, results);
    contraction spec = {"abd", "adc", "abc", {3, 9, 19, 12}};
    assert_tensors_near(results[2], calculate(test, &spec, results[0], results[1], TRV_F32), 1e-5);
    test_graph_end(test);
}

static trv_tensor *run_layer(test_graph *test, trv_dtype dtype) {
    trv_builder *builder = test->builder;
    trv_value *a = test_input(test, test_random(test, TRV_TYPE(dtype, 2, 270, 90)));
    trv_value *b = test_input(test, test_random(test, TRV_TYPE(dtype, 2, 90, 75)));
    trv_value *bias = test_input(test, test_random(test, TRV_TYPE(dtype, 75)));
    return test_run(test, trv_relu(builder, trv_add(builder, trv_matmul(builder, a, b), bias)));
}

static void neither_threads_nor_an_epilogue_change_a_bit(void **state) {
    (void)state;
    for (trv_dtype dtype = TRV_F16; dtype <= TRV_F64; dtype++) {
        test_graph *plain = test_graph_start(1);
        test_graph *fused = test_graph_start(3);
        plain->options.fuse = false;
        assert_same_bits(run_layer(fused, dtype), run_layer(plain, dtype));
        test_graph_end(plain);
        test_graph_end(fused);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(floats_are_summed_over_any_axes),
        cmocka_unit_test(half_floats_are_summed_in_f32_and_rounded_once),
        cmocka_unit_test(integers_are_exact_and_wrap),
        cmocka_unit_test(operands_and_result_may_have_different_types),
        cmocka_unit_test(large_products_are_divided_without_gaps),
        cmocka_unit_test(reversed_and_repeated_operands_are_read_as_they_lie),
        cmocka_unit_test(neither_threads_nor_an_epilogue_change_a_bit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
