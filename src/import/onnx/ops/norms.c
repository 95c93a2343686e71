// Normalizations, softmax and the losses.
#include "import/onnx/translation.h"

// `x` with its axes from `axis` on merged into one.
static trv_value *as_rows(trv_onnx_site *site, trv_value *x, int axis) {
    trv_ints dims = trv_dims_of(x);
    dims.values[axis] = trv_onnx_span(site, x, axis, dims.count);
    dims.count = axis + 1;
    return trv_reshape(site->builder, x, dims);
}

// The greatest element's 1 is kept out of the sum, so that a logarithm near 0 keeps its digits.
static trv_value *log_softmax(trv_builder *builder, trv_value *x, int axis) {
    trv_dtype dtype = trv_dtype_of(x);
    x = trv_convert(builder, x, trv_dtype_computed(dtype));
    x = trv_sub(builder, x, trv_reduce(builder, TRV_REDUCE_MAX, x, TRV_INTS(axis), true));
    trv_value *zero = trv_scalar_like(builder, x, 0);
    trv_value *is_top = trv_equal(builder, x, zero);
    trv_value *tops =
        trv_reduce(builder, TRV_REDUCE_SUM, trv_convert(builder, is_top, trv_dtype_of(x)),
                   TRV_INTS(axis), true);
    trv_value *rest =
        trv_reduce(builder, TRV_REDUCE_SUM, trv_select(builder, is_top, zero, trv_exp(builder, x)),
                   TRV_INTS(axis), true);
    rest = trv_add(builder, rest, trv_onnx_plus(builder, tops, -1));
    return trv_convert(builder, trv_sub(builder, x, trv_log1p(builder, rest)), dtype);
}

static trv_value *hardmax(trv_builder *builder, trv_value *x, int axis) {
    trv_value *first = trv_expand_dims(builder, trv_argmax(builder, x, axis, TRV_I64), axis);
    trv_value *places = trv_iota(builder, trv_type_with_dtype(trv_value_type(x), TRV_I64), axis);
    return trv_convert(builder, trv_equal(builder, places, first), trv_dtype_of(x));
}

enum {
    SOFTMAX,
    LOG_SOFTMAX,
    HARDMAX
};

// Before opset 13, they work on all axes from the given one on.
static trv_value *translate_softmax(trv_onnx_site *site) {
    static trv_value *(*const functions[])(trv_builder *, trv_value *,
                                           int) = {trv_softmax, log_softmax, hardmax};
    trv_value *x = site->inputs[0];
    bool merges = site->opset < 13;
    int axis = trv_onnx_axis(site, merges && trv_rank_of(x) > 1 ? 1 : -1, trv_rank_of(x));
    trv_value *y = functions[site->node->row->variant](site->builder,
                                                       merges ? as_rows(site, x, axis) : x, axis);
    return trv_reshape(site->builder, y, trv_dims_of(x));
}

// ---- Along the last axes ----

enum {
    CENTRED,
    UNCENTRED
};

// The composites take a scale and a bias that have an element for each column. Any other shape is
// applied afterwards.
static trv_value *normalize(trv_onnx_site *site, trv_value *x, trv_value *scale, trv_value *bias,
                            int axis, double epsilon) {
    trv_builder *builder = site->builder;
    trv_value *rows = as_rows(site, x, axis);
    trv_value *factors[] = {scale, bias};
    bool are_rows = true;
    for (int i = 0; i < 2 && factors[i]; i++) {
        factors[i] = trv_convert(builder, factors[i], trv_dtype_of(x));
        are_rows &= trv_rank_of(factors[i]) == trv_rank_of(x) - axis &&
                    trv_dims_agree(trv_onnx_span(site, factors[i], 0, trv_rank_of(factors[i])),
                                   trv_dim_of(rows, -1));
    }

    trv_value *columns[2] = {NULL};
    for (int i = 0; i < 2 && factors[i] && are_rows; i++) {
        columns[i] = as_rows(site, factors[i], 0);
    }
    trv_value *y = site->node->row->variant == CENTRED
                       ? trv_layer_norm(builder, rows, columns[0], columns[1], epsilon)
                       : trv_rms_norm(builder, rows, columns[0], epsilon);
    y = trv_reshape(builder, y, trv_dims_of(x));
    y = are_rows ? y : trv_mul(builder, y, factors[0]);
    return are_rows || !bias ? y : trv_add(builder, y, factors[1]);
}

