// Turns an operation into a checked node. This is the IR's verifier: there is no other way in.
#include "ir/builder.h"
#include "ir/shape.h"

static trv_status check_counts(const trv_operation *operation, size_t output_count) {
    const trv_op_info *info = &trv_ops[operation->op];
    size_t count = operation->input_count;
    TRV_EXPECT(count >= info->fewest_inputs, "expected at least %zu operands, found %zu",
               info->fewest_inputs, count);
    TRV_EXPECT(count <= info->most_inputs, "expected at most %zu operands, found %zu",
               info->most_inputs, count);
    TRV_EXPECT(info->outputs == TRV_ANY_COUNT || info->outputs == output_count,
               "expected %zu results, found %zu", info->outputs, output_count);
    TRV_EXPECT(operation->region_count == 0 || trv_op_has(operation->op, TRV_HAS_REGIONS),
               "expected no regions, found %zu", operation->region_count);
    TRV_EXPECT(operation->inputs || count == 0, "the list of operands is NULL");
    TRV_EXPECT(operation->regions || operation->region_count == 0, "the list of regions is NULL");
    return TRV_OK;
}

static trv_status check_operand(trv_op op, const trv_value *value, size_t index) {
    TRV_EXPECT(value, "operand %zu is NULL", index);
    const trv_type *type = &value->type;
    if (type->storage == TRV_SPARSE) {
        TRV_EXPECT(trv_op_has(op, TRV_TAKES_SPARSE), "operand %zu cannot be sparse", index);
    } else if (type->storage == TRV_PACKED || trv_dtype_is(type->dtype, TRV_KIND_QUANTIZED)) {
        TRV_EXPECT(trv_op_has(op, TRV_TAKES_WEIGHTS), "operand %zu cannot be quantized", index);
    }
    return TRV_OK;
}

// Counts the symbols in the node's attributes or, with `witnesses`, lists a value for each.
static trv_status find_witnesses(trv_builder *builder, const trv_node *node, trv_value **witnesses,
                                 size_t *out_count) {
    const trv_schema *schema = trv_ops[node->op].schema;
    const trv_value_list *known = &builder->root->witnesses;
    *out_count = 0;

    for (size_t i = 0; i < schema->field_count; i++) {
        size_t count = 0;
        const int64_t *dims = trv_field_dims(&schema->fields[i], node->attributes, &count);
        for (size_t k = 0; k < count; k++) {
            if (!trv_dim_is_symbol(dims[k])) {
                continue;
            }

            size_t symbol = trv_symbol_index(dims[k]);
            TRV_EXPECT(symbol < known->count && known->items[symbol],
                       "%s holds a symbol that is not in the type of any value",
                       schema->fields[i].name);
            if (witnesses) {
                TRV_TRY(
                    trv_builder_localize(builder, known->items[symbol], &witnesses[*out_count]));
            }
            ++*out_count;
        }
    }
    return TRV_OK;
}

static trv_status close_regions(trv_builder *builder, const trv_operation *operation,
                                trv_node *node) {
    node->region_count = operation->region_count;
    if (node->region_count > 0) {
        TRV_TRY(TRV_NEW(&builder->function->arena.allocator, node->regions, node->region_count));
    }

    for (size_t i = 0; i < node->region_count; i++) {
        trv_builder *region = operation->regions[i];
        TRV_EXPECT(region && region->parent == builder, "region %zu is not one of this builder", i);
        node->regions[i] = (trv_region_use){.function = region->function,
                                            .argument_count = region->inputs.count,
                                            .capture_count = region->captured.count};
        TRV_TRY(trv_builder_close(region));
        node->has_effect |= region->function->has_effect;
    }
    return TRV_OK;
}

static trv_status connect_inputs(trv_builder *builder, const trv_operation *operation,
                                 trv_node *node) {
    size_t witness_count = 0;
    TRV_TRY(find_witnesses(builder, node, NULL, &witness_count));
    node->input_count = operation->input_count;
    node->dependency_count = node->input_count + witness_count;
    for (size_t i = 0; i < node->region_count; i++) {
        node->dependency_count += node->regions[i].capture_count;
    }
    TRV_TRY(TRV_NEW(&builder->function->arena.allocator, node->inputs, node->dependency_count));

    trv_value **next = node->inputs;
    for (size_t i = 0; i < node->input_count; i++) {
        TRV_TRY(check_operand(node->op, operation->inputs[i], i));
        TRV_TRY(trv_builder_localize(builder, operation->inputs[i], next++));
    }
    for (size_t i = 0; i < node->region_count; i++) {
        node->regions[i].captures = next;
        for (size_t k = 0; k < node->regions[i].capture_count; k++) {
            trv_value *captured = operation->regions[i]->captured.items[k];
            TRV_EXPECT(captured->function, "region %zu uses a value that has been dropped", i);
            *next++ = captured;
        }
    }
    return witness_count > 0 ? find_witnesses(builder, node, next, &witness_count) : TRV_OK;
}

