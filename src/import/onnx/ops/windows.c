// Convolutions and pools, over tensors laid out as [batch, channels, spatial axes...].
#include <math.h>

#include "import/onnx/translation.h"

enum {
    EXPLICIT,
    SAME_UPPER,
    SAME_LOWER,
    VALID
};

// A number or a term for each spatial axis.
typedef struct window {
    int count;
    int padding;
    trv_ints sizes;
    trv_ints strides;
    trv_ints dilations;
    trv_term reach[TRV_MAX_RANK]; // The size with the gaps of dilation.
    trv_term low[TRV_MAX_RANK];
    trv_term high[TRV_MAX_RANK];
} window;

// The sizes are the kernel's, if there is one. After an error there are no axes.
static window read_window(trv_onnx_site *site, int rank, const trv_value *kernel) {
    int count = TRV_MAX(rank - 2, 0);
    window self = {count, trv_onnx_choice(site, "auto_pad", "NOTSET|SAME_UPPER|SAME_LOWER|VALID"),
                   trv_onnx_sizes(site, "kernel_shape", count, 1),
                   trv_onnx_sizes(site, "strides", count, 1),
                   trv_onnx_sizes(site, "dilations", count, 1)};
    trv_term_list pads = trv_onnx_list(site, "pads", TRV_ONNX_PLACES - 1);
    trv_onnx_expect(site, count > 0, "the input has no spatial axis");
    trv_onnx_expect(site, pads.count == 0 || pads.count == 2 * count, "expected %d pads, found %d",
                    2 * count, pads.count);
    if (kernel && trv_onnx_expect_rank(site, kernel, rank, rank)) {
        memcpy(self.sizes.values, kernel->type.dims + 2, count * sizeof(int64_t));
    }

    self.count = trv_builder_failed(site->builder) ? 0 : count;
    bool is_padded = pads.count > 0 && self.padding == EXPLICIT;
    for (int i = 0; i < self.count; i++) {
        trv_term gaps = TERM_SUB(site, self.sizes.values[i], 1);
        self.reach[i] = TERM_ADD(site, TERM_MUL(site, gaps, self.dilations.values[i]), 1);
        self.low[i] = is_padded ? pads.items[i] : TERM(site, 0);
        self.high[i] = is_padded ? pads.items[count + i] : TERM(site, 0);
    }
    return self;
}

// The odd element goes to the end with SAME_UPPER, and otherwise to the start.
static void share_padding(trv_onnx_site *site, window *self, int axis, trv_term total) {
    trv_term half = TERM_DIV(site, total, 2);
    trv_term rest = TERM_SUB(site, total, half);
    self->low[axis] = self->padding == SAME_UPPER ? half : rest;
    self->high[axis] = self->padding == SAME_UPPER ? rest : half;
}

static bool pads_to_same(const window *self) {
    return self->padding == SAME_UPPER || self->padding == SAME_LOWER;
}

// What `count` windows cover.
static trv_term extent(trv_onnx_site *site, const window *self, int axis, trv_term count) {
    trv_term steps = TERM_MUL(site, TERM_SUB(site, count, 1), self->strides.values[axis]);
    return TERM_ADD(site, steps, self->reach[axis]);
}

static window sliding_window(trv_onnx_site *site, const trv_value *x, const trv_value *kernel) {
    window self = read_window(site, trv_rank_of(x), kernel);
    for (int i = 0; pads_to_same(&self) && i < self.count; i++) {
        trv_term size = TERM(site, x->type.dims[2 + i]);
        trv_term count = trv_term_divide_up(site, size, TERM(site, self.strides.values[i]));
        share_padding(site, &self, i,
                      TERM_MAX(site, TERM_SUB(site, extent(site, &self, i, count), size), 0));
    }
    return self;
}

static int64_t read_groups(trv_onnx_site *site) {
    return trv_onnx_has(site, "group") ? trv_onnx_count(site, "group") : 1;
}

// ---- Convolutions ----

