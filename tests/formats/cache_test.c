// The cache store: hits, misses, its bound, and disks that do not cooperate.
#include "formats/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "support/test.h"

enum {
    ENTRY_SIZE = 10000
};

static trv_runtime *caching_runtime(const char *folder, uint64_t limit) {
    trv_runtime_options options;
    trv_runtime_options_init(&options);
    options.thread_count = 1;
    options.cache_folder = folder;
    options.cache_limit = limit;

    trv_runtime *runtime = NULL;
    assert_ok(trv_runtime_create(&options, &runtime));
    return runtime;
}

static trv_cache_key key_of(int number) {
    return (trv_cache_key){"test", 1, number};
}

static const char *file_of(const trv_runtime *runtime, int number) {
    static char path[1024];
    snprintf(path, sizeof path, "%s/test-v1-%016x.trivet-cache", runtime->cache_folder, number);
    return path;
}

// Entry N is the byte N, repeated.
static bool store(trv_runtime *runtime, int number) {
    char bytes[ENTRY_SIZE];
    memset(bytes, number, sizeof bytes);
    return trv_cache_store_checked(runtime, key_of(number), (trv_string){bytes, sizeof bytes});
}

static bool holds(trv_runtime *runtime, int number) {
    trv_cache_entry entry;
    bool is_right =
        trv_cache_find_checked(runtime, key_of(number), &entry) && entry.bytes.size == ENTRY_SIZE;
    for (size_t i = 0; is_right && i < ENTRY_SIZE; i++) {
        is_right = entry.bytes.data[i] == number;
    }
    trv_file_release(entry.file);
    return is_right;
}

static void set_age(const char *path, time_t seconds) {
    struct timespec then = {time(NULL) - seconds, 0};
    assert_int_equal(utimensat(AT_FDCWD, path, (struct timespec[]){then, then}, 0), 0);
}

static size_t count_files(const char *path) {
    DIR *folder = opendir(path);
    size_t count = 0;
    for (struct dirent *item = readdir(folder); item; item = readdir(folder)) {
        count += item->d_name[0] != '.';
    }
    closedir(folder);
    return count;
}

static void an_entry_appears_when_committed_and_only_under_its_key(void **state) {
    (void)state;
    trv_runtime *runtime = caching_runtime(temporary_path("new/nested"), UINT64_MAX);
    trv_cache_writer writer;
    trv_cache_entry entry;
    assert_true(trv_cache_begin(runtime, key_of(1), 0, &writer));
    assert_true(trv_cache_append(&writer, "ab", 2) && trv_cache_append(&writer, NULL, 1000));
    assert_false(trv_cache_find(runtime, key_of(1), &entry));

    assert_true(trv_cache_commit(&writer, &entry));
    assert_int_equal(entry.bytes.size, 1002);
    assert_int_equal((uintptr_t)entry.bytes.data % 4096, 0);
    assert_memory_equal(entry.bytes.data, (char[1002]){"ab"}, 1002);
    trv_file_release(entry.file);

    assert_false(trv_cache_find(runtime, key_of(2), &entry));
    assert_false(trv_cache_find(runtime, (trv_cache_key){"test", 2, 1}, &entry));
    trv_runtime_release(runtime);
}

static void a_cut_off_or_misnamed_entry_is_a_miss_and_can_be_rebuilt(void **state) {
    (void)state;
    trv_runtime *runtime = caching_runtime(temporary_path("damaged"), UINT64_MAX);
    for (off_t size = 0; size <= ENTRY_SIZE; size += ENTRY_SIZE / 2) {
        assert_true(store(runtime, 1) && holds(runtime, 1));
        assert_int_equal(truncate(file_of(runtime, 1), size), 0);
        assert_false(holds(runtime, 1));
    }

    trv_cache_entry entry;
    const char *moved = temporary_path("moved");
    assert_true(store(runtime, 1));
    assert_int_equal(rename(file_of(runtime, 1), moved) | rename(moved, file_of(runtime, 2)), 0);
    assert_false(trv_cache_find_checked(runtime, key_of(2), &entry));
    trv_runtime_release(runtime);
}

static void a_checked_entry_with_one_bit_changed_is_a_miss(void **state) {
    (void)state;
    trv_runtime *runtime = caching_runtime(temporary_path("checked"), UINT64_MAX);
    for (off_t at = 0; at < ENTRY_SIZE; at += ENTRY_SIZE / 3) {
        assert_true(store(runtime, 1) && holds(runtime, 1));
        int file = open(file_of(runtime, 1), O_WRONLY);
        assert_int_equal(pwrite(file, "\3", 1, at), 1);
        close(file);

        trv_cache_entry entry;
        assert_false(trv_cache_find_checked(runtime, key_of(1), &entry));
    }
    trv_runtime_release(runtime);
}

