// SiLU and the two GELUs. Each is a constant times x times a gate of x, multiplied in any order.
#include <trivet/layers.h>

#include <math.h>

#include "passes/recognize.h"

enum {
    DEEPEST_PRODUCT = 4
};

// scale * x^power * gate^gate_power
typedef struct product {
    const trv_value *x;
    const trv_value *gate;
    double scale;
    int power;
    int gate_power;
} product;

// False if `value` has any other factor.
static bool collect(const trv_value *value, product *found, int depth) {
    if (value == found->x || value == found->gate) {
        *(value == found->x ? &found->power : &found->gate_power) += 1;
        return true;
    }
    if (depth == DEEPEST_PRODUCT) {
        return false;
    }
    double exponent = 0;
    if (trv_match_with_scalar(value, TRV_OP_POW, &exponent) == found->x && exponent == 3) {
        found->power += 3;
        return true;
    }

    const trv_value *scaled = trv_match_scaled(value, &found->scale);
    const trv_value *negated = trv_match_input(trv_match(value, TRV_OP_NEG), 0);
    const trv_node *both = trv_match(value, TRV_OP_MUL);
    if (scaled != value || negated) {
        found->scale *= negated ? -1 : 1;
        return collect(negated ? negated : scaled, found, depth + 1);
    }
    return both && collect(both->inputs[0], found, depth + 1) &&
           collect(both->inputs[1], found, depth + 1);
}

static bool is_product(const trv_value *value, product expected) {
    product found = {expected.x, expected.gate, 1};
    return value && expected.x && collect(value, &found, 0) && found.power == expected.power &&
           found.gate_power == expected.gate_power && trv_is_near(found.scale, expected.scale);
}

// x, from x times `scale` with the sign taken before or after.
static const trv_value *unscale(const trv_value *value, double scale) {
    double ignored = 1;
    const trv_value *x = value;
    for (int i = 0; x && i < 2 && !is_product(value, (product){x, NULL, scale, 1}); i++) {
        x = trv_match(x, TRV_OP_NEG) ? x->node->inputs[0] : trv_match_scaled(x, &ignored);
    }
    return is_product(value, (product){x, NULL, scale, 1}) ? x : NULL;
}

static const trv_value *operand_of(const trv_value *value, trv_op op) {
    return trv_match_input(trv_match(value, op), 0);
}

// sigmoid(x), or 1 / (1 + exp(-x))
static const trv_value *match_silu_gate(const trv_value *gate) {
    const trv_node *quotient = trv_match(gate, TRV_OP_DIV);
    double numerator = 0;
    if (!quotient || !trv_match_scalar(quotient->inputs[0], &numerator) || numerator != 1) {
        return operand_of(gate, TRV_OP_SIGMOID);
    }
    return operand_of(operand_of(trv_match_with(quotient->inputs[1], TRV_OP_ADD, 1), TRV_OP_EXP),
                      TRV_OP_NEG);
}

// 1 + erf(x / sqrt 2), or erfc(-x / sqrt 2)
static const trv_value *match_gelu_gate(const trv_value *gate) {
    const trv_value *argument = operand_of(trv_match_with(gate, TRV_OP_ADD, 1), TRV_OP_ERF);
    return argument ? unscale(argument, M_SQRT1_2)
                    : unscale(operand_of(gate, TRV_OP_ERFC), -M_SQRT1_2);
}

// 1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))
static const trv_value *match_gelu_tanh_gate(const trv_value *gate) {
    const trv_value *argument = operand_of(trv_match_with(gate, TRV_OP_ADD, 1), TRV_OP_TANH);
    const trv_node *sum = trv_match(trv_match_with(argument, TRV_OP_MUL, sqrt(M_2_PI)), TRV_OP_ADD);
    for (int i = 0; sum && i < 2; i++) {
        if (is_product(sum->inputs[1 - i], (product){sum->inputs[i], NULL, 0.044715, 3})) {
            return sum->inputs[i];
        }
    }
    return NULL;
}

static const struct {
    const trv_value *(*match_gate)(const trv_value *gate);
    double scale;
    trv_value *(*build)(trv_builder *builder, trv_value *x);
} activations[] = {
    {match_silu_gate, 1, trv_silu},
    {match_gelu_gate, 0.5, trv_gelu},
    {match_gelu_tanh_gate, 0.5, trv_gelu_tanh},
};

// Tries `gate` and then its factors. A gate that a gradient also uses is computed anyway.
static bool try_gate(trv_rewriter *rewriter, const trv_value *result, const trv_value *gate,
                     int depth) {
    for (size_t i = 0; gate->use_count == 1 && i < sizeof activations / sizeof *activations; i++) {
        const trv_value *x = activations[i].match_gate(gate);
        if (is_product(result, (product){x, gate, activations[i].scale, 1, 1})) {
            return trv_rewriter_set(
                rewriter, result,
                activations[i].build(rewriter->builder, trv_rewriter_get(rewriter, x)));
        }
    }
    bool has_factors = depth < 2 && (trv_match(gate, TRV_OP_MUL) || trv_match(gate, TRV_OP_DIV));
    return has_factors && (try_gate(rewriter, result, gate->node->inputs[0], depth + 1) ||
                           try_gate(rewriter, result, gate->node->inputs[1], depth + 1));
}

bool trv_recognize_activation(trv_rewriter *rewriter, const trv_node *node) {
    return (node->op == TRV_OP_MUL || node->op == TRV_OP_DIV) &&
           try_gate(rewriter, node->outputs, node->outputs, 0);
}
