// Rounds rows of activations to the forms of matmul.h. Parts are taken LANES at a time, so that
// whatever a part has only one of is a lane of a vector.
#include "kernels/templates/row_scale.h"

// The vectors that a part's codes take.
#define PART_VECTORS (PART_WORDS / LANES)

// The codes of LANES parts, transposed: a vector has the same word of each part.
typedef struct rounded_parts {
    vf32 words[PART_WORDS];
    vi32 multipliers;
} rounded_parts;

SIMD_INLINE void store_codes(trv_activation_form form, void *part, size_t index, vu32 codes) {
    if (form == TRV_FORM_BYTES) {
        memcpy(((trv_byte_part *)part)->codes + index * sizeof codes, &codes, sizeof codes);
    } else {
        trv_wide_part *wide = part;
        vu16 even = even_bytes(codes);
        vu16 odd = odd_bytes(codes);
        memcpy(wide->even_codes[index * LANES], &even, sizeof even);
        memcpy(wide->odd_codes[index * LANES], &odd, sizeof odd);
    }
}

SIMD_INLINE void round_parts(trv_activation_form form, void *const parts[LANES],
                             const float *const in[LANES], float row_factor, rounded_parts *out) {
    out->multipliers = find_multipliers(in, row_factor);
    vf32 factors = code_factors(out->multipliers, row_factor);

    UNROLLED_IF_TUNED for (size_t i = 0; i < PART_VECTORS; i++) {
        UNROLLED for (size_t lane = 0; lane < LANES; lane++) {
            vf32 values[4];
            UNROLLED for (size_t j = 0; j < 4; j++) {
                values[j] = simd_load(in[lane] + (4 * i + j) * LANES) * factors[lane];
            }
            vu32 codes = round_to_bytes(values);
            store_codes(form, parts[lane], i, codes);
            out->words[i * LANES + lane] = (vf32)codes;
        }
        simd_transpose(out->words + i * LANES);
    }
}

// What follows the codes is eight words, which are made in the struct's order and transposed back.
SIMD_INLINE void finish_byte_parts(void *const parts[LANES], const rounded_parts *rounded) {
    vu16 sums[3] = {0};
    UNROLLED for (size_t word = 0; word < PART_WORDS; word++) {
        sums[1 + word / 4] += unsigned_pairs((vu32){0} + 0x01010101, (vu32)rounded->words[word]);
    }
    sums[0] = sums[1] + sums[2];

    vi32 multipliers = rounded->multipliers | rounded->multipliers << 16;
    vf32 fields[8] = {[0] = (vf32)multipliers, [4] = to_floats(rounded->multipliers)};
    UNROLLED for (size_t slot = 0; slot < 3; slot++) {
        fields[1 + slot] = (vf32)(-(sums[slot] << (slot == 0 ? 4 : 5)));
        fields[5 + slot] = to_floats(widen_pairs(sums[slot], (vu16)multipliers));
    }

    UNROLLED for (size_t first = 0; first < 8; first += LANES) {
        simd_transpose(fields + first);
        UNROLLED for (size_t lane = 0; lane < LANES; lane++) {
            char *place = (char *)parts[lane] + offsetof(trv_byte_part, multiplier) + 4 * first;
            memcpy(place, &fields[first + lane], sizeof(vf32));
        }
    }
}

SIMD_INLINE void finish_wide_parts(void *const parts[LANES], const rounded_parts *rounded) {
    vi32 biases = {0};
    UNROLLED for (size_t word = 0; word < PART_WORDS; word++) {
        vu32 codes = (vu32)rounded->words[word];
        biases -= widen_pairs(even_bytes(codes), odd_bytes(codes));
    }

    vf32 multipliers = to_floats(rounded->multipliers);
    UNROLLED for (size_t lane = 0; lane < LANES; lane++) {
        trv_wide_part *part = parts[lane];
        part->bias = biases[lane];
        part->float_multiplier = multipliers[lane];
    }
}

// Lanes past the end of the row repeat its last part.
SIMD_INLINE void round_row(trv_activation_form form, trv_rounded_row *row, const float *in,
                           size_t depth) {
    float row_factor = start_row(form, row, in, depth);
    size_t part_count = depth / TRV_PART_DEPTH;

    for (size_t first = 0; row_factor > 0 && first < part_count; first += LANES) {
        void *parts[LANES];
        const float *values[LANES];
        UNROLLED for (size_t lane = 0; lane < LANES; lane++) {
            size_t part = TRV_MIN(first + lane, part_count - 1);
            parts[lane] = row->parts + part * trv_form_part_size(form);
            values[lane] = in + part * TRV_PART_DEPTH;
        }

        rounded_parts rounded;
        round_parts(form, parts, values, row_factor, &rounded);
        if (form == TRV_FORM_BYTES) {
            finish_byte_parts(parts, &rounded);
        } else {
            finish_wide_parts(parts, &rounded);
        }
    }
}

static void round_to_byte_row(void *row, const float *in, size_t depth) {
    round_row(TRV_FORM_BYTES, row, in, depth);
}

static void round_to_wide_row(void *row, const float *in, size_t depth) {
    round_row(TRV_FORM_WIDE, row, in, depth);
}
