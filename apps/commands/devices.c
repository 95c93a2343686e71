// `trivet devices`: where Trivet can compute, and with which kernels.
#include <stdio.h>

#include "command.h"
#include "device.h"
#include "output.h"

static void put_device(void *runtime, const trv_device_info *device, trv_status problem) {
    put_open(NULL, '{');
    put_text("name", device->name);
    if (problem) {
        put_text("error", trv_status_message(problem));
    } else if (device->is_host) {
        put_text("isa", trv_runtime_isa(runtime));
        put_count("threads", trv_runtime_thread_count(runtime));
    } else {
        put_text("platform", device->platform);
        put_text("kind", device->kind);
    }
    put_close('}');
}

static void print_device(void *runtime, const trv_device_info *device, trv_status problem) {
    if (problem) {
        printf("%s: not usable: %s\n", device->name, trv_status_message(problem));
    } else if (device->is_host) {
        printf("%s: %s kernels, %zu threads\n", device->name, trv_runtime_isa(runtime),
               trv_runtime_thread_count(runtime));
    } else {
        printf("%s: %s, through a PJRT plugin for %s\n", device->name, device->kind,
               device->platform);
    }
}

static trv_status list_devices(trv_runtime *runtime) {
    if (!wants_json()) {
        return trv_runtime_list_devices(runtime, print_device, runtime);
    }

    put_open(NULL, '{');
    put_open("devices", '[');
    trv_status status = trv_runtime_list_devices(runtime, put_device, runtime);
    put_close(']');
    put_text("cache_folder", cache_folder());
    put_close('}');
    return status;
}

static trv_status run(text_list operands) {
    (void)operands;
    trv_runtime *runtime = NULL;
    TRY(open_runtime(&runtime));

    trv_status status = list_devices(runtime);
    trv_runtime_release(runtime);
    return status;
}

const command devices_command = {
    .name = "devices",
    .operands = "",
    .summary = "List the devices, and the kernel tier in use",
    .example = "--json",
    .options = {runtime_options, output_options},
    .run = run,
};
