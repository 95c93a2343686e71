// What the passes that move transposes share.
#ifndef TRV_PASSES_TRANSPOSES_H
#define TRV_PASSES_TRANSPOSES_H

#include "ir/rewriter.h"
#include "passes/passes.h"

// Follows transposes back to their source, whose axis out_order[i] is axis i of `value`.
trv_value *trv_undo_transposes(trv_value *value, trv_ints *out_order);

// The rule of trv_reduce_before_transpose.
trv_rewrite_rule trv_reduce_first;

#endif
