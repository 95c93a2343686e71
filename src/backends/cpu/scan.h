// Running totals in linear time.
#ifndef TRV_BACKENDS_CPU_SCAN_H
#define TRV_BACKENDS_CPU_SCAN_H

#include "backends/cpu/planner.h"

// Lowers a node whose outputs are the running combinations of its first inputs along `axis`, by its
// region if it has one and else by `op`.
TRV_MUST_USE trv_status trv_plan_scan(trv_planner *planner, const trv_node *node, trv_op op,
                                      int axis, bool reverse);

#endif
