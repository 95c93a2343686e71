// Products of a sparse matrix and a dense one. Each element of the result is summed by one thread,
// in ascending order of the shared index.
#include <stdlib.h>

#include "base/arithmetic.h"
#include "kernels/sparse.h"
#include "sparse/kernels.h"
#include "sparse/schedule.h"

enum {
    MATRIX_LOOK_AHEAD = 256, // In entries.
    VECTOR_LOOK_AHEAD = 32,
    NEAR_COLUMNS = 512,
};

typedef struct product {
    trv_algebra algebra;
    const trv_matrix *sparse;
    const void *dense;
    size_t width; // Of the result.
    trv_dense_target out;
    trv_picked_kernel *sum_rows; // NULL unless the vector kernel serves.
} product;

TRV_SPECIALIZED void multiply_vector(trv_algebra algebra, const product *job, trv_range rows) {
    const trv_matrix a = *job->sparse;
    const void *x = job->dense;
    void *y = job->out.data;
    for (size_t number = rows.start; number < rows.end; number++) {
        trv_row row = trv_matrix_row(algebra.wide, &a, (int64_t)number);
        trv_datum sum = trv_algebra_zero(algebra);
        for (size_t at = row.start; at < row.end; at++) {
            size_t column = trv_index_get(algebra.wide, row.columns, at);
            sum = trv_algebra_step(algebra, sum, trv_datum_get(algebra.dtype, row.values, at),
                                   trv_datum_get(algebra.dtype, x, column));
        }
        trv_datum_set(algebra.dtype, y, number, sum);
    }
}

// The same for plain CSR, in which a row's successors lie right behind it. The end of a row cannot
// be predicted and cuts the processor's look-ahead short, so what comes later is prefetched: the
// matrix always, and the vector if neighbouring rows do not share their part of it.
TRV_SPECIALIZED void multiply_csr(trv_algebra algebra, bool prefetches_vector, const product *job,
                                  trv_range rows) {
    const trv_matrix a = *job->sparse;
    const char *x = job->dense;
    void *y = job->out.data;
    bool wide = algebra.wide;
    size_t size = trv_value_size(algebra.dtype);

    size_t at = trv_index_get(wide, a.starts, rows.start);
    for (size_t number = rows.start; number < rows.end; number++) {
        size_t end = trv_index_get(wide, a.starts, number + 1);
        __builtin_prefetch((const char *)a.values + (at + MATRIX_LOOK_AHEAD) * size);
        __builtin_prefetch((const char *)a.columns +
                           (at + MATRIX_LOOK_AHEAD) * trv_index_size(wide));

        trv_datum sum = trv_algebra_zero(algebra);
        for (; at < end; at++) {
            if (prefetches_vector) {
                __builtin_prefetch(x +
                                   trv_index_get(wide, a.columns, at + VECTOR_LOOK_AHEAD) * size);
            }
            sum = trv_algebra_step(
                algebra, sum, trv_datum_get(algebra.dtype, a.values, at),
                trv_datum_get(algebra.dtype, x, trv_index_get(wide, a.columns, at)));
        }
        trv_datum_set(algebra.dtype, y, number, sum);
    }
}

// Judges by the first columns of a few neighbouring rows.
static bool is_scattered(bool wide, const trv_matrix *a, trv_range rows) {
    size_t far_count = 0;
    size_t end = TRV_MIN(rows.end, rows.start + 8);
    for (size_t row = rows.start; row < end; row++) {
        int64_t first = trv_index_get(wide, a->columns, trv_index_get(wide, a->starts, row));
        int64_t next = trv_index_get(wide, a->columns, trv_index_get(wide, a->starts, row + 1));
        far_count += llabs(next - first) > NEAR_COLUMNS;
    }
    return 2 * far_count > end - rows.start;
}

TRV_SPECIALIZED void spmv(trv_algebra algebra, const product *job, trv_range rows) {
    const trv_matrix *a = job->sparse;
    if (a->shard || a->rows.is_partial ||
        (size_t)trv_index_get(algebra.wide, a->starts, rows.end) + MATRIX_LOOK_AHEAD >= a->count) {
        multiply_vector(algebra, job, rows);
    } else if (is_scattered(algebra.wide, a, rows)) {
        multiply_csr(algebra, true, job, rows);
    } else {
        multiply_csr(algebra, false, job, rows);
    }
}

