// From tensors to lists of entries, and from those to tensors of any layout.
#include "base/arithmetic.h"
#include "sparse/sparse.h"

trv_datum trv_operand_fill(const trv_tensor *tensor, trv_dtype dtype) {
    const trv_sparse *sparse = trv_sparse_of(tensor);
    return sparse ? trv_datum_cast(tensor->type.dtype, sparse->layout.fill, dtype)
                  : trv_datum_of(0);
}

static trv_status gather_dense(const trv_tensor *tensor, trv_datum fill, trv_entries *entries) {
    const trv_type *type = &tensor->type;
    int64_t index[TRV_MAX_RANK] = {0};
    size_t count = trv_type_elements(type);
    for (size_t at = 0; at < count; at++) {
        trv_datum value = trv_datum_get(type->dtype, tensor->data, at);
        if (!trv_datum_same(type->dtype, value, fill)) {
            TRV_TRY(trv_entries_push(entries, index, value));
        }
        for (int axis = type->rank - 1; axis >= 0 && ++index[axis] == type->dims[axis]; axis--) {
            index[axis] = 0;
        }
    }
    return TRV_OK;
}

typedef struct gatherer {
    const trv_layout *layout;
    bool skips_fill;
    trv_entries *entries;
} gatherer;

static trv_status gather_entry(void *user, const int64_t *index, const void *element) {
    const gatherer *self = user;
    trv_dtype from = self->layout->dtype;
    trv_dtype to = self->entries->type.dtype;
    trv_datum value = trv_datum_get(from, element, 0);
    if (self->skips_fill && trv_datum_same(from, value, self->layout->fill)) {
        return TRV_OK;
    }
    return trv_entries_push(self->entries, index,
                            from == to ? value : trv_datum_cast(from, value, to));
}

trv_status trv_sparse_gather(const trv_tensor *tensor, trv_dtype dtype, trv_datum fill,
                             trv_entries *out_entries) {
    trv_type type = trv_type_with_dtype(&tensor->type, dtype);
    *out_entries = trv_entries_empty(&tensor->runtime->allocator, &type);
    out_entries->pool = tensor->runtime->pool;
    const trv_sparse *sparse = trv_sparse_of(tensor);
    if (sparse) {
        gatherer self = {&sparse->layout, trv_layout_stores_fill(&sparse->layout), out_entries};
        TRV_TRY(trv_entries_reserve(out_entries, trv_sparse_stored_count(tensor)));
        return trv_sparse_visit(tensor, gather_entry, &self);
    }

    trv_arena arena;
    trv_arena_init(&arena, out_entries->allocator);
    trv_status status = trv_operand_cast(tensor, dtype, &arena, &tensor);
    if (!status) {
        status = gather_dense(tensor, fill, out_entries);
    }
    trv_arena_clear(&arena);
    return status;
}

static trv_status build_dense(trv_runtime *runtime, const trv_entries *entries, trv_datum fill,
                              trv_tensor **out_tensor) {
    trv_type type = trv_type_with_dtype(&entries->type, entries->type.dtype);
    TRV_TRY(trv_tensor_allocate(runtime, &type, out_tensor));
    trv_data_fill(type.dtype, (*out_tensor)->data, 0, trv_type_elements(&type), fill);

    for (size_t at = 0; at < entries->count; at++) {
        trv_datum_set(type.dtype, (*out_tensor)->data, trv_entries_offset(entries, at),
                      trv_entries_value(entries, at));
    }
    return TRV_OK;
}

// A Shard's tasks get runs of positions with about the same number of entries.
static trv_status build_by_insertion(trv_tensor *tensor, const trv_entries *entries) {
    size_t share = trv_divide_up(entries->count, trv_sparse_of(tensor)->layout.task_count);
    for (size_t at = 0; at < entries->count; at++) {
        int64_t index[TRV_MAX_RANK];
        trv_datum value = trv_entries_get(entries, at, index);
        TRV_TRY(trv_sparse_put(tensor, at / share, index, value));
    }
    return TRV_OK;
}

