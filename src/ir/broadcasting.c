#include "ir/broadcasting.h"

#include <trivet/elementwise.h>

#include "base/arithmetic.h"
#include "ir/ops/attributes.h"
#include "ir/shape.h"

bool trv_broadcast_dims(trv_ints *dims, const trv_ints *other) {
    trv_ints result = trv_ints_repeat(1, TRV_MAX(dims->count, other->count));
    for (int back = 1; back <= result.count; back++) {
        int64_t a = back <= dims->count ? dims->values[dims->count - back] : 1;
        int64_t b = back <= other->count ? other->values[other->count - back] : 1;
        if (a != 1 && b != 1 && !trv_dims_agree(a, b)) {
            return false;
        }
        result.values[result.count - back] = a == 1 ? b : b == 1 ? a : trv_dim_merge(a, b);
    }

    *dims = result;
    return true;
}

trv_value *trv_stretch(trv_builder *builder, trv_value *x, trv_ints dims) {
    const trv_type *type = trv_value_type(x);
    for (int back = 1; back <= type->rank && back <= dims.count; back++) {
        int64_t own = type->dims[type->rank - back];
        dims.values[dims.count - back] = own == 1 ? dims.values[dims.count - back] : own;
    }
    return trv_broadcast_to(builder, x, dims);
}

int64_t trv_broadcast_dim(trv_builder *builder, int64_t a, int64_t b) {
    int64_t dim = trv_dim_meet(a, b);
    if (dim != TRV_DIM_UNKNOWN) {
        return dim;
    }

    trv_value *first = trv_dim_to_value(builder, a);
    trv_value *is_one = trv_equal(builder, first, trv_integer(builder, TRV_I64, 1));
    return trv_value_to_dim(builder,
                            trv_select(builder, is_one, trv_dim_to_value(builder, b), first));
}

static trv_value *stretch_batch(trv_builder *builder, trv_value *x, const trv_ints *axes,
                                const trv_value *other, const trv_ints *other_axes) {
    trv_ints dims = trv_type_dims(&x->type);
    for (int i = 0; i < axes->count; i++) {
        dims.values[axes->values[i]] = other->type.dims[other_axes->values[i]];
    }
    return trv_stretch(builder, x, dims);
}

void trv_emit_broadcasting(trv_builder *builder, const trv_operation *operation,
                           trv_value **out_outputs) {
    if (operation->op != TRV_OP_DOT) {
        out_outputs[0] = trv_emit_elementwise(builder, operation->op, operation->inputs);
        return;
    }

    const trv_dot_attributes *axes = operation->attributes;
    trv_value *a = operation->inputs[0];
    trv_value *b = operation->inputs[1];
    trv_value *wide_a = stretch_batch(builder, a, &axes->a_batch, b, &axes->b_batch);
    trv_value *wide_b = stretch_batch(builder, b, &axes->b_batch, a, &axes->a_batch);
    out_outputs[0] = TRV_EMIT(builder, TRV_OP_DOT, axes, wide_a, wide_b);
}
