#include "support/test.h"

#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/arena.h"
#include "base/file.h"
#include "base/file_output.h"
#include "base/hash.h"

void check_status(trv_status status, trv_code code, const char *text, const char *file, int line) {
    bool matches = trv_status_code(status) == code && strstr(trv_status_message(status), text);
    if (!matches) {
        print_error("expected code %d with \"%s\", found code %d: %s\n", code, text,
                    trv_status_code(status), trv_status_message(status));
    }
    trv_status_release(status);
    _assert_true(matches, "the status is as expected", file, line);
}

void check_near(double actual, double expected, double tolerance, const char *file, int line) {
    bool matches = actual == expected || fabs(actual - expected) <= tolerance ||
                   (isnan(actual) && isnan(expected));
    if (!matches) {
        print_error("expected %.9g within %g, found %.9g\n", expected, tolerance, actual);
    }
    _assert_true(matches, "the value is near", file, line);
}

trv_runtime *test_runtime(size_t thread_count, watched_allocator *watched) {
    trv_runtime_options options;
    trv_runtime_options_init(&options);
    options.thread_count = thread_count;
    if (watched) {
        watched_allocator_init(watched);
        options.allocator = &watched->allocator;
    }

    trv_runtime *runtime = NULL;
    assert_ok(trv_runtime_create(&options, &runtime));
    return runtime;
}

void fail_each_allocation(trv_status (*job)(trv_runtime *runtime, void *context), void *context) {
    for (size_t number = 0;;) {
        watched_allocator watched;
        trv_runtime *runtime = test_runtime(1, &watched);
        size_t spared = number;
        refuse_next(&watched, spared);

        trv_status status = job(runtime, context);
        number = end_refusal(&watched);
        trv_runtime_release(runtime);
        if (watched.live != 0) {
            fail_msg("refusing allocation %zu leaked %zu blocks", number, (size_t)watched.live);
        }

        if (number == 0) {
            assert_ok(status);
            assert_true(spared > 0);
            return;
        }
        if (status) {
            assert_fails(status, TRV_OUT_OF_MEMORY, "");
        }
    }
}

bool test_is_full(void) {
    return getenv("TRIVET_TEST_FULL") != NULL;
}

trv_status infer_same(const trv_custom_call *call, trv_type *out_types) {
    for (size_t i = 0; i < call->output_count && call->input_count > 0; i++) {
        out_types[i] = call->input_types[0];
    }
    return TRV_OK;
}

trv_status do_nothing(const trv_custom_call *call) {
    (void)call;
    return TRV_OK;
}

uint64_t random_bits(uint64_t *seed) {
    *seed += UINT64_C(0x9E3779B97F4A7C15);
    return trv_hash_integer(*seed);
}

size_t random_below(uint64_t *seed, size_t limit) {
    return random_bits(seed) % limit;
}

int64_t random_between(uint64_t *seed, int64_t least, int64_t most) {
    return least + (int64_t)random_below(seed, most - least + 1);
}

float random_float(uint64_t *seed) {
    return (float)(random_bits(seed) >> 40) * 0x1p-23F - 1;
}

static trv_arena paths;
static char *folder;

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *walk) {
    (void)facts;
    (void)kind;
    (void)walk;
    return remove(path);
}

static void remove_folder(void) {
    nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    trv_arena_clear(&paths);
}

const char *temporary_path(const char *name) {
    if (!folder) {
        const char *parent = getenv("TMPDIR");
        trv_arena_init(&paths, &trv_system_allocator);
        folder = trv_path_join(&paths.allocator, parent ? parent : "/tmp", "trivet-test-XXXXXX");
        assert_non_null(mkdtemp(folder));
        atexit(remove_folder);
    }
    return trv_path_join(&paths.allocator, folder, name);
}

const char *temporary_file(const char *name, const void *data, size_t size) {
    const char *path = temporary_path(name);
    trv_string parent = {path, strrchr(path, '/') - path};
    assert_ok(trv_folder_create(&paths.allocator, trv_string_copy(&paths.allocator, parent)));

    trv_file_output output;
    assert_ok(trv_file_output_open(&paths.allocator, path, &output));
    output.skips_sync = true;
    assert_ok(trv_file_output_close(&output, trv_file_output_write(&output, data, size)));
    return path;
}

const char *temporary_text(const char *name, const char *text) {
    return temporary_file(name, text, strlen(text));
}
