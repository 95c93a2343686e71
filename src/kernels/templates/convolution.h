// A tier's kernels for convolution.h. Those that take a step are specialized for 1 and 2.
#include "kernels/convolution.h"
#include "kernels/packed.h"
#include "kernels/templates/math.h"
#include "kernels/templates/window_product.h"
#include "kernels/templates/winograd.h"

enum {
    STENCIL_LINES = 4,
    STENCIL_VECTORS = 4,
};

// `count` elements, from 1 to LANES, and zeros after them.
SIMD_INLINE vf32 load_strided(const float *in, ptrdiff_t step, size_t count) {
    if (step == 1) {
        return simd_load_up_to(in, count);
    }
    if (step == 2) {
        size_t reach = 2 * count - 1;
        vf32 high = reach > LANES ? simd_load_first(in + LANES, reach - LANES) : simd_splat(0);
        return simd_even_lanes(simd_load_up_to(in, reach), high);
    }

    vf32 x = {0};
    UNROLLED for (size_t lane = 0; lane < LANES; lane++) {
        x[lane] = lane < count ? in[(ptrdiff_t)lane * step] : 0;
    }
    return x;
}

// Each piece is stored as a whole vector, whose excess the next one overwrites.
SIMD_INLINE void pack_pieces(float *group, const trv_window_run *pieces, size_t piece_count,
                             ptrdiff_t step, const ptrdiff_t *offsets, size_t depth) {
    for (size_t k = 0; k < depth; k++) {
        float *out = group + k * TRV_GROUP_ROWS;
        ptrdiff_t offset = offsets[k];
        for (size_t i = 0; i < piece_count; i++) {
            simd_store(out, load_strided(pieces[i].in + offset, step, pieces[i].count));
            out += pieces[i].count;
        }
    }
}

SIMD_INLINE void pack_whole_run(float *group, const float *in, ptrdiff_t step,
                                const ptrdiff_t *offsets, size_t depth) {
    for (size_t k = 0; k < depth; k++, group += TRV_GROUP_ROWS) {
        const float *from = in + offsets[k];
        UNROLLED for (ptrdiff_t i = 0; i < TRV_GROUP_ROWS; i += LANES) {
            simd_store(group + i, load_strided(from + i * step, step, LANES));
        }
    }
}

SIMD_INLINE void pack_runs(float *group, const trv_window_run *runs, size_t run_count,
                           ptrdiff_t step, const ptrdiff_t *offsets, size_t depth) {
    if (runs[0].count == TRV_GROUP_ROWS) {
        pack_whole_run(group, runs[0].in, step, offsets, depth);
        return;
    }

    trv_window_run pieces[TRV_GROUP_ROWS];
    size_t piece_count = 0;
    size_t windows = 0;
    for (const trv_window_run *run = runs; run < runs + run_count; run++) {
        for (size_t i = 0; i < run->count; i += LANES) {
            pieces[piece_count++] =
                (trv_window_run){run->in + (ptrdiff_t)i * step, TRV_MIN(run->count - i, LANES)};
        }
        windows += run->count;
    }

    if (windows < TRV_GROUP_ROWS) {
        memset(group, 0, depth * TRV_GROUP_ROWS * sizeof(float));
    }
    pack_pieces(group, pieces, piece_count, step, offsets, depth);
}

static void pack_windows(float *group, const trv_window_run *runs, size_t run_count, ptrdiff_t step,
                         const ptrdiff_t *offsets, size_t depth) {
    if (step == 1) {
        pack_runs(group, runs, run_count, 1, offsets, depth);
    } else if (step == 2) {
        pack_runs(group, runs, run_count, 2, offsets, depth);
    } else {
        pack_runs(group, runs, run_count, step, offsets, depth);
    }
}

// What a stencil's loops are compiled for.
typedef struct stencil_shape {
    trv_stencil_kind kind;
    ptrdiff_t step;
    size_t lines;
    size_t vectors;
} stencil_shape;

SIMD_INLINE vf32 take_tap(trv_stencil_kind kind, vf32 total, vf32 x, vf32 weights) {
    if (kind == TRV_STENCIL_MAXIMUM) {
        return simd_maximum(total, x);
    }
    return kind == TRV_STENCIL_SUM ? total + x : simd_fma(x, weights, total);
}

