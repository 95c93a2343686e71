// Dense and grouped convolution with the features last. The filters are packed across the lanes,
// the windows are read where they lie, and each sum runs over the taps and within them over the
// features.
//
// Where each window is a single run, as with a 1x1 kernel, that is a plain matrix product.
#include "backends/cpu/convolution.h"
#include "base/runtime.h"
#include "kernels/matmul.h"

enum {
    // A block of windows stays in L2 beside the filters that stream past.
    BLOCK_SIZE = 128 << 10,
    FEWEST_WINDOWS = 54,
    MOST_WINDOWS = 120,
    TILE_WINDOWS = 6,
    FEWEST_TILES = 2,

    FEWEST_FILTERS = 64, // That pay for fetching the same windows again.
    TASKS_PER_THREAD = 6,
    SHORTEST_TASK = 1 << 18, // Multiply-adds.
};

typedef struct direct_step {
    trv_isa isa;
    trv_fast_convolution convolution;
    trv_window_product product; // Without its operands.
    size_t window_pitch;        // If it is a plain matrix product, and otherwise 0.

    size_t window_count;
    size_t window_tasks;
    size_t filter_tasks;
    size_t task_filters;
    bool goes_by_window; // Neighbouring tasks share their windows, and not their filters.
} direct_step;

typedef struct direct_task {
    const direct_step *step;
    const trv_frame *frame;
    size_t window;
    size_t window_count;
    size_t filter;
    size_t filter_count;
} direct_task;

static direct_task find_task(const direct_step *step, const trv_frame *frame, size_t number) {
    size_t features = step->convolution.form.out.type.dims[TRV_FEATURE_AXIS];
    size_t across =
        step->goes_by_window ? number / step->filter_tasks : number % step->window_tasks;
    size_t along = step->goes_by_window ? number % step->filter_tasks : number / step->window_tasks;

    size_t tiles = trv_divide_up(step->window_count, TILE_WINDOWS);
    size_t window = across * tiles / step->window_tasks * TILE_WINDOWS;
    size_t end = (across + 1) * tiles / step->window_tasks * TILE_WINDOWS;
    size_t filter = along * step->task_filters;
    return (direct_task){step,   frame,
                         window, TRV_MIN(end, step->window_count) - window,
                         filter, TRV_MIN(step->task_filters, features - filter)};
}

static void run_matrices(const void *arguments, const trv_frame *frame, size_t number,
                         void *scratch) {
    const direct_step *step = arguments;
    const trv_fast_convolution *convolution = &step->convolution;
    direct_task task = find_task(step, frame, number);
    size_t features = convolution->form.out.type.dims[TRV_FEATURE_AXIS];
    size_t start = task.window * features + task.filter;

    const float *filters = trv_frame_at(frame, convolution->filters);
    const float *input = trv_frame_at(frame, convolution->form.input.address);
    trv_matmul_block block = {
        .dtype = TRV_F32,
        .depth = step->product.depth,
        .weights = filters + task.filter * step->product.depth,
        .row_count = task.filter_count,
        .tokens = input + task.window * step->window_pitch,
        .token_pitch = step->window_pitch * sizeof(float),
        .token_count = task.window_count,
        .out = (float *)trv_frame_at(frame, convolution->result.address) + start,
        .out_pitch = features,
    };
    trv_find_matmul_method(step->isa, TRV_F32, block.token_count).multiply(&block);
    trv_result_finish(&convolution->result, frame, start, task.window_count, task.filter_count,
                      features, scratch);
}

// Where a window's first feature goes in the result.
static size_t result_index(const trv_view *out, size_t window) {
    size_t index = out->address.offset / sizeof(float);
    for (int axis = out->type.rank - 1; axis >= TRV_SPATIAL_AXIS; axis--) {
        index += window % out->type.dims[axis] * out->strides[axis];
        window /= out->type.dims[axis];
    }
    return index + window * out->strides[TRV_OUTER_AXIS];
}

static void list_windows(const direct_task *task, const float **windows, float **outs) {
    const trv_convolution_form *form = &task->step->convolution.form;
    const float *input = trv_frame_at(task->frame, form->input.address);
    float *result = trv_frame_at(task->frame, task->step->convolution.result.address);
    int last = form->out.type.rank - 1;
    size_t width = form->out.type.dims[last];

    for (size_t i = 0, column = task->window % width; i < task->window_count; i++) {
        if (i == 0 || column == 0) {
            windows[i] = input + trv_window_offset(form, task->window + i, last + 1);
            outs[i] = result + result_index(&form->out, task->window + i);
        } else {
            windows[i] = windows[i - 1] + form->axes[last].stride * form->input.strides[last];
            outs[i] = outs[i - 1] + form->out.strides[last];
        }
        column = column + 1 == width ? 0 : column + 1;
    }
}

// Takes together the windows whose results are evenly spaced.
static void finish_windows(const direct_task *task, float *const *outs, void *scratch) {
    const trv_fast_convolution *convolution = &task->step->convolution;
    const float *result = trv_frame_at(task->frame, convolution->result.address);
    const trv_view *out = &convolution->form.out;
    ptrdiff_t pitch = out->strides[out->type.rank - 1];

    for (size_t first = 0, end = 1; first < task->window_count; first = end++) {
        while (end < task->window_count && outs[end] - outs[end - 1] == pitch) {
            end++;
        }
        trv_result_finish(&convolution->result, task->frame, outs[first] - result + task->filter,
                          end - first, task->filter_count, pitch, scratch);
    }
}

