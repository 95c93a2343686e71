// The pretty forms of ops. A few have a grammar of their own. The rest are a run of operands and
// attributes, and then their types:
//
//     stablehlo.pad %x, %fill, low = [1], high = [0], interior = [0] : (A, B) -> C
#include "base/arithmetic.h"
#include "import/stablehlo/parser.h"

static trv_status add_text(trv_mlir_parser *parser, trv_mlir_op *op, const char *name,
                           trv_string text) {
    trv_mlir_attribute attribute = {trv_string_of(name), TRV_MLIR_TEXT, .text = text};
    return TRV_ARRAY_PUSH(parser->allocator, &op->attributes, attribute);
}

static trv_status parse_trailing_attributes(trv_mlir_parser *parser, trv_mlir_op *op) {
    return trv_mlir_accept_word(parser, "attributes")
               ? trv_mlir_parse_dictionary(parser, &op->attributes)
               : TRV_OK;
}

// "(A, B) -> C", "A, B -> C", or a list that ends in the results' types.
static trv_status parse_signature(trv_mlir_parser *parser, trv_mlir_op *op, size_t result_count) {
    trv_mlir_types types = {0};
    TRV_TRY(trv_mlir_expect(parser, ":"));
    TRV_TRY(trv_mlir_parse_types(parser, &types));
    if (trv_mlir_accept(parser, "->")) {
        op->operand_types = types;
        return trv_mlir_parse_result_types(parser, &op->result_types);
    }
    for (size_t i = types.count - TRV_MIN(result_count, types.count); i < types.count; i++) {
        TRV_TRY(TRV_ARRAY_PUSH(parser->allocator, &op->result_types, types.items[i]));
    }
    return TRV_OK;
}

// "name = value", or a value that is named by its place.
static trv_status parse_inline_attribute(trv_mlir_parser *parser, trv_mlir_op *op,
                                         size_t *unnamed_count) {
    static const char *const places[] = {"$0", "$1", "$2"};
    trv_mlir_parser ahead = *parser;
    trv_mlir_attribute attribute = {trv_mlir_take_word(&ahead)};

    if (attribute.name.size > 0 && trv_mlir_accept(&ahead, "=")) {
        *parser = ahead;
    } else if (*unnamed_count < TRV_COUNT_OF(places)) {
        attribute.name = trv_string_of(places[(*unnamed_count)++]);
    } else {
        return trv_mlir_unexpected(parser, "':'");
    }
    TRV_TRY(trv_mlir_parse_attribute(parser, false, &attribute));
    return TRV_ARRAY_PUSH(parser->allocator, &op->attributes, attribute);
}

// A constant ends with its type, which is then the op's.
static trv_status finish_with_constant(trv_mlir_parser *parser, trv_mlir_op *op,
                                       size_t result_count) {
    trv_mlir_type type = {op->attributes.items[op->attributes.count - 1].type, 1};
    if (result_count > 0) {
        TRV_TRY(TRV_ARRAY_PUSH(parser->allocator, &op->result_types, type));
    }
    return trv_mlir_parse_dictionary(parser, &op->attributes);
}

static trv_status parse_plain(trv_mlir_parser *parser, trv_mlir_op *op, size_t result_count) {
    size_t unnamed_count = 0;
    for (int next = trv_mlir_peek(parser); next != ':'; next = trv_mlir_peek(parser)) {
        if (next == ',' || next == '(' || next == ')') {
            parser->cursor.at++;
        } else if (next == '%') {
            TRV_TRY(trv_mlir_parse_operand(parser, op));
        } else if (next == '{') {
            TRV_TRY(trv_mlir_parse_dictionary(parser, &op->attributes));
        } else {
            TRV_TRY(parse_inline_attribute(parser, op, &unnamed_count));
            const trv_mlir_attribute *last = &op->attributes.items[op->attributes.count - 1];
            if (last->kind == TRV_MLIR_DENSE && last->name.data[0] == '$') {
                return finish_with_constant(parser, op, result_count);
            }
        }
    }
    return parse_signature(parser, op, result_count);
}

static trv_status parse_return(trv_mlir_parser *parser, trv_mlir_op *op, size_t result_count) {
    return trv_mlir_peek(parser) == '%' ? parse_plain(parser, op, result_count) : TRV_OK;
}

