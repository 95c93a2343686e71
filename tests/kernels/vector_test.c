// Maps, conversions, reductions and copies, against their definitions written out for one element.
#include <math.h>

#include "base/arithmetic.h"
#include "kernels/copy.h"
#include "kernels/vector.h"
#include "support/kernel_check.h"
#include "tensor/half.h"

#define OP(id) TRV_ELEMENTWISE_##id
#define SAME false
#define BOOL true

static const struct {
    const char *name;
    trv_kind kinds;
    bool gives_bool;
} ops[] = {
#define X(id, name, operands, kinds, result) {#name, TRV_KIND_##kinds, result},
    TRV_ELEMENTWISE_OPS(X)
#undef X
};

typedef struct subject {
    trv_elementwise op;
    trv_dtype dtype;
    trv_dtype result;
} subject;

// Wide enough that no op on 64-bit operands overflows, except for products, which are unsigned.
typedef __int128 wide;

static wide get_integer(trv_dtype dtype, const void *elements, size_t index) {
    int64_t value = trv_element_get_i64(dtype, elements, index);
    return dtype == TRV_U64 ? (wide)(uint64_t)value : value;
}

static wide power(wide x, wide y) {
    if (y < 0) {
        return x == 1 || x == -1 ? (y % 2 ? x : 1) : 0;
    }
    uint64_t result = 1;
    for (int bit = 63; bit >= 0; bit--) {
        result *= result * (y >> bit & 1 ? (uint64_t)x : 1);
    }
    return result;
}

// clang-format off
#define COMPARISONS \
    case OP(EQUAL): return x == y; \
    case OP(NOT_EQUAL): return x != y; \
    case OP(LESS): return x < y; \
    case OP(LESS_EQUAL): return x <= y; \
    case OP(GREATER): return x > y; \
    case OP(GREATER_EQUAL): return x >= y;

static wide exact_integer(trv_elementwise op, trv_dtype dtype, wide x, wide y) {
    int bits = dtype == TRV_BOOL ? 1 : 8 * (int)trv_dtype_size(dtype);
    wide modulus = (wide)1 << bits;
    wide pattern = x & (modulus - 1);
    wide as_signed = pattern >= modulus / 2 ? pattern - modulus : pattern;
    int shift = y < 0 || y > bits ? bits : (int)y;

    switch (op) {
    COMPARISONS
    case OP(ABS): return x < 0 ? -x : x;
    case OP(NEG): return -x;
    case OP(SIGN): return x < 0 ? -1 : x > 0;
    case OP(NOT): return modulus - 1 - pattern;
    case OP(POPCOUNT): return __builtin_popcountll(pattern);
    case OP(LEADING_ZEROS): return pattern ? bits - 1 - ilogbl((long double)pattern) : bits;
    case OP(ADD): return x + y;
    case OP(SUB): return x - y;
    case OP(MUL): return (uint64_t)x * (uint64_t)y;
    case OP(DIV): return y ? x / y : -1;
    case OP(REM): return y ? x % y : x;
    case OP(POW): return power(x, y);
    case OP(MAX): return TRV_MAX(x, y);
    case OP(MIN): return TRV_MIN(x, y);
    case OP(AND): return x & y;
    case OP(OR): return x | y;
    case OP(XOR): return x ^ y;
    case OP(SHIFT_LEFT): return (uint64_t)((unsigned __int128)pattern << shift);
    case OP(SHIFT_RIGHT_LOGICAL): return pattern >> shift;
    default: return as_signed >> shift;
    }
}

