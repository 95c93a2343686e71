// Operands for kernels that read whole rows.
#ifndef TRV_BACKENDS_CPU_ROWS_H
#define TRV_BACKENDS_CPU_ROWS_H

#include "backends/cpu/planner.h"

// A view of an operand whose last axis has no gaps: as it lies if it can be, and otherwise a copy.
TRV_MUST_USE trv_status trv_plan_rows(trv_planner *planner, const trv_value *value,
                                      trv_view *out_view);

#endif
