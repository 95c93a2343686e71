// MLIR text as a tree. Pretty and generic forms give the same tree, but for the names of some
// attributes. Everything lives in one arena, and strings point into the text.
#ifndef TRV_IMPORT_STABLEHLO_SYNTAX_H
#define TRV_IMPORT_STABLEHLO_SYNTAX_H

#include "import/import.h"

// A tensor has one leaf, a tuple those of its members, and a token none. An unknown dimension is
// TRV_DIM_UNKNOWN, and an unsupported element type TRV_DTYPE_NONE.
typedef struct trv_mlir_type {
    const trv_type *leaves;
    size_t leaf_count;
    const struct trv_mlir_type *members;
    size_t member_count;
} trv_mlir_type;

typedef TRV_ARRAY(trv_mlir_type) trv_mlir_types;

typedef enum trv_mlir_kind {
    TRV_MLIR_OPAQUE,  // Nothing that the importer reads.
    TRV_MLIR_INTEGER, // Also a boolean.
    TRV_MLIR_REAL,
    TRV_MLIR_TEXT, // A string, a symbol, a keyword or an enumerator.
    TRV_MLIR_LIST,
    TRV_MLIR_DICTIONARY,
    TRV_MLIR_DENSE,
} trv_mlir_kind;

typedef struct trv_mlir_attribute trv_mlir_attribute;
typedef TRV_ARRAY(trv_mlir_attribute) trv_mlir_attributes;

struct trv_mlir_attribute {
    trv_string name; // In a pretty form, those that have none are called "$0", "$1" and so on.
    trv_mlir_kind kind;
    union {
        int64_t integer;
        double real;
        trv_string text;
        trv_mlir_attributes items;
        struct {
            trv_tensor *elements; // A scalar if they are all the same.
            const trv_type *type;
        };
    };
};

typedef struct trv_mlir_op trv_mlir_op;

// Values are numbered within their function. A block's arguments and an op's results are in a row.
typedef struct trv_mlir_block {
    trv_mlir_types argument_types;
    TRV_ARRAY(trv_string) argument_names; // From their locations, or empty.
    size_t first_argument;
    TRV_ARRAY(trv_mlir_op *) ops;
    bool is_closed;
} trv_mlir_block;

struct trv_mlir_op {
    trv_string name;
    const struct trv_translation *translation; // NULL if the op is not supported.
    size_t offset;
    size_t line;

    TRV_ARRAY(size_t) operands;
    trv_mlir_types operand_types; // Empty where a pretty form leaves them out.
    trv_mlir_types result_types;
    size_t first_result;
    trv_mlir_attributes attributes;
    TRV_ARRAY(trv_mlir_block *) regions;

    size_t value_count; // Of a function.
    bool is_pretty;     // Set for a manual computation whose shardings have been read.
};

typedef struct trv_mlir_module {
    TRV_ARRAY(const trv_mlir_op *) functions;
    trv_map mentioned; // The symbols that attributes name.
    trv_map meshes;    // By name, trv_mlir_attributes with the size of each axis.

    // 0 if the module does not say. At most one of them is above 1.
    int64_t replica_count;
    int64_t partition_count;
} trv_mlir_module;

// `translations` maps the names of ops, and "@" with that of a custom call, to trv_translations.
// What it lacks is noted in the import, as are unsupported types.
TRV_MUST_USE trv_status trv_mlir_parse(trv_import *import, const trv_map *translations,
                                       trv_mlir_module *out_module);

// The first attribute with one of the `names`, which "|" separates. Dictionaries are searched one
// level deep. NULL if there is none.
const trv_mlir_attribute *trv_mlir_find(const trv_mlir_attributes *attributes, const char *names);

// The text of such an attribute, or an empty string.
trv_string trv_mlir_find_text(const trv_mlir_attributes *attributes, const char *names);

#endif
