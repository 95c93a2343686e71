// The steps that multiply rows of f32 ("tokens") by a matrix of weights, for linear and dot:
//
//   result[batch, token, row] = sum over k of tokens[batch, token, k] * weights[batch, row, k]
#ifndef TRV_BACKENDS_CPU_PRODUCT_H
#define TRV_BACKENDS_CPU_PRODUCT_H

#include "backends/cpu/planner.h"
#include "kernels/matmul.h"

// With fewer rows than this, and as few tokens, a dot does not take these steps.
#define TRV_PRODUCT_FEWEST_ROWS 4

typedef struct trv_product {
    size_t batch_count;
    size_t token_count;
    size_t row_count;

    // Already in the method's form. Pitches are in bytes.
    trv_matmul_method method;
    trv_address tokens;
    ptrdiff_t token_batch_pitch;
    size_t token_pitch;

    // Weights that are not packed yet are packed by each task that needs them.
    trv_address weights;
    ptrdiff_t weight_batch_pitch;
    trv_matrix_layout layout;
    bool is_packed;

    trv_result result;
} trv_product;

TRV_MUST_USE trv_status trv_plan_product(trv_planner *planner, const char *name,
                                         const trv_product *product);

// The axes of an operand of a dot, in the order: batch, free, contracted.
trv_ints trv_dot_order(int rank, const trv_ints *batch, const trv_ints *contracted);

// The operand as [batch, free, contracted], each merged into one axis. False if no strides can
// express that; `out_view` is then only transposed.
bool trv_dot_view(const trv_view *view, const trv_ints *batch, const trv_ints *contracted,
                  trv_view *out_view);

#endif
