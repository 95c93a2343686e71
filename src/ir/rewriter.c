#include "ir/rewriter.h"

#include <trivet/control.h>
#include <trivet/ops.h>

#include "ir/broadcasting.h"
#include "ir/ops/sparse.h"
#include "ir/shape.h"

bool trv_rewriter_init(trv_rewriter *rewriter, trv_builder *builder, const trv_function *source,
                       trv_rewrite_rule *rule, void *context) {
    *rewriter = (trv_rewriter){builder, source, rule, context};
    rewriter->values = trv_builder_allocate(builder, source->value_count, sizeof(trv_value *));
    rewriter->dims = trv_builder_allocate(builder, 1, sizeof(trv_map));
    if (trv_builder_failed(builder)) {
        return false;
    }

    rewriter->dims->allocator = &builder->root->scratch.allocator;
    return true;
}

// What `symbol` has become, which is `dim` if this is its first appearance.
static int64_t bind_symbol(trv_rewriter *rewriter, int64_t symbol, int64_t dim) {
    uintptr_t bound = dim;
    if (!trv_map_get_integer(rewriter->dims, symbol, &bound)) {
        bound = dim == TRV_DIM_UNKNOWN ? trv_builder_symbol(rewriter->builder) : dim;
        trv_builder_check(rewriter->builder, trv_map_put_integer(rewriter->dims, symbol, bound));
    }
    return (int64_t)bound;
}

int64_t trv_rewriter_dim(trv_rewriter *rewriter, int64_t dim) {
    return trv_dim_is_symbol(dim) ? bind_symbol(rewriter, dim, TRV_DIM_UNKNOWN) : dim;
}

trv_type trv_rewriter_type(trv_rewriter *rewriter, trv_type type) {
    for (int axis = 0; axis < type.rank; axis++) {
        type.dims[axis] = trv_rewriter_dim(rewriter, type.dims[axis]);
    }
    return type;
}

bool trv_rewriter_set(trv_rewriter *rewriter, const trv_value *value, trv_value *replacement) {
    rewriter->values[value->id] = replacement;
    if (!replacement || replacement->type.rank != value->type.rank) {
        return true;
    }

    for (int axis = 0; axis < value->type.rank; axis++) {
        int64_t symbol = value->type.dims[axis];
        int64_t dim = replacement->type.dims[axis];
        int64_t bound = trv_dim_is_symbol(symbol) ? bind_symbol(rewriter, symbol, dim) : dim;
        if (!trv_dims_agree(bound, dim)) {
            trv_builder_fail(rewriter->builder, "%s does not fit %s, where ?%zu is already %lld",
                             TRV_SHOW_TYPE(&replacement->type), TRV_SHOW_TYPE(&value->type),
                             trv_symbol_index(symbol), (long long)bound);
        }
    }
    return true;
}

// A sparse value can take the place of a dense input.
static void set_input(trv_rewriter *rewriter, size_t index, trv_value *value) {
    const trv_value *input = rewriter->source->inputs[index];
    bool is_dense = input->type.storage == TRV_DENSE;
    trv_rewriter_set(rewriter, input,
                     is_dense ? trv_dense_stand_in(rewriter->builder, value) : value);
}

static void add_input(trv_rewriter *rewriter, size_t index, const trv_type *new_type) {
    const trv_port *port = &rewriter->source->input_ports[index];
    trv_type type = trv_rewriter_type(rewriter, new_type ? *new_type : port->type);
    set_input(rewriter, index, trv_input(rewriter->builder, port->name, type));
}

// A stream frees its label whenever its queue runs, which any node may cause.
static const char *keep_label(trv_builder *builder) {
    size_t size = strlen(builder->label) + 1;
    char *copy = size > 1 ? trv_builder_allocate(builder, size, 1) : NULL;
    return copy ? memcpy(copy, builder->label, size) : "";
}

