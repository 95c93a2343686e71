// Ops whose results have as many elements as their data selects.
#include "import/onnx/loop.h"

static trv_value *translate_non_zero(trv_onnx_site *site) {
    return trv_nonzero(site->builder, site->inputs[0]);
}

// Without an axis, the input counts as a vector.
static trv_value *along_axis(trv_onnx_site *site, int *out_axis) {
    trv_value *x = site->inputs[0];
    x = trv_onnx_has(site, "axis") ? x : trv_reshape(site->builder, x, TRV_INTS(-1));
    *out_axis = trv_onnx_axis(site, 0, trv_rank_of(x));
    return x;
}

static trv_value *translate_compress(trv_onnx_site *site) {
    int axis = 0;
    trv_value *x = along_axis(site, &axis);
    return trv_compress(site->builder, x, site->inputs[1], axis);
}

// The order of the rows of a matrix, by its first column, then its second, and so on. Sorts are
// stable, so one for each column does it, from the last. Adding 0 makes -0 equal to 0.
static trv_value *order_turn(trv_onnx_site *site, const void *context, trv_value *index,
                             trv_value **values) {
    trv_builder *builder = site->builder;
    trv_value *columns = *(trv_value *const *)context;
    trv_value *last = trv_term_value(site, TERM_SUB(site, trv_dim_of(columns, 0), 1));
    trv_value *column = trv_onnx_row(site, columns, trv_sub(builder, last, index));
    trv_value *pair[] = {trv_take(builder, trv_onnx_plus(builder, column, 0), values[0], 0),
                         values[0]};
    trv_sort(builder, pair, 2, 1, 0, false, pair);
    values[0] = pair[1];
    return NULL;
}

static trv_value *order_of(trv_onnx_site *site, trv_value *rows) {
    trv_value *columns = trv_transpose(site->builder, rows, TRV_INTS(1, 0));
    trv_value *order = trv_iota(site->builder, TRV_TYPE(TRV_I64, trv_dim_of(rows, 0)), 0);
    trv_onnx_run_loop(site, &(trv_onnx_loop){TERM(site, trv_dim_of(rows, 1)), &order, 1, 0, true,
                                             order_turn, (const void *)&columns});
    return order;
}

// The outputs are the slices, where each first occurs, which one each of the input's is, and how
// often each occurs.
static trv_value *translate_unique(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    int axis = 0;
    trv_value *x = along_axis(site, &axis);
    trv_value *rows = trv_onnx_move_axis(builder, x, axis, 0);
    rows =
        trv_reshape(builder, rows,
                    TRV_INTS(trv_dim_of(rows, 0), trv_onnx_span(site, rows, 1, trv_rank_of(rows))));
    trv_value *order = order_of(site, rows);
    trv_value *places = trv_iota(builder, *trv_value_type(order), 0);

    trv_value *sorted = trv_take(builder, rows, order, 0);
    trv_value *differs = trv_not_equal(
        builder, sorted, trv_take(builder, sorted, trv_onnx_plus(builder, places, -1), 0));
    trv_value *is_first =
        trv_or(builder, trv_reduce(builder, TRV_REDUCE_OR, differs, TRV_INTS(1), false),
               trv_equal(builder, places, trv_integer(builder, TRV_I64, 0)));
    trv_value *kinds =
        trv_cumulative(builder, TRV_REDUCE_SUM, trv_convert(builder, is_first, TRV_I64), 0, false);
    kinds = trv_put(builder, places, order, trv_onnx_plus(builder, kinds, -1), 0, false);
    trv_value *firsts = trv_compress(builder, order, is_first, 0);

    if (!trv_onnx_integer(site, "sorted", 1)) {
        trv_value *numbers = trv_iota(builder, *trv_value_type(firsts), 0);
        trv_value *pair[] = {firsts, numbers};
        trv_sort(builder, pair, 2, 1, 0, false, pair);
        firsts = pair[0];
        kinds = trv_take(builder, trv_put(builder, numbers, pair[1], numbers, 0, false), kinds, 0);
    }
    site->outputs[1] = firsts;
    site->outputs[2] = kinds;
    site->outputs[3] = trv_put(builder, trv_full(builder, *trv_value_type(firsts), 0), kinds,
                               trv_full(builder, *trv_value_type(kinds), 1), 0, true);
    return trv_take(builder, x, firsts, axis);
}

// ---- Non-maximum suppression ----

// Each is [batch, classes, boxes], in the order of falling scores.
typedef struct ranked_boxes {
    trv_value *low[2];
    trv_value *high[2];
    trv_value *area;
    trv_value *threshold;
} ranked_boxes;

