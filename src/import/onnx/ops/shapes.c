// Ops that read a shape, or give the same elements another shape or order.
//
// Axes may arrive as data. Only their count must be known, since the rank follows from it: each
// dimension is then a choice among the operand's, which constant axes settle at once.
#include "import/onnx/translation.h"

static int clamp_axis(int64_t axis, int rank) {
    return (int)TRV_MIN(TRV_MAX(axis < 0 ? axis + rank : axis, 0), rank);
}

static trv_value *translate_shape(trv_onnx_site *site) {
    const trv_type *type = &site->inputs[0]->type;
    int end = clamp_axis(trv_onnx_integer(site, "end", type->rank), type->rank);
    trv_term_list sizes = {0};
    for (int axis = clamp_axis(trv_onnx_integer(site, "start", 0), type->rank); axis < end;
         axis++) {
        sizes.items[sizes.count++] = TERM(site, type->dims[axis]);
    }
    return trv_onnx_vector(site, &sizes);
}

static trv_value *translate_size(trv_onnx_site *site) {
    trv_value *x = site->inputs[0];
    return trv_dim_to_value(site->builder, trv_onnx_span(site, x, 0, trv_rank_of(x)));
}

// Works out a -1 that only a run will show.
static void fill_open_size(trv_onnx_site *site, const trv_value *x, trv_term_list *sizes) {
    trv_term known = TERM(site, 1);
    for (int i = 0; i < sizes->count; i++) {
        known = TERM_MUL(site, known,
                         TERM_IF(site, TERM_LESS(site, sizes->items[i], 0), 1, sizes->items[i]));
    }

    trv_term rest =
        TERM_DIV(site, trv_onnx_span(site, x, 0, trv_rank_of(x)), TERM_MAX(site, known, 1));
    for (int i = 0; i < sizes->count; i++) {
        sizes->items[i] =
            TERM_IF(site, TERM_EQUAL(site, sizes->items[i], -1), rest, sizes->items[i]);
    }
}

// A 0 stands for the operand's dimension. A size that follows from shapes is taken at its word, so
// that it keeps its symbol: were it 0, the tensor it came from would be empty as well.
static trv_value *translate_reshape(trv_onnx_site *site) {
    trv_value *x = site->inputs[0];
    trv_term_list sizes = trv_onnx_terms(site, site->inputs[1]);
    bool copies_zeros = !trv_onnx_integer(site, "allowzero", 0);
    bool may_hide_open = false;
    int open = -1;
    for (int i = 0; i < sizes.count; i++) {
        trv_term size = sizes.items[i];
        if (copies_zeros && i < trv_rank_of(x) &&
            (trv_term_is(size, 0) || trv_term_depends_on_data(size))) {
            sizes.items[i] = TERM_IF(site, TERM_EQUAL(site, size, 0), x->type.dims[i], size);
        }
        may_hide_open |= !trv_term_is_number(TERM_EQUAL(site, size, -1), NULL);
        open = trv_term_is(size, -1) ? i : open;
    }

    if (open < 0 && may_hide_open) {
        fill_open_size(site, x, &sizes);
    } else if (open >= 0) {
        sizes.items[open] = TERM(site, 1);
    }
    trv_ints dims = trv_onnx_dims(site, &sizes);
    if (open >= 0 && open < dims.count) {
        dims.values[open] = -1;
    }
    return trv_reshape(site->builder, x, dims);
}

static trv_value *translate_flatten(trv_onnx_site *site) {
    trv_value *x = site->inputs[0];
    int rank = trv_rank_of(x);
    int axis = trv_onnx_integer(site, "axis", 1) == rank ? rank : trv_onnx_axis(site, 1, rank);
    return trv_reshape(
        site->builder, x,
        TRV_INTS(trv_onnx_span(site, x, 0, axis), trv_onnx_span(site, x, axis, rank)));
}

// Pairs the axes of the longer shape that are not listed with those of the shorter, in order, and
// copies the dimensions of `x`, which has one of the two shapes, to the other.
static trv_value *reshape_beside(trv_onnx_site *site, trv_value *x, const trv_term_list *axes,
                                 bool adds_axes) {
    int long_rank = trv_rank_of(x) + (adds_axes ? axes->count : 0);
    int short_rank = long_rank - axes->count;
    if (long_rank > TRV_MAX_RANK) {
        return trv_onnx_refuse(site, "more than %d axes", TRV_MAX_RANK);
    }

    trv_term_list sizes = {adds_axes ? long_rank : short_rank};
    for (int i = 0; i < sizes.count; i++) {
        sizes.items[i] = TERM(site, 1);
    }
    trv_term passed = TERM(site, 0);
    for (int axis = 0; axis < long_rank; axis++) {
        trv_term is_listed = trv_onnx_for_axis(site, axes, NULL, axis, NULL);
        trv_term partner = TERM_IF(site, is_listed, -1, passed);
        for (int other = 0; other < short_rank; other++) {
            trv_term *size = &sizes.items[adds_axes ? axis : other];
            *size = TERM_IF(site, TERM_EQUAL(site, partner, other),
                            trv_dim_of(x, adds_axes ? other : axis), *size);
        }
        passed = TERM_ADD(site, passed, TERM_IF(site, is_listed, 0, 1));
    }

    int64_t kept = short_rank;
    trv_term_is_number(passed, &kept);
    return trv_onnx_expect(site, kept == short_rank && short_rank >= 0, "an axis is listed twice")
               ? trv_reshape(site->builder, x, trv_onnx_dims(site, &sizes))
               : NULL;
}

