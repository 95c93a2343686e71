#include "tensor/tensor.h"

#include "base/arithmetic.h"

// The scales in a quantized block are 16-bit floats.
static size_t alignment_of(trv_dtype dtype) {
    return trv_dtype_is(dtype, TRV_KIND_PLAIN) ? trv_dtype_size(dtype) : sizeof(uint16_t);
}

static trv_status check_dense(const trv_type *type) {
    TRV_TRY(trv_type_check(type));
    TRV_REQUIRE(type->storage == TRV_DENSE && trv_type_is_static(type), TRV_INVALID_ARGUMENT,
                "expected a dense type without symbols, found %s", TRV_SHOW_TYPE(type));
    return TRV_OK;
}

static trv_status check_memory(const trv_type *type, const void *data, size_t size) {
    TRV_TRY(check_dense(type));
    TRV_REQUIRE(size == trv_type_bytes(type), TRV_INVALID_ARGUMENT,
                "%s takes %zu bytes, but %zu were given", TRV_SHOW_TYPE(type), trv_type_bytes(type),
                size);
    TRV_REQUIRE(data || size == 0, TRV_INVALID_ARGUMENT, "the data of %s is NULL",
                TRV_SHOW_TYPE(type));
    return TRV_OK;
}

trv_status trv_tensor_allocate(trv_runtime *runtime, const trv_type *type,
                               trv_tensor **out_tensor) {
    *out_tensor = NULL;
    TRV_TRY(check_dense(type));

    size_t header = trv_round_up(sizeof(trv_tensor), TRV_ALIGNMENT);
    size_t size = trv_type_bytes(type);
    trv_tensor *tensor = trv_allocate_aligned(&runtime->allocator, 1, header + size);
    TRV_REQUIRE(tensor, TRV_OUT_OF_MEMORY, "out of memory for the %zu bytes of %s", size,
                TRV_SHOW_TYPE(type));

    *tensor = (trv_tensor){.runtime = trv_runtime_retain(runtime),
                           .type = *type,
                           .data = (char *)tensor + header,
                           .size = size};
    *out_tensor = tensor;
    return TRV_OK;
}

trv_status trv_tensor_wrap(trv_runtime *runtime, const trv_type *type, void *data, size_t size,
                           void (*release)(void *owner), void *owner, trv_tensor **out_tensor) {
    TRV_TRY(TRV_NEW(&runtime->allocator, *out_tensor, 1));
    **out_tensor = (trv_tensor){.runtime = trv_runtime_retain(runtime),
                                .type = *type,
                                .data = data ? data : *out_tensor,
                                .size = size,
                                .release = release,
                                .owner = owner};
    return TRV_OK;
}

trv_status trv_tensor_create(trv_runtime *runtime, trv_type type, const void *data, size_t size,
                             trv_tensor **out_tensor) {
    TRV_REQUIRE_ARGUMENT(out_tensor);
    *out_tensor = NULL;
    TRV_REQUIRE_ARGUMENT(runtime);
    if (data || size > 0) {
        TRV_TRY(check_memory(&type, data, size));
    }

    TRV_TRY(trv_tensor_allocate(runtime, &type, out_tensor));
    if (data) {
        memcpy((*out_tensor)->data, data, size);
    } else {
        memset((*out_tensor)->data, 0, (*out_tensor)->size);
    }
    return TRV_OK;
}

trv_status trv_tensor_borrow(trv_runtime *runtime, trv_type type, void *data, size_t size,
                             void (*release)(void *owner), void *owner, trv_tensor **out_tensor) {
    TRV_REQUIRE_ARGUMENT(out_tensor);
    *out_tensor = NULL;
    TRV_REQUIRE_ARGUMENT(runtime);
    TRV_TRY(check_memory(&type, data, size));
    TRV_REQUIRE((uintptr_t)data % alignment_of(type.dtype) == 0, TRV_INVALID_ARGUMENT,
                "the data of %s must be aligned to %zu bytes", TRV_SHOW_TYPE(&type),
                alignment_of(type.dtype));
    return trv_tensor_wrap(runtime, &type, data, size, release, owner, out_tensor);
}

trv_status trv_tensor_from_file(trv_runtime *runtime, const trv_type *type, trv_file *file,
                                uint64_t offset, trv_tensor **out_tensor) {
    *out_tensor = NULL;
    TRV_TRY(check_dense(type));
    size_t size = trv_type_bytes(type);
    TRV_REQUIRE(offset <= file->bytes.size && size <= file->bytes.size - offset, TRV_INVALID_DATA,
                "the file is cut off: it has %zu bytes, and %s needs %zu from byte %llu",
                file->bytes.size, TRV_SHOW_TYPE(type), size, (unsigned long long)offset);

    char *data = (char *)file->bytes.data + offset;
    if ((uintptr_t)data % alignment_of(type->dtype) != 0) {
        TRV_TRY(trv_tensor_create(runtime, *type, data, size, out_tensor));
        trv_file_evict(file, data, size);
        return TRV_OK;
    }

    TRV_TRY(trv_tensor_wrap(runtime, type, data, size, trv_file_release, file, out_tensor));
    trv_file_retain(file);
    (*out_tensor)->is_read_only = true;
    return TRV_OK;
}

trv_status trv_tensor_from_writer(trv_runtime *runtime, trv_writer *writer,
                                  trv_tensor **out_tensor) {
    trv_string bytes = trv_writer_string(writer);
    trv_status status = trv_writer_status(writer);
    if (!status) {
        status = trv_tensor_create(runtime, TRV_TYPE(TRV_U8, (int64_t)bytes.size), bytes.data,
                                   bytes.size, out_tensor);
    }
    trv_writer_free(writer);
    return status;
}

