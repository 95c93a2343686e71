// SparseDict: entries that may be written in any order.
//
// While thawed it is a hash table from a position and an index to a child's position. Freezing
// sorts the table into the arrays of a SparseList, plus those child positions, and drops it.
#include "base/arena.h"
#include "base/map.h"
#include "sparse/entries.h"
#include "sparse/level.h"

typedef struct key {
    int64_t position;
    int64_t index;
    int64_t child; // Not a part of the hashed bytes. -1 if making the child has failed.
    const struct key *previous;
} key;

typedef struct trv_dict {
    trv_arena keys;
    const key *last;
    trv_map by_bytes; // To the keys themselves.
} trv_dict;

static trv_string bytes_of(const key *entry) {
    return (trv_string){(const char *)entry, offsetof(key, child)};
}

void trv_dict_destroy(trv_level *level) {
    if (level->dict) {
        trv_map_free(&level->dict->by_bytes);
        trv_arena_clear(&level->dict->keys);
        trv_free(level->allocator, level->dict);
        level->dict = NULL;
    }
}

// The key is no entry until it is given a child.
static trv_status add_key(trv_dict *dict, int64_t position, int64_t index, key **out_key) {
    TRV_TRY(TRV_NEW(&dict->keys.allocator, *out_key, 1));
    **out_key = (key){position, index, -1};
    return trv_map_put(&dict->by_bytes, bytes_of(*out_key), (uintptr_t)*out_key);
}

static void give_child(trv_dict *dict, key *entry, size_t child) {
    entry->child = (int64_t)child;
    entry->previous = dict->last;
    dict->last = entry;
}

static trv_status dict_assemble(trv_level *level, size_t positions) {
    return trv_list_level.assemble(level, positions);
}

static trv_range dict_entries(trv_fiber fiber) {
    return trv_list_level.entries(fiber);
}

static trv_fiber dict_child(trv_fiber fiber, size_t entry, int64_t *out_index) {
    trv_fiber child = trv_list_level.child(fiber, entry, out_index);
    child.position = ((const int64_t *)fiber.level->values.data)[entry];
    return child;
}

static bool dict_look_up(trv_fiber *fiber, const int64_t *index) {
    const trv_level *level = fiber->level;
    int64_t child = -1;
    if (level->dict) {
        key wanted = {(int64_t)fiber->position, index[0]};
        uintptr_t found = 0;
        if (trv_map_get(&level->dict->by_bytes, bytes_of(&wanted), &found)) {
            child = ((const key *)found)->child;
        }
    } else if (trv_list_level.look_up(fiber, index)) {
        child = ((const int64_t *)level->values.data)[fiber->position];
    }

    if (child >= 0) {
        *fiber = (trv_fiber){level->child, (size_t)child};
    }
    return child >= 0;
}

static trv_status hash_entries(trv_level *level, trv_dict *dict) {
    for (trv_fiber fiber = {level, 0}; fiber.position < level->open; fiber.position++) {
        trv_range span = dict_entries(fiber);
        for (size_t at = span.start; at < span.end; at++) {
            int64_t index = 0;
            size_t child = dict_child(fiber, at, &index).position;
            key *entry = NULL;
            TRV_TRY(add_key(dict, (int64_t)fiber.position, index, &entry));
            give_child(dict, entry, child);
        }
    }
    return TRV_OK;
}

// The table is made by the first insertion. Until then the sorted arrays serve.
static trv_status make_table(trv_level *level) {
    TRV_TRY(TRV_NEW(level->allocator, level->dict, 1));
    trv_arena_init(&level->dict->keys, level->allocator);
    level->dict->by_bytes.allocator = level->allocator;

    trv_status status = hash_entries(level, level->dict);
    if (status) {
        trv_dict_destroy(level);
    }
    return status;
}

static trv_status dict_insert(trv_fiber *fiber, const int64_t *index, size_t task) {
    (void)task;
    trv_level *level = fiber->level;
    TRV_REQUIRE(level->wide || level->count < INT32_MAX, TRV_OUT_OF_RANGE,
                "2^31 entries need 64-bit indices");
    if (!level->dict) {
        TRV_TRY(make_table(level));
    }

    // The child's position cannot be taken back, so it comes last.
    key *entry = NULL;
    TRV_TRY(add_key(level->dict, (int64_t)fiber->position, index[0], &entry));
    TRV_TRY(trv_level_assemble(level->child, level->count + 1));
    give_child(level->dict, entry, level->count);
    *fiber = (trv_fiber){level->child, level->count++};
    return TRV_OK;
}

static trv_status store_sorted(trv_level *level, trv_entries *sorted) {
    for (const key *entry = level->dict->last; entry; entry = entry->previous) {
        int64_t index[] = {entry->position, entry->index};
        TRV_TRY(trv_entries_push(sorted, index, (trv_datum){.integer = entry->child}));
    }
    TRV_TRY(trv_entries_sort(sorted));
    TRV_TRY(trv_slab_extend(level->allocator, &level->indices[0], level->count,
                            trv_index_size(level->wide)));

    level->open = 0;
    for (size_t at = 0; at < sorted->count; at++) {
        while (level->open < (size_t)trv_entries_index(sorted, 0, at)) {
            trv_index_set(level->wide, level->starts.data, ++level->open, (int64_t)at);
        }
        trv_index_set(level->wide, level->indices[0].data, at, trv_entries_index(sorted, 1, at));
    }
    trv_slab_free(level->allocator, &level->values);
    level->values = trv_slab_take(&sorted->values);
    trv_dict_destroy(level);
    return TRV_OK;
}

static trv_status dict_freeze(trv_level *level) {
    if (level->dict) {
        trv_type type = TRV_TYPE(TRV_I64, (int64_t)level->positions, level->dims[0]);
        trv_entries sorted = trv_entries_empty(level->allocator, &type);
        trv_status status = store_sorted(level, &sorted);
        trv_entries_free(&sorted);
        TRV_TRY(status);
    }
    return trv_list_level.freeze(level);
}

const trv_level_interface trv_dict_level = {
    dict_assemble, dict_look_up, dict_insert, dict_freeze, NULL, dict_entries, dict_child,
};
