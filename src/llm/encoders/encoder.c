// From a folder to an encoder.
#include "llm/encoders/encoder.h"

#include <trivet/device.h>

#include "base/arithmetic.h"
#include "base/number.h"
#include "base/options.h"
#include "base/runtime.h"
#include "llm/encoders/graph.h"
#include "llm/model_options.h"

void trv_encoder_options_init_sized(trv_encoder_options *options, size_t size) {
    trv_encoder_options defaults = {.size = sizeof defaults};
    trv_options_fill(options, size, &defaults);
}

bool trv_encoder_recognizes(trv_runtime *runtime, const char *path) {
    if (!runtime || !path) {
        return false;
    }

    trv_arena arena;
    trv_arena_init(&arena, &runtime->allocator);
    const trv_json *config = NULL;
    const char *file = trv_path_join(&arena.allocator, path, "config.json");
    trv_status status = file ? trv_json_parse_file(&arena, file, &config) : trv_out_of_memory();
    bool is_known =
        !status && trv_encoder_family_find(trv_json_text(trv_json_find(config, "model_type")));

    trv_status_release(status);
    trv_arena_clear(&arena);
    return is_known;
}

trv_status trv_encoder_find_prompt(const trv_encoder *encoder, trv_string name,
                                   const char **out_text) {
    char known[256] = "";
    for (size_t i = 0; i < encoder->info.prompt_count; i++) {
        const trv_encoder_prompt *prompt = &encoder->info.prompts[i];
        if (trv_string_is(name, prompt->name)) {
            *out_text = prompt->text;
            return TRV_OK;
        }
        size_t used = strlen(known);
        trv_format(known + used, sizeof known - used, "%s%s", used ? ", " : "", prompt->name);
    }
    return trv_fail(TRV_NOT_FOUND, "the model has no prompt named \"%.*s\": it has %s",
                    TRV_SHOW(name), known[0] ? known : "none");
}

static trv_status copy_prompts(trv_encoder *encoder, const trv_recipe *recipe) {
    const trv_allocator *allocator = &encoder->arena.allocator;
    trv_encoder_prompt *prompts = NULL;
    encoder->info.prompt_count = trv_json_member_count(recipe->prompts);
    TRV_TRY(TRV_NEW(allocator, prompts, encoder->info.prompt_count));
    encoder->info.prompts = prompts;

    for (size_t i = 0; i < encoder->info.prompt_count; i++) {
        const trv_json_member *prompt = &recipe->prompts->members[i];
        TRV_REQUIRE(prompt->value.kind == TRV_JSON_STRING || prompt->value.kind == TRV_JSON_NULL,
                    TRV_INVALID_DATA, "the prompt \"%.*s\" is not a string", TRV_SHOW(prompt->key));
        prompts[i].name = trv_string_copy(allocator, prompt->key);
        prompts[i].text = trv_string_copy(allocator, trv_json_text(&prompt->value));
        TRV_TRY(TRV_ALLOCATED(prompts[i].name && prompts[i].text));
    }

    encoder->pools_prompt = recipe->pools_prompt;
    encoder->default_prompt = "";
    return recipe->default_prompt_name.size > 0
               ? trv_encoder_find_prompt(encoder, recipe->default_prompt_name,
                                         &encoder->default_prompt)
               : TRV_OK;
}

static trv_status describe(trv_encoder *encoder, const trv_checkpoint *checkpoint,
                           const trv_recipe *recipe, const trv_encoder_graph *graph) {
    bool reranks = recipe->task == TRV_ENCODER_RERANKS;
    TRV_REQUIRE(!reranks || graph->result_size == 1, TRV_UNSUPPORTED,
                "expected a reranker to give one score, found %zu", graph->result_size);
    encoder->result_size = graph->result_size;
    encoder->vocabulary_size = (size_t)checkpoint->config.vocabulary_size;

    trv_writer head = {&encoder->arena.allocator};
    trv_recipe_describe(recipe, &head);
    encoder->info.head = head.bytes.items;
    encoder->info.architecture = checkpoint->family->model_type;
    encoder->info.parameter_count = graph->parameter_count;
    encoder->info.weight_bytes = graph->weight_bytes;
    encoder->info.task = recipe->task;
    encoder->info.embedding_size = reranks ? 0 : graph->result_size;
    TRV_TRY(trv_writer_status(&head));
    return copy_prompts(encoder, recipe);
}

// A model with one type of token, as RoBERTa is, takes no notice of the template's types.
static trv_status settle_types(trv_token_layout *layout, const trv_checkpoint *checkpoint,
                               const trv_recipe *recipe) {
    trv_status status = TRV_OK;
    trv_settings settings = {checkpoint->settings, .status = &status};
    bool has_types =
        trv_encoder_family_of(checkpoint)->has_token_types && !recipe->ignores_token_types;
    int64_t count = has_types ? trv_setting_size(settings, "type_vocab_size", NULL, 2) : 1;
    TRV_TRY(status);

    for (trv_layout_part *part = layout->parts; part < layout->parts + layout->count; part++) {
        part->type = count > 1 ? part->type : 0;
        TRV_REQUIRE(part->type < count, TRV_INVALID_DATA,
                    "the tokenizer gives the token type %d, but the model has %lld", part->type,
                    (long long)count);
    }
    return TRV_OK;
}

