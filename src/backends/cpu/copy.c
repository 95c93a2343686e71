// The step that copies between two views, and the ops that are made of such copies.
#include "backends/cpu/lowering.h"
#include "base/arithmetic.h"
#include "ir/ops/attributes.h"

enum {
    TASK_BYTES = 64 << 10,
    TRANSPOSED_ROWS = 16, // So many rows together use every byte of the lines that they read.
};

// A start that is known only during the run, and moves one side of the copy.
typedef struct dynamic_start {
    trv_address address;
    trv_dtype dtype;
    int64_t highest;
    ptrdiff_t stride; // In bytes.
} dynamic_start;

typedef struct copy_step {
    trv_walk walk;
    trv_address to;
    trv_address from;
    size_t task_size;

    const dynamic_start *starts;
    int start_count;
    bool starts_move_destination;
} copy_step;

static ptrdiff_t dynamic_offset(const copy_step *self, const trv_frame *frame) {
    ptrdiff_t offset = 0;
    for (int i = 0; i < self->start_count; i++) {
        const dynamic_start *start = &self->starts[i];
        int64_t index = trv_element_get_i64(start->dtype, trv_frame_at(frame, start->address), 0);
        if (index < 0) {
            index = start->dtype == TRV_U64 ? start->highest : 0;
        }
        offset += TRV_MIN(index, start->highest) * start->stride;
    }
    return offset;
}

static void run_copy(const void *arguments, const trv_frame *frame, size_t task, void *scratch) {
    (void)scratch;
    const copy_step *self = arguments;
    char *to = trv_frame_at(frame, self->to);
    const char *from = trv_frame_at(frame, self->from);
    if (self->starts_move_destination) {
        to += dynamic_offset(self, frame);
    } else {
        from += dynamic_offset(self, frame);
    }

    size_t start = task * self->task_size;
    trv_walk_copy(&self->walk, to, from, start, TRV_MIN(self->task_size, self->walk.count - start));
}

static trv_status add_copy(trv_planner *planner, const char *name, const trv_view *to,
                           const trv_view *from, copy_step self) {
    if (trv_type_elements(&from->type) == 0) {
        return TRV_OK;
    }

    self.walk = trv_walk_between(trv_planner_runtime(planner)->isa, to, from);
    self.to = to->address;
    self.from = from->address;
    self.task_size = TASK_BYTES / self.walk.element_size;

    int last = self.walk.rank - 1;
    if (self.walk.from_strides[last - 1] == 1) {
        self.task_size = trv_round_up(self.task_size, TRANSPOSED_ROWS * self.walk.dims[last]);
    }
    trv_step step = {name, run_copy, trv_divide_up(self.walk.count, self.task_size),
                     .bytes = 2 * trv_type_bytes(&from->type)};
    return trv_plan_step(planner, step, &self, sizeof self);
}

trv_status trv_plan_copy(trv_planner *planner, const trv_view *to, const trv_view *from) {
    TRV_REQUIRE(from->type.storage == TRV_DENSE, TRV_UNSUPPORTED, "%s cannot be copied",
                TRV_SHOW_TYPE(&from->type));
    if (trv_dtype_is(from->type.dtype, TRV_KIND_PLAIN)) {
        return add_copy(planner, "copy", to, from, (copy_step){0});
    }

    trv_type bytes = TRV_TYPE(TRV_U8, (int64_t)trv_type_bytes(&from->type));
    trv_view to_bytes = trv_view_dense(to->address, &bytes);
    trv_view from_bytes = trv_view_dense(from->address, &bytes);
    return add_copy(planner, "copy", &to_bytes, &from_bytes, (copy_step){0});
}

// Narrows `whole` to a window of that type at the origin, which the node's last operands will move.
static trv_status open_window(trv_planner *planner, const trv_node *node, const trv_type *window,
                              trv_view *whole, copy_step *step) {
    dynamic_start *starts = NULL;
    TRV_TRY(TRV_NEW(&trv_planner_arena(planner)->allocator, starts, window->rank));
    step->starts = starts;

    for (int axis = 0; axis < window->rank; axis++) {
        trv_view start =
            trv_plan_view(planner, node->inputs[node->input_count - window->rank + axis]);
        int64_t highest = whole->type.dims[axis] - window->dims[axis];
        ptrdiff_t stride = whole->strides[axis] * (ptrdiff_t)trv_dtype_size(window->dtype);
        if (highest > 0) {
            starts[step->start_count++] =
                (dynamic_start){start.address, start.type.dtype, highest, stride};
        }
    }
    whole->type = *window;
    return TRV_OK;
}

