#include <fenv.h>
#include <pthread.h>
#include <time.h>

#include "base/runtime.h"
#include "support/test.h"

enum {
    THREADS = 4,
    TASKS = 97
};

typedef struct tally {
    trv_pool *pool;
    int runs[TASKS];
    int by_worker[THREADS]; // Not atomic: ThreadSanitizer sees it if two tasks share a worker.
} tally;

static void count_task(void *context, size_t task, size_t worker) {
    tally *self = context;
    self->runs[task]++;
    self->by_worker[worker]++;
}

static void *run_loops(void *context) {
    tally *self = context;
    for (int loop = 0; loop < 300; loop++) {
        trv_pool_run(self->pool, TASKS, count_task, self);
        if (loop % 100 == 0) {
            nanosleep(&(struct timespec){0, 3000000}, NULL);
        }
    }
    return NULL;
}

static void several_callers_each_get_every_task_run_once(void **state) {
    (void)state;
    trv_runtime *runtime = test_runtime(THREADS, NULL);
    tally tallies[3] = {{runtime->pool}, {runtime->pool}, {runtime->pool}};
    pthread_t callers[3];
    for (int i = 0; i < 3; i++) {
        assert_int_equal(pthread_create(&callers[i], NULL, run_loops, &tallies[i]), 0);
    }

    for (int i = 0; i < 3; i++) {
        pthread_join(callers[i], NULL);
        for (int task = 0; task < TASKS; task++) {
            assert_int_equal(tallies[i].runs[task], 300);
        }
    }
    trv_runtime_release(runtime);
}

static void start_inner_loop(void *context, size_t task, size_t worker) {
    (void)worker;
    tally *self = (tally *)context + task;
    trv_pool_run(self->pool, TASKS, count_task, self);
}

static void a_nested_loop_runs_inline(void **state) {
    (void)state;
    trv_runtime *runtime = test_runtime(THREADS, NULL);
    tally tallies[2] = {{runtime->pool}, {runtime->pool}};
    trv_pool_run(runtime->pool, 2, start_inner_loop, tallies);
    assert_int_equal(tallies[0].by_worker[0], TASKS);
    assert_int_equal(tallies[1].by_worker[0], TASKS);
    trv_runtime_release(runtime);
}

static trv_status fail_from_forty(void *context, size_t task, size_t worker) {
    (void)context;
    (void)worker;
    return task >= 40 ? trv_fail(TRV_CHECK_FAILED, "task %zu.", task) : TRV_OK;
}

static void the_lowest_failing_task_is_the_one_reported(void **state) {
    (void)state;
    trv_runtime *runtime = test_runtime(THREADS, NULL);
    for (int i = 0; i < 100; i++) {
        assert_fails(trv_pool_try(runtime->pool, TASKS, fail_from_forty, NULL), TRV_CHECK_FAILED,
                     "task 40.");
    }
    trv_runtime_release(runtime);
}

static void add_a_little(void *context, size_t task, size_t worker) {
    (void)worker;
    volatile float little = 1e-10F;
    ((float *)context)[task] += little;
}

static void the_hosts_rounding_mode_is_set_aside_and_restored(void **state) {
    (void)state;
    float values[TASKS];
    for (int i = 0; i < TASKS; i++) {
        values[i] = 1;
    }

    fesetround(FE_UPWARD);
    trv_runtime *runtime = test_runtime(THREADS, NULL);
    trv_pool_run(runtime->pool, TASKS, add_a_little, values);
    add_a_little(values, 0, 0);
    fesetround(FE_TONEAREST);

    for (int i = 0; i < TASKS; i++) {
        assert_true(values[i] == (i == 0 ? 1 + 0x1p-23F : 1));
    }
    trv_runtime_release(runtime);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(several_callers_each_get_every_task_run_once),
        cmocka_unit_test(a_nested_loop_runs_inline),
        cmocka_unit_test(the_lowest_failing_task_is_the_one_reported),
        cmocka_unit_test(the_hosts_rounding_mode_is_set_aside_and_restored),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
