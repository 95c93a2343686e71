// Functions, regions and nodes in MLIR's generic form, which every version of StableHLO parses:
//
//     %3 = "stablehlo.reduce"(%0, %2) ({ ... }) {dimensions = array<i64: 1>} : (...) -> (...)
#include "base/arithmetic.h"
#include "export/export.h"
#include "export/stablehlo/spelling.h"
#include "export/stablehlo/writer.h"

typedef struct printing {
    trv_writer *out;
    trv_arena arena;
    size_t next_name;
} printing;

// A function or a region. Its values are numbered through the whole module.
typedef struct scope {
    printing *printer;
    const trv_function *function;
    size_t *names; // By value id.
    int depth;
} scope;

static trv_status write_node(const scope *self, const trv_node *node);

static trv_status open_scope(printing *printer, const trv_function *function, int depth,
                             scope *out_scope) {
    *out_scope = (scope){printer, function, NULL, depth};
    return TRV_NEW(&printer->arena.allocator, out_scope->names, function->value_count);
}

static void indent(const scope *self) {
    trv_write_format(self->printer->out, "%*s", 2 * self->depth, "");
}

static void define(const scope *self, const trv_value *value) {
    self->names[value->id] = self->printer->next_name++;
    trv_write_format(self->printer->out, "%%%zu", self->names[value->id]);
}

static void write_operands(const scope *self, trv_value *const *values, size_t count) {
    trv_write_text(self->printer->out, "(");
    for (size_t i = 0; i < count; i++) {
        trv_write_format(self->printer->out, "%s%%%zu", i > 0 ? ", " : "",
                         self->names[values[i]->id]);
    }
    trv_write_text(self->printer->out, ")");
}

static void write_signature(trv_writer *out, trv_value *const *inputs, size_t input_count,
                            const trv_value *outputs, size_t output_count) {
    trv_write_text(out, " : (");
    for (size_t i = 0; i < input_count; i++) {
        trv_write_text(out, i > 0 ? ", " : "");
        trv_spell_type(&inputs[i]->type, out);
    }

    trv_write_text(out, output_count == 1 ? ") -> " : ") -> (");
    for (size_t i = 0; i < output_count; i++) {
        trv_write_text(out, i > 0 ? ", " : "");
        trv_spell_type(&outputs[i].type, out);
    }
    trv_write_text(out, output_count == 1 ? "\n" : ")\n");
}

static void write_argument(const scope *self, size_t index) {
    trv_write_text(self->printer->out, index > 0 ? ", " : "");
    define(self, self->function->inputs[index]);
    trv_write_text(self->printer->out, ": ");
    trv_spell_type(&self->function->inputs[index]->type, self->printer->out);
}

static trv_status write_body(const scope *self, const char *terminator) {
    const trv_function *function = self->function;
    for (size_t i = 0; i < function->node_count; i++) {
        TRV_TRY(write_node(self, function->nodes[i]));
    }

    indent(self);
    trv_write_format(self->printer->out, "\"%s\"", terminator);
    write_operands(self, function->outputs, function->output_count);
    write_signature(self->printer->out, function->outputs, function->output_count, NULL, 0);
    return TRV_OK;
}

// A constant is repeated, since not every region may refer to what is outside it.
static void capture(const scope *inner, const trv_value *stand_in, const scope *outer,
                    const trv_value *value) {
    if (!trv_match_constant(value)) {
        inner->names[stand_in->id] = outer->names[value->id];
        return;
    }

    indent(inner);
    define(inner, stand_in);
    trv_write_text(inner->printer->out, " = \"stablehlo.constant\"()");
    trv_spell_attributes(value->node, inner->printer->out);
    write_signature(inner->printer->out, NULL, 0, value, 1);
}

// The builder has bounded the nesting of regions.
static trv_status write_region(const scope *outer, const trv_region_use *region) {
    trv_writer *out = outer->printer->out;
    scope inner;
    TRV_TRY(open_scope(outer->printer, region->function, outer->depth + 1, &inner));

    trv_write_text(out, "{\n");
    if (region->argument_count > 0) {
        indent(outer);
        trv_write_text(out, "^bb0(");
        for (size_t i = 0; i < region->argument_count; i++) {
            write_argument(&inner, i);
        }
        trv_write_text(out, "):\n");
    }
    for (size_t i = 0; i < region->capture_count; i++) {
        capture(&inner, region->function->inputs[region->argument_count + i], outer,
                region->captures[i]);
    }

    TRV_TRY(write_body(&inner, "stablehlo.return"));
    indent(outer);
    trv_write_text(out, "}");
    return TRV_OK;
}

