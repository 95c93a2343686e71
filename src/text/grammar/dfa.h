// A deterministic finite automaton over characters, for a string's pattern and format.
//
// It knows only the characters that a string holds as they are, or after one backslash.
#ifndef TRV_TEXT_GRAMMAR_DFA_H
#define TRV_TEXT_GRAMMAR_DFA_H

#include "text/grammar/regex.h"

// The characters that JSON escapes with one letter, and those letters.
#define TRV_ESCAPED_CHARACTERS "\"\\\b\f\n\r\t"
#define TRV_ESCAPE_LETTERS "\"\\bfnrt"

enum {
    TRV_DFA_DEAD = 0,
    TRV_DFA_START = 1,
};

// A band is a run of characters that no class tells apart.
typedef struct trv_dfa {
    TRV_ARRAY(int32_t) bands;      // The first character of each, rising from 0.
    TRV_ARRAY(uint32_t) targets;   // For each state, a row with the next state for each band.
    TRV_ARRAY(uint32_t) distances; // The fewest characters from a state to a match, or UINT32_MAX.
} trv_dfa;

// Matches the strings of at least `least` characters in which each of the expressions is found.
// Adds its work, which bounds its memory too, to `steps`, and fails if that passes the limit.
TRV_MUST_USE trv_status trv_dfa_build(trv_arena *arena, const trv_regex *const *expressions,
                                      size_t count, uint32_t least, size_t *steps,
                                      trv_dfa **out_dfa);

// The state after some character from `first` to `last`, from which `room` more characters reach a
// match. TRV_DFA_DEAD if there is none.
uint32_t trv_dfa_step(const trv_dfa *dfa, uint32_t state, int32_t first, int32_t last,
                      uint32_t room);

bool trv_dfa_matches(const trv_dfa *dfa, trv_string text);

// Marks the first bytes of enough characters to go on from any state by a shortest way.
void trv_dfa_mark_bytes(const trv_dfa *dfa, bool needed[256]);

#endif