static trv_value *translate_layer_norm(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    int axis = trv_onnx_axis(site, -1, trv_rank_of(x));
    double epsilon = trv_onnx_real(site, "epsilon", 1e-5);
    bool is_centred = site->node->row->variant == CENTRED;
    trv_value *wide = trv_convert(builder, x, trv_dtype_computed(trv_dtype_of(x)));

    if (site->output_count > 1) {
        trv_ints axes = trv_ints_range(axis, trv_rank_of(x));
        trv_dtype stash = trv_onnx_dtype(site, "stash_type", TRV_F32);
        trv_value *spread = is_centred
                                ? trv_variance(builder, wide, axes, true)
                                : trv_mean(builder, trv_mul(builder, wide, wide), axes, true);
        site->outputs[1] = trv_convert(builder, trv_mean(builder, wide, axes, true), stash);
        site->outputs[1 + is_centred] = trv_convert(
            builder, trv_rsqrt(builder, trv_onnx_plus(builder, spread, epsilon)), stash);
    }
    return trv_convert(builder,
                       normalize(site, wide, site->inputs[1], site->inputs[2], axis, epsilon),
                       trv_dtype_of(is_centred ? x : site->inputs[1]));
}

// The norm of input + skip + bias. That sum is the fourth output.
static trv_value *translate_skip_layer_norm(trv_onnx_site *site) {
    bool is_centred = site->node->row->variant == CENTRED;
    trv_value *bias = site->inputs[is_centred ? 4 : 3];
    trv_value *sum = bias ? trv_add(site->builder, site->inputs[0], bias) : site->inputs[0];
    site->outputs[3] = sum = trv_add(site->builder, sum, site->inputs[1]);
    return normalize(site, sum, site->inputs[2], is_centred ? site->inputs[3] : NULL,
                     trv_onnx_place(site, -1, trv_rank_of(sum)),
                     trv_onnx_real(site, "epsilon", 1e-12));
}

// BERT's input: the norm of the embeddings of words, positions and segments. The second output is
// each row's count of tokens, and the third the sum.
static trv_value *translate_embed_layer_norm(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value **inputs = site->inputs;
    trv_value *ids = inputs[0];
    trv_value *positions =
        inputs[8] ? inputs[8] : trv_iota(builder, TRV_TYPE(TRV_I32, trv_dim_of(ids, 1)), 0);
    trv_value *sum = trv_add(builder, trv_onnx_take(site, inputs[2], ids, 0),
                             trv_onnx_take(site, inputs[3], positions, 0));
    if (inputs[1]) {
        sum = trv_add(builder, sum, trv_onnx_take(site, inputs[4], inputs[1], 0));
    }

    site->outputs[1] = inputs[7]
                           ? trv_reduce(builder, TRV_REDUCE_SUM, inputs[7], TRV_INTS(1), false)
                           : trv_full(builder, TRV_TYPE(TRV_I32, trv_dim_of(ids, 0)), 0);
    site->outputs[2] = sum;
    return trv_layer_norm(builder, sum, inputs[5], inputs[6],
                          trv_onnx_real(site, "epsilon", 1e-12));
}

// ---- By channel ----

static trv_value *blend(trv_builder *builder, trv_value *running, trv_value *current,
                        double momentum) {
    trv_value *wide = trv_convert(builder, running, trv_dtype_of(current));
    return trv_convert(builder,
                       trv_add(builder, trv_onnx_times(builder, wide, momentum),
                               trv_onnx_times(builder, current, 1 - momentum)),
                       trv_dtype_of(running));
}

// Before opset 14, more outputs mean training. In opsets 7 and 8, each place may be a channel.
static trv_value *translate_batch_norm(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    trv_dtype wide = trv_dtype_computed(trv_dtype_of(x));
    trv_value *image = trv_convert(builder, x, wide);
    bool is_spatial = trv_onnx_integer(site, "spatial", 1);
    image = trv_rank_of(x) == 1 ? trv_expand_dims(builder, image, 1)
            : is_spatial        ? image
                                : as_rows(site, image, 1);
    trv_value *vectors[4];
    for (int i = 0; i < 4; i++) {
        vectors[i] = trv_convert(builder, as_rows(site, site->inputs[1 + i], 0), wide);
    }

    if (trv_onnx_integer(site, "training_mode", site->opset < 14 && site->output_count > 1)) {
        trv_ints axes = trv_other_axes(trv_rank_of(image), &TRV_INTS(1), NULL);
        double momentum = trv_onnx_real(site, "momentum", 0.9);
        site->outputs[3] = vectors[2] = trv_mean(builder, image, axes, false);
        site->outputs[4] = vectors[3] = trv_variance(builder, image, axes, false);
        site->outputs[1] = blend(builder, site->inputs[3], vectors[2], momentum);
        site->outputs[2] = blend(builder, site->inputs[4], vectors[3], momentum);
    }
    trv_value *y = trv_batch_norm(builder, image, vectors[2], vectors[3], vectors[0], vectors[1],
                                  trv_onnx_real(site, "epsilon", 1e-5));
    return trv_convert(builder, trv_reshape(builder, y, trv_dims_of(x)), trv_dtype_of(x));
}

