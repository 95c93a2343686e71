// An einsum on its way from its caller to a kernel.
#ifndef TRV_SPARSE_EINSUM_H
#define TRV_SPARSE_EINSUM_H

#include "sparse/formula.h"
#include "sparse/kernels.h"

typedef struct trv_factor {
    const trv_tensor *tensor;
    trv_ints labels;

    // What it does not store is the semiring's zero, so those terms can be left out.
    bool annihilates;

    // It says which terms there are, and is not multiplied.
    bool is_mask;
} trv_factor;

typedef struct trv_contraction {
    trv_runtime *runtime;
    trv_arena *arena; // Keeps converted operands.
    trv_algebra algebra;
    const int64_t *dims; // By label.
    size_t factor_count;
    trv_factor factors[TRV_LIMIT_EINSUM_OPERANDS + 1];

    trv_ints labels;
    trv_type type;
    trv_sparse_options options; // For a sparse result.
    trv_dense_target target;    // For a dense one.
} trv_contraction;

static inline bool trv_factor_is_dense(const trv_factor *factor) {
    return !trv_sparse_of(factor->tensor) && !factor->is_mask;
}

static inline bool trv_factor_has(const trv_factor *factor, int64_t label) {
    return trv_ints_find(&factor->labels, label) >= 0;
}

// The label over which two vectors or matrices form a product with these labels, or -1.
int64_t trv_shared_label(const trv_factor *a, const trv_factor *b, const trv_ints *result);

// Replaces pairs of factors with their products, where that saves work.
TRV_MUST_USE trv_status trv_shorten_chain(trv_contraction *self);

// Makes the result, unless the contraction has a target already.
TRV_MUST_USE trv_status trv_contraction_run(trv_contraction *self, trv_tensor **out_tensor);

// The general path. Gives a tensor only if the result is sparse, and does not call the
// target's `finish`.
TRV_MUST_USE trv_status trv_join(const trv_contraction *contraction, trv_tensor **out_tensor);

// As trv_einsum for a result that is dense, into memory of the caller's.
TRV_MUST_USE trv_status trv_einsum_into(const char *spec, const trv_tensor *const *operands,
                                        size_t operand_count, const trv_einsum_options *options,
                                        const trv_dense_target *target);

// The element type of a result for which none is asked.
trv_dtype trv_einsum_dtype(trv_semiring semiring, const trv_type *const *types, size_t count);

#endif
