// An array of a level: growable memory that is either owned or borrowed. It starts zeroed.
#ifndef TRV_SPARSE_SLAB_H
#define TRV_SPARSE_SLAB_H

#include "base/allocator.h"

typedef struct trv_slab {
    void *data;
    size_t size;     // Bytes in use.
    size_t capacity; // 0 if the memory is borrowed.
} trv_slab;

static inline trv_slab trv_slab_borrow(const void *data, size_t size) {
    return (trv_slab){(void *)data, size, 0};
}

// Makes the slab own at least `count` items, and counts them as in use. New ones are not
// initialized. On failure nothing changes.
TRV_MUST_USE trv_status trv_slab_extend(const trv_allocator *allocator, trv_slab *slab,
                                        size_t count, size_t item_size);

// Replaces borrowed memory with a copy.
TRV_MUST_USE trv_status trv_slab_own(const trv_allocator *allocator, trv_slab *slab);

void trv_slab_free(const trv_allocator *allocator, trv_slab *slab);

// Leaves `slab` empty, and gives what it held.
static inline trv_slab trv_slab_take(trv_slab *slab) {
    trv_slab taken = *slab;
    *slab = (trv_slab){0};
    return taken;
}

#endif