// The scale and the bias have an element for each channel or, in opset 18, for each group.
static trv_value *translate_group_norm(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    trv_onnx_expect_rank(site, x, 2, TRV_MAX_RANK);
    int64_t parts = trv_dim_of(site->inputs[1], 0);
    int64_t groups = site->node->row->variant ? trv_onnx_count(site, "num_groups") : parts;
    trv_term each = TERM(site, trv_onnx_span(site, x, 1, trv_rank_of(x)));

    trv_ints dims =
        TRV_INTS(trv_dim_of(x, 0), groups, trv_term_dim(site, TERM_DIV(site, each, groups)));
    trv_value *y = trv_layer_norm(builder, trv_reshape(builder, x, dims), NULL, NULL,
                                  trv_onnx_real(site, "epsilon", 1e-5));
    bool is_by_group = site->node->row->variant && site->opset < 21;
    y = is_by_group ? y : trv_reshape(builder, y, trv_dims_of(x));
    y = trv_mul(builder, y, trv_broadcast(builder, site->inputs[1], trv_dims_of(y), TRV_INTS(1)));
    y = trv_add(builder, y, trv_broadcast(builder, site->inputs[2], trv_dims_of(y), TRV_INTS(1)));
    return trv_reshape(builder, y, trv_dims_of(x));
}

static trv_value *translate_lrn(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    int64_t size = trv_onnx_count(site, "size");
    trv_onnx_expect_rank(site, x, 2, TRV_MAX_RANK);
    trv_ints zeros = trv_ints_repeat(0, trv_rank_of(x));
    trv_window window = {trv_ints_repeat(1, zeros.count), .padding_low = zeros, zeros};
    window.sizes.values[1] = size;
    window.padding_low.values[1] = (size - 1) / 2;
    window.padding_high.values[1] = size / 2;

    trv_value *sums = trv_reduce_window(builder, TRV_REDUCE_SUM, trv_mul(builder, x, x), window);
    sums = trv_onnx_times(builder, sums, trv_onnx_real(site, "alpha", 1e-4) / (double)size);
    trv_value *base = trv_onnx_plus(builder, sums, trv_onnx_real(site, "bias", 1));
    trv_value *power = trv_scalar_like(builder, x, trv_onnx_real(site, "beta", 0.75));
    return trv_div(builder, x, trv_reshape(builder, trv_pow(builder, base, power), trv_dims_of(x)));
}

// A vector of zeros stays as it is.
static trv_value *translate_lp_normalization(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    int64_t p = trv_onnx_integer(site, "p", 2);
    trv_onnx_expect(site, p == 1 || p == 2, "p must be 1 or 2, found %lld", (long long)p);
    trv_value *norm =
        trv_reduce(builder, TRV_REDUCE_SUM, p == 1 ? trv_abs(builder, x) : trv_mul(builder, x, x),
                   TRV_INTS(trv_onnx_axis(site, -1, trv_rank_of(x))), true);
    norm = p == 1 ? norm : trv_sqrt(builder, norm);
    trv_value *zero = trv_scalar_like(builder, x, 0);
    return trv_select(builder, trv_equal(builder, norm, zero), zero, trv_div(builder, x, norm));
}

static trv_value *translate_mean_variance_normalization(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    trv_term_list listed = trv_onnx_list(site, "axes", 1);
    trv_onnx_settle_axes(site, &listed, trv_rank_of(x));
    trv_ints axes = listed.count > 0 ? trv_onnx_dims(site, &listed) : TRV_INTS(0, 2, 3);
    trv_value *spread = trv_sqrt(builder, trv_variance(builder, x, axes, true));
    return trv_div(builder, trv_sub(builder, x, trv_mean(builder, x, axes, true)),
                   trv_onnx_plus(builder, spread, trv_onnx_real(site, "epsilon", 1e-9)));
}

