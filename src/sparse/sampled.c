// Products that are computed only where a mask stores an entry: of dense matrices (SDDMM), and of
// sparse ones (masked SpGEMM).
#include "base/arithmetic.h"
#include "kernels/sparse.h"
#include "sparse/kernels.h"
#include "sparse/produce.h"

enum {
    COLUMNS_PER_ENTRY = 16, // Up to here, a table by column is worth its memory.
    SEARCH_RATIO = 8,       // A row this many times longer than the other is searched, not read.
};

typedef struct sampled {
    trv_sampling sampling;

    const void *dense_a;
    const void *dense_b;
    size_t width;
    trv_picked_kernel *dot_rows; // NULL unless the vector kernel serves.

    trv_matrix a;
    trv_matrix b;
    bool has_table;
} sampled;

// Makes `sum` entry `count` of the result, at the place of the mask's entry `at`.
TRV_SPECIALIZED void write_entry(trv_algebra algebra, const sampled *job, trv_row mask, size_t at,
                                 trv_datum sum, trv_row_writer *writer, size_t count) {
    if (job->sampling.scales) {
        sum = trv_algebra_step(algebra, trv_algebra_zero(algebra),
                               trv_datum_get(algebra.dtype, mask.values, at), sum);
    }
    trv_datum_set(algebra.dtype, writer->values, count, sum);
    trv_index_set(algebra.wide, writer->columns, count,
                  trv_index_get(algebra.wide, mask.columns, at));
}

TRV_SPECIALIZED trv_datum dot(trv_algebra algebra, const sampled *job, size_t row, size_t column) {
    trv_datum sum = trv_algebra_zero(algebra);
    for (size_t k = 0; k < job->width; k++) {
        sum = trv_algebra_step(algebra, sum,
                               trv_datum_get(algebra.dtype, job->dense_a, row * job->width + k),
                               trv_datum_get(algebra.dtype, job->dense_b, column * job->width + k));
    }
    return sum;
}

static void dot_with_vectors(const sampled *job, size_t row, trv_row mask, void *out) {
    trv_algebra algebra = job->sampling.algebra;
    const trv_matrix *matrix = &job->sampling.mask;
    trv_picked_rows picked = {
        .matrix = job->dense_b,
        .width = job->width,
        .indices = (const char *)mask.columns + mask.start * trv_index_size(algebra.wide),
        .wide = algebra.wide,
        .count = mask.end - mask.start,
        .readable = (matrix->shard ? mask.end : matrix->count) - mask.start,
    };
    size_t offset = row * job->width * trv_dtype_size(algebra.dtype);
    job->dot_rows(out, (const char *)job->dense_a + offset, &picked);
}

TRV_SPECIALIZED void sample_dense(trv_algebra algebra, const sampled *job, trv_range rows,
                                  trv_row_writer *writer) {
    const trv_matrix *matrix = &job->sampling.mask;
    size_t count = 0;
    for (size_t position = rows.start; position < rows.end; position++) {
        trv_row mask = trv_matrix_at(algebra.wide, matrix, position);
        size_t row = trv_row_number(algebra.wide, &matrix->rows, position);
        if (job->dot_rows && mask.start < mask.end) {
            dot_with_vectors(job, row, mask,
                             (char *)writer->values + count * trv_dtype_size(algebra.dtype));
        }

        for (size_t at = mask.start; at < mask.end; at++, count++) {
            trv_datum sum = job->dot_rows ? trv_datum_get(algebra.dtype, writer->values, count)
                                          : dot(algebra, job, row,
                                                trv_index_get(algebra.wide, mask.columns, at));
            write_entry(algebra, job, mask, at, sum, writer, count);
        }
        writer->ends[position - rows.start] = count;
    }
}

static trv_status compute_dense(const void *context, trv_range rows, trv_row_writer *writer) {
    const sampled *job = context;
    TRV_SPECIALIZE(job->sampling.algebra, sample_dense, job, rows, writer);
    return TRV_OK;
}

