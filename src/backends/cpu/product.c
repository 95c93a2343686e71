// Divides a product into tasks. Each takes a range of tokens and a range of row groups of one
// batch, and always the whole depth, so the division changes no bit of the result.
#include "backends/cpu/product.h"

enum {
    // A kernel gets this many tokens at a time, which the sizes of all tiles divide.
    BLOCK_TOKENS = 120,

    // What pays for bringing a block of tokens into the cache, and for packing weights.
    FEWEST_TASK_GROUPS = 16,
    TOKENS_PER_PACKING = 512,

    // The weights that a task packs are to stay in its L2 cache, and the sums of a task that reads
    // columns in its L1 cache.
    PACKING_SIZE = 256 << 10,
    COLUMN_TASK_GROUPS = 128,

    // In nanoseconds: what is worth sharing between threads, and what keeps them evenly busy.
    SHORTEST_SHARED_TIME = 4000,
    TASK_TIME = 60000,
};

_Static_assert(BLOCK_TOKENS <= TRV_MATMUL_MAX_TOKENS, "a block must fit the kernels");

typedef struct product_step {
    trv_product product;
    size_t group_count;
    size_t group_size;
    size_t group_step; // Tasks start at a multiple of this many groups.

    size_t row_tasks;
    size_t token_tasks;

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

typedef struct product_task {
    size_t batch;
    range tokens;
    range rows;
    const char *batch_tokens;
    const char *weights; // The first row's, or its group's if they are packed.
} product_task;

static product_task task_of(const product_step *step, const trv_frame *frame, size_t index) {
    const trv_product *product = &step->product;
    product_task task = {index / step->row_tasks / step->token_tasks};
    task.tokens = share_of(product->token_count, step->token_tasks,
                           index / step->row_tasks % step->token_tasks);

    range steps = share_of(trv_divide_up(step->group_count, step->group_step), step->row_tasks,
                           index % step->row_tasks);
    range groups = {steps.start * step->group_step, steps.count * step->group_step};
    task.rows.start = groups.start * TRV_GROUP_ROWS;
    task.rows.count = TRV_MIN(groups.count * TRV_GROUP_ROWS, product->row_count - task.rows.start);

    task.batch_tokens = trv_frame_at(frame, product->tokens);
    task.batch_tokens += (ptrdiff_t)task.batch * product->token_batch_pitch;
    task.weights = trv_frame_at(frame, product->weights);
    task.weights += (ptrdiff_t)task.batch * product->weight_batch_pitch;
    task.weights += product->is_packed ? (ptrdiff_t)(groups.start * step->group_size)
                                       : trv_matrix_row_offset(&product->layout, task.rows.start);
    return task;
}

static void run_blocks(const void *arguments, const trv_frame *frame, size_t index, void *scratch) {
    const product_step *step = arguments;
    const trv_product *product = &step->product;
    product_task task = task_of(step, frame, index);
    if (!product->is_packed) {
        char *packed = (char *)scratch + step->packing_offset;
        trv_pack_rows(frame->runtime->isa, packed, task.weights, &product->layout, task.rows.count);
        task.weights = packed;
    }

    trv_matmul_block block = {
        .dtype = product->layout.dtype,
        .depth = product->layout.depth,
        .weights = task.weights,
        .row_count = task.rows.count,
        .token_pitch = product->token_pitch,
        .out_pitch = product->row_count,
        .scratch = scratch,
        .read_pattern = frame->runtime->read_pattern,
    };
    size_t block_count = trv_divide_up(task.tokens.count, BLOCK_TOKENS);
    for (size_t i = 0; i < block_count; i++) {
        range tokens = share_of(task.tokens.count, block_count, i);
        size_t token = task.tokens.start + tokens.start;
        size_t start =
            (task.batch * product->token_count + token) * product->row_count + task.rows.start;

        block.tokens = task.batch_tokens + token * product->token_pitch;
        block.token_count = tokens.count;
        block.out = (float *)trv_frame_at(frame, product->result.address) + start;
        product->method.multiply(&block);
        trv_result_finish(&product->result, frame, start, tokens.count, task.rows.count,
                          product->row_count, scratch);
    }
}

// One token reads each weight once, so packing would not pay, where the lanes can do without it.
static bool reads_columns(const trv_product *product) {
    return !product->is_packed && product->token_count == 1 && product->layout.dtype == TRV_F32 &&
           product->layout.row_stride == 1;
}

static void run_columns(const void *arguments, const trv_frame *frame, size_t index,
                        void *scratch) {
    const product_step *step = arguments;
    const trv_product *product = &step->product;
    product_task task = task_of(step, frame, index);
    size_t start = task.batch * product->row_count + task.rows.start;

    trv_matmul_kernels_of(frame->runtime->isa)
        ->columns((float *)trv_frame_at(frame, product->result.address) + start,
                  (const float *)task.batch_tokens, (const float *)task.weights,
                  product->layout.column_stride, task.rows.count, product->layout.depth);
    trv_result_finish(&product->result, frame, start, 1, task.rows.count, product->row_count,
                      scratch);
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

// The kernel's own step, or less where that would leave threads waiting. Two groups are nearly as
// fast as four, but one is not.
static size_t choose_group_step(const product_step *step, size_t sharing) {
    size_t groups = step->product.method.group_step;
    for (; groups > 1; groups /= 2) {
        size_t tasks = trv_divide_up(step->group_count, groups) * step->token_tasks *
                       step->product.batch_count;
        bool is_even = tasks % sharing == 0 || tasks >= 8 * sharing;
        if (groups > 2 ? is_even : tasks >= sharing) {
            break;
        }
    }
    return groups;
}

static void divide(product_step *step, size_t thread_count) {
    const trv_product *product = &step->product;
    size_t tasks = trv_divide_up(wanted_tasks(step, thread_count), product->batch_count);
    size_t sharing = TRV_MIN(tasks, thread_count);

    size_t row_tasks = 0;
    if (product->is_packed) {
        step->token_tasks = trv_divide_up(product->token_count, BLOCK_TOKENS);
        size_t most =
            step->token_tasks > 1 ? trv_divide_up(step->group_count, FEWEST_TASK_GROUPS) : tasks;
        row_tasks = TRV_MIN(trv_divide_up(tasks, step->token_tasks), most);
    } else {
        size_t fitting = reads_columns(product) ? COLUMN_TASK_GROUPS
                                                : PACKING_SIZE / TRV_MAX(step->group_size, 1);
        step->token_tasks = TRV_MAX(product->token_count / TOKENS_PER_PACKING, 1);
        row_tasks = trv_divide_up(step->group_count, TRV_MAX(fitting, 1));
    }

    // Unless there are many tasks, each thread is to get as many as the others.
    if (step->token_tasks % sharing != 0 && step->token_tasks * row_tasks < 8 * sharing) {
        row_tasks = trv_round_up(row_tasks, sharing);
    }

    step->group_step = choose_group_step(step, sharing);
    step->row_tasks = TRV_MIN(row_tasks, trv_divide_up(step->group_count, step->group_step));
}

trv_status trv_plan_product(trv_planner *planner, const char *name, const trv_product *product) {
    const trv_runtime *runtime = trv_planner_runtime(planner);
    const trv_matrix_layout *layout = &product->layout;
    product_step step = {*product};
    step.group_count = trv_divide_up(product->row_count, TRV_GROUP_ROWS);
    step.group_size = trv_packed_group_size(layout->dtype, layout->depth);
    divide(&step, trv_pool_thread_count(runtime->pool));

    size_t kernel_size = product->method.form == TRV_FORM_F32 ? 0 : TRV_MATMUL_SCRATCH_SIZE;
    step.packing_offset =
        trv_round_up(TRV_MAX(kernel_size, product->result.scratch_size), TRV_ALIGNMENT);
    size_t task_groups =
        trv_round_up(trv_divide_up(step.group_count, step.row_tasks), step.group_step);
    size_t packing_size = task_groups * step.group_size;

    uint64_t rows = (uint64_t)product->batch_count * product->row_count;
    trv_step description = {
        .name = name,
        .run_task = reads_columns(product) ? run_columns : run_blocks,
        .task_count = product->batch_count * step.token_tasks * step.row_tasks,
        .scratch_size =
            step.packing_offset + (product->is_packed || reads_columns(product) ? 0 : packing_size),
        .bytes = rows * trv_dtype_bytes(layout->dtype, layout->depth),
        .operations = 2 * rows * product->token_count * layout->depth,
    };
    return trv_plan_step(planner, description, &step, sizeof step);
}
