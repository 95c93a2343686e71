// The ops that sample an image at coordinates: GridSample, RoiAlign and DeformConv.
#include <math.h>

#include "import/onnx/ops/taps.h"

enum {
    ZEROS,
    BORDER,
    REFLECTION
};

typedef struct sampling {
    int mode;
    int padding;
    bool aligns_corners;
    bool takes_greatest; // Of the weighted taps, in place of their sum.

    // Where to sample, as tensors that broadcast against each other: the image of the batch, and a
    // coordinate in pixels for each spatial axis.
    trv_value *batches;
    trv_value *at[TRV_MAX_RANK];
} sampling;

// One tap along one axis. Gives its weight.
static trv_value *find_tap(trv_onnx_site *site, const sampling *self, trv_value *at, int64_t size,
                           int tap, trv_value **out_place) {
    trv_builder *builder = site->builder;
    trv_value *place = self->mode == NEAREST
                           ? trv_round_even(builder, at)
                           : trv_onnx_plus(builder, trv_floor(builder, at), tap + 1 - self->mode);
    trv_value *weight = self->mode == NEAREST
                            ? trv_scalar_like(builder, at, 1)
                            : weigh(builder, trv_sub(builder, place, at), self->mode, -0.75);
    trv_term last = TERM_SUB(site, size, 1);
    place = trv_convert(builder, place, TRV_I64);
    if (self->padding == ZEROS) {
        weight =
            or_zero(builder, is_between(builder, place, 0, trv_term_value(site, last)), weight);
    } else if (self->padding == REFLECTION) {
        int edge = !self->aligns_corners;
        trv_term period = TERM_MAX(site, TERM_MUL(site, TERM_ADD(site, last, edge), 2), 1);
        place = trv_mod(builder, place, trv_term_value(site, period));
        place =
            trv_min(builder, place,
                    trv_sub(builder, trv_term_value(site, TERM_SUB(site, period, edge)), place));
    }
    *out_place = place;
    return weight;
}

// Gives [first axis of the coordinates, channels, their other axes...].
static trv_value *sample(trv_onnx_site *site, const sampling *self, trv_value *x) {
    trv_builder *builder = site->builder;
    int count = trv_rank_of(x) - 2;
    int taps = TRV_MAX(2 * self->mode, 1);
    trv_gather_axes axes = {TRV_INTS(1), trv_other_axes(count + 2, &TRV_INTS(1), NULL),
                            .slice_sizes = trv_ints_repeat(1, count + 2)};
    axes.start_index_map = axes.collapsed_slice_dims;
    axes.slice_sizes.values[1] = trv_dim_of(x, 1);

    trv_value *total = NULL;
    for (int corner = 0; corner < (int)pow(taps, count); corner++) {
        trv_value *places[TRV_MAX_RANK] = {trv_convert(builder, self->batches, TRV_I64)};
        trv_value *weight = trv_scalar_like(builder, x, 1);
        trv_value *any = places[0];
        for (int i = 0, rest = corner; i < count; i++, rest /= taps) {
            weight = trv_mul(builder, weight,
                             find_tap(site, self, self->at[i], trv_dim_of(x, 2 + i), rest % taps,
                                      &places[1 + i]));
            any = trv_add(builder, any, places[1 + i]);
        }

        trv_ints dims = trv_dims_of(any);
        for (int i = 0; i <= count; i++) {
            places[i] = trv_expand_dims(builder, trv_broadcast_to(builder, places[i], dims), -1);
        }
        axes.index_vector_dim = dims.count;
        trv_value *taken = trv_gather(builder, x, trv_concat(builder, places, count + 1, -1), axes);
        trv_value *term = trv_mul(
            builder, taken, trv_expand_dims(builder, trv_broadcast_to(builder, weight, dims), 1));
        total =
            corner > 0 ? (self->takes_greatest ? trv_max : trv_add)(builder, total, term) : term;
    }
    return total;
}

// The grid runs from -1 to 1, and has the last spatial axis first.
static trv_value *translate_grid_sample(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    int rank = trv_rank_of(x);
    if (!trv_onnx_expect_rank(site, x, 3, 6) ||
        !trv_onnx_expect_rank(site, site->inputs[1], rank, rank)) {
        return NULL;
    }

    trv_dtype dtype = trv_dtype_is(x->type.dtype, TRV_KIND_FLOAT) ? x->type.dtype : TRV_F32;
    int mode = trv_onnx_choice(site, "mode", "linear|cubic|nearest|bilinear|bicubic");
    sampling self = {
        (mode + 1) % 3, trv_onnx_choice(site, "padding_mode", "zeros|border|reflection"),
        trv_onnx_integer(site, "align_corners", 0),
        .batches = trv_onnx_places(builder, TRV_I64, trv_dim_of(site->inputs[1], 0), 0, rank - 1)};
    trv_value *grid = trv_convert(builder, site->inputs[1], dtype);
    for (int i = 0; i < rank - 2; i++) {
        trv_value *at = trv_onnx_plus(builder, trv_onnx_pick(builder, grid, -1, rank - 3 - i), 1);
        trv_term span = TERM_SUB(site, trv_dim_of(x, 2 + i), self.aligns_corners);
        at = trv_mul(builder, at, trv_onnx_scalar(site, span, dtype));
        self.at[i] =
            trv_onnx_times(builder, trv_onnx_plus(builder, at, self.aligns_corners - 1), 0.5);
    }
    return trv_convert(builder, sample(site, &self, trv_convert(builder, x, dtype)), x->type.dtype);
}

