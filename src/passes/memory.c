// Takes the buffers as they come to life, the larger first, and gives each the lowest gap that
// fits. The same few addresses are thus used again and again, and stay in cache.
//
// The living buffers form a treap by offset, so a wide graph's many are not searched one by one.
#include "passes/memory.h"

#include <stdlib.h>

#include "base/arithmetic.h"
#include "base/hash.h"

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

static size_t end_of(const trv_lifetime *buffer) {
    return buffer->offset + trv_round_up(buffer->size, TRV_ALIGNMENT);
}

// Sets a buffer's two subtrees, and gives it as the root of both.
static trv_lifetime *attach(trv_lifetime *below, trv_lifetime *root, trv_lifetime *above) {
    trv_lifetime_tree tree = {below, above, root->offset, end_of(root), 0, root->last};
    if (below) {
        tree.start = below->tree.start;
        tree.widest_gap = TRV_MAX(below->tree.widest_gap, root->offset - below->tree.end);
        tree.earliest_last = TRV_MIN(tree.earliest_last, below->tree.earliest_last);
    }
    if (above) {
        size_t gap = TRV_MAX(above->tree.widest_gap, above->tree.start - tree.end);
        tree.end = above->tree.end;
        tree.widest_gap = TRV_MAX(tree.widest_gap, gap);
        tree.earliest_last = TRV_MIN(tree.earliest_last, above->tree.earliest_last);
    }
    root->tree = tree;
    return root;
}

static bool outranks(const trv_lifetime *a, const trv_lifetime *b) {
    return trv_hash_integer((uintptr_t)a) > trv_hash_integer((uintptr_t)b);
}

static trv_lifetime *join(trv_lifetime *below, trv_lifetime *above) {
    if (!below || !above) {
        return below ? below : above;
    }
    return outranks(below, above)
               ? attach(below->tree.below, below, join(below->tree.above, above))
               : attach(join(below, above->tree.below), above, above->tree.above);
}

// A child that outranks its parent is rotated above it.
static trv_lifetime *insert(trv_lifetime *root, trv_lifetime *buffer) {
    if (!root) {
        return attach(NULL, buffer, NULL);
    }

    trv_lifetime *below = root->tree.below;
    trv_lifetime *above = root->tree.above;
    if (buffer->offset < root->offset) {
        below = insert(below, buffer);
        return outranks(below, root)
                   ? attach(below->tree.below, below, attach(below->tree.above, root, above))
                   : attach(below, root, above);
    }
    above = insert(above, buffer);
    return outranks(above, root)
               ? attach(attach(below, root, above->tree.below), above, above->tree.above)
               : attach(below, root, above);
}

static trv_lifetime *drop_ended(trv_lifetime *root, size_t now) {
    if (!root || root->tree.earliest_last >= now) {
        return root;
    }

    trv_lifetime *below = drop_ended(root->tree.below, now);
    trv_lifetime *above = drop_ended(root->tree.above, now);
    return root->last < now ? join(below, above) : attach(below, root, above);
}

static size_t lowest_gap(const trv_lifetime *root, size_t size) {
    size_t offset = 0;
    while (root) {
        const trv_lifetime *below = root->tree.below;
        if (below && (below->tree.start - offset >= size || below->tree.widest_gap >= size)) {
            root = below;
            continue;
        }

        offset = below ? below->tree.end : offset;
        if (root->offset - offset >= size) {
            break;
        }
        offset = end_of(root);
        root = root->tree.above;
    }
    return offset;
}

size_t trv_plan_memory(trv_lifetime **lifetimes, size_t count) {
    qsort(lifetimes, count, sizeof *lifetimes, compare_starts);

    trv_lifetime *living = NULL;
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        trv_lifetime *buffer = lifetimes[i];
        living = drop_ended(living, buffer->first);
        buffer->offset = lowest_gap(living, buffer->size);

        ptrdiff_t end = 0;
        if (!TRV_CHECKED_ADD(buffer->offset, buffer->size, &end)) {
            return SIZE_MAX;
        }
        total = TRV_MAX(total, (size_t)end);
        living = buffer->size > 0 ? insert(living, buffer) : living;
    }
    return total;
}