static void run_windows(const void *arguments, const trv_frame *frame, size_t number,
                        void *scratch) {
    const direct_step *step = arguments;
    const trv_convolution_form *form = &step->convolution.form;
    direct_task task = find_task(step, frame, number);
    const float *windows[MOST_WINDOWS];
    float *outs[MOST_WINDOWS];
    list_windows(&task, windows, outs);

    trv_window_product product = step->product;
    product.filters = trv_frame_at(frame, step->convolution.filters);
    product.windows = windows;
    product.outs = outs;
    product.window_count = task.window_count;

    size_t group_filters = form->out.type.dims[TRV_FEATURE_AXIS] / form->group_count;
    size_t end = task.filter + task.filter_count;
    for (size_t filter = task.filter; filter < end; filter = product.end_filter) {
        size_t group = filter / group_filters;
        product.input_offset = (ptrdiff_t)group * trv_input_group_stride(form);
        product.first_filter = filter;
        product.end_filter = TRV_MIN((group + 1) * group_filters, end);
        trv_convolution_kernels_of(step->isa)->multiply_windows(&product);
    }
    finish_windows(&task, outs, scratch);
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

static trv_status find_runs(trv_planner *planner, direct_step *step) {
    trv_convolution_form runs = step->convolution.form;
    trv_window_product *product = &step->product;
    int last = runs.kernel.type.rank - 1;

    // Neighbouring taps along the last axis often have nothing between their features.
    ptrdiff_t length = runs.kernel.type.dims[TRV_FEATURE_AXIS];
    if (runs.axes[last].tap_step * runs.input.strides[last] == length &&
        runs.kernel.strides[last] == length) {
        length *= runs.kernel.type.dims[last];
        runs.kernel.type.dims[last] = 1;
    }
    product->run_length = length;

    trv_tap *taps = NULL;
    TRV_TRY(TRV_NEW(&trv_planner_arena(planner)->allocator, taps,
                    trv_type_span(&runs.kernel.type, TRV_SPATIAL_AXIS, last + 1)));
    product->tap_count = trv_list_taps(&runs, (int64_t[TRV_MAX_RANK]){0}, taps);
    product->taps = taps;

    trv_view out = trv_features_last(&runs.out);
    if (product->run_length == product->depth && runs.group_count == 1 && trv_view_is_dense(&out) &&
        out.address.offset == 0) {
        step->window_pitch = find_window_pitch(&runs);
    }
    return TRV_OK;
}

// A thread takes neighbouring tasks, so it gets a part of the image unless the filters are larger.
// Then it finds its part of the input in its own cache, where the layer before has left it.
static size_t divide(direct_step *step, size_t depth, size_t thread_count) {
    const trv_convolution_form *form = &step->convolution.form;
    size_t features = form->out.type.dims[TRV_FEATURE_AXIS];
    size_t inputs = form->input.type.dims[TRV_FEATURE_AXIS];
    step->goes_by_window = step->window_count * (inputs + features) > depth * features;

    size_t fitting = BLOCK_SIZE / sizeof(float) / (inputs + (step->goes_by_window ? features : 0));
    size_t most = TRV_MIN(TRV_MAX(fitting, FEWEST_WINDOWS), MOST_WINDOWS) / TILE_WINDOWS;
    size_t tiles = trv_divide_up(step->window_count, TILE_WINDOWS);
    size_t tasks = trv_divide_up(tiles, most);
    if (step->goes_by_window && tasks * MOST_WINDOWS * depth * features > SHORTEST_TASK) {
        tasks = TRV_MIN(trv_round_up(tasks, thread_count), trv_divide_up(tiles, FEWEST_TILES));
    }
    step->window_tasks = tasks;

    size_t wanted = thread_count > 1 ? trv_divide_up(thread_count * TASKS_PER_THREAD, tasks) : 1;
    size_t windows = trv_divide_up(step->window_count, tasks);
    size_t fewest = TRV_MAX(SHORTEST_TASK / (depth + 1) / windows, FEWEST_FILTERS);
    size_t filters = TRV_MAX(trv_divide_up(features, wanted), fewest);
    step->task_filters = trv_even_share(features, filters, TRV_GROUP_ROWS);
    step->filter_tasks = trv_divide_up(features, step->task_filters);
    return tasks * step->filter_tasks;
}

trv_status trv_plan_direct(trv_planner *planner, trv_fast_convolution *convolution) {
    trv_convolution_form *form = &convolution->form;
    const trv_type *out = &form->out.type;
    size_t depth = trv_type_span(&form->kernel.type, TRV_FEATURE_AXIS, out->rank);
    if (depth > 0) {
        TRV_TRY(trv_plan_padded_input(planner, form, true));
    } else {
        memset(form->input.strides, 0, sizeof form->input.strides);
    }

    const trv_runtime *runtime = trv_planner_runtime(planner);
    direct_step step = {
        .isa = runtime->isa,
        .convolution = *convolution,
        .product = {.depth = form->kernel.strides[TRV_OUTER_AXIS]},
        .window_count = trv_type_elements(out) / out->dims[TRV_FEATURE_AXIS],
    };
    if (depth > 0) {
        TRV_TRY(find_runs(planner, &step));
    }

    trv_step work = {
        .name = "convolution",
        .run_task = step.window_pitch ? run_matrices : run_windows,
        .task_count = divide(&step, depth, trv_pool_thread_count(runtime->pool)),
        .scratch_size = convolution->result.scratch_size,
    };
    return trv_plan_step(planner, trv_with_costs(work, form), &step, sizeof step);
}
