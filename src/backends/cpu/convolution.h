// What the files that lower convolution share.
//
// convolution.c brings a node into one form, and chooses among the ways to run it:
//
//   convolution_plain.c      any dtype and any window, an element at a time
//   convolution_direct.c     f32 with the features last
//   convolution_winograd.c   the same for 3x3 kernels over many features
//   convolution_product.c    f32 with the features second, gathering a few windows at a time
//   convolution_depthwise.c  f32 with one input feature in each group, and pooling
#ifndef TRV_BACKENDS_CPU_CONVOLUTION_H
#define TRV_BACKENDS_CPU_CONVOLUTION_H

#include "backends/cpu/planner.h"
#include "base/arithmetic.h"
#include "ir/ops/convolution.h"
#include "kernels/convolution.h"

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

// Puts a view's axes in the form's order, with spatial axes of size 1 added until there are two.
trv_view trv_arrange(trv_view view, const trv_ints *order);

// A step that is never taken is set to 1, so that its products cannot overflow.
static inline trv_window_axis trv_window_axis_of(const trv_convolution_form *form, int axis,
                                                 int64_t padding, int64_t stride,
                                                 int64_t tap_step) {
    return (trv_window_axis){-padding, form->out.type.dims[axis] > 1 ? stride : 1,
                             form->kernel.type.dims[axis] > 1 ? tap_step : 1, 1};
}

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
// features last or else second. trv_plan_direct also takes a kernel with no taps, and a part of
// such a result: the address of the form's `out` counts from the result's start.
typedef struct trv_fast_convolution {
    trv_convolution_form form;
    bool features_last;
    trv_address filters; // For the ways that take them packed.
    trv_result result;
} trv_fast_convolution;

// Packs a kernel unless it is packed. Its view then counts weights within the packed rows.
TRV_MUST_USE trv_status trv_plan_filters(trv_planner *planner, trv_view *kernel,
                                         const trv_ints *kernel_axes, trv_address *out_filters);

static inline ptrdiff_t trv_first_weight(const trv_view *kernel) {
    return (ptrdiff_t)(kernel->address.offset / sizeof(float));
}

// These two take packed filters.
TRV_MUST_USE trv_status trv_plan_direct(trv_planner *planner, trv_fast_convolution *convolution);
TRV_MUST_USE trv_status trv_plan_winograd(trv_planner *planner, trv_fast_convolution *convolution);
bool trv_suits_winograd(const trv_convolution_form *form);

TRV_MUST_USE trv_status trv_plan_convolution_product(trv_planner *planner,
                                                     trv_fast_convolution *convolution);
TRV_MUST_USE trv_status trv_plan_stencils(trv_planner *planner, trv_fast_convolution *convolution,
                                          trv_stencil_kind kind);

// Whether a node that reduces windows can run as stencils, and its lowering if so.
bool trv_is_pooling(const trv_node *node);
trv_lowering trv_plan_pooling;

// The step with its estimates. They count the operations of the definition.
trv_step trv_with_costs(trv_step step, const trv_convolution_form *form);

// The size of nearly equal shares of at most about `most`, in whole units.
static inline size_t trv_even_share(size_t count, size_t most, size_t unit) {
    return trv_round_up(trv_divide_up(count, trv_divide_up(count, most)), unit);
}

// Where one of a form's axes goes when the features are last.
static inline int trv_place_of(int axis, int rank) {
    return axis == TRV_OUTER_AXIS ? axis : axis == TRV_FEATURE_AXIS ? rank - 1 : axis - 1;
}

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

// Lists the taps of a window that fall within the input, and gives their count. `window` has an
// index for each axis. The weights are counted as the kernel's view does.
size_t trv_list_taps(const trv_convolution_form *form, const int64_t *window, trv_tap *taps);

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
