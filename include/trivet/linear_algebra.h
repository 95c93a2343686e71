// Factorizations and solves. The last two axes hold a matrix of floats, and the others are batches.
#ifndef TRIVET_LINEAR_ALGEBRA_H
#define TRIVET_LINEAR_ALGEBRA_H

#include <trivet/graph.h>

TRV_BEGIN_DECLARATIONS

// The lower triangular L with L L^T = a, of which only the lower triangle is read. If `a` is not
// positive definite, that triangle of the result is NaN.
TRV_API trv_value *trv_cholesky(trv_builder *builder, trv_value *a);

// The x with a x = b. Only the lower or the upper triangle of `a` is read and, with
// `unit_diagonal`, not its diagonal.
TRV_API trv_value *trv_triangular_solve(trv_builder *builder, trv_value *a, trv_value *b,
                                        bool lower, bool unit_diagonal);

// P a = L U, with partial pivoting. `out_factors` holds U and, below it, L without its diagonal of
// ones. Step i swapped row i with row out_pivots[i], an i32 that counts from 0.
TRV_API void trv_lu(trv_builder *builder, trv_value *a, trv_value **out_factors,
                    trv_value **out_pivots);

TRV_END_DECLARATIONS

#endif