void trv_rewriter_replay_nodes(trv_rewriter *rewriter) {
    trv_builder *builder = rewriter->builder;
    const char *outer_label = keep_label(builder);

    for (size_t i = 0; i < rewriter->source->node_count && !trv_builder_failed(builder); i++) {
        const trv_node *node = rewriter->source->nodes[i];
        trv_builder_label(builder, node->label[0] ? node->label : outer_label);
        if (!rewriter->rule || !rewriter->rule(rewriter, node)) {
            trv_rewriter_copy(rewriter, node);
        }
    }

    builder->label = "";
    trv_builder_label(builder, outer_label);
}

static void replay(trv_rewriter *rewriter) {
    trv_rewriter_replay_nodes(rewriter);
    for (size_t i = 0; i < rewriter->source->output_count; i++) {
        trv_output(rewriter->builder, rewriter->source->output_ports[i].name,
                   trv_rewriter_get(rewriter, rewriter->source->outputs[i]));
    }
}

// What the region captured, it now uses directly.
static bool enter_region(trv_rewriter *outer, const trv_region_use *region, trv_builder *builder,
                         trv_rewriter *inner) {
    if (!trv_rewriter_init(inner, builder, region->function, outer->rule, outer->context)) {
        return false;
    }

    inner->dims = outer->dims;
    for (size_t i = 0; i < region->argument_count; i++) {
        add_input(inner, i, NULL);
    }
    for (size_t i = 0; i < region->capture_count; i++) {
        trv_rewriter_set(inner, region->function->inputs[region->argument_count + i],
                         trv_rewriter_get(outer, region->captures[i]));
    }
    return true;
}

static trv_builder *rewrite_region(trv_rewriter *outer, const trv_region_use *region) {
    trv_rewriter inner;
    if (!enter_region(outer, region, trv_region(outer->builder), &inner)) {
        return NULL;
    }

    replay(&inner);
    return inner.builder;
}

void trv_rewriter_inline(trv_rewriter *rewriter, const trv_node *node,
                         const trv_region_use *region) {
    trv_rewriter inner;
    if (!enter_region(rewriter, region, rewriter->builder, &inner)) {
        return;
    }

    trv_rewriter_replay_nodes(&inner);
    for (size_t i = 0; i < node->output_count; i++) {
        trv_rewriter_set(rewriter, &node->outputs[i],
                         trv_rewriter_get(&inner, region->function->outputs[i]));
    }
}

static const void *replace_symbols(trv_rewriter *rewriter, const trv_node *node,
                                   trv_attribute_storage *storage) {
    const trv_schema *schema = trv_ops[node->op].schema;
    if (node->dependency_count == node->input_count || schema->size == 0) {
        return node->attributes;
    }

    memcpy(storage, node->attributes, schema->size);
    for (size_t i = 0; i < schema->field_count; i++) {
        size_t count = 0;
        int64_t *dims = trv_field_dims(&schema->fields[i], storage, &count);
        for (size_t k = 0; k < count; k++) {
            dims[k] = trv_rewriter_dim(rewriter, dims[k]);
        }
    }
    return storage;
}

bool trv_rewriter_operation(trv_rewriter *rewriter, const trv_node *node,
                            trv_attribute_storage *storage, trv_operation *out_operation) {
    trv_value **inputs = trv_builder_allocate(rewriter->builder, node->input_count, sizeof *inputs);
    for (size_t i = 0; inputs && i < node->input_count; i++) {
        inputs[i] = trv_rewriter_get(rewriter, node->inputs[i]);
    }

    trv_builder **regions =
        node->region_count > 0
            ? trv_builder_allocate(rewriter->builder, node->region_count, sizeof *regions)
            : NULL;
    for (size_t i = 0; regions && i < node->region_count; i++) {
        regions[i] = rewrite_region(rewriter, &node->regions[i]);
    }

    *out_operation = (trv_operation){node->op, replace_symbols(rewriter, node, storage),
                                     inputs,   node->input_count,
                                     regions,  node->region_count};
    return !trv_builder_failed(rewriter->builder);
}

