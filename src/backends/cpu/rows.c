// The lowerings of the ops that work on each row by itself: norms, softmax and rotary embeddings.
#include "backends/cpu/rows.h"

#include "backends/cpu/lowering.h"
#include "base/arithmetic.h"
#include "base/runtime.h"
#include "ir/ops/attention.h"
#include "ir/ops/attributes.h"
#include "kernels/rows.h"

enum {
    TASK_ELEMENTS = 16384
};

// The operand is [groups, rows, columns], so that the heads of a token may lie apart from the next
// token's, as in a slice of a wider matrix.
typedef struct row_step {
    trv_row_kernel *kernel;
    trv_view in;
    trv_address out;
    size_t task_rows;
    float epsilon;

    // The node's other operands: a scale and a bias, or for each group `pairs` cosines and sines.
    trv_address parameters[2];
    size_t parameter_count;
    size_t pairs;
} row_step;

static trv_status plan_dense_view(trv_planner *planner, const trv_value *value,
                                  trv_view *out_view) {
    trv_address address;
    TRV_TRY(trv_plan_dense(planner, value, &address));
    *out_view = trv_view_dense(address, &value->type);
    return TRV_OK;
}

trv_status trv_plan_rows(trv_planner *planner, const trv_value *value, trv_view *out_view) {
    int last = value->type.rank - 1;
    *out_view = trv_plan_view(planner, value);
    if (out_view->strides[last] == 1 || value->type.dims[last] == 1) {
        return TRV_OK;
    }
    return plan_dense_view(planner, value, out_view);
}

static void run_rows(const void *arguments, const trv_frame *frame, size_t task, void *scratch) {
    (void)scratch;
    const row_step *step = arguments;
    size_t group_rows = step->in.type.dims[1];
    size_t columns = step->in.type.dims[2];
    size_t row = task * step->task_rows;
    size_t end = TRV_MIN(row + step->task_rows, step->in.type.dims[0] * group_rows);

    const float *parameters[2] = {NULL, NULL};
    for (size_t i = 0; i < step->parameter_count; i++) {
        parameters[i] = trv_frame_at(frame, step->parameters[i]);
    }

    while (row < end) {
        ptrdiff_t group = (ptrdiff_t)(row / group_rows);
        ptrdiff_t first = (ptrdiff_t)(row % group_rows);
        const float *in = trv_frame_at(frame, step->in.address);
        trv_rows rows = {
            .out = (float *)trv_frame_at(frame, step->out) + row * columns,
            .in = in + group * step->in.strides[0] + first * step->in.strides[1],
            .in_pitch = step->in.strides[1],
            .count = TRV_MIN(group_rows - first, end - row),
            .columns = columns,
            .scale = parameters[0],
            .bias = parameters[1],
            .epsilon = step->epsilon,
            .cos = step->pairs ? parameters[0] + group * step->pairs : NULL,
            .sin = step->pairs ? parameters[1] + group * step->pairs : NULL,
            .pairs = step->pairs,
        };
        step->kernel(&rows);
        row += rows.count;
    }
}

static trv_status add_step(trv_planner *planner, const trv_node *node, row_step *step) {
    step->parameter_count = node->input_count - 1;
    for (size_t i = 0; i < step->parameter_count; i++) {
        TRV_TRY(trv_plan_dense(planner, node->inputs[i + 1], &step->parameters[i]));
    }
    TRV_TRY(trv_plan_output(planner, &node->outputs[0], &step->out));

    size_t elements = trv_type_elements(&step->in.type);
    step->task_rows = trv_divide_up(TASK_ELEMENTS, step->in.type.dims[2]);
    trv_step work = {
        .name = trv_ops[node->op].name,
        .run_task = run_rows,
        .task_count = trv_divide_up(trv_type_span(&step->in.type, 0, 2), step->task_rows),
        .bytes = 2 * sizeof(float) * elements,
        .operations = 4 * elements,
    };
    return trv_plan_step(planner, work, step, sizeof *step);
}

// The first way to cut the leading axes in two, such that each part has one stride.
static bool group_rows(const trv_view *view, trv_view *out_grouped) {
    int last = view->type.rank - 1;
    for (int cut = 0; cut <= last; cut++) {
        trv_ints dims = TRV_INTS(trv_type_span(&view->type, 0, cut),
                                 trv_type_span(&view->type, cut, last), view->type.dims[last]);
        if (trv_view_reshape(view, &dims, out_grouped)) {
            return true;
        }
    }
    return false;
}

static trv_status lower_rows(trv_planner *planner, const trv_node *node, trv_row_kernel *kernel,
                             double epsilon) {
    row_step step = {.kernel = kernel, .epsilon = (float)epsilon};
    trv_view view;
    TRV_TRY(trv_plan_rows(planner, node->inputs[0], &view));
    if (!group_rows(&view, &step.in)) {
        TRV_TRY(plan_dense_view(planner, node->inputs[0], &view));
        group_rows(&view, &step.in);
    }
    return add_step(planner, node, &step);
}

static const trv_row_kernels *kernels_of(const trv_planner *planner) {
    return trv_row_kernels_of(trv_planner_runtime(planner)->isa);
}

trv_status trv_lower_rms_norm(trv_planner *planner, const trv_node *node) {
    const trv_norm_attributes *norm = node->attributes;
    return lower_rows(planner, node, kernels_of(planner)->rms_norm, norm->epsilon);
}

trv_status trv_lower_layer_norm(trv_planner *planner, const trv_node *node) {
    const trv_norm_attributes *norm = node->attributes;
    return lower_rows(planner, node, kernels_of(planner)->layer_norm, norm->epsilon);
}

trv_status trv_lower_softmax(trv_planner *planner, const trv_node *node) {
    return lower_rows(planner, node, kernels_of(planner)->softmax, 0);
}

trv_status trv_lower_rope(trv_planner *planner, const trv_node *node) {
    const trv_rope_attributes *rope = node->attributes;
    const trv_row_kernels *kernels = kernels_of(planner);
    row_step step = {
        .kernel = rope->interleaved ? kernels->rotate_interleaved : kernels->rotate_halves,
        .pairs = trv_input_type(node, 1)->dims[1],
    };
    TRV_TRY(trv_plan_rows(planner, node->inputs[0], &step.in));
    return add_step(planner, node, &step);
}
