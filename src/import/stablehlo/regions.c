// Ops whose regions combine or compare scalars.
#include "import/stablehlo/translation.h"
#include "ir/shape.h"

static bool has_inputs(trv_site *site, size_t count) {
    if (site->input_count != count) {
        trv_builder_fail(site->builder, "expected %zu operands for %zu results, found %zu", count,
                         site->output_count, site->input_count);
    }
    return !trv_builder_failed(site->builder);
}

// A region may work in wider types than the operands have. They are then the results'.
static trv_value **promote(trv_site *site, size_t first) {
    trv_value **operands = site->inputs + first;
    for (size_t i = 0; i < site->output_count; i++) {
        operands[i] = trv_convert(site->builder, operands[i], site->output_types[i].dtype);
    }
    return operands;
}

static trv_builder *region_at(trv_site *site, size_t index) {
    return trv_site_region(site, trv_site_body(site, index), NULL, 0);
}

static void translate_reduce(trv_site *site) {
    size_t count = site->output_count;
    if (has_inputs(site, 2 * count)) {
        promote(site, 0);
        promote(site, count);
        trv_builder *region = region_at(site, 0);
        trv_reduce_with(site->builder, region, site->inputs, site->inputs + count, count,
                        trv_site_ints(site, "dimensions"), site->outputs);
    }
}

static trv_window read_window(trv_site *site) {
    trv_window window = {
        .sizes = trv_site_ints(site, "window_dimensions"),
        .strides = trv_site_ints(site, "window_strides"),
        .input_dilation = trv_site_ints(site, "base_dilations"),
        .window_dilation = trv_site_ints(site, "window_dilations"),
    };
    trv_site_padding(site, "padding", &window.padding_low, &window.padding_high);
    return window;
}

static void reduce_window(trv_site *site, trv_body body, trv_window window) {
    size_t count = site->output_count;
    promote(site, 0);
    promote(site, count);
    trv_reduce_window_with(site->builder, trv_site_region(site, body, NULL, 0), site->inputs,
                           site->inputs + count, count, window, site->outputs);
}

static void translate_reduce_window(trv_site *site) {
    if (has_inputs(site, 2 * site->output_count)) {
        reduce_window(site, trv_site_body(site, 0), read_window(site));
    }
}

static void translate_dynamic_reduce_window(trv_site *site) {
    if (!has_inputs(site, 2 * site->output_count + 5)) {
        return;
    }
    trv_value **numbers = site->inputs + 2 * site->output_count;
    trv_window window;
    window.sizes = trv_dims_of_tensor(site->builder, numbers[0], 0, 1);
    window.strides = trv_dims_of_tensor(site->builder, numbers[1], 0, 1);
    window.input_dilation = trv_dims_of_tensor(site->builder, numbers[2], 0, 1);
    window.window_dilation = trv_dims_of_tensor(site->builder, numbers[3], 0, 1);
    window.padding_low = trv_dims_of_tensor(site->builder, numbers[4], 0, 2);
    window.padding_high = trv_dims_of_tensor(site->builder, numbers[4], 1, 2);
    reduce_window(site, trv_site_callee(site, "called_computations"), window);
}

static void translate_scatter(trv_site *site) {
    size_t count = site->output_count;
    trv_scatter_axes axes = {
        .update_window_dims = trv_site_ints(site, "update_window_dims"),
        .inserted_window_dims = trv_site_ints(site, "inserted_window_dims"),
        .input_batching_dims = trv_site_ints(site, "input_batching_dims"),
        .scatter_indices_batching_dims = trv_site_ints(site, "scatter_indices_batching_dims"),
        .scatter_dims_to_operand_dims = trv_site_ints(site, "scatter_dims_to_operand_dims"),
        .index_vector_dim = trv_site_integer(site, "index_vector_dim", 0),
    };
    if (has_inputs(site, 2 * count + 1)) {
        promote(site, 0);
        trv_value **updates = promote(site, count + 1);
        trv_scatter_with(site->builder, region_at(site, 0), site->inputs, site->inputs[count],
                         updates, count, axes, site->outputs);
    }
}

