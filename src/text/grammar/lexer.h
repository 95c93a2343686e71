// The insides of JSON's strings and numbers, as state machines over bytes.
#ifndef TRV_TEXT_GRAMMAR_LEXER_H
#define TRV_TEXT_GRAMMAR_LEXER_H

#include <stdbool.h>
#include <stdint.h>

// The state before a number and between a string's characters, and the answer to a wrong byte.
enum {
    TRV_LEX_START = 0,
    TRV_LEX_REJECT = -1
};

// The state after a byte of a string, whose closing quote is the caller's to see. Only valid UTF-8
// gets through, and escaped surrogates only in pairs.
int trv_lex_string(int state, uint8_t byte);

// The state after a byte of a number. `digits` counts those of its current part.
int trv_lex_number(int state, uint8_t byte, bool is_integer, uint32_t *digits);
bool trv_lex_number_is_whole(int state);

#endif
