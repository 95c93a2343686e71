// A stream's life, and reading from it.
#include "runtime/stream/stream.h"

#include <trivet/device.h>

#include "base/options.h"
#include "ir/shape.h"

void trv_stream_options_init_sized(trv_stream_options *options, size_t size) {
    trv_stream_options defaults = {.size = sizeof defaults, .queue_limit = 512};
    trv_options_fill(options, size, &defaults);
}

trv_status trv_stream_create(trv_session *session, const trv_stream_options *options,
                             trv_stream **out_stream) {
    TRV_REQUIRE_ARGUMENT(out_stream);
    *out_stream = NULL;
    TRV_REQUIRE_ARGUMENT(session);
    trv_stream_options chosen;
    trv_stream_options_init(&chosen);
    TRV_TRY(trv_options_copy(&chosen, options));

    trv_runtime *runtime = trv_session_runtime(session);
    trv_stream *stream = NULL;
    TRV_TRY(TRV_NEW(&runtime->allocator, stream, 1));
    stream->references = 1;
    stream->session = trv_session_retain(session);
    stream->options = chosen;
    stream->cache.by_key.allocator = stream->cache.key.allocator = &runtime->allocator;
    trv_arena_init(&stream->cache.arena, &runtime->allocator);

    trv_status status = trv_builder_init(&stream->builder, runtime);
    stream->builder.recorder = &trv_stream_recorder;
    if (status) {
        trv_stream_release(stream);
        return status;
    }

    *out_stream = stream;
    return TRV_OK;
}

static void free_values(trv_stream *stream) {
    stream->options.op_registered = NULL;
    stream->has_stale_scratch = false;
    trv_scope_end(&stream->builder, 0, NULL);
    trv_stream_discard_queue(stream, TRV_OK);

    while (stream->free_handles) {
        trv_handle *handle = stream->free_handles;
        stream->free_handles = handle->next_free;
        trv_free(trv_stream_allocator(stream), handle);
    }
    for (size_t i = 0; i < TRV_SPARE_TENSORS; i++) {
        trv_tensor_release(stream->spares[i]);
    }
}

trv_stream *trv_stream_retain(trv_stream *stream) {
    if (stream) {
        stream->references++;
    }
    return stream;
}

void trv_stream_release(trv_stream *stream) {
    if (!stream || --stream->references > 0) {
        return;
    }

    free_values(stream);
    trv_status_release(stream->unreported);
    trv_map_free(&stream->cache.by_key);
    trv_writer_free(&stream->cache.key);
    trv_arena_clear(&stream->cache.arena);
    trv_builder_destroy(&stream->builder);

    const trv_allocator *allocator = trv_stream_allocator(stream);
    trv_session *session = stream->session;
    trv_free(allocator, stream->scoped.items);
    trv_free(allocator, stream->block.inputs.items);
    trv_free(allocator, stream->block.outputs.items);
    trv_free(allocator, stream->tensors.items);
    trv_free(allocator, stream->uses.items);
    trv_free(allocator, stream);
    trv_session_release(session);
}

trv_builder *trv_stream_builder(trv_stream *stream) {
    return stream ? &stream->builder : NULL;
}

trv_status trv_handle_read(const trv_handle *handle, trv_tensor **out_tensor) {
    TRV_TRY(trv_status_retain(handle->error));
    return trv_tensor_to_host(handle->tensor, out_tensor);
}

trv_status trv_stream_read(trv_stream *stream, trv_value *value, trv_tensor **out_tensor) {
    TRV_REQUIRE_ARGUMENT(out_tensor);
    *out_tensor = NULL;
    TRV_REQUIRE_ARGUMENT(stream);
    TRV_EXPECT(!stream->is_capturing,
               "a value cannot be read inside a capture, where nothing runs");
    if (!value) {
        TRV_TRY(trv_builder_status(&stream->builder));
    }
    TRV_TRY(trv_stream_check_value(stream, value));

    trv_stream_run_queue(stream, true);
    return trv_handle_read(trv_handle_of(value), out_tensor);
}

trv_status trv_stream_flush(trv_stream *stream) {
    TRV_REQUIRE_ARGUMENT(stream);
    TRV_EXPECT(!stream->is_capturing,
               "a stream cannot be flushed inside a capture, where nothing runs");
    trv_stream_run_queue(stream, true);

    trv_status status = stream->unreported;
    stream->unreported = TRV_OK;
    return status;
}
