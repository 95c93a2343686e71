// Open addressing with linear probing, at most half full.
#include "base/map.h"

#include "base/hash.h"

// An integer key is its hash alone, since that hash is one to one. An empty slot has no key data.
typedef struct trv_map_slot {
    uint64_t hash;
    trv_string key;
    uintptr_t value;
} slot;

static slot string_slot(trv_string key, uintptr_t value) {
    return (slot){trv_hash(0, key.data, key.size), {key.data ? key.data : "", key.size}, value};
}

static slot integer_slot(uint64_t key, uintptr_t value) {
    return (slot){trv_hash_integer(key), {"", 0}, value};
}

// The slot that holds the key, or the empty one where it belongs.
static slot *probe(const trv_map *map, const slot *wanted) {
    for (size_t i = wanted->hash;; i++) {
        slot *found = &map->slots[i & (map->capacity - 1)];
        if (!found->key.data ||
            (found->hash == wanted->hash && trv_string_equal(found->key, wanted->key))) {
            return found;
        }
    }
}

static trv_status grow(trv_map *map) {
    trv_map grown = {map->allocator, NULL, map->count, map->capacity ? map->capacity * 2 : 8};
    TRV_TRY(TRV_NEW(map->allocator, grown.slots, grown.capacity));

    for (size_t i = 0; i < map->capacity; i++) {
        if (map->slots[i].key.data) {
            *probe(&grown, &map->slots[i]) = map->slots[i];
        }
    }
    trv_map_free(map);
    *map = grown;
    return TRV_OK;
}

static trv_status put(trv_map *map, slot entry) {
    if (map->count * 2 >= map->capacity) {
        TRV_TRY(grow(map));
    }

    slot *place = probe(map, &entry);
    map->count += !place->key.data;
    *place = entry;
    return TRV_OK;
}

static bool get(const trv_map *map, slot wanted, uintptr_t *out_value) {
    const slot *found = map->count > 0 ? probe(map, &wanted) : NULL;
    if (!found || !found->key.data) {
        return false;
    }

    *out_value = found->value;
    return true;
}

trv_status trv_map_put(trv_map *map, trv_string key, uintptr_t value) {
    return put(map, string_slot(key, value));
}

trv_status trv_map_put_integer(trv_map *map, uint64_t key, uintptr_t value) {
    return put(map, integer_slot(key, value));
}

bool trv_map_get(const trv_map *map, trv_string key, uintptr_t *out_value) {
    return get(map, string_slot(key, 0), out_value);
}

bool trv_map_get_integer(const trv_map *map, uint64_t key, uintptr_t *out_value) {
    return get(map, integer_slot(key, 0), out_value);
}

void trv_map_free(trv_map *map) {
    trv_free(map->allocator, map->slots);
    *map = (trv_map){map->allocator};
}
