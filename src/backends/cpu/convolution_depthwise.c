// Depthwise convolution and pooling. The result is a list of planes over its last two axes, made of
// stencils:
//
//   features last:    a line for each window along the last spatial axis, a column for each feature
//   features second:  the last two spatial axes, of one feature
//
// With the features last, all columns of a line meet the padding with the same taps, so those are
// left out and the input is read where it lies. The other layout takes a padded copy.
#include "backends/cpu/convolution.h"
#include "base/arithmetic.h"
#include "base/runtime.h"

enum {
    TASK_PRODUCTS = 1 << 16,
    FOLDED_COLUMNS = 64,
};

typedef struct depthwise_step {
    const trv_convolution_kernels *kernels;
    trv_fast_convolution convolution;
    trv_address weights;
    trv_stencil stencil; // Of a whole plane, without its operands.
    size_t line_count;   // Of all planes.
    size_t task_lines;
} depthwise_step;

// Takes the first of the stencil's lines, and those after it that have the same taps.
static void aim_features_last(const depthwise_step *step, size_t line, trv_tap *taps,
                              trv_stencil *stencil) {
    const trv_convolution_form *form = &step->convolution.form;
    int last = form->out.type.rank - 1;
    int64_t window[TRV_MAX_RANK] = {0};
    for (int axis = last; axis >= TRV_SPATIAL_AXIS; axis--) {
        window[axis] = (int64_t)(line % form->out.type.dims[axis]);
        line /= form->out.type.dims[axis];
    }
    window[TRV_OUTER_AXIS] = (int64_t)line;
    stencil->taps = taps;
    stencil->tap_count = trv_list_taps(form, window, taps);

    const trv_window_axis *along = &form->axes[last];
    int64_t start = along->start + window[last] * along->stride;
    int64_t end = start + (form->kernel.type.dims[last] - 1) * along->tap_step;
    int64_t room = form->input.type.dims[last] - 1 - end;
    size_t alike = start >= 0 && room >= 0 ? room / along->stride + 1 : 1;
    stencil->lines = TRV_MIN(stencil->lines, alike);
}

static void aim_features_second(const depthwise_step *step, size_t line, trv_stencil *stencil) {
    const trv_convolution_form *form = &step->convolution.form;
    int rank = form->out.type.rank;
    size_t lines = trv_type_span(&form->out.type, TRV_SPATIAL_AXIS, rank - 1);
    size_t features = form->out.type.dims[TRV_FEATURE_AXIS];
    size_t feature = line / lines % features;
    size_t batch = line / lines / features;
    ptrdiff_t group = (ptrdiff_t)(feature / (features / form->group_count));

    stencil->in += trv_window_offset(form, batch * lines + line % lines, rank - 1);
    stencil->in += group * trv_input_group_stride(form);
    stencil->weights += feature * stencil->tap_count;
}

// The kernel works on a few lines at once, so a single long one becomes several short ones.
static void apply(const depthwise_step *step, trv_stencil stencil) {
    if (stencil.lines == 1 && stencil.kind == TRV_STENCIL_TAP_WEIGHTS &&
        stencil.columns >= 2 * FOLDED_COLUMNS) {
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
        stencil.in = trv_frame_at(frame, step->convolution.form.input.address);
        stencil.weights = trv_frame_at(frame, step->weights);
        stencil.out = (float *)trv_frame_at(frame, result->address) + line * columns;
        stencil.lines = TRV_MIN(stencil.lines - line % stencil.lines, end - line);

        if (step->convolution.features_last) {
            aim_features_last(step, line, scratch, &stencil);
        } else {
            aim_features_second(step, line, &stencil);
        }
        apply(step, stencil);
        line += stencil.lines;
    }

    trv_result_finish(result, frame, first * columns, end - first, columns, columns, scratch);
}

static trv_stencil describe_plane(const trv_convolution_form *form, trv_stencil_kind kind) {
    bool features_last = kind != TRV_STENCIL_TAP_WEIGHTS;
    const trv_type *out = &form->out.type;
    int line_axis = features_last ? out->rank - 1 : out->rank - 2;
    int column_axis = features_last ? TRV_FEATURE_AXIS : out->rank - 1;

    // Windows that are further apart than the input is long are taken singly.
    int64_t stride = form->axes[line_axis].stride;
    bool is_unused = features_last && stride > form->input.type.dims[line_axis];
    return (trv_stencil){
        .out_pitch = out->dims[column_axis],
        .in_pitch = is_unused ? 0 : stride * form->input.strides[line_axis],
        .step = form->axes[column_axis].stride * form->input.strides[column_axis],
        .kind = kind,
        .tap_count = trv_type_span(&form->kernel.type, TRV_SPATIAL_AXIS, out->rank),
        .lines = out->dims[line_axis],
        .columns = out->dims[column_axis],
    };
}

// Makes the weights dense, with the features last or first, and the kernel's view count them.
static trv_status prepare_weights(trv_planner *planner, depthwise_step *step) {
    trv_convolution_form *form = &step->convolution.form;
    bool features_last = step->convolution.features_last;
    trv_ints order = trv_ints_range(features_last, form->kernel.type.rank);
    if (features_last) {
        trv_ints_push(&order, TRV_OUTER_AXIS);
    }
    trv_view ordered = trv_view_transpose(&form->kernel, &order);
    TRV_TRY(trv_plan_compact(planner, &ordered, &step->weights));

    trv_view dense = trv_view_dense((trv_address){0}, &ordered.type);
    form->kernel.address = dense.address;
    for (int i = 0; i < order.count; i++) {
        form->kernel.strides[order.values[i]] = dense.strides[i];
    }
    if (features_last) {
        return TRV_OK;
    }

    trv_tap *taps = NULL;
    TRV_TRY(TRV_NEW(&trv_planner_arena(planner)->allocator, taps, step->stencil.tap_count));
    trv_list_taps(form, (int64_t[TRV_MAX_RANK]){0}, taps);
    step->stencil.taps = taps;
    return TRV_OK;
}

trv_status trv_plan_stencils(trv_planner *planner, trv_fast_convolution *convolution,
                             trv_stencil_kind kind) {
    trv_convolution_form *form = &convolution->form;
    if (!convolution->features_last || form->input.strides[TRV_FEATURE_AXIS] != 1) {
        TRV_TRY(trv_plan_padded_input(planner, form, convolution->features_last));
    }

    depthwise_step step = {
        .kernels = trv_convolution_kernels_of(trv_planner_runtime(planner)->isa),
        .convolution = *convolution,
        .stencil = describe_plane(form, kind),
    };
    bool has_weights = kind == TRV_STENCIL_TAP_WEIGHTS || kind == TRV_STENCIL_COLUMN_WEIGHTS;
    if (has_weights) {
        TRV_TRY(prepare_weights(planner, &step));
    }

    // Whole planes if they are small, and otherwise a multiple of the kernel's four lines.
    size_t elements = trv_type_elements(&form->out.type);
    size_t taps = step.stencil.tap_count;
    size_t lines = TASK_PRODUCTS / step.stencil.columns / taps + 1;
    step.line_count = elements / step.stencil.columns;
    step.task_lines = trv_round_up(lines, 2 * lines > step.stencil.lines ? step.stencil.lines : 4);

    trv_step work = {
        .name = has_weights ? "convolution_depthwise" : "pooling",
        .run_task = run_depthwise,
        .task_count = trv_divide_up(step.line_count, step.task_lines),
        .scratch_size = TRV_MAX(convolution->result.scratch_size, taps * sizeof(trv_tap)),
    };
    return trv_plan_step(planner, trv_with_costs(work, form), &step, sizeof step);
}
