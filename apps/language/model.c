// Loads a language model and its draft model, and makes the context.
#include "language/model.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include <trivet/encoder.h>

#include "device.h"
#include "hub/hub.h"
#include "ranks.h"
#include "report.h"

static size_t context_length;
static trv_dtype weight_dtype;
static trv_dtype kv_dtype = TRV_F16;
static size_t chunk_size;
static bool static_shapes;
static trv_dtype activation_dtype = TRV_F32;
static bool asynchronous_prefill;
static size_t device_steps = 1;

static const char *draft;
static size_t draft_length;
static bool always_draft;

const option model_options[] = {
    {'c', "context", "N", "The most tokens in the context (default: the model's)",
     .count = &context_length},
    {0, "quant", "TYPE", "Convert the weights: f32, f16, bf16, q16, q8_0, q4_0, ...",
     .dtype = &weight_dtype},
    {0, "kv", "TYPE", "The KV cache's type: f32, f16 (default) or q8_0", .dtype = &kv_dtype,
     .choices = "f32|f16|q8_0"},
    {0, "chunk", "N", "The most prompt tokens in one run of the graph", .count = &chunk_size,
     .least = 1},
    {0, "static", NULL, "Use fixed shapes: padded prefills and a fixed KV cache",
     .flag = &static_shapes},
    {0, "activations", "TYPE", "On a device: f32 (default) or f16", .dtype = &activation_dtype,
     .choices = "f32|f16"},
    {0, "async-prefill", NULL, "On a device: do not wait for the end of a prefill",
     .flag = &asynchronous_prefill},
    {0, "device-steps", "N", "On a device: decode and sample N tokens in a row there",
     .count = &device_steps, .least = 1},
    {0},
};

const option draft_options[] = {
    {0, "draft", "ngram|MODEL", "Guess tokens ahead; changes the speed and nothing else",
     .text = &draft},
    {0, "draft-length", "N", "The most tokens in one guess", .count = &draft_length, .least = 1},
    {0, "always-draft", NULL, "Keep guessing even while it does not pay", .flag = &always_draft},
    {0},
};

trv_dtype chosen_weight_dtype(void) {
    return weight_dtype;
}

bool chunk_is_given(void) {
    return chunk_size > 0;
}

static trv_status load(trv_session *session, const char *path, model_use use, uint64_t kv_limit,
                       trv_model **out_model) {
    if (trv_encoder_recognizes(trv_session_runtime(session), path)) {
        return fail(
            "%s is an encoder, which cannot generate text: use `trivet embed` or `trivet rerank`",
            path);
    }

    trv_model_options options;
    trv_model_options_init(&options);
    options.weight_dtype = weight_dtype;
    options.kv_dtype = kv_dtype;
    options.kv_limit = kv_limit;
    options.context_length = context_length;
    options.shapes = static_shapes ? TRV_SHAPES_STATIC : TRV_SHAPES_AUTOMATIC;
    options.activation_dtype = activation_dtype;
    options.asynchronous_prefill = asynchronous_prefill;
    options.device_steps = device_steps;
    options.skip_tokenizer = use == WITH_TOKENS_ONLY;
    trv_status status = trv_model_load(session, path, &options, out_model);
    bool may_retry = use == WITH_TEXT_IF_POSSIBLE || use == TO_DESCRIBE;
    if (!may_retry || trv_status_code(status) != TRV_UNSUPPORTED) {
        return status;
    }

    options.skip_tokenizer = true;
    trv_status retried = trv_model_load(session, path, &options, out_model);
    if (!retried) {
        note("trivet: going on without a tokenizer: %s", trv_status_message(status));
    }
    trv_status_release(status);
    return retried;
}

typedef struct search {
    const char *name;
    model_need need;
    const char **out_path;
} search;

static trv_status run_search(void *user) {
    const search *wanted = user;
    return find_model(wanted->name, wanted->need, wanted->out_path);
}

