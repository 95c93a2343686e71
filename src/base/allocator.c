#include "base/allocator.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/arithmetic.h"

static void *system_allocate(void *user, size_t size, size_t alignment) {
    (void)user;
    if (alignment <= alignof(max_align_t)) {
        return malloc(size);
    }

    void *memory = NULL;
    return posix_memalign(&memory, alignment, size) == 0 ? memory : NULL;
}

static void system_free(void *user, void *memory) {
    (void)user;
    free(memory);
}

const trv_allocator trv_system_allocator = {system_allocate, system_free, NULL};

static void *allocate(const trv_allocator *allocator, size_t count, size_t size, size_t alignment) {
    ptrdiff_t bytes = 0;
    if (!TRV_CHECKED_MULTIPLY(count, size, &bytes)) {
        return NULL;
    }
    return allocator->allocate(allocator->user, TRV_MAX(bytes, 1), alignment);
}

void *trv_allocate(const trv_allocator *allocator, size_t count, size_t size) {
    void *memory = allocate(allocator, count, size, alignof(max_align_t));
    return memory ? memset(memory, 0, count * size) : NULL;
}

void *trv_allocate_aligned(const trv_allocator *allocator, size_t count, size_t size) {
    return allocate(allocator, count, size, TRV_ALIGNMENT);
}

void *trv_allocate_copy(const trv_allocator *allocator, const void *from, size_t count,
                        size_t size) {
    void *memory = allocate(allocator, count, size, alignof(max_align_t));
    return memory && count > 0 ? memcpy(memory, from, count * size) : memory;
}

void trv_free(const trv_allocator *allocator, const void *memory) {
    if (memory) {
        allocator->free(allocator->user, (void *)memory);
    }
}

void trv_prefer_huge_pages(const trv_allocator *allocator, void *memory, size_t size) {
#ifdef MADV_HUGEPAGE
    const size_t huge_page = 2 << 20;
    size_t lead = -(uintptr_t)memory % huge_page;
    if (allocator->allocate == system_allocate && size >= lead + huge_page) {
        madvise((char *)memory + lead, (size - lead) / huge_page * huge_page, MADV_HUGEPAGE);
    }
#else
    (void)allocator;
    (void)memory;
    (void)size;
#endif
}
