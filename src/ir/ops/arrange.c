// Ops that give a value's elements another shape or order: reshape, broadcast, transpose, reverse.
#include "base/arithmetic.h"
#include "ir/builder.h"
#include "ir/ops/attributes.h"
#include "ir/shape.h"

TRV_SCHEMA(reshape, TRV_FIELD(reshape, dims, DIMS));
TRV_SCHEMA(broadcast, TRV_FIELD(broadcast, dims, DIMS), TRV_FIELD(broadcast, axes, INTS));
TRV_SCHEMA(axes, TRV_FIELD(axes, axes, INTS));

// A count of elements: a number times some symbols.
typedef struct product {
    int64_t number;
    trv_ints symbols;
} product;

// Leaves out the dimension at `skipped`. False if the number overflows or a dimension is negative.
static bool multiply_dims(const trv_ints *dims, int skipped, product *out_product) {
    *out_product = (product){1, {0}};
    for (int i = 0; i < dims->count; i++) {
        int64_t dim = i == skipped ? 1 : dims->values[i];
        if (trv_dim_is_symbol(dim)) {
            trv_ints_push(&out_product->symbols, dim);
        } else if (dim < 0 ||
                   !TRV_CHECKED_MULTIPLY(out_product->number, dim, &out_product->number)) {
            return false;
        }
    }
    return true;
}

static void cancel_symbols(trv_ints *a, trv_ints *b) {
    for (int i = a->count - 1; i >= 0; i--) {
        int match = trv_ints_find(b, a->values[i]);
        if (match >= 0) {
            a->values[i] = a->values[--a->count];
            b->values[match] = b->values[--b->count];
        }
    }
}

// Checks that the counts can agree, and puts in for -1 whatever can be known of it.
static trv_status resolve_dims(const trv_type *type, trv_ints *dims) {
    trv_ints old_dims = trv_type_dims(type);
    int open = trv_ints_find(dims, -1);
    product have;
    product want;
    bool fits = multiply_dims(&old_dims, -1, &have) && multiply_dims(dims, open, &want);
    TRV_EXPECT(fits, "%s are not valid dimensions", TRV_SHOW_INTS(dims));

    cancel_symbols(&have.symbols, &want.symbols);
    bool is_known = have.symbols.count == 0 && want.symbols.count == 0;
    if (open < 0) {
        fits = !is_known || have.number == want.number;
    } else if (is_known) {
        fits = want.number > 0 && have.number % want.number == 0;
        dims->values[open] = fits ? have.number / want.number : -1;
    } else if (have.symbols.count == 1 && want.symbols.count == 0 && have.number == want.number) {
        dims->values[open] = have.symbols.values[0];
    }
    TRV_EXPECT(fits, "its elements do not fill %s", TRV_SHOW_INTS(dims));
    return TRV_OK;
}

trv_status trv_infer_reshape(trv_node *node) {
    trv_ints dims = ((const trv_reshape_attributes *)node->attributes)->dims;
    TRV_TRY(resolve_dims(trv_input_type(node, 0), &dims));

    int open = trv_ints_find(&dims, -1);
    if (open >= 0) {
        dims.values[open] = TRV_DIM_UNKNOWN;
    }
    node->outputs[0].type = trv_type_of(trv_input_type(node, 0)->dtype, dims);
    return TRV_OK;
}

static bool has_dims(const trv_value *x, const trv_ints *dims) {
    trv_ints own = trv_type_dims(trv_value_type(x));
    return x && trv_ints_equal(&own, dims);
}

trv_value *trv_reshape(trv_builder *builder, trv_value *x, trv_ints dims) {
    // A -1 is settled as early as it can be: beside a symbol that turns out 0, it could not be.
    if (dims.count >= 0 && dims.count <= TRV_MAX_RANK) {
        trv_status_release(resolve_dims(trv_value_type(x), &dims));
    }
    return has_dims(x, &dims)
               ? x
               : TRV_EMIT(builder, TRV_OP_RESHAPE, &(trv_reshape_attributes){dims}, x);
}