// Each element's number in row-major order.
static trv_value *number_elements(trv_builder *builder, const trv_type *type) {
    bool is_small = trv_type_is_static(type) && trv_type_elements(type) <= INT32_MAX;
    trv_value *count =
        trv_integer(builder, TRV_I64, is_small ? (int64_t)trv_type_elements(type) : 1);
    for (int axis = 0; !is_small && axis < type->rank; axis++) {
        count = trv_mul(builder, count, trv_dim_to_value(builder, type->dims[axis]));
    }
    trv_type flat = TRV_TYPE(is_small ? TRV_I32 : TRV_I64, trv_value_to_dim(builder, count));
    return trv_reshape(builder, trv_iota(builder, flat, 0), trv_type_dims(type));
}

// Keeps the running element and its number if `select` says so. Padding has the number -1, and
// loses to everything.
static trv_builder *build_selector(trv_site *site, trv_dtype dtype, trv_dtype index_dtype) {
    trv_builder *region = trv_region(site->builder);
    trv_value *values[2];
    trv_value *places[2];
    for (size_t i = 0; i < 2; i++) {
        values[i] = trv_input(region, NULL, TRV_SCALAR(dtype));
        places[i] = trv_input(region, NULL, TRV_SCALAR(index_dtype));
    }
    trv_value *keeps = NULL;
    trv_site_inline(site, trv_site_body(site, 0), region, values, 2, &keeps, 1);

    trv_value *zero = trv_integer(region, index_dtype, 0);
    keeps = trv_and(region, keeps, trv_greater_equal(region, places[0], zero));
    keeps = trv_or(region, keeps, trv_less(region, places[1], zero));
    trv_output(region, NULL, trv_select(region, keeps, values[0], values[1]));
    trv_output(region, NULL, trv_select(region, keeps, places[0], places[1]));
    return region;
}

// Finds the number of each window's selected element, and scatters the source there.
static void translate_select_and_scatter(trv_site *site) {
    trv_builder *builder = site->builder;
    trv_value *x = site->inputs[0];
    trv_value *inputs[] = {x, number_elements(builder, &x->type)};
    trv_dtype index_dtype = trv_value_type(inputs[1])->dtype;
    trv_value *initial[] = {trv_scalar_like(builder, x, 0), trv_integer(builder, index_dtype, -1)};
    trv_value *selected[2];
    trv_builder *selector = build_selector(site, x->type.dtype, index_dtype);
    trv_reduce_window_with(builder, selector, inputs, initial, 2, read_window(site), selected);

    trv_value *source = *promote(site, 1);
    trv_value *flat = trv_broadcast_to(builder, *promote(site, 2), trv_type_dims(&x->type));
    flat = trv_reshape(builder, flat, TRV_INTS(-1));
    trv_scatter_axes axes = {.inserted_window_dims = TRV_INTS(0),
                             .scatter_dims_to_operand_dims = TRV_INTS(0),
                             .index_vector_dim = x->type.rank};
    trv_scatter_with(builder, region_at(site, 1), &flat, selected[1], &source, 1, axes, &flat);
    site->outputs[0] = trv_reshape(builder, flat, trv_type_dims(&x->type));
}

