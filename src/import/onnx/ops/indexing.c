// Ops that read and write elements by index. A negative index counts from the end.
#include "import/onnx/translation.h"

// `size`, here and below, is a scalar or a vector with an element for each coordinate.
static void check_in_run(trv_onnx_site *site, trv_value *indices, trv_value *size) {
    // Indices that are repeated for every feature are read once.
    while (trv_rank_of(size) == 0 && trv_match(indices, TRV_OP_BROADCAST)) {
        indices = indices->node->inputs[0];
    }
    trv_custom(site->builder, site->translator->import->checks.indices, NULL, 0,
               (trv_value *[]){indices, size}, 2, NULL, 0);
}

static trv_value *from_start(trv_builder *builder, trv_value *indices, trv_value *size) {
    indices = trv_dtype_is(trv_dtype_of(indices), TRV_KIND_SIGNED)
                  ? indices
                  : trv_convert(builder, indices, TRV_I64);
    trv_value *is_negative = trv_less(builder, indices, trv_scalar_like(builder, indices, 0));
    trv_value *wrapped =
        trv_add(builder, indices, trv_convert(builder, size, trv_dtype_of(indices)));
    return trv_select(builder, is_negative, wrapped, indices);
}

// Constant indices are checked here, and mostly need no more.
static trv_value *places_along(trv_onnx_site *site, trv_value *indices, const trv_value *x,
                               int axis) {
    int64_t size = trv_dim_of(x, axis);
    const trv_tensor *known = trv_match_constant(indices);
    bool may_be_negative = !known && !trv_match(indices, TRV_OP_IOTA);
    trv_onnx_expect(site, trv_dtype_is(trv_dtype_of(indices), TRV_KIND_INTEGER),
                    "the indices must be integers, found %s",
                    TRV_SHOW_TYPE(trv_value_type(indices)));

    for (size_t i = 0; known && i < trv_type_elements(&known->type); i++) {
        int64_t index = trv_element_get_i64(known->type.dtype, known->data, i);
        may_be_negative |= index < 0;
        if (!trv_dim_is_symbol(size) && (index < -size || index >= size)) {
            return trv_builder_fail(site->builder, "axis %d of %s has no index %lld", axis,
                                    TRV_SHOW_TYPE(trv_value_type(x)), (long long)index);
        }
    }

    trv_value *bound = trv_dim_to_value(site->builder, size);
    if (!known || trv_dim_is_symbol(size)) {
        check_in_run(site, indices, bound);
    }
    return may_be_negative ? from_start(site->builder, indices, bound) : indices;
}

trv_value *trv_onnx_take(trv_onnx_site *site, trv_value *x, trv_value *indices, int axis) {
    int64_t index = -1;
    indices = trv_term_fold(site, places_along(site, indices, x, axis));
    if (trv_match_constant(indices) && trv_rank_of(indices) == 0 &&
        trv_term_is_number(trv_onnx_term(site, indices, 0), &index) && index < INT32_MAX) {
        return trv_onnx_pick(site->builder, x, axis, index);
    }

    // Rows of a table that is bytes are cast once they are taken, so that it stays in its file.
    trv_value *bytes = trv_match_input(trv_match(x, TRV_OP_BITCAST), 0);
    if (axis != 0 || trv_rank_of(bytes) <= trv_rank_of(x) ||
        trv_rank_of(indices) + trv_rank_of(x) > TRV_MAX_RANK) {
        return trv_take(site->builder, x, indices, axis);
    }
    trv_ints dims = trv_dims_of(indices);
    for (int i = 1; i < bytes->type.rank; i++) {
        trv_ints_push(&dims, bytes->type.dims[i]);
    }
    trv_value *table = trv_reshape(site->builder, bytes, TRV_INTS(bytes->type.dims[0], -1));
    trv_value *rows = trv_reshape(site->builder, trv_take(site->builder, table, indices, 0), dims);
    return trv_bitcast(site->builder, rows, x->type.dtype);
}

static trv_value *translate_gather(trv_onnx_site *site) {
    trv_value *x = site->inputs[0];
    return trv_onnx_take(site, x, site->inputs[1], trv_onnx_axis(site, 0, trv_rank_of(x)));
}

// The indices may be shorter than the data along the other axes.
static trv_value *translate_gather_elements(trv_onnx_site *site) {
    trv_value *x = site->inputs[0];
    trv_value *indices = site->inputs[1];
    int rank = trv_rank_of(x);
    int axis = trv_onnx_axis(site, 0, rank);
    trv_onnx_expect_rank(site, indices, rank, rank);

    trv_ints limits = trv_dims_of(indices);
    limits.values[axis] = trv_dim_of(x, axis);
    trv_value *part = trv_slice(site->builder, x, trv_ints_repeat(0, rank), limits, TRV_NO_INTS);
    return trv_take_along(site->builder, part, places_along(site, indices, x, axis), axis);
}

