// The pages of KV cache that a model's contexts share. Any thread may use a pool.
//
// A page is one slice along the first axis of every state tensor. The tensors lie in one
// reservation at their largest size, so they neither move nor change shape as the pool grows:
//
//     | keys: page 0, 1, ... (reserved) | values: page 0, 1, ... (reserved) | ... | counts |
//
// On a device a page is tensors of its own instead, and the reservation holds only the counts.
// Nothing outside this file knows where a page's bytes are.
#ifndef TRV_LLM_KV_POOL_H
#define TRV_LLM_KV_POOL_H

#include <trivet/device.h>

#include "base/allocator.h"

typedef struct trv_kv_pool trv_kv_pool;

// For trv_kv_pool_show.
#define TRV_ALL_PAGES (-1)

typedef struct trv_kv_pool_options {
    const trv_port *states; // Borrowed for the pool's life.
    size_t state_count;

    // If not 0, exactly this many pages, all of which a graph may touch from the start.
    size_t fixed_page_count;
    uint64_t byte_limit; // Otherwise, as many as fit in this. 0 means the machine's memory.

    trv_session *device; // Borrowed for the pool's life. NULL keeps the pages on the host.
} trv_kv_pool_options;

TRV_MUST_USE trv_status trv_kv_pool_create(const trv_allocator *allocator,
                                           const trv_kv_pool_options *options,
                                           trv_kv_pool **out_pool);
void trv_kv_pool_destroy(trv_kv_pool *pool);

size_t trv_kv_pool_page_bytes(const trv_kv_pool *pool);
size_t trv_kv_pool_pages_in_use(trv_kv_pool *pool);

// A page of zeros, with one reference.
TRV_MUST_USE trv_status trv_kv_page_take(trv_kv_pool *pool, int32_t *out_page);

void trv_kv_pages_retain(trv_kv_pool *pool, const int32_t *pages, size_t count);
void trv_kv_pages_release(trv_kv_pool *pool, const int32_t *pages, size_t count);

// Before a write: if the page is shared, trades the caller's reference for one to a copy.
TRV_MUST_USE trv_status trv_kv_page_unshare(trv_kv_pool *pool, int32_t *page);

// A page's bytes travel in parts, which are the same on the way out and on the way in. Only a page
// that was just taken may be imported to.
typedef trv_status trv_kv_part_writer(void *context, const void *part, size_t size);
typedef trv_status trv_kv_part_reader(void *context, size_t size, const char **out_part);

TRV_MUST_USE trv_status trv_kv_page_export(const trv_kv_pool *pool, int32_t page,
                                           trv_kv_part_writer *write, void *context);
TRV_MUST_USE trv_status trv_kv_page_import(const trv_kv_pool *pool, int32_t page,
                                           trv_kv_part_reader *read, void *context);

// Gives a tensor for each state: the views, pointed at a single page or at all of them. On a device
// it gives the page's own list instead, in which its holder may replace tensors.
trv_tensor **trv_kv_pool_show(const trv_kv_pool *pool, int32_t page, trv_tensor **views);

#endif
