#include "base/array.h"

#include <stdalign.h>
#include <string.h>

#include "base/arithmetic.h"

trv_status trv_array_grow(const trv_allocator *allocator, void *items_address, size_t item_size,
                          size_t count, size_t *capacity, size_t wanted) {
    size_t doubled = TRV_MAX(*capacity * 2, 4);
    size_t grown = TRV_MAX(wanted, doubled);
    ptrdiff_t bytes = 0;
    if (!TRV_CHECKED_MULTIPLY(grown, item_size, &bytes)) {
        return trv_out_of_memory();
    }

    void *new_items = allocator->allocate(allocator->user, bytes, alignof(max_align_t));
    TRV_TRY(TRV_ALLOCATED(new_items));

    void *old_items = NULL;
    memcpy(&old_items, items_address, sizeof old_items);
    if (count > 0) {
        memcpy(new_items, old_items, count * item_size);
    }
    trv_free(allocator, old_items);

    memcpy(items_address, &new_items, sizeof new_items);
    *capacity = grown;
    return TRV_OK;
}
