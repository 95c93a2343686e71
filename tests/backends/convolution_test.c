// Convolution on the CPU, against StableHLO's definition written out for one element.
#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "support/graph.h"
#include "tensor/type.h"

typedef struct convolution_case {
    trv_convolution_options options;
    trv_tensor *input;
    trv_tensor *kernel;
} convolution_case;

// The index of the element whose coordinate along axes[i] is place[i].
static size_t index_of(const trv_type *type, const trv_ints *axes, const int64_t *place) {
    size_t index = 0;
    for (int i = 0; i < type->rank; i++) {
        index += place[i] * trv_type_span(type, (int)axes->values[i] + 1, type->rank);
    }
    return index;
}

// Counts through the places from role `first` on. False after the last.
static bool advance(const trv_type *type, const trv_ints *axes, int64_t *place, int first) {
    for (int i = type->rank - 1; i >= first; i--) {
        if (++place[i] < type->dims[axes->values[i]]) {
            return true;
        }
        place[i] = 0;
    }
    return false;
}

static double input_under(const convolution_case *made, const int64_t *window, const int64_t *tap) {
    const trv_convolution_options *options = &made->options;
    const trv_type *input = trv_tensor_type(made->input);
    const int64_t *kernel_dims = trv_tensor_type(made->kernel)->dims;
    const int64_t *kernel_axes = options->kernel_axes.values;

    int64_t filters = kernel_dims[kernel_axes[0]];
    int64_t batch = input->dims[options->input_axes.values[0]] / options->batch_groups;
    int64_t place[TRV_MAX_RANK] = {
        window[0] + window[1] / (filters / options->batch_groups) * batch,
        tap[1] + window[1] / (filters / options->feature_groups) * kernel_dims[kernel_axes[1]]};

    for (int i = 2; i < input->rank; i++) {
        int64_t step =
            options->reversal.values[i - 2] ? kernel_dims[kernel_axes[i]] - 1 - tap[i] : tap[i];
        int64_t dilated = window[i] * options->strides.values[i - 2] +
                          step * options->kernel_dilation.values[i - 2] -
                          options->padding_low.values[i - 2];
        place[i] = dilated / options->input_dilation.values[i - 2];
        if (dilated < 0 || dilated % options->input_dilation.values[i - 2] != 0 ||
            place[i] >= input->dims[options->input_axes.values[i]]) {
            return 0;
        }
    }
    return element_of(made->input, index_of(input, &options->input_axes, place));
}

static double exact_sum(const convolution_case *made, const int64_t *window) {
    const trv_type *kernel = trv_tensor_type(made->kernel);
    const trv_ints *axes = &made->options.kernel_axes;
    int64_t tap[TRV_MAX_RANK] = {window[1]};

    double sum = 0;
    for (bool more = trv_type_elements(kernel) > 0; more; more = advance(kernel, axes, tap, 1)) {
        sum +=
            input_under(made, window, tap) * element_of(made->kernel, index_of(kernel, axes, tap));
    }
    return sum;
}

// `added` is what an epilogue has added to each element, or NULL.
static void check_result(const convolution_case *made, const trv_tensor *result,
                         const trv_tensor *added) {
    static const double precision[TRV_DTYPE_COUNT] = {
        [TRV_F16] = 0x1p-10, [TRV_BF16] = 0x1p-7, [TRV_F32] = 1e-5, [TRV_F64] = 1e-13};
    const trv_type *type = trv_tensor_type(result);
    const trv_ints *axes = &made->options.output_axes;
    int64_t window[TRV_MAX_RANK] = {0};

    for (bool more = trv_type_elements(type) > 0; more; more = advance(type, axes, window, 0)) {
        size_t index = index_of(type, axes, window);
        double exact = exact_sum(made, window) + (added ? element_of(added, index) : 0);
        if (!trv_dtype_is(type->dtype, TRV_KIND_FLOAT)) {
            uint64_t wrapped = 0;
            trv_element_set_i64(type->dtype, &wrapped, 0, (int64_t)exact);
            exact = trv_element_get_f64(type->dtype, &wrapped, 0);
        }
        assert_near(element_of(result, index), exact, precision[type->dtype] * (2 + fabs(exact)));
    }
}

