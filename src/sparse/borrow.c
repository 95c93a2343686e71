// A caller's CSR, CSC or COO arrays as levels, and back.
#include "sparse/sparse.h"

// The arrays that a level of sorted entries uses, in its own order of axes.
static const void *const *indices_of(const trv_sparse_arrays *arrays) {
    return arrays->indices + (arrays->scheme == TRV_SPARSE_CSR);
}

static trv_status check_array(const void *array, size_t count, size_t size, const char *name) {
    TRV_REQUIRE(array || count == 0, TRV_INVALID_ARGUMENT, "the %s are NULL", name);
    TRV_REQUIRE((uintptr_t)array % size == 0, TRV_INVALID_ARGUMENT,
                "the %s must be aligned to %zu bytes", name, size);
    return TRV_OK;
}

static trv_status check_starts(const trv_level *list) {
    int64_t previous = 0;
    for (size_t position = 0; position <= list->positions; position++) {
        int64_t start = trv_index_get(list->wide, list->starts.data, position);
        TRV_REQUIRE(position > 0 || start == 0, TRV_INVALID_DATA,
                    "expected starts[0] to be 0, found %lld", (long long)start);
        TRV_REQUIRE(start >= previous, TRV_INVALID_DATA,
                    "starts[%zu] is %lld, which is below the %lld before it", position,
                    (long long)start, (long long)previous);
        previous = start;
    }

    TRV_REQUIRE((size_t)previous == list->count, TRV_INVALID_DATA,
                "expected the last of the starts to be the count of %zu, found %lld", list->count,
                (long long)previous);
    return TRV_OK;
}

static trv_status check_entry(const trv_level *list, size_t entry, bool is_first) {
    bool ascends = is_first;
    bool is_decided = is_first;
    for (int axis = 0; axis < list->axes; axis++) {
        int64_t index = trv_index_get(list->wide, list->indices[axis].data, entry);
        TRV_REQUIRE(index >= 0 && index < list->dims[axis], TRV_INVALID_DATA,
                    "entry %zu has the index %lld on an axis of %lld", entry, (long long)index,
                    (long long)list->dims[axis]);
        if (!is_decided) {
            int64_t before = trv_index_get(list->wide, list->indices[axis].data, entry - 1);
            ascends = index > before;
            is_decided = index != before;
        }
    }

    TRV_REQUIRE(ascends, TRV_INVALID_DATA,
                "entry %zu %s the one before it: sort the arrays and add up duplicates, or use "
                "trv_sparse_from_entries",
                entry, is_decided ? "belongs ahead of" : "repeats");
    return TRV_OK;
}

static trv_status check_list(trv_level *list) {
    TRV_TRY(check_starts(list));
    for (trv_fiber fiber = {list, 0}; fiber.position < list->positions; fiber.position++) {
        trv_range span = trv_list_level.entries(fiber);
        for (size_t entry = span.start; entry < span.end; entry++) {
            TRV_TRY(check_entry(list, entry, entry == span.start));
        }
    }
    return TRV_OK;
}

static trv_status attach_starts(trv_sparse *sparse, const trv_type *type,
                                const trv_sparse_arrays *arrays) {
    trv_level *root = sparse->root;
    if (arrays->scheme == TRV_SPARSE_COO) {
        TRV_TRY(trv_level_assemble(root, 1));
        trv_index_set(root->wide, root->starts.data, 1, (int64_t)arrays->count);
        return TRV_OK;
    }

    trv_level *list = root->child;
    sparse->is_column_major = arrays->scheme == TRV_SPARSE_CSC;
    root->positions = 1;
    root->dims[0] = type->dims[sparse->is_column_major];
    list->dims[0] = type->dims[!sparse->is_column_major];
    list->positions = root->dims[0];

    size_t size = trv_index_size(root->wide);
    list->starts = trv_slab_borrow(arrays->starts, (list->positions + 1) * size);
    return check_array(arrays->starts, 1, size, "starts");
}

