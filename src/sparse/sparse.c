// The life of a sparse tensor, and the checks of one that a caller gave.
#include "sparse/sparse.h"

trv_status trv_sparse_check_any(const trv_tensor *tensor) {
    TRV_REQUIRE(tensor, TRV_INVALID_ARGUMENT, "expected a tensor, found NULL");
    TRV_TRY(trv_tensor_require_host(tensor));
    TRV_REQUIRE(trv_sparse_of(tensor), TRV_INVALID_ARGUMENT, "expected a sparse tensor, found %s",
                TRV_SHOW_TYPE(&tensor->type));
    return TRV_OK;
}

trv_status trv_sparse_check(const trv_tensor *tensor) {
    TRV_TRY(trv_sparse_check_any(tensor));
    TRV_REQUIRE(trv_sparse_of(tensor)->is_frozen, TRV_INVALID_ARGUMENT,
                "%s is thawed: freeze it before reading it", TRV_SHOW_TYPE(&tensor->type));
    return TRV_OK;
}

trv_status trv_sparse_check_operand(const trv_tensor *tensor) {
    if (!tensor || tensor->type.storage != TRV_DENSE) {
        return trv_sparse_check(tensor);
    }
    TRV_REQUIRE(trv_dtype_is(tensor->type.dtype, TRV_KIND_PLAIN), TRV_UNSUPPORTED,
                "expected elements that are not quantized, found %s", TRV_SHOW_TYPE(&tensor->type));
    return trv_tensor_require_host(tensor);
}

trv_status trv_sparse_check_type(const trv_type *type) {
    trv_type sparse = *type;
    sparse.storage = TRV_SPARSE;
    TRV_TRY(trv_type_check(&sparse));
    TRV_REQUIRE(trv_type_is_static(type) && trv_dtype_is_sparse(type->dtype), TRV_INVALID_ARGUMENT,
                "expected f32, f64, i32, i64 or bool without symbols, found %s",
                TRV_SHOW_TYPE(type));
    return TRV_OK;
}

static void destroy(void *owner) {
    trv_sparse *sparse = owner;
    if (sparse->release) {
        sparse->release(sparse->owner);
    }
    trv_level_destroy(sparse->root);
    trv_free(sparse->allocator, sparse);
}

// A tensor that has no levels yet.
static trv_status wrap(trv_runtime *runtime, const trv_type *type, const trv_layout *layout,
                       trv_tensor **out_tensor) {
    *out_tensor = NULL;
    trv_sparse *sparse = NULL;
    TRV_TRY(TRV_NEW(&runtime->allocator, sparse, 1));
    *sparse = (trv_sparse){.allocator = &runtime->allocator, .layout = *layout};

    trv_type stored = trv_type_with_dtype(type, layout->dtype);
    stored.storage = TRV_SPARSE;
    trv_status status = trv_tensor_wrap(runtime, &stored, sparse, 0, destroy, sparse, out_tensor);
    if (status) {
        destroy(sparse);
        return status;
    }
    sparse->tensor = *out_tensor;
    return TRV_OK;
}

static trv_status release_on_failure(trv_status status, trv_tensor **tensor) {
    if (status) {
        trv_tensor_release(*tensor);
        *tensor = NULL;
    }
    return status;
}

trv_status trv_sparse_declare(trv_runtime *runtime, const trv_type *type, const trv_layout *layout,
                              trv_tensor **out_tensor) {
    TRV_TRY(wrap(runtime, type, layout, out_tensor));
    trv_level **root = &trv_sparse_of(*out_tensor)->root;
    return release_on_failure(trv_level_declare(&runtime->allocator, layout, type->dims, root),
                              out_tensor);
}

trv_status trv_sparse_finish(trv_status status, trv_tensor **tensor) {
    return release_on_failure(status ? status : trv_sparse_freeze(*tensor), tensor);
}

trv_status trv_sparse_share(const trv_tensor *tensor, trv_tensor **out_tensor) {
    const trv_sparse *source = trv_sparse_of(tensor);
    TRV_TRY(wrap(tensor->runtime, &tensor->type, &source->layout, out_tensor));
    trv_sparse *shared = trv_sparse_of(*out_tensor);
    shared->is_column_major = source->is_column_major;
    return trv_sparse_finish(trv_level_share(shared->allocator, source->root, &shared->root),
                             out_tensor);
}

