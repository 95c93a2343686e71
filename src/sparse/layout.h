// A layout is everything about how a sparse tensor is stored but its dimensions: a parsed format.
#ifndef TRV_SPARSE_LAYOUT_H
#define TRV_SPARSE_LAYOUT_H

#include "sparse/algebra.h"
#include "tensor/type.h"

typedef enum trv_level_kind {
    TRV_LEVEL_DENSE,
    TRV_LEVEL_LIST,
    TRV_LEVEL_COO,
    TRV_LEVEL_DICT,
    TRV_LEVEL_SHARD,
    TRV_LEVEL_ELEMENT,
    TRV_LEVEL_PATTERN,
    TRV_LEVEL_KIND_COUNT,
} trv_level_kind;

// A level for each axis, a Shard and a leaf.
#define TRV_MAX_LEVELS (TRV_MAX_RANK + 2)

typedef struct trv_layout {
    int count; // 0 stands for an ordinary dense tensor.
    trv_level_kind kinds[TRV_MAX_LEVELS];
    int axes[TRV_MAX_LEVELS]; // How many each level covers.

    trv_dtype dtype;
    trv_datum fill;
    bool wide;
    size_t task_count; // 1 without a Shard.
} trv_layout;

const char *trv_level_kind_name(trv_level_kind kind);

// Copies a caller's options over the defaults, and checks them.
TRV_MUST_USE trv_status trv_sparse_options_read(const trv_sparse_options *options,
                                                trv_sparse_options *out_options);

// A SparseList for each axis, under a Dense first level where `entry_count` makes that cheap.
trv_layout trv_layout_default(const trv_type *type, trv_datum fill, size_t entry_count);

// Changes what checked options name, for a tensor of `type`. The element type stays.
TRV_MUST_USE trv_status trv_layout_apply(trv_layout *layout, const trv_sparse_options *options,
                                         const trv_type *type, size_t thread_count);

// The place of the level of that kind, or -1.
int trv_layout_find(const trv_layout *layout, trv_level_kind kind);

void trv_layout_remove(trv_layout *layout, int place);
bool trv_layout_equal(const trv_layout *a, const trv_layout *b);
bool trv_type_needs_wide_indices(const trv_type *type);

// True for Dense or SparseList, then perhaps a Shard, then SparseList and a leaf.
bool trv_layout_is_rows(const trv_layout *layout);

// True if the level above the leaf is Dense, and so stores the fill value like any other.
bool trv_layout_stores_fill(const trv_layout *layout);

trv_type_text trv_layout_describe(const trv_layout *layout);

#endif
