// `trivet inspect`: what a model is, and what it takes to run.
#include "command.h"
#include "device.h"
#include "graphs/model.h"
#include "hub/hub.h"
#include "language/model.h"
#include "output.h"
#include "tensor_file.h"

static bool show_graph;
static bool show_plan;

static const option inspect_options[] = {
    {0, "graph", NULL, "List the compiled graph", .flag = &show_graph},
    {0, "plan", NULL, "List the segments, kernels and memory of a graph's run", .flag = &show_plan},
    {0},
};

static trv_status run(text_list operands) {
    if (is_sparse_file(operands.items[0])) {
        return inspect_sparse_file(operands.items[0]);
    }
#ifndef TRV_WITHOUT_TEXT
    if (!is_graph_file(operands.items[0])) {
        note_ignored(graph_options, "a language model");
        note_ignored(split_options, "a language model");
        return inspect_language_model(operands.items[0], show_graph, show_plan);
    }
    note_ignored(model_options, "a graph");
#endif
    return inspect_graph(operands.items[0], show_graph, show_plan);
}

const command inspect_command = {
    .name = "inspect",
    .operands = "MODEL",
    .summary = "Describe a model, a graph or a sparse tensor",
    .example = "HuggingFaceTB/SmolLM2-135M-Instruct",
    .least_operands = 1,
    .most_operands = 1,
    .options = {inspect_options,
#ifndef TRV_WITHOUT_TEXT
                model_options, hub_options,
#endif
                graph_options, split_options, runtime_options, device_options, output_options},
    .run = run,
};