// %x [start:limit:stride, start:limit]
static trv_status parse_slice(trv_mlir_parser *parser, trv_mlir_op *op, size_t result_count) {
    trv_mlir_attribute lists[] = {{trv_string_of("start_indices"), TRV_MLIR_LIST, .items = {0}},
                                  {trv_string_of("limit_indices"), TRV_MLIR_LIST, .items = {0}},
                                  {trv_string_of("strides"), TRV_MLIR_LIST, .items = {0}}};
    TRV_TRY(trv_mlir_parse_operand(parser, op));
    trv_status status = trv_mlir_expect(parser, "[");
    for (size_t axis = 0; trv_mlir_next_item(parser, "]", axis, &status); axis++) {
        for (size_t i = 0; i < 3; i++) {
            trv_mlir_attribute bound = {.kind = TRV_MLIR_INTEGER, .integer = 1};
            TRV_TRY(i == 1 ? trv_mlir_expect(parser, ":") : TRV_OK);
            if (i < 2 || trv_mlir_accept(parser, ":")) {
                TRV_TRY(trv_mlir_parse_integer(parser, &bound.integer));
            }
            TRV_TRY(TRV_ARRAY_PUSH(parser->allocator, &lists[i].items, bound));
        }
    }
    TRV_TRY(status);

    for (size_t i = 0; i < 3; i++) {
        TRV_TRY(TRV_ARRAY_PUSH(parser->allocator, &op->attributes, lists[i]));
    }
    return parse_plain(parser, op, result_count);
}

// Spells out the region that "applies NAME" stands for.
static trv_status add_applied_region(trv_mlir_parser *parser, trv_mlir_op *op, trv_string name) {
    if (op->operand_types.count != 2) {
        return trv_cursor_fail(&parser->cursor, "expected the types of 2 operands, found %zu",
                               op->operand_types.count);
    }
    trv_mlir_type scalar = op->operand_types.items[1];
    trv_string unnamed = trv_string_of("");
    trv_mlir_argument arguments[] = {{unnamed, scalar, unnamed}, {unnamed, scalar, unnamed}};
    trv_mlir_block *block = NULL;
    trv_mlir_op *body = NULL;
    TRV_TRY(trv_mlir_add_region(parser, op, &(trv_mlir_arguments){arguments, 2}, &block));
    TRV_TRY(TRV_NEW(parser->allocator, body, 2));

    body[0] =
        (trv_mlir_op){name, NULL, op->offset, op->line, .first_result = parser->value_count++};
    body[1] = (trv_mlir_op){trv_string_of("func.return"), NULL, op->offset, op->line};
    TRV_TRY(TRV_ARRAY_PUSH(parser->allocator, &body[0].result_types, scalar));
    TRV_TRY(TRV_ARRAY_PUSH(parser->allocator, &body[1].operands, body[0].first_result));
    for (size_t i = 0; i < 2; i++) {
        TRV_TRY(TRV_ARRAY_PUSH(parser->allocator, &body[0].operands, block->first_argument + i));
        TRV_TRY(TRV_ARRAY_PUSH(parser->allocator, &block->ops, &body[i]));
        TRV_TRY(trv_mlir_resolve(parser, &body[i]));
    }
    return TRV_OK;
}

// reducer(%a: A, %next_a: A) (%b: B, %next_b: B) { ... }, whose region takes a, b, next_a, next_b.
static trv_status parse_reducer(trv_mlir_parser *parser, trv_mlir_op *op) {
    trv_mlir_arguments pairs = {0};
    TRV_TRY(trv_mlir_expect(parser, "reducer"));
    while (trv_mlir_peek(parser) == '(') {
        TRV_TRY(trv_mlir_parse_arguments(parser, &pairs));
    }

    trv_mlir_arguments arguments = {0};
    for (size_t half = 0; half < 2; half++) {
        for (size_t i = half; i < pairs.count; i += 2) {
            TRV_TRY(TRV_ARRAY_PUSH(parser->allocator, &arguments, pairs.items[i]));
        }
    }
    return trv_mlir_parse_region(parser, op, arguments);
}

// (%x init: %a), (%y init: %b) [applies NAME] across dimensions = [0] : type [reducer...]
static trv_status parse_reduce(trv_mlir_parser *parser, trv_mlir_op *op, size_t result_count) {
    trv_mlir_op initial = {0};
    do {
        TRV_TRY(trv_mlir_expect(parser, "("));
        TRV_TRY(trv_mlir_parse_operand(parser, op));
        TRV_TRY(trv_mlir_expect(parser, "init"));
        TRV_TRY(trv_mlir_expect(parser, ":"));
        TRV_TRY(trv_mlir_parse_operand(parser, &initial));
        TRV_TRY(trv_mlir_expect(parser, ")"));
    } while (trv_mlir_accept(parser, ","));
    for (size_t i = 0; i < initial.operands.count; i++) {
        TRV_TRY(TRV_ARRAY_PUSH(parser->allocator, &op->operands, initial.operands.items[i]));
    }

    trv_string applied = {0};
    if (trv_mlir_accept_word(parser, "applies")) {
        TRV_TRY(trv_mlir_parse_name(parser, &applied));
    }
    TRV_TRY(trv_mlir_expect(parser, "across"));
    TRV_TRY(parse_plain(parser, op, result_count));
    return applied.data ? add_applied_region(parser, op, applied) : parse_reducer(parser, op);
}

