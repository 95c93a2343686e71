// The lowering of convolution.
//
// A dilated input is never written out with its holes. Along such an axis the windows fall into
// phases, each of which meets elements with a fixed subset of its taps. A phase is a convolution of
// its own without dilation, and fills every so-many-th element of the result.
#include "backends/cpu/convolution.h"

#include "backends/cpu/lowering.h"
#include "kernels/packed.h"

enum {
    MOST_PHASES = 512,
    FEWEST_PACKED_FILTERS = 4, // In a group.

    // Padding that makes the input so many times larger, beyond a small size, is not written out.
    MOST_GROWTH = 16,
    SMALL_INPUT = 1 << 20,
};

trv_view trv_arrange(trv_view view, const trv_ints *order) {
    view = trv_view_transpose(&view, order);
    while (view.type.rank < TRV_SPATIAL_AXIS + 2) {
        int last = view.type.rank++;
        view.type.dims[last] = view.type.dims[TRV_SPATIAL_AXIS];
        view.strides[last] = view.strides[TRV_SPATIAL_AXIS];
        view.type.dims[TRV_SPATIAL_AXIS] = 1;
        view.strides[TRV_SPATIAL_AXIS] = 0;
    }
    return view;
}

trv_step trv_with_costs(trv_step step, const trv_convolution_form *form) {
    const trv_type *out = &form->out.type;
    size_t depth = trv_type_span(&form->kernel.type, TRV_FEATURE_AXIS, out->rank);
    step.bytes = sizeof(float) * (trv_type_elements(&form->input.type) + trv_type_elements(out) +
                                  trv_type_elements(&form->kernel.type));
    step.operations = 2 * (uint64_t)trv_type_elements(out) * depth;
    return step;
}

static trv_convolution_form make_form(const trv_node *node, trv_view input, trv_view kernel) {
    const trv_convolution_attributes *window = node->attributes;
    trv_convolution_form form = {
        .input = trv_arrange(input, &window->input_axes),
        .kernel = trv_arrange(kernel, &window->kernel_axes),
        .out = trv_arrange(trv_view_dense((trv_address){0}, &node->outputs[0].type),
                           &window->output_axes),
        .group_count = window->feature_groups * window->batch_groups,
        .groups_batch = window->batch_groups > 1,
    };

    int first = form.out.type.rank - window->strides.count;
    for (int axis = 0; axis < form.out.type.rank; axis++) {
        int i = axis - first;
        int64_t taps = form.kernel.type.dims[axis];
        form.axes[axis] = (trv_window_axis){0, 1, 1, 1};
        if (i < 0) {
            continue;
        }

        form.axes[axis] =
            trv_window_axis_of(&form, axis, window->padding_low.values[i],
                               window->strides.values[i], window->kernel_dilation.values[i]);
        form.axes[axis].dilation = window->input_dilation.values[i];
        if (window->reversal.values[i] && taps > 1) {
            trv_view_narrow(&form.kernel, axis, taps - 1, taps, -1);
        }
    }
    return form;
}

static trv_status widen(trv_planner *planner, const trv_value *value, trv_dtype wide,
                        trv_view *out_view) {
    trv_type type = trv_type_with_dtype(&value->type, wide);
    if (wide == value->type.dtype) {
        *out_view = trv_plan_view(planner, value);
        return TRV_OK;
    }

    trv_address from;
    trv_address to;
    TRV_TRY(trv_plan_dense(planner, value, &from));
    TRV_TRY(trv_plan_temporary(planner, trv_type_bytes(&type), &to));
    *out_view = trv_view_dense(to, &type);
    return trv_plan_convert(planner, to, wide, from, value->type.dtype, trv_type_elements(&type));
}

static trv_status lower_plain(trv_planner *planner, const trv_node *node) {
    const trv_type *type = &node->outputs[0].type;
    trv_dtype wide = trv_dtype_is(type->dtype, TRV_KIND_FLOAT) ? TRV_F64 : TRV_I64;
    trv_view input;
    trv_view kernel;
    TRV_TRY(widen(planner, node->inputs[0], wide, &input));
    TRV_TRY(widen(planner, node->inputs[1], wide, &kernel));

    trv_convolution_form form = make_form(node, input, kernel);
    trv_address out;
    form.out.type.dtype = wide;
    TRV_TRY(trv_plan_output(planner, &node->outputs[0], &out));
    if (trv_dtype_size(type->dtype) == trv_dtype_size(wide)) {
        form.out.address = out;
        return trv_plan_plain_convolution(planner, &form);
    }

    TRV_TRY(trv_plan_temporary(planner, trv_type_bytes(&form.out.type), &form.out.address));
    TRV_TRY(trv_plan_plain_convolution(planner, &form));
    return trv_plan_convert(planner, out, type->dtype, form.out.address, wide,
                            trv_type_elements(type));
}

