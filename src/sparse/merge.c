// Kernels that walk sorted rows from left to right: union, intersection and copy.
#include "base/arithmetic.h"
#include "sparse/kernels.h"
#include "sparse/produce.h"

enum {
    SEARCH_RATIO = 16 // An intersection searches a row that is this many times the other's length.
};

typedef struct merge_job {
    trv_merge merge;
    trv_row_list rows;
} merge_job;

TRV_SPECIALIZED trv_row row_of(bool wide, const trv_matrix *matrix, const trv_row_list *rows,
                               size_t position) {
    return rows->is_partial && matrix->rows.numbers == rows->numbers
               ? trv_matrix_at(wide, matrix, position)
               : trv_matrix_row(wide, matrix, trv_row_number(wide, rows, position));
}

// Rows often have the same columns, and the first loop runs while they do. After that, which of two
// columns comes first cannot be predicted, so the second loop does not branch on it: a row
// that does not have the lower one gives its fill value, by a choice between two addresses.
TRV_SPECIALIZED size_t unite_rows(trv_algebra algebra, trv_row a, trv_row b, const trv_cell *fills,
                                  void *columns, void *values, size_t count) {
    trv_dtype dtype = algebra.dtype;
    size_t size = trv_value_size(dtype);
    for (; a.start < a.end && b.start < b.end; a.start++, b.start++, count++) {
        int64_t column = trv_index_get(algebra.wide, a.columns, a.start);
        if (column != trv_index_get(algebra.wide, b.columns, b.start)) {
            break;
        }
        trv_index_set(algebra.wide, columns, count, column);
        trv_datum_set(dtype, values, count,
                      trv_algebra_sum(algebra, trv_datum_get(dtype, a.values, a.start),
                                      trv_datum_get(dtype, b.values, b.start)));
    }

    for (; a.start < a.end && b.start < b.end; count++) {
        int64_t a_column = trv_index_get(algebra.wide, a.columns, a.start);
        int64_t b_column = trv_index_get(algebra.wide, b.columns, b.start);
        bool from_a = a_column <= b_column;
        bool from_b = b_column <= a_column;
        const void *left[] = {&fills[0], (const char *)a.values + a.start * size};
        const void *right[] = {&fills[1], (const char *)b.values + b.start * size};

        trv_index_set(algebra.wide, columns, count, TRV_MIN(a_column, b_column));
        trv_datum_set(dtype, values, count,
                      trv_algebra_sum(algebra, trv_datum_get(dtype, left[from_a], 0),
                                      trv_datum_get(dtype, right[from_b], 0)));
        a.start += from_a;
        b.start += from_b;
    }

    for (; a.start < a.end; a.start++, count++) {
        trv_index_set(algebra.wide, columns, count,
                      trv_index_get(algebra.wide, a.columns, a.start));
        trv_datum_set(dtype, values, count,
                      trv_algebra_sum(algebra, trv_datum_get(dtype, a.values, a.start),
                                      trv_datum_get(dtype, &fills[1], 0)));
    }
    for (; b.start < b.end; b.start++, count++) {
        trv_index_set(algebra.wide, columns, count,
                      trv_index_get(algebra.wide, b.columns, b.start));
        trv_datum_set(dtype, values, count,
                      trv_algebra_sum(algebra, trv_datum_get(dtype, &fills[0], 0),
                                      trv_datum_get(dtype, b.values, b.start)));
    }
    return count;
}

TRV_SPECIALIZED size_t intersect_rows(trv_algebra algebra, trv_row a, trv_row b, void *columns,
                                      void *values, size_t count) {
    bool wide = algebra.wide;
    bool searches_a = a.end - a.start > SEARCH_RATIO * (b.end - b.start);
    bool searches_b = b.end - b.start > SEARCH_RATIO * (a.end - a.start);
    while (a.start < a.end && b.start < b.end) {
        int64_t a_column = trv_index_get(wide, a.columns, a.start);
        int64_t b_column = trv_index_get(wide, b.columns, b.start);
        if (searches_a && a_column < b_column) {
            a.start = trv_index_seek(wide, a.columns, a.start, a.end, b_column);
        } else if (searches_b && b_column < a_column) {
            b.start = trv_index_seek(wide, b.columns, b.start, b.end, a_column);
        } else {
            trv_index_set(wide, columns, count, a_column);
            trv_datum_set(algebra.dtype, values, count,
                          trv_combine(algebra.dtype, algebra.product,
                                      trv_datum_get(algebra.dtype, a.values, a.start),
                                      trv_datum_get(algebra.dtype, b.values, b.start)));
            count += a_column == b_column;
            a.start += a_column <= b_column;
            b.start += b_column <= a_column;
        }
    }
    return count;
}

