#include <pthread.h>

#include "support/graph.h"

enum {
    THREADS = 3,
    ROUNDS = 20,
    SIZE = 20000
};

// Each thread has a stream of its own, adds 1 to its neighbour's tensor, and posts the result.
typedef struct ring {
    trv_session *session;
    pthread_barrier_t barrier;
    trv_tensor *posted[THREADS];
    atomic_int next_seat;
    atomic_int failures;
} ring;

static void count_failure(ring *self, trv_status status) {
    self->failures += status != TRV_OK;
    trv_status_release(status);
}

static void *take_part(void *context) {
    ring *self = context;
    int seat = self->next_seat++;
    trv_stream *stream = NULL;
    count_failure(self, trv_stream_create(self->session, NULL, &stream));
    trv_builder *g = trv_stream_builder(stream);

    for (int round = 0; round < ROUNDS; round++) {
        size_t scope = trv_scope_begin(g);
        trv_value *received = trv_constant(g, self->posted[(seat + 1) % THREADS]);
        trv_value *sum = trv_add(g, received, trv_integer(g, TRV_I32, 1));
        pthread_barrier_wait(&self->barrier);

        trv_tensor_release(self->posted[seat]);
        count_failure(self, trv_stream_read(stream, sum, &self->posted[seat]));
        trv_scope_end(g, scope, NULL);
        pthread_barrier_wait(&self->barrier);
    }
    trv_stream_release(stream);
    return NULL;
}

static void threads_with_streams_of_their_own_pass_tensors_round(void **state) {
    (void)state;
    test_graph *test = test_graph_start(2);
    ring self = {test->session};
    pthread_t threads[THREADS];
    pthread_barrier_init(&self.barrier, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) {
        assert_ok(
            trv_tensor_create(test->runtime, TRV_TYPE(TRV_I32, SIZE), NULL, 0, &self.posted[i]));
    }

    for (int i = 0; i < THREADS; i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, take_part, &self), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }

    assert_int_equal(self.failures, 0);
    for (int i = 0; i < THREADS; i++) {
        assert_true(element_of(test_adopt(test, self.posted[i]), SIZE - 1) == ROUNDS);
    }
    pthread_barrier_destroy(&self.barrier);
    test_graph_end(test);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_with_streams_of_their_own_pass_tensors_round),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
