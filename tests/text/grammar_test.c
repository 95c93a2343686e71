// The matcher's calls, refused schemas and failed allocations. test_grammar.py judges the outputs.
#include "text/grammar.h"

#include "base/arithmetic.h"
#include "tiny_tokenizer.h"

#define MASK_WORDS 10

static trv_matcher *matcher_of(const char *schema, watched_allocator *watched,
                               trv_matcher **out_second) {
    trv_tokenizer *tokenizer = tiny_tokenizer("", watched);
    trv_grammar *grammar = NULL;
    trv_matcher *matcher = NULL;
    assert_ok(trv_grammar_compile(tokenizer, trv_string_of(schema), &grammar));
    assert_ok(trv_matcher_create(grammar, &matcher));
    if (out_second) {
        assert_ok(trv_matcher_create(grammar, out_second));
    }
    trv_tokenizer_release(tokenizer);
    trv_grammar_release(grammar);
    return matcher;
}

static void accept_bytes(trv_matcher *matcher, const char *bytes) {
    for (; *bytes; bytes++) {
        assert_true(trv_matcher_accept(matcher, (uint8_t)*bytes));
    }
}

static bool allows(trv_matcher *matcher, int32_t token) {
    uint32_t mask[MASK_WORDS];
    memset(mask, 0xFF, sizeof mask);
    trv_matcher_fill_mask(matcher, mask, MASK_WORDS);
    return mask[token / 32] >> token % 32 & 1;
}

static void a_string_takes_only_tokens_that_fit_and_nothing_is_allocated(void **state) {
    (void)state;
    watched_allocator watched;
    watched_allocator_init(&watched);
    trv_matcher *copy = NULL;
    trv_matcher *matcher = matcher_of("{\"minLength\": 2, \"maxLength\": 12}", &watched, &copy);
    size_t made = watched.made;

    accept_bytes(matcher, "\"é");
    assert_true(allows(matcher, AAAA) && allows(matcher, TOOL) && allows(matcher, 0xC3));
    assert_false(allows(matcher, '"') || allows(matcher, END) || allows(matcher, 0x80));
    assert_false(allows(matcher, TINY_TOKEN_COUNT) ||
                 trv_matcher_accept(matcher, TINY_TOKEN_COUNT));

    trv_matcher_copy(copy, matcher);
    accept_bytes(matcher, "\\ud83d\\ude001234567");
    assert_true(allows(matcher, AA) && allows(copy, AAAA));
    assert_false(allows(matcher, AAAA) || trv_matcher_accept(matcher, AAAA));

    assert_false(trv_matcher_may_end(matcher));
    accept_bytes(matcher, "890\"");
    assert_true(trv_matcher_must_end(matcher));
    assert_int_equal(watched.made, made);
    trv_matcher_free(matcher);
    trv_matcher_free(copy);
    assert_int_equal(watched.live, 0);
}

static void a_number_may_end_before_it_must(void **state) {
    (void)state;
    trv_matcher *matcher = matcher_of("{\"enum\": [1, 12]}", NULL, NULL);
    accept_bytes(matcher, "1");
    assert_true(trv_matcher_may_end(matcher) && !trv_matcher_must_end(matcher));
    accept_bytes(matcher, "2");
    assert_true(trv_matcher_must_end(matcher));
    trv_matcher_reset(matcher);
    assert_false(trv_matcher_may_end(matcher));
    trv_matcher_free(matcher);
}

static void nothing_is_opened_that_cannot_be_closed(void **state) {
    (void)state;
    trv_matcher *matcher =
        matcher_of("{\"items\": {\"items\": {\"$ref\": \"#\"}, \"minItems\": 1}}", NULL, NULL);
    for (int depth = 0; depth < 31; depth++) {
        accept_bytes(matcher, "[");
    }
    assert_true(allows(matcher, ']') && !allows(matcher, '['));
    trv_matcher_free(matcher);
}

