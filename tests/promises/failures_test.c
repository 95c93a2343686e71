// A call that the system lets down gives a status and leaks nothing. It can then be made again on
// the same objects, and the results are as if nothing had happened.
#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>

#include "promises/workloads.h"

static trv_status do_all(trv_runtime *runtime, const workload *work, client *self) {
    trv_status status = client_prepare(self, runtime, work);
    status = status ? status : work->use(self);
    client_end(self);
    return status;
}

static trv_status do_unhindered(trv_runtime *runtime, void *work) {
    client self;
    client_start(&self, NULL, 0);
    return do_all(runtime, work, &self);
}

static void every_call_can_be_repeated_after_each_failed_allocation(void **state) {
    const workload *work = *state;
    watched_allocator watched;
    trv_runtime *runtime = test_runtime(1, &watched);

    client self;
    client_start(&self, NULL, 0);
    self.hindrance = &watched;
    assert_ok(do_all(runtime, work, &self));
    trv_runtime_release(runtime);

    assert_true(self.failures > 50);
    assert_int_equal(self.digest, expected_digest(work, 0));
    assert_int_equal(watched.live, 0);

    // A call that is repeated may find part of its work done. This starts afresh every time.
    if (test_is_full()) {
        fail_each_allocation(do_unhindered, (void *)work);
    }
}

// The linker sends the library's calls of these three functions through the countdown.
static atomic_long calls_left;

#define WRAP(function, type, failure, parameters, arguments)      \
    type real_##function parameters __asm__("__real_" #function); \
    type wrap_##function parameters __asm__("__wrap_" #function); \
    type wrap_##function parameters {                             \
        if (--calls_left == 0) {                                  \
            errno = ENOMEM;                                       \
            return failure;                                       \
        }                                                         \
        return real_##function arguments;                         \
    }

WRAP(mmap, void *, MAP_FAILED, (void *at, size_t size, int access, int flags, int file, off_t from),
     (at, size, access, flags, file, from))
WRAP(mprotect, int, -1, (void *at, size_t size, int access), (at, size, access))
WRAP(pthread_create, int, EAGAIN,
     (pthread_t * thread, const pthread_attr_t *how, void *(*run)(void *), void *user),
     (thread, how, run, user))

static void any_mapping_and_any_thread_may_be_refused(void **state) {
    const workload *work = *state;
    uint64_t expected = expected_digest(work, 0);
    for (long number = 1;; number++) {
        watched_allocator watched;
        watched_allocator_init(&watched);
        trv_runtime_options options;
        trv_runtime_options_init(&options);
        options.allocator = &watched.allocator;
        options.thread_count = 3;

        client self;
        client_start(&self, NULL, 0);
        trv_runtime *runtime = NULL;
        calls_left = number;
        trv_status status = trv_runtime_create(&options, &runtime);
        status = status ? status : do_all(runtime, work, &self);
        bool was_refused = atomic_exchange(&calls_left, 0) <= 0;
        trv_runtime_release(runtime);

        assert_int_equal(watched.live, 0);
        assert_true(status || self.digest == expected);
        if (!was_refused) {
            assert_ok(status);
            assert_true(number > 3);
            return;
        }
        bool is_system = trv_status_code(status) == TRV_SYSTEM_ERROR;
        assert_fails(status,
                     !status     ? TRV_CODE_OK
                     : is_system ? TRV_SYSTEM_ERROR
                                 : TRV_OUT_OF_MEMORY,
                     "");
    }
}

static void creating_a_runtime_may_fail(void **state) {
    (void)state;
    watched_allocator watched;
    watched_allocator_init(&watched);
    trv_runtime_options options;
    trv_runtime_options_init(&options);
    options.allocator = &watched.allocator;
    options.cache_folder = temporary_path("cache");

    trv_runtime *runtime = NULL;
    for (size_t spared = 0; !runtime; spared++) {
        assert_int_equal(watched.live, 0);
        refuse_next(&watched, spared);
        trv_status status = trv_runtime_create(&options, &runtime);
        assert_fails(status, end_refusal(&watched) ? TRV_OUT_OF_MEMORY : TRV_CODE_OK, "");
    }
    trv_runtime_release(runtime);
}

static void count_device(void *count, const trv_device_info *device, trv_status problem) {
    (void)device;
    *(size_t *)count += !problem;
}

static void listing_devices_may_fail(void **state) {
    (void)state;
    watched_allocator watched;
    trv_runtime *runtime = test_runtime(1, &watched);
    size_t live = watched.live;
    size_t count = 0;
    for (size_t spared = 0, refused = 1; refused > 0; spared++) {
        count = 0;
        refuse_next(&watched, spared);
        trv_status status = trv_runtime_list_devices(runtime, count_device, &count);
        refused = end_refusal(&watched);
        assert_fails(status, status && refused ? TRV_OUT_OF_MEMORY : TRV_CODE_OK, "");
        assert_int_equal(watched.live, live);
    }
    assert_true(count > 0);
    trv_runtime_release(runtime);
}

static void the_harness_reaches_into_arenas(void **state) {
    (void)state;
    watched_allocator watched;
    watched_allocator_init(&watched);
    trv_arena arena;
    trv_arena_init(&arena, &watched.allocator);
    assert_non_null(trv_allocate(&arena.allocator, 1, 1));

    refuse_next(&watched, 0);
    assert_null(trv_allocate(&arena.allocator, 1, 1));
    assert_int_equal(end_refusal(&watched), 1);
    assert_int_equal(watched.made, 1);
    trv_arena_clear(&arena);
}

int main(void) {
    write_model_files();
    const struct CMUnitTest tests[] = {
        FOR_EACH_WORKLOAD(every_call_can_be_repeated_after_each_failed_allocation),
        FOR_EACH_WORKLOAD(any_mapping_and_any_thread_may_be_refused),
        cmocka_unit_test(creating_a_runtime_may_fail),
        cmocka_unit_test(listing_devices_may_fail),
        cmocka_unit_test(the_harness_reaches_into_arenas),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
