// From a MODEL argument to a path on this machine.
#ifndef TRIVET_APPS_HUB_HUB_H
#define TRIVET_APPS_HUB_HUB_H

#include "hub/cache.h"

// --offline.
extern const option hub_options[];

typedef enum model_need {
    NEED_TOKENIZER = 1,
    NEED_WEIGHTS = 2,
    NEED_EVERYTHING = NEED_TOKENIZER | NEED_WEIGHTS,
} model_need;

// `name` is a path, or a Hugging Face id. An id is looked up in the cache without using the
// network, and downloaded only if the cache lacks what is needed.
TRV_MUST_USE trv_status find_model(const char *name, model_need need, const char **out_path);

// Asks the hub for the newest commit even if the cache has one, unless the network is off.
TRV_MUST_USE trv_status pull_model(const char *name, const char **out_path);

// The model's folder or GGUF file if the cache has all of it, or NULL.
const char *find_cached_model(const repository *repo, model_need need);

#endif
