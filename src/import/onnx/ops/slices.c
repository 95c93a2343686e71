// Ops that cut tensors and put them together.
#include "base/limits.h"
#include "import/onnx/translation.h"

// Exporters join empty vectors to tensors of any rank.
static trv_value *translate_concat(trv_onnx_site *site) {
    size_t count = 0;
    trv_value *first = site->inputs[0];
    for (size_t i = 0; i < site->input_count; i++) {
        trv_value *part = site->inputs[i];
        if (trv_rank_of(part) != 1 || part->type.dims[0] != 0) {
            site->inputs[count++] = part;
        }
    }

    trv_onnx_expect(site, trv_onnx_has(site, "axis"), "the attribute axis is missing");
    int axis = trv_onnx_axis(site, 0, trv_rank_of(site->inputs[0]));
    return count == 0   ? first
           : count == 1 ? site->inputs[0]
                        : trv_concat(site->builder, site->inputs, count, axis);
}

trv_value *trv_onnx_cut(trv_onnx_site *site, trv_value *x, int axis, trv_term start,
                        trv_term size) {
    if (trv_term_is(start, 0) ||
        (trv_term_is_number(start, NULL) && trv_term_is_number(size, NULL))) {
        return trv_slice_axis(site->builder, x, axis, trv_term_dim(site, start),
                              trv_term_dim(site, TERM_ADD(site, start, size)));
    }

    // This way the result's dimension is the term's, and no new symbol.
    trv_value *starts[TRV_MAX_RANK];
    trv_ints dims = trv_dims_of(x);
    for (int i = 0; i < dims.count; i++) {
        starts[i] = trv_term_value(site, i == axis ? start : TERM(site, 0));
    }
    dims.values[axis] = trv_term_dim(site, size);
    return trv_dynamic_slice(site->builder, x, starts, dims);
}

trv_value *trv_onnx_pick(trv_builder *builder, trv_value *x, int axis, int64_t index) {
    trv_ints dims =
        trv_other_axes(trv_rank_of(x), &TRV_INTS(trv_axis_of(axis, trv_rank_of(x))), NULL);
    for (int i = 0; i < dims.count; i++) {
        dims.values[i] = x->type.dims[dims.values[i]];
    }
    return trv_reshape(builder, trv_slice_axis(builder, x, axis, index, index + 1), dims);
}

// Without sizes, the parts are equal but for the last, which may be smaller.
static trv_value *translate_split(trv_onnx_site *site) {
    trv_value *x = site->inputs[0];
    int axis = trv_onnx_axis(site, 0, trv_rank_of(x));
    const trv_onnx_attribute *listed = trv_onnx_find(site, "split", TRV_ONNX_INTS);
    trv_value *sizes = site->inputs[1];
    if (listed) {
        sizes =
            trv_import_literal(site->builder, TRV_TYPE(TRV_I64, (int64_t)listed->integers.count),
                               listed->integers.items);
    }

    int64_t count = (int64_t)site->output_count;
    int64_t given = sizes ? trv_dim_of(sizes, 0) : trv_onnx_integer(site, "num_outputs", count);
    trv_onnx_expect(site, count > 0 && trv_dims_agree(given, count),
                    "it has %lld outputs, but makes %lld parts", (long long)count,
                    (long long)given);

    trv_term whole = TERM(site, trv_dim_of(x, axis));
    trv_term even = trv_term_divide_up(site, whole, TERM(site, count));
    trv_term start = TERM(site, 0);
    for (int64_t i = 0; i < count; i++) {
        trv_term size = sizes ? trv_term_convert(site, trv_term_of_element(site, sizes, i), TRV_I64)
                              : TERM_MIN(site, even, TERM_SUB(site, whole, start));
        site->outputs[i] = trv_onnx_cut(site, x, axis, start, size);
        start = TERM_ADD(site, start, size);
    }
    trv_onnx_expect(site, !trv_term_is(TERM_EQUAL(site, start, whole), 0),
                    "the parts do not add up to axis %d of %s", axis, TRV_SHOW_TYPE(&x->type));
    return site->outputs[0];
}

static trv_term clamp(trv_onnx_site *site, trv_term x, trv_term least, trv_term most) {
    return TERM_MIN(site, TERM_MAX(site, x, least), most);
}

