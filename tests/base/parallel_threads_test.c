// The public parallel loop.
#include <stdio.h>

#include "support/test.h"

enum {
    COUNT = 1000,
    TASKS = 7
};

typedef struct visits {
    int times[COUNT];
    size_t task[COUNT];
    size_t reached[TASKS];
} visits;

static trv_status visit(void *user, size_t start, size_t end, size_t task) {
    visits *seen = user;
    if (task >= TASKS || start < seen->reached[task]) {
        return trv_status_create(TRV_CHECK_FAILED, "a task went backwards");
    }

    seen->reached[task] = end;
    for (size_t i = start; i < end; i++) {
        seen->times[i]++;
        seen->task[i] = task;
    }
    return TRV_OK;
}

static trv_status run(trv_schedule schedule, size_t chunk, trv_parallel_body *body, void *user) {
    trv_runtime *runtime = test_runtime(4, NULL);
    trv_parallel_options options = {sizeof options, schedule, TASKS, chunk};
    trv_status status = trv_parallel_for(runtime, COUNT, &options, body, user);
    trv_runtime_release(runtime);
    return status;
}

static void every_iteration_runs_once(void **state) {
    (void)state;
    static const size_t chunks[] = {0, 1, 33, SIZE_MAX};
    for (size_t i = 0; i < 8; i++) {
        visits seen = {{0}};
        assert_ok(
            run(i % 2 ? TRV_SCHEDULE_DYNAMIC : TRV_SCHEDULE_STATIC, chunks[i / 2], visit, &seen));
        for (size_t j = 0; j < COUNT; j++) {
            assert_int_equal(seen.times[j], 1);
        }
    }
}

static void a_static_schedule_deals_chunks_in_turn(void **state) {
    (void)state;
    visits seen = {{0}};
    assert_ok(run(TRV_SCHEDULE_STATIC, 10, visit, &seen));
    for (size_t i = 0; i < COUNT; i++) {
        assert_int_equal(seen.task[i], i / 10 % TASKS);
    }
}

static trv_status fail_from_500(void *user, size_t start, size_t end, size_t task) {
    (void)user;
    (void)end;
    (void)task;
    char message[32];
    snprintf(message, sizeof message, "failed at %zu", start);
    return start >= 500 ? trv_status_create(TRV_CANCELLED, message) : TRV_OK;
}

static void the_lowest_failure_is_reported(void **state) {
    (void)state;
    assert_fails(run(TRV_SCHEDULE_STATIC, 10, fail_from_500, NULL), TRV_CANCELLED, "at 500");
    assert_fails(run(TRV_SCHEDULE_DYNAMIC, 10, fail_from_500, NULL), TRV_CANCELLED, "at 500");
    assert_fails(run((trv_schedule)5, 10, visit, NULL), TRV_INVALID_ARGUMENT, "not a schedule");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_iteration_runs_once),
        cmocka_unit_test(a_static_schedule_deals_chunks_in_turn),
        cmocka_unit_test(the_lowest_failure_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