static trv_status attach(trv_sparse *sparse, const trv_type *type,
                         const trv_sparse_arrays *arrays) {
    TRV_TRY(attach_starts(sparse, type, arrays));
    trv_level *list = arrays->scheme == TRV_SPARSE_COO ? sparse->root : sparse->root->child;
    list->open = list->positions;
    list->count = arrays->count;
    list->child->positions = arrays->count;

    size_t size = trv_index_size(list->wide);
    for (int axis = 0; axis < list->axes; axis++) {
        TRV_TRY(check_array(indices_of(arrays)[axis], arrays->count, size, "indices"));
        list->indices[axis] = trv_slab_borrow(indices_of(arrays)[axis], arrays->count * size);
    }
    if (arrays->values) {
        size = trv_dtype_size(type->dtype);
        TRV_TRY(check_array(arrays->values, arrays->count, size, "values"));
        list->child->values = trv_slab_borrow(arrays->values, arrays->count * size);
    }
    return check_list(list);
}

static trv_status layout_of(const trv_type *type, const trv_sparse_arrays *arrays,
                            trv_layout *out_layout) {
    TRV_REQUIRE((unsigned)arrays->scheme <= TRV_SPARSE_COO, TRV_INVALID_ARGUMENT,
                "%d is not a scheme of arrays", (int)arrays->scheme);
    TRV_REQUIRE(arrays->index_dtype == TRV_I32 || arrays->index_dtype == TRV_I64,
                TRV_INVALID_ARGUMENT, "expected indices of i32 or i64, found %s",
                trv_dtype_name(arrays->index_dtype));

    const char *format = arrays->scheme == TRV_SPARSE_COO ? "SparseCOO(Element)" : TRV_FORMAT_CSR;
    trv_sparse_options options = {.format = format, .index_dtype = arrays->index_dtype};
    *out_layout = (trv_layout){.dtype = type->dtype};
    TRV_TRY(trv_layout_apply(out_layout, &options, type, 1));
    if (!arrays->values) {
        out_layout->kinds[out_layout->count - 1] = TRV_LEVEL_PATTERN;
    }
    return TRV_OK;
}

trv_status trv_sparse_borrow(trv_runtime *runtime, trv_type type, const trv_sparse_arrays *arrays,
                             void (*release)(void *owner), void *owner, trv_tensor **out_tensor) {
    TRV_REQUIRE_ARGUMENT(out_tensor);
    *out_tensor = NULL;
    TRV_REQUIRE_ARGUMENT(runtime);
    TRV_REQUIRE_ARGUMENT(arrays);
    TRV_TRY(trv_sparse_check_type(&type));

    trv_layout layout;
    TRV_TRY(layout_of(&type, arrays, &layout));
    TRV_TRY(trv_sparse_declare(runtime, &type, &layout, out_tensor));
    trv_sparse *sparse = trv_sparse_of(*out_tensor);
    TRV_TRY(trv_sparse_finish(attach(sparse, &type, arrays), out_tensor));
    sparse->release = release;
    sparse->owner = owner;
    return TRV_OK;
}

trv_status trv_sparse_get_arrays(const trv_tensor *tensor, trv_sparse_arrays *out_arrays) {
    TRV_REQUIRE_ARGUMENT(out_arrays);
    *out_arrays = (trv_sparse_arrays){0};
    TRV_TRY(trv_sparse_check(tensor));

    const trv_sparse *sparse = trv_sparse_of(tensor);
    const trv_layout *layout = &sparse->layout;
    trv_level_kind first = layout->kinds[0];
    bool is_coo = layout->count == 2 && (first == TRV_LEVEL_COO || first == TRV_LEVEL_LIST);
    bool is_compressed =
        layout->count == 3 && first == TRV_LEVEL_DENSE && trv_layout_is_rows(layout);
    TRV_REQUIRE(is_coo || is_compressed, TRV_INVALID_ARGUMENT,
                "expected CSR, CSC or COO, found %s: convert it first",
                trv_layout_describe(layout).text);

    const trv_level *list = is_coo ? sparse->root : sparse->root->child;
    trv_sparse_scheme compressed = sparse->is_column_major ? TRV_SPARSE_CSC : TRV_SPARSE_CSR;
    out_arrays->scheme = is_coo ? TRV_SPARSE_COO : compressed;
    out_arrays->index_dtype = layout->wide ? TRV_I64 : TRV_I32;
    out_arrays->count = list->count;
    out_arrays->values = list->child->values.data;
    for (int axis = 0; axis < list->axes; axis++) {
        out_arrays->indices[axis + (out_arrays->scheme == TRV_SPARSE_CSR)] =
            list->indices[axis].data;
    }

    static const int64_t no_rows = 0;
    if (is_compressed) {
        out_arrays->starts = list->positions > 0 ? list->starts.data : &no_rows;
    }
    return TRV_OK;
}
