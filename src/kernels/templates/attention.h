// A tier's kernels for attention.h.
//
// A span takes three passes: scores, weights, values. The products go a panel of a block at a time,
// which stays in L1 while every tile of rows meets it. A tile covers the positions that any of its
// rows sees, and gives the others a weight of 0.
#include <float.h>

#include "kernels/templates/attention_product.h"
#include "kernels/templates/math.h"
#include "kernels/templates/reduce.h"

enum {
    SCORE_PITCH = TRV_SPAN + 16, // No power of two, so that a tile's rows fall in different sets.
    DIRECT_ROWS = 2 * TILE_ROWS, // Up to here, unpacking a panel costs more than it saves.
    BATCH_TILES = 32,
    TOUCHED_BLOCK = 3,
    SMALLEST_PAGE = 4096,

    // Where a partial's tail has them.
    MAXIMUM = 0,
    SUM = 1,
};

// Positions counted from the span's start. It is empty if start >= end.
typedef struct extent {
    size_t start;
    size_t end;
} extent;

// At most BATCH_TILES tiles of rows against one span.
typedef struct attention_job {
    const trv_attention_shape *shape;
    const trv_attention_span *span;
    const trv_attention_span *next;
    trv_attention_rows rows;
    float *partials;
    size_t partial_pitch;
    float *scores;
    float *panel;
    float *scales; // Of the block in use.

    extent all;
    extent tiles[BATCH_TILES];
    bool is_ragged; // The rows do not all see the same positions.
} attention_job;

static inline extent extent_of_row(const attention_job *job, size_t row) {
    int64_t start = TRV_MAX(job->rows.seen[row].start - job->span->start, 0);
    int64_t end = TRV_MIN(job->rows.seen[row].end - job->span->start, TRV_SPAN);
    return start < end ? (extent){start, end} : (extent){TRV_SPAN, 0};
}

static inline extent join(extent a, extent b) {
    return (extent){TRV_MIN(a.start, b.start), TRV_MAX(a.end, b.end)};
}

static inline extent overlap(extent a, size_t start, size_t length) {
    return (extent){TRV_MAX(a.start, start), TRV_MIN(a.end, start + length)};
}

static void find_extents(attention_job *job) {
    extent first = extent_of_row(job, 0);
    job->all = first;
    job->is_ragged = false;

    for (size_t row = 0; row < job->rows.count; row++) {
        extent seen = extent_of_row(job, row);
        extent *tile = &job->tiles[row / TILE_ROWS];
        *tile = row % TILE_ROWS == 0 ? seen : join(*tile, seen);
        job->all = join(job->all, seen);
        job->is_ragged |= seen.start != first.start || seen.end != first.end;
    }
}

// Part of a block, from which a panel is made. Strides count elements.
typedef struct panel_source {
    panel_kind kind;
    const void *elements;
    ptrdiff_t line_stride;
    ptrdiff_t column_stride;
    size_t lines;
    size_t columns; // At most PANEL.
} panel_source;

static inline panel_kind kind_of(const trv_kv_format *format, panel_kind if_quantized) {
    return format->dtype == TRV_F32   ? PANEL_F32
           : format->dtype == TRV_F16 ? PANEL_F16
                                      : if_quantized;
}

static inline const void *element_at(const trv_kv_format *format, trv_kv_block block,
                                     size_t position, size_t element) {
    ptrdiff_t index =
        (ptrdiff_t)position * format->position_stride + (ptrdiff_t)element * format->element_stride;
    return (const char *)block.elements + index * (ptrdiff_t)trv_dtype_size(format->dtype);
}

static void widen_scales(const attention_job *job, const trv_kv_format *format,
                         trv_kv_block block) {
    size_t count = block.scales ? trv_divide_up(format->size, TRV_KV_GROUP) * TRV_KV_BLOCK : 0;
    for (size_t i = 0; i < count; i += LANES) {
        simd_store(job->scales + i, simd_load_f16(block.scales + i));
    }
}

