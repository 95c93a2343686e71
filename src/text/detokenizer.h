// Decodes a stream of tokens into valid UTF-8, as soon as each character is whole.
//
// The pieces, joined, are what trv_tokenizer_decode gives for all the tokens.
#ifndef TRV_TEXT_DETOKENIZER_H
#define TRV_TEXT_DETOKENIZER_H

#include "base/writer.h"
#include "text/tokenizer.h"

// A plain value that owns nothing: copy it to clone or to roll back.
typedef struct trv_detokenizer {
    const trv_tokenizer *tokenizer; // Borrowed.
    bool skips_control_tokens;
    bool is_at_start; // Where some tokenizers drop the space that encoding put in front.
    uint8_t held_size;
    char held[4]; // The start of a character.
} trv_detokenizer;

// For a text of its own. `flags` are those of trv_tokenizer_decode.
trv_detokenizer trv_detokenizer_start(const trv_tokenizer *tokenizer, uint32_t flags);

// For tokens that go on from a prompt, so that a leading space stays.
trv_detokenizer trv_detokenizer_continue(const trv_tokenizer *tokenizer, uint32_t flags);

// Appends the characters that the token completes. An id outside the vocabulary adds nothing. The
// only memory used is the writer's, which is the caller's to reuse and to check.
void trv_detokenizer_push(trv_detokenizer *detokenizer, int32_t token, trv_writer *text);

// Ends the stream, with U+FFFD for a character that was left unfinished.
void trv_detokenizer_finish(trv_detokenizer *detokenizer, trv_writer *text);

#endif