// A step of either sign.
static trv_value *slice_by_indices(trv_onnx_site *site, trv_value *x, int axis, trv_term start,
                                   trv_term end, trv_term step) {
    trv_builder *builder = site->builder;
    trv_term back = TERM_IF(site, TERM_LESS(site, step, 0), -1, 0);
    trv_term sign = TERM_IF(site, TERM_LESS(site, step, 0), -1, 1);
    trv_term last = TERM_ADD(site, trv_dim_of(x, axis), back);
    start = clamp(site, start, TERM(site, 0), last);
    trv_term distance = TERM_MUL(site, TERM_SUB(site, clamp(site, end, back, last), start), sign);
    trv_term count =
        trv_term_divide_up(site, TERM_MAX(site, distance, 0), TERM_MUL(site, step, sign));

    trv_value *places = trv_iota(builder, TRV_TYPE(TRV_I64, trv_term_dim(site, count)), 0);
    places = trv_add(builder, trv_mul(builder, places, trv_term_value(site, step)),
                     trv_term_value(site, start));
    return trv_take(builder, x, places, axis);
}

static trv_value *slice_axis(trv_onnx_site *site, trv_value *x, int axis, trv_term start,
                             trv_term end, trv_term step) {
    const int64_t far = TRV_LIMIT_ELEMENTS;
    trv_term whole = TERM(site, trv_dim_of(x, axis));
    trv_term zero = TERM(site, 0);
    int64_t stride = 0;
    start = trv_term_from_end(site, start, whole);
    end = trv_term_from_end(site, end, whole);
    step = clamp(site, step, TERM(site, -far), TERM(site, far));
    if (!trv_term_is_number(step, &stride)) {
        return slice_by_indices(site, x, axis, start, end, step);
    }

    // Going back from the start is going forward in the mirror image.
    if (stride < 0) {
        trv_term last = TERM_SUB(site, whole, 1);
        x = trv_reverse(site->builder, x, TRV_INTS(axis));
        start = TERM_SUB(site, last, TERM_MAX(site, start, 0));
        end = TERM_SUB(site, last, TERM_MAX(site, end, -1));
    }
    start = clamp(site, start, zero, whole);
    x = trv_onnx_cut(site, x, axis, start,
                     TERM_MAX(site, TERM_SUB(site, clamp(site, end, zero, whole), start), 0));

    trv_ints steps = trv_ints_repeat(1, trv_rank_of(x));
    steps.values[axis] = stride < 0 ? -stride : stride;
    return trv_slice(site->builder, x, trv_ints_repeat(0, steps.count), trv_dims_of(x), steps);
}

static trv_term_list axes_or_first(trv_onnx_site *site, size_t input, int count, int rank) {
    trv_term_list axes = trv_onnx_list(site, "axes", input);
    bool is_given = axes.count > 0;
    for (int i = 0; !is_given && i < count; i++) {
        axes.items[axes.count++] = TERM(site, i);
    }
    trv_onnx_settle_axes(site, &axes, rank);
    return axes;
}

static trv_value *translate_slice(trv_onnx_site *site) {
    trv_value *x = site->inputs[0];
    int rank = trv_rank_of(x);
    trv_term_list starts = trv_onnx_list(site, "starts", 1);
    trv_term_list ends = trv_onnx_list(site, "ends", 2);
    trv_term_list axes = axes_or_first(site, 3, starts.count, rank);
    trv_term_list steps = trv_onnx_terms(site, site->inputs[4]);
    if (!trv_onnx_expect(site,
                         ends.count == starts.count && axes.count == starts.count &&
                             (steps.count == 0 || steps.count == starts.count),
                         "the starts, ends, axes and steps differ in length")) {
        return NULL;
    }

    trv_term one = TERM(site, 1);
    for (int axis = 0; axis < rank; axis++) {
        if (!trv_term_is(trv_onnx_for_axis(site, &axes, NULL, axis, NULL), 0)) {
            x = slice_axis(
                site, x, axis, trv_onnx_for_axis(site, &axes, starts.items, axis, TERM(site, 0)),
                trv_onnx_for_axis(site, &axes, ends.items, axis, TERM(site, INT64_MAX)),
                steps.count > 0 ? trv_onnx_for_axis(site, &axes, steps.items, axis, one) : one);
        }
    }
    return x;
}

// ---- Padding ----

static trv_value *crop(trv_onnx_site *site, trv_value *x, int axis, trv_term low, trv_term high) {
    low = TERM_MIN(site, low, 0);
    high = TERM_MIN(site, high, 0);
    return trv_onnx_cut(site, x, axis, TERM_SUB(site, 0, low),
                        TERM_ADD(site, TERM_ADD(site, trv_dim_of(x, axis), low), high));
}

