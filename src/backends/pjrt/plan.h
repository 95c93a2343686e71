// A plan is a program that the plugin has compiled for one set of shapes, with its weights.
#ifndef TRV_BACKENDS_PJRT_PLAN_H
#define TRV_BACKENDS_PJRT_PLAN_H

#include "backends/pjrt/weights.h"

typedef struct trv_pjrt_plan {
    trv_pjrt *pjrt;
    const trv_function *function;
    trv_pjrt_executable *executable;
    trv_pjrt_weights weights;
    size_t *aliases; // For each input and weight, the output that takes its buffer, if any.
    size_t text_size;
} trv_pjrt_plan;

// These have the types of trv_backend_methods.
TRV_MUST_USE trv_status trv_pjrt_prepare(trv_backend *backend, const trv_module *module,
                                         const trv_compile_options *options,
                                         trv_module **out_module);
TRV_MUST_USE trv_status trv_pjrt_plan_create(trv_backend *backend, const trv_function *function,
                                             const trv_use *uses,
                                             const trv_compile_options *options,
                                             trv_backend_plan **out_plan);
void trv_pjrt_plan_destroy(trv_backend_plan *made);
void trv_pjrt_plan_write(const trv_backend_plan *made, trv_writer *writer);
TRV_MUST_USE trv_status trv_pjrt_plan_run(trv_backend *backend, const trv_backend_plan *made,
                                          trv_tensor *const *inputs, trv_tensor **outputs,
                                          const trv_run_options *options);

#endif
