// The packed layout and the matmul kernels, on every tier.
#include <math.h>
#include <string.h>

#include "kernels/matmul.h"
#include "support/kernel_check.h"
#include "tensor/half.h"

#define FOR_EACH_WEIGHT_TYPE(dtype)                                   \
    for (trv_dtype dtype = TRV_F16; dtype < TRV_DTYPE_COUNT; dtype++) \
        if (trv_dtype_is_packable(dtype))

typedef struct product {
    trv_dtype dtype;
    size_t rows;
    size_t depth;
    size_t token_count;
    uint8_t *weights;
    uint8_t *packed;
    float *tokens;
} product;

static bool is_quantized(trv_dtype dtype) {
    return trv_dtype_is(dtype, TRV_KIND_QUANTIZED);
}

static bool has_small_codes(trv_dtype dtype) {
    return is_quantized(dtype) && dtype != TRV_Q16;
}

static void set_scales(kernel_trial *trial, const product *p) {
    const trv_quant_traits *traits = &trv_quant_types[p->dtype];
    size_t size = trv_dtype_bytes(p->dtype, p->rows * p->depth);
    for (size_t at = traits->scale_offset; at < size; at += trv_dtype_size(p->dtype)) {
        uint16_t halves[] = {trv_f32_to_f16(random_float(&trial->seed) / 256),
                             trv_f32_to_f16(random_float(&trial->seed) / 256)};
        memcpy(p->weights + at, halves, traits->has_minimum ? 4 : 2);
    }
}

static void pack(kernel_trial *trial, product *p) {
    p->packed = trial_bytes(trial, trv_packed_size(p->dtype, p->rows, p->depth));
    trv_matrix_layout layout = {p->dtype, p->depth, (ptrdiff_t)p->depth, 1};
    trv_pack_rows(trial->isa, p->packed, p->weights, &layout, p->rows);
}

// Weights with small codes are random bytes, so that every code and sub-scale occurs.
static product random_product(kernel_trial *trial, trv_dtype dtype, size_t most_tokens) {
    size_t block = trv_dtypes[dtype].block_elements;
    product p = {dtype, trial_size(trial, 100)};
    p.depth = block * trial_size(trial, is_quantized(dtype) ? 1280 / block : 150);
    p.token_count = trial_size(trial, most_tokens);
    p.tokens = trial_input(trial, TRV_F32, p.token_count * p.depth);

    if (has_small_codes(dtype)) {
        p.weights = trial_bytes(trial, trv_dtype_bytes(dtype, p.rows * p.depth));
        set_scales(trial, &p);
    } else if (dtype == TRV_Q16) {
        p.weights = trial_bytes(trial, trv_dtype_bytes(dtype, p.rows * p.depth));
        trv_quantize(dtype, p.weights, trial_input(trial, TRV_F32, p.rows * p.depth),
                     p.rows * p.depth);
    } else {
        p.weights = trial_input(trial, dtype, p.rows * p.depth);
    }
    pack(trial, &p);
    return p;
}

// Multiplies `step` tokens at a time. The last block may overlap the one before.
static float *multiply(kernel_trial *trial, const product *p, size_t step) {
    trv_matmul_method method = trv_find_matmul_method(trial->isa, p->dtype, step);
    size_t pitch = trv_form_row_size(method.form, p->depth);
    uint8_t *tokens =
        method.to_form ? trial_bytes(trial, p->token_count * pitch) : (void *)p->tokens;
    for (size_t token = 0; method.to_form && token < p->token_count; token++) {
        method.to_form(tokens + token * pitch, p->tokens + token * p->depth, p->depth);
    }

    float *out = trial_output(trial, TRV_F32, p->token_count * p->rows);
    void *scratch = trial_bytes(trial, TRV_MATMUL_SCRATCH_SIZE);
    for (size_t next = 0; next < p->token_count; next += step) {
        size_t token = TRV_MIN(next, p->token_count - step);
        method.multiply(&(trv_matmul_block){p->dtype, p->depth, p->packed, p->rows,
                                            tokens + token * pitch, pitch, step,
                                            out + token * p->rows, p->rows, scratch,
                                            .read_pattern = random_below(&trial->seed, 3)});
    }
    return out;
}

static double largest_of(const float *values, size_t count) {
    double largest = 0;
    for (size_t i = 0; i < count; i++) {
        largest = TRV_MAX(largest, fabsf(values[i]));
    }
    return largest;
}

// Half of a 32700th of its block's length, which the scale exceeds by less than 2%.
static double q16_bound(const float *block) {
    double squares = 0;
    for (size_t i = 0; i < TRV_Q16_BLOCK; i++) {
        squares += (double)block[i] * block[i];
    }
    return 1.02 * sqrt(squares) / 32700 / 2;
}

