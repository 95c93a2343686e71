// Memory planning: places buffers in one block, so that those alive at one time do not overlap.
#ifndef TRV_PASSES_MEMORY_H
#define TRV_PASSES_MEMORY_H

#include "base/allocator.h"

typedef struct trv_lifetime {
    size_t first; // Both times are inside it.
    size_t last;
    size_t size;
    size_t offset; // The result, aligned to TRV_ALIGNMENT.
    struct trv_lifetime *next;
} trv_lifetime;

// Gives the size of the block, or SIZE_MAX if that overflows. Reorders the list.
size_t trv_plan_memory(trv_lifetime **lifetimes, size_t count);

#endif
