// An einsum's spec, parsed and checked against the types of its operands.
#ifndef TRV_SPARSE_FORMULA_H
#define TRV_SPARSE_FORMULA_H

#include "base/limits.h"
#include "tensor/type.h"

#define TRV_MAX_LABELS 52

// Labels are numbered from 0, in the order in which they first appear.
typedef struct trv_formula {
    size_t operand_count;
    trv_ints operands[TRV_LIMIT_EINSUM_OPERANDS];
    trv_ints result;
    int label_count;
    int64_t dims[TRV_MAX_LABELS];
} trv_formula;

// Dimensions may be symbols, which agree with anything.
TRV_MUST_USE trv_status trv_formula_parse(const char *spec, const trv_type *const *types,
                                          size_t count, trv_formula *out_formula);

// The result is sparse if it has a mask, if every operand is sparse, or if it has two axes or more
// and sparse operands have all of their labels. A scalar is dense.
trv_type trv_formula_type(const trv_formula *formula, const trv_type *const *types, bool has_mask,
                          trv_dtype dtype);

#endif
