// Cholesky and LU factorization and triangular solves, in place, as operations on rows. A task
// takes whole matrices or, in a solve, a strip of the right-hand side's columns.
#include <math.h>

#include "backends/cpu/lowering.h"
#include "base/arithmetic.h"
#include "ir/ops/regions.h"
#include "kernels/elimination.h"

enum {
    TASK_OPERATIONS = 1 << 16,
    PANEL_COLUMNS = 32, // The rows of a panel's U stay in cache while the rest is updated.
    STRIP_COLUMNS = 64,
};

typedef struct matrix {
    const trv_row_operations *operations;
    trv_dtype dtype;
    size_t rows;
    size_t columns;
    char *data;
} matrix;

typedef struct matrix_step matrix_step;

struct matrix_step {
    void (*process)(const matrix_step *step, const matrix *x, const trv_frame *frame, size_t job);
    matrix shape;
    trv_address matrices;
    trv_address other; // A solve's triangles, or LU's pivots.
    trv_triangle_attributes triangle;
    size_t strips;
    size_t job_count;
    size_t task_jobs;
};

static char *at(const matrix *x, size_t row, size_t column) {
    return x->data + (row * x->columns + column) * trv_dtype_size(x->dtype);
}

static double get(const matrix *x, size_t row, size_t column) {
    const void *element = at(x, row, column);
    return x->dtype == TRV_F32 ? *(const float *)element : *(const double *)element;
}

static void set(const matrix *x, size_t row, size_t column, double value) {
    trv_element_set_f64(x->dtype, at(x, row, column), 0, value);
}

// Makes U = L^T in the upper triangle, a row at a time: U[i] = (A[i] - sum of U[k][i] U[k]) /
// U[i][i].
static bool factor_upper(const matrix *x) {
    size_t size = x->rows;
    for (size_t i = 0; i < size; i++) {
        x->operations->subtract(at(x, i, i), size - i, at(x, 0, i), size, at(x, 0, i), size, i);
        if (!(get(x, i, i) > 0)) {
            return false;
        }
        set(x, i, i, sqrt(get(x, i, i)));
        x->operations->divide(at(x, i, i + 1), size - i - 1, 1, get(x, i, i));
    }
    return true;
}

static void cholesky(const matrix_step *step, const matrix *x, const trv_frame *frame, size_t job) {
    (void)step, (void)frame, (void)job;
    bool is_definite = factor_upper(x);
    for (size_t i = 0; i < x->rows; i++) {
        memset(at(x, i, 0), 0, i * trv_dtype_size(x->dtype));
        for (size_t column = i; !is_definite && column < x->columns; column++) {
            set(x, i, column, NAN);
        }
    }
}

static void solve(const matrix_step *step, const matrix *x, const trv_frame *frame, size_t job) {
    size_t size = x->rows;
    matrix a = {x->operations, x->dtype, size, size, trv_frame_at(frame, step->other)};
    a.data = at(&a, job / step->strips * size, 0);
    size_t column = job % step->strips * STRIP_COLUMNS;
    size_t width = TRV_MIN(STRIP_COLUMNS, x->columns - column);

    for (size_t solved = 0; solved < size; solved++) {
        size_t row = step->triangle.lower ? solved : size - 1 - solved;
        size_t first = step->triangle.lower ? 0 : row + 1;
        if (solved > 0) {
            x->operations->subtract(at(x, row, column), width, at(&a, row, first), 1,
                                    at(x, first, column), x->columns, solved);
        }
        if (!step->triangle.unit_diagonal) {
            x->operations->divide(at(x, row, column), width, 1, get(&a, row, row));
        }
    }
}

static void swap_rows(const matrix *x, size_t first, size_t second) {
    char buffer[512];
    size_t size = x->columns * trv_dtype_size(x->dtype);
    for (size_t done = 0; first != second && done < size; done += sizeof buffer) {
        size_t part = TRV_MIN(sizeof buffer, size - done);
        memcpy(buffer, at(x, first, 0) + done, part);
        memcpy(at(x, first, 0) + done, at(x, second, 0) + done, part);
        memcpy(at(x, second, 0) + done, buffer, part);
    }
}

// Eliminates one column, within the panel that ends at `end`. As in LAPACK, a column of zeros is
// left as it is.
static size_t eliminate_column(const matrix *x, size_t column, size_t end) {
    size_t pivot = column;
    double greatest = fabs(get(x, column, column));
    for (size_t row = column + 1; row < x->rows; row++) {
        if (fabs(get(x, row, column)) > greatest) {
            greatest = fabs(get(x, row, column));
            pivot = row;
        }
    }
    swap_rows(x, column, pivot);
    if (greatest == 0 || column + 1 == x->rows) {
        return pivot;
    }

    x->operations->divide(at(x, column + 1, column), x->rows - column - 1, x->columns,
                          get(x, column, column));
    for (size_t row = column + 1; row < x->rows; row++) {
        x->operations->subtract(at(x, row, column + 1), end - column - 1, at(x, row, column), 1,
                                at(x, column, column + 1), x->columns, 1);
    }
    return pivot;
}

