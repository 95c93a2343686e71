// What the library itself needs of a tokenizer, beyond the public calls.
#ifndef TRV_TEXT_TOKENIZER_H
#define TRV_TEXT_TOKENIZER_H

#include <trivet/tokenizer.h>

#include "base/array.h"
#include "base/limits.h"
#include "base/string.h"

typedef TRV_ARRAY(int32_t) trv_token_array;

// The bytes of a text from `start` up to `end`.
typedef struct trv_text_span {
    size_t start;
    size_t end;
} trv_text_span;

// A text to encode, and the parts of it that came from messages, in order and disjoint. A control
// token matches only where none of its bytes is in a span. Spans change nothing else.
typedef struct trv_marked_text {
    trv_string text;
    const trv_text_span *spans;
    size_t span_count;
} trv_marked_text;

// A further flag of trv_tokenizer_append: all but added tokens is first put in lower case.
#define TRV_LOWERCASE_TEXT 0x100

// Appends the text's tokens to `tokens`, which grows from `allocator` and on failure keeps its
// count. `flags` are those of trv_tokenizer_encode.
TRV_MUST_USE trv_status trv_tokenizer_append(const trv_tokenizer *tokenizer, trv_marked_text text,
                                             uint32_t flags, const trv_allocator *allocator,
                                             trv_token_array *tokens);

// In a layout, these stand for all the tokens of a text.
enum {
    TRV_FIRST_TEXT = -2,
    TRV_SECOND_TEXT = -3,
};

typedef struct trv_layout_part {
    int32_t token;
    int32_t type; // The token type id, which tells a model the texts of a pair apart.
} trv_layout_part;

// How a model's input is made of texts and special tokens.
typedef struct trv_token_layout {
    uint32_t count;
    trv_layout_part parts[2 * TRV_LIMIT_FRAME_TOKENS + 1];
} trv_token_layout;

// For one text, or for two. That for two is empty if the tokenizer cannot lay out a pair.
trv_token_layout trv_tokenizer_layout(const trv_tokenizer *tokenizer, bool is_pair);

// The bytes that a token adds to a text. Empty for an id outside the vocabulary.
trv_string trv_token_bytes(const trv_tokenizer *tokenizer, int32_t token);

// A token as the vocabulary spells it: "<|im_end|>", "Ġthe". Empty outside the vocabulary.
trv_string trv_token_name(const trv_tokenizer *tokenizer, int32_t token);

// The token of that spelling, or TRV_NO_TOKEN.
int32_t trv_token_find(const trv_tokenizer *tokenizer, trv_string name);

bool trv_token_is_control(const trv_tokenizer *tokenizer, int32_t token);

typedef enum trv_token_role {
    TRV_TOKEN_BEGIN, // bos_token
    TRV_TOKEN_END,   // eos_token
    TRV_TOKEN_UNKNOWN,
    TRV_TOKEN_PADDING,
    TRV_TOKEN_ROLE_COUNT,
} trv_token_role;

// The token that tokenizer_config.json or the GGUF metadata gives that role, or TRV_NO_TOKEN.
int32_t trv_token_with_role(const trv_tokenizer *tokenizer, trv_token_role role);

trv_runtime *trv_tokenizer_runtime(const trv_tokenizer *tokenizer);

#endif