// theta times (x, y, z, 1), for the points of an even grid.
static trv_value *translate_affine_grid(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *theta = site->inputs[0];
    trv_dtype dtype = trv_dtype_of(theta);
    trv_term_list sizes = trv_onnx_terms(site, site->inputs[1]);
    int count = sizes.count - 2;
    if (!trv_onnx_expect(site, count == 2 || count == 3, "expected 4 or 5 sizes, found %d",
                         sizes.count)) {
        return NULL;
    }

    bool aligns = trv_onnx_integer(site, "align_corners", 0);
    trv_ints spread = trv_ints_repeat(1, count + 2);
    spread.values[0] = trv_dim_of(theta, 0);
    spread.values[count + 1] = count;
    trv_value *grid = trv_reshape(builder, trv_onnx_pick(builder, theta, 2, count), spread);
    for (int i = 0; i < count; i++) {
        trv_term size = sizes.items[2 + i];
        trv_value *at = trv_onnx_places(builder, dtype, trv_term_dim(site, size), 1 + i, count + 2);
        at = trv_onnx_plus(builder, trv_onnx_times(builder, at, 2), !aligns);
        at = trv_div(builder, at,
                     trv_onnx_scalar(site, TERM_MAX(site, TERM_SUB(site, size, aligns), 1), dtype));
        trv_value *column =
            trv_reshape(builder, trv_onnx_pick(builder, theta, 2, count - 1 - i), spread);
        grid = trv_add(builder, grid, trv_mul(builder, column, trv_onnx_plus(builder, at, -1)));
    }
    return grid;
}

// The points of all bins along one axis, laid out as [regions, rows, columns, points of a row,
// points of a column]. Regions may have fewer points than there is room for.
typedef struct bin_points {
    trv_value *at;
    trv_value *count;
    trv_value *is_used;
    trv_value *is_inside;
} bin_points;

static bin_points place_points(trv_onnx_site *site, int axis) {
    trv_builder *builder = site->builder;
    trv_dtype dtype = trv_dtype_of(site->inputs[0]);
    const char *name = axis == 0 ? "output_height" : "output_width";
    int64_t bins = trv_onnx_has(site, name) ? trv_onnx_count(site, name) : 1;
    bool is_shifted = site->opset >= 16 && trv_onnx_choice(site, "coordinate_transformation_mode",
                                                           "half_pixel|output_half_pixel") == 0;
    trv_value *corners =
        trv_onnx_times(builder, site->inputs[1], trv_onnx_real(site, "spatial_scale", 1));
    corners = trv_onnx_plus(builder, corners, is_shifted ? -0.5 : 0);
    trv_value *start = trv_onnx_along(builder, trv_onnx_pick(builder, corners, 1, 1 - axis), 0, 5);
    trv_value *end = trv_onnx_along(builder, trv_onnx_pick(builder, corners, 1, 3 - axis), 0, 5);
    trv_value *size = trv_sub(builder, end, start);
    size = is_shifted ? size : trv_max(builder, size, trv_scalar(builder, dtype, 1));
    trv_value *bin = trv_div(builder, size, trv_integer(builder, dtype, bins));

    int64_t room = trv_onnx_integer(site, "sampling_ratio", 0);
    bin_points points = {.count =
                             room > 0 ? trv_integer(builder, dtype, room) : trv_ceil(builder, bin)};
    if (room <= 0) {
        trv_value *most =
            trv_reduce(builder, TRV_REDUCE_MAX, points.count, trv_ints_range(0, 5), false);
        room = trv_term_dim(site, TERM_MAX(site, trv_onnx_term(site, most, 0), 1));
    }
    trv_value *steps = trv_onnx_places(builder, dtype, room, 3 + axis, 5);
    points.is_used = trv_less(builder, steps, points.count);
    points.count = trv_max(builder, points.count, trv_scalar(builder, dtype, 1));

    trv_value *within =
        trv_div(builder, trv_mul(builder, trv_onnx_plus(builder, steps, 0.5), bin), points.count);
    start = trv_add(builder, start,
                    trv_mul(builder, trv_onnx_places(builder, dtype, bins, 1 + axis, 5), bin));
    trv_value *at = trv_add(builder, start, within);
    trv_value *extent =
        trv_onnx_scalar(site, TERM(site, trv_dim_of(site->inputs[0], 2 + axis)), dtype);
    points.is_inside = is_between(builder, at, -1, extent);
    points.at =
        trv_clamp(builder, at, trv_scalar(builder, dtype, 0), trv_onnx_plus(builder, extent, -1));
    return points;
}

