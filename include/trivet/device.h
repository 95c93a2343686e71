// Devices: finding them, using one that the application has opened, and putting tensors on them.
//
// Each of these calls may be made from several threads at once.
#ifndef TRIVET_DEVICE_H
#define TRIVET_DEVICE_H

#include <trivet/session.h>

TRV_BEGIN_DECLARATIONS

typedef struct trv_device_info {
    const char *name;     // As trv_session_open takes it.
    const char *platform; // "trivet" for the CPU back end, and otherwise what the plugin says.
    const char *kind;     // The kernel tier, or the device's model.
    bool is_host;         // Whether its tensors are host tensors.
} trv_device_info;

// Lives as long as the session.
TRV_API const trv_device_info *trv_session_get_device_info(const trv_session *session);

// `problem` is TRV_OK for a device, and otherwise says why the plugin that `device` names does not
// start. Both are borrowed.
typedef void trv_device_callback(void *user, const trv_device_info *device, trv_status problem);

// Reports the CPU, and then the devices of each plugin that "cuda" and "pjrt" find. It starts those
// plugins, which can take seconds.
TRV_API TRV_MUST_USE trv_status trv_runtime_list_devices(trv_runtime *runtime,
                                                         trv_device_callback *found, void *user);

struct PJRT_Api;
struct PJRT_Client;
struct PJRT_Device;

// A session on a client that the application owns, and keeps until the session and everything made
// from it are released. NULL for `device` means the client's first.
TRV_API TRV_MUST_USE trv_status trv_session_wrap_pjrt(trv_runtime *runtime,
                                                      const struct PJRT_Api *api,
                                                      struct PJRT_Client *client,
                                                      struct PJRT_Device *device,
                                                      trv_session **out_session);

// A copy of a dense tensor, from wherever it lies, on the session's device. Runs use it there
// without a transfer. trv_tensor_to_host and trv_tensor_read bring elements back.
TRV_API TRV_MUST_USE trv_status trv_session_upload(trv_session *session, trv_tensor *tensor,
                                                   trv_tensor **out_tensor);

TRV_END_DECLARATIONS

#endif
