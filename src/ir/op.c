#include "ir/op.h"

// Several rows share a schema, so these declarations repeat.
// NOLINTBEGIN(readability-redundant-declaration)
#define X(id, name, fewest, most, outputs, attributes, traits) \
    extern const trv_schema trv_##attributes##_schema;
TRV_PRIMITIVE_OPS(X)
TRV_COMPOSITE_OPS(X)
#undef X
// NOLINTEND(readability-redundant-declaration)

const trv_schema trv_none_schema = {0};

#define ANY TRV_ANY_COUNT
#define ELEMENTWISE(id, name, operands, kinds, result) \
    {#name, operands, operands, 1, &trv_none_schema, TRV_MAPS_ELEMENTS, trv_infer_elementwise},
#define PRIMITIVE(id, name, fewest, most, outputs, attributes, traits) \
    {#name, fewest, most, outputs, &trv_##attributes##_schema, traits, trv_infer_##name},
#define COMPOSITE(id, name, fewest, most, outputs, attributes, traits) \
    {#name,                                                            \
     fewest,                                                           \
     most,                                                             \
     outputs,                                                          \
     &trv_##attributes##_schema,                                       \
     traits,                                                           \
     trv_infer_##name,                                                 \
     trv_decompose_##name},

const trv_op_info trv_ops[TRV_OP_COUNT] = {
    TRV_ELEMENTWISE_OPS(ELEMENTWISE) TRV_PRIMITIVE_OPS(PRIMITIVE) TRV_COMPOSITE_OPS(COMPOSITE)};

trv_op trv_op_from_name(trv_string name) {
    trv_op op = 0;
    while (op < TRV_OP_COUNT && !trv_string_is(name, trv_ops[op].name)) {
        op++;
    }
    return op;
}
