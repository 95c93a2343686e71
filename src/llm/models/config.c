#include "llm/models/config.h"

#include <math.h>

#include "base/arithmetic.h"

int64_t trv_config_read_layer_count(trv_settings settings, const char *json_key, int64_t fallback) {
    int64_t count = trv_setting_size(settings, json_key, "block_count", fallback);
    if (count > TRV_LIMIT_LAYERS) {
        trv_setting_refuse(settings, json_key, "block_count", TRV_OUT_OF_RANGE,
                           "found %lld layers, and the limit is %d", (long long)count,
                           TRV_LIMIT_LAYERS);
        return 1;
    }
    return count;
}

trv_activation trv_config_read_activation(trv_settings settings, const char *json_key,
                                          trv_activation fallback) {
    static const struct {
        const char *name;
        trv_activation activation;
    } known[] = {
        {"silu", TRV_ACTIVATION_SILU},           {"swish", TRV_ACTIVATION_SILU},
        {"gelu", TRV_ACTIVATION_GELU},           {"gelu_new", TRV_ACTIVATION_GELU_TANH},
        {"gelu_fast", TRV_ACTIVATION_GELU_TANH}, {"gelu_pytorch_tanh", TRV_ACTIVATION_GELU_TANH},
        {"relu", TRV_ACTIVATION_RELU},
    };
    if (!trv_setting(settings, json_key, NULL)) {
        return fallback;
    }

    trv_string name = trv_setting_text(settings, json_key, NULL, "");
    for (size_t i = 0; i < TRV_COUNT_OF(known); i++) {
        if (trv_string_is(name, known[i].name)) {
            return known[i].activation;
        }
    }
    trv_setting_refuse(settings, json_key, NULL, TRV_UNSUPPORTED,
                       "the activation \"%.*s\" is not supported: expected silu, gelu, gelu_new, "
                       "gelu_pytorch_tanh or relu",
                       TRV_SHOW(name));
    return fallback;
}

static void read_attention(trv_settings settings, trv_model_config *config) {
    trv_attention_config *full = &config->attention[TRV_LAYER_FULL];
    int64_t head_size =
        full->head_size ? full->head_size : config->hidden_size / config->head_count;
    int64_t kv_head_count = full->kv_head_count ? full->kv_head_count : config->head_count;
    full->head_size = trv_setting_size(settings, "head_dim", "attention.key_length", head_size);
    full->kv_head_count = trv_setting_layer_size(settings, "num_key_value_heads",
                                                 "attention.head_count_kv", 0, kv_head_count);

    full->rope = trv_rope_read(settings, full->rope.theta, config->context_length);
    config->attention[TRV_LAYER_SLIDING] = *full;

    // Model cards tell users to add YaRN to a config and to leave its length as it is.
    if (full->rope.scaling == TRV_ROPE_YARN) {
        double stretched =
            fmin(full->rope.original_length * full->rope.factor, TRV_LIMIT_MODEL_SIZE);
        config->context_length = TRV_MAX(config->context_length, (int64_t)stretched);
    }
}

void trv_config_read(trv_settings settings, trv_model_config *config) {
    config->vocabulary_size =
        trv_setting_size(settings, "vocab_size", NULL, config->vocabulary_size);
    config->context_length = trv_setting_size(settings, "max_position_embeddings", "context_length",
                                              config->context_length);
    config->hidden_size =
        trv_setting_size(settings, "hidden_size", "embedding_length", config->hidden_size);
    config->head_count = trv_setting_layer_size(settings, "num_attention_heads",
                                                "attention.head_count", 0, config->head_count);
    config->layer_count =
        trv_config_read_layer_count(settings, "num_hidden_layers", config->layer_count);

    config->norm_epsilon =
        trv_setting_number(settings, "rms_norm_eps", "attention.layer_norm_rms_epsilon", 1e-6);
    config->has_tied_output =
        trv_setting_flag(settings, "tie_word_embeddings", NULL, config->has_tied_output);
    read_attention(settings, config);

    int64_t usual_size = config->layers[0].feed_forward_size;
    for (int64_t i = 0; i < config->layer_count; i++) {
        config->layers[i] = (trv_layer_config){
            .feed_forward_size = trv_setting_layer_size(settings, "intermediate_size",
                                                        "feed_forward_length", i, usual_size),
            .attention_scale = 1 / sqrt((double)config->attention[TRV_LAYER_FULL].head_size),
        };
    }
}

