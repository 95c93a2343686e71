// Folds a batch norm into the convolution before it. However it is spelled, it is a run of sums,
// differences, products and quotients with a constant for each feature, and so
//
//   convolution(x, kernel) * factor + shift = convolution(x, kernel * factor) + shift
#include <trivet/elementwise.h>

#include "ir/ops/attributes.h"
#include "ir/ops/convolution.h"
#include "passes/recognize.h"

enum {
    LONGEST_RUN = 8,

    // A larger kernel is packed straight from its file, and has few results for its size. Its
    // factor costs less in the convolution's epilogue than a scaled copy would.
    MOST_COPIED_WEIGHTS = 1 << 16,
};

// From the last node back. Node i takes the running value as operand sides[i].
typedef struct affine_run {
    const trv_node *convolution;
    const trv_node *nodes[LONGEST_RUN];
    size_t sides[LONGEST_RUN];
    size_t length;
} affine_run;

// What `value` broadcasts along `axis` alone, if that follows from constants.
static const trv_value *match_by_feature(const trv_value *value, int64_t axis) {
    const trv_node *node = trv_match(value, TRV_OP_BROADCAST);
    if (!node || !trv_type_is_static(trv_input_type(node, 0))) {
        return NULL;
    }

    const trv_type *from = trv_input_type(node, 0);
    int source = trv_ints_find(&((const trv_broadcast_attributes *)node->attributes)->axes, axis);
    bool fits = source >= 0 && from->dims[source] == value->type.dims[axis] &&
                trv_type_elements(from) == (size_t)from->dims[source];
    return fits && trv_follows_from_constants(node->inputs[0]) ? node->inputs[0] : NULL;
}

static int64_t feature_axis_of(const trv_node *convolution) {
    return ((const trv_convolution_attributes *)convolution->attributes)->output_axes.values[1];
}

static bool match_run(trv_rewriter *rewriter, const trv_value *value, affine_run *run) {
    bool scales = false;
    for (; !trv_match(value, TRV_OP_CONVOLUTION); run->length++) {
        const trv_node *node = value->node;
        bool commutes = trv_match(value, TRV_OP_ADD) || trv_match(value, TRV_OP_MUL);
        if (run->length == LONGEST_RUN ||
            !(commutes || trv_match(value, TRV_OP_SUB) || trv_match(value, TRV_OP_DIV))) {
            return false;
        }
        scales |= node->op == TRV_OP_MUL || node->op == TRV_OP_DIV;
        run->nodes[run->length] = node;
        run->sides[run->length] = commutes && trv_match(node->inputs[0], TRV_OP_BROADCAST);
        value = node->inputs[run->sides[run->length]];
    }

    run->convolution = value->node;
    bool fits = scales && trv_follows_from_constants(run->convolution->inputs[1]) &&
                trv_type_is_static(trv_input_type(run->convolution, 1));
    for (size_t i = 0; fits && i < run->length; i++) {
        trv_value *const *inputs = run->nodes[i]->inputs;
        fits = match_by_feature(inputs[1 - run->sides[i]], feature_axis_of(run->convolution)) &&
               trv_count_readers(rewriter, inputs[run->sides[i]]) == 1;
    }
    return fits;
}

static void compose(trv_rewriter *rewriter, const affine_run *run, trv_value **out_factor,
                    trv_value **out_shift) {
    trv_builder *builder = rewriter->builder;
    int64_t axis = feature_axis_of(run->convolution);
    int64_t count = run->convolution->outputs->type.dims[axis];
    trv_value *factor = trv_scalar(builder, TRV_F32, 1);
    trv_value *shift = NULL;

    for (size_t i = run->length; i-- > 0;) {
        trv_op op = run->nodes[i]->op;
        const trv_value *source = match_by_feature(run->nodes[i]->inputs[1 - run->sides[i]], axis);
        trv_value *term = trv_reshape(builder, trv_rewriter_get(rewriter, source), TRV_INTS(count));
        if (op == TRV_OP_MUL || op == TRV_OP_DIV) {
            factor = trv_emit_elementwise(builder, op, (trv_value *[]){factor, term});
        } else if (!shift) {
            shift = trv_scalar(builder, TRV_F32, 0);
        }
        shift = shift ? trv_emit_elementwise(builder, op, (trv_value *[]){shift, term}) : NULL;
    }
    *out_factor = factor;
    *out_shift = shift;
}

static trv_value *along(trv_builder *builder, trv_value *vector, const trv_value *like,
                        int64_t axis) {
    return trv_broadcast(builder, vector, trv_type_dims(trv_value_type(like)), TRV_INTS(axis));
}

// The new convolution's symbols take the place of the old one's, which would else keep it alive.
static trv_value *convolve_scaled(trv_rewriter *rewriter, const trv_node *node, trv_value *factor) {
    trv_builder *builder = rewriter->builder;
    const trv_node *copy = trv_rewriter_get(rewriter, node->outputs)->node;
    const trv_convolution_attributes *window = copy->attributes;
    trv_value *kernel = copy->inputs[1];
    kernel =
        trv_mul(builder, kernel, along(builder, factor, kernel, window->kernel_axes.values[0]));

    trv_value *result = TRV_EMIT(builder, TRV_OP_CONVOLUTION, window, copy->inputs[0], kernel);
    for (int axis = 0; result && axis < result->type.rank; axis++) {
        int64_t dim = node->outputs->type.dims[axis];
        if (trv_dim_is_symbol(dim)) {
            trv_builder_check(builder,
                              trv_map_put_integer(rewriter->dims, dim, result->type.dims[axis]));
        }
    }
    return result;
}

// This matches at each stage of the run, and the last match leaves the others dead.
bool trv_recognize_batch_norm(trv_rewriter *rewriter, const trv_node *node) {
    affine_run run = {0};
    if (!match_run(rewriter, node->outputs, &run)) {
        return false;
    }

    trv_builder *builder = rewriter->builder;
    trv_value *factor = NULL;
    trv_value *shift = NULL;
    compose(rewriter, &run, &factor, &shift);

    int64_t axis = feature_axis_of(run.convolution);
    trv_value *y = trv_rewriter_get(rewriter, run.convolution->outputs);
    y = trv_type_elements(trv_input_type(run.convolution, 1)) <= MOST_COPIED_WEIGHTS
            ? convolve_scaled(rewriter, run.convolution, factor)
            : trv_mul(builder, y, along(builder, factor, y, axis));
    return trv_rewriter_set(rewriter, node->outputs,
                            shift ? trv_add(builder, y, along(builder, shift, y, axis)) : y);
}
