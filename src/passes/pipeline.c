#include "passes/passes.h"

trv_status trv_run_passes(const trv_module *module, const trv_pass *passes, size_t count,
                          trv_module **out_module) {
    *out_module = trv_module_retain((trv_module *)module);
    for (size_t i = 0; i < count; i++) {
        if (passes[i].transform) {
            trv_module *before = *out_module;
            trv_status status = trv_module_transform(before, passes[i].transform,
                                                     (void *)passes[i].context, out_module);
            trv_module_release(before);
            TRV_TRY(status);
        }
    }
    return TRV_OK;
}
