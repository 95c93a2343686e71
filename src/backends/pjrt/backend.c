// Opening a client and choosing one of its devices.
#include "backends/pjrt/backend.h"

#include "backends/pjrt/plan.h"
#include "base/arithmetic.h"
#include "export/stablehlo/writer.h"

void trv_pjrt_release(trv_pjrt *self) {
    if (!self || !trv_refcount_release(&self->references)) {
        return;
    }

    if (self->owns_client) {
        TRV_PJRT_DESTROY(self->api, Client, .client = self->client);
    }
    trv_arena_clear(&self->arena);
    pthread_mutex_destroy(&self->lock);
    trv_runtime_free_handle(self->base.runtime, self);
}

static void destroy(trv_backend *backend) {
    trv_pjrt_release((trv_pjrt *)backend);
}

static trv_status create(trv_runtime *runtime, trv_pjrt **out_pjrt) {
    static const trv_backend_methods methods = {
        .destroy = destroy,
        .prepare = trv_pjrt_prepare,
        .plan = trv_pjrt_plan_create,
        .destroy_plan = trv_pjrt_plan_destroy,
        .write_plan = trv_pjrt_plan_write,
        .run = trv_pjrt_plan_run,
        .upload = trv_pjrt_tensor_upload,
    };
    trv_pjrt *self = NULL;
    TRV_TRY(TRV_NEW(&runtime->allocator, self, 1));

    *self = (trv_pjrt){.base = {&methods, trv_runtime_retain(runtime), .memory = &self->memory},
                       .memory = {trv_pjrt_tensor_read},
                       .lock = PTHREAD_MUTEX_INITIALIZER};
    self->base.capabilities = &trv_stablehlo_capabilities;
    trv_arena_init(&self->arena, &runtime->allocator);
    *out_pjrt = self;
    return TRV_OK;
}

static trv_status hand_over(trv_pjrt *self, trv_status status, trv_backend **out_backend) {
    if (status) {
        trv_pjrt_release(self);
        return status;
    }
    *out_backend = &self->base;
    return TRV_OK;
}

static trv_status keep_text(trv_pjrt *self, trv_string text, const char **out_copy) {
    return TRV_ALLOCATED(*out_copy = trv_string_copy(&self->arena.allocator, text));
}

static trv_status survey_client(trv_pjrt *self) {
    trv_pjrt_Client_PlatformName_Args platform =
        TRV_PJRT_NEW(Client_PlatformName_Args, .client = self->client);
    TRV_TRY(trv_pjrt_call(self->api, TRV_PJRT_Client_PlatformName, &platform));
    TRV_TRY(keep_text(self, (trv_string){platform.platform_name, platform.platform_name_size},
                      &self->base.device.platform));

    trv_pjrt_Client_AddressableDevices_Args list =
        TRV_PJRT_NEW(Client_AddressableDevices_Args, .client = self->client);
    TRV_TRY(trv_pjrt_call(self->api, TRV_PJRT_Client_AddressableDevices, &list));
    self->devices = list.addressable_devices;
    self->device_count = list.num_addressable_devices;
    return TRV_OK;
}

static trv_status choose_device(trv_pjrt *self, size_t index, const char *name) {
    TRV_REQUIRE(index < self->device_count, TRV_OUT_OF_RANGE,
                "device %s is out of range: the plugin has %zu device%s", name, self->device_count,
                self->device_count == 1 ? "" : "s");
    self->device = self->devices[index];

    trv_pjrt_Device_GetDescription_Args describe =
        TRV_PJRT_NEW(Device_GetDescription_Args, .device = self->device);
    TRV_TRY(trv_pjrt_call(self->api, TRV_PJRT_Device_GetDescription, &describe));
    trv_pjrt_DeviceDescription_Id_Args id =
        TRV_PJRT_NEW(DeviceDescription_Id_Args, .device_description = describe.device_description);
    TRV_TRY(trv_pjrt_call(self->api, TRV_PJRT_DeviceDescription_Id, &id));
    trv_pjrt_DeviceDescription_Kind_Args kind = TRV_PJRT_NEW(
        DeviceDescription_Kind_Args, .device_description = describe.device_description);
    TRV_TRY(trv_pjrt_call(self->api, TRV_PJRT_DeviceDescription_Kind, &kind));

    self->device_id = id.id;
    TRV_TRY(keep_text(self, (trv_string){kind.device_kind, kind.device_kind_size},
                      &self->base.device.kind));
    return keep_text(self, trv_string_of(name), &self->base.device.name);
}

