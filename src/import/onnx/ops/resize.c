// Resize and Upsample, one axis at a time.
#include "import/onnx/ops/taps.h"

enum {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    TF_HALF_PIXEL,
    CROP,
};

// Coordinates are worked out in f32, as ONNX Runtime does: which element is nearest depends on it.
typedef struct resized_axis {
    int axis;
    trv_term from;
    trv_term to;
    trv_term scale;
    trv_value *crop[2];
} resized_axis;

static trv_term real(trv_onnx_site *site, float number) {
    return trv_term_of_constant(site, TRV_F32, &number);
}

static trv_term as_real(trv_onnx_site *site, trv_term term) {
    return trv_term_convert(site, term, TRV_F32);
}

// Where each element of the result lies in the input.
static trv_value *locate(trv_onnx_site *site, const resized_axis *self, int transformation) {
    trv_builder *builder = site->builder;
    trv_value *x = trv_iota(builder, TRV_TYPE(TRV_F32, trv_term_dim(site, self->to)), 0);
    trv_value *scale = trv_term_value(site, self->scale);
    trv_value *last = trv_onnx_scalar(site, TERM_SUB(site, self->from, 1), TRV_F32);
    trv_value *gaps =
        trv_onnx_scalar(site, TERM_MAX(site, TERM_SUB(site, self->to, 1), 1), TRV_F32);
    trv_value *has_gaps = trv_term_value(site, TERM_LESS(site, 1, self->to));
    trv_value *centres = trv_div(builder, trv_onnx_plus(builder, x, 0.5), scale);

    switch (transformation) {
    case HALF_PIXEL:
        return trv_onnx_plus(builder, centres, -0.5);
    case HALF_PIXEL_SYMMETRIC: {
        trv_term lost = TERM_SUB(site, as_real(site, self->from),
                                 TERM_DIV(site, as_real(site, self->to), self->scale));
        return trv_add(builder, trv_onnx_plus(builder, centres, -0.5),
                       trv_onnx_times(builder, trv_term_value(site, lost), 0.5));
    }
    case PYTORCH_HALF_PIXEL:
        return or_zero(builder, has_gaps, trv_onnx_plus(builder, centres, -0.5));
    case ALIGN_CORNERS:
        return trv_div(builder, trv_mul(builder, x, last), gaps);
    case ASYMMETRIC:
        return trv_div(builder, x, scale);
    case TF_HALF_PIXEL:
        return centres;
    default: {
        trv_value *width = trv_sub(builder, self->crop[1], self->crop[0]);
        x = trv_select(builder, has_gaps, x, trv_scalar_like(builder, x, 0.5));
        x = trv_div(builder, trv_mul(builder, trv_mul(builder, x, width), last), gaps);
        return trv_add(builder, trv_mul(builder, self->crop[0], last), x);
    }
    }
}

// Before opset 11, enlarging rounds down and shrinking rounds up.
static trv_value *nearest(trv_onnx_site *site, const resized_axis *self, trv_value *at) {
    trv_builder *builder = site->builder;
    if (site->opset < 11) {
        return trv_select(builder,
                          trv_term_value(site, TERM_LESS(site, self->scale, real(site, 1))),
                          trv_ceil(builder, at), trv_floor(builder, at));
    }
    int mode =
        trv_onnx_choice(site, "nearest_mode", "round_prefer_floor|round_prefer_ceil|ceil|floor");
    at = mode < 2 ? trv_onnx_plus(builder, at, mode == 0 ? -0.5 : 0.5) : at;
    return (mode % 2 == 0 ? trv_ceil : trv_floor)(builder, at);
}

