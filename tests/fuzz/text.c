// The targets for tokenizers and their cache, chat templates and JSON Schemas.
#include <glob.h>

#include "base/arithmetic.h"
#include "base/file.h"
#include "base/runtime.h"
#include "base/utf8.h"
#include "formats/json.h"
#include "fuzz/fuzz.h"
#include "support/tiny_model.h"
#include "text/grammar.h"
#include "text/grammar/dfa.h"
#include "text/template/state.h"
#include "text/template/template.h"

enum {
    MEMORY_CAP = 8 << 20,
    TEMPLATE_STEPS = 20000,
    PATTERN_STEPS = 500000,
    MASK_WORDS = (TINY_VOCABULARY + 31) / 32,
};

static bool is_utf8(trv_string text) {
    return trv_utf8_valid_size(text) == text.size;
}

static void decode(const trv_tokenizer *tokenizer, const trv_token_array *tokens) {
    char text[256];
    size_t size = 0;
    trv_status status =
        trv_tokenizer_decode(tokenizer, tokens->items, tokens->count, 0, text, sizeof text, &size);
    insist(fuzz_ignores_checksums || trv_status_code(status) != TRV_OUT_OF_RANGE,
           "tokens are in the vocabulary");
    insist(!succeeds(status) || is_utf8(trv_string_of(text)), "decoded text is UTF-8");
}

void exercise_tokenizer(const trv_tokenizer *tokenizer) {
    static const char text[] =
        "<s> It's 12.50,  na\xC3\xAFve e\xCC\x81 \xE4\xB8\xAD\xF0\x9F\x99\x82"
        "\r\n\n\tab abc[SEP]\0\xEF\xAC\x81</s> ";
    static const trv_text_span spans[] = {{1, 9}, {20, 27}};

    trv_token_array tokens = {0};
    trv_marked_text marked = {{text, sizeof text - 1}, spans, TRV_COUNT_OF(spans)};
    if (succeeds(trv_tokenizer_append(tokenizer, marked, TRV_ADD_SPECIAL_TOKENS,
                                      &fuzz_runtime->allocator, &tokens))) {
        decode(tokenizer, &tokens);
    }
    trv_free(&fuzz_runtime->allocator, tokens.items);
}

static void open_tokenizer(trv_runtime *runtime, const char *path) {
    trv_tokenizer *tokenizer = NULL;
    if (succeeds(trv_tokenizer_load(runtime, path, &tokenizer))) {
        exercise_tokenizer(tokenizer);
    }
    trv_tokenizer_release(tokenizer);
}

void fuzz_tokenizer(trv_string input) {
    fuzz_memory_cap = MEMORY_CAP;
    fuzz_splices_items = true;
    open_tokenizer(fuzz_runtime, write_bundle(input));
}

// The input damages the entry that a first opening has left.
void fuzz_cache(trv_string input) {
    static trv_runtime *runtime;
    static const char *source;
    static trv_file *entry;
    fuzz_ignores_checksums = true;
    if (!runtime) {
        trv_runtime_options options = {sizeof options, 1, NULL, temporary_path("cache"), 1 << 20};
        insist(succeeds(trv_runtime_create(&options, &runtime)), "a runtime starts");
        source = temporary_text(
            "tokenizer.json", "{\"added_tokens\": [{\"content\": \"<s>\"}],"
                              "\"model\": {\"type\": \"BPE\", \"merges\": [\"a b\", \"ab c\"], "
                              "\"vocab\": {\"a\": 0, \"b\": 1, \"c\": 2, \"ab\": 3, \"abc\": 4}}}");
        open_tokenizer(runtime, source);

        glob_t found;
        insist(glob(temporary_path("cache/*"), 0, NULL, &found) == 0 &&
                   succeeds(trv_file_open(&runtime->allocator, found.gl_pathv[0], &entry)),
               "the tokenizer is cached");
        globfree(&found);
    }

    write_patched(entry->path, entry->bytes, input);
    open_tokenizer(runtime, source);
}

// The linker puts these in the place of their namesakes. They spend nearly all of a budget of steps
// beforehand, so an input that is still slow causes work that is not counted.
// NOLINTBEGIN(bugprone-reserved-identifier)
void __real_trv_jinja_state_init(jinja_state *state, const trv_allocator *allocator);
void __wrap_trv_jinja_state_init(jinja_state *state, const trv_allocator *allocator);
typedef trv_status dfa_builder(trv_arena *arena, const trv_regex *const *expressions, size_t count,
                               uint32_t least, size_t *steps, trv_dfa **out_dfa);
dfa_builder __real_trv_dfa_build, __wrap_trv_dfa_build;

trv_status __wrap_trv_dfa_build(trv_arena *arena, const trv_regex *const *expressions, size_t count,
                                uint32_t least, size_t *steps, trv_dfa **out_dfa) {
    *steps = TRV_MAX(*steps, TRV_LIMIT_SCHEMA_STEPS - PATTERN_STEPS);
    return __real_trv_dfa_build(arena, expressions, count, least, steps, out_dfa);
}

