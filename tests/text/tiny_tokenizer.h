// A tokenizer small enough to work out by hand. Byte b is token b, spelled <0xXX>.
#ifndef TRV_TESTS_TEXT_TINY_TOKENIZER_H
#define TRV_TESTS_TEXT_TINY_TOKENIZER_H

#include "base/writer.h"
#include "support/test.h"

enum {
    A = 256,
    AA,
    AAAA,
    MARK,
    END,
    LATE,
    TOOL,
    TINY_TOKEN_COUNT
};

// `more` holds further members, each followed by a comma. END is matched in the raw text and LATE
// in the normalized text. Both are control tokens, and TOOL is not.
static inline const char *tiny_tokenizer_file(const char *name, const char *more) {
    trv_writer json = {&trv_system_allocator};
    trv_write_text(&json, "{'model': {'type': 'BPE', 'byte_fallback': true, 'vocab': {");
    for (int byte = 0; byte < 256; byte++) {
        trv_write_format(&json, "'<0x%02X>': %d,", byte, byte);
    }
    trv_write_format(
        &json,
        "'a': 256, 'aa': 257, 'aaaa': 258, '▁': 259}, 'merges': ['a a', ['aa', 'aa']]},"
        "'added_tokens': [{'content': '<|im_end|>', 'special': true},"
        "{'content': '<late>', 'special': true, 'normalized': true}, {'content': '<tool>'}],"
        "'decoder': {'type': 'Sequence', 'decoders': ["
        "{'type': 'Replace', 'pattern': {'String': '▁'}, 'content': ' '}, {'type': 'ByteFallback'},"
        "{'type': 'Fuse'}, {'type': 'Strip', 'content': ' ', 'start': 1}]}, %s 'version': '1.0'}",
        more);

    for (char *quote = json.bytes.items; (quote = strchr(quote, '\''));) {
        *quote = '"';
    }
    const char *path = temporary_text(name, json.bytes.items);
    trv_writer_free(&json);
    return path;
}

static inline trv_tokenizer *tiny_tokenizer(const char *more, watched_allocator *watched) {
    trv_runtime *runtime = test_runtime(1, watched);
    trv_tokenizer *tokenizer = NULL;
    assert_ok(trv_tokenizer_load(runtime, tiny_tokenizer_file("tiny.json", more), &tokenizer));
    trv_runtime_release(runtime);
    return tokenizer;
}

#endif
