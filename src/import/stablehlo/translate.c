// Walks the parsed functions, inlining calls, and hands each op to its translation.
#include "base/arithmetic.h"
#include "base/cursor.h"
#include "base/limits.h"
#include "import/stablehlo/translation.h"
#include "ir/ops/attributes.h"
#include "ir/shape.h"

// The tensors of one value of the text.
typedef struct trv_leaves {
    trv_value **items;
    size_t count;
} trv_leaves;

typedef struct trv_translator {
    trv_map translations;
    trv_map functions;
    trv_map sizes; // By a function's address, its ops and values once its calls are inlined.
    int depth;
    const trv_mlir_op *culprit; // The innermost op that was under way at the first error.
} trv_translator;

// Ends a block. The parser has put the meshes in the module.
static const trv_translation structure[] = {{"func.return"}, {"sdy.mesh"}, {NULL}};

static trv_leaves gather_operands(trv_site *site, const trv_mlir_op *op) {
    size_t count = 0;
    for (size_t i = 0; i < op->operands.count; i++) {
        count += site->values[op->operands.items[i]].count;
    }
    trv_leaves operands = {trv_import_spend(site->import, site->builder, count)
                               ? trv_builder_allocate(site->builder, count, sizeof(trv_value *))
                               : NULL};

    for (size_t i = 0; operands.items && i < op->operands.count; i++) {
        trv_leaves value = site->values[op->operands.items[i]];
        for (size_t k = 0; k < value.count; k++) {
            operands.items[operands.count++] = value.items[k];
        }
    }
    return operands;
}

static const trv_type *flatten_types(trv_builder *builder, const trv_mlir_types *types,
                                     size_t *out_count) {
    if (types->count == 1) {
        *out_count = types->items[0].leaf_count;
        return types->items[0].leaves;
    }
    TRV_ARRAY(trv_type) leaves = {0};
    for (size_t i = 0; i < types->count && !trv_builder_failed(builder); i++) {
        for (size_t k = 0; k < types->items[i].leaf_count; k++) {
            trv_builder_check(builder, TRV_ARRAY_PUSH(&builder->root->scratch.allocator, &leaves,
                                                      types->items[i].leaves[k]));
        }
    }
    *out_count = leaves.count;
    return leaves.items;
}

// Gives the values from number `first` on their tensors, which must have the declared types.
static void define(trv_site *site, size_t first, const trv_mlir_types *types, trv_leaves leaves,
                   const char *what) {
    size_t next = 0;
    for (size_t i = 0; i < types->count && !trv_builder_failed(site->builder); i++) {
        const trv_mlir_type *type = &types->items[i];
        if (type->leaf_count > leaves.count - next) {
            trv_builder_fail(site->builder, "%s %zu is missing", what, i);
            return;
        }
        site->values[first + i] = (trv_leaves){leaves.items + next, type->leaf_count};

        for (size_t k = 0; k < type->leaf_count; k++) {
            const trv_type *found = trv_value_type(leaves.items[next++]);
            trv_type dense = trv_type_with_dtype(found, found->dtype);
            if (!trv_types_agree(&dense, &type->leaves[k])) {
                trv_builder_fail(site->builder, "%s %zu is declared as %s, but is %s", what, i,
                                 TRV_SHOW_TYPE(&type->leaves[k]), TRV_SHOW_TYPE(found));
            }
        }
    }
    if (next < leaves.count) {
        trv_builder_fail(site->builder, "expected %zu %ss, found %zu", next, what, leaves.count);
    }
}

static void check_count(trv_site *site, int expected, size_t found, const char *what) {
    size_t least = (size_t)(expected < 0 ? TRV_AT_LEAST(expected) : expected);
    if (found < least || (expected >= 0 && found > least)) {
        trv_builder_fail(site->builder, "expected %s%zu %s%s, found %zu",
                         expected < 0 ? "at least " : "", least, what, least == 1 ? "" : "s",
                         found);
    }
}

void trv_site_apply(trv_site *site, const trv_translation *translation) {
    check_count(site, translation->inputs, site->input_count, "operand");
    check_count(site, translation->outputs, site->output_count, "result");
    check_count(site, translation->regions, site->op->regions.count, "region");
    if (translation->translate && !trv_builder_failed(site->builder)) {
        site->row = translation;
        translation->translate(site);
    }
}

static void label_with_line(trv_builder *builder, size_t line) {
    char label[32] = "line ";
    size_t end = strlen(label) + 1;
    for (size_t rest = line; rest >= 10; rest /= 10) {
        end++;
    }
    for (size_t rest = line; rest > 0; rest /= 10) {
        label[--end] = (char)('0' + rest % 10);
    }
    trv_builder_label(builder, label);
}

