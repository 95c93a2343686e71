// The inside of a runtime. Nothing in it changes after it is created.
#ifndef TRV_BASE_RUNTIME_H
#define TRV_BASE_RUNTIME_H

#include "base/cpu.h"
#include "base/pool.h"
#include "base/refcount.h"

struct trv_runtime {
    trv_refcount references;
    trv_allocator allocator;
    trv_pool *pool;
    trv_isa isa;
    trv_read_pattern read_pattern;
    const char *cache_folder; // NULL if nothing is to be cached.
    uint64_t cache_limit;
};

// The last step in destroying a handle: frees it, and releases the runtime that it kept alive.
void trv_runtime_free_handle(trv_runtime *runtime, void *handle);

#endif
