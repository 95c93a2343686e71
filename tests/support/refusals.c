#include "support/refusals.h"

#include <execinfo.h>

#include "base/arena.h"
#include "base/hash.h"
#include "support/test.h"

// The frames that tell one chain of callers from another. The first three or so are the harness's
// and the allocator's own.
enum {
    FRAMES = 8,
    FULL_FRAMES = 16,
    CHAIN_SLOTS = 1 << 22,
};

// Two chains may share a slot, and then the second is spared.
static bool is_new_chain(void) {
    static atomic_bool is_known[CHAIN_SLOTS];
    void *frames[FULL_FRAMES] = {0};
    backtrace(frames, test_is_full() ? FULL_FRAMES : FRAMES);
    return !atomic_exchange(&is_known[trv_hash(0, frames, sizeof frames) % CHAIN_SLOTS], true);
}

// Only a reader of the count comes after the threads that count. If they came after one another,
// ThreadSanitizer would miss their races.
static size_t add(atomic_size_t *counter, size_t amount) {
    return atomic_fetch_add_explicit(counter, amount, memory_order_release) + amount;
}

static bool is_due(watched_allocator *watched) {
    return atomic_load_explicit(&watched->is_refusing, memory_order_relaxed) &&
           ++watched->asked > watched->spared;
}

static void *refuse(watched_allocator *watched) {
    watched->is_refusing = false;
    watched->refused = watched->asked;
    return NULL;
}

static void *watched_allocate(void *user, size_t size, size_t alignment) {
    watched_allocator *watched = user;
    if (add(&watched->made, 1) == watched->fail_at) {
        return NULL;
    }
    if (is_due(watched)) {
        return refuse(watched);
    }

    void *memory = trv_system_allocator.allocate(NULL, size, alignment);
    add(&watched->live, memory != NULL);
    return memory;
}

static void watched_free(void *user, void *memory) {
    watched_allocator *watched = user;
    add(&watched->live, (size_t)-1);
    trv_system_allocator.free(NULL, memory);
}

void watched_allocator_init(watched_allocator *watched) {
    *watched = (watched_allocator){.allocator = {watched_allocate, watched_free, watched}};
}

void refuse_next(watched_allocator *watched, size_t spared) {
    watched->asked = 0;
    watched->refused = 0;
    watched->spared = spared;
    watched->is_refusing = true;
}

size_t end_refusal(watched_allocator *watched) {
    watched->is_refusing = false;
    return watched->refused;
}

// The linker sends the library's calls of trv_arena_init to the second of these.
void real_arena_init(trv_arena *arena,
                     const trv_allocator *parent) __asm__("__real_trv_arena_init");
void watch_arena(trv_arena *arena, const trv_allocator *parent) __asm__("__wrap_trv_arena_init");

static void *watched_arena_allocate(void *user, size_t size, size_t alignment) {
    const trv_arena *arena = user;
    if (is_due(arena->parent->user) && is_new_chain()) {
        return refuse(arena->parent->user);
    }

    trv_arena plain;
    real_arena_init(&plain, NULL);
    return plain.allocator.allocate(user, size, alignment);
}

void watch_arena(trv_arena *arena, const trv_allocator *parent) {
    real_arena_init(arena, parent);
    if (parent->allocate == watched_allocate) {
        arena->allocator.allocate = watched_arena_allocate;
    }
}
