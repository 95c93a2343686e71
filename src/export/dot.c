// Draws a function for Graphviz. A fused block is a box around its nodes. A function that a PJRT
// device would split has its nodes coloured by side instead, in a box for each segment.
#include "export/export.h"
#include "export/stablehlo/writer.h"
#include "passes/fusion.h"

static void write_escaped(trv_writer *text, const char *label) {
    for (; *label; label++) {
        trv_write_text(text, *label == '"' || *label == '\\' ? "\\" : "");
        trv_write_byte(text, *label);
    }
}

static void draw_port(trv_writer *text, const char *kind, size_t index, const trv_port *port) {
    trv_write_format(text, "  %s%zu [shape=ellipse, label=\"", kind, index);
    write_escaped(text, port->name[0] ? port->name : kind);
    trv_write_format(text, "\\n%s\"];\n", TRV_SHOW_TYPE(&port->type));
}

// `colour` and `note` may be NULL.
static void draw_node(trv_writer *text, const trv_node *node, int indent, const char *colour,
                      const char *note) {
    trv_write_format(text, "%*snode%zu [label=\"%s", indent, "", node->index,
                     trv_ops[node->op].name);
    for (size_t i = 0; i < node->output_count; i++) {
        trv_write_format(text, "\\n%s", TRV_SHOW_TYPE(&node->outputs[i].type));
    }
    trv_write_text(text, "\", tooltip=\"");
    write_escaped(text, node->label);
    if (note) {
        trv_write_text(text, node->label[0] ? ": " : "");
        write_escaped(text, note);
    }
    if (colour) {
        trv_write_format(text, "\", style=filled, fillcolor=\"%s", colour);
    }
    trv_write_text(text, "\"];\n");
}

static void draw_block(trv_writer *text, const trv_block *block) {
    trv_write_format(
        text,
        "  subgraph cluster%zu {\n    label=\"fused\";\n    style=\"rounded,filled\";\n"
        "    fillcolor=aliceblue;\n",
        block->nodes[0]->index);
    if (block->anchor) {
        draw_node(text, block->anchor, 4, NULL, NULL);
    }
    for (size_t i = 0; i < block->node_count; i++) {
        draw_node(text, block->nodes[i], 4, NULL, NULL);
    }
    trv_write_text(text, "  }\n");
}

static void draw_edge(trv_writer *text, const trv_value *from, const char *kind, size_t index) {
    trv_write_format(text, "  %s%zu -> %s%zu;\n", from->node ? "node" : "input",
                     from->node ? from->node->index : from->id, kind, index);
}

// What fuses depends on the sizes, so a function with symbols is drawn without blocks.
static trv_status draw_blocks(trv_export *export, const trv_function *function) {
    trv_block **block_of = NULL;
    if (!trv_function_has_symbols(function)) {
        TRV_TRY(trv_find_blocks(function, true, &export->arena, &block_of));
    }

    for (size_t i = 0; i < function->node_count; i++) {
        const trv_node *node = function->nodes[i];
        const trv_block *block = block_of ? block_of[i] : NULL;
        if (!block || (block->node_count == 1 && !block->anchor)) {
            draw_node(&export->text, node, 2, NULL, NULL);
        } else if (block->nodes[0] == node) {
            draw_block(&export->text, block);
        }
    }
    return TRV_OK;
}

static void draw_segments(trv_writer *text, const trv_partition *partition) {
    for (size_t i = 0; i < partition->graph->node_count; i++) {
        if (partition->segment_of[i] == TRV_REPEATED) {
            draw_node(text, partition->graph->nodes[i], 2, NULL, NULL);
        }
    }

    for (size_t i = 0; i < partition->segment_count; i++) {
        const trv_segment *segment = &partition->segments[i];
        trv_write_format(text, "  subgraph cluster%zu {\n    label=\"segment %zu: %s\";\n", i, i,
                         segment->is_device ? "device" : "host");
        for (size_t k = 0; k < segment->node_count; k++) {
            const trv_node *node = segment->nodes[k];
            draw_node(text, node, 4, segment->is_device ? "lightskyblue" : "moccasin",
                      partition->reasons[node->index]);
        }
        trv_write_text(text, "  }\n");
    }
}

// Leaves the partition without a graph if there is none to show.
static trv_status find_partition(trv_export *export, const trv_function *function,
                                 trv_partition *out_partition) {
    trv_split_target target = {&trv_stablehlo_capabilities, export->rules};
    bool is_split = trv_split_rules_name_ops(&target.rules) ||
                    (!trv_function_has_symbols(function) &&
                     !trv_device_takes_all(target.capabilities, function));
    *out_partition = (trv_partition){0};
    return is_split ? trv_partition_function(function, &target, &export->arena, out_partition)
                    : TRV_OK;
}

trv_status trv_export_dot(trv_export *export) {
    const trv_function *function = trv_module_find(export->module, NULL);
    trv_partition partition;
    TRV_TRY(find_partition(export, function, &partition));
    function = partition.graph ? partition.graph : function;

    trv_writer *text = &export->text;
    trv_write_text(text, "digraph {\n  node [shape=box, fontname=Helvetica, fontsize=10];\n");
    for (size_t i = 0; i < function->input_count; i++) {
        draw_port(text, "input", function->inputs[i]->id, &function->input_ports[i]);
    }

    if (partition.graph) {
        draw_segments(text, &partition);
    } else {
        TRV_TRY(draw_blocks(export, function));
    }

    for (size_t i = 0; i < function->node_count; i++) {
        for (size_t k = 0; k < function->nodes[i]->dependency_count; k++) {
            draw_edge(text, function->nodes[i]->inputs[k], "node", i);
        }
    }
    for (size_t i = 0; i < function->output_count; i++) {
        draw_port(text, "output", i, &function->output_ports[i]);
        draw_edge(text, function->outputs[i], "output", i);
    }
    trv_write_text(text, "}\n");
    return TRV_OK;
}