static trv_status read_kinds(const trv_json *list, trv_model_config *config) {
    TRV_TRY(trv_json_expect(list, TRV_JSON_ARRAY));
    TRV_REQUIRE(list->count == config->layer_count, TRV_INVALID_DATA,
                "expected an entry for each of %lld layers, found %u",
                (long long)config->layer_count, list->count);

    for (size_t i = 0; i < list->count; i++) {
        const trv_json *item = &list->items[i];
        trv_string name = trv_json_text(item);
        bool is_flag = item->kind == TRV_JSON_BOOL;
        bool slides = is_flag ? item->boolean : trv_string_is(name, "sliding_attention");
        TRV_REQUIRE(is_flag || slides || trv_string_is(name, "full_attention"), TRV_UNSUPPORTED,
                    "expected full_attention or sliding_attention, found \"%.*s\"", TRV_SHOW(name));
        config->layers[i].kind = slides ? TRV_LAYER_SLIDING : TRV_LAYER_FULL;
    }
    return TRV_OK;
}

void trv_config_read_windows(trv_settings settings, int64_t window, int64_t first, int64_t period,
                             trv_model_config *config) {
    bool is_stated = settings.is_gguf || trv_json_find(settings.object, "sliding_window");
    window = trv_setting_count(settings, "sliding_window", "attention.sliding_window",
                               is_stated ? 0 : window);
    config->attention[TRV_LAYER_SLIDING].window = window;

    // GGUF has one key for a list and for a period.
    const char *gguf_key = "attention.sliding_window_pattern";
    const trv_json *list = trv_setting(settings, "layer_types", gguf_key);
    if (list && (!settings.is_gguf || list->kind == TRV_JSON_ARRAY)) {
        trv_settings_report(settings, trv_annotate(read_kinds(list, config), "%s",
                                                   settings.is_gguf ? gguf_key : "layer_types"));
        return;
    }

    period = trv_setting_count(settings, NULL, gguf_key, period);
    for (int64_t i = first; window > 0 && i < config->layer_count; i++) {
        bool slides = period == 0 || (i + 1) % period != 0;
        config->layers[i].kind = slides ? TRV_LAYER_SLIDING : TRV_LAYER_FULL;
    }
}

int64_t trv_config_last_owner(const trv_model_config *config, trv_layer_kind kind) {
    int64_t layer = config->layer_count - config->shared_layer_count - 1;
    while (layer >= 0 && config->layers[layer].kind != kind) {
        layer--;
    }
    return layer;
}

static trv_status check_layer(const trv_model_config *config, trv_layer_kind kind) {
    const trv_attention_config *attention = &config->attention[kind];
    TRV_REQUIRE(config->head_count % attention->kv_head_count == 0, TRV_INVALID_DATA,
                "%lld query heads cannot share %lld key-value heads evenly",
                (long long)config->head_count, (long long)attention->kv_head_count);

    int64_t rope_size = trv_config_rope_size(attention);
    TRV_REQUIRE(config->has_learned_positions ||
                    (rope_size % 2 == 0 && rope_size <= attention->head_size),
                TRV_INVALID_DATA, "RoPE cannot pair %lld channels of a head of %lld",
                (long long)rope_size, (long long)attention->head_size);
    TRV_REQUIRE(config->backbone_size > 0 || trv_config_last_owner(config, kind) >= 0,
                TRV_INVALID_DATA,
                "it shares keys and values, but no earlier layer of its kind has any");
    return TRV_OK;
}

trv_status trv_config_check(const trv_model_config *config) {
    TRV_REQUIRE(config->shared_layer_count <= config->layer_count, TRV_INVALID_DATA,
                "%lld layers are said to share keys and values, but there are only %lld",
                (long long)config->shared_layer_count, (long long)config->layer_count);
    for (int64_t i = 0; i < config->layer_count; i++) {
        TRV_TRY(
            trv_annotate(check_layer(config, config->layers[i].kind), "layer %lld", (long long)i));
    }
    return TRV_OK;
}
