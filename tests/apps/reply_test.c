// The server's reader of reasoning and tool calls. Each case is also cut at every pair of places.
#include "server/reply.h"

#include <string.h>

#include "support/test.h"

#define CALL(json) "<tool_call>\n" json "\n</tool_call>"
#define WEATHER CALL("{\"name\": \"weather\", \"arguments\": {\"city\": \"Zürich\"}}")
#define CLOCK CALL("{\"name\": \"clock\", \"arguments\": {}}")

static const reply_rules chat = {AT_START};
static const reply_rules tools = {AT_START, SIZE_MAX};
static const reply_rules forced = {IN_CALL, SIZE_MAX, true};

// As "REASONING|CONTENT|NAME(ARGUMENTS)...".
static buffer describe(const reply *parts) {
    buffer text = {0};
    append_format(&text, "%s|%s|", buffer_from(&parts->reasoning, 0).data,
                  buffer_from(&parts->content, 0).data);
    for (size_t i = 0; i < parts->call_count; i++) {
        append_format(&text, "%s(%s)", parts->calls[i].name.data,
                      buffer_from(&parts->calls[i].arguments, 0).data);
    }
    return text;
}

static void check_parts(const reply *parts, const char *expected) {
    buffer found = describe(parts);
    assert_string_equal(found.data, expected);
    buffer_free(&found);
}

// What a stream would have sent is never taken back.
static void add_and_send(reply *parts, text_view piece, buffer *sent) {
    reply_add(parts, piece);
    assert_true(parts->content.size >= sent->size);
    append_view(sent, buffer_from(&parts->content, sent->size));
}

static void expect(reply_rules rules, const char *text, const char *expected) {
    size_t size = strlen(text);
    for (size_t first = 0; first <= size; first++) {
        for (size_t second = first; second <= size; second++) {
            buffer sent = {0};
            reply parts = reply_start(rules);
            add_and_send(&parts, (text_view){text, first}, &sent);
            add_and_send(&parts, (text_view){text + first, second - first}, &sent);
            add_and_send(&parts, (text_view){text + second, size - second}, &sent);
            reply_end(&parts);

            check_parts(&parts, expected);
            assert_memory_equal(buffer_from(&parts.content, 0).data, sent.data, sent.size);
            reply_free(&parts);
            buffer_free(&sent);
        }
    }
}

static void plain_text_keeps_every_byte(void **state) {
    (void)state;
    expect((reply_rules){0}, " <think>a</think> ", "| <think>a</think> |");
    expect(chat, "\n a < b <think> <tool_call>{}\n", "|\n a < b <think> <tool_call>{}\n|");
    expect(tools, " <thin <<tool_cal \n<tool_call", "| <thin <<tool_cal \n<tool_call|");
    expect(tools, "", "||");
}

static void reasoning_is_set_apart(void **state) {
    (void)state;
    expect(chat, "<think>\n1 < 2 </thin\n</think>\n\nYes. </think>", "1 < 2 </thin|Yes. </think>|");
    expect(chat, "\n<think>\n\n</think>\n\nYes.", "|Yes.|");
    expect(chat, "<think>cut o", "cut o||");
    expect((reply_rules){IN_REASONING}, "\nSo.</think>Yes.", "So.|Yes.|");
    expect(tools, "<think>a <tool_call>?</think>\n\n" CLOCK, "a <tool_call>?||clock({})");
}

static void calls_are_taken_out_of_the_content(void **state) {
    (void)state;
    expect(tools, "Wait.\n" WEATHER "\n" CLOCK "\n",
           "|Wait.|weather({\"city\": \"Zürich\"})clock({})");
    expect(tools, "Wait.<" CLOCK "\nDone.", "|Wait.<\nDone.|clock({})");
    expect(tools,
           CALL("{\"name\":\"f\",\"arguments\":{\"a\":[{}],\"b\":\"}</tool_call>\\\"\\\\\"}}"),
           "||f({\"a\":[{}],\"b\":\"}</tool_call>\\\"\\\\\"})");
}

static void other_spellings_of_a_call_are_read(void **state) {
    (void)state;
    expect(tools, CALL("{\"arguments\": {\"a\": 1}, \"name\": \"f\"}"), "||f({\"a\":1})");
    expect(tools, CALL("{\"name\": \"f\", \"arguments\": \"{\\\"a\\\": 1}\"}"), "||f({\"a\": 1})");
    expect(tools, CALL("{\"name\": \"\\u0066\", \"parameters\": {\"a\": 1}}"), "||f({\"a\":1})");
    expect(tools, CALL("{\"name\": \"f\"}"), "||f({})");
    expect(tools, CALL("{\"name\": \"f\", \"arguments\": {\"a\": 1}"), "||f({\"a\": 1})");
    expect(tools, "<tool_call>{\"name\": \"f\"}<tool_call>{\"name\": \"g\"}</tool_",
           "||f({})g({})");
}

static void a_call_that_cannot_be_read_stays_content(void **state) {
    (void)state;
    expect(tools, "Use <tool_call> tags.", "|Use <tool_call> tags.|");
    expect(tools, CALL("{name: f}"), "|" CALL("{name: f}") "|");
    expect(tools, CALL("{\"name\": 3}") CLOCK, "|" CALL("{\"name\": 3}") "|clock({})");
    expect(tools, "<tool_call>{\"name\": \"we", "|<tool_call>{\"name\": \"we|");
}

static void arguments_are_passed_on_before_they_end(void **state) {
    (void)state;
    reply parts = reply_start(tools);
    reply_add(&parts, view_of("Hm <tool_call>\n{\"name\": \"f\", \"arguments\": {\"a\": \"x"));
    check_parts(&parts, "|Hm|f({\"a\": \"x)");
    reply_free(&parts);
}

static void the_rules_end_a_reply(void **state) {
    (void)state;
    expect((reply_rules){AT_START, 1}, CLOCK WEATHER "More.", "||clock({})");
    expect(forced, "\n{\"name\": \"f\"}\n</tool_call>\n" CLOCK " And " WEATHER, "||f({})clock({})");

    const reply_rules format_or_calls = {AT_START, SIZE_MAX, true};
    expect(format_or_calls, CLOCK " {}", "||clock({})");
    expect(format_or_calls, "[\"" CLOCK "\"]", "|[\"" CLOCK "\"]|");

    reply parts = reply_start(forced);
    reply_add(&parts, view_of("{\"name\": \"f\"}\n</tool_call>\n"));
    assert_false(parts.is_over);
    reply_add(&parts, view_of("A"));
    assert_true(parts.is_over);
    reply_free(&parts);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plain_text_keeps_every_byte),
        cmocka_unit_test(reasoning_is_set_apart),
        cmocka_unit_test(calls_are_taken_out_of_the_content),
        cmocka_unit_test(other_spellings_of_a_call_are_read),
        cmocka_unit_test(a_call_that_cannot_be_read_stays_content),
        cmocka_unit_test(arguments_are_passed_on_before_they_end),
        cmocka_unit_test(the_rules_end_a_reply),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
