// Walks the graphs, inlining functions, and hands each node to its translation.
#include "base/limits.h"
#include "base/number.h"
#include "import/onnx/scope.h"

// What a name is bound to. An initializer is loaded when it is used, and a node's output is there
// once that node has been translated.
typedef struct binding {
    trv_onnx_value value;
    const trv_onnx_constant *initializer;
    const trv_onnx_node *awaited;
} binding;

static binding *find_binding(const trv_onnx_scope *scope, trv_string name) {
    uintptr_t found = 0;
    while (scope && !trv_map_get(&scope->names, name, &found)) {
        scope = scope->outer;
    }
    return (binding *)found;
}

static void bind(trv_onnx_site *site, trv_string name, binding content) {
    binding *copy = trv_builder_allocate(site->builder, 1, sizeof *copy);
    if (copy && name.size > 0) {
        *copy = content;
        trv_builder_check(site->builder, trv_map_put(&site->scope->names, name, (uintptr_t)copy));
    }
}

static trv_onnx_value look_up(trv_onnx_site *site, trv_string name, bool may_be_packed) {
    const binding *found = name.size > 0 ? find_binding(site->scope, name) : &(binding){0};
    if (!trv_onnx_expect(site, found && !found->awaited, "nothing gives \"%.*s\" a value",
                         TRV_SHOW(name)) ||
        !found) {
        return (trv_onnx_value){0};
    }
    if (!found->initializer) {
        return found->value;
    }

    trv_onnx_element_type type = trv_onnx_element_type_of(found->initializer->values.data_type);
    return (trv_onnx_value){type.packed_bits > 0 && !may_be_packed
                                ? trv_onnx_refuse(site, "an operand of type %s", type.name)
                                : trv_onnx_load(site, found->initializer)};
}

// ---- Nodes ----

static trv_onnx_value *translate_graph(trv_onnx_site site, trv_onnx_scope scope,
                                       const trv_onnx_graph *graph, const trv_onnx_value *arguments,
                                       size_t count);

static void call_function(trv_onnx_site *site) {
    const trv_onnx_graph *graph = &site->node->function->graph;
    trv_onnx_expect(
        site,
        site->input_count <= graph->inputs.count && site->output_count <= graph->outputs.count,
        "the function takes %zu values and gives %zu, not %zu and %zu", graph->inputs.count,
        graph->outputs.count, site->input_count, site->output_count);

    trv_onnx_site inner = *site;
    inner.opset = site->node->function->opset;
    const trv_onnx_value *results = translate_graph(inner, (trv_onnx_scope){.caller = site}, graph,
                                                    site->operands, site->input_count);
    for (size_t i = 0; results && i < site->output_count; i++) {
        site->results[i] = results[i];
    }
}

static bool check_inputs(trv_onnx_site *site, const trv_onnx_op *row) {
    bool is_variadic = row->most_inputs == TRV_ONNX_MANY;
    trv_onnx_expect(site, is_variadic || site->input_count <= row->most_inputs,
                    "expected at most %d inputs, found %zu", row->most_inputs, site->input_count);
    for (size_t i = 0; i < TRV_MAX(site->input_count, row->fewest_inputs); i++) {
        bool is_sequence = site->operands[i].is_sequence;
        trv_onnx_expect(site, i >= row->fewest_inputs || site->inputs[i] || is_sequence,
                        "input %zu is missing", i);
        trv_onnx_expect(site, !is_sequence || row->traits & TRV_ONNX_TAKES_ANY,
                        "input %zu is a sequence, where a tensor is expected", i);
    }
    return !trv_builder_failed(site->builder);
}

static void apply_row(trv_onnx_site *site, const trv_onnx_op *row) {
    trv_dtype dtype = trv_dtype_of(site->inputs[0]);
    bool widens = row->traits & TRV_ONNX_WIDENS;
    for (size_t i = 0; widens && i < site->input_count; i++) {
        trv_value *x = site->inputs[i];
        site->inputs[i] = x ? trv_convert(site->builder, x, trv_dtype_computed(x->type.dtype)) : x;
    }

    site->outputs[0] = trv_builder_failed(site->builder) ? NULL : row->translate(site);
    for (size_t i = 0; widens && dtype != trv_dtype_computed(dtype) && i < site->output_count;
         i++) {
        trv_value *y = site->outputs[i];
        site->outputs[i] = trv_dtype_of(y) == TRV_F32 ? trv_convert(site->builder, y, dtype) : y;
    }
}