// Otherwise, rounding may move an activation by half of a 127th of its part's largest value, and
// the multiplier may make that step larger by a 32767th of the row's.
static double *rounding_bounds(kernel_trial *trial, const product *p) {
    double *bounds = trial_bytes(trial, p->token_count * p->depth * sizeof *bounds);
    for (size_t token = 0; token < p->token_count; token++) {
        const float *x = p->tokens + token * p->depth;
        double row = largest_of(x, p->depth);
        for (size_t k = 0; k < p->depth; k += TRV_PART_DEPTH) {
            double bound = p->dtype == TRV_Q16
                               ? q16_bound(x + k - k % TRV_Q16_BLOCK)
                               : (largest_of(x + k, TRV_PART_DEPTH) + row / 32767) / 254;
            for (size_t i = 0; i < TRV_PART_DEPTH; i++) {
                bounds[token * p->depth + k + i] = bound;
            }
        }
    }
    return bounds;
}

// `bounds` is NULL for activations that are not rounded.
static void expect_f64_product(kernel_trial *trial, const product *p, const float *out,
                               const double *bounds) {
    float *weights = trial_bytes(trial, p->rows * p->depth * sizeof *weights);
    if (is_quantized(p->dtype)) {
        trv_dequantize(p->dtype, weights, p->weights, p->rows * p->depth);
    } else {
        for (size_t i = 0; i < p->rows * p->depth; i++) {
            weights[i] = (float)trv_element_get_f64(p->dtype, p->weights, i);
        }
    }

    // The classic bound for a sum in f32, with a few more roundings for the scales.
    double float_error = (double)(p->depth + 8) * 0x1p-24;
    for (size_t i = 0; i < p->token_count * p->rows; i++) {
        size_t first = i / p->rows * p->depth;
        const float *row = weights + i % p->rows * p->depth;
        double sum = 0;
        double allowed = 0;
        for (size_t k = 0; k < p->depth; k++) {
            double x = p->tokens[first + k];
            sum += x * row[k];
            allowed += fabsf(row[k]) * (fabs(x) * float_error + (bounds ? bounds[first + k] : 0));
        }
        assert_near(out[i], sum, allowed);
    }
}

// The tiers must give the same bits, but for floats on x86, where the portable one cannot fuse.
static void check_each_type(void (*run)(kernel_trial *, const void *), size_t trials) {
    FOR_EACH_WEIGHT_TYPE(dtype) {
        check_kernel(&(kernel_check){trv_dtype_name(dtype), run, &dtype, trials,
                                     .tolerance = is_quantized(dtype) ? 0 : 1e-5});
    }
}

static void trial_of_unpacking(kernel_trial *trial, const void *context) {
    product p = random_product(trial, *(const trv_dtype *)context, 1);
    size_t block = trv_dtypes[p.dtype].block_elements;
    size_t start = random_below(&trial->seed, p.depth / block) * block;
    size_t size = trv_dtype_bytes(p.dtype, p.depth - start);

    void *found = trial_bytes(trial, size);
    for (size_t row = 0; row < p.rows; row++) {
        trv_unpack_row(p.dtype, found, p.packed, p.depth, row, start, p.depth - start);
        assert_memory_equal(found, p.weights + trv_dtype_bytes(p.dtype, row * p.depth + start),
                            size);
    }
}

static void a_packed_row_is_read_back_as_it_was(void **state) {
    (void)state;
    check_each_type(trial_of_unpacking, 4);
}

// Integers that reach 127 in every part survive rounding to bytes, so only f32's own error is left.
static void trial_of_whole_numbers(kernel_trial *trial, const void *context) {
    product p = random_product(trial, *(const trv_dtype *)context, 14);
    for (size_t i = 0; i < p.token_count * p.depth; i++) {
        p.tokens[i] = i % TRV_PART_DEPTH == 5 ? -127 : roundf(p.tokens[i] * 127);
    }
    const double *bounds = p.dtype == TRV_Q16 ? rounding_bounds(trial, &p) : NULL;
    expect_f64_product(trial, &p, multiply(trial, &p, p.token_count), bounds);
}

static void products_match_a_calculation_in_f64(void **state) {
    (void)state;
    check_each_type(trial_of_whole_numbers, 12);
}

static void trial_of_outliers(kernel_trial *trial, const void *context) {
    product p = random_product(trial, *(const trv_dtype *)context, 14);
    for (size_t i = 0; i < p.token_count * p.depth; i++) {
        p.tokens[i] *= random_below(&trial->seed, 300) == 0 ? 1e4F : 1;
    }
    const double *bounds = is_quantized(p.dtype) ? rounding_bounds(trial, &p) : NULL;
    expect_f64_product(trial, &p, multiply(trial, &p, p.token_count), bounds);
}

static void rounding_of_activations_stays_within_its_bound(void **state) {
    (void)state;
    check_each_type(trial_of_outliers, 6);
}

