// The packing pass: finds a module's weights, has each packed once, and makes its functions use
// them.
//
// A weight is a constant, perhaps bitcast, followed by any transposes, slices and reshapes, at
// most one convert, and a widening from 16 bits. Two weights are the same if they take the same
// elements to the same type.
#include "backends/cpu/weights.h"

#include <trivet/elementwise.h>

#include "backends/cpu/convolution.h"
#include "backends/cpu/product.h"
#include "ir/ops/attributes.h"
#include "ir/ops/convolution.h"
#include "ir/rewriter.h"

enum {
    LONGEST_CHAIN = 8
};

// Part of a constant, and the type that it is converted to. `start` counts elements.
typedef struct derived_constant {
    trv_tensor *source;
    trv_view view;
    ptrdiff_t start;
    trv_dtype dtype;
} derived_constant;

typedef struct weight_key {
    uint64_t facts[9];
} weight_key;

typedef struct weight_table {
    trv_arena arena;
    TRV_ARRAY(trv_weight) weights;
    trv_map places; // By weight_key.
    bool has_changes;
} weight_table;

// ---- Matching ----

static void apply_slice(derived_constant *constant, const trv_node *node) {
    const trv_slice_attributes *slice = node->attributes;
    for (int axis = 0; axis < constant->view.type.rank; axis++) {
        int64_t count = node->outputs[0].type.dims[axis];
        constant->start += slice->starts.values[axis] * constant->view.strides[axis];
        constant->view.strides[axis] *= count > 1 ? slice->steps.values[axis] : 1;
        constant->view.type.dims[axis] = count;
    }
}

static bool is_plain_slice(const trv_node *node) {
    const trv_slice_attributes *slice = node->attributes;
    for (int axis = 0; axis < slice->starts.count; axis++) {
        if (trv_dim_is_symbol(slice->starts.values[axis]) ||
            trv_dim_is_symbol(slice->steps.values[axis])) {
            return false;
        }
    }
    return true;
}

static bool apply(derived_constant *constant, const trv_node *node) {
    const trv_type *type = &node->outputs[0].type;
    if (!trv_type_is_static(type) || trv_type_elements(type) == 0) {
        return false;
    }

    trv_view before = constant->view;
    trv_ints dims = trv_type_dims(type);
    switch (node->op) {
    case TRV_OP_TRANSPOSE:
        constant->view =
            trv_view_transpose(&before, &((const trv_axes_attributes *)node->attributes)->axes);
        return true;
    case TRV_OP_RESHAPE:
        return trv_view_reshape(&before, &dims, &constant->view);
    case TRV_OP_SLICE:
        if (!is_plain_slice(node)) {
            return false;
        }
        apply_slice(constant, node);
        return true;
    default:
        // The kernels widen f16 and bf16 themselves, so those are smaller as they are.
        if ((constant->dtype == TRV_F16 || constant->dtype == TRV_BF16) && type->dtype == TRV_F32) {
            return true;
        }
        if (constant->dtype != before.type.dtype) {
            return false;
        }
        constant->dtype = type->dtype;
        return true;
    }
}

static bool is_link(const trv_node *node) {
    return node && (node->op == TRV_OP_TRANSPOSE || node->op == TRV_OP_RESHAPE ||
                    node->op == TRV_OP_SLICE || node->op == TRV_OP_CONVERT);
}

static bool match_constant(const trv_value *value, derived_constant *out_constant) {
    const trv_node *chain[LONGEST_CHAIN];
    size_t length = 0;
    for (; length < LONGEST_CHAIN && is_link(value->node); value = value->node->inputs[0]) {
        chain[length++] = value->node;
    }

    // Elements that are not aligned in their file come as bytes, which packing reads just as well.
    const trv_node *bitcast = trv_match(value, TRV_OP_BITCAST);
    trv_tensor *source = trv_match_constant(bitcast ? bitcast->inputs[0] : value);
    if (!source || source->type.storage != TRV_DENSE || source->size == 0) {
        return false;
    }

    *out_constant = (derived_constant){source, trv_view_dense((trv_address){0}, &value->type), 0,
                                       value->type.dtype};
    while (length > 0) {
        if (!apply(out_constant, chain[--length])) {
            return false;
        }
    }
    return trv_dtype_is_packable(out_constant->dtype);
}

