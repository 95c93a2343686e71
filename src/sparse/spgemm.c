// C = A B for sparse A and B, a row at a time: row i of C is the sum over k, in ascending order, of
// A[i,k] times row k of B. The columns of C come out sorted from either of two accumulators:
//
// - A dense array of sums, with a bitmap of the columns that were touched and a second bitmap of
//   that one's words. Reading them from the lowest bit up visits the columns in order.
// - A heap that merges the rows of B, for when B has too many columns for such an array, or a row's
//   few products lie too far apart for scanning the bitmaps to pay.
#include "base/arithmetic.h"
#include "sparse/kernels.h"
#include "sparse/produce.h"

enum {
    WORD_BITS = 64,
    GROUP_COLUMNS = WORD_BITS * WORD_BITS, // Those under one word of the second bitmap.

    // The dense accumulator is used while there are no more columns than this for each entry of the
    // operands, and a row uses it while it has no more groups to scan than this for each product.
    COLUMNS_PER_ENTRY = 16,
    GROUPS_PER_PRODUCT = 16,

    PREFETCH_ENTRIES = 4,
};

typedef struct spgemm {
    trv_algebra algebra;
    trv_matrix a;
    trv_matrix b;
    size_t group_count;  // 0 if there is no dense accumulator.
    size_t long_row;     // With this many entries, a row of A can be expected to pay for any scan.
    size_t prefetch_end; // A's entries if both are plain CSR, and else 0.
} spgemm;

// Between rows, every sum is zero and every bit is clear.
typedef struct accumulator {
    uint64_t *groups;
    uint64_t *words;
    void *sums;
} accumulator;

static trv_status open_accumulator(const spgemm *job, trv_row_writer *writer, accumulator *out) {
    trv_slab *memory = &writer->scratch[0];
    bool is_new = memory->data == NULL;
    size_t bitmap_bytes = job->group_count * (1 + WORD_BITS) * sizeof(uint64_t);
    size_t columns = job->group_count ? job->b.dims[1] : 0;
    TRV_TRY(trv_slab_extend(writer->allocator, memory,
                            bitmap_bytes + columns * trv_dtype_size(job->algebra.dtype), 1));

    out->groups = memory->data;
    out->words = out->groups + job->group_count;
    out->sums = (char *)memory->data + bitmap_bytes;
    if (is_new) {
        memset(memory->data, 0, bitmap_bytes);
        trv_data_fill(job->algebra.dtype, out->sums, 0, columns, trv_algebra_zero(job->algebra));
    }
    return TRV_OK;
}

TRV_SPECIALIZED trv_row picked_row(trv_algebra algebra, const trv_matrix *b, trv_row a_row,
                                   size_t at) {
    return trv_matrix_row(algebra.wide, b, trv_index_get(algebra.wide, a_row.columns, at));
}

// Widens a range of groups to take in those of a row of B that is not empty.
TRV_SPECIALIZED void include_row(bool wide, trv_row row, trv_range *groups) {
    size_t first = trv_index_get(wide, row.columns, row.start);
    size_t last = trv_index_get(wide, row.columns, row.end - 1);
    groups->start = TRV_MIN(groups->start, first / GROUP_COLUMNS);
    groups->end = TRV_MAX(groups->end, last / GROUP_COLUMNS + 1);
}

static bool is_worth_scanning(const spgemm *job, trv_row a_row) {
    trv_range groups = {SIZE_MAX, 0};
    size_t products = 0;
    for (size_t at = a_row.start; at < a_row.end; at++) {
        trv_row row = picked_row(job->algebra, &job->b, a_row, at);
        if (row.start < row.end) {
            include_row(job->algebra.wide, row, &groups);
            products += row.end - row.start;
        }
    }
    return job->group_count > 0 && groups.end - groups.start <= products * GROUPS_PER_PRODUCT;
}

