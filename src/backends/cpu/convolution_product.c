// Dense and grouped convolution as a product of windows and filters, on matmul's kernels.
//
// Their lanes run along the result's last axis, so the two layouts give the sides opposite parts:
//
//                     packed, across lanes   read in rows   order of a sum
//   features last     filters                windows        taps, then features
//   features second   windows                filters        features, then taps
//
// A task gathers only its own windows, into its scratch, and always sums the whole depth.
#include "backends/cpu/convolution.h"
#include "base/runtime.h"
#include "kernels/convolution.h"
#include "kernels/matmul.h"

enum {
    GATHERED_SIZE = 128 << 10, // A task's windows stay in L2 beside the filters that stream past.
    FEWEST_ROWS = 24,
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

    // A window is `depth / run_length` runs without gaps, at these offsets.
    const ptrdiff_t *offsets;
    size_t run_length;
    size_t window_pitch; // If windows can be read where they lie, and otherwise 0.

    trv_address filters;
    trv_dtype filter_dtype;

    // The counts of one product, and a task's share. There is a product for each group, and with
    // the features second, for each image too.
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

static void gather_rows(const product_step *step, float *rows, const float *input, size_t window,
                        size_t end) {
    const trv_convolution_form *form = &step->convolution.form;
    trv_copy_kernel *copy = trv_find_copy_kernel(step->isa, sizeof(float));

    while (window < end) {
        trv_window_run run = find_run(form, input, window, end);
        for (size_t k = 0, i = 0; k < step->depth; k += step->run_length, i++) {
            copy(rows + k, (ptrdiff_t)step->depth, run.in + step->offsets[i], window_step(form), 1,
                 run.count, step->run_length);
        }
        rows += run.count * step->depth;
        window += run.count;
    }
}

static void run_features_last(const void *arguments, const trv_frame *frame, size_t number,
                              void *scratch) {
    const product_step *step = arguments;
    product_task task = find_task(step, number);
    const float *input = input_of_group(step, frame, task.product);
    size_t skipped = task.product * trv_round_up(step->filter_count, TRV_GROUP_ROWS) + task.filter;

    trv_matmul_block block = {
        .dtype = step->filter_dtype,
        .weights = (const char *)trv_frame_at(frame, step->filters) +
                   trv_packed_size(step->filter_dtype, skipped, step->depth),
        .row_count = task.filter_count,
        .tokens = input + task.window * step->window_pitch,
        .token_pitch = (step->window_pitch ? step->window_pitch : step->depth) * sizeof(float),
        .token_count = task.window_count,
        .out_pitch = step->convolution.form.out.type.dims[TRV_FEATURE_AXIS],
    };
    if (step->window_pitch == 0) {
        float *rows = (float *)((char *)scratch + step->gathered_offset);
        gather_rows(step, rows, input, task.window, task.window + task.window_count);
        block.tokens = rows;
    }

    size_t feature = task.product * step->filter_count + task.filter;
    multiply(step, frame, &block, task.window * block.out_pitch + feature, scratch);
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

static void run_features_second(const void *arguments, const trv_frame *frame, size_t number,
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

// Filters that are no constant are packed by each run, a group of lanes to a task.
typedef struct packing_step {
    trv_isa isa;
    trv_address from;
    trv_address to;
    trv_matrix_layout layout;
    size_t filter_count;
} packing_step;

static void run_packing(const void *arguments, const trv_frame *frame, size_t task, void *scratch) {
    (void)scratch;
    const packing_step *step = arguments;
    size_t group_tasks = trv_divide_up(step->filter_count, TRV_GROUP_ROWS);
    size_t filter = task % group_tasks * TRV_GROUP_ROWS;
    size_t row = task / group_tasks * step->filter_count + filter;

    char *to = trv_frame_at(frame, step->to);
    const char *from = trv_frame_at(frame, step->from);
    trv_pack_rows(step->isa, to + task * trv_packed_group_size(TRV_F32, step->layout.depth),
                  from + trv_matrix_row_offset(&step->layout, row), &step->layout,
                  TRV_MIN(step->filter_count - filter, TRV_GROUP_ROWS));
}

static trv_status pack_filters(trv_planner *planner, product_step *step) {
    const trv_convolution_form *form = &step->convolution.form;
    if (form->kernel.type.storage == TRV_PACKED) {
        step->filters = form->kernel.address;
        return TRV_OK;
    }

    trv_view ordered = trv_features_last(&form->kernel);
    trv_type type = TRV_TYPE(TRV_F32, ordered.type.dims[0], (int64_t)step->depth);
    trv_ints dims = trv_type_dims(&type);
    trv_view matrix;
    if (!trv_view_reshape(&ordered, &dims, &matrix)) {
        trv_address address;
        TRV_TRY(trv_plan_compact(planner, &ordered, &address));
        matrix = trv_view_dense(address, &type);
    }

    size_t tasks = form->group_count * trv_divide_up(step->filter_count, TRV_GROUP_ROWS);
    size_t size = tasks * trv_packed_group_size(TRV_F32, step->depth);
    TRV_TRY(trv_plan_temporary(planner, size, &step->filters));
    packing_step packing = {step->isa,
                            matrix.address,
                            step->filters,
                            {TRV_F32, step->depth, matrix.strides[0], matrix.strides[1]},
                            step->filter_count};
    return trv_plan_step(planner,
                         (trv_step){"convolution_pack", run_packing, tasks, .bytes = 2 * size},
                         &packing, sizeof packing);
}

// The distance between windows, if it is the same all through the batch, and otherwise 0.
static size_t find_window_pitch(const trv_convolution_form *form) {
    trv_view firsts = form->input;
    for (int axis = 0; axis < firsts.type.rank; axis++) {
        int64_t count = axis == TRV_FEATURE_AXIS ? 1 : form->out.type.dims[axis];
        trv_view_narrow(&firsts, axis, 0, count, form->axes[axis].stride);
    }

    trv_view line;
    trv_ints dims = TRV_INTS((int64_t)trv_type_elements(&firsts.type));
    return trv_view_reshape(&firsts, &dims, &line) ? TRV_MAX(line.strides[0], 0) : 0;
}

static trv_status prepare_features_last(trv_planner *planner, product_step *step) {
    trv_convolution_form runs = step->convolution.form;
    int last = runs.kernel.type.rank - 1;

    // Neighbouring taps along the last axis often have nothing between their features.
    step->run_length = runs.kernel.type.dims[TRV_FEATURE_AXIS];
    if (runs.axes[last].tap_step * runs.input.strides[last] == (ptrdiff_t)step->run_length) {
        step->run_length *= runs.kernel.type.dims[last];
        runs.kernel.type.dims[last] = 1;
    }
    TRV_TRY(trv_plan_tap_offsets(planner, &runs, TRV_SPATIAL_AXIS, &step->offsets));

    step->window_pitch = step->run_length == step->depth ? find_window_pitch(&runs) : 0;
    step->window_count *= runs.out.type.dims[TRV_OUTER_AXIS];
    return pack_filters(planner, step);
}

// The size of nearly equal shares of at most about `most`, in whole units.
static size_t even_share(size_t count, size_t most, size_t unit) {
    return trv_round_up(trv_divide_up(count, trv_divide_up(count, most)), unit);
}

// Splits the filters only when there are too few windows to keep the threads busy.
static size_t divide(product_step *step, size_t products, size_t thread_count) {
    bool features_last = step->convolution.features_last;
    size_t fitting = GATHERED_SIZE / sizeof(float) / step->depth;
    size_t most = features_last ? TRV_MIN(TRV_MAX(fitting, FEWEST_ROWS), MOST_ROWS)
                                : TRV_MIN(fitting / TRV_GROUP_ROWS + !(fitting / TRV_GROUP_ROWS),
                                          MOST_PACKED_WINDOWS / TRV_GROUP_ROWS) *
                                      TRV_GROUP_ROWS;
    step->task_windows = even_share(step->window_count, most, features_last ? 6 : TRV_GROUP_ROWS);
    size_t tasks = products * trv_divide_up(step->window_count, step->task_windows);

    size_t wanted = thread_count > 1 ? trv_divide_up(thread_count * TASKS_PER_THREAD, tasks) : 1;
    size_t fewest = TRV_MAX(SHORTEST_TASK / step->depth / step->task_windows, FEWEST_FILTERS);
    size_t filters = TRV_MAX(trv_divide_up(step->filter_count, wanted), fewest);
    step->task_filters =
        even_share(step->filter_count, filters, features_last ? TRV_GROUP_ROWS : 6);
    return tasks * trv_divide_up(step->filter_count, step->task_filters);
}

trv_status trv_plan_convolution_product(trv_planner *planner, trv_fast_convolution *convolution) {
    TRV_TRY(trv_plan_padded_input(planner, &convolution->form, convolution->features_last));

    const trv_runtime *runtime = trv_planner_runtime(planner);
    const trv_convolution_form *form = &convolution->form;
    const trv_type *out = &form->out.type;
    product_step step = {
        .isa = runtime->isa,
        .convolution = *convolution,
        .depth = trv_type_span(&form->kernel.type, TRV_FEATURE_AXIS, out->rank),
        .filter_dtype = form->kernel.type.dtype,
        .window_count = trv_type_span(out, TRV_SPATIAL_AXIS, out->rank),
        .filter_count = out->dims[TRV_FEATURE_AXIS] / form->group_count,
        .gathered_offset = trv_round_up(convolution->result.scratch_size, TRV_ALIGNMENT),
    };

    size_t products = form->group_count;
    if (convolution->features_last) {
        TRV_TRY(prepare_features_last(planner, &step));
    } else {
        TRV_TRY(trv_plan_tap_offsets(planner, form, TRV_FEATURE_AXIS, &step.offsets));
        TRV_TRY(trv_plan_compact(planner, &form->kernel, &step.filters));
        products *= out->dims[TRV_OUTER_AXIS];
    }

    size_t tasks = divide(&step, products, trv_pool_thread_count(runtime->pool));
    size_t gathered = step.task_windows * step.depth + TRV_GROUP_ROWS;
    trv_step work = {
        .name = "convolution",
        .run_task = convolution->features_last ? run_features_last : run_features_second,
        .task_count = tasks,
        .scratch_size = step.gathered_offset + gathered * sizeof(float),
        .bytes = sizeof(float) * (trv_type_elements(&form->input.type) + trv_type_elements(out) +
                                  trv_type_elements(&form->kernel.type)),
        .operations = 2 * (uint64_t)trv_type_elements(out) * step.depth,
    };
    return trv_plan_step(planner, work, &step, sizeof step);
}
