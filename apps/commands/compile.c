// `trivet compile`: writes a graph in another format.
#include <stdio.h>

#include "command.h"
#include "device.h"
#include "graph_model.h"

static const char *format;
static const char *output_path;

static const option compile_options[] = {
    {0, "to", "FORMAT", "The format to write", .text = &format, .choices = "json|dot"},
    {'o', "output", "FILE", "Where to write it (default: standard output)", .text = &output_path},
    {0},
};

static trv_status write_module(const trv_module *module) {
    if (output_path) {
        return trv_module_save(module, format, output_path);
    }

    trv_tensor *text = NULL;
    TRY(trv_module_export(module, format, &text));
    fwrite(trv_tensor_data(text), 1, trv_tensor_size(text), stdout);
    trv_tensor_release(text);
    return TRV_OK;
}

static trv_status run(text_list operands) {
    if (!format) {
        usage_error("--to must say which format to write");
    }

    graph_model graph;
    trv_status status = load_graph(operands.items[0], &graph);
    if (!status) {
        status = write_module(graph.module);
    }
    close_graph(&graph);
    return status;
}

const command compile_command = {
    .name = "compile",
    .operands = "MODEL",
    .summary = "Write a graph in another format",
    .example = "policy.mlir --to json -o policy.json",
    .least_operands = 1,
    .most_operands = 1,
    .options = {compile_options, runtime_options},
    .run = run,
};
