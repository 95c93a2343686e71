// Norms and softmax: the layers that reduce along the last axis.
#include <trivet/layers.h>

#include <math.h>

#include "ir/ops/attributes.h"
#include "passes/recognize.h"

enum {
    LONGEST_CHAIN = 4
};

// Whether a node only adds axes after its operand's, or stretches those of size 1.
static bool keeps_rows(const trv_node *node) {
    const trv_type *from = trv_input_type(node, 0);
    const trv_type *to = &node->outputs->type;
    if (node->op == TRV_OP_BROADCAST) {
        trv_ints leading = trv_ints_range(0, from->rank);
        return trv_ints_equal(&((const trv_broadcast_attributes *)node->attributes)->axes,
                              &leading);
    }
    return to->rank == from->rank + 1 &&
           memcmp(from->dims, to->dims, from->rank * sizeof *to->dims) == 0;
}

// A value with one element for each row, as it was before it was spread over the rows.
static const trv_value *unspread(const trv_value *value) {
    for (int i = 0; i < LONGEST_CHAIN; i++) {
        bool moves = trv_match(value, TRV_OP_BROADCAST) || trv_match(value, TRV_OP_RESHAPE);
        value = moves && keeps_rows(value->node) ? value->node->inputs[0] : value;
    }
    return value;
}

// x, from a reduction of its rows.
static const trv_value *match_reduced(const trv_value *value, trv_op combiner) {
    const trv_node *node = trv_match(unspread(value), TRV_OP_REDUCE);
    const trv_reduce_attributes *reduce = node ? node->attributes : NULL;
    return reduce && reduce->combiner == combiner && reduce->axes.count == 1 &&
                   reduce->axes.values[0] == trv_input_type(node, 0)->rank - 1
               ? node->inputs[0]
               : NULL;
}

static const trv_value *match_mean(const trv_value *value) {
    double scale = 1;
    const trv_value *x = match_reduced(trv_match_scaled(unspread(value), &scale), TRV_OP_ADD);
    return x && trv_is_near(scale * (double)x->type.dims[x->type.rank - 1], 1) ? x : NULL;
}

// The vector that `value` repeats in every row.
static const trv_value *match_columns(const trv_value *value) {
    int64_t width = value->type.dims[value->type.rank - 1];
    for (int i = 0; i < LONGEST_CHAIN && value->type.rank > 1; i++) {
        const trv_node *node = value->node;
        if (!trv_match(value, TRV_OP_BROADCAST) && !trv_match(value, TRV_OP_RESHAPE)) {
            return NULL;
        }
        const trv_type *from = trv_input_type(node, 0);
        const trv_ints *axes = node->op == TRV_OP_BROADCAST
                                   ? &((const trv_broadcast_attributes *)node->attributes)->axes
                                   : NULL;
        if (from->rank == 0 || from->dims[from->rank - 1] != width ||
            (axes && axes->values[from->rank - 1] != value->type.rank - 1)) {
            return NULL;
        }
        value = node->inputs[0];
    }
    return value->type.rank == 1 ? value : NULL;
}

// If `*value` is `op` of something and such a vector, gives the vector and moves on to the other.
static const trv_value *take_columns(const trv_value **value, trv_op op) {
    const trv_node *node = trv_match(*value, op);
    for (int i = 1; node && i >= 0; i--) {
        const trv_value *columns = match_columns(node->inputs[i]);
        if (columns && node->inputs[1 - i]->use_count == 1) {
            *value = node->inputs[1 - i];
            return columns;
        }
    }
    return NULL;
}

// y, from y * y or y^2.
static const trv_value *match_square(const trv_value *value) {
    const trv_node *product = trv_match(value, TRV_OP_MUL);
    return product && product->inputs[0] == product->inputs[1]
               ? product->inputs[0]
               : trv_match_with(value, TRV_OP_POW, 2);
}

// x, from x - mean(x).
static const trv_value *match_centred(const trv_value *value) {
    const trv_node *difference = trv_match(value, TRV_OP_SUB);
    return difference && match_mean(difference->inputs[1]) == difference->inputs[0]
               ? difference->inputs[0]
               : NULL;
}

// x, from mean((x - mean(x))^2), which JAX guards against a count of 0, or from Flax's
// max(mean(x^2) - mean(x)^2, 0).
static const trv_value *match_variance(const trv_value *value) {
    value = unspread(value);
    const trv_node *guard = trv_match(value, TRV_OP_SELECT);
    double holds = 0;
    if (guard && trv_match_number(guard->inputs[0], &holds) && holds != 0) {
        value = guard->inputs[1];
    }

    const trv_node *difference = trv_match(trv_match_with(value, TRV_OP_MAX, 0), TRV_OP_SUB);
    if (!difference) {
        return match_centred(match_square(match_mean(value)));
    }
    const trv_value *x = match_square(match_mean(difference->inputs[0]));
    return match_mean(match_square(difference->inputs[1])) == x ? x : NULL;
}

