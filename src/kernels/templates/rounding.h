// Rounds rows of activations to the forms of matmul.h, over a tier's strips.
#include <math.h>

#define LARGEST_MULTIPLIER 32767
#define LARGEST_CODE 127.0F

// The vectors that a part's codes take.
#define PART_VECTORS (PART_WORDS / LANES)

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

// Gives the part's multiplier.
SIMD_INLINE int32_t round_part(vu32 codes[PART_VECTORS], const float *in, float row_factor) {
    float largest = simd_fold(part_magnitudes(in), simd_max)[0];
    int32_t multiplier = TRV_MIN((int32_t)(largest * row_factor) + 1, LARGEST_MULTIPLIER);
    float factor = row_factor * LARGEST_CODE / (float)multiplier;

    UNROLLED for (size_t i = 0; i < PART_VECTORS; i++) {
        vf32 values[4];
        UNROLLED for (size_t j = 0; j < 4; j++) {
            values[j] = simd_load(in + (4 * i + j) * LANES) * factor;
        }
        codes[i] = round_to_bytes(values);
    }
    return multiplier;
}

SIMD_INLINE void store_byte_part(trv_byte_part *part, const vu32 codes[PART_VECTORS],
                                 int32_t multiplier) {
    // Each of the four words of a half becomes that half's pair of sums.
    vi16 pairs[PART_VECTORS];
    UNROLLED for (size_t i = 0; i < PART_VECTORS; i++) {
        memcpy(part->codes + i * sizeof(vu32), &codes[i], sizeof(vu32));
        pairs[i] = (vi16)unsigned_pairs((vu32){0} + 0x01010101, codes[i]);
        pairs[i] += (vi16)simd_swap((vf32)pairs[i], 2);
        pairs[i] += (vi16)simd_swap((vf32)pairs[i], 1);
    }

    int32_t sums[3][2];
    UNROLLED for (size_t lane = 0; lane < 2; lane++) {
        sums[1][lane] = pairs[0][lane];
        sums[2][lane] = pairs[4 / LANES][2 * (4 % LANES) + lane];
        sums[0][lane] = sums[1][lane] + sums[2][lane];
        part->multiplier[lane] = (int16_t)multiplier;
    }
    UNROLLED for (size_t slot = 0; slot < 3; slot++) {
        int32_t centre = slot == 0 ? 16 : 32;
        part->biases[slot][0] = (int16_t)(-centre * sums[slot][0]);
        part->biases[slot][1] = (int16_t)(-centre * sums[slot][1]);
        part->sums[slot] = (float)((sums[slot][0] + sums[slot][1]) * multiplier);
    }
    part->float_multiplier = (float)multiplier;
}

SIMD_INLINE void store_wide_part(trv_wide_part *part, const vu32 codes[PART_VECTORS],
                                 int32_t multiplier) {
    vf32 products = {0};
    UNROLLED for (size_t i = 0; i < PART_VECTORS; i++) {
        vu16 even = even_bytes(codes[i]);
        vu16 odd = odd_bytes(codes[i]);
        memcpy(part->even_codes[i * LANES], &even, sizeof even);
        memcpy(part->odd_codes[i * LANES], &odd, sizeof odd);
        products += to_floats(widen_pairs(even, odd));
    }

    // The sum is below 2^24, and so exact.
    part->bias = -(int32_t)simd_fold(products, simd_add)[0];
    part->float_multiplier = (float)multiplier;
}

SIMD_INLINE void round_row(trv_activation_form form, trv_rounded_row *row, const float *in,
                           size_t depth) {
    float row_factor = start_row(form, row, in, depth);
    for (size_t part = 0; row_factor > 0 && part < depth / TRV_PART_DEPTH; part++) {
        vu32 codes[PART_VECTORS];
        int32_t multiplier = round_part(codes, in + part * TRV_PART_DEPTH, row_factor);
        if (form == TRV_FORM_BYTES) {
            store_byte_part((trv_byte_part *)row->parts + part, codes, multiplier);
        } else {
            store_wide_part((trv_wide_part *)row->parts + part, codes, multiplier);
        }
    }
}

static void round_to_byte_row(void *row, const float *in, size_t depth) {
    round_row(TRV_FORM_BYTES, row, in, depth);
}

static void round_to_wide_row(void *row, const float *in, size_t depth) {
    round_row(TRV_FORM_WIDE, row, in, depth);
}