static trv_cost cost_dense(const void *context, trv_range rows) {
    const sampled *job = context;
    const trv_matrix *mask = &job->sampling.mask;
    size_t entries = trv_matrix_count(job->sampling.algebra.wide, mask, &mask->rows, rows);
    return (trv_cost){entries * (1 + job->width / 16), entries};
}

static trv_producer producer_for(const sampled *job) {
    const trv_sampling *sampling = &job->sampling;
    return (trv_producer){sampling->algebra,
                          trv_algebra_zero(sampling->algebra),
                          {sampling->mask.dims[0], sampling->mask.dims[1]},
                          sampling->mask.rows,
                          job};
}

trv_status trv_sddmm(trv_runtime *runtime, const trv_sampling *sampling, const void *a,
                     const void *b, size_t width, const trv_sparse_options *options,
                     trv_tensor **out_tensor) {
    sampled job = {*sampling, a, b, width};
    trv_algebra algebra = sampling->algebra;
    if (algebra.sum == TRV_COMBINE_ADD && trv_dtype_is(algebra.dtype, TRV_KIND_FLOAT)) {
        job.dot_rows = trv_sparse_kernels_of(runtime->isa)->dot_rows[algebra.dtype == TRV_F64];
    }

    trv_producer producer = producer_for(&job);
    producer.cost = cost_dense;
    producer.compute = compute_dense;
    return trv_produce(runtime, &producer, options, out_tensor);
}

// One row's sums, in the order of its mask's entries. They lie where the row will be written, and
// `touched`, in the place of its columns, says which have a term.
typedef struct row_sums {
    trv_row mask;
    void *sums;
    void *touched;
    void *table; // For each column, its place among the sums plus 1, or 0. May be NULL.
} row_sums;

TRV_SPECIALIZED void add_term(trv_algebra algebra, const row_sums *row, size_t place,
                              trv_datum factor, trv_row b_row, size_t at) {
    trv_index_set(algebra.wide, row->touched, place, 1);
    trv_algebra_accumulate(algebra, row->sums, place, factor,
                           trv_datum_get(algebra.dtype, b_row.values, at));
}

TRV_SPECIALIZED void add_row(trv_algebra algebra, const row_sums *row, trv_datum factor,
                             trv_row b_row) {
    bool wide = algebra.wide;
    trv_row mask = row->mask;
    if (row->table && b_row.end - b_row.start <= SEARCH_RATIO * (mask.end - mask.start)) {
        for (size_t at = b_row.start; at < b_row.end; at++) {
            size_t place = trv_index_get(wide, row->table, trv_index_get(wide, b_row.columns, at));
            if (place > 0) {
                add_term(algebra, row, place - 1, factor, b_row, at);
            }
        }
        return;
    }

    while (mask.start < mask.end && b_row.start < b_row.end) {
        int64_t wanted = trv_index_get(wide, mask.columns, mask.start);
        int64_t found = trv_index_get(wide, b_row.columns, b_row.start);
        if (found == wanted) {
            add_term(algebra, row, mask.start++ - row->mask.start, factor, b_row, b_row.start++);
        } else if (found < wanted) {
            b_row.start = trv_index_seek(wide, b_row.columns, b_row.start, b_row.end, wanted);
        } else {
            mask.start = trv_index_seek(wide, mask.columns, mask.start, mask.end, found);
        }
    }
}