static long double exact_float(trv_elementwise op, long double x, long double y) {
    static long double (*const library[TRV_ELEMENTWISE_COUNT])(long double) = {
        [OP(ABS)] = fabsl, [OP(CEIL)] = ceill, [OP(FLOOR)] = floorl, [OP(ROUND_EVEN)] = rintl,
        [OP(ROUND_AWAY)] = roundl, [OP(SQRT)] = sqrtl, [OP(CBRT)] = cbrtl, [OP(EXP)] = expl,
        [OP(EXPM1)] = expm1l, [OP(LOG)] = logl, [OP(LOG1P)] = log1pl, [OP(SIN)] = sinl,
        [OP(COS)] = cosl, [OP(TAN)] = tanl, [OP(ASIN)] = asinl, [OP(ACOS)] = acosl,
        [OP(ATAN)] = atanl, [OP(SINH)] = sinhl, [OP(COSH)] = coshl, [OP(TANH)] = tanhl,
        [OP(ASINH)] = asinhl, [OP(ACOSH)] = acoshl, [OP(ATANH)] = atanhl, [OP(ERF)] = erfl,
        [OP(ERFC)] = erfcl,
    };
    bool are_zeros = x == 0 && y == 0;

    switch (op) {
    COMPARISONS
    case OP(NEG): return -x;
    case OP(SIGN): return x < 0 ? -1 : x > 0 ? 1 : x;
    case OP(RSQRT): return 1 / sqrtl(x);
    case OP(SIGMOID): return 1 / (1 + expl(-x));
    case OP(IS_FINITE): return isfinite(x) != 0;
    case OP(ADD): return x + y;
    case OP(SUB): return x - y;
    case OP(MUL): return x * y;
    case OP(DIV): return x / y;
    case OP(REM): return fmodl(x, y);
    // Such a power is even. glibc's x87 powl gives inf for -inf to the -2^63, where C says 0.
    case OP(POW): return powl(fabsl(y) >= 0x1p63L ? fabsl(x) : x, y);
    case OP(ATAN2): return atan2l(x, y);
    case OP(MAX): return isunordered(x, y) ? NAN : are_zeros ? x + y : fmaxl(x, y);
    case OP(MIN): return isunordered(x, y) ? NAN : are_zeros ? -(-x - y) : fminl(x, y);
    default: return library[op](x);
    }
}
// clang-format on

static double allowed_ulps(trv_elementwise op) {
    bool is_exact = op <= OP(ROUND_AWAY) || op == OP(MAX) || op == OP(MIN) || op == OP(REM);
    return is_exact ? 0 : (op >= OP(ADD) && op <= OP(DIV) ? 1 : 4);
}

static void check_element(const subject *tested, const void *out, const void *a, const void *b,
                          size_t i) {
    trv_dtype dtype = tested->dtype;
    double x = trv_element_get_f64(dtype, a, i);
    double y = trv_element_get_f64(dtype, b, i);
    double found = trv_element_get_f64(tested->result, out, i);

    uint64_t expected = 0;
    bool matches = false;
    if (trv_dtype_is(dtype, TRV_KIND_FLOAT)) {
        double exact = (double)exact_float(tested->op, x, y);
        matches = ulp_error(dtype, found, exact) <= allowed_ulps(tested->op);
    } else {
        wide exact =
            exact_integer(tested->op, dtype, get_integer(dtype, a, i), get_integer(dtype, b, i));
        trv_element_set_i64(tested->result, &expected, 0, (int64_t)exact);
        size_t size = trv_dtype_size(tested->result);
        matches = memcmp(&expected, (const uint8_t *)out + i * size, size) == 0;
    }
    if (!matches) {
        fail_msg("%s on %s of %a and %a gave %a", ops[tested->op].name, trv_dtype_name(dtype), x, y,
                 found);
    }
}

static void map_trial(kernel_trial *trial, const void *context) {
    const subject *tested = context;
    trv_map_kernel *kernel = trv_find_map_kernel(trial->isa, tested->op, tested->dtype);
    size_t count = trial_size(trial, 150);
    size_t size = trv_dtype_size(tested->dtype);
    uint8_t *a = trial_extremes(trial, tested->dtype, count);
    uint8_t *b = trial_extremes(trial, tested->dtype, count);
    uint8_t *out = trial_output(trial, tested->result, count);

    kernel(out, a, b, NULL, count);
    for (size_t i = 0; i < count; i++) {
        check_element(tested, out, a, b, i);
    }

    // In place, and one lane further on.
    if (tested->result == tested->dtype) {
        kernel(a + size, a + size, b + size, NULL, count - 1);
        for (size_t i = 1; i < count; i++) {
            bool is_nan = isnan(trv_element_get_f64(tested->dtype, out, i));
            assert_true(is_nan || memcmp(a + i * size, out + i * size, size) == 0);
        }
    }
}

static void select_trial(kernel_trial *trial, const void *context) {
    trv_dtype dtype = ((const subject *)context)->dtype;
    size_t count = trial_size(trial, 150);
    size_t size = trv_dtype_size(dtype);
    uint8_t *condition = trial_input(trial, TRV_BOOL, count);
    uint8_t *choices[2] = {trial_extremes(trial, dtype, count),
                           trial_extremes(trial, dtype, count)};
    uint8_t *out = trial_output(trial, dtype, count);

    trv_find_map_kernel(trial->isa, OP(SELECT), dtype)(out, condition, choices[1], choices[0],
                                                       count);
    for (size_t i = 0; i < count; i++) {
        assert_memory_equal(out + i * size, choices[condition[i]] + i * size, size);
    }
}

