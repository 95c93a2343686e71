#include "llm/models/family.h"

#include "base/arithmetic.h"
#include "base/number.h"

static const trv_family families[] = {
    {"llama", "llama", trv_describe_llama},
    {"mistral", NULL, trv_describe_mistral},
    {"ministral", NULL, trv_describe_mistral},
    {"qwen2", "qwen2", trv_describe_qwen2},
    {"qwen3", "qwen3", trv_describe_qwen3},
    {"gpt2", "gpt2", trv_describe_gpt2, trv_gpt2_names},
    {"gemma3", "gemma3", trv_describe_gemma3, trv_gemma_names},
    {"gemma4", "gemma4", trv_describe_gemma4, trv_gemma_names},
    {"gemma4_unified", NULL, trv_describe_gemma4_unified, trv_gemma_names},
    {"gemma4_assistant", "gemma4-assistant", trv_describe_gemma4_assistant, trv_gemma_names},
    {"gemma4_unified_assistant", NULL, trv_describe_gemma4_assistant, trv_gemma_names},
};

trv_status trv_family_find(trv_string name, bool is_gguf, const trv_family **out_family) {
    // The text part of a multimodal family, saved alone.
    trv_string stem = name;
    stem.size -= !is_gguf && trv_string_ends_with(name, "_text") ? strlen("_text") : 0;

    char known[256] = "";
    for (size_t i = 0; i < TRV_COUNT_OF(families); i++) {
        const char *spelling = is_gguf ? families[i].architecture : families[i].model_type;
        if (spelling && trv_string_is(stem, spelling)) {
            *out_family = &families[i];
            return TRV_OK;
        }
        if (spelling) {
            size_t used = strlen(known);
            trv_format(known + used, sizeof known - used, "%s%s", used ? ", " : "", spelling);
        }
    }
    return trv_fail(TRV_UNSUPPORTED,
                    "the architecture \"%.*s\" is not supported: expected one of %s",
                    TRV_SHOW(name), known);
}

static const char *find_name(const trv_tensor_name *names, const char *gguf_name) {
    for (; names && names->gguf; names++) {
        if (strcmp(names->gguf, gguf_name) == 0) {
            return names->hugging_face;
        }
    }
    return NULL;
}

const char *trv_family_tensor_name(const trv_family *family, const char *gguf_name) {
    const char *name = find_name(family->names, gguf_name);
    return name ? name : find_name(trv_llama_names, gguf_name);
}
