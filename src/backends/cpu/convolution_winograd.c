// 3x3 convolution at stride 1 with the features last, in a quarter of the multiplications.
//
// The result is cut into tiles of 4x4, each of which reads a patch of 6x6. Patches and filters are
// transformed to 36 planes, a plane of the one is multiplied by that of the other as matrices over
// the features, and a third transform takes a tile's 36 products to its results.
//
// A task does all of that for some tiles and some filters. It transforms the filters itself, a
// third of the planes at a time, since they would take four times the memory and longer to fetch
// than to make. Tiles lie at fixed places, so the division into tasks changes no bit.
#include "backends/cpu/convolution.h"
#include "base/runtime.h"
#include "kernels/matmul.h"

enum {
    TILE = TRV_WINOGRAD_TILE,
    PATCH = TRV_WINOGRAD_PATCH,
    PLANES = PATCH * PATCH,
    PLANES_AT_ONCE = 2 * PATCH,
    TAPS = 9,

    // Below these the transforms cost more than they save, and above it they outgrow the cache.
    FEWEST_FEATURES = 32,
    MOST_FEATURES = 2048,

    // Transforming a filter takes as long as multiplying it by this many tiles.
    FILTER_COST = 5,
    MOST_TILES = 54,

    // Keeps the planes from falling on the same sets of the cache.
    PLANE_GAP = TRV_GROUP_ROWS,
};

// Offsets in a task's scratch and distances between planes, in floats.
typedef struct scratch_layout {
    size_t patches, patch_pitch;    // [plane][tile][feature]
    size_t filters, filter_pitch;   // [plane][packed filters]
    size_t products, product_pitch; // [plane][tile][filter]
    size_t zeros;                   // What a patch has outside the input.
    size_t spare;                   // Where a tile's results outside the result go.
    size_t size;
} scratch_layout;

typedef struct winograd_step {
    trv_isa isa;
    trv_fast_convolution convolution;
    size_t features;
    size_t row_pitch; // The features, in whole groups.
    size_t tile_rows;
    size_t tile_columns;
    size_t tile_count;

    size_t tile_tasks;
    size_t task_filters;
    scratch_layout layout;
} winograd_step;

typedef struct winograd_task {
    const winograd_step *step;
    const trv_convolution_kernels *kernels;
    const float *input;
    const float *filters;
    float *result;
    float *scratch;
    size_t tile;
    size_t tile_count;
} winograd_task;

// Of a tile's first result.
typedef struct place {
    int64_t image;
    int64_t row;
    int64_t column;
} place;

static place place_of(const winograd_step *step, size_t tile) {
    size_t line = tile / step->tile_columns;
    return (place){(int64_t)(line / step->tile_rows), (int64_t)(line % step->tile_rows * TILE),
                   (int64_t)(tile % step->tile_columns * TILE)};
}

static bool is_within(const trv_view *view, int64_t row, int64_t column) {
    const int64_t *sizes = view->type.dims + TRV_SPATIAL_AXIS;
    return row >= 0 && row < sizes[0] && column >= 0 && column < sizes[1];
}

static ptrdiff_t offset_in(const trv_view *view, int64_t image, int64_t row, int64_t column) {
    const ptrdiff_t *strides = view->strides + TRV_SPATIAL_AXIS;
    return image * view->strides[TRV_OUTER_AXIS] + row * strides[0] + column * strides[1];
}

static void transform_patches(const winograd_task *task) {
    const winograd_step *step = task->step;
    const trv_convolution_form *form = &step->convolution.form;
    float *zeros = memset(task->scratch + step->layout.zeros, 0, step->features * sizeof(float));

    for (size_t i = 0; i < task->tile_count; i++) {
        place at = place_of(step, task->tile + i);
        const float *patch[PLANES];
        for (int k = 0; k < PLANES; k++) {
            int64_t row = at.row + form->axes[TRV_SPATIAL_AXIS].start + k / PATCH;
            int64_t column = at.column + form->axes[TRV_SPATIAL_AXIS + 1].start + k % PATCH;
            patch[k] = is_within(&form->input, row, column)
                           ? task->input + offset_in(&form->input, at.image, row, column)
                           : zeros;
        }
        task->kernels->transform_patch(task->scratch + step->layout.patches + i * step->row_pitch,
                                       step->layout.patch_pitch, patch, step->features);
    }
}

static void transform_filters(const winograd_task *task, size_t filter, size_t count, int pair) {
    const winograd_step *step = task->step;
    const trv_view *kernel = &step->convolution.form.kernel;
    float *out = task->scratch + step->layout.filters;

    for (size_t i = 0; i < count; i += TRV_GROUP_ROWS) {
        const float *group = task->filters + (filter + i) * kernel->strides[TRV_OUTER_AXIS];
        const float *taps[TAPS];
        for (int k = 0; k < TAPS; k++) {
            ptrdiff_t column = trv_first_weight(kernel) + offset_in(kernel, 0, k / 3, k % 3);
            taps[k] = group + column * TRV_GROUP_ROWS;
        }
        task->kernels->transform_filters(out + i * step->features, step->layout.filter_pitch, taps,
                                         step->features * TRV_GROUP_ROWS, pair);
    }
}

