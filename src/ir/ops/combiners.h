// A combiner is an elementwise op on the running result and the next element: that of a reduction,
// a subtraction, or TRV_COMBINER_REPLACE.
#ifndef TRV_IR_OPS_COMBINERS_H
#define TRV_IR_OPS_COMBINERS_H

#include <trivet/ops.h>

#include "ir/builder.h"

#define TRV_COMBINER_REPLACE TRV_OP_SELECT

// Records an error, and gives TRV_OP_ADD, for a number that is no trv_reduction.
trv_op trv_combiner_of_reduction(trv_builder *builder, trv_reduction reduction);

// Whether it is add, mul, max, min, and, or or xor.
bool trv_op_is_reduction(trv_op op);

// Writes a combiner's identity as one element.
void trv_write_identity(trv_op combiner, trv_dtype dtype, void *out_element);

// Whether `initial` is a constant scalar that the combiner leaves without influence.
bool trv_is_identity(trv_op combiner, const trv_value *initial);

// That the op is a reduction's, or any combiner, and takes the type's elements.
TRV_MUST_USE trv_status trv_expect_reduction(trv_op combiner, const trv_type *type);
TRV_MUST_USE trv_status trv_expect_combiner(trv_op combiner, const trv_type *type);

// True if an unfinished region on two scalars of `dtype` is just a combiner.
bool trv_region_is_combiner(const trv_builder *region, trv_dtype dtype, trv_op *out_combiner);

#endif
