// Arithmetic on any mix of frozen sparse tensors and dense ones, done at once on the threads of the
// first operand's runtime. The results do not depend on the thread count.
#ifndef TRIVET_EINSUM_H
#define TRIVET_EINSUM_H

#include <trivet/ops.h>
#include <trivet/sparse.h>

TRV_BEGIN_DECLARATIONS

// A sum and a product. Each sum starts from the zero given here.
typedef enum trv_semiring {
    TRV_PLUS_TIMES = 0, // 0
    TRV_MIN_PLUS = 1,   // Infinity, or the highest integer.
    TRV_MAX_TIMES = 2,  // 0, since it is a semiring on numbers that are not negative.
    TRV_MAX_MIN = 3,    // Minus infinity, or the lowest integer.
    TRV_OR_AND = 4,     // False. The operands are converted to bool.
} trv_semiring;

// Names are as in "min.plus".
TRV_API const char *trv_semiring_name(trv_semiring semiring);
TRV_API TRV_MUST_USE trv_status trv_semiring_from_name(const char *name,
                                                       trv_semiring *out_semiring);

typedef struct trv_einsum_options {
    size_t size;
    trv_semiring semiring;

    // If not NULL, only the elements that this tensor stores are computed, and the others are zero.
    // It has the result's dimensions. A dense mask stands for its elements that are not 0.
    const trv_tensor *mask;

    // Takes each sparse operand's fill value to be the semiring's zero, whatever it is. An edge
    // that a graph does not store is then infinitely long under min.plus.
    bool ignore_fills;

    // How the result is stored. May be NULL.
    const trv_sparse_options *result;
} trv_einsum_options;

TRV_API void trv_einsum_options_init_sized(trv_einsum_options *options, size_t size);
#define trv_einsum_options_init(options) \
    trv_einsum_options_init_sized(options, sizeof(trv_einsum_options))

// `spec` is as in "ij,jk->ik". Where an operand's fill value is the semiring's zero, the terms that
// it does not store are left out, even if another factor is NaN or infinite.
TRV_API TRV_MUST_USE trv_status trv_einsum(const char *spec, const trv_tensor *const *operands,
                                           size_t operand_count, const trv_einsum_options *options,
                                           trv_tensor **out_tensor);

// As the graph ops of the same names. And and or convert their operands to bool.
typedef enum trv_combiner {
    TRV_COMBINE_ADD = 0,
    TRV_COMBINE_MUL = 1,
    TRV_COMBINE_MAX = 2,
    TRV_COMBINE_MIN = 3,
    TRV_COMBINE_AND = 4,
    TRV_COMBINE_OR = 5,
    TRV_COMBINE_SUB = 6,
    TRV_COMBINE_DIV = 7,
} trv_combiner;

// Combines two tensors of the same dimensions element by element, fill values included. The result
// stores an entry where either does, so it is dense if either is.
TRV_API TRV_MUST_USE trv_status trv_sparse_union(trv_combiner combiner, const trv_tensor *left,
                                                 const trv_tensor *right,
                                                 const trv_sparse_options *options,
                                                 trv_tensor **out_tensor);

// Combines only where both store an entry. Elsewhere the result has the two fill values combined,
// or that of the one sparse operand.
TRV_API TRV_MUST_USE trv_status trv_sparse_intersect(trv_combiner combiner, const trv_tensor *left,
                                                     const trv_tensor *right,
                                                     const trv_sparse_options *options,
                                                     trv_tensor **out_tensor);

// Reduces along `axes`, fill values included. The result is sparse unless it is a scalar. And and
// or convert the tensor to bool, and xor is not supported.
TRV_API TRV_MUST_USE trv_status trv_sparse_reduce(trv_reduction reduction, const trv_tensor *tensor,
                                                  trv_ints axes, const trv_sparse_options *options,
                                                  trv_tensor **out_tensor);

TRV_END_DECLARATIONS

#endif