// By default the CUDA plugin takes most of a GPU's memory at once, which a library should not.
// Other plugins may refuse the option.
static trv_status create_client(trv_pjrt *self, const char *path) {
    trv_pjrt_NamedValue on_demand =
        TRV_PJRT_NEW(NamedValue, .name = "preallocate", .name_size = strlen("preallocate"),
                     .type = TRV_PJRT_NamedValue_kBool, .bool_value = false, .value_size = 1);
    trv_pjrt_Client_Create_Args start = TRV_PJRT_NEW(
        Client_Create_Args, .create_options = &on_demand,
        .num_options = trv_string_ends_with(trv_string_of(path), "xla_cuda_plugin.so"));
    TRV_TRY(trv_annotate(trv_pjrt_call(self->api, TRV_PJRT_Client_Create, &start), "%s", path));

    self->client = start.client;
    self->owns_client = true;
    return survey_client(self);
}

static trv_status start_plugin(trv_pjrt *self, const trv_pjrt_request *request) {
    TRV_TRY(trv_pjrt_load_plugin(&self->arena, request->path, &self->api));
    TRV_TRY(create_client(self, request->path));
    TRV_REQUIRE(!request->wants_cuda || strcmp(self->base.device.platform, "cuda") == 0,
                TRV_NOT_FOUND, "no CUDA plugin was found: %s is for the platform '%s'",
                request->path, self->base.device.platform);
    return TRV_OK;
}

static trv_status open_by_name(trv_pjrt *self, const char *name) {
    trv_pjrt_request request;
    TRV_TRY(trv_pjrt_parse_name(&self->arena, name, &request));
    TRV_TRY(trv_pjrt_find_plugin(&self->arena, &request));
    TRV_TRY(start_plugin(self, &request));
    return choose_device(self, request.index, name);
}

trv_status trv_pjrt_backend_open(trv_runtime *runtime, const char *name,
                                 trv_backend **out_backend) {
    trv_pjrt *self = NULL;
    TRV_TRY(create(runtime, &self));
    return hand_over(self, open_by_name(self, name), out_backend);
}

static trv_status adopt_client(trv_pjrt *self, const trv_pjrt_device *device) {
    TRV_TRY(trv_pjrt_check_api(self->api));
    TRV_TRY(survey_client(self));

    size_t index = 0;
    while (device && index < self->device_count && self->devices[index] != device) {
        index++;
    }
    TRV_REQUIRE(!device || index < self->device_count, TRV_INVALID_ARGUMENT,
                "the device is none of the %zu that the client can address", self->device_count);
    return choose_device(self, index, "pjrt");
}

trv_status trv_pjrt_backend_wrap(trv_runtime *runtime, const struct PJRT_Api *api,
                                 struct PJRT_Client *client, struct PJRT_Device *device,
                                 trv_backend **out_backend) {
    trv_pjrt *self = NULL;
    TRV_TRY(create(runtime, &self));
    self->api = (const trv_pjrt_Api *)api;
    self->client = client;
    return hand_over(self, adopt_client(self, device), out_backend);
}

static trv_status report_devices(trv_pjrt *self, const trv_pjrt_request *request,
                                 trv_device_callback *found, void *user) {
    TRV_TRY(start_plugin(self, request));
    for (size_t i = 0; i < self->device_count; i++) {
        trv_writer name = {&self->arena.allocator};
        trv_write_format(&name, "%s:%zu", request->wants_cuda ? "cuda" : "pjrt", i);
        TRV_TRY(trv_writer_status(&name));
        TRV_TRY(choose_device(self, i, name.bytes.items));
        found(user, &self->base.device, TRV_OK);
    }
    return TRV_OK;
}

// A plugin that is missing is no problem, and one that does not start is the caller's to hear of.
static trv_status list_plugin(trv_runtime *runtime, const trv_pjrt_request *request,
                              trv_device_callback *found, void *user) {
    trv_pjrt *self = NULL;
    TRV_TRY(create(runtime, &self));
    trv_status status = report_devices(self, request, found, user);
    trv_pjrt_release(self);

    bool is_other_platform = request->wants_cuda && trv_status_code(status) == TRV_NOT_FOUND;
    if (status && !is_other_platform) {
        found(user, &(trv_device_info){request->wants_cuda ? "cuda" : "pjrt", "", ""}, status);
    }
    trv_status_release(status);
    return TRV_OK;
}

static trv_status list_plugins(trv_runtime *runtime, trv_arena *arena, trv_device_callback *found,
                               void *user) {
    trv_pjrt_request requests[] = {{.wants_cuda = true}, {.wants_cuda = false}};
    for (size_t i = 0; i < TRV_COUNT_OF(requests); i++) {
        trv_status status = trv_pjrt_find_plugin(arena, &requests[i]);
        if (trv_status_code(status) == TRV_NOT_FOUND) {
            trv_status_release(status);
            continue;
        }
        TRV_TRY(status);
        TRV_TRY(list_plugin(runtime, &requests[i], found, user));
    }
    return TRV_OK;
}

trv_status trv_pjrt_list_devices(trv_runtime *runtime, trv_device_callback *found, void *user) {
    trv_arena arena;
    trv_arena_init(&arena, &runtime->allocator);
    trv_status status = list_plugins(runtime, &arena, found, user);
    trv_arena_clear(&arena);
    return status;
}