// A panel is read where it lies by a few rows, and unpacked for many. One that is narrow or has
// gaps is first copied into whole lines, as it is stored.
static panel make_panel(const attention_job *job, const panel_source *source, const float *scales) {
    size_t size = trv_dtype_size(job->shape->keys.dtype);
    panel made = {source->kind, source->elements, source->line_stride * (ptrdiff_t)size, scales};

    if (source->columns < PANEL || source->column_stride != 1) {
        if (source->columns < PANEL) {
            memset(job->panel, 0, source->lines * PANEL * size);
        }
        trv_find_copy_kernel(THIS_ISA, size)(job->panel, PANEL, source->elements,
                                             source->line_stride, source->column_stride,
                                             source->lines, source->columns);
        return (panel){source->kind, (const char *)job->panel, (ptrdiff_t)(PANEL * size), scales};
    }

    if (job->rows.count > DIRECT_ROWS) {
        unpack_panel(job->panel, &made, source->lines);
        return (panel){PANEL_F32, (const char *)job->panel, PANEL * sizeof(float), scales};
    }
    return made;
}

// Spreads the prefetching of the upcoming blocks evenly over one pass through the span.
static void set_ahead(const attention_job *job, product *work, const trv_kv_block *upcoming) {
    const void *present[TRV_SPAN_BLOCKS];
    size_t count = 0;
    for (size_t block = 0; block < TRV_SPAN_BLOCKS && job->shape->is_cached; block++) {
        present[count] = upcoming[block].elements;
        count += present[count] != NULL;
    }
    for (size_t stream = 0; stream < TRV_SPAN_BLOCKS; stream++) {
        work->upcoming[stream] = count > 0 ? present[stream % count] : job->panel;
    }

    size_t rest = job->rows.count % TILE_ROWS;
    size_t passes =
        job->rows.count / TILE_ROWS * passes_for(TILE_ROWS) + (rest ? passes_for(rest) : 0);
    size_t line_size = PANEL * trv_dtype_size(job->shape->keys.dtype);
    size_t blocks_read = trv_divide_up(job->all.end, TRV_KV_BLOCK) - job->all.start / TRV_KV_BLOCK;
    work->ahead_step =
        count > 0 ? trv_divide_up(TRV_SPAN_BLOCKS * line_size, blocks_read * passes) : 0;
}

// Blocks are counted in the order of reading: the span's keys, its values, and the next one's keys.
static inline const char *block_in_order(const attention_job *job, size_t number) {
    const trv_kv_block *parts[] = {job->span->keys, job->span->values, job->next->keys};
    return parts[number / TRV_SPAN_BLOCKS][number % TRV_SPAN_BLOCKS].elements;
}

// With one stream, a lone tile fetches the next block while it reads this one. Each block starts on
// new pages of memory, so those of a later one are touched for the sake of the TLB.
static void start_block(const attention_job *job, product *work, size_t number) {
    const trv_attention_shape *shape = job->shape;
    if (!MAY_STREAM || !shape->prefers_one_stream || !shape->is_cached ||
        job->rows.count > TILE_ROWS) {
        return;
    }
    work->stream = (uintptr_t)block_in_order(job, number + 1);

    const char *later = block_in_order(job, number + TOUCHED_BLOCK);
    size_t size = trv_dtype_bytes(shape->keys.dtype,
                                  TRV_KV_BLOCK * TRV_MIN(shape->keys.size, shape->values.size));
    for (size_t at = 0; later && at < size; at += SMALLEST_PAGE) {
        prefetch_lines(later + at, 1);
    }
}

// The next panel lies beside this one, unless this is the last of its block.
static inline uintptr_t distance_to_next(const panel_source *source, size_t element_size,
                                         bool is_last, const void *next_block) {
    return is_last && next_block ? (uintptr_t)next_block - (uintptr_t)source->elements
                                 : PANEL * element_size;
}

