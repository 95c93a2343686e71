// The scales of quantized activations, which every tier must choose alike.
#include "tensor/half.h"

#define LARGEST_MULTIPLIER 32767.0F
#define LARGEST_CODE 127.0F

// Sets the row's scale from the bits of its largest magnitude, and gives what takes a magnitude to
// its multiplier. That is 0, and the parts are zeros, if the row is not finite or nearly 0.
static inline float start_row(trv_quantized_row *row, uint32_t largest_bits, size_t depth) {
    float largest = trv_f32_from_bits(largest_bits);
    if (largest >= 0x1p-100F && largest < INFINITY) {
        row->scale = largest / (LARGEST_MULTIPLIER * LARGEST_CODE);
        return LARGEST_MULTIPLIER / largest;
    }

    row->scale = largest < INFINITY ? 0 : NAN;
    memset(row->parts, 0, depth / TRV_PART_DEPTH * sizeof row->parts[0]);
    return 0;
}

// Sets a part's multiplier from its largest magnitude, and gives what takes a value to its code.
static inline float start_part(trv_quantized_part *part, float largest, float row_factor) {
    int32_t multiplier = TRV_MIN((int32_t)(largest * row_factor) + 1, (int32_t)LARGEST_MULTIPLIER);
    part->multiplier[0] = (int16_t)multiplier;
    part->multiplier[1] = (int16_t)multiplier;
    part->float_multiplier = (float)multiplier;
    return row_factor * LARGEST_CODE / (float)multiplier;
}
