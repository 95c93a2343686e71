// Products, convolution, batch normalization and linear algebra, with the calls to LAPACK that JAX
// emits for the CPU.
#include "import/stablehlo/translation.h"
#include "ir/shape.h"

// The generic form has a list for each side, and the pretty one "[0] x [1]".
static trv_ints dot_axes(trv_site *site, const char *name, const char *pair_name, size_t side) {
    const trv_mlir_attribute *pair = trv_mlir_find(&site->op->attributes, pair_name);
    if (pair && (pair->kind != TRV_MLIR_LIST || pair->items.count != 2)) {
        trv_builder_fail(site->builder, "expected two lists for %s", pair_name);
        return TRV_NO_INTS;
    }
    return pair ? trv_site_ints_of(site, &pair->items.items[side]) : trv_site_ints(site, name);
}

static void translate_dot_general(trv_site *site) {
    trv_dot_axes axes = {
        dot_axes(site, "lhs_batching_dimensions", "batching_dims", 0),
        dot_axes(site, "rhs_batching_dimensions", "batching_dims", 1),
        dot_axes(site, "lhs_contracting_dimensions", "contracting_dims", 0),
        dot_axes(site, "rhs_contracting_dimensions", "contracting_dims", 1),
    };
    site->outputs[0] =
        trv_dot(site->builder, site->inputs[0], site->inputs[1], axes, site->output_types->dtype);
}

static void translate_dot(trv_site *site) {
    trv_dot_axes axes = {.a_contracted = TRV_INTS(-1), .b_contracted = TRV_INTS(0)};
    site->outputs[0] =
        trv_dot(site->builder, site->inputs[0], site->inputs[1], axes, site->output_types->dtype);
}

// From "[b, 0, 1, f]" and "bf": the places of b and f, and then of the spatial axes in order.
static trv_ints read_layout(trv_site *site, const trv_mlir_attribute *layout, const char *letters) {
    bool is_list = layout->kind == TRV_MLIR_LIST && layout->items.count <= TRV_MAX_RANK;
    trv_ints axes = trv_ints_repeat(-1, is_list ? (int)layout->items.count : 0);

    for (int axis = 0; axis < axes.count; axis++) {
        const trv_mlir_attribute *item = &layout->items.items[axis];
        if (item->kind == TRV_MLIR_INTEGER && item->integer >= 0 &&
            item->integer < axes.count - 2) {
            axes.values[2 + item->integer] = axis;
        }
        for (int i = 0; item->kind == TRV_MLIR_TEXT && i < 2; i++) {
            if (trv_string_equal(item->text, (trv_string){letters + i, 1})) {
                axes.values[i] = axis;
            }
        }
    }
    if (axes.count < 2 || trv_ints_find(&axes, -1) >= 0) {
        trv_builder_fail(site->builder, "expected a layout with %c, %c and the spatial axes",
                         letters[0], letters[1]);
    }
    return axes;
}

// The same from three separate attributes.
static trv_ints read_raw_layout(trv_site *site, const char *first, const char *second,
                                const char *spatial_name) {
    trv_ints axes = TRV_INTS(trv_site_integer(site, first, 0), trv_site_integer(site, second, 0));
    trv_ints spatial = trv_site_ints(site, spatial_name);
    for (int i = 0; i < spatial.count && axes.count < TRV_MAX_RANK; i++) {
        trv_ints_push(&axes, spatial.values[i]);
    }
    return axes;
}

static void read_layouts(trv_site *site, trv_convolution_options *options) {
    const trv_mlir_attribute *numbers =
        trv_mlir_find(&site->op->attributes, "dimension_numbers|dim_numbers");
    if (numbers && numbers->kind == TRV_MLIR_LIST && numbers->items.count == 3) {
        options->input_axes = read_layout(site, &numbers->items.items[0], "bf");
        options->kernel_axes = read_layout(site, &numbers->items.items[1], "oi");
        options->output_axes = read_layout(site, &numbers->items.items[2], "bf");
        return;
    }
    options->input_axes = read_raw_layout(site, "input_batch_dimension", "input_feature_dimension",
                                          "input_spatial_dimensions");
    options->kernel_axes =
        read_raw_layout(site, "kernel_output_feature_dimension", "kernel_input_feature_dimension",
                        "kernel_spatial_dimensions");
    options->output_axes = read_raw_layout(site, "output_batch_dimension",
                                           "output_feature_dimension", "output_spatial_dimensions");
}

