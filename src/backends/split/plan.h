// A split plan: a step for each segment, and a slot for each value that enters or leaves one.
#ifndef TRV_BACKENDS_SPLIT_PLAN_H
#define TRV_BACKENDS_SPLIT_PLAN_H

#include "backends/backend.h"
#include "backends/slots.h"
#include "passes/partition.h"

typedef struct trv_split_backend {
    trv_backend base;
    trv_backend *device;
    trv_backend *host;
    trv_split_target target;
} trv_split_backend;

typedef struct trv_split_step {
    trv_backend *backend;
    trv_backend_plan *plan;
    trv_use *uses;
    trv_segment_report report;
} trv_split_step;

typedef struct trv_split_plan {
    trv_split_backend *backend;
    trv_arena arena;
    trv_partition partition;
    trv_split_step *steps;

    trv_slot_plan slots;
} trv_split_plan;

TRV_MUST_USE trv_status trv_split_plan_create(trv_backend *backend, const trv_function *function,
                                              const trv_use *uses,
                                              const trv_compile_options *options,
                                              trv_backend_plan **out_plan);
void trv_split_plan_destroy(trv_backend_plan *made);

TRV_MUST_USE trv_status trv_split_plan_run(trv_backend *backend, const trv_backend_plan *made,
                                           trv_tensor *const *inputs, trv_tensor **outputs,
                                           const trv_run_options *options);

#endif
