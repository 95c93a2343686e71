// Allocation. All of the library's heap memory comes through a trv_allocator.
#ifndef TRV_BASE_ALLOCATOR_H
#define TRV_BASE_ALLOCATOR_H

#include <trivet/runtime.h>

#include "base/status.h"

// The alignment of tensors and kernel buffers: a cache line, and the widest vector.
#define TRV_ALIGNMENT 64

extern const trv_allocator trv_system_allocator;

// `count` zeroed objects. NULL if that overflows or memory runs out; a count of 0 succeeds.
void *trv_allocate(const trv_allocator *allocator, size_t count, size_t size);

// The same, but not initialized, and aligned to TRV_ALIGNMENT.
void *trv_allocate_aligned(const trv_allocator *allocator, size_t count, size_t size);

// A copy of `count` objects, or NULL.
void *trv_allocate_copy(const trv_allocator *allocator, const void *from, size_t count,
                        size_t size);

void trv_free(const trv_allocator *allocator, const void *memory);

// A hint for a large block that is about to be written from end to end: it then takes far fewer
// page faults. Memory from a host's own allocator is left as it is.
void trv_prefer_huge_pages(const trv_allocator *allocator, void *memory, size_t size);

// The three as statuses, for a typed pointer: TRV_TRY(TRV_NEW(allocator, nodes, count)).
#define TRV_ALLOCATED(pointer) ((pointer) ? TRV_OK : trv_out_of_memory())
#define TRV_NEW(allocator, pointer, count) \
    TRV_ALLOCATED((pointer) = trv_allocate(allocator, count, sizeof *(pointer)))
#define TRV_NEW_ALIGNED(allocator, pointer, count) \
    TRV_ALLOCATED((pointer) = trv_allocate_aligned(allocator, count, sizeof *(pointer)))
#define TRV_NEW_COPY(allocator, pointer, from, count) \
    TRV_ALLOCATED((pointer) = trv_allocate_copy(allocator, from, count, sizeof *(pointer)))

#endif
