// Workloads on language models.
#include <string.h>

#include "promises/workloads.h"

enum {
    VOCABULARY = 258,
    PROMPT = 70, // More than a page.
};

static trv_status load_model(client *self, const char *name) {
    const char *path = client_path(self, name);
    STEP(self, trv_model_load(self->shared.session, path, NULL, &self->shared.model));
    return TRV_OK;
}

static trv_status start_context(client *self, trv_drafter drafter, trv_context **out_context) {
    MAKE(self, context, context, trv_context_create, self->shared.model, NULL);
    trv_context_settings settings;
    trv_context_settings_init(&settings);
    settings.drafter = drafter;
    settings.draft_model = drafter == TRV_DRAFTER_MODEL ? self->shared.model : NULL;
    settings.draft_length = 2;
    settings.always_draft = true;
    STEP(self, trv_context_set_settings(context, &settings));

    trv_sampling sampling;
    trv_sampling_init(&sampling);
    sampling.temperature = 0.5F;
    sampling.top_p = 0.9F;
    sampling.repetition_penalty = 1.1F;
    sampling.seed = self->variant;
    STEP(self, trv_context_set_sampling(context, &sampling));
    *out_context = context;
    return TRV_OK;
}

static trv_status prepare_chat(client *self) {
    return load_model(self, "llama.gguf");
}

static trv_status render(client *self, const trv_prompt **out_prompt) {
    const char *system = "{\"role\": \"system\", \"content\": \"Be bref, s'il te plaît.\"}";
    const char *question = &"ab ab ab 1234 ab ab"[self->variant];
    MAKE(self, chat, chat, trv_chat_create, self->shared.model, NULL);
    STEP(self, trv_chat_add_json(chat, system, strlen(system)));
    STEP(self, trv_chat_add(chat, "user", question, strlen(question)));
    STEP(self, trv_chat_render(chat, out_prompt));

    const trv_tokenizer *tokenizer = trv_model_get_info(self->shared.model)->tokenizer;
    char text[128];
    size_t size = 0;
    STEP(self, trv_tokenizer_decode(tokenizer, (*out_prompt)->tokens, (*out_prompt)->token_count, 0,
                                    text, sizeof text, &size));
    note_bytes(self, text, size);
    return TRV_OK;
}

// Candidates may take their turns in any order, so each has a digest of its own.
static trv_status pull(client *self, trv_generation *generation) {
    const trv_piece *piece = NULL;
    uint64_t digests[2] = {0};
    uint64_t before = self->digest;
    do {
        STEP(self, trv_generation_next(generation, &piece));
        if (piece) {
            self->digest = digests[piece->candidate];
            note_bytes(self, &piece->token, sizeof piece->token);
            note_bytes(self, piece->text, piece->text_size);
            note_bytes(self, piece->alternatives,
                       piece->alternative_count * sizeof *piece->alternatives);
            digests[piece->candidate] = self->digest;
        }
    } while (piece);

    self->digest = before;
    note_bytes(self, digests, sizeof digests);
    return TRV_OK;
}

static trv_status use_chat(client *self) {
    const trv_prompt *prompt = NULL;
    trv_context *contexts[2];
    TRV_TRY(render(self, &prompt));
    TRV_TRY(start_context(self, TRV_DRAFTER_NGRAM, &contexts[0]));
    TRV_TRY(start_context(self, TRV_DRAFTER_NONE, &contexts[1]));

    trv_generation_options options;
    trv_generation_options_init(&options);
    options.max_tokens = 16;
    options.json_trigger = "<call>";
    options.triggered_schema = "{\"enum\": [[1, 2], {\"a\": true}]}";
    options.stop_strings = (const char *[]){"never"};
    options.stop_string_count = 1;
    MAKE(self, generation, call, trv_generation_create, contexts[0], prompt->tokens,
         prompt->token_count, &options);

    trv_generation_options_init(&options);
    options.max_tokens = 8;
    options.json_schema = "{\"type\": \"array\", \"items\": {\"type\": \"integer\"}}";
    options.candidate_count = 2;
    options.log_probabilities = true;
    options.alternative_count = 2;
    MAKE(self, generation, lists, trv_generation_create, contexts[1], prompt->tokens,
         prompt->token_count, &options);

    STEP(self, trv_generation_advance((trv_generation *[]){call, lists}, 2));
    self->late_failures = self->hindrance ? 2 : 0; // Each may keep one for its next pull.
    TRV_TRY(pull(self, call));
    TRV_TRY(pull(self, lists));
    STEP(self, trv_generation_choose(lists, 1));
    note_bytes(self, trv_context_tokens(contexts[1]),
               trv_context_step(contexts[1]) * sizeof(int32_t));
    return TRV_OK;
}

const workload chat_workload = {prepare_chat, use_chat};

static trv_status prepare_contexts(client *self) {
    return load_model(self, "llama");
}

static trv_status decode_forks(client *self, trv_context *context) {
    trv_context *forks[2];
    STEP(self, trv_context_fork(context, 2, forks));
    own_context(self, forks[0]);
    own_context(self, forks[1]);
    for (int round = 0; round < 3; round++) {
        int32_t tokens[2];
        STEP(self, trv_context_decode_batch(forks, 2, tokens));
        note_bytes(self, tokens, sizeof tokens);
    }
    return TRV_OK;
}

static trv_status use_contexts(client *self) {
    int32_t tokens[PROMPT];
    uint64_t seed = self->variant;
    for (size_t i = 0; i < PROMPT; i++) {
        tokens[i] = (int32_t)random_below(&seed, VOCABULARY);
    }

    trv_context *context = NULL;
    TRV_TRY(start_context(self, TRV_DRAFTER_MODEL, &context));
    STEP(self, trv_context_prefill(context, tokens, PROMPT));
    for (int i = 0; i < 4; i++) {
        STEP(self, trv_context_decode(context, &tokens[i]));
    }
    note_bytes(self, tokens, sizeof tokens);

    const char *path = client_path(self, "context");
    STEP(self, trv_context_save(context, path));
    MAKE(self, context, clone, trv_context_clone, context);
    STEP(self, trv_context_set_step(clone, 5));
    TRV_TRY(decode_forks(self, clone));

    float logits[2 * VOCABULARY];
    STEP(self, trv_context_restore(clone, path));
    STEP(self, trv_context_decode_logits(clone, tokens, 2, logits, sizeof logits / sizeof *logits));
    note_bytes(self, logits, sizeof logits);

    float row[32];
    STEP(self, trv_model_embed_tokens(self->shared.model, tokens, 1, row, 32, NULL, 0));
    STEP(self, trv_context_prefill_embeddings(context, row, NULL, 1));
    return decode_forks(self, context);
}

const workload context_workload = {prepare_contexts, use_contexts};
