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

// Bounds that keep an integer within 64 bits and a number finite, and that end a run of digits.
enum {
    TRV_LEX_INTEGER_DIGITS = 18,
    TRV_LEX_FRACTION_DIGITS = 20,
    TRV_LEX_EXPONENT_DIGITS = 2,
};

// What a number has so far ended in.
enum {
    TRV_LEX_MINUS = TRV_LEX_START + 1,
    TRV_LEX_ZERO,
    TRV_LEX_INTEGER,
    TRV_LEX_POINT,
    TRV_LEX_FRACTION,
    TRV_LEX_LETTER_E,
    TRV_LEX_EXPONENT_SIGN,
    TRV_LEX_EXPONENT,
};

// The state after a byte of a number. `digits` counts those of its current part.
int trv_lex_number(int state, uint8_t byte, bool is_integer, uint32_t *digits);
bool trv_lex_number_is_whole(int state);

#endif
