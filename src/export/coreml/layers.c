// Reductions, pooling, products, convolution, and the layers that MIL has as one op.
#include "base/arithmetic.h"
#include "export/coreml/ops.h"
#include "ir/ops/convolution.h"
#include "ir/ops/regions.h"
#include "ir/shape.h"

// MIL's convolution and pooling take [batch, feature, spatial...].
enum {
    LEADING_AXES = 2,
    MOST_SPATIAL_AXES = 3,
};

// Where those axes of the value are in its tensor.
static trv_ints places_in_tensor(const trv_mil_view *view, const trv_ints *axes) {
    trv_ints places = {0};
    for (int i = 0; i < view->axes.count; i++) {
        if (trv_ints_find(axes, view->axes.values[i]) >= 0) {
            trv_ints_push(&places, i);
        }
    }
    return places;
}

// The result of a reduction over `axes`, from a tensor that lies as the operand's and still has
// them.
static trv_mil_view drop_axes(const trv_coreml_site *site, trv_mil_value reduced,
                              const trv_ints *axes) {
    const trv_ints *layout = &site->inputs->axes;
    trv_ints kept = trv_other_axes(layout->count, axes, NULL);
    trv_ints places = places_in_tensor(site->inputs, &kept);
    if (kept.count == 0) {
        return trv_mil_view_of(trv_mil_reshape(site->mil, reduced, TRV_INTS(1)));
    }

    trv_ints order = {0};
    trv_ints dims = {0};
    for (int i = 0; i < places.count; i++) {
        trv_ints_push(&order, trv_ints_find(&kept, layout->values[places.values[i]]));
        trv_ints_push(&dims, reduced.type.dims[places.values[i]]);
    }
    return trv_mil_view_with_axes(trv_mil_reshape(site->mil, reduced, dims), order);
}

// Bools are reduced as the numbers 0 and 1.
static const char *reduction_of(const trv_node *node) {
    bool is_bool = node->outputs[0].type.dtype == TRV_BOOL;
    switch (((const trv_reduce_attributes *)node->attributes)->combiner) {
    case TRV_OP_ADD:
        return is_bool ? "reduce_max" : "reduce_sum";
    case TRV_OP_MUL:
        return "reduce_prod";
    case TRV_OP_MAX:
        return "reduce_max";
    case TRV_OP_MIN:
        return "reduce_min";
    case TRV_OP_OR:
        return is_bool ? "reduce_max" : NULL;
    case TRV_OP_AND:
        return is_bool ? "reduce_min" : NULL;
    default:
        return NULL;
    }
}

const char *trv_coreml_check_reduce(const trv_node *node) {
    return reduction_of(node) ? NULL : "Core ML has no bitwise reduction";
}

trv_mil_view trv_coreml_reduce(const trv_coreml_site *site) {
    const trv_ints *axes = &((const trv_reduce_attributes *)site->node->attributes)->axes;
    trv_dtype dtype = site->type.dtype;
    trv_mil_value x = trv_mil_arrange(site->mil, site->inputs, site->inputs->axes);

    x = trv_mil_cast(site->mil, x, dtype == TRV_BOOL ? TRV_I32 : dtype);
    x = trv_mil_reduce(site->mil, reduction_of(site->node), x,
                       places_in_tensor(site->inputs, axes));
    return drop_axes(site, trv_mil_cast(site->mil, x, dtype), axes);
}

// MIL's reduce_argmax may give any of equal elements, so this finds the first that is not beaten.
trv_mil_view trv_coreml_argmax(const trv_coreml_site *site) {
    trv_mil *mil = site->mil;
    const trv_argmax_attributes *argmax = site->node->attributes;
    trv_ints along = places_in_tensor(site->inputs, &TRV_INTS(argmax->axis));
    trv_mil_value x = trv_mil_arrange(mil, site->inputs, site->inputs->axes);

    trv_mil_value extreme =
        trv_mil_reduce(mil, argmax->least ? "reduce_min" : "reduce_max", x, along);
    trv_mil_value found = trv_mil_binary(mil, "equal", TRV_BOOL, x, extreme);
    found = trv_mil_binary(mil, "logical_or", TRV_BOOL, found,
                           trv_mil_binary(mil, "not_equal", TRV_BOOL, x, x));

    trv_type type = trv_type_with_dtype(&x.type, TRV_I32);
    trv_mil_value last = trv_mil_scalar(mil, TRV_I32, (double)x.type.dims[along.values[0]] - 1);
    trv_mil_value places =
        trv_mil_select(mil, found, trv_mil_count(mil, &type, along.values[0]), last);
    return drop_axes(site, trv_mil_reduce(mil, "reduce_min", places, along),
                     &TRV_INTS(argmax->axis));
}