// A check of shapes that has passed on numbers has nothing left to do.
static bool is_settled_check(const trv_node *node) {
    bool is_settled = trv_node_has(node, TRV_CHECKS_SHAPES);
    for (size_t i = 0; is_settled && i < node->input_count; i++) {
        is_settled = trv_type_is_static(trv_input_type(node, i));
    }
    return is_settled;
}

trv_status trv_builder_make_node(trv_builder *builder, const trv_operation *operation,
                                 size_t output_count, trv_node **out_node) {
    TRV_EXPECT(!builder->is_finished, "the builder is already finished");
    TRV_TRY(check_counts(operation, output_count));

    const trv_op_info *info = &trv_ops[operation->op];
    const trv_allocator *arena = &builder->function->arena.allocator;
    trv_arena *keeper = builder->recorder ? &builder->function->arena : &builder->root->scratch;
    void *attributes = NULL;
    TRV_TRY(trv_attributes_copy(info->schema, operation->attributes, arena, &attributes));
    TRV_TRY(trv_attributes_keep(info->schema, attributes, keeper));

    trv_node *node = NULL;
    TRV_TRY(TRV_NEW(arena, node, 1));
    *node = (trv_node){.op = operation->op,
                       .has_effect = trv_op_has(operation->op, TRV_HAS_EFFECT),
                       .label = builder->label,
                       .attributes = attributes,
                       .output_count = output_count};
    TRV_TRY(close_regions(builder, operation, node));
    TRV_TRY(connect_inputs(builder, operation, node));

    TRV_TRY(TRV_NEW(arena, node->outputs, output_count));
    TRV_TRY(info->infer(node));
    node->has_effect = node->has_effect && !is_settled_check(node);
    for (size_t i = 0; i < output_count; i++) {
        node->outputs[i].node = node;
        TRV_TRY(trv_builder_define(builder, &node->outputs[i]));
    }

    *out_node = node;
    return TRV_OK;
}

// The results may take the place of the operands, so they are written last.
static trv_status add_node(trv_builder *builder, const trv_operation *operation,
                           trv_value **out_outputs, size_t output_count) {
    trv_node *node = NULL;
    TRV_TRY(trv_builder_make_node(builder, operation, output_count, &node));
    TRV_TRY(TRV_ARRAY_PUSH(&builder->root->scratch.allocator, &builder->nodes, node));
    for (size_t i = 0; i < output_count; i++) {
        out_outputs[i] = &node->outputs[i];
    }
    return TRV_OK;
}

// "LABEL: add(f32[2], f32[3]): CAUSE"
static trv_status explain(trv_builder *builder, const trv_operation *operation, trv_status cause) {
    enum {
        MOST_SHOWN = 6
    };
    trv_writer text = {&builder->runtime->allocator};
    trv_write_format(&text, "%s%s%s(", builder->label, builder->label[0] ? ": " : "",
                     trv_ops[operation->op].name);

    for (size_t i = 0; operation->inputs && i < operation->input_count && i <= MOST_SHOWN; i++) {
        trv_write_text(&text, i > 0 ? ", " : "");
        trv_write_text(&text, i < MOST_SHOWN ? TRV_SHOW_TYPE(trv_value_type(operation->inputs[i]))
                                             : "...");
    }

    trv_status status = trv_annotate(cause, "%s)", trv_writer_string(&text).data);
    trv_writer_free(&text);
    return status;
}

void trv_emit_operation(trv_builder *builder, const trv_operation *operation,
                        trv_value **out_outputs, size_t output_count) {
    if (!out_outputs && output_count > 0) {
        trv_builder_fail(builder, "%s: the list of results is NULL", trv_ops[operation->op].name);
        return;
    }

    if (!trv_builder_failed(builder)) {
        trv_status status = (builder->recorder ? builder->recorder->record : add_node)(
            builder, operation, out_outputs, output_count);
        trv_builder_check(builder, status ? explain(builder, operation, status) : TRV_OK);
    }
    for (size_t i = 0; i < output_count && trv_builder_failed(builder); i++) {
        out_outputs[i] = NULL;
    }
}

trv_value *trv_emit(trv_builder *builder, trv_op op, const void *attributes,
                    trv_value *const *inputs, size_t input_count) {
    trv_value *output = NULL;
    trv_emit_operation(builder, &(trv_operation){op, attributes, inputs, input_count}, &output, 1);
    return output;
}