// The operand as rows that run along its `contracted` axes.
static bool match_weight(const trv_value *value, trv_ints contracted, trv_weight *out_weight) {
    derived_constant constant;
    trv_view matrix;
    if (!match_constant(value, &constant) ||
        !trv_dot_view(&constant.view, &TRV_NO_INTS, &contracted, &matrix)) {
        return false;
    }

    trv_dtype from = constant.view.type.dtype;
    *out_weight = (trv_weight){
        .source = constant.source,
        .offset = trv_dtype_bytes(from, (size_t)constant.start),
        .layout = {from, (size_t)matrix.type.dims[2], matrix.strides[1], matrix.strides[2]},
        .row_count = (size_t)matrix.type.dims[1],
        .dtype = constant.dtype,
    };

    // Rows that were cut or turned after they were dequantized may no longer be whole blocks.
    const trv_matrix_layout *layout = &out_weight->layout;
    size_t block = trv_dtypes[from].block_elements;
    size_t edges = (size_t)constant.start | layout->depth | (size_t)layout->row_stride;
    return block == 1 || (layout->column_stride == 1 && edges % block == 0);
}

static bool has_static_axes(const trv_type *type, const trv_ints *axes) {
    for (int i = 0; i < axes->count; i++) {
        if (trv_dim_is_symbol(type->dims[axes->values[i]])) {
            return false;
        }
    }
    return true;
}

// Which operand of a dot is its weight: the second, or the first if the second is a vector.
static size_t weight_side(const trv_node *dot) {
    const trv_dot_attributes *axes = dot->attributes;
    derived_constant constant;
    bool is_vector = trv_input_type(dot, 1)->rank == axes->b_contracted.count;
    return is_vector && match_constant(dot->inputs[0], &constant) ? 0 : 1;
}

// Only a dot that would run on the same kernels is taken, so that its bits stay the same.
static bool match_dot(const trv_node *node, trv_weight *out_weight) {
    const trv_dot_attributes *axes = node->attributes;
    size_t side = weight_side(node);
    const trv_ints *contracted[] = {&axes->a_contracted, &axes->b_contracted};

    return axes->a_batch.count == 0 && axes->a_contracted.count > 0 &&
           trv_dtype_is_packable(node->outputs[0].type.dtype) &&
           has_static_axes(trv_input_type(node, 1 - side), contracted[1 - side]) &&
           match_weight(node->inputs[side], *contracted[side], out_weight) &&
           out_weight->row_count >= TRV_PRODUCT_FEWEST_ROWS;
}

// Only where the lowering would pack the same filters in every run, so that the bits stay the same.
static bool match_convolution(const trv_node *node, trv_weight *out_weight) {
    derived_constant constant;
    if (!trv_convolution_packs_filters(node) || !match_constant(node->inputs[1], &constant) ||
        !trv_dtype_is(constant.view.type.dtype, TRV_KIND_FLOAT) ||
        (constant.dtype != TRV_F32 && constant.dtype != constant.view.type.dtype)) {
        return false;
    }

    const trv_convolution_attributes *window = node->attributes;
    trv_view kernel = trv_view_transpose(&constant.view, &window->kernel_axes);
    const int64_t *dims = kernel.type.dims;
    size_t taps = trv_type_span(&kernel.type, TRV_SPATIAL_AXIS, kernel.type.rank);
    if (!trv_view_reshape(&kernel, &TRV_INTS(dims[0], dims[1], (int64_t)taps), &kernel)) {
        return false;
    }

    trv_dtype from = constant.view.type.dtype;
    bool is_matrix = taps == 1 || kernel.strides[2] == dims[1] * kernel.strides[1];
    *out_weight = (trv_weight){
        .source = constant.source,
        .offset = trv_dtype_bytes(from, (size_t)constant.start),
        .layout = {from, taps * dims[1], kernel.strides[0], kernel.strides[1]},
        .row_count = (size_t)dims[0],
        .dtype = TRV_F32,
        .tap_count = is_matrix ? 0 : taps,
        .tap_stride = is_matrix ? 0 : kernel.strides[2],
    };
    return true;
}