static trv_status settle_layout(trv_encoder *encoder, const trv_checkpoint *checkpoint,
                                const trv_recipe *recipe) {
    encoder->layout =
        trv_tokenizer_layout(encoder->info.tokenizer, recipe->task == TRV_ENCODER_RERANKS);
    TRV_REQUIRE(encoder->layout.count > 0, TRV_INVALID_DATA,
                "the tokenizer has no usable template for a pair");
    TRV_TRY(settle_types(&encoder->layout, checkpoint, recipe));

    encoder->tokenizer_flags = recipe->lowercases ? TRV_LOWERCASE_TEXT : 0;
    encoder->cuts_left = recipe->cuts_left;
    return TRV_OK;
}

static trv_status settle_length(trv_encoder *encoder, const trv_checkpoint *checkpoint,
                                const trv_recipe *recipe, size_t wanted) {
    trv_status status = TRV_OK;
    trv_settings settings = {checkpoint->settings, .status = &status};
    encoder->padding_token = trv_encoder_family_of(checkpoint)->counts_from_padding
                                 ? (int32_t)trv_setting_count(settings, "pad_token_id", NULL, 1)
                                 : TRV_NO_TOKEN;
    TRV_TRY(status);

    size_t most =
        (size_t)TRV_MAX(checkpoint->config.context_length - (encoder->padding_token + 1), 0);
    size_t usual = recipe->max_tokens > 0 ? TRV_MIN((size_t)recipe->max_tokens, most) : most;
    TRV_REQUIRE(wanted <= most, TRV_OUT_OF_RANGE,
                "a limit of %zu tokens was asked for, and the model has %zu positions", wanted,
                most);
    encoder->info.max_tokens = wanted > 0 ? wanted : usual;

    size_t text_count = recipe->task == TRV_ENCODER_RERANKS ? 2 : 1;
    TRV_REQUIRE(encoder->info.max_tokens >= encoder->layout.count, TRV_OUT_OF_RANGE,
                "a limit of %zu tokens leaves no room beside the %zu special ones",
                encoder->info.max_tokens, encoder->layout.count - text_count);
    encoder->text_room = encoder->info.max_tokens - (encoder->layout.count - text_count);
    return TRV_OK;
}

static trv_status assemble(trv_encoder *encoder, trv_session *session,
                           const trv_checkpoint *checkpoint, const trv_recipe *recipe,
                           const trv_encoder_options *options) {
    trv_encoder_graph graph;
    TRV_TRY(settle_layout(encoder, checkpoint, recipe));
    TRV_TRY(settle_length(encoder, checkpoint, recipe, options->max_tokens));
    TRV_TRY(trv_encoder_graph_build(checkpoint, recipe, encoder->runtime, options->weight_dtype,
                                    &graph));
    TRV_TRY(describe(encoder, checkpoint, recipe, &graph));

    trv_compile_options compile_options;
    trv_compile_options_init(&compile_options);
    compile_options.cache_key = graph.cache_key;
    encoder->is_on_device = !trv_session_get_device_info(session)->is_host;
    return trv_session_compile(session, graph.module, &compile_options, &encoder->info.executable);
}

static trv_status load(trv_encoder *encoder, trv_arena *scratch, trv_session *session,
                       const char *path, const trv_encoder_options *given) {
    trv_encoder_options options;
    trv_encoder_options_init(&options);
    TRV_TRY(trv_options_copy(&options, given));
    TRV_TRY(trv_check_weight_dtype(options.weight_dtype));

    const trv_checkpoint *checkpoint = NULL;
    trv_recipe recipe;
    TRV_TRY(trv_encoder_checkpoint_open(scratch, path, &checkpoint));
    TRV_TRY(trv_recipe_read(checkpoint, &recipe));
    TRV_TRY(trv_tokenizer_load(encoder->runtime, path, &encoder->info.tokenizer));
    return trv_annotate(assemble(encoder, session, checkpoint, &recipe, &options), "%s", path);
}

trv_status trv_encoder_load(trv_session *session, const char *path,
                            const trv_encoder_options *options, trv_encoder **out_encoder) {
    TRV_REQUIRE_ARGUMENT(out_encoder);
    *out_encoder = NULL;
    TRV_REQUIRE_ARGUMENT(session);
    TRV_REQUIRE_ARGUMENT(path);

    trv_runtime *runtime = trv_session_runtime(session);
    trv_encoder *encoder = NULL;
    TRV_TRY(TRV_NEW(&runtime->allocator, encoder, 1));
    encoder->runtime = trv_runtime_retain(runtime);
    trv_arena_init(&encoder->arena, &runtime->allocator);

    trv_arena scratch;
    trv_arena_init(&scratch, &runtime->allocator);
    trv_status status = load(encoder, &scratch, session, path, options);
    trv_arena_clear(&scratch);

    if (status) {
        trv_encoder_release(encoder);
        return status;
    }
    *out_encoder = encoder;
    return TRV_OK;
}

trv_encoder *trv_encoder_retain(trv_encoder *encoder) {
    if (encoder) {
        trv_refcount_retain(&encoder->references);
    }
    return encoder;
}

void trv_encoder_release(trv_encoder *encoder) {
    if (encoder && trv_refcount_release(&encoder->references)) {
        trv_executable_release(encoder->info.executable);
        trv_tokenizer_release(encoder->info.tokenizer);
        trv_arena_clear(&encoder->arena);
        trv_runtime_free_handle(encoder->runtime, encoder);
    }
}

const trv_encoder_info *trv_encoder_get_info(const trv_encoder *encoder) {
    return encoder ? &encoder->info : NULL;
}