trv_value *trv_onnx_convolve(trv_onnx_site *site, trv_value *x, trv_value *kernel) {
    window self = sliding_window(site, x, kernel);
    trv_convolution_options options;
    trv_convolution_options_init(&options);
    options.strides = self.strides;
    options.kernel_dilation = self.dilations;
    options.feature_groups = read_groups(site);
    for (int i = 0; i < self.count; i++) {
        trv_ints_push(&options.padding_low, trv_term_dim(site, self.low[i]));
        trv_ints_push(&options.padding_high, trv_term_dim(site, self.high[i]));
    }
    return trv_convolution(site->builder, x, kernel, &options);
}

static trv_value *add_bias(trv_builder *builder, trv_value *y, trv_value *bias) {
    return bias ? trv_add(builder, y, trv_broadcast(builder, bias, trv_dims_of(y), TRV_INTS(1)))
                : y;
}

static trv_value *translate_conv(trv_onnx_site *site) {
    return add_bias(site->builder, trv_onnx_convolve(site, site->inputs[0], site->inputs[1]),
                    site->inputs[2]);
}

// The padding is cut from the whole result. As much as can be is left to the convolution itself.
static trv_value *translate_conv_transpose(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    window self = read_window(site, trv_rank_of(x), site->inputs[1]);
    trv_ints added = trv_onnx_sizes(site, "output_padding", self.count, 0);
    trv_term_list wanted = trv_onnx_list(site, "output_shape", TRV_ONNX_PLACES - 1);
    trv_onnx_expect(site, wanted.count == 0 || wanted.count >= self.count,
                    "output_shape has too few entries");

    trv_ints shared = trv_ints_repeat(0, self.count);
    trv_term low[TRV_MAX_RANK] = {TERM(site, 0), TERM(site, 0)};
    trv_term high[TRV_MAX_RANK] = {low[0], low[0]};
    for (int i = 0; i < self.count && !trv_builder_failed(builder); i++) {
        trv_term size = TERM(site, x->type.dims[2 + i]);
        if (wanted.count > 0 || pads_to_same(&self)) {
            trv_term target = wanted.count > 0 ? wanted.items[wanted.count - self.count + i]
                                               : TERM_MUL(site, size, self.strides.values[i]);
            trv_term excess = TERM_SUB(
                site, TERM_ADD(site, extent(site, &self, i, size), added.values[i]), target);
            share_padding(site, &self, i, TERM_MAX(site, excess, 0));
            self.high[i] = TERM_SUB(site, excess, self.low[i]);
        }

        trv_term_is_number(TERM_MAX(site, TERM_MIN(site, self.low[i], self.high[i]), 0),
                           &shared.values[i]);
        low[2 + i] = TERM_SUB(site, shared.values[i], self.low[i]);
        high[2 + i] = TERM_SUB(site, shared.values[i], self.high[i]);
    }

    trv_value *y = trv_transposed_convolution(builder, x, site->inputs[1], self.strides, shared,
                                              added, self.dilations, read_groups(site));
    y = trv_onnx_pad(site, y, trv_scalar_like(builder, x, 0), low, high);
    return add_bias(builder, y, site->inputs[2]);
}

// ---- Pools ----

// With ceil_mode, a last window may reach past the padding, unless it would start in it.
static trv_term overhang(trv_onnx_site *site, const window *self, int axis, int64_t size) {
    trv_term stride = TERM(site, self->strides.values[axis]);
    if (!trv_onnx_integer(site, "ceil_mode", 0) || self->padding != EXPLICIT ||
        trv_term_is(stride, 1)) {
        return TERM(site, 0);
    }

    trv_term filled = TERM_ADD(site, size, self->low[axis]);
    trv_term padded = TERM_ADD(site, filled, self->high[axis]);
    trv_term steps = trv_term_divide_up(site, TERM_SUB(site, padded, self->reach[axis]), stride);
    trv_term count =
        TERM_MIN(site, TERM_ADD(site, steps, 1), trv_term_divide_up(site, filled, stride));
    return TERM_MAX(site, TERM_SUB(site, extent(site, self, axis, count), padded), 0);
}