trv_status trv_sparse_create(trv_runtime *runtime, trv_type type, const trv_sparse_options *options,
                             trv_tensor **out_tensor) {
    TRV_REQUIRE_ARGUMENT(out_tensor);
    *out_tensor = NULL;
    TRV_REQUIRE_ARGUMENT(runtime);
    trv_sparse_options chosen;
    TRV_TRY(trv_sparse_options_read(options, &chosen));
    TRV_TRY(trv_sparse_check_type(&type));

    trv_layout layout = trv_layout_default(&type, trv_datum_of(0), 0);
    for (int axis = 0; axis < type.rank; axis++) {
        layout.kinds[axis] = TRV_LEVEL_DICT;
    }
    TRV_TRY(trv_layout_apply(&layout, &chosen, &type, trv_runtime_thread_count(runtime)));
    TRV_REQUIRE(layout.count > 0, TRV_INVALID_ARGUMENT, "a sparse tensor needs a format of levels");
    for (int place = 0; place < trv_layout_find(&layout, TRV_LEVEL_SHARD); place++) {
        TRV_REQUIRE(layout.kinds[place] == TRV_LEVEL_DENSE, TRV_INVALID_ARGUMENT,
                    "the levels above a Shard must allow concurrent writes: expected Dense, "
                    "found %s",
                    trv_level_kind_name(layout.kinds[place]));
    }

    TRV_TRY(trv_sparse_declare(runtime, &type, &layout, out_tensor));
    return release_on_failure(trv_level_assemble(trv_sparse_of(*out_tensor)->root, 1), out_tensor);
}

trv_status trv_sparse_freeze(trv_tensor *tensor) {
    TRV_TRY(trv_sparse_check_any(tensor));
    trv_sparse *sparse = trv_sparse_of(tensor);
    if (sparse->is_frozen) {
        return TRV_OK;
    }

    trv_status status = trv_level_freeze(sparse->root);
    if (status) {
        // The arrays are owned already, so reopening the lists that were closed cannot fail.
        trv_status_release(trv_level_thaw(sparse->root));
        return status;
    }
    sparse->is_frozen = true;
    tensor->size = trv_level_bytes(sparse->root);
    return TRV_OK;
}

trv_status trv_sparse_thaw(trv_tensor *tensor) {
    TRV_TRY(trv_sparse_check_any(tensor));
    trv_sparse *sparse = trv_sparse_of(tensor);
    TRV_TRY(trv_level_thaw(sparse->root));
    sparse->is_frozen = false;
    return TRV_OK;
}

trv_status trv_sparse_clear(trv_tensor *tensor) {
    TRV_TRY(trv_sparse_check_any(tensor));
    trv_sparse *sparse = trv_sparse_of(tensor);
    trv_level *root = NULL;
    TRV_TRY(trv_level_declare(sparse->allocator, &sparse->layout, tensor->type.dims, &root));
    trv_status status = trv_level_assemble(root, 1);
    if (status) {
        trv_level_destroy(root);
        return status;
    }

    trv_level_destroy(sparse->root);
    sparse->root = root;
    sparse->is_frozen = false;
    sparse->is_column_major = false;
    return TRV_OK;
}

size_t trv_sparse_stored_count(const trv_tensor *tensor) {
    const trv_sparse *sparse = tensor ? trv_sparse_of(tensor) : NULL;
    return sparse && sparse->is_frozen ? trv_level_stored_count(sparse->root) : 0;
}

size_t trv_operand_count(const trv_tensor *tensor) {
    return trv_sparse_of(tensor) ? trv_sparse_stored_count(tensor)
                                 : trv_type_elements(&tensor->type);
}

trv_type_text trv_sparse_format(const trv_tensor *tensor) {
    const trv_sparse *sparse = tensor ? trv_sparse_of(tensor) : NULL;
    return sparse ? trv_layout_describe(&sparse->layout) : (trv_type_text){{0}};
}
