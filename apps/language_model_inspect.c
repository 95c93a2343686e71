// `trivet inspect` for a language model.
#include <inttypes.h>
#include <stdio.h>

#include "device.h"
#include "graph_model.h"
#include "language_model.h"
#include "output.h"
#include "report.h"

typedef struct listings {
    bool graph;
    bool plan;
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

static void show_defaults(const trv_model_info *info) {
    const trv_sampling *sampling = info->sampling;
    if (wants_json()) {
        put_tokens("stop_tokens", info->stop_tokens, info->stop_token_count);
        put_open("sampling", '{');
        put_real("temperature", sampling->temperature);
        put_count("top_k", sampling->top_k);
        put_real("top_p", sampling->top_p);
        put_real("min_p", sampling->min_p);
        put_real("repetition_penalty", sampling->repetition_penalty);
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
                          sampling->temperature, sampling->top_k, sampling->top_p, sampling->min_p,
                          sampling->repetition_penalty));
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
    show_defaults(info);
}

// One step of decoding, with every size that the graph leaves open taken as 1.
static trv_status plan_one_token(trv_executable *executable, trv_tensor **out_listing) {
    const trv_module *module = trv_executable_module(executable);
    trv_run_options options;
    trv_run_options_init(&options);
    options.function = trv_module_find(module, "draft") ? "draft" : "prefill";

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

static void show(const language_model *loaded, const trv_tensor *listing, const trv_tensor *plan) {
    if (wants_json()) {
        put_open(NULL, '{');
        put_open("segments", '[');
        put_open(NULL, '{');
        put_text("device", device_name());
        put_close('}');
        put_close(']');
    }

    show_facts(loaded);
    show_listing("graph", listing);
    show_listing("plan", plan);
    if (wants_json()) {
        put_close('}');
    }
}

static trv_status inspect_loaded(language_model *loaded, void *user) {
    const listings *wanted = user;
    trv_executable *executable = loaded->info->executable;
    trv_tensor *listing = NULL;
    trv_tensor *plan = NULL;
    TRY(wanted->graph ? trv_module_print(trv_executable_module(executable), &listing) : TRV_OK);

    trv_status status = wanted->plan ? plan_one_token(executable, &plan) : TRV_OK;
    if (!status) {
        show(loaded, listing, plan);
    }
    trv_tensor_release(listing);
    trv_tensor_release(plan);
    return status;
}

trv_status inspect_language_model(const char *name, bool shows_graph, bool shows_plan) {
    listings wanted = {shows_graph, shows_plan};
    return with_language_model(name, TO_DESCRIBE, inspect_loaded, &wanted);
}