// `out_own_high` gets the padding at the end without what ceil_mode adds.
static trv_window pool_window(trv_onnx_site *site, const trv_value *x, trv_ints *out_own_high) {
    trv_onnx_expect(site, trv_onnx_has(site, "kernel_shape"),
                    "the attribute kernel_shape is missing");
    window self = sliding_window(site, x, NULL);
    trv_window pool = {TRV_INTS(1, 1), TRV_INTS(1, 1), TRV_INTS(0, 0), TRV_INTS(0, 0),
                       .window_dilation = TRV_INTS(1, 1)};
    *out_own_high = pool.padding_high;
    for (int i = 0; i < self.count; i++) {
        trv_term beyond = overhang(site, &self, i, x->type.dims[2 + i]);
        trv_ints_push(&pool.sizes, self.sizes.values[i]);
        trv_ints_push(&pool.strides, self.strides.values[i]);
        trv_ints_push(&pool.window_dilation, self.dilations.values[i]);
        trv_ints_push(&pool.padding_low, trv_term_dim(site, self.low[i]));
        trv_ints_push(&pool.padding_high, trv_term_dim(site, TERM_ADD(site, self.high[i], beyond)));
        trv_ints_push(out_own_high, trv_term_dim(site, self.high[i]));
    }
    return pool;
}

// Each element's place in the flattened tensor. In column-major order only the spatial axes turn.
static trv_value *flat_places(trv_onnx_site *site, const trv_value *x, bool is_column_major) {
    trv_builder *builder = site->builder;
    int rank = trv_rank_of(x);
    trv_ints order = trv_ints_range(0, rank);
    trv_ints dims = trv_dims_of(x);
    for (int axis = 2; is_column_major && axis < rank; axis++) {
        order.values[axis] = rank + 1 - axis;
        dims.values[axis] = x->type.dims[order.values[axis]];
    }
    trv_value *places = trv_iota(builder, TRV_TYPE(TRV_I64, trv_onnx_span(site, x, 0, rank)), 0);
    return trv_transpose(builder, trv_reshape(builder, places, dims), order);
}

// The row-major place of each window's first greatest element.
static trv_value *find_greatest(trv_onnx_site *site, trv_value *x, const trv_window *pool) {
    trv_builder *builder = site->builder;
    trv_builder *region = trv_region(builder);
    trv_value *pairs[4];
    for (int i = 0; i < 4; i++) {
        pairs[i] = trv_input(region, NULL, TRV_SCALAR(i % 2 ? TRV_I64 : trv_dtype_of(x)));
    }
    trv_value *ties = trv_and(region, trv_equal(region, pairs[2], pairs[0]),
                              trv_less(region, pairs[3], pairs[1]));
    trv_value *wins = trv_or(region, trv_greater(region, pairs[2], pairs[0]), ties);
    trv_output(region, NULL, trv_select(region, wins, pairs[2], pairs[0]));
    trv_output(region, NULL, trv_select(region, wins, pairs[3], pairs[1]));

    trv_value *inputs[] = {x, flat_places(site, x, false)};
    trv_value *initial[] = {trv_scalar_like(builder, x, -INFINITY),
                            trv_integer(builder, TRV_I64, INT64_MAX)};
    trv_reduce_window_with(builder, region, inputs, initial, 2, *pool, inputs);
    return inputs[1];
}

static trv_value *translate_max_pool(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    trv_window pool = pool_window(site, x, &(trv_ints){0});
    if (site->output_count > 1) {
        site->outputs[1] = find_greatest(site, x, &pool);
    }
    if (site->output_count > 1 && trv_onnx_integer(site, "storage_order", 0)) {
        trv_value *turned = trv_reshape(builder, flat_places(site, x, true), TRV_INTS(-1));
        site->outputs[1] = trv_take(builder, turned, site->outputs[1], 0);
    }
    return trv_reduce_window(builder, TRV_REDUCE_MAX, x, pool);
}