static void translate_convolution(trv_site *site) {
    trv_convolution_options options;
    trv_convolution_options_init(&options);
    read_layouts(site, &options);
    options.strides = trv_site_ints(site, "window_strides|stride");
    options.input_dilation = trv_site_ints(site, "lhs_dilation|lhs_dilate");
    options.kernel_dilation = trv_site_ints(site, "rhs_dilation|rhs_dilate");
    options.reversal = trv_site_ints(site, "window_reversal|reverse");
    options.feature_groups = trv_site_integer(site, "feature_group_count", 1);
    options.batch_groups = trv_site_integer(site, "batch_group_count", 1);
    options.result_dtype = site->output_types->dtype;

    if (site->input_count > 2) {
        options.padding_low = trv_dims_of_tensor(site->builder, site->inputs[2], 0, 2);
        options.padding_high = trv_dims_of_tensor(site->builder, site->inputs[2], 1, 2);
    } else {
        trv_site_padding(site, "padding|pad", &options.padding_low, &options.padding_high);
    }
    site->outputs[0] = trv_convolution(site->builder, site->inputs[0], site->inputs[1], &options);
}

// The operand of a batch normalization, with the axis that its statistics run along.
typedef struct features {
    trv_builder *builder;
    trv_value *x;
    int axis;
    trv_ints others;
    trv_value *epsilon;
} features;

static features read_features(trv_site *site) {
    trv_value *x = site->inputs[0];
    int axis = trv_site_axis(site, "feature_index", x->type.rank);
    return (features){site->builder, x, axis, trv_other_axes(x->type.rank, &TRV_INTS(axis), NULL),
                      trv_scalar_like(site->builder, x, trv_site_real(site, "epsilon", 0))};
}

static trv_value *spread(const features *of, trv_value *per_feature) {
    return trv_broadcast(of->builder, per_feature, trv_type_dims(&of->x->type), TRV_INTS(of->axis));
}

static trv_value *normalize(const features *of, trv_value *x, trv_value *variance) {
    trv_value *deviation = trv_sqrt(of->builder, trv_add(of->builder, variance, of->epsilon));
    return trv_div(of->builder, x, spread(of, deviation));
}

// Training has the statistics as results, and inference as operands.
static void translate_batch_norm(trv_site *site) {
    trv_builder *builder = site->builder;
    features of = read_features(site);
    bool is_training = site->output_count == 3;

    trv_value *mean = is_training ? trv_mean(builder, of.x, of.others, false) : site->inputs[3];
    trv_value *centered = trv_sub(builder, of.x, spread(&of, mean));
    trv_value *variance =
        is_training ? trv_mean(builder, trv_mul(builder, centered, centered), of.others, false)
                    : site->inputs[4];
    trv_value *scaled = normalize(&of, centered, variance);
    scaled = trv_mul(builder, scaled, spread(&of, site->inputs[1]));

    site->outputs[0] = trv_add(builder, scaled, spread(&of, site->inputs[2]));
    if (is_training) {
        site->outputs[1] = mean;
        site->outputs[2] = variance;
    }
}

// With y the normalized operand and g the gradient: scale (g - mean(g) - y mean(g y)) / deviation.
static void translate_batch_norm_grad(trv_site *site) {
    trv_builder *builder = site->builder;
    features of = read_features(site);
    trv_value *variance = site->inputs[3];
    trv_value *g = site->inputs[4];
    trv_value *y = normalize(&of, trv_sub(builder, of.x, spread(&of, site->inputs[2])), variance);
    trv_value *g_y = trv_mul(builder, g, y);

    trv_value *rest = trv_sub(builder, g, trv_mean(builder, g, of.others, true));
    rest = trv_sub(builder, rest, trv_mul(builder, y, trv_mean(builder, g_y, of.others, true)));
    site->outputs[0] =
        normalize(&of, trv_mul(builder, rest, spread(&of, site->inputs[1])), variance);
    site->outputs[1] = trv_reduce(builder, TRV_REDUCE_SUM, g_y, of.others, false);
    site->outputs[2] = trv_reduce(builder, TRV_REDUCE_SUM, g, of.others, false);
}

static trv_value *transpose_if(trv_builder *builder, bool condition, trv_value *matrices) {
    int rank = trv_value_type(matrices)->rank;
    if (!condition || rank < 2) {
        return matrices;
    }
    trv_ints order = trv_ints_range(0, rank);
    order.values[rank - 2] = rank - 1;
    order.values[rank - 1] = rank - 2;
    return trv_transpose(builder, matrices, order);
}

static trv_value *cholesky(trv_builder *builder, trv_value *a, bool lower) {
    return transpose_if(builder, !lower, trv_cholesky(builder, transpose_if(builder, !lower, a)));
}

static void translate_cholesky(trv_site *site) {
    site->outputs[0] = cholesky(site->builder, site->inputs[0], trv_site_integer(site, "lower", 0));
}