// A few vectors of columns in each of a few lines, which share the weights that are loaded.
SIMD_INLINE void stencil_tile(const trv_stencil *stencil, stencil_shape shape,
                              const float *const *in, float *const *out, size_t column,
                              size_t count) {
    vf32 totals[STENCIL_LINES][STENCIL_VECTORS];
    UNROLLED for (size_t i = 0; i < shape.lines * shape.vectors; i++) {
        totals[i / shape.vectors][i % shape.vectors] =
            simd_splat(shape.kind == TRV_STENCIL_MAXIMUM ? -INFINITY : 0);
    }

    for (size_t index = 0; index < stencil->tap_count; index++) {
        const trv_tap *tap = &stencil->taps[index];
        UNROLLED for (size_t v = 0; v < shape.vectors; v++) {
            size_t at = column + v * LANES;
            vf32 weights = {0};
            if (shape.kind == TRV_STENCIL_COLUMN_WEIGHTS) {
                weights = simd_load_up_to(stencil->weights + tap->weight + at, count);
            } else if (shape.kind == TRV_STENCIL_TAP_WEIGHTS) {
                weights = simd_splat(stencil->weights[tap->weight]);
            }

            ptrdiff_t offset = tap->input + (ptrdiff_t)at * shape.step;
            UNROLLED for (size_t i = 0; i < shape.lines; i++) {
                vf32 x = load_strided(in[i] + offset, shape.step, count);
                totals[i][v] = take_tap(shape.kind, totals[i][v], x, weights);
            }
        }
    }

    UNROLLED for (size_t i = 0; i < shape.lines * shape.vectors; i++) {
        size_t v = i % shape.vectors;
        simd_store_up_to(out[i / shape.vectors] + column + v * LANES, totals[i / shape.vectors][v],
                         count);
    }
}

// Where lines run out, the last is computed again, and so are some columns in the last tile.
SIMD_INLINE void stencil_lines(const trv_stencil *stencil, stencil_shape shape, size_t first) {
    const float *in[STENCIL_LINES];
    float *out[STENCIL_LINES];
    UNROLLED for (size_t i = 0; i < shape.lines; i++) {
        size_t line = TRV_MIN(first + i, stencil->lines - 1);
        in[i] = stencil->in + (ptrdiff_t)line * stencil->in_pitch;
        out[i] = stencil->out + line * stencil->out_pitch;
    }

    size_t width = shape.vectors * LANES;
    if (shape.vectors == 1 && stencil->columns < LANES) {
        stencil_tile(stencil, shape, in, out, 0, stencil->columns);
        return;
    }
    for (size_t column = 0; column < stencil->columns; column += width) {
        stencil_tile(stencil, shape, in, out, TRV_MIN(column, stencil->columns - width), LANES);
    }
}

SIMD_INLINE void stencil_plane(const trv_stencil *stencil, trv_stencil_kind kind, ptrdiff_t step) {
    bool is_wide = kind != TRV_STENCIL_TAP_WEIGHTS && stencil->columns >= STENCIL_VECTORS * LANES;
    size_t line = 0;
    for (; !is_wide && line < stencil->lines; line += STENCIL_LINES) {
        stencil_lines(stencil, (stencil_shape){kind, step, STENCIL_LINES, 1}, line);
    }
    for (; is_wide && line + 2 < stencil->lines; line += STENCIL_LINES) {
        stencil_lines(stencil, (stencil_shape){kind, step, STENCIL_LINES, 2}, line);
    }
    for (; is_wide && line < stencil->lines; line++) {
        stencil_lines(stencil, (stencil_shape){kind, step, 1, STENCIL_VECTORS}, line);
    }
}

static void apply_stencil(const trv_stencil *original) {
    const trv_stencil stencil = *original;
    if (stencil.kind == TRV_STENCIL_COLUMN_WEIGHTS) {
        stencil_plane(&stencil, TRV_STENCIL_COLUMN_WEIGHTS, 1);
    } else if (stencil.kind == TRV_STENCIL_SUM) {
        stencil_plane(&stencil, TRV_STENCIL_SUM, 1);
    } else if (stencil.kind == TRV_STENCIL_MAXIMUM) {
        stencil_plane(&stencil, TRV_STENCIL_MAXIMUM, 1);
    } else if (stencil.step == 1) {
        stencil_plane(&stencil, TRV_STENCIL_TAP_WEIGHTS, 1);
    } else if (stencil.step == 2) {
        stencil_plane(&stencil, TRV_STENCIL_TAP_WEIGHTS, 2);
    } else {
        stencil_plane(&stencil, TRV_STENCIL_TAP_WEIGHTS, stencil.step);
    }
}

const trv_convolution_kernels TRV_TIER(trv_convolution_kernels) = {
    .pack_windows = pack_windows,
    .apply_stencil = apply_stencil,
    .multiply_windows = multiply_windows,
    .tile_filters = TILE_VECTORS * LANES < TRV_GROUP_ROWS ? TRV_GROUP_ROWS : TILE_VECTORS * LANES,
    .transform_patch = transform_patch,
    .transform_filters = transform_filters,
    .finish_tile = finish_tile,
};
