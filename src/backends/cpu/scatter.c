// Scatter. What lies outside the operand is dropped, and updates apply in the order of the indices.
#include "backends/cpu/combiner.h"
#include "backends/cpu/indexing.h"
#include "backends/cpu/lowering.h"
#include "backends/cpu/odometer.h"
#include "base/arithmetic.h"
#include "ir/ops/regions.h"
#include "ir/shape.h"

// Windows that have no extent along an indexed axis are the same or disjoint. Each task then looks
// at every index and applies those that start in its own share of the operand, so the order at each
// element is that of the indices, whatever the number of tasks.
typedef struct scatter_step {
    trv_indexing indexing;
    trv_walk window;
    trv_combining combiner;
    trv_dtype dtype;
    trv_isa isa;
    trv_address *results;
    trv_address *updates; // Dense, with the window's axes last.
    bool may_overlap;
    size_t task_count;
    size_t share;
} scatter_step;

// Keeps the positions whose windows fit, and start in the task's share. The others get an offset
// that is in no share.
static void find_inside(const scatter_step *step, const void *indices, size_t first, size_t task,
                        trv_window_starts *starts) {
    const trv_indexing *self = &step->indexing;
    size_t axis_count = (size_t)self->axis_count;
    size_t count = starts->count;
    trv_dtype dtype = self->index_dtype;
    bool are_all_kept = step->task_count == 1;
    for (size_t k = 0; k < axis_count; k++) {
        trv_indexed_axis axis = self->axes[k];
        for (size_t i = 0; i < count; i++) {
            int64_t index = trv_read_index(dtype, indices, (first + i) * axis_count + k);
            if (__builtin_expect((uint64_t)index <= (uint64_t)axis.highest, 1)) {
                starts->operand[i] += index * axis.stride;
            } else {
                starts->operand[i] = PTRDIFF_MIN;
                are_all_kept = false;
            }
        }
    }
    if (are_all_kept) {
        return;
    }

    size_t share = step->share;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        ptrdiff_t offset = starts->operand[i];
        starts->operand[kept] = offset;
        starts->other[kept] = starts->other[i];
        kept += (size_t)offset - task * share < share;
    }
    starts->count = kept;
}

#define ADD_ELEMENTS(type)                                                          \
    for (size_t i = 0; i < starts->count; i++) {                                    \
        ((type *)to)[starts->operand[i]] += ((const type *)from)[starts->other[i]]; \
    }

// For the commonest scatters of single elements, in place of a kernel call for each.
static bool scatter_elements(const scatter_step *self, const trv_window_starts *starts, void *to,
                             const void *from) {
    if (self->combiner.op == TRV_COMBINER_REPLACE) {
        trv_move_elements(to, starts->operand, from, starts->other, starts->count,
                          self->combiner.sizes[0]);
    } else if (self->combiner.op == TRV_OP_ADD && self->dtype == TRV_F32) {
        ADD_ELEMENTS(float)
    } else if (self->combiner.op == TRV_OP_ADD && self->dtype == TRV_I32) {
        ADD_ELEMENTS(uint32_t)
    } else {
        return false;
    }
    return true;
}

static void scatter_row(const scatter_step *self, const trv_frame *frame, ptrdiff_t to,
                        ptrdiff_t from, size_t count, void *scratch) {
    const trv_combining *combiner = &self->combiner;
    char *results[TRV_LIMIT_REGION_OPERANDS];
    char *updates[TRV_LIMIT_REGION_OPERANDS];
    for (size_t done = 0; done < count; done += combiner->width) {
        for (size_t i = 0; i < combiner->count; i++) {
            results[i] = (char *)trv_frame_at(frame, self->results[i]) +
                         ((size_t)to + done) * combiner->sizes[i];
            updates[i] = (char *)trv_frame_at(frame, self->updates[i]) +
                         ((size_t)from + done) * combiner->sizes[i];
        }
        trv_combining_run(combiner, scratch, results, results, updates,
                          TRV_MIN(combiner->width, count - done));
    }
}

static void scatter_block(const scatter_step *self, const trv_frame *frame, const trv_walk *window,
                          const trv_window_starts *starts, void *scratch) {
    size_t row = window->dims[window->rank - 1];
    ptrdiff_t size = self->combiner.sizes[0];
    trv_odometer place = trv_odometer_at(window->dims, window->rank - 1, 0);
    do {
        ptrdiff_t to = trv_odometer_offset(&place, window->to_strides);
        ptrdiff_t from = trv_odometer_offset(&place, window->from_strides);
        bool is_done =
            row == 1 &&
            scatter_elements(self, starts, (char *)trv_frame_at(frame, *self->results) + to * size,
                             (char *)trv_frame_at(frame, *self->updates) + from * size);
        for (size_t i = 0; !is_done && i < starts->count; i++) {
            scatter_row(self, frame, to + starts->operand[i], from + starts->other[i], row,
                        scratch);
        }
    } while (trv_odometer_next(&place));
}

