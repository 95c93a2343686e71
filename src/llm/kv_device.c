#include "llm/kv_device.h"

#include "tensor/tensor.h"

// `data` is NULL for zeros.
static trv_status upload_part(const trv_kv_pool_options *pool, size_t state, const char *data,
                              trv_tensor **out_part) {
    trv_type type = pool->states[state].type;
    type.dims[0] = 1;

    trv_tensor *host = NULL;
    TRV_TRY(trv_tensor_create(trv_session_runtime(pool->device), type, data,
                              data ? trv_type_bytes(&type) : 0, &host));
    trv_status status = trv_session_upload(pool->device, host, out_part);
    trv_tensor_release(host);
    return status;
}

trv_status trv_device_page_create(const trv_kv_pool_options *pool, trv_tensor *const *source,
                                  trv_tensor ***out_page) {
    trv_tensor **page = NULL;
    TRV_TRY(TRV_NEW(&trv_session_runtime(pool->device)->allocator, page, pool->state_count));

    for (size_t i = 0; i < pool->state_count; i++) {
        trv_status status = source ? trv_session_upload(pool->device, source[i], &page[i])
                                   : upload_part(pool, i, NULL, &page[i]);
        if (status) {
            trv_device_page_destroy(pool, page);
            return status;
        }
    }
    *out_page = page;
    return TRV_OK;
}

void trv_device_page_destroy(const trv_kv_pool_options *pool, trv_tensor **page) {
    for (size_t i = 0; page && i < pool->state_count; i++) {
        trv_tensor_release(page[i]);
    }
    trv_free(&trv_session_runtime(pool->device)->allocator, page);
}

trv_status trv_device_page_export(const trv_kv_pool_options *pool, trv_tensor *const *page,
                                  trv_kv_part_writer *write, void *context) {
    for (size_t i = 0; i < pool->state_count; i++) {
        trv_tensor *host = NULL;
        TRV_TRY(trv_tensor_to_host(page[i], &host));
        trv_status status = write(context, host->data, host->size);
        trv_tensor_release(host);
        TRV_TRY(status);
    }
    return TRV_OK;
}

trv_status trv_device_page_import(const trv_kv_pool_options *pool, trv_tensor **page,
                                  trv_kv_part_reader *read, void *context) {
    for (size_t i = 0; i < pool->state_count; i++) {
        const char *data = NULL;
        trv_tensor *part = NULL;
        TRV_TRY(read(context, page[i]->size, &data));
        TRV_TRY(upload_part(pool, i, data, &part));
        trv_tensor_release(page[i]);
        page[i] = part;
    }
    return TRV_OK;
}
