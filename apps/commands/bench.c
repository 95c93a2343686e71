// `trivet bench`: the speed of a graph or of a language model.
#include "command.h"
#include "device.h"
#include "graphs/model.h"
#include "hub/hub.h"
#include "language/model.h"
#include "output.h"

static size_t repetitions = NOT_GIVEN;
static bool profiles;

static const option bench_options[] = {
    {'r', "repetitions", "N",
     "Timed runs, after one to warm up (default: 3, or a second for a graph)",
     .count = &repetitions, .least = 1, .most = 1e6},
    {0, "profile", NULL, "Run again, and show each kernel's time, GB/s and GOP/s",
     .flag = &profiles},
    {0},
};

static trv_status run(text_list operands) {
#ifndef TRV_WITHOUT_TEXT
    if (!is_graph_file(operands.items[0])) {
        note_ignored(graph_options, "a language model");
        note_ignored(split_options, "a language model");
        return bench_language_model(operands.items[0], repetitions, profiles);
    }
    note_ignored(token_bench_options, "a graph");
    note_ignored(model_options, "a graph");
#endif
    return bench_graph(operands.items[0], repetitions, profiles);
}

const command bench_command = {
    .name = "bench",
    .operands = "MODEL",
    .summary = "Measure a model's speed",
    .example = "HuggingFaceTB/SmolLM2-135M-Instruct --quant q8_0 -p 512 -n 128",
    .least_operands = 1,
    .most_operands = 1,
    .options = {bench_options,
#ifndef TRV_WITHOUT_TEXT
                token_bench_options, model_options, hub_options,
#endif
                graph_options, split_options, runtime_options, device_options, output_options},
    .runs_on_ranks = true,
    .run = run,
};