static void translate_op(trv_site site, const trv_mlir_op *op) {
    trv_leaves operands = gather_operands(&site, op);
    site.op = op;
    site.inputs = operands.items;
    site.input_count = operands.count;
    site.output_types = flatten_types(site.builder, &op->result_types, &site.output_count);
    site.outputs = trv_builder_allocate(site.builder, site.output_count, sizeof *site.outputs);

    size_t work = site.import->work;
    size_t node_count = site.builder->nodes.count;
    label_with_line(site.builder, op->line);
    trv_site_apply(&site, op->translation);
    define(&site, op->first_result, &op->result_types,
           (trv_leaves){site.outputs, site.output_count}, "result");

    // The nodes of an op that inlined others are paid for.
    bool is_leaf = work == site.import->work;
    trv_import_spend(site.import, site.builder,
                     1 + site.output_count +
                         (is_leaf ? site.builder->nodes.count - node_count : 0));
    if (trv_builder_failed(site.builder) && !site.translator->culprit) {
        site.translator->culprit = op;
    }
}

// Gives the tensors that the block returns.
static trv_leaves translate_block(trv_site *site, const trv_mlir_block *block) {
    for (size_t i = 0; i < block->ops.count && !trv_builder_failed(site->builder); i++) {
        const trv_mlir_op *op = block->ops.items[i];
        if (op->translation == &structure[0] && i + 1 == block->ops.count) {
            return gather_operands(site, op);
        }
        translate_op(*site, op);
    }
    trv_builder_fail(site->builder, "the body does not end with a return");
    return (trv_leaves){0};
}

static trv_leaves translate_body(trv_site site, trv_body body, trv_builder *builder,
                                 trv_leaves arguments) {
    site.builder = builder;
    if (site.translator->depth >= TRV_LIMIT_NESTING) {
        trv_builder_check(builder, trv_fail(TRV_OUT_OF_RANGE,
                                            "calls and regions are nested more than %d deep, or a "
                                            "function calls itself",
                                            TRV_LIMIT_NESTING));
    }
    if (body.function && trv_import_spend(site.import, site.builder, body.function->value_count)) {
        site.values =
            trv_builder_allocate(builder, body.function->value_count, sizeof *site.values);
    }
    if (trv_builder_failed(builder)) {
        return (trv_leaves){0};
    }

    const char *label = builder->label;
    site.translator->depth++;
    define(&site, body.block->first_argument, &body.block->argument_types, arguments, "argument");
    trv_leaves results = translate_block(&site, body.block);
    site.translator->depth--;
    builder->label = label;
    return results;
}

trv_body trv_site_body(trv_site *site, size_t region) {
    return (trv_body){site->op->regions.items[region]};
}

static trv_string callee_name(const trv_mlir_op *op, const char *names) {
    const trv_mlir_attribute *symbol = trv_mlir_find(&op->attributes, names);
    if (symbol && symbol->kind == TRV_MLIR_LIST && symbol->items.count == 1) {
        symbol = symbol->items.items;
    }
    return symbol && symbol->kind == TRV_MLIR_TEXT ? symbol->text : trv_string_of("");
}

trv_body trv_site_callee(trv_site *site, const char *names) {
    trv_string name = callee_name(site->op, names);
    uintptr_t found = 0;
    if (!trv_map_get(&site->translator->functions, name, &found)) {
        trv_builder_fail(site->builder, "there is no function @%.*s", TRV_SHOW(name));
        return (trv_body){NULL};
    }
    const trv_mlir_op *function = (const trv_mlir_op *)found;
    return (trv_body){function->regions.items[0], function};
}

void trv_site_inline(trv_site *site, trv_body body, trv_builder *builder, trv_value *const *inputs,
                     size_t input_count, trv_value **out_outputs, size_t output_count) {
    trv_leaves results =
        translate_body(*site, body, builder, (trv_leaves){(trv_value **)inputs, input_count});
    if (results.count != output_count) {
        trv_builder_fail(builder, "expected a body with %zu results, found %zu", output_count,
                         results.count);
    }
    for (size_t i = 0; out_outputs && i < output_count; i++) {
        out_outputs[i] = trv_builder_failed(builder) ? NULL : results.items[i];
    }
}

trv_builder *trv_site_region(trv_site *site, trv_body body, trv_value *const *like, size_t count) {
    trv_builder *region = trv_region(site->builder);
    if (!region) {
        return NULL;
    }
    const trv_type *declared =
        like ? NULL : flatten_types(region, &body.block->argument_types, &count);
    trv_value **arguments = trv_builder_allocate(region, count, sizeof *arguments);
    for (size_t i = 0; arguments && i < count; i++) {
        arguments[i] = trv_input(region, NULL, like ? *trv_value_type(like[i]) : declared[i]);
    }

    trv_leaves results = translate_body(*site, body, region, (trv_leaves){arguments, count});
    for (size_t i = 0; i < results.count; i++) {
        trv_output(region, NULL, results.items[i]);
    }
    return region;
}

