// The lowerings of the ops that take weights: linear, embedding, and convert to or from a quantized
// type.
#include "backends/cpu/lowering.h"
#include "backends/cpu/product.h"
#include "kernels/recode.h"

enum {
    TASK_ELEMENTS = 1 << 14,
    LOOKUP_CHUNK = 4 * TRV_QUANT_MAX_BLOCK,
};

static size_t rows_per_task(size_t width) {
    return TASK_ELEMENTS / (width + 1) + 1;
}

// ---- Linear ----

typedef struct rounding_step {
    trv_form_kernel *kernel;
    trv_address in;
    trv_address out;
    size_t token_count;
    size_t depth;
    size_t out_pitch;
} rounding_step;

static void run_rounding(const void *arguments, const trv_frame *frame, size_t task,
                         void *scratch) {
    (void)scratch;
    const rounding_step *step = arguments;
    const float *in = trv_frame_at(frame, step->in);
    char *out = trv_frame_at(frame, step->out);

    size_t first = task * rows_per_task(step->depth);
    size_t end = TRV_MIN(first + rows_per_task(step->depth), step->token_count);
    for (size_t token = first; token < end; token++) {
        step->kernel(out + token * step->out_pitch, in + token * step->depth, step->depth);
    }
}

// Linears that read the same value share its rounded form.
static trv_status plan_tokens(trv_planner *planner, const trv_value *x, trv_product *product) {
    const trv_matmul_method *method = &product->method;
    if (!method->to_form) {
        return trv_plan_dense(planner, x, &product->tokens);
    }
    if (trv_plan_find_shared(planner, x, method->form, &product->tokens)) {
        return TRV_OK;
    }

    rounding_step step = {method->to_form, .token_count = product->token_count,
                          .depth = product->layout.depth, .out_pitch = product->token_pitch};
    TRV_TRY(trv_plan_dense(planner, x, &step.in));
    TRV_TRY(trv_plan_temporary(planner, step.token_count * step.out_pitch, &step.out));

    trv_step description = {
        .name = "round_activations",
        .run_task = run_rounding,
        .task_count = trv_divide_up(step.token_count, rows_per_task(step.depth)),
        .bytes = step.token_count * (step.depth * sizeof(float) + step.out_pitch),
    };
    TRV_TRY(trv_plan_step(planner, description, &step, sizeof step));
    product->tokens = step.out;
    return trv_plan_share(planner, x, method->form, step.out);
}

static const char *linear_name(trv_planner *planner, trv_dtype dtype) {
    trv_writer name = {&trv_planner_arena(planner)->allocator};
    trv_write_format(&name, "linear_%s", trv_dtype_name(dtype));
    return name.bytes.items;
}

trv_status trv_lower_linear(trv_planner *planner, const trv_node *node) {
    const trv_type *x = trv_input_type(node, 0);
    const trv_type *weight = trv_input_type(node, 1);
    trv_product product = {
        .batch_count = 1,
        .token_count = trv_type_span(x, 0, x->rank - 1),
        .row_count = (size_t)weight->dims[0],
        .layout = {weight->dtype, (size_t)weight->dims[1]},
        .is_packed = weight->storage == TRV_PACKED,
    };
    product.method = trv_find_matmul_method(trv_planner_runtime(planner)->isa, weight->dtype,
                                            product.token_count);
    product.token_pitch = trv_form_row_size(product.method.form, product.layout.depth);
    TRV_TRY(plan_tokens(planner, node->inputs[0], &product));

    trv_view weights = trv_plan_view(planner, node->inputs[1]);
    product.weights = weights.address;
    product.layout.row_stride = weights.strides[0];
    product.layout.column_stride = weights.strides[1];
    TRV_TRY(trv_plan_result(planner, node, &product.result));

    const char *name = linear_name(planner, weight->dtype);
    TRV_TRY(TRV_ALLOCATED(name));
    return trv_plan_product(planner, name, &product);
}

// ---- Embedding ----

typedef struct embedding_step {
    trv_address table;
    trv_address ids;
    trv_address out;
    trv_type table_type;
    trv_dtype id_dtype;
    size_t id_count;
} embedding_step;

