// modules.json lists a model's modules, each with a folder that holds its config.json:
//
//   Transformer -> Pooling -> any of Dense, LayerNorm, Dropout, Normalize
//
// Without a Pooling module, a sequence classifier is a reranker, and anything else takes the mean.
#include "llm/encoders/recipe.h"

#include "base/arithmetic.h"
#include "formats/input.h"

static const struct {
    const char *name;
    const char *flag; // In the older config.
} poolings[TRV_POOLING_COUNT] = {
    [TRV_POOLING_FIRST] = {"cls", "pooling_mode_cls_token"},
    [TRV_POOLING_MAX] = {"max", "pooling_mode_max_tokens"},
    [TRV_POOLING_MEAN] = {"mean", "pooling_mode_mean_tokens"},
    [TRV_POOLING_MEAN_SQRT] = {"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"},
    [TRV_POOLING_WEIGHTED] = {"weightedmean", "pooling_mode_weightedmean_tokens"},
    [TRV_POOLING_LAST] = {"lasttoken", "pooling_mode_lasttoken"},
};

// PyTorch's classes.
static const struct {
    const char *name;
    trv_activation activation;
} activations[] = {
    {"Identity", TRV_ACTIVATION_IDENTITY}, {"Sigmoid", TRV_ACTIVATION_SIGMOID},
    {"Tanh", TRV_ACTIVATION_TANH},         {"ReLU", TRV_ACTIVATION_RELU},
    {"GELU", TRV_ACTIVATION_GELU},         {"SiLU", TRV_ACTIVATION_SILU},
};

typedef struct recipe_reader {
    const trv_checkpoint *model;
    const trv_allocator *allocator;
    trv_recipe *recipe;
    trv_checkpoint *folder; // That of the module being read.
} recipe_reader;

// It reports errors through the settings.
typedef void settings_function(recipe_reader *reader, trv_settings settings);

// An optional file that is absent has no settings.
static trv_status read_file(recipe_reader *reader, const trv_checkpoint *folder, const char *name,
                            bool is_required, settings_function *read) {
    const char *path = NULL;
    TRV_TRY(trv_checkpoint_find_file(folder, name, &path));
    TRV_REQUIRE(path || !is_required, TRV_NOT_FOUND, "%s has no %s, which modules.json calls for",
                folder->path, name);

    trv_status status = TRV_OK;
    trv_settings settings = {.status = &status};
    if (path) {
        TRV_TRY(trv_json_parse_file(folder->arena, path, &settings.object));
        status = trv_json_expect(settings.object, TRV_JSON_OBJECT);
    }
    read(reader, settings);
    return trv_annotate(status, "%s", path ? path : folder->path);
}

// A class has moved between Python modules from one version to the next, and kept its name.
static bool is_class(trv_string path, const char *package, const char *name) {
    return trv_string_starts_with(path, package) && trv_string_ends_with(path, name) &&
           path.size > strlen(name) && path.data[path.size - strlen(name) - 1] == '.';
}

static trv_activation read_activation(trv_settings settings, const char *key,
                                      trv_activation fallback) {
    if (!trv_setting(settings, key, NULL)) {
        return fallback;
    }

    trv_string path = trv_setting_text(settings, key, NULL, "");
    for (size_t i = 0; i < TRV_COUNT_OF(activations); i++) {
        if (is_class(path, "torch.", activations[i].name)) {
            return activations[i].activation;
        }
    }
    trv_setting_refuse(settings, key, NULL, TRV_UNSUPPORTED,
                       "the activation \"%.*s\" is not supported", TRV_SHOW(path));
    return fallback;
}

static void expect_text(trv_settings settings, const char *key, const char *one,
                        const char *other) {
    trv_string text = trv_setting_text(settings, key, NULL, one);
    if (!trv_string_is(text, one) && !trv_string_is(text, other)) {
        trv_setting_refuse(settings, key, NULL, TRV_UNSUPPORTED, "\"%.*s\" is not supported",
                           TRV_SHOW(text));
    }
}

static trv_status add_pooling(recipe_reader *reader, trv_pooling pooling) {
    TRV_REQUIRE(reader->recipe->poolings.count < TRV_LIMIT_ENCODER_MODULES, TRV_OUT_OF_RANGE,
                "it joins more than %d poolings", TRV_LIMIT_ENCODER_MODULES);
    return TRV_ARRAY_PUSH(reader->allocator, &reader->recipe->poolings, pooling);
}

