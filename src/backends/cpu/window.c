// Reductions over windows, and by regions.
//
// Both are folds: a tile of results stays in cache while the window's elements pass by in order,
// one shifted view of the input for each. A window that makes a running total is a scan instead.
#include "backends/cpu/combiner.h"
#include "backends/cpu/convolution.h"
#include "backends/cpu/lowering.h"
#include "backends/cpu/odometer.h"
#include "backends/cpu/scan.h"
#include "base/arithmetic.h"
#include "ir/ops/regions.h"
#include "ir/shape.h"

enum {
    TASK_ELEMENTS = 1 << 15,

    // Up to this length a running total is folded like any window, with its initial value.
    LONGEST_FOLDED_SCAN = 32,

    // A long reduction with fewer results is cut into parts, to have lanes.
    FEWEST_LANES = 256,
    SHORTEST_PART = 32,
};

// One of the values that are reduced together.
typedef struct operand {
    trv_view input; // Each result's first element.
    ptrdiff_t window_strides[TRV_MAX_RANK];
    trv_address results;
    trv_walk walk;
} operand;

typedef struct fold_step {
    trv_combining combiner;
    operand *operands;
    size_t window_dims[TRV_MAX_RANK];
    int window_rank;
    size_t result_count;
    size_t task_size;
} fold_step;

// The scratch holds the combiner's, and then a tile for each operand.
static void fold_tile(const fold_step *self, const trv_frame *frame, size_t start, size_t count,
                      char *scratch) {
    const trv_combining *combiner = &self->combiner;
    char *results[TRV_LIMIT_REGION_OPERANDS];
    char *next[TRV_LIMIT_REGION_OPERANDS];
    trv_odometer place = trv_odometer_at(self->window_dims, self->window_rank, 0);

    do {
        for (size_t i = 0; i < combiner->count; i++) {
            const operand *value = &self->operands[i];
            char *tile =
                scratch + combiner->scratch_size + i * combiner->width * sizeof(trv_element);
            const char *from = trv_frame_at(frame, value->input.address);
            from += trv_odometer_offset(&place, value->window_strides) * combiner->sizes[i];
            next[i] = (char *)trv_walk_read(&value->walk, tile, from, start, count);
            results[i] = (char *)trv_frame_at(frame, value->results) + start * combiner->sizes[i];
        }
        trv_combining_run(combiner, scratch, results, results, next, count);
    } while (trv_odometer_next(&place));
}

static void run_fold(const void *arguments, const trv_frame *frame, size_t task, void *scratch) {
    const fold_step *self = arguments;
    size_t end = TRV_MIN((task + 1) * self->task_size, self->result_count);
    trv_combining_begin(&self->combiner, frame, scratch);
    for (size_t start = task * self->task_size; start < end; start += self->combiner.width) {
        fold_tile(self, frame, start, TRV_MIN(self->combiner.width, end - start), scratch);
    }
}

static trv_op combiner_of(const trv_node *node) {
    return node->region_count > 0 ? TRV_OP_COUNT
                                  : ((const trv_window_attributes *)node->attributes)->combiner;
}

// Folds windows of these dimensions into what the results already hold.
static trv_status add_fold(trv_planner *planner, const trv_node *node, const operand *operands,
                           const trv_ints *window) {
    fold_step self = {.window_rank = window->count,
                      .result_count = trv_type_elements(&operands->input.type)};
    size_t window_size = 1;
    for (int axis = 0; axis < window->count; axis++) {
        self.window_dims[axis] = (size_t)window->values[axis];
        window_size *= self.window_dims[axis];
    }
    if (window_size == 0) {
        return TRV_OK;
    }

    TRV_TRY(TRV_NEW_COPY(&trv_planner_arena(planner)->allocator, self.operands, operands,
                         node->output_count));
    for (size_t i = 0; i < node->output_count; i++) {
        self.operands[i].walk = trv_walk_of(trv_planner_runtime(planner)->isa, &operands[i].input);
    }
    TRV_TRY(trv_plan_combiner(planner, node, combiner_of(node), self.result_count, &self.combiner));
    self.task_size = trv_round_up(trv_divide_up(TASK_ELEMENTS, window_size), self.combiner.width);

    size_t tiles_size = node->output_count * self.combiner.width * sizeof(trv_element);
    trv_step step = {trv_ops[node->op].name,
                     run_fold,
                     trv_divide_up(self.result_count, self.task_size),
                     .scratch_size = self.combiner.scratch_size + tiles_size,
                     .bytes = trv_type_bytes(trv_input_type(node, 0)),
                     .operations = self.result_count * window_size};
    return trv_plan_step(planner, step, &self, sizeof self);
}

