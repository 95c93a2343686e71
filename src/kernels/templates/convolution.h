// A tier's kernels for convolution.h, each specialized for steps of 1 and 2.
#include "kernels/convolution.h"
#include "kernels/packed.h"

enum {
    STENCIL_LINES = 4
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

// A vector of columns in each of a few lines, which share the weights that are loaded.
SIMD_INLINE void stencil_tile(const trv_stencil *stencil, const float *const *in, float *const *out,
                              size_t column, size_t count, ptrdiff_t step, bool by_column) {
    vf32 sums[STENCIL_LINES] = {{0}};
    for (const trv_tap *tap = stencil->taps; tap < stencil->taps + stencil->tap_count; tap++) {
        ptrdiff_t offset = tap->input + (ptrdiff_t)column * step;
        const float *weight = stencil->weights + tap->weight;
        vf32 weights = by_column ? simd_load_up_to(weight + column, count) : simd_splat(*weight);
        UNROLLED for (int i = 0; i < STENCIL_LINES; i++) {
            sums[i] = simd_fma(load_strided(in[i] + offset, step, count), weights, sums[i]);
        }
    }

    UNROLLED for (int i = 0; i < STENCIL_LINES; i++) {
        simd_store_up_to(out[i] + column, sums[i], count);
    }
}

// Where lines run out, the last is computed again, and so are some columns in the last vector.
SIMD_INLINE void stencil_lines(const trv_stencil *stencil, ptrdiff_t step, bool by_column) {
    for (size_t first = 0; first < stencil->lines; first += STENCIL_LINES) {
        const float *in[STENCIL_LINES];
        float *out[STENCIL_LINES];
        UNROLLED for (size_t i = 0; i < STENCIL_LINES; i++) {
            size_t line = TRV_MIN(first + i, stencil->lines - 1);
            in[i] = stencil->in + (ptrdiff_t)line * stencil->in_pitch;
            out[i] = stencil->out + line * stencil->out_pitch;
        }

        if (stencil->columns < LANES) {
            stencil_tile(stencil, in, out, 0, stencil->columns, step, by_column);
            continue;
        }
        for (size_t column = 0; column < stencil->columns; column += LANES) {
            size_t start = TRV_MIN(column, stencil->columns - LANES);
            stencil_tile(stencil, in, out, start, LANES, step, by_column);
        }
    }
}

static void apply_stencil(const trv_stencil *original) {
    const trv_stencil stencil = *original;
    if (stencil.has_column_weights) {
        stencil_lines(&stencil, 1, true);
    } else if (stencil.step == 1) {
        stencil_lines(&stencil, 1, false);
    } else if (stencil.step == 2) {
        stencil_lines(&stencil, 2, false);
    } else {
        stencil_lines(&stencil, stencil.step, false);
    }
}

const trv_convolution_kernels TRV_TIER(trv_convolution_kernels) = {
    .pack_windows = pack_windows,
    .apply_stencil = apply_stencil,
};
