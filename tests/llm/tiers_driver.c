// llm_tiers_driver MODEL TYPE FOLDER NAME TOKEN...: a model's logits on the tier in use.
//
// It writes a row of f32 for each token to FOLDER/NAME.f32, and its context to FOLDER/NAME.context.
// One more row is the last again, computed from the context that the run named "first" saved. The
// folder also holds the packed weights, so that only the first run has to quantize them.
#include <stdio.h>
#include <stdlib.h>

#include "base/file_output.h"
#include "support/test.h"

enum {
    MOST_TOKENS = 64,
    FIRST_TOKEN_ARGUMENT = 5,
};

static const char *path_in(const char *folder, const char *name, const char *extension) {
    static char path[4096];
    snprintf(path, sizeof path, "%s/%s.%s", folder, name, extension);
    return path;
}

static trv_model *load(const char *path, const char *type, const char *folder) {
    trv_runtime_options runtime_options;
    trv_runtime_options_init(&runtime_options);
    runtime_options.cache_folder = folder;
    runtime_options.thread_count = 1;
    trv_model_options options;
    trv_model_options_init(&options);
    options.weight_dtype = trv_dtype_from_name(type);
    options.skip_tokenizer = true;

    trv_runtime *runtime = NULL;
    trv_session *session = NULL;
    trv_model *model = NULL;
    assert_ok(trv_runtime_create(&runtime_options, &runtime));
    assert_ok(trv_session_open(runtime, "cpu", &session));
    assert_ok(trv_model_load(session, path, &options, &model));
    puts(trv_runtime_isa(runtime));
    trv_session_release(session);
    trv_runtime_release(runtime);
    return model;
}

int main(int argument_count, char **arguments) {
    int32_t tokens[MOST_TOKENS];
    size_t count = argument_count - FIRST_TOKEN_ARGUMENT;
    if (count < 1 || count > MOST_TOKENS) {
        return 2;
    }
    for (size_t i = 0; i < count; i++) {
        tokens[i] = (int32_t)strtol(arguments[FIRST_TOKEN_ARGUMENT + i], NULL, 10);
    }

    const char *folder = arguments[3];
    trv_model *model = load(arguments[1], arguments[2], folder);
    size_t row = trv_model_get_info(model)->vocabulary_size;
    float *logits = calloc((count + 1) * row, sizeof *logits);
    trv_context *context = NULL;
    assert_non_null(logits);
    assert_ok(trv_context_create(model, NULL, &context));
    assert_ok(trv_context_decode_logits(context, tokens, count, logits, count * row));
    assert_ok(trv_context_save(context, path_in(folder, arguments[4], "context")));

    // Alone, the last token has the bits that it had among the others.
    float *again = logits + count * row;
    assert_ok(trv_context_set_step(context, count - 1));
    assert_ok(trv_context_decode_logits(context, tokens + count - 1, 1, again, row));
    assert_memory_equal(again, again - row, row * sizeof *again);

    assert_ok(trv_context_restore(context, path_in(folder, "first", "context")));
    assert_ok(trv_context_decode_logits(context, NULL, 0, again, row));
    trv_string bytes = {(const char *)logits, (count + 1) * row * sizeof *logits};
    assert_ok(trv_file_write(&trv_system_allocator, path_in(folder, arguments[4], "f32"), bytes));

    free(logits);
    trv_context_release(context);
    trv_model_release(model);
    return 0;
}
