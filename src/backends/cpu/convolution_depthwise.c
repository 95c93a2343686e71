// Depthwise convolution. The result is a list of planes over its last two axes, each a stencil:
//
//   features last:    a line for each window along the last spatial axis, a column for each feature
//   features second:  the last two spatial axes, of one feature
#include "backends/cpu/convolution.h"
#include "base/arithmetic.h"
#include "base/runtime.h"
#include "kernels/convolution.h"

enum {
    TASK_PRODUCTS = 1 << 16,
    FOLDED_COLUMNS = 64,
};

typedef struct depthwise_step {
    const trv_convolution_kernels *kernels;
    trv_padded_convolution convolution;
    trv_address weights;
    trv_stencil stencil; // Of a whole plane, without its pointers.
    size_t line_count;   // Of all planes.
    size_t task_lines;
} depthwise_step;

static void locate_plane(const depthwise_step *step, size_t plane, trv_stencil *stencil) {
    const trv_convolution_form *form = &step->convolution.form;
    int rank = form->out.type.rank;
    if (step->convolution.features_last) {
        stencil->in += trv_window_offset(form, plane, rank - 1);
        return;
    }

    size_t planes = trv_type_span(&form->out.type, TRV_SPATIAL_AXIS, rank - 2);
    size_t features = form->out.type.dims[TRV_FEATURE_AXIS];
    size_t feature = plane / planes % features;
    size_t batch = plane / planes / features;
    ptrdiff_t group = (ptrdiff_t)(feature / (features / form->group_count));
    stencil->in += trv_window_offset(form, batch * planes + plane % planes, rank - 2);
    stencil->in += group * trv_input_group_stride(form);
    stencil->weights += feature * stencil->taps;
}

// A single long line becomes several short ones, since the kernel works on a few at once.
static void apply(const depthwise_step *step, trv_stencil stencil) {
    if (stencil.lines == 1 && stencil.weight_pitch == 0 && stencil.columns >= 2 * FOLDED_COLUMNS) {
        trv_stencil folded = stencil;
        folded.lines = stencil.columns / FOLDED_COLUMNS - 1;
        folded.columns = FOLDED_COLUMNS;
        folded.out_pitch = FOLDED_COLUMNS;
        folded.in_pitch = FOLDED_COLUMNS * stencil.step;
        step->kernels->apply_stencil(&folded);

        stencil.in += (ptrdiff_t)folded.lines * folded.in_pitch;
        stencil.out += folded.lines * FOLDED_COLUMNS;
        stencil.columns -= folded.lines * FOLDED_COLUMNS;
    }
    step->kernels->apply_stencil(&stencil);
}

static void run_depthwise(const void *arguments, const trv_frame *frame, size_t task,
                          void *scratch) {
    const depthwise_step *step = arguments;
    const trv_result *result = &step->convolution.result;
    size_t columns = step->stencil.columns;
    size_t first = task * step->task_lines;
    size_t end = TRV_MIN(first + step->task_lines, step->line_count);

    for (size_t line = first; line < end;) {
        trv_stencil stencil = step->stencil;
        size_t skipped = line % stencil.lines;
        stencil.in = trv_frame_at(frame, step->convolution.form.input.address);
        stencil.weights = trv_frame_at(frame, step->weights);
        locate_plane(step, line / stencil.lines, &stencil);

        stencil.in += (ptrdiff_t)skipped * stencil.in_pitch;
        stencil.out = (float *)trv_frame_at(frame, result->address) + line * columns;
        stencil.lines = TRV_MIN(stencil.lines - skipped, end - line);
        apply(step, stencil);
        line += stencil.lines;
    }

    size_t count = (end - first) * columns;
    trv_result_finish(result, frame, first * columns, 1, count, count, scratch);
}

static trv_stencil describe_plane(const trv_convolution_form *form, bool features_last) {
    const trv_type *out = &form->out.type;
    int line_axis = features_last ? out->rank - 1 : out->rank - 2;
    int column_axis = features_last ? TRV_FEATURE_AXIS : out->rank - 1;
    return (trv_stencil){
        .out_pitch = out->dims[column_axis],
        .in_pitch = form->axes[line_axis].stride * form->input.strides[line_axis],
        .step = form->axes[column_axis].stride * form->input.strides[column_axis],
        .weight_pitch = features_last ? out->dims[column_axis] : 0,
        .taps = trv_type_span(&form->kernel.type, TRV_SPATIAL_AXIS, out->rank),
        .lines = out->dims[line_axis],
        .columns = out->dims[column_axis],
    };
}

trv_status trv_plan_depthwise(trv_planner *planner, const trv_padded_convolution *convolution) {
    const trv_convolution_form *form = &convolution->form;
    depthwise_step step = {
        .kernels = trv_convolution_kernels_of(trv_planner_runtime(planner)->isa),
        .convolution = *convolution,
        .stencil = describe_plane(form, convolution->features_last),
    };
    TRV_TRY(trv_plan_tap_offsets(planner, form, TRV_SPATIAL_AXIS, &step.stencil.offsets));

    trv_ints order = trv_ints_range(1, form->kernel.type.rank);
    trv_ints_push(&order, TRV_OUTER_AXIS);
    trv_view weights =
        convolution->features_last ? trv_view_transpose(&form->kernel, &order) : form->kernel;
    TRV_TRY(trv_plan_compact(planner, &weights, &step.weights));

    // Whole planes if they are small, and otherwise the kernel's four lines at a time.
    size_t elements = trv_type_elements(&form->out.type);
    size_t lines = TASK_PRODUCTS / step.stencil.columns / step.stencil.taps + 1;
    step.line_count = elements / step.stencil.columns;
    step.task_lines = trv_round_up(lines, lines > step.stencil.lines ? step.stencil.lines : 4);

    trv_step work = {
        .name = "convolution_depthwise",
        .run_task = run_depthwise,
        .task_count = trv_divide_up(step.line_count, step.task_lines),
        .scratch_size = convolution->result.scratch_size,
        .bytes = trv_type_bytes(&form->input.type) + trv_type_bytes(&form->out.type),
        .operations = 2 * (uint64_t)elements * step.stencil.taps,
    };
    return trv_plan_step(planner, work, &step, sizeof step);
}
