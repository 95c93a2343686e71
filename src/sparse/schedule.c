// Blocks of rows are weighed in parallel, and then joined into tasks. A block that is too heavy for
// one task is halved until its parts are not, or are single rows.
#include "sparse/schedule.h"

#include "base/arithmetic.h"

enum {
    // A task's sparse result then fits in the second-level cache.
    TASK_WORK = 16384,
    BLOCK_ROWS = 128,
    BLOCKS_PER_BATCH = 128,
};

typedef struct scheduler {
    const trv_allocator *allocator;
    size_t row_count;
    trv_cost_function *cost;
    const void *job;
    trv_cost *blocks;
    size_t block_count;
    trv_row_tasks *tasks;
} scheduler;

static trv_range rows_of_block(const scheduler *self, size_t block) {
    return (trv_range){block * BLOCK_ROWS, TRV_MIN((block + 1) * BLOCK_ROWS, self->row_count)};
}

static void weigh_batch(void *context, size_t batch, size_t worker) {
    (void)worker;
    scheduler *self = context;
    size_t end = TRV_MIN((batch + 1) * BLOCKS_PER_BATCH, self->block_count);
    for (size_t block = batch * BLOCKS_PER_BATCH; block < end; block++) {
        self->blocks[block] = self->cost(self->job, rows_of_block(self, block));
    }
}

static trv_status add_rows(scheduler *self, trv_range rows, trv_cost cost) {
    if (cost.work > 4 * TASK_WORK && rows.end - rows.start > 1) {
        trv_range first = {rows.start, (rows.start + rows.end) / 2};
        trv_cost part = self->cost(self->job, first);
        TRV_TRY(add_rows(self, first, part));
        return add_rows(self, (trv_range){first.end, rows.end},
                        (trv_cost){cost.work - part.work, cost.entries - part.entries});
    }

    cost.work += rows.end - rows.start;
    trv_row_tasks *tasks = self->tasks;
    trv_row_task *last = tasks->count > 0 ? &tasks->items[tasks->count - 1] : NULL;
    if (!last || last->cost.work + cost.work / 2 > TASK_WORK) {
        return TRV_ARRAY_PUSH(self->allocator, tasks, (trv_row_task){rows, cost});
    }

    last->rows.end = rows.end;
    last->cost.work += cost.work;
    last->cost.entries += cost.entries;
    return TRV_OK;
}

trv_status trv_schedule_rows(trv_runtime *runtime, size_t row_count, trv_cost_function *cost,
                             const void *job, trv_row_tasks *out_tasks) {
    *out_tasks = (trv_row_tasks){0};
    scheduler self = {&runtime->allocator, row_count, cost, job, .tasks = out_tasks};
    self.block_count = trv_divide_up(row_count, BLOCK_ROWS);
    TRV_TRY(TRV_NEW_ALIGNED(self.allocator, self.blocks, self.block_count));
    trv_pool_run(runtime->pool, trv_divide_up(self.block_count, BLOCKS_PER_BATCH), weigh_batch,
                 &self);

    trv_status status = TRV_OK;
    for (size_t block = 0; block < self.block_count && !status; block++) {
        status = add_rows(&self, rows_of_block(&self, block), self.blocks[block]);
    }
    trv_free(self.allocator, self.blocks);
    return status;
}

typedef struct row_loop {
    trv_row_tasks tasks;
    trv_rows_function *compute;
    const void *job;
} row_loop;

static void run_task(void *context, size_t task, size_t worker) {
    const row_loop *loop = context;
    loop->compute(loop->job, loop->tasks.items[task].rows, worker);
}

trv_status trv_for_rows(trv_runtime *runtime, size_t row_count, trv_cost_function *cost,
                        trv_rows_function *compute, const void *job) {
    row_loop loop = {.compute = compute, .job = job};
    trv_status status = trv_schedule_rows(runtime, row_count, cost, job, &loop.tasks);
    if (!status) {
        trv_pool_run(runtime->pool, loop.tasks.count, run_task, &loop);
    }
    trv_free(&runtime->allocator, loop.tasks.items);
    return status;
}
