// Conversions of a tensor's format, element type, axes, dimensions and fill value.
//
// One that changes only the leaves shares or copies the tree. Compacting a sharded matrix copies
// rows in parallel. Any other lists the entries, and builds a new tree from them.
#include "kernels/convert.h"
#include "base/arithmetic.h"
#include "sparse/kernels.h"

trv_status trv_operand_keep(trv_tensor *tensor, trv_arena *arena, const trv_tensor **out_tensor) {
    *out_tensor = tensor;
    return trv_tensor_give(tensor, arena);
}

typedef struct leaf_change {
    trv_isa isa;
    const trv_layout *layout;
} leaf_change;

static trv_status change_values(trv_level *leaf, const leaf_change *change) {
    const trv_layout *layout = change->layout;
    trv_level_kind kind = layout->kinds[layout->count - 1];
    if (kind == leaf->kind && layout->dtype == leaf->dtype) {
        return TRV_OK;
    }

    trv_slab values = {0};
    if (kind == TRV_LEVEL_ELEMENT && leaf->positions > 0) {
        TRV_TRY(trv_slab_extend(leaf->allocator, &values, leaf->positions,
                                trv_dtype_size(layout->dtype)));
        if (leaf->kind == TRV_LEVEL_PATTERN) {
            trv_data_fill(layout->dtype, values.data, 0, leaf->positions, trv_datum_of(1));
        } else {
            trv_convert_elements(change->isa, layout->dtype, values.data, leaf->dtype,
                                 leaf->values.data, leaf->positions);
        }
    }
    trv_slab_free(leaf->allocator, &leaf->values);
    leaf->values = values;
    leaf->kind = kind;
    return TRV_OK;
}

static trv_status change_level(trv_level *level, void *context) {
    const leaf_change *change = context;
    if (!level->child) {
        TRV_TRY(change_values(level, change));
    }
    level->dtype = change->layout->dtype;
    level->fill = change->layout->fill;
    return TRV_OK;
}

// A tensor with other leaves over the same levels, which it borrows or copies.
static trv_status with_leaves(const trv_tensor *tensor, trv_level_kind kind, trv_dtype dtype,
                              trv_datum fill, bool borrows, trv_tensor **out_tensor) {
    TRV_TRY(trv_sparse_share(tensor, out_tensor));
    trv_sparse *sparse = trv_sparse_of(*out_tensor);
    sparse->layout.kinds[sparse->layout.count - 1] = kind;
    sparse->layout.dtype = dtype;
    sparse->layout.fill = fill;
    sparse->is_frozen = false;
    (*out_tensor)->type.dtype = dtype;

    leaf_change change = {tensor->runtime->isa, &sparse->layout};
    trv_status status = trv_level_each(sparse->root, change_level, &change);
    return trv_sparse_finish(status || borrows ? status : trv_level_own(sparse->root), out_tensor);
}

trv_status trv_operand_cast(const trv_tensor *tensor, trv_dtype dtype, trv_arena *arena,
                            const trv_tensor **out_tensor) {
    const trv_sparse *sparse = trv_sparse_of(tensor);
    bool is_pattern = sparse && trv_layout_find(&sparse->layout, TRV_LEVEL_PATTERN) >= 0;
    if (tensor->type.dtype == dtype && !is_pattern) {
        *out_tensor = tensor;
        return TRV_OK;
    }

    trv_tensor *cast = NULL;
    trv_datum fill = trv_operand_fill(tensor, dtype);
    TRV_TRY(sparse ? with_leaves(tensor, TRV_LEVEL_ELEMENT, dtype, fill, true, &cast)
                   : trv_convert_tensor(tensor, dtype, &cast));
    return trv_operand_keep(cast, arena, out_tensor);
}

// Applies the options to the layout of values that already have their fill value.
static trv_status apply_keeping_fill(trv_layout *layout, const trv_sparse_options *options,
                                     const trv_type *type, size_t task_count) {
    trv_datum fill = layout->fill;
    TRV_TRY(trv_layout_apply(layout, options, type, task_count));
    TRV_REQUIRE(trv_datum_same(layout->dtype, fill, layout->fill), TRV_INVALID_ARGUMENT,
                "the fill value is %s, and the format '%s' has %s: write Element without one, or "
                "change it with trv_sparse_with_fill",
                trv_datum_text(layout->dtype, fill).text, options->format,
                trv_datum_text(layout->dtype, layout->fill).text);
    return TRV_OK;
}

trv_status trv_sparse_build_result(trv_runtime *runtime, trv_entries *entries, trv_datum fill,
                                   const trv_sparse_options *options, trv_tensor **out_tensor) {
    trv_layout layout = trv_layout_default(&entries->type, fill, entries->count);
    layout.count = entries->type.rank > 0 ? layout.count : 0;
    TRV_TRY(
        apply_keeping_fill(&layout, options, &entries->type, trv_runtime_thread_count(runtime)));
    return trv_sparse_build(runtime, entries, &layout, out_tensor);
}