// With antialiasing, the kernel widens as much as the axis shrinks. Taking clamps the places, which
// repeats the edge.
static trv_value *interpolate(trv_onnx_site *site, const resized_axis *self, trv_value *x,
                              trv_value *at, int mode) {
    trv_builder *builder = site->builder;
    bool is_smoothed = trv_onnx_integer(site, "antialias", 0);
    bool excludes = trv_onnx_integer(site, "exclude_outside", 0);
    trv_term squeeze = is_smoothed ? TERM_MIN(site, self->scale, real(site, 1)) : real(site, 1);
    trv_term reach = trv_term_apply(site, TRV_OP_CEIL,
                                    TERM_DIV(site, real(site, (float)mode), squeeze), NULL, NULL);
    int64_t taps = trv_term_dim(site, TERM_MUL(site, trv_term_convert(site, reach, TRV_I64), 2));

    trv_value *first = trv_sub(builder, trv_floor(builder, at),
                               trv_term_value(site, TERM_SUB(site, reach, real(site, 1))));
    trv_value *places = trv_add(builder, first, trv_onnx_places(builder, TRV_F32, taps, 0, 2));
    trv_value *distances =
        trv_mul(builder, trv_sub(builder, places, at), trv_term_value(site, squeeze));
    trv_value *weights =
        weigh(builder, distances, mode, trv_onnx_real(site, "cubic_coeff_a", -0.75));
    if (excludes) {
        trv_value *last = trv_onnx_scalar(site, TERM_SUB(site, self->from, 1), TRV_F32);
        weights = or_zero(builder, is_between(builder, places, 0, last), weights);
    }
    if (is_smoothed || excludes) {
        weights = trv_div(builder, weights,
                          trv_reduce(builder, TRV_REDUCE_SUM, weights, TRV_INTS(0), true));
    }

    int axis = self->axis;
    places = trv_convert(builder, places, TRV_I32);
    weights = trv_convert(builder, weights, trv_dtype_of(x));
    if (is_smoothed) {
        trv_value *taken = trv_take(builder, x, places, axis);
        weights = trv_broadcast(builder, weights, trv_dims_of(taken), TRV_INTS(axis, axis + 1));
        return trv_reduce(builder, TRV_REDUCE_SUM, trv_mul(builder, taken, weights), TRV_INTS(axis),
                          false);
    }

    trv_value *sum = NULL;
    for (int64_t tap = 0; tap < taps; tap++) {
        trv_value *term = trv_mul(
            builder, trv_take(builder, x, trv_onnx_pick(builder, places, 0, tap), axis),
            trv_onnx_along(builder, trv_onnx_pick(builder, weights, 0, tap), axis, trv_rank_of(x)));
        sum = tap > 0 ? trv_add(builder, sum, term) : term;
    }
    return sum;
}

static trv_value *resize_axis(trv_onnx_site *site, const resized_axis *self, trv_value *x,
                              int mode) {
    trv_builder *builder = site->builder;
    int transformation = site->opset < 11
                             ? ASYMMETRIC
                             : trv_onnx_choice(site, "coordinate_transformation_mode",
                                               "half_pixel|half_pixel_symmetric|pytorch_half_pixel|"
                                               "align_corners|asymmetric|tf_half_pixel_for_nn|"
                                               "tf_crop_and_resize");
    if (self->to == self->from && self->scale == real(site, 1) && transformation != CROP) {
        return x;
    }

    trv_value *at = locate(site, self, transformation);
    trv_value *y =
        mode == NEAREST
            ? trv_take(builder, x, trv_convert(builder, nearest(site, self, at), TRV_I32),
                       self->axis)
            : interpolate(site, self, x, at, mode);
    if (transformation != CROP) {
        return y;
    }
    trv_value *last = trv_onnx_scalar(site, TERM_SUB(site, self->from, 1), TRV_F32);
    return trv_select(
        builder,
        trv_onnx_along(builder, is_between(builder, at, 0, last), self->axis, trv_rank_of(y)), y,
        trv_scalar_like(builder, y, trv_onnx_real(site, "extrapolation_value", 0)));
}

static trv_value *unless_empty(trv_value *vector) {
    return trv_dim_of(vector, 0) == 0 ? NULL : vector;
}

// A whole factor keeps the size an exact multiple.
static trv_term scaled_size(trv_onnx_site *site, trv_term from, trv_term scale) {
    trv_term whole = trv_term_convert(site, scale, TRV_I64);
    return trv_term_constant(scale) && as_real(site, whole) == scale
               ? TERM_MUL(site, from, whole)
               : trv_term_convert(site, TERM_MUL(site, as_real(site, from), scale), TRV_I64);
}

