// MLIR's attributes, and StableHLO's own. Those that no translation reads are skipped as opaque.
#include "import/stablehlo/parser.h"

static void set_text(trv_mlir_attribute *attribute, trv_string text) {
    attribute->kind = TRV_MLIR_TEXT;
    attribute->text = text;
}

static trv_status parse_items(trv_mlir_parser *parser, const char *close,
                              trv_mlir_attribute *list) {
    list->kind = TRV_MLIR_LIST;
    list->items = (trv_mlir_attributes){0};

    trv_status status = TRV_OK;
    for (size_t i = 0; trv_mlir_next_item(parser, close, i, &status); i++) {
        trv_mlir_attribute item = {0};
        TRV_TRY(trv_mlir_parse_attribute(parser, true, &item));
        TRV_TRY(TRV_ARRAY_PUSH(parser->allocator, &list->items, item));
    }
    return status;
}

static trv_status parse_entries(trv_mlir_parser *parser, const char *close,
                                trv_mlir_attributes *entries) {
    trv_status status = TRV_OK;
    for (size_t i = 0; trv_mlir_next_item(parser, close, i, &status); i++) {
        trv_mlir_attribute entry = {.kind = TRV_MLIR_INTEGER, .integer = 1};
        TRV_TRY(trv_mlir_parse_name(parser, &entry.name));
        if (trv_mlir_accept(parser, "=")) {
            TRV_TRY(trv_mlir_parse_attribute(parser, true, &entry));
        }
        TRV_TRY(TRV_ARRAY_PUSH(parser->allocator, entries, entry));
    }
    return status;
}

trv_status trv_mlir_parse_dictionary(trv_mlir_parser *parser, trv_mlir_attributes *attributes) {
    return trv_mlir_accept(parser, "{") ? parse_entries(parser, "}", attributes) : TRV_OK;
}

static trv_status parse_struct(trv_mlir_parser *parser, const char *close,
                               trv_mlir_attribute *attribute) {
    attribute->kind = TRV_MLIR_DICTIONARY;
    attribute->items = (trv_mlir_attributes){0};
    return parse_entries(parser, close, &attribute->items);
}

// A list. Several that are joined, as in "[1] x [0]" or "[b, f]x[o, i]->[b, f]", make a list of
// them.
static trv_status parse_lists(trv_mlir_parser *parser, trv_mlir_attribute *attribute) {
    trv_mlir_attributes joined = {0};
    for (;;) {
        TRV_TRY(trv_mlir_expect(parser, "["));
        TRV_TRY(parse_items(parser, "]", attribute));
        bool continues = trv_mlir_accept_word(parser, "x") || trv_mlir_accept(parser, "->");
        if (!continues && joined.count == 0) {
            return TRV_OK;
        }
        TRV_TRY(TRV_ARRAY_PUSH(parser->allocator, &joined, *attribute));
        if (!continues) {
            attribute->items = joined;
            return TRV_OK;
        }
    }
}

// What follows "#": an enumerator, dimension numbers, or something of no interest.
static trv_status parse_dialect_attribute(trv_mlir_parser *parser, trv_mlir_attribute *attribute) {
    trv_string name = trv_mlir_take_word(parser);
    if (trv_cursor_peek(&parser->cursor, 0) != '<') {
        return TRV_OK;
    }
    bool is_enumerator = trv_string_is(name, "stablehlo") || trv_string_is(name, "chlo");
    bool is_struct = trv_string_is(name, "stablehlo.gather") ||
                     trv_string_is(name, "stablehlo.scatter") ||
                     trv_string_is(name, "stablehlo.channel_handle") ||
                     trv_string_is(name, "stablehlo.dot") || trv_string_is(name, "stablehlo.conv");
    if (!is_enumerator && !is_struct) {
        return trv_mlir_skip_brackets(parser);
    }

    parser->cursor.at++;
    if (is_enumerator) {
        trv_mlir_take_word(parser);
        set_text(attribute, trv_mlir_take_word(parser));
    } else if (trv_mlir_peek(parser) == '[') {
        TRV_TRY(parse_lists(parser, attribute));
    } else {
        trv_mlir_accept_word(parser, "raw");
        return parse_struct(parser, ">", attribute);
    }
    return trv_mlir_expect(parser, ">");
}

// The hexadecimal form of a float holds its bits.
static trv_status parse_number(trv_mlir_parser *parser, bool is_typed,
                               trv_mlir_attribute *attribute) {
    trv_cursor *cursor = &parser->cursor;
    trv_cursor as_real = *cursor;
    uint64_t bits = 0;
    double real = 0;
    bool is_hexadecimal = trv_cursor_accept(cursor, "0x");

    attribute->kind = TRV_MLIR_INTEGER;
    if (is_hexadecimal) {
        for (; trv_hex_value(trv_cursor_peek(cursor, 0)) >= 0; cursor->at++) {
            bits = bits * 16 + (uint64_t)trv_hex_value(trv_cursor_peek(cursor, 0));
        }
        attribute->integer = (int64_t)bits;
    } else if (!trv_cursor_parse_f64(&as_real, &real)) {
        return trv_mlir_unexpected(parser, "a number");
    } else if (!trv_cursor_parse_i64(cursor, &attribute->integer) || cursor->at < as_real.at) {
        *cursor = as_real;
        attribute->kind = TRV_MLIR_REAL;
        attribute->real = real;
    }

    trv_string type = {0};
    if (is_typed && trv_mlir_accept(parser, ":")) {
        TRV_TRY(trv_mlir_parse_name(parser, &type));
    }
    if (is_hexadecimal && (trv_string_is(type, "f32") || trv_string_is(type, "f64"))) {
        attribute->kind = TRV_MLIR_REAL;
        attribute->real = trv_element_get_f64(type.data[1] == '3' ? TRV_F32 : TRV_F64, &bits, 0);
    }
    return TRV_OK;
}