static size_t clamped_id(const embedding_step *step, const void *ids, size_t index) {
    int64_t id = trv_element_get_i64(step->id_dtype, ids, index);
    if (id < 0 && step->id_dtype != TRV_U64) {
        return 0;
    }
    return TRV_MIN((size_t)id, (size_t)step->table_type.dims[0] - 1);
}

static void look_up(trv_isa isa, float *out, const void *table, const trv_type *type, size_t row) {
    size_t width = (size_t)type->dims[1];
    if (type->storage != TRV_PACKED) {
        const char *source = (const char *)table + trv_dtype_bytes(type->dtype, row * width);
        trv_recode(isa, TRV_F32, out, type->dtype, source, width);
        return;
    }

    for (size_t start = 0; start < width; start += LOOKUP_CHUNK) {
        uint32_t source[LOOKUP_CHUNK];
        size_t count = TRV_MIN(width - start, LOOKUP_CHUNK);
        trv_unpack_row(type->dtype, source, table, width, row, start, count);
        trv_recode(isa, TRV_F32, out + start, type->dtype, source, count);
    }
}

static void run_embedding(const void *arguments, const trv_frame *frame, size_t task,
                          void *scratch) {
    (void)scratch;
    const embedding_step *step = arguments;
    size_t width = (size_t)step->table_type.dims[1];
    float *out = trv_frame_at(frame, step->out);

    size_t first = task * rows_per_task(width);
    size_t end = TRV_MIN(first + rows_per_task(width), step->id_count);
    for (size_t i = first; i < end; i++) {
        look_up(frame->runtime->isa, out + i * width, trv_frame_at(frame, step->table),
                &step->table_type, clamped_id(step, trv_frame_at(frame, step->ids), i));
    }
}

trv_status trv_lower_embedding(trv_planner *planner, const trv_node *node) {
    const trv_type *ids = trv_input_type(node, 1);
    embedding_step step = {.table_type = *trv_input_type(node, 0),
                           .id_dtype = ids->dtype,
                           .id_count = trv_type_elements(ids)};
    TRV_TRY(trv_plan_dense(planner, node->inputs[0], &step.table));
    TRV_TRY(trv_plan_dense(planner, node->inputs[1], &step.ids));
    TRV_TRY(trv_plan_output(planner, &node->outputs[0], &step.out));

    trv_step description = {
        .name = "embedding",
        .run_task = run_embedding,
        .task_count = trv_divide_up(step.id_count, rows_per_task((size_t)step.table_type.dims[1])),
        .bytes = trv_type_bytes(&node->outputs[0].type),
    };
    return trv_plan_step(planner, description, &step, sizeof step);
}

// ---- Convert ----

typedef struct recode_step {
    trv_address in;
    trv_address out;
    trv_dtype from;
    trv_dtype to;
    size_t count;
} recode_step;

static void run_recode(const void *arguments, const trv_frame *frame, size_t task, void *scratch) {
    (void)scratch;
    const recode_step *step = arguments;
    size_t start = task * TASK_ELEMENTS;
    const char *in = trv_frame_at(frame, step->in);
    char *out = trv_frame_at(frame, step->out);

    trv_recode(frame->runtime->isa, step->to, out + trv_dtype_bytes(step->to, start), step->from,
               in + trv_dtype_bytes(step->from, start),
               TRV_MIN(step->count - start, TASK_ELEMENTS));
}

trv_status trv_lower_convert(trv_planner *planner, const trv_node *node) {
    const trv_type *from = trv_input_type(node, 0);
    const trv_type *to = &node->outputs[0].type;
    TRV_REQUIRE(from->storage == TRV_DENSE, TRV_UNSUPPORTED,
                "cannot convert %s: expected dense storage", TRV_SHOW_TYPE(from));

    recode_step step = {.from = from->dtype, .to = to->dtype, .count = trv_type_elements(to)};
    TRV_TRY(trv_plan_dense(planner, node->inputs[0], &step.in));
    TRV_TRY(trv_plan_output(planner, &node->outputs[0], &step.out));

    trv_step description = {
        .name = trv_dtype_is(to->dtype, TRV_KIND_QUANTIZED) ? "quantize" : "dequantize",
        .run_task = run_recode,
        .task_count = trv_divide_up(step.count, TASK_ELEMENTS),
        .bytes = trv_type_bytes(from) + trv_type_bytes(to),
    };
    return trv_plan_step(planner, description, &step, sizeof step);
}
