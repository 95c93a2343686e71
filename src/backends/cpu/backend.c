#include "backends/cpu/backend.h"

#include <pthread.h>

#include "backends/cpu/assembler.h"
#include "backends/cpu/call.h"
#include "backends/cpu/lowering.h"
#include "backends/cpu/weights.h"
#include "base/arithmetic.h"

// Each run borrows a workspace, so there are as many as there have been runs at once.
typedef struct cpu_backend {
    trv_backend base;
    pthread_mutex_t lock;
    trv_workspace *idle;
} cpu_backend;

static trv_status evaluate(const trv_function *function, trv_tensor **out_outputs) {
    trv_plan *plan = NULL;
    TRV_TRY(trv_plan_create(function, NULL, true, &plan));

    trv_workspace workspace = {0};
    trv_status status = trv_plan_call(plan, &workspace, NULL, out_outputs, NULL);
    trv_free(&function->runtime->allocator, workspace.memory);
    trv_plan_destroy(plan);
    return status;
}

const trv_evaluator trv_cpu_evaluator = {evaluate};

static bool takes(const void *context, const trv_node *node) {
    (void)context;
    return trv_has_map_kernel(node->op) || trv_find_lowering(node->op);
}

static trv_status run_passes_and_pack(const trv_module *module, const trv_pass *passes,
                                      size_t count, uint64_t cache_key, trv_module **out_module) {
    *out_module = NULL;
    trv_module *rewritten = NULL;
    TRV_TRY(trv_run_passes(module, passes, count, &rewritten));

    trv_status status = trv_pack_weights(rewritten, cache_key, out_module);
    trv_module_release(rewritten);
    return status;
}

// Weights are packed before folding can copy them, and then again for those that folding has made.
static trv_status prepare(trv_backend *backend, const trv_module *module,
                          const trv_compile_options *options, trv_module **out_module) {
    (void)backend;
    const trv_pass early[] = {
        {trv_keep_sparse}, {trv_decompose, &(trv_capabilities){takes}},
        {trv_simplify},    {trv_choose_layouts},
        {trv_slice_early},
    };
    const trv_pass late[] = {
        {options->fold_constants ? trv_fold_constants : NULL, &trv_cpu_evaluator},
        {trv_merge_common},
    };

    trv_module *packed = NULL;
    TRV_TRY(run_passes_and_pack(module, early, TRV_COUNT_OF(early), options->cache_key, &packed));
    trv_status status = run_passes_and_pack(packed, late, TRV_COUNT_OF(late), 0, out_module);
    trv_module_release(packed);
    return status;
}

static trv_status plan(trv_backend *backend, const trv_function *function, const trv_use *uses,
                       const trv_compile_options *options, trv_backend_plan **out_plan) {
    (void)backend;
    trv_plan *made = NULL;
    trv_status status = trv_plan_create(function, uses, options->fuse, &made);
    *out_plan = (trv_backend_plan *)made;
    return status;
}

static void destroy_plan(trv_backend_plan *made) {
    trv_plan_destroy((trv_plan *)made);
}

static void write_plan(const trv_backend_plan *made, trv_writer *writer) {
    trv_plan_write((const trv_plan *)made, writer);
}

static trv_status run(trv_backend *backend, const trv_backend_plan *made, trv_tensor *const *inputs,
                      trv_tensor **outputs, const trv_run_options *options) {
    cpu_backend *self = (cpu_backend *)backend;
    pthread_mutex_lock(&self->lock);
    trv_workspace *workspace = self->idle;
    self->idle = workspace ? workspace->next : NULL;
    pthread_mutex_unlock(&self->lock);
    if (!workspace) {
        TRV_TRY(TRV_NEW(&backend->runtime->allocator, workspace, 1));
    }

    trv_status status = trv_plan_call((const trv_plan *)made, workspace, inputs, outputs, options);

    pthread_mutex_lock(&self->lock);
    workspace->next = self->idle;
    self->idle = workspace;
    pthread_mutex_unlock(&self->lock);
    return status;
}

static void destroy(trv_backend *backend) {
    cpu_backend *self = (cpu_backend *)backend;
    const trv_allocator *allocator = &backend->runtime->allocator;
    while (self->idle) {
        trv_workspace *workspace = self->idle;
        self->idle = workspace->next;
        trv_free(allocator, workspace->memory);
        trv_free(allocator, workspace);
    }

    pthread_mutex_destroy(&self->lock);
    trv_runtime_free_handle(backend->runtime, self);
}

trv_status trv_cpu_backend_create(trv_runtime *runtime, trv_backend **out_backend) {
    static const trv_backend_methods methods = {destroy,      prepare,    plan,
                                                destroy_plan, write_plan, run};
    cpu_backend *self = NULL;
    TRV_TRY(TRV_NEW(&runtime->allocator, self, 1));

    *self = (cpu_backend){{&methods, trv_runtime_retain(runtime)}, PTHREAD_MUTEX_INITIALIZER};
    self->base.device = (trv_device_info){"cpu", "trivet", trv_runtime_isa(runtime), true};
    *out_backend = &self->base;
    return TRV_OK;
}
