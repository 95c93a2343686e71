// Gather and scatter: a window of the operand for each index vector.
//
// Both work on a block of positions at a time, whose windows' offsets they find first. A window
// with long rows is then moved row by row. For others, the loop over the block is the inner one.
#include "backends/cpu/combiner.h"
#include "backends/cpu/lowering.h"
#include "backends/cpu/odometer.h"
#include "base/arithmetic.h"
#include "ir/ops/regions.h"
#include "ir/shape.h"

enum {
    BLOCK = 256,
    LONG_ROW = 8,
    TASK_ELEMENTS = 1 << 14,
};

// The axes of a gather or a scatter, by their parts. The "other" side is the result or the updates.
typedef struct roles {
    const trv_ints *other_window;
    const trv_ints *dropped;
    const trv_ints *operand_batch;
    const trv_ints *indices_batch;
    const trv_ints *indexed;
    int64_t vector_axis;
} roles;

// What one number of an index vector moves.
typedef struct indexed_axis {
    int64_t highest; // The last start at which the window fits.
    ptrdiff_t stride;
    int window_axis; // -1 if the window has no extent there.
} indexed_axis;

typedef struct indexing {
    trv_address indices; // Dense, as [positions, axis_count].
    trv_dtype index_dtype;
    int axis_count;
    indexed_axis axes[TRV_MAX_RANK];

    // From the operand, where only batching axes move, to the other side.
    trv_walk positions;
    trv_view operand_window;
    trv_view other_window;
} indexing;

// The axes of `view` that are listed, in that order.
static trv_view pick_axes(const trv_view *view, const trv_ints *axes) {
    trv_view picked = trv_view_transpose(view, axes);
    picked.type.rank = axes->count;
    return picked;
}

static trv_status plan_indexing(trv_planner *planner, const roles *role, const trv_view *operand,
                                const trv_value *indices, const trv_view *other, indexing *out) {
    trv_ints covered = trv_other_axes(operand->type.rank, role->dropped, role->operand_batch);
    out->other_window = pick_axes(other, role->other_window);
    out->operand_window = pick_axes(operand, &covered);
    out->operand_window.type = out->other_window.type;

    out->axis_count = role->indexed->count;
    for (int i = 0; i < out->axis_count; i++) {
        int64_t axis = role->indexed->values[i];
        int window_axis = trv_ints_find(&covered, axis);
        int64_t size = window_axis < 0 ? 1 : out->other_window.type.dims[window_axis];
        out->axes[i] = (indexed_axis){operand->type.dims[axis] - size, operand->strides[axis],
                                      size > 1 ? window_axis : -1};
    }

    trv_ints order = trv_other_axes(indices->type.rank, &TRV_INTS(role->vector_axis), NULL);
    trv_ints listed = trv_other_axes(other->type.rank, role->other_window, NULL);
    trv_view in_other = pick_axes(other, &listed);
    trv_view in_operand = {.type = in_other.type};
    for (int i = 0; i < role->operand_batch->count; i++) {
        in_operand.strides[trv_ints_find(&order, role->indices_batch->values[i])] =
            operand->strides[role->operand_batch->values[i]];
    }
    out->positions = trv_walk_between(trv_planner_runtime(planner)->isa, &in_other, &in_operand);

    if (role->vector_axis < indices->type.rank) {
        trv_ints_push(&order, role->vector_axis);
    }
    trv_view vectors = trv_plan_view(planner, indices);
    vectors = trv_view_transpose(&vectors, &order);
    out->index_dtype = indices->type.dtype;
    return trv_plan_compact(planner, &vectors, &out->indices);
}

static inline int64_t read_index(trv_dtype dtype, const void *indices, size_t place) {
    if (dtype == TRV_I32) {
        return ((const int32_t *)indices)[place];
    }
    int64_t index = dtype == TRV_I64 ? ((const int64_t *)indices)[place]
                                     : trv_element_get_i64(dtype, indices, place);
    return dtype == TRV_U64 && index < 0 ? INT64_MAX : index;
}

// Where the windows of some positions start, in elements.
typedef struct block {
    size_t count;
    ptrdiff_t operand[BLOCK];
    ptrdiff_t other[BLOCK];
} block;

// Fills in what does not depend on the indices. A walk ends in an axis that is a run, or of size 1.
static void start_block(const trv_walk *walk, size_t first, size_t count, block *out) {
    int inner = walk->rank - (walk->dims[walk->rank - 1] == 1 ? 2 : 1);
    trv_odometer outer = trv_odometer_at(walk->dims, inner, first / walk->dims[inner]);
    size_t index = first % walk->dims[inner];

    for (out->count = 0; out->count < count; index = 0, trv_odometer_next(&outer)) {
        ptrdiff_t operand = trv_odometer_offset(&outer, walk->from_strides);
        ptrdiff_t other = trv_odometer_offset(&outer, walk->to_strides);
        ptrdiff_t operand_step = walk->from_strides[inner];
        ptrdiff_t other_step = walk->to_strides[inner];
        size_t run = TRV_MIN(walk->dims[inner] - index, count - out->count);
        for (size_t i = 0, at = out->count; i < run; i++) {
            out->operand[at + i] = operand + (ptrdiff_t)(index + i) * operand_step;
            out->other[at + i] = other + (ptrdiff_t)(index + i) * other_step;
        }
        out->count += run;
    }
}

