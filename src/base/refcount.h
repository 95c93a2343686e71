// The reference count of a handle.
#ifndef TRV_BASE_REFCOUNT_H
#define TRV_BASE_REFCOUNT_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

// Counts the references beyond the first, so that zeroed memory starts with one.
typedef struct trv_refcount {
    atomic_size_t extra;
} trv_refcount;

static inline void trv_refcount_retain(trv_refcount *count) {
    atomic_fetch_add_explicit(&count->extra, 1, memory_order_relaxed);
}

// True when the last reference is gone.
static inline bool trv_refcount_release(trv_refcount *count) {
    return atomic_fetch_sub_explicit(&count->extra, 1, memory_order_acq_rel) == 0;
}

static inline bool trv_refcount_is_unique(trv_refcount *count) {
    return atomic_load_explicit(&count->extra, memory_order_acquire) == 0;
}

#endif
