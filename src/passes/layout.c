// Keeps a network of convolutions with its features last, and cancels transposes.
//
//   convolution(x, k)                    = transpose(the same convolution with its features last)
//   convolution(transpose(x), k)         = convolution(x, k) with other input axes
//   op(transpose(x), transpose(y), ...)  = transpose(op(x, y, ...)) with its axes renamed
//
// So each transpose sinks until it meets a convolution or another transpose. The rules look at the
// operands as already rewritten, and one pass does it all.
#include "base/arithmetic.h"
#include "ir/ops/attributes.h"
#include "ir/ops/convolution.h"
#include "ir/ops/regions.h"
#include "ir/rewriter.h"
#include "ir/shape.h"
#include "passes/patterns.h"
#include "passes/transposes.h"

enum {
    FEWEST_FEATURES = 4, // With fewer, most lanes would be idle.
    MOST_NODES_SEARCHED = 32,
};

typedef struct census {
    size_t layers; // Convolutions with constant kernels.
    size_t transposes;
} census;

static bool is_layer(const trv_node *node) {
    const trv_type *type = node->op == TRV_OP_CONVOLUTION ? trv_input_type(node, 1) : NULL;
    return type && type->dtype == TRV_F32 && type->storage == TRV_DENSE && type->rank > 2 &&
           trv_type_is_static(type) && trv_follows_from_constants(node->inputs[1]);
}

static void count_nodes(const trv_function *function, census *found) {
    for (size_t i = 0; i < function->node_count; i++) {
        const trv_node *node = function->nodes[i];
        found->layers += is_layer(node);
        found->transposes += node->op == TRV_OP_TRANSPOSE && !trv_match_constant(node->inputs[0]);
        for (size_t k = 0; k < node->region_count; k++) {
            count_nodes(node->regions[k].function, found);
        }
    }
}

// A transpose that merges with a transpose or a broadcast before it.
static trv_value *transposed(trv_builder *builder, trv_value *x, trv_ints order) {
    const trv_node *broadcast = trv_match(x, TRV_OP_BROADCAST);
    if (broadcast) {
        const trv_broadcast_attributes *before = broadcast->attributes;
        trv_ints inverse = trv_ints_inverse(&order);
        return trv_broadcast(builder, broadcast->inputs[0], trv_ints_pick(&before->dims, &order),
                             trv_ints_pick(&inverse, &before->axes));
    }

    trv_ints first;
    trv_value *source = trv_undo_transposes(x, &first);
    return trv_transpose(builder, source, trv_ints_pick(&first, &order));
}

// ---- Convolution ----

// A depthwise kernel is read a tap at a time, so its features go last too.
static trv_value *with_filters_last(trv_builder *builder, trv_value *kernel, trv_ints *axes) {
    trv_ints order = TRV_NO_INTS;
    for (int i = 1; i <= axes->count; i++) {
        trv_ints_push(&order, axes->values[i % axes->count]);
    }
    trv_ints inverse = trv_ints_inverse(&order);
    *axes = trv_ints_pick(&inverse, axes);
    return trv_transpose(builder, kernel, order);
}

static trv_value *convolve_features_last(trv_builder *builder, const trv_operation *operation) {
    trv_convolution_attributes window = *(const trv_convolution_attributes *)operation->attributes;
    trv_ints order;
    trv_value *input = trv_undo_transposes(operation->inputs[0], &order);
    window.input_axes = trv_ints_pick(&order, &window.input_axes);

    trv_value *kernel = operation->inputs[1];
    int64_t features = kernel->type.dims[window.kernel_axes.values[0]];
    bool is_depthwise =
        features == window.feature_groups && kernel->type.dims[window.kernel_axes.values[1]] == 1;
    if (window.batch_groups > 1 ||
        features / (is_depthwise ? 1 : window.feature_groups) < FEWEST_FEATURES) {
        return TRV_EMIT(builder, TRV_OP_CONVOLUTION, &window, input, kernel);
    }

    kernel = is_depthwise ? with_filters_last(builder, kernel, &window.kernel_axes) : kernel;
    trv_ints roles = trv_ints_inverse(&window.output_axes);
    window.output_axes = trv_features_last_axes(order.count);
    return trv_transpose(builder, TRV_EMIT(builder, TRV_OP_CONVOLUTION, &window, input, kernel),
                         trv_ints_pick(&window.output_axes, &roles));
}

// ---- Sinking ----

// How many of the node's operands have the axes of its result, if a transpose can pass it.
static size_t count_arrays(const trv_node *node) {
    switch (node->op) {
    case TRV_OP_PAD:
    case TRV_OP_SLICE:
    case TRV_OP_REVERSE:
    case TRV_OP_REDUCE_WINDOW:
        return 1;
    case TRV_OP_CONCAT:
        return node->input_count;
    case TRV_OP_CONVERT:
        return trv_dtype_is(node->outputs->type.dtype, TRV_KIND_PLAIN);
    default:
        return trv_op_has(node->op, TRV_MAPS_ELEMENTS) ? node->input_count : 0;
    }
}

static bool follows_convolution(const trv_value *value, int *budget) {
    const trv_node *node = value->node;
    bool is_found = trv_match(value, TRV_OP_CONVOLUTION);
    for (size_t i = 0; node && !is_found && i < count_arrays(node) && --*budget > 0; i++) {
        is_found = follows_convolution(node->inputs[i], budget);
    }
    return is_found;
}

