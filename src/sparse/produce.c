// Each task of the schedule is a task of the result's Shard, and owns the positions of its rows. It
// computes them into its worker's buffers, which stay in cache, and stores them in its own level.
//
// When the result is to be compact, compacting overlaps with the kernel, so that most entries go to
// memory once and the whole result is never held twice:
//
// 1. A sample of the tasks runs first. What they give says how much room the rest will need.
// 2. The others run in order. A task's place in the compact arrays is known once all before it have
//    finished. If so, it goes straight there. If not, it waits in the Shard, and its worker moves
//    it as soon as it can. Nobody ever waits for another thread.
// 3. What is left in the Shard is moved, to larger arrays if the estimate was too low.
#include "sparse/produce.h"

#include <pthread.h>
#include <stdalign.h>

#include "base/arithmetic.h"
#include "base/limits.h"

enum {
    SAMPLE_STEP = 16
};

typedef struct task_state {
    size_t count;
    size_t offset; // In the compact arrays. Valid for the tasks before the frontier.
    bool is_computed;
    size_t next_waiting;
} task_state;

typedef struct worker_state {
    alignas(TRV_ALIGNMENT) trv_row_writer writer;
    trv_slab columns;
    trv_slab values;
    trv_slab ends;

    // A queue of this worker's tasks that wait in the Shard, linked by `next_waiting`.
    size_t waiting_count;
    size_t first_waiting;
    size_t last_waiting;
} worker_state;

typedef struct production {
    trv_runtime *runtime;
    const trv_producer *producer;
    size_t index_size;
    size_t value_size;
    trv_row_tasks tasks;
    task_state *states;
    worker_state *workers;

    trv_level *shard;
    trv_level *compact; // The list of a compact result, and NULL for a sharded one.
    size_t capacity;
    size_t sample_step;

    pthread_mutex_t lock;
    atomic_size_t frontier; // The first task that has not been given its offset.
    size_t total;           // Entries before the frontier.
} production;

static trv_status compute(production *self, size_t task, worker_state *worker) {
    const trv_allocator *allocator = &self->runtime->allocator;
    const trv_row_task *work = &self->tasks.items[task];
    size_t row_count = work->rows.end - work->rows.start;
    size_t room = work->cost.entries + 1;
    worker->columns.size = 0;
    worker->values.size = 0;
    TRV_TRY(trv_slab_extend(allocator, &worker->columns, room, self->index_size));
    TRV_TRY(trv_slab_extend(allocator, &worker->values, room, self->value_size));
    TRV_TRY(trv_slab_extend(allocator, &worker->ends, row_count, sizeof(size_t)));

    trv_row_writer *writer = &worker->writer;
    writer->allocator = allocator;
    writer->columns = worker->columns.data;
    writer->values = worker->values.data;
    writer->ends = worker->ends.data;
    TRV_TRY(self->producer->compute(self->producer->job, work->rows, writer));

    self->states[task].count = writer->ends[row_count - 1];
    TRV_REQUIRE(self->producer->algebra.wide || self->states[task].count <= INT32_MAX,
                TRV_OUT_OF_RANGE, "a result of 2^31 entries needs 64-bit indices");
    return TRV_OK;
}

static trv_status store_entries(production *self, size_t task, const trv_row_writer *writer,
                                trv_level **out_list) {
    size_t count = self->states[task].count;
    TRV_TRY(trv_shard_task(self->shard, task, out_list));
    trv_level *list = *out_list;
    list->count = count;
    list->child->positions = count;
    list->indices[0] = trv_slab_borrow(writer->columns, count * self->index_size);
    list->child->values = trv_slab_borrow(writer->values, count * self->value_size);
    return trv_level_own(list);
}

