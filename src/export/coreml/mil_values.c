// The constants and the small operations that most translations need.
#include "export/coreml/mil.h"
#include "ir/broadcasting.h"
#include "ir/shape.h"

trv_mil_value trv_mil_scalar(trv_mil *mil, trv_dtype dtype, double value) {
    trv_element *element = trv_mil_allocate(mil, 1, sizeof *element);
    if (element) {
        trv_element_set_f64(dtype, element, 0, value);
    }
    return (trv_mil_value){TRV_SCALAR(dtype), .elements = element};
}

trv_mil_value trv_mil_vector(trv_mil *mil, trv_dtype dtype, const int64_t *values, int count) {
    void *elements = trv_mil_allocate(mil, count, trv_dtype_size(dtype));
    for (int i = 0; elements && i < count; i++) {
        trv_element_set_i64(dtype, elements, i, values[i]);
    }
    return (trv_mil_value){TRV_TYPE(dtype, count), .elements = elements};
}

trv_mil_value trv_mil_count(trv_mil *mil, const trv_type *type, int64_t axis) {
    trv_type line = trv_type_of(type->dtype, trv_ints_repeat(1, type->rank));
    line.dims[axis] = type->dims[axis];

    void *elements = trv_mil_allocate(mil, line.dims[axis], trv_dtype_size(line.dtype));
    for (int64_t i = 0; elements && i < line.dims[axis]; i++) {
        trv_element_set_i64(line.dtype, elements, i, i);
    }
    return (trv_mil_value){line, .elements = elements};
}

trv_mil_value trv_mil_text(const char *text) {
    return (trv_mil_value){TRV_SCALAR(TRV_DTYPE_NONE), .elements = text};
}

trv_mil_value trv_mil_reshape(trv_mil *mil, trv_mil_value x, trv_ints dims) {
    trv_type type = trv_type_of(x.type.dtype, dims);
    if (!x.name || trv_type_same_dims(&type, &x.type)) {
        return (trv_mil_value){type, x.name, x.elements};
    }
    return TRV_MIL(mil, "reshape", type, {"x", x}, {"shape", trv_mil_ints(mil, dims)});
}

static trv_mil_value transpose_constant(trv_mil *mil, const trv_mil_value *x, const trv_ints *order,
                                        const trv_type *type) {
    size_t strides[TRV_MAX_RANK];
    for (int axis = 0; axis < type->rank; axis++) {
        strides[axis] = trv_type_span(&x->type, (int)order->values[axis] + 1, type->rank);
    }

    size_t count = trv_type_elements(type);
    size_t size = trv_dtype_size(type->dtype);
    char *elements = trv_mil_allocate(mil, count, size);
    for (size_t i = 0; elements && i < count; i++) {
        size_t source = 0;
        size_t rest = i;
        for (int axis = type->rank - 1; axis >= 0; axis--) {
            source += rest % type->dims[axis] * strides[axis];
            rest /= type->dims[axis];
        }
        memcpy(elements + i * size, (const char *)x->elements + source * size, size);
    }
    return (trv_mil_value){*type, .elements = elements};
}

trv_mil_value trv_mil_transpose(trv_mil *mil, trv_mil_value x, trv_ints order) {
    trv_type type = x.type;
    bool moves_elements = false;
    int64_t previous = -1;
    for (int axis = 0; axis < type.rank; axis++) {
        type.dims[axis] = x.type.dims[order.values[axis]];
        if (type.dims[axis] > 1) {
            moves_elements |= order.values[axis] < previous;
            previous = order.values[axis];
        }
    }

    if (!moves_elements) {
        return trv_mil_reshape(mil, x, trv_type_dims(&type));
    }
    if (!x.name) {
        return transpose_constant(mil, &x, &order, &type);
    }
    return TRV_MIL(mil, "transpose", type, {"x", x}, {"perm", trv_mil_ints(mil, order)});
}

trv_mil_value trv_mil_cast(trv_mil *mil, trv_mil_value x, trv_dtype dtype) {
    static const char *const names[TRV_DTYPE_COUNT] = {
        [TRV_BOOL] = "bool", [TRV_I32] = "int32", [TRV_F16] = "fp16", [TRV_F32] = "fp32"};
    if (x.type.dtype == dtype) {
        return x;
    }
    return TRV_MIL(mil, "cast", trv_type_with_dtype(&x.type, dtype), {"x", x},
                   {"dtype", trv_mil_text(names[dtype])});
}

static trv_ints broadcast(trv_ints dims, const trv_mil_value *x) {
    trv_ints other = trv_type_dims(&x->type);
    trv_broadcast_dims(&dims, &other);
    return dims;
}

trv_mil_value trv_mil_binary(trv_mil *mil, const char *op, trv_dtype dtype, trv_mil_value x,
                             trv_mil_value y) {
    trv_type type = trv_type_of(dtype, broadcast(trv_type_dims(&x.type), &y));
    return TRV_MIL(mil, op, type, {"x", x}, {"y", y});
}

trv_mil_value trv_mil_tile(trv_mil *mil, trv_mil_value x, trv_ints dims) {
    trv_type type = trv_type_of(x.type.dtype, dims);
    if (trv_type_same_dims(&type, &x.type)) {
        return x;
    }

    trv_ints repeats = {0};
    for (int axis = 0; axis < type.rank; axis++) {
        trv_ints_push(&repeats, type.dims[axis] / x.type.dims[axis]);
    }
    return TRV_MIL(mil, "tile", type, {"x", x}, {"reps", trv_mil_ints(mil, repeats)});
}

// MIL takes the result's shape from the two choices, so the condition cannot widen it.
trv_mil_value trv_mil_select(trv_mil *mil, trv_mil_value condition, trv_mil_value if_true,
                             trv_mil_value if_false) {
    trv_ints choices = broadcast(trv_type_dims(&if_true.type), &if_false);
    trv_ints dims = broadcast(choices, &condition);
    if (!trv_ints_equal(&dims, &choices)) {
        if_true = trv_mil_tile(mil, if_true, dims);
    }
    return TRV_MIL(mil, "select", trv_type_of(if_true.type.dtype, dims), {"cond", condition},
                   {"a", if_true}, {"b", if_false});
}

trv_mil_value trv_mil_reduce(trv_mil *mil, const char *op, trv_mil_value x, trv_ints axes) {
    trv_type type = x.type;
    for (int i = 0; i < axes.count; i++) {
        type.dims[axes.values[i]] = 1;
    }
    if (trv_type_same_dims(&type, &x.type)) {
        return x;
    }
    return TRV_MIL(mil, op, type, {"x", x}, {"axes", trv_mil_ints(mil, axes)},
                   {"keep_dims", trv_mil_scalar(mil, TRV_BOOL, true)});
}
