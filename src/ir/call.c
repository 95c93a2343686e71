// A call is no node: the function is replayed into the builder.
#include <trivet/control.h>

#include "ir/rewriter.h"
#include "ir/shape.h"

static trv_status check_call(const trv_function *function, trv_value *const *inputs,
                             size_t input_count, trv_value **outputs, size_t output_count) {
    TRV_REQUIRE_ARGUMENT(function);
    TRV_REQUIRE_ARGUMENT(inputs || input_count == 0);
    TRV_REQUIRE_ARGUMENT(outputs || output_count == 0);
    TRV_EXPECT(input_count == function->input_count && output_count == function->output_count,
               "the function takes %zu values and gives %zu, not %zu and %zu",
               function->input_count, function->output_count, input_count, output_count);

    for (size_t i = 0; i < input_count; i++) {
        TRV_TRY(trv_function_check_input(function, i, trv_value_type(inputs[i])));
    }
    return TRV_OK;
}

void trv_call(trv_builder *builder, const trv_function *function, trv_value *const *inputs,
              size_t input_count, trv_value **out_outputs, size_t output_count) {
    trv_status status = check_call(function, inputs, input_count, out_outputs, output_count);
    trv_rewriter rewriter;
    if (!trv_builder_check(builder, trv_annotate(status, "call")) &&
        trv_rewriter_init(&rewriter, builder, function, NULL, NULL)) {
        for (size_t i = 0; i < input_count; i++) {
            trv_rewriter_set(&rewriter, function->inputs[i], inputs[i]);
        }

        // The rewriter lies in the scratch, which a stream keeps while a region is open.
        builder->root->open_regions++;
        trv_rewriter_replay_nodes(&rewriter);
        builder->root->open_regions--;
    }

    for (size_t i = 0; out_outputs && i < output_count; i++) {
        out_outputs[i] =
            trv_builder_failed(builder) ? NULL : trv_rewriter_get(&rewriter, function->outputs[i]);
    }
}
