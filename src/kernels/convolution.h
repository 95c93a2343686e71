// The f32 kernels that convolution needs beside matmul's. The input is already padded, so a tap is
// just an offset from its window's first element.
#ifndef TRV_KERNELS_CONVOLUTION_H
#define TRV_KERNELS_CONVOLUTION_H

#include "kernels/tier.h"

// Windows that follow each other along the last axis.
typedef struct trv_window_run {
    const float *in;
    size_t count;
} trv_window_run;

// out[line * out_pitch + column] =
//     sum over taps t, in order, of in[line * in_pitch + offsets[t] + column * step] * weight
//
// The weight is weights[t] or, if there is a `weight_pitch`, weights[t * weight_pitch + column],
// and then `step` is 1.
typedef struct trv_stencil {
    float *out;
    size_t out_pitch;
    const float *in;
    ptrdiff_t in_pitch;
    ptrdiff_t step;
    const ptrdiff_t *offsets;
    const float *weights;
    size_t weight_pitch;
    size_t taps;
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
