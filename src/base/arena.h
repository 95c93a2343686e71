// An arena frees all of its objects at once, so that error paths have nothing to unwind.
//
// It is an allocator like any other, whose `free` does nothing: TRV_NEW(&arena.allocator, ...).
// It serves one thread at a time, and must not move once it is initialized.
#ifndef TRV_BASE_ARENA_H
#define TRV_BASE_ARENA_H

#include "base/allocator.h"

typedef struct trv_arena {
    trv_allocator allocator;
    const trv_allocator *parent;
    struct trv_arena_block *blocks;
    struct trv_arena_cleanup *cleanups;
    uintptr_t next;
    uintptr_t end;
    size_t size; // Bytes taken from the parent.
} trv_arena;

void trv_arena_init(trv_arena *arena, const trv_allocator *parent);

// Runs the cleanups, newest first, and frees everything. The arena can then be used again.
void trv_arena_clear(trv_arena *arena);

// Hands `object` to the arena, which calls `release` on it when cleared, or at once on failure.
TRV_MUST_USE trv_status trv_arena_adopt(trv_arena *arena, void (*release)(void *), void *object);

#endif