trv_status trv_lower_dynamic_slice(trv_planner *planner, const trv_node *node) {
    copy_step step = {0};
    trv_view from = trv_plan_view(planner, node->inputs[0]);
    trv_view to = trv_view_dense((trv_address){0}, &node->outputs[0].type);
    TRV_TRY(open_window(planner, node, &to.type, &from, &step));
    TRV_TRY(trv_plan_output(planner, node->outputs, &to.address));
    return add_copy(planner, "dynamic_slice", &to, &from, step);
}

trv_status trv_lower_dynamic_update_slice(trv_planner *planner, const trv_node *node) {
    copy_step step = {.starts_move_destination = true};
    trv_view to = trv_view_dense((trv_address){0}, &node->outputs[0].type);
    TRV_TRY(trv_plan_update(planner, node->inputs[0], node->outputs, &to.address));

    trv_view from = trv_plan_view(planner, node->inputs[1]);
    TRV_TRY(open_window(planner, node, &from.type, &to, &step));
    return add_copy(planner, "dynamic_update_slice", &to, &from, step);
}

trv_status trv_lower_concat(trv_planner *planner, const trv_node *node) {
    int axis = (int)((const trv_axis_attributes *)node->attributes)->axis;
    trv_view whole = trv_view_dense((trv_address){0}, &node->outputs[0].type);
    TRV_TRY(trv_plan_output(planner, node->outputs, &whole.address));

    int64_t start = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        trv_view from = trv_plan_view(planner, node->inputs[i]);
        trv_view to = whole;
        trv_view_narrow(&to, axis, start, from.type.dims[axis], 1);
        TRV_TRY(add_copy(planner, "concat", &to, &from, (copy_step){0}));
        start += from.type.dims[axis];
    }
    return TRV_OK;
}

// How many elements, `step` apart, a negative padding cuts off.
static int64_t cut_by(int64_t padding, int64_t step) {
    return padding < 0 ? (int64_t)trv_divide_up(-padding, step) : 0;
}

trv_status trv_plan_pad(trv_planner *planner, trv_view to, trv_view from, trv_address fill,
                        const trv_pad_attributes *attributes) {
    TRV_TRY(add_copy(planner, "fill", &to, &(trv_view){fill, to.type}, (copy_step){0}));

    for (int axis = 0; axis < from.type.rank; axis++) {
        int64_t step = attributes->interior.values[axis] + 1;
        int64_t first = cut_by(attributes->low.values[axis], step);
        int64_t count = from.type.dims[axis] - first - cut_by(attributes->high.values[axis], step);
        if (count <= 0) {
            return TRV_OK;
        }

        trv_view_narrow(&from, axis, first, count, 1);
        trv_view_narrow(&to, axis, attributes->low.values[axis] + first * step, count, step);
    }
    return add_copy(planner, "pad", &to, &from, (copy_step){0});
}

trv_status trv_lower_pad(trv_planner *planner, const trv_node *node) {
    trv_view to = trv_view_dense((trv_address){0}, &node->outputs[0].type);
    trv_view from = trv_plan_view(planner, node->inputs[0]);
    trv_address fill = trv_plan_view(planner, node->inputs[1]).address;
    TRV_TRY(trv_plan_output(planner, node->outputs, &to.address));
    return trv_plan_pad(planner, to, from, fill, node->attributes);
}

trv_status trv_plan_transposed_output(trv_planner *planner, const trv_value *value,
                                      trv_address transposed, const trv_ints *order) {
    trv_view to = trv_view_dense((trv_address){0}, &value->type);
    trv_view moved = trv_view_transpose(&to, order);
    trv_view dense = trv_view_dense(transposed, &moved.type);
    trv_view from = {transposed, value->type};
    for (int axis = 0; axis < order->count; axis++) {
        from.strides[order->values[axis]] = dense.strides[axis];
    }
    TRV_TRY(trv_plan_output(planner, value, &to.address));
    return trv_plan_copy(planner, &to, &from);
}
