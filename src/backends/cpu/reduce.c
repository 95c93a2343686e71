// Lowers the reductions that fusion does not take: those whose axes are not the last.
//
// Where a wide row of kept elements follows the reduced axes, whole rows are combined by the
// elementwise kernel, in groups of a fixed size and then the groups' results in the same way.
// Otherwise the reduced axes are moved to the end of a view, and a program reduces its rows. The
// dimensions alone decide which, and so the order of the operations.
#include "backends/cpu/assembler.h"
#include "backends/cpu/lowering.h"
#include "base/arithmetic.h"
#include "ir/ops/attributes.h"
#include "ir/ops/combiners.h"
#include "ir/shape.h"

enum {
    WIDE_ROW = 16,
    GROUP_ROWS = 128,
    STRIP_ELEMENTS = 1024,
    TASK_ELEMENTS = 16384
};

// from[outer, rows, width] -> to[outer, groups, width], a strip of one group at a time.
typedef struct column_step {
    trv_map_kernel *combine;
    trv_address to;
    trv_address from;
    size_t element_size;
    size_t outer;
    size_t rows;
    size_t width;
    size_t strips_per_task;
} column_step;

static size_t strip_count(const column_step *self) {
    return self->outer * trv_divide_up(self->rows, GROUP_ROWS) *
           trv_divide_up(self->width, STRIP_ELEMENTS);
}

static void reduce_strip(const column_step *self, const trv_frame *frame, size_t strip) {
    size_t strips_across = trv_divide_up(self->width, STRIP_ELEMENTS);
    size_t groups = trv_divide_up(self->rows, GROUP_ROWS);
    size_t column = strip % strips_across * STRIP_ELEMENTS;
    size_t group = strip / strips_across;
    size_t row = group % groups * GROUP_ROWS;
    size_t count = TRV_MIN(STRIP_ELEMENTS, self->width - column);

    char *to =
        (char *)trv_frame_at(frame, self->to) + (group * self->width + column) * self->element_size;
    const char *from = trv_frame_at(frame, self->from);
    from += ((group / groups * self->rows + row) * self->width + column) * self->element_size;

    memcpy(to, from, count * self->element_size);
    for (size_t i = 1; i < TRV_MIN(GROUP_ROWS, self->rows - row); i++) {
        self->combine(to, to, from + i * self->width * self->element_size, NULL, count);
    }
}

static void reduce_strips(const void *arguments, const trv_frame *frame, size_t task,
                          void *scratch) {
    (void)scratch;
    const column_step *self = arguments;
    size_t end = TRV_MIN((task + 1) * self->strips_per_task, strip_count(self));
    for (size_t strip = task * self->strips_per_task; strip < end; strip++) {
        reduce_strip(self, frame, strip);
    }
}

static trv_status lower_columns(trv_planner *planner, const trv_node *node, column_step self) {
    TRV_TRY(trv_plan_dense(planner, node->inputs[0], &self.to));
    while (self.rows > 1) {
        size_t groups = trv_divide_up(self.rows, GROUP_ROWS);
        size_t elements = self.outer * self.rows * self.width;
        self.from = self.to;
        TRV_TRY(groups == 1
                    ? trv_plan_output(planner, node->outputs, &self.to)
                    : trv_plan_temporary(
                          planner, self.outer * groups * self.width * self.element_size, &self.to));

        self.strips_per_task = trv_divide_up(TASK_ELEMENTS, elements / strip_count(&self));
        trv_step step = {"reduce_columns", reduce_strips,
                         trv_divide_up(strip_count(&self), self.strips_per_task),
                         .bytes = elements * self.element_size, .operations = elements};
        TRV_TRY(trv_plan_step(planner, step, &self, sizeof self));
        self.rows = groups;
    }
    return TRV_OK;
}

static trv_status lower_rows(trv_planner *planner, const trv_node *node, size_t columns) {
    const trv_reduce_attributes *attributes = node->attributes;
    trv_view operand = trv_plan_view(planner, node->inputs[0]);
    trv_ints kept = trv_other_axes(operand.type.rank, &attributes->axes, NULL);
    trv_ints ascending = trv_other_axes(operand.type.rank, &kept, NULL);
    trv_ints order = trv_axes_last(operand.type.rank, &ascending);

    trv_address result;
    TRV_TRY(trv_plan_output(planner, node->outputs, &result));
    trv_view rows = trv_view_transpose(&operand, &order);
    trv_assembler assembler = trv_assembler_start(planner, trv_type_elements(&rows.type), columns);
    trv_assemble_reduce(&assembler, attributes->combiner, rows.type.dtype,
                        trv_assemble_load(&assembler, &rows));
    return trv_assembler_add_steps(&assembler, "reduce", result, rows.type.dtype);
}

static trv_status lower_empty(trv_planner *planner, const trv_node *node) {
    trv_view view = {.type = node->outputs[0].type};
    trv_element *identity = NULL;
    TRV_TRY(TRV_NEW(&trv_planner_arena(planner)->allocator, identity, 1));
    trv_write_identity(((const trv_reduce_attributes *)node->attributes)->combiner, view.type.dtype,
                       identity);

    TRV_TRY(trv_plan_constant(planner, identity, &view.address));
    trv_plan_alias(planner, node->outputs, &view);
    return TRV_OK;
}

trv_status trv_lower_reduce(trv_planner *planner, const trv_node *node) {
    const trv_reduce_attributes *attributes = node->attributes;
    const trv_type *type = trv_input_type(node, 0);
    size_t reduced = trv_type_elements(type) / trv_type_elements(&node->outputs[0].type);
    if (reduced <= 1) {
        return reduced == 0 ? lower_empty(planner, node) : trv_lower_reshape(planner, node);
    }

    int first = type->rank;
    int end = 0;
    for (int i = 0; i < attributes->axes.count; i++) {
        first = TRV_MIN(first, (int)attributes->axes.values[i]);
        end = TRV_MAX(end, (int)attributes->axes.values[i] + 1);
    }

    trv_isa isa = trv_planner_runtime(planner)->isa;
    column_step columns = {
        .combine = trv_find_map_kernel(isa, (trv_elementwise)attributes->combiner, type->dtype),
        .element_size = trv_dtype_size(type->dtype),
        .outer = trv_type_span(type, 0, first),
        .rows = trv_type_span(type, first, end),
        .width = trv_type_span(type, end, type->rank)};
    return columns.combine && columns.rows == reduced && columns.width >= WIDE_ROW
               ? lower_columns(planner, node, columns)
               : lower_rows(planner, node, reduced);
}
