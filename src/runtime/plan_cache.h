// An executable's plans, one for each function, set of input types and set of donated inputs.
//
// It keeps those most recently used, and may be used from several threads.
#ifndef TRV_RUNTIME_PLAN_CACHE_H
#define TRV_RUNTIME_PLAN_CACHE_H

#include <pthread.h>

#include "backends/backend.h"

#define TRV_CACHED_PLANS 32

typedef struct trv_cached_plan {
    trv_refcount references;
    struct trv_plan_cache *cache;
    const trv_function *source;
    trv_function *function; // The source without its symbols.

    // Made when first needed, so that starting an asynchronous run does not wait for a compiler.
    pthread_mutex_t lock;
    trv_backend_plan *_Atomic plan;

    trv_use uses[];
} trv_cached_plan;

typedef struct trv_plan_cache {
    trv_backend *backend;
    trv_compile_options options;
    pthread_mutex_t lock;
    trv_cached_plan *plans[TRV_CACHED_PLANS]; // The latest first.
} trv_plan_cache;

// Of the inputs, only the types and whether they are read-only count. They fit the function. `uses`
// may be NULL. The caller releases the plan.
TRV_MUST_USE trv_status trv_plan_cache_get(trv_plan_cache *cache, const trv_function *function,
                                           trv_tensor *const *inputs, const trv_use *uses,
                                           trv_cached_plan **out_plan);
void trv_cached_plan_release(trv_cached_plan *plan);

// Borrows the back end's plan.
TRV_MUST_USE trv_status trv_cached_plan_make(trv_cached_plan *cached,
                                             const trv_backend_plan **out_plan);

// Checks the bound outputs against the plan's types, and runs it on inputs that are ready.
TRV_MUST_USE trv_status trv_cached_plan_run(trv_cached_plan *cached, trv_tensor *const *inputs,
                                            trv_tensor **outputs, const trv_run_options *options);

void trv_plan_cache_destroy(trv_plan_cache *cache);

#endif
