// Ops on single elements. They work on their operands' tensors as those lie, and MIL broadcasts.
#include <math.h>

#include "export/coreml/ops.h"

static trv_mil_view result(const trv_coreml_site *site, trv_mil_value tensor, trv_ints axes) {
    return (trv_mil_view){tensor, axes, trv_type_dims(&site->type)};
}

static trv_mil_value apply(trv_mil *mil, const char *op, trv_mil_value x) {
    return TRV_MIL(mil, op, x.type, {"x", x});
}

// MIL's log and rsqrt add an epsilon unless they are told not to.
static trv_mil_value apply_exactly(trv_mil *mil, const char *op, trv_mil_value x) {
    return TRV_MIL(mil, op, x.type, {"x", x}, {"epsilon", trv_mil_scalar(mil, x.type.dtype, 0)});
}

trv_mil_view trv_coreml_unary(const trv_coreml_site *site) {
    return result(site, apply(site->mil, site->mil_op, site->inputs->tensor), site->inputs->axes);
}

trv_mil_view trv_coreml_exact_unary(const trv_coreml_site *site) {
    return result(site, apply_exactly(site->mil, site->mil_op, site->inputs->tensor),
                  site->inputs->axes);
}

static trv_mil_value compose(trv_mil *mil, trv_op op, trv_mil_value x) {
    trv_dtype dtype = x.type.dtype;
    trv_mil_value one = trv_mil_scalar(mil, dtype, 1);
    switch (op) {
    case TRV_OP_NEG:
        return trv_mil_binary(mil, "mul", dtype, x, trv_mil_scalar(mil, dtype, -1));
    case TRV_OP_EXPM1:
        return trv_mil_binary(mil, "sub", dtype, apply(mil, "exp", x), one);
    case TRV_OP_LOG1P:
        return apply_exactly(mil, "log", trv_mil_binary(mil, "add", dtype, x, one));
    case TRV_OP_ERFC:
        return trv_mil_binary(mil, "sub", dtype, one, apply(mil, "erf", x));
    default:
        return trv_mil_binary(mil, "less", TRV_BOOL, apply(mil, "abs", x),
                              trv_mil_scalar(mil, dtype, INFINITY));
    }
}

trv_mil_view trv_coreml_composed_unary(const trv_coreml_site *site) {
    return result(site, compose(site->mil, site->node->op, site->inputs->tensor),
                  site->inputs->axes);
}

trv_mil_view trv_coreml_gelu(const trv_coreml_site *site) {
    trv_mil_value x = site->inputs->tensor;
    const char *mode = site->node->op == TRV_OP_GELU ? "EXACT" : "TANH_APPROXIMATION";
    x = TRV_MIL(site->mil, site->mil_op, x.type, {"x", x}, {"mode", trv_mil_text(mode)});
    return result(site, x, site->inputs->axes);
}

// Brings the operands into the order of the largest variable among them, and gives that order.
static trv_ints align_operands(const trv_coreml_site *site, trv_mil_value *out_operands) {
    trv_ints axes = trv_ints_range(0, site->type.rank);
    size_t largest = 1;
    for (size_t i = 0; i < site->node->input_count; i++) {
        const trv_mil_view *operand = &site->inputs[i];
        if (operand->tensor.name && trv_type_elements(&operand->tensor.type) > largest) {
            largest = trv_type_elements(&operand->tensor.type);
            axes = operand->axes;
        }
    }

    for (size_t i = 0; i < site->node->input_count; i++) {
        out_operands[i] = trv_mil_align(site->mil, &site->inputs[i], axes);
    }
    return axes;
}

// What a binary op is on bools. NULL for a comparison, which takes them as numbers.
static const char *logical_op(trv_op op) {
    switch (op) {
    case TRV_OP_ADD:
    case TRV_OP_MAX:
    case TRV_OP_OR:
        return "logical_or";
    case TRV_OP_MUL:
    case TRV_OP_MIN:
    case TRV_OP_AND:
        return "logical_and";
    default:
        return op == TRV_OP_XOR ? "logical_xor" : NULL;
    }
}

trv_mil_view trv_coreml_binary(const trv_coreml_site *site) {
    trv_mil_value operands[2] = {0};
    trv_ints axes = align_operands(site, operands);

    const char *op = site->mil_op;
    if (operands[0].type.dtype == TRV_BOOL && logical_op(site->node->op)) {
        op = logical_op(site->node->op);
    } else if (operands[0].type.dtype == TRV_BOOL) {
        operands[0] = trv_mil_cast(site->mil, operands[0], TRV_I32);
        operands[1] = trv_mil_cast(site->mil, operands[1], TRV_I32);
    }
    return result(site, trv_mil_binary(site->mil, op, site->type.dtype, operands[0], operands[1]),
                  axes);
}

trv_mil_view trv_coreml_maximum(const trv_coreml_site *site) {
    double least = 1;
    if (trv_dtype_is(site->type.dtype, TRV_KIND_FLOAT) &&
        trv_match_scalar(site->node->inputs[1], &least) && least == 0) {
        return result(site, apply(site->mil, "relu", site->inputs->tensor), site->inputs->axes);
    }
    return trv_coreml_binary(site);
}

trv_mil_view trv_coreml_select(const trv_coreml_site *site) {
    trv_mil_value operands[3] = {0};
    trv_ints axes = align_operands(site, operands);
    return result(site, trv_mil_select(site->mil, operands[0], operands[1], operands[2]), axes);
}

const char *trv_coreml_check_convert(const trv_node *node) {
    bool saturates = node->outputs[0].type.dtype == TRV_I32 &&
                     trv_dtype_is(trv_input_type(node, 0)->dtype, TRV_KIND_FLOAT);
    return saturates ? "Core ML's cast from a float to an integer is not defined to saturate"
                     : NULL;
}

trv_mil_view trv_coreml_convert(const trv_coreml_site *site) {
    return result(site, trv_mil_cast(site->mil, site->inputs->tensor, site->type.dtype),
                  site->inputs->axes);
}
