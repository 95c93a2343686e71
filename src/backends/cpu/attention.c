#include "backends/cpu/attention.h"

#include <stdatomic.h>
#include <string.h>

#include "base/runtime.h"

enum {
    TILE_ROWS = 96,        // Enough to pay for unpacking keys and values.
    LEAST_ROW_COST = 4,    // Fewer rows than this take as long, since they wait for memory.
    TASKS_PER_THREAD = 3,  // More finish closer together, but each starts with nothing prefetched.
    INLINE_COST = 1 << 16, // Multiply-adds that are done before another thread could join.
    MOST_SHARED_FLOATS = 1 << 20,
    COUNTER_FLOATS = TRV_ALIGNMENT / sizeof(float),
};

typedef struct query_tile {
    size_t batch;
    size_t first_token;
    size_t token_count;
    int64_t sequence;
    int64_t position; // Of the first token.
    int64_t key_count;

    trv_position_range seen; // By any of its tokens.
    size_t first_span;
    size_t span_count;

    // The tile's tasks, among those of one KV head.
    size_t first_task;
    size_t task_count;

    // If there are several, each KV head has:  | tasks left | a partial for each span and row |
    float *shared;
} query_tile;

typedef struct attention_run {
    const trv_attention_step *step;
    const trv_frame *frame;
    query_tile *tiles;
    size_t tile_count;
    size_t tasks_per_head;
} attention_run;

// A task's share of a worker's scratch, and what it is for.
typedef struct attention_task {
    const attention_run *run;
    const query_tile *tile;
    size_t head;
    size_t row_count;
    size_t partial_floats; // For all rows.

    float *totals;
    float *partials;
    float *kernel_scratch;
    float *queries;
    trv_position_range *seen;
    const void **masks;
} attention_task;

// Takes an aligned part of the scratch. With NULL for that, it only counts.
static void *carve(char *scratch, size_t *used, size_t count, size_t size) {
    void *part = scratch ? scratch + *used : NULL;
    *used += trv_round_up(count * size, TRV_ALIGNMENT);
    return part;
}

static size_t lay_out_scratch(const trv_attention_step *step, size_t rows, char *scratch,
                              attention_task *task) {
    size_t used = 0;
    task->row_count = rows;
    task->partial_floats = rows * trv_partial_pitch(step->shape.values.size);
    task->totals = carve(scratch, &used, task->partial_floats, sizeof(float));
    task->partials = carve(scratch, &used, task->partial_floats, sizeof(float));
    task->kernel_scratch =
        carve(scratch, &used, trv_attend_scratch(&step->shape, rows), sizeof(float));
    task->queries = carve(scratch, &used, rows * step->shape.keys.size, sizeof(float));
    task->seen = carve(scratch, &used, rows, sizeof *task->seen);
    task->masks = carve(scratch, &used, rows, sizeof *task->masks);
    return used;
}

static size_t tile_list_size(const trv_attention_step *step) {
    return trv_round_up(step->most_tiles * sizeof(query_tile), TRV_ALIGNMENT);
}

void trv_attention_prepare(trv_attention_step *step, size_t thread_count) {
    const int64_t *dims = step->queries.type.dims;
    size_t tokens = dims[2];
    step->group = dims[1] / step->pages.head_count;

    // Tiles of nearly equal size, and whole tiles of the kernel's where the group allows.
    size_t most_tokens = TRV_MAX(TILE_ROWS / step->group, 1);
    size_t even_tokens = trv_divide_up(tokens, trv_divide_up(tokens, most_tokens));
    step->tile_tokens = TRV_MIN(trv_round_up(even_tokens, 6), TRV_MIN(most_tokens, tokens));
    step->most_tiles = step->pages.is_cache || step->is_ragged
                           ? tokens
                           : dims[0] * trv_divide_up(tokens, step->tile_tokens);

    double rows = (double)trv_type_span(&step->queries.type, 0, 3);
    double spans = (double)trv_divide_up(step->key_count, TRV_SPAN);
    double floats =
        rows * (spans * (double)trv_partial_pitch(step->shape.values.size) + COUNTER_FLOATS);
    step->shared_floats =
        thread_count > 1 && spans > 1 ? (size_t)TRV_MIN(floats, MOST_SHARED_FLOATS) : 0;

    attention_task task;
    step->scratch_size = lay_out_scratch(step, step->tile_tokens * step->group, NULL, &task);
    step->temporary_size = tile_list_size(step) + step->shared_floats * sizeof(float);
}

