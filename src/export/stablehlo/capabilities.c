// Which nodes StableHLO can express, and the error that lists the others.
#include "export/stablehlo/spelling.h"
#include "export/stablehlo/writer.h"
#include "ir/ops/attributes.h"

// Quantized weights are dequantized beforehand, so only constants and cuts of them will do.
static bool is_expressible(const trv_value *value) {
    if (value->type.storage != TRV_DENSE) {
        return false;
    }
    if (!trv_dtype_is(value->type.dtype, TRV_KIND_QUANTIZED)) {
        return true;
    }

    while (trv_match(value, TRV_OP_SLICE)) {
        value = value->node->inputs[0];
    }
    return trv_match_constant(value) != NULL;
}

// XLA gives a reducer or a comparator nothing but its arguments. Constants are repeated inside.
static bool has_closed_regions(const trv_node *node) {
    bool is_control = trv_op_has(node->op, TRV_IS_CONTROL);
    for (size_t i = 0; !is_control && i < node->region_count; i++) {
        for (size_t k = 0; k < node->regions[i].capture_count; k++) {
            if (!trv_match_constant(node->regions[i].captures[k])) {
                return false;
            }
        }
    }
    return true;
}

// NULL if the node can be written, and otherwise what follows its name in the list.
static const char *find_obstacle(const trv_node *node) {
    if (!trv_spellings[node->op].name && !trv_ops[node->op].decompose && !trv_is_legalized(node)) {
        return "";
    }

    for (size_t i = 0; i < node->input_count + node->output_count; i++) {
        const trv_value *value =
            i < node->input_count ? node->inputs[i] : &node->outputs[i - node->input_count];
        if (!is_expressible(value)) {
            return value->type.storage == TRV_DENSE ? " of quantized values that are not constant"
                                                    : " of sparse or packed values";
        }
    }
    return has_closed_regions(node) ? NULL : " whose region uses values from outside";
}

static bool takes(const void *context, const trv_node *node) {
    (void)context;
    return !find_obstacle(node);
}

const trv_capabilities trv_stablehlo_capabilities = {takes};

// The list starts and ends with its separator, so that an entry is found only as a whole.
static void add_to_list(trv_writer *list, const char *kind, const char *name, const char *reason) {
    size_t end = list->bytes.count;
    trv_write_format(list, "%s%s%s, ", kind, name, reason);
    if (list->failed) {
        return;
    }

    trv_string all = trv_writer_string(list);
    if (trv_string_find(all, trv_string_slice(all, end - 2, all.size), 0) < end - 2) {
        trv_writer_truncate(list, end);
    }
}

// The builder has bounded the nesting of regions.
static void list_nodes(const trv_function *function, trv_writer *list) {
    for (size_t i = 0; i < function->node_count; i++) {
        const trv_node *node = function->nodes[i];
        const char *obstacle = find_obstacle(node);
        if (obstacle && node->op == TRV_OP_CUSTOM) {
            const trv_custom_attributes *custom = node->attributes;
            add_to_list(list, "custom op ", custom->op->options.name, "");
        } else if (obstacle) {
            add_to_list(list, "", trv_ops[node->op].name, obstacle);
        }

        for (size_t k = 0; k < node->region_count; k++) {
            list_nodes(node->regions[k].function, list);
        }
    }
}

static void list_ports(const trv_port *ports, size_t count, const char *side, trv_writer *list) {
    for (size_t i = 0; i < count; i++) {
        const trv_type *type = &ports[i].type;
        if (type->storage != TRV_DENSE || !trv_dtype_is(type->dtype, TRV_KIND_PLAIN)) {
            add_to_list(list, side, TRV_SHOW_TYPE(type), "");
        }
    }
}

trv_status trv_stablehlo_check(const trv_module *module) {
    trv_writer list = {&module->runtime->allocator};
    trv_write_text(&list, ", ");
    for (size_t i = 0; i < module->entries.count; i++) {
        const trv_function *function = module->entries.items[i].function;
        list_ports(function->input_ports, function->input_count, "the input ", &list);
        list_nodes(function, &list);
        list_ports(function->output_ports, function->output_count, "the output ", &list);
    }

    trv_status status = trv_writer_status(&list);
    if (!status && list.bytes.count > 2) {
        status = trv_fail(TRV_UNSUPPORTED, "StableHLO cannot express: %.*s",
                          (int)(list.bytes.count - 4), list.bytes.items + 2);
    }
    trv_writer_free(&list);
    return status;
}
