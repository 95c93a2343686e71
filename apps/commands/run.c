// `trivet run`: runs a graph once, on inputs from files.

#include <stdio.h>

#include "command.h"
#include "device.h"
#include "files.h"
#include "graphs/model.h"
#include "graphs/trace.h"
#include "output.h"
#include "ranks.h"

static const char *output_folder;
static const char *trace_path;

static const option run_options[] = {
    {'o', "output", "DIR", "Write the outputs there, as 0.npy, 1.npy, ...", .text = &output_folder,
     .is_local = true},
    {0, "trace", "FILE", "Write the kernels' times as a Perfetto trace", .text = &trace_path,
     .is_local = true},
    {0},
};

static const char *output_path(size_t index) {
    return output_folder ? format_text("%s/%zu.npy", output_folder, index) : NULL;
}

static void list_outputs(const graph_model *graph) {
    if (wants_json()) {
        put_open(NULL, '{');
        put_open("outputs", '[');
    }
    for (size_t i = 0; i < graph->output_count; i++) {
        trv_type_text type = trv_type_describe(trv_tensor_type(graph->outputs[i]));
        if (wants_json()) {
            put_open(NULL, '{');
            put_text("name", graph->output_ports[i].name);
            put_text("type", type.text);
            put_text("path", output_path(i));
            put_close('}');
        } else {
            printf("%s  %s  %s\n", output_folder ? output_path(i) : format_text("%zu", i),
                   type.text, graph->output_ports[i].name);
        }
    }
    if (wants_json()) {
        put_close(']');
        put_close('}');
    }
}

static trv_status run_traced(graph_model *graph) {
    trace events;
    trv_run_options options;
    trv_run_options_init(&options);
    start_trace(&events, &options);
    return save_trace(&events, trace_path, run_graph(graph, &options));
}

static trv_status save_output(trv_tensor *output, const char *path) {
    trv_tensor *host = NULL;
    TRY(trv_tensor_to_host(output, &host));
    trv_status status = trv_npy_save(host, path);
    trv_tensor_release(host);
    return status;
}

static trv_status run_loaded(graph_model *graph) {
    TRY(compile_graph(graph, REQUIRE_INPUTS));
    TRY(output_folder ? make_folders(output_folder) : TRV_OK);
    TRY(trace_path ? run_traced(graph) : run_graph(graph, NULL));

    for (size_t i = 0; output_folder && i < graph->output_count; i++) {
        TRY(save_output(graph->outputs[i], output_path(i)));
    }
    list_outputs(graph);
    return TRV_OK;
}

static trv_status run(text_list operands) {
    if (output_folder && !output_folder[0]) {
        usage_error("-o needs the name of a folder");
    }
    output_folder = output_for_rank(output_folder);
    trace_path = output_for_rank(trace_path);

    graph_model graph;
    trv_status status = load_graph(operands.items[0], &graph);
    if (!status) {
        status = run_loaded(&graph);
    }
    close_graph(&graph);
    return status;
}

const command run_command = {
    .name = "run",
    .operands = "MODEL",
    .summary = "Run a graph: ONNX, StableHLO from JAX, or module JSON",
    .example = "model.onnx -i pixels.npy -o results",
    .least_operands = 1,
    .most_operands = 1,
    .options = {graph_options, split_options, run_options, runtime_options, device_options,
                output_options},
    .runs_on_ranks = true,
    .run = run,
};
