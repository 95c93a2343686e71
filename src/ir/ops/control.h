#ifndef TRV_IR_OPS_CONTROL_H
#define TRV_IR_OPS_CONTROL_H

#include "ir/function.h"

// Whether a loop's values may change their shapes from turn to turn, or a case's branches may give
// different ones.
bool trv_control_chooses_shapes(const trv_node *node);

// The branch that a case takes: the last, for an index that is negative or too high.
static inline size_t trv_case_branch(int64_t index, size_t branch_count) {
    return (uint64_t)index < branch_count ? (size_t)index : branch_count - 1;
}

#endif