static trv_position_range seen_from(const trv_attention_step *step, const query_tile *tile,
                                    size_t token) {
    int64_t position = tile->position + (int64_t)token;
    int64_t window = step->settings.window;
    int64_t start = window > 0 && position >= window ? position - window + 1 : 0;
    return (trv_position_range){start, step->settings.causal ? position + 1 : tile->key_count};
}

static void find_spans(const trv_attention_step *step, query_tile *tile) {
    tile->seen.start = seen_from(step, tile, 0).start;
    tile->seen.end = seen_from(step, tile, tile->token_count - 1).end;
    if (tile->sequence >= 0 && tile->seen.start < tile->seen.end) {
        tile->first_span = tile->seen.start / TRV_SPAN;
        tile->span_count = trv_divide_up(tile->seen.end, TRV_SPAN) - tile->first_span;
    }
}

static void tile_dense(attention_run *run) {
    const trv_attention_step *step = run->step;
    int64_t tokens = step->queries.type.dims[2];

    for (int64_t batch = 0; batch < step->queries.type.dims[0]; batch++) {
        for (int64_t token = 0; token < tokens; token += (int64_t)step->tile_tokens) {
            size_t count = TRV_MIN((size_t)(tokens - token), step->tile_tokens);
            query_tile *tile = &run->tiles[run->tile_count++];
            *tile = (query_tile){batch,
                                 token,
                                 count,
                                 batch,
                                 (int64_t)step->key_count - tokens + token,
                                 (int64_t)step->key_count};
            find_spans(step, tile);
        }
    }
}

static trv_status tile_ragged(attention_run *run) {
    const trv_attention_step *step = run->step;
    const int32_t *sequences = trv_frame_at(run->frame, step->pages.sequences);
    int64_t tokens = step->queries.type.dims[2];

    for (int64_t first = 0, end = 0; first < tokens; first = end) {
        while (end < tokens && sequences[end] == sequences[first]) {
            end++;
        }
        int64_t length = end - first;
        int64_t page = sequences[first] < 0 ? -1 : first;
        TRV_REQUIRE(page < 0 || length <= (int64_t)step->key_count, TRV_OUT_OF_RANGE,
                    "a sequence has %lld tokens, and the bias reaches over %zu", (long long)length,
                    step->key_count);

        for (int64_t at = 0; at < length; at += (int64_t)step->tile_tokens) {
            size_t count = TRV_MIN((size_t)(length - at), step->tile_tokens);
            query_tile *tile = &run->tiles[run->tile_count++];
            *tile = (query_tile){0, first + at, count, page, at, length};
            find_spans(step, tile);
        }
    }
    return TRV_OK;
}

static bool continues(const query_tile *tile, int64_t sequence, int64_t position) {
    return sequence == tile->sequence &&
           (sequence < 0 || position == tile->position + (int64_t)tile->token_count);
}

