// `trivet devices`: where Trivet can compute, and with which kernels.
#include <stdio.h>

#include "command.h"
#include "device.h"
#include "output.h"

static void print_devices(const trv_runtime *runtime) {
    if (!wants_json()) {
        printf("cpu: %s kernels, %zu threads\n", trv_runtime_isa(runtime),
               trv_runtime_thread_count(runtime));
        return;
    }

    put_open(NULL, '{');
    put_open("devices", '[');
    put_open(NULL, '{');
    put_text("name", "cpu");
    put_text("isa", trv_runtime_isa(runtime));
    put_count("threads", trv_runtime_thread_count(runtime));
    put_close('}');
    put_close(']');
    put_text("cache_folder", cache_folder());
    put_close('}');
}

static trv_status run(text_list operands) {
    (void)operands;
    trv_runtime *runtime = NULL;
    TRY(open_runtime(&runtime));

    print_devices(runtime);
    trv_runtime_release(runtime);
    return TRV_OK;
}

const command devices_command = {
    .name = "devices",
    .operands = "",
    .summary = "List the devices, and the kernel tier in use",
    .example = "--json",
    .options = {runtime_options, output_options},
    .run = run,
};