// "array<i64: 1, 2>", after its first word.
static trv_status parse_array(trv_mlir_parser *parser, trv_mlir_attribute *attribute) {
    TRV_TRY(trv_mlir_expect(parser, "<"));
    trv_mlir_take_word(parser);
    trv_mlir_accept(parser, ":");
    return parse_items(parser, ">", attribute);
}

static trv_status parse_keyword(trv_mlir_parser *parser, trv_mlir_attribute *attribute) {
    trv_cursor start = parser->cursor;
    trv_string word = trv_mlir_take_word(parser);
    if (word.size == 0) {
        return trv_mlir_unexpected(parser, "an attribute");
    }
    if (trv_string_is(word, "dense")) {
        return trv_mlir_parse_dense(parser, attribute);
    }
    if (trv_string_is(word, "array")) {
        return parse_array(parser, attribute);
    }
    if (trv_string_is(word, "dense_resource") || trv_string_is(word, "opaque")) {
        return trv_cursor_fail(&start, "the constant is missing: it was elided, or is kept as a "
                                       "resource; print the module with its constants in place");
    }

    if (trv_string_is(word, "true") || trv_string_is(word, "false")) {
        attribute->kind = TRV_MLIR_INTEGER;
        attribute->integer = word.data[0] == 't';
    } else if (trv_cursor_peek(&parser->cursor, 0) == '<' ||
               trv_cursor_peek(&parser->cursor, 0) == '(') {
        return trv_mlir_skip_brackets(parser);
    } else {
        set_text(attribute, word);
    }
    return TRV_OK;
}

// The generic form of a function repeats its type.
static trv_status skip_function_type(trv_mlir_parser *parser) {
    trv_mlir_types types = {0};
    TRV_TRY(trv_mlir_parse_result_types(parser, &types));
    TRV_TRY(trv_mlir_expect(parser, "->"));
    return trv_mlir_parse_result_types(parser, &types);
}

static trv_status parse_any(trv_mlir_parser *parser, bool is_typed, trv_mlir_attribute *attribute) {
    int first = trv_mlir_peek(parser);
    switch (first) {
    case '[':
        return parse_lists(parser, attribute);
    case '{':
        parser->cursor.at++;
        return parse_struct(parser, "}", attribute);
    case '#':
    case '!':
        parser->cursor.at++;
        return parse_dialect_attribute(parser, attribute);
    case '<':
        return trv_mlir_skip_brackets(parser);
    case '(':
        return skip_function_type(parser);
    case '"':
        attribute->kind = TRV_MLIR_TEXT;
        return trv_mlir_parse_name(parser, &attribute->text);
    case '@':
        parser->cursor.at++;
        attribute->kind = TRV_MLIR_TEXT;
        TRV_TRY(trv_mlir_parse_name(parser, &attribute->text));
        return trv_map_put(&parser->module->mentioned, attribute->text, 0);
    default:
        return trv_is_digit(first) || first == '-' ? parse_number(parser, is_typed, attribute)
                                                   : parse_keyword(parser, attribute);
    }
}

trv_status trv_mlir_parse_attribute(trv_mlir_parser *parser, bool is_typed,
                                    trv_mlir_attribute *attribute) {
    attribute->kind = TRV_MLIR_OPAQUE;
    TRV_TRY(trv_mlir_descend(parser));
    TRV_TRY(parse_any(parser, is_typed, attribute));
    parser->depth--;
    return TRV_OK;
}

static const trv_mlir_attribute *find_one(const trv_mlir_attributes *attributes, trv_string name,
                                          bool searches_within) {
    for (size_t i = 0; i < attributes->count; i++) {
        const trv_mlir_attribute *attribute = &attributes->items[i];
        if (trv_string_equal(attribute->name, name)) {
            return attribute;
        }
        if (searches_within && attribute->kind == TRV_MLIR_DICTIONARY) {
            const trv_mlir_attribute *within = find_one(&attribute->items, name, false);
            if (within) {
                return within;
            }
        }
    }
    return NULL;
}

const trv_mlir_attribute *trv_mlir_find(const trv_mlir_attributes *attributes, const char *names) {
    for (;;) {
        trv_string name = {names, strcspn(names, "|")};
        const trv_mlir_attribute *found = find_one(attributes, name, true);
        if (found || names[name.size] == '\0') {
            return found;
        }
        names += name.size + 1;
    }
}

trv_string trv_mlir_find_text(const trv_mlir_attributes *attributes, const char *names) {
    const trv_mlir_attribute *found = trv_mlir_find(attributes, names);
    return found && found->kind == TRV_MLIR_TEXT ? found->text : trv_string_of("");
}
