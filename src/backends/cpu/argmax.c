// Argmax and argmin, from vector kernels: reduce each row, compare it with its extreme, and find
// the first match. A row that matches nowhere has NaN as its extreme, and is compared with itself.
#include "backends/cpu/lowering.h"
#include "base/arithmetic.h"
#include "ir/ops/regions.h"
#include "ir/shape.h"
#include "kernels/vector.h"

enum {
    TILE = 1024,
    TASK_ELEMENTS = 1 << 16,
};

typedef struct tiles {
    trv_element extremes[TILE];
    trv_element repeated[TILE];
    char matches[TILE];
    char searched[TILE];
} tiles;

typedef struct argmax_step {
    trv_reduce_kernel *reduce;
    trv_copy_kernel *repeat;
    trv_map_kernel *equal;
    trv_map_kernel *differ;
    size_t element_size;
    trv_dtype result_dtype;

    trv_address input; // Dense, as [rows, length].
    trv_address result;
    size_t rows;
    size_t length;
    size_t task_rows;
} argmax_step;

// The first place that equals `repeated` or, if that is NULL, is NaN. Without one, the length.
static size_t search_row(const argmax_step *self, const char *row, const void *repeated,
                         tiles *work) {
    for (size_t start = 0; start < self->length; start += TILE) {
        size_t count = TRV_MIN(TILE, self->length - start);
        const char *part = row + start * self->element_size;
        (repeated ? self->equal : self->differ)(work->searched, part, repeated ? repeated : part,
                                                NULL, count);
        const char *match = memchr(work->searched, 1, count);
        if (match) {
            return start + (size_t)(match - work->searched);
        }
    }
    return self->length;
}

// Several short rows, or one long one.
static void find_in_rows(const argmax_step *self, const trv_frame *frame, size_t first,
                         size_t count, tiles *work) {
    size_t row_size = self->length * self->element_size;
    size_t width = TRV_MIN(self->length, TILE);
    const char *rows = (const char *)trv_frame_at(frame, self->input) + first * row_size;
    self->reduce(work->extremes, rows, count, self->length);
    self->repeat(work->repeated, (ptrdiff_t)width, work->extremes, 1, 0, count, width);
    self->equal(work->matches, rows, work->repeated, NULL, count * width);

    for (size_t i = 0; i < count; i++) {
        const char *match = memchr(work->matches + i * width, 1, width);
        size_t place = match ? (size_t)(match - work->matches) - i * width : self->length;
        if (!match && self->length > TILE) {
            place = search_row(self, rows, work->repeated, work);
        }
        if (place == self->length) {
            place = search_row(self, rows + i * row_size, NULL, work);
        }
        trv_element_set_i64(self->result_dtype, trv_frame_at(frame, self->result), first + i,
                            (int64_t)place);
    }
}

static void run_argmax(const void *arguments, const trv_frame *frame, size_t task, void *scratch) {
    const argmax_step *self = arguments;
    size_t tile_rows = TRV_MAX(TILE / self->length, 1);
    size_t end = TRV_MIN((task + 1) * self->task_rows, self->rows);
    for (size_t row = task * self->task_rows; row < end; row += tile_rows) {
        find_in_rows(self, frame, row, TRV_MIN(tile_rows, end - row), scratch);
    }
}

static trv_status plan_rows(trv_planner *planner, const trv_value *value, int64_t axis,
                            trv_address *out_address) {
    trv_ints order = trv_axes_last(value->type.rank, &TRV_INTS(axis));
    trv_view view = trv_plan_view(planner, value);
    view = trv_view_transpose(&view, &order);
    TRV_TRY(trv_plan_compact(planner, &view, out_address));

    trv_dtype computed = trv_dtype_computed(view.type.dtype);
    trv_address narrow = *out_address;
    size_t count = trv_type_elements(&view.type);
    if (computed == view.type.dtype) {
        return TRV_OK;
    }
    TRV_TRY(trv_plan_temporary(planner, count * trv_dtype_size(computed), out_address));
    return trv_plan_convert(planner, *out_address, computed, narrow, view.type.dtype, count);
}

trv_status trv_lower_argmax(trv_planner *planner, const trv_node *node) {
    const trv_argmax_attributes *argmax = node->attributes;
    const trv_type *type = trv_input_type(node, 0);
    trv_isa isa = trv_planner_runtime(planner)->isa;
    trv_dtype dtype = trv_dtype_computed(type->dtype);
    argmax_step self = {
        .reduce = trv_find_reduce_kernel(
            isa, argmax->least ? TRV_ELEMENTWISE_MIN : TRV_ELEMENTWISE_MAX, dtype),
        .repeat = trv_find_copy_kernel(isa, trv_dtype_size(dtype)),
        .equal = trv_find_map_kernel(isa, TRV_ELEMENTWISE_EQUAL, dtype),
        .differ = trv_find_map_kernel(isa, TRV_ELEMENTWISE_NOT_EQUAL, dtype),
        .element_size = trv_dtype_size(dtype),
        .result_dtype = argmax->dtype,
        .rows = trv_type_elements(&node->outputs->type),
        .length = type->dims[argmax->axis],
        .task_rows = trv_divide_up(TASK_ELEMENTS, type->dims[argmax->axis]),
    };
    TRV_TRY(plan_rows(planner, node->inputs[0], argmax->axis, &self.input));
    TRV_TRY(trv_plan_output(planner, node->outputs, &self.result));

    trv_step step = {argmax->least ? "argmin" : "argmax",
                     run_argmax,
                     trv_divide_up(self.rows, self.task_rows),
                     .scratch_size = sizeof(tiles),
                     .bytes = trv_type_bytes(type),
                     .operations = trv_type_elements(type)};
    return trv_plan_step(planner, step, &self, sizeof self);
}
