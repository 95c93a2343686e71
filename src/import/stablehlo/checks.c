// The checks of StableHLO's test programs and JAX's assertions on shapes, as custom ops.
#include <math.h>

#include "base/number.h"
#include "import/stablehlo/translation.h"
#include "ir/shape.h"

// The attributes of a check, in order.
enum {
    BOUND,
    LEAST_BOUND
};

typedef bool comparison(const trv_custom_call *call, size_t index);

static double element(const trv_custom_call *call, size_t input, size_t index) {
    return trv_element_get_f64(call->input_types->dtype, call->inputs[input], index);
}

static uint64_t element_bits(const trv_custom_call *call, size_t input, size_t index) {
    size_t size = trv_dtype_size(call->input_types->dtype);
    uint64_t bits = 0;
    memcpy(&bits, (const char *)call->inputs[input] + index * size, size);
    return bits;
}

static bool has_floats(const trv_custom_call *call) {
    return trv_dtype_is(call->input_types->dtype, TRV_KIND_FLOAT);
}

static bool are_equal(const trv_custom_call *call, size_t index) {
    return has_floats(call) ? element(call, 0, index) == element(call, 1, index)
                            : element_bits(call, 0, index) == element_bits(call, 1, index);
}

static bool are_almost_equal(const trv_custom_call *call, size_t index) {
    double actual = element(call, 0, index);
    double expected = element(call, 1, index);
    return are_equal(call, index) || (isnan(actual) && isnan(expected)) ||
           (has_floats(call) && fabs(actual - expected) <= call->attributes[BOUND].real);
}

// The distance is the number of floats from one to the other, with one zero.
static bool are_close(const trv_custom_call *call, size_t index) {
    double actual = element(call, 0, index);
    double expected = element(call, 1, index);
    if (!has_floats(call) || !isfinite(actual) || !isfinite(expected)) {
        return are_equal(call, index) || (isnan(actual) && isnan(expected));
    }
    uint64_t sign = UINT64_C(1) << (8 * trv_dtype_size(call->input_types->dtype) - 1);
    uint64_t a = element_bits(call, 0, index) & ~sign;
    uint64_t b = element_bits(call, 1, index) & ~sign;
    uint64_t distance = !signbit(actual) != !signbit(expected) ? a + b : a > b ? a - b : b - a;
    return (double)distance <= call->attributes[BOUND].real &&
           (double)distance >= call->attributes[LEAST_BOUND].real;
}

static trv_number_text describe(const trv_custom_call *call, size_t input, size_t index) {
    trv_dtype dtype = call->input_types->dtype;
    trv_number_text number = trv_format_f64(element(call, input, index));
    if (!has_floats(call)) {
        trv_format(number.text, sizeof number.text, dtype == TRV_U64 ? "%llu" : "%lld",
                   (long long)trv_element_get_i64(dtype, call->inputs[input], index));
    }
    return number;
}

static trv_status compare_all(const trv_custom_call *call, comparison *holds) {
    size_t count = trv_type_elements(call->input_types);
    size_t first = 0;
    size_t wrong_count = 0;
    for (size_t i = count; i-- > 0;) {
        if (!holds(call, i)) {
            first = i;
            wrong_count++;
        }
    }
    TRV_REQUIRE(wrong_count == 0, TRV_CHECK_FAILED,
                "%zu of the %zu elements of %s differ; at element %zu, expected %s, found %s",
                wrong_count, count, TRV_SHOW_TYPE(call->input_types), first,
                describe(call, 1, first).text, describe(call, 0, first).text);
    return TRV_OK;
}

static trv_status expect_equal(const trv_custom_call *call) {
    return compare_all(call, are_equal);
}

static trv_status expect_almost_equal(const trv_custom_call *call) {
    return compare_all(call, are_almost_equal);
}

static trv_status expect_close(const trv_custom_call *call) {
    return compare_all(call, are_close);
}

static trv_status infer_check(const trv_custom_call *call, trv_type *out_types) {
    (void)out_types;
    return trv_expect_type(&call->input_types[0], &call->input_types[1], "the checked value");
}

static void emit(trv_site *site, trv_custom_op_options options, const trv_attribute *attributes,
                 size_t attribute_count, trv_value *const *inputs, size_t input_count) {
    trv_custom_op *op = NULL;
    options.size = sizeof options;
    trv_builder_check(site->builder, trv_custom_op_create(site->import->runtime, &options, &op));
    trv_custom(site->builder, op, attributes, attribute_count, inputs, input_count, NULL, 0);
    trv_custom_op_release(op);
}

// The expected value is the second operand or, in the ops that end in "_const", an attribute.
static void check(trv_site *site, trv_status (*run)(const trv_custom_call *call), double bound) {
    const char *name = site->row->name + (site->row->name[0] == '@');
    trv_attribute attributes[] = {
        [BOUND] = {"bound", .real = trv_site_real(site, "tolerance|max_ulp_difference", bound)},
        [LEAST_BOUND] = {"least_bound", .real = trv_site_real(site, "min_ulp_difference", 0)},
    };
    trv_value *inputs[] = {site->inputs[0], site->input_count > 1
                                                ? site->inputs[1]
                                                : trv_site_constant(site, "value|$0")};
    emit(site, (trv_custom_op_options){.name = name, .infer = infer_check, .run = run}, attributes,
         2, inputs, 2);
}

static void translate_equal(trv_site *site) {
    check(site, expect_equal, 0);
}

// The custom calls have wider default bounds than the ops of the check dialect.
static void translate_almost_equal(trv_site *site) {
    check(site, expect_almost_equal, site->row->name[0] == '@' ? 1e-3 : 1e-4);
}

static void translate_close(trv_site *site) {
    check(site, expect_close, site->row->name[0] == '@' ? 3 : 1);
}

static void translate_shape_assertion(trv_site *site) {
    trv_string found = trv_mlir_find_text(&site->op->attributes, "error_message");
    const char *message = trv_import_copy_text(site->import, site->builder, found);
    trv_assert_shapes(site->builder, &site->import->checks, message, site->inputs,
                      site->input_count);
}

const trv_translation trv_check_translations[] = {
    {"@check.expect_almost_eq", 2, 0, 0, translate_almost_equal},
    {"@check.expect_close", 2, 0, 0, translate_close},
    {"@check.expect_eq", 2, 0, 0, translate_equal},
    {"check.expect_almost_eq", 2, 0, 0, translate_almost_equal},
    {"check.expect_almost_eq_const", 1, 0, 0, translate_almost_equal},
    {"check.expect_close", 2, 0, 0, translate_close},
    {"check.expect_eq", 2, 0, 0, translate_equal},
    {"check.expect_eq_const", 1, 0, 0, translate_equal},
    {"@shape_assertion", TRV_AT_LEAST(1), 0, 0, translate_shape_assertion},
    {NULL},
};
