#include "support/test.h"
#include "tensor/half.h"
#include "tensor/tensor.h"

static void mark_released(void *flag) {
    *(bool *)flag = true;
}

static void a_borrowed_tensor_outlives_its_runtime_handle_and_then_lets_go(void **state) {
    (void)state;
    trv_runtime *runtime = test_runtime(1, NULL);
    float elements[6] = {0};
    bool released = false;
    trv_tensor *tensor = NULL;
    assert_ok(trv_tensor_borrow(runtime, TRV_TYPE(TRV_F32, 2, 3), elements, sizeof elements,
                                mark_released, &released, &tensor));
    trv_runtime_release(runtime);

    assert_ptr_equal(trv_tensor_data(tensor), elements);
    assert_false(released);
    trv_tensor_release(tensor);
    assert_true(released);
}

static void a_wrong_length_or_type_is_refused(void **state) {
    (void)state;
    trv_runtime *runtime = test_runtime(1, NULL);
    float elements[6] = {0};
    trv_tensor *tensor = NULL;
    assert_fails(
        trv_tensor_create(runtime, TRV_TYPE(TRV_F32, 7), elements, sizeof elements, &tensor),
        TRV_INVALID_ARGUMENT, "f32[7] takes 28 bytes, but 24 were given");
    assert_fails(trv_tensor_borrow(runtime, TRV_TYPE(TRV_F32, 1), (char *)elements + 1, 4, NULL,
                                   NULL, &tensor),
                 TRV_INVALID_ARGUMENT, "aligned to 4");
    assert_fails(trv_tensor_create(runtime, TRV_TYPE(TRV_F32, -1), NULL, 0, &tensor),
                 TRV_INVALID_ARGUMENT, "negative");
    assert_fails(trv_tensor_create(runtime, TRV_TYPE(TRV_Q4_0, 33), NULL, 0, &tensor),
                 TRV_INVALID_ARGUMENT, "multiple of 32");
    assert_fails(trv_tensor_create(runtime, TRV_TYPE(TRV_U8, 0, INT64_MAX, 4), NULL, 0, &tensor),
                 TRV_OUT_OF_RANGE, "2^48");
    assert_fails(trv_tensor_create(runtime, TRV_SCALAR((trv_dtype)99), NULL, 0, &tensor),
                 TRV_INVALID_ARGUMENT, "99");
    trv_runtime_release(runtime);
}

// IEEE 754's binary16, straight from its definition.
static double half_by_definition(int bits) {
    int exponent = bits >> 10;
    return exponent == 0 ? ldexp(bits, -24) : ldexp(1024 + (bits & 1023), exponent - 25);
}

static void every_half_widens_exactly_and_ties_round_to_even(void **state) {
    (void)state;
    for (int bits = 0; bits < 0x7C00; bits++) {
        double value = half_by_definition(bits);
        double tie = (value + half_by_definition(bits + 1)) / 2;
        assert_true(trv_f16_to_f32(bits) == value && trv_f16_to_f32(bits | 0x8000) == -value);

        uint16_t rounded[3];
        trv_element_set_f64(TRV_F16, rounded, 0, nextafter(tie, 0));
        trv_element_set_f64(TRV_F16, rounded, 1, tie);
        trv_element_set_f64(TRV_F16, rounded, 2, nextafter(tie, INFINITY));
        assert_true(rounded[0] == bits && rounded[1] == bits + bits % 2 && rounded[2] == bits + 1);
    }
    assert_true(isnan(trv_f16_to_f32(trv_f32_to_f16(NAN))));
    assert_true(isnan(trv_bf16_to_f32(trv_f32_to_bf16(trv_f32_from_bits(0x7F800001)))));
}

static int64_t stored(trv_dtype dtype, double value) {
    trv_element element = {0};
    trv_element_set_f64(dtype, &element, 0, value);
    return trv_element_get_i64(dtype, &element, 0);
}

static void floats_saturate_as_integers(void **state) {
    (void)state;
    assert_int_equal(stored(TRV_I8, -2.9), -2);
    assert_int_equal(stored(TRV_I8, 300), 127);
    assert_int_equal(stored(TRV_I16, -1e9), -32768);
    assert_int_equal(stored(TRV_U8, -1), 0);
    assert_int_equal(stored(TRV_U32, INFINITY), UINT32_MAX);
    assert_int_equal(stored(TRV_I64, 0x1p63), INT64_MAX);
    assert_int_equal(stored(TRV_I32, NAN), 0);
}

static void a_type_has_a_size_if_it_is_dense_and_known(void **state) {
    (void)state;
    assert_int_equal(trv_type_size(&TRV_TYPE(TRV_BF16, 3, 5)), 30);
    assert_int_equal(trv_type_size(&TRV_TYPE(TRV_Q4_0, 3, 64)), 3 * 2 * 18);
    assert_int_equal(trv_type_size(&TRV_TYPE(TRV_Q4_0, 3, 60)), 0);
    assert_int_equal(trv_type_size(&TRV_TYPE(TRV_F32, TRV_DIM_UNKNOWN, 2)), 0);
    assert_int_equal(trv_type_size(&TRV_TYPE(TRV_F32, INT64_MAX, 3)), 0);
    assert_int_equal(trv_type_size(&TRV_SPARSE_TYPE(TRV_F32, 2, 2)), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_borrowed_tensor_outlives_its_runtime_handle_and_then_lets_go),
        cmocka_unit_test(a_wrong_length_or_type_is_refused),
        cmocka_unit_test(every_half_widens_exactly_and_ties_round_to_even),
        cmocka_unit_test(a_type_has_a_size_if_it_is_dense_and_known),
        cmocka_unit_test(floats_saturate_as_integers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