// The states say which boxes are still in the running, and which are kept. In each class the first
// of the former is kept, and those that overlap it drop out.
static trv_value *suppress_turn(trv_onnx_site *site, const void *context, trv_value *index,
                                trv_value **values) {
    (void)index;
    trv_builder *builder = site->builder;
    const ranked_boxes *boxes = context;
    trv_value *best = trv_expand_dims(
        builder, trv_argmax(builder, trv_convert(builder, values[0], TRV_U8), 2, TRV_I64), 2);
    trv_value *is_best =
        trv_equal(builder, trv_iota(builder, TRV_TYPE(TRV_I64, trv_dim_of(values[0], 2)), 0), best);

    trv_value *shared = trv_scalar(builder, TRV_F32, 1);
    for (int i = 0; i < 2; i++) {
        trv_value *low =
            trv_max(builder, boxes->low[i], trv_take_along(builder, boxes->low[i], best, 2));
        trv_value *high =
            trv_min(builder, boxes->high[i], trv_take_along(builder, boxes->high[i], best, 2));
        shared = trv_mul(builder, shared, trv_relu(builder, trv_sub(builder, high, low)));
    }
    trv_value *both = trv_add(builder, boxes->area, trv_take_along(builder, boxes->area, best, 2));
    trv_value *overlaps = trv_greater(
        builder, trv_div(builder, shared, trv_sub(builder, both, shared)), boxes->threshold);

    values[1] = trv_or(builder, values[1], trv_and(builder, values[0], is_best));
    values[0] = trv_and(builder, values[0], trv_not(builder, trv_or(builder, is_best, overlaps)));
    return trv_reduce(builder, TRV_REDUCE_OR, values[0], TRV_INTS(0, 1, 2), false);
}

// A box is two opposite corners, or a centre and a size.
static ranked_boxes rank_boxes(trv_onnx_site *site, trv_value *order) {
    trv_builder *builder = site->builder;
    trv_value *sorted =
        trv_gather(builder, site->inputs[0], order,
                   (trv_gather_axes){TRV_INTS(3), TRV_INTS(1), TRV_INTS(0), TRV_INTS(0),
                                     TRV_INTS(1), 3, TRV_INTS(1, 1, 4)});
    ranked_boxes boxes = {.area = trv_scalar(builder, TRV_F32, 1),
                          site->inputs[3] ? trv_reshape(builder, site->inputs[3], TRV_NO_INTS)
                                          : trv_scalar(builder, TRV_F32, 0)};
    for (int i = 0; i < 2; i++) {
        trv_value *a = trv_onnx_pick(builder, sorted, 3, i);
        trv_value *b = trv_onnx_pick(builder, sorted, 3, 2 + i);
        bool is_centred = trv_onnx_integer(site, "center_point_box", 0);
        trv_value *half = trv_onnx_times(builder, b, 0.5);
        boxes.low[i] = is_centred ? trv_sub(builder, a, half) : trv_min(builder, a, b);
        boxes.high[i] = is_centred ? trv_add(builder, a, half) : trv_max(builder, a, b);
        boxes.area = trv_mul(builder, boxes.area, trv_sub(builder, boxes.high[i], boxes.low[i]));
    }
    return boxes;
}

// One more box, which is never in the running, lets there be none.
static trv_value *translate_non_max_suppression(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *scores = site->inputs[1];
    if (!trv_onnx_expect_rank(site, site->inputs[0], 3, 3) ||
        !trv_onnx_expect_rank(site, scores, 3, 3)) {
        return NULL;
    }
    trv_value *count = trv_dim_to_value(builder, trv_dim_of(scores, 2));
    trv_value *zero = trv_scalar_like(builder, scores, 0);
    site->inputs[0] =
        trv_pad(builder, site->inputs[0], zero, TRV_INTS(0, 0, 0), TRV_INTS(0, 1, 0), TRV_NO_INTS);
    scores = trv_pad(builder, scores, zero, TRV_INTS(0, 0, 0), TRV_INTS(0, 0, 1), TRV_NO_INTS);

    trv_value *pair[] = {
        scores, trv_iota(builder, trv_type_with_dtype(trv_value_type(scores), TRV_I64), 2)};
    trv_sort(builder, pair, 2, 1, 2, true, pair);
    ranked_boxes boxes = rank_boxes(site, pair[1]);
    trv_value *states[] = {
        trv_less(builder, pair[1], count),
        trv_full(builder, trv_type_with_dtype(trv_value_type(scores), TRV_BOOL), 0)};
    if (site->inputs[4]) {
        trv_value *least = trv_reshape(builder, site->inputs[4], TRV_NO_INTS);
        states[0] = trv_and(builder, states[0], trv_greater(builder, pair[0], least));
    }
    trv_onnx_run_loop(site, &(trv_onnx_loop){trv_onnx_term(site, site->inputs[2], 0), states, 2, 0,
                                             true, suppress_turn, &boxes});

    trv_value *kept = trv_transpose(builder, trv_nonzero(builder, states[1]), TRV_INTS(1, 0));
    trv_ints all = TRV_INTS(0, 1, 2);
    trv_value *numbers = trv_gather(builder, pair[1], kept,
                                    (trv_gather_axes){.collapsed_slice_dims = all,
                                                      .start_index_map = all,
                                                      .index_vector_dim = 1,
                                                      .slice_sizes = TRV_INTS(1, 1, 1)});
    trv_value *columns[] = {trv_slice_axis(builder, kept, 1, 0, 2),
                            trv_expand_dims(builder, numbers, 1)};
    return trv_concat(builder, columns, 2, 1);
}

// clang-format off
const trv_onnx_op trv_onnx_selection[] = {
    {"Compress",          9,  2, 2, "axis", translate_compress},
    {"NonMaxSuppression", 10, 2, 5, "center_point_box", translate_non_max_suppression},
    {"NonZero",           9,  1, 1, "", translate_non_zero},
    {"Unique",            11, 1, 1, "axis sorted", translate_unique},
    {NULL},
};
// clang-format on