// x a = b is the transpose of a^T x^T = b^T.
static void solve(trv_site *site, bool on_left, bool lower, bool transposed, bool unit_diagonal) {
    trv_builder *builder = site->builder;
    bool flips = transposed == on_left;
    trv_value *a = transpose_if(builder, flips, site->inputs[0]);
    trv_value *b = transpose_if(builder, !on_left, site->inputs[1]);
    site->outputs[0] = transpose_if(
        builder, !on_left, trv_triangular_solve(builder, a, b, lower != flips, unit_diagonal));
}

static void translate_triangular_solve(trv_site *site) {
    solve(site, trv_site_integer(site, "left_side", 0), trv_site_integer(site, "lower", 0),
          trv_site_choice(site, "transpose_a", "NO_TRANSPOSE|TRANSPOSE|ADJOINT") != 0,
          trv_site_integer(site, "unit_diagonal", 0));
}

// LAPACK's flags are letters. Older versions of JAX pass a factor for b.
static void translate_trsm(trv_site *site) {
    if (site->input_count > 2 && site->inputs[2]->type.rank == 0 &&
        site->inputs[2]->type.dtype == site->inputs[1]->type.dtype) {
        site->inputs[1] = trv_mul(site->builder, site->inputs[1], site->inputs[2]);
    }
    solve(site, trv_site_integer(site, "side", 'L') == 'L',
          trv_site_integer(site, "uplo", 'L') == 'L', trv_site_integer(site, "trans_x", 'N') != 'N',
          trv_site_integer(site, "diag", 'N') == 'U');
}

// LAPACK's `info`: the first place on the diagonal, from 1, at which `is_bad` holds, or else 0.
static trv_value *first_bad_pivot(trv_builder *builder, trv_value *is_bad) {
    trv_type places = trv_type_with_dtype(trv_value_type(is_bad), TRV_I32);
    trv_value *row = trv_iota(builder, places, -2);
    is_bad = trv_and(builder, is_bad, trv_equal(builder, row, trv_iota(builder, places, -1)));

    // As unsigned numbers, the -1 of a good place is the greatest.
    trv_value *marked = trv_select(builder, is_bad, row, trv_integer(builder, TRV_I32, -1));
    trv_value *first = trv_reduce(builder, TRV_REDUCE_MIN, trv_bitcast(builder, marked, TRV_U32),
                                  TRV_INTS(-2, -1), false);
    return trv_add(builder, trv_bitcast(builder, first, TRV_I32), trv_integer(builder, TRV_I32, 1));
}

static void translate_potrf(trv_site *site) {
    trv_value *factor =
        cholesky(site->builder, site->inputs[0], trv_site_integer(site, "uplo", 'L') == 'L');
    site->outputs[0] = factor;
    site->outputs[1] = first_bad_pivot(site->builder, trv_not_equal(site->builder, factor, factor));
}

static void translate_getrf(trv_site *site) {
    trv_builder *builder = site->builder;
    trv_value *factors = NULL;
    trv_value *pivots = NULL;
    trv_lu(builder, site->inputs[0], &factors, &pivots);
    site->outputs[0] = factors;
    site->outputs[1] = trv_add(builder, pivots, trv_integer(builder, TRV_I32, 1));
    site->outputs[2] =
        first_bad_pivot(builder, trv_equal(builder, factors, trv_scalar_like(builder, factors, 0)));
}

// With symbolic shapes, the calls to LAPACK have their results' shapes as further operands.
const trv_translation trv_linear_translations[] = {
    {"stablehlo.batch_norm_grad", 5, 3, 0, translate_batch_norm_grad},
    {"stablehlo.batch_norm_inference", 5, 1, 0, translate_batch_norm},
    {"stablehlo.batch_norm_training", 3, 3, 0, translate_batch_norm},
    {"stablehlo.cholesky", 1, 1, 0, translate_cholesky},
    {"stablehlo.convolution", 2, 1, 0, translate_convolution},
    {"stablehlo.dot", 2, 1, 0, translate_dot},
    {"stablehlo.dot_general", 2, 1, 0, translate_dot_general},
    {"stablehlo.dynamic_conv", 3, 1, 0, translate_convolution},
    {"stablehlo.triangular_solve", 2, 1, 0, translate_triangular_solve},
    {"@lapack_sgetrf_ffi", TRV_AT_LEAST(1), 3, 0, translate_getrf},
    {"@lapack_dgetrf_ffi", TRV_AT_LEAST(1), 3, 0, translate_getrf},
    {"@lapack_spotrf_ffi", TRV_AT_LEAST(1), 2, 0, translate_potrf},
    {"@lapack_dpotrf_ffi", TRV_AT_LEAST(1), 2, 0, translate_potrf},
    {"@lapack_strsm_ffi", TRV_AT_LEAST(2), 1, 0, translate_trsm},
    {"@lapack_dtrsm_ffi", TRV_AT_LEAST(2), 1, 0, translate_trsm},
    {NULL},
};
