// Rounds rows of activations to TRV_FORM_DOT, LANES parts at a time.
#include "kernels/templates/byte_dot_span.h"
#include "kernels/templates/row_scale.h"

// The words that follow a part's codes, and how many of them a vector holds.
#define PART_FIELDS 8
#if LANES < PART_FIELDS
#define VECTOR_FIELDS LANES
#else
#define VECTOR_FIELDS PART_FIELDS
#endif

// Halves an array of vectors, by adding each even lane to the one after it.
SIMD_INLINE void add_neighbours(vf32 *vectors, size_t count) {
    UNROLLED for (size_t i = 0; i < count; i += 2) {
        vectors[i / 2] = simd_even_lanes(vectors[i] + simd_swap(vectors[i], 1),
                                         vectors[i + 1] + simd_swap(vectors[i + 1], 1));
    }
}

// Stores the codes, and gives their sums in the order of trv_dot_part's. The parts are taken as one
// run of bytes, since a vector may be shorter than a part or longer.
SIMD_INLINE void store_dot_codes(trv_dot_part *const parts[LANES], const float *const in[LANES],
                                 vf32 factors, vf32 out_sums[3]) {
    float part_factors[LANES];
    simd_store(part_factors, factors);

    vf32 sums[PART_WORDS];
    UNROLLED for (size_t i = 0; i < PART_WORDS; i++) {
        vf32 values[4];
        UNROLLED for (size_t j = 0; j < 4; j++) {
            size_t at = (4 * i + j) * LANES;
            values[j] = simd_load(in[at / TRV_PART_DEPTH] + at % TRV_PART_DEPTH) *
                        part_factors[at / TRV_PART_DEPTH];
        }

        vu32 codes = round_to_bytes(values);
        UNROLLED for (size_t byte = 0; byte < sizeof codes; byte += TRV_PART_DEPTH) {
            size_t at = i * sizeof codes + byte;
            memcpy(parts[at / TRV_PART_DEPTH]->codes + at % TRV_PART_DEPTH, (char *)&codes + byte,
                   TRV_MIN(sizeof codes, TRV_PART_DEPTH));
        }
        sums[i] = to_floats(sum_bytes(codes));
    }

    add_neighbours(sums, PART_WORDS);
    add_neighbours(sums, PART_WORDS / 2);
    out_sums[1] = simd_even_lanes(sums[0], sums[1]);
    out_sums[2] = simd_even_lanes(simd_swap(sums[0], 1), simd_swap(sums[1], 1));
    out_sums[0] = out_sums[1] + out_sums[2];
}

// The fields are made in the struct's order, with a part to each lane, and then transposed.
SIMD_INLINE void store_dot_fields(trv_dot_part *const parts[LANES], vf32 multipliers,
                                  const vf32 sums[3]) {
    vf32 fields[PART_FIELDS / VECTOR_FIELDS * LANES] = {multipliers, multipliers * -SUM_BASE};
    UNROLLED for (size_t slot = 0; slot < 3; slot++) {
        fields[2 + slot] = SUM_BASE - STARTS_CENTRE * sums[slot];
        fields[5 + slot] = multipliers * sums[slot];
    }

    UNROLLED for (size_t first = 0; first < PART_FIELDS; first += LANES) {
        simd_transpose(fields + first);
        UNROLLED for (size_t lane = 0; lane < LANES; lane++) {
            char *place = (char *)parts[lane] + offsetof(trv_dot_part, multiplier);
            memcpy(place + first * sizeof(float), &fields[first + lane],
                   VECTOR_FIELDS * sizeof(float));
        }
    }
}

// Lanes past the end of the row repeat its last part.
static void round_to_dot_row(void *out, const float *in, size_t depth) {
    trv_rounded_row *row = out;
    float row_factor = start_row(TRV_FORM_DOT, row, in, depth);
    size_t part_count = depth / TRV_PART_DEPTH;

    for (size_t first = 0; row_factor > 0 && first < part_count; first += LANES) {
        trv_dot_part *parts[LANES];
        const float *values[LANES];
        UNROLLED for (size_t lane = 0; lane < LANES; lane++) {
            size_t part = TRV_MIN(first + lane, part_count - 1);
            parts[lane] = (trv_dot_part *)row->parts + part;
            values[lane] = in + part * TRV_PART_DEPTH;
        }

        vi32 multipliers = find_multipliers(values, row_factor);
        vf32 sums[3];
        store_dot_codes(parts, values, code_factors(multipliers, row_factor), sums);
        store_dot_fields(parts, to_floats(multipliers), sums);
    }
}
