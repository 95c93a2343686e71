// What the IR knows about each op. op_table.h lists them.
#ifndef TRV_IR_OP_H
#define TRV_IR_OP_H

#include "ir/attributes.h"
#include "ir/op_table.h"
#include "tensor/elementwise.h"

typedef struct trv_node trv_node;
typedef struct trv_operation trv_operation;

// The elementwise ops come first, with the numbers that they have in trv_elementwise.
typedef enum trv_op {
#define X(id, ...) TRV_OP_##id,
    TRV_ELEMENTWISE_OPS(X)
    TRV_PRIMITIVE_OPS(X) TRV_COMPOSITE_OPS(X)
#undef X
        TRV_OP_COUNT
} trv_op;

typedef enum trv_op_trait {
    TRV_MAPS_ELEMENTS = 1, // Each element of the result depends on those at its own place.
    TRV_HAS_EFFECT = 2,    // Never removed, merged, folded or reordered.
    TRV_HAS_REGIONS = 4,
    TRV_HAS_EPILOGUE = 8, // Elementwise ops on its result can run inside its kernel.

    // Without these, the builder lets only dense operands of plain types reach the shape rule.
    TRV_TAKES_WEIGHTS = 16, // Quantized or packed.
    TRV_TAKES_SPARSE = 32,

    TRV_MOVES_ELEMENTS = 64, // The result holds operands' elements. Other operands are indices.
    TRV_READS_PART = 128,    // It reads no more of its first operand than it gives.
    TRV_IS_CONTROL = 256,    // Its regions run on whole values, and not on single elements.
    TRV_IS_COLLECTIVE = 512,

    // Only custom ops have these: see ops/checks.h.
    TRV_CHECKS_SHAPES = 1024,
    TRV_CHECKS_INDICES = 2048,
} trv_op_trait;

// Checks a node, whose counts of inputs and outputs already fit its row, and sets its outputs'
// types. A rule passes what it cannot decide for symbols, with TRV_DIM_UNKNOWN for a dimension that
// it cannot name: it runs again once they are numbers. Kernels rely on it, so it checks everything.
typedef trv_status trv_shape_rule(trv_node *node);

// Builds the same outputs from simpler ops, which may be other composites.
typedef void trv_decomposition(trv_builder *builder, const trv_operation *operation,
                               trv_value **out_outputs);

#define TRV_ANY_COUNT SIZE_MAX

typedef struct trv_op_info {
    const char *name;
    size_t fewest_inputs;
    size_t most_inputs;
    size_t outputs;
    const trv_schema *schema;
    unsigned traits;
    trv_shape_rule *infer;
    trv_decomposition *decompose; // NULL for a primitive.
} trv_op_info;

extern const trv_op_info trv_ops[TRV_OP_COUNT];

static inline bool trv_op_has(trv_op op, trv_op_trait trait) {
    return (trv_ops[op].traits & trait) != 0;
}

static inline bool trv_op_is_elementwise(trv_op op) {
    return (int)op < (int)TRV_ELEMENTWISE_COUNT;
}

// TRV_OP_COUNT if there is none of that name.
trv_op trv_op_from_name(trv_string name);

trv_shape_rule trv_infer_elementwise;

#define X(id, name, ...) trv_shape_rule trv_infer_##name;
TRV_PRIMITIVE_OPS(X)
TRV_COMPOSITE_OPS(X)
#undef X

#define X(id, name, ...) trv_decomposition trv_decompose_##name;
TRV_COMPOSITE_OPS(X)
#undef X

#endif
