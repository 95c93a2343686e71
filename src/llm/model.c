// Making a language model from a module, and what can be asked of one without a context.
#include "llm/model.h"

#include "base/options.h"
#include "ir/module.h"
#include "llm/half_precision.h"
#include "llm/model_options.h"
#include "llm/sampler.h"
#include "llm/sampler_graph.h"
#include "llm/workspace.h"

#define EMBED_CHUNK 512

void trv_model_definition_init_sized(trv_model_definition *definition, size_t size) {
    trv_model_definition defaults = {.size = sizeof defaults};
    trv_options_fill(definition, size, &defaults);
}

static trv_status copy_text(trv_model *model, const char *text, const char **out_copy) {
    return text ? TRV_ALLOCATED(*out_copy =
                                    trv_string_copy(&model->arena.allocator, trv_string_of(text)))
                : TRV_OK;
}

static trv_status copy_description(trv_model *model, const trv_model_definition *definition) {
    trv_model_info *info = &model->info;
    info->parameter_count = definition->parameter_count;
    info->weight_bytes = definition->weight_bytes;
    info->tokenizer = trv_tokenizer_retain(definition->tokenizer);
    info->architecture = "custom";
    TRV_TRY(copy_text(model, definition->architecture, &info->architecture));
    TRV_TRY(copy_text(model, definition->chat_template, &info->chat_template));

    TRV_REQUIRE_ARGUMENT(definition->stop_tokens || definition->stop_token_count == 0);
    info->stop_token_count = definition->stop_token_count;
    TRV_TRY(TRV_NEW_COPY(&model->arena.allocator, info->stop_tokens, definition->stop_tokens,
                         info->stop_token_count));

    TRV_REQUIRE_ARGUMENT(definition->suppressed_tokens || definition->suppressed_token_count == 0);
    info->suppressed_token_count = definition->suppressed_token_count;
    TRV_TRY(TRV_NEW_COPY(&model->arena.allocator, info->suppressed_tokens,
                         definition->suppressed_tokens, info->suppressed_token_count));

    return trv_annotate(trv_sampling_resolve(definition->sampling, &model->sampling),
                        "the model's sampling defaults");
}

static trv_status open_pool(trv_model *model, uint64_t byte_limit) {
    size_t pages = model->interface.extents.of[TRV_EXTENT_PAGES];
    trv_kv_pool_options options = {
        .states = model->interface.states.items,
        .state_count = model->interface.states.count,
        .fixed_page_count = model->binds_one_page ? 0 : trv_size_or(pages, 0),
        .byte_limit = byte_limit,
        .device = model->device,
    };
    TRV_TRY(trv_kv_pool_create(&model->runtime->allocator, &options, &model->pool));

    model->info.page_bytes = trv_kv_pool_page_bytes(model->pool);
    return TRV_OK;
}

static trv_status compile(trv_model *model, trv_session *session,
                          const trv_model_definition *definition,
                          const trv_model_options *options) {
    trv_module *halved = NULL;
    if (model->device && options->activation_dtype == TRV_F16) {
        TRV_TRY(trv_module_transform(definition->module, trv_use_half_precision, NULL, &halved));
    }

    trv_compile_options compile_options;
    trv_compile_options_init(&compile_options);
    compile_options.cache_key = halved ? 0 : definition->cache_key;
    trv_status status = trv_session_compile(session, halved ? halved : definition->module,
                                            &compile_options, &model->info.executable);
    trv_module_release(halved);
    return status;
}

static trv_status set_up_device(trv_model *model, const trv_model_options *options) {
    TRV_REQUIRE(!model->communicator, TRV_UNSUPPORTED,
                "a language model on several ranks runs only on the CPU");
    TRV_REQUIRE(model->binds_one_page, TRV_UNSUPPORTED,
                "on a device, the state must be one page that holds the whole context");
    model->prefills_asynchronously = options->asynchronous_prefill;
    model->device_steps = options->device_steps;

    const trv_entry_point *decode = &model->decode;
    if (model->device_steps == 1 || decode->token_count != 1 || decode->row_count != 1) {
        return TRV_OK;
    }
    trv_type logits = TRV_TYPE(decode->signature->has_half_logits ? TRV_F16 : TRV_F32, 1,
                               (int64_t)model->info.vocabulary_size);
    return trv_sampler_graph_compile(model->device, logits, &model->device_sampler);
}

static trv_status build(trv_model *model, trv_session *session,
                        const trv_model_definition *definition, trv_model_options *options) {
    TRV_REQUIRE_ARGUMENT(definition->module);
    TRV_REQUIRE(definition->page_size > 0, TRV_INVALID_ARGUMENT, "the model's page size is 0");
    TRV_TRY(
        trv_settle_context_length(definition->context_length, SIZE_MAX, &options->context_length));
    model->info.context_length = options->context_length;
    model->info.page_size = definition->page_size;
    TRV_TRY(copy_description(model, definition));

    trv_communicator *ranks = trv_session_communicator(session);
    model->communicator = trv_communicator_rank_count(ranks) > 1 ? ranks : NULL;
    model->device = trv_session_get_device_info(session)->is_host ? NULL : session;
    TRV_TRY(compile(model, session, definition, options));
    TRV_TRY(trv_interface_read(trv_executable_module(model->info.executable), &model->arena,
                               &model->interface));
    TRV_TRY(trv_model_find_entry_points(model, options));
    if (trv_model_is_head(model)) {
        return TRV_OK;
    }

    TRV_TRY(model->device ? set_up_device(model, options) : TRV_OK);
    return open_pool(model, options->kv_limit);
}

