// Unicode's normalization forms and classes of characters.
#ifndef TRV_TEXT_TOKENIZER_UNICODE_H
#define TRV_TEXT_TOKENIZER_UNICODE_H

#include "base/writer.h"

typedef TRV_ARRAY(int32_t) trv_code_points;

// Appends valid UTF-8 in a normalization form. `scratch` grows from the writer's allocator.
TRV_MUST_USE trv_status trv_write_normalized(trv_writer *output, trv_string text, bool composes,
                                             bool is_compatible, trv_code_points *scratch);

void trv_write_lowercase(trv_writer *output, int32_t character);

// The bytes of the extended grapheme cluster that starts valid UTF-8, which is not empty.
size_t trv_grapheme_size(trv_string text);

bool trv_is_white_space(int32_t character);
bool trv_is_word_character(int32_t character);

#endif
