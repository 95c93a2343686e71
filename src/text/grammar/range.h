// The numbers that minimum, maximum and multipleOf allow, in exact decimal arithmetic.
#ifndef TRV_TEXT_GRAMMAR_RANGE_H
#define TRV_TEXT_GRAMMAR_RANGE_H

#include "formats/json.h"

// A number times 10^20. That holds all of the lexer's 18 digits before the point and 20 after it.
typedef __int128_t trv_decimal;

// The multiples of `step` from `least` to `most`.
typedef struct trv_range {
    trv_decimal least;
    trv_decimal most;
    trv_decimal step;
} trv_range;

// Gives NULL if the schema has none of the keywords.
TRV_MUST_USE trv_status trv_range_read(trv_arena *arena, const trv_json *schema, bool is_integer,
                                       const trv_range **out_range);

bool trv_range_is_empty(const trv_range *range);
bool trv_range_has_number(const trv_range *range, trv_string number);

// The rest is about a number that is being written, with no exponent. It is never minus zero.
bool trv_range_has(const trv_range *range, bool is_negative, trv_decimal magnitude);

// Adds to `magnitude` a byte that has brought the lexer to `state`, with `digits` in the current
// part. False if no number of the range starts so.
bool trv_range_step(const trv_range *range, bool is_negative, int state, uint32_t digits,
                    uint8_t byte, trv_decimal *magnitude);

#endif
