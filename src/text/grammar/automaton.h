// A pushdown automaton that reads JSON under a schema, one byte at a time.
//
// Under anyOf the same bytes may have several readings, each a stack of frames. A step never
// changes a frame: it makes new tops that share the frames below, so trying a byte costs no copy of
// a stack and there is nothing to undo. Every reading that a step makes can be finished.
#ifndef TRV_TEXT_GRAMMAR_AUTOMATON_H
#define TRV_TEXT_GRAMMAR_AUTOMATON_H

#include "base/limits.h"
#include "text/grammar/schema.h"

// A value that is being read. It has no padding, so that frames compare as bytes.
typedef struct trv_frame {
    const struct trv_frame *parent; // As it will be once this value ends. NULL for the document.
    const trv_rule *rule;
    uint32_t count; // Characters, digits or items so far, or the index of the next property.
    uint32_t state; // Of a string's pattern.
    uint16_t depth;
    uint16_t phase;
    uint16_t lexer_state;
    uint16_t spaces; // In the current gap.
    union {
        struct {
            uint32_t low; // The rule's literals that start with the `offset` bytes read so far.
            uint32_t high;
            uint32_t offset;
            uint32_t bits; // Of the character that a pattern has read a part of.
        };
        trv_decimal magnitude; // Of a number that has a range.
    };
} trv_frame;

// The readings after some byte, and the frames that were pushed below them at that byte.
typedef struct trv_readings {
    size_t count;
    size_t pushed_count;
    trv_frame tops[TRV_LIMIT_GRAMMAR_READINGS];
    trv_frame pushed[TRV_LIMIT_GRAMMAR_READINGS];
} trv_readings;

// With `allows_gap`, one space or line feed may come before the value.
trv_frame trv_automaton_start(const trv_schema *schema, bool allows_gap);

// False if no reading takes the byte. `out_after` points into `before` and what that points into.
bool trv_automaton_step(const trv_readings *before, uint8_t byte, trv_readings *out_after);

bool trv_reading_equal(const trv_frame *a, const trv_frame *b);
bool trv_reading_may_end(const trv_frame *top);

// If the reading is between the characters of a string that may hold any, gives how many more fit.
bool trv_reading_is_in_text(const trv_frame *top, uint32_t *out_room);

#endif
