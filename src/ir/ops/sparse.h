// The attributes of the sparse ops.
#ifndef TRV_IR_OPS_SPARSE_H
#define TRV_IR_OPS_SPARSE_H

#include <trivet/sparse_ops.h>

#include "ir/op.h"
#include "ir/ops/attributes.h"

// The mask is the last operand.
typedef struct trv_contract_attributes {
    const char *spec;
    int64_t semiring;
    bool has_mask;
} trv_contract_attributes;

typedef struct trv_combine_attributes {
    int64_t combiner;
    bool is_union;
} trv_combine_attributes;

typedef struct trv_reduce_sparse_attributes {
    int64_t reduction;
    trv_ints axes;
} trv_reduce_sparse_attributes;

typedef struct trv_reformat_attributes {
    const char *format;
    trv_dtype dtype;

    // Nobody asked for this dense value: it stands where a function expected one, and its users may
    // read the sparse operand instead.
    bool is_stand_in;
} trv_reformat_attributes;

// Such a stand-in for a sparse value. Any other is given back.
trv_value *trv_dense_stand_in(trv_builder *builder, trv_value *x);

// A dot as an einsum. Its axes must have been checked.
typedef struct trv_dot_letters {
    char operands[2][TRV_MAX_RANK + 1];
    char result[TRV_MAX_RANK + 1];
} trv_dot_letters;

trv_dot_letters trv_dot_letters_of(const trv_dot_attributes *axes, int a_rank, int b_rank);

// A dot sums in the type of its result, and a contraction in that of its operands. Converts one of
// the two where that would be narrower than `dtype`.
void trv_widen_factors(trv_builder *builder, trv_value **factors, trv_dtype dtype);

#endif
