// f32 to quantized blocks, driven by the table of traits.
//
// Each span is fitted with a line, weight = step * level - offset. The lines of a block are then
// rounded to its scales and sub-scales, and the codes are chosen for the lines as they are stored.
#include "tensor/quant.h"

#include "tensor/q16.h"

typedef struct line {
    float step;
    float offset;
} line;

typedef struct range {
    float lowest;
    float highest;
} range;

static range field_range(const trv_bit_field *field) {
    int count = 1 << (field->low.bits + field->high.bits);
    int centre = field->low.bits == 8 ? 128 : field->centre;
    return (range){(float)-centre, (float)(count - 1 - centre)};
}

// NaN becomes the lowest value.
static inline int8_t round_into(range bounds, float value) {
    value = value > bounds.lowest ? value : bounds.lowest;
    value = value < bounds.highest ? value : bounds.highest;
    return (int8_t)((value + 0x1.8p23F) - 0x1.8p23F);
}

static float inverse(float value) {
    return value != 0 ? 1 / value : 0;
}

static inline int8_t nearest_level(float value) {
    int index = 0;
    for (int half = 8; half > 0; half /= 2) {
        int between = trv_quant_levels[index + half - 1] + trv_quant_levels[index + half];
        index += 2 * value > (float)between ? half : 0;
    }
    return (int8_t)index;
}

static void choose_codes(const trv_quant_traits *traits, line fit, const float *in,
                         int8_t *restrict codes) {
    range bounds = field_range(&traits->codes);
    float scale = inverse(fit.step);
    for (size_t i = 0; i < traits->span; i++) {
        float level = (in[i] + fit.offset) * scale;
        codes[i] = traits->has_levels ? nearest_level(level) : round_into(bounds, level);
    }
}

// Chooses codes for the line, then moves it to their least-squares fit. Gives the squared error.
static float improve_line(const trv_quant_traits *traits, const float *in, line *fit) {
    int8_t codes[32];
    choose_codes(traits, *fit, in, codes);

    double levels = 0;
    double squares = 0;
    double values = 0;
    double products = 0;
    double error = 0;
    for (size_t i = 0; i < traits->span; i++) {
        double level = traits->has_levels ? trv_quant_levels[codes[i]] : codes[i];
        levels += level;
        squares += level * level;
        values += in[i];
        products += level * in[i];
        error += (double)in[i] * in[i];
    }

    // A sub-minimum is unsigned, so it can only move the levels down.
    double determinant = traits->span * squares - levels * levels;
    double offset = determinant > 0 ? (levels * products - squares * values) / determinant : 0;
    bool is_allowed = offset > 0 || traits->sub_scales == TRV_SUB_SCALES_NONE;
    offset = traits->has_minimum && is_allowed ? offset : 0;
    double step = squares > 0 ? (products + offset * levels) / squares : 0;

    *fit = (line){(float)step, (float)offset};
    return (float)(error - step * products + offset * values);
}

// The line that just covers the values, with `slack` more levels than there are.
static line cover(const trv_quant_traits *traits, range values, float slack) {
    range levels = traits->has_levels ? (range){-127, 113} : field_range(&traits->codes);
    if (traits->has_minimum) {
        bool is_free = traits->sub_scales == TRV_SUB_SCALES_NONE;
        float lowest = is_free ? values.lowest : TRV_MIN(values.lowest, 0);
        return (line){(values.highest - lowest) / (levels.highest + slack), -lowest};
    }

    // There is one more level below 0 than above, so the extreme value goes there.
    float extreme = values.highest > -values.lowest ? values.highest : values.lowest;
    if (traits->codes.low.bits == 8) {
        return (line){fabsf(extreme) / levels.highest, 0};
    }
    return (line){extreme / (levels.lowest - slack * (traits->has_levels ? 8 : 1)), 0};
}

static line fit_span(const trv_quant_traits *traits, const float *in) {
    range values = {in[0], in[0]};
    for (size_t i = 1; i < traits->span; i++) {
        values.lowest = TRV_MIN(in[i], values.lowest);
        values.highest = TRV_MAX(in[i], values.highest);
    }

    line best = cover(traits, values, 0);
    if (traits->codes.low.bits == 8) {
        return best;
    }

    static const float slacks[] = {0, 0.4F, -0.4F, 0.8F, -0.8F};
    float least = INFINITY;
    for (size_t i = 0; i < TRV_COUNT_OF(slacks) && values.lowest < values.highest; i++) {
        line fit = cover(traits, values, slacks[i]);
        float error = improve_line(traits, in, &fit);
        if (error < least) {
            least = error;
            best = fit;
        }
    }
    return best;
}

static void write_plane(trv_bit_plane plane, uint8_t *restrict block, size_t count,
                        const int8_t *values, int centre, unsigned position) {
    uint8_t *bytes = block + plane.offset;
    unsigned mask = (1U << plane.bits) - 1;

    for (size_t start = 0; start < count; bytes += plane.run) {
        for (unsigned shift = 0; shift < 8; shift += plane.bits, start += plane.run) {
            for (size_t i = 0; i < plane.run; i++) {
                bytes[i] |= ((unsigned)(values[start + i] + centre) >> position & mask) << shift;
            }
        }
    }
}

