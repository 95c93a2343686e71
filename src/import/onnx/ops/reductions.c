// Reductions, running totals, and the ops that find the greatest elements.
#include <math.h>

#include "import/onnx/translation.h"

typedef struct reduced_axes {
    trv_term_list terms;
    bool are_known;
    trv_ints numbers;
} reduced_axes;

// No axes stand for all, unless an attribute says none.
static reduced_axes read_axes(trv_onnx_site *site, int rank) {
    reduced_axes axes = {trv_onnx_list(site, "axes", 1), true};
    bool takes_all = axes.terms.count == 0 && !trv_onnx_integer(site, "noop_with_empty_axes", 0);
    for (int axis = 0; takes_all && axis < rank; axis++) {
        axes.terms.items[axes.terms.count++] = TERM(site, axis);
    }
    trv_onnx_settle_axes(site, &axes.terms, rank);

    for (int axis = 0; axis < rank; axis++) {
        trv_term is_listed = trv_onnx_for_axis(site, &axes.terms, NULL, axis, NULL);
        axes.are_known &= trv_term_is_number(is_listed, NULL);
        if (trv_term_is(is_listed, 1)) {
            trv_ints_push(&axes.numbers, axis);
        }
    }
    return axes;
}

// The axes stay, with size 1, unless they are known and `keep` is false.
static trv_value *reduce(trv_onnx_site *site, trv_reduction reduction, trv_value *x,
                         const reduced_axes *axes, bool keep) {
    trv_builder *builder = site->builder;
    if (axes->are_known) {
        return axes->numbers.count == 0 ? x
                                        : trv_reduce(builder, reduction, x, axes->numbers, keep);
    }

    int rank = trv_rank_of(x);
    for (int i = 0; i < axes->terms.count; i++) {
        trv_term axis = axes->terms.items[i];
        trv_ints dims = trv_dims_of(x);
        for (int k = 0; k < dims.count; k++) {
            dims.values[k] =
                trv_term_dim(site, TERM_IF(site, TERM_EQUAL(site, axis, k), 1, dims.values[k]));
        }
        x = trv_reduce(builder, reduction, trv_onnx_around(site, x, axis, rank), TRV_INTS(1),
                       false);
        x = trv_reshape(builder, x, dims);
    }
    return x;
}

static trv_value *mean(trv_onnx_site *site, trv_value *x, const reduced_axes *axes, bool keep) {
    if (axes->are_known) {
        return trv_mean(site->builder, x, axes->numbers, keep);
    }

    trv_term count = TERM(site, 1);
    for (int axis = 0; axis < trv_rank_of(x); axis++) {
        trv_term is_listed = trv_onnx_for_axis(site, &axes->terms, NULL, axis, NULL);
        count = TERM_MUL(site, count, TERM_IF(site, is_listed, x->type.dims[axis], 1));
    }
    return trv_div(site->builder, reduce(site, TRV_REDUCE_SUM, x, axes, keep),
                   trv_onnx_scalar(site, count, trv_dtype_of(x)));
}

// The greatest element is taken out before exp, unless it is infinite.
static trv_value *log_sum_exp(trv_onnx_site *site, trv_value *x, const reduced_axes *axes,
                              bool keep) {
    trv_builder *builder = site->builder;
    trv_value *top = reduce(site, TRV_REDUCE_MAX, x, axes, true);
    top = trv_select(builder, trv_is_finite(builder, top), top, trv_scalar_like(builder, x, 0));
    trv_value *sum =
        reduce(site, TRV_REDUCE_SUM, trv_exp(builder, trv_sub(builder, x, top)), axes, keep);
    return trv_add(builder, trv_log(builder, sum), trv_reshape(builder, top, trv_dims_of(sum)));
}

// They follow the plain ones of trv_reduction. The last three need floats.
enum {
    MEAN = TRV_REDUCE_XOR + 1,
    L1,
    SUM_SQUARE,
    L2,
    LOG_SUM,
    LOG_SUM_EXP,
};

