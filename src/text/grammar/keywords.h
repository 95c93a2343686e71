// The keywords of one JSON Schema, read and checked.
#ifndef TRV_TEXT_GRAMMAR_KEYWORDS_H
#define TRV_TEXT_GRAMMAR_KEYWORDS_H

#include "formats/json.h"
#include "text/grammar/string_formats.h"

enum {
    TRV_JSON_TYPE_NULL = 1,
    TRV_JSON_TYPE_BOOLEAN = 2,
    TRV_JSON_TYPE_INTEGER = 4,
    TRV_JSON_TYPE_FRACTION = 8,
    TRV_JSON_TYPE_NUMBER = TRV_JSON_TYPE_INTEGER | TRV_JSON_TYPE_FRACTION,
    TRV_JSON_TYPE_STRING = 16,
    TRV_JSON_TYPE_ARRAY = 32,
    TRV_JSON_TYPE_OBJECT = 64,
    TRV_JSON_TYPE_ANY = 127,
};

// Absent keywords are NULL, or hold their defaults. Those for numbers are left to trv_range_read.
typedef struct trv_keywords {
    unsigned types;
    unsigned constrained_types; // Those that some keyword here is about.
    const trv_json *reference;  // The schema that $ref points to.
    const trv_json *any_of;
    const trv_json *values; // enum
    const trv_json *constant;
    const trv_json *items;
    const trv_json *properties;
    const trv_json *required;
    const trv_json *additional;
    const trv_json *pattern;
    const trv_string_format *format;
    uint32_t length[2]; // The least and the most.
    uint32_t item_count[2];

    // The work of reading and compiling these, without their subschemas. It is done again for each
    // value that refers to the schema.
    size_t steps;
} trv_keywords;

// `schema` is a part of `root`.
TRV_MUST_USE trv_status trv_keywords_read(trv_arena *arena, const trv_json *root,
                                          const trv_json *schema, trv_keywords *out_keywords);

#endif
