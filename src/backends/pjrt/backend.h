// The back end that hands graphs, as StableHLO, to a PJRT plugin.
#ifndef TRV_BACKENDS_PJRT_BACKEND_H
#define TRV_BACKENDS_PJRT_BACKEND_H

#include "backends/backend.h"

// `name` is any device name but "cpu".
TRV_MUST_USE trv_status trv_pjrt_backend_open(trv_runtime *runtime, const char *name,
                                              trv_backend **out_backend);

TRV_MUST_USE trv_status trv_pjrt_backend_wrap(trv_runtime *runtime, const struct PJRT_Api *api,
                                              struct PJRT_Client *client,
                                              struct PJRT_Device *device,
                                              trv_backend **out_backend);

TRV_MUST_USE trv_status trv_pjrt_list_devices(trv_runtime *runtime, trv_device_callback *found,
                                              void *user);

#endif
