// The weights of MatMulNBits: rows of codes in blocks, each block with a scale and a zero point.
#ifndef TRV_IMPORT_ONNX_WEIGHTS_H
#define TRV_IMPORT_ONNX_WEIGHTS_H

#include "tensor/tensor.h"

typedef struct trv_block_weights {
    int64_t row_count;
    int64_t depth;
    int64_t block_size;
    int64_t bits;
    const trv_tensor *codes; // The first of a byte's codes is in its low bits.
    const trv_tensor *scales;
    const trv_tensor *zero_points; // Packed like the codes, or floats. NULL for the middle code.
} trv_block_weights;

// The matrix [rows, depth]. With `may_round`, it has a quantized type that holds the same codes if
// there is one, and the scales are rounded to f16. Otherwise it is f32.
TRV_MUST_USE trv_status trv_block_weights_convert(const trv_block_weights *weights, bool may_round,
                                                  trv_tensor **out_matrix);

#endif
