#include "base/arena.h"
#include "base/map.h"
#include "base/runtime.h"
#include "base/utf8.h"
#include "support/test.h"

static void an_error_gathers_context_on_its_way_up(void **state) {
    (void)state;
    trv_status status = trv_annotate(trv_fail(TRV_NOT_FOUND, "no %s", "tensor"), "layer %d", 3);
    assert_string_equal(trv_status_message(status), "layer 3: no tensor");
    assert_fails(trv_status_retain(status), TRV_NOT_FOUND, "no tensor");
    assert_fails(status, TRV_NOT_FOUND, "layer 3");
    assert_fails(trv_annotate(trv_out_of_memory(), "x"), TRV_OUT_OF_MEMORY, "x: out of memory");
    assert_null(trv_annotate(TRV_OK, "unused"));
}

static void count_release(void *counter) {
    ++*(int *)counter;
}

static void an_arena_aligns_and_frees_everything(void **state) {
    (void)state;
    watched_allocator watched;
    watched_allocator_init(&watched);
    trv_arena arena;
    trv_arena_init(&arena, &watched.allocator);

    for (size_t size = 0; size < 600000; size = size * 3 + 1) {
        char *memory = trv_allocate_aligned(&arena.allocator, 1, size);
        assert_int_equal((uintptr_t)memory % TRV_ALIGNMENT, 0);
        memset(memory, 1, size);
    }
    assert_null(trv_allocate(&arena.allocator, SIZE_MAX / 2, 4));

    int released = 0;
    assert_ok(trv_arena_adopt(&arena, count_release, &released));
    trv_arena_clear(&arena);
    assert_int_equal(released, 1);
    assert_int_equal(watched.live, 0);
}

static trv_status fill_map(trv_runtime *runtime, void *context) {
    (void)context;
    trv_map map = {&runtime->allocator};
    trv_status status = trv_map_put(&map, trv_string_of(""), 7);
    for (uint64_t key = 0; key < 1000 && !status; key++) {
        status = trv_map_put_integer(&map, key % 500 << 32, key);
    }

    uintptr_t value = 0;
    for (uint64_t key = 0; key < 500 && !status; key++) {
        assert_true(trv_map_get_integer(&map, key << 32, &value) && value == key + 500);
        assert_false(trv_map_get_integer(&map, key + 1, &value));
    }
    assert_true(status || (trv_map_get(&map, (trv_string){NULL, 0}, &value) && value == 7));
    trv_map_free(&map);
    return status;
}

static void a_map_keeps_the_latest_value_of_each_key(void **state) {
    (void)state;
    fail_each_allocation(fill_map, NULL);
}

static void every_code_point_survives_utf8(void **state) {
    (void)state;
    trv_writer writer = {&trv_system_allocator};
    trv_write_utf8(&writer, 0x20AC);
    assert_string_equal(writer.bytes.items, "\xE2\x82\xAC");

    for (int32_t code_point = 0; code_point <= 0x10FFFF; code_point++) {
        size_t size = 0;
        trv_writer_truncate(&writer, 0);
        trv_write_utf8(&writer, code_point);
        bool is_surrogate = code_point >= 0xD800 && code_point <= 0xDFFF;
        assert_true(trv_utf8_decode(trv_writer_string(&writer), &size) ==
                    (is_surrogate ? TRV_UTF8_INVALID : code_point));
    }
    trv_writer_free(&writer);
}

static void overlong_and_unfinished_utf8_are_told_apart(void **state) {
    (void)state;
    size_t size = 0;
    assert_int_equal(trv_utf8_decode(trv_string_of("\xE0\x80\x80"), &size), TRV_UTF8_INVALID);
    assert_int_equal(trv_utf8_decode(trv_string_of("\xF4\x90\x80\x80"), &size), TRV_UTF8_INVALID);
    assert_int_equal(trv_utf8_decode(trv_string_of("\xF0\x9F\x98"), &size), TRV_UTF8_INCOMPLETE);
    assert_int_equal(size, 3);
    assert_int_equal(trv_utf8_valid_size(trv_string_of("a\xC3\xA9\xC3")), 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_error_gathers_context_on_its_way_up),
        cmocka_unit_test(an_arena_aligns_and_frees_everything),
        cmocka_unit_test(a_map_keeps_the_latest_value_of_each_key),
        cmocka_unit_test(every_code_point_survives_utf8),
        cmocka_unit_test(overlong_and_unfinished_utf8_are_told_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