static int64_t common_divisor(int64_t a, int64_t b) {
    while (b != 0) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static int64_t count_phases(const trv_convolution_form *form, int axis) {
    const trv_window_axis *along = &form->axes[axis];
    int64_t period = along->dilation / common_divisor(along->stride, along->dilation);
    return TRV_MIN(period, form->out.type.dims[axis]);
}

// Narrows one axis to a phase, with those taps that meet elements.
static void take_phase(trv_convolution_form *form, int axis, int64_t phase) {
    trv_window_axis whole = form->axes[axis];
    int64_t period = whole.dilation / common_divisor(whole.stride, whole.dilation);
    int64_t tap_period = whole.dilation / common_divisor(whole.tap_step, whole.dilation);
    int64_t windows = (int64_t)trv_divide_up(form->out.type.dims[axis] - phase, period);
    trv_view_narrow(&form->out, axis, phase, windows, windows > 1 ? period : 1);

    int64_t place = whole.start + phase * whole.stride;
    for (int64_t tap = 0; tap < form->kernel.type.dims[axis]; tap++, place += whole.tap_step) {
        if (place % whole.dilation == 0) {
            int64_t taps = (int64_t)trv_divide_up(form->kernel.type.dims[axis] - tap, tap_period);
            trv_view_narrow(&form->kernel, axis, tap, taps, taps > 1 ? tap_period : 1);
            form->axes[axis] = (trv_window_axis){
                .start = place / whole.dilation,
                .stride = windows > 1 ? whole.stride / (whole.dilation / period) : 1,
                .tap_step = taps > 1 ? whole.tap_step / (whole.dilation / tap_period) : 1,
                .dilation = 1,
            };
            return;
        }
    }
    form->kernel.type.dims[axis] = 0;
}

static bool suits_fast_kernels(const trv_convolution_form *form) {
    double phases = 1;
    double padded = (double)trv_type_span(&form->input.type, 0, TRV_SPATIAL_AXIS);
    for (int axis = TRV_SPATIAL_AXIS; axis < form->out.type.rank; axis++) {
        phases *= (double)count_phases(form, axis);
        padded *= (double)trv_divide_up(trv_window_reach(form, axis), form->axes[axis].dilation);
    }

    size_t elements = trv_type_elements(&form->input.type);
    size_t larger = TRV_MAX(elements, trv_type_elements(&form->out.type));
    return form->input.type.dtype == TRV_F32 && elements > 0 &&
           trv_type_elements(&form->kernel.type) > 0 && phases <= MOST_PHASES &&
           padded <= (double)larger * MOST_GROWTH + SMALL_INPUT;
}

static bool is_depthwise(const trv_convolution_form *form) {
    size_t filters = form->out.type.dims[TRV_FEATURE_AXIS] / form->group_count;
    return form->kernel.type.dims[TRV_FEATURE_AXIS] == 1 && filters <= 2;
}

static double lanes_used(size_t count) {
    return (double)count / (double)trv_round_up(count, TRV_GROUP_ROWS);
}

// The result's own layout, unless the other fills the lanes well enough to pay for rearranging.
static bool wants_features_last(const trv_convolution_form *form) {
    const trv_type *out = &form->out.type;
    size_t filters = out->dims[TRV_FEATURE_AXIS] / form->group_count;
    size_t windows = trv_type_span(out, TRV_SPATIAL_AXIS, out->rank);
    bool is_last = out->dims[TRV_FEATURE_AXIS] > 1 && form->out.strides[TRV_FEATURE_AXIS] == 1;

    if (form->kernel.type.storage == TRV_PACKED) {
        return true;
    }
    if (is_depthwise(form)) {
        return is_last && filters == 1 && !form->groups_batch;
    }
    return (is_last && filters >= FEWEST_PACKED_FILTERS) ||
           lanes_used(filters) * (is_last ? 2.5 : 0.4) > lanes_used(windows);
}

bool trv_convolution_packs_filters(const trv_node *node) {
    const trv_convolution_attributes *window = node->attributes;
    const trv_type *out = &node->outputs[0].type;
    double phases = 1;
    for (int i = 0; i < window->input_dilation.count; i++) {
        phases *= (double)window->input_dilation.values[i];
    }
    return out->dtype == TRV_F32 && window->batch_groups == 1 && phases <= MOST_PHASES &&
           trv_input_type(node, 1)->storage == TRV_DENSE &&
           window->output_axes.values[TRV_FEATURE_AXIS] == out->rank - 1 &&
           out->dims[out->rank - 1] / window->feature_groups >= FEWEST_PACKED_FILTERS;
}

static trv_view result_in_order(const trv_fast_convolution *convolution) {
    const trv_view *out = &convolution->form.out;
    return convolution->features_last ? trv_features_last(out) : *out;
}

static bool takes_packed_filters(const trv_fast_convolution *convolution) {
    return convolution->features_last && !is_depthwise(&convolution->form);
}

static trv_status plan_fast(trv_planner *planner, trv_fast_convolution *convolution) {
    if (is_depthwise(&convolution->form)) {
        return trv_plan_stencils(planner, convolution,
                                 convolution->features_last ? TRV_STENCIL_COLUMN_WEIGHTS
                                                            : TRV_STENCIL_TAP_WEIGHTS);
    }
    if (!convolution->features_last) {
        return trv_plan_convolution_product(planner, convolution);
    }

    trv_view out = result_in_order(convolution);
    return trv_view_is_dense(&out) && trv_suits_winograd(&convolution->form)
               ? trv_plan_winograd(planner, convolution)
               : trv_plan_direct(planner, convolution);
}

static void run_clear(const void *arguments, const trv_frame *frame, size_t task, void *scratch) {
    (void)task;
    (void)scratch;
    *(float *)trv_frame_at(frame, *(const trv_address *)arguments) = 0;
}

static trv_status plan_zeros(trv_planner *planner, const trv_view *out) {
    trv_view zeros = {.type = out->type};
    TRV_TRY(trv_plan_temporary(planner, sizeof(float), &zeros.address));
    TRV_TRY(trv_plan_step(planner, (trv_step){"convolution_clear", run_clear, 1}, &zeros.address,
                          sizeof zeros.address));
    return trv_plan_copy(planner, out, &zeros);
}

// Computes a part by itself, and copies it to its places in the result.
static trv_status plan_apart(trv_planner *planner, trv_fast_convolution *part) {
    if (trv_type_elements(&part->form.kernel.type) == 0) {
        return plan_zeros(planner, &part->form.out);
    }

    trv_view out = result_in_order(part);
    trv_view computed = trv_view_dense((trv_address){0}, &out.type);
    part->form.out.address = computed.address;
    for (int axis = 0; axis < out.type.rank; axis++) {
        int place = part->features_last ? trv_place_of(axis, out.type.rank) : axis;
        part->form.out.strides[axis] = computed.strides[place];
    }

    TRV_TRY(trv_plan_temporary(planner, trv_type_bytes(&out.type), &part->result.address));
    TRV_TRY(plan_fast(planner, part));
    computed.address = part->result.address;
    return trv_plan_copy(planner, &out, &computed);
}

static trv_fast_convolution phase_of(trv_fast_convolution whole, size_t number) {
    for (int axis = TRV_SPATIAL_AXIS; axis < whole.form.out.type.rank; axis++) {
        size_t phases = count_phases(&whole.form, axis);
        take_phase(&whole.form, axis, (int64_t)(number % phases));
        number /= phases;
    }
    return whole;
}

static trv_view view_kernel(trv_planner *planner, const trv_node *node) {
    trv_view kernel = trv_plan_view(planner, node->inputs[1]);
    kernel.type = trv_convolution_kernel_type(node);
    return kernel;
}

trv_status trv_lower_convolution(trv_planner *planner, const trv_node *node) {
    trv_view input = trv_plan_view(planner, node->inputs[0]);
    trv_view kernel = view_kernel(planner, node);
    trv_fast_convolution whole = {make_form(node, input, kernel)};
    bool is_packed = whole.form.kernel.type.storage == TRV_PACKED;
    if (!is_packed && !suits_fast_kernels(&whole.form)) {
        return lower_plain(planner, node);
    }

    size_t phases = 1;
    bool is_dilated = false;
    for (int axis = TRV_SPATIAL_AXIS; axis < whole.form.out.type.rank; axis++) {
        phases *= count_phases(&whole.form, axis);
        is_dilated |= whole.form.axes[axis].dilation > 1;
    }

    whole.features_last = wants_features_last(&whole.form);
    if (takes_packed_filters(&whole)) {
        const trv_convolution_attributes *window = node->attributes;
        TRV_TRY(trv_plan_filters(planner, &kernel, &window->kernel_axes, &whole.filters));
        whole.form = make_form(node, input, kernel);
    }

    trv_view out = result_in_order(&whole);
    bool is_in_place = trv_view_is_dense(&out) && (!is_dilated || takes_packed_filters(&whole));
    TRV_TRY(is_in_place ? trv_plan_result(planner, node, &whole.result)
                        : trv_plan_output(planner, &node->outputs[0], &whole.form.out.address));

    for (size_t phase = 0; phase < phases; phase++) {
        trv_fast_convolution part = phase_of(whole, phase);
        TRV_TRY(is_in_place ? plan_fast(planner, &part) : plan_apart(planner, &part));
    }
    return TRV_OK;
}
