// Dense and grouped convolution with the features second, as a product on matmul's kernels. The
// windows are packed across the lanes, the filters are read in rows, and each sum runs over the
// features and within them over the taps.
//
// A task gathers only its own windows, into its scratch, and always sums the whole depth.
#include "backends/cpu/convolution.h"
#include "base/runtime.h"
#include "kernels/matmul.h"

enum {
    GATHERED_SIZE = 128 << 10, // A task's windows stay in L2 beside the filters that stream past.
    MOST_ROWS = 96,
    MOST_PACKED_WINDOWS = 256,
    FEWEST_FILTERS = 48, // That pay for gathering the same windows again.
    TASKS_PER_THREAD = 6,
    SHORTEST_TASK = 1 << 18, // Multiply-adds.
};

typedef struct product_step {
    trv_isa isa;
    trv_fast_convolution convolution;
    size_t depth;
    const ptrdiff_t *offsets; // Of a window's elements.
    trv_address filters;

    // The counts of one product, and a task's share. There is a product for each group of each
    // image.
    size_t window_count;
    size_t filter_count;
    size_t task_windows;
    size_t task_filters;

    size_t gathered_offset; // In the scratch, after the epilogue's part.
} product_step;

typedef struct product_task {
    size_t product;
    size_t window;
    size_t window_count;
    size_t filter;
    size_t filter_count;
} product_task;

// Tasks that follow each other share their filters.
static product_task find_task(const product_step *step, size_t number) {
    size_t window_tasks = trv_divide_up(step->window_count, step->task_windows);
    size_t filter_tasks = trv_divide_up(step->filter_count, step->task_filters);
    size_t window = number % window_tasks * step->task_windows;
    size_t filter = number / window_tasks % filter_tasks * step->task_filters;
    return (product_task){
        .product = number / window_tasks / filter_tasks,
        .window = window,
        .window_count = TRV_MIN(step->task_windows, step->window_count - window),
        .filter = filter,
        .filter_count = TRV_MIN(step->task_filters, step->filter_count - filter),
    };
}

static ptrdiff_t window_step(const trv_convolution_form *form) {
    int last = form->out.type.rank - 1;
    return form->axes[last].stride * form->input.strides[last];
}

// The longest run from `window` on that ends before `end`.
static trv_window_run find_run(const trv_convolution_form *form, const float *input, size_t window,
                               size_t end) {
    int rank = form->out.type.rank;
    size_t width = form->out.type.dims[rank - 1];
    return (trv_window_run){input + trv_window_offset(form, window, rank),
                            TRV_MIN(width - window % width, end - window)};
}

static const float *input_of_group(const product_step *step, const trv_frame *frame, size_t group) {
    const trv_convolution_form *form = &step->convolution.form;
    const float *input = trv_frame_at(frame, form->input.address);
    return input + (ptrdiff_t)group * trv_input_group_stride(form);
}

static void multiply(const product_step *step, const trv_frame *frame, trv_matmul_block *block,
                     size_t start, void *scratch) {
    const trv_result *result = &step->convolution.result;
    block->depth = step->depth;
    block->out = (float *)trv_frame_at(frame, result->address) + start;
    trv_find_matmul_method(step->isa, block->dtype, block->token_count).multiply(block);
    trv_result_finish(result, frame, start, block->token_count, block->row_count, block->out_pitch,
                      scratch);
}

static void gather_groups(const product_step *step, float *groups, const float *input,
                          size_t window, size_t end) {
    const trv_convolution_form *form = &step->convolution.form;
    for (; window < end; groups += TRV_GROUP_ROWS * step->depth) {
        trv_window_run runs[TRV_GROUP_ROWS];
        size_t count = 0;
        for (size_t stop = TRV_MIN(window + TRV_GROUP_ROWS, end); window < stop;) {
            trv_window_run run = find_run(form, input, window, stop);
            trv_window_run *before = count > 0 ? &runs[count - 1] : NULL;
            if (before && run.in - before->in == (ptrdiff_t)before->count * window_step(form)) {
                before->count += run.count;
            } else {
                runs[count++] = run;
            }
            window += run.count;
        }
        trv_convolution_kernels_of(step->isa)->pack_windows(groups, runs, count, window_step(form),
                                                            step->offsets, step->depth);
    }
}

