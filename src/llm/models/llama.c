// Llama 1 to 3, SmolLM2 and Mistral: the decoder block with none of its options.
#include "llm/models/family.h"

const trv_tensor_name trv_llama_names[] = {
    {"token_embd", "embed_tokens"},
    {"output_norm", "norm"},
    {"output", "/lm_head"},
    {"blk", "layers"},
    {"attn_norm", "input_layernorm"},
    {"attn_q", "self_attn.q_proj"},
    {"attn_k", "self_attn.k_proj"},
    {"attn_v", "self_attn.v_proj"},
    {"attn_q_norm", "self_attn.q_norm"},
    {"attn_k_norm", "self_attn.k_norm"},
    {"attn_output", "self_attn.o_proj"},
    {"ffn_norm", "post_attention_layernorm"},
    {"ffn_gate", "mlp.gate_proj"},
    {"ffn_up", "mlp.up_proj"},
    {"ffn_down", "mlp.down_proj"},
    {NULL, NULL},
};

static void describe_block(trv_settings settings, int64_t context_length,
                           trv_model_config *config) {
    config->context_length = context_length;
    config->attention[TRV_LAYER_FULL].rope.theta = 10000;
    trv_config_read(settings, config);
    config->activation = trv_config_read_activation(settings, "hidden_act", TRV_ACTIVATION_SILU);
}

void trv_describe_llama(trv_settings settings, trv_settings outer, trv_model_config *config) {
    (void)outer;
    describe_block(settings, 2048, config);
    config->has_qkv_biases = trv_setting_flag(settings, "attention_bias", NULL, false);
    config->has_attention_output_bias = config->has_qkv_biases;
    config->has_feed_forward_biases = trv_setting_flag(settings, "mlp_bias", NULL, false);

    // GGUF files of this family, Mistral's among them, have their query and key rows reordered.
    if (settings.is_gguf) {
        config->has_interleaved_rope = true;
        trv_config_read_windows(settings, 0, 0, 0, config);
    }
}

void trv_describe_mistral(trv_settings settings, trv_settings outer, trv_model_config *config) {
    (void)outer;
    describe_block(settings, 131072, config);
    trv_config_read_windows(settings, 4096, 0, 0, config);
}
