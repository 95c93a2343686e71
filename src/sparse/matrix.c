#include "sparse/matrix.h"

trv_matrix trv_matrix_of(const trv_tensor *tensor) {
    const trv_level *root = trv_sparse_of(tensor)->root;
    const trv_level *shard = root->child->kind == TRV_LEVEL_SHARD ? root->child : NULL;
    const trv_level *list = shard ? shard->child : root->child;
    bool is_partial = root->kind != TRV_LEVEL_DENSE;
    return (trv_matrix){
        .dims = {root->dims[0], list->dims[0]},
        .rows = {is_partial ? root->count : (size_t)root->dims[0], is_partial,
                 root->indices[0].data},
        .shard = shard,
        .starts = list->starts.data,
        .columns = list->indices[0].data,
        .values = list->child->values.data,
        .count = trv_level_stored_count(root),
    };
}

static trv_status rebuild_as_rows(const trv_tensor *tensor, bool transposed, trv_algebra algebra,
                                  trv_entries *entries, trv_tensor **out_tensor) {
    TRV_TRY(trv_sparse_gather(tensor, algebra.dtype, trv_datum_of(0), entries));
    if (transposed) {
        trv_entries_select_axes(entries, &TRV_INTS(1, 0));
    }
    TRV_TRY(trv_entries_sort(entries));

    trv_layout layout = trv_layout_default(&entries->type, trv_datum_of(0), entries->count);
    layout.wide = algebra.wide;
    return trv_sparse_build(tensor->runtime, entries, &layout, out_tensor);
}

trv_status trv_matrix_open(const trv_tensor *tensor, bool transposed, trv_algebra algebra,
                           trv_arena *arena, trv_matrix *out_matrix) {
    const trv_sparse *sparse = trv_sparse_of(tensor);
    if (sparse && trv_layout_is_rows(&sparse->layout) && sparse->is_column_major == transposed &&
        sparse->layout.wide == algebra.wide) {
        TRV_TRY(trv_operand_cast(tensor, algebra.dtype, arena, &tensor));
    } else {
        trv_entries entries;
        trv_tensor *rebuilt = NULL;
        trv_status status = rebuild_as_rows(tensor, transposed, algebra, &entries, &rebuilt);
        trv_entries_free(&entries);
        TRV_TRY(status);
        TRV_TRY(trv_operand_keep(rebuilt, arena, &tensor));
    }

    *out_matrix = trv_matrix_of(tensor);
    return TRV_OK;
}

size_t trv_row_list_find(bool wide, const trv_row_list *rows, int64_t number) {
    size_t position = trv_index_seek(wide, rows->numbers, 0, rows->count, number);
    bool is_there = position < rows->count && trv_row_number(wide, rows, position) == number;
    return is_there ? position : SIZE_MAX;
}

size_t trv_matrix_count(bool wide, const trv_matrix *matrix, const trv_row_list *rows,
                        trv_range positions) {
    bool is_own =
        rows->is_partial == matrix->rows.is_partial && rows->numbers == matrix->rows.numbers;
    if (is_own && !matrix->shard) {
        return trv_index_get(wide, matrix->starts, positions.end) -
               trv_index_get(wide, matrix->starts, positions.start);
    }

    size_t count = 0;
    for (size_t position = positions.start; position < positions.end; position++) {
        trv_row row = is_own ? trv_matrix_at(wide, matrix, position)
                             : trv_matrix_row(wide, matrix, trv_row_number(wide, rows, position));
        count += row.end - row.start;
    }
    return count;
}
