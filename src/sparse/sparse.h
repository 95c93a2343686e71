// The inside of a sparse tensor: what its trv_tensor's `data` points to.
#ifndef TRV_SPARSE_SPARSE_H
#define TRV_SPARSE_SPARSE_H

#include "sparse/entries.h"
#include "sparse/level.h"
#include "tensor/tensor.h"

typedef struct trv_sparse {
    trv_tensor *tensor;      // The one that it belongs to. Plans rely on this being first.
    trv_tensor *next_result; // For a run that has made it: see backends/cpu/sparse.h.

    const trv_allocator *allocator;
    trv_layout layout;
    trv_level *root;
    bool is_frozen;

    // The levels take a matrix's columns first. Only borrowed CSC arrays are stored so.
    bool is_column_major;

    // What keeps borrowed arrays valid.
    void (*release)(void *owner);
    void *owner;
} trv_sparse;

// NULL for a tensor that is not sparse, or whose asynchronous run, which this waits for, has
// failed.
static inline trv_sparse *trv_sparse_of(const trv_tensor *tensor) {
    if (tensor->event) {
        trv_status_release(trv_event_wait(tensor->event));
    }
    return tensor->type.storage == TRV_SPARSE ? tensor->data : NULL;
}

// Check a tensor that a caller gave: sparse; sparse and frozen; or either that or dense with plain
// elements.
TRV_MUST_USE trv_status trv_sparse_check_any(const trv_tensor *tensor);
TRV_MUST_USE trv_status trv_sparse_check(const trv_tensor *tensor);
TRV_MUST_USE trv_status trv_sparse_check_operand(const trv_tensor *tensor);

TRV_MUST_USE trv_status trv_sparse_check_type(const trv_type *type);
TRV_MUST_USE trv_status trv_sparse_check_index(const trv_type *type, const int64_t *index);

// A thawed tensor whose levels have no positions yet.
TRV_MUST_USE trv_status trv_sparse_declare(trv_runtime *runtime, const trv_type *type,
                                           const trv_layout *layout, trv_tensor **out_tensor);

// The last step in making a tensor. Freezes it if `status` is TRV_OK, and else releases it.
TRV_MUST_USE trv_status trv_sparse_finish(trv_status status, trv_tensor **tensor);

// A frozen tensor that borrows the arrays of another, which must outlive it.
TRV_MUST_USE trv_status trv_sparse_share(const trv_tensor *tensor, trv_tensor **out_tensor);

// Stores an entry, for a single writer. `task` gets any Shard position that has no owner yet.
TRV_MUST_USE trv_status trv_sparse_put(trv_tensor *tensor, size_t task, const int64_t *index,
                                       trv_datum value);

// Stored entries, or all the elements of a dense tensor.
size_t trv_operand_count(const trv_tensor *tensor);

// Conversions, in build.c and convert.c

// The fill value as a `dtype`, or 0 for a dense tensor.
trv_datum trv_operand_fill(const trv_tensor *tensor, trv_dtype dtype);

// Lists the entries as `dtype`, in the order of storage. Where the last axis is dense, elements
// that equal the fill value, which is `fill` for a dense tensor, are left out. Free the list even
// on failure.
TRV_MUST_USE trv_status trv_sparse_gather(const trv_tensor *tensor, trv_dtype dtype, trv_datum fill,
                                          trv_entries *out_entries);

// A tensor of sorted entries that share no index. It may take the list's arrays.
TRV_MUST_USE trv_status trv_sparse_build(trv_runtime *runtime, trv_entries *entries,
                                         const trv_layout *layout, trv_tensor **out_tensor);

// The same for a user's entries, which are in any order and are added where they share an index.
// The checked options may name another fill value.
TRV_MUST_USE trv_status trv_sparse_build_given(trv_runtime *runtime, trv_entries *entries,
                                               trv_datum fill, bool is_pattern,
                                               const trv_sparse_options *options,
                                               trv_tensor **out_tensor);

// As trv_sparse_build, in the layout that checked options ask for. They cannot name another fill
// value.
TRV_MUST_USE trv_status trv_sparse_build_result(trv_runtime *runtime, trv_entries *entries,
                                                trv_datum fill, const trv_sparse_options *options,
                                                trv_tensor **out_tensor);

// Replaces a finished result with one in the layout that checked options ask for, unless it has
// that already. Releases it on failure.
TRV_MUST_USE trv_status trv_sparse_deliver(const trv_sparse_options *options, trv_datum fill,
                                           trv_tensor **tensor);

// The tensor itself, or else a copy that `arena` keeps, with elements of `dtype`. A sparse one gets
// an Element in place of a Pattern, and shares its indices.
TRV_MUST_USE trv_status trv_operand_cast(const trv_tensor *tensor, trv_dtype dtype,
                                         trv_arena *arena, const trv_tensor **out_tensor);

// Hands a tensor to the arena.
TRV_MUST_USE trv_status trv_operand_keep(trv_tensor *tensor, trv_arena *arena,
                                         const trv_tensor **out_tensor);

#endif
