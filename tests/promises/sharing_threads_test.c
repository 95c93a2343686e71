// Threads that share a runtime and all that the headers allow get what each would get alone.
#include <pthread.h>

#include "base/arithmetic.h"
#include "promises/workloads.h"

enum {
    THREADS = 4
};

typedef struct seat {
    const workload *work;
    client own;
    pthread_t thread;
    trv_status status;
} seat;

static void *use_and_release(void *context) {
    seat *self = context;
    self->status = self->work->use(&self->own);
    client_end(&self->own);
    return NULL;
}

static void start_seat(seat *self, const workload *work, const client *first, size_t variant) {
    self->work = work;
    client_start(&self->own, first, variant);
    assert_int_equal(pthread_create(&self->thread, NULL, use_and_release, self), 0);
}

static void check_seats(seat *seats, size_t count, const watched_allocator *watched) {
    for (size_t i = 0; i < count; i++) {
        pthread_join(seats[i].thread, NULL);
    }
    for (size_t i = 0; i < count; i++) {
        assert_ok(seats[i].status);
        assert_int_equal(seats[i].own.digest, expected_digest(seats[i].work, i));
    }
    assert_int_equal(watched->live, 0);
}

// The main thread lets go at once, so whichever thread ends last frees the objects and the runtime.
static void threads_share_one_workloads_objects(void **state) {
    watched_allocator watched;
    trv_runtime *runtime = test_runtime(2, &watched);
    client first;
    client_start(&first, NULL, 0);
    assert_ok(client_prepare(&first, runtime, *state));

    seat seats[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        start_seat(&seats[i], *state, &first, i);
    }
    trv_runtime_release(runtime);
    client_end(&first);
    check_seats(seats, THREADS, &watched);
}

// Each is prepared while those before it run.
static void all_workloads_share_one_runtime_and_its_cache(void **state) {
    (void)state;
    const workload *const all[] = {&chat_workload,   &context_workload, &graph_workload,
                                   &stream_workload, &sparse_workload,  &chat_workload};
    watched_allocator watched;
    watched_allocator_init(&watched);
    trv_runtime_options options;
    trv_runtime_options_init(&options);
    options.allocator = &watched.allocator;
    options.thread_count = 3;
    options.cache_folder = temporary_path("cache");
    trv_runtime *runtime = NULL;
    assert_ok(trv_runtime_create(&options, &runtime));

    seat seats[TRV_COUNT_OF(all)];
    for (size_t i = 0; i < TRV_COUNT_OF(all); i++) {
        client first;
        client_start(&first, NULL, 0);
        assert_ok(client_prepare(&first, runtime, all[i]));
        start_seat(&seats[i], all[i], &first, i);
        client_end(&first);
    }
    trv_runtime_release(runtime);
    check_seats(seats, TRV_COUNT_OF(all), &watched);
}

typedef struct interruption {
    trv_context *context;
    pthread_barrier_t barrier;
} interruption;

static void *cancel_between_barriers(void *user) {
    interruption *self = user;
    pthread_barrier_wait(&self->barrier);
    trv_context_cancel(self->context);
    pthread_barrier_wait(&self->barrier);
    return NULL;
}

// The cancel comes at some time from the first piece to the tenth.
static void cancelling_a_generation_leaves_the_models_other_users_alone(void **state) {
    (void)state;
    watched_allocator watched;
    trv_runtime *runtime = test_runtime(2, &watched);
    client first;
    client_start(&first, NULL, 0);
    assert_ok(client_prepare(&first, runtime, &chat_workload));
    seat other;
    start_seat(&other, &chat_workload, &first, 0);

    interruption stop;
    trv_generation *generation = NULL;
    trv_generation_options options;
    trv_generation_options_init(&options);
    options.candidate_count = 2;
    options.ignore_model_stop_tokens = true;
    assert_ok(trv_context_create(first.shared.model, NULL, &stop.context));
    assert_ok(trv_generation_create(stop.context, (int32_t[]){1, 2}, 2, &options, &generation));

    pthread_t thread;
    pthread_barrier_init(&stop.barrier, NULL, 2);
    assert_int_equal(pthread_create(&thread, NULL, cancel_between_barriers, &stop), 0);
    size_t cancelled = 0;
    for (int pull = 0; pull < 20; pull++) {
        const trv_piece *piece = NULL;
        assert_ok(trv_generation_next(generation, &piece));
        cancelled += piece && piece->finish_reason == TRV_FINISH_CANCELLED;
        if (pull == 0 || pull == 9) {
            pthread_barrier_wait(&stop.barrier);
        }
    }
    pthread_join(thread, NULL);
    pthread_barrier_destroy(&stop.barrier);
    assert_int_equal(cancelled, 2);

    trv_runtime_release(runtime);
    client_end(&first);
    trv_context_release(stop.context);
    trv_generation_release(generation);
    check_seats(&other, 1, &watched);
}

typedef struct listener {
    trv_event *event;
    trv_tensor *output;
    atomic_int *calls;
    pthread_t thread;
    float first_element;
    trv_status status;
} listener;

static void count_call(void *calls, trv_status outcome) {
    *(atomic_int *)calls += outcome == TRV_OK;
}

static void *listen_and_read(void *user) {
    listener *self = user;
    self->status = trv_event_on_done(self->event, count_call, self->calls);
    self->first_element = *(const float *)trv_tensor_data(self->output);
    self->status = self->status ? self->status : trv_event_wait(self->event);
    trv_event_release(self->event);
    trv_tensor_release(self->output);
    return NULL;
}

static void threads_wait_for_one_run(void **state) {
    (void)state;
    trv_runtime *runtime = test_runtime(2, NULL);
    client first;
    client_start(&first, NULL, 0);
    assert_ok(client_prepare(&first, runtime, &graph_workload));
    trv_tensor *x = NULL;
    trv_tensor *y = NULL;
    trv_event *event = NULL;
    assert_ok(random_matrix(&first, 500, 64, &x));
    assert_ok(trv_executable_start(first.shared.executable, &x, 1, &y, 1, NULL, &event));

    atomic_int calls = 0;
    listener listeners[THREADS];
    for (listener *one = listeners; one < listeners + THREADS; one++) {
        *one = (listener){trv_event_retain(event), trv_tensor_retain(y), &calls};
        assert_int_equal(pthread_create(&one->thread, NULL, listen_and_read, one), 0);
    }
    for (const listener *one = listeners; one < listeners + THREADS; one++) {
        pthread_join(one->thread, NULL);
        assert_ok(one->status);
        assert_memory_equal(&one->first_element, trv_tensor_data(y), sizeof(float));
    }

    trv_event_release(event);
    trv_tensor_release(y);
    client_end(&first);
    trv_runtime_release(runtime);
    assert_int_equal(calls, THREADS);
}

int main(void) {
    write_model_files();
    const struct CMUnitTest tests[] = {
        FOR_EACH_WORKLOAD(threads_share_one_workloads_objects),
        cmocka_unit_test(all_workloads_share_one_runtime_and_its_cache),
        cmocka_unit_test(cancelling_a_generation_leaves_the_models_other_users_alone),
        cmocka_unit_test(threads_wait_for_one_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