trv_value *trv_onnx_squeeze(trv_onnx_site *site, trv_value *x, const trv_term_list *axes) {
    return reshape_beside(site, x, axes, false);
}

// Without axes, a dimension that is a symbol stays, even if it turns out to be 1.
static trv_value *translate_squeeze(trv_onnx_site *site) {
    trv_value *x = site->inputs[0];
    trv_term_list axes = trv_onnx_list(site, "axes", 1);
    bool takes_all = axes.count == 0;
    for (int axis = 0; takes_all && axis < x->type.rank; axis++) {
        if (x->type.dims[axis] == 1) {
            axes.items[axes.count++] = TERM(site, axis);
        }
    }
    trv_onnx_settle_axes(site, &axes, x->type.rank);
    return reshape_beside(site, x, &axes, false);
}

static trv_value *translate_unsqueeze(trv_onnx_site *site) {
    trv_term_list axes = trv_onnx_list(site, "axes", 1);
    trv_onnx_expect(site, site->inputs[1] || axes.count > 0, "the axes are missing");
    trv_onnx_settle_axes(site, &axes, trv_rank_of(site->inputs[0]) + axes.count);
    return reshape_beside(site, site->inputs[0], &axes, true);
}

trv_value *trv_onnx_around(trv_onnx_site *site, trv_value *x, trv_term axis, int rank) {
    trv_term_list sizes = {3, {TERM(site, 1), TERM(site, 1), TERM(site, 1)}};
    for (int i = 0; i < rank; i++) {
        const trv_term is_part[] = {TERM_LESS(site, i, axis), TERM_EQUAL(site, i, axis),
                                    TERM_LESS(site, axis, i)};
        for (int part = 0; part < 3; part++) {
            sizes.items[part] = TERM_MUL(site, sizes.items[part],
                                         TERM_IF(site, is_part[part], trv_dim_of(x, i), 1));
        }
    }
    for (int i = rank; i < trv_rank_of(x); i++) {
        sizes.items[sizes.count++] = TERM(site, trv_dim_of(x, i));
    }
    return trv_reshape(site->builder, x, trv_onnx_dims(site, &sizes));
}

// Either side may have the 1.
static trv_value *translate_expand(trv_onnx_site *site) {
    trv_value *x = site->inputs[0];
    trv_term_list given = trv_onnx_terms(site, site->inputs[1]);
    trv_term_list sizes = {TRV_MAX(given.count, trv_rank_of(x))};
    for (int back = 1; back <= sizes.count; back++) {
        int64_t own = trv_dim_of(x, -back);
        trv_term wanted = back <= given.count ? given.items[given.count - back] : TERM(site, 1);
        sizes.items[sizes.count - back] =
            own == 1 ? wanted : TERM_IF(site, TERM_EQUAL(site, wanted, 1), own, wanted);
        if (own > 1 && !trv_term_is_number(wanted, NULL)) {
            sizes.items[sizes.count - back] = TERM(site, own);
        }
    }
    return trv_broadcast_to(site->builder, x, trv_onnx_dims(site, &sizes));
}

static trv_value *translate_tile(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    trv_term_list repeats = trv_onnx_terms(site, site->inputs[1]);
    trv_onnx_expect(site, repeats.count == trv_rank_of(x), "expected %d repeats, found %d",
                    trv_rank_of(x), repeats.count);

    for (int axis = 0; axis < repeats.count && axis < trv_rank_of(x); axis++) {
        trv_ints dims = trv_dims_of(x);
        int64_t size = dims.values[axis];
        dims.values[axis] = trv_term_dim(site, TERM_MUL(site, size, repeats.items[axis]));
        if (size == 1 || trv_term_is(repeats.items[axis], 1)) {
            x = trv_broadcast_to(builder, x, dims);
            continue;
        }

        trv_ints wide =
            TRV_INTS(trv_onnx_span(site, x, 0, axis), 1, trv_onnx_span(site, x, axis, dims.count));
        x = trv_reshape(builder, x, wide);
        wide.values[1] = trv_term_dim(site, repeats.items[axis]);
        x = trv_reshape(builder, trv_broadcast_to(builder, x, wide), dims);
    }
    return x;
}