// For indices whose last axis holds coordinates along the axes of `x` from `first` on. Gives those
// axes, or none after an error.
static trv_ints settle_coordinates(trv_onnx_site *site, const trv_value *x, int64_t first,
                                   trv_value **indices) {
    int64_t length = trv_dim_of(*indices, -1);
    if (trv_dim_is_symbol(length)) {
        trv_onnx_refuse(site, "indices whose last dimension is open");
    }
    if (!trv_onnx_expect(
            site, first >= 0 && first < trv_rank_of(*indices) && length <= trv_rank_of(x) - first,
            "the indices %s do not fit %s", TRV_SHOW_TYPE(trv_value_type(*indices)),
            TRV_SHOW_TYPE(trv_value_type(x)))) {
        return TRV_NO_INTS;
    }

    trv_term_list sizes = {(int)length};
    for (int i = 0; i < sizes.count; i++) {
        sizes.items[i] = TERM(site, x->type.dims[first + i]);
    }
    trv_value *bounds = trv_onnx_vector(site, &sizes);
    check_in_run(site, *indices, bounds);
    *indices = from_start(site->builder, *indices, bounds);
    return trv_ints_range((int)first, (int)(first + length));
}

static trv_value *translate_gather_nd(trv_onnx_site *site) {
    trv_value *x = site->inputs[0];
    trv_value *indices = site->inputs[1];
    int64_t batch = trv_onnx_integer(site, "batch_dims", 0);
    trv_ints indexed = settle_coordinates(site, x, batch, &indices);
    if (trv_builder_failed(site->builder)) {
        return NULL;
    }

    int outer = trv_rank_of(indices) - 1;
    int window = (int)batch + indexed.count;
    trv_gather_axes axes = {.collapsed_slice_dims = indexed,
                            .operand_batching_dims = trv_ints_range(0, (int)batch),
                            .start_indices_batching_dims = trv_ints_range(0, (int)batch),
                            .start_index_map = indexed,
                            .index_vector_dim = outer,
                            .slice_sizes = trv_dims_of(x)};
    for (int axis = 0; axis < axes.slice_sizes.count; axis++) {
        if (axis < window) {
            axes.slice_sizes.values[axis] = 1;
        } else {
            trv_ints_push(&axes.offset_dims, outer + axis - window);
        }
    }
    return trv_gather(site->builder, x, indices, axes);
}

static trv_value *scatter(trv_onnx_site *site, trv_value *x, trv_value *indices, trv_value *updates,
                          const trv_scatter_axes *axes) {
    // The names from add to min are in the order of trv_reduction.
    trv_builder *builder = site->builder;
    int choice = trv_onnx_choice(site, "reduction", "none|add|mul|max|min|mean");
    if (choice == 5) {
        trv_dtype dtype = trv_dtype_of(x);
        trv_dtype wide = trv_dtype_is(dtype, TRV_KIND_FLOAT) ? trv_dtype_computed(dtype) : TRV_I64;
        x = trv_convert(builder, x, wide);
        updates = trv_convert(builder, updates, wide);
        trv_value *sums = trv_scatter_reduce(builder, TRV_REDUCE_SUM, x, indices, updates, *axes);
        trv_value *counts =
            trv_scatter_reduce(builder, TRV_REDUCE_SUM, trv_full(builder, *trv_value_type(x), 1),
                               indices, trv_full(builder, *trv_value_type(updates), 1), *axes);
        sums = wide == TRV_I64 ? trv_sub(builder, sums, trv_mod(builder, sums, counts)) : sums;
        return trv_convert(builder, trv_div(builder, sums, counts), dtype);
    }
    return choice == 0 ? trv_scatter(site->builder, x, indices, updates, *axes)
                       : trv_scatter_reduce(site->builder, choice - 1, x, indices, updates, *axes);
}

// Writes each update at its own place, but for the axes in `indices` that are not NULL.
static trv_value *scatter_elements(trv_onnx_site *site, trv_value *x, trv_value **indices,
                                   trv_value *updates) {
    trv_builder *builder = site->builder;
    int rank = trv_rank_of(x);
    trv_type type = trv_type_with_dtype(trv_value_type(updates), TRV_I64);
    for (int axis = 0; axis < rank; axis++) {
        trv_value *places = indices[axis] ? trv_convert(builder, indices[axis], TRV_I64)
                                          : trv_iota(builder, type, axis);
        indices[axis] =
            trv_expand_dims(builder, trv_broadcast_to(builder, places, trv_type_dims(&type)), -1);
    }

    trv_scatter_axes axes = {.inserted_window_dims = trv_ints_range(0, rank),
                             .scatter_dims_to_operand_dims = trv_ints_range(0, rank),
                             .index_vector_dim = rank};
    return scatter(site, x, trv_concat(builder, indices, rank, -1), updates, &axes);
}