// The divisor is the pool of a plane of ones, which has ones in its padding if that counts.
static trv_value *translate_average_pool(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    trv_ints own_high;
    trv_window pool = pool_window(site, x, &own_high);
    trv_value *sums = trv_reduce_window(builder, TRV_REDUCE_SUM, x, pool);

    trv_type plane = x->type;
    plane.dims[0] = plane.dims[1] = 1;
    bool counts_padding = trv_onnx_integer(site, "count_include_pad", 0);
    bool is_padded = false;
    double whole = 1;
    for (int axis = 2; axis < pool.sizes.count; axis++) {
        int64_t *low = &pool.padding_low.values[axis];
        int64_t *high = &pool.padding_high.values[axis];
        if (counts_padding) {
            trv_term both = TERM_ADD(site, *low, own_high.values[axis]);
            plane.dims[axis] = trv_term_dim(site, TERM_ADD(site, plane.dims[axis], both));
            *low = 0;
            *high = trv_term_dim(site, TERM_SUB(site, *high, own_high.values[axis]));
        }
        is_padded |= *low != 0 || *high != 0;
        whole *= (double)pool.sizes.values[axis];
    }

    trv_value *counts =
        is_padded ? trv_reduce_window(builder, TRV_REDUCE_SUM, trv_full(builder, plane, 1), pool)
                  : trv_scalar_like(builder, x, whole);
    return trv_div(builder, sums, trv_broadcast_to(builder, counts, trv_dims_of(sums)));
}

static trv_ints spatial_axes(trv_onnx_site *site, const trv_value *x) {
    return trv_onnx_expect_rank(site, x, 2, TRV_MAX_RANK) ? trv_ints_range(2, x->type.rank)
                                                          : TRV_NO_INTS;
}

enum {
    SLIDING,
    GLOBAL
};

static trv_value *translate_lp_pool(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    double p = (double)trv_onnx_integer(site, "p", 2);
    trv_value *powers = trv_pow(builder, trv_abs(builder, x), trv_scalar_like(builder, x, p));
    trv_value *sums = site->node->row->variant == GLOBAL
                          ? trv_reduce(builder, TRV_REDUCE_SUM, powers, spatial_axes(site, x), true)
                          : trv_reduce_window(builder, TRV_REDUCE_SUM, powers,
                                              pool_window(site, x, &(trv_ints){0}));
    return trv_pow(builder, sums, trv_scalar_like(builder, x, 1 / p));
}

static trv_value *translate_global_average_pool(trv_onnx_site *site) {
    return trv_mean(site->builder, site->inputs[0], spatial_axes(site, site->inputs[0]), true);
}

static trv_value *translate_global_max_pool(trv_onnx_site *site) {
    return trv_reduce(site->builder, TRV_REDUCE_MAX, site->inputs[0],
                      spatial_axes(site, site->inputs[0]), true);
}

// The indices are places in the result, of the shape that is given or else the least that fits.
static trv_value *translate_max_unpool(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    window self = read_window(site, trv_rank_of(x), NULL);
    trv_term_list sizes = trv_onnx_terms(site, site->inputs[2]);
    trv_ints dims = sizes.count > 0 ? trv_onnx_dims(site, &sizes) : trv_dims_of(x);
    for (int i = 0; sizes.count == 0 && i < self.count; i++) {
        trv_term whole = extent(site, &self, i, TERM(site, dims.values[2 + i]));
        dims.values[2 + i] =
            trv_term_dim(site, TERM_SUB(site, whole, TERM_ADD(site, self.low[i], self.high[i])));
    }

    trv_value *zeros = trv_full(builder, trv_type_of(trv_dtype_of(x), dims), 0);
    trv_value *flat = trv_reshape(builder, zeros, TRV_INTS(-1));
    return trv_reshape(builder, trv_put(builder, flat, site->inputs[1], x, 0, false), dims);
}

