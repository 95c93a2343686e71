// The lowering of dot. Both operands are seen as [batch, free, contracted], and summed in one of
// four types:
//
//   result               sums in       kernels
//   f16, bf16, f32       f32           the packed ones of product.h, unless the result is tiny
//   f64                  f64           plain dot products
//   bool, up to 32 bits  32-bit ints   plain dot products
//   64-bit integers      64-bit ints   plain dot products
#include "backends/cpu/lowering.h"
#include "backends/cpu/product.h"
#include "ir/ops/attributes.h"
#include "ir/shape.h"

enum {
    BATCH,
    FREE,
    CONTRACTED,
};

enum {
    TASK_PRODUCTS = 1 << 17,
    TASK_ROWS_SIZE = 128 << 10,
};

trv_ints trv_dot_order(int rank, const trv_ints *batch, const trv_ints *contracted) {
    trv_ints order = *batch;
    trv_ints free_axes = trv_other_axes(rank, batch, contracted);
    for (int i = 0; i < free_axes.count; i++) {
        trv_ints_push(&order, free_axes.values[i]);
    }
    for (int i = 0; i < contracted->count; i++) {
        trv_ints_push(&order, contracted->values[i]);
    }
    return order;
}

static trv_ints merged_dims(const trv_type *ordered, int batch_rank, int contracted_rank) {
    int free_end = ordered->rank - contracted_rank;
    return TRV_INTS((int64_t)trv_type_span(ordered, 0, batch_rank),
                    (int64_t)trv_type_span(ordered, batch_rank, free_end),
                    (int64_t)trv_type_span(ordered, free_end, ordered->rank));
}

bool trv_dot_view(const trv_view *view, const trv_ints *batch, const trv_ints *contracted,
                  trv_view *out_view) {
    trv_ints order = trv_dot_order(view->type.rank, batch, contracted);
    trv_view ordered = trv_view_transpose(view, &order);
    trv_ints dims = merged_dims(&ordered.type, batch->count, contracted->count);
    if (trv_view_reshape(&ordered, &dims, out_view)) {
        return true;
    }
    *out_view = ordered;
    return false;
}

static trv_status view_operand(trv_planner *planner, const trv_value *value, const trv_ints *batch,
                               const trv_ints *contracted, trv_view *out_view) {
    trv_view view = trv_plan_view(planner, value);
    if (trv_dot_view(&view, batch, contracted, out_view)) {
        return TRV_OK;
    }

    trv_address address = {0};
    TRV_TRY(trv_plan_compact(planner, out_view, &address));
    trv_type type =
        trv_type_of(view.type.dtype, merged_dims(&out_view->type, batch->count, contracted->count));
    *out_view = trv_view_dense(address, &type);
    return TRV_OK;
}

static trv_status make_dense(trv_planner *planner, trv_view *view, trv_dtype dtype) {
    trv_type type = trv_type_with_dtype(&view->type, dtype);
    trv_address address = {0};
    TRV_TRY(trv_plan_compact(planner, view, &address));

    if (dtype != view->type.dtype) {
        trv_address source = address;
        TRV_TRY(trv_plan_temporary(planner, trv_type_bytes(&type), &address));
        TRV_TRY(trv_plan_convert(planner, address, dtype, source, view->type.dtype,
                                 trv_type_elements(&type)));
    }
    *view = trv_view_dense(address, &type);
    return TRV_OK;
}

static trv_dtype sum_dtype(trv_dtype result) {
    if (trv_dtype_size(result) == 8) {
        return result;
    }
    if (trv_dtype_is(result, TRV_KIND_FLOAT)) {
        return TRV_F32;
    }
    return result == TRV_U32 ? TRV_U32 : TRV_I32;
}

// ---- The packed kernels ----

static trv_status prepare_packed(trv_planner *planner, trv_view *tokens, trv_view *weights) {
    bool has_rows = tokens->strides[CONTRACTED] == 1 && tokens->strides[FREE] >= 0;
    if (tokens->type.dtype != TRV_F32 || !has_rows) {
        TRV_TRY(make_dense(planner, tokens, TRV_F32));
    }
    return trv_dtype_is_packable(weights->type.dtype) ? TRV_OK
                                                      : make_dense(planner, weights, TRV_F32);
}

static trv_status plan_packed(trv_planner *planner, const trv_view *tokens, const trv_view *weights,
                              const trv_result *result) {
    trv_dtype dtype = weights->type.dtype;
    size_t token_count = (size_t)tokens->type.dims[FREE];
    trv_product product = {
        .batch_count = (size_t)tokens->type.dims[BATCH],
        .token_count = token_count,
        .row_count = (size_t)weights->type.dims[FREE],
        .method = trv_find_matmul_method(trv_planner_runtime(planner)->isa, dtype, token_count),
        .tokens = tokens->address,
        .token_batch_pitch = tokens->strides[BATCH] * (ptrdiff_t)sizeof(float),
        .token_pitch = (size_t)tokens->strides[FREE] * sizeof(float),
        .weights = weights->address,
        .weight_batch_pitch = weights->strides[BATCH] * (ptrdiff_t)trv_dtype_size(dtype),
        .layout = {dtype, (size_t)weights->type.dims[CONTRACTED], weights->strides[FREE],
                   weights->strides[CONTRACTED]},
        .result = *result,
    };
    return trv_plan_product(planner, "dot_packed", &product);
}

