// Prepares a convolution's input for the f32 kernels: pads it, and lists where a window's taps are.
#include <string.h>

#include "backends/cpu/convolution.h"
#include "base/arithmetic.h"
#include "base/runtime.h"

enum {
    TASK_ELEMENTS = 8192
};

// Element i of each axis of the dense result is element starts[axis] + i of `from`, or else 0.
typedef struct pad_step {
    trv_copy_kernel *copy;
    trv_view from;
    trv_address to;
    int64_t dims[TRV_MAX_RANK];
    int64_t starts[TRV_MAX_RANK];
    size_t row_count;
    size_t task_rows;
} pad_step;

trv_view trv_features_last(const trv_view *view) {
    trv_ints order = TRV_INTS(TRV_OUTER_AXIS);
    for (int axis = TRV_SPATIAL_AXIS; axis < view->type.rank; axis++) {
        trv_ints_push(&order, axis);
    }
    trv_ints_push(&order, TRV_FEATURE_AXIS);
    return trv_view_transpose(view, &order);
}

size_t trv_list_taps(const trv_convolution_form *form, const int64_t *window, trv_tap *taps) {
    size_t count = 1;
    taps[0] = (trv_tap){window[TRV_OUTER_AXIS] * form->input.strides[TRV_OUTER_AXIS],
                        trv_first_weight(&form->kernel)};

    for (int axis = form->out.type.rank - 1; axis >= TRV_SPATIAL_AXIS; axis--) {
        const trv_window_axis *along = &form->axes[axis];
        int64_t start = along->start + window[axis] * along->stride;
        int64_t end = form->kernel.type.dims[axis];
        int64_t first = 0;
        while (first < end && start + first * along->tap_step < 0) {
            first++;
        }
        while (end > first && start + (end - 1) * along->tap_step >= form->input.type.dims[axis]) {
            end--;
        }

        // From the back, so that the list so far is overwritten last.
        for (int64_t tap = end - 1; tap >= first; tap--) {
            ptrdiff_t offset = (start + tap * along->tap_step) * form->input.strides[axis];
            for (size_t i = 0; i < count; i++) {
                taps[(tap - first) * count + i] = (trv_tap){
                    taps[i].input + offset, taps[i].weight + tap * form->kernel.strides[axis]};
            }
        }
        count *= end - first;
    }
    return count;
}

// Copies what the source has of `count` rows, which lie in one plane of the last two axes.
static void copy_rows(const pad_step *step, const float *from, float *to, size_t row,
                      size_t count) {
    int last = step->from.type.rank - 1;
    int64_t lengths[2] = {(int64_t)count, step->dims[last]};
    ptrdiff_t offset = 0;

    for (int axis = last; axis >= 0; axis--) {
        int64_t index = step->starts[axis];
        if (axis < last) {
            index += (int64_t)(row % step->dims[axis]);
            row /= step->dims[axis];
        }

        int64_t length = axis >= last - 1 ? lengths[axis - last + 1] : 1;
        int64_t first = TRV_MAX(index, 0);
        int64_t end = TRV_MIN(index + length, step->from.type.dims[axis]);
        if (first >= end) {
            return;
        }

        offset += first * step->from.strides[axis];
        if (axis >= last - 1) {
            lengths[axis - last + 1] = end - first;
            to += (first - index) * (axis == last ? 1 : step->dims[last]);
        }
    }
    step->copy(to, step->dims[last], from + offset, step->from.strides[last - 1],
               step->from.strides[last], lengths[0], lengths[1]);
}

static void run_pad(const void *arguments, const trv_frame *frame, size_t task, void *scratch) {
    (void)scratch;
    const pad_step *step = arguments;
    size_t columns = step->dims[step->from.type.rank - 1];
    size_t plane_rows = step->dims[step->from.type.rank - 2];
    size_t row = task * step->task_rows;
    size_t end = TRV_MIN(row + step->task_rows, step->row_count);

    float *to = trv_frame_at(frame, step->to);
    memset(to + row * columns, 0, (end - row) * columns * sizeof(float));
    while (row < end) {
        size_t count = TRV_MIN(plane_rows - row % plane_rows, end - row);
        copy_rows(step, trv_frame_at(frame, step->from.address), to + row * columns, row, count);
        row += count;
    }
}

static bool is_usable(const trv_convolution_form *form, bool features_last) {
    const trv_view *input = &form->input;
    for (int axis = TRV_SPATIAL_AXIS; axis < input->type.rank; axis++) {
        int64_t start = form->axes[axis].start;
        if (start < 0 || start + trv_window_reach(form, axis) > input->type.dims[axis]) {
            return false;
        }
    }
    int inner = features_last ? TRV_FEATURE_AXIS : input->type.rank - 1;
    return input->strides[inner] == 1 || input->type.dims[inner] == 1;
}

static int place_of(int axis, int rank, bool features_last) {
    return features_last ? trv_place_of(axis, rank) : axis;
}

static trv_status plan_copy(trv_planner *planner, trv_convolution_form *form, bool features_last) {
    trv_view *input = &form->input;
    int rank = input->type.rank;
    pad_step step = {
        .copy = trv_find_copy_kernel(trv_planner_runtime(planner)->isa, sizeof(float)),
        .from = features_last ? trv_features_last(input) : *input,
    };

    trv_type type = step.from.type;
    for (int axis = TRV_SPATIAL_AXIS; axis < rank; axis++) {
        type.dims[place_of(axis, rank, features_last)] = trv_window_reach(form, axis);
        step.starts[place_of(axis, rank, features_last)] = form->axes[axis].start;
        form->axes[axis].start = 0;
    }
    TRV_TRY(trv_type_check(&type));
    TRV_TRY(trv_plan_temporary(planner, trv_type_bytes(&type), &step.to));
    memcpy(step.dims, type.dims, sizeof step.dims);
    step.row_count = trv_type_span(&type, 0, rank - 1);
    step.task_rows = trv_divide_up(TASK_ELEMENTS, type.dims[rank - 1]);

    trv_view padded = trv_view_dense(step.to, &type);
    trv_ints order = TRV_NO_INTS;
    for (int axis = 0; axis < rank; axis++) {
        trv_ints_push(&order, place_of(axis, rank, features_last));
    }
    *input = trv_view_transpose(&padded, &order);

    trv_step work = {"convolution_pad", run_pad, trv_divide_up(step.row_count, step.task_rows),
                     .bytes = 2 * trv_type_bytes(&type)};
    return trv_plan_step(planner, work, &step, sizeof step);
}

trv_status trv_plan_padded_input(trv_planner *planner, trv_convolution_form *form,
                                 bool features_last) {
    if (!is_usable(form, features_last)) {
        return plan_copy(planner, form, features_last);
    }

    for (int axis = TRV_SPATIAL_AXIS; axis < form->input.type.rank; axis++) {
        trv_view_narrow(&form->input, axis, form->axes[axis].start, trv_window_reach(form, axis),
                        1);
        form->axes[axis].start = 0;
    }
    return TRV_OK;
}
