// Norms, softmax and attention: the layers that reduce along the last axis.
#include <trivet/attention.h>
#include <trivet/elementwise.h>
#include <trivet/layers.h>

#include <math.h>

#include "ir/ops/attributes.h"
#include "ir/shape.h"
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

// y, from y * rsqrt(mean(y^2) + epsilon) or y / sqrt(mean(y^2) + epsilon).
static const trv_value *match_unit_rows(const trv_value *value, double *out_epsilon) {
    bool divides = trv_match(value, TRV_OP_DIV);
    const trv_node *node = divides ? value->node : trv_match(value, TRV_OP_MUL);
    for (int i = 0; node && i < (divides ? 1 : 2); i++) {
        const trv_value *y = node->inputs[i];
        const trv_node *root =
            trv_match(unspread(node->inputs[1 - i]), divides ? TRV_OP_SQRT : TRV_OP_RSQRT);
        const trv_value *mean =
            trv_match_with_scalar(trv_match_input(root, 0), TRV_OP_ADD, out_epsilon);
        const trv_node *square = trv_match(match_mean(mean), TRV_OP_MUL);
        if (square && square->inputs[0] == y && square->inputs[1] == y &&
            root->outputs->use_count == 1 && *out_epsilon >= 0) {
            return y;
        }
    }
    return NULL;
}

static trv_value *new_form(const trv_rewriter *rewriter, const trv_value *value) {
    return value ? trv_rewriter_get(rewriter, value) : NULL;
}

