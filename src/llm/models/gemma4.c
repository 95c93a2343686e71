// Gemma 4: Gemma 3 with larger heads in its full layers, a further embedding for each layer, and
// last layers that share earlier ones' keys and values. Its assistant is a few such last layers.
#include "base/number.h"
#include "llm/models/family.h"

// Newer configs list, by layer number, what differs from the config as a whole.
static trv_settings overrides_of(trv_settings settings, int64_t layer) {
    trv_settings overrides = trv_settings_inside(settings, "per_layer_config");
    const trv_json *layers = overrides.object;
    overrides.object = NULL;
    for (size_t i = 0; i < trv_json_member_count(layers); i++) {
        int64_t number = -1;
        if (trv_parse_i64(layers->members[i].key, &number) > 0 && number == layer) {
            overrides.object = &layers->members[i].value;
        }
    }

    for (size_t i = 0; i < trv_json_member_count(overrides.object); i++) {
        trv_string key = overrides.object->members[i].key;
        if (!trv_string_is(key, "head_dim") && !trv_string_is(key, "num_key_value_heads")) {
            trv_setting_refuse(settings, "per_layer_config", NULL, TRV_UNSUPPORTED,
                               "a layer's own %.*s is not supported", TRV_SHOW(key));
        }
    }
    return overrides;
}

// `heads` comes with the sizes that the config gives for the model as a whole.
static void read_heads(trv_settings settings, int64_t layer, trv_layer_kind kind,
                       trv_attention_config *heads) {
    if (settings.is_gguf) {
        const char *key =
            kind == TRV_LAYER_FULL ? "attention.key_length" : "attention.key_length_swa";
        heads->head_size = trv_setting_size(settings, NULL, key, TRV_REQUIRED);
        heads->kv_head_count =
            trv_setting_layer_size(settings, NULL, "attention.head_count_kv", layer, TRV_REQUIRED);
    } else if (trv_json_find(settings.object, "per_layer_config")) {
        trv_settings own = overrides_of(settings, layer);
        heads->head_size = trv_setting_size(own, "head_dim", NULL, heads->head_size);
        heads->kv_head_count =
            trv_setting_size(own, "num_key_value_heads", NULL, heads->kv_head_count);
    } else if (kind == TRV_LAYER_FULL) {
        heads->head_size = trv_setting_size(settings, "global_head_dim", NULL, 512);
        if (trv_setting_flag(settings, "attention_k_eq_v", NULL, false)) {
            heads->kv_head_count = trv_setting_size(settings, "num_global_key_value_heads", NULL,
                                                    heads->kv_head_count);
        }
    }
}

static void read_attention(trv_settings settings, trv_model_config *config) {
    trv_attention_config usual = config->attention[TRV_LAYER_FULL];
    bool is_known[TRV_LAYER_KIND_COUNT] = {false};

    for (int64_t i = 0; i < config->layer_count; i++) {
        trv_layer_kind kind = config->layers[i].kind;
        trv_attention_config *attention = &config->attention[kind];
        trv_attention_config own = usual;
        read_heads(settings, i, kind, &own);
        if (is_known[kind] && (own.head_size != attention->head_size ||
                               own.kv_head_count != attention->kv_head_count)) {
            trv_setting_refuse(settings, "per_layer_config", "attention.head_count_kv",
                               TRV_UNSUPPORTED, "layer %lld's heads differ from those of its kind",
                               (long long)i);
        }

        attention->head_size = own.head_size;
        attention->kv_head_count = own.kv_head_count;
        is_known[kind] = true;
        config->layers[i].attention_scale = 1;
    }

    // GGUF says so only by leaving the value matrices out.
    trv_attention_config *full = &config->attention[TRV_LAYER_FULL];
    full->has_keys_as_values = trv_setting_flag(settings, "attention_k_eq_v", NULL, false);
    if (!settings.is_gguf && !trv_setting(settings, "rope_parameters", NULL)) {
        full->rope.proportion = 0.25;
    }
}

static void describe_block(trv_settings settings, trv_settings outer, int64_t window,
                           trv_model_config *config) {
    config->vocabulary_size = settings.is_gguf ? config->vocabulary_size : 262144;
    config->layer_count = 30;
    trv_describe_gemma(settings, outer, config);
    trv_config_read_windows(settings, window, 0, 6, config);
    config->layers[config->layer_count - 1].kind = TRV_LAYER_FULL;
    read_attention(settings, config);

    config->shared_layer_count =
        trv_setting_count(settings, "num_kv_shared_layers", "attention.shared_kv_layers", 0);
    bool doubles = trv_setting_flag(settings, "use_double_wide_mlp", NULL, false);
    for (int64_t i = 0; doubles && i < config->layer_count; i++) {
        bool is_shared = i >= config->layer_count - config->shared_layer_count;
        config->layers[i].feed_forward_size *= is_shared ? 2 : 1;
    }

    config->has_value_norm = true;
    config->has_layer_scales = true;
}

void trv_describe_gemma4(trv_settings settings, trv_settings outer, trv_model_config *config) {
    describe_block(settings, outer, 512, config);
    config->serves_head = true;
    config->per_layer_size =
        trv_setting_count(settings, "hidden_size_per_layer_input",
                          "embedding_length_per_layer_input", settings.is_gguf ? 0 : 256);
    config->per_layer_vocabulary_size =
        trv_setting_count(settings, "vocab_size_per_layer_input", NULL,
                          settings.is_gguf ? config->vocabulary_size : 262144);
}

void trv_describe_gemma4_unified(trv_settings settings, trv_settings outer,
                                 trv_model_config *config) {
    describe_block(settings, outer, 1024, config);
    config->serves_head = true;
}

void trv_describe_gemma4_assistant(trv_settings settings, trv_settings outer,
                                   trv_model_config *config) {
    describe_block(settings, outer, 512, config);
    config->shared_layer_count = config->layer_count;
    config->logit_cap = 0;
    config->backbone_size =
        trv_setting_size(outer, "backbone_hidden_size", "embedding_length_out", 1536);

    // It counts its window from the last stored position, and includes both ends.
    int64_t *window = &config->attention[TRV_LAYER_SLIDING].window;
    *window += *window > 0;

    if (trv_setting_flag(outer, "use_ordered_embeddings", NULL, false)) {
        config->cluster_count = trv_setting_size(outer, "num_centroids", NULL, 2048);
        config->chosen_cluster_count =
            trv_setting_size(outer, "centroid_intermediate_top_k", NULL, 32);
        if (config->vocabulary_size % config->cluster_count != 0 ||
            config->chosen_cluster_count > config->cluster_count) {
            trv_setting_refuse(outer, "num_centroids", NULL, TRV_INVALID_DATA,
                               "cannot choose %lld of %lld equal clusters of %lld tokens",
                               (long long)config->chosen_cluster_count,
                               (long long)config->cluster_count,
                               (long long)config->vocabulary_size);
        }
    }
}
