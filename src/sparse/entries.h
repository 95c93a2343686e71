// A flat list of entries, an array for each axis and one of values: the form in which tensors are
// read from files, reordered and converted.
#ifndef TRV_SPARSE_ENTRIES_H
#define TRV_SPARSE_ENTRIES_H

#include "base/pool.h"
#include "sparse/layout.h"
#include "sparse/slab.h"

typedef struct trv_entries {
    const trv_allocator *allocator;
    trv_type type;
    bool wide;
    size_t count;
    size_t capacity;
    trv_slab indices[TRV_MAX_RANK];
    trv_slab values;
    trv_pool *pool; // For sorting. May be NULL.
} trv_entries;

trv_entries trv_entries_empty(const trv_allocator *allocator, const trv_type *type);
void trv_entries_free(trv_entries *entries);

TRV_MUST_USE trv_status trv_entries_reserve(trv_entries *entries, size_t capacity);
TRV_MUST_USE trv_status trv_entries_push(trv_entries *entries, const int64_t *index,
                                         trv_datum value);

// Adds those of another list of the same type.
TRV_MUST_USE trv_status trv_entries_append(trv_entries *entries, const trv_entries *more);

static inline int64_t trv_entries_index(const trv_entries *entries, int axis, size_t at) {
    return trv_index_get(entries->wide, entries->indices[axis].data, at);
}

static inline trv_datum trv_entries_value(const trv_entries *entries, size_t at) {
    return trv_datum_get(entries->type.dtype, entries->values.data, at);
}

// Where an entry lies among the elements of a dense tensor.
static inline size_t trv_entries_offset(const trv_entries *entries, size_t at) {
    size_t offset = 0;
    for (int axis = 0; axis < entries->type.rank; axis++) {
        offset = offset * entries->type.dims[axis] + trv_entries_index(entries, axis, at);
    }
    return offset;
}

// Copies an entry's index, and gives its value.
trv_datum trv_entries_get(const trv_entries *entries, size_t at, int64_t *out_index);
void trv_entries_set(trv_entries *entries, size_t at, const int64_t *index, trv_datum value);

// Negative, 0 or positive, by the axes from `first_axis` on.
static inline int trv_entries_compare(const trv_entries *a, size_t at_a, const trv_entries *b,
                                      size_t at_b, int first_axis) {
    for (int axis = first_axis; axis < a->type.rank; axis++) {
        int64_t index_a = trv_entries_index(a, axis, at_a);
        int64_t index_b = trv_entries_index(b, axis, at_b);
        if (index_a != index_b) {
            return index_a < index_b ? -1 : 1;
        }
    }
    return 0;
}

// Axis k becomes what axis `axes[k]` was. Those that are not listed are dropped.
void trv_entries_select_axes(trv_entries *entries, const trv_ints *axes);

// Into ascending order. Entries with the same index keep theirs.
TRV_MUST_USE trv_status trv_entries_sort(trv_entries *entries);

// Sorts, and combines the entries that share an index from first to last.
TRV_MUST_USE trv_status trv_entries_combine(trv_entries *entries, trv_combiner combiner);

#endif
