// A file or folder that is being written beside the one that it will replace, as
// NAME.N.trivet-partial with the lowest N that is free.
//
// Its writer holds a lock on it. One without a lock was left by a process that died, and the next
// writer of that name removes it. Where the file system has no locks, nothing is removed.
#ifndef TRV_BASE_PARTIAL_H
#define TRV_BASE_PARTIAL_H

#include "base/allocator.h"

#define TRV_PARTIAL_SUFFIX ".trivet-partial"

typedef struct trv_partial {
    const trv_allocator *allocator;
    char *target; // The path to replace: where the given one leads, if that is a link.
    char *path;
    int descriptor;
} trv_partial;

// Empty, and a file is open for writing.
TRV_MUST_USE trv_status trv_partial_create(const trv_allocator *allocator, const char *target,
                                           bool is_folder, trv_partial *out_partial);

// Renames it to its target.
TRV_MUST_USE trv_status trv_partial_publish(const trv_partial *partial);

// Removes it, unless it has been published.
void trv_partial_free(trv_partial *partial);

void trv_partial_remove_if_abandoned(const char *path);

#endif