static void lu(const matrix_step *step, const matrix *x, const trv_frame *frame, size_t job) {
    size_t size = TRV_MIN(x->rows, x->columns);
    int32_t *pivots = (int32_t *)trv_frame_at(frame, step->other) + job * size;

    for (size_t start = 0; start < size; start += PANEL_COLUMNS) {
        size_t end = TRV_MIN(start + PANEL_COLUMNS, size);
        for (size_t column = start; column < end; column++) {
            pivots[column] = (int32_t)eliminate_column(x, column, end);
        }
        for (size_t row = start + 1; row < x->rows; row++) {
            x->operations->subtract(at(x, row, end), x->columns - end, at(x, row, start), 1,
                                    at(x, start, end), x->columns, TRV_MIN(row, end) - start);
        }
    }
}

static void run_matrices(const void *arguments, const trv_frame *frame, size_t task,
                         void *scratch) {
    (void)scratch;
    const matrix_step *step = arguments;
    size_t end = TRV_MIN((task + 1) * step->task_jobs, step->job_count);
    for (size_t job = task * step->task_jobs; job < end; job++) {
        matrix x = step->shape;
        x.data = trv_frame_at(frame, step->matrices);
        x.data = at(&x, job / step->strips * x.rows, 0);
        step->process(step, &x, frame, job);
    }
}

static trv_status add_step(trv_planner *planner, const trv_node *node, matrix_step self) {
    const trv_type *type = &node->outputs->type;
    const trv_elimination_kernels *kernels =
        trv_elimination_kernels_of(trv_planner_runtime(planner)->isa);
    self.shape = (matrix){type->dtype == TRV_F32 ? &kernels->f32 : &kernels->f64, type->dtype,
                          type->dims[type->rank - 2], type->dims[type->rank - 1]};
    self.strips = self.process == solve ? trv_divide_up(self.shape.columns, STRIP_COLUMNS) : 1;
    self.job_count = trv_type_span(type, 0, type->rank - 2) * self.strips;

    double operations = (double)trv_type_elements(type) * (double)self.shape.rows;
    self.task_jobs = 1 + (size_t)(TASK_OPERATIONS * (double)self.job_count / operations);
    trv_step step = {
        trv_ops[node->op].name, run_matrices, trv_divide_up(self.job_count, self.task_jobs),
        .bytes = 2 * trv_type_bytes(type), .operations = (uint64_t)fmin(operations, 1e18)};
    return trv_plan_step(planner, step, &self, sizeof self);
}

static trv_view transposed(const trv_view *view) {
    trv_ints order = trv_ints_range(0, view->type.rank);
    order.values[order.count - 2] = order.count - 1;
    order.values[order.count - 1] = order.count - 2;
    return trv_view_transpose(view, &order);
}

trv_status trv_lower_cholesky(trv_planner *planner, const trv_node *node) {
    trv_view a = trv_plan_view(planner, node->inputs[0]);
    trv_view upper = trv_view_dense((trv_address){0}, &a.type);
    TRV_TRY(trv_plan_temporary(planner, trv_type_bytes(&a.type), &upper.address));
    a = transposed(&a);
    TRV_TRY(trv_plan_copy(planner, &upper, &a));
    TRV_TRY(add_step(planner, node, (matrix_step){cholesky, .matrices = upper.address}));

    trv_view lower = transposed(&upper);
    trv_view result = upper;
    TRV_TRY(trv_plan_output(planner, node->outputs, &result.address));
    return trv_plan_copy(planner, &result, &lower);
}

trv_status trv_lower_triangular_solve(trv_planner *planner, const trv_node *node) {
    matrix_step self = {solve, .triangle = *(const trv_triangle_attributes *)node->attributes};
    TRV_TRY(trv_plan_dense(planner, node->inputs[0], &self.other));
    TRV_TRY(trv_plan_update(planner, node->inputs[1], node->outputs, &self.matrices));
    return add_step(planner, node, self);
}

trv_status trv_lower_lu(trv_planner *planner, const trv_node *node) {
    matrix_step self = {lu};
    TRV_TRY(trv_plan_update(planner, node->inputs[0], &node->outputs[0], &self.matrices));
    TRV_TRY(trv_plan_output(planner, &node->outputs[1], &self.other));
    return add_step(planner, node, self);
}