static void write_field(const trv_bit_field *field, uint8_t *block, size_t count,
                        const int8_t *values) {
    write_plane(field->low, block, count, values, field->centre, 0);
    if (field->high.bits > 0) {
        write_plane(field->high, block, count, values, field->centre, field->low.bits);
    }
}

static void write_sub_scales(const trv_quant_traits *traits, uint8_t *block, size_t spans,
                             const int8_t *scales, const int8_t *minimums) {
    uint8_t *bytes = block + traits->sub_field.low.offset;
    switch (traits->sub_scales) {
    case TRV_SUB_SCALES_NONE:
        break;
    case TRV_SUB_SCALES_FIELD:
        write_field(&traits->sub_field, block, spans, scales);
        break;
    case TRV_SUB_SCALES_NIBBLES:
        for (size_t i = 0; i < spans; i++) {
            bytes[i] = minimums[i] << 4 | scales[i];
        }
        break;
    case TRV_SUB_SCALES_SIX_BITS:
        for (size_t i = 0; i < 4; i++) {
            bytes[i] = scales[i + 4] >> 4 << 6 | scales[i];
            bytes[i + 4] = minimums[i + 4] >> 4 << 6 | minimums[i];
            bytes[i + 8] = (minimums[i + 4] & 15) << 4 | (scales[i + 4] & 15);
        }
        break;
    }
}

// Gives the value as it is stored.
static float write_half(uint8_t *bytes, float value) {
    uint16_t half = trv_f32_to_f16(value);
    memcpy(bytes, &half, sizeof half);
    return trv_f16_to_f32(half);
}

// Writes an f16, and rounds each value to an integer multiple of it within the bounds.
static void share_scale(uint8_t *half, range bounds, size_t count, float *values,
                        int8_t *multiples) {
    float extreme = 0;
    for (size_t i = 0; i < count; i++) {
        extreme = fabsf(values[i]) > fabsf(extreme) ? values[i] : extreme;
    }

    float scale = write_half(half, extreme / (bounds.lowest < 0 ? bounds.lowest : bounds.highest));
    for (size_t i = 0; i < count; i++) {
        multiples[i] = round_into(bounds, values[i] * inverse(scale));
        values[i] = scale * multiples[i];
    }
}

// Stores the steps and offsets of a block's spans, and replaces them by what is stored.
static void write_lines(const trv_quant_traits *traits, uint8_t *block, size_t spans, float *steps,
                        float *offsets) {
    uint8_t *halves = block + traits->scale_offset;
    if (traits->sub_scales == TRV_SUB_SCALES_NONE) {
        steps[0] = write_half(halves, steps[0]);
        offsets[0] = traits->has_minimum ? -write_half(halves + 2, -offsets[0]) : 0;
        return;
    }

    range bounds = {0, traits->sub_scales == TRV_SUB_SCALES_NIBBLES ? 15 : 63};
    if (traits->sub_scales == TRV_SUB_SCALES_FIELD) {
        bounds = field_range(&traits->sub_field);
    }

    int8_t scales[TRV_QUANT_MAX_SPANS] = {0};
    int8_t minimums[TRV_QUANT_MAX_SPANS] = {0};
    share_scale(halves, bounds, spans, steps, scales);
    if (traits->has_minimum) {
        share_scale(halves + 2, bounds, spans, offsets, minimums);
    }
    write_sub_scales(traits, block, spans, scales, minimums);
}

static void encode_block(const trv_quant_traits *traits, uint8_t *block, const float *in,
                         size_t count) {
    bool is_finite = true;
    for (size_t i = 0; i < count; i++) {
        is_finite &= fabsf(in[i]) < INFINITY;
    }
    if (!is_finite) {
        write_half(block + traits->scale_offset, NAN);
        return;
    }

    size_t spans = count / traits->span;
    float steps[TRV_QUANT_MAX_SPANS] = {0};
    float offsets[TRV_QUANT_MAX_SPANS] = {0};
    for (size_t i = 0; i < spans; i++) {
        line fit = fit_span(traits, in + i * traits->span);
        steps[i] = fit.step;
        offsets[i] = fit.offset;
    }
    write_lines(traits, block, spans, steps, offsets);

    int8_t codes[TRV_QUANT_MAX_BLOCK];
    for (size_t i = 0; i < spans; i++) {
        size_t start = i * traits->span;
        choose_codes(traits, (line){steps[i], offsets[i]}, in + start, codes + start);
    }
    write_field(&traits->codes, block, count, codes);
}

static void encode_q16_block(uint8_t *bytes, const float *in) {
    trv_q16_block block;
    block.scale = trv_f32_to_bf16(trv_q16_encode(block.codes, in));
    memcpy(bytes, &block, sizeof block);
}

void trv_quantize(trv_dtype dtype, void *blocks, const float *in, size_t count) {
    size_t elements = trv_dtypes[dtype].block_elements;
    uint8_t *block = blocks;
    for (size_t start = 0; start < count; start += elements, block += trv_dtype_size(dtype)) {
        if (dtype == TRV_Q16) {
            encode_q16_block(block, in + start);
        } else {
            memset(block, 0, trv_dtype_size(dtype));
            encode_block(&trv_quant_types[dtype], block, in + start, elements);
        }
    }
}
