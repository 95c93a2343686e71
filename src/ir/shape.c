#include "ir/shape.h"

trv_ints trv_axes_of(trv_ints axes, int rank) {
    for (int i = 0; i < axes.count && i < TRV_MAX_RANK; i++) {
        axes.values[i] = trv_axis_of(axes.values[i], rank);
    }
    return axes;
}

trv_ints trv_other_axes(int rank, const trv_ints *first, const trv_ints *second) {
    trv_ints others = {0};
    for (int axis = 0; axis < rank; axis++) {
        if (trv_ints_find(first, axis) < 0 && (!second || trv_ints_find(second, axis) < 0)) {
            trv_ints_push(&others, axis);
        }
    }
    return others;
}

trv_ints trv_axes_last(int rank, const trv_ints *axes) {
    trv_ints order = trv_other_axes(rank, axes, NULL);
    for (int i = 0; i < axes->count; i++) {
        trv_ints_push(&order, axes->values[i]);
    }
    return order;
}

trv_ints trv_ints_pick(const trv_ints *list, const trv_ints *order) {
    trv_ints picked = *order;
    for (int i = 0; i < order->count; i++) {
        picked.values[i] = list->values[order->values[i]];
    }
    return picked;
}

trv_ints trv_ints_inverse(const trv_ints *order) {
    trv_ints inverse = *order;
    for (int i = 0; i < order->count; i++) {
        inverse.values[order->values[i]] = i;
    }
    return inverse;
}

trv_ints trv_dims_without(const trv_type *type, const trv_ints *axes) {
    trv_ints dims = trv_type_dims(type);
    trv_ints kept = trv_other_axes(type->rank, axes, NULL);
    return trv_ints_pick(&dims, &kept);
}

bool trv_type_merge_dims(trv_type *type, const trv_type *other) {
    if (type->rank != other->rank) {
        return false;
    }

    for (int axis = 0; axis < type->rank; axis++) {
        if (!trv_dims_agree(type->dims[axis], other->dims[axis])) {
            return false;
        }
        type->dims[axis] = trv_dim_merge(type->dims[axis], other->dims[axis]);
    }
    return true;
}

bool trv_types_agree(const trv_type *a, const trv_type *b) {
    trv_type merged = *a;
    return a->dtype == b->dtype && a->storage == b->storage && trv_type_merge_dims(&merged, b);
}

trv_status trv_expect_axes(const trv_ints *axes, int rank, const char *what) {
    TRV_EXPECT(axes->count >= 0 && axes->count <= TRV_MAX_RANK,
               "%s have %d entries, and the limit is %d", what, axes->count, TRV_MAX_RANK);
    for (int i = 0; i < axes->count; i++) {
        int64_t axis = axes->values[i];
        TRV_EXPECT(axis >= 0 && axis < rank && trv_ints_find(axes, axis) == i,
                   "%s must be different axes below %d, found %s", what, rank, TRV_SHOW_INTS(axes));
    }
    return TRV_OK;
}

trv_status trv_expect_count(const trv_ints *list, int count, const char *what) {
    TRV_EXPECT(list->count == count, "%s must have %d entries, found %s", what, count,
               TRV_SHOW_INTS(list));
    return TRV_OK;
}

trv_status trv_expect_kind(const trv_type *type, trv_kind kinds, const char *what) {
    static const char *const names[TRV_KIND_ANY + 1] = {
        [TRV_KIND_BOOL] = "bool",
        [TRV_KIND_SIGNED] = "signed integers",
        [TRV_KIND_UNSIGNED] = "unsigned integers",
        [TRV_KIND_INTEGER] = "integers",
        [TRV_KIND_BITS] = "bool or integers",
        [TRV_KIND_FLOAT] = "floats",
        [TRV_KIND_NUMBER] = "integers or floats",
        [TRV_KIND_PLAIN] = "bool, integers or floats",
        [TRV_KIND_FLOAT | TRV_KIND_QUANTIZED] = "floats or quantized blocks",
    };
    TRV_EXPECT(trv_dtype_is(type->dtype, kinds), "%s must hold %s, found %s", what,
               names[kinds] ? names[kinds] : "another type", trv_dtype_name(type->dtype));
    return TRV_OK;
}

trv_status trv_expect_type(const trv_type *type, const trv_type *expected, const char *what) {
    TRV_EXPECT(trv_types_agree(type, expected), "%s must be %s, found %s", what,
               TRV_SHOW_TYPE(expected), TRV_SHOW_TYPE(type));
    return TRV_OK;
}

trv_status trv_expect_region(const trv_region_use *region, size_t argument_count,
                             size_t output_count, const char *what) {
    TRV_EXPECT(
        region->argument_count == argument_count && region->function->output_count == output_count,
        "%s must take %zu values and give %zu, but takes %zu and gives %zu", what, argument_count,
        output_count, region->argument_count, region->function->output_count);
    return TRV_OK;
}