static void test_every_map_follows_its_definition(void **state) {
    (void)state;
    for (trv_elementwise op = 0; op < TRV_ELEMENTWISE_COUNT; op++) {
        for (trv_dtype dtype = TRV_BOOL; dtype < TRV_DTYPE_COUNT; dtype++) {
            bool is_half = dtype == TRV_F16 || dtype == TRV_BF16;
            if (!trv_dtype_is(dtype, ops[op].kinds) || (is_half && op != OP(SELECT))) {
                assert_null(trv_find_map_kernel(TRV_ISA_PORTABLE, op, dtype));
                continue;
            }
            subject tested = {op, dtype, ops[op].gives_bool ? TRV_BOOL : dtype};
            check_kernel(&(kernel_check){ops[op].name, op == OP(SELECT) ? select_trial : map_trial,
                                         &tested, 40, allowed_ulps(op)});
        }
    }
}

static void convert_trial(kernel_trial *trial, const void *context) {
    const subject *tested = context;
    size_t count = trial_size(trial, 600);
    size_t size = trv_dtype_size(tested->result);
    void *in = trial_extremes(trial, tested->dtype, count);
    uint8_t *out = trial_output(trial, tested->result, count);
    trv_find_convert_kernel(trial->isa, tested->dtype, tested->result)(out, in, NULL, NULL, count);

    for (size_t i = 0; i < count; i++) {
        uint64_t expected = 0;
        double value = trv_element_get_f64(tested->dtype, in, i);
        bool is_float = trv_dtype_is(tested->dtype, TRV_KIND_FLOAT);
        if (is_float || trv_dtype_is(tested->result, TRV_KIND_FLOAT)) {
            trv_element_set_f64(tested->result, &expected, 0, value);
        } else {
            trv_element_set_i64(tested->result, &expected, 0,
                                trv_element_get_i64(tested->dtype, in, i));
        }
        bool are_nans = isnan(value) && isnan(trv_element_get_f64(tested->result, out, i));
        if (!are_nans && memcmp(&expected, out + i * size, size) != 0) {
            fail_msg("%s %a became %s %a", trv_dtype_name(tested->dtype), value,
                     trv_dtype_name(tested->result), trv_element_get_f64(tested->result, out, i));
        }
    }
}

static void test_every_conversion_follows_the_element_rules(void **state) {
    (void)state;
    for (trv_dtype from = TRV_BOOL; from < TRV_PLAIN_DTYPE_COUNT; from++) {
        for (trv_dtype to = TRV_BOOL; to < TRV_PLAIN_DTYPE_COUNT; to++) {
            check_kernel(&(kernel_check){"convert", convert_trial, &(subject){0, from, to}, 16});
        }
    }
}

// Each is just above a tie, by less than the type in between can hold.
static void test_conversions_round_once(void **state) {
    (void)state;
    int64_t integer = (INT64_C(1) << 62) + (INT64_C(1) << 54) + 1;
    double number = 1 + 0x1p-11 + 0x1p-40;
    uint16_t half = 0;

    trv_find_convert_kernel(TRV_ISA_PORTABLE, TRV_I64, TRV_BF16)(&half, &integer, NULL, NULL, 1);
    assert_near(trv_bf16_to_f32(half), 0x1p62 + 0x1p55, 0);
    trv_find_convert_kernel(TRV_ISA_PORTABLE, TRV_F64, TRV_F16)(&half, &number, NULL, NULL, 1);
    assert_near(trv_f16_to_f32(half), 1 + 0x1p-10, 0);
}

static double fold_precisely(const subject *tested, const void *elements, size_t count) {
    long double total = trv_element_get_f64(tested->dtype, elements, 0);
    for (size_t i = 1; i < count; i++) {
        total = exact_float(tested->op, total, trv_element_get_f64(tested->dtype, elements, i));
    }
    return (double)total;
}