#define MOVE_ELEMENTS(type)                                                  \
    for (size_t i = 0; i < count; i++) {                                     \
        ((type *)to)[to_offsets[i]] = ((const type *)from)[from_offsets[i]]; \
    }

static void move_elements(void *to, const ptrdiff_t *to_offsets, const void *from,
                          const ptrdiff_t *from_offsets, size_t count, size_t size) {
    if (size == 4) {
        MOVE_ELEMENTS(uint32_t)
    } else if (size == 8) {
        MOVE_ELEMENTS(uint64_t)
    } else if (size == 2) {
        MOVE_ELEMENTS(uint16_t)
    } else {
        MOVE_ELEMENTS(uint8_t)
    }
}

// A task takes a stretch of the window's elements at a stretch of positions.
typedef struct gather_step {
    indexing indexing;
    trv_walk window;
    size_t task_positions;
    size_t task_elements;
    size_t window_parts;
} gather_step;

static void find_clamped(const indexing *self, const void *indices, size_t first, block *starts) {
    size_t count = starts->count;
    size_t axis_count = (size_t)self->axis_count;
    trv_dtype dtype = self->index_dtype;
    for (size_t k = 0; k < axis_count; k++) {
        indexed_axis axis = self->axes[k];
        for (size_t i = 0; i < count; i++) {
            int64_t index = read_index(dtype, indices, (first + i) * axis_count + k);
            index = TRV_MAX(index, 0);
            starts->operand[i] += TRV_MIN(index, axis.highest) * axis.stride;
        }
    }
}