// Whether every number of the list lies between `least` and `most`.
static bool all_between(const trv_ints *list, int64_t least, int64_t most) {
    for (int i = 0; i < list->count; i++) {
        if (list->values[i] < least || list->values[i] > most) {
            return false;
        }
    }
    return true;
}

// The paddings of those axes as MIL lists them: before and after each in turn.
static trv_mil_value paddings(trv_mil *mil, const trv_ints *low, const trv_ints *high,
                              const trv_ints *axes) {
    trv_ints widths = {0};
    for (int i = 0; i < axes->count; i++) {
        trv_ints_push(&widths, low->values[axes->values[i]]);
        trv_ints_push(&widths, high->values[axes->values[i]]);
    }
    return trv_mil_ints(mil, widths);
}

static trv_ints pooled_axes(const trv_window *window) {
    trv_ints axes = {0};
    for (int axis = 0; axis < window->sizes.count; axis++) {
        if (window->sizes.values[axis] != 1 || window->strides.values[axis] != 1) {
            trv_ints_push(&axes, axis);
        }
    }
    return axes;
}

const char *trv_coreml_check_pool(const trv_node *node) {
    const trv_window_attributes *pool = node->attributes;
    const trv_window *window = &pool->window;
    if ((pool->combiner != TRV_OP_ADD && pool->combiner != TRV_OP_MAX) ||
        !trv_is_identity(pool->combiner, node->inputs[1])) {
        return "Core ML pools only by a plain sum or maximum";
    }
    if (!all_between(&window->input_dilation, 1, 1) ||
        !all_between(&window->window_dilation, 1, 1)) {
        return "Core ML's pooling has no dilation";
    }
    if (!all_between(&window->sizes, 1, INT32_MAX) ||
        !all_between(&window->strides, 1, INT32_MAX)) {
        return "Core ML takes sizes and strides of 32 bits";
    }

    for (int axis = 0; axis < window->sizes.count; axis++) {
        trv_ints widths =
            TRV_INTS(window->padding_low.values[axis], window->padding_high.values[axis]);
        if (!all_between(&widths, 0, window->sizes.values[axis] - 1)) {
            return "Core ML's pooling takes padding that is narrower than its window";
        }
    }
    int count = pooled_axes(window).count;
    return count < 1 || count > MOST_SPATIAL_AXES ? "Core ML pools over 1 to 3 axes" : NULL;
}

// The type with its first `count` axes made into a batch axis and a feature axis.
static trv_type as_images(const trv_type *type, int count) {
    int split = count > 0;
    trv_ints dims = TRV_INTS((int64_t)trv_type_span(type, 0, split),
                             (int64_t)trv_type_span(type, split, count));
    for (int axis = count; axis < type->rank; axis++) {
        trv_ints_push(&dims, type->dims[axis]);
    }
    return trv_type_of(type->dtype, dims);
}