// Sorts the entries and builds a tensor, if `status` is TRV_OK. Frees them in any case.
static trv_status rebuild(trv_status status, trv_runtime *runtime, trv_entries *entries,
                          const trv_layout *layout, trv_tensor **out_tensor) {
    if (!status && layout->count > 0) {
        status = trv_entries_sort(entries);
    }
    if (!status) {
        status = trv_sparse_build(runtime, entries, layout, out_tensor);
    }
    trv_entries_free(entries);
    return status;
}

static trv_layout without_shard(trv_layout layout) {
    int shard = trv_layout_find(&layout, TRV_LEVEL_SHARD);
    if (shard >= 0) {
        trv_layout_remove(&layout, shard);
    }
    layout.task_count = 1;
    return layout;
}

static trv_status convert(const trv_tensor *tensor, const trv_layout *layout,
                          trv_tensor **out_tensor) {
    const trv_sparse *sparse = trv_sparse_of(tensor);
    if (!sparse && layout->count == 0) {
        return trv_convert_tensor(tensor, layout->dtype, out_tensor);
    }

    if (sparse && trv_layout_is_rows(&sparse->layout) && !sparse->is_column_major) {
        trv_layout compact = without_shard(sparse->layout);
        if (trv_layout_equal(layout, &compact) && layout->kinds[2] == TRV_LEVEL_ELEMENT) {
            return trv_matrix_compact(tensor, out_tensor);
        }
    }

    trv_entries entries;
    trv_status status = trv_sparse_gather(tensor, layout->dtype, layout->fill, &entries);
    return rebuild(status, tensor->runtime, &entries, layout, out_tensor);
}

static trv_status sparsify(const trv_tensor *tensor, trv_dtype dtype,
                           const trv_sparse_options *options, trv_tensor **out_tensor) {
    trv_type type = trv_type_with_dtype(&tensor->type, dtype);
    trv_layout layout = trv_layout_default(&type, trv_datum_of(0), trv_type_elements(&type));
    TRV_TRY(trv_layout_apply(&layout, options, &type, trv_runtime_thread_count(tensor->runtime)));
    return convert(tensor, &layout, out_tensor);
}

static trv_status convert_sparse(const trv_tensor *tensor, trv_dtype dtype,
                                 const trv_sparse_options *options, trv_tensor **out_tensor) {
    trv_layout layout = trv_sparse_of(tensor)->layout;
    layout.dtype = dtype;
    layout.fill = trv_operand_fill(tensor, dtype);
    TRV_TRY(apply_keeping_fill(&layout, options, &tensor->type,
                               trv_runtime_thread_count(tensor->runtime)));
    return convert(tensor, &layout, out_tensor);
}

trv_status trv_sparse_convert(const trv_tensor *tensor, const trv_sparse_options *options,
                              trv_tensor **out_tensor) {
    TRV_REQUIRE_ARGUMENT(out_tensor);
    *out_tensor = NULL;
    TRV_TRY(trv_sparse_check_operand(tensor));
    trv_sparse_options chosen;
    TRV_TRY(trv_sparse_options_read(options, &chosen));
    trv_dtype dtype = chosen.dtype ? chosen.dtype : trv_dtype_join(0, tensor->type.dtype);
    uint64_t host_mode = trv_float_mode_enter();
    trv_status status =
        (trv_sparse_of(tensor) ? convert_sparse : sparsify)(tensor, dtype, &chosen, out_tensor);
    trv_float_mode_leave(host_mode);
    return status;
}

static trv_status convert_result(const trv_tensor *tensor, const trv_sparse_options *options,
                                 trv_datum fill, trv_tensor **out_tensor) {
    const trv_sparse *sparse = trv_sparse_of(tensor);
    trv_layout own = {.dtype = tensor->type.dtype, .fill = fill, .task_count = 1};
    own = sparse ? sparse->layout : own;

    bool is_sharded = trv_layout_find(&own, TRV_LEVEL_SHARD) >= 0;
    size_t task_count = is_sharded ? own.task_count : trv_runtime_thread_count(tensor->runtime);
    trv_layout layout = own;
    TRV_TRY(apply_keeping_fill(&layout, options, &tensor->type, task_count));
    if (trv_layout_equal(&layout, &own) || (!sparse && layout.count == 0)) {
        *out_tensor = trv_tensor_retain((trv_tensor *)tensor);
        return TRV_OK;
    }
    return convert(tensor, &layout, out_tensor);
}

trv_status trv_sparse_deliver(const trv_sparse_options *options, trv_datum fill,
                              trv_tensor **tensor) {
    trv_tensor *computed = *tensor;
    *tensor = NULL;
    trv_status status = convert_result(computed, options, fill, tensor);
    trv_tensor_release(computed);
    return status;
}

static trv_status begin(const trv_tensor *tensor, trv_tensor **out_tensor) {
    TRV_REQUIRE(out_tensor, TRV_INVALID_ARGUMENT, "out_tensor is NULL");
    *out_tensor = NULL;
    return trv_sparse_check(tensor);
}

trv_status trv_sparse_compact(const trv_tensor *tensor, trv_tensor **out_tensor) {
    TRV_TRY(begin(tensor, out_tensor));
    trv_layout layout = without_shard(trv_sparse_of(tensor)->layout);
    if (trv_layout_stores_fill(&layout)) {
        layout.kinds[layout.count - 1] = TRV_LEVEL_ELEMENT;
    }
    return convert(tensor, &layout, out_tensor);
}