static void multiply_planes(const winograd_task *task, size_t filter, size_t count) {
    const winograd_step *step = task->step;
    const scratch_layout *layout = &step->layout;
    trv_matmul_kernel *multiply =
        trv_find_matmul_method(step->isa, TRV_F32, task->tile_count).multiply;

    // The products fetch the next filters between them.
    size_t depth = step->convolution.form.kernel.strides[TRV_OUTER_AXIS];
    uintptr_t next = (uintptr_t)task->filters + (filter + count) * depth * sizeof(float);
    size_t share = count * depth * sizeof(float) / PLANES;

    for (size_t plane = 0; plane < PLANES; plane++) {
        if (plane % PLANES_AT_ONCE == 0) {
            transform_filters(task, filter, count, (int)(plane / PLANES_AT_ONCE));
        }
        multiply(&(trv_matmul_block){
            .dtype = TRV_F32,
            .depth = step->features,
            .weights =
                task->scratch + layout->filters + plane % PLANES_AT_ONCE * layout->filter_pitch,
            .row_count = count,
            .tokens = task->scratch + layout->patches + plane * layout->patch_pitch,
            .token_pitch = step->row_pitch * sizeof(float),
            .token_count = task->tile_count,
            .out = task->scratch + layout->products + plane * layout->product_pitch,
            .out_pitch = task->kernels->tile_filters,
            .upcoming = (const void *)(next + plane * share),
            .upcoming_size = share,
        });
    }
}

// The transforms spread an infinity or a NaN over a whole tile, and may overflow where the sums
// would not. Such a tile is computed again, a window at a time.
static void redo_tile(const winograd_task *task, place at, float *const *outs, size_t filter,
                      size_t count) {
    const trv_convolution_form *form = &task->step->convolution.form;
    for (int k = 0; k < TILE * TILE; k++) {
        int64_t window[TRV_MAX_RANK] = {at.image, 0, at.row + k / TILE, at.column + k % TILE};
        trv_tap taps[TAPS];
        task->kernels->multiply_windows(&(trv_window_product){
            .windows = &task->input,
            .outs = &outs[k],
            .window_count = 1,
            .taps = taps,
            .tap_count = trv_list_taps(form, window, taps),
            .run_length = task->step->features,
            .filters = task->filters,
            .depth = form->kernel.strides[TRV_OUTER_AXIS],
            .first_filter = filter,
            .end_filter = filter + count,
        });
    }
}

static void finish_tiles(const winograd_task *task, size_t filter, size_t count) {
    const scratch_layout *layout = &task->step->layout;
    const trv_view *out = &task->step->convolution.form.out;

    for (size_t i = 0; i < task->tile_count; i++) {
        place at = place_of(task->step, task->tile + i);
        float *outs[TILE * TILE];
        for (int k = 0; k < TILE * TILE; k++) {
            int64_t row = at.row + k / TILE;
            int64_t column = at.column + k % TILE;
            outs[k] = is_within(out, row, column)
                          ? task->result + offset_in(out, at.image, row, column)
                          : task->scratch + layout->spare;
        }

        const float *products = task->scratch + layout->products + i * task->kernels->tile_filters;
        for (size_t done = 0; done < count; done += TRV_GROUP_ROWS) {
            size_t width = TRV_MIN(count - done, TRV_GROUP_ROWS);
            if (!task->kernels->finish_tile(outs, filter + done, products + done,
                                            layout->product_pitch, width)) {
                redo_tile(task, at, outs, filter + done, width);
            }
        }
    }
}

// Runs the epilogue over the lines of each run of tiles that lie side by side.
static void finish_lines(const winograd_task *task, const trv_frame *frame, size_t filter,
                         size_t count) {
    const winograd_step *step = task->step;
    const trv_view *out = &step->convolution.form.out;
    size_t end = task->tile + task->tile_count;

    for (size_t tile = task->tile, run = 0; tile < end; tile += run) {
        run = TRV_MIN(step->tile_columns - tile % step->tile_columns, end - tile);
        place at = place_of(step, tile);
        size_t width = TRV_MIN(run * TILE, (size_t)(out->type.dims[3] - at.column));
        for (int64_t row = at.row; row < TRV_MIN(at.row + TILE, out->type.dims[2]); row++) {
            trv_result_finish(&step->convolution.result, frame,
                              offset_in(out, at.image, row, at.column) + filter, width, count,
                              out->type.dims[TRV_FEATURE_AXIS], task->scratch);
        }
    }
}

