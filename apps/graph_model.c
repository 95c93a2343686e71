#include "graph_model.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "device.h"
#include "ranks.h"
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
    {'i', "input", "[NAME=]FILE", "An input of a graph, by name or else in order",
     .list = &input_files, .is_local = true},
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
    {0, "split", "RULE", "With always, no segment is too small for the device", .text = &split,
     .choices = "auto|always"},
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

static bool ends_with(const char *text, const char *suffix) {
    return strlen(text) >= strlen(suffix) &&
           strcmp(text + strlen(text) - strlen(suffix), suffix) == 0;
}

bool is_graph_file(const char *path) {
    struct stat facts;
    if (stat(path, &facts) != 0) {
        return ends_with(path, ".mlir") || ends_with(path, ".onnx");
    }
    if (S_ISDIR(facts.st_mode) || ends_with(path, ".gguf") || ends_with(path, ".safetensors") ||
        ends_with(path, "config.json")) {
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
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    if (!stream) {
        return "(...)";
    }
    for (size_t i = 0; i < count; i++) {
        fprintf(stream, "%s%s%s%s", i > 0 ? ", " : "", ports[i].name, ports[i].name[0] ? ": " : "",
                trv_type_describe(&ports[i].type).text);
    }
    fclose(stream);
    return format_text("(%s)", (char *)keep(text));
}

static void note_unsupported(void *list, const char *what) {
    text_list_add(list, format_text("%s", what));
}

trv_status load_graph(const char *path, graph_model *out_graph) {
    graph_model *graph = out_graph;
    *graph = (graph_model){path};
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

// The place of the input that "NAME=FILE" names, or the count of inputs if it is only a path.
static trv_status find_named(const graph_model *graph, const char *argument, size_t *out_index) {
    struct stat facts;
    const char *sign = strchr(argument, '=');
    *out_index = graph->port_count;
    if (!sign || stat(argument, &facts) == 0) {
        return TRV_OK;
    }

    const char *name = format_text("%.*s", (int)(sign - argument), argument);
    for (size_t i = 0; i < graph->port_count; i++) {
        if ((name[0] && strcmp(graph->input_ports[i].name, name) == 0) ||
            strcmp(format_text("%zu", i), name) == 0) {
            *out_index = i;
            return TRV_OK;
        }
    }
    return fail("no input is called '%s': %s takes %s", name, graph->path,
                describe_ports(graph->input_ports, graph->port_count));
}

static trv_status read_input(graph_model *graph, size_t index, const char *path) {
    if (graph->inputs[index]) {
        return fail("input %zu is given twice", index);
    }
    const trv_type *type = &graph->input_ports[index].type;
    return read_tensor_file(trv_session_runtime(graph->session), path_for_rank(path), type->dtype,
                            type->rank, &graph->inputs[index]);
}

// Those with names first, and then the others in the places that are left.
static trv_status read_inputs(graph_model *graph) {
    if (input_files.count != graph->port_count) {
        return fail("%s takes %zu input%s %s, but %zu %s given%s", graph->path, graph->port_count,
                    graph->port_count == 1 ? "" : "s",
                    describe_ports(graph->input_ports, graph->port_count), input_files.count,
                    input_files.count == 1 ? "was" : "were",
                    input_files.count > graph->port_count && !ends_with(graph->path, ".onnx")
                        ? "; JAX drops unused arguments, unless jit has keep_unused=True"
                        : "");
    }

    text_list unnamed = {0};
    for (size_t i = 0; i < input_files.count; i++) {
        size_t index = 0;
        TRY(find_named(graph, input_files.items[i], &index));
        if (index == graph->port_count) {
            text_list_add(&unnamed, input_files.items[i]);
        } else {
            TRY(read_input(graph, index, strchr(input_files.items[i], '=') + 1));
        }
    }
    for (size_t i = 0, next = 0; i < graph->port_count; i++) {
        TRY(graph->inputs[i] ? TRV_OK : read_input(graph, i, unnamed.items[next++]));
    }
    return TRV_OK;
}

// Small numbers for f32, so that nothing is zero or overflows, and zeros for other types.
static trv_status invent_inputs(graph_model *graph) {
    uint32_t random = 1;
    for (size_t i = 0; i < graph->port_count; i++) {
        const trv_type *type = &graph->input_ports[i].type;
        for (int axis = 0; axis < type->rank; axis++) {
            if (trv_dim_is_symbol(type->dims[axis])) {
                return fail("input %zu is %s, so its size has to come from a file: use -i", i,
                            trv_type_describe(type).text);
            }
        }
        TRY(trv_tensor_create(trv_session_runtime(graph->session), *type, NULL, 0,
                              &graph->inputs[i]));

        float *elements = trv_tensor_data(graph->inputs[i]);
        size_t count =
            type->dtype == TRV_F32 ? trv_tensor_size(graph->inputs[i]) / sizeof(float) : 0;
        for (size_t k = 0; k < count; k++) {
            random = random * 1664525 + 1013904223;
            elements[k] = (float)(int32_t)random * 0x1p-35F;
        }
    }
    return TRV_OK;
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
                                                           : read_inputs(graph));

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
    TRY(read_inputs(graph));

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
