#include "llm/models/defaults.h"

#include "base/arithmetic.h"
#include "formats/input.h"
#include "text/tokenizer.h"

typedef struct reader {
    const trv_checkpoint *checkpoint;
    const trv_allocator *allocator;
    trv_model_definition *definition;
    trv_map known_stops;
    trv_token_array stop_tokens;
    trv_token_array suppressed_tokens;
} reader;

// The root is NULL if the folder has no such file.
static trv_status read_json(const reader *self, const char *name, const char **out_path,
                            const trv_json **out_root) {
    *out_root = NULL;
    TRV_TRY(trv_checkpoint_find_file(self->checkpoint, name, out_path));
    return *out_path ? trv_json_parse_file(self->checkpoint->arena, *out_path, out_root) : TRV_OK;
}

static void release_tokenizer(void *tokenizer) {
    trv_tokenizer_release(tokenizer);
}

static trv_status open_tokenizer(const reader *self, trv_runtime *runtime) {
    const trv_checkpoint *checkpoint = self->checkpoint;
    trv_status status = trv_tokenizer_load(runtime, checkpoint->path, &self->definition->tokenizer);
    if (trv_status_code(status) == TRV_NOT_FOUND) {
        trv_status_release(status);
        return TRV_OK;
    }

    TRV_TRY(status);
    return trv_arena_adopt(checkpoint->arena, release_tokenizer, self->definition->tokenizer);
}

// One template, or a list of named ones.
static trv_string default_template(const trv_json *templates) {
    for (size_t i = 0; i < trv_json_item_count(templates); i++) {
        const trv_json *item = &templates->items[i];
        if (trv_string_is(trv_json_text(trv_json_find(item, "name")), "default")) {
            return trv_json_text(trv_json_find(item, "template"));
        }
    }
    return trv_json_text(templates);
}

static trv_status find_template(const reader *self, trv_string *out_source) {
    const trv_checkpoint *checkpoint = self->checkpoint;
    if (checkpoint->gguf) {
        return trv_annotate(
            trv_gguf_get_string(checkpoint->gguf, "tokenizer.chat_template", out_source), "%s",
            checkpoint->path);
    }

    const char *path = NULL;
    TRV_TRY(trv_checkpoint_find_file(checkpoint, "chat_template.jinja", &path));
    if (path) {
        trv_file *file = NULL;
        TRV_TRY(trv_input_open(checkpoint->arena, path, &file));
        trv_cursor text = trv_cursor_of_text(file->bytes);
        *out_source = trv_cursor_rest(&text);
        text.at = trv_string_find(text.input, (trv_string){"", 1}, 0);
        return text.at == SIZE_MAX
                   ? TRV_OK
                   : trv_annotate(trv_cursor_fail(&text, "found a NUL"), "%s", path);
    }

    static const char *const older_places[] = {"tokenizer_config.json", "chat_template.json"};
    for (size_t i = 0; i < TRV_COUNT_OF(older_places) && out_source->size == 0; i++) {
        const trv_json *root = NULL;
        TRV_TRY(read_json(self, older_places[i], &path, &root));
        *out_source = default_template(trv_json_find(root, "chat_template"));
    }
    return TRV_OK;
}

// An id outside the vocabulary can never be generated, and configs use -1 for none.
static trv_status add_token(const reader *self, trv_token_array *list, int64_t token) {
    bool is_known = token >= 0 && token < self->checkpoint->config.vocabulary_size;
    return is_known ? TRV_ARRAY_PUSH(self->allocator, list, (int32_t)token) : TRV_OK;
}

static trv_status add_suppressed_token(reader *self, int64_t token) {
    return add_token(self, &self->suppressed_tokens, token);
}

static trv_status add_stop_token(reader *self, int64_t token) {
    if (trv_map_get_integer(&self->known_stops, (uint64_t)token, &(uintptr_t){0})) {
        return TRV_OK;
    }
    TRV_TRY(trv_map_put_integer(&self->known_stops, (uint64_t)token, 0));
    return add_token(self, &self->stop_tokens, token);
}

// The setting is an id, a list of them, or null.
static trv_status add_tokens(reader *self, trv_status (*add)(reader *, int64_t token),
                             const trv_json *config, const char *key) {
    const trv_json *tokens = trv_json_find(config, key);
    bool is_list = trv_json_kind_of(tokens) == TRV_JSON_ARRAY;
    size_t count = is_list ? tokens->count : trv_json_kind_of(tokens) != TRV_JSON_NULL;
    for (size_t i = 0; i < count; i++) {
        int64_t token = 0;
        TRV_TRY(
            trv_annotate(trv_json_to_i64(is_list ? &tokens->items[i] : tokens, &token), "%s", key));
        TRV_TRY(add(self, token));
    }
    return TRV_OK;
}

// A GGUF file keeps one of a model's several end tokens, so the others are known by name.
static trv_status add_gguf_stop_tokens(reader *self) {
    static const char *const keys[] = {"tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id",
                                       "tokenizer.ggml.eom_token_id"};
    static const char *const names[] = {"<|endoftext|>", "<|im_end|>", "<|end_of_text|>",
                                        "<|eot_id|>",    "<|eom_id|>", "<eos>",
                                        "<end_of_turn>", "<turn|>"};
    for (size_t i = 0; i < TRV_COUNT_OF(keys); i++) {
        int64_t token = TRV_NO_TOKEN;
        TRV_TRY(trv_gguf_get_i64(self->checkpoint->gguf, keys[i], &token));
        TRV_TRY(add_stop_token(self, token));
    }

    const trv_model_definition *definition = self->definition;
    for (size_t i = 0; definition->chat_template && i < TRV_COUNT_OF(names); i++) {
        TRV_TRY(
            add_stop_token(self, trv_token_find(definition->tokenizer, trv_string_of(names[i]))));
    }
    return TRV_OK;
}