static trv_status tile_paged(attention_run *run) {
    const trv_attention_step *step = run->step;
    const int32_t *sequences = trv_frame_at(run->frame, step->pages.sequences);
    const int32_t *positions = trv_frame_at(run->frame, step->pages.positions);

    query_tile *tile = NULL;
    for (int64_t token = 0; token < step->queries.type.dims[2]; token++) {
        TRV_TRY(trv_kv_check_token(&step->pages, run->frame, token));
        if (!tile || tile->token_count == step->tile_tokens ||
            !continues(tile, sequences[token], positions[token])) {
            tile = &run->tiles[run->tile_count++];
            *tile = (query_tile){0, token, 0, sequences[token], positions[token]};
        }
        tile->token_count++;
    }

    for (tile = run->tiles; tile < run->tiles + run->tile_count; tile++) {
        find_spans(step, tile);
        if (tile->span_count > 0) {
            TRV_TRY(trv_kv_check_pages(&step->pages, run->frame, tile->sequence, tile->seen));
        }
    }
    return TRV_OK;
}

// Multiply-adds, for one KV head.
static double cost_of(const trv_attention_step *step, const query_tile *tile) {
    double rows = (double)TRV_MAX(tile->token_count * step->group, LEAST_ROW_COST);
    double positions = tile->span_count > 0 ? (double)(tile->seen.end - tile->seen.start) : 1;
    return rows * positions * (double)(step->shape.keys.size + step->shape.values.size);
}

static size_t shared_floats_per_head(const trv_attention_step *step, const query_tile *tile) {
    size_t rows = tile->token_count * step->group;
    return COUNTER_FLOATS + tile->span_count * rows * trv_partial_pitch(step->shape.values.size);
}

static float *shared_of_head(const trv_attention_step *step, const query_tile *tile, size_t head) {
    return tile->shared + head * shared_floats_per_head(step, tile);
}

// A lone tile's tasks are all alike, so there should be as many for each thread.
static size_t count_shares(const attention_run *run, const query_tile *tile, double task_cost) {
    size_t threads = trv_pool_thread_count(run->frame->runtime->pool);
    size_t heads = run->step->pages.head_count;
    size_t shares = TRV_MAX((size_t)(cost_of(run->step, tile) / task_cost + 0.5), 1);
    while (run->tile_count == 1 && shares * heads % threads != 0) {
        shares++;
    }
    return TRV_MIN(shares, tile->span_count);
}

// Shares each tile that costs more than `task_cost` among tasks, as long as there is memory for it.
static void assign_tasks(attention_run *run, double task_cost) {
    const trv_attention_step *step = run->step;
    float *shared = (float *)((char *)run->tiles + tile_list_size(step));
    size_t floats_left = step->shared_floats;

    for (query_tile *tile = run->tiles; tile < run->tiles + run->tile_count; tile++) {
        size_t wanted = count_shares(run, tile, task_cost);
        size_t floats = step->pages.head_count * shared_floats_per_head(step, tile);
        tile->first_task = run->tasks_per_head;
        tile->task_count = wanted > 1 && floats <= floats_left ? wanted : 1;
        run->tasks_per_head += tile->task_count;
        if (tile->task_count == 1) {
            continue;
        }

        tile->shared = shared;
        shared += floats;
        floats_left -= floats;
        for (size_t head = 0; head < step->pages.head_count; head++) {
            atomic_init((atomic_size_t *)shared_of_head(step, tile, head), tile->task_count);
        }
    }
}

static const query_tile *tile_of_task(const attention_run *run, size_t number) {
    size_t low = 0;
    size_t high = run->tile_count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(run->tiles[middle].first_task <= number ? &low : &high) = middle;
    }
    return &run->tiles[low];
}

// Rows go by token, and within a token by head.
static char *row_in(const attention_task *task, const trv_view *view, size_t token, size_t member) {
    ptrdiff_t head = (ptrdiff_t)(task->head * task->run->step->group + member);
    ptrdiff_t index = (ptrdiff_t)task->tile->batch * view->strides[0] + head * view->strides[1] +
                      (ptrdiff_t)(task->tile->first_token + token) * view->strides[2];
    ptrdiff_t size = (ptrdiff_t)trv_dtype_size(view->type.dtype);
    return (char *)trv_frame_at(task->run->frame, view->address) + index * size;
}