static void reduce_trial(kernel_trial *trial, const void *context) {
    const subject *tested = context;
    trv_dtype dtype = tested->dtype;
    bool rounds = trv_dtype_is(dtype, TRV_KIND_FLOAT) && tested->op <= OP(MUL);
    size_t rows = trial_size(trial, 20);
    size_t columns = trial_size(trial, 200);
    size_t size = trv_dtype_size(dtype);
    bool is_tame = rounds || random_below(&trial->seed, 2);
    uint8_t *in = (is_tame ? trial_input : trial_extremes)(trial, dtype, rows * columns);
    uint8_t *out = trial_bytes(trial, rows * size);

    trv_reduce_kernel *kernel = trv_find_reduce_kernel(trial->isa, tested->op, dtype);
    kernel(out, in, rows, columns);
    for (size_t row = 0; row < rows; row++) {
        const uint8_t *elements = in + row * columns * size;
        uint64_t alone = 0;
        uint64_t expected = 0;
        kernel(&alone, elements, 1, columns);
        memcpy(&expected, elements, size);
        for (size_t i = 1; i < columns; i++) {
            trv_find_map_kernel(trial->isa, tested->op, dtype)(&expected, &expected,
                                                               elements + i * size, NULL, 1);
        }

        // A running total in the dtype itself would have more rounding error than the kernel.
        double exact = rounds ? fold_precisely(tested, elements, columns)
                              : trv_element_get_f64(dtype, &expected, 0);
        double bound = tested->op == OP(ADD) ? 1e-5 : 1e-5 * fabs(exact) + 1e-37;
        assert_near(trv_element_get_f64(dtype, out, row), exact, rounds ? bound : 0);
        assert_true(isnan(exact) || memcmp(out + row * size, &alone, size) == 0);
        assert_true(isnan(exact) || rounds || alone == expected);
    }
}

static void test_reductions_equal_repeated_maps_whatever_the_row_count(void **state) {
    (void)state;
    static const trv_elementwise reducing[] = {OP(ADD), OP(MUL), OP(MAX), OP(MIN),
                                               OP(AND), OP(OR),  OP(XOR)};
    for (size_t i = 0; i < TRV_COUNT_OF(reducing); i++) {
        for (trv_dtype dtype = TRV_BOOL; dtype < TRV_PLAIN_DTYPE_COUNT; dtype++) {
            if (trv_find_map_kernel(TRV_ISA_PORTABLE, reducing[i], dtype)) {
                subject tested = {reducing[i], dtype};
                check_kernel(&(kernel_check){"reduce", reduce_trial, &tested, 30});
            }
        }
    }
}

static void copy_trial(kernel_trial *trial, const void *context) {
    trv_dtype dtype = *(const trv_dtype *)context;
    ptrdiff_t size = (ptrdiff_t)trv_dtype_size(dtype);
    ptrdiff_t rows = (ptrdiff_t)trial_size(trial, 70);
    ptrdiff_t columns = (ptrdiff_t)trial_size(trial, 300);
    ptrdiff_t pitch = columns + (ptrdiff_t)random_below(&trial->seed, 3);
    ptrdiff_t strides[] = {0, 1, 1, -1, 2, rows, -columns};
    ptrdiff_t row_stride = strides[random_below(&trial->seed, TRV_COUNT_OF(strides))];
    ptrdiff_t column_stride = strides[random_below(&trial->seed, TRV_COUNT_OF(strides))];

    ptrdiff_t reach[2] = {(rows - 1) * row_stride, (columns - 1) * column_stride};
    ptrdiff_t before = -TRV_MIN(reach[0], 0) - TRV_MIN(reach[1], 0);
    ptrdiff_t after = TRV_MAX(reach[0], 0) + TRV_MAX(reach[1], 0);
    uint8_t *in = (uint8_t *)trial_input(trial, dtype, before + 1 + after) + before * size;
    uint8_t *out = trial_output(trial, dtype, (rows - 1) * pitch + columns);
    uint8_t *expected = trial_bytes(trial, ((rows - 1) * pitch + columns) * size);

    memcpy(expected, out, ((rows - 1) * pitch + columns) * size);
    for (ptrdiff_t i = 0; i < rows * columns; i++) {
        memcpy(expected + (i / columns * pitch + i % columns) * size,
               in + (i / columns * row_stride + i % columns * column_stride) * size, size);
    }
    trv_find_copy_kernel(trial->isa, size)(out, pitch, in, row_stride, column_stride, rows,
                                           columns);
    assert_memory_equal(out, expected, ((rows - 1) * pitch + columns) * size);
}

static void test_copies_follow_any_strides_and_leave_the_gaps(void **state) {
    (void)state;
    for (trv_dtype dtype = TRV_U8; dtype <= TRV_U64; dtype++) {
        check_kernel(&(kernel_check){"copy", copy_trial, &dtype, 200});
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_map_follows_its_definition),
        cmocka_unit_test(test_every_conversion_follows_the_element_rules),
        cmocka_unit_test(test_conversions_round_once),
        cmocka_unit_test(test_reductions_equal_repeated_maps_whatever_the_row_count),
        cmocka_unit_test(test_copies_follow_any_strides_and_leave_the_gaps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
