// The steps between a text and its words. Every normalizer and pre-tokenizer is a few of these.
#ifndef TRV_TEXT_TOKENIZER_STEP_H
#define TRV_TEXT_TOKENIZER_STEP_H

#include "base/writer.h"
#include "text/tokenizer/character_map.h"
#include "text/tokenizer/pattern.h"

typedef enum trv_step_kind {
    TRV_STEP_SPLIT,    // Cuts the text at `pattern`. Every other kind rewrites it.
    TRV_STEP_REPLACE,  // Puts `text` for each match of `pattern`.
    TRV_STEP_SURROUND, // Puts `text` on both sides of each match.
    TRV_STEP_PREFIX,   // Puts `text` in front.
    TRV_STEP_LOWERCASE,
    TRV_STEP_UNICODE_FORM,
    TRV_STEP_CHARACTER_MAP,
    TRV_STEP_BYTE_LEVEL, // Spells each byte as one printable character.
} trv_step_kind;

// What becomes of a match when a text is split.
typedef enum trv_split_behavior {
    TRV_SPLIT_REMOVED,
    TRV_SPLIT_ISOLATED,
    TRV_SPLIT_MERGED_WITH_PREVIOUS,
    TRV_SPLIT_MERGED_WITH_NEXT,
    TRV_SPLIT_CONTIGUOUS,
} trv_split_behavior;

typedef struct trv_step {
    trv_step_kind kind;
    trv_pattern pattern;
    trv_string text;

    trv_split_behavior behavior;
    bool is_inverted; // What lies between the matches counts as the matches.

    bool only_if_absent;      // No prefix for a piece that already starts with it.
    bool only_if_first;       // No prefix but for the first piece of the whole text.
    trv_string unless_marked; // A piece that starts with this loses it, and gets no prefix.

    bool composes;      // NFC and NFKC.
    bool is_compatible; // NFKC and NFKD.

    trv_character_map map;
} trv_step;

typedef TRV_ARRAY(trv_step) trv_step_array;

// A part of a text on its way through the steps.
typedef struct trv_text_piece {
    trv_string text;
    size_t *room; // The bytes that rewrites may still add, to all parts of the text together.
    bool is_first;
    trv_text_span *spans; // What came from messages. A rewrite moves them with the text.
    size_t span_count;
} trv_text_piece;

// The room to start with. Steps that each multiply a text would otherwise fill any memory.
static inline size_t trv_room_to_grow(trv_string text) {
    return TRV_LIMIT_TEXT_GROWTH * text.size;
}

// Some of a piece's bytes, without its spans.
static inline trv_text_piece trv_part_of_piece(const trv_text_piece *whole, trv_text_span range) {
    return (trv_text_piece){{whole->text.data + range.start, range.end - range.start},
                            whole->room,
                            whole->is_first && range.start == 0};
}

// Applies a step that rewrites. The piece then points into `output`, or where it did before.
TRV_MUST_USE trv_status trv_step_rewrite(const trv_step *step, trv_searcher *searcher,
                                         trv_text_piece *piece, trv_writer *output);

// Applies all the steps, none of which splits, with the two writers in turn.
TRV_MUST_USE trv_status trv_steps_rewrite(const trv_step_array *steps, trv_searcher *searcher,
                                          trv_text_piece *piece, trv_writer outputs[2]);

// Applies a step that splits, and calls `visit` with each part that is not empty.
TRV_MUST_USE trv_status trv_step_split(const trv_step *step, trv_searcher *searcher,
                                       trv_text_piece piece,
                                       trv_status (*visit)(void *context, trv_text_piece part),
                                       void *context);

// GPT-2's alphabet: printable Latin-1 bytes stand for themselves, and the other 68 for U+0100 on.
static inline int32_t trv_byte_to_character(uint8_t byte) {
    if (byte <= 0x20) {
        return 0x100 + byte;
    }
    if (byte >= 0x7F && byte <= 0xA0) {
        return 0x121 + byte - 0x7F;
    }
    return byte == 0xAD ? 0x143 : byte;
}

// The inverse, or -1.
static inline int trv_character_to_byte(int32_t character) {
    if (character < 0x100) {
        return character >= 0 && trv_byte_to_character(character) == character ? character : -1;
    }
    if (character <= 0x120) {
        return character - 0x100;
    }
    if (character <= 0x142) {
        return character - 0x121 + 0x7F;
    }
    return character == 0x143 ? 0xAD : -1;
}

#endif