// A reduction over windows of one element, in which one more operand carries the result.
static void translate_map(trv_site *site) {
    trv_builder *builder = site->builder;
    size_t count = site->input_count + 1;
    trv_value **lists = trv_builder_allocate(builder, count, 3 * sizeof *lists);
    if (!lists) {
        return;
    }
    trv_value **inputs = lists;
    trv_value **initial = lists + count;
    trv_value **scalars = lists + 2 * count;
    const trv_type *type = &site->inputs[0]->type;
    memcpy(inputs, site->inputs, site->input_count * sizeof *inputs);
    inputs[count - 1] = trv_full(builder, trv_type_with_dtype(type, site->output_types->dtype), 0);

    trv_builder *region = trv_region(builder);
    for (size_t i = 0; i < 2 * count; i++) {
        trv_dtype dtype = trv_value_type(inputs[i % count])->dtype;
        initial[i % count] = trv_scalar(builder, dtype, 0);
        scalars[i % count] = trv_input(region, NULL, TRV_SCALAR(dtype));
    }
    trv_site_inline(site, trv_site_body(site, 0), region, scalars, count - 1, &scalars[count - 1],
                    1);
    for (size_t i = 0; i < count; i++) {
        trv_output(region, NULL, scalars[i]);
    }

    trv_window single = {.sizes = trv_ints_repeat(1, type->rank)};
    trv_reduce_window_with(builder, region, inputs, initial, count, single, inputs);
    site->outputs[0] = inputs[count - 1];
}

static void translate_sort(trv_site *site) {
    int rank = site->inputs[0]->type.rank;
    int64_t axis = trv_site_integer(site, "dimension", -1);
    if (axis < -rank || axis >= rank) {
        trv_builder_fail(site->builder, "there is no axis %lld", (long long)axis);
    }
    if (has_inputs(site, site->output_count)) {
        trv_sort_with(site->builder, region_at(site, 0), site->inputs, site->input_count, (int)axis,
                      site->outputs);
    }
}

static void translate_top_k(trv_site *site) {
    int64_t k = site->input_count > 1 ? trv_dim_of_scalar(site->builder, site->inputs[1])
                                      : trv_site_integer(site, "k", -1);
    trv_top_k(site->builder, site->inputs[0], k, &site->outputs[0], &site->outputs[1]);
}

// The exact answer is as good as any. It may be asked for more than k.
static void translate_approximate_top_k(trv_site *site) {
    trv_builder *builder = site->builder;
    int axis = trv_site_axis(site, "reduction_dim", site->inputs[0]->type.rank);
    int64_t k = site->output_types->dims[axis];
    if (trv_dim_is_symbol(k)) {
        k = trv_dim_of_scalar(builder,
                              trv_element_at(builder, site->inputs[site->input_count - 1], axis));
    }

    trv_builder *region =
        trv_site_region(site, trv_site_callee(site, "called_computations"), NULL, 0);
    trv_sort_with(builder, region, site->inputs, 2, axis, site->outputs);
    site->outputs[0] = trv_slice_axis(builder, site->outputs[0], axis, 0, k);
    site->outputs[1] = trv_slice_axis(builder, site->outputs[1], axis, 0, k);
}

const trv_translation trv_region_translations[] = {
    {"stablehlo.map", TRV_AT_LEAST(1), 1, 1, translate_map},
    {"stablehlo.reduce", TRV_AT_LEAST(2), TRV_AT_LEAST(1), 1, translate_reduce},
    {"stablehlo.reduce_window", TRV_AT_LEAST(2), TRV_AT_LEAST(1), 1, translate_reduce_window},
    {"stablehlo.scatter", TRV_AT_LEAST(3), TRV_AT_LEAST(1), 1, translate_scatter},
    {"stablehlo.select_and_scatter", 3, 1, 2, translate_select_and_scatter},
    {"stablehlo.sort", TRV_AT_LEAST(1), TRV_AT_LEAST(1), 1, translate_sort},
    {"chlo.top_k", 1, 2, 0, translate_top_k},
    {"@mhlo.topk", 1, 2, 0, translate_top_k},
    {"@ApproxTopK", TRV_AT_LEAST(4), 2, 0, translate_approximate_top_k},
    {"@stablehlo.dynamic_approx_top_k", TRV_AT_LEAST(5), 2, 0, translate_approximate_top_k},
    {"@stablehlo.dynamic_reduce_window", TRV_AT_LEAST(7), TRV_AT_LEAST(1), 0,
     translate_dynamic_reduce_window},
    {"@stablehlo.dynamic_top_k", 2, 2, 0, translate_top_k},
    {NULL},
};
