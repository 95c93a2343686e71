// Shows a stream's operations to its observer. Without one, nothing here is built.
//
// Init and drop need no place in the queue: a handle knows whether it is new and whether it is
// held, and a block's listing has them where they take effect.
#include "base/number.h"
#include "ir/module.h"
#include "ir/shape.h"
#include "runtime/stream/stream.h"

typedef struct listing {
    const trv_allocator *allocator;
    TRV_ARRAY(trv_recorded_op) ops;
    size_t *uses_seen; // By the value's number in the block.
} listing;

static trv_operand operand_of(const trv_handle *handle, trv_use use) {
    return (trv_operand){handle->id, handle->value.type, use};
}

static trv_recorded_op init_or_drop(const trv_operand *operand) {
    return operand->use == TRV_NOT_INIT ? (trv_recorded_op){"init", NULL, 0, operand, 1}
                                        : (trv_recorded_op){"drop", operand, 1};
}

static trv_status describe(const trv_allocator *allocator, const trv_queued_op *op,
                           trv_recorded_op *out_op) {
    const trv_node *node = op->node;
    trv_operand *operands = NULL;
    TRV_TRY(TRV_NEW(allocator, operands, node->dependency_count + node->output_count));

    trv_operand *outputs = operands + node->dependency_count;
    for (size_t i = 0; i < node->dependency_count; i++) {
        operands[i] = operand_of(trv_handle_of(node->inputs[i]), TRV_READ_ONLY);
    }
    for (size_t i = 0; i < node->output_count; i++) {
        outputs[i] = operand_of(op->results[i], TRV_NOT_INIT);
    }
    *out_op = (trv_recorded_op){trv_ops[node->op].name, operands, node->dependency_count, outputs,
                                node->output_count,     node};
    return TRV_OK;
}

void trv_observe_op(trv_stream *stream, const trv_queued_op *op) {
    trv_recorded_op shown;
    if (stream->options.op_registered &&
        !trv_builder_check(&stream->builder,
                           describe(&stream->builder.function->arena.allocator, op, &shown))) {
        stream->options.op_registered(stream->options.user, &shown);
    }
}

void trv_observe_init_or_drop(trv_stream *stream, const trv_handle *handle) {
    if (stream->options.op_registered) {
        trv_operand operand =
            operand_of(handle, handle->holders > 0 ? TRV_NOT_INIT : TRV_READ_WRITE);
        trv_recorded_op shown = init_or_drop(&operand);
        stream->options.op_registered(stream->options.user, &shown);
    }
}

static trv_status list_init_or_drop(listing *self, const trv_handle *handle, trv_use use) {
    trv_operand *operand = NULL;
    TRV_TRY(TRV_NEW(self->allocator, operand, 1));
    *operand = operand_of(handle, use);
    return TRV_ARRAY_PUSH(self->allocator, &self->ops, init_or_drop(operand));
}

static trv_status list_op(listing *self, const trv_queued_op *op) {
    trv_recorded_op shown;
    TRV_TRY(describe(self->allocator, op, &shown));
    TRV_TRY(TRV_ARRAY_PUSH(self->allocator, &self->ops, shown));

    for (size_t i = 0; i < shown.input_count; i++) {
        const trv_handle *input = trv_handle_of(op->node->inputs[i]);
        if (++self->uses_seen[input->value.id] == input->queued_uses && input->holders == 0) {
            ((trv_operand *)shown.inputs)[i].use = TRV_READ_WRITE;
            TRV_TRY(list_init_or_drop(self, input, TRV_READ_WRITE));
        }
    }
    for (size_t i = 0; i < shown.output_count; i++) {
        if (op->results[i]->holders == 0 && op->results[i]->queued_uses == 0) {
            TRV_TRY(list_init_or_drop(self, op->results[i], TRV_READ_WRITE));
        }
    }
    return TRV_OK;
}

trv_status trv_observe_block(trv_stream *stream, const trv_stream_block *block) {
    if (!stream->options.block_starts) {
        return TRV_OK;
    }

    listing self = {&stream->builder.function->arena.allocator};
    TRV_TRY(TRV_NEW(self.allocator, self.uses_seen, block->value_count));
    for (size_t i = 0; i < block->inputs.count; i++) {
        if (block->inputs.items[i]->is_new) {
            TRV_TRY(list_init_or_drop(&self, block->inputs.items[i], TRV_NOT_INIT));
        }
    }
    for (const trv_queued_op *op = block->first; op; op = op->next_in_block) {
        TRV_TRY(list_op(&self, op));
    }

    stream->options.block_starts(stream->options.user, self.ops.items, self.ops.count);
    return TRV_OK;
}

static trv_number_text name_of(const trv_operand *operand) {
    trv_number_text name;
    trv_format(name.text, sizeof name.text, "t%llu", (unsigned long long)operand->id);
    return name;
}

// The node is copied onto stand-ins for its values, whose own numbers belong to the running block.
static void build_alone(trv_builder *builder, const trv_recorded_op *op) {
    trv_function source = {.value_count = op->input_count + op->output_count};
    trv_node node = *op->node;
    trv_value *values = trv_builder_allocate(builder, source.value_count, sizeof *values);
    node.inputs = trv_builder_allocate(builder, op->input_count, sizeof *node.inputs);
    node.regions = trv_builder_allocate(builder, node.region_count, sizeof *node.regions);
    trv_rewriter rewriter;
    if (!trv_rewriter_init(&rewriter, builder, &source, NULL, NULL)) {
        return;
    }

    for (size_t i = 0; i < source.value_count; i++) {
        values[i].id = i;
    }
    for (size_t i = 0; i < op->input_count; i++) {
        node.inputs[i] = &values[i];
        trv_rewriter_set(&rewriter, &values[i],
                         trv_input(builder, name_of(&op->inputs[i]).text, op->inputs[i].type));
    }
    for (size_t i = 0; i < node.region_count; i++) {
        node.regions[i] = op->node->regions[i];
        node.regions[i].captures = node.inputs + (op->node->regions[i].captures - op->node->inputs);
    }

    node.outputs = values + op->input_count;
    trv_rewriter_copy(&rewriter, &node);
    for (size_t i = 0; i < op->output_count; i++) {
        trv_output(builder, name_of(&op->outputs[i]).text,
                   trv_rewriter_get(&rewriter, &node.outputs[i]));
    }
}

trv_status trv_recorded_op_to_module(const trv_recorded_op *op, trv_module **out_module) {
    TRV_REQUIRE_ARGUMENT(out_module);
    *out_module = NULL;
    TRV_REQUIRE_ARGUMENT(op);
    TRV_EXPECT(op->node && op->input_count + op->output_count > 0, "%s computes no value",
               op->name);

    const trv_value *any = op->output_count > 0 ? op->node->outputs : op->node->inputs[0];
    trv_builder *builder = NULL;
    TRV_TRY(trv_builder_create(any->function->runtime, &builder));
    build_alone(builder, op);

    trv_status status = trv_module_of_builder(builder, out_module);
    trv_builder_release(builder);
    return status;
}
