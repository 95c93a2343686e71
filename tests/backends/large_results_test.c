// Fused results of 32 MB or more, which are written past the cache where their address allows.
#include "support/graph.h"
#include "tensor/tensor.h"

// Neither rows nor tiles are whole vectors, and the result is just past 32 MB.
enum {
    COLUMNS = 1031,
    ROWS = 8137,
    COUNT = ROWS * COLUMNS,
    MARGIN = 16
};

static const float untouched = 12345;

// `shift` elements past an aligned address, with a margin on both sides.
static trv_tensor *shifted(test_graph *test, size_t shift) {
    trv_tensor *whole = NULL;
    assert_ok(trv_tensor_allocate(test->runtime, &TRV_TYPE(TRV_F32, COUNT + 3 * MARGIN), &whole));
    float *elements = (float *)test_adopt(test, whole)->data + MARGIN + shift;
    elements[-1] = elements[COUNT] = untouched;

    trv_tensor *part = NULL;
    assert_ok(trv_tensor_alias(whole, &TRV_TYPE(TRV_F32, ROWS, COLUMNS),
                               (MARGIN + shift) * sizeof(float), &part));
    return test_adopt(test, part);
}

// Every row holds each number below COLUMNS once.
static float input_at(size_t index) {
    return (float)((index + index / COLUMNS) % COLUMNS);
}

// 3x + 1, less the row's maximum if `by_row`.
static trv_executable *compile(test_graph *test, bool by_row) {
    trv_builder *g = test->builder;
    trv_value *x = trv_input(g, "x", TRV_TYPE(TRV_F32, ROWS, COLUMNS));
    trv_value *y = trv_add(g, trv_mul(g, x, trv_scalar(g, TRV_F32, 3)), trv_scalar(g, TRV_F32, 1));
    trv_output(g, "y",
               by_row ? trv_sub(g, y, trv_reduce(g, TRV_REDUCE_MAX, x, TRV_INTS(1), true)) : y);
    return test_compile(test);
}

static void check(bool by_row, size_t shift, bool is_in_place, trv_use use) {
    test_graph *test = test_graph_start(2);
    trv_tensor *input = shifted(test, is_in_place ? shift : 0);
    trv_tensor *output = is_in_place ? input : shifted(test, shift);
    for (size_t i = 0; i < COUNT; i++) {
        ((float *)input->data)[i] = input_at(i);
    }

    trv_run_options options = {.size = sizeof options, .uses = &use};
    assert_ok(trv_executable_run(compile(test, by_row), &input, 1, &output, 1, &options));

    const float *result = output->data;
    size_t wrong = 0;
    for (size_t i = 0; i < COUNT; i++) {
        wrong += result[i] != 3 * input_at(i) + 1 - (by_row ? COLUMNS - 1 : 0);
    }
    assert_int_equal(wrong, 0);
    assert_true(result[-1] == untouched && result[COUNT] == untouched);
    test_graph_end(test);
}

static void a_result_is_right_at_any_alignment(void **state) {
    (void)state;
    check(false, 0, false, TRV_READ_ONLY);
    check(false, 1, false, TRV_READ_ONLY);
    check(true, 0, false, TRV_READ_ONLY);
}

static void a_result_can_take_the_place_of_its_operand(void **state) {
    (void)state;
    check(false, 0, true, TRV_READ_WRITE);
    check(true, 3, true, TRV_READ_WRITE);
    check(false, 0, true, TRV_READ_ONLY);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_result_is_right_at_any_alignment),
        cmocka_unit_test(a_result_can_take_the_place_of_its_operand),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