static bool match_node(const trv_node *node, trv_weight *out_weight) {
    switch (node->op) {
    case TRV_OP_LINEAR:
        return match_weight(node->inputs[1], TRV_INTS(1), out_weight);
    case TRV_OP_EMBEDDING:
        return match_weight(node->inputs[0], TRV_INTS(1), out_weight);
    case TRV_OP_CONVOLUTION:
        return match_convolution(node, out_weight);
    case TRV_OP_DOT:
        return match_dot(node, out_weight);
    default:
        return false;
    }
}

static bool is_whole_source(const trv_weight *weight) {
    const trv_type *type = &weight->source->type;
    return weight->dtype == type->dtype && type->rank == 2 &&
           (size_t)type->dims[0] == weight->row_count &&
           (size_t)type->dims[1] == weight->layout.depth &&
           weight->layout.row_stride == type->dims[1] && weight->layout.column_stride == 1;
}

// ---- Collecting ----

static weight_key key_of(const trv_weight *weight) {
    const trv_matrix_layout *layout = &weight->layout;
    return (weight_key){{(uintptr_t)weight->source->data + weight->offset, weight->row_count,
                         weight->dtype, layout->dtype, layout->depth, (uint64_t)layout->row_stride,
                         (uint64_t)layout->column_stride, weight->tap_count,
                         (uint64_t)weight->tap_stride}};
}

static const trv_weight *find_weight(const weight_table *table, const trv_weight *weight) {
    weight_key key = key_of(weight);
    uintptr_t place = 0;
    bool is_found =
        trv_map_get(&table->places, (trv_string){(const char *)&key, sizeof key}, &place);
    return is_found ? &table->weights.items[place] : NULL;
}

static trv_status add_weight(weight_table *table, const trv_weight *weight) {
    weight_key *key = NULL;
    TRV_TRY(TRV_NEW(&table->arena.allocator, key, 1));
    *key = key_of(weight);

    TRV_TRY(trv_map_put(&table->places, (trv_string){(const char *)key, sizeof *key},
                        table->weights.count));
    return TRV_ARRAY_PUSH(&table->arena.allocator, &table->weights, *weight);
}

// A table that is only looked up stays where it is, so that only the rows in use are in memory.
static trv_status collect_node(weight_table *table, const trv_node *node) {
    trv_weight weight;
    if (!match_node(node, &weight) || find_weight(table, &weight)) {
        return TRV_OK;
    }
    if (node->op == TRV_OP_EMBEDDING && is_whole_source(&weight)) {
        table->has_changes |= !trv_match_constant(node->inputs[0]);
        return TRV_OK;
    }

    table->has_changes = true;
    return add_weight(table, &weight);
}

// Regions nest no deeper than the builder allows.
static trv_status collect(weight_table *table, const trv_function *function) {
    for (size_t i = 0; i < function->node_count; i++) {
        const trv_node *node = function->nodes[i];
        TRV_TRY(collect_node(table, node));
        for (size_t region = 0; region < node->region_count; region++) {
            TRV_TRY(collect(table, node->regions[region].function));
        }
    }
    return TRV_OK;
}

// ---- Rewriting ----

