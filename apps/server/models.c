#include "server/models.h"

#include <string.h>
#include <time.h>

#include <trivet/chat.h>

#include "device.h"
#include "hub/cache.h"
#include "hub/hub.h"
#include "language/sampling.h"
#include "report.h"
#include "server/memory.h"

// While a chunk of a prompt is computed, every running answer waits.
#define DEFAULT_CHUNK 128

static const char *const task_names[] = {"generate", "embed", "rerank"};

// A hub id stays, and a path gives its last part. A snapshot in the hub's cache gives its id.
static const char *default_id(const char *operand, const char *path) {
    if (strcmp(operand, path) != 0) {
        return operand;
    }

    char *id = format_text("%s", operand);
    size_t size = strlen(id);
    while (size > 1 && id[size - 1] == '/') {
        id[--size] = '\0';
    }
    bool is_gguf = size > strlen(".gguf") && strcmp(id + size - strlen(".gguf"), ".gguf") == 0;
    id[is_gguf ? size - strlen(".gguf") : size] = '\0';

    const char *cached = is_gguf ? NULL : strstr(id, "/models--");
    const char *hub_id = cached ? id_of_folder(cached + 1) : NULL;
    if (hub_id) {
        return hub_id;
    }
    return strrchr(id, '/') ? strrchr(id, '/') + 1 : id;
}

// A model without a taste of its own gets OpenAI's temperature, and the options come last.
static trv_status set_defaults(trv_context *context) {
    trv_sampling sampling;
    trv_context_get_sampling(context, &sampling);
    sampling.temperature = sampling.temperature > 0 ? sampling.temperature : 1;
    TRY(trv_context_set_sampling(context, &sampling));
    TRY(apply_sampling(context, false));

    trv_context_settings settings;
    trv_context_get_settings(context, &settings);
    settings.chunk_size = chunk_is_given() ? settings.chunk_size : DEFAULT_CHUNK;
    return trv_context_set_settings(context, &settings);
}

// A template with a syntax error is found now, not by the first request.
static trv_status check_template(const served_model *model) {
    trv_chat_options options;
    trv_chat_options_init(&options);
    options.chat_template = model->chat_template;

    trv_chat *chat = NULL;
    trv_status status = trv_chat_create(model->language.model, &options, &chat);
    trv_chat_release(chat);
    return status;
}

static trv_status open_model(trv_session *session, uint64_t kv_bytes, served_model *model) {
    if (model->task != TASK_GENERATE) {
        TRY(trv_encoder_load(session, model->path, NULL, &model->encoder));
        bool embeds = trv_encoder_get_info(model->encoder)->task == TRV_ENCODER_EMBEDS;
        model->task = embeds ? TASK_EMBED : TASK_RERANK;
        return TRV_OK;
    }

    TRY(open_language_model(session, model->path, kv_bytes, &model->language));
    if (!model->language.info->tokenizer) {
        return fail("%s has no tokenizer, so it cannot be served", model->operand);
    }
    if (model->chat_template) {
        TRY(check_template(model));
    } else {
        model->chat_template = model->language.info->chat_template;
    }
    return set_defaults(model->language.context);
}

// Finds and names it. Whether an encoder embeds or reranks shows only when it is loaded.
static trv_status add_model(trv_session *session, const char *alias, model_list *models) {
    served_model *model = &models->items[models->count++];
    TRY(find_model(model->operand, NEED_EVERYTHING, &model->path));
    bool is_encoder = trv_encoder_recognizes(trv_session_runtime(session), model->path);
    model->task = is_encoder ? TASK_EMBED : TASK_GENERATE;

    model->id = alias ? alias : default_id(model->operand, model->path);
    for (const served_model *other = models->items; other < model; other++) {
        if (strcmp(other->id, model->id) == 0) {
            usage_error("two models are named '%s'; give each an --alias", model->id);
        }
    }
    return TRV_OK;
}

// Clients decide how far the caches grow, so the other half is for the weights and all else.
static uint64_t share_of_memory(const model_list *models) {
    size_t count = 0;
    for (size_t i = 0; i < models->count; i++) {
        count += models->items[i].task == TASK_GENERATE;
    }
    return usable_memory() / 2 / (count > 0 ? count : 1);
}

trv_status open_models(text_list operands, text_list aliases, const char *chat_template,
                       uint64_t kv_bytes, model_list *out_models) {
    *out_models = (model_list){keep(allocate(operands.count, sizeof(served_model)))};
    trv_session *session = NULL;
    trv_status status = open_session(&session);

    for (size_t i = 0; i < operands.count && !status; i++) {
        out_models->items[i] = (served_model){
            .operand = operands.items[i], .created = time(NULL), .chat_template = chat_template};
        status = add_model(session, i < aliases.count ? aliases.items[i] : NULL, out_models);
    }

    kv_bytes = kv_bytes > 0 ? kv_bytes : share_of_memory(out_models);
    for (size_t i = 0; i < out_models->count && !status; i++) {
        status = open_model(session, kv_bytes, &out_models->items[i]);
    }
    trv_session_release(session);
    return status;
}

void close_models(model_list *models) {
    for (size_t i = 0; i < models->count; i++) {
        trv_encoder_release(models->items[i].encoder);
        close_language_model(&models->items[i].language);
    }
}

served_model *find_served_model(const model_list *models, text_view name, api_error *error) {
    served_model *found = NULL;
    for (served_model *model = models->items; model < models->items + models->count; model++) {
        if (view_is(name, model->id) || (!found && view_is(name, model->operand))) {
            found = model;
        }
    }
    if (!found) {
        refuse(error, STATUS_NOT_FOUND, "model_not_found", "model",
               "'%.*s' is not served here; /v1/models lists the models, such as '%s'", SHOW(name),
               models->items[0].id);
    }
    return found;
}

served_model *choose_model(const model_list *models, field name, model_task task) {
    text_view text = {0};
    if (read_string(name, &text)) {
        served_model *named = find_served_model(models, text, name.error);
        if (named && named->task != task) {
            reject(name, "unsupported_value", "'%s' is a model to %s with, and cannot %s",
                   named->id, task_names[named->task], task_names[task]);
        }
        return has_failed(name) ? NULL : named;
    }

    for (size_t i = 0; i < models->count && !has_failed(name); i++) {
        if (models->items[i].task == task) {
            return &models->items[i];
        }
    }
    reject(name, "unsupported_value", "no model that is served here can %s", task_names[task]);
    return NULL;
}

void append_model(buffer *to, const served_model *model) {
    append(to, "{\"id\":");
    append_quoted(to, view_of(model->id));
    append_format(to,
                  ",\"object\":\"model\",\"created\":%lld,\"owned_by\":\"trivet\",\"task\":\"%s\","
                  "\"context_length\":%zu}",
                  (long long)model->created, task_names[model->task],
                  model->encoder ? trv_encoder_get_info(model->encoder)->max_tokens
                                 : model->language.info->context_length);
}
