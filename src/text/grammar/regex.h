// A regular expression in the dialect of JSON Schema, which is ECMAScript's with the flag u, as a
// tree. What only a backtracking matcher can do is refused.
#ifndef TRV_TEXT_GRAMMAR_REGEX_H
#define TRV_TEXT_GRAMMAR_REGEX_H

#include "base/arena.h"
#include "base/array.h"
#include "base/string.h"

#define TRV_LAST_CHARACTER 0x10FFFF

typedef enum trv_regex_kind {
    TRV_REGEX_CLASS, // One character.
    TRV_REGEX_START,
    TRV_REGEX_END,
    TRV_REGEX_SEQUENCE,
    TRV_REGEX_EITHER,
    TRV_REGEX_REPEAT,
} trv_regex_kind;

typedef struct trv_character_run {
    int32_t first;
    int32_t last;
} trv_character_run;

typedef struct trv_regex {
    trv_regex_kind kind;
    const struct trv_regex *last_part;
    const struct trv_regex *previous; // Among its parent's parts.

    uint32_t least; // Of a repeat. The most may be UINT32_MAX, for any number.
    uint32_t most;

    TRV_ARRAY(trv_character_run) runs; // Of a class, in any order.
    bool is_negated;
} trv_regex;

TRV_MUST_USE trv_status trv_regex_parse(trv_arena *arena, trv_string source,
                                        const trv_regex **out_regex);

#endif
