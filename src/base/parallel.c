// The public parallel loop: chunks of iterations dealt to tasks, which the pool runs.
#include <pthread.h>

#include <trivet/parallel.h>

#include "base/arithmetic.h"
#include "base/runtime.h"

enum {
    DYNAMIC_CHUNKS_PER_TASK = 16
};

typedef struct loop {
    trv_parallel_options options;
    size_t count;
    size_t chunk_count;
    trv_parallel_body *body;
    void *user;

    atomic_size_t next_chunk;
    atomic_size_t stop_chunk; // The lowest that failed, or the chunk count.
    pthread_mutex_t lock;
    trv_status status;
} loop;

void trv_parallel_options_init(trv_parallel_options *options) {
    if (options) {
        *options = (trv_parallel_options){.size = sizeof *options};
    }
}

static void record_failure(loop *self, size_t chunk, trv_status status) {
    pthread_mutex_lock(&self->lock);
    trv_status dropped = status;
    if (chunk < self->stop_chunk) {
        dropped = self->status;
        self->status = status;
        self->stop_chunk = chunk;
    }
    pthread_mutex_unlock(&self->lock);
    trv_status_release(dropped);
}

static void run_task(void *context, size_t task, size_t worker) {
    (void)worker;
    loop *self = context;
    bool is_dynamic = self->options.schedule == TRV_SCHEDULE_DYNAMIC;

    size_t chunk = is_dynamic ? self->next_chunk++ : task;
    while (chunk < self->stop_chunk) {
        size_t start = chunk * self->options.chunk;
        size_t end = start + TRV_MIN(self->options.chunk, self->count - start);
        trv_status status = self->body(self->user, start, end, task);
        if (status) {
            record_failure(self, chunk, status);
        }
        chunk = is_dynamic ? self->next_chunk++ : chunk + self->options.task_count;
    }
}

trv_status trv_parallel_for(trv_runtime *runtime, size_t count, const trv_parallel_options *options,
                            trv_parallel_body *body, void *user) {
    TRV_REQUIRE_ARGUMENT(runtime);
    TRV_REQUIRE_ARGUMENT(body);
    loop self = {.count = count, .body = body, .user = user, .lock = PTHREAD_MUTEX_INITIALIZER};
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
    self.chunk_count = trv_divide_up(count, chosen->chunk);
    self.stop_chunk = self.chunk_count;
    chosen->task_count = TRV_MIN(tasks, self.chunk_count);

    trv_pool_run(runtime->pool, chosen->task_count, run_task, &self);
    pthread_mutex_destroy(&self.lock);
    return self.status;
}
