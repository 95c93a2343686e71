// A growable array of any type. It starts zeroed, and its items are freed with trv_free.
#ifndef TRV_BASE_ARRAY_H
#define TRV_BASE_ARRAY_H

#include "base/allocator.h"

#define TRV_ARRAY(type)  \
    struct {             \
        type *items;     \
        size_t count;    \
        size_t capacity; \
    }

// Makes room for `wanted` items in all. Gives a status, and on failure changes nothing.
#define TRV_ARRAY_RESERVE(allocator, array, wanted)                                           \
    ((wanted) <= (array)->capacity                                                            \
         ? TRV_OK                                                                             \
         : trv_array_grow(allocator, &(array)->items, sizeof *(array)->items, (array)->count, \
                          &(array)->capacity, wanted))

// Appends an item, and gives a status. The item is evaluated after the array has grown.
#define TRV_ARRAY_PUSH(allocator, array, ...)                \
    (TRV_ARRAY_RESERVE(allocator, array, (array)->count + 1) \
         ? trv_out_of_memory()                               \
         : ((array)->items[(array)->count] = (__VA_ARGS__), (array)->count++, TRV_OK))

// `items_address` points to the array's pointer. The only failure is trv_out_of_memory().
TRV_MUST_USE trv_status trv_array_grow(const trv_allocator *allocator, void *items_address,
                                       size_t item_size, size_t count, size_t *capacity,
                                       size_t wanted);

#endif