// A sum is a mean that counts the padding, times the size of the window.
trv_mil_view trv_coreml_pool(const trv_coreml_site *site) {
    trv_mil *mil = site->mil;
    const trv_window_attributes *pool = site->node->attributes;
    const trv_window *window = &pool->window;
    trv_ints pooled = pooled_axes(window);
    trv_ints others = trv_other_axes(site->type.rank, &pooled, NULL);
    trv_ints order = trv_mil_join(others, pooled);
    trv_ints dims = trv_type_dims(&site->type);
    trv_type type = trv_type_of(site->type.dtype, trv_mil_pick(&dims, &order));

    trv_mil_value x = trv_mil_arrange(mil, site->inputs, order);
    trv_type images = as_images(&x.type, others.count);
    trv_mil_argument arguments[] = {
        {"x", trv_mil_reshape(mil, x, trv_type_dims(&images))},
        {"kernel_sizes", trv_mil_ints(mil, trv_mil_pick(&window->sizes, &pooled))},
        {"strides", trv_mil_ints(mil, trv_mil_pick(&window->strides, &pooled))},
        {"pad_type", trv_mil_text("custom")},
        {"pad", paddings(mil, &window->padding_low, &window->padding_high, &pooled)},
        {"ceil_mode", trv_mil_scalar(mil, TRV_BOOL, false)},
        {"exclude_padding_from_average", trv_mil_scalar(mil, TRV_BOOL, false)},
    };
    bool is_sum = pool->combiner == TRV_OP_ADD;
    x = trv_mil_emit(mil, is_sum ? "avg_pool" : "max_pool", as_images(&type, others.count),
                     arguments, TRV_COUNT_OF(arguments) - !is_sum);

    if (is_sum) {
        double size = 1;
        for (int axis = 0; axis < window->sizes.count; axis++) {
            size *= (double)window->sizes.values[axis];
        }
        x = trv_mil_binary(mil, "mul", type.dtype, x, trv_mil_scalar(mil, type.dtype, size));
    }
    return trv_mil_view_with_axes(trv_mil_reshape(mil, x, trv_type_dims(&type)), order);
}

typedef struct matrices {
    trv_mil_value tensor; // [batch, free, contracted], without the first if there is no batch.
    bool is_flipped;      // The last two are the other way round.
    int64_t free;
} matrices;

// An operand of a product, in whichever of the two forms is nearer to how it lies.
static matrices as_matrices(trv_mil *mil, const trv_mil_view *x, const trv_ints *batch,
                            const trv_ints *contracted, trv_dtype dtype) {
    trv_ints others = trv_other_axes(x->dims.count, batch, contracted);
    bool is_flipped = trv_ints_find(&others, x->axes.values[x->axes.count - 1]) >= 0;
    trv_ints rows = is_flipped ? *contracted : others;
    trv_ints order = trv_mil_join(trv_mil_join(*batch, rows), is_flipped ? others : *contracted);
    trv_mil_value tensor = trv_mil_arrange(mil, x, order);

    int split = batch->count + rows.count;
    trv_ints sides = TRV_INTS((int64_t)trv_type_span(&tensor.type, batch->count, split),
                              (int64_t)trv_type_span(&tensor.type, split, order.count));
    trv_ints leading = TRV_INTS((int64_t)trv_type_span(&tensor.type, 0, batch->count));
    tensor = trv_mil_reshape(mil, tensor, batch->count > 0 ? trv_mil_join(leading, sides) : sides);
    return (matrices){trv_mil_cast(mil, tensor, dtype), is_flipped, sides.values[is_flipped]};
}

trv_mil_view trv_coreml_dot(const trv_coreml_site *site) {
    trv_mil *mil = site->mil;
    const trv_dot_attributes *dot = site->node->attributes;
    bool is_half = site->type.dtype == TRV_F16 && site->inputs[0].tensor.type.dtype == TRV_F16 &&
                   site->inputs[1].tensor.type.dtype == TRV_F16;
    trv_dtype dtype = is_half ? TRV_F16 : TRV_F32;
    matrices a = as_matrices(mil, &site->inputs[0], &dot->a_batch, &dot->a_contracted, dtype);
    matrices b = as_matrices(mil, &site->inputs[1], &dot->b_batch, &dot->b_contracted, dtype);

    trv_type type = a.tensor.type;
    type.dims[type.rank - 2] = a.free;
    type.dims[type.rank - 1] = b.free;
    trv_mil_value product = TRV_MIL(mil, "matmul", type, {"x", a.tensor}, {"y", b.tensor},
                                    {"transpose_x", trv_mil_scalar(mil, TRV_BOOL, a.is_flipped)},
                                    {"transpose_y", trv_mil_scalar(mil, TRV_BOOL, !b.is_flipped)});
    product = trv_mil_cast(mil, product, site->type.dtype);
    return trv_mil_view_of(trv_mil_reshape(mil, product, trv_type_dims(&site->type)));
}

