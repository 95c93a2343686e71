// Lowers a fused block to a program.
#ifndef TRV_BACKENDS_CPU_BLOCK_H
#define TRV_BACKENDS_CPU_BLOCK_H

#include "backends/cpu/planner.h"
#include "passes/fusion.h"

// As steps of its own.
TRV_MUST_USE trv_status trv_lower_block(trv_planner *planner, const trv_block *block);

// As the epilogue of its anchor, whose result already has its address.
TRV_MUST_USE trv_status trv_lower_epilogue(trv_planner *planner, const trv_block *block,
                                           trv_result *result);

#endif
