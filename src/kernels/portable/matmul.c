// The portable matmul kernels.
#include "kernels/portable/strip.h"

#include "kernels/templates/matmul_float.h"
#include "kernels/templates/matmul_quantized.h"
#include "kernels/templates/rounding.h"

// As integers, the bits of magnitudes are in order, with NaN above infinity.
static uint32_t largest_magnitude(const float *in, size_t count) {
    int32_t largest = 0;
    for (size_t i = 0; i < count; i++) {
        int32_t magnitude = (int32_t)(trv_f32_bits(in[i]) & 0x7FFFFFFF);
        largest = TRV_MAX(largest, magnitude);
    }
    return (uint32_t)largest;
}

static void sum_codes(trv_quantized_part *part) {
    int32_t sums[3][2] = {0};
    for (size_t i = 0; i < TRV_PART_DEPTH; i++) {
        sums[0][i / 2 % 2] += part->codes[i];
        sums[1 + i / 16][i / 2 % 2] += part->codes[i];
    }

    for (size_t slot = 0; slot < 3; slot++) {
        int32_t centre = slot == 0 ? 16 : 32;
        part->biases[slot][0] = (int16_t)(-centre * sums[slot][0]);
        part->biases[slot][1] = (int16_t)(-centre * sums[slot][1]);
        part->sums[slot] = (float)((sums[slot][0] + sums[slot][1]) * part->multiplier[0]);
    }
}

static void round_to_bytes(void *out, const float *in, size_t depth) {
    trv_quantized_row *row = out;
    float row_factor = start_row(row, largest_magnitude(in, depth), depth);

    for (size_t start = 0; row_factor > 0 && start < depth; start += TRV_PART_DEPTH) {
        trv_quantized_part *restrict part = &row->parts[start / TRV_PART_DEPTH];
        float largest = trv_f32_from_bits(largest_magnitude(in + start, TRV_PART_DEPTH));
        float factor = start_part(part, largest, row_factor);

        // Floats next to 1.5 * 2^23 are 1 apart, so the addition rounds to nearest.
        for (size_t i = 0; i < TRV_PART_DEPTH; i++) {
            part->codes[i] = (int8_t)trv_f32_bits(in[start + i] * factor + 0x1.8p23F);
        }
        sum_codes(part);
    }
}

const trv_matmul_kernels TRV_TIER(trv_matmul_kernels) = {
    .floats = multiply_floats,
    .quantized = multiply_quantized,
    .to_form = {[TRV_FORM_BYTES] = round_to_bytes},
};
