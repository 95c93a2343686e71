// Takes the buffers as they come to life, the larger first, and gives each the lowest gap that
// fits. The same few addresses are thus used again and again, and stay in cache.
#include "passes/memory.h"

#include <stdlib.h>

#include "base/arithmetic.h"

static int compare_starts(const void *left, const void *right) {
    const trv_lifetime *a = *(trv_lifetime *const *)left;
    const trv_lifetime *b = *(trv_lifetime *const *)right;
    if (a->first != b->first) {
        return a->first < b->first ? -1 : 1;
    }
    if (a->size != b->size) {
        return a->size > b->size ? -1 : 1;
    }
    return (a > b) - (a < b);
}

// `link` heads the buffers placed so far, by offset. Those that have ended are dropped on the way.
static void place(trv_lifetime **link, trv_lifetime *buffer) {
    buffer->offset = 0;
    while (*link) {
        trv_lifetime *other = *link;
        if (other->last < buffer->first) {
            *link = other->next;
        } else if (other->offset - buffer->offset >= buffer->size) {
            break;
        } else {
            buffer->offset = other->offset + trv_round_up(other->size, TRV_ALIGNMENT);
            link = &other->next;
        }
    }

    buffer->next = *link;
    *link = buffer;
}

size_t trv_plan_memory(trv_lifetime **lifetimes, size_t count) {
    qsort(lifetimes, count, sizeof *lifetimes, compare_starts);

    trv_lifetime *placed = NULL;
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        place(&placed, lifetimes[i]);
        ptrdiff_t end = 0;
        if (!TRV_CHECKED_ADD(lifetimes[i]->offset, lifetimes[i]->size, &end)) {
            return SIZE_MAX;
        }
        total = TRV_MAX(total, (size_t)end);
    }
    return total;
}
