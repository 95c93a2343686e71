#include "backends/cpu/indexing.h"

#include "backends/cpu/odometer.h"
#include "base/arithmetic.h"
#include "ir/shape.h"

// The axes of `view` that are listed, in that order.
static trv_view pick_axes(const trv_view *view, const trv_ints *axes) {
    trv_view picked = trv_view_transpose(view, axes);
    picked.type.rank = axes->count;
    return picked;
}

trv_status trv_plan_indexing(trv_planner *planner, const trv_indexing_roles *role,
                             const trv_view *operand, const trv_value *indices,
                             const trv_view *other, trv_indexing *out) {
    trv_ints covered = trv_other_axes(operand->type.rank, role->dropped, role->operand_batch);
    out->other_window = pick_axes(other, role->other_window);
    out->operand_window = pick_axes(operand, &covered);
    out->operand_window.type = out->other_window.type;

    out->axis_count = role->indexed->count;
    for (int i = 0; i < out->axis_count; i++) {
        int64_t axis = role->indexed->values[i];
        int window_axis = trv_ints_find(&covered, axis);
        int64_t size = window_axis < 0 ? 1 : out->other_window.type.dims[window_axis];
        out->axes[i] = (trv_indexed_axis){operand->type.dims[axis] - size, operand->strides[axis],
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

// A walk ends in an axis that is a run, or of size 1.
void trv_start_block(const trv_walk *walk, size_t first, size_t count, trv_window_starts *out) {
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

void trv_move_elements(void *to, const ptrdiff_t *to_offsets, const void *from,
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
