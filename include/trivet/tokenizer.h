// A tokenizer turns text into a language model's token ids, and back.
//
// It never changes once it is loaded, so any number of threads may use it at once.
#ifndef TRIVET_TOKENIZER_H
#define TRIVET_TOKENIZER_H

#include <trivet/runtime.h>

TRV_BEGIN_DECLARATIONS

typedef struct trv_tokenizer trv_tokenizer;

#define TRV_NO_TOKEN (-1)

// Flags of encoding and decoding, joined with `|`.
typedef enum trv_token_flag {
    // Encoding adds the tokens that the model puts around a text by default, such as `<s>`.
    TRV_ADD_SPECIAL_TOKENS = 1,

    // Encoding reads the name of a control token, such as `<|im_end|>`, as ordinary text.
    // Decoding leaves control tokens out.
    TRV_IGNORE_CONTROL_TOKENS = 2,
} trv_token_flag;

// `path` is a Hugging Face folder, a tokenizer.json or a GGUF file.
TRV_API TRV_MUST_USE trv_status trv_tokenizer_load(trv_runtime *runtime, const char *path,
                                                   trv_tokenizer **out_tokenizer);
TRV_API trv_tokenizer *trv_tokenizer_retain(trv_tokenizer *tokenizer);
TRV_API void trv_tokenizer_release(trv_tokenizer *tokenizer);

// One more than the largest id. A model's logits may be padded beyond it.
TRV_API size_t trv_tokenizer_vocabulary_size(const trv_tokenizer *tokenizer);

// Encodes UTF-8 text. `out_count` is the number of tokens in the whole text, of which the first
// `capacity` are written: call again with more room if it is larger.
TRV_API TRV_MUST_USE trv_status trv_tokenizer_encode(const trv_tokenizer *tokenizer,
                                                     const char *text, size_t size, uint32_t flags,
                                                     int32_t *tokens, size_t capacity,
                                                     size_t *out_count);

// Decodes to valid UTF-8, with U+FFFD for bytes that make no character. As with snprintf, the text
// ends in a NUL, and is whole if `out_size`, the length of the whole text, is below `capacity`.
TRV_API TRV_MUST_USE trv_status trv_tokenizer_decode(const trv_tokenizer *tokenizer,
                                                     const int32_t *tokens, size_t count,
                                                     uint32_t flags, char *text, size_t capacity,
                                                     size_t *out_size);

// The bytes that a token adds in the middle of a text, which may be a part of a character. They
// do not end in a NUL, and live as long as the tokenizer.
TRV_API TRV_MUST_USE trv_status trv_tokenizer_token_bytes(const trv_tokenizer *tokenizer,
                                                          int32_t token, const char **out_bytes,
                                                          size_t *out_size);

TRV_END_DECLARATIONS

#endif