// The tensor's layout for entries of other dimensions. A Dense level that would now hold little but
// empty fibers becomes a SparseList.
static trv_layout layout_for(const trv_tensor *tensor, const trv_entries *entries) {
    trv_layout layout = trv_sparse_of(tensor)->layout;
    trv_layout usual = trv_layout_default(&entries->type, layout.fill, entries->count);
    if (layout.kinds[0] == TRV_LEVEL_DENSE && entries->type.rank >= 2 &&
        entries->type.dims[0] > tensor->type.dims[0]) {
        layout.kinds[0] = usual.kinds[0];
    }
    layout.wide |= usual.wide;
    return layout;
}

static trv_status gather_own(const trv_tensor *tensor, trv_entries *out_entries) {
    return trv_sparse_gather(tensor, tensor->type.dtype, trv_datum_of(0), out_entries);
}

trv_status trv_sparse_transpose(const trv_tensor *tensor, trv_ints axes, trv_tensor **out_tensor) {
    TRV_TRY(begin(tensor, out_tensor));
    bool is_permutation = axes.count == tensor->type.rank;
    for (int axis = 0; axis < axes.count && is_permutation; axis++) {
        is_permutation = trv_ints_find(&axes, axis) >= 0;
    }
    TRV_REQUIRE(is_permutation, TRV_INVALID_ARGUMENT,
                "expected a permutation of the axes of %s, found %s", TRV_SHOW_TYPE(&tensor->type),
                TRV_SHOW_INTS(&axes));

    trv_entries entries;
    trv_status status = gather_own(tensor, &entries);
    trv_entries_select_axes(&entries, &axes);
    trv_layout layout = layout_for(tensor, &entries);
    return rebuild(status, tensor->runtime, &entries, &layout, out_tensor);
}

static trv_status keep_inside(const trv_entries *entries, trv_entries *inside) {
    for (size_t at = 0; at < entries->count; at++) {
        int64_t index[TRV_MAX_RANK];
        trv_datum value = trv_entries_get(entries, at, index);
        bool fits = true;
        for (int axis = 0; axis < inside->type.rank; axis++) {
            fits &= index[axis] < inside->type.dims[axis];
        }
        if (fits) {
            TRV_TRY(trv_entries_push(inside, index, value));
        }
    }
    return TRV_OK;
}

trv_status trv_sparse_resize(const trv_tensor *tensor, trv_ints dims, trv_tensor **out_tensor) {
    TRV_TRY(begin(tensor, out_tensor));
    TRV_REQUIRE(dims.count == tensor->type.rank, TRV_INVALID_ARGUMENT,
                "expected %d dimensions for %s, found %d", tensor->type.rank,
                TRV_SHOW_TYPE(&tensor->type), dims.count);
    trv_type type = trv_type_of(tensor->type.dtype, dims);
    TRV_TRY(trv_sparse_check_type(&type));

    trv_entries entries;
    trv_entries inside = trv_entries_empty(&tensor->runtime->allocator, &type);
    trv_status status = gather_own(tensor, &entries);
    if (!status) {
        status = keep_inside(&entries, &inside);
    }
    trv_entries_free(&entries);

    trv_layout layout = layout_for(tensor, &inside);
    return rebuild(status, tensor->runtime, &inside, &layout, out_tensor);
}

// Under a Dense last level the entries must be told from the fill value, so the tree is rebuilt.
static trv_status replace_leaves(const trv_tensor *tensor, trv_level_kind kind, trv_dtype dtype,
                                 trv_datum fill, trv_tensor **out_tensor) {
    trv_layout layout = trv_sparse_of(tensor)->layout;
    if (!trv_layout_stores_fill(&layout)) {
        return with_leaves(tensor, kind, dtype, fill, false, out_tensor);
    }

    trv_entries entries;
    trv_status status = trv_sparse_gather(tensor, dtype, fill, &entries);
    if (kind == TRV_LEVEL_PATTERN && !status) {
        trv_data_fill(dtype, entries.values.data, 0, entries.count, trv_datum_of(1));
    }
    layout.dtype = dtype;
    layout.fill = fill;
    return rebuild(status, tensor->runtime, &entries, &layout, out_tensor);
}

trv_status trv_sparse_pattern(const trv_tensor *tensor, trv_tensor **out_tensor) {
    TRV_TRY(begin(tensor, out_tensor));
    return replace_leaves(tensor, TRV_LEVEL_PATTERN, TRV_BOOL, trv_datum_of(0), out_tensor);
}

trv_status trv_sparse_with_fill(const trv_tensor *tensor, const void *value,
                                trv_tensor **out_tensor) {
    TRV_TRY(begin(tensor, out_tensor));
    TRV_REQUIRE_ARGUMENT(value);
    trv_dtype dtype = tensor->type.dtype;
    return replace_leaves(tensor, TRV_LEVEL_ELEMENT, dtype, trv_datum_get(dtype, value, 0),
                          out_tensor);
}