// The rows of B that the next entries of A pick lie anywhere in memory.
TRV_SPECIALIZED void prefetch_rows(trv_algebra algebra, const spgemm *job, size_t a_at) {
    if (a_at + 2 * PREFETCH_ENTRIES < job->prefetch_end) {
        bool wide = algebra.wide;
        size_t far = trv_index_get(wide, job->a.columns, a_at + 2 * PREFETCH_ENTRIES);
        size_t near = trv_index_get(wide, job->a.columns, a_at + PREFETCH_ENTRIES);
        size_t start = trv_index_get(wide, job->b.starts, near);
        const char *values = (const char *)job->b.values + start * trv_value_size(algebra.dtype);
        __builtin_prefetch((const char *)job->b.starts + far * trv_index_size(wide));
        __builtin_prefetch((const char *)job->b.columns + start * trv_index_size(wide));
        __builtin_prefetch(values);
        __builtin_prefetch(values + TRV_ALIGNMENT);
    }
}

// Gives the groups that were touched. A group's bit is set only when a word gets its first: every
// product doing so would make each wait for the one before.
TRV_SPECIALIZED trv_range scatter_products(trv_algebra algebra, const spgemm *job, trv_row a_row,
                                           accumulator sums) {
    trv_range groups = {SIZE_MAX, 0};
    for (size_t a_at = a_row.start; a_at < a_row.end; a_at++) {
        prefetch_rows(algebra, job, a_at);
        trv_datum factor = trv_datum_get(algebra.dtype, a_row.values, a_at);
        trv_row row = picked_row(algebra, &job->b, a_row, a_at);
        if (row.start < row.end) {
            include_row(algebra.wide, row, &groups);
        }

        for (size_t at = row.start; at < row.end; at++) {
            size_t column = trv_index_get(algebra.wide, row.columns, at);
            size_t word = column / WORD_BITS;
            trv_algebra_accumulate(algebra, sums.sums, column, factor,
                                   trv_datum_get(algebra.dtype, row.values, at));
            uint64_t bits = sums.words[word];
            sums.words[word] = bits | UINT64_C(1) << column % WORD_BITS;
            if (bits == 0) {
                sums.groups[word / WORD_BITS] |= UINT64_C(1) << word % WORD_BITS;
            }
        }
    }
    return groups;
}

// Writes the touched columns from entry `count` on, clears them, and gives the new count.
TRV_SPECIALIZED size_t collect_sums(trv_algebra algebra, accumulator sums, trv_range groups,
                                    void *columns, void *values, size_t count) {
    for (size_t group = groups.start; group < groups.end; group++) {
        for (uint64_t words = sums.groups[group]; words; words &= words - 1) {
            size_t word = group * WORD_BITS + __builtin_ctzll(words);
            for (uint64_t bits = sums.words[word]; bits; bits &= bits - 1) {
                size_t column = word * WORD_BITS + __builtin_ctzll(bits);
                trv_index_set(algebra.wide, columns, count, (int64_t)column);
                trv_datum_set(algebra.dtype, values, count++,
                              trv_datum_get(algebra.dtype, sums.sums, column));
                trv_datum_set(algebra.dtype, sums.sums, column, trv_algebra_zero(algebra));
            }
            sums.words[word] = 0;
        }
        sums.groups[group] = 0;
    }
    return count;
}

// What is left of one row of B. The heap orders these by their next column, and then by k.
typedef struct run {
    int64_t column;
    size_t a_at;
    trv_row rest;
} run;

static bool comes_first(const run *a, const run *b) {
    return a->column < b->column || (a->column == b->column && a->a_at < b->a_at);
}

