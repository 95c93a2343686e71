// SparseList and SparseCOO: each fiber's entries in ascending order, one fiber after another.
//
// The two differ only in how many axes an entry's index covers. New entries go at the end.
#include "sparse/level.h"

static trv_status list_assemble(trv_level *level, size_t positions) {
    TRV_TRY(trv_slab_extend(level->allocator, &level->starts, positions + 1,
                            trv_index_size(level->wide)));
    trv_index_set(level->wide, level->starts.data, 0, 0);
    return TRV_OK;
}

static trv_range list_entries(trv_fiber fiber) {
    const trv_level *level = fiber.level;
    trv_range span = {level->count, level->count};
    if (fiber.position <= level->open) {
        span.start = trv_index_get(level->wide, level->starts.data, fiber.position);
    }
    if (fiber.position < level->open) {
        span.end = trv_index_get(level->wide, level->starts.data, fiber.position + 1);
    }
    return span;
}

static trv_fiber list_child(trv_fiber fiber, size_t entry, int64_t *out_index) {
    const trv_level *level = fiber.level;
    for (int axis = 0; axis < level->axes; axis++) {
        out_index[axis] = trv_index_get(level->wide, level->indices[axis].data, entry);
    }
    return (trv_fiber){level->child, entry};
}

// Negative, 0 or positive as the entry comes before, at or after `index`.
static int compare(const trv_level *level, size_t entry, const int64_t *index) {
    for (int axis = 0; axis < level->axes; axis++) {
        int64_t stored = trv_index_get(level->wide, level->indices[axis].data, entry);
        if (stored != index[axis]) {
            return stored < index[axis] ? -1 : 1;
        }
    }
    return 0;
}

// The search starts at the last entry, which is where a writer in order stands.
static bool list_look_up(trv_fiber *fiber, const int64_t *index) {
    trv_range span = list_entries(*fiber);
    for (size_t entry = span.end - 1; span.start < span.end; entry = (span.start + span.end) / 2) {
        int order = compare(fiber->level, entry, index);
        if (order == 0) {
            *fiber = (trv_fiber){fiber->level->child, entry};
            return true;
        }
        span = order < 0 ? (trv_range){entry + 1, span.end} : (trv_range){span.start, entry};
    }
    return false;
}

static void open_fiber(trv_level *level, size_t position) {
    while (level->open < position) {
        trv_index_set(level->wide, level->starts.data, ++level->open, (int64_t)level->count);
    }
}

static trv_status list_insert(trv_fiber *fiber, const int64_t *index, size_t task) {
    (void)task;
    trv_level *level = fiber->level;
    bool is_last = level->count == 0 || fiber->position > level->open ||
                   (fiber->position == level->open && compare(level, level->count - 1, index) < 0);
    TRV_REQUIRE(is_last, TRV_INVALID_ARGUMENT,
                "a %s takes new entries in ascending order only; a SparseDict takes them in any",
                trv_level_kind_name(level->kind));
    TRV_REQUIRE(level->wide || level->count < INT32_MAX, TRV_OUT_OF_RANGE,
                "2^31 entries need 64-bit indices");

    for (int axis = 0; axis < level->axes; axis++) {
        TRV_TRY(trv_slab_extend(level->allocator, &level->indices[axis], level->count + 1,
                                trv_index_size(level->wide)));
        trv_index_set(level->wide, level->indices[axis].data, level->count, index[axis]);
    }
    TRV_TRY(trv_level_assemble(level->child, level->count + 1));

    open_fiber(level, fiber->position);
    *fiber = (trv_fiber){level->child, level->count++};
    return TRV_OK;
}

static trv_status list_freeze(trv_level *level) {
    open_fiber(level, level->positions);
    return TRV_OK;
}

// Reopens the last fiber that has an entry.
static trv_status list_thaw(trv_level *level) {
    while (level->open > 0 &&
           (size_t)trv_index_get(level->wide, level->starts.data, level->open) == level->count) {
        level->open--;
    }
    return TRV_OK;
}

const trv_level_interface trv_list_level = {
    list_assemble, list_look_up, list_insert, list_freeze, list_thaw, list_entries, list_child,
};