static trv_value *translate_roi_align(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    if (!trv_onnx_expect_rank(site, x, 4, 4)) {
        return NULL;
    }

    bin_points rows = place_points(site, 0);
    bin_points columns = place_points(site, 1);
    sampling self = {LINEAR,
                     BORDER,
                     .takes_greatest = trv_onnx_choice(site, "mode", "avg|max"),
                     trv_onnx_along(builder, site->inputs[2], 0, 5),
                     {rows.at, columns.at}};
    trv_value *samples = trv_onnx_move_axis(builder, sample(site, &self, x), 1, 0);
    samples = or_zero(builder, trv_and(builder, rows.is_inside, columns.is_inside), samples);
    samples = trv_select(builder, trv_and(builder, rows.is_used, columns.is_used), samples,
                         trv_scalar_like(builder, x, self.takes_greatest ? -INFINITY : 0));

    trv_value *y = trv_reduce(builder, self.takes_greatest ? TRV_REDUCE_MAX : TRV_REDUCE_SUM,
                              samples, TRV_INTS(4, 5), true);
    y = self.takes_greatest
            ? or_zero(builder, trv_not_equal(builder, y, trv_scalar_like(builder, x, -INFINITY)), y)
            : trv_div(builder, y, trv_mul(builder, rows.count, columns.count));
    trv_ints dims = trv_dims_of(y);
    dims.count = TRV_MIN(dims.count, 4);
    return trv_onnx_move_axis(builder, trv_reshape(builder, y, dims), 0, 1);
}

// Samples [batch * offset groups, channels of one, kernel rows, kernel columns, rows, columns], and
// multiplies that by the kernel.
static trv_value *translate_deform_conv(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value **inputs = site->inputs;
    if (trv_rank_of(inputs[0]) != 4) {
        return trv_onnx_refuse(site, "other than two spatial axes");
    }
    int64_t groups = trv_onnx_has(site, "group") ? trv_onnx_count(site, "group") : 1;
    int64_t parts = trv_onnx_has(site, "offset_group") ? trv_onnx_count(site, "offset_group") : 1;
    trv_ints strides = trv_onnx_sizes(site, "strides", 2, 1);
    trv_ints dilations = trv_onnx_sizes(site, "dilations", 2, 1);
    trv_ints pads = trv_onnx_sizes(site, "pads", 4, 0);
    const int64_t *image = inputs[0]->type.dims;
    const int64_t *kernel = inputs[1]->type.dims;
    const int64_t *result = inputs[2]->type.dims;

    int64_t count = trv_term_dim(site, TERM_MUL(site, image[0], parts));
    trv_value *offsets = trv_reshape(
        builder, inputs[2], TRV_INTS(count, kernel[2], kernel[3], 2, result[2], result[3]));
    sampling self = {LINEAR, ZEROS, .batches = trv_onnx_places(builder, TRV_I64, count, 0, 5)};
    for (int i = 0; i < 2; i++) {
        trv_value *taps = trv_onnx_places(builder, trv_dtype_of(offsets), kernel[2 + i], 1 + i, 5);
        trv_value *steps = trv_onnx_places(builder, trv_dtype_of(offsets), result[2 + i], 3 + i, 5);
        trv_value *at = trv_add(builder, trv_onnx_times(builder, taps, (double)dilations.values[i]),
                                trv_onnx_times(builder, steps, (double)strides.values[i]));
        self.at[i] = trv_add(builder, trv_onnx_plus(builder, at, (double)-pads.values[i]),
                             trv_onnx_pick(builder, offsets, 3, i));
    }

    trv_value *x = trv_reshape(builder, inputs[0], TRV_INTS(count, -1, image[2], image[3]));
    trv_value *columns = x ? sample(site, &self, x) : NULL;
    if (inputs[4]) {
        trv_ints dims = TRV_INTS(count, 1, kernel[2], kernel[3], result[2], result[3]);
        columns = trv_mul(builder, columns, trv_reshape(builder, inputs[4], dims));
    }
    int64_t depth = trv_onnx_span(site, inputs[1], 1, 4);
    columns = trv_reshape(builder, columns,
                          TRV_INTS(image[0], groups, depth, trv_onnx_span(site, inputs[2], 2, 4)));
    trv_value *y =
        trv_matmul(builder, trv_reshape(builder, inputs[1], TRV_INTS(groups, -1, depth)), columns);
    y = trv_reshape(builder, y, TRV_INTS(image[0], kernel[0], result[2], result[3]));
    return inputs[3] ? trv_add(builder, y, trv_onnx_along(builder, inputs[3], 1, 4)) : y;
}

#define WIDENS TRV_ONNX_WIDENS

// clang-format off
const trv_onnx_op trv_onnx_sampling[] = {
    {"AffineGrid", 20, 2, 2, "align_corners", translate_affine_grid, WIDENS},
    {"DeformConv", 19, 3, 5, "dilations group kernel_shape offset_group pads strides",
     translate_deform_conv, WIDENS},
    {"GridSample", 16, 2, 2, "align_corners mode padding_mode", translate_grid_sample, WIDENS},
    {"RoiAlign",   10, 3, 3, "coordinate_transformation_mode mode output_height output_width "
     "sampling_ratio spatial_scale", translate_roi_align, WIDENS},
    {NULL},
};
// clang-format on
