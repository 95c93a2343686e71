// UTF-8, one character at a time.
#ifndef TRV_BASE_UTF8_H
#define TRV_BASE_UTF8_H

#include "base/writer.h"

#define TRV_REPLACEMENT_CHARACTER 0xFFFD

enum {
    TRV_UTF8_INVALID = -1,    // No bytes that follow can make these a character.
    TRV_UTF8_INCOMPLETE = -2, // The text ends inside a character.
};

// Gives the code point at the start of `text`, or one of the two above. `out_size` is the length of
// the character or of its longest valid start, and at least 1 unless the text is empty.
int32_t trv_utf8_decode(trv_string text, size_t *out_size);

// The length of the longest start of `text` that is whole, valid characters.
size_t trv_utf8_valid_size(trv_string text);

void trv_write_utf8(trv_writer *writer, int32_t code_point);

#endif