// 0 is PyTorch's order, 1 has the features last, and 2 is shuffled.
static trv_ints layout(test_graph *test, int64_t kind, int rank) {
    trv_ints axes = trv_ints_range(0, rank);
    for (int i = 1; i < rank && kind == 2; i++) {
        int64_t other = random_between(&test->seed, 0, i);
        axes.values[i] = axes.values[other];
        axes.values[other] = i;
    }
    for (int i = 1; i < rank && kind == 1; i++) {
        axes.values[i] = i == 1 ? rank - 1 : i - 1;
    }
    return axes;
}

static trv_tensor *random_operand(test_graph *test, trv_dtype dtype, const trv_ints *axes,
                                  const trv_ints *sizes) {
    trv_type type = {dtype, TRV_DENSE, axes->count};
    for (int i = 0; i < axes->count; i++) {
        type.dims[axes->values[i]] = sizes->values[i];
    }
    return test_random(test, type);
}

static void add_random_axis(test_graph *test, trv_convolution_options *options, bool is_odd) {
    trv_ints_push(&options->strides,
                  random_between(&test->seed, 0, 1) ? 1 : random_between(&test->seed, 2, 3));
    trv_ints_push(&options->padding_low,
                  random_between(&test->seed, is_odd ? -2 : 0, is_odd ? 4 : 1));
    trv_ints_push(&options->padding_high,
                  random_between(&test->seed, is_odd ? -2 : 0, is_odd ? 4 : 1));
    trv_ints_push(&options->input_dilation, is_odd && random_between(&test->seed, 0, 1)
                                                ? random_between(&test->seed, 2, 4)
                                                : 1);
    trv_ints_push(&options->kernel_dilation, is_odd ? random_between(&test->seed, 1, 3) : 1);
    trv_ints_push(&options->reversal, is_odd && random_between(&test->seed, 0, 1));
}

static convolution_case random_case(test_graph *test, trv_dtype dtype) {
    static const int64_t longest[] = {0, 200, 19, 6, 3};
    int spatial = (int)(random_between(&test->seed, 0, 5) ? random_between(&test->seed, 1, 2)
                                                          : random_between(&test->seed, 0, 4));
    bool is_odd = random_between(&test->seed, 0, 2) == 0;
    int64_t kind = random_between(&test->seed, 0, 2);

    convolution_case made;
    trv_convolution_options *options = &made.options;
    trv_convolution_options_init(options);
    options->input_axes = layout(test, kind, spatial + 2);
    options->kernel_axes = layout(test, random_between(&test->seed, 0, 2), spatial + 2);
    options->output_axes = layout(test, kind, spatial + 2);

    int64_t style = random_between(&test->seed, 0, 3);
    int64_t groups = style == 0   ? random_between(&test->seed, 1, 19)
                     : style == 1 ? random_between(&test->seed, 2, 3)
                                  : 1;
    int64_t features = style == 0 ? 1 : random_between(&test->seed, !is_odd, 9);
    int64_t filters = random_between(&test->seed, 1, style == 0 ? 2 : 20);
    *(random_between(&test->seed, 0, 3) ? &options->feature_groups : &options->batch_groups) =
        groups;

    trv_ints input = TRV_INTS(random_between(&test->seed, 1, 2) * options->batch_groups,
                              features * options->feature_groups);
    trv_ints kernel = TRV_INTS(filters * groups, features);
    for (int i = 0; i < spatial; i++) {
        trv_ints_push(&input, random_between(&test->seed, !is_odd, longest[spatial]));
        trv_ints_push(&kernel, random_between(&test->seed, !is_odd, spatial < 4 ? 3 : 2));
        add_random_axis(test, options, is_odd);
    }
    made.input = random_operand(test, dtype, &options->input_axes, &input);
    made.kernel = random_operand(test, dtype, &options->kernel_axes, &kernel);
    return made;
}

