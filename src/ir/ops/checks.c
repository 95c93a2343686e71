#include "ir/ops/checks.h"

#include <trivet/elementwise.h>

#include "base/arithmetic.h"
#include "base/cursor.h"
#include "base/number.h"
#include "ir/ops/attributes.h"
#include "ir/shape.h"

static trv_status infer_index_check(const trv_custom_call *call, trv_type *out_types) {
    (void)out_types;
    TRV_EXPECT(call->input_count == 2 && call->output_count == 0,
               "expected indices and sizes, and no results");
    const trv_type *sizes = &call->input_types[1];
    TRV_EXPECT(sizes->dtype == TRV_I64 && sizes->rank <= 1,
               "the sizes must be a scalar or a vector of i64, found %s", TRV_SHOW_TYPE(sizes));
    return trv_expect_kind(call->input_types, TRV_KIND_INTEGER, "the indices");
}

static trv_status run_index_check(const trv_custom_call *call) {
    const int64_t *sizes = call->inputs[1];
    size_t axis_count = trv_type_elements(&call->input_types[1]);
    size_t count = trv_type_elements(call->input_types);
    trv_dtype dtype = call->input_types->dtype;

    for (size_t axis = 0; axis < axis_count; axis++) {
        int64_t size = sizes[axis];
        for (size_t i = axis; i < count; i += axis_count) {
            int64_t index = dtype == TRV_I64 ? ((const int64_t *)call->inputs[0])[i]
                                             : trv_element_get_i64(dtype, call->inputs[0], i);
            TRV_REQUIRE((index < 0 ? ~index : index) < size, TRV_OUT_OF_RANGE,
                        "index %lld is out of range for an axis of size %lld", (long long)index,
                        (long long)size);
        }
    }
    return TRV_OK;
}

// An assertion takes its condition and its message's numbers as dimensions. The numbers are shifted
// to be positive.
#define ASSERTION_SHIFT (INT64_C(1) << 40)

static trv_status infer_assertion(const trv_custom_call *call, trv_type *out_types) {
    (void)out_types;
    TRV_EXPECT(call->input_count > 0 && call->output_count == 0 && call->attribute_count == 1 &&
                   call->attributes[0].text,
               "expected a condition and a message, and no results");
    for (size_t i = 0; i < call->input_count; i++) {
        TRV_EXPECT(call->input_types[i].rank > 0, "operand %zu must have a dimension", i);
    }
    if (call->input_types[0].dims[0] != 0) {
        return TRV_OK;
    }

    trv_writer message = {&call->runtime->allocator};
    trv_cursor text = {trv_string_of(call->attributes[0].text)};
    while (trv_cursor_left(&text) > 0) {
        trv_cursor ahead = text;
        uint64_t index = 0;
        if (trv_cursor_accept(&ahead, "{") && trv_cursor_parse_u64(&ahead, &index) &&
            trv_cursor_accept(&ahead, "}") && index < call->input_count - 1 &&
            !trv_dim_is_symbol(call->input_types[1 + index].dims[0])) {
            trv_write_format(&message, "%lld",
                             (long long)(call->input_types[1 + index].dims[0] - ASSERTION_SHIFT));
            text = ahead;
        } else {
            trv_write_byte(&message, text.input.data[text.at++]);
        }
    }
    trv_status status =
        message.failed ? trv_out_of_memory()
                       : trv_fail(TRV_INVALID_ARGUMENT, "%s", trv_writer_string(&message).data);
    trv_writer_free(&message);
    return status;
}

static trv_status run_assertion(const trv_custom_call *call) {
    (void)call;
    return TRV_OK;
}

void trv_assert_shapes(trv_builder *builder, const trv_checks *checks, const char *message,
                       trv_value *const *scalars, size_t count) {
    trv_value **dims = trv_builder_allocate(builder, count, sizeof *dims);
    for (size_t i = 0; dims && i < count; i++) {
        trv_value *number = trv_convert(builder, scalars[i], TRV_I64);
        number =
            trv_add(builder, number, trv_integer(builder, TRV_I64, i > 0 ? ASSERTION_SHIFT : 0));
        dims[i] = TRV_EMIT(builder, TRV_OP_VALUE_TO_DIM, NULL, number);
    }
    trv_custom(builder, checks->shapes, &(trv_attribute){"message", .text = message}, 1, dims,
               count, NULL, 0);
}

static trv_status create_check(trv_runtime *runtime, trv_custom_op_options options,
                               trv_op_trait trait, trv_custom_op **out_op) {
    options.size = sizeof options;
    TRV_TRY(trv_custom_op_create(runtime, &options, out_op));
    (*out_op)->traits = trait;
    return TRV_OK;
}

trv_status trv_checks_create(trv_runtime *runtime, trv_checks *out_checks) {
    trv_custom_op_options indices = {
        .name = "trivet.index_check", .infer = infer_index_check, .run = run_index_check};
    trv_custom_op_options shapes = {
        .name = "trivet.shape_assertion", .infer = infer_assertion, .run = run_assertion};

    *out_checks = (trv_checks){0};
    TRV_TRY(create_check(runtime, indices, TRV_CHECKS_INDICES, &out_checks->indices));
    return create_check(runtime, shapes, TRV_CHECKS_SHAPES, &out_checks->shapes);
}

void trv_checks_release(const trv_checks *checks) {
    trv_custom_op_release(checks->indices);
    trv_custom_op_release(checks->shapes);
}

trv_custom_op *trv_checks_find(const trv_checks *checks, trv_string name) {
    trv_custom_op *const ops[] = {checks->indices, checks->shapes};
    for (size_t i = 0; i < TRV_COUNT_OF(ops); i++) {
        if (trv_string_is(name, ops[i]->options.name)) {
            return ops[i];
        }
    }
    return NULL;
}