static void score_panel(const attention_job *job, product *work, size_t position) {
    const trv_kv_format *keys = &job->shape->keys;
    size_t column = position % TRV_KV_BLOCK;
    panel_source source = {
        .kind = kind_of(keys, PANEL_I8_KEYS),
        .elements = element_at(keys, job->span->keys[position / TRV_KV_BLOCK], column, 0),
        .line_stride = keys->element_stride,
        .column_stride = keys->position_stride,
        .lines = keys->size,
        .columns = job->shape->is_cached ? PANEL : TRV_MIN(job->all.end - position, PANEL),
    };
    work->right = make_panel(job, &source, job->scales + column);
    work->to_next_panel =
        distance_to_next(&source, trv_dtype_size(keys->dtype), column + PANEL >= TRV_KV_BLOCK,
                         block_in_order(job, position / TRV_KV_BLOCK + 1));

    for (size_t row = 0; row < job->rows.count; row += TILE_ROWS) {
        extent part = overlap(job->tiles[row / TILE_ROWS], position, PANEL);
        if (part.start < part.end) {
            work->out = job->scores + row * SCORE_PITCH + position;
            work->left = job->rows.queries + row * keys->size;
            multiply_tile(work, job->rows.count - row);
        }
    }
}

static void find_scores(const attention_job *job) {
    const trv_kv_format *keys = &job->shape->keys;
    product work = {.out_pitch = SCORE_PITCH, .left_pitch = keys->size, .depth = keys->size};
    set_ahead(job, &work, job->span->values);

    size_t first = job->all.start / PANEL * PANEL;
    for (size_t position = first; position < job->all.end; position += PANEL) {
        if (position == first || position % TRV_KV_BLOCK == 0) {
            widen_scales(job, keys, job->span->keys[position / TRV_KV_BLOCK]);
            start_block(job, &work, position / TRV_KV_BLOCK);
        }
        score_panel(job, &work, position);
    }
}

static void cap_scores(float *scores, extent vectors, float cap) {
    for (size_t i = vectors.start; i < vectors.end; i += LANES) {
        simd_store(scores + i, simd_tanh(simd_load(scores + i) / cap) * cap);
    }
}

static void mask_scores(const attention_job *job, size_t row, float *scores, extent seen) {
    if (job->shape->mask_dtype == TRV_F32) {
        const float *mask = (const float *)job->rows.masks[row] + job->span->start;
        INDEPENDENT for (size_t i = seen.start; i < seen.end; i++) {
            scores[i] += mask[i];
        }
        return;
    }

    const uint8_t *mask = (const uint8_t *)job->rows.masks[row] + job->span->start;
    INDEPENDENT for (size_t i = seen.start; i < seen.end; i++) {
        uint32_t kept = 0U - mask[i];
        uint32_t bits = (trv_f32_bits(scores[i]) & kept) | (trv_f32_bits(-INFINITY) & ~kept);
        scores[i] = trv_f32_from_bits(bits);
    }
}

static inline void hide_unseen(float *scores, extent vectors, extent seen) {
    for (size_t i = vectors.start; i < TRV_MIN(seen.start, vectors.end); i += LANES) {
        vi32 is_before = simd_lane_numbers() + (int32_t)i < (int32_t)seen.start;
        simd_store(scores + i,
                   simd_select(is_before, simd_splat(-INFINITY), simd_load(scores + i)));
    }
    for (size_t i = TRV_MAX(seen.end / LANES * LANES, vectors.start); i < vectors.end; i += LANES) {
        size_t kept = seen.end - TRV_MIN(i, seen.end);
        simd_store(scores + i, simd_keep_first(simd_load(scores + i), kept, -INFINITY));
    }
}

static inline float *tail_of(const attention_job *job, size_t row) {
    return job->partials + (row + 1) * job->partial_pitch - TRV_PARTIAL_TAIL;
}

