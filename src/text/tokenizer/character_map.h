// SentencePiece's precompiled normalization: a trie from strings to their replacements.
#ifndef TRV_TEXT_TOKENIZER_CHARACTER_MAP_H
#define TRV_TEXT_TOKENIZER_CHARACTER_MAP_H

#include "base/arena.h"
#include "base/string.h"

typedef struct trv_character_map {
    const uint32_t *units;
    size_t unit_count;
    trv_string replacements; // Valid UTF-8, with a NUL after each and after the whole.
} trv_character_map;

// `encoded` is the base64 of a tokenizer.json. The map lives as long as the arena.
TRV_MUST_USE trv_status trv_character_map_read(trv_arena *arena, trv_string encoded,
                                               trv_character_map *out_map);

// The replacement of the shortest start of `text` that has one. False if none has.
bool trv_character_map_find(const trv_character_map *map, trv_string text,
                            trv_string *out_replacement);

#endif