// Ranks take turns, so that a model is downloaded once for each cache.
static trv_status find(const char *name, model_use use, const char **out_path) {
    search wanted = {name, use == WITH_TOKENS_ONLY ? NEED_WEIGHTS : NEED_EVERYTHING, out_path};
    return take_turns(run_search, &wanted);
}

static trv_status create_context(language_model *loaded) {
    trv_context_settings settings;
    trv_context_settings_init(&settings);
    settings.chunk_size = chunk_size ? chunk_size : settings.chunk_size;
    settings.draft_length = draft_length ? draft_length : settings.draft_length;
    settings.always_draft = always_draft;

    if (draft && strcmp(draft, "ngram") == 0) {
        settings.drafter = TRV_DRAFTER_NGRAM;
    } else if (draft) {
        // Its tokenizer serves only to check that the two vocabularies agree.
        model_use use = loaded->info->tokenizer ? WITH_TEXT_IF_POSSIBLE : WITH_TOKENS_ONLY;
        const char *path = NULL;
        settings.drafter = TRV_DRAFTER_MODEL;
        TRY(find(draft, use, &path));
        TRY(load(loaded->session, path, use, 0, &settings.draft_model));
    }

    trv_status status = trv_context_create(loaded->model, &settings, &loaded->context);
    trv_model_release(settings.draft_model);
    return status;
}

static trv_status open_model(const char *name, model_use use, language_model *loaded) {
    TRY(open_session(&loaded->session));
    TRY(find(name, use, &loaded->path));
    TRY(load(loaded->session, loaded->path, use, 0, &loaded->model));

    loaded->info = trv_model_get_info(loaded->model);
    return use == TO_DESCRIBE ? TRV_OK : create_context(loaded);
}

trv_status open_language_model(trv_session *session, const char *path, uint64_t kv_limit,
                               language_model *out_loaded) {
    *out_loaded = (language_model){path, trv_session_retain(session)};
    TRY(load(session, path, WITH_TEXT, kv_limit, &out_loaded->model));
    out_loaded->info = trv_model_get_info(out_loaded->model);
    return create_context(out_loaded);
}

void close_language_model(language_model *loaded) {
    trv_context_release(loaded->context);
    trv_model_release(loaded->model);
    trv_session_release(loaded->session);
}

trv_status with_language_model(const char *name, model_use use,
                               trv_status (*job)(language_model *, void *user), void *user) {
    language_model loaded = {0};
    trv_status status = open_model(name, use, &loaded);
    if (!status) {
        status = job(&loaded, user);
    }

    close_language_model(&loaded);
    return status;
}

void print_ids(token_list tokens) {
    for (size_t i = 0; i < tokens.count; i++) {
        printf("%s%" PRId32, i > 0 ? " " : "", tokens.items[i]);
    }
    putchar('\n');
}

trv_status encode_text(const trv_tokenizer *tokenizer, input_text text, uint32_t flags,
                       token_list *out_tokens) {
    if (!tokenizer) {
        return fail("the model has no tokenizer (a tokenizer.json, or one in its GGUF file), so it "
                    "cannot read text; `trivet generate --tokens` takes ids");
    }

    // A token for each byte is nearly always enough, and pages that stay unused cost nothing.
    size_t count = text.size + 8;
    size_t capacity = 0;
    int32_t *tokens = NULL;
    while (count > capacity) {
        capacity = count;
        tokens = keep(allocate(capacity, sizeof *tokens));
        TRY(trv_tokenizer_encode(tokenizer, text.data, text.size, flags, tokens, capacity, &count));
    }

    *out_tokens = (token_list){tokens, count};
    return TRV_OK;
}

double log_sum_exp(const float *logits, size_t count) {
    float peak = -INFINITY;
    for (size_t i = 0; i < count; i++) {
        peak = logits[i] > peak ? logits[i] : peak;
    }

    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum += expf(logits[i] - peak);
    }
    return log(sum) + peak;
}