static void run_product(const void *arguments, const trv_frame *frame, size_t number,
                        void *scratch) {
    const product_step *step = arguments;
    product_task task = find_task(step, number);
    size_t group = task.product % step->convolution.form.group_count;
    size_t window =
        task.product / step->convolution.form.group_count * step->window_count + task.window;

    float *groups = (float *)((char *)scratch + step->gathered_offset);
    gather_groups(step, groups, input_of_group(step, frame, group), window,
                  window + task.window_count);

    const float *filters = trv_frame_at(frame, step->filters);
    size_t end = task.filter + task.filter_count;
    size_t share = trv_round_up(
        trv_divide_up(task.filter_count, trv_divide_up(task.filter_count, MOST_ROWS)), 6);
    for (size_t filter = task.filter; filter < end; filter += share) {
        trv_matmul_block block = {
            .dtype = TRV_F32,
            .weights = groups,
            .row_count = task.window_count,
            .tokens = filters + (group * step->filter_count + filter) * step->depth,
            .token_pitch = step->depth * sizeof(float),
            .token_count = TRV_MIN(share, end - filter),
            .out_pitch = step->window_count,
        };
        size_t row = task.product * step->filter_count + filter;
        multiply(step, frame, &block, row * step->window_count + task.window, scratch);
    }
}

// The input offsets of a window's elements, in the kernel's order.
static trv_status plan_offsets(trv_planner *planner, const trv_convolution_form *form,
                               const ptrdiff_t **out_offsets) {
    const trv_type *kernel = &form->kernel.type;
    ptrdiff_t *offsets = NULL;
    TRV_TRY(TRV_NEW(&trv_planner_arena(planner)->allocator, offsets,
                    trv_type_span(kernel, TRV_FEATURE_AXIS, kernel->rank)));

    size_t filled = 1;
    for (int axis = kernel->rank - 1; axis >= TRV_FEATURE_AXIS; axis--) {
        ptrdiff_t step = form->axes[axis].tap_step * form->input.strides[axis];
        for (size_t i = filled; i < filled * kernel->dims[axis]; i++) {
            offsets[i] = offsets[i - filled] + step;
        }
        filled *= kernel->dims[axis];
    }
    *out_offsets = offsets;
    return TRV_OK;
}

// Splits the filters only when there are too few windows to keep the threads busy.
static size_t divide(product_step *step, size_t products, size_t thread_count) {
    size_t fitting = GATHERED_SIZE / sizeof(float) / step->depth / TRV_GROUP_ROWS * TRV_GROUP_ROWS;
    size_t most = TRV_MIN(TRV_MAX(fitting, TRV_GROUP_ROWS), MOST_PACKED_WINDOWS);
    step->task_windows = trv_even_share(step->window_count, most, TRV_GROUP_ROWS);
    size_t tasks = products * trv_divide_up(step->window_count, step->task_windows);

    size_t wanted = thread_count > 1 ? trv_divide_up(thread_count * TASKS_PER_THREAD, tasks) : 1;
    size_t fewest = TRV_MAX(SHORTEST_TASK / step->depth / step->task_windows, FEWEST_FILTERS);
    size_t filters = TRV_MAX(trv_divide_up(step->filter_count, wanted), fewest);
    step->task_filters = trv_even_share(step->filter_count, filters, 6);
    return tasks * trv_divide_up(step->filter_count, step->task_filters);
}

trv_status trv_plan_convolution_product(trv_planner *planner, trv_fast_convolution *convolution) {
    TRV_TRY(trv_plan_padded_input(planner, &convolution->form, false));

    const trv_runtime *runtime = trv_planner_runtime(planner);
    const trv_convolution_form *form = &convolution->form;
    const trv_type *out = &form->out.type;
    product_step step = {
        .isa = runtime->isa,
        .convolution = *convolution,
        .depth = trv_type_span(&form->kernel.type, TRV_FEATURE_AXIS, out->rank),
        .window_count = trv_type_span(out, TRV_SPATIAL_AXIS, out->rank),
        .filter_count = out->dims[TRV_FEATURE_AXIS] / form->group_count,
        .gathered_offset = trv_round_up(convolution->result.scratch_size, TRV_ALIGNMENT),
    };

    TRV_TRY(plan_offsets(planner, form, &step.offsets));
    TRV_TRY(trv_plan_compact(planner, &form->kernel, &step.filters));

    size_t products = form->group_count * out->dims[TRV_OUTER_AXIS];
    size_t tasks = divide(&step, products, trv_pool_thread_count(runtime->pool));
    size_t gathered = step.task_windows * step.depth + TRV_GROUP_ROWS;
    trv_step work = {
        .name = "convolution",
        .run_task = run_product,
        .task_count = tasks,
        .scratch_size = step.gathered_offset + gathered * sizeof(float),
    };
    return trv_plan_step(planner, trv_with_costs(work, form), &step, sizeof step);
}