// Fills dense memory with the initial value of operand `index`.
static trv_status fill(trv_planner *planner, const trv_node *node, size_t index,
                       const trv_view *to) {
    trv_view initial = {trv_plan_view(planner, node->inputs[node->output_count + index]).address,
                        to->type};
    return trv_plan_copy(planner, to, &initial);
}

static trv_status start_output(trv_planner *planner, const trv_node *node, size_t index,
                               trv_address *out_address) {
    TRV_TRY(trv_plan_output(planner, &node->outputs[index], out_address));
    trv_view results = trv_view_dense(*out_address, &node->outputs[index].type);
    return fill(planner, node, index, &results);
}

static trv_status new_operands(trv_planner *planner, const trv_node *node, operand **out_operands) {
    return TRV_NEW(&trv_planner_arena(planner)->allocator, *out_operands, node->output_count);
}

// Folds each [results, length] input as [results, parts] windows, then those, and then what is
// left.
static trv_status reduce_in_parts(trv_planner *planner, const trv_node *node, operand *operands,
                                  int64_t results, int64_t length) {
    int64_t part = TRV_MAX(SHORTEST_PART, length / (4 * FEWEST_LANES));
    int64_t parts = length / part;
    operand *stage = NULL;
    TRV_TRY(new_operands(planner, node, &stage));

    for (size_t i = 0; i < node->output_count; i++) {
        trv_type type = TRV_TYPE(operands[i].input.type.dtype, results, parts);
        stage[i] = (operand){{.type = type, .strides = {length, part}}, {1}};
        TRV_TRY(trv_plan_compact(planner, &operands[i].input, &stage[i].input.address));
        TRV_TRY(trv_plan_temporary(planner, trv_type_bytes(&type), &stage[i].results));
        trv_view partial = trv_view_dense(stage[i].results, &type);
        TRV_TRY(fill(planner, node, i, &partial));
    }
    TRV_TRY(add_fold(planner, node, stage, &TRV_INTS(part)));

    for (size_t i = 0; i < node->output_count; i++) {
        trv_type type = TRV_TYPE(operands[i].input.type.dtype, results);
        operands[i] = (operand){{stage[i].results, type, {parts}}, {1}, operands[i].results};
    }
    TRV_TRY(add_fold(planner, node, operands, &TRV_INTS(parts)));

    for (size_t i = 0; i < node->output_count; i++) {
        operands[i].input.address = stage[i].input.address;
        operands[i].input.address.offset +=
            (size_t)(parts * part) * trv_dtype_size(stage[i].input.type.dtype);
        operands[i].input.strides[0] = length;
    }
    return add_fold(planner, node, operands, &TRV_INTS(length - parts * part));
}

trv_status trv_lower_reduce_with(trv_planner *planner, const trv_node *node) {
    const trv_type *type = trv_input_type(node, 0);
    trv_ints kept =
        trv_other_axes(type->rank, &((const trv_axes_attributes *)node->attributes)->axes, NULL);
    trv_ints ascending = trv_other_axes(type->rank, &kept, NULL);
    trv_ints order = trv_axes_last(type->rank, &ascending);
    trv_ints window = trv_dims_without(type, &kept);

    operand *operands = NULL;
    TRV_TRY(new_operands(planner, node, &operands));
    for (size_t i = 0; i < node->output_count; i++) {
        trv_view input = trv_plan_view(planner, node->inputs[i]);
        operands[i].input = trv_view_transpose(&input, &order);
        TRV_TRY(start_output(planner, node, i, &operands[i].results));
    }

    int64_t results = (int64_t)trv_type_elements(&node->outputs->type);
    int64_t length = (int64_t)trv_type_elements(type) / results;
    if (results < FEWEST_LANES && length >= SHORTEST_PART * SHORTEST_PART &&
        trv_region_can_lift(node->regions->function)) {
        return reduce_in_parts(planner, node, operands, results, length);
    }
    for (size_t i = 0; i < node->output_count; i++) {
        memcpy(operands[i].window_strides, operands[i].input.strides + kept.count,
               window.count * sizeof(ptrdiff_t));
        operands[i].input.type.rank = kept.count;
    }
    return add_fold(planner, node, operands, &window);
}

