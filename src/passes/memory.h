// Memory planning: places buffers in one block, so that those alive at one time do not overlap.
#ifndef TRV_PASSES_MEMORY_H
#define TRV_PASSES_MEMORY_H

#include "base/allocator.h"

// The planner's own: a buffer as the root of a tree of living ones, and a summary of that tree.
typedef struct trv_lifetime_tree {
    struct trv_lifetime *below;
    struct trv_lifetime *above;
    size_t start;
    size_t end;
    size_t widest_gap;
    size_t earliest_last;
} trv_lifetime_tree;

typedef struct trv_lifetime {
    size_t first; // Both times are inside it.
    size_t last;
    size_t size;
    size_t offset; // The result, aligned to TRV_ALIGNMENT.
    trv_lifetime_tree tree;
} trv_lifetime;

// Gives the size of the block, or SIZE_MAX if that overflows. Reorders the list.
size_t trv_plan_memory(trv_lifetime **lifetimes, size_t count);

#endif