// As in transformers, a model that does not ask to be sampled is greedy, and one that does has a
// top-k of 50 unless it says otherwise.
static trv_status read_sampling(const reader *self, const trv_json *object, const char *scope) {
    trv_sampling *sampling = NULL;
    TRV_TRY(TRV_NEW(self->allocator, sampling, 1));
    trv_sampling_init(sampling);
    self->definition->sampling = sampling;

    trv_status status = TRV_OK;
    trv_settings settings = {object, scope, self->checkpoint->gguf != NULL, &status};
    bool is_stated = trv_setting(settings, NULL, "temp") || trv_setting(settings, NULL, "top_k") ||
                     trv_setting(settings, NULL, "top_p");
    if (trv_setting_flag(settings, "do_sample", NULL, is_stated)) {
        sampling->temperature = (float)trv_setting_number(settings, "temperature", "temp", 1);
        sampling->top_p = (float)trv_setting_number(settings, "top_p", "top_p", 1);
        sampling->min_p = (float)trv_setting_number(settings, "min_p", "min_p", 0);

        // Files written for other servers turn it off with -1.
        bool is_off = trv_string_is(trv_json_text(trv_setting(settings, "top_k", "top_k")), "-1");
        sampling->top_k = is_off ? 0 : trv_setting_count(settings, "top_k", "top_k", 50);
    }
    sampling->repetition_penalty =
        (float)trv_setting_scale(settings, "repetition_penalty", "penalty_repeat", 1);
    return status;
}

static trv_status read_gguf_generation(reader *self) {
    const char *scope = "general.sampling";
    const trv_json *settings = NULL;
    TRV_TRY(
        trv_settings_of_gguf(self->checkpoint->arena, self->checkpoint->gguf, scope, &settings));
    TRV_TRY(read_sampling(self, settings, scope));

    const trv_gguf_value *suppressed = NULL;
    TRV_TRY(trv_gguf_get_array(self->checkpoint->gguf, "tokenizer.ggml.suppress_tokens",
                               TRV_GGUF_INTEGER, &suppressed));
    for (size_t i = 0; suppressed && i < suppressed->count; i++) {
        TRV_TRY(add_suppressed_token(self, trv_gguf_i64_at(suppressed, i)));
    }
    return add_gguf_stop_tokens(self);
}

// `generation` may be NULL.
static trv_status read_generation_config(reader *self, const trv_json *generation) {
    TRV_TRY(read_sampling(self, generation, NULL));
    TRV_TRY(add_tokens(self, add_suppressed_token, generation, "suppress_tokens"));
    return add_tokens(self, add_stop_token, generation, "eos_token_id");
}

static trv_status read_folder_generation(reader *self) {
    const char *path = NULL;
    const trv_json *generation = NULL;
    TRV_TRY(read_json(self, "generation_config.json", &path, &generation));
    TRV_TRY(trv_annotate(read_generation_config(self, generation), "%s", path ? path : "sampling"));

    const trv_json *config = self->checkpoint->settings;
    const trv_json *fallbacks[] = {config, trv_json_find(config, "text_config")};
    for (size_t i = 0; i < TRV_COUNT_OF(fallbacks) && self->stop_tokens.count == 0; i++) {
        TRV_TRY(trv_annotate(add_tokens(self, add_stop_token, fallbacks[i], "eos_token_id"),
                             "%s: config.json", self->checkpoint->path));
    }

    // Fine-tuning for chat often changes the tokenizer's end token and leaves the config behind.
    const trv_model_definition *definition = self->definition;
    return definition->chat_template
               ? add_stop_token(self, trv_token_with_role(definition->tokenizer, TRV_TOKEN_END))
               : TRV_OK;
}

trv_status trv_checkpoint_read_defaults(const trv_checkpoint *checkpoint, trv_runtime *runtime,
                                        bool skip_tokenizer, trv_model_definition *definition) {
    reader self = {
        checkpoint, &checkpoint->arena->allocator, definition, {&checkpoint->arena->allocator}};
    if (!skip_tokenizer) {
        TRV_TRY(open_tokenizer(&self, runtime));
    }

    trv_string source = {0};
    if (definition->tokenizer) {
        TRV_TRY(find_template(&self, &source));
    }
    if (source.size > 0) {
        TRV_TRY(TRV_ALLOCATED(definition->chat_template = trv_string_copy(self.allocator, source)));
    }

    TRV_TRY(checkpoint->gguf ? trv_annotate(read_gguf_generation(&self), "%s", checkpoint->path)
                             : read_folder_generation(&self));
    definition->stop_tokens = self.stop_tokens.items;
    definition->stop_token_count = self.stop_tokens.count;
    definition->suppressed_tokens = self.suppressed_tokens.items;
    definition->suppressed_token_count = self.suppressed_tokens.count;
    return TRV_OK;
}
