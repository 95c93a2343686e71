// Qwen2 and Qwen2.5 add biases to Llama's queries, keys and values. Qwen3 normalizes each head's
// queries and keys instead.
#include "llm/models/family.h"

static void describe_block(trv_settings settings, trv_model_config *config) {
    config->context_length = 32768;
    config->attention[TRV_LAYER_FULL].rope.theta = 10000;
    trv_config_read(settings, config);
    config->activation = trv_config_read_activation(settings, "hidden_act", TRV_ACTIVATION_SILU);

    // Published configs give a window that they do not use.
    if (trv_setting_flag(settings, "use_sliding_window", NULL, false)) {
        int64_t first = trv_setting_count(settings, "max_window_layers", NULL, 28);
        trv_config_read_windows(settings, 4096, first, 0, config);
    }
}

void trv_describe_qwen2(trv_settings settings, trv_settings outer, trv_model_config *config) {
    (void)outer;
    describe_block(settings, config);
    config->has_qkv_biases = true;
}

void trv_describe_qwen3(trv_settings settings, trv_settings outer, trv_model_config *config) {
    (void)outer;
    config->attention[TRV_LAYER_FULL].head_size = settings.is_gguf ? 0 : 128;
    describe_block(settings, config);
    config->has_query_key_norms = true;
    config->has_qkv_biases = trv_setting_flag(settings, "attention_bias", NULL, false);
    config->has_attention_output_bias = config->has_qkv_biases;
}
