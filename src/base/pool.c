// A loop is two counters. Workers take tasks by counting `unclaimed` down, and the caller waits for
// `unfinished` to reach 0. So nobody waits for a thread to arrive: a worker that the system does
// not schedule costs nothing, and the caller alone can finish a loop.
//
// A worker reads the loop's description only while it holds a claim that it has not yet reported,
// and the loop cannot end before that report. So a late worker never sees a half-written loop.
#include "base/pool.h"

#include <sched.h>
#include <stdalign.h>
#include <string.h>

#include "base/clock.h"
#include "base/cpu.h"
#include "base/threads.h"

// A waiting thread spins at first, then offers its core to others, and then sleeps.
enum {
    SPINS_BETWEEN_YIELDS = 256
};
static const double seconds_before_sleep = 1e-3;

// Where threads sleep until a condition on atomics holds.
typedef struct gate {
    atomic_int sleepers;
    pthread_mutex_t lock;
    pthread_cond_t opened;
} gate;

typedef struct worker_thread {
    trv_pool *pool;
    size_t index;
    pthread_t thread;
} worker_thread;

struct trv_pool {
    alignas(TRV_ALIGNMENT) atomic_ptrdiff_t unclaimed;
    atomic_bool stopping;
    size_t task_count;
    trv_task_function *function;
    void *context;

    alignas(TRV_ALIGNMENT) atomic_size_t unfinished;

    alignas(TRV_ALIGNMENT) atomic_size_t next_ticket;
    atomic_size_t serving;

    alignas(TRV_ALIGNMENT) gate work;
    gate progress;
    const trv_allocator *allocator;
    size_t thread_count;
    worker_thread workers[];
};

static _Thread_local bool inside_task;

static inline void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    __asm__ volatile("isb");
#endif
}

typedef bool condition(trv_pool *pool, size_t ticket);

static inline bool spin_until(trv_pool *pool, condition *holds, size_t ticket) {
    for (double deadline = 0;;) {
        for (int i = 0; i < SPINS_BETWEEN_YIELDS; i++) {
            if (holds(pool, ticket)) {
                return true;
            }
            relax();
        }

        double now = trv_clock_seconds();
        if (deadline == 0) {
            deadline = now + seconds_before_sleep;
        } else if (now > deadline) {
            return false;
        }
        sched_yield();
    }
}

static inline void wait_until(trv_pool *pool, gate *place, condition *holds, size_t ticket) {
    if (spin_until(pool, holds, ticket)) {
        return;
    }

    pthread_mutex_lock(&place->lock);
    place->sleepers++;
    while (!holds(pool, ticket)) {
        pthread_cond_wait(&place->opened, &place->lock);
    }
    place->sleepers--;
    pthread_mutex_unlock(&place->lock);
}

// Called after the change that makes a condition hold. Both that change and the count of sleepers
// are sequentially consistent, so either the sleeper sees the one or this sees the other.
static void wake(gate *place) {
    if (place->sleepers > 0) {
        pthread_mutex_lock(&place->lock);
        pthread_cond_broadcast(&place->opened);
        pthread_mutex_unlock(&place->lock);
    }
}

static bool has_work(trv_pool *pool, size_t ticket) {
    (void)ticket;
    return pool->unclaimed > 0 || pool->stopping;
}

static bool is_finished(trv_pool *pool, size_t ticket) {
    (void)ticket;
    return pool->unfinished == 0;
}

static bool is_served(trv_pool *pool, size_t ticket) {
    return pool->serving == ticket;
}

static void run_tasks(trv_pool *pool, size_t worker) {
    size_t done = 0;
    for (ptrdiff_t left = 0; (left = atomic_fetch_sub(&pool->unclaimed, 1)) > 0; done++) {
        pool->function(pool->context, pool->task_count - left, worker);
    }

    if (done > 0 && atomic_fetch_sub(&pool->unfinished, done) == done) {
        wake(&pool->progress);
    }
}

static void *work(void *argument) {
    const worker_thread *self = argument;
    trv_pool *pool = self->pool;
    inside_task = true;
    trv_float_mode_enter();

    while (!pool->stopping) {
        wait_until(pool, &pool->work, has_work, 0);
        run_tasks(pool, self->index);
    }
    return NULL;
}

static void run_in_parallel(trv_pool *pool, size_t task_count, trv_task_function *function,
                            void *context) {
    wait_until(pool, &pool->progress, is_served, pool->next_ticket++);

    pool->task_count = task_count;
    pool->function = function;
    pool->context = context;
    atomic_store_explicit(&pool->unfinished, task_count, memory_order_relaxed);
    pool->unclaimed = (ptrdiff_t)task_count;
    wake(&pool->work);

    inside_task = true;
    run_tasks(pool, 0);
    inside_task = false;
    wait_until(pool, &pool->progress, is_finished, 0);

    pool->serving++;
    wake(&pool->progress);
}

void trv_pool_run(trv_pool *pool, size_t task_count, trv_task_function *function, void *context) {
    uint64_t host_mode = trv_float_mode_enter();
    if (task_count > 1 && pool->thread_count > 1 && !inside_task) {
        run_in_parallel(pool, task_count, function, context);
    } else {
        for (size_t task = 0; task < task_count; task++) {
            function(context, task, 0);
        }
    }
    trv_float_mode_leave(host_mode);
}

typedef struct fallible_loop {
    trv_fallible_task_function *function;
    void *context;
    trv_first_failure failure;
} fallible_loop;

static void run_fallible_task(void *context, size_t task, size_t worker) {
    fallible_loop *loop = context;
    if (task < loop->failure.part) {
        trv_first_failure_note(&loop->failure, task, loop->function(loop->context, task, worker));
    }
}

trv_status trv_pool_try(trv_pool *pool, size_t task_count, trv_fallible_task_function *function,
                        void *context) {
    fallible_loop loop = {function, context};
    trv_first_failure_init(&loop.failure, task_count);
    trv_pool_run(pool, task_count, run_fallible_task, &loop);
    return trv_first_failure_end(&loop.failure);
}

static int start_workers(trv_pool *pool, size_t thread_count) {
    int error = 0;
    while (pool->thread_count < thread_count && !error) {
        worker_thread *worker = &pool->workers[pool->thread_count];
        *worker = (worker_thread){.pool = pool, .index = pool->thread_count};
        error = trv_thread_start(work, worker, &worker->thread);
        pool->thread_count += !error;
    }
    return error;
}

trv_status trv_pool_create(const trv_allocator *allocator, size_t thread_count,
                           trv_pool **out_pool) {
    *out_pool = NULL;
    trv_pool *pool =
        trv_allocate_aligned(allocator, 1, sizeof *pool + thread_count * sizeof(worker_thread));
    TRV_TRY(TRV_ALLOCATED(pool));

    memset(pool, 0, sizeof *pool);
    pool->work = (gate){0, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    pool->progress = (gate){0, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    pool->allocator = allocator;
    pool->thread_count = 1;

    int error = start_workers(pool, thread_count);
    if (error) {
        trv_pool_destroy(pool);
        return trv_fail_system(error, "cannot start %zu threads", thread_count);
    }

    *out_pool = pool;
    return TRV_OK;
}

void trv_pool_destroy(trv_pool *pool) {
    if (!pool) {
        return;
    }

    pool->stopping = true;
    wake(&pool->work);
    for (size_t i = 1; i < pool->thread_count; i++) {
        pthread_join(pool->workers[i].thread, NULL);
    }
    trv_free(pool->allocator, pool);
}

size_t trv_pool_thread_count(const trv_pool *pool) {
    return pool->thread_count;
}
