// The 16-bit floats, held as their bits. Narrowing rounds to nearest, ties to even.
#ifndef TRV_TENSOR_HALF_H
#define TRV_TENSOR_HALF_H

#include <math.h>
#include <stdint.h>
#include <string.h>

static inline uint32_t trv_f32_bits(float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float trv_f32_from_bits(uint32_t bits) {
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float trv_bf16_to_f32(uint16_t half) {
    return trv_f32_from_bits((uint32_t)half << 16);
}

static inline uint16_t trv_f32_to_bf16(float value) {
    uint32_t bits = trv_f32_bits(value);
    if (isnan(value)) {
        return (uint16_t)(bits >> 16 | 0x40);
    }
    return (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

static inline float trv_f16_to_f32(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000) << 16;
    uint32_t magnitude = half & 0x7FFF;

    uint32_t normal = (magnitude << 13) + ((127 - 15) << 23);
    uint32_t subnormal = trv_f32_bits((float)(int32_t)magnitude * 0x1p-24F);
    uint32_t special = magnitude << 13 | (magnitude > 0x7C00 ? 0x7FC00000 : 0x7F800000);
    uint32_t finite = magnitude < 0x400 ? subnormal : normal;
    return trv_f32_from_bits(sign | (magnitude < 0x7C00 ? finite : special));
}

static inline uint16_t trv_f32_to_f16(float value) {
    uint32_t sign = trv_f32_bits(value) >> 16 & 0x8000;
    uint32_t magnitude = trv_f32_bits(value) & 0x7FFFFFFF;

    if (isnan(value)) {
        return (uint16_t)(sign | 0x7E00 | (magnitude >> 13 & 0x3FF));
    }
    if (fabsf(value) >= 65520.0F) {
        return (uint16_t)(sign | 0x7C00);
    }
    if (fabsf(value) < 0x1p-14F) {
        // Floats next to 0.5 are 2^-24 apart, as subnormal halves are, so the addition rounds.
        return (uint16_t)(sign | (trv_f32_bits(fabsf(value) + 0.5F) - trv_f32_bits(0.5F)));
    }
    uint32_t rounded = magnitude + 0xFFF + (magnitude >> 13 & 1);
    return (uint16_t)(sign | (rounded - ((127 - 15) << 23)) >> 13);
}

// Rounds to the neighbour whose last bit is set, so that narrowing further still rounds only once.
static inline float trv_f64_to_odd_f32(double value) {
    float nearest = (float)value;
    if (!isfinite(nearest) || nearest == value) {
        return nearest;
    }
    uint32_t toward_zero = trv_f32_bits(nearest) - (fabsf(nearest) > fabs(value));
    return trv_f32_from_bits(toward_zero | 1);
}

#endif
