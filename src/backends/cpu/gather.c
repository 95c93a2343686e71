// Gather. An index that is out of range is clamped, so that the window fits.
#include "backends/cpu/indexing.h"
#include "backends/cpu/lowering.h"
#include "backends/cpu/odometer.h"
#include "base/arithmetic.h"
#include "ir/ops/attributes.h"

// A task takes a stretch of the window's elements at a stretch of positions.
typedef struct gather_step {
    trv_indexing indexing;
    trv_walk window;
    size_t task_positions;
    size_t task_elements;
    size_t window_parts;
} gather_step;

static void find_clamped(const trv_indexing *self, const void *indices, size_t first,
                         trv_window_starts *starts) {
    size_t count = starts->count;
    size_t axis_count = (size_t)self->axis_count;
    trv_dtype dtype = self->index_dtype;
    for (size_t k = 0; k < axis_count; k++) {
        trv_indexed_axis axis = self->axes[k];
        for (size_t i = 0; i < count; i++) {
            int64_t index = trv_read_index(dtype, indices, (first + i) * axis_count + k);
            index = TRV_MAX(index, 0);
            starts->operand[i] += TRV_MIN(index, axis.highest) * axis.stride;
        }
    }
}

static void gather_block(const trv_walk *window, const trv_window_starts *starts, char *to,
                         const char *from, size_t first, size_t count) {
    ptrdiff_t size = (ptrdiff_t)window->element_size;
    size_t row = window->dims[window->rank - 1];
    if (row < TRV_INDEXING_LONG_ROW && starts->count >= TRV_INDEXING_LONG_ROW) {
        trv_odometer place = trv_odometer_at(window->dims, window->rank, first);
        for (size_t k = 0; k < count; k++, trv_odometer_next(&place)) {
            trv_move_elements(to + trv_odometer_offset(&place, window->to_strides) * size,
                              starts->other,
                              from + trv_odometer_offset(&place, window->from_strides) * size,
                              starts->operand, starts->count, window->element_size);
        }
        return;
    }

    bool is_one_run =
        row == count && row == window->count && window->from_strides[window->rank - 1] == 1;
    for (size_t i = 0; i < starts->count; i++) {
        if (is_one_run) {
            memcpy(to + starts->other[i] * size, from + starts->operand[i] * size,
                   row * window->element_size);
        } else {
            trv_walk_copy(window, to + starts->other[i] * size, from + starts->operand[i] * size,
                          first, count);
        }
    }
}

static void run_gather(const void *arguments, const trv_frame *frame, size_t task, void *scratch) {
    const gather_step *self = arguments;
    const trv_indexing *where = &self->indexing;
    size_t element = task % self->window_parts * self->task_elements;
    size_t first = task / self->window_parts * self->task_positions;
    size_t end = TRV_MIN(first + self->task_positions, where->positions.count);

    for (trv_window_starts *starts = scratch; first < end; first += TRV_INDEXING_BLOCK) {
        trv_start_block(&where->positions, first, TRV_MIN(TRV_INDEXING_BLOCK, end - first), starts);
        find_clamped(where, trv_frame_at(frame, where->indices), first, starts);
        gather_block(&self->window, starts, trv_frame_at(frame, where->other_window.address),
                     trv_frame_at(frame, where->operand_window.address), element,
                     TRV_MIN(self->task_elements, self->window.count - element));
    }
}

trv_status trv_lower_gather(trv_planner *planner, const trv_node *node) {
    const trv_gather_axes *axes = node->attributes;
    trv_indexing_roles role = {&axes->offset_dims,           &axes->collapsed_slice_dims,
                               &axes->operand_batching_dims, &axes->start_indices_batching_dims,
                               &axes->start_index_map,       axes->index_vector_dim};
    trv_view operand = trv_plan_view(planner, node->inputs[0]);
    trv_view result = trv_view_dense((trv_address){0}, &node->outputs->type);
    gather_step self;
    TRV_TRY(trv_plan_output(planner, node->outputs, &result.address));
    TRV_TRY(trv_plan_indexing(planner, &role, &operand, node->inputs[1], &result, &self.indexing));
    self.window = trv_walk_between(trv_planner_runtime(planner)->isa, &self.indexing.other_window,
                                   &self.indexing.operand_window);

    size_t positions = self.indexing.positions.count;
    bool has_long_rows = self.window.dims[self.window.rank - 1] >= TRV_INDEXING_LONG_ROW;
    size_t elements = has_long_rows ? TRV_INDEXING_TASK
                                    : TRV_INDEXING_TASK / TRV_MIN(positions, TRV_INDEXING_BLOCK);
    self.task_elements = TRV_MIN(elements, self.window.count);
    self.task_positions = TRV_INDEXING_TASK / self.task_elements;
    self.window_parts = trv_divide_up(self.window.count, self.task_elements);

    trv_step step = {
        "gather", run_gather, self.window_parts * trv_divide_up(positions, self.task_positions),
        .scratch_size = sizeof(trv_window_starts), .bytes = 2 * trv_type_bytes(&result.type)};
    return trv_plan_step(planner, step, &self, sizeof self);
}