static trv_status add_named_pooling(recipe_reader *reader, trv_string name) {
    for (trv_pooling pooling = 0; pooling < TRV_POOLING_COUNT; pooling++) {
        if (trv_string_is(name, poolings[pooling].name)) {
            return add_pooling(reader, pooling);
        }
    }
    return trv_fail(TRV_UNSUPPORTED, "the pooling_mode \"%.*s\" is not supported", TRV_SHOW(name));
}

// Modes come as a name, a list of names, or a flag for each.
static void read_pooling(recipe_reader *reader, trv_settings settings) {
    const trv_json *modes = trv_setting(settings, "pooling_mode", NULL);
    if (modes && modes->kind != TRV_JSON_ARRAY) {
        trv_settings_report(settings, add_named_pooling(reader, trv_json_text(modes)));
    }
    for (size_t i = 0; i < trv_json_item_count(modes); i++) {
        trv_settings_report(settings, add_named_pooling(reader, trv_json_text(&modes->items[i])));
    }
    for (trv_pooling pooling = 0; !modes && pooling < TRV_POOLING_COUNT; pooling++) {
        if (trv_setting_flag(settings, poolings[pooling].flag, NULL, false)) {
            trv_settings_report(settings, add_pooling(reader, pooling));
        }
    }

    if (reader->recipe->poolings.count == 0) {
        trv_settings_report(settings, add_pooling(reader, TRV_POOLING_MEAN));
    }
    reader->recipe->pools_prompt = trv_setting_flag(settings, "include_prompt", NULL, true);
}

static trv_status add_stage(recipe_reader *reader, trv_head_stage stage) {
    return TRV_ARRAY_PUSH(reader->allocator, &reader->recipe->stages, stage);
}

static void add_module(recipe_reader *reader, trv_settings settings, trv_head_stage stage) {
    expect_text(settings, "module_input_name", "sentence_embedding", "scores");
    expect_text(settings, "module_output_name", "sentence_embedding", "scores");
    if (stage.name) {
        stage.checkpoint = reader->folder;
        trv_settings_report(settings, trv_checkpoint_open_safetensors(reader->folder));
    }
    trv_settings_report(settings, add_stage(reader, stage));
}

static void read_dense(recipe_reader *reader, trv_settings settings) {
    trv_head_stage stage = {TRV_STAGE_DENSE, .name = "linear"};
    stage.size = trv_setting_size(settings, "out_features", NULL, TRV_REQUIRED);
    stage.has_bias = trv_setting_flag(settings, "bias", NULL, true);
    stage.has_residual = trv_setting_flag(settings, "use_residual", NULL, false);
    stage.activation = read_activation(settings, "activation_function", TRV_ACTIVATION_TANH);
    add_module(reader, settings, stage);
}

static void read_layer_norm(recipe_reader *reader, trv_settings settings) {
    reader->folder->config.has_layer_norms = true;
    reader->folder->config.norm_epsilon = 1e-5;
    add_module(reader, settings, (trv_head_stage){TRV_STAGE_LAYER_NORM, .name = "norm"});
}

static void read_normalize(recipe_reader *reader, trv_settings settings) {
    add_module(reader, settings, (trv_head_stage){TRV_STAGE_NORMALIZE});
}

static trv_status enter_folder(recipe_reader *reader, trv_string name) {
    TRV_TRY(TRV_NEW(reader->allocator, reader->folder, 1));
    reader->folder->arena = reader->model->arena;
    reader->folder->family = reader->model->family;
    return trv_input_path(reader->model->arena, trv_string_of(reader->model->path), name,
                          &reader->folder->path);
}

static trv_status read_module(recipe_reader *reader, const trv_json *module, size_t index) {
    static const struct {
        const char *name;
        bool follows_pooling;
        bool needs_config;
        settings_function *read;
    } kinds[] = {
        {"Pooling", false, true, read_pooling},
        {"Dense", true, true, read_dense},
        {"LayerNorm", true, false, read_layer_norm},
        {"Normalize", true, false, read_normalize},
        {"Dropout", true},
    };
    const char *package = "sentence_transformers.";
    trv_string type = trv_json_text(trv_json_find(module, "type"));
    trv_string folder = trv_json_text(trv_json_find(module, "path"));
    if (index == 0 && is_class(type, package, "Transformer")) {
        TRV_REQUIRE(folder.size == 0 || trv_string_is(folder, "."), TRV_UNSUPPORTED,
                    "expected the Transformer at the top of the folder, found it in %.*s",
                    TRV_SHOW(folder));
        return TRV_OK;
    }

    for (size_t i = 0; index > 0 && i < TRV_COUNT_OF(kinds); i++) {
        if (is_class(type, package, kinds[i].name)) {
            TRV_REQUIRE(kinds[i].follows_pooling == (reader->recipe->poolings.count > 0),
                        TRV_UNSUPPORTED, "the module %s is not supported %s a Pooling",
                        kinds[i].name, kinds[i].follows_pooling ? "before" : "after");
            TRV_TRY(enter_folder(reader, folder));
            return kinds[i].read ? read_file(reader, reader->folder, "config.json",
                                             kinds[i].needs_config, kinds[i].read)
                                 : TRV_OK;
        }
    }
    return trv_fail(TRV_UNSUPPORTED, "the module \"%.*s\" is not supported", TRV_SHOW(type));
}

