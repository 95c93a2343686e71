#include "ir/function.h"

#include "ir/ops/attributes.h"
#include "ir/shape.h"

trv_function *trv_function_retain(trv_function *function) {
    if (function) {
        trv_refcount_retain(&function->references);
    }
    return function;
}

void trv_function_release(trv_function *function) {
    if (function && trv_refcount_release(&function->references)) {
        trv_arena_clear(&function->arena);
        trv_runtime_free_handle(function->runtime, function);
    }
}

static void release_function(void *function) {
    trv_function_release(function);
}

trv_status trv_function_give(trv_function *function, trv_arena *arena) {
    return trv_arena_adopt(arena, release_function, function);
}

trv_status trv_function_keep(trv_function *function, trv_arena *arena) {
    return trv_function_give(trv_function_retain(function), arena);
}

const trv_port *trv_function_inputs(const trv_function *function, size_t *out_count) {
    *out_count = function ? function->input_count : 0;
    return function ? function->input_ports : NULL;
}

const trv_port *trv_function_outputs(const trv_function *function, size_t *out_count) {
    *out_count = function ? function->output_count : 0;
    return function ? function->output_ports : NULL;
}

trv_status trv_function_check_input(const trv_function *function, size_t index,
                                    const trv_type *type) {
    const trv_port *port = &function->input_ports[index];
    bool is_named = port->name[0] != '\0';
    TRV_EXPECT(trv_types_agree(type, &port->type), "input %zu%s%s%s must be %s, found %s", index,
               is_named ? " (" : "", port->name, is_named ? ")" : "", TRV_SHOW_TYPE(&port->type),
               TRV_SHOW_TYPE(type));
    return TRV_OK;
}

bool trv_node_has(const trv_node *node, trv_op_trait trait) {
    const trv_custom_attributes *custom = node->op == TRV_OP_CUSTOM ? node->attributes : NULL;
    return trv_op_has(node->op, trait) || (custom && (custom->op->traits & trait) != 0);
}

// The builder has bounded the nesting of regions.
bool trv_node_any(const trv_node *node, trv_node_test *test, const void *context) {
    bool is_found = test(context, node);
    for (size_t i = 0; !is_found && i < node->region_count; i++) {
        is_found = trv_function_any(node->regions[i].function, test, context);
    }
    return is_found;
}

bool trv_function_any(const trv_function *function, trv_node_test *test, const void *context) {
    for (size_t i = 0; i < function->node_count; i++) {
        if (trv_node_any(function->nodes[i], test, context)) {
            return true;
        }
    }
    return false;
}

static bool takes_symbols(const trv_function *function) {
    for (size_t i = 0; i < function->input_count; i++) {
        if (!trv_type_is_static(&function->inputs[i]->type)) {
            return true;
        }
    }
    return false;
}

static bool has_symbols(const void *context, const trv_node *node) {
    (void)context;
    bool is_found = node->op == TRV_OP_DIM_TO_VALUE;
    for (size_t i = 0; i < node->output_count; i++) {
        is_found = is_found || !trv_type_is_static(&node->outputs[i].type);
    }
    for (size_t i = 0; i < node->region_count; i++) {
        is_found = is_found || takes_symbols(node->regions[i].function);
    }
    return is_found;
}

bool trv_function_has_symbols(const trv_function *function) {
    return takes_symbols(function) || trv_function_any(function, has_symbols, NULL);
}

static void write_ids(trv_value *const *values, size_t count, trv_writer *key) {
    trv_write(key, &count, sizeof count);
    for (size_t i = 0; i < count; i++) {
        trv_write(key, &values[i]->id, sizeof(size_t));
    }
}

void trv_function_write_key(const trv_function *function, trv_writer *key) {
    write_ids(function->inputs, function->input_count, key);
    for (size_t i = 0; i < function->input_count; i++) {
        trv_write_text(key, TRV_SHOW_TYPE(&function->inputs[i]->type));
    }

    trv_write(key, &function->node_count, sizeof(size_t));
    for (size_t i = 0; i < function->node_count; i++) {
        const trv_node *node = function->nodes[i];
        size_t head[] = {node->op, node->input_count, node->region_count, node->output_count,
                         node->output_count > 0 ? node->outputs[0].id : 0};
        trv_write(key, head, sizeof head);
        write_ids(node->inputs, node->dependency_count, key);
        trv_attributes_write_key(trv_ops[node->op].schema, node->attributes, key);
        for (size_t k = 0; k < node->region_count; k++) {
            trv_function_write_key(node->regions[k].function, key);
        }
    }
    write_ids(function->outputs, function->output_count, key);
}

const trv_type *trv_value_type(const trv_value *value) {
    static const trv_type none = {TRV_DTYPE_NONE};
    return value ? &value->type : &none;
}

trv_tensor *trv_match_constant(const trv_value *value) {
    const trv_node *node = trv_match(value, TRV_OP_CONSTANT);
    return node ? ((const trv_constant_attributes *)node->attributes)->tensor : NULL;
}

bool trv_match_scalar(const trv_value *value, double *out_scalar) {
    while (trv_match(value, TRV_OP_BROADCAST) || trv_match(value, TRV_OP_RESHAPE)) {
        value = value->node->inputs[0];
    }

    const trv_tensor *tensor = trv_match_constant(value);
    if (!tensor || !trv_tensor_data(tensor) || trv_type_elements(&tensor->type) != 1) {
        return false;
    }
    *out_scalar = trv_element_get_f64(tensor->type.dtype, tensor->data, 0);
    return true;
}
