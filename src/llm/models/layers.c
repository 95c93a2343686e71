#include "llm/models/layers.h"

#include <trivet/elementwise.h>
#include <trivet/indexing.h>
#include <trivet/layers.h>
#include <trivet/ops.h>

#include "base/arithmetic.h"

static int64_t last_dim(const trv_value *x) {
    const trv_type *type = trv_value_type(x);
    return type->dims[TRV_MAX(type->rank - 1, 0)];
}

trv_value *trv_layer_bias(trv_weight_scope scope, const char *name, trv_share share,
                          bool is_wanted) {
    trv_value *bias = trv_weight_bias(scope, name, share.total, is_wanted);
    return bias ? trv_slice_axis(scope.builder, bias, 0, share.start, share.start + share.count)
                : NULL;
}

trv_value *trv_layer_pad(trv_builder *builder, trv_value *x, int64_t before, int64_t after) {
    if (before == 0 && after == 0) {
        return x;
    }
    return trv_pad(builder, x, trv_scalar(builder, TRV_F32, 0), TRV_INTS(0, before),
                   TRV_INTS(0, after), TRV_NO_INTS);
}

trv_value *trv_layer_project_share(trv_weight_scope scope, trv_value *x, const char *name,
                                   trv_share outputs, bool has_bias) {
    trv_share inputs = trv_share_whole(last_dim(x));
    trv_value *matrix = trv_weight_part(scope, name, outputs, &inputs);
    return trv_linear(scope.builder, x, matrix, trv_layer_bias(scope, name, outputs, has_bias));
}

trv_value *trv_layer_project(trv_weight_scope scope, trv_value *x, const char *name, int64_t size,
                             bool has_bias) {
    return trv_layer_project_share(scope, x, name, trv_share_whole(size), has_bias);
}

trv_value *trv_layer_normalize(trv_weight_scope scope, trv_value *x, const char *name) {
    const trv_model_config *config = &scope.weights->checkpoint->config;
    trv_value *scale = trv_weight_vector(scope, name, last_dim(x), config->norm_offset);
    if (config->has_layer_norms) {
        trv_value *bias = trv_weight_bias(scope, name, last_dim(x), true);
        return trv_layer_norm(scope.builder, x, scale, bias, config->norm_epsilon);
    }
    return trv_rms_norm(scope.builder, x, scale, config->norm_epsilon);
}

trv_value *trv_layer_activate(trv_builder *builder, trv_activation activation, trv_value *x) {
    static trv_value *(*const activations[])(trv_builder *, trv_value *) = {
        [TRV_ACTIVATION_SILU] = trv_silu,           [TRV_ACTIVATION_GELU] = trv_gelu,
        [TRV_ACTIVATION_GELU_TANH] = trv_gelu_tanh, [TRV_ACTIVATION_RELU] = trv_relu,
        [TRV_ACTIVATION_TANH] = trv_tanh,           [TRV_ACTIVATION_SIGMOID] = trv_sigmoid,
    };
    return activation == TRV_ACTIVATION_IDENTITY ? x : activations[activation](builder, x);
}
