// Max and sum pooling of f32 with the features last: a depthwise convolution without weights.
#include "backends/cpu/convolution.h"
#include "ir/ops/regions.h"

enum {
    FEWEST_FEATURES = 4,
    MOST_TAPS = 4096,
};

static bool leaves_axis(const trv_window *window, int axis) {
    return window->sizes.values[axis] == 1 && window->strides.values[axis] == 1 &&
           window->padding_low.values[axis] == 0 && window->padding_high.values[axis] == 0;
}

bool trv_is_pooling(const trv_node *node) {
    const trv_window_attributes *attributes = node->attributes;
    const trv_window *window = &attributes->window;
    const trv_type *type = trv_input_type(node, 0);
    int last = type->rank - 1;

    double taps = 1;
    bool is_dilated = false;
    for (int axis = 0; axis <= last; axis++) {
        taps *= (double)window->sizes.values[axis];
        is_dilated |= window->input_dilation.values[axis] != 1;
    }
    return node->op == TRV_OP_REDUCE_WINDOW && type->dtype == TRV_F32 && last >= 2 &&
           (attributes->combiner == TRV_OP_MAX || attributes->combiner == TRV_OP_ADD) &&
           trv_is_identity(attributes->combiner, node->inputs[1]) && leaves_axis(window, 0) &&
           leaves_axis(window, last) && type->dims[last] >= FEWEST_FEATURES && taps <= MOST_TAPS &&
           !is_dilated && trv_type_elements(type) > 0;
}

trv_status trv_plan_pooling(trv_planner *planner, const trv_node *node) {
    const trv_window_attributes *attributes = node->attributes;
    const trv_window *window = &attributes->window;
    const trv_type *type = &node->outputs[0].type;
    trv_ints order = trv_features_last_axes(type->rank);

    trv_address input;
    TRV_TRY(trv_plan_dense(planner, node->inputs[0], &input));
    trv_fast_convolution pooling = {
        .form = {.input = trv_arrange(trv_view_dense(input, trv_input_type(node, 0)), &order),
                 .kernel =
                     trv_arrange((trv_view){.type = trv_type_of(TRV_F32, window->sizes)}, &order),
                 .out = trv_arrange(trv_view_dense((trv_address){0}, type), &order)},
        .features_last = true,
    };

    trv_convolution_form *form = &pooling.form;
    int added = form->out.type.rank - type->rank;
    for (int axis = 0; axis < form->out.type.rank; axis++) {
        int from = axis - added - 1;
        form->axes[axis] = (trv_window_axis){0, 1, 1, 1};
        if (axis >= TRV_SPATIAL_AXIS + added) {
            form->axes[axis] = trv_window_axis_of(form, axis, window->padding_low.values[from],
                                                  window->strides.values[from],
                                                  window->window_dilation.values[from]);
        }
    }

    TRV_TRY(trv_plan_output(planner, &node->outputs[0], &pooling.result.address));
    return trv_plan_stencils(planner, &pooling,
                             attributes->combiner == TRV_OP_MAX ? TRV_STENCIL_MAXIMUM
                                                                : TRV_STENCIL_SUM);
}