// ---- Plain dot products ----

// A task takes some lines of the result, [batch, free of a], and some of its columns.
typedef struct plain_step {
    trv_dot_kernel *kernel;
    trv_address a;
    trv_address b;
    trv_result result;
    size_t element_size;
    size_t depth;

    size_t line_count;
    size_t batch_lines;
    size_t task_lines;
    size_t column_count;
    size_t task_columns;
} plain_step;

static void run_plain(const void *arguments, const trv_frame *frame, size_t task, void *scratch) {
    const plain_step *step = arguments;
    size_t line_tasks = trv_divide_up(step->line_count, step->task_lines);
    size_t first = task % line_tasks * step->task_lines;
    size_t lines = TRV_MIN(step->task_lines, step->line_count - first);
    size_t column = task / line_tasks * step->task_columns;
    size_t columns = TRV_MIN(step->task_columns, step->column_count - column);

    const char *a = trv_frame_at(frame, step->a);
    const char *b = trv_frame_at(frame, step->b);
    char *out = trv_frame_at(frame, step->result.address);
    size_t row_size = step->depth * step->element_size;
    for (size_t line = first; line < first + lines; line++) {
        size_t b_row = line / step->batch_lines * step->column_count + column;
        step->kernel(out + (line * step->column_count + column) * step->element_size,
                     a + line * row_size, b + b_row * row_size, columns, step->depth);
    }
    trv_result_finish(&step->result, frame, first * step->column_count + column, lines, columns,
                      step->column_count, scratch);
}

static trv_status plan_plain(trv_planner *planner, const trv_view *a, const trv_view *b,
                             const trv_result *result) {
    plain_step step = {
        .kernel = trv_matmul_kernels_of(trv_planner_runtime(planner)->isa)->dots[a->type.dtype],
        .a = a->address,
        .b = b->address,
        .result = *result,
        .element_size = trv_dtype_size(a->type.dtype),
        .depth = (size_t)a->type.dims[CONTRACTED],
        .line_count = trv_type_span(&a->type, BATCH, CONTRACTED),
        .batch_lines = (size_t)a->type.dims[FREE],
        .column_count = (size_t)b->type.dims[FREE],
    };
    size_t fitting = TASK_ROWS_SIZE / step.element_size / (step.depth + 1) + 1;
    step.task_columns = TRV_MIN(fitting, step.column_count);
    step.task_lines = TASK_PRODUCTS / (step.task_columns * (step.depth + 16)) + 1;

    trv_step description = {
        .name = "dot",
        .run_task = run_plain,
        .task_count = trv_divide_up(step.line_count, step.task_lines) *
                      trv_divide_up(step.column_count, step.task_columns),
        .scratch_size = result->scratch_size,
        .bytes = trv_type_bytes(&a->type) + trv_type_bytes(&b->type),
        .operations = 2 * (uint64_t)step.line_count * step.column_count * step.depth,
    };
    return trv_plan_step(planner, description, &step, sizeof step);
}

// ---- The lowering ----

static trv_status plan_sums(trv_planner *planner, const trv_node *node, trv_dtype dtype,
                            trv_result *out_result) {
    const trv_dot_attributes *axes = node->attributes;
    trv_view a;
    trv_view b;
    TRV_TRY(view_operand(planner, node->inputs[0], &axes->a_batch, &axes->a_contracted, &a));
    TRV_TRY(view_operand(planner, node->inputs[1], &axes->b_batch, &axes->b_contracted, &b));

    // A single column of results lies in memory as a single line does, and that fills the lanes.
    trv_view *tokens = b.type.dims[FREE] == 1 ? &b : &a;
    trv_view *weights = b.type.dims[FREE] == 1 ? &a : &b;
    bool is_packed = dtype == TRV_F32 &&
                     TRV_MAX(a.type.dims[FREE], b.type.dims[FREE]) >= TRV_PRODUCT_FEWEST_ROWS;
    if (is_packed) {
        TRV_TRY(prepare_packed(planner, tokens, weights));
    } else {
        TRV_TRY(make_dense(planner, &a, dtype));
        TRV_TRY(make_dense(planner, &b, dtype));
    }

    trv_type sums = trv_type_with_dtype(&node->outputs[0].type, dtype);
    if (dtype == node->outputs[0].type.dtype) {
        TRV_TRY(trv_plan_result(planner, node, out_result));
    } else {
        TRV_TRY(trv_plan_temporary(planner, trv_type_bytes(&sums), &out_result->address));
    }
    return is_packed ? plan_packed(planner, tokens, weights, out_result)
                     : plan_plain(planner, &a, &b, out_result);
}

trv_status trv_lower_dot(trv_planner *planner, const trv_node *node) {
    const trv_type *type = &node->outputs[0].type;
    trv_dtype dtype = sum_dtype(type->dtype);
    trv_result sums = {0};
    TRV_TRY(plan_sums(planner, node, dtype, &sums));
    if (dtype == type->dtype) {
        return TRV_OK;
    }

    trv_address out = {0};
    TRV_TRY(trv_plan_output(planner, &node->outputs[0], &out));
    return trv_plan_convert(planner, out, type->dtype, sums.address, dtype,
                            trv_type_elements(type));
}
