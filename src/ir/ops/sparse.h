// The attributes of the sparse ops.
#ifndef TRV_IR_OPS_SPARSE_H
#define TRV_IR_OPS_SPARSE_H

#include <trivet/sparse_ops.h>

#include "ir/op.h"

// The mask is the last operand.
typedef struct trv_contract_attributes {
    const char *spec;
    int64_t semiring;
    bool has_mask;
} trv_contract_attributes;

typedef struct trv_combine_attributes {
    int64_t combiner;
    bool is_union;
    trv_ints axes; // For a reduction.
} trv_combine_attributes;

typedef struct trv_reformat_attributes {
    const char *format;
    trv_dtype dtype;

    // Nobody asked for this dense value: it stands where a function expected one, and its users may
    // read the sparse operand instead.
    bool is_stand_in;
} trv_reformat_attributes;

// Such a stand-in for a sparse value. Any other is given back.
trv_value *trv_dense_stand_in(trv_builder *builder, trv_value *x);

#endif