// ---- Losses ----

// The mean is weighted, and a target that is ignored has no weight.
static trv_value *translate_loss(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *scores = site->inputs[0];
    trv_value *targets = site->inputs[1];
    if (site->node->row->variant == LOG_SOFTMAX) {
        site->outputs[1] = scores = log_softmax(builder, scores, 1);
    }

    trv_value *picked = trv_take_along(builder, scores, trv_expand_dims(builder, targets, 1), 1);
    trv_value *losses = trv_neg(builder, trv_onnx_pick(builder, picked, 1, 0));
    trv_value *weights = site->inputs[2] ? trv_take(builder, site->inputs[2], targets, 0)
                                         : trv_full(builder, *trv_value_type(losses), 1);
    losses = trv_mul(builder, losses, weights);
    if (trv_onnx_has(site, "ignore_index")) {
        trv_value *ignored =
            trv_integer(builder, TRV_I64, trv_onnx_integer(site, "ignore_index", 0));
        trv_value *counts = trv_not_equal(builder, trv_convert(builder, targets, TRV_I64), ignored);
        losses = trv_select(builder, counts, losses, trv_scalar_like(builder, losses, 0));
        weights = trv_select(builder, counts, weights, trv_scalar_like(builder, losses, 0));
    }

    int reduction = trv_onnx_choice(site, "reduction", "mean|sum|none");
    trv_ints all = trv_ints_range(0, trv_rank_of(losses));
    trv_value *sum = trv_reduce(builder, TRV_REDUCE_SUM, losses, all, false);
    return reduction == 0
               ? trv_div(builder, sum, trv_reduce(builder, TRV_REDUCE_SUM, weights, all, false))
           : reduction == 1 ? sum
                            : losses;
}

#define ROW_NORM "axis epsilon stash_type"
#define WIDENS TRV_ONNX_WIDENS

// ONNX Runtime's optimizer writes LayerNormalization and SimplifiedLayerNormalization into ONNX's
// own domain, in any opset.
// clang-format off
const trv_onnx_op trv_onnx_norms[] = {
    {"BatchNormalization", 7, 5, 5, "epsilon momentum spatial training_mode", translate_batch_norm},
    {"GroupNormalization", 18, 3, 3, "epsilon num_groups stash_type", translate_group_norm, WIDENS, 1},
    {"Hardmax", 1, 1, 1, "axis", translate_softmax, 0, HARDMAX},
    {"InstanceNormalization", 1, 3, 3, "epsilon", translate_group_norm, WIDENS},
    {"LayerNormalization", 1, 2, 3, ROW_NORM, translate_layer_norm, 0, CENTRED},
    {"LogSoftmax", 1, 1, 1, "axis", translate_softmax, 0, LOG_SOFTMAX},
    {"LpNormalization", 1, 1, 1, "axis p", translate_lp_normalization, WIDENS},
    {"LRN", 1, 1, 1, "alpha beta bias size", translate_lrn, WIDENS},
    {"MeanVarianceNormalization", 9, 1, 1, "axes epsilon", translate_mean_variance_normalization,
     WIDENS},
    {"NegativeLogLikelihoodLoss", 12, 2, 3, "ignore_index reduction", translate_loss, WIDENS},
    {"RMSNormalization", 23, 2, 2, ROW_NORM, translate_layer_norm, 0, UNCENTRED},
    {"SimplifiedLayerNormalization", 1, 2, 2, ROW_NORM, translate_layer_norm, 0, UNCENTRED},
    {"Softmax", 1, 1, 1, "axis", translate_softmax, 0, SOFTMAX},
    {"SoftmaxCrossEntropyLoss", 12, 2, 3, "ignore_index reduction", translate_loss, WIDENS,
     LOG_SOFTMAX},

    {"com.microsoft.EmbedLayerNormalization", 1, 1, 9, "epsilon mask_index_type",
     translate_embed_layer_norm, TRV_ONNX_TAKES_WEIGHTS},
    {"com.microsoft.SkipLayerNormalization", 1, 3, 5, "epsilon", translate_skip_layer_norm, WIDENS,
     CENTRED},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 1, 3, 4, "epsilon",
     translate_skip_layer_norm, WIDENS, UNCENTRED},
    {NULL},
};
// clang-format on
