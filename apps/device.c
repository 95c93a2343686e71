// Opens the runtime and the session as the shared options say.
#include "device.h"

#include "input.h"
#include "ranks.h"
#include "report.h"

static size_t thread_count;
static bool no_cache;
static const char *device = "cpu";

const option runtime_options[] = {
    {'t', "threads", "N", "Threads to use (default: every core allowed)", .count = &thread_count,
     .is_local = true},
    {0, "no-cache", NULL, "Neither read nor write the cache of packed weights", .flag = &no_cache,
     .is_local = true},
    {0},
};

const option device_options[] = {
    {0, "device", "DEVICE", "cpu (default), cuda[:N] or pjrt[:PLUGIN.so]; see `trivet devices`",
     .text = &device, .is_local = true},
    {0},
};

const char *cache_folder(void) {
    if (no_cache) {
        return NULL;
    }
    if (environment("TRIVET_CACHE")) {
        return environment("TRIVET_CACHE");
    }
    return user_cache_folder() ? format_text("%s/trivet", user_cache_folder()) : NULL;
}

trv_status open_runtime(trv_runtime **out_runtime) {
    trv_runtime_options options;
    trv_runtime_options_init(&options);
    options.thread_count = thread_count;
    options.cache_folder = cache_folder();
    if (thread_count == 0 && ranks()) {
        trv_runtime *lone = NULL;
        TRY(trv_runtime_create(NULL, &lone));
        options.thread_count = share_of_threads(trv_runtime_thread_count(lone));
        trv_runtime_release(lone);
    }
    return trv_runtime_create(&options, out_runtime);
}

trv_status open_session(trv_session **out_session) {
    trv_runtime *runtime = NULL;
    TRY(open_runtime(&runtime));

    trv_status status = trv_session_open(runtime, device, out_session);
    trv_runtime_release(runtime);
    return status ? status : trv_session_set_communicator(*out_session, ranks());
}

const char *device_name(void) {
    return device;
}
