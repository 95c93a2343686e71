#include "base/arena.h"

#include "base/arithmetic.h"

// AddressSanitizer is told of each object, or it would see only the ends of blocks.
#ifdef TRV_SANITIZED
#include <sanitizer/asan_interface.h>
#define GAP 16
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)0)
#define GAP 0
#endif

// Blocks double between these sizes, so that small arenas stay small.
enum {
    SMALLEST_BLOCK = 2 << 10,
    LARGEST_BLOCK = 256 << 10
};

struct trv_arena_block {
    struct trv_arena_block *next;
    size_t size;
};

struct trv_arena_cleanup {
    struct trv_arena_cleanup *next;
    void (*release)(void *);
    void *object;
};

// The block's header takes its first TRV_ALIGNMENT bytes.
static char *add_block(trv_arena *arena, size_t size) {
    struct trv_arena_block *block = trv_allocate_aligned(arena->parent, 1, TRV_ALIGNMENT + size);
    if (!block) {
        return NULL;
    }

    *block = (struct trv_arena_block){arena->blocks, size};
    arena->blocks = block;
    arena->size += size;
    return (char *)block + TRV_ALIGNMENT;
}

static void *arena_allocate(void *user, size_t size, size_t alignment) {
    trv_arena *arena = user;
    uintptr_t start = (arena->next + alignment - 1) & ~(uintptr_t)(alignment - 1);

    if (start > arena->end || size > arena->end - start) {
        size_t block_size = TRV_MIN(TRV_MAX(arena->size, SMALLEST_BLOCK), LARGEST_BLOCK);
        if (size > block_size / 2) {
            return add_block(arena, size);
        }

        char *block = add_block(arena, block_size);
        if (!block) {
            return NULL;
        }
        ASAN_POISON_MEMORY_REGION(block, block_size);
        start = (uintptr_t)block;
        arena->end = start + block_size;
    }

    ASAN_UNPOISON_MEMORY_REGION((void *)start, size);
    arena->next = start + size + GAP;
    return (void *)start;
}

static void arena_free(void *user, void *memory) {
    (void)user;
    (void)memory;
}

void trv_arena_init(trv_arena *arena, const trv_allocator *parent) {
    *arena = (trv_arena){.allocator = {arena_allocate, arena_free, arena}, .parent = parent};
}

void trv_arena_clear(trv_arena *arena) {
    for (struct trv_arena_cleanup *cleanup = arena->cleanups; cleanup; cleanup = cleanup->next) {
        cleanup->release(cleanup->object);
    }

    while (arena->blocks) {
        struct trv_arena_block *block = arena->blocks;
        arena->blocks = block->next;
        ASAN_UNPOISON_MEMORY_REGION((char *)block + TRV_ALIGNMENT, block->size);
        trv_free(arena->parent, block);
    }
    trv_arena_init(arena, arena->parent);
}

trv_status trv_arena_adopt(trv_arena *arena, void (*release)(void *), void *object) {
    struct trv_arena_cleanup *cleanup = trv_allocate(&arena->allocator, 1, sizeof *cleanup);
    if (!cleanup) {
        release(object);
        return trv_out_of_memory();
    }

    *cleanup = (struct trv_arena_cleanup){arena->cleanups, release, object};
    arena->cleanups = cleanup;
    return TRV_OK;
}
