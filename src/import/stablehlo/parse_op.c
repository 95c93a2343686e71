// The structure of MLIR text: ops in the generic form, their values and their regions.
//
//     %a, %b:2 = "dialect.op"(%x, %y#1) <{properties}> ({region}, ...) {attributes} : type
#include "base/limits.h"
#include "import/stablehlo/parser.h"

trv_status trv_mlir_parse_value_name(trv_mlir_parser *parser, trv_string *out_name) {
    if (!trv_mlir_accept(parser, "%")) {
        return trv_mlir_unexpected(parser, "a value");
    }
    size_t start = parser->cursor.at;
    do {
        trv_mlir_take_word(parser);
    } while (trv_cursor_accept(&parser->cursor, "-"));
    *out_name = trv_string_slice(parser->cursor.input, start, parser->cursor.at);
    return out_name->size > 0 ? TRV_OK : trv_mlir_unexpected(parser, "the name of a value");
}

static trv_status define(trv_mlir_parser *parser, const trv_mlir_block *block, trv_string name,
                         size_t count) {
    trv_mlir_definition *definition = NULL;
    TRV_TRY(TRV_NEW(parser->allocator, definition, 1));
    *definition = (trv_mlir_definition){parser->value_count, count, block};
    parser->value_count += count;
    return trv_map_put(&parser->definitions, name, (uintptr_t)definition);
}

trv_status trv_mlir_parse_operand(trv_mlir_parser *parser, trv_mlir_op *op) {
    trv_mlir_peek(parser);
    trv_cursor start = parser->cursor;
    trv_string name;
    int64_t index = 0;
    TRV_TRY(trv_mlir_parse_value_name(parser, &name));
    if (trv_cursor_accept(&parser->cursor, "#")) {
        TRV_TRY(trv_mlir_parse_integer(parser, &index));
    }

    uintptr_t found = 0;
    trv_map_get(&parser->definitions, name, &found);
    const trv_mlir_definition *definition = (const trv_mlir_definition *)found;
    if (!definition || definition->block->is_closed) {
        return trv_cursor_fail(&start, "%%%.*s is not defined here", TRV_SHOW(name));
    }
    if ((uint64_t)index >= definition->count) {
        return trv_cursor_fail(&start, "%%%.*s has no result #%lld", TRV_SHOW(name),
                               (long long)index);
    }
    return TRV_ARRAY_PUSH(parser->allocator, &op->operands, definition->first + (size_t)index);
}

trv_status trv_mlir_parse_arguments(trv_mlir_parser *parser, trv_mlir_arguments *arguments) {
    trv_status status = trv_mlir_expect(parser, "(");
    for (size_t i = 0; trv_mlir_next_item(parser, ")", i, &status); i++) {
        trv_mlir_argument argument = {.location = trv_string_of("")};
        trv_mlir_attributes attributes = {0};
        TRV_TRY(trv_mlir_parse_value_name(parser, &argument.name));
        TRV_TRY(trv_mlir_expect(parser, ":"));
        TRV_TRY(trv_mlir_parse_type(parser, &argument.type));
        TRV_TRY(trv_mlir_parse_dictionary(parser, &attributes));
        argument.location = trv_mlir_find_text(&attributes, "jax.arg_info|jax.global_constant");
        TRV_TRY(trv_mlir_skip_location(parser, &argument.location));
        TRV_TRY(TRV_ARRAY_PUSH(parser->allocator, arguments, argument));
    }
    return status;
}

trv_status trv_mlir_add_region(trv_mlir_parser *parser, trv_mlir_op *op,
                               const trv_mlir_arguments *arguments, trv_mlir_block **out_block) {
    trv_mlir_block *block = NULL;
    TRV_TRY(TRV_NEW(parser->allocator, block, 1));
    block->first_argument = parser->value_count;
    for (size_t i = 0; i < arguments->count; i++) {
        const trv_mlir_argument *argument = &arguments->items[i];
        TRV_TRY(define(parser, block, argument->name, 1));
        TRV_TRY(TRV_ARRAY_PUSH(parser->allocator, &block->argument_types, argument->type));
        TRV_TRY(TRV_ARRAY_PUSH(parser->allocator, &block->argument_names, argument->location));
    }
    *out_block = block;
    return TRV_ARRAY_PUSH(parser->allocator, &op->regions, block);
}

static trv_status parse_op(trv_mlir_parser *parser, trv_mlir_block *block);