static trv_status read_modules(recipe_reader *reader) {
    const char *path = NULL;
    const trv_json *modules = NULL;
    TRV_TRY(trv_checkpoint_find_file(reader->model, "modules.json", &path));
    if (!path) {
        return TRV_OK;
    }

    TRV_TRY(trv_json_parse_file(reader->model->arena, path, &modules));
    TRV_TRY(trv_annotate(trv_json_expect(modules, TRV_JSON_ARRAY), "%s", path));
    TRV_REQUIRE(modules->count <= TRV_LIMIT_ENCODER_MODULES, TRV_OUT_OF_RANGE,
                "%s: found %u modules, and the limit is %d", path, modules->count,
                TRV_LIMIT_ENCODER_MODULES);
    for (size_t i = 0; i < modules->count; i++) {
        TRV_TRY(trv_annotate(read_module(reader, &modules->items[i], i), "%s", path));
    }
    return TRV_OK;
}

static void add_classifier(recipe_reader *reader, trv_settings settings) {
    size_t named_count = trv_json_member_count(trv_setting(settings, "id2label", NULL));
    int64_t labels =
        named_count ? (int64_t)named_count : trv_setting_size(settings, "num_labels", NULL, 2);
    if (labels != 1) {
        trv_settings_report(
            settings, trv_fail(TRV_UNSUPPORTED,
                               "this is a classifier with %lld labels, and a reranker has one",
                               (long long)labels));
    }

    const trv_checkpoint *model = reader->model;
    trv_head_stage dense = {TRV_STAGE_DENSE,
                            model,
                            "head_dense",
                            model->config.hidden_size,
                            true,
                            .activation = trv_encoder_family_of(model)->head_activation};
    trv_head_stage output = {
        TRV_STAGE_DENSE, model, "head_output", 1, true, .activation = TRV_ACTIVATION_IDENTITY};
    trv_settings_report(settings, add_pooling(reader, TRV_POOLING_FIRST));
    trv_settings_report(settings, add_stage(reader, dense));
    trv_settings_report(settings, add_stage(reader, output));
    reader->recipe->task = TRV_ENCODER_RERANKS;
}

// Each version of sentence-transformers has put the activation somewhere else.
static void read_model_config(recipe_reader *reader, trv_settings settings) {
    trv_recipe *recipe = reader->recipe;
    recipe->score_activation =
        read_activation(settings, "sbert_ce_default_activation_function", TRV_ACTIVATION_SIGMOID);
    recipe->score_activation =
        read_activation(trv_settings_inside(settings, "sentence_transformers"), "activation_fn",
                        recipe->score_activation);
    if (recipe->poolings.count > 0) {
        return;
    }

    const trv_json *classes = trv_setting(settings, "architectures", NULL);
    trv_string name = trv_json_text(trv_json_item_count(classes) > 0 ? classes->items : NULL);
    if (trv_string_ends_with(name, "ForSequenceClassification")) {
        add_classifier(reader, settings);
    } else {
        trv_settings_report(settings, add_pooling(reader, TRV_POOLING_MEAN));
    }
}

static void read_library_config(recipe_reader *reader, trv_settings settings) {
    trv_recipe *recipe = reader->recipe;
    expect_text(settings, "model_type", "SentenceTransformer", "CrossEncoder");
    if (trv_string_is(trv_setting_text(settings, "model_type", NULL, ""), "CrossEncoder")) {
        recipe->task = TRV_ENCODER_RERANKS;
    }

    recipe->score_activation = read_activation(settings, "activation_fn", recipe->score_activation);
    recipe->kept_size = trv_setting_count(settings, "truncate_dim", NULL, 0);
    recipe->prompts = trv_settings_inside(settings, "prompts").object;
    recipe->default_prompt_name = trv_setting_text(settings, "default_prompt_name", NULL, "");
}

