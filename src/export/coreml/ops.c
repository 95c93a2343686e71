// The table of the ops that Core ML takes. A composite without a row is decomposed.
#include "export/coreml/ops.h"

// Sets of dtypes.
enum {
    BOOLS = TRV_DTYPE_BIT(TRV_BOOL),
    FLOATS = TRV_DTYPE_BIT(TRV_F16) | TRV_DTYPE_BIT(TRV_F32),
    NUMBERS = FLOATS | TRV_DTYPE_BIT(TRV_I32),
    ALL = TRV_COREML_DTYPES,
};

typedef struct row {
    unsigned dtypes; // Of the operands.
    trv_coreml_translation *translate;
    const char *mil_op;
    trv_coreml_check *check; // NULL if types and shapes decide.
} row;

// clang-format off
static const row rows[TRV_OP_COUNT] = {
    [TRV_OP_ABS]           = {NUMBERS, trv_coreml_unary,          "abs"},
    [TRV_OP_SIGN]          = {NUMBERS, trv_coreml_unary,          "sign"},
    [TRV_OP_CEIL]          = {FLOATS,  trv_coreml_unary,          "ceil"},
    [TRV_OP_FLOOR]         = {FLOATS,  trv_coreml_unary,          "floor"},
    [TRV_OP_ROUND_EVEN]    = {FLOATS,  trv_coreml_unary,          "round"},
    [TRV_OP_SQRT]          = {FLOATS,  trv_coreml_unary,          "sqrt"},
    [TRV_OP_EXP]           = {FLOATS,  trv_coreml_unary,          "exp"},
    [TRV_OP_SIGMOID]       = {FLOATS,  trv_coreml_unary,          "sigmoid"},
    [TRV_OP_SIN]           = {FLOATS,  trv_coreml_unary,          "sin"},
    [TRV_OP_COS]           = {FLOATS,  trv_coreml_unary,          "cos"},
    [TRV_OP_TAN]           = {FLOATS,  trv_coreml_unary,          "tan"},
    [TRV_OP_ASIN]          = {FLOATS,  trv_coreml_unary,          "asin"},
    [TRV_OP_ACOS]          = {FLOATS,  trv_coreml_unary,          "acos"},
    [TRV_OP_ATAN]          = {FLOATS,  trv_coreml_unary,          "atan"},
    [TRV_OP_SINH]          = {FLOATS,  trv_coreml_unary,          "sinh"},
    [TRV_OP_COSH]          = {FLOATS,  trv_coreml_unary,          "cosh"},
    [TRV_OP_TANH]          = {FLOATS,  trv_coreml_unary,          "tanh"},
    [TRV_OP_ATANH]         = {FLOATS,  trv_coreml_unary,          "atanh"},
    [TRV_OP_ERF]           = {FLOATS,  trv_coreml_unary,          "erf"},
    [TRV_OP_SILU]          = {FLOATS,  trv_coreml_unary,          "silu"},
    [TRV_OP_NOT]           = {BOOLS,   trv_coreml_unary,          "logical_not"},
    [TRV_OP_RSQRT]         = {FLOATS,  trv_coreml_exact_unary,    "rsqrt"},
    [TRV_OP_LOG]           = {FLOATS,  trv_coreml_exact_unary,    "log"},
    [TRV_OP_NEG]           = {NUMBERS, trv_coreml_composed_unary},
    [TRV_OP_EXPM1]         = {FLOATS,  trv_coreml_composed_unary},
    [TRV_OP_LOG1P]         = {FLOATS,  trv_coreml_composed_unary},
    [TRV_OP_ERFC]          = {FLOATS,  trv_coreml_composed_unary},
    [TRV_OP_IS_FINITE]     = {FLOATS,  trv_coreml_composed_unary},
    [TRV_OP_GELU]          = {FLOATS,  trv_coreml_gelu,           "gelu"},
    [TRV_OP_GELU_TANH]     = {FLOATS,  trv_coreml_gelu,           "gelu"},

    [TRV_OP_ADD]           = {ALL,     trv_coreml_binary,         "add"},
    [TRV_OP_SUB]           = {NUMBERS, trv_coreml_binary,         "sub"},
    [TRV_OP_MUL]           = {ALL,     trv_coreml_binary,         "mul"},
    [TRV_OP_DIV]           = {FLOATS,  trv_coreml_binary,         "real_div"},
    [TRV_OP_POW]           = {FLOATS,  trv_coreml_binary,         "pow"},
    [TRV_OP_MAX]           = {ALL,     trv_coreml_maximum,        "maximum"},
    [TRV_OP_MIN]           = {ALL,     trv_coreml_binary,         "minimum"},
    [TRV_OP_AND]           = {BOOLS,   trv_coreml_binary,         "logical_and"},
    [TRV_OP_OR]            = {BOOLS,   trv_coreml_binary,         "logical_or"},
    [TRV_OP_XOR]           = {BOOLS,   trv_coreml_binary,         "logical_xor"},
    [TRV_OP_EQUAL]         = {ALL,     trv_coreml_binary,         "equal"},
    [TRV_OP_NOT_EQUAL]     = {ALL,     trv_coreml_binary,         "not_equal"},
    [TRV_OP_LESS]          = {ALL,     trv_coreml_binary,         "less"},
    [TRV_OP_LESS_EQUAL]    = {ALL,     trv_coreml_binary,         "less_equal"},
    [TRV_OP_GREATER]       = {ALL,     trv_coreml_binary,         "greater"},
    [TRV_OP_GREATER_EQUAL] = {ALL,     trv_coreml_binary,         "greater_equal"},
    [TRV_OP_SELECT]        = {ALL,     trv_coreml_select},
    [TRV_OP_CONVERT]       = {ALL,     trv_coreml_convert,        .check = trv_coreml_check_convert},

    [TRV_OP_CONSTANT]      = {ALL,     trv_coreml_constant},
    [TRV_OP_IOTA]          = {ALL,     trv_coreml_iota},
    [TRV_OP_RESHAPE]       = {ALL,     trv_coreml_reshape},
    [TRV_OP_BROADCAST]     = {ALL,     trv_coreml_broadcast},
    [TRV_OP_TRANSPOSE]     = {ALL,     trv_coreml_transpose},
    [TRV_OP_REVERSE]       = {ALL,     trv_coreml_reverse},
    [TRV_OP_SLICE]         = {ALL,     trv_coreml_slice},
    [TRV_OP_DYNAMIC_SLICE] = {ALL,     trv_coreml_dynamic_slice},
    [TRV_OP_CONCAT]        = {ALL,     trv_coreml_concat},
    [TRV_OP_PAD]           = {FLOATS,  trv_coreml_pad,            .check = trv_coreml_check_pad},
    [TRV_OP_GATHER]        = {NUMBERS, trv_coreml_gather,         .check = trv_coreml_check_gather},

    [TRV_OP_REDUCE]        = {ALL,     trv_coreml_reduce,         .check = trv_coreml_check_reduce},
    [TRV_OP_ARGMAX]        = {NUMBERS, trv_coreml_argmax},
    [TRV_OP_REDUCE_WINDOW] = {FLOATS,  trv_coreml_pool,           .check = trv_coreml_check_pool},
    [TRV_OP_DOT]           = {FLOATS,  trv_coreml_dot},
    [TRV_OP_CONVOLUTION]   = {FLOATS,  trv_coreml_convolution,    .check = trv_coreml_check_convolution},
    [TRV_OP_LAYER_NORM]    = {FLOATS,  trv_coreml_layer_norm,     .check = trv_coreml_check_layer_norm},
    [TRV_OP_SOFTMAX]       = {FLOATS,  trv_coreml_softmax},
};
// clang-format on

