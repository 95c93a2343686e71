// `trivet inspect` for a language model or an encoder.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "device.h"
#include "graphs/model.h"
#include "hub/hub.h"
#include "language/encoder.h"
#include "language/model.h"
#include "output.h"
#include "report.h"

typedef struct listings {
    bool shows_graph;
    bool shows_plan;
    trv_tensor *graph;
    trv_tensor *plan;
} listings;

static void show_text(const char *key, const char *label, const char *text) {
    if (wants_json()) {
        put_text(key, text);
    } else {
        printf("%-18s %s\n", label, text ? text : "unknown");
    }
}

// People get `text` in place of the number, unless it is NULL.
static void show_count(const char *key, const char *label, uint64_t count, const char *text) {
    if (wants_json()) {
        put_count(key, count);
    } else {
        show_text(key, label, text ? text : format_text("%" PRIu64, count));
    }
}

static void show_boolean(const char *key, const char *label, bool truth) {
    if (wants_json()) {
        put_boolean(key, truth);
    } else {
        show_text(key, label, truth ? "yes" : "no");
    }
}

static void show_defaults(const trv_model *model) {
    const trv_model_info *info = trv_model_get_info(model);
    trv_sampling sampling;
    trv_model_get_sampling(model, &sampling);
    if (wants_json()) {
        put_tokens("stop_tokens", info->stop_tokens, info->stop_token_count);
        put_open("sampling", '{');
        put_real("temperature", sampling.temperature);
        put_count("top_k", sampling.top_k);
        put_real("top_p", sampling.top_p);
        put_real("min_p", sampling.min_p);
        put_real("repetition_penalty", sampling.repetition_penalty);
        put_close('}');
        return;
    }

    const char *ids = info->stop_token_count > 0 ? "" : "none";
    for (size_t i = 0; i < info->stop_token_count; i++) {
        ids = format_text("%s%s%" PRId32, ids, i > 0 ? " " : "", info->stop_tokens[i]);
    }
    show_text(NULL, "stop tokens", ids);
    show_text(NULL, "sampling",
              format_text("--temp %g --top-k %zu --top-p %g --min-p %g --repeat-penalty %g",
                          sampling.temperature, sampling.top_k, sampling.top_p, sampling.min_p,
                          sampling.repetition_penalty));
}

static void show_facts(const language_model *loaded) {
    const trv_model_info *info = loaded->info;
    uint64_t token_bytes = info->page_bytes / info->page_size;

    show_text("path", "path", loaded->path);
    show_text("architecture", "architecture", info->architecture);
    show_count("parameters", "parameters", info->parameter_count, NULL);
    show_count("weight_bytes", "weights", info->weight_bytes, format_size(info->weight_bytes));
    show_count("vocabulary_size", "vocabulary", info->vocabulary_size, NULL);
    show_count("embedding_size", "embedding size", info->embedding_size, NULL);
    show_count("context_length", "context length", info->context_length, NULL);
    show_count("kv_bytes_per_token", "KV cache", token_bytes,
               format_text("%s a token, %s when full", format_size(token_bytes),
                           format_size(token_bytes * info->context_length)));
    show_text("shapes", "shapes", info->shapes == TRV_SHAPES_STATIC ? "static" : "dynamic");
    show_boolean("tokenizer", "tokenizer", info->tokenizer != NULL);
    show_boolean("chat_template", "chat template", info->chat_template != NULL);
    show_defaults(loaded->model);
}

static void show_encoder_facts(const char *path, const trv_encoder_info *info) {
    show_text("path", "path", path);
    show_text("architecture", "architecture", info->architecture);
    show_text("task", "task", info->task == TRV_ENCODER_EMBEDS ? "embed" : "rerank");
    show_count("parameters", "parameters", info->parameter_count, NULL);
    show_count("weight_bytes", "weights", info->weight_bytes, format_size(info->weight_bytes));
    show_count("vocabulary_size", "vocabulary", trv_tokenizer_vocabulary_size(info->tokenizer),
               NULL);
    if (info->task == TRV_ENCODER_EMBEDS) {
        show_count("embedding_size", "embedding size", info->embedding_size, NULL);
    }
    show_count("max_tokens", "most tokens", info->max_tokens, NULL);
    show_text("head", "head", info->head);

    for (size_t i = 0; !wants_json() && i < info->prompt_count; i++) {
        const trv_encoder_prompt *prompt = &info->prompts[i];
        show_text(NULL, format_text("prompt %s", prompt->name),
                  json_quote(prompt->text, strlen(prompt->text)));
    }
    if (wants_json()) {
        put_open("prompts", '{');
        for (size_t i = 0; i < info->prompt_count; i++) {
            put_text(info->prompts[i].name, info->prompts[i].text);
        }
        put_close('}');
    }
}

// One step of decoding, with every size that the graph leaves open taken as 1.
static trv_status plan_one_token(trv_executable *executable, trv_tensor **out_listing) {
    const trv_module *module = trv_executable_module(executable);
    trv_run_options options;
    trv_run_options_init(&options);
    options.function =
        trv_module_find(module, "prefill") ? "prefill" : trv_module_function_name(module, 0);

    size_t count = 0;
    const trv_port *ports = trv_function_inputs(trv_module_find(module, options.function), &count);
    trv_type *types = keep(allocate(count, sizeof *types));
    for (size_t i = 0; i < count; i++) {
        types[i] = ports[i].type;
        for (int64_t *dim = types[i].dims; dim < types[i].dims + types[i].rank; dim++) {
            *dim = trv_dim_is_symbol(*dim) ? 1 : *dim;
        }
    }
    return trv_executable_print_plan(executable, types, count, &options, out_listing);
}

// Opens the report, which ends with the listings.
static trv_status start_report(trv_executable *executable, listings *wanted) {
    TRY(wanted->shows_graph ? trv_module_print(trv_executable_module(executable), &wanted->graph)
                            : TRV_OK);
    TRY(wanted->shows_plan ? plan_one_token(executable, &wanted->plan) : TRV_OK);
    if (wants_json()) {
        put_open(NULL, '{');
        put_open("segments", '[');
        put_open(NULL, '{');
        put_text("device", device_name());
        put_close('}');
        put_close(']');
    }
    return TRV_OK;
}

static void end_report(const listings *wanted) {
    show_listing("graph", wanted->graph);
    show_listing("plan", wanted->plan);
    if (wants_json()) {
        put_close('}');
    }
}

static trv_status inspect_loaded(language_model *loaded, void *wanted) {
    TRY(start_report(loaded->info->executable, wanted));
    show_facts(loaded);
    end_report(wanted);
    return TRV_OK;
}

static trv_status inspect_encoder(const char *path, listings *wanted) {
    trv_encoder *encoder = NULL;
    TRY(load_encoder(path, chosen_weight_dtype(), &encoder));

    const trv_encoder_info *info = trv_encoder_get_info(encoder);
    trv_status status = start_report(info->executable, wanted);
    if (!status) {
        show_encoder_facts(path, info);
        end_report(wanted);
    }
    trv_encoder_release(encoder);
    return status;
}

trv_status inspect_language_model(const char *name, bool shows_graph, bool shows_plan) {
    const char *path = NULL;
    TRY(find_model(name, NEED_EVERYTHING, &path));

    listings wanted = {shows_graph, shows_plan};
    trv_status status = is_encoder_folder(path)
                            ? inspect_encoder(path, &wanted)
                            : with_language_model(path, TO_DESCRIBE, inspect_loaded, &wanted);
    trv_tensor_release(wanted.graph);
    trv_tensor_release(wanted.plan);
    return status;
}