// y / sqrt(spread + epsilon), perhaps times a scale that went into the reciprocal first.
typedef struct unit_rows {
    const trv_value *y;
    const trv_value *spread;
    const trv_value *scale;
    double epsilon;
} unit_rows;

// The node that takes the root, from rsqrt(s) or 1 / sqrt(s).
static const trv_node *match_inverse_root(const trv_value *value) {
    const trv_node *quotient = trv_match(value, TRV_OP_DIV);
    double numerator = 0;
    if (quotient && trv_match_number(quotient->inputs[0], &numerator) && numerator == 1) {
        return value->use_count == 1 ? trv_match(quotient->inputs[1], TRV_OP_SQRT) : NULL;
    }
    return trv_match(value, TRV_OP_RSQRT);
}

static bool match_unit_rows(const trv_value *value, unit_rows *found) {
    bool divides = trv_match(value, TRV_OP_DIV);
    const trv_node *node = divides ? value->node : trv_match(value, TRV_OP_MUL);
    for (int i = 0; node && i < (divides ? 1 : 2); i++) {
        const trv_value *factor = node->inputs[1 - i];
        found->y = node->inputs[i];
        found->scale = divides ? NULL : take_columns(&factor, TRV_OP_MUL);

        factor = unspread(factor);
        const trv_node *root =
            divides ? trv_match(factor, TRV_OP_SQRT) : match_inverse_root(factor);
        found->spread =
            trv_match_with_scalar(trv_match_input(root, 0), TRV_OP_ADD, &found->epsilon);
        if (found->spread && root->outputs->use_count == 1 && found->epsilon >= 0) {
            return true;
        }
    }
    return false;
}

// This matches at each stage from the bare norm to its bias, and the last match leaves the others
// dead.
bool trv_recognize_norm(trv_rewriter *rewriter, const trv_node *node) {
    const trv_value *unit = node->outputs;
    trv_value *bias = trv_new_form(rewriter, take_columns(&unit, TRV_OP_ADD));
    const trv_value *outer_scale = take_columns(&unit, TRV_OP_MUL);
    unit_rows found;
    if (!match_unit_rows(unit, &found) || (outer_scale && found.scale)) {
        return false;
    }

    trv_builder *builder = rewriter->builder;
    trv_value *scale = trv_new_form(rewriter, outer_scale ? outer_scale : found.scale);
    const trv_value *x = match_centred(found.y);
    if (x && match_variance(found.spread) == x) {
        return trv_rewriter_set(
            rewriter, node->outputs,
            trv_layer_norm(builder, trv_new_form(rewriter, x), scale, bias, found.epsilon));
    }
    return !bias && match_square(match_mean(found.spread)) == found.y &&
           trv_rewriter_set(
               rewriter, node->outputs,
               trv_rms_norm(builder, trv_new_form(rewriter, found.y), scale, found.epsilon));
}

// x, from e / sum(e) with e = exp(x - max(x)).
static const trv_value *match_softmax(const trv_value *value) {
    const trv_node *quotient = trv_match(value, TRV_OP_DIV);
    const trv_value *weights = trv_match_input(quotient, 0);
    const trv_node *shift =
        trv_match(trv_match_input(trv_match(weights, TRV_OP_EXP), 0), TRV_OP_SUB);
    if (!shift || weights->use_count != 2 ||
        match_reduced(quotient->inputs[1], TRV_OP_ADD) != weights) {
        return NULL;
    }
    const trv_value *greatest = unspread(shift->inputs[1]);
    const trv_value *unbounded = trv_match_with(greatest, TRV_OP_MAX, -INFINITY);
    const trv_value *x = match_reduced(unbounded ? unbounded : greatest, TRV_OP_MAX);
    return x == shift->inputs[0] ? x : NULL;
}

const trv_value *trv_match_softmax(trv_rewriter *rewriter, const trv_value *value) {
    const trv_node *node = trv_match(value, TRV_OP_SOFTMAX);
    const trv_value *x = node ? node->inputs[0] : match_softmax(value);
    return x && trv_count_readers(rewriter, x) == (node ? 1 : 2) ? x : NULL;
}

bool trv_recognize_softmax(trv_rewriter *rewriter, const trv_node *node) {
    trv_value *x = trv_new_form(rewriter, match_softmax(node->outputs));
    return x && trv_rewriter_set(rewriter, node->outputs, trv_softmax(rewriter->builder, x, -1));
}
