// Which nodes must stay on the host, and why. The builder has bounded the nesting of regions, over
// which these functions recurse.
#include "passes/partition/steps.h"

enum {
    MOST_REPEATED_NODES = 8, // In a chain of views of a constant.
    MOST_KEY_NODES = 48,     // Visited in the search through what makes one key of a sort.
};

trv_dtype trv_port_dtype(const trv_capabilities *capabilities, trv_dtype dtype) {
    uint32_t refused = capabilities->missing_dtypes | capabilities->inner_dtypes;
    if (!(refused & TRV_DTYPE_BIT(dtype))) {
        return dtype;
    }

    trv_dtype wider = trv_dtype_is(dtype, TRV_KIND_FLOAT) ? TRV_F32 : TRV_I32;
    bool is_carried = !(capabilities->missing_dtypes & TRV_DTYPE_BIT(dtype)) &&
                      trv_dtype_size(dtype) < trv_dtype_size(wider) &&
                      !(refused & TRV_DTYPE_BIT(wider));
    return is_carried ? wider : TRV_DTYPE_NONE;
}

static const trv_value *value_of(const trv_node *node, size_t index) {
    return index < node->dependency_count ? node->inputs[index]
                                          : &node->outputs[index - node->dependency_count];
}

// NULL if the device itself has nothing against the node.
static const char *ask_device(const trv_capabilities *capabilities, const trv_node *node) {
    if (node->op == TRV_OP_CUSTOM) {
        return "it is a custom op";
    }

    for (size_t i = 0; i < node->dependency_count + node->output_count; i++) {
        const trv_type *type = &value_of(node, i)->type;
        if (type->storage == TRV_SPARSE) {
            return "it has a sparse value";
        }
        if (trv_port_dtype(capabilities, type->dtype) == TRV_DTYPE_NONE) {
            return "it has a value of a type that the device lacks";
        }
    }

    if (node->op == TRV_OP_CONSTANT || capabilities->takes(capabilities->context, node)) {
        return NULL;
    }
    const char *reason =
        capabilities->explain ? capabilities->explain(capabilities->context, node) : NULL;
    return reason ? reason : "the device does not take it";
}

static bool is_refused(const void *context, const trv_node *node) {
    const trv_capabilities *capabilities = context;
    return trv_node_has(node, TRV_CHECKS_INDICES)
               ? !capabilities->takes(capabilities->context, node)
               : ask_device(capabilities, node) != NULL;
}

bool trv_device_takes_all(const trv_capabilities *capabilities, const trv_function *function) {
    if (trv_function_any(function, is_refused, capabilities)) {
        return false;
    }

    for (size_t i = 0; i < function->input_count + function->output_count; i++) {
        const trv_type *type = i < function->input_count
                                   ? &function->input_ports[i].type
                                   : &function->output_ports[i - function->input_count].type;
        if (!trv_type_can_cross(type) || trv_port_dtype(capabilities, type->dtype) != type->dtype) {
            return false;
        }
    }
    return true;
}

static trv_status find_reason(const trv_split_target *target, const trv_node *node,
                              const char **out_reason) {
    TRV_TRY(trv_ask_user(&target->rules, node, out_reason));
    *out_reason = *out_reason ? *out_reason : ask_device(target->capabilities, node);

    for (size_t i = 0; i < node->region_count; i++) {
        const trv_function *region = node->regions[i].function;
        for (size_t k = 0; k < region->node_count && !*out_reason; k++) {
            TRV_TRY(find_reason(target, region->nodes[k], out_reason));
            *out_reason = *out_reason ? "a node in its region must stay on the host" : NULL;
        }
    }
    return TRV_OK;
}

// The length of the chain that ends in this node, or 0 if it is not to be repeated. `lengths` has
// that of the earlier nodes.
static int measure_chain(const trv_node *node, const unsigned char *lengths) {
    switch (node->op) {
    case TRV_OP_CONSTANT:
    case TRV_OP_IOTA:
        return 1;
    case TRV_OP_BROADCAST:
    case TRV_OP_RESHAPE:
    case TRV_OP_TRANSPOSE:
    case TRV_OP_SLICE:
    case TRV_OP_CONVERT: {
        const trv_node *source = node->inputs[0]->node;
        int length = source ? lengths[source->index] : 0;
        return length > 0 && length < MOST_REPEATED_NODES ? length + 1 : 0;
    }
    default:
        return 0;
    }
}

static bool can_all_cross(const trv_partition *partition, const trv_node *node) {
    for (size_t i = 0; i < node->dependency_count + node->output_count; i++) {
        const trv_value *value = value_of(node, i);
        if (!trv_is_repeated(partition, value) && !trv_type_can_cross(&value->type)) {
            return false;
        }
    }
    return true;
}

typedef struct key_search {
    const trv_node *sort;
    const trv_node *nodes[MOST_KEY_NODES];
    size_t count;
} key_search;

static bool is_carried_along(const trv_node *sort, const trv_value *value) {
    for (size_t i = 1; i < sort->input_count; i++) {
        if (sort->inputs[i] == value) {
            return true;
        }
    }
    return false;
}

// Whether a value is made, element by element, of constants and the sort's other operands alone.
static bool search_key(const trv_partition *partition, key_search *search, const trv_value *value) {
    const trv_node *node = value->node;
    if (is_carried_along(search->sort, value) || trv_is_repeated(partition, value)) {
        return true;
    }
    if (!node || search->count == MOST_KEY_NODES ||
        !(trv_op_is_elementwise(node->op) || node->op == TRV_OP_BITCAST)) {
        return false;
    }

    search->nodes[search->count++] = node;
    for (size_t i = 0; i < node->input_count; i++) {
        if (!search_key(partition, search, node->inputs[i])) {
            return false;
        }
    }
    return true;
}

// An imported sort has its comparator's work in front of it, as a key made from what it sorts. That
// belongs with the sort: on the device it would only double what crosses.
static void keep_key_with_sort(trv_partition *partition, const trv_node *sort) {
    key_search search = {sort};
    bool is_found = search_key(partition, &search, sort->inputs[0]);
    for (size_t i = 0; is_found && i < search.count; i++) {
        const char **reason = &partition->reasons[search.nodes[i]->index];
        *reason = *reason ? *reason : "it makes the key of a sort on the host";
    }
}

trv_status trv_choose_sides(const trv_split_target *target, trv_arena *scratch,
                            trv_partition *partition) {
    const trv_function *graph = partition->graph;
    unsigned char *lengths = NULL;
    bool *is_output = NULL;
    TRV_TRY(TRV_NEW(&scratch->allocator, lengths, graph->node_count));
    TRV_TRY(TRV_NEW(&scratch->allocator, is_output, graph->value_count));
    for (size_t i = 0; i < graph->output_count; i++) {
        is_output[graph->outputs[i]->id] = true;
    }

    for (size_t i = 0; i < graph->node_count; i++) {
        const trv_node *node = graph->nodes[i];
        const char *reason = NULL;
        TRV_TRY(find_reason(target, node, &reason));

        int length = measure_chain(node, lengths);
        if (node->op == TRV_OP_CONSTANT ||
            (length > 0 && !reason && !is_output[node->outputs[0].id])) {
            lengths[i] = length;
            partition->segment_of[i] = TRV_REPEATED;
        } else if (reason || !can_all_cross(partition, node)) {
            partition->reasons[i] =
                reason ? reason : "it has a quantized value that is no constant";
        }

        if (reason && node->op == TRV_OP_SORT) {
            keep_key_with_sort(partition, node);
        }
    }
    return TRV_OK;
}
