// The attributes of the basic ops. Their fields mean what the op functions' arguments do, with
// axes counted from the start.
#ifndef TRV_IR_OPS_ATTRIBUTES_H
#define TRV_IR_OPS_ATTRIBUTES_H

#include <trivet/indexing.h>
#include <trivet/ops.h>

#include "ir/op.h"

typedef struct trv_constant_attributes {
    trv_tensor *tensor;
} trv_constant_attributes;

typedef struct trv_iota_attributes {
    trv_dtype dtype;
    trv_ints dims;
    int64_t axis;
} trv_iota_attributes;

typedef struct trv_dim_attributes {
    int64_t dim;
} trv_dim_attributes;

typedef struct trv_dtype_attributes {
    trv_dtype dtype;
} trv_dtype_attributes;

// The result's dimensions, for reshape and dynamic_slice.
typedef struct trv_reshape_attributes {
    trv_ints dims;
} trv_reshape_attributes;

typedef struct trv_broadcast_attributes {
    trv_ints dims;
    trv_ints axes;
} trv_broadcast_attributes;

typedef struct trv_axis_attributes {
    int64_t axis;
} trv_axis_attributes;

typedef struct trv_axes_attributes {
    trv_ints axes;
} trv_axes_attributes;

typedef struct trv_slice_attributes {
    trv_ints starts;
    trv_ints limits;
    trv_ints steps;
} trv_slice_attributes;

typedef struct trv_pad_attributes {
    trv_ints low;
    trv_ints high;
    trv_ints interior;
} trv_pad_attributes;

typedef trv_gather_axes trv_gather_attributes;

// `combiner` is add, mul, max, min, and, or or xor, and the reduction starts from its identity.
typedef struct trv_reduce_attributes {
    trv_op combiner;
    trv_ints axes;
} trv_reduce_attributes;

// The operands may have different dtypes.
typedef struct trv_dot_attributes {
    trv_ints a_batch;
    trv_ints b_batch;
    trv_ints a_contracted;
    trv_ints b_contracted;
    trv_dtype dtype;
} trv_dot_attributes;

// The norms and softmax work along the last axis. As nodes, they and linear are f32 alone: their op
// functions convert or decompose the other types. layer_norm always has its scale and its bias.
typedef struct trv_norm_attributes {
    double epsilon;
} trv_norm_attributes;

struct trv_custom_op {
    trv_refcount references;
    trv_runtime *runtime;
    trv_custom_op_options options;
    unsigned traits; // Of trv_op_trait. An application's op has none.
};

typedef struct trv_custom_attributes {
    trv_custom_op *op;
    trv_attribute_list attributes;
} trv_custom_attributes;

// The call that a custom node makes, as far as its inputs' types, which are written to the array.
trv_custom_call trv_custom_call_of(const trv_node *node, trv_type *input_types);

#endif