// The whole vectors that hold what the row's tile sees.
static inline extent vectors_of_row(const attention_job *job, size_t row) {
    extent tile = job->tiles[row / TILE_ROWS];
    size_t end = trv_round_up(tile.end, LANES);
    return (extent){TRV_MIN(tile.start / LANES * LANES, end), end};
}

// The maximum is finite even if nothing is seen, so that all weights are then 0 and not NaN.
static void find_maximum(const attention_job *job, size_t row) {
    float *scores = job->scores + row * SCORE_PITCH;
    extent vectors = vectors_of_row(job, row);
    extent seen = extent_of_row(job, row);

    if (job->shape->soft_cap != 0) {
        cap_scores(scores, vectors, job->shape->soft_cap);
    }
    if (job->shape->mask_dtype != TRV_DTYPE_NONE) {
        mask_scores(job, row, scores, seen);
    }
    hide_unseen(scores, vectors, seen);

    size_t count = vectors.end - vectors.start;
    vf32 largest = reduce_to_lanes(scores + vectors.start, count, simd_max, -FLT_MAX);
    tail_of(job, row)[MAXIMUM] = simd_fold(largest, simd_max)[0];
}

// A position always has the same lane, and unseen ones add an exact 0 to the sum.
static void weigh_scores(const attention_job *job, size_t row) {
    float *scores = job->scores + row * SCORE_PITCH;
    float *tail = tail_of(job, row);
    extent vectors = vectors_of_row(job, row);
    vf32 largest = simd_splat(tail[MAXIMUM]);

    vf32 sums = {0};
    _Pragma("GCC unroll 2") for (size_t i = vectors.start; i < vectors.end; i += LANES) {
        vf32 weights = simd_exp_flushing(simd_load(scores + i) - largest);
        simd_store(scores + i, weights);
        sums += weights;
    }
    tail[SUM] = simd_fold(sums, simd_add)[0];
}

// `lines` lie in one block.
static void add_value_panel(const attention_job *job, product *work, extent lines, size_t column) {
    const trv_kv_format *values = &job->shape->values;
    size_t first = lines.start % TRV_KV_BLOCK;
    panel_source source = {
        .kind = kind_of(values, PANEL_I8_VALUES),
        .elements =
            element_at(values, job->span->values[lines.start / TRV_KV_BLOCK], first, column),
        .line_stride = values->position_stride,
        .column_stride = values->element_stride,
        .lines = lines.end - lines.start,
        .columns = TRV_MIN(values->size - column, PANEL),
    };
    panel whole =
        make_panel(job, &source, job->scales + column / TRV_KV_GROUP * TRV_KV_BLOCK + first);
    work->to_next_panel =
        distance_to_next(&source, trv_dtype_size(values->dtype), column + PANEL >= values->size,
                         block_in_order(job, TRV_SPAN_BLOCKS + lines.start / TRV_KV_BLOCK + 1));

    for (size_t row = 0; row < job->rows.count; row += TILE_ROWS) {
        extent tile = job->tiles[row / TILE_ROWS];
        extent part = overlap(tile, lines.start, source.lines);
        if (part.start < part.end) {
            ptrdiff_t skipped = (ptrdiff_t)(part.start - lines.start);
            work->right = (panel){whole.kind, whole.lines + skipped * whole.pitch, whole.pitch,
                                  whole.scales + skipped};
            work->out = job->partials + row * job->partial_pitch + column;
            work->left = job->scores + row * SCORE_PITCH + part.start;
            work->depth = part.end - part.start;
            work->accumulates = part.start > tile.start;
            multiply_tile(work, job->rows.count - row);
        }
    }
}

