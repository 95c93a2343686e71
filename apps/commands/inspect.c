// `trivet inspect`: what a model is, and what it takes to run.
#include <inttypes.h>
#include <stdio.h>

#include "command.h"
#include "device.h"
#include "graph_model.h"
#include "hub/hub.h"
#include "language_model.h"
#include "output.h"
#include "tensor_file.h"

static bool show_graph;
static bool show_plan;

static const option inspect_options[] = {
    {0, "graph", NULL, "List the compiled graph", .flag = &show_graph},
    {0, "plan", NULL, "List the segments, kernels and memory of a graph's run", .flag = &show_plan},
    {0},
};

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

static trv_status inspect_language_model(language_model *loaded, void *user) {
    (void)user;
    trv_executable *executable = loaded->info->executable;
    trv_tensor *listing = NULL;
    trv_tensor *plan = NULL;
    TRY(show_graph ? trv_module_print(trv_executable_module(executable), &listing) : TRV_OK);

    trv_status status = show_plan ? plan_one_token(executable, &plan) : TRV_OK;
    if (!status) {
        show(loaded, listing, plan);
    }
    trv_tensor_release(listing);
    trv_tensor_release(plan);
    return status;
}

static trv_status run(text_list operands) {
    if (is_sparse_file(operands.items[0])) {
        return inspect_sparse_file(operands.items[0]);
    }
    if (is_graph_file(operands.items[0])) {
        return inspect_graph(operands.items[0], show_graph, show_plan);
    }
    return with_language_model(operands.items[0], TO_DESCRIBE, inspect_language_model, NULL);
}

const command inspect_command = {
    .name = "inspect",
    .operands = "MODEL",
    .summary = "Describe a model",
    .example = "HuggingFaceTB/SmolLM2-135M-Instruct",
    .least_operands = 1,
    .most_operands = 1,
    .options = {inspect_options, model_options, graph_options, split_options, runtime_options,
                device_options, hub_options, output_options},
    .run = run,
};
