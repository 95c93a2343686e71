// A page of KV cache that lies on a device: a tensor for each state, which runs take by donation.
//
// Copying, saving and restoring go through the host, one tensor at a time.
#ifndef TRV_LLM_KV_DEVICE_H
#define TRV_LLM_KV_DEVICE_H

#include "llm/kv_pool.h"

// A copy of `source` or, for NULL, a page of zeros.
TRV_MUST_USE trv_status trv_device_page_create(const trv_kv_pool_options *pool,
                                               trv_tensor *const *source, trv_tensor ***out_page);

// Takes NULL too.
void trv_device_page_destroy(const trv_kv_pool_options *pool, trv_tensor **page);

TRV_MUST_USE trv_status trv_device_page_export(const trv_kv_pool_options *pool,
                                               trv_tensor *const *page, trv_kv_part_writer *write,
                                               void *context);
TRV_MUST_USE trv_status trv_device_page_import(const trv_kv_pool_options *pool, trv_tensor **page,
                                               trv_kv_part_reader *read, void *context);

#endif
