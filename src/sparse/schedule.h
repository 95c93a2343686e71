// Cuts a kernel's rows into tasks of about equal work. The cuts do not depend on the thread count.
#ifndef TRV_SPARSE_SCHEDULE_H
#define TRV_SPARSE_SCHEDULE_H

#include "base/array.h"
#include "base/runtime.h"
#include "sparse/level.h"

typedef struct trv_cost {
    uint64_t work;    // In steps of a few nanoseconds, not counting one for each row.
    uint64_t entries; // The most that a sparse result can get.
} trv_cost;

// The cost of the rows at some positions. It may be called from several threads.
typedef trv_cost trv_cost_function(const void *job, trv_range rows);

typedef struct trv_row_task {
    trv_range rows;
    trv_cost cost;
} trv_row_task;

typedef TRV_ARRAY(trv_row_task) trv_row_tasks;

// The tasks cover the rows in order, and none is empty. Free the items even on failure.
TRV_MUST_USE trv_status trv_schedule_rows(trv_runtime *runtime, size_t row_count,
                                          trv_cost_function *cost, const void *job,
                                          trv_row_tasks *out_tasks);

// Calls `compute` for each such task, in parallel.
typedef void trv_rows_function(const void *job, trv_range rows, size_t worker);

TRV_MUST_USE trv_status trv_for_rows(trv_runtime *runtime, size_t row_count,
                                     trv_cost_function *cost, trv_rows_function *compute,
                                     const void *job);

#endif
