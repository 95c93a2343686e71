#include "passes/index_checks.h"

#include "ir/ops/attributes.h"
#include "ir/rewriter.h"
#include "ir/shape.h"

static trv_status infer_check(const trv_custom_call *call, trv_type *out_types) {
    (void)out_types;
    TRV_EXPECT(call->input_count == 2 && call->output_count == 0,
               "expected indices and sizes, and no results");
    const trv_type *sizes = &call->input_types[1];
    TRV_EXPECT(sizes->dtype == TRV_I64 && sizes->rank <= 1,
               "the sizes must be a scalar or a vector of i64, found %s", TRV_SHOW_TYPE(sizes));
    return trv_expect_kind(call->input_types, TRV_KIND_INTEGER, "the indices");
}

static trv_status run_check(const trv_custom_call *call) {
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

trv_status trv_index_check_create(trv_runtime *runtime, trv_custom_op **out_op) {
    trv_custom_op_options options = {sizeof options, TRV_INDEX_CHECK_NAME, infer_check, run_check};
    return trv_custom_op_create(runtime, &options, out_op);
}

static bool drop_check(trv_rewriter *rewriter, const trv_node *node) {
    (void)rewriter;
    const trv_custom_attributes *custom = node->op == TRV_OP_CUSTOM ? node->attributes : NULL;
    return custom && custom->op->options.run == run_check;
}

trv_status trv_drop_index_checks(const trv_function *function, void *context,
                                 trv_function **out_function) {
    if (!function->has_effect) {
        *out_function = trv_function_retain((trv_function *)function);
        return TRV_OK;
    }
    return trv_rewrite(function, drop_check, context, out_function);
}
