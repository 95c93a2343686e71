// Windows and Fourier transforms. A complex number is a last axis of 2.
//
// A transform is a product with its matrix, in f64. That takes quadratic time, which suits the
// short frames of audio models.
#include <math.h>

#include "import/onnx/translation.h"

enum {
    HANN,
    HAMMING,
    BLACKMAN
};

// a - b cos(x) + c cos(2x), in f32 like the formula that defines it.
static trv_value *translate_window(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    int kind = site->node->row->variant;
    bool is_old = site->opset < 29;
    double a = kind == HAMMING ? trv_onnx_real(site, "alpha", is_old ? 25.0 / 46 : 0.54)
               : kind == HANN  ? 0.5
                               : 0.42;
    double b = kind == HAMMING ? trv_onnx_real(site, "beta", is_old ? 21.0 / 46 : 0.46) : 0.5;

    trv_term size = trv_onnx_term(site, site->inputs[0], 0);
    trv_term period = TERM_SUB(site, size, !trv_onnx_integer(site, "periodic", 1));
    trv_value *step = trv_div(builder, trv_scalar(builder, TRV_F32, 2 * M_PI),
                              trv_onnx_scalar(site, period, TRV_F32));
    trv_value *x =
        trv_mul(builder, trv_iota(builder, TRV_TYPE(TRV_F32, trv_term_dim(site, size)), 0), step);
    trv_value *y = trv_onnx_plus(builder, trv_onnx_times(builder, trv_cos(builder, x), -b), a);
    if (kind == BLACKMAN) {
        y = trv_add(builder, y,
                    trv_onnx_times(builder, trv_cos(builder, trv_onnx_times(builder, x, 2)), 0.08));
    }
    return trv_convert(builder, y, trv_onnx_dtype(site, "output_datatype", TRV_F32));
}

static void expect_positive(trv_onnx_site *site, trv_term term, const char *what) {
    trv_onnx_expect(site, !trv_term_is(TERM_LESS(site, 0, term), 0), "%s must be positive", what);
}

// The first `count` frequencies of x[before, samples, after, 1 or 2], with a period of `length`.
// `sign` is that of the exponent.
static trv_value *transform(trv_onnx_site *site, trv_value *x, trv_term length, trv_term count,
                            double sign) {
    trv_builder *builder = site->builder;
    expect_positive(site, length, "the length");
    int64_t used = trv_term_dim(site, TERM_MIN(site, trv_dim_of(x, 1), length));
    x = trv_convert(builder, trv_slice_axis(builder, x, 1, 0, used), TRV_F64);

    trv_value *period = trv_term_value(site, length);
    trv_value *steps = trv_iota(builder, TRV_TYPE(TRV_F64, trv_term_dim(site, length)), 0);
    trv_value *angles = trv_div(builder, trv_onnx_times(builder, steps, sign * 2 * M_PI),
                                trv_convert(builder, period, TRV_F64));
    trv_value *turns =
        trv_mul(builder, trv_onnx_places(builder, TRV_I64, trv_term_dim(site, count), 0, 2),
                trv_onnx_places(builder, TRV_I64, used, 1, 2));
    turns = trv_rem(builder, turns, period);

    // Each is [before, frequencies, after, 1 or 2].
    trv_value *products[2];
    for (int i = 0; i < 2; i++) {
        trv_value *matrix =
            trv_take(builder, (i == 0 ? trv_cos : trv_sin)(builder, angles), turns, 0);
        trv_dot_axes axes = {.a_contracted = TRV_INTS(1), .b_contracted = TRV_INTS(1)};
        products[i] = trv_onnx_move_axis(builder, trv_dot(builder, x, matrix, axes, TRV_F64), 3, 1);
    }
    if (trv_dim_of(x, 3) == 1) {
        return trv_concat(builder, products, 2, 3);
    }
    trv_value *signs = trv_import_literal(builder, TRV_TYPE(TRV_F64, 2), (double[]){-1, 1});
    return trv_add(builder, products[0],
                   trv_mul(builder, trv_reverse(builder, products[1], TRV_INTS(3)), signs));
}

