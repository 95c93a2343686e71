// Levels, from which a sparse tensor is built, and the one interface that they all have.
//
// A level holds many fibers, numbered by position. A fiber maps indices along the level's axes to
// fibers of the level below; a leaf's fiber is one value. The root has one position. For CSR:
//
//     Dense       position 0          row i is position i below
//     SparseList  starts  0 2 2 3     position p has the entries from starts[p] up to starts[p + 1]
//                 indices 0 3 1       entry e is position e below
//     Element     values  5 6 7
//
// A tree is declared empty and thawed. Its levels are assembled as they get positions, and entries
// are inserted. Freezing makes it ready to be iterated, and thawing undoes that.
#ifndef TRV_SPARSE_LEVEL_H
#define TRV_SPARSE_LEVEL_H

#include <stdatomic.h>

#include "sparse/layout.h"
#include "sparse/slab.h"

typedef struct trv_level trv_level;

struct trv_level {
    const trv_allocator *allocator;
    trv_level_kind kind;
    int axes;
    int64_t dims[TRV_MAX_RANK];
    bool wide;
    size_t positions;

    // NULL for a leaf. A Shard's stays empty, and is the model for those of its tasks.
    trv_level *child;

    // SparseList, SparseCOO and a frozen SparseDict: sorted entries. While a list is thawed, only
    // the starts up to `open` are valid, and the fibers after that one are empty.
    trv_slab starts;
    trv_slab indices[TRV_MAX_RANK];
    size_t count;
    size_t open;

    // An Element's values, a Shard's slots, or the child position of each entry of a SparseDict.
    trv_slab values;
    trv_dtype dtype;
    trv_datum fill;

    struct trv_dict *dict; // Only while a SparseDict is thawed.

    size_t task_count;
    trv_level **tasks; // NULL for a task that has written nothing.
};

typedef struct trv_fiber {
    trv_level *level;
    size_t position;
} trv_fiber;

typedef struct trv_range {
    size_t start;
    size_t end;
} trv_range;

// A function that a kind of level has no use for is NULL.
typedef struct trv_level_interface {
    // Adds empty fibers, up to `positions` in all.
    trv_status (*assemble)(trv_level *level, size_t positions);

    // Moves `fiber` down to the child at `index`. Look-up gives false if there is none, and insert
    // then makes one. A failure leaves the level as it was.
    bool (*look_up)(trv_fiber *fiber, const int64_t *index);
    trv_status (*insert)(trv_fiber *fiber, const int64_t *index, size_t task);

    // These change only the level itself, and may be called twice.
    trv_status (*freeze)(trv_level *level);
    trv_status (*thaw)(trv_level *level);

    // Iteration: the numbers of a frozen fiber's entries, in ascending order of index, and the
    // child and index of one of them.
    trv_range (*entries)(trv_fiber fiber);
    trv_fiber (*child)(trv_fiber fiber, size_t entry, int64_t *out_index);
} trv_level_interface;

extern const trv_level_interface trv_list_level;
extern const trv_level_interface trv_dict_level;
extern const trv_level_interface trv_shard_level;

const trv_level_interface *trv_level_interface_of(const trv_level *level);

// An empty tree without positions. `dims` are in the order of the levels.
TRV_MUST_USE trv_status trv_level_declare(const trv_allocator *allocator, const trv_layout *layout,
                                          const int64_t *dims, trv_level **out_level);
void trv_level_destroy(trv_level *level);

TRV_MUST_USE trv_status trv_level_assemble(trv_level *level, size_t positions);

// These act on a whole tree.
TRV_MUST_USE trv_status trv_level_freeze(trv_level *level);
TRV_MUST_USE trv_status trv_level_thaw(trv_level *level);
TRV_MUST_USE trv_status trv_level_own(trv_level *level);
size_t trv_level_bytes(const trv_level *level);
size_t trv_level_stored_count(const trv_level *level);

// A tree that borrows the arrays of another, which is frozen or empty.
TRV_MUST_USE trv_status trv_level_share(const trv_allocator *allocator, const trv_level *level,
                                        trv_level **out_level);

// Calls `function` on each level of a tree, those of a Shard's tasks included, until one fails.
TRV_MUST_USE trv_status trv_level_each(trv_level *level,
                                       trv_status (*function)(trv_level *level, void *context),
                                       void *context);

static inline trv_datum trv_leaf_value(trv_fiber leaf) {
    return leaf.level->kind == TRV_LEVEL_PATTERN
               ? trv_datum_of(1)
               : trv_datum_get(leaf.level->dtype, leaf.level->values.data, leaf.position);
}

void trv_dict_destroy(trv_level *level);

// A Shard has a slot for each position:
//
//     | owning task + 1, or 0 : 24 bits | place in that task's level + 1, or 0 : 40 bits |
//
// Tasks race only to claim a slot. After that its owner alone changes it.
#define TRV_SLOT_PLACE_BITS 40

static inline uint64_t trv_slot_of(size_t task, size_t place) {
    return (uint64_t)(task + 1) << TRV_SLOT_PLACE_BITS | (place + 1);
}

static inline _Atomic uint64_t *trv_shard_slot(const trv_level *shard, size_t position) {
    return (_Atomic uint64_t *)shard->values.data + position;
}

// The task that owns a position, or SIZE_MAX.
static inline size_t trv_shard_owner(const trv_level *shard, size_t position) {
    uint64_t slot = atomic_load_explicit(trv_shard_slot(shard, position), memory_order_relaxed);
    return (size_t)(slot >> TRV_SLOT_PLACE_BITS) - 1;
}

// The fiber at a position, whose level is NULL if nothing was written there.
static inline trv_fiber trv_shard_fiber(const trv_level *shard, size_t position) {
    uint64_t slot = atomic_load_explicit(trv_shard_slot(shard, position), memory_order_relaxed);
    size_t place = slot & ((UINT64_C(1) << TRV_SLOT_PLACE_BITS) - 1);
    if (place == 0) {
        return (trv_fiber){NULL, 0};
    }
    return (trv_fiber){shard->tasks[(slot >> TRV_SLOT_PLACE_BITS) - 1], place - 1};
}

// Makes `task` the owner of a position, unless another is.
TRV_MUST_USE trv_status trv_shard_claim(trv_level *shard, size_t position, size_t task);

// A task's own level, made on first use.
TRV_MUST_USE trv_status trv_shard_task(trv_level *shard, size_t task, trv_level **out_level);

#endif
