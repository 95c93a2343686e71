#include "passes/cutter.h"
#include "base/number.h"

#include <trivet/elementwise.h>

typedef struct trv_value_facts {
    const char *name; // Of the graph's port that has it.
    bool is_exported; // Another part or the graph's caller needs it.
    size_t last_in;   // The part, counted from 1, for which the rewriter has it.
} value_facts;

static void gather_facts(trv_cutter *self, const trv_function *graph) {
    for (size_t i = graph->output_count; i-- > 0;) {
        self->facts[graph->outputs[i]->id] = (value_facts){graph->output_ports[i].name, true};
    }
    for (size_t i = 0; i < graph->input_count; i++) {
        self->facts[graph->inputs[i]->id].name = graph->input_ports[i].name;
    }

    for (size_t i = 0; i < graph->node_count; i++) {
        for (size_t k = 0; k < graph->nodes[i]->dependency_count; k++) {
            const trv_value *value = graph->nodes[i]->inputs[k];
            self->facts[value->id].is_exported |=
                value->node && self->part_of[value->node->index] != self->part_of[i];
        }
    }
}

trv_status trv_cutter_init(trv_cutter *cutter, const trv_function *graph, const size_t *part_of,
                           trv_arena *scratch) {
    *cutter = (trv_cutter){part_of, &scratch->allocator, .rewriter.source = graph};
    TRV_TRY(TRV_NEW(cutter->scratch, cutter->facts, graph->value_count));
    TRV_TRY(TRV_NEW(cutter->scratch, cutter->rewriter.values, graph->value_count));
    TRV_TRY(TRV_NEW(cutter->scratch, cutter->rewriter.dims, 1));
    gather_facts(cutter, graph);
    return TRV_OK;
}

trv_status trv_cutter_begin(trv_cutter *cutter, const trv_capabilities *device) {
    cutter->part_count++;
    cutter->device = device;
    cutter->inputs.count = 0;
    cutter->outputs.count = 0;

    TRV_TRY(trv_builder_create(cutter->rewriter.source->runtime, &cutter->rewriter.builder));
    *cutter->rewriter.dims = (trv_map){&cutter->rewriter.builder->scratch.allocator};
    return TRV_OK;
}

typedef struct port_name {
    char text[24];
} port_name;

static const char *name_port(const trv_cutter *self, const trv_value *value, port_name *storage) {
    const char *name = self->facts[value->id].name;
    trv_format(storage->text, sizeof storage->text, "v%zu", value->id);
    return name && name[0] ? name : storage->text;
}

static trv_dtype choose_port_dtype(const trv_cutter *self, const trv_value *value) {
    return self->device ? trv_port_dtype(self->device, value->type.dtype) : value->type.dtype;
}

// Unlike trv_convert, this lets through a value that is not dense.
static trv_value *convert_if_needed(trv_builder *builder, trv_value *value, trv_dtype dtype) {
    return trv_value_type(value)->dtype == dtype ? value : trv_convert(builder, value, dtype);
}

static void add_input(trv_cutter *self, const trv_value *value) {
    trv_builder *builder = self->rewriter.builder;
    trv_type type = trv_rewriter_type(&self->rewriter, value->type);
    type.dtype = choose_port_dtype(self, value);

    trv_value *input = trv_input(builder, name_port(self, value, &(port_name){0}), type);
    trv_rewriter_set(&self->rewriter, value, convert_if_needed(builder, input, value->type.dtype));
    trv_builder_check(builder, TRV_ARRAY_PUSH(self->scratch, &self->inputs, value));
    self->facts[value->id].last_in = self->part_count;
}

static void bring_in(trv_cutter *self, const trv_value *value) {
    if (self->facts[value->id].last_in == self->part_count) {
        return;
    }

    if (value->node && self->part_of[value->node->index] == TRV_REPEATED) {
        trv_cutter_copy(self, value->node);
    } else {
        add_input(self, value);
    }
}

void trv_cutter_copy(trv_cutter *cutter, const trv_node *node) {
    for (size_t i = 0; i < node->dependency_count; i++) {
        bring_in(cutter, node->inputs[i]);
    }

    trv_builder_label(cutter->rewriter.builder, node->label);
    if (!trv_builder_failed(cutter->rewriter.builder)) {
        trv_rewriter_copy(&cutter->rewriter, node);
    }
    for (size_t i = 0; i < node->output_count; i++) {
        cutter->facts[node->outputs[i].id].last_in = cutter->part_count;
    }
}

void trv_cutter_output(trv_cutter *cutter, const trv_value *value) {
    trv_builder *builder = cutter->rewriter.builder;
    bring_in(cutter, value);
    if (trv_builder_failed(builder)) {
        return;
    }

    trv_value *result = trv_rewriter_get(&cutter->rewriter, value);
    trv_output(builder, name_port(cutter, value, &(port_name){0}),
               convert_if_needed(builder, result, choose_port_dtype(cutter, value)));
    trv_builder_check(builder, TRV_ARRAY_PUSH(cutter->scratch, &cutter->outputs, value));
}

void trv_cutter_export(trv_cutter *cutter, const trv_node *node) {
    for (size_t i = 0; i < node->output_count; i++) {
        if (cutter->facts[node->outputs[i].id].is_exported) {
            trv_cutter_output(cutter, &node->outputs[i]);
        }
    }
}

trv_status trv_cutter_end(trv_cutter *cutter, trv_arena *arena, trv_cut *out_cut) {
    TRV_TRY(trv_builder_consume(cutter->rewriter.builder, &out_cut->function));
    TRV_TRY(trv_function_give(out_cut->function, arena));

    const trv_allocator *allocator = &arena->allocator;
    TRV_TRY(TRV_NEW_COPY(allocator, out_cut->inputs, cutter->inputs.items, cutter->inputs.count));
    return TRV_NEW_COPY(allocator, out_cut->outputs, cutter->outputs.items, cutter->outputs.count);
}