// The frequencies of a one-sided spectrum count twice, but for the first and the middle.
static trv_value *invert_one_side(trv_onnx_site *site, trv_value *x, trv_term length) {
    trv_builder *builder = site->builder;
    trv_value *twice =
        trv_onnx_times(builder, trv_onnx_places(builder, TRV_I64, trv_dim_of(x, 1), 1, 4), 2);
    trv_value *whole = trv_term_value(site, length);
    trv_value *is_paired =
        trv_and(builder, trv_less(builder, twice, whole), trv_convert(builder, twice, TRV_BOOL));
    trv_value *weights =
        trv_add(builder, trv_convert(builder, is_paired, trv_dtype_of(x)),
                trv_convert(builder, trv_less_equal(builder, twice, whole), trv_dtype_of(x)));
    return trv_slice_axis(builder, transform(site, trv_mul(builder, x, weights), length, length, 1),
                          3, 0, 1);
}

static trv_term frequencies_of(trv_onnx_site *site, trv_term length, bool is_one_sided) {
    return is_one_sided ? TERM_ADD(site, TERM_DIV(site, length, 2), 1) : length;
}

static trv_value *translate_dft(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    int rank = trv_rank_of(x);
    int fallback = trv_onnx_axis(site, site->opset < 20 ? 1 : -2, rank);
    trv_term_list axes = {1, {trv_onnx_term(site, site->inputs[2], fallback)}};
    trv_onnx_settle_axes(site, &axes, rank);
    if (!trv_onnx_expect_rank(site, x, 2, TRV_MAX_RANK) ||
        !trv_onnx_expect(site, !trv_term_is(axes.items[0], rank - 1),
                         "the last axis holds the parts of a number, and cannot be transformed")) {
        return NULL;
    }

    bool is_inverse = trv_onnx_integer(site, "inverse", 0);
    bool is_one_sided = trv_onnx_integer(site, "onesided", 0);
    trv_value *lines = trv_onnx_around(site, x, axes.items[0], rank - 1);
    trv_term length = TERM(site, trv_dim_of(lines, 1));
    length = site->inputs[1]              ? trv_onnx_term(site, site->inputs[1], 0)
             : is_inverse && is_one_sided ? TERM_MUL(site, TERM_SUB(site, length, 1), 2)
                                          : length;
    trv_value *y = is_inverse && is_one_sided
                       ? invert_one_side(site, lines, length)
                       : transform(site, lines, length, frequencies_of(site, length, is_one_sided),
                                   is_inverse ? 1 : -1);
    y = is_inverse ? trv_div(builder, y, trv_onnx_scalar(site, length, TRV_F64)) : y;

    trv_ints dims = trv_dims_of(x);
    for (int axis = 0; axis < rank - 1; axis++) {
        trv_term size = TERM(site, trv_dim_of(y, 1));
        dims.values[axis] = trv_term_dim(
            site, trv_onnx_for_axis(site, &axes, &size, axis, TERM(site, dims.values[axis])));
    }
    dims.values[rank - 1] = trv_dim_of(y, 3);
    return trv_convert(builder, trv_reshape(builder, y, dims), trv_dtype_of(x));
}

