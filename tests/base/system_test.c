#include "base/cpu.h"
#include "base/cursor.h"
#include "base/file.h"
#include "support/test.h"

static void a_container_limited_to_two_processors_gets_two_threads(void **state) {
    (void)state;
    const char *membership = temporary_text("v2/cgroup", "0::/pod/app\n");
    temporary_text("v2/cpu.max", "max 100000\n");
    temporary_text("v2/pod/cpu.max", "150000 100000\n");
    temporary_text("v2/pod/app/cpu.max", "6400000 100000\n");
    assert_int_equal(trv_cpu_quota(membership, temporary_path("v2")), 2);
}

static void the_first_version_of_cgroups_is_read_too(void **state) {
    (void)state;
    const char *membership = temporary_text("v1/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/app\n");
    temporary_text("v1/cpu/cpu.cfs_quota_us", "-1\n");
    temporary_text("v1/cpu/cpu.cfs_period_us", "100000\n");
    assert_int_equal(trv_cpu_quota(membership, temporary_path("v1")), SIZE_MAX);

    temporary_text("v1/cpu/app/cpu.cfs_quota_us", "300000\n");
    temporary_text("v1/cpu/app/cpu.cfs_period_us", "100000\n");
    assert_int_equal(trv_cpu_quota(membership, temporary_path("v1")), 3);
}

static void a_file_that_cannot_be_read_names_the_cause(void **state) {
    (void)state;
    const trv_allocator *allocator = &trv_system_allocator;
    trv_file *file = NULL;
    const char *pointer = temporary_text("weights", "version https://git-lfs.github.com/spec/v1\n");
    assert_fails(trv_file_open(allocator, pointer, &file), TRV_INVALID_DATA, "Git LFS pointer");
    assert_fails(trv_file_open(allocator, temporary_path("absent"), &file), TRV_NOT_FOUND,
                 "absent");
    assert_fails(trv_file_open(allocator, temporary_path(""), &file), TRV_SYSTEM_ERROR,
                 "directory");
    assert_null(file);
}

static void a_cursor_reports_lines_and_characters(void **state) {
    (void)state;
    trv_cursor cursor = trv_cursor_of_text(trv_string_of("\xEF\xBB\xBF"
                                                         "a\r\n\xC3\xA9 12x"));
    int64_t number = 0;
    assert_true(trv_cursor_accept(&cursor, "a\r\n\xC3\xA9 "));
    assert_true(trv_cursor_parse_i64(&cursor, &number) && number == 12);
    assert_false(trv_cursor_read(&cursor, &number, sizeof number));
    assert_fails(trv_cursor_fail(&cursor, "odd"), TRV_INVALID_DATA, "line 2, column 5: odd");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_container_limited_to_two_processors_gets_two_threads),
        cmocka_unit_test(the_first_version_of_cgroups_is_read_too),
        cmocka_unit_test(a_file_that_cannot_be_read_names_the_cause),
        cmocka_unit_test(a_cursor_reports_lines_and_characters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
