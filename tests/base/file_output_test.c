// Writing files. apps/test_interrupted_writes.py kills the command and fills its disk at each step.
#include "base/file_output.h"

#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "support/test.h"

static const trv_allocator *const allocator = &trv_system_allocator;

static void assert_holds(const char *path, const char *text) {
    trv_file *file = NULL;
    assert_ok(trv_file_open(allocator, path, &file));
    trv_file_evict(file, file->bytes.data + 1, 2);
    assert_true(trv_string_is(file->bytes, text));
    trv_file_release(file);
}

static void begin(const char *path, const char *text, trv_file_output *out_output) {
    assert_ok(trv_file_output_open(allocator, path, out_output));
    assert_ok(trv_file_output_write(out_output, text, strlen(text)));
}

static void a_failed_write_leaves_the_old_file_and_nothing_else(void **state) {
    (void)state;
    const char *path = temporary_text("failed/file", "old");
    trv_file_output output;
    begin(path, "new", &output);
    assert_fails(trv_file_output_close(&output, trv_fail(TRV_CANCELLED, "stop")), TRV_CANCELLED,
                 "stop");
    assert_holds(path, "old");
    assert_int_equal(unlink(path), 0);
    assert_int_equal(rmdir(temporary_path("failed")), 0);
}

static void the_next_writer_removes_what_a_killed_one_left(void **state) {
    (void)state;
    const char *path = temporary_text("killed/file", "old");
    trv_file_output output;
    pid_t child = fork();
    if (child == 0) {
        begin(path, "a long beginning", &output);
        raise(SIGKILL);
    }
    assert_int_equal(waitpid(child, NULL, 0), child);
    assert_holds(path, "old");
    assert_holds(temporary_path("killed/file.0.trivet-partial"), "a long beginning");

    assert_ok(trv_file_write(allocator, path, trv_string_of("new")));
    assert_holds(path, "new");
    assert_int_equal(unlink(path), 0);
    assert_int_equal(rmdir(temporary_path("killed")), 0);
}

static void writers_of_one_path_do_not_mix(void **state) {
    (void)state;
    const char *path = temporary_path("contended");
    trv_file_output first;
    trv_file_output second;
    begin(path, "the first", &first);
    begin(path, "second", &second);
    assert_ok(trv_file_output_close(&first, TRV_OK));
    assert_holds(path, "the first");
    assert_ok(trv_file_output_close(&second, TRV_OK));
    assert_holds(path, "second");

    // As if another machine, which does not see the lock, had taken the partial file's name.
    begin(path, "third", &first);
    assert_int_equal(unlink(first.partial.path), 0);
    begin(path, "fourth", &second);
    assert_fails(trv_file_output_close(&first, TRV_OK), TRV_SYSTEM_ERROR, "another process");
    assert_holds(path, "second");
    assert_ok(trv_file_output_close(&second, TRV_OK));
    assert_holds(path, "fourth");
}

static void a_link_stays_and_a_private_file_stays_private(void **state) {
    (void)state;
    const char *path = temporary_text("private", "old");
    const char *link = temporary_path("link");
    assert_int_equal(chmod(path, 0600) | symlink("private", link), 0);
    assert_ok(trv_file_write(allocator, link, trv_string_of("new")));
    assert_holds(path, "new");

    struct stat facts;
    assert_true(lstat(link, &facts) == 0 && S_ISLNK(facts.st_mode));
    assert_true(stat(path, &facts) == 0 && (facts.st_mode & 0777) == 0600);
}

static void a_name_may_be_as_long_as_the_system_allows(void **state) {
    (void)state;
    char name[256] = {0};
    memset(name, 'n', sizeof name - 1);
    assert_holds(temporary_text(name, "text"), "text");
}

static void a_full_device_and_a_pipe_without_a_reader_are_errors(void **state) {
    (void)state;
    assert_fails(trv_file_write(allocator, "/dev/full", trv_string_of("x")), TRV_SYSTEM_ERROR,
                 "space");

    int ends[2];
    char path[32];
    trv_file_output output;
    assert_int_equal(pipe(ends), 0);
    snprintf(path, sizeof path, "/dev/fd/%d", ends[1]);
    begin(path, "heard", &output);
    close(ends[0]);
    close(ends[1]);

    signal(SIGPIPE, SIG_DFL);
    assert_fails(trv_file_output_close(&output, trv_file_output_write(&output, "x", 1)),
                 TRV_SYSTEM_ERROR, "pipe");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_write_leaves_the_old_file_and_nothing_else),
        cmocka_unit_test(the_next_writer_removes_what_a_killed_one_left),
        cmocka_unit_test(writers_of_one_path_do_not_mix),
        cmocka_unit_test(a_link_stays_and_a_private_file_stays_private),
        cmocka_unit_test(a_name_may_be_as_long_as_the_system_allows),
        cmocka_unit_test(a_full_device_and_a_pipe_without_a_reader_are_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
