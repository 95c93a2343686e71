// Ops that make a value from nothing but attributes, and the bridge between values and dimensions.
#include "ir/builder.h"
#include "ir/ops/attributes.h"
#include "ir/shape.h"

TRV_SCHEMA(constant, TRV_FIELD(constant, tensor, TENSOR));
TRV_SCHEMA(iota, TRV_FIELD(iota, dtype, DTYPE), TRV_FIELD(iota, dims, DIMS),
           TRV_FIELD(iota, axis, INT));
TRV_SCHEMA(dim, TRV_FIELD(dim, dim, DIM));

trv_status trv_infer_constant(trv_node *node) {
    const trv_constant_attributes *attributes = node->attributes;
    node->outputs[0].type = attributes->tensor->type;
    return trv_tensor_require_host(attributes->tensor);
}

trv_value *trv_constant(trv_builder *builder, trv_tensor *tensor) {
    return trv_emit(builder, TRV_OP_CONSTANT, &(trv_constant_attributes){tensor}, NULL, 0);
}

// `element` holds one element of the dtype, if that is plain.
static trv_value *scalar_of(trv_builder *builder, trv_dtype dtype, const void *element) {
    if (!trv_dtype_is(dtype, TRV_KIND_PLAIN) || trv_builder_failed(builder)) {
        return trv_builder_fail(builder, "a scalar cannot be of type %s", trv_dtype_name(dtype));
    }

    trv_tensor *tensor = NULL;
    trv_builder_check(builder, trv_tensor_create(builder->runtime, TRV_SCALAR(dtype), element,
                                                 trv_dtype_size(dtype), &tensor));
    trv_value *value = trv_constant(builder, tensor);
    trv_tensor_release(tensor);
    return value;
}

trv_value *trv_scalar(trv_builder *builder, trv_dtype dtype, double value) {
    trv_element element = {0};
    if (trv_dtype_is(dtype, TRV_KIND_PLAIN)) {
        trv_element_set_f64(dtype, &element, 0, value);
    }
    return scalar_of(builder, dtype, &element);
}

trv_value *trv_integer(trv_builder *builder, trv_dtype dtype, int64_t value) {
    trv_element element = {0};
    if (trv_dtype_is(dtype, TRV_KIND_PLAIN)) {
        trv_element_set_i64(dtype, &element, 0, value);
    }
    return scalar_of(builder, dtype, &element);
}

trv_value *trv_scalar_like(trv_builder *builder, const trv_value *like, double value) {
    return trv_scalar(builder, trv_value_type(like)->dtype, value);
}

trv_value *trv_full(trv_builder *builder, trv_type type, double value) {
    return trv_broadcast(builder, trv_scalar(builder, type.dtype, value), trv_type_dims(&type),
                         TRV_NO_INTS);
}

trv_status trv_infer_iota(trv_node *node) {
    const trv_iota_attributes *attributes = node->attributes;
    node->outputs[0].type = trv_type_of(attributes->dtype, attributes->dims);
    TRV_TRY(trv_expect_axes(&TRV_INTS(attributes->axis), attributes->dims.count, "the axis"));
    return trv_expect_kind(&node->outputs[0].type, TRV_KIND_NUMBER, "the result");
}

trv_value *trv_iota(trv_builder *builder, trv_type type, int axis) {
    trv_iota_attributes attributes = {type.dtype, trv_type_dims(&type),
                                      trv_axis_of(axis, type.rank)};
    return trv_emit(builder, TRV_OP_IOTA, &attributes, NULL, 0);
}

trv_status trv_infer_dim_to_value(trv_node *node) {
    node->outputs[0].type = TRV_SCALAR(TRV_I64);
    return TRV_OK;
}

trv_value *trv_dim_to_value(trv_builder *builder, int64_t dim) {
    return trv_dim_is_symbol(dim)
               ? trv_emit(builder, TRV_OP_DIM_TO_VALUE, &(trv_dim_attributes){dim}, NULL, 0)
               : trv_integer(builder, TRV_I64, dim);
}

// `tensor` holds the scalar, or is NULL if it is not known yet.
static trv_status read_dim(const trv_type *scalar, const trv_tensor *tensor, int64_t *out_dim) {
    TRV_TRY(trv_expect_kind(scalar, TRV_KIND_INTEGER, "a dimension"));
    TRV_EXPECT(scalar->rank == 0, "a dimension must be a scalar");

    int64_t dim = tensor ? trv_element_get_i64(scalar->dtype, tensor->data, 0) : TRV_DIM_UNKNOWN;
    TRV_EXPECT(!tensor || dim >= 0, "a dimension cannot be %lld", (long long)dim);
    *out_dim = dim;
    return TRV_OK;
}

// The result is bool[N, 0]: it holds nothing, and only carries the dimension in its type.
trv_status trv_infer_value_to_dim(trv_node *node) {
    node->outputs[0].type = TRV_TYPE(TRV_BOOL, 0, 0);
    return read_dim(trv_input_type(node, 0), trv_match_constant(node->inputs[0]),
                    node->outputs[0].type.dims);
}

static int64_t compute_dim(trv_builder *builder, trv_value *scalar) {
    int64_t dim = 0;
    trv_tensor *tensor = NULL;
    if (!trv_builder_check(builder, builder->recorder->compute(builder, scalar, &tensor))) {
        trv_builder_check(builder, read_dim(&scalar->type, tensor, &dim));
    }
    trv_tensor_release(tensor);
    return dim;
}

int64_t trv_value_to_dim(trv_builder *builder, trv_value *scalar) {
    if (!trv_builder_failed(builder) && builder->recorder) {
        return compute_dim(builder, scalar);
    }

    const trv_node *source = trv_match(scalar, TRV_OP_DIM_TO_VALUE);
    if (source) {
        return ((const trv_dim_attributes *)source->attributes)->dim;
    }
    return trv_value_type(TRV_EMIT(builder, TRV_OP_VALUE_TO_DIM, NULL, scalar))->dims[0];
}