// Only rows that have an entry get a place.
static trv_status store_sharded(production *self, size_t task, const trv_row_writer *writer) {
    trv_range rows = self->tasks.items[task].rows;
    trv_level *list = NULL;
    TRV_TRY(store_entries(self, task, writer, &list));
    TRV_TRY(trv_level_assemble(list, rows.end - rows.start));

    size_t previous_end = 0;
    for (size_t row = rows.start; row < rows.end; row++) {
        size_t end = writer->ends[row - rows.start];
        if (end > previous_end) {
            atomic_store_explicit(trv_shard_slot(self->shard, row), trv_slot_of(task, list->open),
                                  memory_order_relaxed);
            trv_index_set(list->wide, list->starts.data, ++list->open, (int64_t)end);
            previous_end = end;
        }
    }
    list->positions = list->open;
    return TRV_OK;
}

static trv_status run_sharded(void *context, size_t task, size_t worker) {
    production *self = context;
    TRV_TRY(compute(self, task, &self->workers[worker]));
    return self->states[task].count ? store_sharded(self, task, &self->workers[worker].writer)
                                    : TRV_OK;
}

static void advance_frontier(production *self, size_t task) {
    pthread_mutex_lock(&self->lock);
    self->states[task].is_computed = true;
    size_t frontier = self->frontier;
    for (; frontier < self->tasks.count && self->states[frontier].is_computed; frontier++) {
        self->states[frontier].offset = self->total;
        self->total += self->states[frontier].count;
    }
    self->frontier = frontier;
    pthread_mutex_unlock(&self->lock);
}

static bool has_place(const production *self, size_t task) {
    const task_state *state = &self->states[task];
    return task < self->frontier && state->offset + state->count <= self->capacity;
}

static void place_entries(production *self, size_t task, const void *columns, const void *values) {
    const task_state *state = &self->states[task];
    if (state->count > 0) {
        memcpy((char *)self->compact->indices[0].data + state->offset * self->index_size, columns,
               state->count * self->index_size);
        memcpy((char *)self->compact->child->values.data + state->offset * self->value_size, values,
               state->count * self->value_size);
    }
}

static void place_ends(production *self, size_t task, const size_t *ends, size_t offset) {
    trv_range rows = self->tasks.items[task].rows;
    bool wide = self->compact->wide;
    void *starts = self->compact->starts.data;
    for (size_t row = rows.start; row < rows.end; row++) {
        size_t end = ends ? ends[row - rows.start] : (size_t)trv_index_get(wide, starts, row + 1);
        trv_index_set(wide, starts, row + 1, (int64_t)(end + offset));
    }
}

static void move_from_shard(void *context, size_t task, size_t worker) {
    (void)worker;
    production *self = context;
    trv_level *list = self->shard->tasks[task];
    if (list) {
        place_entries(self, task, list->indices[0].data, list->child->values.data);
        place_ends(self, task, NULL, self->states[task].offset);
        trv_level_destroy(list);
        self->shard->tasks[task] = NULL;
    }
}

// The rows' ends go to the compact starts at once, and get the task's offset when it moves.
static trv_status store_for_later(production *self, size_t task, const trv_row_writer *writer) {
    trv_level *list = NULL;
    place_ends(self, task, writer->ends, 0);
    return store_entries(self, task, writer, &list);
}

static trv_status run_sample(void *context, size_t sample, size_t worker) {
    production *self = context;
    size_t task = sample * self->sample_step;
    TRV_TRY(compute(self, task, &self->workers[worker]));
    advance_frontier(self, task);
    return store_for_later(self, task, &self->workers[worker].writer);
}

static void enqueue(production *self, worker_state *worker, size_t task) {
    if (worker->waiting_count++ == 0) {
        worker->first_waiting = task;
    } else {
        self->states[worker->last_waiting].next_waiting = task;
    }
    worker->last_waiting = task;
}

static trv_status run_in_order(void *context, size_t task, size_t worker_index) {
    production *self = context;
    worker_state *worker = &self->workers[worker_index];
    if (task % self->sample_step == 0) {
        enqueue(self, worker, task);
    } else {
        TRV_TRY(compute(self, task, worker));
        advance_frontier(self, task);
        if (has_place(self, task)) {
            place_entries(self, task, worker->writer.columns, worker->writer.values);
            place_ends(self, task, worker->writer.ends, self->states[task].offset);
        } else {
            TRV_TRY(store_for_later(self, task, &worker->writer));
            enqueue(self, worker, task);
        }
    }

    for (; worker->waiting_count > 0 && has_place(self, worker->first_waiting);
         worker->waiting_count--) {
        move_from_shard(self, worker->first_waiting, worker_index);
        worker->first_waiting = self->states[worker->first_waiting].next_waiting;
    }
    return TRV_OK;
}

