// The f32 kernels that convolution and pooling need beside matmul's. They know nothing of padding:
// a tap is just an offset from its window's first element.
#ifndef TRV_KERNELS_CONVOLUTION_H
#define TRV_KERNELS_CONVOLUTION_H

#include "kernels/tier.h"

// Windows that follow each other along the last axis.
typedef struct trv_window_run {
    const float *in;
    size_t count;
} trv_window_run;

typedef struct trv_tap {
    ptrdiff_t input;
    size_t weight;
} trv_tap;

// outs[window][filter] = sum over taps, in order, and over k below run_length, of
//     windows[window][input_offset + tap.input + k] * filters[filter][tap.weight + k]
typedef struct trv_window_product {
    const float *const *windows;
    float *const *outs;
    size_t window_count;
    ptrdiff_t input_offset;

    const trv_tap *taps;
    size_t tap_count;
    size_t run_length;

    const float *filters; // All of them, as in packed.h.
    size_t depth;
    size_t first_filter;
    size_t end_filter;
} trv_window_product;

// What a stencil makes of its taps' elements. All but the first have a `step` of 1.
typedef enum trv_stencil_kind {
    TRV_STENCIL_TAP_WEIGHTS,    // Their sum, each times weights[tap.weight].
    TRV_STENCIL_COLUMN_WEIGHTS, // Their sum, each times weights[tap.weight + column].
    TRV_STENCIL_SUM,
    TRV_STENCIL_MAXIMUM,
} trv_stencil_kind;

// out[line * out_pitch + column] comes from in[line * in_pitch + tap.input + column * step], for
// the taps in order.
typedef struct trv_stencil {
    float *out;
    size_t out_pitch;
    const float *in;
    ptrdiff_t in_pitch;
    ptrdiff_t step;
    const float *weights;
    trv_stencil_kind kind;
    const trv_tap *taps;
    size_t tap_count;
    size_t lines;
    size_t columns;
} trv_stencil;

// Winograd's algorithm makes a square tile of results from a square patch of the input.
#define TRV_WINOGRAD_TILE 4
#define TRV_WINOGRAD_PATCH 6

typedef struct trv_convolution_kernels {
    // Writes up to 16 windows, `step` apart within a run, as one group of packed.h. It may
    // overwrite 16 floats after the group.
    void (*pack_windows)(float *group, const trv_window_run *runs, size_t run_count, ptrdiff_t step,
                         const ptrdiff_t *offsets, size_t depth);

    void (*apply_stencil)(const trv_stencil *stencil);
    void (*multiply_windows)(const trv_window_product *product);
    size_t tile_filters; // How many a product should have to be at its fastest, in whole groups.

    // Winograd's transforms. Planes are `pitch` apart, and places are listed row by row.

    // From `count` features at each place of a patch to 36 planes. It writes whole vectors.
    void (*transform_patch)(float *out, size_t pitch, const float *const *patch, size_t count);

    // From `count` weights, in whole groups, at each of 9 taps to 12 planes, from 12 * `pair` on.
    void (*transform_filters)(float *out, size_t pitch, const float *const *taps, size_t count,
                              int pair);

    // From `count` products in each of 36 planes to the features from `filter` on, at each place of
    // a tile. False if any may not be finite.
    bool (*finish_tile)(float *const *outs, size_t filter, const float *products, size_t pitch,
                        size_t count);
} trv_convolution_kernels;

TRV_DECLARE_TIERS(trv_convolution_kernels)

#endif
