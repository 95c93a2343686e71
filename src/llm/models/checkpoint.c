#include "llm/models/checkpoint.h"

#include "base/arithmetic.h"
#include "base/hash.h"
#include "formats/safetensors.h"

#define WEIGHTS "model.safetensors"
#define WEIGHTS_INDEX WEIGHTS ".index.json"

trv_status trv_checkpoint_find_file(const trv_checkpoint *checkpoint, const char *name,
                                    const char **out_path) {
    const char *path = trv_path_join(&checkpoint->arena->allocator, checkpoint->path, name);
    *out_path = path && trv_path_exists(path) ? path : NULL;
    return TRV_ALLOCATED(path);
}

trv_status trv_checkpoint_hash_settings(const trv_checkpoint *checkpoint, uint64_t seed,
                                        uint64_t *out_hash) {
    trv_writer settings = {&checkpoint->arena->allocator};
    trv_json_write(&settings, checkpoint->settings);
    *out_hash = trv_hash(seed, settings.bytes.items, settings.bytes.count);
    return trv_writer_status(&settings);
}

// What no family can run. It is looked for first, since it says more than an unknown name does.
static void refuse_variants(trv_settings settings, trv_string name) {
    static const char *const expert_keys[] = {"num_local_experts", "num_experts",
                                              "n_routed_experts"};
    bool has_experts = false;
    for (size_t i = 0; i < TRV_COUNT_OF(expert_keys); i++) {
        has_experts |= trv_setting_count(settings, expert_keys[i], "expert_count", 0) > 0;
    }
    if (trv_setting_flag(settings, "enable_moe_block", NULL, has_experts)) {
        trv_settings_report(
            settings,
            trv_fail(TRV_UNSUPPORTED,
                     "this %.*s model is a mixture of experts (MoE), which is not supported",
                     TRV_SHOW(name)));
    }

    trv_settings quantization = trv_settings_inside(settings, "quantization_config");
    if (quantization.object) {
        trv_string method = trv_setting_text(quantization, "quant_method", NULL, "another tool");
        trv_setting_refuse(settings, "quantization_config", NULL, TRV_UNSUPPORTED,
                           "weights quantized with %.*s are not supported: use the original "
                           "checkpoint or a GGUF file",
                           TRV_SHOW(method));
    }

    if (!trv_setting_flag(settings, "is_causal", "attention.causal", true)) {
        trv_setting_refuse(settings, "is_causal", "attention.causal", TRV_UNSUPPORTED,
                           "a model that attends in both directions cannot generate text");
    }
}

// `scope` is the architecture's name in a GGUF file.
static trv_status describe(trv_checkpoint *checkpoint, trv_string name, const char *scope) {
    trv_status status = TRV_OK;
    trv_settings outer = {checkpoint->settings, scope, checkpoint->gguf != NULL, &status};
    trv_settings inner = trv_settings_inside(outer, "text_config");
    trv_settings text = inner.object ? inner : outer;
    refuse_variants(outer, name);
    refuse_variants(text, name);
    TRV_TRY(status);

    TRV_TRY(trv_family_find(name, outer.is_gguf, &checkpoint->family));
    checkpoint->family->describe(text, outer, &checkpoint->config);
    TRV_TRY(status);
    return trv_config_check(&checkpoint->config);
}

static trv_status describe_gguf(trv_checkpoint *checkpoint) {
    const trv_gguf *gguf = checkpoint->gguf;
    trv_string name = {0};
    trv_string purpose = trv_string_of("model");
    TRV_TRY(trv_gguf_get_string(gguf, "general.architecture", &name));
    TRV_TRY(trv_gguf_get_string(gguf, "general.type", &purpose));
    TRV_REQUIRE(name.size > 0, TRV_INVALID_DATA, "general.architecture is missing");
    TRV_REQUIRE(!trv_string_is(purpose, "adapter"), TRV_UNSUPPORTED,
                "this is an adapter (LoRA), not a model: merge it into its base model");

    char *scope = trv_string_copy(&checkpoint->arena->allocator, name);
    TRV_TRY(TRV_ALLOCATED(scope));
    TRV_TRY(trv_settings_of_gguf(checkpoint->arena, gguf, scope, &checkpoint->settings));

    // If the table is missing or misshapen, building the graph says so.
    const trv_archive_entry *table =
        trv_archive_find(&gguf->tensors, trv_string_of("token_embd.weight"));
    checkpoint->config.vocabulary_size = table ? TRV_MAX(table->type.dims[0], 1) : 1;
    checkpoint->config.has_tied_output = true;
    return describe(checkpoint, name, scope);
}

