#include "kernels/packed.h"

#include <string.h>

#include "kernels/copy.h"

enum {
    PREFETCH_COLUMNS = 12,

    // Of a Q6_K block: its codes, a byte each, and as they are stored at its start.
    CODE_WORDS = 64,
    SIX_BIT_WORDS = 48,
};

// How a block divides into the units that are interleaved.
typedef struct block_shape {
    size_t size;
    size_t first_word;
    size_t word_count;
    size_t half;       // The offset of the two bytes that are left over, or SIZE_MAX.
    size_t fifth_bits; // The offset of the word that is reordered, or SIZE_MAX.
    bool has_six_bits;
} block_shape;

static block_shape shape_of(trv_dtype dtype) {
    const trv_quant_traits *traits = &trv_quant_types[dtype];
    size_t size = trv_dtype_size(dtype);
    return (block_shape){
        .size = size,
        .first_word = trv_packed_first_word(size, traits),
        .word_count = size / 4,
        .half = size % 4 ? traits->scale_offset : SIZE_MAX,
        .fifth_bits = traits->codes.high.run == 1 ? traits->codes.high.offset : SIZE_MAX,
        .has_six_bits = dtype == TRV_Q6_K,
    };
}

// Exchanges the bits under `mask` with those `distance` above them.
static uint32_t exchange_bits(uint32_t bits, uint32_t mask, unsigned distance) {
    uint32_t differences = (bits ^ bits >> distance) & mask;
    return bits ^ differences ^ differences << distance;
}

// Bit 4 * j + k goes to 8 * k + j, which rotates its five-bit number. Each exchange swaps two of
// that number's bits, so the same exchanges in the opposite order undo it.
static void reorder_fifth_bits(uint8_t *word, bool is_undoing) {
    static const uint32_t masks[] = {0x22222222, 0x0A0A0A0A, 0x00CC00CC, 0x0000F0F0};
    static const unsigned distances[] = {1, 3, 6, 12};

    uint32_t bits = 0;
    memcpy(&bits, word, sizeof bits);
    for (size_t i = 0; i < TRV_COUNT_OF(masks); i++) {
        size_t step = is_undoing ? TRV_COUNT_OF(masks) - 1 - i : i;
        bits = exchange_bits(bits, masks[step], distances[step]);
    }
    memcpy(word, &bits, sizeof bits);
}

// Where GGUF's two planes have word number `index` of a block's codes.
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

static void pack_six_bits(uint8_t *lane, const uint8_t *block) {
    uint32_t planes[SIX_BIT_WORDS];
    memcpy(planes, block, sizeof planes);

    for (size_t first = 0; first < CODE_WORDS; first += 4) {
        six_bit_place at = place_of_codes(first);
        uint32_t codes[4];
        for (size_t i = 0; i < 4; i++) {
            codes[i] = (planes[at.low_word + i] >> at.low_shift & 0x0F0F0F0F) |
                       (planes[at.high_word + i] >> at.high_shift & 0x03030303) << 4;
        }

        uint32_t missing = codes[3] ^ codes[0] >> 2 ^ codes[1] >> 4 ^ codes[2] >> 6;
        for (size_t i = 0; i < 3; i++, lane += TRV_GROUP_ROWS * sizeof *codes) {
            uint32_t word = codes[i] | (missing << (2 * i + 2) & ~TRV_SIX_BITS);
            memcpy(lane, &word, sizeof word);
        }
    }
}

static void restore_six_bit_planes(uint8_t *block) {
    uint32_t words[SIX_BIT_WORDS];
    uint32_t planes[SIX_BIT_WORDS] = {0};
    memcpy(words, block, sizeof words);

    for (size_t index = 0; index < CODE_WORDS; index++) {
        const uint32_t *three = words + index / 4 * 3;
        uint32_t codes =
            index % 4 < 3 ? three[index % 4] : three[0] >> 2 ^ three[1] >> 4 ^ three[2] >> 6;
        six_bit_place at = place_of_codes(index);
        planes[at.low_word] |= (codes & 0x0F0F0F0F) << at.low_shift;
        planes[at.high_word] |= (codes >> 4 & 0x03030303) << at.high_shift;
    }
    memcpy(block, planes, sizeof planes);
}

static void pack_block(block_shape shape, uint8_t *packed, const uint8_t *block, size_t lane) {
    if (shape.has_six_bits) {
        pack_six_bits(packed + 4 * lane, block);
    }
    for (size_t i = shape.has_six_bits ? SIX_BIT_WORDS : 0; i < shape.word_count; i++) {
        size_t at = shape.first_word + 4 * i;
        memcpy(packed + TRV_GROUP_ROWS * at + 4 * lane, block + at, 4);
    }
    if (shape.half != SIZE_MAX) {
        memcpy(packed + TRV_GROUP_ROWS * shape.half + 2 * lane, block + shape.half, 2);
    }
    if (shape.fifth_bits != SIZE_MAX) {
        reorder_fifth_bits(packed + TRV_GROUP_ROWS * shape.fifth_bits + 4 * lane, false);
    }
}

static void unpack_block(block_shape shape, uint8_t *block, const uint8_t *packed, size_t lane) {
    for (size_t i = 0, at = shape.first_word; i < shape.word_count; i++, at += 4) {
        memcpy(block + at, packed + TRV_GROUP_ROWS * at + 4 * lane, 4);
    }
    if (shape.half != SIZE_MAX) {
        memcpy(block + shape.half, packed + TRV_GROUP_ROWS * shape.half + 2 * lane, 2);
    }
    if (shape.fifth_bits != SIZE_MAX) {
        reorder_fifth_bits(block + shape.fifth_bits, true);
    }
    if (shape.has_six_bits) {
        restore_six_bit_planes(block);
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
