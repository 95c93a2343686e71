// Several threads on one model, whose contexts share pages.
#include <pthread.h>
#include <string.h>

#include "base/status.h"
#include "support/tiny_model.h"

enum {
    THREADS = 4,
    PROMPT = 100,
    ANSWER = 40,
    ROUNDS = 8,
};

typedef struct job {
    trv_context *context;
    int32_t tokens[ROUNDS][ANSWER];
    trv_status status;
} job;

// Each round writes into a page that the other threads still hold.
static trv_status answer_in_clone(job *work, size_t round) {
    trv_context *clone = NULL;
    TRV_TRY(trv_context_clone(work->context, &clone));
    trv_status status = trv_context_set_step(clone, PROMPT - 10 * round);
    for (size_t i = 0; i < ANSWER && !status; i++) {
        status = trv_context_decode(clone, &work->tokens[round][i]);
    }
    trv_context_release(clone);
    return status;
}

static void *answer(void *argument) {
    job *work = argument;
    for (size_t round = 0; round < ROUNDS && !work->status; round++) {
        work->status = answer_in_clone(work, round);
    }
    trv_context_release(work->context);
    return NULL;
}

static void fork_jobs(trv_model *model, job *jobs) {
    int32_t prompt[PROMPT];
    tiny_tokens(&(uint64_t){3}, prompt, PROMPT);
    trv_context *source = tiny_context(model, prompt, PROMPT);
    trv_sampling sampling;
    trv_context_get_sampling(source, &sampling);
    sampling.temperature = 1;
    assert_ok(trv_context_set_sampling(source, &sampling));

    trv_context *contexts[THREADS];
    assert_ok(trv_context_fork(source, THREADS, contexts));
    trv_context_release(source);
    for (size_t i = 0; i < THREADS; i++) {
        jobs[i] = (job){contexts[i]};
    }
}

static void check_threads(size_t pool_threads, trv_shape_mode shapes) {
    trv_runtime *runtime = test_runtime(pool_threads, NULL);
    trv_model *model = tiny_model(runtime, (tiny_options){.shapes = shapes});
    job together[THREADS];
    pthread_t threads[THREADS];
    fork_jobs(model, together);
    for (size_t i = 0; i < THREADS; i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, answer, &together[i]), 0);
    }
    for (size_t i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }

    job alone[THREADS];
    fork_jobs(model, alone);
    for (size_t i = 0; i < THREADS; i++) {
        answer(&alone[i]);
        assert_ok(alone[i].status);
        assert_ok(together[i].status);
        assert_memory_equal(together[i].tokens, alone[i].tokens, sizeof alone[i].tokens);
    }
    assert_int_equal(trv_model_kv_bytes(model), 0);
    trv_model_release(model);
    trv_runtime_release(runtime);
}

static void threads_get_what_each_gets_alone(void **state) {
    (void)state;
    check_threads(1, TRV_SHAPES_DYNAMIC);
    check_threads(2, TRV_SHAPES_DYNAMIC);
    check_threads(1, TRV_SHAPES_STATIC);
}

static void *cancel(void *context) {
    trv_context_cancel(context);
    return NULL;
}

static void another_thread_can_cancel_a_prefill(void **state) {
    (void)state;
    trv_runtime *runtime = test_runtime(2, NULL);
    trv_model *model = tiny_model(runtime, (tiny_options){.shapes = TRV_SHAPES_STATIC});
    trv_context *context = tiny_context(model, (int32_t[]){1}, 1);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, cancel, context), 0);

    const int32_t zeros[TINY_CONTEXT - 1] = {0};
    trv_status status = TRV_OK;
    while (!status) {
        assert_ok(trv_context_set_step(context, 1));
        status = trv_context_prefill(context, zeros, TINY_CONTEXT - 1);
    }
    pthread_join(thread, NULL);

    assert_fails(status, TRV_CANCELLED, "cancelled");
    assert_int_equal(trv_context_step(context), 1);
    assert_ok(trv_context_decode(context, &(int32_t){0}));
    trv_context_release(context);
    trv_model_release(model);
    trv_runtime_release(runtime);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_get_what_each_gets_alone),
        cmocka_unit_test(another_thread_can_cancel_a_prefill),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
