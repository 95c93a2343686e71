// The f32 kernels that convolution needs beside matmul's. They know nothing of padding: a
// tap is just an offset from its window's first element.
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

// out[line * out_pitch + column] =
//     sum over taps, in order, of in[line * in_pitch + tap.input + column * step] * weight
//
// The weight is weights[tap.weight], or with `has_column_weights`, weights[tap.weight + column],
// and then `step` is 1.
typedef struct trv_stencil {
    float *out;
    size_t out_pitch;
    const float *in;
    ptrdiff_t in_pitch;
    ptrdiff_t step;
    const float *weights;
    bool has_column_weights;
    const trv_tap *taps;
    size_t tap_count;
    size_t lines;
    size_t columns;
} trv_stencil;

typedef struct trv_convolution_kernels {
    // Writes up to 16 windows, `step` apart within a run, as one group of packed.h. It may
    // overwrite 16 floats after the group.
    void (*pack_windows)(float *group, const trv_window_run *runs, size_t run_count, ptrdiff_t step,
                         const ptrdiff_t *offsets, size_t depth);

    void (*apply_stencil)(const trv_stencil *stencil);
} trv_convolution_kernels;

TRV_DECLARE_TIERS(trv_convolution_kernels)

#endif
