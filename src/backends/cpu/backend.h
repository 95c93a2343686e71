// The CPU back end.
#ifndef TRV_BACKENDS_CPU_BACKEND_H
#define TRV_BACKENDS_CPU_BACKEND_H

#include "backends/backend.h"
#include "passes/passes.h"

TRV_MUST_USE trv_status trv_cpu_backend_create(trv_runtime *runtime, trv_backend **out_backend);

// It folds constants for every back end.
extern const trv_evaluator trv_cpu_evaluator;

#endif
