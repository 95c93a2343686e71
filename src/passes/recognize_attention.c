// Attention: softmax(scale * queries . keys + mask) . values
//
// Exporters put the scale on the product, or on the queries, or its root on both sides. The mask is
// added, or selects. PyTorch may also put 0 for the NaNs of a row that is wholly masked, as
// attention itself does.
#include <trivet/attention.h>
#include <trivet/elementwise.h>

#include <math.h>

#include "ir/broadcasting.h"
#include "ir/ops/attributes.h"
#include "ir/shape.h"
#include "passes/recognize.h"

enum {
    LONGEST_CHAIN = 4
};

// What the scores go through between their product and the softmax.
typedef struct scoring {
    const trv_node *product;
    const trv_value *operands[2]; // The product's, without their scales.
    double scale;
    const trv_value *bias; // Or a mask, where the scores that it lacks become `masked`.
    double masked;
    bool mask_hides; // The scores that it has become `masked` instead.
} scoring;

// Adding this much leaves nothing of a score, so it does what putting it in the score's place does.
#define SWALLOWING_SCORE (-1e30)

static bool match_product(trv_rewriter *rewriter, const trv_value *scores, scoring *found) {
    found->scale = 1;
    const trv_value *product = trv_match_scaled(scores, &found->scale);
    found->product = trv_match(product, TRV_OP_DOT);
    if (!found->product || (product != scores && trv_count_readers(rewriter, product) > 1) ||
        (found->bias && trv_count_readers(rewriter, scores) > 1)) {
        return false;
    }

    for (size_t i = 0; i < 2; i++) {
        found->operands[i] = trv_match_scaled(found->product->inputs[i], &found->scale);
    }
    return isnormal((float)found->scale) && found->scale > 0;
}

static bool match_scoring(trv_rewriter *rewriter, const trv_value *scores, scoring *found) {
    const trv_node *select = trv_match(scores, TRV_OP_SELECT);
    const trv_node *sum = trv_match(scores, TRV_OP_ADD);
    for (size_t i = 0; i < 2 && (select || sum); i++) {
        found->bias = select ? select->inputs[0] : sum->inputs[1 - i];
        found->mask_hides = select && i == 1;
        bool is_mask = sum || (trv_match_number(select->inputs[2 - i], &found->masked) &&
                               found->masked <= SWALLOWING_SCORE);
        if (is_mask &&
            match_product(rewriter, sum ? sum->inputs[i] : select->inputs[1 + i], found)) {
            return true;
        }
    }
    return !select && !sum && match_product(rewriter, scores, found);
}

// w, from select(w != w, 0, w) if nothing else reads it, and otherwise `value`.
static const trv_value *without_guard(trv_rewriter *rewriter, const trv_value *value) {
    const trv_node *guard = trv_match(value, TRV_OP_SELECT);
    const trv_node *test = trv_match(trv_match_input(guard, 0), TRV_OP_NOT_EQUAL);
    double filler = 1;
    return test && test->inputs[0] == guard->inputs[2] && test->inputs[1] == guard->inputs[2] &&
                   trv_match_number(guard->inputs[1], &filler) && filler == 0 &&
                   trv_count_readers(rewriter, test->outputs) == 1 &&
                   trv_count_readers(rewriter, guard->inputs[2]) == 3
               ? guard->inputs[2]
               : value;
}

// A mask as numbers to add, made before it is broadcast.
static trv_value *additive_mask(trv_builder *builder, trv_value *mask, const scoring *scores,
                                int depth) {
    const trv_node *broadcast = depth < LONGEST_CHAIN ? trv_match(mask, TRV_OP_BROADCAST) : NULL;
    if (broadcast) {
        return TRV_EMIT(builder, TRV_OP_BROADCAST, broadcast->attributes,
                        additive_mask(builder, broadcast->inputs[0], scores, depth + 1));
    }
    trv_value *zero = trv_scalar(builder, TRV_F32, 0);
    trv_value *hidden =
        trv_scalar(builder, TRV_F32, isinf(scores->masked) ? scores->masked : SWALLOWING_SCORE);
    return scores->mask_hides ? trv_select(builder, mask, hidden, zero)
                              : trv_select(builder, mask, zero, hidden);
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
        x = trv_expand_dims(builder, x, 0);
    }
    return x;
}

// An operand as [batch, heads, free, contracted] or, with `swaps`, with the last two exchanged.
static trv_value *as_heads(trv_rewriter *rewriter, const trv_node *dot, size_t side,
                           const trv_value *operand, bool swaps) {
    const trv_dot_attributes *axes = dot->attributes;
    trv_ints order = side == 0 ? axes->a_batch : axes->b_batch;
    const trv_ints *contracted = side == 0 ? &axes->a_contracted : &axes->b_contracted;
    int64_t free_axis = trv_other_axes(order.count + 2, &order, contracted).values[0];
    trv_ints_push(&order, swaps ? contracted->values[0] : free_axis);
    trv_ints_push(&order, swaps ? free_axis : contracted->values[0]);
    return with_four_axes(rewriter->builder,
                          trv_transpose(rewriter->builder, trv_new_form(rewriter, operand), order));
}

// The products would have broadcast a batch or heads whose symbol turns out to be 1.
static void share_batch(trv_builder *builder, trv_value **operands, size_t count) {
    int64_t batch[2] = {1, 1};
    for (size_t i = 0; i < 2 * count; i++) {
        batch[i % 2] =
            trv_broadcast_dim(builder, batch[i % 2], trv_value_type(operands[i / 2])->dims[i % 2]);
    }
    for (size_t i = 0; i < count; i++) {
        trv_ints dims = trv_type_dims(trv_value_type(operands[i]));
        memcpy(dims.values, batch, sizeof batch);
        operands[i] = trv_broadcast_to(builder, operands[i], dims);
    }
}

static trv_value *build_attention(trv_rewriter *rewriter, const trv_node *node, size_t side,
                                  const scoring *scores) {
    trv_builder *builder = rewriter->builder;
    trv_value *mask = trv_new_form(rewriter, scores->bias);
    if (mask && mask->type.dtype == TRV_BOOL) {
        mask = additive_mask(builder, mask, scores, 0);
    }
    trv_value *operands[] = {
        as_heads(rewriter, scores->product, 0, scores->operands[0], false),
        as_heads(rewriter, scores->product, 1, scores->operands[1], false),
        as_heads(rewriter, node, 1 - side, node->inputs[1 - side], true),
        with_four_axes(builder, mask),
    };
    share_batch(builder, operands, mask ? 4 : 3);

    trv_attention_options options;
    trv_attention_options_init(&options);
    options.scale = (float)scores->scale;
    trv_value *mixed =
        trv_attention(builder, operands[0], operands[1], operands[2], operands[3], &options);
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
        const trv_value *logits =
            trv_match_softmax(rewriter, without_guard(rewriter, node->inputs[side]));
        scoring scores = {0};
        if (logits && trv_count_readers(rewriter, node->inputs[side]) == 1 &&
            trv_ints_equal(side == 0 ? &axes->a_batch : &axes->b_batch, &batch) &&
            (side == 0 ? axes->a_contracted : axes->b_contracted).values[0] == batch_rank + 1 &&
            match_scoring(rewriter, logits, &scores) &&
            multiplies_matrices(scores.product, batch_rank)) {
            return trv_rewriter_set(rewriter, node->outputs,
                                    build_attention(rewriter, node, side, &scores));
        }
    }
    return false;
}
