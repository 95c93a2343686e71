#include "llm/encoders/families.h"

#include "base/arithmetic.h"

// clang-format off
#define EMBEDDING_NAMES                                   \
    {"token_embd", "embeddings.word_embeddings"},         \
    {"position_embd", "embeddings.position_embeddings"},  \
    {"token_types", "embeddings.token_type_embeddings"},  \
    {"token_embd_norm", "embeddings.LayerNorm"}

#define FEED_FORWARD_NAMES             \
    {"blk", "encoder.layer"},          \
    {"ffn_up", "intermediate.dense"},  \
    {"ffn_down", "output.dense"},      \
    {"layer_output_norm", "output.LayerNorm"}

#define ATTENTION_NAMES                         \
    {"attn_q", "attention.self.query"},         \
    {"attn_k", "attention.self.key"},           \
    {"attn_v", "attention.self.value"},         \
    {"attn_output", "attention.output.dense"},  \
    {"attn_output_norm", "attention.output.LayerNorm"}
// clang-format on

static const trv_tensor_name bert_names[] = {
    EMBEDDING_NAMES,
    ATTENTION_NAMES,
    FEED_FORWARD_NAMES,
    {"head_dense", "pooler.dense"},
    {"head_output", "/classifier"},
    {NULL, NULL},
};

static const trv_tensor_name roberta_names[] = {
    EMBEDDING_NAMES,
    ATTENTION_NAMES,
    FEED_FORWARD_NAMES,
    {"token_embd_proj", "embeddings_project"},
    {"head_dense", "/classifier.dense"},
    {"head_output", "/classifier.out_proj"},
    {NULL, NULL},
};

static const trv_tensor_name mpnet_names[] = {
    EMBEDDING_NAMES,
    FEED_FORWARD_NAMES,
    {"attn_q", "attention.attn.q"},
    {"attn_k", "attention.attn.k"},
    {"attn_v", "attention.attn.v"},
    {"attn_output", "attention.attn.o"},
    {"attn_output_norm", "attention.LayerNorm"},
    {"attn_rel_b", "encoder.relative_attention_bias"},
    {"head_dense", "/classifier.dense"},
    {"head_output", "/classifier.out_proj"},
    {NULL, NULL},
};

static const trv_tensor_name distilbert_names[] = {
    EMBEDDING_NAMES,
    {"blk", "transformer.layer"},
    {"attn_q", "attention.q_lin"},
    {"attn_k", "attention.k_lin"},
    {"attn_v", "attention.v_lin"},
    {"attn_output", "attention.out_lin"},
    {"attn_output_norm", "sa_layer_norm"},
    {"ffn_up", "ffn.lin1"},
    {"ffn_down", "ffn.lin2"},
    {"layer_output_norm", "output_layer_norm"},
    {"head_dense", "/pre_classifier"},
    {"head_output", "/classifier"},
    {NULL, NULL},
};

// How a family spells its settings.
typedef struct setting_keys {
    const char *hidden_size;
    const char *head_count;
    const char *layer_count;
    const char *feed_forward_size;
    const char *activation;
} setting_keys;

static void refuse_variants(trv_settings settings) {
    trv_string positions = trv_setting_text(settings, "position_embedding_type", NULL, "absolute");
    if (!trv_string_is(positions, "absolute")) {
        trv_setting_refuse(settings, "position_embedding_type", NULL, TRV_UNSUPPORTED,
                           "\"%.*s\" is not supported: expected absolute", TRV_SHOW(positions));
    }

    static const char *const keys[] = {"is_decoder", "add_cross_attention"};
    for (size_t i = 0; i < TRV_COUNT_OF(keys); i++) {
        if (trv_setting_flag(settings, keys[i], NULL, false)) {
            trv_setting_refuse(settings, keys[i], NULL, TRV_UNSUPPORTED,
                               "expected an encoder, found a decoder");
        }
    }
    if (trv_setting(settings, "quantization_config", NULL)) {
        trv_setting_refuse(settings, "quantization_config", NULL, TRV_UNSUPPORTED,
                           "weights that another tool has quantized are not supported");
    }
}

