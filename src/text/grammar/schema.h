// A JSON Schema, reduced to what an automaton needs: each value is a choice among rules.
#ifndef TRV_TEXT_GRAMMAR_SCHEMA_H
#define TRV_TEXT_GRAMMAR_SCHEMA_H

#include "text/grammar/dfa.h"
#include "text/grammar/range.h"

#define TRV_UNBOUNDED UINT32_MAX

typedef enum trv_rule_kind {
    TRV_RULE_LITERALS, // enum, const, true, false and null.
    TRV_RULE_INTEGER,
    TRV_RULE_NUMBER,
    TRV_RULE_STRING,
    TRV_RULE_ARRAY,
    TRV_RULE_OBJECT,
    TRV_RULE_DOCUMENT, // Holds the one value at the top.
} trv_rule_kind;

// Fixed JSON text: a value, or the quoted name of the property at `index`.
typedef struct trv_literal {
    trv_string text;
    uint32_t index;
} trv_literal;

typedef struct trv_property {
    const struct trv_choice *value;
    bool is_required;
    uint32_t next_required; // The first at or after this one, or the count of properties.
} trv_property;

typedef struct trv_rule {
    trv_rule_kind kind;
    uint32_t least; // Characters of a string, or items of an array.
    uint32_t most;
    const struct trv_choice *item; // Of an array or a document, or an additional property's value.
    TRV_ARRAY(trv_literal) literals; // In the order of their bytes.
    TRV_ARRAY(trv_property) properties;
    const trv_range *range; // Of a number, or NULL for any.
    const trv_dfa *pattern; // Of a string, or NULL for any.
    uint32_t depth; // The fewest levels that a value takes, or TRV_UNBOUNDED if there is none.
} trv_rule;

typedef struct trv_choice {
    TRV_ARRAY(trv_rule) rules;
    uint32_t depth; // The least of its rules'.
} trv_choice;

typedef struct trv_schema {
    trv_rule document;
    bool needs_byte[256]; // To finish a literal or a pattern.
} trv_schema;

// Everything lives in the arena. A schema that no document satisfies is an error.
TRV_MUST_USE trv_status trv_schema_compile(trv_arena *arena, trv_string text,
                                           trv_schema *out_schema);

#endif