// As in "/encoder/MatMul_3 (MatMul)". A node with no name goes by its first output's.
static void label_node(trv_builder *builder, const trv_onnx_node *node) {
    char label[256];
    trv_string name =
        node->name.size > 0 || node->outputs.count == 0 ? node->name : node->outputs.items[0];
    trv_format(label, sizeof label, "%.*s (%.*s)", TRV_SHOW(name), TRV_SHOW(node->op));
    trv_builder_label(builder, label);
}

static void define_outputs(trv_onnx_site *site) {
    const trv_onnx_node *node = site->node;
    bool may_be_empty = !node->row || node->row->traits & TRV_ONNX_TAKES_ANY;
    for (size_t i = 0; i < site->output_count; i++) {
        trv_string name = node->outputs.items[i];
        trv_onnx_value value =
            site->outputs[i] ? (trv_onnx_value){site->outputs[i]} : site->results[i];
        if (name.size > 0 &&
            trv_onnx_expect(site, value.tensor || may_be_empty, "it has no output %zu", i)) {
            value.tensor = trv_term_fold(site, value.tensor);
            *find_binding(site->scope, name) = (binding){value};
        }
    }
}

static void translate_node(trv_onnx_site site, const trv_onnx_node *node) {
    trv_builder *builder = site.builder;
    const trv_onnx_op *row = node->row;
    site.node = node;
    site.input_count = node->inputs.count;
    site.output_count = node->outputs.count;
    size_t inputs = TRV_MAX(site.input_count, TRV_ONNX_PLACES);
    size_t places = inputs + TRV_MAX(site.output_count, TRV_ONNX_PLACES);

    // These lists outnumber all else that a node takes, and so are given back.
    const trv_allocator *heap = &builder->runtime->allocator;
    if (trv_builder_check(builder, TRV_NEW(heap, site.inputs, places)) ||
        trv_builder_check(builder, TRV_NEW(heap, site.operands, places))) {
        trv_free(heap, site.inputs);
        return;
    }
    site.outputs = site.inputs + inputs;
    site.results = site.operands + inputs;

    label_node(builder, node);
    for (size_t i = 0; i < site.input_count; i++) {
        site.operands[i] =
            look_up(&site, node->inputs.items[i], row && row->traits & TRV_ONNX_TAKES_PACKED);
        site.inputs[i] = site.operands[i].tensor;
    }

    size_t work = site.translator->import->work;
    size_t node_count = builder->nodes.count;
    if (node->function) {
        call_function(&site);
    } else if (node->custom) {
        trv_onnx_translate_custom(&site);
    } else if (check_inputs(&site, row)) {
        apply_row(&site, row);
    }
    define_outputs(&site);

    // The nodes of an op that inlined others are paid for.
    bool is_leaf = work == site.translator->import->work;
    trv_import_spend(site.translator->import, site.builder,
                     site.input_count + (is_leaf ? builder->nodes.count - node_count : 0));
    trv_free(heap, site.inputs);
    trv_free(heap, site.operands);
}

// ---- Graphs ----

// ONNX asks for nodes in an order in which they can run, but tools write others, and runtimes
// accept them. A node therefore waits for those that make what it uses, in its subgraphs too.
typedef struct ordering {
    trv_onnx_site *site;
    const trv_onnx_node *first;
    uint8_t *states;
    TRV_ARRAY(const trv_onnx_node *) stack;
} ordering;

enum {
    UNSEEN,
    WAITING,
    DONE
};

static void await_name(ordering *self, trv_string name) {
    uintptr_t found = 0;
    trv_map_get(&self->site->scope->names, name, &found);
    const trv_onnx_node *maker = found ? ((const binding *)found)->awaited : NULL;
    if (maker && self->states[maker - self->first] == UNSEEN) {
        trv_builder *builder = self->site->builder;
        trv_builder_check(builder,
                          TRV_ARRAY_PUSH(&builder->root->scratch.allocator, &self->stack, maker));
    }
}

static void await_operands(ordering *self, const trv_onnx_node *node) {
    for (size_t i = 0; i < node->inputs.count; i++) {
        await_name(self, node->inputs.items[i]);
    }
    for (size_t i = 0; i < node->attributes.count; i++) {
        const trv_onnx_graph *graph = node->attributes.items[i].graph;
        for (size_t k = 0; graph && k < graph->nodes.count; k++) {
            await_operands(self, &graph->nodes.items[k]);
        }
        for (size_t k = 0; graph && k < graph->outputs.count; k++) {
            await_name(self, graph->outputs.items[k].name);
        }
    }
}

