// The inside of a tensor.
#ifndef TRV_TENSOR_TENSOR_H
#define TRV_TENSOR_TENSOR_H

#include <trivet/event.h>
#include <trivet/tensor.h>

#include "base/arena.h"
#include "base/file.h"
#include "base/runtime.h"
#include "base/writer.h"
#include "tensor/type.h"

// The memory of one session's device. Its back end knows what a tensor's `owner` is.
typedef struct trv_device_memory {
    trv_status (*read)(const trv_tensor *tensor, void *data);
} trv_device_memory;

struct trv_tensor {
    trv_refcount references;
    trv_runtime *runtime;
    trv_type type;

    // The elements if the storage is dense. Otherwise, what that storage defines.
    void *data;
    size_t size;
    bool is_read_only;

    // What keeps `data` valid. A tensor that owns its elements holds them behind this struct.
    void (*release)(void *owner);
    void *owner;

    // NULL on the host. On a device, `data` is NULL.
    const trv_device_memory *memory;

    // The asynchronous run that makes the tensor, or NULL. Until that has ended well, the tensor is
    // a promise: `data`, `release` and `owner` must not be read.
    trv_event *event;
};

TRV_MUST_USE trv_status trv_tensor_promise(trv_runtime *runtime, const trv_type *type,
                                           const trv_device_memory *memory, trv_event *event,
                                           trv_tensor **out_tensor);

// Gives a promise the elements of `result`, which afterwards is only good for releasing.
void trv_tensor_fulfill(trv_tensor *promise, trv_tensor *result);

static inline trv_status trv_tensor_wait(const trv_tensor *tensor) {
    return tensor->event ? trv_event_wait(tensor->event) : TRV_OK;
}

// For public functions that read a caller's tensor: waits for it, and refuses one on a device.
TRV_MUST_USE trv_status trv_tensor_require_host(const trv_tensor *tensor);

// A dense tensor whose elements are aligned to TRV_ALIGNMENT and not initialized.
TRV_MUST_USE trv_status trv_tensor_allocate(trv_runtime *runtime, const trv_type *type,
                                            trv_tensor **out_tensor);

// As trv_tensor_borrow, for any storage and with no checks.
TRV_MUST_USE trv_status trv_tensor_wrap(trv_runtime *runtime, const trv_type *type, void *data,
                                        size_t size, void (*release)(void *owner), void *owner,
                                        trv_tensor **out_tensor);

// A read-only tensor at `offset` in a file, checked to lie inside it. Elements that are not aligned
// there are copied.
TRV_MUST_USE trv_status trv_tensor_from_file(trv_runtime *runtime, const trv_type *type,
                                             trv_file *file, uint64_t offset,
                                             trv_tensor **out_tensor);

// A dense tensor that shares the memory of `source`, from `offset` bytes on.
TRV_MUST_USE trv_status trv_tensor_alias(trv_tensor *source, const trv_type *type, size_t offset,
                                         trv_tensor **out_tensor);

// If the tensor lies in a mapped file, lets these bytes of it leave memory until they are next
// read.
void trv_tensor_evict(const trv_tensor *tensor, size_t offset, size_t size);

// How public functions give text or bytes: as a tensor of u8. Frees the writer.
TRV_MUST_USE trv_status trv_tensor_from_writer(trv_runtime *runtime, trv_writer *writer,
                                               trv_tensor **out_tensor);

// Whether the caller's reference is the only way to the tensor's memory, so that it may be reused.
bool trv_tensor_is_exclusive(trv_tensor *tensor);

// Whether two dense tensors share any memory.
static inline bool trv_tensors_overlap(const trv_tensor *a, const trv_tensor *b) {
    if (a->memory || b->memory) {
        return a == b;
    }

    uintptr_t distance = (uintptr_t)a->data - (uintptr_t)b->data;
    bool are_blocks = a->type.storage != TRV_SPARSE && b->type.storage != TRV_SPARSE;
    return are_blocks && a->size > 0 && b->size > 0 && (distance < b->size || -distance < a->size);
}

// Hands the caller's reference to the arena, as trv_arena_adopt does.
TRV_MUST_USE trv_status trv_tensor_give(trv_tensor *tensor, trv_arena *arena);

// Keeps a reference to the tensor until the arena is cleared.
TRV_MUST_USE trv_status trv_tensor_keep(trv_tensor *tensor, trv_arena *arena);

#endif
