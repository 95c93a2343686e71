// Reads codes and scales out of a packed quantized block, a strip at a time. The dtype and the
// index are constants wherever these are used, so each read becomes a load, a shift and a mask.

// How a type's weights are multiplied. In the first four, codes are unsigned and so small that a
// whole span sums in 16 bits: 16 products of 127 by 16, or 8 products of 127 by 32, to a lane.
typedef enum layout {
    CENTRED_32, // weight = scale * (code - 16)
    CENTRED_16, // weight = scale * (code - 32)
    AFFINE_32,  // weight = scale * code + offset, with codes below 16
    AFFINE_16,  // weight = scale * code + offset, with codes below 32
    SIGNED_32,  // weight = scale * code, with signed codes of 8 bits
    LAYOUT_COUNT,
} layout;

SPECIALIZED layout layout_of(trv_dtype dtype) {
    const trv_quant_traits *traits = &trv_quant_types[dtype];
    int bits = traits->codes.low.bits + traits->codes.high.bits;
    if (traits->has_levels || bits == 8) {
        return SIGNED_32;
    }
    if (traits->has_minimum) {
        return traits->span == 32 && bits <= 4 ? AFFINE_32 : AFFINE_16;
    }
    return traits->span == 32 && bits <= 5 ? CENTRED_32 : CENTRED_16;
}

SPECIALIZED size_t spans_per_part(layout kind) {
    return kind == CENTRED_16 || kind == AFFINE_16 ? 2 : 1;
}

SPECIALIZED bool is_affine(layout kind) {
    return kind == AFFINE_32 || kind == AFFINE_16;
}

SPECIALIZED unsigned centre_of(layout kind) {
    return kind == CENTRED_32 ? 16 : kind == CENTRED_16 ? 32 : 0;
}

// One strip of one packed block.
typedef struct packed_strip {
    trv_dtype dtype;
    const uint8_t *block;
    size_t index;
} packed_strip;

SPECIALIZED words read_word(packed_strip strip, size_t offset) {
    return load_words(strip.block + TRV_GROUP_ROWS * offset + strip.index * sizeof(words));
}

// Four fields from `index` on, a byte each, moved up by `position` bits.
SPECIALIZED words read_plane(packed_strip strip, trv_bit_plane plane, size_t index,
                             unsigned position) {
    plane.run = TRV_MAX(plane.run, 4);
    words word = read_word(strip, trv_bit_plane_byte(plane, index));
    unsigned shift = trv_bit_plane_shift(plane, index);
    word = shift >= position ? word >> (shift - position) : word << (position - shift);
    return word & (((1U << plane.bits) - 1) << position) * 0x01010101U;
}

// The codes of weights `index` to `index` + 3, before they are centred.
SPECIALIZED words read_codes(packed_strip strip, size_t index) {
    const trv_quant_traits *traits = &trv_quant_types[strip.dtype];
    words codes = read_plane(strip, traits->codes.low, index, 0);
    if (traits->codes.high.bits > 0) {
        codes |= read_plane(strip, traits->codes.high, index, traits->codes.low.bits);
    }
    return traits->has_levels ? look_up_levels(codes) : codes;
}

// Some bits of one byte of the block. All eight of them are signed.
SPECIALIZED ints read_bits(packed_strip strip, size_t byte, unsigned shift, unsigned bits) {
    words word = read_word(strip, byte / 4 * 4);
    shift += byte % 4 * 8;
    return bits == 8 ? (ints)(word << (24 - shift)) >> 24 : (ints)(word >> shift & ((1U << bits) - 1));
}

SPECIALIZED ints read_field(packed_strip strip, trv_bit_plane plane, size_t index) {
    return read_bits(strip, trv_bit_plane_byte(plane, index), trv_bit_plane_shift(plane, index),
                     plane.bits);
}

// The sub-scale of a span if `which` is 0, and its sub-minimum if it is 1.
SPECIALIZED ints read_sub_scale(packed_strip strip, size_t span, unsigned which) {
    const trv_quant_traits *traits = &trv_quant_types[strip.dtype];
    trv_bit_field field = traits->sub_field;
    size_t byte = field.low.offset + span;

    if (traits->sub_scales == TRV_SUB_SCALES_NIBBLES) {
        return read_bits(strip, byte, 4 * which, 4);
    }
    if (traits->sub_scales == TRV_SUB_SCALES_SIX_BITS) {
        return span < 4 ? read_bits(strip, byte + 4 * which, 0, 6)
                        : read_bits(strip, byte + 4 * which - 4, 6, 2) << 4 |
                              read_bits(strip, byte + 4, 4 * which, 4);
    }

    ints value = read_field(strip, field.low, span);
    if (field.high.bits > 0) {
        value |= read_field(strip, field.high, span) << field.low.bits;
    }
    return value - field.centre;
}

// The block's scale if `which` is 0, and its minimum if it is 1.
SPECIALIZED floats read_half(packed_strip strip, unsigned which) {
    const trv_quant_traits *traits = &trv_quant_types[strip.dtype];
    if (traits->has_minimum || strip.dtype == TRV_IQ4_XS) {
        return low_f16(read_word(strip, traits->scale_offset) >> 16 * which);
    }
    return load_f16(strip.block + TRV_GROUP_ROWS * traits->scale_offset +
                    strip.index * STRIP_ROWS * sizeof(uint16_t));
}

// What is shared by a whole block, and so read once.
typedef struct block_scales {
    floats scale;
    floats offset;
} block_scales;

SPECIALIZED block_scales read_block_scales(packed_strip strip) {
    const trv_quant_traits *traits = &trv_quant_types[strip.dtype];
    block_scales scales = {read_half(strip, 0)};
    if (traits->has_minimum) {
        floats minimum = read_half(strip, 1);
        scales.offset = traits->sub_scales == TRV_SUB_SCALES_NONE ? minimum : -minimum;
    }
    return scales;
}

// The scale and the offset of weight `index`. Both products are exact.
SPECIALIZED block_scales read_span_scales(packed_strip strip, block_scales scales, size_t index) {
    const trv_quant_traits *traits = &trv_quant_types[strip.dtype];
    if (traits->sub_scales != TRV_SUB_SCALES_NONE) {
        scales.scale *= to_floats(read_sub_scale(strip, index / traits->span, 0));
        if (traits->has_minimum) {
            scales.offset *= to_floats(read_sub_scale(strip, index / traits->span, 1));
        }
    }
    return scales;
}