static void add_values(const attention_job *job) {
    const trv_kv_format *values = &job->shape->values;
    product work = {.out_pitch = job->partial_pitch, .left_pitch = SCORE_PITCH};
    set_ahead(job, &work, job->next->keys);

    for (size_t block = job->all.start / TRV_KV_BLOCK; block * TRV_KV_BLOCK < job->all.end;
         block++) {
        extent lines = overlap(job->all, block * TRV_KV_BLOCK, TRV_KV_BLOCK);
        widen_scales(job, values, job->span->values[block]);
        start_block(job, &work, TRV_SPAN_BLOCKS + block);
        for (size_t column = 0; column < values->size; column += PANEL) {
            add_value_panel(job, &work, lines, column);
        }
    }
}

static void run_job(attention_job *job) {
    find_extents(job);
    if (job->all.end > 0) {
        find_scores(job);
    }

    for (size_t row = 0; row < job->rows.count; row++) {
        find_maximum(job, row);
    }
    for (size_t row = 0; row < job->rows.count; row++) {
        weigh_scores(job, row);
        if (job->tiles[row / TILE_ROWS].end == 0) {
            memset(job->partials + row * job->partial_pitch, 0,
                   (job->partial_pitch - TRV_PARTIAL_TAIL) * sizeof(float));
        }
    }

    if (job->all.end > 0) {
        add_values(job);
    }
}

static void run_rows(const attention_job *whole, attention_job *part, size_t first, size_t count) {
    part->rows = (trv_attention_rows){
        .count = count,
        .queries = whole->rows.queries + first * whole->shape->keys.size,
        .seen = whole->rows.seen + first,
        .masks = whole->rows.masks ? whole->rows.masks + first : NULL,
    };
    part->partials = whole->partials + first * whole->partial_pitch;
    run_job(part);
}

static bool has_nan(const float *partial, size_t size) {
    return isnan(simd_fold(reduce_to_lanes(partial, size, simd_add, 0), simd_add)[0]);
}

static void attend(const trv_attention_shape *shape, const trv_attention_rows *rows,
                   const trv_attention_span *span, const trv_attention_span *next, float *partials,
                   float *scratch) {
    const attention_job whole = {
        .shape = shape,
        .span = span,
        .next = next,
        .rows = *rows,
        .partials = partials,
        .partial_pitch = trv_partial_pitch(shape->values.size),
        .scores = scratch,
        .panel = scratch + rows->count * SCORE_PITCH,
        .scales = scratch + rows->count * SCORE_PITCH + trv_panel_floats(shape),
    };
    attention_job part = whole;

    bool is_ragged = false;
    for (size_t row = 0; row < rows->count; row += BATCH_TILES * TILE_ROWS) {
        run_rows(&whole, &part, row, TRV_MIN(rows->count - row, BATCH_TILES * TILE_ROWS));
        is_ragged |= part.is_ragged;
    }

    // A weight of 0 does not hide a value that is not finite. Alone, a row never reads such a one.
    for (size_t row = 0; is_ragged && row < rows->count; row++) {
        if (has_nan(partials + row * whole.partial_pitch, shape->values.size)) {
            run_rows(&whole, &part, row, 1);
        }
    }
}

static void scale_query(float *out, const float *query, size_t size, float factor) {
    FOR_VECTORS(size, {
        vf32 x = simd_load_up_to(query + i, left);
        simd_store_up_to(out + i, x * factor, left);
    });
}

// A partial that saw nothing gets the factor 0 and the other one 1, so merging it changes nothing.
static void merge(float *totals, const float *partials, size_t rows, size_t value_size) {
    size_t pitch = trv_partial_pitch(value_size);
    for (size_t row = 0; row < rows; row++) {
        float *total = totals + row * pitch;
        const float *partial = partials + row * pitch;
        float *total_tail = total + pitch - TRV_PARTIAL_TAIL;
        const float *partial_tail = partial + pitch - TRV_PARTIAL_TAIL;

        float largest = TRV_MAX(total_tail[MAXIMUM], partial_tail[MAXIMUM]);
        vf32 old_factor = simd_exp_flushing(simd_splat(total_tail[MAXIMUM] - largest));
        vf32 new_factor = simd_exp_flushing(simd_splat(partial_tail[MAXIMUM] - largest));
        total_tail[MAXIMUM] = largest;
        total_tail[SUM] = total_tail[SUM] * old_factor[0] + partial_tail[SUM] * new_factor[0];

        for (size_t i = 0; i < value_size; i += LANES) {
            vf32 added = simd_load(partial + i) * new_factor;
            simd_store(total + i, simd_fma(simd_load(total + i), old_factor, added));
        }
    }
}

