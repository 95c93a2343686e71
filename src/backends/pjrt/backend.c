#include "backends/pjrt/backend.h"

trv_status trv_pjrt_backend_open(trv_runtime *runtime, const char *name,
                                 trv_backend **out_backend) {
    (void)runtime;
    *out_backend = NULL;
    return trv_fail(TRV_NOT_FOUND, "unknown device '%s': expected cpu", name);
}

trv_status trv_pjrt_backend_wrap(trv_runtime *runtime, const struct PJRT_Api *api,
                                 struct PJRT_Client *client, struct PJRT_Device *device,
                                 trv_backend **out_backend) {
    (void)api, (void)client, (void)device;
    return trv_pjrt_backend_open(runtime, "pjrt", out_backend);
}

trv_status trv_pjrt_list_devices(trv_runtime *runtime, trv_device_callback *found, void *user) {
    (void)runtime, (void)found, (void)user;
    return TRV_OK;
}
