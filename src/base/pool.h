// The thread pool: one parallel loop at a time, with the calling thread as one of its workers.
//
// Callers on several threads are served in the order in which they came. A loop started from
// inside a task runs inline. Tasks run in the floating-point mode of cpu.h, and are started in
// ascending order. Which worker runs which task varies, so no result may depend on it.
#ifndef TRV_BASE_POOL_H
#define TRV_BASE_POOL_H

#include "base/allocator.h"

typedef struct trv_pool trv_pool;

// `worker` is below the pool's thread count, and no two tasks of a loop hold the same one at once.
typedef void trv_task_function(void *context, size_t task, size_t worker);

TRV_MUST_USE trv_status trv_pool_create(const trv_allocator *allocator, size_t thread_count,
                                        trv_pool **out_pool);
void trv_pool_destroy(trv_pool *pool);

size_t trv_pool_thread_count(const trv_pool *pool);

// Returns when every task has run. Allocates nothing.
void trv_pool_run(trv_pool *pool, size_t task_count, trv_task_function *function, void *context);

// The same for tasks that can fail. Gives the error of the lowest task that failed, whatever the
// thread count; the tasks after it may not have run.
typedef trv_status trv_fallible_task_function(void *context, size_t task, size_t worker);

TRV_MUST_USE trv_status trv_pool_try(trv_pool *pool, size_t task_count,
                                     trv_fallible_task_function *function, void *context);

#endif
