// Divides a product into tasks. Each takes a range of tokens and a range of row groups of one
// batch, and always the whole depth, so the division changes no bit of the result.
#include "backends/cpu/product.h"

enum {
    // What a task reads again and again is to stay in a core's L2 cache.
    TOKEN_BLOCK_SIZE = 192 << 10,
    PACKING_SIZE = 192 << 10,
    FEWEST_BLOCK_TOKENS = 30,

    // A task that packs its own weights wants this many tokens to pay for it.
    TOKENS_PER_PACKING = 256,

    // In nanoseconds: what is worth sharing between threads, and what keeps them evenly busy.
    SHORTEST_SHARED_TIME = 4000,
    TASK_TIME = 60000,
};

typedef struct product_step {
    trv_product product;
    trv_isa isa;
    size_t group_count;
    size_t group_size;

    size_t row_tasks;
    size_t token_tasks;
    size_t block_tokens; // A task gives the kernel this many at a time.

    // A task's scratch:  | the kernel's, and then the epilogue's | weights that it packs |
    size_t packing_offset;
} product_step;

typedef struct range {
    size_t start;
    size_t count;
} range;

// Share number `index` of `parts` nearly equal ones.
static range share_of(size_t total, size_t parts, size_t index) {
    if (parts == 1) {
        return (range){0, total};
    }
    size_t longer = total % parts;
    return (range){index * (total / parts) + TRV_MIN(index, longer),
                   total / parts + (index < longer)};
}

static const void *weights_of(const product_step *step, const trv_frame *frame, size_t batch,
                              range rows, void *scratch) {
    const trv_product *product = &step->product;
    const char *weights = trv_frame_at(frame, product->weights);
    if (product->is_packed) {
        return weights + rows.start / TRV_GROUP_ROWS * step->group_size;
    }

    void *packed = (char *)scratch + step->packing_offset;
    weights += (ptrdiff_t)batch * product->weight_batch_pitch;
    weights += trv_matrix_row_offset(&product->layout, rows.start);
    trv_pack_rows(step->isa, packed, weights, &product->layout, rows.count);
    return packed;
}

static void run_product(const void *arguments, const trv_frame *frame, size_t task, void *scratch) {
    const product_step *step = arguments;
    const trv_product *product = &step->product;
    size_t batch = task / step->row_tasks / step->token_tasks;
    range tokens = share_of(product->token_count, step->token_tasks,
                            task / step->row_tasks % step->token_tasks);
    range groups = share_of(step->group_count, step->row_tasks, task % step->row_tasks);
    range rows = {groups.start * TRV_GROUP_ROWS};
    rows.count = TRV_MIN(groups.count * TRV_GROUP_ROWS, product->row_count - rows.start);

    trv_matmul_block block = {
        .dtype = product->layout.dtype,
        .depth = product->layout.depth,
        .weights = weights_of(step, frame, batch, rows, scratch),
        .row_count = rows.count,
        .token_pitch = product->token_pitch,
        .out_pitch = product->row_count,
        .scratch = scratch,
    };
    const char *batch_tokens = (const char *)trv_frame_at(frame, product->tokens) +
                               (ptrdiff_t)batch * product->token_batch_pitch;

    size_t block_count = trv_divide_up(tokens.count, step->block_tokens);
    for (size_t i = 0; i < block_count; i++) {
        range part = share_of(tokens.count, block_count, i);
        size_t token = tokens.start + part.start;
        size_t start = (batch * product->token_count + token) * product->row_count + rows.start;

        block.tokens = batch_tokens + token * product->token_pitch;
        block.token_count = part.count;
        block.out = (float *)trv_frame_at(frame, product->result.address) + start;
        product->method.multiply(&block);
        trv_result_finish(&product->result, frame, start, part.count, rows.count,
                          product->row_count, scratch);
    }
}