trv_status trv_model_create(trv_session *session, const trv_model_definition *definition,
                            const trv_model_options *options, trv_model **out_model) {
    TRV_REQUIRE_ARGUMENT(out_model);
    *out_model = NULL;
    TRV_REQUIRE_ARGUMENT(session);
    TRV_REQUIRE_ARGUMENT(definition);

    trv_model_options own_options;
    trv_model_definition own_definition;
    trv_model_definition_init(&own_definition);
    TRV_TRY(trv_options_copy(&own_definition, definition));
    TRV_TRY(trv_model_options_copy(session, options, &own_options));

    trv_runtime *runtime = trv_session_runtime(session);
    trv_model *model = NULL;
    TRV_TRY(TRV_NEW(&runtime->allocator, model, 1));
    model->runtime = trv_runtime_retain(runtime);
    model->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    trv_arena_init(&model->arena, &runtime->allocator);

    trv_status status = build(model, session, &own_definition, &own_options);
    if (status) {
        trv_model_release(model);
        return status;
    }
    *out_model = model;
    return TRV_OK;
}

trv_model *trv_model_retain(trv_model *model) {
    if (model) {
        trv_refcount_retain(&model->references);
    }
    return model;
}

void trv_model_release(trv_model *model) {
    if (!model || !trv_refcount_release(&model->references)) {
        return;
    }

    trv_workspaces_destroy(model->idle_workspaces);
    trv_kv_pool_destroy(model->pool);
    trv_executable_release(model->device_sampler);
    trv_executable_release(model->info.executable);
    trv_tokenizer_release(model->info.tokenizer);
    trv_arena_clear(&model->arena);
    pthread_mutex_destroy(&model->lock);
    trv_runtime_free_handle(model->runtime, model);
}

const trv_model_info *trv_model_get_info(const trv_model *model) {
    return model ? &model->info : NULL;
}

void trv_model_get_sampling_sized(const trv_model *model, trv_sampling *out_sampling, size_t size) {
    trv_options_fill(out_sampling, size, model ? &model->sampling : NULL);
}

uint64_t trv_model_kv_bytes(const trv_model *model) {
    bool has_pool = model && model->pool;
    return has_pool ? trv_kv_pool_pages_in_use(model->pool) * model->info.page_bytes : 0;
}

trv_status trv_model_check_tokens(const trv_model *model, const int32_t *tokens, size_t count) {
    TRV_REQUIRE(tokens || count == 0, TRV_INVALID_ARGUMENT, "the tokens are NULL");
    for (size_t i = 0; i < count; i++) {
        TRV_REQUIRE(tokens[i] >= 0 && (size_t)tokens[i] < model->info.vocabulary_size,
                    TRV_OUT_OF_RANGE, "token %zu has the id %d, outside the vocabulary of %zu", i,
                    tokens[i], model->info.vocabulary_size);
    }
    return TRV_OK;
}

static void copy_rows(const trv_workspace *workspace, trv_role role, float *rows, size_t offset) {
    memcpy(rows + offset, workspace->tensors[role]->data, workspace->tensors[role]->size);
}

static trv_status check_room(size_t count, size_t row_size, size_t capacity) {
    TRV_REQUIRE(row_size == 0 || count <= capacity / row_size, TRV_INVALID_ARGUMENT,
                "%zu rows of %zu floats do not fit a capacity of %zu", count, row_size, capacity);
    return TRV_OK;
}

trv_status trv_model_embed_tokens(trv_model *model, const int32_t *tokens, size_t count,
                                  float *out_embeddings, size_t capacity, float *out_per_layer,
                                  size_t per_layer_capacity) {
    TRV_REQUIRE_ARGUMENT(model);
    TRV_REQUIRE_ARGUMENT(out_embeddings || count == 0);
    TRV_REQUIRE(model->info.embedding_size > 0, TRV_UNSUPPORTED,
                "the model has no function \"embed\"");
    TRV_TRY(trv_model_check_tokens(model, tokens, count));
    TRV_TRY(check_room(count, model->info.embedding_size, capacity));
    if (out_per_layer) {
        TRV_TRY(check_room(count, model->info.per_layer_embedding_size, per_layer_capacity));
    }

    trv_workspace *workspace = NULL;
    trv_status status = trv_workspace_borrow(model, &workspace);
    for (size_t start = 0; start < count && !status; start += EMBED_CHUNK) {
        status =
            trv_workspace_embed(workspace, tokens + start, TRV_MIN(EMBED_CHUNK, count - start));
        if (!status) {
            copy_rows(workspace, TRV_ROLE_EMBEDDINGS, out_embeddings,
                      start * model->info.embedding_size);
        }
        if (!status && out_per_layer && model->info.per_layer_embedding_size > 0) {
            copy_rows(workspace, TRV_ROLE_PER_LAYER, out_per_layer,
                      start * model->info.per_layer_embedding_size);
        }
    }
    trv_workspace_return(workspace);
    return status;
}