static void release_tensor(void *tensor) {
    trv_tensor_release(tensor);
}

// The tensor whose memory an alias shares. Aliases always point to it, and never form chains.
static trv_tensor *origin_of(const trv_tensor *tensor) {
    return tensor->release == release_tensor ? tensor->owner : (trv_tensor *)tensor;
}

trv_status trv_tensor_alias(trv_tensor *source, const trv_type *type, size_t offset,
                            trv_tensor **out_tensor) {
    TRV_TRY(trv_tensor_wrap(source->runtime, type, (char *)source->data + offset,
                            trv_type_bytes(type), release_tensor, origin_of(source), out_tensor));
    trv_tensor_retain(origin_of(source));
    (*out_tensor)->is_read_only = source->is_read_only;
    return TRV_OK;
}

trv_status trv_tensor_promise(trv_runtime *runtime, const trv_type *type,
                              const trv_device_memory *memory, trv_event *event,
                              trv_tensor **out_tensor) {
    TRV_TRY(TRV_NEW(&runtime->allocator, *out_tensor, 1));
    **out_tensor = (trv_tensor){.runtime = trv_runtime_retain(runtime),
                                .type = *type,
                                .size = type->storage == TRV_DENSE ? trv_type_bytes(type) : 0,
                                .memory = memory,
                                .event = trv_event_retain(event)};
    return TRV_OK;
}

void trv_tensor_fulfill(trv_tensor *promise, trv_tensor *result) {
    if (result->memory) {
        promise->release = result->release;
        promise->owner = result->owner;
        result->release = NULL;
        return;
    }

    promise->data = result->data;
    promise->release = release_tensor;
    promise->owner = trv_tensor_retain(origin_of(result));
    if (result->type.storage != TRV_DENSE) {
        promise->size = result->size;
    }
}

void trv_tensor_evict(const trv_tensor *tensor, size_t offset, size_t size) {
    const trv_tensor *origin = origin_of(tensor);
    if (origin->release == trv_file_release) {
        trv_file_evict(origin->owner, (const char *)tensor->data + offset, size);
    }
}

bool trv_tensor_is_exclusive(trv_tensor *tensor) {
    trv_tensor *origin = origin_of(tensor);
    bool holds_elements =
        origin->data == (char *)origin + trv_round_up(sizeof *origin, TRV_ALIGNMENT);
    return holds_elements && trv_refcount_is_unique(&tensor->references) &&
           trv_refcount_is_unique(&origin->references);
}

trv_status trv_tensor_give(trv_tensor *tensor, trv_arena *arena) {
    return trv_arena_adopt(arena, release_tensor, tensor);
}

trv_status trv_tensor_keep(trv_tensor *tensor, trv_arena *arena) {
    return trv_tensor_give(trv_tensor_retain(tensor), arena);
}

trv_tensor *trv_tensor_retain(trv_tensor *tensor) {
    if (tensor) {
        trv_refcount_retain(&tensor->references);
    }
    return tensor;
}

void trv_tensor_release(trv_tensor *tensor) {
    if (!tensor || !trv_refcount_release(&tensor->references)) {
        return;
    }

    if (tensor->release) {
        tensor->release(tensor->owner);
    }
    trv_event_release(tensor->event);
    trv_runtime_free_handle(tensor->runtime, tensor);
}

const trv_type *trv_tensor_type(const trv_tensor *tensor) {
    return &tensor->type;
}

size_t trv_tensor_size(const trv_tensor *tensor) {
    if (tensor->type.storage != TRV_DENSE) {
        trv_status_release(trv_tensor_wait(tensor));
    }
    return tensor->size;
}

void *trv_tensor_data(const trv_tensor *tensor) {
    trv_status status = trv_tensor_wait(tensor);
    void *data = !status && tensor->type.storage == TRV_DENSE ? tensor->data : NULL;
    trv_status_release(status);
    return data;
}

trv_status trv_tensor_require_host(const trv_tensor *tensor) {
    TRV_REQUIRE(!tensor->memory, TRV_INVALID_ARGUMENT,
                "expected a host tensor, found %s on a device: see trv_tensor_to_host",
                TRV_SHOW_TYPE(&tensor->type));
    return trv_tensor_wait(tensor);
}

trv_status trv_tensor_read(const trv_tensor *tensor, void *data, size_t size) {
    TRV_REQUIRE_ARGUMENT(tensor);
    TRV_TRY(check_memory(&tensor->type, data, size));
    TRV_TRY(trv_tensor_wait(tensor));
    if (tensor->memory) {
        return tensor->memory->read(tensor, data);
    }

    if (size > 0) {
        memmove(data, tensor->data, size);
    }
    return TRV_OK;
}

trv_status trv_tensor_to_host(trv_tensor *tensor, trv_tensor **out_tensor) {
    TRV_REQUIRE_ARGUMENT(out_tensor);
    *out_tensor = NULL;
    TRV_REQUIRE_ARGUMENT(tensor);
    TRV_TRY(trv_tensor_wait(tensor));
    if (!tensor->memory) {
        *out_tensor = trv_tensor_retain(tensor);
        return TRV_OK;
    }

    trv_tensor *copy = NULL;
    TRV_TRY(trv_tensor_allocate(tensor->runtime, &tensor->type, &copy));
    trv_status status = tensor->memory->read(tensor, copy->data);
    if (status) {
        trv_tensor_release(copy);
        return status;
    }

    *out_tensor = copy;
    return TRV_OK;
}
