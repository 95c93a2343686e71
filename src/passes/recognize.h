// The rules of trv_recognize, and the patterns that they share.
#ifndef TRV_PASSES_RECOGNIZE_H
#define TRV_PASSES_RECOGNIZE_H

#include "ir/rewriter.h"

// Each looks at the source's nodes, from the last one of its pattern back.
trv_rewrite_rule trv_recognize_activation;
trv_rewrite_rule trv_recognize_norm;
trv_rewrite_rule trv_recognize_batch_norm;
trv_rewrite_rule trv_recognize_softmax;
trv_rewrite_rule trv_recognize_attention;
trv_rewrite_rule trv_recognize_argmax;
trv_rewrite_rule trv_recognize_sort;

// For those rules: its uses, leaving out the nodes that only take a dimension from it.
size_t trv_count_readers(trv_rewriter *rewriter, const trv_value *value);

// Whether a few nodes make it from constants alone.
bool trv_follows_from_constants(const trv_value *value);

// Like trv_match_scalar, and also through a few ops on scalars, as in 1 / sqrt(64).
bool trv_match_number(const trv_value *value, double *out_number);

// If `value` is `op` of something and a constant scalar, that something. The constant may come
// first in a sum, a product or a maximum.
const trv_value *trv_match_with_scalar(const trv_value *value, trv_op op, double *out_scalar);

// The same for one given scalar, to the precision of f32.
const trv_value *trv_match_with(const trv_value *value, trv_op op, double scalar);

// If `value` is something times or over a constant, that something, and otherwise `value`.
// Multiplies `*scale` by the factor.
const trv_value *trv_match_scaled(const trv_value *value, double *scale);

// x, from its softmax along the last axis, which is one node or spelled out, if nothing else reads
// x.
const trv_value *trv_match_softmax(trv_rewriter *rewriter, const trv_value *value);

// What a value of the source has become, or NULL for NULL.
static inline trv_value *trv_new_form(const trv_rewriter *rewriter, const trv_value *value) {
    return value ? trv_rewriter_get(rewriter, value) : NULL;
}

bool trv_is_near(double a, double b);

#endif