trv_value *trv_expand_dims(trv_builder *builder, trv_value *x, int axis) {
    const trv_type *type = trv_value_type(x);
    int64_t place = trv_axis_of(axis, type->rank + 1);
    if (place < 0 || place > type->rank || type->rank == TRV_MAX_RANK) {
        return trv_builder_fail(builder, "expand(%s): cannot add axis %d", TRV_SHOW_TYPE(type),
                                axis);
    }

    trv_ints dims = {0};
    for (int i = 0; i <= type->rank; i++) {
        trv_ints_push(&dims, i == place ? 1 : type->dims[i - (i > place)]);
    }
    return trv_reshape(builder, x, dims);
}

trv_status trv_infer_broadcast(trv_node *node) {
    const trv_broadcast_attributes *attributes = node->attributes;
    const trv_type *type = trv_input_type(node, 0);
    TRV_TRY(trv_expect_count(&attributes->axes, type->rank, "axes"));
    TRV_TRY(trv_expect_axes(&attributes->axes, attributes->dims.count, "axes"));

    for (int axis = 0; axis < type->rank; axis++) {
        int64_t dim = attributes->dims.values[attributes->axes.values[axis]];
        TRV_EXPECT(type->dims[axis] == 1 || trv_dims_agree(type->dims[axis], dim),
                   "axis %d cannot be broadcast to %s", axis, TRV_SHOW_INTS(&attributes->dims));
    }
    node->outputs[0].type = trv_type_of(type->dtype, attributes->dims);
    return TRV_OK;
}

static bool is_identity(const trv_value *x, const trv_ints *axes) {
    trv_ints in_order = trv_ints_range(0, trv_value_type(x)->rank);
    return x && trv_ints_equal(axes, &in_order);
}

trv_value *trv_broadcast(trv_builder *builder, trv_value *x, trv_ints dims, trv_ints axes) {
    trv_broadcast_attributes attributes = {dims, trv_axes_of(axes, dims.count)};
    return has_dims(x, &dims) && is_identity(x, &attributes.axes)
               ? x
               : TRV_EMIT(builder, TRV_OP_BROADCAST, &attributes, x);
}

trv_value *trv_broadcast_to(trv_builder *builder, trv_value *x, trv_ints dims) {
    const trv_type *type = trv_value_type(x);
    if (dims.count < type->rank || dims.count > TRV_MAX_RANK) {
        return trv_builder_fail(builder, "%s cannot be broadcast to %s", TRV_SHOW_TYPE(type),
                                TRV_SHOW_INTS(&dims));
    }
    return trv_broadcast(builder, x, dims, trv_ints_range(dims.count - type->rank, dims.count));
}

trv_status trv_infer_transpose(trv_node *node) {
    const trv_ints *order = &((const trv_axes_attributes *)node->attributes)->axes;
    const trv_type *type = trv_input_type(node, 0);
    TRV_TRY(trv_expect_count(order, type->rank, "the order"));
    TRV_TRY(trv_expect_axes(order, type->rank, "the order"));

    node->outputs[0].type = *type;
    for (int axis = 0; axis < type->rank; axis++) {
        node->outputs[0].type.dims[axis] = type->dims[order->values[axis]];
    }
    return TRV_OK;
}

trv_value *trv_transpose(trv_builder *builder, trv_value *x, trv_ints order) {
    trv_axes_attributes attributes = {trv_axes_of(order, trv_value_type(x)->rank)};
    return is_identity(x, &attributes.axes) ? x
                                            : TRV_EMIT(builder, TRV_OP_TRANSPOSE, &attributes, x);
}

trv_status trv_infer_reverse(trv_node *node) {
    node->outputs[0].type = *trv_input_type(node, 0);
    return trv_expect_axes(&((const trv_axes_attributes *)node->attributes)->axes,
                           node->outputs[0].type.rank, "axes");
}

trv_value *trv_reverse(trv_builder *builder, trv_value *x, trv_ints axes) {
    trv_axes_attributes attributes = {trv_axes_of(axes, trv_value_type(x)->rank)};
    return TRV_EMIT(builder, TRV_OP_REVERSE, &attributes, x);
}