trv_value *trv_onnx_pad(trv_onnx_site *site, trv_value *x, trv_value *fill, const trv_term *low,
                        const trv_term *high) {
    int rank = trv_rank_of(x);
    trv_ints before = {0};
    trv_ints after = {0};
    bool adds = false;
    for (int axis = 0; axis < rank; axis++) {
        trv_ints_push(&before, trv_term_dim(site, TERM_MAX(site, low[axis], 0)));
        trv_ints_push(&after, trv_term_dim(site, TERM_MAX(site, high[axis], 0)));
        adds |= before.values[axis] != 0 || after.values[axis] != 0;
    }

    x = adds ? trv_pad(site->builder, x, fill, before, after, TRV_NO_INTS) : x;
    for (int axis = 0; axis < rank; axis++) {
        x = crop(site, x, axis, low[axis], high[axis]);
    }
    return x;
}

enum {
    CONSTANT,
    REFLECT,
    EDGE,
    WRAP
};

// Taking clamps the places, which repeats the edge.
static trv_value *extend(trv_onnx_site *site, trv_value *x, int axis, int mode, trv_term low,
                         trv_term high) {
    trv_builder *builder = site->builder;
    x = crop(site, x, axis, low, high);
    low = TERM_MAX(site, low, 0);
    trv_term size = TERM(site, trv_dim_of(x, axis));
    trv_term added = TERM_ADD(site, low, TERM_MAX(site, high, 0));
    if (trv_term_is(added, 0)) {
        return x;
    }

    trv_type type = TRV_TYPE(TRV_I64, trv_term_dim(site, TERM_ADD(site, size, added)));
    trv_value *places = trv_sub(builder, trv_iota(builder, type, 0), trv_term_value(site, low));
    if (mode == WRAP) {
        places = trv_mod(builder, places, trv_term_value(site, size));
    } else if (mode == REFLECT) {
        trv_term there_and_back = TERM_MUL(site, TERM_SUB(site, size, 1), 2);
        trv_value *period = trv_term_value(site, TERM_MAX(site, there_and_back, 1));
        places = trv_mod(builder, places, period);
        places = trv_min(builder, places, trv_sub(builder, period, places));
    }
    return trv_take(builder, x, places, axis);
}

static trv_value *translate_pad(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    int rank = trv_rank_of(x);
    int mode = trv_onnx_choice(site, "mode", "constant|reflect|edge|wrap");
    trv_term_list pads = trv_onnx_list(site, "pads", 1);
    trv_term_list axes = axes_or_first(site, 3, rank, rank);
    if (!trv_onnx_expect(site, pads.count == 2 * axes.count, "expected %d pads, found %d",
                         2 * axes.count, pads.count)) {
        return NULL;
    }

    trv_term low[TRV_MAX_RANK];
    trv_term high[TRV_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        low[axis] = trv_onnx_for_axis(site, &axes, pads.items, axis, TERM(site, 0));
        high[axis] = trv_onnx_for_axis(site, &axes, pads.items + axes.count, axis, TERM(site, 0));
        x = mode == CONSTANT ? x : extend(site, x, axis, mode, low[axis], high[axis]);
    }
    if (mode != CONSTANT) {
        return x;
    }

    trv_value *fill = site->inputs[2] && trv_dim_of(site->inputs[2], 0) != 0
                          ? trv_reshape(builder, site->inputs[2], TRV_NO_INTS)
                          : trv_scalar_like(builder, x, trv_onnx_real(site, "value", 0));
    return trv_onnx_pad(site, x, fill, low, high);
}

// An odd element is added or taken at the end.
static trv_value *translate_center_crop_pad(trv_onnx_site *site) {
    trv_value *x = site->inputs[0];
    int rank = trv_rank_of(x);
    trv_term_list sizes = trv_onnx_terms(site, site->inputs[1]);
    trv_term_list axes = axes_or_first(site, 2, rank, rank);
    if (!trv_onnx_expect(site, sizes.count == axes.count, "expected %d sizes, found %d", axes.count,
                         sizes.count)) {
        return NULL;
    }

    trv_term low[TRV_MAX_RANK];
    trv_term high[TRV_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        trv_term own = TERM(site, x->type.dims[axis]);
        trv_term growth =
            TERM_SUB(site, trv_onnx_for_axis(site, &axes, sizes.items, axis, own), own);
        low[axis] = TERM_DIV(site, growth, 2);
        high[axis] = TERM_SUB(site, growth, low[axis]);
    }
    return trv_onnx_pad(site, x, trv_scalar_like(site->builder, x, 0), low, high);
}

// clang-format off
const trv_onnx_op trv_onnx_slices[] = {
    {"CenterCropPad", 18, 2, 2, "axes", translate_center_crop_pad},
    {"Concat",        4,  1, TRV_ONNX_MANY, "axis", translate_concat},
    {"Pad",           2,  1, 4, "mode pads value", translate_pad},
    {"Slice",         1,  1, 5, "axes ends starts", translate_slice},
    {"Split",         2,  1, 2, "axis num_outputs split", translate_split},
    {NULL},
};
// clang-format on