// In a cycle, some node comes up before its operand has a value, which is then the error.
static void translate_nodes(trv_onnx_site *site, const trv_onnx_graph *graph) {
    trv_builder *builder = site->builder;
    ordering order = {site, graph->nodes.items,
                      trv_builder_allocate(builder, graph->nodes.count, 1)};
    for (size_t i = graph->nodes.count; i-- > 0;) {
        trv_builder_check(builder, TRV_ARRAY_PUSH(&builder->root->scratch.allocator, &order.stack,
                                                  &graph->nodes.items[i]));
    }

    while (order.stack.count > 0 && !trv_builder_failed(builder)) {
        const trv_onnx_node *node = order.stack.items[order.stack.count - 1];
        uint8_t *state = &order.states[node - order.first];
        if (*state == UNSEEN) {
            *state = WAITING;
            await_operands(&order, node);
            continue;
        }
        if (*state == WAITING) {
            translate_node(*site, node);
        }
        *state = DONE;
        order.stack.count--;
    }
}

// An input that is also an initializer keeps that value.
static void bind_initializers(trv_onnx_site *site, const trv_onnx_graph *graph) {
    for (size_t i = 0; i < graph->initializers.count; i++) {
        const trv_onnx_constant *initializer = &graph->initializers.items[i];
        bind(site, initializer->values.name, (binding){.initializer = initializer});
    }
}

static bool is_bound_here(const trv_onnx_site *site, trv_string name) {
    uintptr_t ignored = 0;
    return trv_map_get(&site->scope->names, name, &ignored);
}

// The scope has the graph's inputs and initializers.
static trv_onnx_value *translate_body(trv_onnx_site *site, const trv_onnx_graph *graph) {
    const char *label = site->builder->label;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const trv_onnx_node *node = &graph->nodes.items[i];
        for (size_t k = 0; k < node->outputs.count &&
                           trv_import_spend(site->translator->import, site->builder, 1);
             k++) {
            trv_string name = node->outputs.items[k];
            trv_onnx_expect(site, !is_bound_here(site, name), "\"%.*s\" is given a value twice",
                            TRV_SHOW(name));
            bind(site, name, (binding){.awaited = node});
        }
    }
    translate_nodes(site, graph);
    site->builder->label = label;

    trv_onnx_value *results =
        trv_builder_allocate(site->builder, graph->outputs.count, sizeof *results);
    for (size_t i = 0; results && i < graph->outputs.count; i++) {
        results[i] = look_up(site, graph->outputs.items[i].name, false);
    }
    return trv_builder_failed(site->builder) ? NULL : results;
}

// Inputs from `count` on are left out.
static trv_onnx_value *translate_graph(trv_onnx_site site, trv_onnx_scope scope,
                                       const trv_onnx_graph *graph, const trv_onnx_value *arguments,
                                       size_t count) {
    if (site.translator->depth >= TRV_LIMIT_ONNX_NESTING) {
        trv_builder_check(
            site.builder,
            trv_fail(TRV_OUT_OF_RANGE,
                     "graphs are nested more than %d deep, or a function calls itself",
                     TRV_LIMIT_ONNX_NESTING));
    }
    if (!trv_import_spend(site.translator->import, site.builder,
                          1 + graph->inputs.count + graph->initializers.count +
                              graph->nodes.count)) {
        return NULL;
    }

    scope.names.allocator = &site.builder->root->scratch.allocator;
    site.scope = &scope;
    bind_initializers(&site, graph);
    for (size_t i = 0; i < graph->inputs.count; i++) {
        trv_string name = graph->inputs.items[i].name;
        if (i < count || !is_bound_here(&site, name)) {
            bind(&site, name, i < count ? (binding){arguments[i]} : (binding){0});
        }
    }

    site.translator->depth++;
    trv_onnx_value *results = translate_body(&site, graph);
    site.translator->depth--;
    return results;
}

trv_onnx_value *trv_onnx_inline(trv_onnx_site *site, const trv_onnx_graph *graph,
                                const trv_onnx_value *arguments, size_t count) {
    if (!graph || !trv_onnx_expect(site,
                                   count <= graph->inputs.count &&
                                       count + graph->initializers.count >= graph->inputs.count,
                                   "expected a subgraph with %zu inputs, found %zu", count,
                                   graph->inputs.count)) {
        return NULL;
    }
    trv_onnx_scope scope = {.outer = site->scope, .caller = site->scope->caller};
    return translate_graph(*site, scope, graph, arguments, count);
}

