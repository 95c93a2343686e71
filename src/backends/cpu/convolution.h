// What the files that lower convolution share.
//
// convolution.c brings a node into one form, and chooses among the ways to run it:
//
//   convolution_plain.c      any dtype and any window, an element at a time
//   convolution_product.c    f32 on matmul's kernels, gathering a few windows at a time
//   convolution_depthwise.c  f32 with one input feature in each group
#ifndef TRV_BACKENDS_CPU_CONVOLUTION_H
#define TRV_BACKENDS_CPU_CONVOLUTION_H

#include "backends/cpu/planner.h"

// The first two axes of each view below. The spatial ones follow, and there are at least two.
enum {
    TRV_OUTER_AXIS,
    TRV_FEATURE_AXIS,
    TRV_SPATIAL_AXIS,
};

// Along one axis, tap t of window w is at (start + w * stride + t * tap_step) / dilation, if that
// is a whole number within the input.
typedef struct trv_window_axis {
    int64_t start;
    int64_t stride;
    int64_t tap_step;
    int64_t dilation;
} trv_window_axis;

typedef struct trv_convolution_form {
    trv_view input;  // [batch, feature, ...]
    trv_view kernel; // [output feature, input feature of a group, ...]
    trv_view out;    // [batch, feature, ...]
    trv_window_axis axes[TRV_MAX_RANK];
    size_t group_count;
    bool groups_batch;
} trv_convolution_form;

static inline ptrdiff_t trv_input_group_stride(const trv_convolution_form *form) {
    return form->groups_batch
               ? form->out.type.dims[TRV_OUTER_AXIS] * form->input.strides[TRV_OUTER_AXIS]
               : form->kernel.type.dims[TRV_FEATURE_AXIS] * form->input.strides[TRV_FEATURE_AXIS];
}

// Whether the node's filters, if constant, should be packed when the module is compiled. Its
// dimensions may be symbols.
bool trv_convolution_packs_filters(const trv_node *node);

// The views are f64 or i64.
TRV_MUST_USE trv_status trv_plan_plain_convolution(trv_planner *planner,
                                                   const trv_convolution_form *form);

// The faster ways take a form with no dilation and nothing empty. Their result is dense, with the
// features last or else second.
typedef struct trv_fast_convolution {
    trv_convolution_form form;
    bool features_last;
    trv_result result;
} trv_fast_convolution;

TRV_MUST_USE trv_status trv_plan_convolution_product(trv_planner *planner,
                                                     trv_fast_convolution *convolution);
TRV_MUST_USE trv_status trv_plan_depthwise(trv_planner *planner, trv_fast_convolution *convolution);

// A view with its second axis moved to the end.
trv_view trv_features_last(const trv_view *view);

// The input offset of window number `window`, which counts the spatial axes before `end_axis` and
// then, with what is left of it, the batch.
static inline ptrdiff_t trv_window_offset(const trv_convolution_form *form, size_t window,
                                          int end_axis) {
    ptrdiff_t offset = 0;
    for (int axis = end_axis - 1; axis >= TRV_SPATIAL_AXIS; axis--) {
        size_t size = form->out.type.dims[axis];
        offset += (ptrdiff_t)(window % size) * form->axes[axis].stride * form->input.strides[axis];
        window /= size;
    }
    return offset + (ptrdiff_t)window * form->input.strides[TRV_OUTER_AXIS];
}

// The input offsets of a window's elements, in the kernel's order from `first_axis` on.
TRV_MUST_USE trv_status trv_plan_tap_offsets(trv_planner *planner, const trv_convolution_form *form,
                                             int first_axis, const ptrdiff_t **out_offsets);

// Makes every window start at 0 or later and end within the input, which has no gaps along the axis
// that is to be last. Unless that holds already, it takes a padded copy.
TRV_MUST_USE trv_status trv_plan_padded_input(trv_planner *planner, trv_convolution_form *form,
                                              bool features_last);

// How many elements the windows cover along an axis.
static inline int64_t trv_window_reach(const trv_convolution_form *form, int axis) {
    return (form->out.type.dims[axis] - 1) * form->axes[axis].stride +
           (form->kernel.type.dims[axis] - 1) * form->axes[axis].tap_step + 1;
}

#endif
