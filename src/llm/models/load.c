// From a path to a model: opens the checkpoint, builds its module and hands that to the executor.
#include <trivet/session.h>

#include "base/hash.h"
#include "ir/module.h"
#include "llm/model.h"
#include "llm/models/defaults.h"
#include "llm/models/functions.h"

// Part of the cache key. Raise it when the same checkpoint comes to give another graph.
#define GRAPH_VERSION 1

static trv_status build_module(const trv_checkpoint *checkpoint, trv_runtime *runtime,
                               const trv_model_options *options, trv_model_definition *definition) {
    TRV_TRY(trv_module_create(runtime, &definition->module));
    TRV_TRY(trv_module_give(definition->module, checkpoint->arena));

    trv_weights weights;
    trv_kv_layout layout = {options->kv_dtype, (int64_t)definition->page_size};
    TRV_TRY(trv_weights_init(checkpoint, runtime, options->weight_dtype, &weights));
    TRV_TRY(trv_model_add_functions(&weights, layout, definition->module));
    definition->parameter_count = weights.parameter_count;
    definition->weight_bytes = weights.bytes;
    return trv_weights_check_all_used(&weights);
}

// Covers all that decides the weights. The KV cache's layout does not, so its variants share them.
static trv_status find_cache_key(const trv_checkpoint *checkpoint, const trv_model_options *options,
                                 uint64_t *out_key) {
    trv_writer settings = {&checkpoint->arena->allocator};
    trv_json_write(&settings, checkpoint->settings);
    TRV_TRY(trv_writer_status(&settings));

    uint64_t facts[] = {GRAPH_VERSION, checkpoint->tensors->fingerprint, options->weight_dtype};
    *out_key =
        trv_hash(trv_hash(0, facts, sizeof facts), settings.bytes.items, settings.bytes.count);
    return TRV_OK;
}

static trv_status load(trv_arena *arena, trv_session *session, const char *path,
                       const trv_model_options *given, trv_model **out_model) {
    const trv_checkpoint *checkpoint = NULL;
    TRV_TRY(trv_checkpoint_open(arena, path, &checkpoint));

    trv_model_options options;
    trv_model_definition definition;
    trv_model_definition_init(&definition);
    TRV_TRY(trv_model_options_resolve(session, given, checkpoint->config.context_length, &options,
                                      &definition.page_size));
    definition.context_length = options.context_length;
    definition.architecture = checkpoint->family->model_type;

    trv_runtime *runtime = trv_session_runtime(session);
    TRV_TRY(trv_annotate(build_module(checkpoint, runtime, &options, &definition), "%s", path));
    TRV_TRY(trv_checkpoint_read_defaults(checkpoint, runtime, options.skip_tokenizer, &definition));
    TRV_TRY(find_cache_key(checkpoint, &options, &definition.cache_key));
    return trv_model_create(session, &definition, &options, out_model);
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
