// The packed form of a weight matrix [rows, depth], which every matmul kernel and row lookup reads.
//
// Rows are taken in groups of 16, the last filled up with zeros. A group holds its rows' bytes
// and nothing else, interleaved so that each row has a vector lane of its own, and no kernel ever
// adds across lanes.
//
// Floats are interleaved one by one:
//
//   | k=0: row 0, row 1, ... row 15 | k=1: row 0, ... row 15 | ...
//
// Quantized blocks are interleaved in words of four bytes, so that a lane holds four neighbouring
// codes, as vpmaddubsw, vpdpbusd and sdot want them. An f16 scale that is left over stays at its
// end of the block. What is at offset i of a block is thus at 16 * i of a packed block. For Q4_0:
//
//   0              32                   96                  160       224       288
//   | 16 scales    | bytes 0-3 of each  | bytes 4-7 of each | 8-11    | 12-15   | next block ...
//
// Codes of five bits (Q5_0, Q5_1) and of six (Q6_K) are merged first, since GGUF's two planes take
// twice the instructions to read. Each stored word has four codes in the low bits of its bytes. The
// bits above are chosen so that, under the same mask, these are the words of codes that follow:
//
//   five bits, 32 codes in a to e:   a >> 3 ^ b >> 6,   c >> 3 ^ d >> 6,   e >> 3 ^ b >> 5 ^ d >> 4
//   six bits, 16 codes in a to c:    a >> 2 ^ b >> 4 ^ c >> 6
#ifndef TRV_KERNELS_PACKED_H
#define TRV_KERNELS_PACKED_H

#include "base/arithmetic.h"
#include "base/cpu.h"
#include "tensor/quant.h"

// Packed weights are cached on disk. Any change to the layout, or to what the encoder gives for the
// same floats, needs a new version.
#define TRV_PACKED_VERSION 2

#define TRV_GROUP_ROWS 16

// Word number `index` of merged codes, from an array of stored words or of vectors of them.
#define TRV_FIVE_BIT_CODES(words, index)                                      \
    (((index) < 5    ? (words)[(index) % 5]                                   \
      : (index) == 5 ? (words)[0] >> 3 ^ (words)[1] >> 6                      \
      : (index) == 6 ? (words)[2] >> 3 ^ (words)[3] >> 6                      \
                     : (words)[4] >> 3 ^ (words)[1] >> 5 ^ (words)[3] >> 4) & \
     0x1F1F1F1FU)
#define TRV_SIX_BIT_CODES(words, index)                                                           \
    (((index) < 3 ? (words)[(index) % 3] : (words)[0] >> 2 ^ (words)[1] >> 4 ^ (words)[2] >> 6) & \
     0x3F3F3F3FU)

// How many bits a type's codes have if they are merged, or else 0.
static inline unsigned trv_merged_bits(trv_dtype dtype) {
    return dtype == TRV_Q6_K ? 6 : dtype == TRV_Q5_0 || dtype == TRV_Q5_1 ? 5 : 0;
}

static inline bool trv_dtype_is_packable(trv_dtype dtype) {
    return trv_dtype_is(dtype, TRV_KIND_FLOAT | TRV_KIND_QUANTIZED) && dtype != TRV_F64;
}

static inline size_t trv_packed_group_size(trv_dtype dtype, size_t depth) {
    return TRV_GROUP_ROWS * trv_dtype_bytes(dtype, depth);
}

static inline size_t trv_packed_size(trv_dtype dtype, size_t rows, size_t depth) {
    return trv_divide_up(rows, TRV_GROUP_ROWS) * trv_packed_group_size(dtype, depth);
}

// Where a quantized block's words start: after its scale, if that comes first and is left over.
static inline size_t trv_packed_first_word(size_t block_size, const trv_quant_traits *traits) {
    return traits->scale_offset == 0 ? block_size % 4 : 0;
}

// How the elements of a matrix lie before packing. Strides count elements. Quantized rows start at
// a block, and have a column stride of 1.
typedef struct trv_matrix_layout {
    trv_dtype dtype;
    size_t depth;
    ptrdiff_t row_stride;
    ptrdiff_t column_stride;
} trv_matrix_layout;

// From the start of the matrix to that of a row, in bytes.
static inline ptrdiff_t trv_matrix_row_offset(const trv_matrix_layout *layout, size_t row) {
    const trv_dtype_traits *traits = &trv_dtypes[layout->dtype];
    return (ptrdiff_t)row * layout->row_stride / traits->block_elements * traits->block_size;
}

// Packs `row_count` rows, from `rows` on, into whole groups.
void trv_pack_rows(trv_isa isa, void *packed, const void *rows, const trv_matrix_layout *layout,
                   size_t row_count);

// Gives back columns `start` to `start` + `count` of a row as they were before packing.
void trv_unpack_row(trv_dtype dtype, void *out, const void *packed, size_t depth, size_t row,
                    size_t start, size_t count);

#endif