TRV_SPECIALIZED void merge_rows(trv_algebra algebra, const merge_job *shared, trv_range rows,
                                const trv_row_writer *writer) {
    const merge_job job = *shared;
    trv_cell fills[2];
    trv_datum_set(algebra.dtype, &fills[0], 0, job.merge.fills[0]);
    trv_datum_set(algebra.dtype, &fills[1], 0, job.merge.fills[1]);

    size_t count = 0;
    for (size_t position = rows.start; position < rows.end; position++) {
        trv_row a = row_of(algebra.wide, &job.merge.operands[0], &job.rows, position);
        trv_row b = row_of(algebra.wide, &job.merge.operands[1], &job.rows, position);
        count = job.merge.is_union
                    ? unite_rows(algebra, a, b, fills, writer->columns, writer->values, count)
                    : intersect_rows(algebra, a, b, writer->columns, writer->values, count);
        writer->ends[position - rows.start] = count;
    }
}

static trv_status compute_merge(const void *context, trv_range rows, trv_row_writer *writer) {
    const merge_job *job = context;
    TRV_SPECIALIZE(job->merge.algebra, merge_rows, job, rows, writer);
    return TRV_OK;
}

static trv_cost merge_cost(const void *context, trv_range rows) {
    const merge_job *job = context;
    const trv_matrix *operands = job->merge.operands;
    size_t a = trv_matrix_count(job->merge.algebra.wide, &operands[0], &job->rows, rows);
    size_t b = trv_matrix_count(job->merge.algebra.wide, &operands[1], &job->rows, rows);
    size_t fewer = operands[0].count <= operands[1].count ? a : b;
    return (trv_cost){a + b, job->merge.is_union ? a + b : fewer};
}

static trv_status unite_lists(const trv_allocator *allocator, bool wide, trv_row_list a,
                              trv_row_list b, trv_slab *numbers, trv_row_list *out_rows) {
    TRV_TRY(trv_slab_extend(allocator, numbers, a.count + b.count, trv_index_size(wide)));
    *out_rows = (trv_row_list){0, true, numbers->data};
    for (size_t at_a = 0, at_b = 0; at_a < a.count || at_b < b.count; out_rows->count++) {
        int64_t next_a = at_a < a.count ? trv_row_number(wide, &a, at_a) : INT64_MAX;
        int64_t next_b = at_b < b.count ? trv_row_number(wide, &b, at_b) : INT64_MAX;
        trv_index_set(wide, numbers->data, out_rows->count, TRV_MIN(next_a, next_b));
        at_a += next_a <= next_b;
        at_b += next_b <= next_a;
    }
    return TRV_OK;
}

trv_status trv_matrix_merge(trv_runtime *runtime, const trv_merge *merge,
                            const trv_sparse_options *options, trv_tensor **out_tensor) {
    const trv_matrix *a = &merge->operands[0];
    const trv_matrix *b = &merge->operands[1];
    merge_job job = {*merge};
    trv_slab numbers = {0};
    if (!merge->is_union) {
        job.rows = a->rows.count <= b->rows.count ? a->rows : b->rows;
    } else if (a->rows.is_partial && b->rows.is_partial) {
        TRV_TRY(unite_lists(&runtime->allocator, merge->algebra.wide, a->rows, b->rows, &numbers,
                            &job.rows));
    } else {
        job.rows = a->rows.is_partial ? b->rows : a->rows;
    }

    trv_producer producer = {
        merge->algebra, merge->fill,   {a->dims[0], a->dims[1]}, job.rows, &job,
        merge_cost,     compute_merge,
    };
    trv_status status = trv_produce(runtime, &producer, options, out_tensor);
    trv_slab_free(&runtime->allocator, &numbers);
    return status;
}

typedef struct copy_job {
    trv_algebra algebra;
    trv_matrix matrix;
} copy_job;

static trv_status compute_copy(const void *context, trv_range rows, trv_row_writer *writer) {
    const copy_job *job = context;
    size_t index_size = trv_index_size(job->algebra.wide);
    size_t value_size = trv_dtype_size(job->algebra.dtype);
    size_t count = 0;
    for (size_t position = rows.start; position < rows.end; position++) {
        trv_row row = trv_matrix_at(job->algebra.wide, &job->matrix, position);
        size_t length = row.end - row.start;
        if (length > 0) {
            memcpy((char *)writer->columns + count * index_size,
                   (const char *)row.columns + row.start * index_size, length * index_size);
            memcpy((char *)writer->values + count * value_size,
                   (const char *)row.values + row.start * value_size, length * value_size);
        }
        count += length;
        writer->ends[position - rows.start] = count;
    }
    return TRV_OK;
}

static trv_cost copy_cost(const void *context, trv_range rows) {
    const copy_job *job = context;
    size_t entries = trv_matrix_count(job->algebra.wide, &job->matrix, &job->matrix.rows, rows);
    return (trv_cost){entries, entries};
}

trv_status trv_matrix_compact(const trv_tensor *tensor, trv_tensor **out_tensor) {
    const trv_layout *layout = &trv_sparse_of(tensor)->layout;
    copy_job job = {{.dtype = layout->dtype, .wide = layout->wide}, trv_matrix_of(tensor)};
    trv_producer producer = {
        job.algebra, layout->fill, {job.matrix.dims[0], job.matrix.dims[1]}, job.matrix.rows, &job,
        copy_cost,   compute_copy,
    };
    return trv_produce(tensor->runtime, &producer, &(trv_sparse_options){0}, out_tensor);
}
