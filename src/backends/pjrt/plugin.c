// Loading a plugin, and calling it.
#include "backends/pjrt/plugin.h"

#include <dlfcn.h>

#include "base/file.h"

static const char *const function_names[TRV_PJRT_SLOT_COUNT] = {
#define X(name, slot) [slot] = "PJRT_" #name,
    TRV_PJRT_FUNCTIONS(X)
#undef X
};

static void call_procedure(const trv_pjrt_Api *api, trv_pjrt_slot slot, void *arguments) {
    ((trv_pjrt_procedure *)api->functions[slot])(arguments);
}

static trv_pjrt_error *call_function(const trv_pjrt_Api *api, trv_pjrt_slot slot, void *arguments) {
    return ((trv_pjrt_function *)api->functions[slot])(arguments);
}

static void destroy_error(const trv_pjrt_Api *api, trv_pjrt_error *error) {
    if (error) {
        call_procedure(api, TRV_PJRT_Error_Destroy,
                       &TRV_PJRT_NEW(Error_Destroy_Args, .error = error));
    }
}

static trv_code code_of(const trv_pjrt_Api *api, trv_pjrt_error *error) {
    trv_pjrt_Error_GetCode_Args get = TRV_PJRT_NEW(Error_GetCode_Args, .error = error);
    destroy_error(api, call_function(api, TRV_PJRT_Error_GetCode, &get));
    if (get.code == TRV_PJRT_Error_Code_RESOURCE_EXHAUSTED) {
        return TRV_OUT_OF_MEMORY;
    }
    return get.code == TRV_PJRT_Error_Code_UNIMPLEMENTED ? TRV_UNSUPPORTED : TRV_SYSTEM_ERROR;
}

// A plugin's message may go on to list a whole program. A status keeps its first line.
trv_status trv_pjrt_call(const trv_pjrt_Api *api, trv_pjrt_slot slot, void *arguments) {
    trv_pjrt_error *error = call_function(api, slot, arguments);
    if (!error) {
        return TRV_OK;
    }

    trv_pjrt_Error_Message_Args get = TRV_PJRT_NEW(Error_Message_Args, .error = error);
    call_procedure(api, TRV_PJRT_Error_Message, &get);
    trv_string text = {get.message ? get.message : "", get.message ? get.message_size : 0};
    text = trv_string_slice(text, 0, trv_string_find(text, trv_string_of("\n"), 0));

    trv_status status = trv_fail(code_of(api, error), "the plugin failed in %s: %.*s",
                                 function_names[slot], (int)text.size, text.data);
    destroy_error(api, error);
    return status;
}

trv_status trv_pjrt_await(const trv_pjrt_Api *api, trv_pjrt_event *event) {
    if (!event) {
        return TRV_OK;
    }

    trv_status status =
        trv_pjrt_call(api, TRV_PJRT_Event_Await, &TRV_PJRT_NEW(Event_Await_Args, .event = event));
    TRV_PJRT_DESTROY(api, Event, .event = event);
    return status;
}

trv_status trv_pjrt_check_api(const trv_pjrt_Api *api) {
    TRV_REQUIRE(api && api->header.struct_size >= offsetof(trv_pjrt_Api, functions),
                TRV_INVALID_DATA, "the plugin gives no table of functions");
    const trv_pjrt_Api_Version *version = &api->pjrt_api_version;
    TRV_REQUIRE(version->major_version == TRV_PJRT_MAJOR_VERSION, TRV_UNSUPPORTED,
                "expected PJRT version %d, found %d.%d", TRV_PJRT_MAJOR_VERSION,
                version->major_version, version->minor_version);

    size_t slots =
        (api->header.struct_size - offsetof(trv_pjrt_Api, functions)) / sizeof *api->functions;
    for (size_t slot = 0; slot < TRV_PJRT_SLOT_COUNT; slot++) {
        TRV_REQUIRE(!function_names[slot] || (slot < slots && api->functions[slot]),
                    TRV_UNSUPPORTED, "the plugin, of PJRT version %d.%d, lacks %s",
                    version->major_version, version->minor_version, function_names[slot]);
    }
    return TRV_OK;
}

trv_status trv_pjrt_load_plugin(trv_arena *arena, const char *path, const trv_pjrt_Api **out_api) {
    TRV_REQUIRE(trv_path_exists(path), TRV_NOT_FOUND, "there is no plugin at %s", path);

    // Without a slash, dlopen would search the system's libraries.
    const char *file = strchr(path, '/') ? path : trv_path_join(&arena->allocator, ".", path);
    TRV_TRY(TRV_ALLOCATED(file));
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    TRV_REQUIRE(library, TRV_SYSTEM_ERROR, "cannot load the plugin %s: %s", path, dlerror());

    void *symbol = dlsym(library, "GetPjrtApi");
    if (!symbol) {
        dlclose(library);
        return trv_fail(TRV_INVALID_DATA, "%s is no PJRT plugin: it has no GetPjrtApi", path);
    }

    const trv_pjrt_Api *(*get_api)(void) = NULL;
    memcpy(&get_api, &symbol, sizeof get_api);
    *out_api = get_api();
    TRV_TRY(trv_annotate(trv_pjrt_check_api(*out_api), "%s", path));
    return trv_pjrt_call(*out_api, TRV_PJRT_Plugin_Initialize,
                         &TRV_PJRT_NEW(Plugin_Initialize_Args, ));
}