// Each later query of a ragged sequence starts one column earlier in the bias.
static const void *mask_of_row(const attention_task *task, size_t token, size_t member) {
    const trv_attention_step *step = task->run->step;
    const char *row = row_in(task, &step->mask, token, member);
    return step->is_ragged ? row - ((size_t)task->tile->position + token) * sizeof(float) : row;
}

static void gather_rows(const attention_task *task) {
    const trv_attention_step *step = task->run->step;
    size_t size = step->shape.keys.size;
    bool has_mask = step->shape.mask_dtype != TRV_DTYPE_NONE;

    for (size_t token = 0, row = 0; token < task->tile->token_count; token++) {
        for (size_t member = 0; member < step->group; member++, row++) {
            const float *query = (const float *)row_in(task, &step->queries, token, member);
            step->kernels->scale(task->queries + row * size, query, size,
                                 (float)step->settings.scale);
            task->seen[row] = seen_from(step, task->tile, token);
            task->masks[row] = has_mask ? mask_of_row(task, token, member) : NULL;
        }
    }
}

static void write_rows(const attention_task *task, const float *totals) {
    const trv_attention_step *step = task->run->step;
    size_t size = step->shape.values.size;

    for (size_t token = 0; token < task->tile->token_count; token++) {
        for (size_t member = 0; member < step->group; member++) {
            step->kernels->finish((float *)row_in(task, &step->out, token, member), totals, size);
            totals += trv_partial_pitch(size);
        }
    }
}

// `index` counts the tile's spans.
static trv_attention_span find_span(const attention_task *task, size_t index) {
    const trv_kv_pages *pages = &task->run->step->pages;
    const query_tile *tile = task->tile;
    trv_attention_span span = {.start = (int64_t)(tile->first_span + index) * TRV_SPAN};

    for (int block = 0; block < TRV_SPAN_BLOCKS; block++) {
        int64_t position = span.start + (int64_t)block * TRV_KV_BLOCK;
        if (position + TRV_KV_BLOCK > tile->seen.start && position < tile->seen.end) {
            span.keys[block] = trv_kv_find_block(pages, &pages->keys, task->run->frame,
                                                 tile->sequence, task->head, position);
            span.values[block] = trv_kv_find_block(pages, &pages->values, task->run->frame,
                                                   tile->sequence, task->head, position);
        }
    }
    return span;
}

// With `kept`, each span's partials are left at its place there. Otherwise they go into the totals.
static void attend_spans(const attention_task *task, size_t start, size_t end, float *kept) {
    const trv_attention_step *step = task->run->step;
    trv_attention_rows rows = {task->row_count, task->queries, task->seen, task->masks};
    trv_attention_span next = find_span(task, start);
    gather_rows(task);

    for (size_t index = start; index < end; index++) {
        trv_attention_span span = next;
        next = index + 1 < end ? find_span(task, index + 1) : (trv_attention_span){0};

        float *partials = index == 0 ? task->totals : task->partials;
        partials = kept ? kept + index * task->partial_floats : partials;
        step->kernels->attend(&step->shape, &rows, &span, &next, partials, task->kernel_scratch);
        if (!kept && index > 0) {
            step->kernels->merge(task->totals, partials, task->row_count, step->shape.values.size);
        }
    }
}

static void run_share(const attention_task *task, size_t share) {
    const trv_attention_step *step = task->run->step;
    const query_tile *tile = task->tile;
    float *shared = shared_of_head(step, tile, task->head);
    float *kept = shared + COUNTER_FLOATS;

    attend_spans(task, share * tile->span_count / tile->task_count,
                 (share + 1) * tile->span_count / tile->task_count, kept);
    if (atomic_fetch_sub_explicit((atomic_size_t *)shared, 1, memory_order_acq_rel) > 1) {
        return;
    }

    for (size_t index = 1; index < tile->span_count; index++) {
        step->kernels->merge(kept, kept + index * task->partial_floats, task->row_count,
                             step->shape.values.size);
    }
    write_rows(task, kept);
}

