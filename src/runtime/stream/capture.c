// Capture: the queue becomes a module instead of running.
#include <trivet/ops.h>

#include "ir/module.h"
#include "ir/shape.h"
#include "runtime/stream/stream.h"

typedef struct capture {
    trv_stream *stream;
    trv_rewriter rewriter;
    size_t value_count;
} capture;

trv_status trv_capture_begin(trv_stream *stream) {
    TRV_REQUIRE_ARGUMENT(stream);
    TRV_EXPECT(!stream->is_capturing, "the stream is already capturing");
    trv_stream_run_queue(stream, true);
    stream->is_capturing = true;
    return TRV_OK;
}

// True if the capture meets the value for the first time.
static bool number_value(capture *self, trv_value *value) {
    if (trv_handle_of(value)->block_number == self->stream->block_count) {
        return false;
    }

    trv_handle_of(value)->block_number = self->stream->block_count;
    value->id = self->value_count++;
    return true;
}

static trv_status add_input(capture *self, trv_value *value) {
    TRV_TRY(trv_stream_check_value(self->stream, value));
    TRV_EXPECT(number_value(self, value), "it is listed twice");
    trv_rewriter_set(&self->rewriter, value, trv_input(self->rewriter.builder, NULL, value->type));
    return TRV_OK;
}

// A value that is neither an input nor made in the capture becomes a constant.
static trv_status use_value(capture *self, trv_value *value) {
    TRV_TRY(trv_stream_check_value(self->stream, value));
    if (number_value(self, value)) {
        trv_tensor *tensor = NULL;
        TRV_TRY(trv_handle_read(trv_handle_of(value), &tensor));
        trv_rewriter_set(&self->rewriter, value, trv_constant(self->rewriter.builder, tensor));
        trv_tensor_release(tensor);
    }
    return TRV_OK;
}

// A result that is listed as an input stays that input, and the op's own goes to a spare number.
static trv_status add_op(capture *self, const trv_queued_op *op) {
    for (size_t i = 0; i < op->node->dependency_count; i++) {
        TRV_TRY(use_value(self, op->node->inputs[i]));
    }
    for (size_t i = 0; i < op->node->output_count; i++) {
        trv_value *result = &op->results[i]->value;
        op->node->outputs[i].id = number_value(self, result) ? result->id : self->value_count++;
    }

    trv_builder_label(self->rewriter.builder, op->node->label);
    trv_rewriter_copy(&self->rewriter, op->node);
    return TRV_OK;
}

static trv_status build(trv_stream *stream, trv_builder *builder, trv_value *const *inputs,
                        size_t input_count, trv_value *const *outputs, size_t output_count) {
    TRV_TRY(trv_builder_status(&stream->builder));
    TRV_REQUIRE_ARGUMENT(inputs || input_count == 0);
    TRV_REQUIRE_ARGUMENT(outputs || output_count == 0);

    trv_function source = {.value_count = input_count + output_count};
    for (const trv_queued_op *op = stream->first; op; op = op->next) {
        source.value_count += op->node->dependency_count + op->node->output_count;
    }

    capture self = {stream};
    stream->block_count++;
    if (!trv_rewriter_init(&self.rewriter, builder, &source, NULL, NULL)) {
        return trv_builder_status(builder);
    }

    for (size_t i = 0; i < input_count; i++) {
        TRV_TRY(trv_annotate(add_input(&self, inputs[i]), "input %zu", i));
    }
    for (const trv_queued_op *op = stream->first; op; op = op->next) {
        TRV_TRY(add_op(&self, op));
    }
    for (size_t i = 0; i < output_count; i++) {
        TRV_TRY(trv_annotate(use_value(&self, outputs[i]), "output %zu", i));
        trv_output(builder, NULL, trv_rewriter_get(&self.rewriter, outputs[i]));
    }
    return TRV_OK;
}

trv_status trv_capture_end(trv_stream *stream, trv_value *const *inputs, size_t input_count,
                           trv_value *const *outputs, size_t output_count,
                           trv_module **out_module) {
    TRV_REQUIRE_ARGUMENT(out_module);
    *out_module = NULL;
    TRV_REQUIRE_ARGUMENT(stream);
    TRV_EXPECT(stream->is_capturing, "the stream is not capturing");

    trv_builder *builder = NULL;
    trv_status status = trv_builder_create(stream->builder.runtime, &builder);
    if (!status) {
        status = build(stream, builder, inputs, input_count, outputs, output_count);
    }
    if (!status) {
        status = trv_module_of_builder(builder, out_module);
    }
    trv_builder_release(builder);

    trv_status cause =
        trv_fail(TRV_INVALID_ARGUMENT, "the value was made inside a capture, and never computed");
    trv_stream_discard_queue(stream, cause);
    trv_status_release(cause);
    trv_builder_forget_nodes(&stream->builder, true);
    stream->is_capturing = false;
    return status;
}