// Sets the sizes from the scales, or the scales from the sizes.
static void measure(trv_onnx_site *site, resized_axis *axes, int count) {
    const trv_onnx_attribute *listed = trv_onnx_find(site, "scales", TRV_ONNX_FLOATS);
    trv_value *scales =
        listed ? trv_import_literal(site->builder, TRV_TYPE(TRV_F32, (int64_t)listed->reals.count),
                                    listed->reals.items)
               : unless_empty(site->inputs[site->opset < 11 ? 1 : 2]);
    trv_value *sizes = unless_empty(site->inputs[3]);
    trv_value *given = sizes ? sizes : scales;
    trv_onnx_expect(site, given && trv_dims_agree(trv_dim_of(given, 0), count),
                    "expected scales or sizes for %d axes", count);

    int policy =
        trv_onnx_choice(site, "keep_aspect_ratio_policy", "stretch|not_larger|not_smaller");
    trv_term common = NULL;
    for (int i = 0; i < count; i++) {
        resized_axis *self = &axes[i];
        trv_term element = trv_term_of_element(site, given, i);
        self->to = sizes ? trv_term_convert(site, element, TRV_I64)
                         : scaled_size(site, self->from, as_real(site, element));
        self->scale = !sizes ? as_real(site, element)
                      : self->to == self->from
                          ? real(site, 1)
                          : TERM_DIV(site, as_real(site, self->to), as_real(site, self->from));
        common = trv_term_apply(site, policy == 1 ? TRV_OP_MIN : TRV_OP_MAX,
                                common ? common : self->scale, self->scale, NULL);
    }

    for (int i = 0; sizes && policy != 0 && i < count; i++) {
        trv_term exact = TERM_MUL(site, as_real(site, axes[i].from), common);
        axes[i].to = trv_term_convert(site, TERM_ADD(site, exact, real(site, 0.5F)), TRV_I64);
        axes[i].scale = common;
    }
}

static trv_value *translate_resize(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    trv_dtype dtype = trv_dtype_of(x);
    trv_term_list listed = trv_onnx_list(site, "axes", TRV_ONNX_PLACES - 1);
    trv_onnx_settle_axes(site, &listed, trv_rank_of(x));
    trv_ints places =
        listed.count > 0 ? trv_onnx_dims(site, &listed) : trv_ints_range(0, trv_rank_of(x));
    trv_value *region = site->opset < 11 ? NULL : unless_empty(site->inputs[1]);
    bool crops = region && trv_dims_agree(trv_dim_of(region, 0), 2 * (int64_t)places.count);

    resized_axis axes[TRV_MAX_RANK];
    for (int i = 0; i < places.count; i++) {
        axes[i] =
            (resized_axis){(int)places.values[i], TERM(site, trv_dim_of(x, (int)places.values[i]))};
        for (int end = 0; end < 2; end++) {
            axes[i].crop[end] =
                crops ? trv_convert(builder,
                                    trv_onnx_pick(builder, region, 0, end * places.count + i),
                                    TRV_F32)
                      : trv_scalar(builder, TRV_F32, end);
        }
    }
    measure(site, axes, places.count);

    int mode = trv_onnx_choice(site, "mode", "nearest|linear|cubic|bilinear");
    mode = mode > CUBIC ? LINEAR : mode;
    bool is_rounded = mode != NEAREST && !trv_dtype_is(dtype, TRV_KIND_FLOAT);
    x = is_rounded ? trv_convert(builder, x, TRV_F32) : x;

    // The last axis comes first, while there is least to gather element by element.
    for (int i = places.count - 1; i >= 0; i--) {
        x = resize_axis(site, &axes[i], x, mode);
    }
    return is_rounded ? trv_convert(builder, trv_round_even(builder, x), dtype) : x;
}

#define WIDENS TRV_ONNX_WIDENS

// clang-format off
const trv_onnx_op trv_onnx_resize[] = {
    {"Resize",     10, 1, 4, "antialias axes coordinate_transformation_mode cubic_coeff_a "
     "exclude_outside extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
     translate_resize, WIDENS},
    {"Upsample",   7,  1, 2, "mode scales", translate_resize, WIDENS},
    {NULL},
};
// clang-format on
