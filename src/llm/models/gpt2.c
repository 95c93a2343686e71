// GPT-2: learned positions, layer norms, biases everywhere and a feed-forward with no gate.
#include <math.h>

#include "llm/models/family.h"

const trv_tensor_name trv_gpt2_names[] = {
    {"token_embd", "wte"},
    {"position_embd", "wpe"},
    {"output_norm", "ln_f"},
    {"blk", "h"},
    {"attn_norm", "ln_1"},
    {"attn_qkv", "attn.c_attn"},
    {"attn_output", "attn.c_proj"},
    {"ffn_norm", "ln_2"},
    {"ffn_up", "mlp.c_fc"},
    {"ffn_down", "mlp.c_proj"},
    {NULL, NULL},
};

static void read_sizes(trv_settings settings, trv_model_config *config) {
    config->vocabulary_size = trv_setting_size(settings, "vocab_size", NULL,
                                               settings.is_gguf ? config->vocabulary_size : 50257);
    config->context_length = trv_setting_size(settings, "n_positions", "context_length", 1024);
    config->hidden_size = trv_setting_size(settings, "n_embd", "embedding_length", 768);
    config->head_count = trv_setting_size(settings, "n_head", "attention.head_count", 12);
    config->layer_count = trv_config_read_layer_count(settings, "n_layer", 12);

    config->attention[TRV_LAYER_FULL].head_size = config->hidden_size / config->head_count;
    config->attention[TRV_LAYER_FULL].kv_head_count = config->head_count;
    if (config->hidden_size % config->head_count != 0) {
        trv_setting_refuse(settings, "n_head", "attention.head_count", TRV_INVALID_DATA,
                           "%lld heads do not divide a width of %lld",
                           (long long)config->head_count, (long long)config->hidden_size);
    }
}

static void read_layers(trv_settings settings, trv_model_config *config) {
    int64_t size =
        trv_setting_size(settings, "n_inner", "feed_forward_length", 4 * config->hidden_size);
    double scale = trv_setting_flag(settings, "scale_attn_weights", NULL, true)
                       ? 1 / sqrt((double)config->attention[TRV_LAYER_FULL].head_size)
                       : 1;
    bool fades = trv_setting_flag(settings, "scale_attn_by_inverse_layer_idx", NULL, false);

    for (int64_t i = 0; i < config->layer_count; i++) {
        config->layers[i].feed_forward_size = size;
        config->layers[i].attention_scale = fades ? scale / (double)(i + 1) : scale;
    }
}

void trv_describe_gpt2(trv_settings settings, trv_settings outer, trv_model_config *config) {
    (void)outer;
    read_sizes(settings, config);
    read_layers(settings, config);
    config->norm_epsilon =
        trv_setting_number(settings, "layer_norm_epsilon", "attention.layer_norm_epsilon", 1e-5);
    config->activation =
        trv_config_read_activation(settings, "activation_function", TRV_ACTIVATION_GELU_TANH);
    config->has_tied_output = trv_setting_flag(settings, "tie_word_embeddings", NULL, true);
    if (trv_setting_flag(settings, "add_cross_attention", NULL, false)) {
        trv_setting_refuse(settings, "add_cross_attention", NULL, TRV_UNSUPPORTED,
                           "attention to an encoder is not supported");
    }

    config->has_learned_positions = true;
    config->has_layer_norms = true;
    config->has_qkv_biases = true;
    config->has_attention_output_bias = true;
    config->has_feed_forward_biases = true;
    config->has_plain_feed_forward = true;
    config->has_fused_qkv = true;
    config->has_transposed_layers = !settings.is_gguf;
}
