// Argmax from its reducer, and a sort by keys from its comparator.
#include <trivet/elementwise.h>
#include <trivet/sorting.h>

#include "ir/ops/regions.h"
#include "passes/recognize.h"

enum {
    MOST_KEYS = 16,
    MOST_COMPARED_NODES = 4096,
    DEEPEST_KEY = 128,
};

static bool is_binary(const trv_value *value, trv_op op, const trv_value *a, const trv_value *b) {
    const trv_node *node = trv_match(value, op);
    return node && node->inputs[0] == a && node->inputs[1] == b;
}

// With (a, i) running and (b, j) next, and "beats" as > or <:
//     wins = a beats b or a != a;   (wins ? a : b,   wins or (a == b and i < j) ? i : j)
static bool is_argmax_region(const trv_function *region, trv_op beats) {
    trv_value *const *in = region->inputs;
    const trv_node *value = trv_match(region->outputs[0], TRV_OP_SELECT);
    const trv_node *place = trv_match(region->outputs[1], TRV_OP_SELECT);
    const trv_node *wins = trv_match(trv_match_input(value, 0), TRV_OP_OR);
    const trv_node *stays = trv_match(trv_match_input(place, 0), TRV_OP_OR);
    const trv_node *ties = trv_match(trv_match_input(stays, 1), TRV_OP_AND);

    return wins && ties && value->inputs[1] == in[0] && value->inputs[2] == in[2] &&
           place->inputs[1] == in[1] && place->inputs[2] == in[3] &&
           stays->inputs[0] == wins->outputs && is_binary(wins->inputs[0], beats, in[0], in[2]) &&
           is_binary(wins->inputs[1], TRV_OP_NOT_EQUAL, in[0], in[0]) &&
           is_binary(ties->inputs[0], TRV_OP_EQUAL, in[0], in[2]) &&
           is_binary(ties->inputs[1], TRV_OP_LESS, in[1], in[3]);
}

// Whether the places are an iota along the axis, of a type that holds them all.
static bool counts_along(const trv_value *places, int64_t axis) {
    const trv_node *iota = trv_match(places, TRV_OP_IOTA);
    int64_t length = places->type.dims[axis];
    size_t size = trv_dtype_size(places->type.dtype);
    bool fits = trv_dim_is_symbol(length)
                    ? size >= 4
                    : length > 0 && (size == 8 || length <= INT64_C(1) << (8 * size - 1));
    return iota && ((const trv_iota_attributes *)iota->attributes)->axis == axis && fits &&
           trv_dtype_is(places->type.dtype, TRV_KIND_INTEGER);
}

bool trv_recognize_argmax(trv_rewriter *rewriter, const trv_node *node) {
    if (node->op != TRV_OP_REDUCE_WITH || node->output_count != 2 ||
        node->outputs[0].use_count > 0) {
        return false;
    }
    const trv_ints *axes = &((const trv_axes_attributes *)node->attributes)->axes;
    bool least = is_argmax_region(node->regions->function, TRV_OP_LESS);
    double first_place = -1;
    if (!(least || is_argmax_region(node->regions->function, TRV_OP_GREATER)) || axes->count != 1 ||
        !counts_along(node->inputs[1], axes->values[0]) ||
        !trv_is_identity(least ? TRV_OP_MIN : TRV_OP_MAX, node->inputs[2]) ||
        !trv_match_scalar(node->inputs[3], &first_place) || first_place != 0) {
        return false;
    }
    trv_value *x = trv_rewriter_get(rewriter, node->inputs[0]);
    return trv_rewriter_set(rewriter, &node->outputs[1],
                            (least ? trv_argmin : trv_argmax)(rewriter->builder, x,
                                                              (int)axes->values[0],
                                                              node->outputs[1].type.dtype));
}

// A comparator that orders by f(a) < f(b), and then by further such keys.
typedef struct comparator {
    const trv_region_use *region;
    int budget;
    trv_op direction;
    int depth;
    size_t key_count;
    const trv_value *keys[MOST_KEYS];
} comparator;

