#include "graphs/model.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "buffer.h"
#include "device.h"
#include "graphs/inputs.h"
#include "report.h"
#include "tensor_file.h"

static text_list input_files;
static text_list constant_inputs;
static const char *function_name;
static bool no_fold;
static bool no_fuse;
static const char *host_ops;
static const char *split = "auto";

const option graph_options[] = {
    {'i', "input", "[NAME=]FILE",
     "A graph's input as .npy, .mtx, .tns or .pb, by name or else in order", .list = &input_files,
     .is_local = true},
    {0, "constant", "INPUTS",
     "Compile these in as weights: a name, a number or a range, as in 0-11",
     .list = &constant_inputs},
    {0, "function", "NAME", "The function of a graph (default: main)", .text = &function_name},
    {0, "no-fold", NULL, "Compute nothing ahead of the run", .flag = &no_fold},
    {0, "no-fuse", NULL, "Run each op as a kernel of its own", .flag = &no_fuse},
    {0},
};

const option split_options[] = {
    {0, "host-ops", "OPS", "Keep these ops of a graph off the device, as in sort,tanh",
     .text = &host_ops},
    {0, "split", "RULE", "auto (default), or always: no segment is too small for the device",
     .text = &split, .choices = "auto|always"},
    {0},
};

trv_compile_options chosen_compile_options(void) {
    trv_compile_options options;
    trv_compile_options_init(&options);
    options.fold_constants = !no_fold;
    options.fuse = !no_fuse;
    options.host_ops = host_ops;
    options.split = strcmp(split, "always") == 0 ? TRV_SPLIT_ALWAYS : TRV_SPLIT_AUTO;
    return options;
}

static bool is_config(const char *path) {
    const char *found = strstr(path, "config.json");
    return found && strcmp(found, "config.json") == 0;
}

bool is_graph_file(const char *path) {
    struct stat facts;
    if (stat(path, &facts) != 0) {
        return has_extension(path, ".mlir") || has_extension(path, ".onnx");
    }
    if (S_ISDIR(facts.st_mode) || has_extension(path, ".gguf") ||
        has_extension(path, ".safetensors") || is_config(path)) {
        return false;
    }

    // Looking into a pipe would use up its start.
    char magic[4] = {0};
    FILE *file = S_ISREG(facts.st_mode) ? fopen(path, "rb") : NULL;
    bool is_gguf = file && fread(magic, 1, 4, file) == 4 && memcmp(magic, "GGUF", 4) == 0;
    if (file) {
        fclose(file);
    }
    return !is_gguf;
}

const char *describe_ports(const trv_port *ports, size_t count) {
    buffer text = {0};
    append(&text, "(");
    for (size_t i = 0; i < count; i++) {
        append_format(&text, "%s%s%s%s", i > 0 ? ", " : "", ports[i].name,
                      ports[i].name[0] ? ": " : "", trv_type_describe(&ports[i].type).text);
    }
    append(&text, ")");
    return keep(text.data);
}

static void note_unsupported(void *list, const char *what) {
    text_list_add(list, format_text("%s", what));
}

trv_status load_graph(const char *path, graph_model *out_graph) {
    graph_model *graph = out_graph;
    *graph = (graph_model){path};
    if (!is_graph_file(path) && access(path, F_OK) == 0) {
        return fail("%s is not a graph: expected a file of ONNX, StableHLO or module JSON", path);
    }
    TRY(open_session(&graph->session));

    trv_load_options options;
    trv_load_options_init(&options);
    options.found_unsupported = note_unsupported;
    options.user = &graph->unsupported;
    double start = seconds_now();
    TRY(trv_module_load(trv_session_runtime(graph->session), path, &options, &graph->module));
    graph->load_seconds = seconds_now() - start;

    const trv_function *function = trv_module_find(graph->module, function_name);
    if (!function) {
        return fail("%s has no public function '%s'", path, function_name);
    }
    graph->input_ports = trv_function_inputs(function, &graph->port_count);
    graph->output_ports = trv_function_outputs(function, &graph->output_count);
    graph->input_count = graph->port_count;
    graph->inputs = keep(allocate(graph->port_count + 1, sizeof *graph->inputs));
    graph->outputs = keep(allocate(graph->output_count + 1, sizeof *graph->outputs));
    return TRV_OK;
}

// A name also stands for the parts of a tree, as "params" does for "params['w']".
static bool selects(const char *selector, const trv_port *port, size_t index) {
    char *end = NULL;
    size_t first = strtoull(selector, &end, 10);
    size_t last =
        *end == '-' && isdigit((unsigned char)end[1]) ? strtoull(end + 1, &end, 10) : first;
    if (isdigit((unsigned char)selector[0]) && *end == '\0') {
        return index >= first && index <= last;
    }
    size_t size = strlen(selector);
    return size > 0 && strncmp(port->name, selector, size) == 0 && strchr("[.", port->name[size]);
}

// Leaves in `constants` the inputs that --constant selects, and NULL for the others.
static trv_status select_constants(const graph_model *graph, trv_tensor **constants) {
    for (size_t k = 0; k < constant_inputs.count; k++) {
        bool is_used = false;
        for (size_t i = 0; i < graph->port_count; i++) {
            if (selects(constant_inputs.items[k], &graph->input_ports[i], i)) {
                constants[i] = graph->inputs[i];
                is_used = true;
            }
        }
        if (!is_used) {
            return fail("--constant %s selects no input of %s", constant_inputs.items[k],
                        describe_ports(graph->input_ports, graph->port_count));
        }
    }
    return TRV_OK;
}

