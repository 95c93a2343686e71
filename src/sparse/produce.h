// How every tuned kernel writes a sparse matrix: in one pass, through a Shard.
#ifndef TRV_SPARSE_PRODUCE_H
#define TRV_SPARSE_PRODUCE_H

#include "sparse/matrix.h"
#include "sparse/schedule.h"

// Where a task writes. There is room for one entry more than its cost allows, so that a loop can
// store first and decide afterwards whether to count.
typedef struct trv_row_writer {
    const trv_allocator *allocator;
    void *columns;
    void *values;
    size_t *ends; // For each of the task's rows, the number of entries up to its end.

    // The kernel's own memory, which a worker keeps from one task to the next.
    trv_slab scratch[2];
} trv_row_writer;

typedef struct trv_producer {
    trv_algebra algebra;
    trv_datum fill;
    int64_t dims[2];
    trv_row_list rows; // Those that can get an entry.

    const void *job;
    trv_cost_function *cost; // Of two runs of rows, it is the sum of theirs.
    trv_status (*compute)(const void *job, trv_range rows, trv_row_writer *writer);
} trv_producer;

// The result is in the layout that the checked options ask for, and compact if they name none.
TRV_MUST_USE trv_status trv_produce(trv_runtime *runtime, const trv_producer *producer,
                                    const trv_sparse_options *options, trv_tensor **out_tensor);

#endif
