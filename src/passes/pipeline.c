#include "passes/passes.h"

trv_status trv_apply_passes(const trv_function *function, const trv_pass *passes, size_t count,
                            trv_function **out_function) {
    *out_function = trv_function_retain((trv_function *)function);
    for (size_t i = 0; i < count; i++) {
        if (passes[i].transform) {
            trv_function *before = *out_function;
            trv_status status =
                passes[i].transform(before, (void *)passes[i].context, out_function);
            trv_function_release(before);
            TRV_TRY(status);
        }
    }
    return TRV_OK;
}

typedef struct pipeline {
    const trv_pass *passes;
    size_t count;
} pipeline;

static trv_status apply_pipeline(const trv_function *function, void *context,
                                 trv_function **out_function) {
    const pipeline *self = context;
    return trv_apply_passes(function, self->passes, self->count, out_function);
}

trv_status trv_run_passes(const trv_module *module, const trv_pass *passes, size_t count,
                          trv_module **out_module) {
    return trv_module_transform(module, apply_pipeline, &(pipeline){passes, count}, out_module);
}
