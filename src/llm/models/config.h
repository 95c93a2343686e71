// What a model computes, whichever file it came from: the choices in the one decoder block.
#ifndef TRV_LLM_MODELS_CONFIG_H
#define TRV_LLM_MODELS_CONFIG_H

#include "base/limits.h"
#include "llm/models/rope.h"

typedef enum trv_layer_kind {
    TRV_LAYER_FULL,
    TRV_LAYER_SLIDING,
    TRV_LAYER_KIND_COUNT,
} trv_layer_kind;

// What the layers of one kind have in common.
typedef struct trv_attention_config {
    int64_t head_size;
    int64_t kv_head_count;
    int64_t window; // The positions that a query sees, its own included. 0 means all.
    trv_rope_config rope;
    bool has_keys_as_values; // One projection gives both.
} trv_attention_config;

typedef struct trv_layer_config {
    trv_layer_kind kind;
    int64_t feed_forward_size;
    double attention_scale;
} trv_layer_config;

typedef enum trv_activation {
    TRV_ACTIVATION_SILU,
    TRV_ACTIVATION_GELU,
    TRV_ACTIVATION_GELU_TANH,
    TRV_ACTIVATION_RELU,
    TRV_ACTIVATION_TANH,
    TRV_ACTIVATION_SIGMOID,
    TRV_ACTIVATION_IDENTITY,
} trv_activation;

// Zero in every field but the sizes describes Llama.
typedef struct trv_model_config {
    int64_t vocabulary_size;
    int64_t context_length;
    int64_t hidden_size;
    int64_t head_count;
    int64_t layer_count;
    trv_attention_config attention[TRV_LAYER_KIND_COUNT];
    trv_layer_config layers[TRV_LIMIT_LAYERS];

    bool has_scaled_embeddings; // By the square root of their size.
    bool has_learned_positions; // In place of RoPE.
    bool has_tied_output;       // The embedding table serves if there is no output matrix.
    double logit_cap;           // logits = cap * tanh(logits / cap), unless it is 0.

    double norm_epsilon;
    double norm_offset;   // Added to the stored weights of every norm.
    bool has_layer_norms; // Which subtract the mean and add a bias, in place of RMS norms.
    bool has_post_norms;  // On each branch, before it joins the residual stream.
    bool has_query_key_norms;
    bool has_value_norm;
    bool has_layer_scales;

    // A GGUF file does not say where it has biases, and the ones that it holds are used.
    bool has_qkv_biases;
    bool has_attention_output_bias;
    bool has_feed_forward_biases;

    trv_activation activation;
    bool has_plain_feed_forward; // With no gate.

    // How the weights are stored.
    bool has_fused_qkv;
    bool has_transposed_layers; // As [inputs, outputs].
    bool has_interleaved_rope;  // A head's channel 2i pairs with 2i + 1, not with i + size / 2.

    // The last `shared_layer_count` layers have no keys and values of their own, and read those of
    // the last layer of their kind that has.
    int64_t shared_layer_count;

    // Each layer takes a further embedding of the token, of this size.
    int64_t per_layer_size;
    int64_t per_layer_vocabulary_size;

    // A drafter head may read the model's last hidden state, and the layers that can be shared.
    bool serves_head;

    // For a drafter head: its main model's hidden size, and the clusters of its vocabulary.
    int64_t backbone_size;
    int64_t cluster_count;
    int64_t chosen_cluster_count;
} trv_model_config;

// Reads the settings that Llama's descendants spell alike. What `config` holds are the defaults,
// with those of a layer and of its attention in layers[0] and attention[TRV_LAYER_FULL]. Every
// layer is then a full one, and the sliding kind is a copy of the full kind.
void trv_config_read(trv_settings settings, trv_model_config *config);

int64_t trv_config_read_layer_count(trv_settings settings, const char *json_key, int64_t fallback);
trv_activation trv_config_read_activation(trv_settings settings, const char *json_key,
                                          trv_activation fallback);

// Reads the window, where an absent one is `window` and a null one is none, and which layers slide.
// If the settings do not list them, layers from `first` on slide but for every `period`th, if that
// is not 0.
void trv_config_read_windows(trv_settings settings, int64_t window, int64_t first, int64_t period,
                             trv_model_config *config);

// Checks that the sizes agree with each other.
TRV_MUST_USE trv_status trv_config_check(const trv_model_config *config);

// The last layer of that kind with keys and values of its own, or -1.
int64_t trv_config_last_owner(const trv_model_config *config, trv_layer_kind kind);

static inline int64_t trv_config_rope_size(const trv_attention_config *attention) {
    return attention->rope.size > 0 ? attention->rope.size : attention->head_size;
}

#endif