void trv_rewriter_replace(trv_rewriter *rewriter, const trv_node *node,
                          const trv_operation *operation, trv_decomposition *build) {
    trv_value **outputs =
        trv_builder_allocate(rewriter->builder, node->output_count, sizeof *outputs);
    if (!outputs) {
        return;
    }

    if (build) {
        build(rewriter->builder, operation, outputs);
    } else {
        trv_emit_operation(rewriter->builder, operation, outputs, node->output_count);
    }
    for (size_t i = 0; i < node->output_count; i++) {
        trv_rewriter_set(rewriter, &node->outputs[i], outputs[i]);
    }
}

// Whether an operand's symbol has become 1, and may now need broadcasting.
static bool has_new_one(const trv_node *node, const trv_operation *operation) {
    for (size_t i = 0; i < node->input_count; i++) {
        const trv_type *before = trv_input_type(node, i);
        const trv_type *after = &operation->inputs[i]->type;
        for (int axis = 0; axis < before->rank && before->rank == after->rank; axis++) {
            if (after->dims[axis] == 1 && before->dims[axis] != 1) {
                return true;
            }
        }
    }
    return false;
}

void trv_rewriter_copy(trv_rewriter *rewriter, const trv_node *node) {
    trv_attribute_storage storage;
    trv_operation operation;
    if (trv_rewriter_operation(rewriter, node, &storage, &operation)) {
        bool broadcasts = (trv_op_is_elementwise(node->op) || node->op == TRV_OP_DOT) &&
                          has_new_one(node, &operation);
        trv_rewriter_replace(rewriter, node, &operation, broadcasts ? trv_emit_broadcasting : NULL);
    }
}

// An input becomes its entry in `constants` if it has one, and else takes its entry in `types`.
static trv_status rewrite(const trv_function *function, trv_tensor *const *constants,
                          const trv_type *types, trv_rewrite_rule *rule, void *context,
                          trv_function **out_function) {
    *out_function = NULL;
    trv_builder *builder = NULL;
    TRV_TRY(trv_builder_create(function->runtime, &builder));

    trv_rewriter rewriter;
    if (trv_rewriter_init(&rewriter, builder, function, rule, context)) {
        // Constants go first, so that the symbols which they settle are numbers in the inputs.
        for (size_t i = 0; constants && i < function->input_count; i++) {
            set_input(&rewriter, i, constants[i] ? trv_constant(builder, constants[i]) : NULL);
        }
        for (size_t i = 0; i < function->input_count; i++) {
            if (!constants || !constants[i]) {
                add_input(&rewriter, i, types ? &types[i] : NULL);
            }
        }
        replay(&rewriter);
    }

    return trv_builder_consume(builder, out_function);
}

trv_status trv_rewrite(const trv_function *function, trv_rewrite_rule *rule, void *context,
                       trv_function **out_function) {
    return rewrite(function, NULL, NULL, rule, context, out_function);
}

trv_status trv_rewrite_with_types(const trv_function *function, const trv_type *types,
                                  trv_rewrite_rule *rule, void *context,
                                  trv_function **out_function) {
    return rewrite(function, NULL, types, rule, context, out_function);
}

trv_status trv_function_bind(const trv_function *function, trv_tensor *const *constants,
                             size_t count, trv_function **out_function) {
    TRV_REQUIRE_ARGUMENT(out_function);
    *out_function = NULL;
    TRV_REQUIRE_ARGUMENT(function);
    TRV_REQUIRE_ARGUMENT(constants || count == 0);
    TRV_EXPECT(count == function->input_count, "the function has %zu inputs, but %zu were given",
               function->input_count, count);

    for (size_t i = 0; i < count; i++) {
        if (constants[i]) {
            trv_type type = constants[i]->type;
            type.storage =
                type.storage == TRV_SPARSE ? function->inputs[i]->type.storage : type.storage;
            TRV_TRY(trv_function_check_input(function, i, &type));
        }
    }
    return rewrite(function, constants, NULL, NULL, NULL, out_function);
}