static void schemas_that_cannot_be_enforced_are_refused(void **state) {
    (void)state;
    static const struct {
        const char *schema;
        trv_code code;
        const char *message;
    } cases[] = {
        {"{\"items\": {\"uniqueItems\": true}}", TRV_UNSUPPORTED, "'uniqueItems'"},
        {"{\"pattern\": \"a(?!b)\"}", TRV_UNSUPPORTED, "pattern 'a(?!b)': a group that looks"},
        {"{\"pattern\": \"(a)\\\\1\"}", TRV_UNSUPPORTED, "'\\1'"},
        {"{\"pattern\": \"[a\"}", TRV_INVALID_DATA, "expected ']' after 2 bytes"},
        {"{\"pattern\": \"a)\"}", TRV_INVALID_DATA, "expected the end"},
        {"{\"pattern\": \"a\\\\\"}", TRV_INVALID_DATA, "expected a character"},
        {"{\"pattern\": \"[b-a]\"}", TRV_INVALID_DATA, "a range that rises"},
        {"{\"pattern\": \"a.{40}$\"}", TRV_OUT_OF_RANGE, "steps"},
        {"{\"pattern\": \"((){99999}){99999999999}\"}", TRV_OUT_OF_RANGE, "steps"},
        {"{\"pattern\": \"^(aa)*$\", \"minLength\": 3, \"maxLength\": 3}", TRV_INVALID_DATA,
         "no document"},
        {"{\"type\": \"integer\", \"minimum\": 0.2, \"maximum\": 0.8}", TRV_INVALID_DATA,
         "no document"},
        {"{\"minimum\": \"1\"}", TRV_INVALID_DATA, "minimum"},
        {"{\"multipleOf\": 0}", TRV_INVALID_DATA, "more than 0"},
        {"{\"multipleOf\": 1e-30}", TRV_UNSUPPORTED, "20 digits"},
        {"{\"anyOf\": [{}], \"required\": []}", TRV_UNSUPPORTED,
         "'anyOf' is not supported beside 'required'"},
        {"{\"const\": [1], \"maxItems\": 0}", TRV_UNSUPPORTED, "an array in 'enum' or 'const'"},
        {"{\"$ref\": \"other.json\"}", TRV_UNSUPPORTED, "'other.json'"},
        {"{\"$ref\": \"#/$defs/a\"}", TRV_INVALID_DATA, "points to nothing"},
        {"{\"$ref\": \"#\"}", TRV_INVALID_DATA, "no document"},
        {"{\"items\": {\"$ref\": \"#\"}, \"minItems\": 1}", TRV_INVALID_DATA, "no document"},
        {"{\"type\": \"text\"}", TRV_INVALID_DATA, "'text'"},
        {"{\"minItems\": -1}", TRV_INVALID_DATA, "minItems"},
        {"{\"const\": NaN}", TRV_INVALID_DATA, "NaN"},
        {"[]", TRV_INVALID_DATA, "found an array"},
        {"{", TRV_INVALID_DATA, "JSON Schema: line 1"},
    };

    trv_tokenizer *tokenizer = tiny_tokenizer("", NULL);
    for (size_t i = 0; i < TRV_COUNT_OF(cases); i++) {
        trv_grammar *grammar = NULL;
        assert_fails(trv_grammar_compile(tokenizer, trv_string_of(cases[i].schema), &grammar),
                     cases[i].code, cases[i].message);
    }
    trv_tokenizer_release(tokenizer);
}

// Each schema is small, and has a long part that every one of its properties refers to.
static void a_part_is_counted_each_time_that_it_is_read(void **state) {
    (void)state;
    static const struct {
        const char *start;
        const char *repeated;
        const char *end;
    } parts[] = {
        {"\"type\": \"string\", \"enum\": [", "[0, 0, 0], ", "\"a\"]"},
        {"\"type\": \"null\", \"const\": \"", "0123456789abcdef0123456789", "\""},
        {"\"type\": \"null\", \"required\": [", "\"0123456789abcdef\", ", "\"a\"]"},
        {"\"pattern\": \"", "0123456789abcdef0123456789abcdef0123456789abcdef01", "\""},
    };

    trv_tokenizer *tokenizer = tiny_tokenizer("", NULL);
    for (size_t i = 0; i < TRV_COUNT_OF(parts); i++) {
        trv_writer schema = {&trv_system_allocator};
        trv_write_format(&schema, "{\"$defs\": {\"a\": {%s", parts[i].start);
        for (int k = 0; k < 8000; k++) {
            trv_write_text(&schema, parts[i].repeated);
        }
        trv_write_format(&schema, "%s}}, \"properties\": {\"\": true", parts[i].end);
        for (int k = 0; k < 300; k++) {
            trv_write_format(&schema, ", \"%d\": {\"$ref\": \"#/$defs/a\"}", k);
        }
        trv_write_text(&schema, "}}");

        trv_grammar *grammar = NULL;
        assert_fails(trv_grammar_compile(tokenizer, trv_writer_string(&schema), &grammar),
                     TRV_OUT_OF_RANGE, "steps to read");
        trv_writer_free(&schema);
    }
    trv_tokenizer_release(tokenizer);
}

static trv_status compile_and_match(trv_runtime *runtime, void *path) {
    trv_string schema =
        trv_string_of("{\"properties\": {\"a\": {\"$ref\": \"#\"}, \"c\": {\"format\": \"date\"}, "
                      "\"d\": {\"minimum\": 1}}, \"required\": [\"b\"]}");
    trv_tokenizer *tokenizer = NULL;
    trv_grammar *grammar = NULL;
    trv_matcher *matcher = NULL;
    TRV_TRY(trv_tokenizer_load(runtime, path, &tokenizer));

    trv_status status = trv_grammar_compile(tokenizer, schema, &grammar);
    status = status ? status : trv_matcher_create(grammar, &matcher);
    if (!status) {
        accept_bytes(matcher, "{\"a\":{\"b\":1},\"b\":[]}");
    }
    trv_matcher_free(matcher);
    trv_grammar_release(grammar);
    trv_tokenizer_release(tokenizer);
    return status;
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    fail_each_allocation(compile_and_match, (void *)tiny_tokenizer_file("tiny.json", ""));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_string_takes_only_tokens_that_fit_and_nothing_is_allocated),
        cmocka_unit_test(a_number_may_end_before_it_must),
        cmocka_unit_test(nothing_is_opened_that_cannot_be_closed),
        cmocka_unit_test(schemas_that_cannot_be_enforced_are_refused),
        cmocka_unit_test(a_part_is_counted_each_time_that_it_is_read),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