// Writes the row from entry `count` on, and gives the new count.
TRV_SPECIALIZED size_t sample_row(trv_algebra algebra, const sampled *job, trv_row mask,
                                  trv_row a_row, trv_row_writer *writer, size_t count) {
    bool wide = algebra.wide;
    row_sums row = {mask, (char *)writer->values + count * trv_dtype_size(algebra.dtype),
                    (char *)writer->columns + count * trv_index_size(wide),
                    writer->scratch[0].data};
    for (size_t at = mask.start; at < mask.end; at++) {
        size_t place = at - mask.start;
        trv_datum_set(algebra.dtype, row.sums, place, trv_algebra_zero(algebra));
        trv_index_set(wide, row.touched, place, 0);
        if (row.table) {
            trv_index_set(wide, row.table, trv_index_get(wide, mask.columns, at),
                          (int64_t)place + 1);
        }
    }

    for (size_t at = a_row.start; at < a_row.end; at++) {
        add_row(algebra, &row, trv_datum_get(algebra.dtype, a_row.values, at),
                trv_matrix_row(wide, &job->b, trv_index_get(wide, a_row.columns, at)));
    }

    for (size_t at = mask.start; at < mask.end; at++) {
        if (trv_index_get(wide, row.touched, at - mask.start)) {
            write_entry(algebra, job, mask, at,
                        trv_datum_get(algebra.dtype, row.sums, at - mask.start), writer, count++);
        }
        if (row.table) {
            trv_index_set(wide, row.table, trv_index_get(wide, mask.columns, at), 0);
        }
    }
    return count;
}

TRV_SPECIALIZED void sample_sparse(trv_algebra algebra, const sampled *job, trv_range rows,
                                   trv_row_writer *writer) {
    const trv_matrix *matrix = &job->sampling.mask;
    size_t count = 0;
    for (size_t position = rows.start; position < rows.end; position++) {
        trv_row mask = trv_matrix_at(algebra.wide, matrix, position);
        if (mask.start < mask.end) {
            int64_t number = trv_row_number(algebra.wide, &matrix->rows, position);
            count = sample_row(algebra, job, mask, trv_matrix_row(algebra.wide, &job->a, number),
                               writer, count);
        }
        writer->ends[position - rows.start] = count;
    }
}

static trv_status compute_sparse(const void *context, trv_range rows, trv_row_writer *writer) {
    const sampled *job = context;
    trv_slab *table = &writer->scratch[0];
    if (job->has_table && !table->data) {
        TRV_TRY(trv_slab_extend(writer->allocator, table, job->b.dims[1],
                                trv_index_size(job->sampling.algebra.wide)));
        memset(table->data, 0, table->size);
    }
    TRV_SPECIALIZE(job->sampling.algebra, sample_sparse, job, rows, writer);
    return TRV_OK;
}

static trv_cost cost_sparse(const void *context, trv_range rows) {
    const sampled *job = context;
    const trv_matrix *matrix = &job->sampling.mask;
    bool wide = job->sampling.algebra.wide;
    trv_cost total = {0};
    for (size_t position = rows.start; position < rows.end; position++) {
        trv_row mask = trv_matrix_at(wide, matrix, position);
        trv_row a_row =
            trv_matrix_row(wide, &job->a, trv_row_number(wide, &matrix->rows, position));
        size_t entries = mask.end - mask.start;
        total.entries += entries;
        total.work += entries;
        for (size_t at = a_row.start; at < a_row.end && entries > 0; at++) {
            trv_row b_row = trv_matrix_row(wide, &job->b, trv_index_get(wide, a_row.columns, at));
            total.work += TRV_MIN(b_row.end - b_row.start, SEARCH_RATIO * entries);
        }
    }
    return total;
}

trv_status trv_masked_spgemm(trv_runtime *runtime, const trv_sampling *sampling,
                             const trv_matrix *a, const trv_matrix *b,
                             const trv_sparse_options *options, trv_tensor **out_tensor) {
    sampled job = {.sampling = *sampling, .a = *a, .b = *b};
    job.has_table = (size_t)b->dims[1] / COLUMNS_PER_ENTRY <= a->count + b->count;

    trv_producer producer = producer_for(&job);
    producer.cost = cost_sparse;
    producer.compute = compute_sparse;
    return trv_produce(runtime, &producer, options, out_tensor);
}
