// A hash table from strings or integers to integers, which are usually places in an array.
//
// It borrows the bytes of its keys. Start with `trv_map map = {allocator}`.
#ifndef TRV_BASE_MAP_H
#define TRV_BASE_MAP_H

#include "base/string.h"

typedef struct trv_map {
    const trv_allocator *allocator;
    struct trv_map_slot *slots;
    size_t count;
    size_t capacity;
} trv_map;

// A key that is already there gets the new value.
TRV_MUST_USE trv_status trv_map_put(trv_map *map, trv_string key, uintptr_t value);
TRV_MUST_USE trv_status trv_map_put_integer(trv_map *map, uint64_t key, uintptr_t value);

// False, with `out_value` untouched, if the key is absent.
bool trv_map_get(const trv_map *map, trv_string key, uintptr_t *out_value);
bool trv_map_get_integer(const trv_map *map, uint64_t key, uintptr_t *out_value);

void trv_map_free(trv_map *map);

#endif
