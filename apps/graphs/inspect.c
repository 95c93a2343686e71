// `trivet inspect` for a graph: its signatures and its plan, or everything that keeps it from
// loading.
#include <stdio.h>

#include "device.h"
#include "graphs/model.h"
#include "output.h"
#include "report.h"

static void put_ports(const char *key, const trv_port *ports, size_t count) {
    put_open(key, '[');
    for (size_t i = 0; i < count; i++) {
        put_open(NULL, '{');
        put_text("name", ports[i].name);
        put_text("type", trv_type_describe(&ports[i].type).text);
        put_close('}');
    }
    put_close(']');
}

static void print_ports(const char *label, const trv_port *ports, size_t count) {
    for (size_t i = 0; i < count; i++) {
        printf("  %-6s %3zu  %-24s %s\n", label, i, trv_type_describe(&ports[i].type).text,
               ports[i].name);
    }
}

static void print_functions(const trv_module *module) {
    for (size_t i = 0; trv_module_function_name(module, i); i++) {
        const trv_function *function = trv_module_find(module, trv_module_function_name(module, i));
        size_t count = 0;
        printf("function %s\n", trv_module_function_name(module, i));
        const trv_port *ports = trv_function_inputs(function, &count);
        print_ports("input", ports, count);
        ports = trv_function_outputs(function, &count);
        print_ports("output", ports, count);
    }
}

static void put_segment(void *user, const trv_segment_report *segment) {
    (void)user;
    put_open(NULL, '{');
    put_text("device", segment->device);
    put_count("nodes", segment->node_count);
    put_count("bytes_in", segment->bytes_in);
    put_count("bytes_out", segment->bytes_out);

    put_open("host_nodes", '[');
    for (size_t i = 0; i < segment->host_node_count; i++) {
        put_open(NULL, '{');
        put_text("op", segment->host_nodes[i].op);
        put_text("label", segment->host_nodes[i].label);
        put_text("reason", segment->host_nodes[i].reason);
        put_close('}');
    }
    put_close(']');
    put_close('}');
}

// Without a plan, only the device that was asked for is known.
static trv_status put_segments(const graph_model *graph) {
    put_open("segments", '[');
    trv_status status = graph->executable ? list_segments(graph, put_segment) : TRV_OK;
    if (!graph->executable) {
        put_open(NULL, '{');
        put_text("device", device_name());
        put_close('}');
    }
    put_close(']');
    return status;
}

static trv_status put_facts(const graph_model *graph) {
    put_text("path", graph->path);
    put_open("unsupported", '[');
    for (size_t i = 0; i < graph->unsupported.count; i++) {
        put_text(NULL, graph->unsupported.items[i]);
    }
    put_close(']');
    if (!graph->module) {
        return TRV_OK;
    }

    put_open("functions", '[');
    for (size_t i = 0; trv_module_function_name(graph->module, i); i++) {
        put_text(NULL, trv_module_function_name(graph->module, i));
    }
    put_close(']');
    put_ports("inputs", graph->input_ports, graph->port_count);
    put_ports("outputs", graph->output_ports, graph->output_count);
    return put_segments(graph);
}

void show_listing(const char *key, const trv_tensor *listing) {
    if (listing && wants_json()) {
        put_bytes(key, trv_tensor_data(listing), trv_tensor_size(listing));
    } else if (listing) {
        putchar('\n');
        fwrite(trv_tensor_data(listing), 1, trv_tensor_size(listing), stdout);
    }
}

static trv_status show(const graph_model *graph, const trv_tensor *listing,
                       const trv_tensor *plan) {
    if (wants_json()) {
        put_open(NULL, '{');
        TRY(put_facts(graph));
    } else if (graph->module) {
        print_functions(graph->module);
    }
    for (size_t i = 0; !wants_json() && i < graph->unsupported.count; i++) {
        printf("unsupported %s\n", graph->unsupported.items[i]);
    }

    show_listing("graph", listing);
    show_listing("plan", plan);
    if (wants_json()) {
        put_close('}');
    }
    return TRV_OK;
}

trv_status inspect_graph(const char *path, bool shows_graph, bool shows_plan) {
    graph_model graph;
    trv_tensor *listing = NULL;
    trv_tensor *plan = NULL;
    trv_status status = load_graph(path, &graph);
    if (!status && shows_plan) {
        status = compile_graph(&graph, INVENT_INPUTS);
        status = status ? status : plan_graph(&graph, &plan);
    }
    if (!status && shows_graph) {
        status = trv_module_print(
            shows_plan ? trv_executable_module(graph.executable) : graph.module, &listing);
    }

    if (!status || graph.unsupported.count > 0) {
        trv_status shown = show(&graph, listing, plan);
        status = status ? status : shown;
    }
    trv_tensor_release(listing);
    trv_tensor_release(plan);
    close_graph(&graph);
    return status;
}
