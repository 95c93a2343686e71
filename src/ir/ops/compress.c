// Ops whose result has as many entries as a mask has true elements.
#include <trivet/arrays.h>
#include <trivet/elementwise.h>
#include <trivet/indexing.h>
#include <trivet/reduction.h>

#include "ir/builder.h"
#include "ir/shape.h"

// Where a vector of bools is true. Each such place goes to the count of those before it, and every
// other to -1, which drops it.
static trv_value *true_places(trv_builder *builder, trv_value *mask) {
    trv_value *ones = trv_convert(builder, mask, TRV_I64);
    trv_value *counts = trv_cumulative(builder, TRV_REDUCE_SUM, ones, 0, false);
    trv_value *targets =
        trv_sub(builder, trv_mul(builder, counts, ones), trv_integer(builder, TRV_I64, 1));

    int64_t total =
        trv_value_to_dim(builder, trv_reduce(builder, TRV_REDUCE_SUM, ones, TRV_INTS(0), false));
    return trv_put(builder, trv_full(builder, TRV_TYPE(TRV_I64, total), 0), targets,
                   trv_iota(builder, *trv_value_type(ones), 0), 0, false);
}

trv_value *trv_compress(trv_builder *builder, trv_value *x, trv_value *mask, int axis) {
    const trv_type *type = trv_value_type(x);
    const trv_type *chooser = trv_value_type(mask);
    int64_t place = trv_axis_of(axis, type->rank);
    if (place < 0 || place >= type->rank || chooser->dtype != TRV_BOOL || chooser->rank != 1 ||
        !trv_dim_fits(chooser->dims[0], type->dims[place])) {
        return trv_builder_fail(
            builder, "compress(%s, %s): the mask must be a vector of bools that fits axis %d",
            TRV_SHOW_TYPE(type), TRV_SHOW_TYPE(chooser), axis);
    }

    // With symbols, this slice is what refuses a mask that turns out too long.
    size_t scope = trv_scope_begin(builder);
    trv_value *covered = trv_slice_axis(builder, x, axis, 0, chooser->dims[0]);
    return trv_scope_end(builder, scope,
                         trv_take(builder, covered, true_places(builder, mask), axis));
}

trv_value *trv_nonzero(trv_builder *builder, trv_value *x) {
    size_t scope = trv_scope_begin(builder);
    trv_type type = *trv_value_type(x);
    trv_value *mask = trv_not_equal(builder, x, trv_scalar_like(builder, x, 0));
    trv_value *rest = true_places(builder, trv_reshape(builder, mask, TRV_INTS(-1)));
    if (type.rank == 0) {
        trv_type none = TRV_TYPE(TRV_I64, 0, trv_value_type(rest)->dims[0]);
        return trv_scope_end(builder, scope, trv_full(builder, none, 0));
    }

    trv_value *rows[TRV_MAX_RANK];
    for (int axis = type.rank - 1; axis > 0; axis--) {
        trv_value *size = trv_dim_to_value(builder, type.dims[axis]);
        rows[axis] = trv_expand_dims(builder, trv_rem(builder, rest, size), 0);
        rest = trv_div(builder, rest, size);
    }
    rows[0] = trv_expand_dims(builder, rest, 0);
    return trv_scope_end(builder, scope, trv_concat(builder, rows, (size_t)type.rank, 0));
}
