// Shard: a level below which every task writes to levels and memory of its own.
//
//     slots    (1, 0)  -  (0, 0)  (1, 1)      the owner and the place of each position
//     task 0   [fiber of position 2]
//     task 1   [fiber of position 0] [fiber of position 3]
//
// It covers no axis. Slots need no ordering: while tasks write, none reads another's level, and the
// end of the parallel loop publishes them all.
#include "sparse/level.h"

static trv_status shard_assemble(trv_level *level, size_t positions) {
    TRV_TRY(trv_slab_extend(level->allocator, &level->values, positions, sizeof(uint64_t)));
    memset((uint64_t *)level->values.data + level->positions, 0,
           (positions - level->positions) * sizeof(uint64_t));
    return TRV_OK;
}

trv_status trv_shard_claim(trv_level *shard, size_t position, size_t task) {
    uint64_t unclaimed = 0;
    if (trv_shard_owner(shard, position) == SIZE_MAX) {
        atomic_compare_exchange_strong(trv_shard_slot(shard, position), &unclaimed,
                                       (uint64_t)(task + 1) << TRV_SLOT_PLACE_BITS);
    }

    size_t owner = trv_shard_owner(shard, position);
    TRV_REQUIRE(owner == task, TRV_INVALID_ARGUMENT,
                "task %zu cannot write to position %zu of the Shard, which task %zu owns", task,
                position, owner);
    return TRV_OK;
}

trv_status trv_shard_task(trv_level *shard, size_t task, trv_level **out_level) {
    if (!shard->tasks[task]) {
        TRV_TRY(trv_level_share(shard->allocator, shard->child, &shard->tasks[task]));
    }
    *out_level = shard->tasks[task];
    return TRV_OK;
}

static bool shard_look_up(trv_fiber *fiber, const int64_t *index) {
    (void)index;
    trv_fiber child = trv_shard_fiber(fiber->level, fiber->position);
    if (child.level) {
        *fiber = child;
    }
    return child.level != NULL;
}

// The caller has claimed the position.
static trv_status shard_insert(trv_fiber *fiber, const int64_t *index, size_t task) {
    (void)index;
    trv_level *own = NULL;
    TRV_TRY(trv_shard_task(fiber->level, task, &own));
    size_t place = own->positions;
    TRV_TRY(trv_level_assemble(own, place + 1));

    atomic_store_explicit(trv_shard_slot(fiber->level, fiber->position), trv_slot_of(task, place),
                          memory_order_relaxed);
    *fiber = (trv_fiber){own, place};
    return TRV_OK;
}

static trv_range shard_entries(trv_fiber fiber) {
    return (trv_range){0, trv_shard_fiber(fiber.level, fiber.position).level != NULL};
}

static trv_fiber shard_child(trv_fiber fiber, size_t entry, int64_t *out_index) {
    (void)entry;
    (void)out_index;
    return trv_shard_fiber(fiber.level, fiber.position);
}

const trv_level_interface trv_shard_level = {
    shard_assemble, shard_look_up, shard_insert, NULL, NULL, shard_entries, shard_child,
};
