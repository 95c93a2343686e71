// The models that a server was started with. A request can only choose among them, by name.
#ifndef TRIVET_APPS_SERVER_MODELS_H
#define TRIVET_APPS_SERVER_MODELS_H

#include <trivet/encoder.h>

#include "language/model.h"
#include "server/fields.h"
#include "server/metrics.h"
#include "server/settings.h"

typedef enum model_task {
    TASK_GENERATE,
    TASK_EMBED,
    TASK_RERANK,
} model_task;

// Only the metrics change once it is loaded.
typedef struct served_model {
    const char *id;
    const char *operand; // As it was typed, which names it too.
    const char *path;
    model_task task;
    int64_t created;
    model_metrics metrics;

    trv_encoder *encoder;

    // Its context stays empty, and holds the settings that each request starts from.
    language_model language;
    const char *chat_template; // May be NULL.
} served_model;

typedef struct model_list {
    served_model *items;
    size_t count;
} model_list;

// `aliases` name the first models. `chat_template`, unless it is NULL, replaces the models' own.
// With 0 for `kv_bytes`, the language models share half of the memory. Close the list after a
// failure too.
TRV_MUST_USE trv_status open_models(text_list operands, text_list aliases,
                                    const char *chat_template, uint64_t kv_bytes,
                                    model_list *out_models);
void close_models(model_list *models);

// NULL and a 404 if there is none of that name.
served_model *find_served_model(const model_list *models, text_view name, api_error *error);

// The model that a request names or, if it names none, the first for its task. NULL on an error.
served_model *choose_model(const model_list *models, field name, model_task task);

// The object that /v1/models lists.
void append_model(buffer *to, const served_model *model);

#endif