static trv_value *build(test_graph *test, const convolution_case *made, bool is_constant) {
    trv_value *input = test_input(test, made->input);
    trv_value *kernel =
        is_constant ? trv_constant(test->builder, made->kernel) : test_input(test, made->kernel);
    trv_value *result = trv_convolution(test->builder, input, kernel, &made->options);
    assert_ok(trv_builder_status(test->builder));
    return result;
}

static void test_f32_follows_the_definition_with_an_epilogue(void **state) {
    (void)state;
    for (int round = 0; round < (test_is_full() ? 5000 : 400); round++) {
        test_graph *test = test_graph_start(1 + round % 2);
        test->seed = (uint64_t)round << 32;
        convolution_case made = random_case(test, TRV_F32);
        trv_value *result = build(test, &made, round % 3 == 0);
        trv_tensor *added = test_random(test, *trv_value_type(result));
        check_result(&made, test_run(test, trv_add(test->builder, result, test_input(test, added))),
                     added);
        test_graph_end(test);
    }
}

static void test_every_dtype_follows_the_definition(void **state) {
    (void)state;
    test_graph *test = test_graph_start(2);
    for (int round = 0; round < (test_is_full() ? 60 : 6); round++) {
        for (trv_dtype dtype = TRV_BOOL; dtype < TRV_PLAIN_DTYPE_COUNT; dtype++) {
            // The widest unsigned elements must stay exact as doubles.
            convolution_case made =
                random_case(test, dtype == TRV_U32 || dtype == TRV_U64 ? TRV_U8 : dtype);
            made.options.result_dtype = dtype;
            check_result(&made, test_run(test, build(test, &made, round % 2)), NULL);
        }
    }
    test_graph_end(test);
}

static void test_many_filters_give_the_same_bits_on_any_thread_count(void **state) {
    (void)state;
    test_graph *one = test_graph_start(1);
    test_graph *three = test_graph_start(3);

    for (int round = 0; round < 4; round++) {
        convolution_case made = {
            .options = {sizeof made.options, .feature_groups = 1, .batch_groups = 1}};
        trv_convolution_options *options = &made.options;
        options->input_axes = options->output_axes = options->kernel_axes =
            layout(one, round % 2, 4);
        options->strides = options->input_dilation = options->kernel_dilation = TRV_INTS(1, 1);
        options->reversal = TRV_INTS(0, 0);
        options->padding_low = options->padding_high = trv_ints_repeat(round / 2, 2);

        int64_t taps = 1 + round / 2 * 2;
        made.input = random_operand(one, TRV_F32, &options->input_axes,
                                    &TRV_INTS(1, 144 / taps / taps, 10, 11));
        made.kernel = random_operand(one, TRV_F32, &options->kernel_axes,
                                     &TRV_INTS(203, 144 / taps / taps, taps, taps));
        trv_tensor *result = test_run(one, build(one, &made, false));
        check_result(&made, result, NULL);
        assert_same_bits(test_run(three, build(three, &made, true)), result);
    }
    test_graph_end(three);
    test_graph_end(one);
}

// A 3x3 layer with the features last, of a size that takes Winograd's algorithm.
static convolution_case winograd_case(test_graph *test, int64_t batch) {
    convolution_case made = {
        .options = {sizeof made.options, .feature_groups = 1, .batch_groups = 1}};
    trv_convolution_options *options = &made.options;
    options->input_axes = layout(test, random_between(&test->seed, 0, 3) > 0, 4);
    options->output_axes = layout(test, 1, 4);
    options->kernel_axes = layout(test, random_between(&test->seed, 0, 2), 4);
    options->strides = options->input_dilation = options->kernel_dilation = TRV_INTS(1, 1);
    options->reversal =
        TRV_INTS(random_between(&test->seed, 0, 1), random_between(&test->seed, 0, 1));
    options->padding_low = TRV_INTS(random_between(&test->seed, -1, 2), 1);
    options->padding_high =
        TRV_INTS(random_between(&test->seed, 0, 2), random_between(&test->seed, 0, 1));

    int64_t features = random_between(&test->seed, 32, 41);
    made.input = random_operand(test, TRV_F32, &options->input_axes,
                                &TRV_INTS(batch, features, random_between(&test->seed, 13, 15),
                                          random_between(&test->seed, 12, 14)));
    made.kernel = random_operand(test, TRV_F32, &options->kernel_axes,
                                 &TRV_INTS(random_between(&test->seed, 32, 70), features, 3, 3));
    return made;
}

