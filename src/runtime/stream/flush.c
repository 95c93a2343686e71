// Cuts the queue into blocks, and runs them.
//
// An op with an effect is a block of its own, in its turn. Between two of those, ops that are
// joined by a result form a block. So a failure reaches only what had a part in it or depends on
// it.
#include "base/arithmetic.h"
#include "runtime/collectives/bind.h"
#include "runtime/stream/stream.h"

enum {
    SMALLEST_SPARE = 64 << 10
};

void trv_stream_offer_spare(trv_stream *stream, trv_tensor *tensor) {
    bool is_worth_keeping = tensor && tensor->size >= SMALLEST_SPARE && trv_tensor_data(tensor);
    for (size_t i = 0; is_worth_keeping && i < TRV_SPARE_TENSORS; i++) {
        if (stream->spares[i] == tensor) {
            break;
        }
        if (!stream->spares[i]) {
            stream->spares[i] = tensor;
            stream->spare_ages[i] = stream->flush_count;
            return;
        }
    }
    trv_tensor_release(tensor);
}

static trv_tensor *take_spare(trv_stream *stream, const trv_type *type) {
    for (size_t i = 0; i < TRV_SPARE_TENSORS; i++) {
        trv_tensor *spare = stream->spares[i];
        if (spare && trv_type_equal(&spare->type, type) && trv_tensor_is_exclusive(spare)) {
            stream->spares[i] = NULL;
            return spare;
        }
    }
    return NULL;
}

static void release_old_spares(trv_stream *stream) {
    for (size_t i = 0; i < TRV_SPARE_TENSORS; i++) {
        if (stream->spares[i] && stream->spare_ages[i] < stream->flush_count) {
            trv_tensor_release(stream->spares[i]);
            stream->spares[i] = NULL;
        }
    }
}

static void number_value(trv_stream *stream, trv_handle *handle) {
    handle->block_number = stream->block_count;
    handle->block_uses = 0;
    handle->value.id = stream->block.value_count++;
}

static bool is_needed_later(const trv_handle *handle) {
    return handle->holders > 0 || handle->queued_uses > handle->block_uses;
}

// Numbers the block's values, and lists those that come in and those that must come out.
static trv_status survey_block(trv_stream *stream, trv_queued_op *first) {
    const trv_allocator *allocator = trv_stream_allocator(stream);
    trv_stream_block *block = &stream->block;
    block->first = first;
    block->value_count = block->inputs.count = block->outputs.count = 0;
    stream->block_count++;

    for (const trv_queued_op *op = first; op; op = op->next_in_block) {
        for (size_t i = 0; i < op->node->dependency_count; i++) {
            trv_handle *input = trv_handle_of(op->node->inputs[i]);
            if (input->block_number != stream->block_count) {
                number_value(stream, input);
                TRV_TRY(TRV_ARRAY_PUSH(allocator, &block->inputs, input));
            }
            input->block_uses++;
        }
        for (size_t i = 0; i < op->node->output_count; i++) {
            number_value(stream, op->results[i]);
        }
    }

    for (const trv_queued_op *op = first; op; op = op->next_in_block) {
        for (size_t i = 0; i < op->node->output_count; i++) {
            if (is_needed_later(op->results[i])) {
                TRV_TRY(TRV_ARRAY_PUSH(allocator, &block->outputs, op->results[i]));
            }
        }
    }
    return TRV_OK;
}

// A spare is bound only where no donated input could be reused instead.
static trv_status gather_arguments(trv_stream *stream) {
    const trv_stream_block *block = &stream->block;
    size_t input_count = block->inputs.count;
    TRV_TRY(TRV_ARRAY_RESERVE(trv_stream_allocator(stream), &stream->tensors,
                              input_count + block->outputs.count + 1));
    TRV_TRY(TRV_ARRAY_RESERVE(trv_stream_allocator(stream), &stream->uses, input_count));

    size_t largest_donated = 0;
    for (size_t i = 0; i < input_count; i++) {
        trv_handle *input = block->inputs.items[i];
        bool is_donated = !is_needed_later(input) && input->value.type.rank > 0 &&
                          trv_tensor_data(input->tensor) && trv_tensor_is_exclusive(input->tensor);
        stream->tensors.items[i] = input->tensor;
        stream->uses.items[i] = is_donated ? TRV_READ_WRITE : TRV_READ_ONLY;
        largest_donated = TRV_MAX(largest_donated, is_donated ? input->tensor->size : 0);
        input->is_new = false;
    }

    for (size_t i = 0; i < block->outputs.count; i++) {
        const trv_type *type = &block->outputs.items[i]->value.type;
        stream->tensors.items[input_count + i] =
            trv_type_bytes(type) > largest_donated ? take_spare(stream, type) : NULL;
    }
    return TRV_OK;
}

