#include "sparse/slab.h"

#include <string.h>

#include "base/arithmetic.h"

trv_status trv_slab_extend(const trv_allocator *allocator, trv_slab *slab, size_t count,
                           size_t item_size) {
    size_t size = 0;
    if (!TRV_CHECKED_MULTIPLY(count, item_size, &size)) {
        return trv_out_of_memory();
    }

    size = TRV_MAX(size, slab->size);
    if (size > slab->capacity || slab->capacity == 0) {
        size_t capacity = TRV_MAX(TRV_MAX(size, 2 * slab->capacity), sizeof(int64_t));
        void *data = trv_allocate_aligned(allocator, capacity, 1);
        TRV_TRY(TRV_ALLOCATED(data));
        trv_prefer_huge_pages(allocator, data, capacity);
        if (slab->size > 0) {
            memcpy(data, slab->data, slab->size);
        }

        trv_slab_free(allocator, slab);
        *slab = (trv_slab){data, size, capacity};
    }
    slab->size = size;
    return TRV_OK;
}

trv_status trv_slab_own(const trv_allocator *allocator, trv_slab *slab) {
    if (slab->capacity == 0 && slab->size == 0) {
        slab->data = NULL;
        return TRV_OK;
    }
    return trv_slab_extend(allocator, slab, slab->size, 1);
}

void trv_slab_free(const trv_allocator *allocator, trv_slab *slab) {
    if (slab->capacity > 0) {
        trv_free(allocator, slab->data);
    }
    *slab = (trv_slab){0};
}
