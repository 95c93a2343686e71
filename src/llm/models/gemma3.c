// Gemma 3: norms before and after each branch, and five sliding layers to each full one.
#include <math.h>

#include "llm/models/family.h"

const trv_tensor_name trv_gemma_names[] = {
    {"post_attention_norm", "post_attention_layernorm"},
    {"ffn_norm", "pre_feedforward_layernorm"},
    {"post_ffw_norm", "post_feedforward_layernorm"},

    // Gemma 4.
    {"layer_output_scale", "layer_scalar"},
    {"per_layer_token_embd", "embed_tokens_per_layer"},
    {"per_layer_model_proj", "per_layer_model_projection"},
    {"per_layer_proj_norm", "per_layer_projection_norm"},
    {"inp_gate", "per_layer_input_gate"},
    {"proj", "per_layer_projection"},
    {"post_norm", "post_per_layer_input_norm"},

    // Its assistant.
    {"nextn.pre_projection", "/pre_projection"},
    {"nextn.post_projection", "/post_projection"},
    {"masked_embd_centroids", "/masked_embedding.centroids"},
    {"masked_embd_ordering", "/masked_embedding.token_ordering"},
    {NULL, NULL},
};

// The `text_config` of a multimodal checkpoint leaves out whatever equals these.
static void set_defaults(trv_model_config *config) {
    config->context_length = 131072;
    config->hidden_size = 2304;
    config->head_count = 8;
    config->layers[0].feed_forward_size = 9216;
    config->attention[TRV_LAYER_FULL] =
        (trv_attention_config){.head_size = 256, .kv_head_count = 4, .rope.theta = 1e6};
    config->has_tied_output = true;
}

void trv_describe_gemma(trv_settings settings, trv_settings outer, trv_model_config *config) {
    set_defaults(config);
    trv_config_read(settings, config);
    config->attention[TRV_LAYER_SLIDING].rope =
        trv_rope_read_local(settings, 10000, config->context_length);
    config->activation =
        trv_config_read_activation(settings, "hidden_activation", TRV_ACTIVATION_GELU_TANH);
    config->logit_cap =
        trv_setting_number(settings, "final_logit_softcapping", "final_logit_softcapping", 0);
    config->has_tied_output = trv_setting_flag(outer, "tie_word_embeddings", NULL, true);
    config->has_qkv_biases = trv_setting_flag(settings, "attention_bias", NULL, false);
    config->has_attention_output_bias = config->has_qkv_biases;

    config->has_scaled_embeddings = true;
    config->has_post_norms = true;
    config->has_query_key_norms = true;

    // Gemma 3 has a flag here. Gemma 4 has "all", or "vision", which leaves text as it is.
    const trv_json *both_ways = trv_setting(settings, "use_bidirectional_attention", NULL);
    if (trv_json_kind_of(both_ways) == TRV_JSON_BOOL
            ? both_ways->boolean
            : trv_string_is(trv_json_text(both_ways), "all")) {
        trv_setting_refuse(settings, "use_bidirectional_attention", NULL, TRV_UNSUPPORTED,
                           "a model that attends in both directions cannot generate text");
    }
}

void trv_describe_gemma3(trv_settings settings, trv_settings outer, trv_model_config *config) {
    config->vocabulary_size = settings.is_gguf ? config->vocabulary_size : 262208;
    config->layer_count = 26;
    trv_describe_gemma(settings, outer, config);
    int64_t period = trv_setting_size(settings, "sliding_window_pattern", NULL, 6);
    trv_config_read_windows(settings, 4096, 0, period, config);

    // GGUF has the 1 added already.
    config->norm_offset = settings.is_gguf ? 0 : 1;

    // GGUF does not hold the scalar. It is the head size in every published model but the 27B.
    int64_t implied = config->layer_count == 62 ? config->hidden_size / config->head_count
                                                : config->attention[TRV_LAYER_FULL].head_size;
    double scalar = trv_setting_scale(settings, "query_pre_attn_scalar", NULL,
                                      settings.is_gguf ? (double)implied : 256);
    for (int64_t i = 0; i < config->layer_count; i++) {
        config->layers[i].attention_scale = 1 / sqrt(scalar);
    }
}
