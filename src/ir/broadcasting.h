// NumPy's broadcasting, for dimensions that may be symbols.
//
// A node's operands must have equal dimensions, so op functions broadcast those that are 1. A
// symbol may turn out to be 1 too. It is left as it is, and the rewriter broadcasts it once it is a
// number.
#ifndef TRV_IR_BROADCASTING_H
#define TRV_IR_BROADCASTING_H

#include "ir/builder.h"

// Whether the two can be broadcast against each other. If so, `dims` becomes the result's. Of two
// symbols it keeps the first, which is right only as a target for trv_stretch.
bool trv_broadcast_dims(trv_ints *dims, const trv_ints *other);

// Broadcasts `x` to `dims` along the axes that it lacks or that are 1.
trv_value *trv_stretch(trv_builder *builder, trv_value *x, trv_ints dims);

// For shape rules: the result's dimension where these two, which agree, meet.
static inline int64_t trv_dim_meet(int64_t a, int64_t b) {
    if (a == b || a == 1 || b == 1) {
        return a == 1 ? b : a;
    }
    return !trv_dim_is_symbol(a) ? a : !trv_dim_is_symbol(b) ? b : TRV_DIM_UNKNOWN;
}

// The same as a dimension that an op can be given, which may take arithmetic on the two.
int64_t trv_broadcast_dim(trv_builder *builder, int64_t a, int64_t b);

// As trv_emit_operation, but first broadcasts the operands of an elementwise op, or the batches of
// a dot.
trv_decomposition trv_emit_broadcasting;

#endif