trv_value *trv_onnx_repeat(trv_onnx_site *site, trv_value *x, int axis, int64_t count) {
    if (count == 1 || !trv_onnx_expect_rank(site, x, axis + 1, TRV_MAX_RANK - 1)) {
        return x;
    }

    trv_ints dims = trv_dims_of(x);
    dims.values[axis] = trv_term_dim(site, TERM_MUL(site, dims.values[axis], count));
    x = trv_expand_dims(site->builder, x, axis + 1);
    trv_ints wide = trv_dims_of(x);
    wide.values[axis + 1] = count;
    return trv_reshape(site->builder, trv_broadcast_to(site->builder, x, wide), dims);
}

static trv_value *translate_transpose(trv_onnx_site *site) {
    int rank = trv_rank_of(site->inputs[0]);
    bool is_given = trv_onnx_has(site, "perm");
    trv_ints order = trv_onnx_sizes(site, "perm", rank, 0);
    for (int axis = 0; !is_given && axis < rank; axis++) {
        order.values[axis] = rank - 1 - axis;
    }
    return trv_transpose(site->builder, site->inputs[0], order);
}

trv_value *trv_onnx_move_axis(trv_builder *builder, trv_value *x, int from, int to) {
    trv_ints order = trv_ints_range(0, trv_rank_of(x));
    from = (int)trv_axis_of(from, order.count);
    to = (int)trv_axis_of(to, order.count);
    if (TRV_MIN(from, to) < 0 || TRV_MAX(from, to) >= order.count) {
        return trv_builder_fail(builder, "%s has too few axes", TRV_SHOW_TYPE(trv_value_type(x)));
    }

    for (int axis = TRV_MIN(from, to); axis <= TRV_MAX(from, to); axis++) {
        order.values[axis] = axis == to ? from : axis + (from < to ? 1 : -1);
    }
    return trv_transpose(builder, x, order);
}

// The channels are [row, column, channel] of a block or, in the mode CRD, [channel, row, column].
static trv_value *translate_depth_to_space(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    trv_onnx_expect_rank(site, x, 4, 4);
    const int64_t *dims = x->type.dims;
    int64_t block = trv_onnx_count(site, "blocksize");
    int64_t channels = trv_term_dim(site, TERM_DIV(site, dims[1], block * block));

    bool is_crd = trv_onnx_choice(site, "mode", "DCR|CRD");
    x = trv_reshape(builder, x,
                    is_crd ? TRV_INTS(dims[0], channels, block, block, dims[2], dims[3])
                           : TRV_INTS(dims[0], block, block, channels, dims[2], dims[3]));
    x = trv_transpose(builder, x, is_crd ? TRV_INTS(0, 1, 4, 2, 5, 3) : TRV_INTS(0, 3, 4, 1, 5, 2));
    return trv_reshape(
        builder, x,
        TRV_INTS(dims[0], channels, trv_onnx_span(site, x, 2, 4), trv_onnx_span(site, x, 4, 6)));
}

static trv_value *translate_space_to_depth(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    trv_onnx_expect_rank(site, x, 4, 4);
    const int64_t *dims = x->type.dims;
    int64_t block = trv_onnx_count(site, "blocksize");
    int64_t height = trv_term_dim(site, TERM_DIV(site, dims[2], block));
    int64_t width = trv_term_dim(site, TERM_DIV(site, dims[3], block));

    bool is_crd = trv_onnx_choice(site, "mode", "DCR|CRD");
    x = trv_reshape(builder, x, TRV_INTS(dims[0], dims[1], height, block, width, block));
    x = trv_transpose(builder, x, is_crd ? TRV_INTS(0, 1, 3, 5, 2, 4) : TRV_INTS(0, 3, 5, 1, 2, 4));
    return trv_reshape(builder, x, TRV_INTS(dims[0], trv_onnx_span(site, x, 1, 4), height, width));
}

static trv_value *translate_identity(trv_onnx_site *site) {
    site->results[0] = site->operands[0];
    return site->inputs[0];
}

// clang-format off
const trv_onnx_op trv_onnx_shapes[] = {
    {"DepthToSpace", 1, 1, 1, "blocksize mode", translate_depth_to_space},
    {"Expand",       8, 2, 2, "", translate_expand},
    {"Flatten",      1, 1, 1, "axis", translate_flatten},
    {"Identity",     1, 0, 1, "", translate_identity, TRV_ONNX_TAKES_ANY},
    {"Reshape",      5, 2, 2, "allowzero", translate_reshape},
    {"Shape",        1, 1, 1, "end start", translate_shape},
    {"Size",         1, 1, 1, "", translate_size},
    {"SpaceToDepth", 1, 1, 1, "blocksize mode", translate_space_to_depth},
    {"Squeeze",      1, 1, 2, "axes", translate_squeeze},
    {"Tile",         6, 2, 2, "", translate_tile},
    {"Transpose",    1, 1, 1, "perm", translate_transpose},
    {"Unsqueeze",    1, 1, 2, "axes", translate_unsqueeze},
    {NULL},
};
// clang-format on