static trv_status check_static(const trv_type *type) {
    TRV_REQUIRE(
        trv_type_is_static(type), TRV_UNSUPPORTED,
        "StableHLO is written for fixed shapes, and %s has symbols: specialize the function",
        TRV_SHOW_TYPE(type));
    return TRV_OK;
}

static trv_status write_node(const scope *self, const trv_node *node) {
    trv_writer *out = self->printer->out;
    const char *name = trv_spellings[node->op].name;
    TRV_REQUIRE(name, TRV_UNSUPPORTED, "StableHLO cannot express: %s", trv_ops[node->op].name);

    indent(self);
    for (size_t i = 0; i < node->output_count; i++) {
        TRV_TRY(check_static(&node->outputs[i].type));
        define(self, &node->outputs[i]);
        trv_write_text(out, i + 1 < node->output_count ? ", " : " = ");
    }
    trv_write_format(out, "\"%s\"", name);
    write_operands(self, node->inputs, node->input_count);

    for (size_t i = 0; i < node->region_count; i++) {
        trv_write_text(out, i > 0 ? ", " : " (");
        TRV_TRY(write_region(self, &node->regions[i]));
    }
    trv_write_text(out, node->region_count > 0 ? ")" : "");
    trv_spell_attributes(node, out);
    write_signature(out, node->inputs, node->input_count, node->outputs, node->output_count);
    return trv_writer_status(out);
}

// Ports carry their names where JAX puts them.
static void write_ports(const scope *self, const size_t *aliases) {
    const trv_function *function = self->function;
    trv_writer *out = self->printer->out;
    for (size_t i = 0; i < function->input_count; i++) {
        write_argument(self, i);
        if (aliases && aliases[i] != TRV_NO_ALIAS) {
            trv_write_format(out, " {tf.aliasing_output = %zu : i32}", aliases[i]);
        }
        if (function->input_ports[i].name[0]) {
            trv_write_text(out, " loc(");
            trv_spell_string(function->input_ports[i].name, out);
            trv_write_text(out, ")");
        }
    }

    trv_write_text(out, ") -> (");
    for (size_t i = 0; i < function->output_count; i++) {
        trv_write_text(out, i > 0 ? ", " : "");
        trv_spell_type(&function->output_ports[i].type, out);
        if (function->output_ports[i].name[0]) {
            trv_write_text(out, " {jax.result_info = ");
            trv_spell_string(function->output_ports[i].name, out);
            trv_write_text(out, "}");
        }
    }
}

static trv_status write_module(printing *printer, const trv_function *function,
                               const size_t *aliases) {
    scope main;
    TRV_TRY(open_scope(printer, function, 2, &main));

    trv_write_text(printer->out, "module @trivet {\n  func.func public @main(");
    write_ports(&main, aliases);
    trv_write_text(printer->out, ") {\n");
    TRV_TRY(write_body(&main, "func.return"));
    trv_write_text(printer->out, "  }\n}\n");
    return trv_writer_status(printer->out);
}

static trv_status legalize(const trv_function *function, void *context,
                           trv_function **out_function) {
    return trv_rewrite(function, trv_legalize_node, context, out_function);
}

static bool is_unspelled(const void *context, const trv_node *node) {
    (void)context;
    return !trv_spellings[node->op].name;
}

// What legalizing builds may itself need decomposing and legalizing, but only once more.
static trv_status lower(const trv_function *function, trv_function **out_function) {
    const trv_pass round[] = {{trv_decompose}, {legalize}};
    trv_function *lowered = NULL;
    TRV_TRY(trv_apply_passes(function, round, TRV_COUNT_OF(round), &lowered));

    size_t count = trv_function_any(lowered, is_unspelled, NULL) ? TRV_COUNT_OF(round) : 0;
    trv_status status = trv_apply_passes(lowered, round, count, out_function);
    trv_function_release(lowered);
    return status;
}

trv_status trv_stablehlo_write(const trv_function *function, const size_t *aliases,
                               trv_writer *writer) {
    for (size_t i = 0; i < function->input_count; i++) {
        TRV_TRY(check_static(&function->input_ports[i].type));
    }

    trv_function *lowered = NULL;
    TRV_TRY(lower(function, &lowered));

    printing printer = {writer};
    trv_arena_init(&printer.arena, &function->runtime->allocator);
    trv_status status = write_module(&printer, lowered, aliases);
    trv_arena_clear(&printer.arena);
    trv_function_release(lowered);
    return status;
}

trv_status trv_export_stablehlo(trv_export *export) {
    trv_module_entry entry = {"main", trv_module_find(export->module, NULL)};
    TRV_TRY(trv_stablehlo_check(
        &(trv_module){.runtime = export->module->runtime, .entries = {&entry, 1}}));
    return trv_stablehlo_write(entry.function, NULL, &export->text);
}