static trv_status execute_block(trv_stream *stream) {
    const trv_stream_block *block = &stream->block;
    trv_executable *executable = NULL;
    TRV_TRY(trv_block_cache_get(stream, block, &executable));
    TRV_TRY(gather_arguments(stream));

    trv_tensor **outputs = stream->tensors.items + block->inputs.count;
    trv_run_options options = {.size = sizeof options,
                               .uses = stream->uses.items,
                               .kernel_ran = stream->options.kernel_ran,
                               .user = stream->options.user};
    trv_status status = trv_executable_run(executable, stream->tensors.items, block->inputs.count,
                                           outputs, block->outputs.count, &options);

    for (size_t i = 0; i < block->outputs.count; i++) {
        if (status) {
            trv_tensor_release(outputs[i]);
        } else {
            block->outputs.items[i]->tensor = outputs[i];
        }
    }

    // A donated tensor that lives on as a result must not be held as a spare too.
    for (size_t i = 0; i < block->inputs.count; i++) {
        trv_handle *input = block->inputs.items[i];
        if (options.uses[i] == TRV_READ_WRITE && !trv_tensor_is_exclusive(input->tensor)) {
            trv_tensor_release(input->tensor);
            input->tensor = NULL;
        }
    }
    return status;
}

static trv_status try_block(trv_stream *stream, trv_queued_op *first) {
    TRV_TRY(survey_block(stream, first));
    if (stream->block.outputs.count == 0 && !first->node->has_effect) {
        return TRV_OK;
    }

    TRV_TRY(trv_observe_block(stream, &stream->block));
    trv_status status = execute_block(stream);
    if (stream->options.block_ran) {
        stream->options.block_ran(stream->options.user, status);
    }
    return status;
}

static void keep_for_flush(trv_stream *stream, trv_status cause) {
    if (!stream->unreported) {
        stream->unreported = trv_status_retain(cause);
    }
}

// The other ranks would take the stream's next collective for the one that it has not run.
static void tell_ranks(const trv_stream *stream, const trv_node *node, trv_status cause) {
    if (cause && trv_node_has_collectives(node)) {
        trv_status_release(trv_communicator_agree(trv_session_communicator(stream->session),
                                                  "a failed op", trv_status_retain(cause)));
    }
}

static void run_block(trv_stream *stream, trv_queued_op *first) {
    trv_status status = try_block(stream, first);
    tell_ranks(stream, first->node, status);
    if (first->node->has_effect && stream->block.outputs.count == 0) {
        keep_for_flush(stream, status);
    }

    for (const trv_queued_op *op = first; op; op = op->next_in_block) {
        trv_stream_retire(op, status);
    }
    trv_status_release(status);
}

static trv_queued_op *find_leader(trv_queued_op *op) {
    while (op->leader != op) {
        op = op->leader = op->leader->leader;
    }
    return op;
}

// A failure that ends here, with no value left to tell of it or of a lost effect, goes to the
// flush.
static void skip(const trv_queued_op *op, const trv_handle *failed) {
    bool is_passed_on = false;
    for (size_t i = 0; i < op->node->output_count; i++) {
        is_passed_on |= op->results[i]->holders > 0 || op->results[i]->queued_uses > 0;
    }
    if (!is_passed_on && (op->node->has_effect || failed->holders == 0)) {
        keep_for_flush(failed->stream, failed->error);
    }

    trv_status cause = trv_status_retain(failed->error);
    tell_ranks(failed->stream, op->node, cause);
    trv_stream_retire(op, cause);
    trv_status_release(cause);
}

// Puts the op in one block with its operands' producers or, if an operand has failed, skips it.
static void join_producers(trv_queued_op *op) {
    for (size_t i = 0; i < op->node->dependency_count; i++) {
        const trv_handle *input = trv_handle_of(op->node->inputs[i]);
        if (input->error) {
            skip(op, input);
            return;
        }
    }

    op->leader = op;
    for (size_t i = 0; i < op->node->dependency_count; i++) {
        trv_queued_op *producer = trv_handle_of(op->node->inputs[i])->producer;
        if (producer) {
            trv_queued_op *a = find_leader(producer);
            trv_queued_op *b = find_leader(op);
            a->leader = b->leader = a->node->index < b->node->index ? a : b;
        }
    }
}

// Runs the ops from `first` up to `end`.
static void run_stretch(trv_stream *stream, trv_queued_op *first, const trv_queued_op *end) {
    size_t index = 0;
    for (trv_queued_op *op = first; op != end; op = op->next) {
        op->node->index = index++;
        join_producers(op);
    }

    for (trv_queued_op *op = first; op != end; op = op->next) {
        trv_queued_op *leader = op->leader ? find_leader(op) : NULL;
        if (leader && leader != op) {
            leader->last_in_block->next_in_block = op;
        }
        if (leader) {
            leader->last_in_block = op;
        }
    }

    for (trv_queued_op *op = first; op != end; op = op->next) {
        if (op->leader == op) {
            run_block(stream, op);
        }
    }
}

void trv_stream_run_queue(trv_stream *stream, bool is_idle) {
    stream->has_stale_scratch = false;
    stream->flush_count += stream->first != NULL;
    while (stream->first) {
        trv_queued_op *end = stream->first->next;
        while (end && !end->node->has_effect && !stream->first->node->has_effect) {
            end = end->next;
        }
        run_stretch(stream, stream->first, end);
        stream->first = end;
    }

    stream->last = NULL;
    stream->queued_count = 0;
    release_old_spares(stream);
    trv_builder_forget_nodes(&stream->builder, is_idle);
    stream->has_stale_scratch = !is_idle && stream->builder.scratch.size > 0;
}
