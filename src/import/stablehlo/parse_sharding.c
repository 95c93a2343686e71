// Shardy's meshes, and the shardings of a manual computation. A sharding becomes a list that is
// named after its mesh, with a list of named axes for each dimension:
//
//     <@mesh, [{"a", "b"}, {}, {"c", ?}], replicated={"d"}>
#include "import/stablehlo/parser.h"

typedef trv_status item_parser(trv_mlir_parser *parser, trv_mlir_attribute *item);

static trv_status parse_list(trv_mlir_parser *parser, const char *open, const char *close,
                             item_parser *parse_item, trv_mlir_attribute *list) {
    list->kind = TRV_MLIR_LIST;
    trv_status status = trv_mlir_expect(parser, open);
    for (size_t i = 0; trv_mlir_next_item(parser, close, i, &status); i++) {
        trv_mlir_attribute item = {.items = {0}};
        TRV_TRY(parse_item(parser, &item));
        TRV_TRY(TRV_ARRAY_PUSH(parser->allocator, &list->items, item));
    }
    return status;
}

static trv_status parse_axis(trv_mlir_parser *parser, trv_mlir_attribute *axis) {
    axis->name = trv_string_of("?");
    return trv_mlir_accept(parser, "?") ? TRV_OK : trv_mlir_parse_name(parser, &axis->name);
}

static trv_status parse_sized_axis(trv_mlir_parser *parser, trv_mlir_attribute *axis) {
    axis->kind = TRV_MLIR_INTEGER;
    TRV_TRY(trv_mlir_parse_name(parser, &axis->name));
    TRV_TRY(trv_mlir_expect(parser, "="));
    return trv_mlir_parse_integer(parser, &axis->integer);
}

// A priority, as in "p1", may follow.
static trv_status parse_axes(trv_mlir_parser *parser, trv_mlir_attribute *axes) {
    TRV_TRY(parse_list(parser, "{", "}", parse_axis, axes));
    trv_mlir_take_word(parser);
    return TRV_OK;
}

static trv_status parse_sharding(trv_mlir_parser *parser, trv_mlir_attribute *sharding) {
    TRV_TRY(trv_mlir_expect(parser, "<"));
    TRV_TRY(trv_mlir_expect(parser, "@"));
    TRV_TRY(trv_mlir_parse_name(parser, &sharding->name));
    TRV_TRY(trv_mlir_expect(parser, ","));
    TRV_TRY(parse_list(parser, "[", "]", parse_axes, sharding));

    // Unreduced axes would leave a sum to be done, and fail here.
    if (trv_mlir_accept(parser, ",")) {
        TRV_TRY(trv_mlir_expect(parser, "replicated"));
        TRV_TRY(trv_mlir_expect(parser, "="));
        TRV_TRY(parse_axes(parser, &(trv_mlir_attribute){.items = {0}}));
    }
    return trv_mlir_expect(parser, ">");
}

// @name = <["a"=2, "b"=4]> {attributes}. One that lists its devices is left out of the module.
trv_status trv_mlir_parse_mesh(trv_mlir_parser *parser, trv_mlir_op *op, size_t result_count) {
    (void)op;
    (void)result_count;
    trv_mlir_attribute *mesh = NULL;
    TRV_TRY(TRV_NEW(parser->allocator, mesh, 1));
    TRV_TRY(trv_mlir_expect(parser, "@"));
    TRV_TRY(trv_mlir_parse_name(parser, &mesh->name));
    TRV_TRY(trv_mlir_expect(parser, "="));

    trv_mlir_parser inside = *parser;
    TRV_TRY(trv_mlir_expect(&inside, "<"));
    TRV_TRY(parse_list(&inside, "[", "]", parse_sized_axis, mesh));
    if (trv_mlir_accept(&inside, ">")) {
        TRV_TRY(trv_map_put(&parser->module->meshes, mesh->name, (uintptr_t)&mesh->items));
    }
    return trv_mlir_skip_line(parser);
}

static trv_status parse_named_list(trv_mlir_parser *parser, trv_mlir_op *op, const char *name,
                                   bool has_shardings) {
    trv_mlir_attribute list = {trv_string_of(name), .items = {0}};
    TRV_TRY(trv_mlir_expect(parser, name));
    TRV_TRY(trv_mlir_expect(parser, "="));
    TRV_TRY(has_shardings ? parse_list(parser, "[", "]", parse_sharding, &list)
                          : parse_list(parser, "{", "}", parse_axis, &list));
    return TRV_ARRAY_PUSH(parser->allocator, &op->attributes, list);
}

// (%x) in_shardings=[...] out_shardings=[...] manual_axes={...} (%shard: A) { ... } : (B) -> C
trv_status trv_mlir_parse_manual_computation(trv_mlir_parser *parser, trv_mlir_op *op,
                                             size_t result_count) {
    (void)result_count;
    op->is_pretty = true;
    trv_status status = trv_mlir_expect(parser, "(");
    for (size_t i = 0; trv_mlir_next_item(parser, ")", i, &status); i++) {
        TRV_TRY(trv_mlir_parse_operand(parser, op));
    }
    TRV_TRY(status);
    TRV_TRY(parse_named_list(parser, op, "in_shardings", true));
    TRV_TRY(parse_named_list(parser, op, "out_shardings", true));
    TRV_TRY(parse_named_list(parser, op, "manual_axes", false));

    trv_mlir_arguments arguments = {0};
    TRV_TRY(trv_mlir_parse_arguments(parser, &arguments));
    TRV_TRY(trv_mlir_parse_region(parser, op, arguments));
    TRV_TRY(trv_mlir_parse_dictionary(parser, &op->attributes));
    TRV_TRY(trv_mlir_expect(parser, ":"));
    TRV_TRY(trv_mlir_parse_result_types(parser, &op->operand_types));
    TRV_TRY(trv_mlir_expect(parser, "->"));
    return trv_mlir_parse_result_types(parser, &op->result_types);
}
