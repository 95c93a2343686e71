#include <trivet/arrays.h>
#include <trivet/elementwise.h>
#include <trivet/indexing.h>

#include "base/arithmetic.h"
#include "ir/builder.h"
#include "ir/shape.h"

// Repeats along one axis: [before, size, after] -> [before, count, size, after].
static trv_value *tile_axis(trv_builder *builder, trv_value *x, int axis, int64_t count) {
    trv_ints dims = trv_type_dims(trv_value_type(x));
    trv_value *spaced = trv_expand_dims(builder, x, axis);
    trv_ints wide = trv_type_dims(trv_value_type(spaced));
    wide.values[axis] = count;

    int64_t *size = &dims.values[axis];
    if (trv_dim_is_symbol(*size) || !TRV_CHECKED_MULTIPLY(*size, count, size)) {
        *size = -1;
    }
    return trv_reshape(builder, trv_broadcast_to(builder, spaced, wide), dims);
}

trv_value *trv_tile(trv_builder *builder, trv_value *x, trv_ints repeats) {
    if (trv_builder_check(
            builder,
            trv_annotate(trv_expect_count(&repeats, trv_value_type(x)->rank, "repeats"), "tile"))) {
        return NULL;
    }

    size_t scope = trv_scope_begin(builder);
    for (int axis = 0; axis < repeats.count; axis++) {
        x = repeats.values[axis] == 1 ? x : tile_axis(builder, x, axis, repeats.values[axis]);
    }
    return trv_scope_end(builder, scope, x);
}

trv_value *trv_assign(trv_builder *builder, trv_value *x, trv_value *update, trv_ints starts) {
    const trv_type *whole = trv_value_type(x);
    const trv_type *part = trv_value_type(update);
    bool fits = starts.count == whole->rank;
    for (int axis = 0; fits && axis < whole->rank; axis++) {
        int64_t start = starts.values[axis];
        bool is_known = !trv_dim_is_symbol(start) && !trv_dim_is_symbol(whole->dims[axis]);
        fits = trv_dim_fits(0, start) &&
               (!is_known || trv_dim_fits(part->dims[axis], whole->dims[axis] - start));
    }
    if (!fits) {
        return trv_builder_fail(builder, "assign(%s, %s): the update does not fit at %s",
                                TRV_SHOW_TYPE(whole), TRV_SHOW_TYPE(part), TRV_SHOW_INTS(&starts));
    }

    size_t scope = trv_scope_begin(builder);
    trv_value *places[TRV_MAX_RANK];
    for (int axis = 0; axis < whole->rank; axis++) {
        places[axis] = trv_dim_to_value(builder, starts.values[axis]);
    }
    return trv_scope_end(builder, scope, trv_dynamic_update_slice(builder, x, update, places));
}

// Every axis but the indexed one is a batch axis, shared with the indices.
static trv_ints axes_beside(const trv_value *x, int64_t axis) {
    return trv_other_axes(trv_value_type(x)->rank, &TRV_INTS(axis), NULL);
}

trv_value *trv_take_along(trv_builder *builder, trv_value *x, trv_value *indices, int axis) {
    int rank = trv_value_type(x)->rank;
    int64_t place = trv_axis_of(axis, rank);
    trv_gather_axes axes = {.collapsed_slice_dims = TRV_INTS(place),
                            .operand_batching_dims = axes_beside(x, place),
                            .start_indices_batching_dims = axes_beside(x, place),
                            .start_index_map = TRV_INTS(place),
                            .index_vector_dim = rank,
                            .slice_sizes = trv_ints_repeat(1, rank)};
    return trv_gather(builder, x, indices, axes);
}

static trv_value *scatter(trv_builder *builder, trv_value *x, trv_value *indices,
                          trv_value *updates, const trv_scatter_axes *axes, bool add) {
    return add ? trv_scatter_reduce(builder, TRV_REDUCE_SUM, x, indices, updates, *axes)
               : trv_scatter(builder, x, indices, updates, *axes);
}

