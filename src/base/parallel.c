// The public parallel loop: chunks of iterations dealt to tasks, which the pool runs.
#include <trivet/parallel.h>

#include "base/arithmetic.h"
#include "base/options.h"
#include "base/runtime.h"
#include "base/threads.h"

enum {
    DYNAMIC_CHUNKS_PER_TASK = 16
};

typedef struct loop {
    trv_parallel_options options;
    size_t count;
    trv_parallel_body *body;
    void *user;

    atomic_size_t next_chunk;
    trv_first_failure failure;
} loop;

void trv_parallel_options_init_sized(trv_parallel_options *options, size_t size) {
    trv_parallel_options defaults = {.size = sizeof defaults};
    trv_options_fill(options, size, &defaults);
}

static void run_task(void *context, size_t task, size_t worker) {
    (void)worker;
    loop *self = context;
    bool is_dynamic = self->options.schedule == TRV_SCHEDULE_DYNAMIC;

    size_t chunk = is_dynamic ? self->next_chunk++ : task;
    while (chunk < self->failure.part) {
        size_t start = chunk * self->options.chunk;
        size_t end = start + TRV_MIN(self->options.chunk, self->count - start);
        trv_first_failure_note(&self->failure, chunk, self->body(self->user, start, end, task));
        chunk = is_dynamic ? self->next_chunk++ : chunk + self->options.task_count;
    }
}

trv_status trv_parallel_for(trv_runtime *runtime, size_t count, const trv_parallel_options *options,
                            trv_parallel_body *body, void *user) {
    TRV_REQUIRE_ARGUMENT(runtime);
    TRV_REQUIRE_ARGUMENT(body);
    loop self = {.count = count, .body = body, .user = user};
    trv_parallel_options *chosen = &self.options;
    trv_parallel_options_init(chosen);
    TRV_TRY(trv_options_copy(chosen, options));
    TRV_REQUIRE((unsigned)chosen->schedule <= TRV_SCHEDULE_DYNAMIC, TRV_INVALID_ARGUMENT,
                "%d is not a schedule", (int)chosen->schedule);
    TRV_REQUIRE(count <= PTRDIFF_MAX, TRV_OUT_OF_RANGE, "a loop cannot have %zu iterations", count);
    if (count == 0) {
        return TRV_OK;
    }

    size_t tasks = chosen->task_count ? chosen->task_count : trv_pool_thread_count(runtime->pool);
    if (chosen->chunk == 0) {
        size_t pieces = chosen->schedule == TRV_SCHEDULE_DYNAMIC ? DYNAMIC_CHUNKS_PER_TASK : 1;
        chosen->chunk = trv_divide_up(trv_divide_up(count, tasks), pieces);
    }
    size_t chunk_count = trv_divide_up(count, chosen->chunk);
    chosen->task_count = TRV_MIN(tasks, chunk_count);
    trv_first_failure_init(&self.failure, chunk_count);

    trv_pool_run(runtime->pool, chosen->task_count, run_task, &self);
    return trv_first_failure_end(&self.failure);
}
