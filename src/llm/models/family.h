// A family: one architecture's reading of its settings, and its names for tensors.
//
// Tensors go by their GGUF names, without "blk.N." and ".weight" or ".bias".
#ifndef TRV_LLM_MODELS_FAMILY_H
#define TRV_LLM_MODELS_FAMILY_H

#include "llm/models/config.h"

typedef struct trv_tensor_name {
    const char *gguf;

    // Under the text model's prefix, such as "model.". A leading "/" is the top of the checkpoint.
    const char *hugging_face;
} trv_tensor_name;

// Fills a config that is zeroed but for what a GGUF file implies: the size of its vocabulary, and a
// tied output. `outer` is the whole config.json where `settings` is its `text_config`.
typedef void trv_describe_function(trv_settings settings, trv_settings outer,
                                   trv_model_config *config);

typedef struct trv_family {
    const char *model_type;   // In config.json.
    const char *architecture; // In GGUF, or NULL if its files go by another family's.

    trv_describe_function *describe;

    // Where its Hugging Face names differ from Llama's, up to an entry of NULLs. May be NULL.
    const trv_tensor_name *names;
} trv_family;

// The error for an unknown name lists the known ones.
TRV_MUST_USE trv_status trv_family_find(trv_string name, bool is_gguf,
                                        const trv_family **out_family);

// The Hugging Face spelling of a GGUF name, or NULL. That of "blk" is what a layer's number
// follows.
const char *trv_family_tensor_name(const trv_family *family, const char *gguf_name);

trv_describe_function trv_describe_llama;
trv_describe_function trv_describe_mistral;
trv_describe_function trv_describe_qwen2;
trv_describe_function trv_describe_qwen3;
trv_describe_function trv_describe_gpt2;
trv_describe_function trv_describe_gemma3;
trv_describe_function trv_describe_gemma4;
trv_describe_function trv_describe_gemma4_unified;
trv_describe_function trv_describe_gemma4_assistant;

// What Gemma 3 and Gemma 4 have in common, but for the windows.
trv_describe_function trv_describe_gemma;

extern const trv_tensor_name trv_llama_names[];
extern const trv_tensor_name trv_gpt2_names[];
extern const trv_tensor_name trv_gemma_names[];

#endif