static void sift_down(run *heap, size_t size, size_t at) {
    run moving = heap[at];
    for (size_t child = 2 * at + 1; child < size; at = child, child = 2 * at + 1) {
        child += child + 1 < size && comes_first(&heap[child + 1], &heap[child]);
        if (!comes_first(&heap[child], &moving)) {
            break;
        }
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

static size_t build_heap(const spgemm *job, trv_row a_row, run *heap) {
    size_t size = 0;
    for (size_t at = a_row.start; at < a_row.end; at++) {
        trv_row row = picked_row(job->algebra, &job->b, a_row, at);
        if (row.start < row.end) {
            heap[size++] = (run){trv_index_get(job->algebra.wide, row.columns, row.start), at, row};
        }
    }
    for (size_t at = size / 2; at > 0; at--) {
        sift_down(heap, size, at - 1);
    }
    return size;
}

static trv_status merge_rows(const spgemm *job, trv_row a_row, trv_row_writer *writer,
                             size_t *count) {
    trv_algebra algebra = job->algebra;
    TRV_TRY(trv_slab_extend(writer->allocator, &writer->scratch[1], a_row.end - a_row.start,
                            sizeof(run)));
    run *heap = writer->scratch[1].data;

    int64_t last_column = -1;
    for (size_t size = build_heap(job, a_row, heap); size > 0; sift_down(heap, size, 0)) {
        if (heap->column != last_column) {
            last_column = heap->column;
            trv_index_set(algebra.wide, writer->columns, *count, last_column);
            trv_datum_set(algebra.dtype, writer->values, (*count)++, trv_algebra_zero(algebra));
        }
        trv_algebra_accumulate(algebra, writer->values, *count - 1,
                               trv_datum_get(algebra.dtype, a_row.values, heap->a_at),
                               trv_datum_get(algebra.dtype, heap->rest.values, heap->rest.start));

        if (++heap->rest.start < heap->rest.end) {
            heap->column = trv_index_get(algebra.wide, heap->rest.columns, heap->rest.start);
        } else {
            *heap = heap[--size];
        }
    }
    return TRV_OK;
}

TRV_SPECIALIZED trv_status multiply_rows(trv_algebra algebra, const spgemm *shared, trv_range rows,
                                         trv_row_writer *writer) {
    const spgemm job = *shared;
    accumulator sums;
    TRV_TRY(open_accumulator(shared, writer, &sums));

    size_t count = 0;
    for (size_t position = rows.start; position < rows.end; position++) {
        trv_row a_row = trv_matrix_at(algebra.wide, &job.a, position);
        if (a_row.end - a_row.start >= job.long_row || is_worth_scanning(shared, a_row)) {
            trv_range groups = scatter_products(algebra, &job, a_row, sums);
            count = collect_sums(algebra, sums, groups, writer->columns, writer->values, count);
        } else if (a_row.start < a_row.end) {
            size_t merged = count;
            TRV_TRY(merge_rows(shared, a_row, writer, &merged));
            count = merged;
        }
        writer->ends[position - rows.start] = count;
    }
    return TRV_OK;
}

static trv_status compute(const void *context, trv_range rows, trv_row_writer *writer) {
    const spgemm *job = context;
    return TRV_SPECIALIZE(job->algebra, multiply_rows, job, rows, writer);
}

TRV_SPECIALIZED trv_cost count_products(bool wide, const spgemm *shared, trv_range rows) {
    const spgemm job = *shared;
    trv_cost total = {0};
    for (size_t position = rows.start; position < rows.end; position++) {
        trv_row a_row = trv_matrix_at(wide, &job.a, position);
        uint64_t products = 0;
        for (size_t at = a_row.start; at < a_row.end; at++) {
            trv_row row = trv_matrix_row(wide, &job.b, trv_index_get(wide, a_row.columns, at));
            products += row.end - row.start;
        }
        total.work += products;
        total.entries += TRV_MIN(products, (uint64_t)job.b.dims[1]);
    }
    return total;
}

static trv_cost cost(const void *context, trv_range rows) {
    const spgemm *job = context;
    return job->algebra.wide ? count_products(true, job, rows) : count_products(false, job, rows);
}

trv_status trv_spgemm(trv_runtime *runtime, trv_algebra algebra, const trv_matrix *a,
                      const trv_matrix *b, const trv_sparse_options *options,
                      trv_tensor **out_tensor) {
    spgemm job = {algebra, *a, *b, .long_row = SIZE_MAX};
    job.prefetch_end = a->shard || b->shard || b->rows.is_partial || b->count == 0 ? 0 : a->count;
    if ((size_t)b->dims[1] / COLUMNS_PER_ENTRY <= a->count + b->count) {
        job.group_count = trv_divide_up(b->dims[1], GROUP_COLUMNS);
        size_t mean_length = TRV_MAX(b->count / TRV_MAX(b->dims[0], 1), 1);
        job.long_row = trv_divide_up(job.group_count, mean_length * GROUPS_PER_PRODUCT);
    }

    trv_producer producer = {
        algebra, trv_algebra_zero(algebra), {a->dims[0], b->dims[1]}, a->rows, &job, cost, compute,
    };
    return trv_produce(runtime, &producer, options, out_tensor);
}
