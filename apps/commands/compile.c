// `trivet compile`: writes a graph in another format.
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "device.h"
#include "graphs/model.h"

static const char *format;
static const char *output_path;
static text_list shapes;

static const option compile_options[] = {
    {0, "to", "FORMAT", "stablehlo, coreml, json or dot", .text = &format,
     .choices = "stablehlo|coreml|json|dot"},
    {'o', "output", "FILE", "Where to write it (default: standard output); a folder for coreml",
     .text = &output_path},
    {0, "shape", "DIMS", "The size of the next input that has symbols, as in 8x64",
     .list = &shapes},
    {0},
};

static trv_status write_module(const trv_module *module) {
    trv_compile_options options = chosen_compile_options();
    if (output_path) {
        return trv_module_save(module, format, output_path, &options);
    }

    trv_tensor *text = NULL;
    TRY(trv_module_export(module, format, &options, &text));
    fwrite(trv_tensor_data(text), 1, trv_tensor_size(text), stdout);
    trv_tensor_release(text);
    return TRV_OK;
}

static void parse_shape(const char *text, trv_type *type) {
    type->rank = 0;
    for (const char *at = text; isdigit((unsigned char)*at) && type->rank < TRV_MAX_RANK;) {
        char *end = NULL;
        type->dims[type->rank++] = strtoll(at, &end, 10);
        if (*end == '\0') {
            return;
        }
        at = end + (*end == 'x' || *end == ',');
    }
    usage_error("--shape expects dimensions as in 8x64, found '%s'", text);
}

static bool has_symbols(const trv_type *type) {
    for (int axis = 0; axis < type->rank; axis++) {
        if (trv_dim_is_symbol(type->dims[axis])) {
            return true;
        }
    }
    return false;
}

static trv_status choose_types(const graph_model *graph, trv_type *types) {
    size_t open_count = 0;
    for (size_t i = 0; i < graph->port_count; i++) {
        types[i] = graph->input_ports[i].type;
        if (has_symbols(&types[i]) && open_count++ < shapes.count) {
            parse_shape(shapes.items[open_count - 1], &types[i]);
        }
    }

    if (open_count != shapes.count) {
        return fail("%s takes %s, and needs a --shape for each input with symbols: expected %zu, "
                    "found %zu",
                    graph->path, describe_ports(graph->input_ports, graph->port_count), open_count,
                    shapes.count);
    }
    return TRV_OK;
}

// The main function alone, for the shapes that were given.
static trv_status write_specialized(const graph_model *graph) {
    trv_type *types = keep(allocate(graph->port_count + 1, sizeof *types));
    trv_function *function = NULL;
    TRY(choose_types(graph, types));
    TRY(trv_function_specialize(trv_module_find(graph->module, NULL), types, graph->port_count,
                                &function));

    trv_module *module = NULL;
    trv_status status = trv_module_from_function(function, &module);
    status = status ? status : write_module(module);
    trv_module_release(module);
    trv_function_release(function);
    return status;
}

static trv_status run(text_list operands) {
    if (!format) {
        usage_error("--to must say which format to write");
    }
    if (!output_path && strcmp(format, "coreml") == 0) {
        usage_error("--to coreml writes a folder, so it needs -o");
    }

    graph_model graph;
    trv_status status = load_graph(operands.items[0], &graph);
    if (!status) {
        status = narrow_graph(&graph);
    }
    if (!status) {
        bool is_fixed = shapes.count > 0 || strcmp(format, "stablehlo") == 0;
        status = is_fixed ? write_specialized(&graph) : write_module(graph.module);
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
    .options = {compile_options, graph_options, split_options, runtime_options},
    .run = run,
};