const trv_translation *trv_site_find_translation(const trv_site *site, trv_string name) {
    uintptr_t found = 0;
    trv_map_get(&site->translator->translations, name, &found);
    return (const trv_translation *)found;
}

static trv_leaves add_inputs(trv_site *site, const trv_mlir_block *block, bool is_main) {
    trv_leaves inputs = {0};
    const trv_type *types = flatten_types(site->builder, &block->argument_types, &inputs.count);
    inputs.items = trv_builder_allocate(site->builder, inputs.count, sizeof *inputs.items);
    if (is_main && site->import->options.input_type_count > inputs.count) {
        trv_builder_fail(site->builder,
                         "expected at most %zu inputs, found %zu (JAX drops unused "
                         "arguments, unless jit has keep_unused=True)",
                         inputs.count, site->import->options.input_type_count);
    }

    bool are_named = inputs.count == block->argument_names.count;
    for (size_t i = 0; inputs.items && i < inputs.count; i++) {
        const char *name = are_named ? trv_import_copy_text(site->import, site->builder,
                                                            block->argument_names.items[i])
                                     : NULL;
        inputs.items[i] = trv_import_main_input(site->import, site->builder, name, types[i],
                                                is_main ? i : SIZE_MAX);
    }
    return inputs;
}

static void add_outputs(trv_site *site, const trv_mlir_op *function, trv_leaves outputs) {
    const trv_mlir_attribute *notes = trv_mlir_find(&function->attributes, "res_attrs");
    bool are_named = notes && notes->kind == TRV_MLIR_LIST && notes->items.count == outputs.count;

    for (size_t i = 0; i < outputs.count; i++) {
        const trv_mlir_attribute *note = are_named ? &notes->items.items[i] : NULL;
        const char *name =
            note && note->kind == TRV_MLIR_DICTIONARY
                ? trv_import_copy_text(site->import, site->builder,
                                       trv_mlir_find_text(&note->items, "jax.result_info"))
                : NULL;
        trv_output(site->builder, name, outputs.items[i]);
    }
}

// The builder's label gives way to the exact place.
static trv_status place_error(const trv_import *import, const trv_mlir_op *op, trv_status error) {
    if (trv_status_code(error) == TRV_OUT_OF_MEMORY) {
        return error;
    }
    const char *message = trv_status_message(error);
    if (trv_string_starts_with(trv_string_of(message), "line ") && strstr(message, ": ")) {
        message = strstr(message, ": ") + 2;
    }
    trv_status plain = trv_fail(trv_status_code(error), "%.*s: %s", TRV_SHOW(op->name), message);
    trv_status_release(error);
    return trv_cursor_annotate(&(trv_cursor){import->bytes, op->offset},
                               trv_import_blame_file(plain));
}

static trv_status measure_op(trv_translator *self, const trv_mlir_op *op, int depth, size_t *size);

static trv_status measure_function(trv_translator *self, uintptr_t function, int depth,
                                   size_t *size) {
    uintptr_t own = 0;
    if (!trv_map_get_integer(&self->sizes, function, &own)) {
        size_t measured = 0;
        TRV_TRY(trv_map_put_integer(&self->sizes, function, 0));
        TRV_TRY(measure_op(self, (const trv_mlir_op *)function, depth, &measured));
        TRV_TRY(trv_map_put_integer(&self->sizes, function, own = measured));
    }
    *size += own;
    return TRV_OK;
}

// Adds to `size` no more than translating the op will spend. Calls that are too deep or go round in
// a circle are left for the translation to refuse.
static trv_status measure_op(trv_translator *self, const trv_mlir_op *op, int depth, size_t *size) {
    *size += op->operands.count + op->value_count;
    for (size_t i = 0; i < op->regions.count && depth < TRV_LIMIT_NESTING; i++) {
        const trv_mlir_block *block = op->regions.items[i];
        for (size_t k = 0; k < block->ops.count; k++) {
            *size += k > 0;
            TRV_TRY(measure_op(self, block->ops.items[k], depth + 1, size));
        }
    }

    const char *names = trv_string_is(op->name, "func.call") ? "callee|$0" : "decomposition";
    uintptr_t callee = 0;
    if (trv_map_get(&self->functions, callee_name(op, names), &callee)) {
        TRV_TRY(measure_function(self, callee, depth, size));
    }
    return trv_import_check_size(*size);
}

