// Making a function of each segment. One rewriter serves them all, with a new builder for each, so
// that the time for a segment does not depend on the size of the graph.
#include <stdio.h>

#include <trivet/elementwise.h>

#include "ir/rewriter.h"
#include "passes/partition/steps.h"

typedef TRV_ARRAY(const trv_value *) port_list;

typedef struct value_facts {
    const char *name;     // Of the graph's port that has it.
    bool is_exported;     // Another segment or the graph's caller needs it.
    trv_segment *last_in; // The segment for which the rewriter has it.
} value_facts;

typedef struct cutter {
    const trv_capabilities *capabilities;
    const trv_partition *partition;
    const trv_allocator *allocator;
    value_facts *facts; // By value id.
    trv_rewriter rewriter;

    trv_segment *segment;
    port_list inputs;
    port_list outputs;
} cutter;

typedef struct port_name {
    char text[24];
} port_name;

static const char *name_port(const cutter *self, const trv_value *value, port_name *storage) {
    const char *name = self->facts[value->id].name;
    snprintf(storage->text, sizeof storage->text, "v%zu", value->id);
    return name && name[0] ? name : storage->text;
}

static trv_dtype choose_port_dtype(const cutter *self, const trv_value *value) {
    return self->segment->is_device ? trv_port_dtype(self->capabilities, value->type.dtype)
                                    : value->type.dtype;
}

// Unlike trv_convert, this lets through a value that is not dense.
static trv_value *convert_if_needed(trv_builder *builder, trv_value *value, trv_dtype dtype) {
    return trv_value_type(value)->dtype == dtype ? value : trv_convert(builder, value, dtype);
}

static void add_input(cutter *self, const trv_value *value) {
    trv_builder *builder = self->rewriter.builder;
    trv_type type = value->type;
    type.dtype = choose_port_dtype(self, value);

    trv_value *input = trv_input(builder, name_port(self, value, &(port_name){0}), type);
    trv_rewriter_set(&self->rewriter, value, convert_if_needed(builder, input, value->type.dtype));
    trv_builder_check(builder, TRV_ARRAY_PUSH(self->allocator, &self->inputs, value));
}

static void add_output(cutter *self, const trv_value *value) {
    trv_builder *builder = self->rewriter.builder;
    trv_value *result = trv_rewriter_get(&self->rewriter, value);
    trv_output(builder, name_port(self, value, &(port_name){0}),
               convert_if_needed(builder, result, choose_port_dtype(self, value)));
    trv_builder_check(builder, TRV_ARRAY_PUSH(self->allocator, &self->outputs, value));
}

// Recurses along a chain of repeated nodes, which is short.
static void copy_node(cutter *self, const trv_node *node) {
    for (size_t i = 0; i < node->dependency_count; i++) {
        const trv_value *value = node->inputs[i];
        if (self->facts[value->id].last_in == self->segment) {
            continue;
        }

        if (trv_is_repeated(self->partition, value)) {
            copy_node(self, value->node);
        } else {
            add_input(self, value);
            self->facts[value->id].last_in = self->segment;
        }
    }

    trv_builder_label(self->rewriter.builder, node->label);
    if (!trv_builder_failed(self->rewriter.builder)) {
        trv_rewriter_copy(&self->rewriter, node);
    }
    for (size_t i = 0; i < node->output_count; i++) {
        self->facts[node->outputs[i].id].last_in = self->segment;
    }
}

static trv_status build_function(cutter *self, trv_function **out_function) {
    TRV_TRY(trv_builder_create(self->partition->graph->runtime, &self->rewriter.builder));
    trv_builder *builder = self->rewriter.builder;

    for (size_t i = 0; i < self->segment->node_count && !trv_builder_failed(builder); i++) {
        const trv_node *node = self->segment->nodes[i];
        copy_node(self, node);
        for (size_t k = 0; k < node->output_count && !trv_builder_failed(builder); k++) {
            if (self->facts[node->outputs[k].id].is_exported) {
                add_output(self, &node->outputs[k]);
            }
        }
    }

    trv_status status = trv_builder_finish(builder, out_function);
    trv_builder_release(builder);
    return status;
}

static trv_status cut_segment(cutter *self, trv_segment *segment, trv_arena *arena) {
    self->segment = segment;
    self->inputs.count = 0;
    self->outputs.count = 0;
    TRV_TRY(build_function(self, &segment->function));
    trv_status status = trv_function_keep(segment->function, arena);
    trv_function_release(segment->function);
    TRV_TRY(status);

    const trv_allocator *allocator = &arena->allocator;
    TRV_TRY(TRV_NEW_COPY(allocator, segment->inputs, self->inputs.items, self->inputs.count));
    return TRV_NEW_COPY(allocator, segment->outputs, self->outputs.items, self->outputs.count);
}

static void gather_facts(cutter *self) {
    const trv_function *graph = self->partition->graph;
    const size_t *segment_of = self->partition->segment_of;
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
                value->node && segment_of[value->node->index] != segment_of[i];
        }
    }
}

trv_status trv_cut_segments(const trv_split_target *target, trv_arena *arena, trv_arena *scratch,
                            trv_partition *partition) {
    const trv_function *graph = partition->graph;
    trv_map no_symbols = {&scratch->allocator};
    cutter self = {target->capabilities, partition, &scratch->allocator,
                   .rewriter = {.source = graph, .dims = &no_symbols}};
    TRV_TRY(TRV_NEW(self.allocator, self.facts, graph->value_count));
    TRV_TRY(TRV_NEW(self.allocator, self.rewriter.values, graph->value_count));

    gather_facts(&self);
    for (size_t i = 0; i < partition->segment_count; i++) {
        TRV_TRY(cut_segment(&self, &partition->segments[i], arena));
    }
    return TRV_OK;
}
