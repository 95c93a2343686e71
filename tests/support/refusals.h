// An allocator that counts, and that refuses allocations one after another.
//
// What is taken from an arena on top of it can be refused too, since any of that may be what needs
// a new block. There are many such allocations, so each chain of callers is refused only once.
#ifndef TRV_TESTS_SUPPORT_REFUSALS_H
#define TRV_TESTS_SUPPORT_REFUSALS_H

#include <stdatomic.h>

#include <trivet/runtime.h>

typedef struct watched_allocator {
    trv_allocator allocator;
    atomic_size_t made;
    atomic_size_t live;
    size_t fail_at; // Refuses the allocation for which `made` reaches this.

    // Between refuse_next and end_refusal. These numbers count from 1, and count arenas' too.
    atomic_bool is_refusing;
    atomic_size_t asked;
    atomic_size_t spared;
    atomic_size_t refused;
} watched_allocator;

void watched_allocator_init(watched_allocator *watched);

// Refuses one allocation: the next after the first `spared`.
void refuse_next(watched_allocator *watched, size_t spared);

// Gives the number of the one that was refused, or 0.
size_t end_refusal(watched_allocator *watched);

#endif