static trv_status add_function(trv_site site, const trv_mlir_op *source, bool is_main,
                               trv_module *module) {
    trv_body body = {source->regions.items[0], source};
    TRV_TRY(measure_function(site.translator, (uintptr_t)source, 0, &(size_t){0}));
    TRV_TRY(trv_builder_create(site.import->runtime, &site.builder));
    const char *name = trv_import_copy_text(site.import, site.builder,
                                            trv_mlir_find_text(&source->attributes, "sym_name"));
    trv_leaves inputs = add_inputs(&site, body.block, is_main);

    trv_function *function = NULL;
    trv_status status = trv_builder_status(site.builder);
    if (!status) {
        add_outputs(&site, source, translate_body(site, body, site.builder, inputs));
        status = trv_builder_finish(site.builder, &function);
        const trv_mlir_op *culprit = site.translator->culprit ? site.translator->culprit : source;
        status = status ? place_error(site.import, culprit, status) : TRV_OK;
    }
    if (!status) {
        status = trv_module_add(module, name, function);
    }
    trv_function_release(function);
    trv_builder_release(site.builder);
    return status;
}

static trv_status list_translations(const trv_import *import, trv_map *map) {
    static const trv_translation *const tables[] = {
        structure,
        trv_elementwise_translations,
        trv_special_translations,
        trv_movement_translations,
        trv_linear_translations,
        trv_region_translations,
        trv_control_translations,
        trv_random_translations,
        trv_check_translations,
        trv_collective_translations,
    };
    for (size_t i = 0; i < TRV_COUNT_OF(tables); i++) {
        for (const trv_translation *row = tables[i]; row->name; row++) {
            TRV_TRY(trv_map_put(map, trv_string_of(row->name), (uintptr_t)row));
        }
    }
    for (size_t i = 0; i < import->options.custom_op_count; i++) {
        trv_writer name = {map->allocator};
        trv_write_format(&name, "@%s", import->options.custom_ops[i]->options.name);
        TRV_TRY(trv_writer_status(&name));
        TRV_TRY(
            trv_map_put(map, trv_writer_string(&name), (uintptr_t)&trv_custom_call_translation));
    }
    return TRV_OK;
}

static trv_status list_functions(const trv_import *import, const trv_mlir_module *parsed,
                                 trv_map *map) {
    for (size_t i = 0; i < parsed->functions.count; i++) {
        const trv_mlir_op *function = parsed->functions.items[i];
        trv_string name = trv_mlir_find_text(&function->attributes, "sym_name");
        trv_cursor place = {import->bytes, function->offset};
        uintptr_t ignored = 0;
        if (name.size == 0 || function->regions.count != 1) {
            return trv_cursor_fail(&place, "a function needs a name and a body");
        }
        if (trv_map_get(map, name, &ignored)) {
            return trv_cursor_fail(&place, "@%.*s is defined twice", TRV_SHOW(name));
        }
        TRV_TRY(trv_map_put(map, name, (uintptr_t)function));
    }
    return TRV_OK;
}

// Beside "main", the module gets the public functions that no other one uses.
static bool is_entry(const trv_mlir_module *parsed, const trv_mlir_op *function) {
    trv_string name = trv_mlir_find_text(&function->attributes, "sym_name");
    uintptr_t ignored = 0;
    return trv_string_is(name, "main") ||
           (!trv_map_get(&parsed->mentioned, name, &ignored) &&
            !trv_string_is(trv_mlir_find_text(&function->attributes, "sym_visibility"), "private"));
}

trv_status trv_import_stablehlo(trv_import *import, trv_module *module) {
    const trv_allocator *arena = &import->arena.allocator;
    trv_translator translator = {{arena}, {arena}, {arena}};
    trv_mlir_module parsed;
    TRV_TRY(list_translations(import, &translator.translations));
    TRV_TRY(trv_mlir_parse(import, &translator.translations, &parsed));
    TRV_TRY(trv_import_check_support(import));
    TRV_TRY(list_functions(import, &parsed, &translator.functions));

    uintptr_t main_function = 0;
    trv_map_get(&translator.functions, trv_string_of("main"), &main_function);
    for (size_t i = 0; i < parsed.functions.count; i++) {
        const trv_mlir_op *function = parsed.functions.items[i];
        if (is_entry(&parsed, function)) {
            main_function = main_function ? main_function : (uintptr_t)function;
            TRV_TRY(add_function((trv_site){import, &translator, &parsed}, function,
                                 main_function == (uintptr_t)function, module));
        }
    }
    TRV_REQUIRE(main_function, TRV_INVALID_DATA,
                "expected StableHLO with a public function, found none");
    return TRV_OK;
}