static void run_winograd(const void *arguments, const trv_frame *frame, size_t number,
                         void *scratch) {
    const winograd_step *step = arguments;
    const trv_fast_convolution *convolution = &step->convolution;
    size_t share = number % step->tile_tasks;
    winograd_task task = {
        .step = step,
        .kernels = trv_convolution_kernels_of(step->isa),
        .input = trv_frame_at(frame, convolution->form.input.address),
        .filters = trv_frame_at(frame, convolution->filters),
        .result = trv_frame_at(frame, convolution->result.address),
        .scratch = scratch,
        .tile = share * step->tile_count / step->tile_tasks,
    };
    task.tile_count = (share + 1) * step->tile_count / step->tile_tasks - task.tile;
    transform_patches(&task);

    size_t first = number / step->tile_tasks * step->task_filters;
    size_t end = TRV_MIN(first + step->task_filters,
                         (size_t)convolution->form.out.type.dims[TRV_FEATURE_AXIS]);
    for (size_t filter = first; filter < end; filter += task.kernels->tile_filters) {
        size_t count = TRV_MIN(task.kernels->tile_filters, end - filter);
        multiply_planes(&task, filter, count);
        finish_tiles(&task, filter, count);
    }
    finish_lines(&task, frame, first, end - first);
}

// It looks at one image, so that an image's bits do not depend on the batch.
bool trv_suits_winograd(const trv_convolution_form *form) {
    const int64_t *kernel = form->kernel.type.dims;
    const int64_t *out = form->out.type.dims;
    bool fits = form->out.type.rank == 4 && form->group_count == 1 &&
                TRV_MIN(kernel[0], kernel[1]) >= FEWEST_FEATURES && kernel[1] <= MOST_FEATURES;
    for (int axis = TRV_SPATIAL_AXIS; fits && axis < 4; axis++) {
        const trv_window_axis *along = &form->axes[axis];
        fits = kernel[axis] == 3 && along->stride == 1 && along->tap_step == 1;
    }
    if (!fits) {
        return false;
    }

    size_t tiles = trv_divide_up(out[2], TILE) * trv_divide_up(out[3], TILE);
    return PLANES * (tiles + FILTER_COST) < (size_t)(TAPS * out[2] * out[3]) * 3 / 4;
}

static scratch_layout lay_out(const winograd_step *step, size_t tile_filters) {
    size_t tiles = trv_divide_up(step->tile_count, step->tile_tasks);
    scratch_layout layout = {
        .patch_pitch = tiles * step->row_pitch + PLANE_GAP,
        .filter_pitch = tile_filters * step->features + PLANE_GAP,
        .product_pitch = tiles * tile_filters + PLANE_GAP,
    };
    layout.filters = layout.patches + PLANES * layout.patch_pitch;
    layout.products = layout.filters + PLANES_AT_ONCE * layout.filter_pitch;
    layout.zeros = layout.products + PLANES * layout.product_pitch;
    layout.spare = layout.zeros + step->row_pitch;
    layout.size = layout.spare + step->convolution.form.out.type.dims[TRV_FEATURE_AXIS];
    return layout;
}

// Cutting either side repeats the other's transform, so there are as few tasks as will share
// evenly.
static size_t divide(winograd_step *step, size_t tile_filters, size_t thread_count) {
    size_t filters = step->convolution.form.out.type.dims[TRV_FEATURE_AXIS];
    step->tile_tasks = trv_divide_up(step->tile_count, MOST_TILES);
    if (step->tile_tasks >= thread_count) {
        step->tile_tasks = trv_round_up(step->tile_tasks, thread_count);
    }

    size_t filter_tasks = trv_divide_up(thread_count, step->tile_tasks);
    step->task_filters = trv_round_up(trv_divide_up(filters, filter_tasks), tile_filters);
    return step->tile_tasks * trv_divide_up(filters, step->task_filters);
}

trv_status trv_plan_winograd(trv_planner *planner, trv_fast_convolution *convolution) {
    trv_convolution_form *form = &convolution->form;
    if (form->input.strides[TRV_FEATURE_AXIS] != 1) {
        TRV_TRY(trv_plan_padded_input(planner, form, true));
    }

    const trv_runtime *runtime = trv_planner_runtime(planner);
    size_t tile_filters = trv_convolution_kernels_of(runtime->isa)->tile_filters;
    const int64_t *out = form->out.type.dims;
    winograd_step step = {
        .isa = runtime->isa,
        .convolution = *convolution,
        .features = form->kernel.type.dims[TRV_FEATURE_AXIS],
        .tile_rows = trv_divide_up(out[2], TILE),
        .tile_columns = trv_divide_up(out[3], TILE),
    };
    step.row_pitch = trv_round_up(step.features, TRV_GROUP_ROWS);
    step.tile_count = out[TRV_OUTER_AXIS] * step.tile_rows * step.tile_columns;
    size_t tasks = divide(&step, tile_filters, trv_pool_thread_count(runtime->pool));
    step.layout = lay_out(&step, tile_filters);

    trv_step work = {
        .name = "convolution_winograd",
        .run_task = run_winograd,
        .task_count = tasks,
        .scratch_size = TRV_MAX(step.layout.size * sizeof(float), convolution->result.scratch_size),
    };
    return trv_plan_step(planner, trv_with_costs(work, form), &step, sizeof step);
}
