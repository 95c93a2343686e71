// Norms, softmax and rotations, against their formulas in doubles.
#include <math.h>

#include "kernels/rows.h"
#include "support/kernel_check.h"

typedef struct subject {
    size_t offset; // Of the kernel in its table.
    double (*exact)(const trv_rows *rows, const float *in, size_t column);
} subject;

static double standardize(const trv_rows *rows, const float *in, size_t column, double centre) {
    double sum = 0;
    for (size_t i = 0; i < rows->columns; i++) {
        sum += (in[i] - centre) * (in[i] - centre);
    }
    double unit = (in[column] - centre) / sqrt(sum / (double)rows->columns + rows->epsilon);
    return unit * rows->scale[column];
}

static double exact_rms_norm(const trv_rows *rows, const float *in, size_t column) {
    return standardize(rows, in, column, 0);
}

static double exact_layer_norm(const trv_rows *rows, const float *in, size_t column) {
    double sum = 0;
    for (size_t i = 0; i < rows->columns; i++) {
        sum += in[i];
    }
    return standardize(rows, in, column, sum / (double)rows->columns) + rows->bias[column];
}

static double exact_softmax(const trv_rows *rows, const float *in, size_t column) {
    double sum = 0;
    for (size_t i = 0; i < rows->columns; i++) {
        sum += exp((double)in[i] - in[column]);
    }
    return 1 / sum;
}

static double exact_halves(const trv_rows *rows, const float *in, size_t column) {
    if (column >= 2 * rows->pairs) {
        return in[column];
    }
    size_t pair = column % rows->pairs;
    double partner = column < rows->pairs ? -in[column + rows->pairs] : in[pair];
    return (double)in[column] * rows->cos[pair] + partner * rows->sin[pair];
}

static double exact_interleaved(const trv_rows *rows, const float *in, size_t column) {
    if (column >= 2 * rows->pairs) {
        return in[column];
    }
    double partner = column % 2 ? in[column - 1] : -in[column + 1];
    return (double)in[column] * rows->cos[column / 2] + partner * rows->sin[column / 2];
}

static void row_trial(kernel_trial *trial, const void *context) {
    const subject *tested = context;
    trv_rows rows = {.count = trial_size(trial, 4), .epsilon = 0.01F};
    rows.columns = trial_size(trial, 150);
    rows.in_pitch = (ptrdiff_t)(rows.columns + random_below(&trial->seed, 3));
    rows.pairs = rows.columns / 2 >> random_below(&trial->seed, 2);
    rows.in = trial_input(trial, TRV_F32, (rows.count - 1) * rows.in_pitch + rows.columns);
    rows.scale = trial_input(trial, TRV_F32, rows.columns);
    rows.bias = trial_input(trial, TRV_F32, rows.columns);
    rows.cos = trial_input(trial, TRV_F32, rows.pairs);
    rows.sin = trial_input(trial, TRV_F32, rows.pairs);
    rows.out = trial_output(trial, TRV_F32, rows.count * rows.columns);

    const char *table = (const char *)trv_row_kernels_of(trial->isa);
    (*(trv_row_kernel *const *)(table + tested->offset))(&rows);
    for (size_t row = 0; row < rows.count; row++) {
        for (size_t column = 0; column < rows.columns; column++) {
            double exact = tested->exact(&rows, rows.in + row * rows.in_pitch, column);
            assert_near(rows.out[row * rows.columns + column], exact, 1e-6);
        }
    }
}

#define CHECK_ROWS(kernel, exact) \
    check_kernel(&(kernel_check){ \
        #kernel, row_trial, &(subject){offsetof(trv_row_kernels, kernel), exact}, 100, 0, 1e-6})

static void test_row_kernels_follow_their_formulas(void **state) {
    (void)state;
    CHECK_ROWS(rms_norm, exact_rms_norm);
    CHECK_ROWS(layer_norm, exact_layer_norm);
    CHECK_ROWS(softmax, exact_softmax);
    CHECK_ROWS(rotate_halves, exact_halves);
    CHECK_ROWS(rotate_interleaved, exact_interleaved);
}

static void test_softmax_takes_huge_scores_and_spreads_nan(void **state) {
    (void)state;
    FOR_EACH_TIER(isa) {
        float x[] = {1e30F, -INFINITY, 1e30F, NAN, 2, 1, 2, 1, NAN};
        trv_row_kernels_of(isa)->softmax(&(trv_rows){x, x, 3, 3, 3});
        for (size_t i = 0; i < 9; i++) {
            assert_near(x[i], i >= 3 ? NAN : i == 1 ? 0 : 0.5, 0);
        }
    }
}

static void test_layer_norm_keeps_a_small_variance_beside_a_large_mean(void **state) {
    (void)state;
    FOR_EACH_TIER(isa) {
        float x[] = {99999, 100001};
        trv_row_kernels_of(isa)->layer_norm(
            &(trv_rows){x, x, 2, 1, 2, (float[]){1, 1}, (float[]){0, 0}});
        assert_near(x[0], -1, 0);
        assert_near(x[1], 1, 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_row_kernels_follow_their_formulas),
        cmocka_unit_test(test_softmax_takes_huge_scores_and_spreads_nan),
        cmocka_unit_test(test_layer_norm_keeps_a_small_variance_beside_a_large_mean),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