// Whether `a` is a function of the arguments on `a_side` of the comparison, and `b` the same
// function of those on `b_side`.
static bool are_twins(comparator *self, const trv_value *a, size_t a_side, const trv_value *b,
                      size_t b_side) {
    trv_value *const *inputs = self->region->function->inputs;
    if (!a->node || !b->node) {
        for (size_t i = 0; i < self->region->argument_count; i += 2) {
            if (a == inputs[i] || a == inputs[i + 1]) {
                return a == inputs[i + a_side] && b == inputs[i + b_side];
            }
        }
        return a == b;
    }

    const trv_tensor *constant = trv_match_constant(a);
    bool same =
        self->budget-- > 0 && a->node->op == b->node->op && a->type.dtype == b->type.dtype &&
        (!constant || memcmp(constant->data, trv_match_constant(b)->data, constant->size) == 0);
    same &= ++self->depth <= DEEPEST_KEY;
    for (size_t i = 0; same && i < a->node->input_count; i++) {
        same = are_twins(self, a->node->inputs[i], a_side, b->node->inputs[i], b_side);
    }
    self->depth--;
    return same;
}

static bool add_key(comparator *self, const trv_value *value) {
    self->direction =
        self->key_count == 0 && trv_match(value, TRV_OP_GREATER) ? TRV_OP_GREATER : self->direction;
    const trv_node *order = trv_match(value, self->direction);
    if (!order || self->key_count == MOST_KEYS ||
        !are_twins(self, order->inputs[0], 0, order->inputs[1], 1)) {
        return false;
    }
    self->keys[self->key_count++] = order->inputs[0];
    return true;
}

// f(a) < f(b) or (f(a) == f(b) and REST)
static bool find_keys(comparator *self) {
    const trv_value *rest = self->region->function->outputs[0];
    for (const trv_node *either; (either = trv_match(rest, TRV_OP_OR));) {
        const trv_node *both = trv_match(either->inputs[1], TRV_OP_AND);
        const trv_node *tie = trv_match(trv_match_input(both, 0), TRV_OP_EQUAL);
        if (!tie || !add_key(self, either->inputs[0]) ||
            !are_twins(self, self->keys[self->key_count - 1], 0, tie->inputs[0], 0) ||
            !are_twins(self, tie->inputs[0], 0, tie->inputs[1], 1)) {
            return false;
        }
        rest = both->inputs[1];
    }
    return add_key(self, rest);
}

// Computes the keys of all elements first. Adding 0 makes -0 equal to 0, as it is in a comparison.
static void build_keyed_sort(trv_rewriter *rewriter, const trv_node *node,
                             const comparator *found) {
    trv_builder *builder = rewriter->builder;
    const trv_region_use *region = found->region;
    size_t count = found->key_count + node->input_count;
    trv_value **inputs =
        trv_builder_allocate(builder, region->function->input_count, sizeof *inputs);
    trv_value **sorted = trv_builder_allocate(builder, count, sizeof *sorted);
    for (size_t i = 0; sorted && i < region->function->input_count; i++) {
        inputs[i] = trv_rewriter_get(rewriter, i < region->argument_count
                                                   ? node->inputs[i / 2]
                                                   : region->captures[i - region->argument_count]);
    }
    trv_value **lifted = trv_region_lift(builder, region->function, inputs);
    if (!lifted) {
        return;
    }

    for (size_t i = 0; i < found->key_count; i++) {
        trv_value *key =
            trv_broadcast_to(builder, lifted[found->keys[i]->id], trv_type_dims(&inputs[0]->type));
        bool is_float = trv_dtype_is(found->keys[i]->type.dtype, TRV_KIND_FLOAT);
        sorted[i] = is_float ? trv_add(builder, key, trv_scalar_like(builder, key, 0)) : key;
    }
    for (size_t i = 0; i < node->input_count; i++) {
        sorted[found->key_count + i] = inputs[2 * i];
    }
    int axis = (int)((const trv_axis_attributes *)node->attributes)->axis;
    trv_sort(builder, sorted, count, found->key_count, axis, found->direction == TRV_OP_GREATER,
             sorted);
    for (size_t i = 0; i < node->output_count; i++) {
        trv_rewriter_set(rewriter, &node->outputs[i], sorted[found->key_count + i]);
    }
}

// The bound on a comparator's size also bounds the recursion over it.
bool trv_recognize_sort(trv_rewriter *rewriter, const trv_node *node) {
    comparator found = {node->regions, MOST_COMPARED_NODES, TRV_OP_LESS};
    if (node->op != TRV_OP_SORT_WITH ||
        node->regions->function->node_count > MOST_COMPARED_NODES / 8 ||
        !trv_region_can_lift(node->regions->function) || !find_keys(&found)) {
        return false;
    }
    build_keyed_sort(rewriter, node, &found);
    return true;
}
