#include "graphs/inputs.h"

#include <string.h>
#include <sys/stat.h>

#include "ranks.h"
#include "report.h"
#include "tensor_file.h"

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

trv_status read_inputs(graph_model *graph, text_list files) {
    if (files.count != graph->port_count) {
        return fail("%s takes %zu input%s %s, but %zu %s given%s", graph->path, graph->port_count,
                    graph->port_count == 1 ? "" : "s",
                    describe_ports(graph->input_ports, graph->port_count), files.count,
                    files.count == 1 ? "was" : "were",
                    files.count > graph->port_count && !has_extension(graph->path, ".onnx")
                        ? "; JAX drops unused arguments, unless jit has keep_unused=True"
                        : "");
    }

    text_list unnamed = {0};
    for (size_t i = 0; i < files.count; i++) {
        size_t index = 0;
        TRY(find_named(graph, files.items[i], &index));
        if (index == graph->port_count) {
            text_list_add(&unnamed, files.items[i]);
        } else {
            TRY(read_input(graph, index, strchr(files.items[i], '=') + 1));
        }
    }
    for (size_t i = 0, next = 0; i < graph->port_count; i++) {
        TRY(graph->inputs[i] ? TRV_OK : read_input(graph, i, unnamed.items[next++]));
    }
    return TRV_OK;
}

trv_status invent_inputs(graph_model *graph) {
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