// Applies the part of one position's window that lies inside the operand.
static void scatter_clipped(const scatter_step *self, const trv_frame *frame, size_t position,
                            trv_window_starts *start, void *scratch) {
    const trv_indexing *where = &self->indexing;
    trv_view operand = where->operand_window;
    trv_view updates = where->other_window;
    trv_start_block(&where->positions, position, 1, start);

    for (int k = 0; k < where->axis_count; k++) {
        const trv_indexed_axis *axis = &where->axes[k];
        int64_t index = trv_read_index(where->index_dtype, trv_frame_at(frame, where->indices),
                                       position * (size_t)where->axis_count + (size_t)k);
        int64_t size = axis->window_axis < 0 ? 1 : updates.type.dims[axis->window_axis];
        if (index <= -size || index >= axis->highest + size) {
            return;
        }
        int64_t skipped = TRV_MAX(-index, 0);
        start->operand[0] += (index + skipped) * axis->stride;
        if (axis->window_axis >= 0) {
            start->other[0] += skipped * updates.strides[axis->window_axis];
            updates.type.dims[axis->window_axis] -= skipped + TRV_MAX(index - axis->highest, 0);
        }
    }
    trv_walk window = trv_walk_between(self->isa, &operand, &updates);
    scatter_block(self, frame, &window, start, scratch);
}

// The scratch holds the combiner's, and then a block.
static void run_scatter(const void *arguments, const trv_frame *frame, size_t task, void *scratch) {
    const scatter_step *self = arguments;
    const trv_indexing *where = &self->indexing;
    trv_window_starts *starts =
        (trv_window_starts *)((char *)scratch + self->combiner.scratch_size);
    trv_combining_begin(&self->combiner, frame, scratch);

    for (size_t first = 0; first < where->positions.count;
         first += self->may_overlap ? 1 : TRV_INDEXING_BLOCK) {
        if (self->may_overlap) {
            scatter_clipped(self, frame, first, starts, scratch);
        } else {
            trv_start_block(&where->positions, first,
                            TRV_MIN(TRV_INDEXING_BLOCK, where->positions.count - first), starts);
            find_inside(self, trv_frame_at(frame, where->indices), first, task, starts);
            scatter_block(self, frame, &self->window, starts, scratch);
        }
    }
}

// Makes each of the updates dense with the window's axes last, and gives the first in that layout.
static trv_status plan_updates(trv_planner *planner, const trv_node *node, const trv_ints *window,
                               trv_address *addresses, trv_view *out_view) {
    size_t count = node->output_count;
    trv_ints order = trv_axes_last(trv_input_type(node, count + 1)->rank, window);
    for (size_t i = count; i-- > 0;) {
        trv_view view = trv_plan_view(planner, node->inputs[count + 1 + i]);
        view = trv_view_transpose(&view, &order);
        TRV_TRY(trv_plan_compact(planner, &view, &addresses[i]));
        *out_view = trv_view_dense(addresses[i], &view.type);
    }
    return TRV_OK;
}

static trv_status add_scatter(trv_planner *planner, const trv_node *node, scatter_step *self) {
    trv_op op = node->region_count > 0
                    ? TRV_OP_COUNT
                    : ((const trv_scatter_attributes *)node->attributes)->combiner;
    self->window =
        trv_walk_between(self->isa, &self->indexing.operand_window, &self->indexing.other_window);
    size_t row = self->window.dims[self->window.rank - 1];
    TRV_TRY(trv_plan_combiner(planner, node, op, row, &self->combiner));
    for (int k = 0; k < self->indexing.axis_count; k++) {
        self->may_overlap |= self->indexing.axes[k].window_axis >= 0;
    }

    size_t work = self->indexing.positions.count * self->window.count;
    size_t tasks = self->may_overlap || row < 2 * TRV_INDEXING_LONG_ROW
                       ? 1
                       : TRV_MIN(trv_divide_up(work, 4 * TRV_INDEXING_TASK),
                                 trv_runtime_thread_count(trv_planner_runtime(planner)));
    self->task_count = tasks;
    self->share = trv_divide_up(trv_type_elements(&node->outputs->type), tasks);
    trv_step step = {trv_ops[node->op].name,
                     run_scatter,
                     tasks,
                     .scratch_size = self->combiner.scratch_size + sizeof(trv_window_starts),
                     .bytes = 3 * work * self->combiner.sizes[0],
                     .operations = work};
    return trv_plan_step(planner, step, self, sizeof *self);
}

trv_status trv_lower_scatter(trv_planner *planner, const trv_node *node) {
    const trv_scatter_axes *axes = &((const trv_scatter_attributes *)node->attributes)->axes;
    size_t count = node->output_count;
    scatter_step self = {.dtype = node->outputs->type.dtype,
                         .isa = trv_planner_runtime(planner)->isa};
    TRV_TRY(TRV_NEW(&trv_planner_arena(planner)->allocator, self.results, 2 * count));
    self.updates = self.results + count;
    for (size_t i = 0; i < count; i++) {
        TRV_TRY(trv_plan_update(planner, node->inputs[i], &node->outputs[i], &self.results[i]));
    }
    if (trv_type_elements(trv_input_type(node, count + 1)) == 0) {
        return TRV_OK;
    }

    trv_view updates = {0};
    TRV_TRY(plan_updates(planner, node, &axes->update_window_dims, self.updates, &updates));
    trv_ints window =
        trv_ints_range(updates.type.rank - axes->update_window_dims.count, updates.type.rank);
    trv_indexing_roles role = {&window,
                               &axes->inserted_window_dims,
                               &axes->input_batching_dims,
                               &axes->scatter_indices_batching_dims,
                               &axes->scatter_dims_to_operand_dims,
                               axes->index_vector_dim};
    trv_view operand = trv_view_dense(self.results[0], &node->outputs->type);
    TRV_TRY(
        trv_plan_indexing(planner, &role, &operand, node->inputs[count], &updates, &self.indexing));
    return add_scatter(planner, node, &self);
}

trv_status trv_lower_scatter_with(trv_planner *planner, const trv_node *node) {
    return trv_lower_scatter(planner, node);
}