// The order in which an operand is transposed. If that would cost another operand a transpose of
// its own, it sinks only on its way from a convolution.
static bool choose_order(const trv_rewriter *rewriter, const trv_node *node, size_t count,
                         trv_ints *out_order) {
    bool is_found = false;
    bool is_free = true;
    bool is_led = false;
    for (size_t i = 0; i < count; i++) {
        const trv_value *operand = trv_rewriter_get(rewriter, node->inputs[i]);
        const trv_node *transpose = trv_match(operand, TRV_OP_TRANSPOSE);
        if (!transpose || trv_follows_from_constants(operand)) {
            is_free &= trv_match(operand, TRV_OP_BROADCAST) != NULL;
            continue;
        }

        const trv_ints *order = &((const trv_axes_attributes *)transpose->attributes)->axes;
        is_free &= !is_found || trv_ints_equal(order, out_order);
        is_found = true;
        if (!is_led) {
            *out_order = *order;
            is_led = follows_convolution(transpose->inputs[0], &(int){MOST_NODES_SEARCHED});
        }
    }
    return is_found && (is_free || (is_led && ((const census *)rewriter->context)->layers > 0));
}

// Axis i becomes axis order[i]. Every list of dimensions among these ops has one for each axis.
static void rename_axes(trv_op op, void *attributes, const trv_ints *order) {
    if (op == TRV_OP_CONCAT) {
        int64_t *axis = &((trv_axis_attributes *)attributes)->axis;
        *axis = order->values[*axis];
    } else if (op == TRV_OP_REVERSE) {
        trv_ints *axes = &((trv_axes_attributes *)attributes)->axes;
        *axes = trv_ints_pick(order, axes);
    }

    const trv_schema *schema = trv_ops[op].schema;
    for (size_t i = 0; i < schema->field_count; i++) {
        size_t count = 0;
        int64_t *dims = trv_field_dims(&schema->fields[i], attributes, &count);
        int64_t before[TRV_MAX_RANK];
        for (size_t axis = 0; axis < count; axis++) {
            before[axis] = dims[axis];
        }
        for (size_t axis = 0; axis < count; axis++) {
            dims[order->values[axis]] = before[axis];
        }
    }
}

static trv_value *sink(trv_builder *builder, const trv_operation *operation, size_t count,
                       const trv_ints *order) {
    trv_value **inputs = trv_builder_allocate(builder, operation->input_count, sizeof *inputs);
    for (size_t i = 0; inputs && i < operation->input_count; i++) {
        inputs[i] = i < count ? transposed(builder, operation->inputs[i], trv_ints_inverse(order))
                              : operation->inputs[i];
    }

    trv_attribute_storage attributes;
    size_t size = trv_ops[operation->op].schema->size;
    if (size > 0) {
        memcpy(&attributes, operation->attributes, size);
        rename_axes(operation->op, &attributes, order);
    }
    trv_value *result =
        trv_emit(builder, operation->op, &attributes, inputs, operation->input_count);
    return trv_transpose(builder, result, *order);
}

// broadcast(transpose(x, order), axes) = broadcast(x, axes[inverse of order])
static bool absorb_transpose(trv_rewriter *rewriter, const trv_node *node) {
    trv_attribute_storage storage;
    trv_operation operation;
    if (!trv_match(trv_rewriter_get(rewriter, node->inputs[0]), TRV_OP_TRANSPOSE) ||
        !trv_rewriter_operation(rewriter, node, &storage, &operation)) {
        return false;
    }

    const trv_broadcast_attributes *broadcast = operation.attributes;
    trv_ints order;
    trv_value *source = trv_undo_transposes(operation.inputs[0], &order);
    trv_ints inverse = trv_ints_inverse(&order);
    return trv_rewriter_set(rewriter, node->outputs,
                            trv_broadcast(rewriter->builder, source, broadcast->dims,
                                          trv_ints_pick(&broadcast->axes, &inverse)));
}

static bool rewrite_node(trv_rewriter *rewriter, const trv_node *node) {
    const census *found = rewriter->context;
    trv_builder *builder = rewriter->builder;
    if (node->op == TRV_OP_REDUCE) {
        return found->layers > 0 && trv_reduce_first(rewriter, node);
    }
    if (node->op == TRV_OP_BROADCAST) {
        return absorb_transpose(rewriter, node);
    }
    if (node->op == TRV_OP_TRANSPOSE) {
        return trv_rewriter_set(rewriter, node->outputs,
                                transposed(builder, trv_rewriter_get(rewriter, node->inputs[0]),
                                           ((const trv_axes_attributes *)node->attributes)->axes));
    }

    trv_ints order = TRV_NO_INTS;
    size_t count = count_arrays(node);
    trv_attribute_storage storage;
    trv_operation operation;
    if ((!is_layer(node) && !choose_order(rewriter, node, count, &order)) ||
        (node->op == TRV_OP_REDUCE_WINDOW && found->layers == 0) ||
        !trv_rewriter_operation(rewriter, node, &storage, &operation)) {
        return false;
    }
    return trv_rewriter_set(rewriter, node->outputs,
                            count > 0 ? sink(builder, &operation, count, &order)
                                      : convolve_features_last(builder, &operation));
}

// A lone convolution is best left in its layout. With none, sinking has to rid the function of some
// transposes, since one that has sunk is no longer fused with the ops that it has passed.
trv_status trv_choose_layouts(const trv_function *function, void *context,
                              trv_function **out_function) {
    (void)context;
    census before = {0};
    count_nodes(function, &before);
    if (before.layers + before.transposes < 2) {
        *out_function = trv_function_retain((trv_function *)function);
        return TRV_OK;
    }

    census after = {0};
    TRV_TRY(trv_rewrite(function, rewrite_node, &before, out_function));
    count_nodes(*out_function, &after);
    if (before.layers == 0 && after.transposes >= before.transposes) {
        trv_function_release(*out_function);
        *out_function = trv_function_retain((trv_function *)function);
    }
    return TRV_OK;
}