trv_status trv_mlir_parse_region(trv_mlir_parser *parser, trv_mlir_op *op,
                                 trv_mlir_arguments arguments) {
    TRV_TRY(trv_mlir_expect(parser, "{"));
    TRV_TRY(trv_mlir_descend(parser));
    if (trv_mlir_accept(parser, "^")) {
        trv_mlir_take_word(parser);
        if (trv_mlir_peek(parser) == '(') {
            TRV_TRY(trv_mlir_parse_arguments(parser, &arguments));
        }
        TRV_TRY(trv_mlir_expect(parser, ":"));
    }

    trv_mlir_block *block = NULL;
    TRV_TRY(trv_mlir_add_region(parser, op, &arguments, &block));
    while (!trv_mlir_accept(parser, "}")) {
        TRV_TRY(parse_op(parser, block));
    }
    block->is_closed = true;
    parser->depth--;
    return TRV_OK;
}

static trv_status parse_generic(trv_mlir_parser *parser, trv_mlir_op *op) {
    trv_status status = trv_mlir_expect(parser, "(");
    for (size_t i = 0; trv_mlir_next_item(parser, ")", i, &status); i++) {
        TRV_TRY(trv_mlir_parse_operand(parser, op));
    }
    TRV_TRY(status);

    if (trv_mlir_accept(parser, "<")) {
        TRV_TRY(trv_mlir_parse_dictionary(parser, &op->attributes));
        TRV_TRY(trv_mlir_expect(parser, ">"));
    }
    if (trv_mlir_accept(parser, "(")) {
        for (size_t i = 0; trv_mlir_next_item(parser, ")", i, &status); i++) {
            TRV_TRY(trv_mlir_parse_region(parser, op, (trv_mlir_arguments){0}));
        }
        TRV_TRY(status);
    }
    TRV_TRY(trv_mlir_parse_dictionary(parser, &op->attributes));

    TRV_TRY(trv_mlir_expect(parser, ":"));
    TRV_TRY(trv_mlir_parse_result_types(parser, &op->operand_types));
    TRV_TRY(trv_mlir_expect(parser, "->"));
    return trv_mlir_parse_result_types(parser, &op->result_types);
}

trv_status trv_mlir_resolve(trv_mlir_parser *parser, trv_mlir_op *op) {
    const char *what = "op";
    if (trv_string_is(op->name, "stablehlo.custom_call")) {
        trv_writer name = {parser->allocator};
        trv_write_byte(&name, '@');
        trv_write_string(&name, trv_mlir_find_text(&op->attributes, "call_target_name|$0"));
        TRV_TRY(trv_writer_status(&name));
        op->name = trv_writer_string(&name);
        what = "custom call";
    }

    uintptr_t found = 0;
    if (!trv_map_get(parser->translations, op->name, &found)) {
        return trv_import_note_unsupported(parser->import, what, op->name);
    }
    op->translation = (const struct trv_translation *)found;
    return TRV_OK;
}

typedef struct result_name {
    trv_string name;
    int64_t count;
} result_name;

typedef TRV_ARRAY(result_name) result_names;

// "%a, %b:2 =", if it comes next. No op can have more results than the text has bytes.
static trv_status parse_result_names(trv_mlir_parser *parser, result_names *names,
                                     size_t *out_count) {
    if (trv_mlir_peek(parser) != '%') {
        return TRV_OK;
    }
    trv_status status = TRV_OK;
    for (size_t i = 0; trv_mlir_next_item(parser, "=", i, &status); i++) {
        result_name result = {.count = 1};
        TRV_TRY(trv_mlir_parse_value_name(parser, &result.name));
        if (trv_mlir_accept(parser, ":")) {
            TRV_TRY(trv_mlir_parse_integer(parser, &result.count));
        }
        if (result.count < 1 || (size_t)result.count > parser->cursor.input.size) {
            return trv_cursor_fail(&parser->cursor, "a name cannot stand for %lld results",
                                   (long long)result.count);
        }
        *out_count += (size_t)result.count;
        TRV_TRY(TRV_ARRAY_PUSH(parser->allocator, names, result));
    }
    return status;
}

// The pretty forms may leave out the dialects `builtin` and `func`.
static trv_status parse_op_name(trv_mlir_parser *parser, trv_mlir_op *op) {
    int first = trv_mlir_peek(parser);
    op->offset = parser->cursor.at;
    op->line = parser->line;
    if (first != '"' && !trv_is_letter(first)) {
        return trv_mlir_unexpected(parser, "an op");
    }
    TRV_TRY(trv_mlir_parse_name(parser, &op->name));

    if (trv_string_is(op->name, "module")) {
        op->name = trv_string_of("builtin.module");
    } else if (trv_string_is(op->name, "return") || trv_string_is(op->name, "stablehlo.return") ||
               trv_string_is(op->name, "sdy.return")) {
        op->name = trv_string_of("func.return");
    } else if (trv_string_is(op->name, "call")) {
        op->name = trv_string_of("func.call");
    } else if (!memchr(op->name.data, '.', op->name.size)) {
        parser->cursor.at = op->offset;
        return trv_mlir_unexpected(parser, "an op");
    }
    return TRV_OK;
}

