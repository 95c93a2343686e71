// From a path to a model: opens the checkpoint, builds its module and hands that to the executor.
#include <trivet/device.h>

#include "base/hash.h"
#include "ir/module.h"
#include "llm/model.h"
#include "llm/model_options.h"
#include "llm/models/agreement.h"
#include "llm/models/defaults.h"
#include "llm/models/functions.h"

// Part of the cache key. Raise it when the same checkpoint comes to give another graph.
#define GRAPH_VERSION 2

static trv_status build_module(const trv_checkpoint *checkpoint, trv_runtime *runtime, trv_job job,
                               const trv_model_options *options, trv_model_definition *definition) {
    TRV_TRY(trv_job_check(job, &checkpoint->config));
    TRV_TRY(trv_module_create(runtime, &definition->module));
    TRV_TRY(trv_module_give(definition->module, checkpoint->arena));

    trv_weights weights;
    trv_kv_layout layout = {options->kv_dtype, (int64_t)definition->page_size};
    TRV_TRY(trv_weights_init(checkpoint, runtime, options->weight_dtype, &weights));
    weights.job = job;
    TRV_TRY(trv_model_add_functions(&weights, layout, definition->module));
    definition->parameter_count = weights.parameter_count;
    definition->weight_bytes = weights.bytes;
    return trv_weights_check_all_used(&weights);
}

// Covers all that decides the weights. The KV cache's layout does not, so its variants share them.
static trv_status find_cache_key(const trv_checkpoint *checkpoint, trv_job job,
                                 const trv_model_options *options, uint64_t *out_key) {
    uint64_t facts[] = {GRAPH_VERSION, checkpoint->tensors->fingerprint, options->weight_dtype,
                        (uint64_t)job.rank, (uint64_t)job.rank_count};
    return trv_checkpoint_hash_settings(checkpoint, trv_hash(0, facts, sizeof facts), out_key);
}

typedef struct loader {
    trv_session *session;
    trv_job job;
    const trv_checkpoint *checkpoint;
    trv_model_options options;
    trv_model_definition definition;
} loader;

static trv_status open_checkpoint(loader *self, trv_arena *arena, const char *path,
                                  const trv_model_options *given) {
    const trv_device_info *device = trv_session_get_device_info(self->session);
    TRV_REQUIRE(device->is_host || self->job.rank_count == 1, TRV_UNSUPPORTED,
                "a model can be split among ranks only on the CPU, and the device is %s",
                device->name);

    TRV_TRY(trv_checkpoint_open(arena, path, &self->checkpoint));
    return trv_model_options_resolve(self->session, given, self->checkpoint->config.context_length,
                                     &self->options, &self->definition.page_size);
}

static trv_status create_model(loader *self, trv_model **out_model) {
    const trv_checkpoint *checkpoint = self->checkpoint;
    const trv_model_options *options = &self->options;
    trv_model_definition *definition = &self->definition;
    definition->context_length = options->context_length;
    definition->architecture = checkpoint->family->model_type;

    trv_runtime *runtime = trv_session_runtime(self->session);
    TRV_TRY(trv_annotate(build_module(checkpoint, runtime, self->job, options, definition), "%s",
                         checkpoint->path));
    TRV_TRY(trv_checkpoint_read_defaults(checkpoint, runtime, options->skip_tokenizer, definition));
    TRV_TRY(find_cache_key(checkpoint, self->job, options, &definition->cache_key));
    return trv_model_create(self->session, definition, options, out_model);
}

// Either every rank has its model, or all have the same error.
static trv_status load(trv_arena *arena, trv_session *session, const char *path,
                       const trv_model_options *given, trv_model **out_model) {
    trv_communicator *ranks = trv_session_communicator(session);
    loader self = {
        session,
        {(int64_t)trv_communicator_rank(ranks), (int64_t)trv_communicator_rank_count(ranks)}};
    trv_model_definition_init(&self.definition);

    trv_status status = open_checkpoint(&self, arena, path, given);
    TRV_TRY(trv_communicator_agree(ranks, "opening a model", status));
    if (self.job.rank_count > 1) {
        TRV_TRY(trv_ranks_compare_models(session, self.checkpoint, &self.options));
    }

    status = trv_communicator_agree(ranks, "loading a model", create_model(&self, out_model));
    if (status) {
        trv_model_release(*out_model);
        *out_model = NULL;
    }
    return status;
}

trv_status trv_model_load(trv_session *session, const char *path, const trv_model_options *options,
                          trv_model **out_model) {
    TRV_REQUIRE_ARGUMENT(out_model);
    *out_model = NULL;
    TRV_REQUIRE_ARGUMENT(session);
    TRV_REQUIRE_ARGUMENT(path);

    trv_arena arena;
    trv_arena_init(&arena, &trv_session_runtime(session)->allocator);
    trv_status status = load(&arena, session, path, options, out_model);
    trv_arena_clear(&arena);
    return status;
}
