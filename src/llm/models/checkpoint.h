// A checkpoint, open: a Hugging Face folder or a GGUF file, as one config and one set of tensors.
#ifndef TRV_LLM_MODELS_CHECKPOINT_H
#define TRV_LLM_MODELS_CHECKPOINT_H

#include "llm/models/family.h"

typedef struct trv_checkpoint {
    trv_arena *arena; // Which holds all of it.
    const char *path;
    const trv_gguf *gguf;     // NULL for a folder.
    const trv_json *settings; // config.json, or the metadata of the architecture.

    const trv_family *family;
    trv_model_config config;
    const trv_archive *tensors;
} trv_checkpoint;

// Errors name the file.
TRV_MUST_USE trv_status trv_checkpoint_open(trv_arena *arena, const char *path,
                                            const trv_checkpoint **out_checkpoint);

// Gives a checkpoint that has an arena and a path the tensors in that folder.
TRV_MUST_USE trv_status trv_checkpoint_open_safetensors(trv_checkpoint *checkpoint);

// The path of a file in the checkpoint's folder, or NULL if there is no such file.
TRV_MUST_USE trv_status trv_checkpoint_find_file(const trv_checkpoint *checkpoint, const char *name,
                                                 const char **out_path);

// A hash of the checkpoint's settings.
TRV_MUST_USE trv_status trv_checkpoint_hash_settings(const trv_checkpoint *checkpoint,
                                                     uint64_t seed, uint64_t *out_hash);

#endif
