// Brings a model's newest commit from the hub into the cache.
#ifndef TRIVET_APPS_HUB_REMOTE_H
#define TRIVET_APPS_HUB_REMOTE_H

#include "hub/cache.h"
#include "hub/hub.h"

// Downloads only the files that are needed and not yet there. Gives the folder or the GGUF file.
TRV_MUST_USE trv_status fetch_model(const repository *repo, model_need need, const char **out_path);

#endif
