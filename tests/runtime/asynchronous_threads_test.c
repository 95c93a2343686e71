// Asynchronous runs, held at a gate in a custom op so that their order can be seen.
#include <pthread.h>

#include "support/graph.h"

// A counting semaphore.
typedef struct gate {
    pthread_mutex_t lock;
    pthread_cond_t opened;
    int passes;
} gate;

#define CLOSED_GATE ((gate){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER})

static void open_gate(gate *self) {
    pthread_mutex_lock(&self->lock);
    self->passes++;
    pthread_cond_signal(&self->opened);
    pthread_mutex_unlock(&self->lock);
}

static void pass_gate(gate *self) {
    pthread_mutex_lock(&self->lock);
    while (self->passes == 0) {
        pthread_cond_wait(&self->opened, &self->lock);
    }
    self->passes--;
    pthread_mutex_unlock(&self->lock);
}

static trv_status double_at_gate(const trv_custom_call *call) {
    pass_gate(call->user);
    float x = *(const float *)call->inputs[0];
    *(float *)call->outputs[0] = 2 * x;
    return x < 0 ? trv_status_create(TRV_CHECK_FAILED, "it is negative") : TRV_OK;
}

static trv_executable *compile_gated(test_graph *test, gate *entry) {
    trv_custom_op_options options = {sizeof options, "gated", infer_same, double_at_gate, entry};
    trv_custom_op *op = NULL;
    assert_ok(trv_custom_op_create(test->runtime, &options, &op));

    trv_value *x = trv_input(test->builder, "x", TRV_SCALAR(TRV_F32));
    trv_value *y = NULL;
    trv_custom(test->builder, op, NULL, 0, &x, 1, &y, 1);
    trv_output(test->builder, "y", y);
    trv_custom_op_release(op);
    return test_compile(test);
}

static trv_tensor *start(test_graph *test, trv_executable *executable, trv_tensor *input,
                         trv_event **out_event) {
    trv_tensor *output = NULL;
    assert_ok(trv_executable_start(executable, &input, 1, &output, 1, NULL, out_event));
    return test_adopt(test, output);
}

static trv_tensor *scalar(test_graph *test, double value) {
    return test_tensor(test, TRV_SCALAR(TRV_F32), &value, 1);
}

static void the_call_returns_while_the_run_is_blocked_even_with_one_thread(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    gate entry = CLOSED_GATE;
    trv_executable *gated = compile_gated(test, &entry);

    trv_event *events[2];
    trv_tensor *first = start(test, gated, scalar(test, 3), &events[0]);
    trv_tensor *second = start(test, gated, first, &events[1]);
    assert_false(trv_event_is_done(events[0]));

    open_gate(&entry);
    assert_ok(trv_event_wait(events[0]));
    assert_true(trv_event_is_done(events[0]));
    assert_false(trv_event_is_done(events[1]));
    assert_near(element_of(first, 0), 6, 0);

    trv_event_release(events[0]);
    trv_event_release(events[1]);
    open_gate(&entry);
    assert_near(element_of(second, 0), 12, 0);
    test_graph_end(test);
}

static void a_failure_reaches_every_dependant_and_nothing_else(void **state) {
    (void)state;
    test_graph *test = test_graph_start(2);
    gate entry = CLOSED_GATE;
    trv_executable *gated = compile_gated(test, &entry);

    trv_event *event = NULL;
    trv_tensor *failed = start(test, gated, scalar(test, -1), NULL);
    trv_tensor *dependant = start(test, gated, failed, &event);
    trv_tensor *unrelated = start(test, gated, scalar(test, 5), NULL);
    open_gate(&entry);
    open_gate(&entry);

    trv_tensor *output = NULL;
    assert_fails(trv_event_wait(event), TRV_CHECK_FAILED, "it is negative");
    assert_fails(trv_tensor_to_host(dependant, &output), TRV_CHECK_FAILED, "it is negative");
    assert_fails(trv_executable_run(gated, &failed, 1, &output, 1, NULL), TRV_CHECK_FAILED,
                 "it is negative");
    assert_null(trv_tensor_data(failed));
    assert_near(element_of(unrelated, 0), 10, 0);
    trv_event_release(event);
    test_graph_end(test);
}

typedef struct listener {
    gate called;
    trv_executable *executable;
    trv_tensor *tensor;
    trv_event *event;
    trv_status outcome;
} listener;

static void start_another_and_wait(void *user, trv_status outcome) {
    listener *self = user;
    trv_tensor *input = self->tensor;
    self->outcome = outcome ? trv_status_retain(outcome)
                            : trv_executable_start(self->executable, &input, 1, &self->tensor, 1,
                                                   NULL, &self->event);
    self->outcome = self->outcome ? self->outcome : trv_event_wait(self->event);
    open_gate(&self->called);
}

static void note_outcome(void *user, trv_status outcome) {
    *(trv_code *)user = trv_status_code(outcome);
}

static void a_callback_may_start_a_run_but_not_wait_for_it(void **state) {
    (void)state;
    test_graph *test = test_graph_start(1);
    gate entry = CLOSED_GATE;
    listener heard = {CLOSED_GATE, compile_gated(test, &entry)};

    trv_event *event = NULL;
    heard.tensor = start(test, heard.executable, scalar(test, 1), &event);
    assert_ok(trv_event_on_done(event, start_another_and_wait, &heard));
    open_gate(&entry);
    pass_gate(&heard.called);
    assert_fails(heard.outcome, TRV_INVALID_ARGUMENT, "a callback cannot wait");

    open_gate(&entry);
    assert_near(element_of(test_adopt(test, heard.tensor), 0), 4, 0);

    trv_code late = TRV_CANCELLED;
    assert_ok(trv_event_on_done(event, note_outcome, &late));
    assert_int_equal(late, TRV_CODE_OK);
    trv_event_release(event);
    trv_event_release(heard.event);
    test_graph_end(test);
}

static void release_everything(void *user, trv_status outcome) {
    (void)outcome;
    listener *self = user;
    trv_event_release(self->event);
    trv_executable_release(self->executable);
    open_gate(&self->called);
}

// The session's last reference goes in the callback, so the worker has to end itself.
static void a_callback_may_release_the_last_handles(void **state) {
    (void)state;
    test_graph *test = test_graph_start(2);
    gate entry = CLOSED_GATE;
    listener heard = {CLOSED_GATE, trv_executable_retain(compile_gated(test, &entry))};
    start(test, heard.executable, scalar(test, 1), &heard.event);
    assert_ok(trv_event_on_done(heard.event, release_everything, &heard));

    trv_arena_clear(&test->arena);
    trv_builder_release(test->builder);
    trv_session_release(test->session);
    trv_runtime_release(test->runtime);
    open_gate(&entry);
    pass_gate(&heard.called);

    for (int tries = 0; test->watched.live > 0 && tries < 60000; tries++) {
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
    assert_int_equal(test->watched.live, 0);
    trv_free(&trv_system_allocator, test);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_call_returns_while_the_run_is_blocked_even_with_one_thread),
        cmocka_unit_test(a_failure_reaches_every_dependant_and_nothing_else),
        cmocka_unit_test(a_callback_may_start_a_run_but_not_wait_for_it),
        cmocka_unit_test(a_callback_may_release_the_last_handles),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
