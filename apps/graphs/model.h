// A graph as the commands use it: loaded, given its inputs, and compiled.
#ifndef TRIVET_APPS_GRAPHS_MODEL_H
#define TRIVET_APPS_GRAPHS_MODEL_H

#include <trivet/trivet.h>

#include "options.h"

// -i, --constant, --function, --no-fold and --no-fuse.
extern const option graph_options[];

// --host-ops and --split.
extern const option split_options[];

trv_compile_options chosen_compile_options(void);

typedef struct graph_model {
    const char *path;
    trv_session *session;
    trv_module *module;
    text_list unsupported; // What kept the module from loading.

    // Those of the function as loaded.
    const trv_port *input_ports;
    size_t port_count;
    const trv_port *output_ports;
    size_t output_count;

    // One for each port until the graph is compiled, and then for each that is no constant.
    trv_tensor **inputs;
    size_t input_count;
    trv_tensor **outputs;
    trv_executable *executable;

    double load_seconds;
    double plan_seconds; // Part of the next.
    double compile_seconds;
} graph_model;

// What to do about inputs when -i is not used at all.
typedef enum missing_inputs {
    REQUIRE_INPUTS,
    INVENT_INPUTS,
} missing_inputs;

// False for a folder, a Hugging Face id and a file of weights.
bool is_graph_file(const char *path);

// Close the graph whatever these give.
TRV_MUST_USE trv_status load_graph(const char *path, graph_model *out_graph);
TRV_MUST_USE trv_status compile_graph(graph_model *graph, missing_inputs missing);
void close_graph(graph_model *graph);

// For an export: leaves in the module what --function, -i and --constant make of it, if any is
// used.
TRV_MUST_USE trv_status narrow_graph(graph_model *graph);

// Makes the plan for the inputs' shapes ahead of the first run, as a part of compiling.
TRV_MUST_USE trv_status plan_graph(graph_model *graph, trv_tensor **out_listing);

// The segments of that plan.
TRV_MUST_USE trv_status list_segments(const graph_model *graph, trv_segment_callback *found);

// The first run makes the outputs, and later ones fill them. `options` may be NULL.
TRV_MUST_USE trv_status run_graph(graph_model *graph, const trv_run_options *options);

// As in "(x: f32[2,3], i32[])".
const char *describe_ports(const trv_port *ports, size_t count);

// The graph sides of `bench` and `inspect`. With NOT_GIVEN, the runs take about a second.
TRV_MUST_USE trv_status bench_graph(const char *path, size_t repetitions, bool profiles);
TRV_MUST_USE trv_status inspect_graph(const char *path, bool shows_graph, bool shows_plan);

// Shows a printed graph or plan, unless it is NULL. `key` is its name in JSON.
void show_listing(const char *key, const trv_tensor *listing);

#endif
