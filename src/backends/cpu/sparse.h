// Sparse values in a plan.
//
// The address of one holds a pointer to its trv_tensor. That is so for an input or a constant,
// whose trv_sparse starts with such a pointer, and for a result, which is allocated during the run
// and has only the pointer in the arena. A run owns its results through a list in its frame.
#ifndef TRV_BACKENDS_CPU_SPARSE_H
#define TRV_BACKENDS_CPU_SPARSE_H

#include "backends/cpu/planner.h"

// Adds a step that writes a new reference to the value's tensor at `to`.
TRV_MUST_USE trv_status trv_plan_sparse_output(trv_planner *planner, const trv_value *value,
                                               trv_address to);

// Releases what is left on a run's list.
void trv_sparse_results_release(trv_tensor *first);

#endif
