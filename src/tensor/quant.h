// The quantized types: where each keeps its bits, and conversions of whole rows.
//
// All of them store a weight as a small code, and share scales between the codes of a span:
//
//   weight = (scale * sub_scale) * level(code) - (minimum * sub_minimum)
//
// So a type is one row of a table, which the decoder, the encoder and the matmul kernels all read.
// The exception is Q16, whose codes are not small: see q16.h.
#ifndef TRV_TENSOR_QUANT_H
#define TRV_TENSOR_QUANT_H

#include "tensor/dtype.h"

#define TRV_QUANT_MAX_BLOCK 256
#define TRV_QUANT_MAX_SPANS 16

// An array of small fields in a block. The first `run` fields take the low bits of `run` bytes, the
// next `run` fields the bits above those, and so on until the bytes are full:
//
//   bits 4, run 16     byte 0     byte 1    ...  byte 15    byte 16
//   (high | low)       16 | 0     17 | 1         31 | 15    48 | 32
typedef struct trv_bit_plane {
    uint8_t offset;
    uint8_t bits; // 0 if the plane is absent.
    uint8_t run;
} trv_bit_plane;

// An array of integers: (high << low.bits | low) - centre. Those of 8 bits are signed instead.
typedef struct trv_bit_field {
    trv_bit_plane low;
    trv_bit_plane high;
    uint8_t centre;
} trv_bit_field;

typedef enum trv_sub_scales {
    TRV_SUB_SCALES_NONE,    // The block is one span, and its minimum is added.
    TRV_SUB_SCALES_FIELD,   // A signed sub-scale a span, and no minimum.
    TRV_SUB_SCALES_NIBBLES, // A byte a span: sub_minimum << 4 | sub_scale.

    // Eight six-bit sub-scales s and sub-minimums m in twelve bytes. For i below 4:
    //   byte i: s[i+4] >> 4, s[i]     byte i+4: m[i+4] >> 4, m[i]     byte i+8: m[i+4], s[i+4]
    TRV_SUB_SCALES_SIX_BITS,
} trv_sub_scales;

typedef struct trv_quant_traits {
    trv_bit_field codes;
    uint8_t span;
    uint8_t scale_offset; // Of an f16. The minimum, if there is one, is the f16 after it.
    bool has_minimum;
    bool has_levels; // A code is an index into trv_quant_levels.
    trv_sub_scales sub_scales;
    trv_bit_field sub_field; // Only its first offset counts, unless the sub-scales are a field.
} trv_quant_traits;

// In the header, so that a kernel for one type is compiled with its row as constants.
// clang-format off
static const trv_quant_traits trv_quant_types[TRV_DTYPE_COUNT] = {
//                  low codes    high codes centre span scale minimum levels
    [TRV_Q8_0]   = {{{ 2, 8, 32}, {  0       },  0}, 32,   0, false, false},
    [TRV_Q4_0]   = {{{ 2, 4, 16}, {  0       },  8}, 32,   0, false, false},
    [TRV_Q4_1]   = {{{ 4, 4, 16}, {  0       },  0}, 32,   0, true,  false},
    [TRV_Q5_0]   = {{{ 6, 4, 16}, {  2, 1,  1}, 16}, 32,   0, false, false},
    [TRV_Q5_1]   = {{{ 8, 4, 16}, {  4, 1,  1},  0}, 32,   0, true,  false},
    [TRV_IQ4_NL] = {{{ 2, 4, 16}, {  0       },  0}, 32,   0, false, true},
    [TRV_Q2_K]   = {{{16, 2, 32}, {  0       },  0}, 16,  80, true,  false,
                    TRV_SUB_SCALES_NIBBLES,  {{0}}},
    [TRV_Q3_K]   = {{{32, 2, 32}, {  0, 1, 32},  4}, 16, 108, false, false,
                    TRV_SUB_SCALES_FIELD,    {{96, 4, 8}, {104, 2, 4}, 32}},
    [TRV_Q4_K]   = {{{16, 4, 32}, {  0       },  0}, 32,   0, true,  false,
                    TRV_SUB_SCALES_SIX_BITS, {{4}}},
    [TRV_Q5_K]   = {{{48, 4, 32}, { 16, 1, 32},  0}, 32,   0, true,  false,
                    TRV_SUB_SCALES_SIX_BITS, {{4}}},
    [TRV_Q6_K]   = {{{ 0, 4, 64}, {128, 2, 32}, 32}, 16, 208, false, false,
                    TRV_SUB_SCALES_FIELD,    {{192, 8, 16}}},
    [TRV_IQ4_XS] = {{{ 8, 4, 16}, {  0       },  0}, 32,   0, false, true,
                    TRV_SUB_SCALES_FIELD,    {{4, 4, 1}, {2, 2, 1}, 32}},
};
// clang-format on

static const int8_t trv_quant_levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                            1,    13,   25,  38,  53,  69,  89,  113};

// The byte of a block that holds field `index`, and the field's lowest bit in that byte.
static inline size_t trv_bit_plane_byte(trv_bit_plane plane, size_t index) {
    return plane.offset + index / (plane.run * 8U / plane.bits) * plane.run + index % plane.run;
}

static inline unsigned trv_bit_plane_shift(trv_bit_plane plane, size_t index) {
    return index / plane.run * plane.bits % 8;
}

// `count` is a whole number of blocks. Blocks need no alignment.
void trv_dequantize(trv_dtype dtype, float *out, const void *blocks, size_t count);

// A block that holds a NaN or an infinity, or is too large for its scale, decodes to values
// that are not finite.
void trv_quantize(trv_dtype dtype, void *blocks, const float *in, size_t count);

#endif
