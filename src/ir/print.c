// The readable listing of a module. Values are numbered in the order in which they were built:
//
//     main(%0 x: f32[?0,4]) {
//       %1 = constant {tensor = 2} : f32[]
//       %2 = broadcast %1 {dims = [?0,4], axes = []} : f32[?0,4]
//       %3 = mul %0, %2 : f32[?0,4]  // label
//       return %3
//     }
#include "base/number.h"
#include "ir/module.h"
#include "ir/ops/attributes.h"

enum {
    MOST_ELEMENTS_SHOWN = 8
};

static void write_tensor(const trv_tensor *tensor, trv_writer *writer) {
    trv_dtype dtype = tensor->type.dtype;
    if (!trv_tensor_data(tensor) || !trv_dtype_is(dtype, TRV_KIND_PLAIN) ||
        trv_type_elements(&tensor->type) > MOST_ELEMENTS_SHOWN) {
        trv_write_format(writer, "<%zu bytes>", tensor->size);
        return;
    }

    trv_write_text(writer, tensor->type.rank > 0 ? "[" : "");
    for (size_t i = 0; i < trv_type_elements(&tensor->type); i++) {
        trv_write_text(writer, i > 0 ? "," : "");
        if (trv_dtype_is(dtype, TRV_KIND_FLOAT)) {
            trv_write_format(writer, "%.9g", trv_element_get_f64(dtype, tensor->data, i));
        } else {
            trv_write_format(writer, dtype == TRV_U64 ? "%llu" : "%lld",
                             (long long)trv_element_get_i64(dtype, tensor->data, i));
        }
    }
    trv_write_text(writer, tensor->type.rank > 0 ? "]" : "");
}

static void write_list(const trv_attribute_list *list, trv_writer *writer) {
    trv_write_text(writer, "[");
    for (size_t i = 0; i < list->count; i++) {
        trv_write_format(writer, "%s%s", i > 0 ? "," : "", list->items[i].name);
    }
    trv_write_text(writer, "]");
}

static void write_field(trv_field_kind kind, const void *place, trv_writer *writer) {
    switch (kind) {
    case TRV_FIELD_BOOL:
        trv_write_text(writer, *(const bool *)place ? "true" : "false");
        break;
    case TRV_FIELD_INT:
    case TRV_FIELD_DIM:
        if (kind == TRV_FIELD_DIM && trv_dim_is_symbol(*(const int64_t *)place)) {
            trv_write_format(writer, "?%zu", trv_symbol_index(*(const int64_t *)place));
        } else {
            trv_write_format(writer, "%lld", (long long)*(const int64_t *)place);
        }
        break;
    case TRV_FIELD_INTS:
    case TRV_FIELD_DIMS:
        trv_write_text(writer, TRV_SHOW_INTS(place));
        break;
    case TRV_FIELD_FLOAT:
        trv_write_text(writer, trv_format_f64(*(const double *)place).text);
        break;
    case TRV_FIELD_DTYPE:
        trv_write_text(writer, trv_dtype_name(*(const trv_dtype *)place));
        break;
    case TRV_FIELD_OP:
        trv_write_text(writer, *(const trv_op *)place < TRV_OP_COUNT
                                   ? trv_ops[*(const trv_op *)place].name
                                   : "none");
        break;
    case TRV_FIELD_TEXT:
        trv_write_format(writer, "\"%s\"",
                         *(const char *const *)place ? *(const char *const *)place : "");
        break;
    case TRV_FIELD_TENSOR:
        write_tensor(*(trv_tensor *const *)place, writer);
        break;
    case TRV_FIELD_CUSTOM_OP:
        trv_write_text(writer, (*(trv_custom_op *const *)place)->options.name);
        break;
    case TRV_FIELD_LIST:
        write_list(place, writer);
        break;
    }
}

static void write_values(trv_value *const *values, size_t count, trv_writer *writer) {
    for (size_t i = 0; i < count; i++) {
        trv_write_format(writer, "%s %%%zu", i > 0 ? "," : "", values[i]->id);
    }
}

static void write_node(const trv_node *node, trv_writer *writer) {
    for (size_t i = 0; i < node->output_count; i++) {
        trv_write_format(writer, "%%%zu%s", node->outputs[i].id,
                         i + 1 < node->output_count ? ", " : " = ");
    }
    trv_write_text(writer, trv_ops[node->op].name);
    write_values(node->inputs, node->input_count, writer);

    const trv_schema *schema = trv_ops[node->op].schema;
    for (size_t i = 0; i < schema->field_count; i++) {
        const trv_field *field = &schema->fields[i];
        trv_write_format(writer, "%s%s = ", i > 0 ? ", " : " {", field->name);
        write_field(field->kind, trv_field_in(field, node->attributes), writer);
    }
    trv_write_text(writer, schema->field_count > 0 ? "}" : "");

    for (size_t i = 0; i < node->output_count; i++) {
        trv_write_format(writer, "%s%s", i > 0 ? ", " : " : ",
                         TRV_SHOW_TYPE(&node->outputs[i].type));
    }
    trv_write_format(writer, "%s%s\n", node->label[0] ? "  // " : "", node->label);
}

// A region numbers its values afresh, and shows a capture as "%INNER = outer %OUTER".
static void write_signature(const trv_function *function, const trv_region_use *region,
                            trv_writer *writer) {
    trv_write_text(writer, "(");
    for (size_t i = 0; i < function->input_count; i++) {
        const trv_port *port = &function->input_ports[i];
        trv_write_format(writer, "%s%%%zu", i > 0 ? ", " : "", function->inputs[i]->id);
        if (region && i >= region->argument_count) {
            trv_write_format(writer, " = outer %%%zu",
                             region->captures[i - region->argument_count]->id);
        } else {
            trv_write_format(writer, "%s%s: %s", port->name[0] ? " " : "", port->name,
                             TRV_SHOW_TYPE(&port->type));
        }
    }
    trv_write_text(writer, ") {\n");
}

static void write_function(const trv_function *function, const char *name,
                           const trv_region_use *region, int indent, trv_writer *writer) {
    trv_write_format(writer, "%*s%s", indent, "", name);
    write_signature(function, region, writer);

    for (size_t i = 0; i < function->node_count; i++) {
        const trv_node *node = function->nodes[i];
        trv_write_format(writer, "%*s", indent + 2, "");
        write_node(node, writer);
        for (size_t k = 0; k < node->region_count; k++) {
            write_function(node->regions[k].function, "region", &node->regions[k], indent + 4,
                           writer);
        }
    }

    trv_write_format(writer, "%*sreturn", indent + 2, "");
    write_values(function->outputs, function->output_count, writer);
    trv_write_format(writer, "\n%*s}\n", indent, "");
}

void trv_function_write(const trv_function *function, const char *name, trv_writer *writer) {
    write_function(function, name, NULL, 0, writer);
}

trv_status trv_module_print(const trv_module *module, trv_tensor **out_text) {
    TRV_REQUIRE_ARGUMENT(out_text);
    *out_text = NULL;
    TRV_REQUIRE_ARGUMENT(module);

    trv_writer writer = {&module->runtime->allocator};
    const trv_module_entry *entries = module->entries.items;
    for (size_t i = 0; i < module->entries.count; i++) {
        size_t first = trv_module_first_entry(module, i);
        if (first < i) {
            trv_write_format(&writer, "%s = %s\n", entries[i].name, entries[first].name);
        } else {
            trv_function_write(entries[i].function, entries[i].name, &writer);
        }
    }
    return trv_tensor_from_writer(module->runtime, &writer, out_text);
}
