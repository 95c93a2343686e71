// One device of a PJRT client: the state of the back end, and the buffers on it.
#ifndef TRV_BACKENDS_PJRT_DEVICE_H
#define TRV_BACKENDS_PJRT_DEVICE_H

#include <pthread.h>

#include "backends/backend.h"
#include "backends/pjrt/plugin.h"

// The session holds one reference and each tensor another, so the client outlives its buffers.
typedef struct trv_pjrt {
    trv_backend base;
    trv_refcount references;
    trv_device_memory memory;
    trv_arena arena;

    const trv_pjrt_Api *api;
    trv_pjrt_client *client;
    bool owns_client;
    trv_pjrt_device *const *devices;
    size_t device_count;
    trv_pjrt_device *device;
    int device_id;

    pthread_mutex_t lock; // Guards the next.
    struct trv_pjrt_weight *weights;
} trv_pjrt;

void trv_pjrt_release(trv_pjrt *self);

static inline bool trv_pjrt_is_cpu(const trv_pjrt *self) {
    return strcmp(self->base.device.platform, "cpu") == 0;
}

// Both wait for the transfer. The type is dense and plain.
TRV_MUST_USE trv_status trv_pjrt_buffer_upload(trv_pjrt *self, const trv_type *type,
                                               const void *data, trv_pjrt_buffer **out_buffer);
TRV_MUST_USE trv_status trv_pjrt_buffer_download(trv_pjrt *self, trv_pjrt_buffer *buffer,
                                                 const trv_type *type, void *data);

// Takes NULL too.
void trv_pjrt_buffer_destroy(trv_pjrt *self, trv_pjrt_buffer *buffer);

// A tensor on the device that has no buffer yet.
TRV_MUST_USE trv_status trv_pjrt_tensor_create(trv_pjrt *self, const trv_type *type,
                                               trv_tensor **out_tensor);

// Takes over the buffer, which may be NULL, and destroys the one that the tensor had.
void trv_pjrt_tensor_set(trv_tensor *tensor, trv_pjrt_buffer *buffer);

// Borrows the buffer, and fails if a run has taken it.
TRV_MUST_USE trv_status trv_pjrt_tensor_get(const trv_tensor *tensor, trv_pjrt_buffer **out_buffer);

// After a run to which the tensor was donated: lets go of the buffer if the run has taken it.
void trv_pjrt_tensor_settle(trv_tensor *tensor);

TRV_MUST_USE trv_status trv_pjrt_tensor_read(const trv_tensor *tensor, void *data);
TRV_MUST_USE trv_status trv_pjrt_tensor_upload(trv_backend *backend, const trv_tensor *tensor,
                                               trv_tensor **out_tensor);

#endif