static trv_value *reduce_as(trv_onnx_site *site, int kind, trv_value *x, const reduced_axes *axes,
                            bool keep) {
    trv_builder *builder = site->builder;
    switch (kind) {
    case MEAN:
        return mean(site, x, axes, keep);
    case L1:
        return reduce(site, TRV_REDUCE_SUM, trv_abs(builder, x), axes, keep);
    case SUM_SQUARE:
        return reduce(site, TRV_REDUCE_SUM, trv_mul(builder, x, x), axes, keep);
    case L2:
        return trv_sqrt(builder, reduce_as(site, SUM_SQUARE, x, axes, keep));
    case LOG_SUM:
        return trv_log(builder, reduce(site, TRV_REDUCE_SUM, x, axes, keep));
    case LOG_SUM_EXP:
        return log_sum_exp(site, x, axes, keep);
    default:
        return reduce(site, kind, x, axes, keep);
    }
}

static trv_value *translate_reduce(trv_onnx_site *site) {
    int kind = site->node->row->variant;
    trv_value *x = site->inputs[0];
    trv_dtype dtype = trv_dtype_of(x);
    reduced_axes axes = read_axes(site, trv_rank_of(x));
    bool keep = trv_onnx_integer(site, "keepdims", 1);
    if (kind >= L2 && !trv_dtype_is(dtype, TRV_KIND_FLOAT)) {
        x = trv_convert(site->builder, x, TRV_F64);
    }

    trv_value *y = trv_convert(site->builder, reduce_as(site, kind, x, &axes, keep), dtype);
    return keep || axes.are_known ? y : trv_onnx_squeeze(site, y, &axes.terms);
}

// ---- Running totals ----

static trv_value *translate_cumulative(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_reduction reduction = site->node->row->variant;
    trv_value *x = site->inputs[0];
    trv_term_list axes = {1, {trv_onnx_term(site, site->inputs[1], 0)}};
    trv_onnx_settle_axes(site, &axes, trv_rank_of(x));
    int64_t axis = 1;
    trv_value *lines = trv_term_is_number(axes.items[0], &axis)
                           ? x
                           : trv_onnx_around(site, x, axes.items[0], trv_rank_of(x));

    // Leaving an element out of its own total is a shift by one.
    bool reverse = trv_onnx_integer(site, "reverse", 0);
    if (trv_onnx_integer(site, "exclusive", 0)) {
        trv_ints low = trv_ints_repeat(0, trv_rank_of(lines));
        trv_ints high = low;
        low.values[axis] = reverse ? -1 : 1;
        high.values[axis] = -low.values[axis];
        trv_value *identity = trv_scalar_like(builder, x, reduction == TRV_REDUCE_PRODUCT);
        lines = trv_pad(builder, lines, identity, low, high, TRV_NO_INTS);
    }
    return trv_reshape(builder, trv_cumulative(builder, reduction, lines, (int)axis, reverse),
                       trv_dims_of(x));
}

// log(exp(a) + exp(b)) is associative, and -inf is its identity.
static trv_value *translate_log_cumulative_sum_exp(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    int axis = trv_onnx_axis(site, 0, trv_rank_of(x));
    trv_builder *region = trv_region(builder);
    trv_value *a = trv_input(region, NULL, TRV_SCALAR(trv_dtype_of(x)));
    trv_value *b = trv_input(region, NULL, TRV_SCALAR(trv_dtype_of(x)));
    trv_value *top = trv_max(region, a, b);
    trv_value *rest =
        trv_log1p(region, trv_exp(region, trv_sub(region, trv_min(region, a, b), top)));
    trv_output(region, NULL,
               trv_select(region, trv_is_finite(region, top), trv_add(region, top, rest), top));

    trv_term length = TERM_MAX(site, trv_dim_of(x, axis), 1);
    trv_window window = {trv_ints_repeat(1, trv_rank_of(x)),
                         .padding_low = trv_ints_repeat(0, trv_rank_of(x))};
    window.sizes.values[axis] = trv_term_dim(site, length);
    window.padding_low.values[axis] = trv_term_dim(site, TERM_SUB(site, length, 1));
    trv_value *initial = trv_scalar_like(builder, x, -INFINITY);
    trv_value *totals = NULL;
    trv_reduce_window_with(builder, region, &x, &initial, 1, window, &totals);
    return trv_reshape(builder, totals, trv_dims_of(x));
}