// The chosen function, made to take the sparse tensors that were read for it.
static trv_status choose_function(const graph_model *graph, trv_function **out_function) {
    bool *is_sparse = keep(allocate(graph->port_count + 1, sizeof *is_sparse));
    bool has_sparse = false;
    for (size_t i = 0; i < graph->port_count; i++) {
        is_sparse[i] = trv_tensor_type(graph->inputs[i])->storage == TRV_SPARSE;
        has_sparse |= is_sparse[i];
    }

    trv_function *function = trv_module_find(graph->module, function_name);
    if (has_sparse) {
        return trv_function_with_sparse_inputs(function, is_sparse, graph->port_count,
                                               out_function);
    }
    *out_function = trv_function_retain(function);
    return TRV_OK;
}

// The chosen function alone, as "main", with its constants bound and taken out of the inputs.
static trv_status prepare_module(graph_model *graph, trv_module **out_module) {
    trv_tensor **constants = keep(allocate(graph->port_count + 1, sizeof *constants));
    TRY(select_constants(graph, constants));

    trv_function *chosen = NULL;
    trv_function *bound = NULL;
    trv_status status = choose_function(graph, &chosen);
    if (!status && constant_inputs.count > 0) {
        status = trv_function_bind(chosen, constants, graph->port_count, &bound);
    }
    if (!status) {
        status = trv_module_from_function(bound ? bound : chosen, out_module);
    }
    trv_function_release(bound);
    trv_function_release(chosen);

    graph->input_count = 0;
    for (size_t i = 0; i < graph->port_count; i++) {
        if (constants[i]) {
            trv_tensor_release(constants[i]);
        } else {
            graph->inputs[graph->input_count++] = graph->inputs[i];
        }
    }
    return status;
}

trv_status compile_graph(graph_model *graph, missing_inputs missing) {
    TRY(input_files.count == 0 && missing == INVENT_INPUTS ? invent_inputs(graph)
                                                           : read_inputs(graph, input_files));

    trv_compile_options options = chosen_compile_options();
    double start = seconds_now();
    trv_module *module = NULL;
    trv_status status = prepare_module(graph, &module);
    if (!status) {
        status = trv_session_compile(graph->session, module, &options, &graph->executable);
    }
    trv_module_release(module);
    graph->compile_seconds = seconds_now() - start;
    return annotate(status, graph->path);
}

static const trv_type *input_types(const graph_model *graph) {
    trv_type *types = keep(allocate(graph->input_count + 1, sizeof *types));
    for (size_t i = 0; i < graph->input_count; i++) {
        types[i] = *trv_tensor_type(graph->inputs[i]);
    }
    return types;
}

static trv_status keep_only(graph_model *graph, trv_function *function) {
    trv_module *module = NULL;
    TRY(trv_module_from_function(function, &module));
    graph->input_ports = trv_function_inputs(function, &graph->port_count);
    graph->output_ports = trv_function_outputs(function, &graph->output_count);
    trv_module_release(graph->module);
    graph->module = module;
    return TRV_OK;
}

trv_status narrow_graph(graph_model *graph) {
    if (input_files.count == 0 && constant_inputs.count == 0) {
        return function_name ? keep_only(graph, trv_module_find(graph->module, function_name))
                             : TRV_OK;
    }
    TRY(read_inputs(graph, input_files));

    trv_module *bound = NULL;
    trv_function *fixed = NULL;
    trv_status status = prepare_module(graph, &bound);
    if (!status) {
        status = trv_function_specialize(trv_module_find(bound, NULL), input_types(graph),
                                         graph->input_count, &fixed);
    }
    if (!status) {
        status = keep_only(graph, fixed);
    }
    trv_function_release(fixed);
    trv_module_release(bound);
    return annotate(status, graph->path);
}

trv_status plan_graph(graph_model *graph, trv_tensor **out_listing) {
    double start = seconds_now();
    trv_status status = trv_executable_print_plan(graph->executable, input_types(graph),
                                                  graph->input_count, NULL, out_listing);
    graph->plan_seconds = seconds_now() - start;
    graph->compile_seconds += graph->plan_seconds;
    return annotate(status, graph->path);
}

trv_status list_segments(const graph_model *graph, trv_segment_callback *found) {
    return trv_executable_list_segments(graph->executable, input_types(graph), graph->input_count,
                                        NULL, found, NULL);
}

trv_status run_graph(graph_model *graph, const trv_run_options *options) {
    return annotate(trv_executable_run(graph->executable, graph->inputs, graph->input_count,
                                       graph->outputs, graph->output_count, options),
                    graph->path);
}

void close_graph(graph_model *graph) {
    for (size_t i = 0; i < graph->input_count; i++) {
        trv_tensor_release(graph->inputs[i]);
    }
    for (size_t i = 0; i < graph->output_count; i++) {
        trv_tensor_release(graph->outputs[i]);
    }
    trv_executable_release(graph->executable);
    trv_module_release(graph->module);
    trv_session_release(graph->session);
}
