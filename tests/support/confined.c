#include "support/confined.h"

#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>

// Sanitizers make frames several times as large.
#if defined(__has_feature)
#define IS_SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define IS_SANITIZED (__SANITIZE_ADDRESS__ || __SANITIZE_THREAD__)
#endif
#if IS_SANITIZED
#define SMALL_STACK ((size_t)8 << 20)
#else
#define SMALL_STACK ((size_t)512 << 10)
#endif

static void *capped_allocate(void *user, size_t size, size_t alignment) {
    confined *test = user;
    if (size > test->cap || test->live + size > test->cap) {
        return NULL;
    }

    void *memory = trv_system_allocator.allocate(NULL, size, alignment);
    test->live += malloc_usable_size(memory);
    return memory;
}

static void capped_free(void *user, void *memory) {
    ((confined *)user)->live -= malloc_usable_size(memory);
    trv_system_allocator.free(NULL, memory);
}

int confine(void **state) {
    confined *test = *state = calloc(1, sizeof *test);
    assert_non_null(test);
    test->cap = 8 << 20;
    trv_arena_init(&test->arena, &trv_system_allocator);

    trv_runtime_options options;
    trv_runtime_options_init(&options);
    options.thread_count = 1;
    options.allocator = &(trv_allocator){capped_allocate, capped_free, test};
    assert_ok(trv_runtime_create(&options, &test->runtime));
    assert_ok(trv_session_open(test->runtime, NULL, &test->session));
    return 0;
}

int unconfine(void **state) {
    confined *test = *state;
    trv_arena_clear(&test->arena);
    trv_session_release(test->session);
    trv_runtime_release(test->runtime);
    assert_int_equal(test->live, 0);
    free(test);
    return 0;
}

typedef struct stack_job {
    int (*run)(void);
    int result;
} stack_job;

static void *run_job(void *job) {
    ((stack_job *)job)->result = ((stack_job *)job)->run();
    return NULL;
}

int run_on_small_stack(int (*run)(void)) {
    stack_job job = {run, 1};
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    if (pthread_attr_setstacksize(&attributes, SMALL_STACK) == 0 &&
        pthread_create(&thread, &attributes, run_job, &job) == 0) {
        pthread_join(thread, NULL);
    }
    pthread_attr_destroy(&attributes);
    return job.result;
}

static void write_part(trv_writer *text, const char *part, size_t size, size_t number) {
    for (size_t i = 0; i < size; i++) {
        if (part[i] == '\\') {
            trv_write_byte(text, part[++i]);
        } else if (part[i] == '^' || part[i] == '~') {
            trv_write_format(text, "%zu", number + (part[i] == '~'));
        } else {
            trv_write_byte(text, part[i] == '\'' ? '"' : part[i]);
        }
    }
}

const char *expanded(confined *test, size_t count, const char *pattern) {
    trv_writer text = {&test->arena.allocator};
    for (bool repeats = false; *pattern; repeats = !repeats) {
        size_t size = strcspn(pattern, "`");
        for (size_t i = 0; i < (repeats ? count : 1); i++) {
            write_part(&text, pattern, size, repeats ? i : count);
        }
        pattern += size + (pattern[size] == '`');
    }
    assert_ok(trv_writer_status(&text));
    return trv_writer_string(&text).data;
}
