#ifndef TRV_IR_OPS_CONTROL_H
#define TRV_IR_OPS_CONTROL_H

#include "ir/function.h"

// Whether a loop's values may change their shapes from turn to turn, or a case's branches may give
// different ones.
bool trv_control_chooses_shapes(const trv_node *node);

#endif