// The list's columns and values are those of CSR already.
static void build_csr(trv_level *list, trv_entries *entries) {
    for (size_t at = 0; at < entries->count; at++) {
        size_t row = trv_entries_index(entries, 0, at);
        while (list->open < row) {
            trv_index_set(list->wide, list->starts.data, ++list->open, (int64_t)at);
        }
    }

    list->count = entries->count;
    list->indices[0] = trv_slab_take(&entries->indices[1]);
    list->indices[0].size = list->count * trv_index_size(list->wide);

    trv_level *leaf = list->child;
    leaf->positions = list->count;
    if (leaf->kind == TRV_LEVEL_ELEMENT) {
        leaf->values = trv_slab_take(&entries->values);
        leaf->values.size = list->count * trv_dtype_size(leaf->dtype);
    }
}

static trv_status fill_levels(trv_tensor *tensor, trv_entries *entries) {
    trv_sparse *sparse = trv_sparse_of(tensor);
    const trv_layout *layout = &sparse->layout;
    TRV_TRY(trv_level_assemble(sparse->root, 1));

    bool is_csr =
        trv_layout_is_rows(layout) && layout->count == 3 && layout->kinds[0] == TRV_LEVEL_DENSE;
    if (!is_csr || layout->wide != entries->wide || entries->count > INT32_MAX) {
        return build_by_insertion(tensor, entries);
    }
    build_csr(sparse->root->child, entries);
    return TRV_OK;
}

trv_status trv_sparse_build(trv_runtime *runtime, trv_entries *entries, const trv_layout *layout,
                            trv_tensor **out_tensor) {
    if (layout->count == 0) {
        return build_dense(runtime, entries, layout->fill, out_tensor);
    }
    TRV_TRY(trv_sparse_declare(runtime, &entries->type, layout, out_tensor));
    return trv_sparse_finish(fill_levels(*out_tensor, entries), out_tensor);
}

trv_status trv_sparse_build_given(trv_runtime *runtime, trv_entries *entries, trv_datum fill,
                                  bool is_pattern, const trv_sparse_options *options,
                                  trv_tensor **out_tensor) {
    entries->pool = runtime->pool;
    uint64_t host_mode = trv_float_mode_enter();
    trv_status status =
        trv_entries_combine(entries, is_pattern ? TRV_COMBINE_MAX : TRV_COMBINE_ADD);
    trv_float_mode_leave(host_mode);
    TRV_TRY(status);
    trv_layout layout = trv_layout_default(&entries->type, fill, entries->count);
    if (is_pattern && trv_datum_same(layout.dtype, fill, trv_datum_of(0))) {
        layout.kinds[layout.count - 1] = TRV_LEVEL_PATTERN;
    }
    TRV_TRY(trv_layout_apply(&layout, options, &entries->type, trv_runtime_thread_count(runtime)));
    return trv_sparse_build(runtime, entries, &layout, out_tensor);
}

static trv_status copy_entries(trv_entries *entries, size_t count, const int64_t *indices,
                               const void *values) {
    TRV_TRY(trv_entries_reserve(entries, count));
    const trv_type *type = &entries->type;
    for (size_t at = 0; at < count; at++) {
        const int64_t *index = type->rank > 0 ? indices + at * type->rank : NULL;
        trv_status status = trv_sparse_check_index(type, index);
        if (status) {
            return trv_annotate(status, "entry %zu", at);
        }
        trv_entries_set(entries, entries->count++, index,
                        values ? trv_datum_get(type->dtype, values, at) : trv_datum_of(1));
    }
    return TRV_OK;
}

trv_status trv_sparse_from_entries(trv_runtime *runtime, trv_type type, const int64_t *indices,
                                   const void *values, size_t count,
                                   const trv_sparse_options *options, trv_tensor **out_tensor) {
    TRV_REQUIRE_ARGUMENT(out_tensor);
    *out_tensor = NULL;
    TRV_REQUIRE_ARGUMENT(runtime);
    trv_sparse_options chosen;
    TRV_TRY(trv_sparse_options_read(options, &chosen));
    TRV_TRY(trv_sparse_check_type(&type));
    if (count > 0 && type.rank > 0) {
        TRV_REQUIRE_ARGUMENT(indices);
    }

    trv_entries entries = trv_entries_empty(&runtime->allocator, &type);
    trv_status status = copy_entries(&entries, count, indices, values);
    if (!status) {
        status =
            trv_sparse_build_given(runtime, &entries, trv_datum_of(0), false, &chosen, out_tensor);
    }
    trv_entries_free(&entries);
    return status;
}