static trv_value *translate_scatter_elements(trv_onnx_site *site) {
    trv_value *x = site->inputs[0];
    int axis = trv_onnx_axis(site, 0, trv_rank_of(x));
    trv_value *indices[TRV_MAX_RANK] = {NULL};
    indices[axis] = places_along(site, site->inputs[1], x, axis);
    return scatter_elements(site, x, indices, site->inputs[2]);
}

static trv_value *translate_scatter_nd(trv_onnx_site *site) {
    trv_value *x = site->inputs[0];
    trv_value *indices = site->inputs[1];
    trv_value *updates = site->inputs[2];
    trv_ints indexed = settle_coordinates(site, x, 0, &indices);
    int outer = TRV_MAX(trv_rank_of(indices) - 1, 0);
    trv_scatter_axes axes = {.update_window_dims =
                                 trv_ints_range(outer, TRV_MAX(trv_rank_of(updates), outer)),
                             .inserted_window_dims = indexed,
                             .scatter_dims_to_operand_dims = indexed,
                             .index_vector_dim = outer};
    return scatter(site, x, indices, updates, &axes);
}

// Writes each batch's update into a cache, from that batch's place on.
static trv_value *translate_tensor_scatter(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *cache = site->inputs[0];
    trv_value *update = site->inputs[1];
    int rank = trv_rank_of(cache);
    int axis = trv_onnx_axis(site, -2, rank);

    trv_value *places = trv_onnx_places(builder, TRV_I64, trv_dim_of(update, axis), axis, rank);
    if (site->inputs[2]) {
        places = trv_add(builder, places, trv_onnx_along(builder, site->inputs[2], 0, rank));
    }
    if (trv_onnx_choice(site, "mode", "linear|circular")) {
        places = trv_mod(builder, places, trv_dim_to_value(builder, trv_dim_of(cache, axis)));
    }
    trv_value *indices[TRV_MAX_RANK] = {NULL};
    indices[axis] = places_along(site, places, cache, axis);
    return scatter_elements(site, cache, indices, update);
}

// Before opset 11, a negative index is out of range like any other.
static trv_value *translate_one_hot(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *indices = trv_convert(builder, site->inputs[0], TRV_I64);
    trv_term depth = trv_onnx_term(site, site->inputs[1], 0);
    int rank = trv_rank_of(indices) + 1;
    int axis = trv_onnx_axis(site, -1, rank);
    if (site->opset >= 11) {
        indices = from_start(builder, indices, trv_term_value(site, depth));
    }

    trv_value *spaced = trv_expand_dims(builder, indices, axis);
    if (!spaced) {
        return NULL;
    }
    trv_value *classes = trv_onnx_places(builder, TRV_I64, trv_term_dim(site, depth), axis, rank);
    return trv_select(builder, trv_equal(builder, spaced, classes),
                      trv_onnx_pick(builder, site->inputs[2], 0, 1),
                      trv_onnx_pick(builder, site->inputs[2], 0, 0));
}

static trv_value *translate_reverse_sequence(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    int rank = trv_rank_of(x);
    int time = trv_onnx_place(site, trv_onnx_integer(site, "time_axis", 0), rank);
    int batch = trv_onnx_place(site, trv_onnx_integer(site, "batch_axis", 1), rank);

    trv_value *steps = trv_onnx_places(builder, TRV_I64, trv_dim_of(x, time), time, rank);
    trv_value *lengths = trv_onnx_along(builder, site->inputs[1], batch, rank);
    trv_value *mirrored = trv_sub(builder, trv_onnx_plus(builder, lengths, -1), steps);
    trv_value *places = trv_select(builder, trv_less(builder, steps, lengths), mirrored, steps);
    return trv_take_along(builder, x, trv_broadcast_to(builder, places, trv_dims_of(x)), time);
}

// clang-format off
const trv_onnx_op trv_onnx_indexing[] = {
    {"Gather",          1,  2, 2, "axis", translate_gather, TRV_ONNX_TAKES_WEIGHTS},
    {"GatherElements",  11, 2, 2, "axis", translate_gather_elements},
    {"GatherND",        11, 2, 2, "batch_dims", translate_gather_nd},
    {"OneHot",          9,  3, 3, "axis", translate_one_hot},
    {"ReverseSequence", 10, 2, 2, "batch_axis time_axis", translate_reverse_sequence},
    {"Scatter",         9,  3, 3, "axis", translate_scatter_elements},
    {"ScatterElements", 11, 3, 3, "axis reduction", translate_scatter_elements},
    {"ScatterND",       11, 3, 3, "reduction", translate_scatter_nd},
    {"TensorScatter",   24, 2, 3, "axis mode", translate_tensor_scatter},
    {NULL},
};
// clang-format on
