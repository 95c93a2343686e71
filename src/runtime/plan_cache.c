#include "runtime/plan_cache.h"

#include "backends/cpu/backend.h"
#include "ir/shape.h"

// Donating a tensor that cannot be written is no error: it is just not reused.
static trv_use use_of(trv_tensor *const *inputs, const trv_use *uses, size_t index) {
    return uses && !inputs[index]->is_read_only ? uses[index] : TRV_READ_ONLY;
}

static bool serves(const trv_cached_plan *cached, const trv_function *function,
                   trv_tensor *const *inputs, const trv_use *uses) {
    for (size_t i = 0; cached->source == function && i < function->input_count; i++) {
        if (!trv_type_equal(&cached->function->input_ports[i].type, &inputs[i]->type) ||
            cached->uses[i] != use_of(inputs, uses, i)) {
            return false;
        }
    }
    return cached->source == function;
}

// Puts `plan` first by moving back those before `place`, and gives what was at `place`.
static trv_cached_plan *put_first(trv_plan_cache *cache, trv_cached_plan *plan, size_t place) {
    trv_cached_plan *displaced = cache->plans[place];
    memmove(cache->plans + 1, cache->plans, place * sizeof plan);
    cache->plans[0] = plan;
    trv_refcount_retain(&plan->references);
    return displaced;
}

static trv_status specialize(const trv_plan_cache *cache, trv_tensor *const *inputs,
                             const trv_use *uses, trv_cached_plan *cached) {
    const trv_allocator *allocator = &cache->backend->runtime->allocator;
    trv_type *types = NULL;
    TRV_TRY(TRV_NEW(allocator, types, cached->source->input_count));
    for (size_t i = 0; i < cached->source->input_count; i++) {
        types[i] = inputs[i]->type;
        cached->uses[i] = use_of(inputs, uses, i);
    }

    trv_status status =
        trv_specialize(cached->source, types, &trv_cpu_evaluator, &cached->function);
    trv_free(allocator, types);
    return status;
}

// Specializing happens outside the lock. Two threads may both add a plan, and the spare ages out.
static trv_status add_plan(trv_plan_cache *cache, const trv_function *function,
                           trv_tensor *const *inputs, const trv_use *uses,
                           trv_cached_plan **out_plan) {
    trv_cached_plan *cached =
        trv_allocate(&cache->backend->runtime->allocator, 1,
                     sizeof *cached + function->input_count * sizeof(trv_use));
    TRV_TRY(TRV_ALLOCATED(cached));
    cached->cache = cache;
    cached->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    cached->source = function;

    trv_status status = specialize(cache, inputs, uses, cached);
    if (status) {
        trv_cached_plan_release(cached);
        return status;
    }

    pthread_mutex_lock(&cache->lock);
    trv_cached_plan *oldest = put_first(cache, cached, TRV_CACHED_PLANS - 1);
    pthread_mutex_unlock(&cache->lock);
    trv_cached_plan_release(oldest);
    *out_plan = cached;
    return TRV_OK;
}

trv_status trv_plan_cache_get(trv_plan_cache *cache, const trv_function *function,
                              trv_tensor *const *inputs, const trv_use *uses,
                              trv_cached_plan **out_plan) {
    *out_plan = NULL;
    pthread_mutex_lock(&cache->lock);
    for (size_t i = 0; i < TRV_CACHED_PLANS && cache->plans[i] && !*out_plan; i++) {
        if (serves(cache->plans[i], function, inputs, uses)) {
            *out_plan = put_first(cache, cache->plans[i], i);
        }
    }
    pthread_mutex_unlock(&cache->lock);
    return *out_plan ? TRV_OK : add_plan(cache, function, inputs, uses, out_plan);
}

trv_status trv_cached_plan_make(trv_cached_plan *cached, const trv_backend_plan **out_plan) {
    *out_plan = atomic_load_explicit(&cached->plan, memory_order_acquire);
    if (*out_plan) {
        return TRV_OK;
    }

    trv_backend *backend = cached->cache->backend;
    pthread_mutex_lock(&cached->lock);
    trv_backend_plan *plan = cached->plan;
    trv_status status = plan ? TRV_OK
                             : backend->methods->plan(backend, cached->function, cached->uses,
                                                      &cached->cache->options, &plan);
    cached->plan = plan;
    pthread_mutex_unlock(&cached->lock);
    *out_plan = plan;
    return status;
}

trv_status trv_cached_plan_run(trv_cached_plan *cached, trv_tensor *const *inputs,
                               trv_tensor **outputs, const trv_run_options *options) {
    for (size_t i = 0; i < cached->function->output_count; i++) {
        const trv_type *type = &cached->function->output_ports[i].type;
        TRV_EXPECT(!outputs[i] || trv_type_equal(&outputs[i]->type, type),
                   "output %zu is %s, but the tensor bound to it is %s", i, TRV_SHOW_TYPE(type),
                   TRV_SHOW_TYPE(&outputs[i]->type));
        TRV_EXPECT(!outputs[i] || type->storage != TRV_SPARSE,
                   "output %zu is sparse, so no tensor can be bound to it", i);
    }

    trv_backend *backend = cached->cache->backend;
    const trv_backend_plan *plan = NULL;
    TRV_TRY(trv_cached_plan_make(cached, &plan));
    return backend->methods->run(backend, plan, inputs, outputs, options);
}

void trv_cached_plan_release(trv_cached_plan *plan) {
    if (!plan || !trv_refcount_release(&plan->references)) {
        return;
    }

    trv_backend *backend = plan->cache->backend;
    if (plan->plan) {
        backend->methods->destroy_plan(plan->plan);
    }
    trv_function_release(plan->function);
    pthread_mutex_destroy(&plan->lock);
    trv_free(&backend->runtime->allocator, plan);
}

void trv_plan_cache_destroy(trv_plan_cache *cache) {
    for (size_t i = 0; i < TRV_CACHED_PLANS; i++) {
        trv_cached_plan_release(cache->plans[i]);
    }
    pthread_mutex_destroy(&cache->lock);
}