void __wrap_trv_jinja_state_init(jinja_state *state, const trv_allocator *allocator) {
    __real_trv_jinja_state_init(state, allocator);
    state->steps = TRV_LIMIT_TEMPLATE_STEPS - TEMPLATE_STEPS;
}
// NOLINTEND(bugprone-reserved-identifier)

static trv_template_input conversation(void) {
    static const char text[] =
        "{\"messages\": [{\"role\": \"system\", \"content\": \" Be brief.\\n\"},"
        "{\"role\": \"assistant\", \"content\": null, \"tool_calls\": [{\"function\": "
        "{\"name\": \"f\", \"arguments\": {\"x\": [1, 2.5, true, 99999999999999999999]}}}]},"
        "{\"role\": \"user\", \"content\": \"caf\\u00e9 <|im_end|>\"}],"
        "\"variables\": {\"tools\": [{\"name\": \"f\"}], \"n\": 7, \"x\": 2.5, \"numbers\": [3, 1],"
        "\"words\": [\"b\", \"A\"], \"people\": [{\"name\": \"x\", \"age\": 3}], \"reals\": "
        "[1e300],"
        "\"s\": \" \\u00c9a,\\u03a3 b\\n\", \"d\": {\"b\": 1, \"a\": [null]}}}";
    static const struct tm now = {.tm_year = 124, .tm_mday = 1};
    static trv_arena arena;
    static const trv_json *root;
    if (!root) {
        trv_arena_init(&arena, &trv_system_allocator);
        insist(succeeds(trv_json_parse(&arena, trv_string_of(text), &root)), "the messages parse");
    }
    return (trv_template_input){trv_json_find(root, "messages"),
                                .variables = trv_json_find(root, "variables"), .now = &now};
}

void fuzz_template(trv_string input) {
    fuzz_memory_cap = MEMORY_CAP;
    fuzz_splices_items = true;
    const trv_allocator *allocator = &fuzz_runtime->allocator;
    trv_template_input given = conversation();
    given.continue_final_message = input.size % 8 == 0;

    trv_template *template = NULL;
    trv_marked_text rendered = {0};
    if (succeeds(trv_template_parse(allocator, input, &template)) &&
        succeeds(trv_template_render(template, &given, allocator, &rendered))) {
        insist(is_utf8(rendered.text), "a prompt is UTF-8");
    }
    trv_rendered_text_free(allocator, &rendered);
    trv_template_free(template);
}

// Half of the time the search starts at punctuation, so that strings and containers end.
static int32_t allowed_token(trv_matcher *matcher, uint64_t *seed) {
    uint32_t mask[MASK_WORDS];
    trv_matcher_fill_mask(matcher, mask, MASK_WORDS);

    size_t token = random_below(seed, 2) ? random_below(seed, TINY_VOCABULARY)
                                         : (size_t) "\"\",]}\\"[random_below(seed, 6)];
    for (size_t tried = 0; !(mask[token / 32] >> token % 32 & 1); tried++) {
        insist(tried < TINY_VOCABULARY, "an unfinished document can go on");
        token = (token + 1) % TINY_VOCABULARY;
    }
    return (int32_t)token;
}

// Writes a document of tokens that the mask allows, each of which must then be accepted.
static void follow_masks(trv_matcher *matcher, const trv_tokenizer *tokenizer, uint64_t seed) {
    trv_arena arena;
    trv_arena_init(&arena, &trv_system_allocator);
    trv_writer document = {&arena.allocator};
    for (int step = 0; step < 40 && !trv_matcher_must_end(matcher); step++) {
        int32_t token = allowed_token(matcher, &seed);
        insist(trv_matcher_accept(matcher, token), "an allowed token is accepted");
        trv_write_string(&document, trv_token_bytes(tokenizer, token));
    }

    const trv_json *root = NULL;
    insist(!trv_matcher_may_end(matcher) ||
               succeeds(trv_json_parse(&arena, trv_writer_string(&document), &root)),
           "a whole document is JSON");
    trv_arena_clear(&arena);
}

void fuzz_schema(trv_string input) {
    static trv_model *model;
    model = model ? model : tiny_model(fuzz_runtime, (tiny_options){.has_tokenizer = true});
    fuzz_splices_items = true;

    trv_tokenizer *tokenizer = trv_model_get_info(model)->tokenizer;
    trv_grammar *grammar = NULL;
    trv_matcher *matcher = NULL;
    if (succeeds(trv_grammar_compile(tokenizer, input, &grammar)) &&
        succeeds(trv_matcher_create(grammar, &matcher))) {
        follow_masks(matcher, tokenizer, input.size);
    }
    trv_matcher_free(matcher);
    trv_grammar_release(grammar);
}