static void read_tokenizer_config(recipe_reader *reader, trv_settings settings) {
    trv_recipe *recipe = reader->recipe;
    expect_text(settings, "truncation_side", "right", "left");
    recipe->cuts_left =
        trv_string_is(trv_setting_text(settings, "truncation_side", NULL, ""), "left");

    // 1e30 stands for no limit.
    double length = trv_setting_number(settings, "model_max_length", NULL, 0);
    recipe->max_tokens = (int64_t)TRV_MIN(length, TRV_LIMIT_MODEL_SIZE);

    const trv_json *inputs = trv_setting(settings, "model_input_names", NULL);
    recipe->ignores_token_types = inputs != NULL;
    for (size_t i = 0; i < trv_json_item_count(inputs); i++) {
        recipe->ignores_token_types &=
            !trv_string_is(trv_json_text(&inputs->items[i]), "token_type_ids");
    }
}

static void read_transformer_config(recipe_reader *reader, trv_settings settings) {
    trv_recipe *recipe = reader->recipe;
    expect_text(settings, "transformer_task", "feature-extraction", "sequence-classification");
    expect_text(settings, "module_output_name", "token_embeddings", "scores");
    recipe->max_tokens = trv_setting_count(settings, "max_seq_length", NULL, recipe->max_tokens);
    recipe->lowercases = trv_setting_flag(settings, "do_lower_case", NULL, false);

    static const char *const keys[] = {"processing_kwargs", "query_length", "document_length",
                                       "query_expansion"};
    for (size_t i = 0; i < TRV_COUNT_OF(keys); i++) {
        const trv_json *value = trv_setting(settings, keys[i], NULL);
        if (value && value->count > 0) {
            trv_setting_refuse(settings, keys[i], NULL, TRV_UNSUPPORTED,
                               "this setting is not supported");
        }
    }
}

// The earliest versions named this file after the architecture.
static trv_status find_transformer_config(const trv_checkpoint *model, const char **out_name) {
    static const char *const names[] = {"sentence_bert_config.json", "sentence_roberta_config.json",
                                        "sentence_distilbert_config.json",
                                        "sentence_camembert_config.json",
                                        "sentence_xlm-roberta_config.json"};
    const char *path = NULL;
    for (size_t i = 0; i < TRV_COUNT_OF(names) && !path; i++) {
        *out_name = names[i];
        TRV_TRY(trv_checkpoint_find_file(model, names[i], &path));
    }
    return TRV_OK;
}

trv_status trv_recipe_read(const trv_checkpoint *checkpoint, trv_recipe *out_recipe) {
    *out_recipe = (trv_recipe){.pools_prompt = true};
    recipe_reader reader = {checkpoint, &checkpoint->arena->allocator, out_recipe};
    TRV_TRY(read_modules(&reader));
    TRV_TRY(read_file(&reader, checkpoint, "config.json", false, read_model_config));
    TRV_TRY(read_file(&reader, checkpoint, "config_sentence_transformers.json", false,
                      read_library_config));
    TRV_TRY(read_file(&reader, checkpoint, "tokenizer_config.json", false, read_tokenizer_config));

    const char *name = NULL;
    TRV_TRY(find_transformer_config(checkpoint, &name));
    return read_file(&reader, checkpoint, name, false, read_transformer_config);
}

void trv_recipe_describe(const trv_recipe *recipe, trv_writer *text) {
    static const char *const stages[] = {[TRV_STAGE_DENSE] = "dense",
                                         [TRV_STAGE_LAYER_NORM] = "layer norm",
                                         [TRV_STAGE_NORMALIZE] = "normalize"};
    for (size_t i = 0; i < recipe->poolings.count; i++) {
        trv_write_format(text, "%s%s", i > 0 ? " + " : "",
                         poolings[recipe->poolings.items[i]].name);
    }
    for (size_t i = 0; i < recipe->stages.count; i++) {
        trv_write_format(text, ", %s", stages[recipe->stages.items[i].kind]);
    }

    // The first is the identity.
    for (size_t i = 1; recipe->task == TRV_ENCODER_RERANKS && i < TRV_COUNT_OF(activations); i++) {
        if (activations[i].activation == recipe->score_activation) {
            trv_write_format(text, ", %s", activations[i].name);
        }
    }
}