static void the_least_recently_used_entry_makes_room(void **state) {
    (void)state;
    trv_runtime *runtime = caching_runtime(temporary_path("bounded"), 3 * ENTRY_SIZE + 500);
    for (int number = 1; number <= 3; number++) {
        assert_true(store(runtime, number));
        set_age(file_of(runtime, number), 100 - number);
    }

    assert_true(holds(runtime, 1));
    assert_true(store(runtime, 4));
    assert_false(holds(runtime, 2));
    assert_true(holds(runtime, 1) && holds(runtime, 3) && holds(runtime, 4));

    // One that can never fit costs the others nothing.
    trv_cache_writer writer;
    assert_false(trv_cache_begin(runtime, key_of(5), 4 * ENTRY_SIZE, &writer));
    assert_int_equal(count_files(runtime->cache_folder), 3);
    trv_runtime_release(runtime);
}

static void abandoned_partial_files_go_and_other_files_stay(void **state) {
    (void)state;
    const char *dead = temporary_text("shared/a.trivet-cache.0.trivet-partial", "x");
    const char *foreign = temporary_text("shared/notes.0.trivet-partial", "x");
    trv_runtime *runtime = caching_runtime(temporary_path("shared"), ENTRY_SIZE + 32);
    trv_cache_writer live;
    assert_true(trv_cache_begin(runtime, key_of(2), 0, &live));

    assert_true(store(runtime, 1));
    assert_false(trv_path_exists(dead));
    assert_true(trv_path_exists(foreign) && trv_cache_commit(&live, NULL));
    trv_runtime_release(runtime);
}

static void a_disk_that_refuses_gives_a_miss_and_leaves_nothing(void **state) {
    (void)state;
    const char *unusable[] = {NULL, temporary_text("a file", "x")};
    for (size_t i = 0; i < 2; i++) {
        trv_runtime *runtime = caching_runtime(unusable[i], UINT64_MAX);
        assert_false(store(runtime, 1) || holds(runtime, 1));
        trv_runtime_release(runtime);
    }

    // A limit on the size of files fails a write in the middle, as a full disk does.
    trv_runtime *runtime = caching_runtime(temporary_path("full"), UINT64_MAX);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){ENTRY_SIZE / 2, usual.rlim_max});
    bool stored = store(runtime, 1);
    setrlimit(RLIMIT_FSIZE, &usual);

    assert_false(stored);
    assert_int_equal(count_files(runtime->cache_folder), 0);
    trv_runtime_release(runtime);
}

static void two_processes_see_only_whole_entries(void **state) {
    (void)state;
    trv_runtime *runtime = caching_runtime(temporary_path("contended"), UINT64_MAX);
    pid_t child = fork();
    bool is_whole = true;
    for (int round = 0; round < 100; round++) {
        is_whole &= store(runtime, 1) && holds(runtime, 1);
    }
    if (child == 0) {
        _exit(!is_whole);
    }

    int outcome = -1;
    assert_int_equal(waitpid(child, &outcome, 0), child);
    assert_true(is_whole && outcome == 0);
    assert_int_equal(count_files(runtime->cache_folder), 1);
    trv_runtime_release(runtime);
}

static trv_status store_and_find(trv_runtime *runtime, void *folder) {
    runtime->cache_folder = folder;
    bool is_held = store(runtime, 1) && holds(runtime, 1);
    runtime->cache_folder = NULL;
    return is_held ? TRV_OK : trv_out_of_memory();
}

static void every_allocation_may_fail(void **state) {
    (void)state;
    const char *folder = temporary_path("short of memory");
    fail_each_allocation(store_and_find, (void *)folder);
    assert_int_equal(count_files(folder), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_entry_appears_when_committed_and_only_under_its_key),
        cmocka_unit_test(a_cut_off_or_misnamed_entry_is_a_miss_and_can_be_rebuilt),
        cmocka_unit_test(a_checked_entry_with_one_bit_changed_is_a_miss),
        cmocka_unit_test(the_least_recently_used_entry_makes_room),
        cmocka_unit_test(abandoned_partial_files_go_and_other_files_stay),
        cmocka_unit_test(a_disk_that_refuses_gives_a_miss_and_leaves_nothing),
        cmocka_unit_test(two_processes_see_only_whole_entries),
        cmocka_unit_test(every_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
