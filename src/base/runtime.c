#include "base/runtime.h"

#include <stdlib.h>

#include "base/arithmetic.h"
#include "base/limits.h"
#include "base/options.h"
#include "base/string.h"

void trv_runtime_options_init_sized(trv_runtime_options *options, size_t size) {
    trv_runtime_options defaults = {.size = sizeof defaults, .cache_limit = UINT64_C(16) << 30};
    trv_options_fill(options, size, &defaults);
}

static trv_status start(trv_runtime *runtime, const trv_runtime_options *options) {
    const char *isa = options->isa ? options->isa : getenv("TRIVET_ISA");
    TRV_TRY(trv_isa_choose(isa, &runtime->isa));
    runtime->read_pattern = trv_processor_read_pattern();

    runtime->cache_limit = options->cache_limit;
    if (options->cache_folder) {
        runtime->cache_folder =
            trv_string_copy(&runtime->allocator, trv_string_of(options->cache_folder));
        TRV_TRY(TRV_ALLOCATED(runtime->cache_folder));
    }

    TRV_REQUIRE(options->thread_count <= TRV_LIMIT_THREADS, TRV_OUT_OF_RANGE,
                "%zu threads were asked for, and the limit is %d", options->thread_count,
                TRV_LIMIT_THREADS);
    size_t threads = options->thread_count > 0 ? options->thread_count : trv_cpu_count();
    return trv_pool_create(&runtime->allocator, TRV_MIN(threads, TRV_LIMIT_THREADS),
                           &runtime->pool);
}

trv_status trv_runtime_create(const trv_runtime_options *options, trv_runtime **out_runtime) {
    TRV_REQUIRE_ARGUMENT(out_runtime);
    *out_runtime = NULL;

    trv_runtime_options chosen;
    trv_runtime_options_init(&chosen);
    TRV_TRY(trv_options_copy(&chosen, options));
    const trv_allocator *allocator = chosen.allocator ? chosen.allocator : &trv_system_allocator;
    TRV_REQUIRE_ARGUMENT(allocator->allocate);
    TRV_REQUIRE_ARGUMENT(allocator->free);

    trv_runtime *runtime = NULL;
    TRV_TRY(TRV_NEW(allocator, runtime, 1));
    runtime->allocator = *allocator;

    trv_status status = start(runtime, &chosen);
    if (status) {
        trv_runtime_release(runtime);
        return status;
    }

    *out_runtime = runtime;
    return TRV_OK;
}

trv_runtime *trv_runtime_retain(trv_runtime *runtime) {
    if (runtime) {
        trv_refcount_retain(&runtime->references);
    }
    return runtime;
}

void trv_runtime_release(trv_runtime *runtime) {
    if (!runtime || !trv_refcount_release(&runtime->references)) {
        return;
    }

    trv_allocator allocator = runtime->allocator;
    trv_pool_destroy(runtime->pool);
    trv_free(&allocator, runtime->cache_folder);
    trv_free(&allocator, runtime);
}

void trv_runtime_free_handle(trv_runtime *runtime, void *handle) {
    trv_free(&runtime->allocator, handle);
    trv_runtime_release(runtime);
}

size_t trv_runtime_thread_count(const trv_runtime *runtime) {
    return trv_pool_thread_count(runtime->pool);
}

const char *trv_runtime_isa(const trv_runtime *runtime) {
    return trv_isa_name(runtime->isa);
}

const char *trv_version(void) {
    return TRV_VERSION;
}
