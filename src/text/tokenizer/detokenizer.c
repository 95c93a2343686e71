// Joins the bytes of tokens into valid UTF-8.
//
// Bytes that make no character become one U+FFFD for each longest valid start, as Unicode advises.
#include "text/detokenizer.h"

#include "base/utf8.h"
#include "text/tokenizer/handle.h"

trv_detokenizer trv_detokenizer_continue(const trv_tokenizer *tokenizer, uint32_t flags) {
    return (trv_detokenizer){tokenizer, flags & TRV_IGNORE_CONTROL_TOKENS};
}

trv_detokenizer trv_detokenizer_start(const trv_tokenizer *tokenizer, uint32_t flags) {
    return (trv_detokenizer){tokenizer, flags & TRV_IGNORE_CONTROL_TOKENS, .is_at_start = true};
}

// Adds a byte to the held ones. False if it does not belong with them, and must be tried again.
static bool hold_byte(trv_detokenizer *detokenizer, char byte, trv_writer *text) {
    detokenizer->held[detokenizer->held_size++] = byte;
    trv_string held = {detokenizer->held, detokenizer->held_size};

    size_t size = 0;
    int32_t character = trv_utf8_decode(held, &size);
    if (character != TRV_UTF8_INCOMPLETE) {
        trv_write_utf8(text, character >= 0 ? character : TRV_REPLACEMENT_CHARACTER);
        detokenizer->held_size = 0;
    }
    return size == held.size;
}

void trv_detokenizer_push(trv_detokenizer *detokenizer, int32_t token, trv_writer *text) {
    const trv_tokenizer *tokenizer = detokenizer->tokenizer;
    trv_string bytes = trv_token_bytes(tokenizer, token);
    if (bytes.size == 0 ||
        (detokenizer->skips_control_tokens && trv_token_is_control(tokenizer, token))) {
        return;
    }

    size_t at = 0;
    size_t leading_spaces =
        detokenizer->is_at_start ? tokenizer->pipeline.decoding.leading_spaces : 0;
    while (at < leading_spaces && at < bytes.size && bytes.data[at] == ' ') {
        at++;
    }
    detokenizer->is_at_start = false;

    while (at < bytes.size) {
        trv_string rest = trv_string_slice(bytes, at, SIZE_MAX);
        size_t whole = detokenizer->held_size == 0 ? trv_utf8_valid_size(rest) : 0;
        trv_write(text, rest.data, whole);
        at += whole > 0 ? whole : hold_byte(detokenizer, rest.data[0], text);
    }
}

void trv_detokenizer_finish(trv_detokenizer *detokenizer, trv_writer *text) {
    if (detokenizer->held_size > 0) {
        trv_write_utf8(text, TRV_REPLACEMENT_CHARACTER);
        detokenizer->held_size = 0;
    }
}