static trv_value *translate_stft(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    trv_value *window = site->inputs[2];
    x = trv_rank_of(x) == 2 ? trv_expand_dims(builder, x, 2) : x;
    trv_term step = trv_onnx_term(site, site->inputs[1], 1);
    trv_term length =
        trv_onnx_term(site, site->inputs[3], window ? trv_dim_of(window, 0) : trv_dim_of(x, 1));
    expect_positive(site, step, "the step");
    trv_term frames =
        TERM_ADD(site, TERM_DIV(site, TERM_SUB(site, trv_dim_of(x, 1), length), step), 1);

    // [batch, samples of a frame, frames, 1 or 2]
    trv_value *starts = trv_onnx_places(builder, TRV_I64, trv_term_dim(site, frames), 1, 2);
    trv_value *places =
        trv_add(builder, trv_mul(builder, starts, trv_term_value(site, step)),
                trv_onnx_places(builder, TRV_I64, trv_term_dim(site, length), 0, 2));
    trv_value *framed = trv_take(builder, x, places, 1);
    framed = window ? trv_mul(builder, framed, trv_onnx_along(builder, window, 1, 4)) : framed;
    trv_term count = frequencies_of(site, length, trv_onnx_integer(site, "onesided", 1));
    return trv_convert(
        builder, trv_onnx_move_axis(builder, transform(site, framed, length, count, -1), 1, 2),
        trv_dtype_of(x));
}

// Triangles whose corners are evenly spaced in log(1 + hertz / 700), rounded down to whole bins.
static trv_value *translate_mel_weight_matrix(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_term count = trv_onnx_term(site, site->inputs[0], 0);
    trv_term length = trv_onnx_term(site, site->inputs[1], 0);
    trv_value *edges[2];
    for (int i = 0; i < 2; i++) {
        edges[i] = trv_log1p(
            builder,
            trv_onnx_times(builder, trv_convert(builder, site->inputs[3 + i], TRV_F64), 1.0 / 700));
    }
    trv_value *step = trv_div(builder, trv_sub(builder, edges[1], edges[0]),
                              trv_onnx_scalar(site, TERM_ADD(site, count, 2), TRV_F64));
    trv_value *bins_per_hertz =
        trv_div(builder, trv_onnx_scalar(site, TERM_ADD(site, length, 1), TRV_F64),
                trv_convert(builder, site->inputs[2], TRV_F64));

    trv_value *corners[3];
    trv_value *bands = trv_iota(builder, TRV_TYPE(TRV_F64, trv_term_dim(site, count)), 0);
    for (int i = 0; i < 3; i++) {
        trv_value *pitch =
            trv_add(builder, trv_mul(builder, trv_onnx_plus(builder, bands, i), step), edges[0]);
        corners[i] = trv_floor(
            builder, trv_mul(builder, trv_onnx_times(builder, trv_expm1(builder, pitch), 700),
                             bins_per_hertz));
    }

    trv_value *bins = trv_onnx_places(builder, TRV_F64,
                                      trv_term_dim(site, frequencies_of(site, length, true)), 0, 2);
    trv_value *foot =
        trv_select(builder, trv_less(builder, bins, corners[1]), corners[0], corners[2]);
    trv_value *width = trv_max(builder, trv_abs(builder, trv_sub(builder, foot, corners[1])),
                               trv_scalar(builder, TRV_F64, 1));
    trv_value *fall = trv_div(builder, trv_abs(builder, trv_sub(builder, bins, corners[1])), width);
    return trv_convert(builder,
                       trv_relu(builder, trv_onnx_plus(builder, trv_neg(builder, fall), 1)),
                       trv_onnx_dtype(site, "output_datatype", TRV_F32));
}

// clang-format off
const trv_onnx_op trv_onnx_signals[] = {
    {"BlackmanWindow",  17, 1, 1, "output_datatype periodic", translate_window, 0, BLACKMAN},
    {"DFT",             17, 1, 3, "axis inverse onesided", translate_dft},
    {"HammingWindow",   17, 1, 1, "alpha beta output_datatype periodic", translate_window, 0, HAMMING},
    {"HannWindow",      17, 1, 1, "output_datatype periodic", translate_window, 0, HANN},
    {"MelWeightMatrix", 17, 5, 5, "output_datatype", translate_mel_weight_matrix},
    {"STFT",            17, 2, 4, "onesided", translate_stft},
    {NULL},
};
// clang-format on
