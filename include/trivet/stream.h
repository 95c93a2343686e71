// Eager tensors. The op functions, given a stream's builder, check their operands and record the
// operation. When a value is read, what has been recorded runs as a few fused blocks.
//
//     size_t scope = trv_scope_begin(g);
//     trv_value *y = trv_relu(g, trv_add(g, trv_mul(g, a, b), trv_scalar(g, TRV_F32, 1)));
//     status = trv_stream_read(stream, trv_scope_end(g, scope, y), &tensor);
//
// trv_constant brings a tensor in, and ops borrow their operands. A result belongs to the innermost
// open scope, or without one to the stream. Once nothing holds a value it is dropped: if it has not
// been computed it is never stored, and otherwise its last use may overwrite it.
//
// A stream and its values serve one thread at a time, even for retaining and releasing. Threads
// pass tensors to one another: one reads a value, and the other makes a constant of the tensor.
#ifndef TRIVET_STREAM_H
#define TRIVET_STREAM_H

#include <trivet/session.h>

TRV_BEGIN_DECLARATIONS

typedef struct trv_stream trv_stream;

// A tensor as one operation uses it. Ids count up from 1 within a stream.
typedef struct trv_operand {
    uint64_t id;
    trv_type type;
    trv_use use;
} trv_operand;

// Besides the ops, there is "init", which brings in a tensor, and "drop", which ends one's life.
typedef struct trv_recorded_op {
    const char *name;
    const trv_operand *inputs;
    size_t input_count;
    const trv_operand *outputs;
    size_t output_count;
    const struct trv_node *node; // Opaque. NULL for init and drop.
} trv_recorded_op;

typedef struct trv_stream_options {
    size_t size;

    // When so many operations wait, they run without being asked for.
    size_t queue_limit;

    // The observer. Each callback may be NULL, and must not use the stream. What they are shown is
    // valid during the call. An input is TRV_READ_ONLY when it is registered; by the time its block
    // starts, the last use of a dropped value has become TRV_READ_WRITE.
    void (*op_registered)(void *user, const trv_recorded_op *op);
    void (*block_starts)(void *user, const trv_recorded_op *ops, size_t count);
    void (*block_ran)(void *user, trv_status status);
    void (*kernel_ran)(void *user, const trv_kernel_report *report);
    void *user;
} trv_stream_options;

TRV_API void trv_stream_options_init_sized(trv_stream_options *options, size_t size);
#define trv_stream_options_init(options) \
    trv_stream_options_init_sized(options, sizeof(trv_stream_options))

TRV_API TRV_MUST_USE trv_status trv_stream_create(trv_session *session,
                                                  const trv_stream_options *options,
                                                  trv_stream **out_stream);
TRV_API trv_stream *trv_stream_retain(trv_stream *stream);

// Operations that wait when the last reference goes are not run. A retained value holds one.
TRV_API void trv_stream_release(trv_stream *stream);

// Borrows the builder to give to the op functions. As in a graph, an op with wrong operands gives
// NULL, and so do those after it until trv_builder_status or trv_stream_read has taken the error.
TRV_API trv_builder *trv_stream_builder(trv_stream *stream);

// Ending a scope ends those inside it too, and lets go of every value made since it began, except
// `kept`. That one, which may be NULL, passes to the enclosing scope and is returned. On a graph's
// builder these do nothing, so one function can serve both.
TRV_API size_t trv_scope_begin(trv_builder *builder);
TRV_API trv_value *trv_scope_end(trv_builder *builder, size_t scope, trv_value *kept);

// Holds a value beyond its scope. Release only what you have retained.
TRV_API trv_value *trv_value_retain(trv_value *value);
TRV_API void trv_value_release(trv_value *value);

// Runs what waits, and gives the value's elements in host memory, which must not be changed. If the
// value's block failed, or one that it depends on, this gives that cause. For NULL, it gives the
// builder's error.
TRV_API TRV_MUST_USE trv_status trv_stream_read(trv_stream *stream, trv_value *value,
                                                trv_tensor **out_tensor);

// Runs what waits. Gives the first failure since the last flush that no value could report: that of
// a custom op whose results nothing holds.
TRV_API TRV_MUST_USE trv_status trv_stream_flush(trv_stream *stream);

// Runs what waits, and from then on records without running.
TRV_API TRV_MUST_USE trv_status trv_capture_begin(trv_stream *stream);

// Ends the capture, whatever the outcome, and gives a module whose "main" computes `outputs` from
// `inputs`. Every other value that came from outside the capture is a constant in it. Values made
// inside have no elements, and reading one is an error.
TRV_API TRV_MUST_USE trv_status trv_capture_end(trv_stream *stream, trv_value *const *inputs,
                                                size_t input_count, trv_value *const *outputs,
                                                size_t output_count, trv_module **out_module);

// For an observer: a module of that one operation, whose ports are named by id, as in "t7".
TRV_API TRV_MUST_USE trv_status trv_recorded_op_to_module(const trv_recorded_op *op,
                                                          trv_module **out_module);

TRV_END_DECLARATIONS

#endif