// ---- The greatest elements ----

static trv_value *translate_arg(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    int axis = trv_onnx_axis(site, 0, trv_rank_of(x));
    bool takes_last = trv_onnx_integer(site, "select_last_index", 0);
    trv_value *places = (site->node->row->variant == TRV_REDUCE_MAX ? trv_argmax : trv_argmin)(
        builder, takes_last ? trv_reverse(builder, x, TRV_INTS(axis)) : x, axis, TRV_I64);
    if (takes_last) {
        places =
            trv_sub(builder, trv_term_value(site, TERM_SUB(site, trv_dim_of(x, axis), 1)), places);
    }
    return trv_onnx_integer(site, "keepdims", 1) ? trv_expand_dims(builder, places, axis) : places;
}

// Of equal elements the first comes first, at either end. Adding 0 makes -0 equal to 0.
static trv_value *translate_top_k(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    int axis = trv_onnx_axis(site, -1, trv_rank_of(site->inputs[0]));
    trv_value *rows = trv_onnx_move_axis(builder, site->inputs[0], axis, -1);
    int64_t k = trv_term_dim(site, site->inputs[1] ? trv_onnx_term(site, site->inputs[1], 0)
                                                   : TERM(site, trv_onnx_count(site, "k")));

    bool is_real = trv_dtype_is(trv_dtype_of(rows), TRV_KIND_FLOAT);
    trv_value *keys = rows;
    if (!trv_onnx_integer(site, "largest", 1)) {
        keys = (is_real ? trv_neg : trv_not)(builder, keys);
    }
    trv_value *places = NULL;
    trv_top_k(builder, is_real ? trv_onnx_plus(builder, keys, 0) : keys, k, NULL, &places);
    site->outputs[1] = trv_onnx_move_axis(builder, trv_convert(builder, places, TRV_I64), -1, axis);
    return trv_onnx_move_axis(builder, trv_take_along(builder, rows, places, -1), -1, axis);
}

#define REDUCE(name, traits, kind) \
    { name, 1, 1, 2, "axes keepdims noop_with_empty_axes", translate_reduce, traits, kind }
#define WIDENS TRV_ONNX_WIDENS

// clang-format off
const trv_onnx_op trv_onnx_reductions[] = {
    REDUCE("ReduceL1",        WIDENS, L1),
    REDUCE("ReduceL2",        WIDENS, L2),
    REDUCE("ReduceLogSum",    WIDENS, LOG_SUM),
    REDUCE("ReduceLogSumExp", WIDENS, LOG_SUM_EXP),
    REDUCE("ReduceMax",       0,      TRV_REDUCE_MAX),
    REDUCE("ReduceMean",      WIDENS, MEAN),
    REDUCE("ReduceMin",       0,      TRV_REDUCE_MIN),
    REDUCE("ReduceProd",      WIDENS, TRV_REDUCE_PRODUCT),
    REDUCE("ReduceSum",       WIDENS, TRV_REDUCE_SUM),
    REDUCE("ReduceSumSquare", WIDENS, SUM_SQUARE),

    {"ArgMax",       1,  1, 1, "axis keepdims select_last_index", translate_arg, 0, TRV_REDUCE_MAX},
    {"ArgMin",       1,  1, 1, "axis keepdims select_last_index", translate_arg, 0, TRV_REDUCE_MIN},
    {"CumProd",      26, 2, 2, "exclusive reverse", translate_cumulative, WIDENS, TRV_REDUCE_PRODUCT},
    {"CumSum",       11, 2, 2, "exclusive reverse", translate_cumulative, WIDENS, TRV_REDUCE_SUM},
    {"LogCumSumExp", 29, 1, 1, "axis", translate_log_cumulative_sum_exp, WIDENS},
    {"TopK",         1,  1, 2, "axis k largest sorted", translate_top_k},
    {NULL},
};
// clang-format on
