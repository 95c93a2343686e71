// Reads codes and scales out of a packed quantized block, a strip at a time. The dtype and the
// index are constants wherever these are used, so each read becomes a load, a shift and a mask.

// Each type with the size of its block, which the kernels need as a constant.
// clang-format off
#define QUANTIZED_TYPES(X) \
    X(Q8_0, 34) X(Q4_0, 18)  X(Q4_1, 20)  X(Q5_0, 22)  X(Q5_1, 24)  X(IQ4_NL, 18) \
    X(Q2_K, 84) X(Q3_K, 110) X(Q4_K, 144) X(Q5_K, 176) X(Q6_K, 210) X(IQ4_XS, 136)
// clang-format on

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

// For a panel's template, which has a `tile` and a choose_tile of its own.
#define TILE_KERNEL(kind)                                         \
    static void tile_##kind(size_t token_count, const tile *at) { \
        choose_tile(kind, token_count, at);                       \
    }

SIMD_INLINE layout layout_of(trv_dtype dtype) {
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

SIMD_INLINE size_t parts_per_block(trv_dtype dtype) {
    bool is_one_span = trv_quant_types[dtype].sub_scales == TRV_SUB_SCALES_NONE;
    return is_one_span ? 1 : TRV_QUANT_MAX_BLOCK / TRV_PART_DEPTH;
}

SIMD_INLINE size_t spans_per_part(layout kind) {
    return kind == CENTRED_16 || kind == AFFINE_16 ? 2 : 1;
}

SIMD_INLINE bool is_affine(layout kind) {
    return kind == AFFINE_32 || kind == AFFINE_16;
}

SIMD_INLINE unsigned centre_of(layout kind) {
    return kind == CENTRED_32 ? 16 : kind == CENTRED_16 ? 32 : 0;
}

// One strip of one packed block.
typedef struct packed_strip {
    trv_dtype dtype;
    const uint8_t *block;
    size_t index;
} packed_strip;

SIMD_INLINE vu32 read_word(packed_strip strip, size_t offset) {
    return load_words(strip.block + TRV_GROUP_ROWS * offset + strip.index * sizeof(vu32));
}

// The bits of `a` where `mask` has them, and those of `b` elsewhere. For NEON, whose simd_select
// chooses bit by bit.
SIMD_INLINE vu32 merge_bits(uint32_t mask, vu32 a, vu32 b) {
    return (vu32)simd_select((vi32){0} + (int32_t)mask, (vf32)a, (vf32)b);
}

SIMD_INLINE vu32 move_bits(vu32 word, unsigned from, unsigned to) {
    return from >= to ? word >> (from - to) : word << (to - from);
}

// Four fields from `index` on, a byte each, moved to bit `position`. Other bits are left beside
// them.
SIMD_INLINE vu32 read_plane(packed_strip strip, trv_bit_plane plane, size_t index,
                            unsigned position) {
    vu32 word = read_word(strip, trv_bit_plane_byte(plane, index));
    return move_bits(word, trv_bit_plane_shift(plane, index), position);
}

SIMD_INLINE uint32_t plane_mask(trv_bit_plane plane, unsigned position) {
    return (((1U << plane.bits) - 1) << position) * 0x01010101U;
}

SIMD_INLINE vu32 read_merged_codes(packed_strip strip, size_t index) {
    bool has_six_bits = trv_merged_bits(strip.dtype) == 6;
    size_t start = has_six_bits ? index / 16 * 12 : trv_quant_types[strip.dtype].codes.high.offset;
    vu32 words[5];
    UNROLLED for (size_t i = 0; i < 5; i++) {
        words[i] = read_word(strip, start + 4 * i);
    }
    return has_six_bits ? TRV_SIX_BIT_CODES(words, index / 4 % 4)
                        : TRV_FIVE_BIT_CODES(words, index / 4);
}

// The codes of weights `index` to `index` + 3, before they are centred.
SIMD_INLINE vu32 read_codes(packed_strip strip, size_t index) {
    if (trv_merged_bits(strip.dtype) > 0) {
        return read_merged_codes(strip, index);
    }

    const trv_quant_traits *traits = &trv_quant_types[strip.dtype];
    trv_bit_plane low = traits->codes.low;
    vu32 codes = read_plane(strip, low, index, 0) & plane_mask(low, 0);

    // NEON can shift single bytes, after which the topmost field needs no mask.
    if (THIS_ISA == TRV_ISA_NEON && trv_bit_plane_shift(low, index) + low.bits == 8) {
        codes = (vu32)((vu8)read_word(strip, trv_bit_plane_byte(low, index)) >> (8 - low.bits));
    }
    if (traits->codes.high.bits > 0) {
        vu32 high = read_plane(strip, traits->codes.high, index, low.bits);
        uint32_t mask = plane_mask(traits->codes.high, low.bits);
        codes = THIS_ISA == TRV_ISA_NEON ? merge_bits(mask, high, codes) : codes | (high & mask);
    }
    return traits->has_levels ? look_up_levels(codes) : codes;
}

// Some bits of one byte of the block. All eight of them are signed.
SIMD_INLINE vi32 read_bits(packed_strip strip, size_t byte, unsigned shift, unsigned bits) {
    vu32 word = read_word(strip, byte / 4 * 4);
    shift += byte % 4 * 8;
    return bits == 8 ? (vi32)(word << (24 - shift)) >> 24
                     : (vi32)(word >> shift & ((1U << bits) - 1));
}

SIMD_INLINE vi32 read_field(packed_strip strip, trv_bit_plane plane, size_t index) {
    return read_bits(strip, trv_bit_plane_byte(plane, index), trv_bit_plane_shift(plane, index),
                     plane.bits);
}

// The sub-scale of a span if `which` is 0, and its sub-minimum if it is 1.
SIMD_INLINE vi32 read_sub_scale(packed_strip strip, size_t span, unsigned which) {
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

    vi32 value = read_field(strip, field.low, span);
    if (field.high.bits > 0) {
        value |= read_field(strip, field.high, span) << field.low.bits;
    }
    return value - field.centre;
}

// The same as a float. NEON converts slowly and merges bits in one step, so there six bits are
// merged into a power of two whose last place they then are.
SIMD_INLINE vf32 read_float_sub_scale(packed_strip strip, size_t span, unsigned which) {
    const trv_quant_traits *traits = &trv_quant_types[strip.dtype];
    if (THIS_ISA != TRV_ISA_NEON || traits->sub_scales != TRV_SUB_SCALES_SIX_BITS) {
        return to_floats(read_sub_scale(strip, span, which));
    }

    size_t offset = traits->sub_field.low.offset;
    unsigned from = span % 4 * 8;
    unsigned to = from % 24;
    vu32 word = read_word(strip, offset + 4 * which);
    vu32 bits = move_bits(word, from, to);
    if (span >= 4) {
        vu32 low = move_bits(read_word(strip, offset + 8), from + 4 * which, to);
        bits = merge_bits(0xFU << to, low, move_bits(word, from + 2, to));
    }
    vf32 power = simd_splat((float)(1 << (23 - to)));
    return (vf32)merge_bits(0x3FU << to, bits, (vu32)power) - power;
}

// The block's scale if `which` is 0, and its minimum if it is 1.
SIMD_INLINE vf32 read_half(packed_strip strip, unsigned which) {
    const trv_quant_traits *traits = &trv_quant_types[strip.dtype];
    if (traits->has_minimum || strip.dtype == TRV_IQ4_XS) {
        return low_f16(read_word(strip, traits->scale_offset) >> 16 * which);
    }
    const uint16_t *halves =
        (const uint16_t *)(strip.block + TRV_GROUP_ROWS * traits->scale_offset);
    return simd_load_f16(halves + strip.index * LANES);
}

// weight = scale * code + offset
typedef struct span_scales {
    vf32 scale;
    vf32 offset;
} span_scales;

// What the spans of a block share, and so is read once.
SIMD_INLINE span_scales read_block_scales(packed_strip strip) {
    const trv_quant_traits *traits = &trv_quant_types[strip.dtype];
    span_scales scales = {read_half(strip, 0)};
    if (traits->has_minimum) {
        vf32 minimum = read_half(strip, 1);
        scales.offset = traits->sub_scales == TRV_SUB_SCALES_NONE ? minimum : -minimum;
    }
    return scales;
}

// The scale and the offset of weight `index`. Both products are exact.
SIMD_INLINE span_scales read_span_scales(packed_strip strip, span_scales scales, size_t index) {
    const trv_quant_traits *traits = &trv_quant_types[strip.dtype];
    if (traits->sub_scales != TRV_SUB_SCALES_NONE) {
        scales.scale *= read_float_sub_scale(strip, index / traits->span, 0);
        if (traits->has_minimum) {
            scales.offset *= read_float_sub_scale(strip, index / traits->span, 1);
        }
    }
    return scales;
}
