// Finds the row, function or custom op of each node, before anything is translated, so that all
// that is missing can be reported at once.
#include "base/limits.h"
#include "import/onnx/translation.h"

// clang-format off
#define TABLES(X) \
    X(elementwise) X(sources) X(shapes) X(slices) X(indexing) X(reductions) X(products) \
    X(windows) X(norms) X(control) X(sequences) X(recurrent) X(resize) X(sampling) \
    X(attention) X(quantized) X(selection) X(signals)
// clang-format on

#define X(name) extern const trv_onnx_op trv_onnx_##name[];
TABLES(X)
#undef X

#define X(name) trv_onnx_##name,
const trv_onnx_op *const trv_onnx_tables[] = {TABLES(X) NULL};
#undef X

const trv_onnx_op *trv_onnx_row_of(const char *name) {
    for (const trv_onnx_op *const *table = trv_onnx_tables; *table; table++) {
        for (const trv_onnx_op *row = *table; row->name; row++) {
            if (strcmp(row->name, name) == 0) {
                return row;
            }
        }
    }
    return NULL;
}

typedef struct resolver {
    trv_import *import;
    trv_map rows;
    trv_map functions;
    int depth;
    size_t size; // The nodes and values so far, a function's once for each call.
} resolver;

static trv_status resolve_graph(resolver *self, trv_onnx_graph *graph, int64_t opset);

// "domain.name:overload", without the parts that are empty. It ends in a NUL.
static trv_status full_name(const resolver *self, trv_string domain, trv_string name,
                            trv_string overload, trv_string *out_name) {
    trv_writer text = {&self->import->arena.allocator};
    trv_write_string(&text, domain);
    trv_write_text(&text, domain.size > 0 ? "." : "");
    trv_write_string(&text, name);
    trv_write_text(&text, overload.size > 0 ? ":" : "");
    trv_write_string(&text, overload);
    *out_name = trv_writer_string(&text);
    return trv_writer_status(&text);
}

TRV_FORMAT(3, 4)
static trv_status note(const resolver *self, const char *kind, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    trv_status status = trv_import_note_formatted(self->import, kind, format, arguments);
    va_end(arguments);
    return status;
}

static trv_status check_type(const resolver *self, int64_t data_type, bool may_be_packed) {
    trv_onnx_element_type type = trv_onnx_element_type_of(data_type);
    bool is_supported = data_type == 0 || (type.dtype && (may_be_packed || !type.packed_bits));
    return is_supported ? TRV_OK : note(self, "type", "%s", type.name);
}

static trv_status resolve_attribute(resolver *self, const trv_onnx_node *node,
                                    trv_onnx_attribute *attribute, int64_t opset) {
    trv_string name = attribute->name;
    if (node && node->row && trv_import_find_word(node->row->attributes, name) < 0 &&
        !trv_string_starts_with(name, "_")) {
        TRV_TRY(note(self, "attribute", "%.*s of %s", TRV_SHOW(name), node->row->name));
    }

    if (node && node->row && attribute->integers.count == 1 &&
        trv_import_find_word("to dtype output_dtype output_datatype", name) >= 0) {
        TRV_TRY(check_type(self, attribute->integers.items[0], false));
    }
    if (attribute->constant) {
        TRV_TRY(check_type(self, attribute->constant->values.data_type, false));
    }
    return attribute->graph ? resolve_graph(self, attribute->graph, opset) : TRV_OK;
}

static trv_status resolve_function(resolver *self, trv_onnx_function *function, int64_t opset) {
    size_t size_before = self->size;
    if (function->is_resolved) {
        self->size += function->size;
        return TRV_OK;
    }

    function->is_resolved = true;
    function->opset = function->opset ? function->opset : opset;
    for (size_t i = 0; i < function->defaults.count; i++) {
        TRV_TRY(resolve_attribute(self, NULL, &function->defaults.items[i], function->opset));
    }
    TRV_TRY(resolve_graph(self, &function->graph, function->opset));
    function->size = self->size - size_before;
    return TRV_OK;
}

