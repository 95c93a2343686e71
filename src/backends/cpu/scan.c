// A scan works in place on [groups, length, columns], combining each row with the one before. With
// too few columns for a vector, a sum has a loop of its own, and others move the axis to the front.
#include "backends/cpu/scan.h"

#include "backends/cpu/combiner.h"
#include "base/arithmetic.h"
#include "ir/shape.h"

enum {
    TASK_ELEMENTS = 1 << 15,
    FEWEST_COLUMNS = 16,
};

typedef void sum_loop(void *first, ptrdiff_t step, size_t count);

#define DEFINE_SUM(name, type)                                    \
    static void name(void *first, ptrdiff_t step, size_t count) { \
        type *element = first;                                    \
        type sum = *element;                                      \
        for (size_t i = 1; i < count; i++) {                      \
            element += step;                                      \
            sum += *element;                                      \
            *element = sum;                                       \
        }                                                         \
    }

DEFINE_SUM(sum_f32, float)
DEFINE_SUM(sum_f64, double)
DEFINE_SUM(sum_32, uint32_t)
DEFINE_SUM(sum_64, uint64_t)

static sum_loop *const sums[TRV_DTYPE_COUNT] = {
    [TRV_F32] = sum_f32, [TRV_F64] = sum_f64, [TRV_I32] = sum_32,
    [TRV_U32] = sum_32,  [TRV_I64] = sum_64,  [TRV_U64] = sum_64,
};

// A job is a strip of one group's columns.
typedef struct scan_step {
    trv_combining combiner;
    sum_loop *sum;
    trv_address *values;
    bool reverse;
    size_t length;
    size_t columns;
    size_t strips;
    size_t job_count;
    size_t task_jobs;
} scan_step;

static void scan_strip(const scan_step *self, const trv_frame *frame, size_t job, void *scratch) {
    const trv_combining *combiner = &self->combiner;
    size_t column = job % self->strips * combiner->width;
    size_t width = TRV_MIN(combiner->width, self->columns - column);
    size_t first_row = job / self->strips * self->length + (self->reverse ? self->length - 1 : 0);
    ptrdiff_t step = self->reverse ? -(ptrdiff_t)self->columns : (ptrdiff_t)self->columns;

    char *before[TRV_LIMIT_REGION_OPERANDS];
    char *row[TRV_LIMIT_REGION_OPERANDS];
    for (size_t i = 0; i < combiner->count; i++) {
        row[i] = trv_frame_at(frame, self->values[i]);
        row[i] += (first_row * self->columns + column) * combiner->sizes[i];
    }
    if (self->sum) {
        self->sum(row[0], step, self->length);
        return;
    }

    for (size_t done = 1; done < self->length; done++) {
        for (size_t i = 0; i < combiner->count; i++) {
            before[i] = row[i];
            row[i] += step * combiner->sizes[i];
        }
        trv_combining_run(combiner, scratch, row, self->reverse ? row : before,
                          self->reverse ? before : row, width);
    }
}

static void run_scan(const void *arguments, const trv_frame *frame, size_t task, void *scratch) {
    const scan_step *self = arguments;
    size_t end = TRV_MIN((task + 1) * self->task_jobs, self->job_count);
    trv_combining_begin(&self->combiner, frame, scratch);
    for (size_t job = task * self->task_jobs; job < end; job++) {
        scan_strip(self, frame, job, scratch);
    }
}

static trv_status add_scan(trv_planner *planner, const trv_node *node, trv_op op, scan_step self) {
    const trv_type *type = &node->outputs->type;
    TRV_TRY(trv_plan_combiner(planner, node, op, self.columns, &self.combiner));
    self.strips = trv_divide_up(self.columns, self.combiner.width);
    self.job_count = trv_type_elements(type) / (self.length * self.columns) * self.strips;
    self.task_jobs =
        trv_divide_up(TASK_ELEMENTS, self.length * TRV_MIN(self.columns, self.combiner.width));

    trv_step step = {"scan",
                     run_scan,
                     trv_divide_up(self.job_count, self.task_jobs),
                     .scratch_size = self.combiner.scratch_size,
                     .bytes = 2 * trv_type_bytes(type),
                     .operations = trv_type_elements(type)};
    return trv_plan_step(planner, step, &self, sizeof self);
}

static trv_status scan_in_front(trv_planner *planner, const trv_node *node, trv_op op, int axis,
                                scan_step self) {
    trv_ints others = trv_other_axes(node->outputs->type.rank, &TRV_INTS(axis), NULL);
    trv_ints order = trv_axes_last(node->outputs->type.rank, &others);

    for (size_t i = 0; i < node->output_count; i++) {
        trv_view input = trv_plan_view(planner, node->inputs[i]);
        input = trv_view_transpose(&input, &order);
        TRV_TRY(trv_plan_temporary(planner, trv_type_bytes(&input.type), &self.values[i]));
        trv_view moved = trv_view_dense(self.values[i], &input.type);
        TRV_TRY(trv_plan_copy(planner, &moved, &input));
    }
    self.columns = trv_type_elements(&node->outputs->type) / self.length;
    TRV_TRY(add_scan(planner, node, op, self));

    for (size_t i = 0; i < node->output_count; i++) {
        TRV_TRY(trv_plan_transposed_output(planner, &node->outputs[i], self.values[i], &order));
    }
    return TRV_OK;
}

trv_status trv_plan_scan(trv_planner *planner, const trv_node *node, trv_op op, int axis,
                         bool reverse) {
    const trv_type *type = &node->outputs->type;
    scan_step self = {.reverse = reverse,
                      .length = type->dims[axis],
                      .columns = trv_type_span(type, axis + 1, type->rank)};
    self.sum = op == TRV_OP_ADD && self.columns == 1 ? sums[type->dtype] : NULL;
    TRV_TRY(TRV_NEW(&trv_planner_arena(planner)->allocator, self.values, node->output_count));
    if (!self.sum && self.columns < FEWEST_COLUMNS) {
        return scan_in_front(planner, node, op, axis, self);
    }

    for (size_t i = 0; i < node->output_count; i++) {
        TRV_TRY(trv_plan_update(planner, node->inputs[i], &node->outputs[i], &self.values[i]));
    }
    return add_scan(planner, node, op, self);
}
