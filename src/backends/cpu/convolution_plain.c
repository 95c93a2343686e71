// Convolution by its definition, in f64 or in wrapping 64-bit integers.
#include "backends/cpu/convolution.h"
#include "base/arithmetic.h"

enum {
    TASK_PRODUCTS = 1 << 15
};

typedef struct plain_step {
    trv_convolution_form form;
    size_t task_elements;
} plain_step;

typedef union wide_element {
    double number;
    uint64_t bits;
} wide_element;

// The offsets of a tap in the kernel and in the input. False if it falls on padding or in a hole.
static bool locate_tap(const trv_convolution_form *form, const int64_t *window, size_t tap,
                       ptrdiff_t *out_kernel, ptrdiff_t *out_input) {
    bool is_inside = true;
    for (int axis = form->kernel.type.rank - 1; axis >= TRV_SPATIAL_AXIS; axis--) {
        const trv_window_axis *along = &form->axes[axis];
        int64_t index = (int64_t)(tap % form->kernel.type.dims[axis]);
        int64_t place = along->start + window[axis] * along->stride + index * along->tap_step;
        tap /= form->kernel.type.dims[axis];

        is_inside &= place >= 0 && place % along->dilation == 0 &&
                     place / along->dilation < form->input.type.dims[axis];
        *out_kernel += index * form->kernel.strides[axis];
        *out_input += is_inside ? place / along->dilation * form->input.strides[axis] : 0;
    }
    return is_inside;
}

static wide_element sum_window(const trv_convolution_form *form, const trv_frame *frame,
                               const int64_t *window) {
    const wide_element *input = trv_frame_at(frame, form->input.address);
    const wide_element *kernel = trv_frame_at(frame, form->kernel.address);
    const trv_type *type = &form->kernel.type;
    int64_t group =
        window[TRV_FEATURE_AXIS] / (type->dims[TRV_OUTER_AXIS] / (int64_t)form->group_count);
    size_t taps =
        type->dims[TRV_FEATURE_AXIS] ? trv_type_span(type, TRV_SPATIAL_AXIS, type->rank) : 0;

    wide_element sum = {0};
    for (size_t tap = 0; tap < taps; tap++) {
        ptrdiff_t weight = window[TRV_FEATURE_AXIS] * form->kernel.strides[TRV_OUTER_AXIS];
        ptrdiff_t element = window[TRV_OUTER_AXIS] * form->input.strides[TRV_OUTER_AXIS] +
                            group * trv_input_group_stride(form);
        if (!locate_tap(form, window, tap, &weight, &element)) {
            continue;
        }

        for (int64_t feature = 0; feature < type->dims[TRV_FEATURE_AXIS]; feature++) {
            if (type->dtype == TRV_F64) {
                sum.number += input[element].number * kernel[weight].number;
            } else {
                sum.bits += input[element].bits * kernel[weight].bits;
            }
            element += form->input.strides[TRV_FEATURE_AXIS];
            weight += form->kernel.strides[TRV_FEATURE_AXIS];
        }
    }
    return sum;
}

static void run_plain(const void *arguments, const trv_frame *frame, size_t task, void *scratch) {
    (void)scratch;
    const plain_step *step = arguments;
    const trv_view *out = &step->form.out;
    size_t end = TRV_MIN((task + 1) * step->task_elements, trv_type_elements(&out->type));

    for (size_t number = task * step->task_elements; number < end; number++) {
        int64_t window[TRV_MAX_RANK] = {0};
        ptrdiff_t offset = 0;
        size_t rest = number;
        for (int axis = out->type.rank - 1; axis >= 0; axis--) {
            window[axis] = (int64_t)(rest % out->type.dims[axis]);
            offset += window[axis] * out->strides[axis];
            rest /= out->type.dims[axis];
        }
        ((wide_element *)trv_frame_at(frame, out->address))[offset] =
            sum_window(&step->form, frame, window);
    }
}

trv_status trv_plan_plain_convolution(trv_planner *planner, const trv_convolution_form *form) {
    size_t elements = trv_type_elements(&form->out.type);
    size_t depth = trv_type_span(&form->kernel.type, TRV_FEATURE_AXIS, form->kernel.type.rank);
    plain_step step = {*form, trv_divide_up(TASK_PRODUCTS, depth + 16)};

    trv_step work = {"convolution_plain", run_plain, trv_divide_up(elements, step.task_elements),
                     .bytes = trv_type_bytes(&form->input.type) + trv_type_bytes(&form->out.type),
                     .operations = 2 * (uint64_t)elements * depth};
    return trv_plan_step(planner, work, &step, sizeof step);
}