static void assert_takes_winograd(test_graph *test, const convolution_case *made) {
    trv_output(test->builder, NULL, build(test, made, true));
    trv_tensor *listing = NULL;
    assert_ok(trv_executable_print_plan(test_compile(test), trv_tensor_type(made->input), 1, NULL,
                                        &listing));
    test_adopt(test, listing);
    assert_non_null(memmem(trv_tensor_data(listing), trv_tensor_size(listing), "winograd", 8));
}

// Its error is that of sums as large as a typical result, whatever the size of the result itself.
static void test_winograd_follows_the_definition_on_any_thread_count(void **state) {
    (void)state;
    for (int round = 0; round < (test_is_full() ? 60 : 3); round++) {
        test_graph *one = test_graph_start(1);
        test_graph *many = test_graph_start(2 + round % 6);
        one->seed = (uint64_t)round << 32;
        convolution_case made = winograd_case(one, round % 3 == 2 ? 5 : 1);
        for (size_t i = 0; i < trv_tensor_size(made.kernel) / sizeof(float); i++) {
            ((float *)trv_tensor_data(made.kernel))[i] /= 8;
        }
        assert_takes_winograd(one, &made);

        trv_value *sums = build(one, &made, false);
        trv_tensor *added = test_random(one, *trv_value_type(sums));
        trv_tensor *result = test_run(one, trv_add(one->builder, sums, test_input(one, added)));
        check_result(&made, result, added);
        sums = build(many, &made, true);
        assert_same_bits(test_run(many, trv_add(many->builder, sums, test_input(many, added))),
                         result);
        test_graph_end(many);
        test_graph_end(one);
    }
}

static void test_winograd_keeps_an_infinity_within_its_windows(void **state) {
    (void)state;
    test_graph *test = test_graph_start(2);
    convolution_case made = winograd_case(test, 1);
    assert_takes_winograd(test, &made);
    int64_t place[] = {0, 7, 5, 6};
    size_t index = index_of(trv_tensor_type(made.input), &made.options.input_axes, place);
    ((float *)trv_tensor_data(made.input))[index] = INFINITY;

    trv_tensor *result = test_run(test, build(test, &made, true));
    const trv_type *type = trv_tensor_type(result);
    int64_t window[4] = {0};
    int64_t infinities = 0;
    do {
        double exact = exact_sum(&made, window);
        double found = element_of(result, index_of(type, &made.options.output_axes, window));
        assert_true(found == exact || fabs(found - exact) < 2e-4);
        infinities += isinf(found) != 0;
    } while (advance(type, &made.options.output_axes, window, 0));
    assert_int_equal(infinities, 9 * type->dims[3]);
    test_graph_end(test);
}

static void test_the_batch_and_the_spatial_sizes_may_be_symbols(void **state) {
    (void)state;
    test_graph *test = test_graph_start(2);
    for (int round = 0; round < 60; round++) {
        convolution_case made = random_case(test, round % 4 ? TRV_F32 : TRV_F16);
        trv_type type = *trv_tensor_type(made.input);
        for (int axis = 0; axis < type.rank; axis++) {
            if (axis != made.options.input_axes.values[1]) {
                type.dims[axis] = trv_builder_symbol(test->builder);
            }
        }

        trv_value *input = trv_input(test->builder, NULL, type);
        trv_value *kernel = trv_constant(test->builder, made.kernel);
        trv_output(test->builder, NULL,
                   trv_convolution(test->builder, input, kernel, &made.options));
        trv_tensor *result = NULL;
        assert_ok(trv_executable_run(test_compile(test), &made.input, 1, &result, 1, NULL));
        check_result(&made, test_adopt(test, result), NULL);
    }
    test_graph_end(test);
}