static void trial_of_extreme_codes(kernel_trial *trial, const void *context) {
    static const uint8_t fills[] = {0x00, 0xFF, 0x80, 0x7F};
    product p = random_product(trial, *(const trv_dtype *)context, 8);
    if (!has_small_codes(p.dtype)) {
        return;
    }

    size_t row_size = trv_dtype_bytes(p.dtype, p.depth);
    for (size_t row = 0; row < p.rows; row++) {
        memset(p.weights + row * row_size, fills[row % 4], row_size);
    }
    set_scales(trial, &p);
    pack(trial, &p);
    for (size_t i = 0; i < p.token_count * p.depth; i++) {
        p.tokens[i] = i / p.depth % 2 ? 1 : -1;
    }
    expect_f64_product(trial, &p, multiply(trial, &p, p.token_count), NULL);
    expect_f64_product(trial, &p, multiply(trial, &p, 1), NULL);
}

static void the_largest_codes_do_not_overflow(void **state) {
    (void)state;
    check_each_type(trial_of_extreme_codes, 4);
}

// A dot product is largest for blocks that point the same way. Each here has one value, in from one
// to all of its places.
static void trial_of_parallel_blocks(kernel_trial *trial, const void *context) {
    (void)context;
    product p = random_product(trial, TRV_Q16, 8);
    float *weights = trial_bytes(trial, p.rows * p.depth * sizeof *weights);
    for (size_t start = 0; start < p.depth; start += TRV_Q16_BLOCK) {
        size_t filled = trial_size(trial, TRV_Q16_BLOCK);
        float value = random_float(&trial->seed);
        for (size_t k = start; k < start + TRV_Q16_BLOCK; k++) {
            for (size_t row = 0; row < p.rows; row++) {
                weights[row * p.depth + k] = k - start < filled ? row % 2 ? value : -value : 0;
            }
            for (size_t token = 0; token < p.token_count; token++) {
                p.tokens[token * p.depth + k] = weights[k];
            }
        }
    }
    trv_quantize(TRV_Q16, p.weights, weights, p.rows * p.depth);
    pack(trial, &p);
    expect_f64_product(trial, &p, multiply(trial, &p, p.token_count), rounding_bounds(trial, &p));
}

static void the_largest_sums_of_q16_do_not_overflow(void **state) {
    (void)state;
    check_kernel(&(kernel_check){"q16", trial_of_parallel_blocks, NULL, 20});
}

static void trial_of_batching(kernel_trial *trial, const void *context) {
    product p = random_product(trial, *(const trv_dtype *)context, TRV_MATMUL_MAX_TOKENS);
    size_t size = p.token_count * p.rows * sizeof(float);
    const float *alone = multiply(trial, &p, 1);
    assert_memory_equal(multiply(trial, &p, p.token_count), alone, size);
    assert_memory_equal(multiply(trial, &p, trial_size(trial, p.token_count)), alone, size);
}

static void a_token_gives_the_same_bits_in_any_batch(void **state) {
    (void)state;
    check_each_type(trial_of_batching, 8);
}

static void trial_of_special_rows(kernel_trial *trial, const void *context) {
    static const float specials[] = {NAN, INFINITY, -INFINITY};
    product p = random_product(trial, *(const trv_dtype *)context, 1);
    p.token_count = 20;
    p.tokens = trial_input(trial, TRV_F32, p.token_count * p.depth);
    for (size_t token = 0; token < 3; token++) {
        p.tokens[token * p.depth + random_below(&trial->seed, p.depth)] = specials[token];
    }
    memset(p.tokens + 3 * p.depth, 0, p.depth * sizeof(float));
    for (size_t k = 0; k < p.depth; k++) {
        p.tokens[4 * p.depth + k] *= 1e-38F;
        p.tokens[5 * p.depth + k] *= 1e30F;
    }

    const float *out = multiply(trial, &p, p.token_count);
    for (size_t i = 0; i < p.token_count * p.rows; i++) {
        assert_int_equal(isfinite(out[i]) != 0, i / p.rows >= 3);
        assert_true(i / p.rows != 3 || out[i] == 0);
    }
}

static void a_value_that_is_not_finite_spoils_its_own_token_only(void **state) {
    (void)state;
    check_each_type(trial_of_special_rows, 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_packed_row_is_read_back_as_it_was),
        cmocka_unit_test(products_match_a_calculation_in_f64),
        cmocka_unit_test(rounding_of_activations_stays_within_its_bound),
        cmocka_unit_test(the_largest_codes_do_not_overflow),
        cmocka_unit_test(the_largest_sums_of_q16_do_not_overflow),
        cmocka_unit_test(a_token_gives_the_same_bits_in_any_batch),
        cmocka_unit_test(a_value_that_is_not_finite_spoils_its_own_token_only),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