TRV_SPECIALIZED void multiply_matrix(trv_algebra algebra, const product *job, trv_range rows) {
    size_t width = job->width;
    const void *b = job->dense;
    void *out = job->out.data;
    trv_data_fill(algebra.dtype, out, rows.start * width, rows.end * width,
                  trv_algebra_zero(algebra));

    for (size_t number = rows.start; number < rows.end; number++) {
        trv_row row = trv_matrix_row(algebra.wide, job->sparse, (int64_t)number);
        for (size_t at = row.start; at < row.end; at++) {
            size_t picked = trv_index_get(algebra.wide, row.columns, at) * width;
            trv_datum factor = trv_datum_get(algebra.dtype, row.values, at);
            for (size_t k = 0; k < width; k++) {
                trv_algebra_accumulate(algebra, out, number * width + k, factor,
                                       trv_datum_get(algebra.dtype, b, picked + k));
            }
        }
    }
}

static void multiply_with_vectors(const product *job, trv_range rows) {
    const trv_matrix *a = job->sparse;
    bool wide = job->algebra.wide;
    size_t size = trv_dtype_size(job->algebra.dtype);
    trv_picked_rows picked = {.matrix = job->dense, .width = job->width, .wide = wide};
    for (size_t number = rows.start; number < rows.end; number++) {
        trv_row row = trv_matrix_row(wide, a, (int64_t)number);
        picked.count = row.end - row.start;
        picked.readable = (a->shard ? row.end : a->count) - row.start;
        picked.indices =
            picked.count ? (const char *)row.columns + row.start * trv_index_size(wide) : NULL;
        job->sum_rows((char *)job->out.data + number * job->width * size,
                      picked.count ? (const char *)row.values + row.start * size : NULL, &picked);
    }
}

static void finish_rows(const product *job, trv_range rows, size_t worker) {
    if (job->out.finish) {
        job->out.finish(job->out.context, rows.start * job->width,
                        (rows.end - rows.start) * job->width, worker);
    }
}

static void spmm_rows(const void *context, trv_range rows, size_t worker) {
    const product *job = context;
    if (job->width == 1) {
        TRV_SPECIALIZE(job->algebra, spmv, job, rows);
    } else if (job->sum_rows) {
        multiply_with_vectors(job, rows);
    } else {
        TRV_SPECIALIZE(job->algebra, multiply_matrix, job, rows);
    }
    finish_rows(job, rows, worker);
}

static trv_cost spmm_cost(const void *context, trv_range rows) {
    const product *job = context;
    trv_row_list all = {job->sparse->dims[0]};
    size_t entries = trv_matrix_count(job->algebra.wide, job->sparse, &all, rows);
    return (trv_cost){(entries + rows.end - rows.start) * (job->width + 2) / 12};
}

trv_status trv_spmm(trv_runtime *runtime, trv_algebra algebra, const trv_matrix *a, const void *b,
                    size_t width, const trv_dense_target *out) {
    product job = {algebra, a, b, width, *out};
    if (algebra.sum == TRV_COMBINE_ADD && trv_dtype_is(algebra.dtype, TRV_KIND_FLOAT)) {
        job.sum_rows = trv_sparse_kernels_of(runtime->isa)->sum_rows[algebra.dtype == TRV_F64];
    }
    return trv_for_rows(runtime, width > 0 ? a->dims[0] : 0, spmm_cost, spmm_rows, &job);
}

// Each row of the result is a sum of the sparse matrix's rows.
TRV_SPECIALIZED void scatter_rows(trv_algebra algebra, const product *job, trv_range rows) {
    const trv_matrix b = *job->sparse;
    void *out = job->out.data;
    trv_data_fill(algebra.dtype, out, rows.start * job->width, rows.end * job->width,
                  trv_algebra_zero(algebra));

    for (size_t number = rows.start; number < rows.end; number++) {
        size_t offset = number * job->width;
        for (size_t position = 0; position < b.rows.count; position++) {
            size_t shared = trv_row_number(algebra.wide, &b.rows, position);
            trv_datum factor =
                trv_datum_get(algebra.dtype, job->dense, number * b.dims[0] + shared);
            trv_row row = trv_matrix_at(algebra.wide, &b, position);
            for (size_t at = row.start; at < row.end; at++) {
                trv_algebra_accumulate(algebra, out,
                                       offset + trv_index_get(algebra.wide, row.columns, at),
                                       factor, trv_datum_get(algebra.dtype, row.values, at));
            }
        }
    }
}

static void scatter_task(const void *context, trv_range rows, size_t worker) {
    const product *job = context;
    TRV_SPECIALIZE(job->algebra, scatter_rows, job, rows);
    finish_rows(job, rows, worker);
}

static trv_cost scatter_cost(const void *context, trv_range rows) {
    const product *job = context;
    return (trv_cost){(rows.end - rows.start) * (job->sparse->count + job->width)};
}

trv_status trv_dense_times_sparse(trv_runtime *runtime, trv_algebra algebra, const void *a,
                                  size_t height, const trv_matrix *b, const trv_dense_target *out) {
    product job = {algebra, b, a, b->dims[1], *out};
    return trv_for_rows(runtime, job.width > 0 ? height : 0, scatter_cost, scatter_task, &job);
}