trv_onnx_site trv_onnx_enter(const trv_onnx_site *site) {
    trv_onnx_site inner = *site;
    trv_builder *region = trv_region(site->builder);
    inner.builder = region ? region : site->builder;
    return inner;
}

// ---- The model ----

// Each open dimension gets a symbol of its own. Exporters give one name to sizes that differ.
static void add_input(trv_onnx_site *site, const trv_onnx_port *port) {
    const trv_import *import = site->translator->import;
    size_t index = site->builder->inputs.count;
    const char *name = trv_import_copy_text(site->translator->import, site->builder, port->name);
    trv_type type = trv_type_of(trv_onnx_element_type_of(port->data_type).dtype, port->dims);
    trv_onnx_expect(site, type.dtype, "the input \"%s\" has no element type", name);

    const trv_type *given =
        index < import->options.input_type_count ? &import->options.input_types[index] : NULL;
    if (!port->has_rank && given && given->dtype) {
        type = trv_type_of(type.dtype, trv_ints_repeat(TRV_DIM_UNKNOWN, given->rank));
    } else if (!port->has_rank) {
        trv_onnx_refuse(site, "%s, whose rank the model does not give", name);
    }
    bind(site, port->name,
         (binding){{trv_import_main_input(import, site->builder, name, type, index)}});
}

// A sequence gives an output for each of its tensors, as in "name[0]".
static void add_output(trv_onnx_site *site, const trv_onnx_port *port, trv_onnx_value value) {
    const char *name = trv_import_copy_text(site->translator->import, site->builder, port->name);
    for (size_t i = 0; i < value.count; i++) {
        char indexed[256];
        trv_format(indexed, sizeof indexed, "%.*s[%zu]", TRV_SHOW(port->name), i);
        trv_output(site->builder, indexed, value.items[i]);
    }
    if (value.is_sequence) {
        return;
    }

    trv_dtype declared = trv_onnx_element_type_of(port->data_type).dtype;
    trv_onnx_expect(site, value.tensor, "the output \"%s\" has no value", name);
    trv_onnx_expect(site, !declared || declared == trv_dtype_of(value.tensor),
                    "the output \"%s\" is declared as %s, but is %s", name,
                    trv_dtype_name(declared), TRV_SHOW_TYPE(trv_value_type(value.tensor)));
    trv_output(site->builder, name, value.tensor);
}

static void translate_main(trv_onnx_site site, const trv_onnx_graph *graph) {
    trv_onnx_scope scope = {{&site.builder->scratch.allocator}};
    site.scope = &scope;
    bind_initializers(&site, graph);
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const binding *known = find_binding(&scope, graph->inputs.items[i].name);
        trv_onnx_expect(&site, !known || known->initializer, "two inputs are called \"%.*s\"",
                        TRV_SHOW(graph->inputs.items[i].name));
        if (!known) {
            add_input(&site, &graph->inputs.items[i]);
        }
    }

    size_t given = site.translator->import->options.input_type_count;
    trv_onnx_expect(&site, given <= site.builder->inputs.count,
                    "expected at most %zu inputs, found %zu", site.builder->inputs.count, given);
    trv_onnx_expect(&site, graph->outputs.count > 0, "the graph has no outputs");
    const trv_onnx_value *results = translate_body(&site, graph);
    for (size_t i = 0; results && i < graph->outputs.count; i++) {
        add_output(&site, &graph->outputs.items[i], results[i]);
    }
}

trv_status trv_import_onnx(trv_import *import, trv_module *module) {
    const trv_allocator *arena = &import->arena.allocator;
    trv_onnx_translator translator = {
        import,
        {import->runtime, import->bytes, import->file, &import->arena, {arena}},
        .constants = {arena}};
    trv_onnx_model model;
    TRV_TRY(trv_onnx_parse(import->bytes, &import->arena, &model));
    TRV_TRY(trv_onnx_resolve(import, &model));
    TRV_TRY(trv_term_table_init(&translator.terms, arena));

    trv_onnx_site site = {&translator, .opset = model.main.opset};
    trv_function *function = NULL;
    TRV_TRY(trv_builder_create(import->runtime, &site.builder));
    translate_main(site, &model.main.graph);
    trv_status status = trv_builder_finish(site.builder, &function);
    trv_builder_release(site.builder);
    if (!status) {
        status = trv_module_add(module, "main", function);
    }
    trv_function_release(function);

    return trv_import_blame_file(status);
}
