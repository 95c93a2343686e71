// A tier's kernels for rows.h. Each makes a few passes over one row, which stays in L1.
#include "kernels/rows.h"
#include "kernels/templates/math.h"
#include "kernels/templates/reduce.h"

static inline const float *input_row(const trv_rows *rows, size_t row) {
    return rows->in + (ptrdiff_t)row * rows->in_pitch;
}

SIMD_INLINE vf32 squared_distance(vf32 x, vf32 centre) {
    return (x - centre) * (x - centre);
}

// 1 / sqrt(mean((x - centre)^2) + epsilon)
SIMD_INLINE float inverse_spread(const float *in, size_t count, vf32 centre, float epsilon) {
    vf32 sums = reduce_terms_to_lanes(in, count, squared_distance, centre, simd_add, 0);
    return 1 / sqrtf(simd_fold(sums, simd_add)[0] / (float)count + epsilon);
}

static void rms_norm(const trv_rows *rows) {
    size_t columns = rows->columns;
    const float *scale = rows->scale;

    for (size_t row = 0; row < rows->count; row++) {
        const float *in = input_row(rows, row);
        float *out = rows->out + row * columns;
        float factor = inverse_spread(in, columns, simd_splat(0), rows->epsilon);

        FOR_VECTORS(columns, {
            vf32 x = simd_load_up_to(in + i, left) * factor;
            simd_store_up_to(out + i, scale ? x * simd_load_up_to(scale + i, left) : x, left);
        });
    }
}

// The variance has a pass of its own: E[x^2] - E[x]^2 cancels when the mean is large.
static void layer_norm(const trv_rows *rows) {
    size_t columns = rows->columns;
    const float *scale = rows->scale;
    const float *bias = rows->bias;

    for (size_t row = 0; row < rows->count; row++) {
        const float *in = input_row(rows, row);
        float *out = rows->out + row * columns;
        vf32 mean = simd_fold(reduce_to_lanes(in, columns, simd_add, 0), simd_add) / (float)columns;
        float factor = inverse_spread(in, columns, mean, rows->epsilon);

        FOR_VECTORS(columns, {
            vf32 x = (simd_load_up_to(in + i, left) - mean) * factor;
            x = simd_fma(x, simd_load_up_to(scale + i, left), simd_load_up_to(bias + i, left));
            simd_store_up_to(out + i, x, left);
        });
    }
}

// The maximum may pass over a NaN, which still reaches the whole row through the sum.
static void softmax(const trv_rows *rows) {
    size_t columns = rows->columns;

    for (size_t row = 0; row < rows->count; row++) {
        const float *in = input_row(rows, row);
        float *out = rows->out + row * columns;
        vf32 largest = simd_fold(reduce_to_lanes(in, columns, simd_max, -INFINITY), simd_max);

        FOR_VECTORS(columns, {
            vf32 x = simd_load_up_to(in + i, left);
            simd_store_up_to(out + i, simd_exp_negative(x - largest), left);
        });

        float factor = 1 / simd_fold(reduce_to_lanes(out, columns, simd_add, 0), simd_add)[0];
        FOR_VECTORS(columns, {
            vf32 x = simd_load_up_to(out + i, left);
            simd_store_up_to(out + i, x * factor, left);
        });
    }
}

static void pass_unturned(const trv_rows *rows) {
    size_t turned = 2 * rows->pairs;
    for (size_t row = 0; row < rows->count && turned < rows->columns; row++) {
        memmove(rows->out + row * rows->columns + turned, input_row(rows, row) + turned,
                (rows->columns - turned) * sizeof(float));
    }
}

// Rotations round each product, so that they give the bits of their decomposition.
static void rotate_halves(const trv_rows *rows) {
    size_t pairs = rows->pairs;
    const float *cosines = rows->cos;
    const float *sines = rows->sin;

    for (size_t row = 0; row < rows->count; row++) {
        const float *in = input_row(rows, row);
        float *out = rows->out + row * rows->columns;

        FOR_VECTORS(pairs, {
            vf32 cos = simd_load_up_to(cosines + i, left);
            vf32 sin = simd_load_up_to(sines + i, left);
            vf32 x = simd_load_up_to(in + i, left);
            vf32 y = simd_load_up_to(in + pairs + i, left);
            simd_store_up_to(out + i, x * cos - y * sin, left);
            simd_store_up_to(out + pairs + i, y * cos + x * sin, left);
        });
    }
    pass_unturned(rows);
}

// (x, y) becomes (x, y) * (cos, cos) + (y, x) * (-sin, sin).
static void rotate_interleaved(const trv_rows *rows) {
    for (size_t i = 0; i < 2 * rows->pairs; i += LANES) {
        size_t left = 2 * rows->pairs - i;
        vf32 cos = {0};
        vf32 sin = {0};
        UNROLLED for (size_t lane = 0; lane < LANES; lane++) {
            size_t pair = TRV_MIN((i + lane) / 2, rows->pairs - 1);
            cos[lane] = rows->cos[pair];
            sin[lane] = lane % 2 ? rows->sin[pair] : -rows->sin[pair];
        }

        for (size_t row = 0; row < rows->count; row++) {
            vf32 x = simd_load_up_to(input_row(rows, row) + i, left);
            vf32 turned = x * cos + simd_swap(x, 1) * sin;
            simd_store_up_to(rows->out + row * rows->columns + i, turned, left);
        }
    }
    pass_unturned(rows);
}

const trv_row_kernels TRV_TIER(trv_row_kernels) = {
    .rms_norm = rms_norm,
    .layer_norm = layer_norm,
    .softmax = softmax,
    .rotate_halves = rotate_halves,
    .rotate_interleaved = rotate_interleaved,
};