// The example in StableHLO's specification.
static void test_the_specifications_example(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    convolution_case made = {
        .input = test_tensor(test, TRV_TYPE(TRV_I64, 1, 4, 4, 1),
                             ELEMENTS(1, 2, 5, 6, 3, 4, 7, 8, 10, 11, 14, 15, 12, 13, 16, 17)),
        .kernel =
            test_tensor(test, TRV_TYPE(TRV_I64, 3, 3, 1, 1), ELEMENTS(1, 1, 1, 1, 1, 1, 1, 1, 1)),
    };
    trv_convolution_options_init(&made.options);
    made.options.input_axes = made.options.output_axes = TRV_INTS(0, 3, 1, 2);
    made.options.kernel_axes = TRV_INTS(3, 2, 0, 1);
    made.options.strides = TRV_INTS(4, 4);
    made.options.input_dilation = TRV_INTS(2, 2);

    assert_elements(test_run(test, build(test, &made, false)), TRV_TYPE(TRV_I64, 1, 2, 2, 1),
                    ELEMENTS(10, 26, 46, 62));
    test_graph_end(test);
}

static void test_huge_padding_takes_no_memory(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    convolution_case made = {.input = test_tensor(test, TRV_TYPE(TRV_F32, 1, 1, 1), ELEMENTS(3)),
                             .kernel = test_tensor(test, TRV_TYPE(TRV_F32, 1, 1, 1), ELEMENTS(2))};
    trv_convolution_options_init(&made.options);
    made.options.strides = made.options.padding_low = made.options.padding_high =
        TRV_INTS(INT64_C(1) << 44);

    assert_elements(test_run(test, build(test, &made, false)), TRV_TYPE(TRV_F32, 1, 1, 3),
                    ELEMENTS(0, 6, 0));
    test_graph_end(test);
}

static void test_wrong_options_are_named(void **state) {
    (void)state;
    const struct {
        trv_convolution_options options;
        const char *message;
    } cases[] = {
        {{.feature_groups = 0, .batch_groups = 1}, "group counts"},
        {{.feature_groups = 2, .batch_groups = 2}, "group counts"},
        {{.feature_groups = 2, .batch_groups = 1}, "2 input features, found 4"},
        {{.feature_groups = 1, .batch_groups = 3}, "a batch of 4 into 3 groups"},
        {{.strides = TRV_INTS(0), .feature_groups = 1, .batch_groups = 1}, "strides"},
        {{.kernel_axes = TRV_INTS(0, 1, 1), .feature_groups = 1, .batch_groups = 1},
         "kernel's axes"},
        {{.input_dilation = TRV_INTS(INT64_C(1) << 48), .feature_groups = 1, .batch_groups = 1},
         "too long"},
    };

    test_graph *test = test_graph_start(1);
    trv_value *x = trv_full(test->builder, TRV_TYPE(TRV_F32, 4, 4, 4), 1);
    for (size_t i = 0; i < TRV_COUNT_OF(cases); i++) {
        trv_convolution_options options = cases[i].options;
        options.size = sizeof options;
        assert_null(trv_convolution(test->builder, x, x, &options));
        assert_fails(trv_builder_status(test->builder), TRV_INVALID_ARGUMENT, cases[i].message);
    }
    test_graph_end(test);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_f32_follows_the_definition_with_an_epilogue),
        cmocka_unit_test(test_every_dtype_follows_the_definition),
        cmocka_unit_test(test_many_filters_give_the_same_bits_on_any_thread_count),
        cmocka_unit_test(test_winograd_follows_the_definition_on_any_thread_count),
        cmocka_unit_test(test_winograd_keeps_an_infinity_within_its_windows),
        cmocka_unit_test(test_the_batch_and_the_spatial_sizes_may_be_symbols),
        cmocka_unit_test(test_the_specifications_example),
        cmocka_unit_test(test_huge_padding_takes_no_memory),
        cmocka_unit_test(test_wrong_options_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