// (%i = %first, ...) : types cond { ... } do { ... }
static trv_status parse_while(trv_mlir_parser *parser, trv_mlir_op *op, size_t result_count) {
    (void)result_count;
    trv_mlir_arguments arguments = {0};
    trv_status status = trv_mlir_expect(parser, "(");
    for (size_t i = 0; trv_mlir_next_item(parser, ")", i, &status); i++) {
        trv_mlir_argument argument = {.location = trv_string_of("")};
        TRV_TRY(trv_mlir_parse_value_name(parser, &argument.name));
        TRV_TRY(trv_mlir_expect(parser, "="));
        TRV_TRY(trv_mlir_parse_operand(parser, op));
        TRV_TRY(TRV_ARRAY_PUSH(parser->allocator, &arguments, argument));
    }
    TRV_TRY(status);

    TRV_TRY(arguments.count > 0 ? parse_signature(parser, op, arguments.count) : TRV_OK);
    if (op->result_types.count != arguments.count) {
        return trv_cursor_fail(&parser->cursor, "expected %zu types, found %zu", arguments.count,
                               op->result_types.count);
    }
    for (size_t i = 0; i < arguments.count; i++) {
        arguments.items[i].type = op->result_types.items[i];
    }

    TRV_TRY(parse_trailing_attributes(parser, op));
    TRV_TRY(trv_mlir_expect(parser, "cond"));
    TRV_TRY(trv_mlir_parse_region(parser, op, arguments));
    TRV_TRY(trv_mlir_expect(parser, "do"));
    return trv_mlir_parse_region(parser, op, arguments);
}

// (A {attributes}, B), which the generic form keeps in "res_attrs".
static trv_status parse_function_results(trv_mlir_parser *parser, trv_mlir_op *op) {
    trv_mlir_type type;
    if (!trv_mlir_accept(parser, "(")) {
        return trv_mlir_parse_type(parser, &type);
    }
    trv_mlir_attribute list = {trv_string_of("res_attrs"), TRV_MLIR_LIST, .items = {0}};
    trv_status status = TRV_OK;
    for (size_t i = 0; trv_mlir_next_item(parser, ")", i, &status); i++) {
        trv_mlir_attribute result = {.kind = TRV_MLIR_DICTIONARY, .items = {0}};
        TRV_TRY(trv_mlir_parse_type(parser, &type));
        TRV_TRY(trv_mlir_parse_dictionary(parser, &result.items));
        TRV_TRY(TRV_ARRAY_PUSH(parser->allocator, &list.items, result));
    }
    TRV_TRY(status);
    return TRV_ARRAY_PUSH(parser->allocator, &op->attributes, list);
}

// private @name(%x: A) -> B attributes {...} { ... }
static trv_status parse_function(trv_mlir_parser *parser, trv_mlir_op *op, size_t result_count) {
    (void)result_count;
    trv_string name;
    trv_mlir_arguments arguments = {0};
    TRV_TRY(add_text(parser, op, "sym_visibility", trv_mlir_take_word(parser)));
    TRV_TRY(trv_mlir_expect(parser, "@"));
    TRV_TRY(trv_mlir_parse_name(parser, &name));
    TRV_TRY(add_text(parser, op, "sym_name", name));

    TRV_TRY(trv_mlir_parse_arguments(parser, &arguments));
    if (trv_mlir_accept(parser, "->")) {
        TRV_TRY(parse_function_results(parser, op));
    }
    TRV_TRY(parse_trailing_attributes(parser, op));
    return trv_mlir_parse_region(parser, op, arguments);
}

// @name attributes {...} { ... }
static trv_status parse_module(trv_mlir_parser *parser, trv_mlir_op *op, size_t result_count) {
    (void)result_count;
    trv_string name;
    if (trv_mlir_accept(parser, "@")) {
        TRV_TRY(trv_mlir_parse_name(parser, &name));
    }
    TRV_TRY(parse_trailing_attributes(parser, op));
    return trv_mlir_parse_region(parser, op, (trv_mlir_arguments){0});
}

static const struct {
    const char *name;
    trv_status (*parse)(trv_mlir_parser *parser, trv_mlir_op *op, size_t result_count);
} forms[] = {
    {"builtin.module", parse_module},
    {"func.func", parse_function},
    {"func.return", parse_return},
    {"stablehlo.custom_call", parse_plain},
    {"stablehlo.reduce", parse_reduce},
    {"stablehlo.slice", parse_slice},
    {"stablehlo.while", parse_while},
    {"sdy.mesh", trv_mlir_parse_mesh},
    {"sdy.manual_computation", trv_mlir_parse_manual_computation},
};

trv_status trv_mlir_parse_pretty(trv_mlir_parser *parser, trv_mlir_op *op, size_t result_count) {
    for (size_t i = 0; i < TRV_COUNT_OF(forms); i++) {
        if (trv_string_is(op->name, forms[i].name)) {
            return forms[i].parse(parser, op, result_count);
        }
    }

    // The grammar of an unknown op is unknown too, but printers start a line for the next one.
    uintptr_t ignored = 0;
    if (!trv_map_get(parser->translations, op->name, &ignored)) {
        return trv_mlir_skip_line(parser);
    }
    return parse_plain(parser, op, result_count);
}