// Adding 0 turns -0 into 0: the sign of a zero is the one thing that unseen positions could change.
static void finish(float *out, const float *total, size_t value_size) {
    float sum = total[trv_partial_pitch(value_size) - TRV_PARTIAL_TAIL + SUM];
    float factor = sum == 0 ? 0 : 1 / sum;
    FOR_VECTORS(value_size,
                { simd_store_up_to(out + i, simd_load(total + i) * factor + 0.0F, left); });
}

SIMD_INLINE vf32 magnitude_of(vf32 x, vf32 parameter) {
    (void)parameter;
    return simd_abs(x);
}

// The steps are rounded against the scale as it is stored.
static void store_group(int8_t *out, ptrdiff_t stride, uint16_t *out_scale, const float *in,
                        size_t count) {
    vf32 largest = reduce_terms_to_lanes(in, count, magnitude_of, simd_splat(0), simd_maximum, 0);
    *out_scale = trv_f32_to_f16(simd_fold(largest, simd_maximum)[0] / INT8_MAX);
    float scale = trv_f16_to_f32(*out_scale);

    for (size_t i = 0; i < count; i += LANES) {
        vf32 steps = simd_round_even(simd_load_up_to(in + i, count - i) / scale);
        steps = simd_select(simd_is_nan(steps), simd_splat(0), steps);
        steps = simd_max(simd_min(steps, simd_splat(INT8_MAX)), simd_splat(-INT8_MAX));
        vi32 whole = __builtin_convertvector(steps, vi32);
        for (size_t lane = 0; lane < TRV_MIN(count - i, LANES); lane++) {
            out[(ptrdiff_t)(i + lane) * stride] = (int8_t)whole[lane];
        }
    }
}

static void store_halves(uint16_t *out, size_t stride, const float *in, size_t count) {
    FOR_VECTORS(count, {
        uint16_t halves[LANES];
        bool is_in_place = stride == 1 && left >= LANES;
        simd_store_f16(is_in_place ? out + i : halves, simd_load_up_to(in + i, left));
        if (!is_in_place) {
            UNROLLED for (size_t lane = 0; lane < left; lane++) {
                out[(i + lane) * stride] = halves[lane];
            }
        }
    });
}

static void store(const trv_kv_format *format, trv_kv_block block, size_t position,
                  const float *head) {
    size_t start = position * format->position_stride;
    size_t stride = format->element_stride;

    if (format->dtype == TRV_F16) {
        store_halves((uint16_t *)block.elements + start, stride, head, format->size);
    } else if (format->dtype == TRV_F32) {
        for (size_t i = 0; i < format->size; i++) {
            ((float *)block.elements)[start + i * stride] = head[i];
        }
    } else {
        for (size_t i = 0; i < format->size; i += TRV_KV_GROUP) {
            store_group((int8_t *)block.elements + start + i * stride, format->element_stride,
                        &block.scales[i / TRV_KV_GROUP * TRV_KV_BLOCK + position], head + i,
                        TRV_MIN(format->size - i, TRV_KV_GROUP));
        }
    }
}

const trv_attention_kernels TRV_TIER(trv_attention_kernels) = {
    .scale = scale_query,
    .attend = attend,
    .merge = merge,
    .finish = finish,
    .store = store,
};
