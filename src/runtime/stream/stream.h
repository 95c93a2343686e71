// The inside of a stream.
//
//     op function -> record.c -> queue -> flush.c -> blocks -> block_cache.c -> executable
//                                     +-> capture.c -> module
#ifndef TRV_RUNTIME_STREAM_STREAM_H
#define TRV_RUNTIME_STREAM_STREAM_H

#include "ir/rewriter.h"

// A value of a stream. It waits for its producer, or has a tensor, or has the cause of having none.
// It is freed when nothing holds it and no waiting operation names it.
typedef struct trv_handle {
    trv_value value; // Its id is its number in the block that is being run.
    trv_stream *stream;
    uint64_t id;
    size_t holders; // A scope, and each retain.
    size_t queued_uses;

    struct trv_queued_op *producer;
    trv_tensor *tensor;
    trv_status error;

    uint64_t block_number; // Of the last block that named it, and its uses there.
    size_t block_uses;
    bool is_new; // Brought in, and not yet seen by any block.
    struct trv_handle *next_free;
} trv_handle;

typedef struct trv_queued_op {
    trv_node *node; // Its inputs are handles. Its outputs only carry types.
    struct trv_queued_op *next;

    // While the queue is cut into blocks: an earlier op of the same block, or this one if it is the
    // first; and the block's list.
    struct trv_queued_op *leader;
    struct trv_queued_op *next_in_block;
    struct trv_queued_op *last_in_block;

    trv_handle *results[];
} trv_queued_op;

typedef TRV_ARRAY(trv_handle *) trv_handle_list;

// Operations that run as one executable.
typedef struct trv_stream_block {
    trv_queued_op *first;
    size_t value_count;
    trv_handle_list inputs;
    trv_handle_list outputs;
} trv_stream_block;

typedef struct trv_block_cache {
    trv_arena arena;
    trv_map by_key;
    trv_writer key;
    size_t compile_count;
} trv_block_cache;

#define TRV_SPARE_TENSORS 8

struct trv_stream {
    trv_builder builder; // First, so that the one leads to the other.
    size_t references;
    trv_session *session;
    trv_stream_options options;
    uint64_t handle_count;
    uint64_t block_count;
    bool is_capturing;
    bool has_stale_scratch; // The queue last ran inside an op function, so the scratch was kept.
    trv_status unreported;

    trv_queued_op *first;
    trv_queued_op *last;
    size_t queued_count;

    trv_handle_list scoped; // What the scopes hold, the outermost's first.
    trv_handle *free_handles;

    // Large tensors of dropped values, kept until the end of the next flush to be bound as outputs:
    // fresh memory costs a page fault every few kilobytes.
    trv_tensor *spares[TRV_SPARE_TENSORS];
    uint64_t spare_ages[TRV_SPARE_TENSORS];
    uint64_t flush_count;

    // Kept from block to block for their memory.
    trv_stream_block block;
    TRV_ARRAY(trv_tensor *) tensors;
    TRV_ARRAY(trv_use) uses;

    trv_block_cache cache;
};

static inline trv_handle *trv_handle_of(const trv_value *value) {
    return (trv_handle *)value;
}

static inline const trv_allocator *trv_stream_allocator(const trv_stream *stream) {
    return &stream->builder.runtime->allocator;
}

// stream.c. The elements of a value that does not wait, in host memory.
TRV_MUST_USE trv_status trv_handle_read(const trv_handle *handle, trv_tensor **out_tensor);

// record.c
extern const trv_recorder trv_stream_recorder;
TRV_MUST_USE trv_status trv_stream_check_value(const trv_stream *stream, const trv_value *value);

// Takes an operation off the books. Results that have no tensor get `cause`, which is borrowed.
void trv_stream_retire(const trv_queued_op *op, trv_status cause);

// Retires every waiting operation without running it.
void trv_stream_discard_queue(trv_stream *stream, trv_status cause);

// flush.c. `is_idle` says that no op function is under way.
void trv_stream_run_queue(trv_stream *stream, bool is_idle);
void trv_stream_offer_spare(trv_stream *stream, trv_tensor *tensor);

// block_cache.c. The executable is borrowed until the next call.
TRV_MUST_USE trv_status trv_block_cache_get(trv_stream *stream, const trv_stream_block *block,
                                            trv_executable **out_executable);

// observer.c
void trv_observe_op(trv_stream *stream, const trv_queued_op *op);
void trv_observe_init_or_drop(trv_stream *stream, const trv_handle *handle);
TRV_MUST_USE trv_status trv_observe_block(trv_stream *stream, const trv_stream_block *block);

#endif
