// One span of attention on every tier, against the formula in doubles.
#include <math.h>

#include "kernels/attention.h"
#include "support/kernel_check.h"
#include "tensor/half.h"

typedef struct span_case {
    const trv_attention_kernels *kernels;
    trv_attention_shape shape;
    trv_attention_span span;
    trv_attention_rows rows;
    float *scratch;
} span_case;

static double stored(const trv_kv_format *format, const trv_kv_block *blocks, size_t position,
                     size_t element) {
    trv_kv_block block = blocks[position / TRV_KV_BLOCK];
    position %= TRV_KV_BLOCK;
    size_t index = position * format->position_stride + element * format->element_stride;
    double value = trv_element_get_f64(format->dtype, block.elements, index);
    size_t scale = element / TRV_KV_GROUP * TRV_KV_BLOCK + position;
    return format->dtype == TRV_I8 ? value * trv_f16_to_f32(block.scales[scale]) : value;
}

// What is not stored stays random bytes, with NaNs among them.
static void fill_blocks(kernel_trial *trial, const trv_kv_format *format, trv_kv_block *blocks,
                        trv_position_range filled) {
    for (size_t block = 0; block < TRV_SPAN_BLOCKS; block++) {
        size_t groups = trv_divide_up(format->size, TRV_KV_GROUP);
        blocks[block].elements =
            trial_bytes(trial, trv_dtype_bytes(format->dtype, format->size * TRV_KV_BLOCK));
        if (format->dtype == TRV_I8) {
            blocks[block].scales = trial_bytes(trial, groups * TRV_KV_BLOCK * sizeof(uint16_t));
        }
    }

    double bound = format->dtype == TRV_F32 ? 0 : format->dtype == TRV_F16 ? 0x1p-12 : 0.00394;
    const float *head = trial_input(trial, TRV_F32, (filled.end - filled.start) * format->size);
    for (int64_t position = filled.start; position < filled.end; position++) {
        trv_attention_kernels_of(trial->isa)
            ->store(format, blocks[position / TRV_KV_BLOCK], position % TRV_KV_BLOCK, head);
        for (size_t i = 0; i < format->size; i++) {
            assert_near(stored(format, blocks, position, i), *head++, bound);
        }
    }
}

static void check_row(const span_case *tested, size_t row, const float *out) {
    const trv_attention_shape *shape = &tested->shape;
    trv_position_range seen = tested->rows.seen[row];
    double weights[TRV_SPAN];
    double total = 0;

    for (int64_t position = seen.start; position < seen.end; position++) {
        double score = 0;
        for (size_t i = 0; i < shape->keys.size; i++) {
            score += tested->rows.queries[row * shape->keys.size + i] *
                     stored(&shape->keys, tested->span.keys, position, i);
        }
        score = shape->soft_cap != 0 ? shape->soft_cap * tanh(score / shape->soft_cap) : score;
        weights[position] = exp(score);
        total += weights[position];
    }

    for (size_t i = 0; i < shape->values.size; i++) {
        double exact = 0;
        for (int64_t position = seen.start; position < seen.end; position++) {
            exact += weights[position] / total *
                     stored(&shape->values, tested->span.values, position, i);
        }
        assert_near(out[i], exact, 1e-5);
    }
}

static void attend_rows(const span_case *tested, size_t first, size_t count, float *partials,
                        float *out) {
    size_t size = tested->shape.values.size;
    trv_attention_rows rows = {count, tested->rows.queries + first * tested->shape.keys.size,
                               tested->rows.seen + first};
    tested->kernels->attend(&tested->shape, &rows, &tested->span, &(trv_attention_span){0},
                            partials, tested->scratch);
    for (size_t row = 0; row < count; row++) {
        tested->kernels->finish(out + row * size, partials + row * trv_partial_pitch(size), size);
    }
}

static trv_position_range random_range(kernel_trial *trial, trv_position_range within) {
    int64_t length = within.end - within.start;
    int64_t skipped = random_below(&trial->seed, 2) ? 0 : random_below(&trial->seed, length + 1);
    int64_t cut =
        random_below(&trial->seed, 2) ? 0 : random_below(&trial->seed, length - skipped + 1);
    return (trv_position_range){within.start + skipped, within.end - cut};
}

static span_case random_case(kernel_trial *trial, trv_dtype dtype) {
    span_case made = {trv_attention_kernels_of(trial->isa), .shape.is_cached = true};
    made.shape.keys = trv_cached_keys(dtype, trial_size(trial, 80));
    made.shape.values = trv_cached_values(dtype, trial_size(trial, 100));
    made.shape.soft_cap = random_below(&trial->seed, 3) ? 0 : 2.5F;
    made.shape.prefers_one_stream = random_below(&trial->seed, 2);

    trv_position_range filled = random_range(trial, (trv_position_range){0, TRV_SPAN});
    fill_blocks(trial, &made.shape.keys, made.span.keys, filled);
    fill_blocks(trial, &made.shape.values, made.span.values, filled);

    size_t count = trial_size(trial, random_below(&trial->seed, 20) ? 20 : 220);
    trv_position_range *seen = trial_bytes(trial, count * sizeof *seen);
    for (size_t row = 0; row < count; row++) {
        seen[row] = random_range(trial, filled);
    }
    made.rows = (trv_attention_rows){
        count, trial_input(trial, TRV_F32, count * made.shape.keys.size), seen};
    made.scratch = trial_bytes(trial, trv_attend_scratch(&made.shape, count) * sizeof(float));
    return made;
}

static void span_trial(kernel_trial *trial, const void *context) {
    span_case tested = random_case(trial, *(const trv_dtype *)context);
    size_t count = tested.rows.count;
    size_t size = tested.shape.values.size;
    float *partials = trial_bytes(trial, count * trv_partial_pitch(size) * sizeof(float));
    float *out = trial_output(trial, TRV_F32, count * size);
    float *other = trial_bytes(trial, count * size * sizeof(float));

    attend_rows(&tested, 0, count, partials, out);
    for (size_t row = 0; row < count; row++) {
        check_row(&tested, row, out + row * size);
        attend_rows(&tested, row, 1, partials, other);
        assert_memory_equal(other, out + row * size, size * sizeof(float));
    }

    // A NaN reaches exactly the rows that see it.
    int64_t spoiled = tested.rows.seen[0].end - 1;
    if (spoiled >= tested.rows.seen[0].start) {
        memset(other, 0xFF, size * sizeof(float));
        tested.kernels->store(&tested.shape.values, tested.span.values[spoiled / TRV_KV_BLOCK],
                              spoiled % TRV_KV_BLOCK, other);
        attend_rows(&tested, 0, count, partials, other);
        for (size_t i = 0; i < count * size; i++) {
            trv_position_range seen = tested.rows.seen[i / size];
            assert_near(other[i], seen.start <= spoiled && spoiled < seen.end ? NAN : out[i], 0);
        }
    }
}

static void test_a_row_follows_the_formula_with_the_same_bits_in_any_company(void **state) {
    (void)state;
    static const trv_dtype dtypes[] = {TRV_F32, TRV_F16, TRV_I8};
    for (size_t i = 0; i < TRV_COUNT_OF(dtypes); i++) {
        check_kernel(&(kernel_check){"attend", span_trial, &dtypes[i], 60, 0, 1e-5});
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_row_follows_the_formula_with_the_same_bits_in_any_company),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
