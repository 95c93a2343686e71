#include "passes/patterns.h"

#include <math.h>

#include "base/arithmetic.h"

// These bound the recursion, and the time that one match takes.
enum {
    MOST_NODES_SEARCHED = 64,
    DEEPEST_NUMBER = 10,
};

static bool search_constants(const trv_value *value, int *budget) {
    const trv_node *node = value->node;
    if (!node || node->has_effect || --*budget < 0) {
        return false;
    }

    size_t used = node->region_count > 0 ? node->dependency_count : node->input_count;
    for (size_t i = 0; i < used; i++) {
        if (!search_constants(node->inputs[i], budget)) {
            return false;
        }
    }
    return true;
}

bool trv_follows_from_constants(const trv_value *value) {
    int budget = MOST_NODES_SEARCHED;
    return search_constants(value, &budget);
}

static bool work_out(const trv_value *value, int depth, double *out_number) {
    if (!value || trv_match_scalar(value, out_number)) {
        return value != NULL;
    }

    const trv_node *node = value->node;
    double x[2] = {0};
    bool is_known = node && depth < DEEPEST_NUMBER && node->input_count - 1 < TRV_COUNT_OF(x);
    for (size_t i = 0; is_known && i < node->input_count; i++) {
        is_known = work_out(node->inputs[i], depth + 1, &x[i]);
    }
    if (!is_known) {
        return false;
    }

    switch (node->op) {
    case TRV_OP_BROADCAST:
    case TRV_OP_RESHAPE:
        *out_number = x[0];
        return true;
    case TRV_OP_GREATER:
        *out_number = x[0] > x[1];
        return true;
    case TRV_OP_CONVERT:
        *out_number = (float)x[0];
        break;
    case TRV_OP_SUB:
        *out_number = (float)(x[0] - x[1]);
        break;
    case TRV_OP_DIV:
        *out_number = (float)(x[0] / x[1]);
        break;
    case TRV_OP_SQRT:
        *out_number = (float)sqrt(x[0]);
        break;
    default:
        return false;
    }
    return value->type.dtype == TRV_F32;
}

bool trv_match_number(const trv_value *value, double *out_number) {
    double number = 0;
    bool is_known = work_out(value, 0, &number);
    *out_number = is_known ? number : *out_number;
    return is_known;
}

bool trv_is_near(double a, double b) {
    return a == b || (isfinite(b) && fabs(a - b) <= 3e-7 * fabs(b));
}

const trv_value *trv_match_with_scalar(const trv_value *value, trv_op op, double *out_scalar) {
    const trv_node *node = trv_match(value, op);
    if (node && trv_match_number(node->inputs[1], out_scalar)) {
        return node->inputs[0];
    }
    bool commutes = op == TRV_OP_ADD || op == TRV_OP_MUL || op == TRV_OP_MAX;
    return node && commutes && trv_match_number(node->inputs[0], out_scalar) ? node->inputs[1]
                                                                             : NULL;
}

const trv_value *trv_match_with(const trv_value *value, trv_op op, double scalar) {
    double found = 0;
    const trv_value *other = trv_match_with_scalar(value, op, &found);
    return trv_is_near(found, scalar) ? other : NULL;
}

const trv_value *trv_match_scaled(const trv_value *value, double *scale) {
    double factor = 1;
    const trv_value *other = trv_match_with_scalar(value, TRV_OP_MUL, &factor);
    if (other) {
        *scale *= factor;
        return other;
    }
    other = trv_match_with_scalar(value, TRV_OP_DIV, &factor);
    *scale /= other ? factor : 1;
    return other ? other : value;
}
