// MLIR's types: tensors, tuples and tokens.
#include "base/arithmetic.h"
#include "import/stablehlo/parser.h"

static const struct {
    const char *name;
    trv_dtype dtype;
} element_types[] = {
    {"f32", TRV_F32},  {"i32", TRV_I32},   {"i1", TRV_BOOL},   {"i64", TRV_I64}, {"f64", TRV_F64},
    {"f16", TRV_F16},  {"bf16", TRV_BF16}, {"i8", TRV_I8},     {"i16", TRV_I16}, {"ui8", TRV_U8},
    {"ui16", TRV_U16}, {"ui32", TRV_U32},  {"ui64", TRV_U64},  {"si8", TRV_I8},  {"si16", TRV_I16},
    {"si32", TRV_I32}, {"si64", TRV_I64},  {"index", TRV_I64},
};

// Notes a type that Trivet lacks, whose name has been read from `start` on. Complex types keep
// their parameter, and others are listed once whatever theirs are.
static trv_status skip_unsupported(trv_mlir_parser *parser, size_t start) {
    trv_string name = trv_string_slice(parser->cursor.input, start, parser->cursor.at);
    if (trv_cursor_peek(&parser->cursor, 0) == '<') {
        TRV_TRY(trv_mlir_skip_brackets(parser));
    }
    if (trv_string_is(name, "complex")) {
        name = trv_string_slice(parser->cursor.input, start, parser->cursor.at);
    }
    return trv_import_note_unsupported(parser->import, "type", name);
}

static trv_status parse_element_type(trv_mlir_parser *parser, trv_dtype *out_dtype) {
    int first = trv_mlir_peek(parser);
    size_t start = parser->cursor.at;
    if (!trv_is_letter(first) && !trv_mlir_accept(parser, "!")) {
        return trv_mlir_unexpected(parser, "a type");
    }
    trv_string name = trv_mlir_take_word(parser);
    for (size_t i = 0; i < TRV_COUNT_OF(element_types); i++) {
        if (trv_string_is(name, element_types[i].name)) {
            *out_dtype = element_types[i].dtype;
            return TRV_OK;
        }
    }
    return skip_unsupported(parser, start);
}

static trv_status parse_dims(trv_mlir_parser *parser, trv_type *type) {
    if (trv_mlir_accept(parser, "*x")) {
        return trv_import_note_unsupported(parser->import, "type", trv_string_of("tensor<*x...>"));
    }
    bool fits = true;
    while (trv_is_digit(trv_mlir_peek(parser)) || trv_mlir_peek(parser) == '?') {
        int64_t dim = TRV_DIM_UNKNOWN;
        if (!trv_mlir_accept(parser, "?")) {
            TRV_TRY(trv_mlir_parse_integer(parser, &dim));
        }
        TRV_TRY(trv_mlir_expect(parser, "x"));
        fits = type->rank < TRV_MAX_RANK;
        if (fits) {
            type->dims[type->rank++] = dim;
        }
    }
    return fits ? TRV_OK
                : trv_import_note_unsupported(parser->import, "type",
                                              trv_string_of("tensor of rank above 8"));
}

// "<2x?xf32>", perhaps with an encoding, which can only bound the unknown dimensions.
static trv_status parse_tensor(trv_mlir_parser *parser, trv_type *type) {
    TRV_TRY(trv_mlir_expect(parser, "<"));
    trv_cursor start = parser->cursor;
    TRV_TRY(parse_dims(parser, type));
    TRV_TRY(parse_element_type(parser, &type->dtype));
    if (trv_mlir_accept(parser, ",")) {
        TRV_TRY(trv_mlir_parse_attribute(parser, true, &(trv_mlir_attribute){0}));
    }

    trv_status status = type->dtype ? trv_type_check(type) : TRV_OK;
    if (status) {
        trv_status placed = trv_cursor_fail(&start, "%s", trv_status_message(status));
        trv_status_release(status);
        return placed;
    }
    return trv_mlir_expect(parser, ">");
}

static trv_status parse_list(trv_mlir_parser *parser, const char *close, trv_mlir_types *types) {
    trv_status status = TRV_OK;
    for (size_t i = 0; trv_mlir_next_item(parser, close, i, &status); i++) {
        trv_mlir_type type;
        TRV_TRY(trv_mlir_parse_type(parser, &type));
        TRV_TRY(TRV_ARRAY_PUSH(parser->allocator, types, type));
    }
    return status;
}

static trv_status parse_tuple(trv_mlir_parser *parser, trv_mlir_type *tuple) {
    trv_mlir_types members = {0};
    TRV_TRY(trv_mlir_expect(parser, "<"));
    TRV_TRY(parse_list(parser, ">", &members));

    TRV_ARRAY(trv_type) leaves = {0};
    for (size_t i = 0; i < members.count; i++) {
        for (size_t j = 0; j < members.items[i].leaf_count; j++) {
            TRV_TRY(TRV_ARRAY_PUSH(parser->allocator, &leaves, members.items[i].leaves[j]));
        }
    }
    *tuple = (trv_mlir_type){leaves.items, leaves.count, members.items, members.count};
    return TRV_OK;
}

trv_status trv_mlir_parse_type(trv_mlir_parser *parser, trv_mlir_type *out_type) {
    *out_type = (trv_mlir_type){0};
    TRV_TRY(trv_mlir_descend(parser));

    if (trv_mlir_accept_word(parser, "tuple")) {
        TRV_TRY(parse_tuple(parser, out_type));
    } else if (!trv_mlir_accept_word(parser, "!stablehlo.token")) {
        trv_type *leaf = NULL;
        TRV_TRY(TRV_NEW(parser->allocator, leaf, 1));
        *out_type = (trv_mlir_type){leaf, 1};
        TRV_TRY(trv_mlir_accept_word(parser, "tensor") ? parse_tensor(parser, leaf)
                                                       : parse_element_type(parser, &leaf->dtype));
    }
    parser->depth--;
    return TRV_OK;
}

trv_status trv_mlir_parse_result_types(trv_mlir_parser *parser, trv_mlir_types *types) {
    if (trv_mlir_accept(parser, "(")) {
        return parse_list(parser, ")", types);
    }
    trv_mlir_type type;
    TRV_TRY(trv_mlir_parse_type(parser, &type));
    return TRV_ARRAY_PUSH(parser->allocator, types, type);
}

trv_status trv_mlir_parse_types(trv_mlir_parser *parser, trv_mlir_types *types) {
    do {
        TRV_TRY(trv_mlir_parse_result_types(parser, types));
    } while (trv_mlir_accept(parser, ","));
    return TRV_OK;
}
