// The rules of trv_recognize, and what they share.
#ifndef TRV_PASSES_RECOGNIZE_H
#define TRV_PASSES_RECOGNIZE_H

#include "ir/rewriter.h"
#include "passes/patterns.h"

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

// x, from its softmax along the last axis, which is one node or spelled out, if nothing else reads
// x.
const trv_value *trv_match_softmax(trv_rewriter *rewriter, const trv_value *value);

// What a value of the source has become, or NULL for NULL.
static inline trv_value *trv_new_form(const trv_rewriter *rewriter, const trv_value *value) {
    return value ? trv_rewriter_get(rewriter, value) : NULL;
}

#endif
