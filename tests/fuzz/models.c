// The targets for checkpoints and saved contexts. What is accepted computes a few tokens.
#include "base/file.h"
#include "base/runtime.h"
#include "fuzz/fuzz.h"
#include "support/tiny_model.h"

static void decode(trv_context *context) {
    succeeds(trv_context_prefill(context, (int32_t[]){1, 0, 2}, 3));
    succeeds(trv_context_decode(context, &(int32_t){0}));
}

static void run_language_model(const char *path) {
    trv_tokenizer *tokenizer = NULL;
    if (succeeds(trv_tokenizer_load(fuzz_runtime, path, &tokenizer))) {
        exercise_tokenizer(tokenizer);
    }

    trv_model_options options;
    trv_model_options_init(&options);
    options.skip_tokenizer = !tokenizer;
    options.kv_limit = 64 << 20;
    trv_model *model = NULL;
    trv_context *context = NULL;
    if (succeeds(trv_model_load(fuzz_session, path, &options, &model)) &&
        succeeds(trv_context_create(model, NULL, &context))) {
        decode(context);
    }

    trv_context_release(context);
    trv_model_release(model);
    trv_tokenizer_release(tokenizer);
}

static void run_encoder(const char *path) {
    static float results[1 << 12];
    const trv_text texts[] = {{"ab abc", 6}, {"", 0}};
    trv_encoder *encoder = NULL;
    if (succeeds(trv_encoder_load(fuzz_session, path, NULL, &encoder))) {
        succeeds(trv_encoder_embed(encoder, texts, 2, NULL, results, 1 << 12, NULL));
        succeeds(trv_encoder_rerank(encoder, texts[0], texts, 2, NULL, results, NULL));
    }
    trv_encoder_release(encoder);
}

void fuzz_gguf(trv_string input) {
    run_language_model(write_input("a.gguf", input));
}

void fuzz_folder(trv_string input) {
    const char *path = write_bundle(input);
    (trv_encoder_recognizes(fuzz_runtime, path) ? run_encoder : run_language_model)(path);
}

// The input damages a file that was saved whole.
void fuzz_context(trv_string input) {
    static trv_model *model;
    static trv_file *saved;
    fuzz_ignores_checksums = true;
    if (!model) {
        model = tiny_model(fuzz_runtime, (tiny_options){0});
        trv_context *context = tiny_context(model, (int32_t[]){5, 6, 7, 8}, 4);
        const char *path = temporary_path("context");
        insist(succeeds(trv_context_save(context, path)) &&
                   succeeds(trv_file_open(&fuzz_runtime->allocator, path, &saved)),
               "a context is saved");
        trv_context_release(context);
    }

    write_patched(saved->path, saved->bytes, input);
    trv_context *context = tiny_context(model, (int32_t[]){9}, 1);
    succeeds(trv_context_restore(context, saved->path));
    decode(context);
    trv_context_release(context);
}
