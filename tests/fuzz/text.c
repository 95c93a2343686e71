// The targets for tokenizers and their cache, chat templates and JSON Schemas.
#include <glob.h>

#include "base/file.h"
#include "base/runtime.h"
#include "fuzz/fuzz.h"
#include "support/tiny_model.h"
#include "text/grammar.h"

enum {
    MOST_TOKENS = 256,
    MASK_WORDS = (TINY_VOCABULARY + 31) / 32,
};

void exercise_tokenizer(const trv_tokenizer *tokenizer) {
    static const char text[] =
        "<s> It's 12.50,  na\xC3\xAFve e\xCC\x81 \xE4\xB8\xAD\xF0\x9F\x99\x82"
        "\r\n\n\tab abc[SEP]</s>";
    int32_t tokens[MOST_TOKENS];
    size_t count = 0;
    if (succeeds(trv_tokenizer_encode(tokenizer, text, sizeof text - 1, TRV_ADD_SPECIAL_TOKENS,
                                      tokens, MOST_TOKENS, &count))) {
        succeeds(trv_tokenizer_decode(tokenizer, tokens, count < MOST_TOKENS ? count : MOST_TOKENS,
                                      0, (char[256]){0}, 256, &count));
    }
}

static void open_tokenizer(trv_runtime *runtime, const char *path) {
    trv_tokenizer *tokenizer = NULL;
    if (succeeds(trv_tokenizer_load(runtime, path, &tokenizer))) {
        exercise_tokenizer(tokenizer);
    }
    trv_tokenizer_release(tokenizer);
}

void fuzz_tokenizer(trv_string input) {
    open_tokenizer(fuzz_runtime, write_bundle(input));
}

// The input damages the entry that a first opening has left.
void fuzz_cache(trv_string input) {
    static trv_runtime *runtime;
    static const char *source;
    static trv_file *entry;
    if (!runtime) {
        trv_runtime_options options = {sizeof options, 1, NULL, temporary_path("cache"), 1 << 20};
        insist(succeeds(trv_runtime_create(&options, &runtime)), "a runtime starts");
        source = temporary_text(
            "tokenizer.json", "{\"model\": {\"type\": \"BPE\", \"merges\": [\"a b\", \"ab c\"], "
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

static trv_model *model_with_tokenizer(void) {
    static trv_model *model;
    model = model ? model : tiny_model(fuzz_runtime, (tiny_options){.has_tokenizer = true});
    return model;
}

void fuzz_template(trv_string input) {
    static const char *const messages[] = {
        "{\"role\": \"system\", \"content\": \" Be brief.\\n\"}",
        "{\"role\": \"user\", \"content\": \"caf\\u00e9 <|im_end|>\"}",
        ("{\"role\": \"assistant\", \"content\": null, \"tool_calls\": [{\"function\": "
         "{\"name\": \"f\", \"arguments\": {\"x\": [1, 2.5, true]}}}]}"),
    };
    char *source = trv_string_copy(&fuzz_runtime->allocator, input);
    trv_chat_options options = {sizeof options, source, "{\"tools\": [{\"name\": \"f\"}]}"};

    trv_chat *chat = NULL;
    if (succeeds(trv_chat_create(model_with_tokenizer(), &options, &chat))) {
        for (size_t i = 0; i < sizeof messages / sizeof *messages; i++) {
            succeeds(trv_chat_add_json(chat, messages[i], strlen(messages[i])));
        }
        succeeds(trv_chat_render(chat, &(const trv_prompt *){NULL}));
    }
    trv_chat_release(chat);
    trv_free(&fuzz_runtime->allocator, source);
}

// Writes a document of tokens that the mask allows, each of which must then be accepted.
static void follow_masks(trv_matcher *matcher, uint64_t seed) {
    for (int step = 0; step < 40 && !trv_matcher_must_end(matcher); step++) {
        uint32_t mask[MASK_WORDS];
        trv_matcher_fill_mask(matcher, mask, MASK_WORDS);

        size_t token = random_below(&seed, TINY_VOCABULARY);
        for (size_t tried = 0; !(mask[token / 32] >> token % 32 & 1); tried++) {
            insist(tried < TINY_VOCABULARY, "an unfinished document can go on");
            token = (token + 1) % TINY_VOCABULARY;
        }
        insist(trv_matcher_accept(matcher, (int32_t)token), "an allowed token is accepted");
    }
}

void fuzz_schema(trv_string input) {
    trv_tokenizer *tokenizer = trv_model_get_info(model_with_tokenizer())->tokenizer;
    trv_grammar *grammar = NULL;
    trv_matcher *matcher = NULL;
    if (succeeds(trv_grammar_compile(tokenizer, input, &grammar)) &&
        succeeds(trv_matcher_create(grammar, &matcher))) {
        follow_masks(matcher, input.size);
    }
    trv_matcher_free(matcher);
    trv_grammar_release(grammar);
}