static trv_status open_gguf(trv_checkpoint *checkpoint) {
    trv_string path = trv_string_of(checkpoint->path);
    bool is_part =
        trv_string_ends_with(path, ".safetensors") || trv_string_ends_with(path, ".json");
    TRV_REQUIRE(!is_part || !trv_path_exists(path.data), TRV_INVALID_ARGUMENT,
                "%s is only a part of a model: give the folder that holds it", path.data);

    TRV_TRY(trv_gguf_open(checkpoint->arena, checkpoint->path, &checkpoint->gguf));
    checkpoint->tensors = &checkpoint->gguf->tensors;
    return trv_annotate(describe_gguf(checkpoint), "%s", checkpoint->path);
}

static trv_status describe_folder(trv_checkpoint *checkpoint) {
    const trv_json *name = NULL;
    TRV_TRY(trv_json_require(checkpoint->settings, "model_type", TRV_JSON_STRING, &name));
    return describe(checkpoint, trv_json_text(name), NULL);
}

trv_status trv_checkpoint_open_safetensors(trv_checkpoint *checkpoint) {
    trv_archive *tensors = NULL;
    TRV_TRY(TRV_NEW(&checkpoint->arena->allocator, tensors, 1));
    trv_archive_init(tensors, checkpoint->arena);
    checkpoint->tensors = tensors;

    const char *path = NULL;
    TRV_TRY(trv_checkpoint_find_file(checkpoint, WEIGHTS, &path));
    if (path) {
        return trv_safetensors_open(tensors, path, NULL);
    }
    TRV_TRY(trv_checkpoint_find_file(checkpoint, WEIGHTS_INDEX, &path));
    if (path) {
        return trv_safetensors_open_shards(tensors, checkpoint->path, WEIGHTS_INDEX);
    }

    TRV_TRY(trv_checkpoint_find_file(checkpoint, "pytorch_model.bin", &path));
    TRV_REQUIRE(!path, TRV_UNSUPPORTED,
                "%s is a Python pickle, which is not read: save the model as safetensors", path);
    return trv_fail(TRV_NOT_FOUND, "%s has no weights: expected " WEIGHTS " or " WEIGHTS_INDEX,
                    checkpoint->path);
}

static trv_status open_folder(trv_checkpoint *checkpoint) {
    const char *path = NULL;
    TRV_TRY(trv_checkpoint_find_file(checkpoint, "config.json", &path));
    TRV_REQUIRE(path, TRV_NOT_FOUND,
                "%s has no config.json: expected a Hugging Face model's folder or a GGUF file",
                checkpoint->path);

    TRV_TRY(trv_json_parse_file(checkpoint->arena, path, &checkpoint->settings));
    TRV_TRY(trv_annotate(describe_folder(checkpoint), "%s", path));
    return trv_checkpoint_open_safetensors(checkpoint);
}

trv_status trv_checkpoint_open(trv_arena *arena, const char *path,
                               const trv_checkpoint **out_checkpoint) {
    *out_checkpoint = NULL;
    trv_checkpoint *checkpoint = NULL;
    TRV_TRY(TRV_NEW(&arena->allocator, checkpoint, 1));
    checkpoint->arena = arena;
    checkpoint->path = path;

    TRV_TRY(trv_path_is_folder(path) ? open_folder(checkpoint) : open_gguf(checkpoint));
    *out_checkpoint = checkpoint;
    return TRV_OK;
}