// The operand with the window's padding and dilation in place.
static trv_status pad_operand(trv_planner *planner, const trv_node *node, size_t index,
                              const trv_window *window, trv_view *out_view) {
    trv_view from = trv_plan_view(planner, node->inputs[index]);
    trv_pad_attributes padding = {window->padding_low, window->padding_high,
                                  window->input_dilation};
    trv_type type = from.type;
    bool is_padded = false;
    for (int axis = 0; axis < type.rank; axis++) {
        int64_t between = --padding.interior.values[axis];
        int64_t low = padding.low.values[axis];
        int64_t high = padding.high.values[axis];
        type.dims[axis] += low + high + TRV_MAX(type.dims[axis] - 1, 0) * between;
        is_padded |= low != 0 || high != 0 || between != 0;
    }
    *out_view = from;
    if (!is_padded) {
        return TRV_OK;
    }

    TRV_TRY(trv_type_check(&type));
    *out_view = trv_view_dense((trv_address){0}, &type);
    TRV_TRY(trv_plan_temporary(planner, trv_type_bytes(&type), &out_view->address));
    trv_address initial = trv_plan_view(planner, node->inputs[node->output_count + index]).address;
    return trv_plan_pad(planner, *out_view, from, initial, &padding);
}

// The axis along which the window makes a long running total, or -1.
static int scanned_axis(const trv_window *window, const trv_type *type) {
    int found = -1;
    for (int axis = 0; axis < type->rank; axis++) {
        int64_t size = window->sizes.values[axis];
        int64_t low = window->padding_low.values[axis];
        int64_t high = window->padding_high.values[axis];
        bool is_plain = window->strides.values[axis] == 1 &&
                        window->input_dilation.values[axis] == 1 &&
                        window->window_dilation.values[axis] == 1 && (low == 0 || high == 0) &&
                        low + high == size - 1;
        bool is_scanned = size == type->dims[axis] && size > LONGEST_FOLDED_SCAN && found < 0;
        if (!is_plain || (size > 1 && !is_scanned)) {
            return -1;
        }
        found = is_scanned ? axis : found;
    }
    return found;
}

trv_status trv_lower_reduce_window(trv_planner *planner, const trv_node *node) {
    const trv_window *window = &((const trv_window_attributes *)node->attributes)->window;
    int scanned = scanned_axis(window, trv_input_type(node, 0));
    if (scanned >= 0 && combiner_of(node) != TRV_OP_SUB) {
        return trv_plan_scan(planner, node, combiner_of(node), scanned,
                             window->padding_high.values[scanned] > 0);
    }
    if (trv_is_pooling(node)) {
        return trv_plan_pooling(planner, node);
    }

    operand *operands = NULL;
    TRV_TRY(new_operands(planner, node, &operands));
    for (size_t i = 0; i < node->output_count; i++) {
        trv_view *input = &operands[i].input;
        TRV_TRY(pad_operand(planner, node, i, window, input));
        for (int axis = 0; axis < input->type.rank; axis++) {
            int64_t step =
                window->sizes.values[axis] > 1 ? window->window_dilation.values[axis] : 0;
            operands[i].window_strides[axis] = input->strides[axis] * step;
            trv_view_narrow(input, axis, 0, node->outputs->type.dims[axis],
                            window->strides.values[axis]);
        }
        TRV_TRY(start_output(planner, node, i, &operands[i].results));
    }
    return add_fold(planner, node, operands, &window->sizes);
}

trv_status trv_lower_reduce_window_with(trv_planner *planner, const trv_node *node) {
    return trv_lower_reduce_window(planner, node);
}
