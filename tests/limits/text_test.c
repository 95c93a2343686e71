// The limits on tokenizers, templates and schemas: the last input inside each, and the first past.
#include "base/arithmetic.h"
#include "base/limits.h"
#include "base/runtime.h"
#include "support/confined.h"
#include "text/grammar/schema.h"
#include "text/template/template.h"

// `most` is the largest count for the pattern that is accepted.
typedef struct bound {
    const char *pattern;
    size_t most;
    const char *message;
} bound;

static void check_bounds(confined *test, trv_status (*read)(confined *test, const char *text),
                         const bound *bounds, size_t count) {
    for (const bound *one = bounds; one < bounds + count; one++) {
        assert_ok(read(test, expanded(test, one->most, one->pattern)));
        assert_fails(read(test, expanded(test, one->most + 1, one->pattern)), TRV_OUT_OF_RANGE,
                     one->message);
    }
}

static trv_status open_tokenizer(confined *test, const char *json) {
    trv_tokenizer *tokenizer = NULL;
    trv_status status =
        trv_tokenizer_load(test->runtime, temporary_text("tokenizer.json", json), &tokenizer);
    trv_tokenizer_release(tokenizer);
    return status;
}

#define MODEL(vocabulary, merges)                                                           \
    "'model': {'type': 'BPE', 'vocab': {" vocabulary "'a': 0, 'aa': 1}, 'merges': [" merges \
    "'a a']}"
#define SPLIT(pattern)                                                                           \
    "{'pre_tokenizer': {'type': 'Split', 'behavior': 'Isolated', 'pattern': {'Regex': '" pattern \
    "'}}," MODEL("", "") "}"

static void tokenizers(void **state) {
    static const bound bounds[] = {
        {"{'decoder': {'type': 'Fuse'}," MODEL("'`b`': 2, ", "") "}", TRV_LIMIT_TOKEN_BYTES,
         "at most 65535 bytes"},
        {"{'normalizer': {'type': 'Sequence', 'normalizers': [`{'type': 'NFC'}, `{'type': "
         "'NFD'}]}," MODEL("", "") "}",
         TRV_LIMIT_TOKENIZER_STEPS - 1, "more than 32 steps"},
        {"{'post_processor': {'type': 'TemplateProcessing', 'single': [{'SpecialToken': {'id': 's',"
         "'type_id': 0}}, {'Sequence': {'id': 'A', 'type_id': 0}}], 'special_tokens': {'s': {'ids':"
         "[`0, `0]}}}," MODEL("", "") "}",
         TRV_LIMIT_FRAME_TOKENS - 1, "more than 16 tokens"},
        {SPLIT("`(`a`)`"), TRV_LIMIT_NESTING - 1, "more than 128 deep"},
    };
    check_bounds(*state, open_tokenizer, bounds, TRV_COUNT_OF(bounds));
    assert_fails(open_tokenizer(*state, expanded(*state, 10000, SPLIT("`[`a`]`"))),
                 TRV_OUT_OF_RANGE, "more than 128 deep");
}

static void the_largest_vocabularies(void **state) {
    confined *test = *state;
    if (!test_is_full()) {
        skip();
    }

    test->cap = 512 << 20;
    const bound merges = {"{" MODEL("", "`'a a', `") "}", TRV_LIMIT_MERGES - 1,
                          "at most 4000000 merges"};
    check_bounds(test, open_tokenizer, &merges, 1);

    // A few ids are kept for the special tokens that other files may add.
    const char *words =
        "{'model': {'type': 'WordLevel', 'unk_token': '?', 'vocab': {`'^': ~, `'?': 0}}}";
    assert_ok(open_tokenizer(test, expanded(test, TRV_LIMIT_VOCABULARY - 32, words)));
    assert_fails(open_tokenizer(test, expanded(test, TRV_LIMIT_VOCABULARY, words)),
                 TRV_OUT_OF_RANGE, "at most 2000000 tokens");
}

static trv_status render(confined *test, const char *source) {
    const trv_allocator *allocator = &test->runtime->allocator;
    trv_template *template = NULL;
    trv_marked_text text = {0};
    TRV_TRY(trv_template_parse(allocator, trv_string_of(source), &template));
    trv_status status = trv_template_render(template, &(trv_template_input){0}, allocator, &text);
    trv_rendered_text_free(allocator, &text);
    trv_template_free(template);
    return status;
}

static void templates(void **state) {
    static const bound bounds[] = {
        {"{{ `(`1`)` }}", TRV_LIMIT_TEMPLATE_NESTING - 1, "more than 64 levels"},
        {"{{ 1` | abs` }}", TRV_LIMIT_TEMPLATE_DEPTH - 2, "more than 128 levels"},
        {"{{ range(^) | length }}", TRV_LIMIT_TEMPLATE_RANGE, "100000"},
    };
    confined *test = *state;
    assert_fails(render(test, "{{ 'x' * 536870913 }}"), TRV_OUT_OF_RANGE, "512");
    test->cap = 32 << 20;
    check_bounds(test, render, bounds, TRV_COUNT_OF(bounds));
}

static trv_status compile_schema(confined *test, const char *text) {
    trv_arena arena;
    trv_arena_init(&arena, &test->runtime->allocator);
    trv_status status = trv_schema_compile(&arena, trv_string_of(text), &(trv_schema){0});
    trv_arena_clear(&arena);
    return status;
}

static void schemas(void **state) {
    static const bound bounds[] = {
        {"{'anyOf': [`{'required': ['^']}, `false]}", TRV_LIMIT_GRAMMAR_READINGS,
         "more than 256 alternatives"},
        {"{'$ref': '#/$defs/0', '$defs': {`'^': {'$ref': '#/$defs/~'}, `'^': true}}",
         TRV_LIMIT_NESTING - 2, "more than 128 deep"},
        {"{'enum': [`0,`0]}", TRV_LIMIT_SCHEMA_PARTS - 2, "more than 200000 parts"},
    };
    confined *test = *state;
    test->cap = 64 << 20;
    check_bounds(test, compile_schema, bounds, TRV_COUNT_OF(bounds));

    const char *levels = "`{'minItems': 1, 'items': `{'const': 1}`}`";
    assert_ok(compile_schema(test, expanded(test, TRV_LIMIT_GRAMMAR_DEPTH - 1, levels)));
    assert_fails(compile_schema(test, expanded(test, TRV_LIMIT_GRAMMAR_DEPTH, levels)),
                 TRV_INVALID_DATA, "at most 32 levels");
}

static int run_all(void) {
    const struct CMUnitTest tests[] = {
        CONFINED_TEST(tokenizers),
        CONFINED_TEST(the_largest_vocabularies),
        CONFINED_TEST(templates),
        CONFINED_TEST(schemas),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

int main(void) {
    return run_on_small_stack(run_all);
}
