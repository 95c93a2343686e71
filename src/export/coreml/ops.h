// What Core ML takes, and how each such op is written in MIL. One table, in ops.c, says both.
#ifndef TRV_EXPORT_COREML_OPS_H
#define TRV_EXPORT_COREML_OPS_H

#include "export/coreml/view.h"
#include "ir/ops/attributes.h"
#include "passes/passes.h"

#define TRV_COREML_DTYPES                                                       \
    (TRV_DTYPE_BIT(TRV_F32) | TRV_DTYPE_BIT(TRV_F16) | TRV_DTYPE_BIT(TRV_I32) | \
     TRV_DTYPE_BIT(TRV_BOOL))

// A node that is being translated.
typedef struct trv_coreml_site {
    trv_mil *mil;
    const trv_node *node;
    const trv_mil_view *inputs;
    const char *mil_op; // From its row.
    trv_type type;      // Of the result, as a MIL tensor.
} trv_coreml_site;

typedef trv_mil_view trv_coreml_translation(const trv_coreml_site *site);

// Why Core ML cannot take a node, or NULL if it can.
typedef const char *trv_coreml_check(const trv_node *node);

// The whole check: a node's op, types, shapes and attributes.
trv_coreml_check trv_coreml_refusal;

// The result of a node that has passed it. `views` holds the earlier values, by id.
trv_mil_view trv_coreml_translate(trv_mil *mil, const trv_node *node, const trv_mil_view *views);

// elementwise.c
trv_coreml_translation trv_coreml_unary;
trv_coreml_translation trv_coreml_exact_unary;
trv_coreml_translation trv_coreml_composed_unary;
trv_coreml_translation trv_coreml_gelu;
trv_coreml_translation trv_coreml_binary;
trv_coreml_translation trv_coreml_maximum;
trv_coreml_translation trv_coreml_select;
trv_coreml_translation trv_coreml_convert;
trv_coreml_check trv_coreml_check_convert;

// movement.c
trv_coreml_translation trv_coreml_constant;
trv_coreml_translation trv_coreml_iota;
trv_coreml_translation trv_coreml_reshape;
trv_coreml_translation trv_coreml_broadcast;
trv_coreml_translation trv_coreml_transpose;
trv_coreml_translation trv_coreml_reverse;
trv_coreml_translation trv_coreml_slice;
trv_coreml_translation trv_coreml_dynamic_slice;
trv_coreml_translation trv_coreml_concat;
trv_coreml_translation trv_coreml_pad;
trv_coreml_translation trv_coreml_gather;
trv_coreml_check trv_coreml_check_pad;
trv_coreml_check trv_coreml_check_gather;

// layers.c
trv_coreml_translation trv_coreml_reduce;
trv_coreml_translation trv_coreml_argmax;
trv_coreml_translation trv_coreml_pool;
trv_coreml_translation trv_coreml_dot;
trv_coreml_translation trv_coreml_convolution;
trv_coreml_translation trv_coreml_layer_norm;
trv_coreml_translation trv_coreml_softmax;
trv_coreml_check trv_coreml_check_reduce;
trv_coreml_check trv_coreml_check_pool;
trv_coreml_check trv_coreml_check_convolution;
trv_coreml_check trv_coreml_check_layer_norm;

#endif
