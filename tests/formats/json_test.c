// The JSON reader's errors and getters. test_formats.py compares whole documents with Python.
#include "formats/json.h"

#include <math.h>

#include "base/arithmetic.h"
#include "base/limits.h"
#include "base/runtime.h"
#include "support/test.h"

static int open_arena(void **state) {
    static trv_arena arena;
    trv_arena_init(&arena, &trv_system_allocator);
    *state = &arena;
    return 0;
}

static int clear_arena(void **state) {
    trv_arena_clear(*state);
    return 0;
}

static const trv_json *parsed(trv_arena *arena, const char *text) {
    const trv_json *root = NULL;
    assert_ok(trv_json_parse(arena, trv_string_of(text), &root));
    return root;
}

static void errors_give_the_line_and_column(void **state) {
    static const char *const cases[][2] = {
        {"", "line 1, column 1: expected a value, found the end of the text"},
        {"{\n  \"a\": 1,\n}", "line 3, column 1: expected a key in double quotes, found '}'"},
        {"[1 2]", "column 4: expected ',' or ']', found '2'"},
        {"[1,]", "column 4: expected a value, found ']'"},
        {"{\"\xC3\xA9\" 1}", "column 6: expected ':'"},
        {"01", "column 2: expected the end of the text"},
        {"1.e3", "column 3: expected a digit"},
        {"-NaN", "column 2: expected a digit"},
        {"\"a\nb\"", "line 1, column 3: expected UTF-8 text or a closing quote"},
        {"\"\xC0\x80\"", "found the byte 0xC0"},
        {"\"\\x\"", "column 3: expected one of"},
        {"\"\\u12\"", "four hexadecimal digits"},
        {"\"abc", "found the end of the text"},
    };
    for (size_t i = 0; i < TRV_COUNT_OF(cases); i++) {
        const trv_json *root = NULL;
        assert_fails(trv_json_parse(*state, trv_string_of(cases[i][0]), &root), TRV_INVALID_DATA,
                     cases[i][1]);
    }
}

static void nesting_stops_at_the_limit(void **state) {
    char text[2 * (TRV_LIMIT_NESTING + 1)];
    memset(text, '[', sizeof text / 2);
    memset(text + sizeof text / 2, ']', sizeof text / 2);

    const trv_json *root = NULL;
    assert_ok(trv_json_parse(*state, (trv_string){text + 1, sizeof text - 2}, &root));
    assert_fails(trv_json_parse(*state, (trv_string){text, sizeof text}, &root), TRV_INVALID_DATA,
                 "nested more than");
}

static void getters_convert_and_keep_defaults(void **state) {
    const trv_json *root =
        parsed(*state, "\xEF\xBB\xBF{\"whole\": 1e3, \"none\": null, \"twice\": 1,"
                       "\"twice\": 9007199254740993, \"low\": -Infinity}");
    int64_t integer = 7;
    assert_ok(trv_json_get_i64(root, "none", &integer));
    assert_ok(trv_json_get_i64(root, "absent", &integer));
    assert_int_equal(integer, 7);
    assert_ok(trv_json_get_i64(root, "whole", &integer));
    assert_int_equal(integer, 1000);
    assert_ok(trv_json_get_i64(root, "twice", &integer));
    assert_int_equal(integer, (INT64_C(1) << 53) + 1);

    double real = 0;
    assert_ok(trv_json_get_f64(root, "low", &real));
    assert_true(real == -INFINITY);
}

static void getters_name_the_key_and_what_they_found(void **state) {
    const trv_json *root = parsed(*state, "{\"text\": \"3\", \"half\": 0.5, \"nan\": NaN, "
                                          "\"huge\": 1000000000000000019884624838656}");
    int64_t integer = 0;
    assert_fails(trv_json_get_i64(root, "text", &integer), TRV_INVALID_DATA,
                 "\"text\": expected an integer, found the string \"3\"");
    assert_fails(trv_json_get_i64(root, "half", &integer), TRV_INVALID_DATA, "found 0.5");
    assert_fails(trv_json_get_i64(root, "nan", &integer), TRV_INVALID_DATA, "found NaN");
    assert_fails(trv_json_get_i64(root, "huge", &integer), TRV_INVALID_DATA, "of 64 bits");

    const trv_json *member = NULL;
    assert_fails(trv_json_require(root, "list", TRV_JSON_ARRAY, &member), TRV_INVALID_DATA,
                 "\"list\" is missing");
}

static void a_lone_surrogate_becomes_the_replacement_character(void **state) {
    const trv_json *root = parsed(*state, "\"\\ud83d\\u0041\\ude00\"");
    assert_true(trv_string_is(trv_json_text(root), "\xEF\xBF\xBD"
                                                   "A\xEF\xBF\xBD"));
}

static trv_status parse_and_write(trv_runtime *runtime, void *text) {
    trv_arena arena;
    trv_arena_init(&arena, &runtime->allocator);
    trv_writer writer = {&runtime->allocator};

    const trv_json *root = NULL;
    trv_status status = trv_json_parse(&arena, trv_string_of(text), &root);
    trv_json_write(&writer, root);
    status = status ? status : trv_writer_status(&writer);
    if (!status) {
        assert_string_equal(writer.bytes.items, text);
    }

    trv_writer_free(&writer);
    trv_arena_clear(&arena);
    return status;
}

static void every_allocation_may_fail(void **state) {
    (void)state;
    fail_each_allocation(parse_and_write, "{\"a\\n\":[1,[true,null],{}],\"b\":{\"c\":\"[\\t:\"}}");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(errors_give_the_line_and_column),
        cmocka_unit_test(nesting_stops_at_the_limit),
        cmocka_unit_test(getters_convert_and_keep_defaults),
        cmocka_unit_test(getters_name_the_key_and_what_they_found),
        cmocka_unit_test(a_lone_surrogate_becomes_the_replacement_character),
        cmocka_unit_test(every_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, open_arena, clear_arena);
}