trv_value *trv_put(trv_builder *builder, trv_value *x, trv_value *indices, trv_value *updates,
                   int axis, bool add) {
    int index_rank = trv_value_type(indices)->rank;
    int64_t place = trv_axis_of(axis, trv_value_type(x)->rank);
    trv_scatter_axes axes = {.update_window_dims = axes_beside(x, place),
                             .inserted_window_dims = TRV_INTS(place),
                             .scatter_dims_to_operand_dims = TRV_INTS(place),
                             .index_vector_dim = index_rank};
    for (int i = 0; i < axes.update_window_dims.count; i++) {
        axes.update_window_dims.values[i] += i >= place ? index_rank - 1 : 0;
    }
    return scatter(builder, x, indices, updates, &axes, add);
}

trv_value *trv_put_along(trv_builder *builder, trv_value *x, trv_value *indices, trv_value *updates,
                         int axis, bool add) {
    int64_t place = trv_axis_of(axis, trv_value_type(x)->rank);
    trv_scatter_axes axes = {.inserted_window_dims = TRV_INTS(place),
                             .input_batching_dims = axes_beside(x, place),
                             .scatter_indices_batching_dims = axes_beside(x, place),
                             .scatter_dims_to_operand_dims = TRV_INTS(place),
                             .index_vector_dim = trv_value_type(x)->rank};
    return scatter(builder, x, indices, updates, &axes, add);
}

trv_value *trv_one_hot(trv_builder *builder, trv_value *indices, int64_t depth, trv_dtype dtype) {
    size_t scope = trv_scope_begin(builder);
    trv_value *column = trv_expand_dims(builder, trv_convert(builder, indices, TRV_I64), -1);
    trv_value *is_hot = trv_equal(builder, column, trv_iota(builder, TRV_TYPE(TRV_I64, depth), 0));
    return trv_scope_end(builder, scope, trv_convert(builder, is_hot, dtype));
}

trv_value *trv_clamp(trv_builder *builder, trv_value *x, trv_value *low, trv_value *high) {
    size_t scope = trv_scope_begin(builder);
    return trv_scope_end(builder, scope, trv_min(builder, trv_max(builder, x, low), high));
}

trv_value *trv_mod(trv_builder *builder, trv_value *a, trv_value *b) {
    size_t scope = trv_scope_begin(builder);
    trv_value *rest = trv_rem(builder, a, b);
    trv_value *zero = trv_scalar_like(builder, rest, 0);
    trv_value *signs_differ =
        trv_not_equal(builder, trv_less(builder, rest, zero), trv_less(builder, b, zero));
    trv_value *wraps = trv_and(builder, signs_differ, trv_not_equal(builder, rest, zero));
    return trv_scope_end(builder, scope,
                         trv_select(builder, wraps, trv_add(builder, rest, b), rest));
}

trv_value *trv_variance(trv_builder *builder, trv_value *x, trv_ints axes, bool keep) {
    size_t scope = trv_scope_begin(builder);
    trv_dtype dtype = trv_value_type(x)->dtype;
    trv_value *wide = trv_convert(builder, x, trv_dtype_computed(dtype));
    trv_value *distance = trv_sub(builder, wide, trv_mean(builder, wide, axes, true));
    trv_value *variance = trv_mean(builder, trv_mul(builder, distance, distance), axes, keep);
    return trv_scope_end(builder, scope, trv_convert(builder, variance, dtype));
}

// The conversion saturates by itself.
trv_value *trv_quantize_affine(trv_builder *builder, trv_value *x, trv_value *scale,
                               trv_value *zero_point) {
    size_t scope = trv_scope_begin(builder);
    trv_dtype wide = trv_dtype_computed(trv_value_type(x)->dtype);
    trv_value *steps =
        trv_convert(builder, trv_round_even(builder, trv_div(builder, x, scale)), wide);
    trv_value *shifted = trv_add(builder, steps, trv_convert(builder, zero_point, wide));
    return trv_scope_end(builder, scope,
                         trv_convert(builder, shifted, trv_value_type(zero_point)->dtype));
}

trv_value *trv_dequantize_affine(trv_builder *builder, trv_value *q, trv_value *scale,
                                 trv_value *zero_point) {
    size_t scope = trv_scope_begin(builder);
    trv_dtype dtype = trv_value_type(scale)->dtype;
    trv_dtype wide = trv_dtype_computed(dtype);
    trv_value *steps =
        trv_sub(builder, trv_convert(builder, q, wide), trv_convert(builder, zero_point, wide));
    return trv_scope_end(builder, scope,
                         trv_mul(builder, trv_convert(builder, steps, dtype), scale));
}