static trv_value *emit_dot_as_linear(trv_rewriter *rewriter, const trv_node *node,
                                     trv_value *weight) {
    trv_builder *builder = rewriter->builder;
    const trv_dot_attributes *axes = node->attributes;
    size_t side = weight_side(node);
    const trv_ints *contracted = side == 1 ? &axes->a_contracted : &axes->b_contracted;

    trv_value *x = trv_rewriter_get(rewriter, node->inputs[1 - side]);
    int rank = trv_input_type(node, 1 - side)->rank;
    trv_ints order = trv_dot_order(rank, &TRV_NO_INTS, contracted);
    trv_ints unmoved = trv_ints_range(0, rank);
    x = trv_ints_equal(&order, &unmoved) ? x : trv_transpose(builder, x, order);

    trv_ints dims = trv_type_dims(trv_value_type(x));
    dims.count = rank - contracted->count;
    trv_ints result_dims = dims;
    if (contracted->count > 1) {
        trv_ints_push(&dims, trv_value_type(weight)->dims[1]);
        x = trv_reshape(builder, x, dims);
    }

    trv_value *result =
        TRV_EMIT(builder, TRV_OP_LINEAR, NULL, trv_convert(builder, x, TRV_F32), weight);
    const trv_type *type = &node->outputs[0].type;
    if (type->rank != result_dims.count + 1) {
        while (result_dims.count < type->rank) {
            trv_ints_push(&result_dims, type->dims[result_dims.count]);
        }
        result = trv_reshape(builder, result, result_dims);
    }
    return trv_convert(builder, result, type->dtype);
}

static trv_value *emit_packed_convolution(trv_rewriter *rewriter, const trv_node *node,
                                          trv_value *weight) {
    trv_convolution_attributes window = *(const trv_convolution_attributes *)node->attributes;
    window.packed_dims = trv_type_dims(trv_input_type(node, 1));
    for (int i = 0; i < window.strides.count; i++) {
        window.padding_low.values[i] = trv_rewriter_dim(rewriter, window.padding_low.values[i]);
        window.padding_high.values[i] = trv_rewriter_dim(rewriter, window.padding_high.values[i]);
    }
    return TRV_EMIT(rewriter->builder, TRV_OP_CONVOLUTION, &window,
                    trv_rewriter_get(rewriter, node->inputs[0]), weight);
}

static bool use_packed_weight(trv_rewriter *rewriter, const trv_node *node) {
    trv_weight weight;
    if (!match_node(node, &weight)) {
        return false;
    }

    trv_builder *builder = rewriter->builder;
    const trv_weight *found = find_weight(rewriter->context, &weight);
    trv_value *matrix = trv_constant(builder, found ? found->packed : weight.source);
    trv_value *result = NULL;
    if (node->op == TRV_OP_DOT) {
        result = emit_dot_as_linear(rewriter, node, matrix);
    } else if (node->op == TRV_OP_CONVOLUTION) {
        result = emit_packed_convolution(rewriter, node, matrix);
    } else if (node->op == TRV_OP_LINEAR) {
        result =
            TRV_EMIT(builder, node->op, NULL, trv_rewriter_get(rewriter, node->inputs[0]), matrix);
    } else {
        result =
            TRV_EMIT(builder, node->op, NULL, matrix, trv_rewriter_get(rewriter, node->inputs[1]));
    }
    return trv_rewriter_set(rewriter, &node->outputs[0], result);
}

static trv_status rewrite(const trv_function *function, void *table, trv_function **out_function) {
    return trv_rewrite(function, use_packed_weight, table, out_function);
}

static trv_status pack_module(weight_table *table, const trv_module *module, uint64_t cache_key,
                              trv_module **out_module) {
    for (size_t i = 0; i < module->entries.count; i++) {
        TRV_TRY(collect(table, module->entries.items[i].function));
    }
    if (!table->has_changes) {
        *out_module = trv_module_retain((trv_module *)module);
        return TRV_OK;
    }

    TRV_TRY(
        trv_weights_pack(module->runtime, cache_key, table->weights.items, table->weights.count));
    return trv_module_transform(module, rewrite, table, out_module);
}

trv_status trv_pack_weights(const trv_module *module, uint64_t cache_key, trv_module **out_module) {
    *out_module = NULL;
    weight_table table = {0};
    trv_arena_init(&table.arena, &module->runtime->allocator);
    table.places.allocator = &table.arena.allocator;

    trv_status status = pack_module(&table, module, cache_key, out_module);
    for (size_t i = 0; i < table.weights.count; i++) {
        trv_tensor_release(table.weights.items[i].packed);
    }
    trv_arena_clear(&table.arena);
    return status;
}
