// A parallel loop on a runtime's threads, for filling a Shard or for the body of a custom op.
//
// Loops started from several threads take the pool in turn. One started inside another runs inline.
#ifndef TRIVET_PARALLEL_H
#define TRIVET_PARALLEL_H

#include <trivet/runtime.h>

TRV_BEGIN_DECLARATIONS

typedef enum trv_schedule {
    TRV_SCHEDULE_STATIC = 0,  // Chunk c goes to task c modulo the task count.
    TRV_SCHEDULE_DYNAMIC = 1, // A task takes the next chunk whenever it is free.
} trv_schedule;

typedef struct trv_parallel_options {
    size_t size;
    trv_schedule schedule;

    // 0 means the runtime's thread count. There may be more tasks than threads.
    size_t task_count;

    // Iterations in a chunk. 0 means one chunk a task if static, and several if dynamic.
    size_t chunk;
} trv_parallel_options;

TRV_API void trv_parallel_options_init_sized(trv_parallel_options *options, size_t size);
#define trv_parallel_options_init(options) \
    trv_parallel_options_init_sized(options, sizeof(trv_parallel_options))

// Runs the iterations from `start` up to `end`. The calls for one task never overlap and come in
// ascending order, so whatever belongs to `task` needs no lock.
typedef trv_status trv_parallel_body(void *user, size_t start, size_t end, size_t task);

// Covers the iterations from 0 up to `count`. Gives the error of the lowest chunk that failed; the
// chunks after it may not have run. Allocates nothing.
TRV_API TRV_MUST_USE trv_status trv_parallel_for(trv_runtime *runtime, size_t count,
                                                 const trv_parallel_options *options,
                                                 trv_parallel_body *body, void *user);

TRV_END_DECLARATIONS

#endif
