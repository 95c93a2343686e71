#include "kernels/packed.h"

#include <string.h>

#include "kernels/copy.h"

enum {
    PREFETCH_COLUMNS = 12,
    MOST_BLOCK_WORDS = TRV_QUANT_MAX_BLOCK / 4,

    // What the codes of a block take, where they are merged.
    FIVE_BIT_WORDS = 5,
    SIX_BIT_WORDS = 48,
};

// How a block divides into the units that are interleaved.
typedef struct block_shape {
    size_t size;
    size_t first_word;
    size_t word_count;
    size_t half; // The offset of the two bytes that are left over, or SIZE_MAX.
    unsigned merged_bits;
} block_shape;

static block_shape shape_of(trv_dtype dtype) {
    const trv_quant_traits *traits = &trv_quant_types[dtype];
    size_t size = trv_dtype_size(dtype);
    return (block_shape){
        .size = size,
        .first_word = trv_packed_first_word(size, traits),
        .word_count = size / 4,
        .half = size % 4 ? traits->scale_offset : SIZE_MAX,
        .merged_bits = trv_merged_bits(dtype),
    };
}

// The planes are a word of fifth bits and four of nibbles. The multiplications spread four bits to
// four bytes, and gather them.
static void merge_five_bits(uint32_t words[FIVE_BIT_WORDS]) {
    uint32_t codes[8];
    for (size_t i = 0; i < 8; i++) {
        uint32_t fifths = (words[0] >> 4 * i & 0xF) * 0x00204081 & 0x01010101;
        codes[i] = (words[1 + i % 4] >> i / 4 * 4 & 0x0F0F0F0F) | fifths << 4;
    }

    memcpy(words, codes, FIVE_BIT_WORDS * sizeof *words);
    for (size_t i = 0; i < 2; i++) {
        uint32_t missing = codes[5 + i] ^ TRV_FIVE_BIT_CODES(words, 5 + i);
        words[2 * i] |= (missing & 0x1C1C1C1C) << 3;
        words[2 * i + 1] |= (missing & 0x03030303) << 6;
    }
    uint32_t missing = codes[7] ^ TRV_FIVE_BIT_CODES(words, 7);
    words[1] |= (missing & 0x01010101) << 5;
    words[3] |= (missing & 0x02020202) << 4;
    words[4] |= (missing & 0x1C1C1C1C) << 3;
}

static void split_five_bits(uint32_t words[FIVE_BIT_WORDS]) {
    uint32_t planes[FIVE_BIT_WORDS] = {0};
    for (size_t i = 0; i < 8; i++) {
        uint32_t codes = TRV_FIVE_BIT_CODES(words, i);
        planes[0] |= (codes >> 4 & 0x01010101) * 0x01020408 >> 24 << 4 * i;
        planes[1 + i % 4] |= (codes & 0x0F0F0F0F) << i / 4 * 4;
    }
    memcpy(words, planes, sizeof planes);
}

// Where Q6_K's two planes have word number `index` of a block's codes.
typedef struct six_bit_place {
    size_t low_word;
    unsigned low_shift;
    size_t high_word;
    unsigned high_shift;
} six_bit_place;

static inline six_bit_place place_of_codes(size_t index) {
    return (six_bit_place){index / 32 * 16 + index % 16, index / 16 % 2 * 4,
                           32 + index / 32 * 8 + index % 8, index / 8 % 4 * 2};
}

static void merge_six_bits(uint32_t words[SIX_BIT_WORDS]) {
    uint32_t planes[SIX_BIT_WORDS];
    memcpy(planes, words, sizeof planes);

    for (size_t first = 0; first < MOST_BLOCK_WORDS; first += 4) {
        six_bit_place at = place_of_codes(first);
        uint32_t codes[4];
        for (size_t i = 0; i < 4; i++) {
            codes[i] = (planes[at.low_word + i] >> at.low_shift & 0x0F0F0F0F) |
                       (planes[at.high_word + i] >> at.high_shift & 0x03030303) << 4;
        }

        uint32_t missing = codes[3] ^ TRV_SIX_BIT_CODES(codes, 3);
        for (size_t i = 0; i < 3; i++) {
            *words++ = codes[i] | (missing << (2 * i + 2) & 0xC0C0C0C0);
        }
    }
}

static void split_six_bits(uint32_t words[SIX_BIT_WORDS]) {
    uint32_t planes[SIX_BIT_WORDS] = {0};
    for (size_t index = 0; index < MOST_BLOCK_WORDS; index++) {
        uint32_t codes = TRV_SIX_BIT_CODES(words + index / 4 * 3, index % 4);
        six_bit_place at = place_of_codes(index);
        planes[at.low_word] |= (codes & 0x0F0F0F0F) << at.low_shift;
        planes[at.high_word] |= (codes >> 4 & 0x03030303) << at.high_shift;
    }
    memcpy(words, planes, sizeof planes);
}

// Merges or splits the codes, which are a block's last words if they have five bits, and its first
// if they have six.
static void rearrange(block_shape shape, uint32_t *words, bool is_undoing) {
    if (shape.merged_bits == 5) {
        (is_undoing ? split_five_bits : merge_five_bits)(words + shape.word_count - FIVE_BIT_WORDS);
    } else if (shape.merged_bits == 6) {
        (is_undoing ? split_six_bits : merge_six_bits)(words);
    }
}

