// `trivet serve`: the options of the server in ../server.
#include "command.h"
#include "device.h"
#include "hub/hub.h"
#include "language/sampling.h"
#include "server/server.h"

static server_settings settings = {
    .host = "127.0.0.1",
    .port = 8080,
    .parallel = 16,
    .queue = 128,
    .connections = 1024,
    .idle_seconds = 60,
};

static text_list aliases;
static const char *template_file;
static size_t body_mebibytes = 16;
static size_t kv_mebibytes;
static size_t prefix_mebibytes = 512;

static const option serve_options[] = {
    {0, "port", "N", "The port (default: 8080); 0 takes any that is free", .count = &settings.port,
     .most = 65535},
    {0, "host", "ADDRESS", "Where to listen (default: 127.0.0.1)", .text = &settings.host},
    {0, "api-key", "KEY", "Require this key (default: $TRIVET_API_KEY)", .text = &settings.api_key},
    {0, "allow-origin", "ORIGIN", "Let pages from there, or *, call the API; may be repeated",
     .list = &settings.allowed_origins},
    {0, "allow-host", "NAME", "Answer to this host name, or *; may be repeated",
     .list = &settings.allowed_hosts},
    {0, "alias", "NAME", "A model's name in the API; repeat it for each, in order",
     .list = &aliases},
    {0, "template", "FILE", "A Jinja chat template, in place of the models' own",
     .text = &template_file},
    {0, "parallel", "N", "Answers that a model decodes together (default: 16)",
     .count = &settings.parallel, .least = 1, .most = 256},
    {0, "queue", "N", "Requests that may wait beside those (default: 128)",
     .count = &settings.queue, .most = 65536},
    {0, "max-connections", "N", "Open connections (default: 1024)", .count = &settings.connections,
     .least = 1, .most = 65536},
    {0, "max-body", "MIB", "The size of a request's body (default: 16)", .count = &body_mebibytes,
     .least = 1, .most = 1024},
    {0, "idle-timeout", "SECONDS", "How long to wait for a client (default: 60)",
     .count = &settings.idle_seconds, .least = 1, .most = 86400},
    {0, "kv-limit", "MIB", "Each model's KV cache (default: half the memory for all)",
     .count = &kv_mebibytes, .least = 1, .most = 1e9},
    {0, "prefix-cache", "MIB", "The part of it that keeps past prompts (default: 512)",
     .count = &prefix_mebibytes, .most = 1e9},
    {'v', "verbose", NULL, "Log a line for each request", .flag = &settings.is_verbose},
    {0},
};

static trv_status run(text_list operands) {
    if (aliases.count > operands.count) {
        usage_error("there are more aliases than models");
    }
    if (settings.api_key && !settings.api_key[0]) {
        usage_error("--api-key is empty");
    }
    settings.api_key = settings.api_key ? settings.api_key : environment("TRIVET_API_KEY");
    settings.body_bytes = body_mebibytes * MIB;
    settings.prefix_bytes = (uint64_t)prefix_mebibytes * MIB;

    input_text template = {0};
    if (template_file) {
        TRY(read_text(template_file, KEEP_LINE_ENDS, &template));
    }

    model_list models = {0};
    trv_status status =
        open_models(operands, aliases, template.data, (uint64_t)kv_mebibytes * MIB, &models);
    if (!status) {
        status = serve(settings, &models);
    }
    close_models(&models);
    return status;
}

const command serve_command = {
    .name = "serve",
    .operands = "MODEL ...",
    .summary = "Serve models over an OpenAI-compatible API",
    .example = "HuggingFaceTB/SmolLM2-135M-Instruct sentence-transformers/all-MiniLM-L6-v2",
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .options = {serve_options, sampling_options, draft_options, model_options, runtime_options,
                device_options, hub_options},
    .run = run,
};
