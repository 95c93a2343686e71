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
// Two kinds of codes are rearranged first. The fifth bits of Q5_0 and Q5_1 get a run of 4 instead
// of
// 1. In Q6_K, each 16 codes take three words a, b and c, in place of the two planes. The low six
// bits of their bytes are the first 12 codes, and the bits above are chosen to give the other four
// as
//
//   (a >> 2 ^ b >> 4 ^ c >> 6) & TRV_SIX_BITS
#ifndef TRV_KERNELS_PACKED_H
#define TRV_KERNELS_PACKED_H

#include "base/arithmetic.h"
#include "base/cpu.h"
#include "tensor/quant.h"

// Packed weights are cached on disk. Any change to the layout, or to what the encoder gives for the
// same floats, needs a new version.
#define TRV_PACKED_VERSION 2

#define TRV_GROUP_ROWS 16
#define TRV_SIX_BITS 0x3F3F3F3FU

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
