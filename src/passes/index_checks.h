// The IR's gathers clamp an index that is out of range, and its scatters drop it. For formats that
// make it an error, a custom op beside them checks the indices. It has no results, so a graph
// computes the same without it, and devices are given the graph without it.
#ifndef TRV_PASSES_INDEX_CHECKS_H
#define TRV_PASSES_INDEX_CHECKS_H

#include "ir/module.h"

#define TRV_INDEX_CHECK_NAME "trivet.index_check"

// The op takes indices and the size of their axis as an i64 or, for indices whose last axis holds
// coordinates, a vector of sizes. An index may count from the end.
TRV_MUST_USE trv_status trv_index_check_create(trv_runtime *runtime, trv_custom_op **out_op);

// The pass that takes them out. No context.
trv_transform trv_drop_index_checks;

#endif