// A rough time for one thread, in nanoseconds: reading the weights, and multiplying.
static double estimate_time(const product_step *step) {
    const trv_product *product = &step->product;
    bool is_quantized = trv_dtype_is(product->layout.dtype, TRV_KIND_QUANTIZED);
    double group_products =
        (double)product->token_count * TRV_GROUP_ROWS * (double)(product->layout.depth + 8);
    double group_time = (double)step->group_size / 16 + group_products / (is_quantized ? 96 : 48);
    return (double)product->batch_count * (double)step->group_count * group_time;
}

static size_t wanted_tasks(const product_step *step, size_t thread_count) {
    double time = estimate_time(step);
    size_t sharing = (size_t)TRV_MIN(time / SHORTEST_SHARED_TIME + 1, (double)thread_count);
    return trv_round_up((size_t)TRV_MIN(time / TASK_TIME, 1e6) + 1, sharing);
}

static void divide(product_step *step, size_t thread_count) {
    const trv_product *product = &step->product;
    size_t token_size = trv_form_row_size(product->method.form, product->layout.depth);
    size_t fitting =
        TOKEN_BLOCK_SIZE / (token_size + 1) / FEWEST_BLOCK_TOKENS * FEWEST_BLOCK_TOKENS;
    step->block_tokens = TRV_MIN(TRV_MAX(fitting, FEWEST_BLOCK_TOKENS), TRV_MATMUL_MAX_TOKENS);

    size_t tasks = trv_divide_up(wanted_tasks(step, thread_count), product->batch_count);
    size_t token_blocks = trv_divide_up(product->token_count, step->block_tokens);
    if (product->is_packed) {
        // An epilogue and the tokens' way into the cache both cost less over many rows.
        size_t most_row_tasks =
            token_blocks > 1 ? trv_divide_up(step->group_count, 8) : step->group_count;
        size_t row_tasks = TRV_MIN(trv_divide_up(tasks, token_blocks), most_row_tasks);
        step->token_tasks = token_blocks;
        step->row_tasks = token_blocks < thread_count && tasks > 1
                              ? trv_round_up(row_tasks, thread_count)
                              : row_tasks;
        step->row_tasks = TRV_MIN(step->row_tasks, step->group_count);
        return;
    }

    size_t task_groups = TRV_MAX(PACKING_SIZE / (step->group_size + 1), 1);
    step->token_tasks = TRV_MAX(product->token_count / TOKENS_PER_PACKING, 1);
    size_t sharing = trv_divide_up(TRV_MIN(tasks, 4 * thread_count), step->token_tasks);
    step->row_tasks = TRV_MAX(trv_divide_up(step->group_count, task_groups), sharing);
    step->row_tasks = TRV_MIN(step->row_tasks, step->group_count);
}

trv_status trv_plan_product(trv_planner *planner, const char *name, const trv_product *product) {
    const trv_runtime *runtime = trv_planner_runtime(planner);
    const trv_matrix_layout *layout = &product->layout;
    product_step step = {*product, runtime->isa};
    step.group_count = trv_divide_up(product->row_count, TRV_GROUP_ROWS);
    step.group_size = trv_packed_group_size(layout->dtype, layout->depth);
    divide(&step, trv_pool_thread_count(runtime->pool));

    size_t kernel_size = product->method.form == TRV_FORM_F32 ? 0 : TRV_MATMUL_SCRATCH_SIZE;
    step.packing_offset =
        trv_round_up(TRV_MAX(kernel_size, product->result.scratch_size), TRV_ALIGNMENT);
    size_t packing_size = trv_divide_up(step.group_count, step.row_tasks) * step.group_size;

    uint64_t rows = (uint64_t)product->batch_count * product->row_count;
    trv_step description = {
        .name = name,
        .run_task = run_product,
        .task_count = product->batch_count * step.token_tasks * step.row_tasks,
        .scratch_size = step.packing_offset + (product->is_packed ? 0 : packing_size),
        .bytes = rows * trv_dtype_bytes(layout->dtype, layout->depth),
        .operations = 2 * rows * product->token_count * layout->depth,
    };
    return trv_plan_step(planner, description, &step, sizeof step);
}