// This matches at each stage from the bare norm to its bias, and the last match leaves the others
// dead.
bool trv_recognize_norm(trv_rewriter *rewriter, const trv_node *node) {
    const trv_value *unit = node->outputs;
    trv_value *bias = new_form(rewriter, take_columns(&unit, TRV_OP_ADD));
    trv_value *scale = new_form(rewriter, take_columns(&unit, TRV_OP_MUL));
    double epsilon = 0;
    const trv_value *y = match_unit_rows(unit, &epsilon);

    const trv_node *centring = trv_match(y, TRV_OP_SUB);
    if (centring && match_mean(centring->inputs[1]) == centring->inputs[0]) {
        trv_value *x = new_form(rewriter, centring->inputs[0]);
        return trv_rewriter_set(rewriter, node->outputs,
                                trv_layer_norm(rewriter->builder, x, scale, bias, epsilon));
    }
    return y && !bias &&
           trv_rewriter_set(rewriter, node->outputs,
                            trv_rms_norm(rewriter->builder, new_form(rewriter, y), scale, epsilon));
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

bool trv_recognize_softmax(trv_rewriter *rewriter, const trv_node *node) {
    trv_value *x = new_form(rewriter, match_softmax(node->outputs));
    return x && trv_rewriter_set(rewriter, node->outputs, trv_softmax(rewriter->builder, x, -1));
}

// What the scores go through between their product and the softmax.
typedef struct scoring {
    const trv_node *product;
    double scale;
    const trv_value *bias; // Or a mask, where the scores that it lacks become `masked`.
    double masked;
} scoring;

// Adding this much leaves nothing of a score, so it does what putting it in the score's place does.
#define SWALLOWING_SCORE (-1e30)

static bool match_scoring(const trv_value *scores, scoring *found) {
    const trv_node *select = trv_match(scores, TRV_OP_SELECT);
    const trv_node *sum = trv_match(scores, TRV_OP_ADD);
    if (scores->use_count != 2) {
        return false;
    }
    if (select && trv_match_scalar(select->inputs[2], &found->masked) &&
        found->masked <= SWALLOWING_SCORE) {
        found->bias = select->inputs[0];
        scores = select->inputs[1];
    } else if (sum) {
        found->bias = sum->inputs[1];
        scores = sum->inputs[0];
    }

    const trv_value *product = trv_match_scaled(scores, &found->scale);
    found->product = trv_match(product, TRV_OP_DOT);
    return found->product && (product == scores || product->use_count == 1) &&
           (!found->bias || scores->use_count == 1) && isnormal((float)found->scale) &&
           found->scale > 0;
}

// A mask as numbers to add, made before it is broadcast.
static trv_value *additive_mask(trv_builder *builder, trv_value *mask, double masked, int depth) {
    const trv_node *broadcast = depth < LONGEST_CHAIN ? trv_match(mask, TRV_OP_BROADCAST) : NULL;
    if (broadcast) {
        return TRV_EMIT(builder, TRV_OP_BROADCAST, broadcast->attributes,
                        additive_mask(builder, broadcast->inputs[0], masked, depth + 1));
    }
    trv_value *zero = trv_scalar(builder, TRV_F32, 0);
    return trv_select(builder, mask, zero,
                      trv_scalar(builder, TRV_F32, isinf(masked) ? masked : SWALLOWING_SCORE));
}

// Whether both operands are f32 matrices after `batch_rank` batch axes.
static bool multiplies_matrices(const trv_node *dot, int batch_rank) {
    const trv_dot_attributes *axes = dot->attributes;
    bool fits = axes->a_batch.count == batch_rank && axes->a_contracted.count == 1;
    for (size_t i = 0; i < 2; i++) {
        const trv_type *type = trv_input_type(dot, i);
        fits = fits && type->dtype == TRV_F32 && type->rank == batch_rank + 2;
    }
    return fits;
}

static trv_value *with_four_axes(trv_builder *builder, trv_value *x) {
    while (x && x->type.rank < 4) {
        x = trv_expand(builder, x, 0);
    }
    return x;
}

// An operand as [batch, heads, free, contracted] or, with `swaps`, with the last two exchanged.
static trv_value *as_heads(trv_rewriter *rewriter, const trv_node *dot, size_t side, bool swaps) {
    const trv_dot_attributes *axes = dot->attributes;
    trv_ints order = side == 0 ? axes->a_batch : axes->b_batch;
    const trv_ints *contracted = side == 0 ? &axes->a_contracted : &axes->b_contracted;
    int64_t free_axis = trv_other_axes(order.count + 2, &order, contracted).values[0];
    trv_ints_push(&order, swaps ? contracted->values[0] : free_axis);
    trv_ints_push(&order, swaps ? free_axis : contracted->values[0]);
    return with_four_axes(
        rewriter->builder,
        trv_transpose(rewriter->builder, new_form(rewriter, dot->inputs[side]), order));
}

static trv_value *build_attention(trv_rewriter *rewriter, const trv_node *node, size_t side,
                                  const scoring *scores) {
    trv_builder *builder = rewriter->builder;
    trv_value *queries = as_heads(rewriter, scores->product, 0, false);
    trv_value *keys = as_heads(rewriter, scores->product, 1, false);
    trv_value *values = as_heads(rewriter, node, 1 - side, true);
    trv_value *mask = new_form(rewriter, scores->bias);
    if (mask && mask->type.dtype == TRV_BOOL) {
        mask = additive_mask(builder, mask, scores->masked, 0);
    }

    trv_attention_options options;
    trv_attention_options_init(&options);
    options.scale = (float)scores->scale;
    trv_value *mixed = trv_attention(builder, queries, keys, values, mask, &options);
    if (side == 1) {
        mixed = trv_transpose(builder, mixed, TRV_INTS(0, 1, 3, 2));
    }
    trv_ints dims = {0};
    for (int axis = 4 - node->outputs->type.rank; axis < 4; axis++) {
        trv_ints_push(&dims, trv_value_type(mixed)->dims[axis]);
    }
    return trv_reshape(builder, mixed, dims);
}

bool trv_recognize_attention(trv_rewriter *rewriter, const trv_node *node) {
    int batch_rank = node->outputs->type.rank - 2;
    if (node->op != TRV_OP_DOT || batch_rank < 0 || batch_rank > 2 ||
        !multiplies_matrices(node, batch_rank)) {
        return false;
    }
    const trv_dot_attributes *axes = node->attributes;
    trv_ints batch = trv_ints_range(0, batch_rank);

    for (size_t side = 0; side < 2; side++) {
        const trv_value *logits = match_softmax(node->inputs[side]);
        scoring scores = {.scale = 1};
        if (logits && node->inputs[side]->use_count == 1 &&
            trv_ints_equal(side == 0 ? &axes->a_batch : &axes->b_batch, &batch) &&
            (side == 0 ? axes->a_contracted : axes->b_contracted).values[0] == batch_rank + 1 &&
            match_scoring(logits, &scores) && multiplies_matrices(scores.product, batch_rank)) {
            return trv_rewriter_set(rewriter, node->outputs,
                                    build_attention(rewriter, node, side, &scores));
        }
    }
    return false;
}
