// The activations that are a few elementwise ops, and fuse as such.
#include <trivet/elementwise.h>
#include <trivet/layers.h>
#include <trivet/ops.h>

#include "ir/builder.h"

trv_value *trv_relu(trv_builder *builder, trv_value *x) {
    size_t scope = trv_scope_begin(builder);
    return trv_scope_end(builder, scope, trv_max(builder, x, trv_scalar_like(builder, x, 0)));
}

static trv_value *where_negative(trv_builder *builder, trv_value *x, trv_value *replacement) {
    return trv_select(builder, trv_less(builder, x, trv_scalar_like(builder, x, 0)), replacement,
                      x);
}

trv_value *trv_leaky_relu(trv_builder *builder, trv_value *x, trv_value *slope) {
    size_t scope = trv_scope_begin(builder);
    return trv_scope_end(builder, scope, where_negative(builder, x, trv_mul(builder, x, slope)));
}

trv_value *trv_elu(trv_builder *builder, trv_value *x, double alpha) {
    size_t scope = trv_scope_begin(builder);
    trv_value *curve = trv_mul(builder, trv_expm1(builder, x), trv_scalar_like(builder, x, alpha));
    return trv_scope_end(builder, scope, where_negative(builder, x, curve));
}

// log(1 + exp(x)) = max(x, 0) + log1p(exp(-|x|)), which cannot overflow.
trv_value *trv_softplus(trv_builder *builder, trv_value *x) {
    size_t scope = trv_scope_begin(builder);
    trv_value *rest = trv_log1p(builder, trv_exp(builder, trv_neg(builder, trv_abs(builder, x))));
    return trv_scope_end(builder, scope, trv_add(builder, trv_relu(builder, x), rest));
}

trv_value *trv_log_sigmoid(trv_builder *builder, trv_value *x) {
    size_t scope = trv_scope_begin(builder);
    return trv_scope_end(builder, scope,
                         trv_neg(builder, trv_softplus(builder, trv_neg(builder, x))));
}

trv_value *trv_hard_sigmoid(trv_builder *builder, trv_value *x, double slope, double offset) {
    size_t scope = trv_scope_begin(builder);
    trv_value *scaled = trv_mul(builder, x, trv_scalar_like(builder, x, slope));
    trv_value *line = trv_add(builder, scaled, trv_scalar_like(builder, x, offset));
    return trv_scope_end(builder, scope,
                         trv_min(builder, trv_relu(builder, line), trv_scalar_like(builder, x, 1)));
}

trv_value *trv_log_softmax(trv_builder *builder, trv_value *x, int axis) {
    size_t scope = trv_scope_begin(builder);
    trv_dtype dtype = trv_value_type(x)->dtype;
    trv_value *wide = trv_convert(builder, x, trv_dtype_computed(dtype));
    trv_value *shifted =
        trv_sub(builder, wide, trv_reduce(builder, TRV_REDUCE_MAX, wide, TRV_INTS(axis), true));
    trv_value *total =
        trv_reduce(builder, TRV_REDUCE_SUM, trv_exp(builder, shifted), TRV_INTS(axis), true);
    trv_value *result = trv_sub(builder, shifted, trv_log(builder, total));
    return trv_scope_end(builder, scope, trv_convert(builder, result, dtype));
}