// The defaults are those of BERT's base size.
static void describe(trv_settings settings, const setting_keys *keys, trv_model_config *config) {
    refuse_variants(settings);
    config->vocabulary_size = trv_setting_size(settings, "vocab_size", NULL, 30522);
    config->context_length = trv_setting_size(settings, "max_position_embeddings", NULL, 512);
    config->hidden_size = trv_setting_size(settings, keys->hidden_size, NULL, 768);
    config->head_count = trv_setting_size(settings, keys->head_count, NULL, 12);
    config->layer_count = trv_config_read_layer_count(settings, keys->layer_count, 12);
    config->layers[0].feed_forward_size =
        trv_setting_size(settings, keys->feed_forward_size, NULL, 3072);
    config->activation =
        trv_config_read_activation(settings, keys->activation, TRV_ACTIVATION_GELU);
    config->norm_epsilon = trv_setting_number(settings, "layer_norm_eps", NULL, 1e-12);
    config->has_layer_norms = true;

    if (config->hidden_size % config->head_count != 0) {
        trv_setting_refuse(settings, keys->head_count, NULL, TRV_INVALID_DATA,
                           "%lld heads do not divide a width of %lld",
                           (long long)config->head_count, (long long)config->hidden_size);
    }
}

static void describe_bert(trv_settings settings, trv_settings outer, trv_model_config *config) {
    (void)outer;
    static const setting_keys keys = {"hidden_size", "num_attention_heads", "num_hidden_layers",
                                      "intermediate_size", "hidden_act"};
    describe(settings, &keys, config);
}

static void describe_distilbert(trv_settings settings, trv_settings outer,
                                trv_model_config *config) {
    (void)outer;
    static const setting_keys keys = {"dim", "n_heads", "n_layers", "hidden_dim", "activation"};
    describe(settings, &keys, config);
    config->layer_count = trv_config_read_layer_count(settings, keys.layer_count, 6);
}

#define LIKE_ROBERTA(name)                                        \
    {                                                             \
        {name, NULL, describe_bert, roberta_names}, "roberta.",   \
            .counts_from_padding = true, .has_token_types = true, \
            .head_activation = TRV_ACTIVATION_TANH                \
    }

static const trv_encoder_family families[] = {
    {{"bert", NULL, describe_bert, bert_names},
     "bert.",
     .has_token_types = true,
     .head_activation = TRV_ACTIVATION_TANH},
    LIKE_ROBERTA("roberta"),
    LIKE_ROBERTA("xlm-roberta"),
    LIKE_ROBERTA("camembert"),
    {{"electra", NULL, describe_bert, roberta_names},
     "electra.",
     .has_token_types = true,
     .head_activation = TRV_ACTIVATION_GELU},
    {{"distilbert", NULL, describe_distilbert, distilbert_names},
     "distilbert.",
     .head_activation = TRV_ACTIVATION_RELU},
    {{"mpnet", NULL, describe_bert, mpnet_names},
     "mpnet.",
     .counts_from_padding = true,
     .has_relative_bias = true,
     .head_activation = TRV_ACTIVATION_TANH},
};

const trv_encoder_family *trv_encoder_family_find(trv_string name) {
    for (size_t i = 0; i < TRV_COUNT_OF(families); i++) {
        if (trv_string_is(name, families[i].base.model_type)) {
            return &families[i];
        }
    }
    return NULL;
}

static trv_status describe_folder(trv_checkpoint *checkpoint) {
    const trv_json *name = NULL;
    TRV_TRY(trv_json_require(checkpoint->settings, "model_type", TRV_JSON_STRING, &name));
    const trv_encoder_family *family = trv_encoder_family_find(trv_json_text(name));
    TRV_REQUIRE(family, TRV_UNSUPPORTED,
                "the architecture \"%.*s\" is not supported as an encoder: expected bert, roberta, "
                "xlm-roberta, camembert, electra, distilbert or mpnet",
                TRV_SHOW(trv_json_text(name)));

    trv_status status = TRV_OK;
    trv_settings settings = {checkpoint->settings, .status = &status};
    checkpoint->family = &family->base;
    family->base.describe(settings, settings, &checkpoint->config);
    return status;
}

trv_status trv_encoder_checkpoint_open(trv_arena *arena, const char *path,
                                       const trv_checkpoint **out_checkpoint) {
    trv_checkpoint *checkpoint = NULL;
    TRV_TRY(TRV_NEW(&arena->allocator, checkpoint, 1));
    checkpoint->arena = arena;
    checkpoint->path = path;
    *out_checkpoint = checkpoint;

    const char *config = NULL;
    TRV_TRY(trv_checkpoint_find_file(checkpoint, "config.json", &config));
    TRV_REQUIRE(config, TRV_NOT_FOUND, "%s %s: expected the Hugging Face folder of an encoder",
                path, trv_path_is_folder(path) ? "has no config.json" : "is not a folder");

    TRV_TRY(trv_json_parse_file(arena, config, &checkpoint->settings));
    TRV_TRY(trv_annotate(describe_folder(checkpoint), "%s", config));
    return trv_checkpoint_open_safetensors(checkpoint);
}