static void pack_block(block_shape shape, uint8_t *packed, const uint8_t *block, size_t lane) {
    uint32_t merged[MOST_BLOCK_WORDS];
    const uint8_t *words = block + shape.first_word;
    if (shape.merged_bits > 0) {
        words = memcpy(merged, words, 4 * shape.word_count);
        rearrange(shape, merged, false);
    }

    for (size_t i = 0; i < shape.word_count; i++) {
        memcpy(packed + TRV_GROUP_ROWS * (shape.first_word + 4 * i) + 4 * lane, words + 4 * i, 4);
    }
    if (shape.half != SIZE_MAX) {
        memcpy(packed + TRV_GROUP_ROWS * shape.half + 2 * lane, block + shape.half, 2);
    }
}

static void unpack_block(block_shape shape, uint8_t *block, const uint8_t *packed, size_t lane) {
    uint32_t words[MOST_BLOCK_WORDS] = {0};
    for (size_t i = 0; i < shape.word_count; i++) {
        memcpy(&words[i], packed + TRV_GROUP_ROWS * (shape.first_word + 4 * i) + 4 * lane, 4);
    }
    rearrange(shape, words, true);

    memcpy(block + shape.first_word, words, 4 * shape.word_count);
    if (shape.half != SIZE_MAX) {
        memcpy(block + shape.half, packed + TRV_GROUP_ROWS * shape.half + 2 * lane, 2);
    }
}

static void pack_quantized(uint8_t *group, const uint8_t *rows, const trv_matrix_layout *layout,
                           size_t row_count) {
    block_shape shape = shape_of(layout->dtype);
    size_t row_size = trv_dtype_bytes(layout->dtype, layout->depth);
    ptrdiff_t pitch = trv_matrix_row_offset(layout, 1);

    for (size_t at = 0; at < row_size; at += shape.size) {
        for (size_t row = 0; row < row_count; row++) {
            pack_block(shape, group + TRV_GROUP_ROWS * at, rows + (ptrdiff_t)row * pitch + at, row);
        }
    }
}

// Where neighbouring rows are adjacent, a group's column is one piece of memory. The pieces of a
// group are far apart, so all groups are taken together, and the next columns are fetched early.
static inline void pack_columns(uint8_t *packed, const uint8_t *rows,
                                const trv_matrix_layout *layout, size_t group_count, size_t size) {
    size_t piece = TRV_GROUP_ROWS * size;
    ptrdiff_t pitch = layout->column_stride * (ptrdiff_t)size;
    size_t depth = layout->depth;

    for (size_t k = 0; k < depth; k++) {
        const uint8_t *column = rows + (ptrdiff_t)k * pitch;
        const uint8_t *later =
            k + PREFETCH_COLUMNS < depth ? column + PREFETCH_COLUMNS * pitch : column;
        for (size_t group = 0; group < group_count; group++) {
            __builtin_prefetch(later + group * piece);
            memcpy(packed + (group * depth + k) * piece, column + group * piece, piece);
        }
    }
}

void trv_pack_rows(trv_isa isa, void *packed, const void *rows, const trv_matrix_layout *layout,
                   size_t row_count) {
    size_t group_size = trv_packed_group_size(layout->dtype, layout->depth);
    size_t whole = 0;
    if (layout->row_stride == 1 && trv_dtype_is(layout->dtype, TRV_KIND_FLOAT)) {
        whole = row_count / TRV_GROUP_ROWS;
        if (layout->dtype == TRV_F32) {
            pack_columns(packed, rows, layout, whole, 4);
        } else {
            pack_columns(packed, rows, layout, whole, 2);
        }
    }

    uint8_t *group = (uint8_t *)packed + whole * group_size;
    for (size_t row = whole * TRV_GROUP_ROWS; group_size > 0 && row < row_count;
         row += TRV_GROUP_ROWS) {
        const uint8_t *from = (const uint8_t *)rows + trv_matrix_row_offset(layout, row);
        size_t count = TRV_MIN(row_count - row, TRV_GROUP_ROWS);
        if (count < TRV_GROUP_ROWS) {
            memset(group, 0, group_size);
        }

        if (trv_dtype_is(layout->dtype, TRV_KIND_QUANTIZED)) {
            pack_quantized(group, from, layout, count);
        } else {
            trv_find_copy_kernel(isa, trv_dtype_size(layout->dtype))(
                group, TRV_GROUP_ROWS, from, layout->column_stride, layout->row_stride,
                layout->depth, count);
        }
        group += group_size;
    }
}

void trv_unpack_row(trv_dtype dtype, void *out, const void *packed, size_t depth, size_t row,
                    size_t start, size_t count) {
    size_t lane = row % TRV_GROUP_ROWS;
    const uint8_t *from = (const uint8_t *)packed +
                          row / TRV_GROUP_ROWS * trv_packed_group_size(dtype, depth) +
                          trv_packed_group_size(dtype, start);

    if (dtype == TRV_F32) {
        for (size_t k = 0; k < count; k++) {
            ((uint32_t *)out)[k] = ((const uint32_t *)from)[k * TRV_GROUP_ROWS + lane];
        }
    } else if (trv_dtype_is(dtype, TRV_KIND_FLOAT)) {
        for (size_t k = 0; k < count; k++) {
            ((uint16_t *)out)[k] = ((const uint16_t *)from)[k * TRV_GROUP_ROWS + lane];
        }
    } else {
        block_shape shape = shape_of(dtype);
        for (size_t at = 0; at < trv_dtype_bytes(dtype, count); at += shape.size) {
            unpack_block(shape, (uint8_t *)out + at, from + TRV_GROUP_ROWS * at, lane);
        }
    }
}
