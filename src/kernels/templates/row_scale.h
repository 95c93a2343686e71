// The scale of a row of activations and the multipliers of its parts, which every rounded form has.
#ifndef TRV_KERNELS_TEMPLATES_ROW_SCALE_H
#define TRV_KERNELS_TEMPLATES_ROW_SCALE_H

#include <math.h>

#define LARGEST_MULTIPLIER 32767
#define LARGEST_CODE 127.0F

SIMD_INLINE vf32 part_magnitudes(const float *in) {
    vf32 largest = simd_abs(simd_load(in));
    UNROLLED for (size_t i = LANES; i < TRV_PART_DEPTH; i += LANES) {
        largest = simd_max(largest, simd_abs(simd_load(in + i)));
    }
    return largest;
}

// Sets the row's scale, and gives what takes a magnitude to its multiplier. That is 0, and the
// parts are zeros, if the row is not finite or is nearly 0.
static float start_row(trv_activation_form form, trv_rounded_row *row, const float *in,
                       size_t depth) {
    vf32 magnitudes = {0};
    vu32 special = {0};
    for (size_t start = 0; start < depth; start += TRV_PART_DEPTH) {
        magnitudes = simd_max(magnitudes, part_magnitudes(in + start));
        UNROLLED for (size_t i = 0; i < TRV_PART_DEPTH; i += LANES) {
            special |= (vu32)simd_is_nan(simd_load(in + start + i));
        }
    }

    float largest =
        simd_fold(simd_select((vi32)special, simd_splat(INFINITY), magnitudes), simd_max)[0];
    if (largest >= 0x1p-100F && largest < INFINITY) {
        row->scale = largest / (LARGEST_MULTIPLIER * LARGEST_CODE);
        return LARGEST_MULTIPLIER / largest;
    }

    memset(row, 0, trv_form_row_size(form, depth));
    row->scale = largest < INFINITY ? 0 : NAN;
    return 0;
}

// Of LANES parts, a part to each lane.
SIMD_INLINE vi32 find_multipliers(const float *const in[LANES], float row_factor) {
    vf32 magnitudes[LANES];
    UNROLLED for (size_t lane = 0; lane < LANES; lane++) {
        magnitudes[lane] = part_magnitudes(in[lane]);
    }
    vf32 wanted = simd_fold_each(magnitudes, simd_max) * row_factor;
    return __builtin_convertvector(simd_min(wanted, simd_splat(LARGEST_MULTIPLIER - 1)), vi32) + 1;
}

// What takes each part's values to their codes.
SIMD_INLINE vf32 code_factors(vi32 multipliers, float row_factor) {
    return row_factor * LARGEST_CODE / to_floats(multipliers);
}

#endif
