// Finding and loading a plugin, and calling it.
#ifndef TRV_BACKENDS_PJRT_PLUGIN_H
#define TRV_BACKENDS_PJRT_PLUGIN_H

#include "backends/pjrt/abi.h"
#include "base/arena.h"

// What a device's name asks for.
typedef struct trv_pjrt_request {
    bool wants_cuda;
    const char *path; // NULL until the plugin has been found.
    size_t index;
} trv_pjrt_request;

TRV_MUST_USE trv_status trv_pjrt_parse_name(trv_arena *arena, const char *name,
                                            trv_pjrt_request *out_request);

// Fills the path, unless the name gave one. Fails with TRV_NOT_FOUND.
TRV_MUST_USE trv_status trv_pjrt_find_plugin(trv_arena *arena, trv_pjrt_request *request);

// A plugin stays loaded for good: its threads and its static objects outlive its clients.
TRV_MUST_USE trv_status trv_pjrt_load_plugin(trv_arena *arena, const char *path,
                                             const trv_pjrt_Api **out_api);

// That the table has a known version, and every function that is used.
TRV_MUST_USE trv_status trv_pjrt_check_api(const trv_pjrt_Api *api);

// Calls a function, and turns its error into a status.
TRV_MUST_USE trv_status trv_pjrt_call(const trv_pjrt_Api *api, trv_pjrt_slot slot, void *arguments);

// For the functions that destroy something, whose failure nobody can act on.
#define TRV_PJRT_DESTROY(api, kind, ...)                             \
    trv_status_release(trv_pjrt_call(api, TRV_PJRT_##kind##_Destroy, \
                                     &TRV_PJRT_NEW(kind##_Destroy_Args, __VA_ARGS__)))

// Waits for the event, which may be NULL, and destroys it.
TRV_MUST_USE trv_status trv_pjrt_await(const trv_pjrt_Api *api, trv_pjrt_event *event);

#endif
