// Recording operations, and the lives of handles.
#include "ir/ops/attributes.h"
#include "ir/shape.h"
#include "runtime/stream/stream.h"

static trv_stream *stream_of(trv_builder *builder) {
    return (trv_stream *)builder;
}

static void free_if_unused(trv_handle *handle) {
    if (handle->holders > 0 || handle->queued_uses > 0 || handle->producer) {
        return;
    }

    trv_stream *stream = handle->stream;
    trv_stream_offer_spare(stream, handle->tensor);
    trv_status_release(handle->error);
    handle->value.function = NULL;
    handle->next_free = stream->free_handles;
    stream->free_handles = handle;
}

static void let_go(trv_handle *handle) {
    if (--handle->holders == 0) {
        trv_observe_init_or_drop(handle->stream, handle);
        free_if_unused(handle);
    }
}

// Makes sure that `count` handles can be taken, so that recording never fails halfway.
static trv_status reserve_handles(trv_stream *stream, size_t count) {
    const trv_allocator *allocator = trv_stream_allocator(stream);
    TRV_TRY(TRV_ARRAY_RESERVE(allocator, &stream->scoped, stream->scoped.count + count));

    trv_handle **link = &stream->free_handles;
    for (size_t i = 0; i < count; i++) {
        if (!*link) {
            TRV_TRY(TRV_NEW(allocator, *link, 1));
        }
        link = &(*link)->next_free;
    }
    return TRV_OK;
}

static trv_handle *take_handle(trv_stream *stream, const trv_type *type) {
    trv_handle *handle = stream->free_handles;
    stream->free_handles = handle->next_free;
    *handle = (trv_handle){.value = {*type, stream->builder.function, .is_handle = true},
                           .stream = stream,
                           .id = ++stream->handle_count,
                           .holders = 1};
    stream->scoped.items[stream->scoped.count++] = handle;
    return handle;
}

static trv_status record_init(trv_stream *stream, trv_tensor *tensor, trv_value **out_value) {
    TRV_EXPECT(tensor, "the tensor is NULL");
    TRV_TRY(reserve_handles(stream, 1));

    trv_handle *handle = take_handle(stream, &tensor->type);
    handle->tensor = trv_tensor_retain(tensor);
    handle->is_new = true;
    trv_observe_init_or_drop(stream, handle);
    *out_value = &handle->value;
    return TRV_OK;
}

static void enqueue(trv_stream *stream, trv_queued_op *op) {
    for (size_t i = 0; i < op->node->dependency_count; i++) {
        trv_handle_of(op->node->inputs[i])->queued_uses++;
    }
    for (size_t i = 0; i < op->node->output_count; i++) {
        op->results[i] = take_handle(stream, &op->node->outputs[i].type);
        op->results[i]->producer = op;
    }

    *(stream->last ? &stream->last->next : &stream->first) = op;
    stream->last = op;
    stream->queued_count++;
    trv_observe_op(stream, op);
}

static trv_status record(trv_builder *builder, const trv_operation *operation,
                         trv_value **out_outputs, size_t output_count) {
    trv_stream *stream = stream_of(builder);
    if (operation->op == TRV_OP_CONSTANT) {
        return record_init(stream, ((const trv_constant_attributes *)operation->attributes)->tensor,
                           out_outputs);
    }
    if (stream->queued_count >= stream->options.queue_limit && !stream->is_capturing) {
        trv_stream_run_queue(stream, false);
    }

    trv_node *node = NULL;
    TRV_TRY(trv_builder_make_node(builder, operation, output_count, &node));
    for (size_t i = 0; i < output_count; i++) {
        TRV_EXPECT(trv_type_is_static(&node->outputs[i].type),
                   "in a stream, every dimension must be a number");
    }

    trv_queued_op *op = trv_allocate(&builder->function->arena.allocator, 1,
                                     sizeof *op + output_count * sizeof(trv_handle *));
    TRV_TRY(TRV_ALLOCATED(op));
    TRV_TRY(reserve_handles(stream, output_count));
    op->node = node;
    enqueue(stream, op);

    for (size_t i = 0; i < output_count; i++) {
        out_outputs[i] = &op->results[i]->value;
    }
    return TRV_OK;
}

// A scope is the id of the last value made before it, so one that is never ended does no harm.
static size_t begin_scope(trv_builder *builder) {
    return stream_of(builder)->handle_count;
}

// A loop that never reads must end scopes or release values, so those two free what its regions and
// calls have left in the builder's scratch.
static void free_stale_scratch(trv_stream *stream) {
    if (stream->has_stale_scratch && stream->builder.open_regions == 0) {
        trv_stream_run_queue(stream, true);
    }
}

static void end_scope(trv_builder *builder, size_t scope, trv_value *kept) {
    trv_handle_list *scoped = &stream_of(builder)->scoped;
    size_t start = scoped->count;
    while (start > 0 && scoped->items[start - 1]->id > scope) {
        start--;
    }

    size_t end = scoped->count;
    scoped->count = start;
    for (size_t i = start; i < end; i++) {
        trv_handle *handle = scoped->items[i];
        if (&handle->value == kept) {
            scoped->items[scoped->count++] = handle;
        } else {
            let_go(handle);
        }
    }
    free_stale_scratch(stream_of(builder));
}

static trv_status compute(trv_builder *builder, trv_value *value, trv_tensor **out_tensor) {
    trv_stream *stream = stream_of(builder);
    TRV_EXPECT(!stream->is_capturing, "a shape cannot depend on data inside a capture");
    TRV_TRY(trv_stream_check_value(stream, value));

    trv_stream_run_queue(stream, false);
    return trv_handle_read(trv_handle_of(value), out_tensor);
}

const trv_recorder trv_stream_recorder = {record, begin_scope, end_scope, compute};

trv_value *trv_value_retain(trv_value *value) {
    if (value && value->is_handle) {
        trv_handle_of(value)->holders++;
        trv_handle_of(value)->stream->references++;
    }
    return value;
}

void trv_value_release(trv_value *value) {
    if (value && value->is_handle) {
        trv_stream *stream = trv_handle_of(value)->stream;
        let_go(trv_handle_of(value));
        if (stream->references > 1) {
            free_stale_scratch(stream);
        }
        trv_stream_release(stream);
    }
}

trv_status trv_stream_check_value(const trv_stream *stream, const trv_value *value) {
    TRV_EXPECT(value && value->function, "the value is NULL or has been dropped");
    TRV_EXPECT(value->function == stream->builder.function,
               "the value %s belongs to another builder or stream", TRV_SHOW_TYPE(&value->type));
    return TRV_OK;
}

void trv_stream_retire(const trv_queued_op *op, trv_status cause) {
    for (size_t i = 0; i < op->node->output_count; i++) {
        trv_handle *result = op->results[i];
        result->producer = NULL;
        result->error = result->tensor ? TRV_OK : trv_status_retain(cause);
        free_if_unused(result);
    }

    for (size_t i = 0; i < op->node->dependency_count; i++) {
        trv_handle *input = trv_handle_of(op->node->inputs[i]);
        input->queued_uses--;
        free_if_unused(input);
    }
}

void trv_stream_discard_queue(trv_stream *stream, trv_status cause) {
    for (; stream->first; stream->first = stream->first->next) {
        trv_stream_retire(stream->first, cause);
    }
    stream->last = NULL;
    stream->queued_count = 0;
}