const char *trv_coreml_check_convolution(const trv_node *node) {
    const trv_convolution_attributes *window = node->attributes;
    if (window->strides.count < 1 || window->batch_groups != 1) {
        return "Core ML convolves over 1 to 3 axes, without batch groups";
    }
    if (!all_between(&window->input_dilation, 1, 1) || !all_between(&window->reversal, 0, 0)) {
        return "Core ML's convolution has no input dilation and no reversal";
    }
    if (!all_between(&window->padding_low, 0, INT32_MAX) ||
        !all_between(&window->padding_high, 0, INT32_MAX)) {
        return "Core ML's convolution has no negative padding";
    }
    if (!all_between(&window->strides, 1, INT32_MAX) ||
        !all_between(&window->kernel_dilation, 1, INT32_MAX)) {
        return "Core ML takes strides and dilations of 32 bits";
    }
    bool is_dilated = !all_between(&window->kernel_dilation, 1, 1);
    return is_dilated && !trv_match_constant(node->inputs[1])
               ? "Core ML dilates only a kernel that is a constant"
               : NULL;
}

trv_mil_view trv_coreml_convolution(const trv_coreml_site *site) {
    trv_mil *mil = site->mil;
    const trv_convolution_attributes *window = site->node->attributes;
    trv_mil_value x = trv_mil_arrange(mil, &site->inputs[0], window->input_axes);
    trv_mil_value kernel = trv_mil_arrange(mil, &site->inputs[1], window->kernel_axes);

    trv_ints spatial = trv_ints_range(0, x.type.rank - LEADING_AXES);
    trv_ints dims = trv_type_dims(&site->type);
    trv_type type = trv_type_of(site->type.dtype, trv_mil_pick(&dims, &window->output_axes));
    x = TRV_MIL(mil, "conv", type, {"x", x}, {"weight", kernel},
                {"strides", trv_mil_ints(mil, window->strides)},
                {"pad_type", trv_mil_text("custom")},
                {"pad", paddings(mil, &window->padding_low, &window->padding_high, &spatial)},
                {"dilations", trv_mil_ints(mil, window->kernel_dilation)},
                {"groups", trv_mil_scalar(mil, TRV_I32, (double)window->feature_groups)});
    return trv_mil_view_with_axes(x, window->output_axes);
}

const char *trv_coreml_check_layer_norm(const trv_node *node) {
    return trv_match_constant(node->inputs[1]) && trv_match_constant(node->inputs[2])
               ? NULL
               : "Core ML's layer_norm takes a scale and a bias that are constants";
}

trv_mil_view trv_coreml_layer_norm(const trv_coreml_site *site) {
    trv_mil *mil = site->mil;
    double epsilon = ((const trv_norm_attributes *)site->node->attributes)->epsilon;
    trv_mil_value x = trv_mil_whole(mil, site->inputs);
    return trv_mil_view_of(TRV_MIL(
        mil, "layer_norm", x.type, {"x", x}, {"axes", trv_mil_ints(mil, TRV_INTS(x.type.rank - 1))},
        {"gamma", site->inputs[1].tensor}, {"beta", site->inputs[2].tensor},
        {"epsilon", trv_mil_scalar(mil, x.type.dtype, epsilon)}));
}

trv_mil_view trv_coreml_softmax(const trv_coreml_site *site) {
    trv_ints axes = site->inputs->axes;
    trv_mil_value x = trv_mil_arrange(site->mil, site->inputs, axes);
    trv_mil_value axis = trv_mil_scalar(site->mil, TRV_I32, trv_ints_find(&axes, axes.count - 1));
    return trv_mil_view_with_axes(TRV_MIL(site->mil, "softmax", x.type, {"x", x}, {"axis", axis}),
                                  axes);
}
