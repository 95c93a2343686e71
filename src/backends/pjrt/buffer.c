// Transfers, and tensors that lie on the device.
#include "backends/pjrt/device.h"

// The owner of a tensor's elements.
typedef struct holder {
    trv_pjrt *pjrt;
    trv_pjrt_buffer *buffer; // NULL once a run has taken it.
} holder;

static const int element_types[TRV_PLAIN_DTYPE_COUNT] = {
    [TRV_BOOL] = TRV_PJRT_Buffer_Type_PRED, [TRV_I8] = TRV_PJRT_Buffer_Type_S8,
    [TRV_I16] = TRV_PJRT_Buffer_Type_S16,   [TRV_I32] = TRV_PJRT_Buffer_Type_S32,
    [TRV_I64] = TRV_PJRT_Buffer_Type_S64,   [TRV_U8] = TRV_PJRT_Buffer_Type_U8,
    [TRV_U16] = TRV_PJRT_Buffer_Type_U16,   [TRV_U32] = TRV_PJRT_Buffer_Type_U32,
    [TRV_U64] = TRV_PJRT_Buffer_Type_U64,   [TRV_F16] = TRV_PJRT_Buffer_Type_F16,
    [TRV_BF16] = TRV_PJRT_Buffer_Type_BF16, [TRV_F32] = TRV_PJRT_Buffer_Type_F32,
    [TRV_F64] = TRV_PJRT_Buffer_Type_F64,
};

trv_status trv_pjrt_buffer_upload(trv_pjrt *self, const trv_type *type, const void *data,
                                  trv_pjrt_buffer **out_buffer) {
    *out_buffer = NULL;
    trv_pjrt_Client_BufferFromHostBuffer_Args upload = TRV_PJRT_NEW(
        Client_BufferFromHostBuffer_Args, .client = self->client, .data = data,
        .type = element_types[type->dtype], .dims = type->dims, .num_dims = type->rank,
        .host_buffer_semantics = TRV_PJRT_HostBufferSemantics_kImmutableUntilTransferCompletes,
        .device = self->device);
    TRV_TRY(trv_pjrt_call(self->api, TRV_PJRT_Client_BufferFromHostBuffer, &upload));

    trv_status status = trv_pjrt_await(self->api, upload.done_with_host_buffer);
    if (status) {
        trv_pjrt_buffer_destroy(self, upload.buffer);
        return status;
    }
    *out_buffer = upload.buffer;
    return TRV_OK;
}

// A device may keep a buffer in any layout, so the row-major one is asked for.
trv_status trv_pjrt_buffer_download(trv_pjrt *self, trv_pjrt_buffer *buffer, const trv_type *type,
                                    void *data) {
    if (trv_type_bytes(type) == 0) {
        return TRV_OK;
    }

    int64_t minor_to_major[TRV_MAX_RANK] = {0};
    for (int i = 0; i < type->rank; i++) {
        minor_to_major[i] = type->rank - 1 - i;
    }
    trv_pjrt_Buffer_MemoryLayout layout =
        TRV_PJRT_NEW(Buffer_MemoryLayout, .type = TRV_PJRT_Buffer_MemoryLayout_Type_Tiled);
    layout.tiled = TRV_PJRT_NEW(Buffer_MemoryLayout_Tiled, .minor_to_major = minor_to_major,
                                .minor_to_major_size = type->rank);

    trv_pjrt_Buffer_ToHostBuffer_Args download =
        TRV_PJRT_NEW(Buffer_ToHostBuffer_Args, .src = buffer, .host_layout = &layout, .dst = data,
                     .dst_size = trv_type_bytes(type));
    TRV_TRY(trv_pjrt_call(self->api, TRV_PJRT_Buffer_ToHostBuffer, &download));
    return trv_pjrt_await(self->api, download.event);
}

void trv_pjrt_buffer_destroy(trv_pjrt *self, trv_pjrt_buffer *buffer) {
    if (buffer) {
        TRV_PJRT_DESTROY(self->api, Buffer, .buffer = buffer);
    }
}

static void release_holder(void *owner) {
    holder *held = owner;
    trv_pjrt *self = held->pjrt;
    trv_pjrt_buffer_destroy(self, held->buffer);
    trv_free(&self->base.runtime->allocator, held);
    trv_pjrt_release(self);
}

trv_status trv_pjrt_tensor_create(trv_pjrt *self, const trv_type *type, trv_tensor **out_tensor) {
    trv_runtime *runtime = self->base.runtime;
    holder *held = NULL;
    TRV_TRY(TRV_NEW(&runtime->allocator, held, 1));
    held->pjrt = self;
    trv_refcount_retain(&self->references);

    trv_status status = trv_tensor_wrap(runtime, type, NULL, trv_type_bytes(type), release_holder,
                                        held, out_tensor);
    if (status) {
        release_holder(held);
        return status;
    }

    (*out_tensor)->data = NULL;
    (*out_tensor)->memory = &self->memory;
    return TRV_OK;
}

void trv_pjrt_tensor_set(trv_tensor *tensor, trv_pjrt_buffer *buffer) {
    holder *held = tensor->owner;
    trv_pjrt_buffer_destroy(held->pjrt, held->buffer);
    held->buffer = buffer;
}

trv_status trv_pjrt_tensor_get(const trv_tensor *tensor, trv_pjrt_buffer **out_buffer) {
    *out_buffer = ((const holder *)tensor->owner)->buffer;
    TRV_REQUIRE(*out_buffer, TRV_INVALID_ARGUMENT,
                "the tensor of %s was donated to a run, and holds nothing any more",
                TRV_SHOW_TYPE(&tensor->type));
    return TRV_OK;
}

void trv_pjrt_tensor_settle(trv_tensor *tensor) {
    const holder *held = tensor->owner;
    trv_pjrt_Buffer_IsDeleted_Args ask =
        TRV_PJRT_NEW(Buffer_IsDeleted_Args, .buffer = held->buffer);
    trv_status status = trv_pjrt_call(held->pjrt->api, TRV_PJRT_Buffer_IsDeleted, &ask);
    if (status || ask.is_deleted) {
        trv_pjrt_tensor_set(tensor, NULL);
    }
    trv_status_release(status);
}

trv_status trv_pjrt_tensor_read(const trv_tensor *tensor, void *data) {
    trv_pjrt_buffer *buffer = NULL;
    TRV_TRY(trv_pjrt_tensor_get(tensor, &buffer));
    return trv_pjrt_buffer_download(((const holder *)tensor->owner)->pjrt, buffer, &tensor->type,
                                    data);
}

trv_status trv_pjrt_tensor_upload(trv_backend *backend, const trv_tensor *tensor,
                                  trv_tensor **out_tensor) {
    trv_pjrt *self = (trv_pjrt *)backend;
    TRV_REQUIRE(trv_dtype_is(tensor->type.dtype, TRV_KIND_PLAIN), TRV_UNSUPPORTED,
                "a device holds no quantized tensors, such as %s", TRV_SHOW_TYPE(&tensor->type));

    trv_pjrt_buffer *buffer = NULL;
    TRV_TRY(trv_pjrt_buffer_upload(self, &tensor->type, tensor->data, &buffer));
    trv_status status = trv_pjrt_tensor_create(self, &tensor->type, out_tensor);
    if (status) {
        trv_pjrt_buffer_destroy(self, buffer);
        return status;
    }

    trv_pjrt_tensor_set(*out_tensor, buffer);
    return TRV_OK;
}