static void gather_block(const trv_walk *window, const block *starts, char *to, const char *from,
                         size_t first, size_t count) {
    ptrdiff_t size = (ptrdiff_t)window->element_size;
    size_t row = window->dims[window->rank - 1];
    if (row < LONG_ROW && starts->count >= LONG_ROW) {
        trv_odometer place = trv_odometer_at(window->dims, window->rank, first);
        for (size_t k = 0; k < count; k++, trv_odometer_next(&place)) {
            move_elements(to + trv_odometer_offset(&place, window->to_strides) * size,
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
    const indexing *where = &self->indexing;
    size_t element = task % self->window_parts * self->task_elements;
    size_t first = task / self->window_parts * self->task_positions;
    size_t end = TRV_MIN(first + self->task_positions, where->positions.count);

    for (block *starts = scratch; first < end; first += BLOCK) {
        start_block(&where->positions, first, TRV_MIN(BLOCK, end - first), starts);
        find_clamped(where, trv_frame_at(frame, where->indices), first, starts);
        gather_block(&self->window, starts, trv_frame_at(frame, where->other_window.address),
                     trv_frame_at(frame, where->operand_window.address), element,
                     TRV_MIN(self->task_elements, self->window.count - element));
    }
}

trv_status trv_lower_gather(trv_planner *planner, const trv_node *node) {
    const trv_gather_axes *axes = node->attributes;
    roles role = {&axes->offset_dims,           &axes->collapsed_slice_dims,
                  &axes->operand_batching_dims, &axes->start_indices_batching_dims,
                  &axes->start_index_map,       axes->index_vector_dim};
    trv_view operand = trv_plan_view(planner, node->inputs[0]);
    trv_view result = trv_view_dense((trv_address){0}, &node->outputs->type);
    gather_step self;
    TRV_TRY(trv_plan_output(planner, node->outputs, &result.address));
    TRV_TRY(plan_indexing(planner, &role, &operand, node->inputs[1], &result, &self.indexing));
    self.window = trv_walk_between(trv_planner_runtime(planner)->isa, &self.indexing.other_window,
                                   &self.indexing.operand_window);

    size_t positions = self.indexing.positions.count;
    bool has_long_rows = self.window.dims[self.window.rank - 1] >= LONG_ROW;
    size_t elements = has_long_rows ? TASK_ELEMENTS : TASK_ELEMENTS / TRV_MIN(positions, BLOCK);
    self.task_elements = TRV_MIN(elements, self.window.count);
    self.task_positions = TASK_ELEMENTS / self.task_elements;
    self.window_parts = trv_divide_up(self.window.count, self.task_elements);

    trv_step step = {"gather", run_gather,
                     self.window_parts * trv_divide_up(positions, self.task_positions),
                     .scratch_size = sizeof(block), .bytes = 2 * trv_type_bytes(&result.type)};
    return trv_plan_step(planner, step, &self, sizeof self);
}

// Windows that have no extent along an indexed axis are the same or disjoint. Each task then looks
// at every index and applies those that start in its own share of the operand, so the order at each
// element is that of the indices, whatever the number of tasks.
typedef struct scatter_step {
    indexing indexing;
    trv_walk window;
    trv_combiner combiner;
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
                        block *starts) {
    const indexing *self = &step->indexing;
    size_t axis_count = (size_t)self->axis_count;
    size_t count = starts->count;
    trv_dtype dtype = self->index_dtype;
    bool are_all_kept = step->task_count == 1;
    for (size_t k = 0; k < axis_count; k++) {
        indexed_axis axis = self->axes[k];
        for (size_t i = 0; i < count; i++) {
            int64_t index = read_index(dtype, indices, (first + i) * axis_count + k);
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
static bool scatter_elements(const scatter_step *self, const block *starts, void *to,
                             const void *from) {
    if (self->combiner.op == TRV_COMBINER_REPLACE) {
        move_elements(to, starts->operand, from, starts->other, starts->count,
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
    const trv_combiner *combiner = &self->combiner;
    char *results[TRV_LIMIT_REGION_OPERANDS];
    char *updates[TRV_LIMIT_REGION_OPERANDS];
    for (size_t done = 0; done < count; done += combiner->width) {
        for (size_t i = 0; i < combiner->count; i++) {
            results[i] = (char *)trv_frame_at(frame, self->results[i]) +
                         ((size_t)to + done) * combiner->sizes[i];
            updates[i] = (char *)trv_frame_at(frame, self->updates[i]) +
                         ((size_t)from + done) * combiner->sizes[i];
        }
        trv_combine(combiner, scratch, results, results, updates,
                    TRV_MIN(combiner->width, count - done));
    }
}

static void scatter_block(const scatter_step *self, const trv_frame *frame, const trv_walk *window,
                          const block *starts, void *scratch) {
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
                            block *start, void *scratch) {
    const indexing *where = &self->indexing;
    trv_view operand = where->operand_window;
    trv_view updates = where->other_window;
    start_block(&where->positions, position, 1, start);

    for (int k = 0; k < where->axis_count; k++) {
        const indexed_axis *axis = &where->axes[k];
        int64_t index = read_index(where->index_dtype, trv_frame_at(frame, where->indices),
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
    const indexing *where = &self->indexing;
    block *starts = (block *)((char *)scratch + self->combiner.scratch_size);
    trv_combiner_begin(&self->combiner, frame, scratch);

    for (size_t first = 0; first < where->positions.count; first += self->may_overlap ? 1 : BLOCK) {
        if (self->may_overlap) {
            scatter_clipped(self, frame, first, starts, scratch);
        } else {
            start_block(&where->positions, first, TRV_MIN(BLOCK, where->positions.count - first),
                        starts);
            find_inside(self, trv_frame_at(frame, where->indices), first, task, starts);
            scatter_block(self, frame, &self->window, starts, scratch);
        }
    }
}

// Makes each of the updates dense with the window's axes last, and gives the first in that layout.
static trv_status plan_updates(trv_planner *planner, const trv_node *node, const trv_ints *window,
                               trv_address *addresses, trv_view *out_view) {
    size_t count = node->output_count;
    trv_ints order = trv_other_axes(trv_input_type(node, count + 1)->rank, window, NULL);
    for (int i = 0; i < window->count; i++) {
        trv_ints_push(&order, window->values[i]);
    }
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
    size_t tasks = self->may_overlap || row < 2 * LONG_ROW
                       ? 1
                       : TRV_MIN(trv_divide_up(work, 4 * TASK_ELEMENTS),
                                 trv_runtime_thread_count(trv_planner_runtime(planner)));
    self->task_count = tasks;
    self->share = trv_divide_up(trv_type_elements(&node->outputs->type), tasks);
    trv_step step = {trv_ops[node->op].name,
                     run_scatter,
                     tasks,
                     .scratch_size = self->combiner.scratch_size + sizeof(block),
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
    roles role = {&window,
                  &axes->inserted_window_dims,
                  &axes->input_batching_dims,
                  &axes->scatter_indices_batching_dims,
                  &axes->scatter_dims_to_operand_dims,
                  axes->index_vector_dim};
    trv_view operand = trv_view_dense(self.results[0], &node->outputs->type);
    TRV_TRY(plan_indexing(planner, &role, &operand, node->inputs[count], &updates, &self.indexing));
    return add_scatter(planner, node, &self);
}

trv_status trv_lower_scatter_with(trv_planner *planner, const trv_node *node) {
    return trv_lower_scatter(planner, node);
}
