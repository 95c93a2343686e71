// A sparse matrix as the tuned kernels see it: a list of rows, sharded or not.
#ifndef TRV_SPARSE_MATRIX_H
#define TRV_SPARSE_MATRIX_H

#include "sparse/sparse.h"

// The rows that a first level holds: all of them, or those of a hypersparse matrix that it lists.
typedef struct trv_row_list {
    size_t count;
    bool is_partial;
    const void *numbers;
} trv_row_list;

typedef struct trv_matrix {
    int64_t dims[2];
    trv_row_list rows;
    const trv_level *shard; // NULL if the arrays below hold every row.
    const void *starts;
    const void *columns;
    const void *values;
    size_t count; // Of entries.
} trv_matrix;

// The entries from `start` up to `end` of two arrays.
typedef struct trv_row {
    const void *columns;
    const void *values;
    size_t start;
    size_t end;
} trv_row;

// The view of a frozen tensor whose layout passes trv_layout_is_rows.
trv_matrix trv_matrix_of(const trv_tensor *tensor);

// The view of any sparse matrix or its transpose, with the algebra's elements and indices. What has
// to be converted for that is kept by the arena.
TRV_MUST_USE trv_status trv_matrix_open(const trv_tensor *tensor, bool transposed,
                                        trv_algebra algebra, trv_arena *arena,
                                        trv_matrix *out_matrix);

TRV_SPECIALIZED int64_t trv_row_number(bool wide, const trv_row_list *rows, size_t position) {
    return rows->is_partial ? trv_index_get(wide, rows->numbers, position) : (int64_t)position;
}

// The row at a position of the matrix's own list.
TRV_SPECIALIZED trv_row trv_matrix_at(bool wide, const trv_matrix *matrix, size_t position) {
    if (__builtin_expect(!matrix->shard, 1)) {
        return (trv_row){matrix->columns, matrix->values,
                         trv_index_get(wide, matrix->starts, position),
                         trv_index_get(wide, matrix->starts, position + 1)};
    }

    trv_fiber fiber = trv_shard_fiber(matrix->shard, position);
    if (!fiber.level) {
        return (trv_row){0};
    }
    return (trv_row){fiber.level->indices[0].data, fiber.level->child->values.data,
                     trv_index_get(wide, fiber.level->starts.data, fiber.position),
                     trv_index_get(wide, fiber.level->starts.data, fiber.position + 1)};
}

// The position of a row in a partial list, or SIZE_MAX.
size_t trv_row_list_find(bool wide, const trv_row_list *rows, int64_t number);

TRV_SPECIALIZED trv_row trv_matrix_row(bool wide, const trv_matrix *matrix, int64_t number) {
    size_t position = number;
    if (__builtin_expect(matrix->rows.is_partial, 0)) {
        position = trv_row_list_find(wide, &matrix->rows, number);
        if (position == SIZE_MAX) {
            return (trv_row){0};
        }
    }
    return trv_matrix_at(wide, matrix, position);
}

// The number of entries in the matrix's rows that lie at `positions` of a list, its own or another.
size_t trv_matrix_count(bool wide, const trv_matrix *matrix, const trv_row_list *rows,
                        trv_range positions);

#endif