// The caller's ops come first, then the model's functions, and then the table.
static trv_status resolve_node(resolver *self, trv_onnx_node *node, int64_t opset) {
    trv_string name;
    TRV_REQUIRE(node->op.size > 0, TRV_INVALID_DATA, "the node \"%.*s\" names no op",
                TRV_SHOW(node->name));
    TRV_TRY(full_name(self, node->domain, node->op, node->overload, &name));
    node->custom = trv_import_find_custom_op(self->import, name);
    node->custom = node->custom ? node->custom : trv_import_find_custom_op(self->import, node->op);
    if (node->custom) {
        return TRV_OK;
    }

    uintptr_t found = 0;
    if (trv_map_get(&self->functions, name, &found)) {
        node->function = (trv_onnx_function *)found;
        return resolve_function(self, node->function, opset);
    }
    if (!trv_map_get(&self->rows, name, &found)) {
        return trv_import_note_unsupported(self->import, "op", name);
    }

    node->row = (const trv_onnx_op *)found;
    bool is_own = node->domain.size == 0;
    TRV_REQUIRE(!is_own || opset > 0, TRV_INVALID_DATA,
                "the model uses %s, but names no opset of ONNX's own domain", name.data);
    return is_own && opset < node->row->first_opset
               ? note(self, "op", "%s in opset %lld", name.data, (long long)opset)
               : TRV_OK;
}

static trv_status resolve_graph(resolver *self, trv_onnx_graph *graph, int64_t opset) {
    TRV_REQUIRE(self->depth++ < TRV_LIMIT_ONNX_NESTING, TRV_OUT_OF_RANGE,
                "graphs and functions are nested more than %d deep", TRV_LIMIT_ONNX_NESTING);
    for (size_t i = 0; i < graph->initializers.count; i++) {
        TRV_TRY(check_type(self, graph->initializers.items[i].values.data_type, true));
    }

    for (size_t i = 0; i < graph->nodes.count; i++) {
        trv_onnx_node *node = &graph->nodes.items[i];
        TRV_TRY(resolve_node(self, node, opset));
        for (size_t k = 0; k < node->attributes.count; k++) {
            TRV_TRY(resolve_attribute(self, node, &node->attributes.items[k], opset));
        }
        self->size += 1 + node->inputs.count + node->outputs.count;
        TRV_TRY(trv_import_check_size(self->size));
    }
    self->depth--;
    return TRV_OK;
}

static bool is_initialized(const trv_onnx_graph *graph, trv_string name) {
    for (size_t i = 0; i < graph->initializers.count; i++) {
        if (trv_string_equal(graph->initializers.items[i].values.name, name)) {
            return true;
        }
    }
    return false;
}

static trv_status check_input(const resolver *self, const trv_onnx_graph *graph,
                              const trv_onnx_port *port) {
    if (port->container) {
        return note(self, "input", "%.*s (%s)", TRV_SHOW(port->name), port->container);
    }
    if (port->has_too_many_axes) {
        return note(self, "input", "%.*s (more than %d axes)", TRV_SHOW(port->name), TRV_MAX_RANK);
    }
    bool is_packed = trv_onnx_element_type_of(port->data_type).packed_bits > 0;
    return check_type(self, port->data_type, is_packed && is_initialized(graph, port->name));
}

trv_status trv_onnx_resolve(trv_import *import, trv_onnx_model *model) {
    resolver self = {import, {&import->arena.allocator}, {&import->arena.allocator}};
    for (const trv_onnx_op *const *table = trv_onnx_tables; *table; table++) {
        for (const trv_onnx_op *row = *table; row->name; row++) {
            TRV_TRY(trv_map_put(&self.rows, trv_string_of(row->name), (uintptr_t)row));
        }
    }
    for (size_t i = 0; i < model->functions.count; i++) {
        trv_onnx_function *function = &model->functions.items[i];
        trv_string name;
        TRV_TRY(full_name(&self, function->domain, function->name, function->overload, &name));
        TRV_TRY(trv_map_put(&self.functions, name, (uintptr_t)function));
    }

    const trv_onnx_graph *graph = &model->main.graph;
    TRV_TRY(resolve_function(&self, &model->main, 0));
    for (size_t i = 0; i < graph->inputs.count; i++) {
        TRV_TRY(check_input(&self, graph, &graph->inputs.items[i]));
    }
    for (size_t i = 0; i < graph->outputs.count; i++) {
        TRV_TRY(check_type(&self, graph->outputs.items[i].data_type, false));
    }
    return trv_import_check_support(import);
}
