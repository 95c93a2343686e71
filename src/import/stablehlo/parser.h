// What the parts of the MLIR parser share. Each function first skips spaces and comments.
#ifndef TRV_IMPORT_STABLEHLO_PARSER_H
#define TRV_IMPORT_STABLEHLO_PARSER_H

#include "base/cursor.h"
#include "import/stablehlo/syntax.h"

// The values behind one name: %x, or %x#0, %x#1, ...
typedef struct trv_mlir_definition {
    size_t first;
    size_t count;
    const trv_mlir_block *block;
} trv_mlir_definition;

typedef struct trv_mlir_parser {
    trv_import *import;
    const trv_allocator *allocator;
    const trv_map *translations;
    trv_mlir_module *module;

    trv_cursor cursor;
    size_t line;
    int depth;

    trv_map definitions;
    size_t value_count; // In the function so far.
} trv_mlir_parser;

// Tokens.

// The next byte, or -1 at the end.
int trv_mlir_peek(trv_mlir_parser *parser);

bool trv_mlir_accept(trv_mlir_parser *parser, const char *punctuation);
bool trv_mlir_accept_word(trv_mlir_parser *parser, const char *word);
TRV_MUST_USE trv_status trv_mlir_expect(trv_mlir_parser *parser, const char *text);

// "line 3, column 7: expected WHAT, found ...".
TRV_FAILS trv_status trv_mlir_unexpected(trv_mlir_parser *parser, const char *what);

// An identifier, or an empty string.
trv_string trv_mlir_take_word(trv_mlir_parser *parser);

// An identifier, or a quoted string with its escapes undone.
TRV_MUST_USE trv_status trv_mlir_parse_name(trv_mlir_parser *parser, trv_string *out_name);
TRV_MUST_USE trv_status trv_mlir_parse_integer(trv_mlir_parser *parser, int64_t *out_value);

// Steps through a list whose opening bracket has been read: true if item `index` follows, and false
// once `close` has been read or `*status` is set.
bool trv_mlir_next_item(trv_mlir_parser *parser, const char *close, size_t index,
                        trv_status *status);

// Skips from an opening bracket to its partner.
TRV_MUST_USE trv_status trv_mlir_skip_brackets(trv_mlir_parser *parser);

// Skips to the end of the line, and over any that a bracket spans.
TRV_MUST_USE trv_status trv_mlir_skip_line(trv_mlir_parser *parser);

// Skips a location if there is one. If it is just a name, gives that.
TRV_MUST_USE trv_status trv_mlir_skip_location(trv_mlir_parser *parser, trv_string *out_name);

// Counts a level of nesting. The caller lowers `depth` again.
TRV_MUST_USE trv_status trv_mlir_descend(trv_mlir_parser *parser);

// Types.

TRV_MUST_USE trv_status trv_mlir_parse_type(trv_mlir_parser *parser, trv_mlir_type *out_type);

// "(A, B)" or "A, B". Appends to `types`.
TRV_MUST_USE trv_status trv_mlir_parse_types(trv_mlir_parser *parser, trv_mlir_types *types);

// What follows an arrow: "(A, B)" or "A".
TRV_MUST_USE trv_status trv_mlir_parse_result_types(trv_mlir_parser *parser, trv_mlir_types *types);

// Attributes.

// With `is_typed`, a number may be followed by its type. Leaves the attribute's name as it is.
TRV_MUST_USE trv_status trv_mlir_parse_attribute(trv_mlir_parser *parser, bool is_typed,
                                                 trv_mlir_attribute *attribute);

// Appends the entries of "{a = 1, b}" if it comes next.
TRV_MUST_USE trv_status trv_mlir_parse_dictionary(trv_mlir_parser *parser,
                                                  trv_mlir_attributes *attributes);

// What follows the word "dense".
TRV_MUST_USE trv_status trv_mlir_parse_dense(trv_mlir_parser *parser,
                                             trv_mlir_attribute *attribute);

// Ops.

// "%x", without its sign.
TRV_MUST_USE trv_status trv_mlir_parse_value_name(trv_mlir_parser *parser, trv_string *out_name);

// Appends "%x" or "%x#1" to the op's operands.
TRV_MUST_USE trv_status trv_mlir_parse_operand(trv_mlir_parser *parser, trv_mlir_op *op);

// An argument of a block to be.
typedef struct trv_mlir_argument {
    trv_string name;
    trv_mlir_type type;
    trv_string location;
} trv_mlir_argument;

typedef TRV_ARRAY(trv_mlir_argument) trv_mlir_arguments;

// Appends "(%a: A, %b: B)".
TRV_MUST_USE trv_status trv_mlir_parse_arguments(trv_mlir_parser *parser,
                                                 trv_mlir_arguments *arguments);

// Appends an empty region with these arguments to the op's.
TRV_MUST_USE trv_status trv_mlir_add_region(trv_mlir_parser *parser, trv_mlir_op *op,
                                            const trv_mlir_arguments *arguments,
                                            trv_mlir_block **out_block);

// Appends the region "{ ... }". A label at its start adds to the arguments.
TRV_MUST_USE trv_status trv_mlir_parse_region(trv_mlir_parser *parser, trv_mlir_op *op,
                                              trv_mlir_arguments arguments);

// Finds the translation of an op whose attributes are known, or notes that there is none.
TRV_MUST_USE trv_status trv_mlir_resolve(trv_mlir_parser *parser, trv_mlir_op *op);

// What follows the name of an op that is not in the generic form.
TRV_MUST_USE trv_status trv_mlir_parse_pretty(trv_mlir_parser *parser, trv_mlir_op *op,
                                              size_t result_count);

// The pretty forms of sdy.mesh and sdy.manual_computation.
TRV_MUST_USE trv_status trv_mlir_parse_mesh(trv_mlir_parser *parser, trv_mlir_op *op,
                                            size_t result_count);
TRV_MUST_USE trv_status trv_mlir_parse_manual_computation(trv_mlir_parser *parser, trv_mlir_op *op,
                                                          size_t result_count);

#endif
