// Quantized blocks to f32, driven by the table of traits.
#include "tensor/quant.h"

#include "tensor/q16.h"

static void read_plane(trv_bit_plane plane, const uint8_t *block, size_t count, unsigned position,
                       int8_t *restrict out) {
    const uint8_t *bytes = block + plane.offset;
    unsigned mask = (1U << plane.bits) - 1;

    for (size_t start = 0; start < count; bytes += plane.run) {
        for (unsigned shift = 0; shift < 8; shift += plane.bits, start += plane.run) {
            for (size_t i = 0; i < plane.run; i++) {
                out[start + i] =
                    (int8_t)(out[start + i] + ((bytes[i] >> shift & mask) << position));
            }
        }
    }
}

static void read_field(const trv_bit_field *field, const uint8_t *block, size_t count,
                       int8_t *out) {
    memset(out, -field->centre, count);
    read_plane(field->low, block, count, 0, out);
    if (field->high.bits > 0) {
        read_plane(field->high, block, count, field->low.bits, out);
    }
}

static void read_sub_scales(const trv_quant_traits *traits, const uint8_t *block, size_t spans,
                            int8_t *scales, int8_t *minimums) {
    const uint8_t *bytes = block + traits->sub_field.low.offset;
    switch (traits->sub_scales) {
    case TRV_SUB_SCALES_NONE:
        scales[0] = 1;
        minimums[0] = traits->has_minimum ? -1 : 0;
        break;
    case TRV_SUB_SCALES_FIELD:
        read_field(&traits->sub_field, block, spans, scales);
        break;
    case TRV_SUB_SCALES_NIBBLES:
        for (size_t i = 0; i < spans; i++) {
            scales[i] = bytes[i] & 15;
            minimums[i] = bytes[i] >> 4;
        }
        break;
    case TRV_SUB_SCALES_SIX_BITS:
        for (size_t i = 0; i < 4; i++) {
            scales[i] = bytes[i] & 63;
            minimums[i] = bytes[i + 4] & 63;
            scales[i + 4] = (bytes[i] >> 6 << 4) | (bytes[i + 8] & 15);
            minimums[i + 4] = (bytes[i + 4] >> 6 << 4) | (bytes[i + 8] >> 4);
        }
        break;
    }
}

static float read_half(const uint8_t *bytes) {
    return trv_f16_to_f32((uint16_t)(bytes[0] | bytes[1] << 8));
}

static void decode_block(const trv_quant_traits *traits, float *restrict out, const uint8_t *block,
                         size_t count) {
    int8_t codes[TRV_QUANT_MAX_BLOCK];
    read_field(&traits->codes, block, count, codes);
    for (size_t i = 0; traits->has_levels && i < count; i++) {
        codes[i] = trv_quant_levels[codes[i]];
    }

    int8_t sub_scales[TRV_QUANT_MAX_SPANS] = {0};
    int8_t sub_minimums[TRV_QUANT_MAX_SPANS] = {0};
    read_sub_scales(traits, block, count / traits->span, sub_scales, sub_minimums);
    float scale = read_half(block + traits->scale_offset);
    float minimum = traits->has_minimum ? read_half(block + traits->scale_offset + 2) : 0;

    for (size_t start = 0; start < count; start += 16) {
        size_t span = start / traits->span;
        float step = scale * sub_scales[span];
        float offset = minimum * sub_minimums[span];
        for (size_t i = 0; i < 16; i++) {
            out[start + i] = step * codes[start + i] - offset;
        }
    }
}

static void decode_q16_block(float *restrict out, const uint8_t *bytes) {
    trv_q16_block block;
    memcpy(&block, bytes, sizeof block);
    for (size_t i = 0; i < TRV_Q16_BLOCK; i++) {
        out[i] = trv_bf16_to_f32(block.scale) * block.codes[i];
    }
}

void trv_dequantize(trv_dtype dtype, float *out, const void *blocks, size_t count) {
    size_t elements = trv_dtypes[dtype].block_elements;
    const uint8_t *block = blocks;
    for (size_t start = 0; start < count; start += elements, block += trv_dtype_size(dtype)) {
        if (dtype == TRV_Q16) {
            decode_q16_block(out + start, block);
        } else {
            decode_block(&trv_quant_types[dtype], out + start, block, elements);
        }
    }
}
