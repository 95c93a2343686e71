// Kernels that multiply rows of activations ("tokens") by packed weights:
//
//   out[token, row] = sum over k of x[token, k] * w[row, k]
//
// The order of each sum is fixed by the weights' type. It depends neither on the tier, nor on the
// number of tokens, nor on how the output is divided into blocks.
//
// Float weights meet f32 activations, with one multiply-add for each k, in ascending order. It is
// fused, except in x86's portable tier, where that would take ten times as long.
//
// Quantized weights meet activations that are rounded to int8 in parts of 32:
//
//   x[k] ~ row scale * multiplier[part] * code[k]
//
// The multiplier is an integer of 15 bits, so that the instruction which widens a sum applies it
// for free. Codes are multiplied and summed exactly, a span of the weights at a time. Then, for
// each span in ascending order,
//
//   sum = fma(f32(multiplier * sum of code * level), the span's scale, sum)
//   sum = fma(f32(multiplier * sum of code), -(the span's minimum), sum)     if there is a minimum
//
// and at the end the sum is multiplied by the row scale.
//
// Q16 weights meet activations that are rounded to Q16 too. For each block in ascending order,
//
//   sum += f32(sum of code * code) * the weights' scale * the activations' scale
#ifndef TRV_KERNELS_MATMUL_H
#define TRV_KERNELS_MATMUL_H

#include "kernels/packed.h"
#include "kernels/tier.h"
#include "tensor/q16.h"

// Weights and activations are multiplied in parts of this many columns.
#define TRV_PART_DEPTH 32

// The most tokens that a kernel takes at once, and the scratch memory that it may use.
#define TRV_MATMUL_MAX_TOKENS 128
#define TRV_MATMUL_SCRATCH_SIZE (56 << 10)

// How a token is laid out for a kernel. Products that want the same form can share their tokens.
typedef enum trv_activation_form {
    TRV_FORM_F32,   // As it is.
    TRV_FORM_BYTES, // A trv_rounded_row of trv_byte_part.
    TRV_FORM_WIDE,  // A trv_rounded_row of trv_wide_part, with the same codes.
    TRV_FORM_DOT,   // A trv_rounded_row of trv_dot_part, with the same codes.
    TRV_FORM_Q16,   // A trv_rounded_row of trv_q16_part.
} trv_activation_form;

typedef struct trv_rounded_row {
    float scale; // NaN if the row holds a value that is not finite.
    _Alignas(64) uint8_t parts[];
} trv_rounded_row;

// A word of four codes makes two 16-bit sums, one of its bytes 0 and 1 and one of its bytes 2
// and 3, so every integer here is such a pair. Index 0 is of the whole part, and 1 and 2 are of its
// halves.
typedef struct trv_byte_part {
    int8_t codes[TRV_PART_DEPTH];
    int16_t multiplier[2];
    int16_t biases[3][2]; // What centres unsigned weights: -16, -32 and -32 times the codes' sums.
    float float_multiplier;
    float sums[3]; // Of multiplier * code.
} trv_byte_part;

typedef struct trv_wide_part {
    int16_t even_codes[TRV_PART_DEPTH / 4][2];
    int16_t odd_codes[TRV_PART_DEPTH / 4][2];
    int32_t bias; // Minus the sum of each even code times the odd one after it.
    float float_multiplier;
} trv_wide_part;

// For byte dot products, whose sums start at the bits of a float: see templates/byte_dot_span.h.
// The arrays are of the whole part and of its halves.
typedef struct trv_dot_part {
    int8_t codes[TRV_PART_DEPTH];
    float multiplier;
    float excess;    // -SUM_BASE * multiplier
    float starts[3]; // SUM_BASE - 128 times the codes' sum
    float sums[3];   // Of multiplier * code.
} trv_dot_part;

typedef struct trv_q16_part {
    float scale;
    int16_t codes[TRV_Q16_BLOCK];
} trv_q16_part;

static inline size_t trv_form_part_size(trv_activation_form form) {
    switch (form) {
    case TRV_FORM_WIDE:
        return sizeof(trv_wide_part);
    case TRV_FORM_DOT:
        return sizeof(trv_dot_part);
    case TRV_FORM_Q16:
        return sizeof(trv_q16_part);
    default:
        return sizeof(trv_byte_part);
    }
}

static inline size_t trv_form_row_size(trv_activation_form form, size_t depth) {
    if (form == TRV_FORM_F32) {
        return depth * sizeof(float);
    }
    size_t part_depth = form == TRV_FORM_Q16 ? TRV_Q16_BLOCK : TRV_PART_DEPTH;
    size_t size = depth / part_depth * trv_form_part_size(form);
    return sizeof(trv_rounded_row) + trv_round_up(size, _Alignof(trv_rounded_row));
}

typedef void trv_form_kernel(void *row, const float *in, size_t depth);

// A block of the output. No count is 0, except that the depth may be.
typedef struct trv_matmul_block {
    trv_dtype dtype;
    size_t depth;

    const void *weights; // The first row's group.
    size_t row_count;

    const void *tokens;
    size_t token_pitch; // In bytes.
    size_t token_count;

    float *out;
    size_t out_pitch; // In elements.

    void *scratch; // Aligned to 64 bytes. Only quantized types use it.

    // A hint: what a kernel may prefetch in the place of the weights that follow these, or NULL.
    const void *upcoming;
    size_t upcoming_size;

    // A hint: how a few tokens should meet the weights.
    trv_read_pattern read_pattern;
} trv_matmul_block;

typedef void trv_matmul_kernel(const trv_matmul_block *block);

// What one product runs: `to_form` on each token, unless it is NULL, and `multiply` on each block.
typedef struct trv_matmul_method {
    trv_activation_form form;
    trv_form_kernel *to_form;
    trv_matmul_kernel *multiply;
    size_t group_step; // Blocks are fastest with a multiple of this many groups.
} trv_matmul_method;

// out[row] = the sum over k of a[k] * rows[row * depth + k], with nothing packed. For the types
// that have no packed kernel, and for outputs too small to fill a group's lanes.
typedef void trv_dot_kernel(void *out, const void *a, const void *rows, size_t row_count,
                            size_t depth);

// One token times f32 weights that are not packed: w[row, k] is at weights[k * pitch + row]. It
// gives the bits that packing them would.
typedef void trv_columns_kernel(float *out, const float *token, const float *weights,
                                ptrdiff_t pitch, size_t row_count, size_t depth);

typedef struct trv_matmul_kernels {
    trv_matmul_method (*find_method)(trv_dtype dtype, size_t token_count);
    trv_columns_kernel *columns;
    trv_dot_kernel *dots[TRV_PLAIN_DTYPE_COUNT]; // For f32, f64 and integers of 32 and 64 bits.
} trv_matmul_kernels;

typedef struct trv_quantized_kernels {
    trv_matmul_method (*find_method)(trv_dtype dtype, size_t token_count);
} trv_quantized_kernels;

TRV_DECLARE_TIERS(trv_matmul_kernels)
TRV_DECLARE_TIERS_AS(trv_quantized_kernels, avx_vnni, avx512, neon)

// `dtype` is packable. The method takes blocks of at most `token_count` tokens, and of at least two
// unless that is 1.
static inline trv_matmul_method trv_find_matmul_method(trv_isa isa, trv_dtype dtype,
                                                       size_t token_count) {
    if (trv_dtype_is(dtype, TRV_KIND_QUANTIZED)) {
        return trv_quantized_kernels_of(isa)->find_method(dtype, token_count);
    }
    return trv_matmul_kernels_of(isa)->find_method(dtype, token_count);
}

#endif