// Gives an array exactly this capacity, and keeps its first `kept` bytes.
static trv_status reallocate(const trv_allocator *allocator, trv_slab *buffer, size_t kept,
                             size_t capacity) {
    trv_slab fresh = {0};
    TRV_TRY(trv_slab_extend(allocator, &fresh, capacity, 1));
    if (kept > 0) {
        memcpy(fresh.data, buffer->data, kept);
    }
    trv_slab_free(allocator, buffer);
    *buffer = fresh;
    return TRV_OK;
}

static trv_status set_capacity(production *self, size_t capacity) {
    size_t kept = 0;
    for (size_t task = 0; task < self->tasks.count && has_place(self, task); task++) {
        kept += self->states[task].count;
    }

    const trv_allocator *allocator = &self->runtime->allocator;
    TRV_TRY(reallocate(allocator, &self->compact->indices[0], kept * self->index_size,
                       capacity * self->index_size));
    TRV_TRY(reallocate(allocator, &self->compact->child->values, kept * self->value_size,
                       capacity * self->value_size));
    self->capacity = capacity;
    return TRV_OK;
}

// The other tasks are taken to reach the same share of their bounds as the sample, and a bit more.
static size_t estimate_total(const production *self) {
    double sampled = 0;
    double sampled_bound = 0;
    double other_bound = 0;
    for (size_t task = 0; task < self->tasks.count; task++) {
        bool is_sample = task % self->sample_step == 0;
        sampled += is_sample ? (double)self->states[task].count : 0;
        *(is_sample ? &sampled_bound : &other_bound) +=
            (double)self->tasks.items[task].cost.entries;
    }

    double share = sampled_bound > 0 ? fmin(1, 1.125 * sampled / sampled_bound) : 0;
    double limit = self->producer->algebra.wide ? (double)TRV_LIMIT_ELEMENTS : INT32_MAX;
    return (size_t)fmin(sampled + share * other_bound, limit);
}

static trv_status produce_compact(production *self) {
    trv_pool *pool = self->runtime->pool;
    size_t task_count = self->tasks.count;
    self->sample_step = task_count >= 4 * SAMPLE_STEP ? SAMPLE_STEP : TRV_MAX(task_count / 4, 1);
    TRV_TRY(trv_pool_try(pool, trv_divide_up(task_count, self->sample_step), run_sample, self));
    TRV_TRY(set_capacity(self, estimate_total(self)));
    TRV_TRY(trv_pool_try(pool, task_count, run_in_order, self));

    TRV_REQUIRE(self->compact->wide || self->total <= INT32_MAX, TRV_OUT_OF_RANGE,
                "a result of %zu entries needs 64-bit indices", self->total);
    if (self->total > self->capacity || self->total < self->capacity / 2) {
        TRV_TRY(set_capacity(self, self->total));
    }
    trv_pool_run(pool, task_count, move_from_shard, self);

    trv_level *list = self->compact;
    list->open = list->positions;
    list->count = self->total;
    list->child->positions = self->total;
    list->indices[0].size = self->total * self->index_size;
    list->child->values.size = self->total * self->value_size;
    return TRV_OK;
}

static trv_layout layout_of(const production *self, bool is_sharded) {
    const trv_producer *producer = self->producer;
    trv_layout layout = {
        .count = 4,
        .kinds = {producer->rows.is_partial ? TRV_LEVEL_LIST : TRV_LEVEL_DENSE, TRV_LEVEL_SHARD,
                  TRV_LEVEL_LIST, TRV_LEVEL_ELEMENT},
        .axes = {1, 0, 1, 0},
        .dtype = producer->algebra.dtype,
        .fill = producer->fill,
        .wide = producer->algebra.wide,
        .task_count = is_sharded ? TRV_MAX(self->tasks.count, 1) : 1,
    };
    if (!is_sharded) {
        trv_layout_remove(&layout, 1);
    }
    return layout;
}