static const char *refuse_type(const trv_type *type) {
    if (type->storage != TRV_DENSE) {
        return "Core ML takes only dense tensors";
    }
    if (!(ALL & TRV_DTYPE_BIT(type->dtype))) {
        return "Core ML takes only f32, f16, i32 and bool";
    }
    if (type->rank > TRV_MIL_MAX_RANK) {
        return "Core ML takes at most 5 axes";
    }
    if (!trv_type_is_static(type)) {
        return "Core ML takes only static shapes";
    }
    size_t count = trv_type_elements(type);
    return count == 0          ? "Core ML takes no empty tensor"
           : count > INT32_MAX ? "Core ML counts elements in 32 bits"
                               : NULL;
}

static const char *refuse_operand(const row *found, const trv_type *type) {
    const char *reason = refuse_type(type);
    if (reason || (found->dtypes & TRV_DTYPE_BIT(type->dtype))) {
        return reason;
    }
    return found->dtypes == BOOLS    ? "Core ML has this op only for bool"
           : found->dtypes == FLOATS ? "Core ML has this op only for floats"
                                     : "Core ML has this op only for numbers";
}

const char *trv_coreml_refusal(const trv_node *node) {
    const row *found = &rows[node->op];
    if (!found->translate) {
        return "Core ML has no op with this meaning";
    }

    const char *reason = refuse_type(&node->outputs[0].type);
    for (size_t i = 0; !reason && i < node->input_count; i++) {
        reason = refuse_operand(found, trv_input_type(node, i));
    }
    return reason || !found->check ? reason : found->check(node);
}

trv_mil_view trv_coreml_translate(trv_mil *mil, const trv_node *node, const trv_mil_view *views) {
    trv_mil_view *inputs = trv_mil_allocate(mil, node->input_count, sizeof *inputs);
    if (!inputs) {
        return (trv_mil_view){0};
    }
    for (size_t i = 0; i < node->input_count; i++) {
        inputs[i] = views[node->inputs[i]->id];
    }

    const trv_type *type = &node->outputs[0].type;
    trv_coreml_site site = {mil, node, inputs, rows[node->op].mil_op,
                            trv_type_of(type->dtype, trv_mil_dims(type))};
    return rows[node->op].translate(&site);
}