// Tasks go by KV head, whose keys and values then stay in cache, and from the last tile to the
// first, so that under a causal mask the shortest come at the end.
static void run_task(void *context, size_t number, size_t worker) {
    const attention_run *run = context;
    size_t within_head = run->tasks_per_head - 1 - number % run->tasks_per_head;
    const query_tile *tile = tile_of_task(run, within_head);

    attention_task task = {.run = run, .tile = tile, .head = number / run->tasks_per_head};
    lay_out_scratch(run->step, tile->token_count * run->step->group,
                    trv_frame_scratch(run->frame, worker), &task);
    if (tile->task_count > 1) {
        run_share(&task, within_head - tile->first_task);
        return;
    }

    if (tile->span_count > 0) {
        attend_spans(&task, 0, tile->span_count, NULL);
    } else {
        memset(task.totals, 0, task.partial_floats * sizeof(float));
    }
    write_rows(&task, task.totals);
}

static void run_every_task(void *context, size_t number, size_t worker) {
    const attention_run *run = context;
    for (; number < run->tasks_per_head * run->step->pages.head_count; number++) {
        run_task(context, number, worker);
    }
}

// A short sequence's heads lie side by side in a few rows, which are best read in one go.
static void run_every_head(void *context, size_t number, size_t worker) {
    const attention_run *run = context;
    for (size_t head = 0; head < run->step->pages.head_count; head++) {
        run_task(context, head * run->tasks_per_head + number, worker);
    }
}

trv_status trv_attention_run(const void *arguments, const trv_frame *frame) {
    const trv_attention_step *step = arguments;
    attention_run run = {step, frame, trv_frame_at(frame, step->temporary)};
    if (step->pages.is_cache) {
        TRV_TRY(tile_paged(&run));
    } else if (step->is_ragged) {
        TRV_TRY(tile_ragged(&run));
    } else {
        tile_dense(&run);
    }

    double cost = 0;
    for (size_t i = 0; i < run.tile_count; i++) {
        cost += cost_of(step, &run.tiles[i]) * (double)step->pages.head_count;
    }
    trv_pool *pool = frame->runtime->pool;
    double task_cost = cost / (double)(trv_pool_thread_count(pool) * TASKS_PER_THREAD);
    assign_tasks(&run, TRV_MAX(task_cost, INLINE_COST));

    if (cost <= INLINE_COST) {
        trv_pool_run(pool, 1, run_every_task, &run);
    } else if (step->is_ragged &&
               run.tile_count >= trv_pool_thread_count(pool) * TASKS_PER_THREAD * 2) {
        trv_pool_run(pool, run.tasks_per_head, run_every_head, &run);
    } else {
        trv_pool_run(pool, run.tasks_per_head * step->pages.head_count, run_task, &run);
    }
    return TRV_OK;
}

void trv_attention_recount(const void *arguments, const trv_frame *frame,
                           trv_kernel_report *report) {
    const trv_attention_step *step = arguments;
    const int32_t *sequences = trv_frame_at(frame, step->pages.sequences);
    const int32_t *positions = trv_frame_at(frame, step->pages.positions);

    // The tokens of a sequence read each position once between them.
    uint64_t seen = 0;
    uint64_t read = 0;
    for (int64_t token = 0; token < step->queries.type.dims[2]; token++) {
        trv_position_range range = seen_from(step, &(query_tile){.position = positions[token]}, 0);
        uint64_t count = sequences[token] < 0 ? 0 : (uint64_t)(range.end - range.start);
        seen += count;
        read += token > 0 && sequences[token] == sequences[token - 1] ? TRV_MIN(count, 1) : count;
    }

    size_t elements = step->pages.head_count * (step->shape.keys.size + step->shape.values.size);
    report->bytes = read * elements * trv_dtype_size(step->shape.keys.dtype);
    report->operations = 2 * seen * elements * step->group;
}