// Adds each element of a block to its place in the image. The columns are
// [batch, channels * block elements, blocks].
static trv_value *translate_col2im(trv_onnx_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    trv_term_list image = trv_onnx_terms(site, site->inputs[1]);
    trv_term_list block = trv_onnx_terms(site, site->inputs[2]);
    int count = image.count;
    if (!trv_onnx_expect_rank(site, x, 3, 3) ||
        !trv_onnx_expect(site, block.count == count && 2 * count <= TRV_MAX_RANK,
                         "expected an image and a block of up to %d axes each", TRV_MAX_RANK / 2)) {
        return NULL;
    }

    window self = read_window(site, count + 2, NULL);
    trv_value *places = trv_integer(builder, TRV_I64, 0);
    trv_value *is_inside = trv_integer(builder, TRV_BOOL, 1);
    trv_ints dims = TRV_INTS(x->type.dims[0], 0);
    trv_term area = TERM(site, 1);
    for (int i = 0; i < self.count; i++) {
        int64_t gap = self.dilations.values[i];
        trv_term padded = TERM_ADD(site, image.items[i], TERM_ADD(site, self.low[i], self.high[i]));
        trv_term room =
            TERM_SUB(site, padded, TERM_MUL(site, TERM_SUB(site, block.items[i], 1), gap));
        trv_term blocks = trv_term_divide_up(site, room, TERM(site, self.strides.values[i]));
        trv_value *taps =
            trv_onnx_places(builder, TRV_I64, trv_term_dim(site, block.items[i]), i, 2 * count);
        trv_value *steps =
            trv_onnx_places(builder, TRV_I64, trv_term_dim(site, blocks), count + i, 2 * count);
        trv_value *at = trv_add(builder, trv_onnx_times(builder, taps, (double)gap),
                                trv_onnx_times(builder, steps, (double)self.strides.values[i]));
        at = trv_sub(builder, at, trv_term_value(site, self.low[i]));

        trv_value *size = trv_term_value(site, image.items[i]);
        is_inside = trv_and(builder, is_inside, trv_less(builder, at, size));
        is_inside = trv_and(builder, is_inside,
                            trv_greater_equal(builder, at, trv_integer(builder, TRV_I64, 0)));
        places = trv_add(builder, trv_mul(builder, places, size), at);
        area = TERM_MUL(site, area, image.items[i]);
        trv_ints_push(&dims, trv_term_dim(site, image.items[i]));
    }

    places = trv_select(builder, is_inside, places, trv_integer(builder, TRV_I64, -1));
    int64_t all = trv_onnx_span(site, places, 0, 2 * count);
    dims.values[1] =
        trv_term_dim(site, TERM_DIV(site, x->type.dims[1], trv_onnx_span(site, places, 0, count)));
    trv_value *columns = trv_reshape(builder, x, TRV_INTS(dims.values[0], dims.values[1], all));
    trv_type flat =
        TRV_TYPE(x->type.dtype, dims.values[0], dims.values[1], trv_term_dim(site, area));
    trv_value *sums = trv_put(builder, trv_full(builder, flat, 0),
                              trv_reshape(builder, places, TRV_INTS(all)), columns, 2, true);
    return trv_reshape(builder, sums, dims);
}

#define POOL "auto_pad ceil_mode dilations kernel_shape pads strides"
#define CONVOLUTION "auto_pad dilations group kernel_shape pads strides"
#define WIDENS TRV_ONNX_WIDENS

// clang-format off
const trv_onnx_op trv_onnx_windows[] = {
    {"AveragePool",       1,  1, 1, POOL " count_include_pad", translate_average_pool, WIDENS},
    {"Col2Im",            18, 3, 3, "dilations pads strides", translate_col2im, WIDENS},
    {"Conv",              1,  2, 3, CONVOLUTION, translate_conv, WIDENS | TRV_ONNX_TAKES_WEIGHTS},
    {"ConvTranspose",     1,  2, 3, CONVOLUTION " output_padding output_shape",
     translate_conv_transpose, WIDENS},
    {"GlobalAveragePool", 1,  1, 1, "", translate_global_average_pool},
    {"GlobalLpPool",      2,  1, 1, "p", translate_lp_pool, WIDENS, GLOBAL},
    {"GlobalMaxPool",     1,  1, 1, "", translate_global_max_pool},
    {"LpPool",            2,  1, 1, POOL " p", translate_lp_pool, WIDENS, SLIDING},
    {"MaxPool",           1,  1, 1, POOL " storage_order", translate_max_pool},
    {"MaxUnpool",         9,  2, 3, "kernel_shape pads strides", translate_max_unpool},
    {NULL},
};
// clang-format on