static trv_status parse_form(trv_mlir_parser *parser, trv_mlir_op *op, size_t result_count) {
    bool is_generic = parser->cursor.input.data[op->offset] == '"';
    TRV_TRY(is_generic ? parse_generic(parser, op)
                       : trv_mlir_parse_pretty(parser, op, result_count));
    return trv_mlir_skip_location(parser, NULL);
}

// A function sees no value from outside, and numbers its own from 0.
static trv_status parse_function(trv_mlir_parser *parser, trv_mlir_op *op) {
    trv_map outer_definitions = parser->definitions;
    size_t outer_count = parser->value_count;
    parser->definitions = (trv_map){parser->allocator};
    parser->value_count = 0;

    TRV_TRY(parse_form(parser, op, 0));
    op->value_count = parser->value_count;
    parser->definitions = outer_definitions;
    parser->value_count = outer_count;
    return TRV_ARRAY_PUSH(parser->allocator, &parser->module->functions, op);
}

static int64_t device_count(const trv_mlir_op *module, const char *name) {
    const trv_mlir_attribute *count = trv_mlir_find(&module->attributes, name);
    return count && count->kind == TRV_MLIR_INTEGER && count->integer > 0 ? count->integer : 0;
}

static trv_status parse_module(trv_mlir_parser *parser, trv_mlir_op *op) {
    TRV_TRY(parse_form(parser, op, 0));
    int64_t replicas = parser->module->replica_count = device_count(op, "mhlo.num_replicas");
    int64_t partitions = parser->module->partition_count = device_count(op, "mhlo.num_partitions");

    TRV_REQUIRE(replicas <= TRV_LIMIT_RANKS && partitions <= TRV_LIMIT_RANKS, TRV_OUT_OF_RANGE,
                "the module is for more than %d devices", TRV_LIMIT_RANKS);
    return replicas > 1 && partitions > 1
               ? trv_import_note_unsupported(parser->import, "module",
                                             trv_string_of("with both replicas and partitions"))
               : TRV_OK;
}

static trv_status parse_op(trv_mlir_parser *parser, trv_mlir_block *block) {
    result_names names = {0};
    size_t result_count = 0;
    trv_mlir_op *op = NULL;
    TRV_TRY(TRV_NEW(parser->allocator, op, 1));
    TRV_TRY(parse_result_names(parser, &names, &result_count));
    TRV_TRY(parse_op_name(parser, op));

    if (trv_string_is(op->name, "func.func")) {
        return parse_function(parser, op);
    }
    if (trv_string_is(op->name, "builtin.module")) {
        return parse_module(parser, op);
    }
    TRV_TRY(parse_form(parser, op, result_count));
    TRV_TRY(trv_mlir_resolve(parser, op));
    if (op->translation && names.count > 0 && result_count != op->result_types.count) {
        return trv_cursor_fail(&(trv_cursor){parser->cursor.input, op->offset},
                               "%zu results have names, but %zu have types", result_count,
                               op->result_types.count);
    }

    op->first_result = parser->value_count;
    parser->value_count += names.count == 0 ? op->result_types.count : 0;
    for (size_t i = 0; i < names.count; i++) {
        TRV_TRY(define(parser, block, names.items[i].name, (size_t)names.items[i].count));
    }
    return TRV_ARRAY_PUSH(parser->allocator, &block->ops, op);
}

// Beside ops, the top level holds aliases, as in "#loc1 = loc(...)", and "{-# resources #-}".
trv_status trv_mlir_parse(trv_import *import, const trv_map *translations,
                          trv_mlir_module *out_module) {
    const trv_allocator *allocator = &import->arena.allocator;
    *out_module = (trv_mlir_module){.mentioned = {allocator}, .meshes = {allocator}};
    trv_mlir_parser parser = {
        .import = import,
        .allocator = allocator,
        .translations = translations,
        .module = out_module,
        .cursor = trv_cursor_of_text(import->bytes),
        .line = 1,
        .definitions = {allocator},
    };

    trv_mlir_block top = {0};
    for (int next = trv_mlir_peek(&parser); next >= 0; next = trv_mlir_peek(&parser)) {
        bool is_op = next != '#' && next != '!' && next != '{';
        TRV_TRY(is_op ? parse_op(&parser, &top) : trv_mlir_skip_line(&parser));
    }
    return TRV_OK;
}
