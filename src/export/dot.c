// Draws a function for Graphviz. A fused block is a box around its nodes.
#include "export/export.h"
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

static void draw_node(trv_writer *text, const trv_node *node, int indent) {
    trv_write_format(text, "%*snode%zu [label=\"%s", indent, "", node->index,
                     trv_ops[node->op].name);
    for (size_t i = 0; i < node->output_count; i++) {
        trv_write_format(text, "\\n%s", TRV_SHOW_TYPE(&node->outputs[i].type));
    }
    trv_write_text(text, "\", tooltip=\"");
    write_escaped(text, node->label);
    trv_write_text(text, "\"];\n");
}

static void draw_block(trv_writer *text, const trv_block *block) {
    trv_write_format(
        text,
        "  subgraph cluster%zu {\n    label=\"fused\";\n    style=\"rounded,filled\";\n"
        "    fillcolor=aliceblue;\n",
        block->nodes[0]->index);
    if (block->anchor) {
        draw_node(text, block->anchor, 4);
    }
    for (size_t i = 0; i < block->node_count; i++) {
        draw_node(text, block->nodes[i], 4);
    }
    trv_write_text(text, "  }\n");
}

static void draw_edge(trv_writer *text, const trv_value *from, const char *kind, size_t index) {
    trv_write_format(text, "  %s%zu -> %s%zu;\n", from->node ? "node" : "input",
                     from->node ? from->node->index : from->id, kind, index);
}

trv_status trv_export_dot(trv_export *export) {
    const trv_function *function = trv_module_find(export->module, NULL);
    trv_writer *text = &export->text;

    // What fuses depends on the sizes, so a function with symbols is drawn without blocks.
    trv_block **block_of = NULL;
    if (!trv_function_has_symbols(function)) {
        TRV_TRY(trv_find_blocks(function, true, &export->arena, &block_of));
    }

    trv_write_text(text, "digraph {\n  node [shape=box, fontname=Helvetica, fontsize=10];\n");
    for (size_t i = 0; i < function->input_count; i++) {
        draw_port(text, "input", function->inputs[i]->id, &function->input_ports[i]);
    }

    for (size_t i = 0; i < function->node_count; i++) {
        const trv_node *node = function->nodes[i];
        const trv_block *block = block_of ? block_of[i] : NULL;
        if (!block || (block->node_count == 1 && !block->anchor)) {
            draw_node(text, node, 2);
        } else if (block->nodes[0] == node) {
            draw_block(text, block);
        }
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