static trv_status list_rows(trv_level *root, const trv_row_list *rows) {
    TRV_TRY(trv_level_assemble(root, 1));
    if (rows->is_partial) {
        root->count = rows->count;
        root->indices[0] = trv_slab_borrow(rows->numbers, rows->count * trv_index_size(root->wide));
        TRV_TRY(trv_slab_own(root->allocator, &root->indices[0]));
    }
    return trv_level_assemble(root->child, rows->count);
}

static trv_status fill_result(production *self, trv_level *root) {
    TRV_TRY(list_rows(root, &self->producer->rows));
    if (root->child->kind == TRV_LEVEL_SHARD) {
        self->shard = root->child;
        return trv_pool_try(self->runtime->pool, self->tasks.count, run_sharded, self);
    }

    trv_layout waiting_room = layout_of(self, true);
    trv_layout_remove(&waiting_room, 0);
    self->compact = root->child;
    TRV_TRY(trv_level_declare(root->allocator, &waiting_room, self->compact->dims, &self->shard));
    trv_status status = produce_compact(self);
    trv_level_destroy(self->shard);
    return status;
}

static trv_status produce(production *self, const trv_sparse_options *options,
                          trv_tensor **out_tensor) {
    const trv_producer *producer = self->producer;
    trv_runtime *runtime = self->runtime;
    trv_type type = TRV_TYPE(producer->algebra.dtype, producer->dims[0], producer->dims[1]);
    trv_layout wanted = layout_of(self, false);
    TRV_TRY(trv_layout_apply(&wanted, options, &type, 1));

    TRV_TRY(trv_schedule_rows(runtime, producer->rows.count, producer->cost, producer->job,
                              &self->tasks));
    TRV_TRY(TRV_NEW(&runtime->allocator, self->states, self->tasks.count));
    size_t thread_count = trv_runtime_thread_count(runtime);
    TRV_TRY(TRV_NEW_ALIGNED(&runtime->allocator, self->workers, thread_count));
    memset(self->workers, 0, thread_count * sizeof *self->workers);

    bool is_sharded = trv_layout_find(&wanted, TRV_LEVEL_SHARD) >= 0;
    trv_layout layout = layout_of(self, is_sharded && self->tasks.count <= TRV_LIMIT_SHARD_TASKS);
    TRV_TRY(trv_sparse_declare(runtime, &type, &layout, out_tensor));
    return trv_sparse_finish(fill_result(self, trv_sparse_of(*out_tensor)->root), out_tensor);
}

static void free_worker(const trv_allocator *allocator, worker_state *worker) {
    trv_slab_free(allocator, &worker->columns);
    trv_slab_free(allocator, &worker->values);
    trv_slab_free(allocator, &worker->ends);
    for (size_t i = 0; i < TRV_COUNT_OF(worker->writer.scratch); i++) {
        trv_slab_free(allocator, &worker->writer.scratch[i]);
    }
}

trv_status trv_produce(trv_runtime *runtime, const trv_producer *producer,
                       const trv_sparse_options *options, trv_tensor **out_tensor) {
    production self = {.runtime = runtime,
                       .producer = producer,
                       .index_size = trv_index_size(producer->algebra.wide),
                       .value_size = trv_dtype_size(producer->algebra.dtype),
                       .lock = PTHREAD_MUTEX_INITIALIZER};
    trv_status status = produce(&self, options, out_tensor);

    for (size_t i = 0; self.workers && i < trv_runtime_thread_count(runtime); i++) {
        free_worker(&runtime->allocator, &self.workers[i]);
    }
    trv_free(&runtime->allocator, self.workers);
    trv_free(&runtime->allocator, self.states);
    trv_free(&runtime->allocator, self.tasks.items);
    pthread_mutex_destroy(&self.lock);
    return status ? status : trv_sparse_deliver(options, producer->fill, out_tensor);
}
