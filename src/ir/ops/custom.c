// The application's own ops.
#include "base/options.h"
#include "ir/builder.h"
#include "ir/ops/attributes.h"
#include "ir/shape.h"

TRV_SCHEMA(custom, TRV_FIELD(custom, op, CUSTOM_OP), TRV_FIELD(custom, attributes, LIST));

void trv_custom_op_options_init_sized(trv_custom_op_options *options, size_t size) {
    trv_custom_op_options defaults = {.size = sizeof defaults};
    trv_options_fill(options, size, &defaults);
}

trv_status trv_custom_op_create(trv_runtime *runtime, const trv_custom_op_options *options,
                                trv_custom_op **out_op) {
    TRV_REQUIRE_ARGUMENT(out_op);
    *out_op = NULL;
    TRV_REQUIRE_ARGUMENT(runtime);

    trv_custom_op_options chosen;
    trv_custom_op_options_init(&chosen);
    TRV_TRY(trv_options_copy(&chosen, options));
    TRV_EXPECT(chosen.name && chosen.run, "a custom op needs a name and a run callback");

    // The name lies behind the struct.
    size_t name_size = strlen(chosen.name) + 1;
    trv_custom_op *op = trv_allocate(&runtime->allocator, 1, sizeof *op + name_size);
    TRV_TRY(TRV_ALLOCATED(op));
    chosen.name = memcpy(op + 1, chosen.name, name_size);
    op->runtime = trv_runtime_retain(runtime);
    op->options = chosen;
    *out_op = op;
    return TRV_OK;
}

trv_custom_op *trv_custom_op_retain(trv_custom_op *op) {
    if (op) {
        trv_refcount_retain(&op->references);
    }
    return op;
}

void trv_custom_op_release(trv_custom_op *op) {
    if (!op || !trv_refcount_release(&op->references)) {
        return;
    }

    if (op->options.release) {
        op->options.release(op->options.user);
    }
    trv_runtime_free_handle(op->runtime, op);
}

trv_custom_call trv_custom_call_of(const trv_node *node, trv_type *input_types) {
    const trv_custom_attributes *attributes = node->attributes;
    for (size_t i = 0; i < node->input_count; i++) {
        input_types[i] = *trv_input_type(node, i);
    }
    return (trv_custom_call){.user = attributes->op->options.user,
                             .runtime = attributes->op->runtime,
                             .attributes = attributes->attributes.items,
                             .attribute_count = attributes->attributes.count,
                             .input_types = input_types,
                             .input_count = node->input_count,
                             .output_count = node->output_count};
}

// `types` has room for those of the inputs and then of the outputs.
static trv_status ask_for_types(trv_node *node, const trv_custom_op *op, trv_type *types) {
    trv_custom_call call = trv_custom_call_of(node, types);
    trv_type *output_types = types + node->input_count;
    TRV_EXPECT(op->options.infer || node->output_count == 0,
               "it has results, but no infer callback");
    TRV_TRY(op->options.infer ? op->options.infer(&call, output_types) : TRV_OK);

    for (size_t i = 0; i < node->output_count; i++) {
        TRV_EXPECT(output_types[i].storage == TRV_DENSE, "result %zu must be dense", i);
        node->outputs[i].type = output_types[i];
    }
    return TRV_OK;
}

trv_status trv_infer_custom(trv_node *node) {
    const trv_custom_op *op = ((const trv_custom_attributes *)node->attributes)->op;
    trv_type *types = NULL;
    TRV_TRY(TRV_NEW(&op->runtime->allocator, types, node->input_count + node->output_count));

    trv_status status = ask_for_types(node, op, types);
    trv_free(&op->runtime->allocator, types);
    return trv_annotate(status, "%s", op->options.name);
}

void trv_custom(trv_builder *builder, trv_custom_op *op, const trv_attribute *attributes,
                size_t attribute_count, trv_value *const *inputs, size_t input_count,
                trv_value **out_outputs, size_t output_count) {
    trv_custom_attributes custom = {op, {attributes, attribute_count}};
    trv_operation operation = {TRV_OP_CUSTOM, &custom, inputs, input_count};
    trv_emit_operation(builder, &operation, out_outputs, output_count);
}
