// Streams a chat model's answer to one question.
//
//     example_generate MODEL QUESTION
#include <stdio.h>
#include <string.h>

#include <trivet/trivet.h>

static int report(trv_status status) {
    if (!status) {
        return 0;
    }
    fprintf(stderr, "%s\n", trv_status_message(status));
    trv_status_release(status);
    return 1;
}

static trv_status load(const char *path, trv_model **out_model) {
    trv_runtime *runtime = NULL;
    trv_session *session = NULL;
    trv_status status = trv_runtime_create(NULL, &runtime);
    status = status ? status : trv_session_open(runtime, "cpu", &session);
    status = status ? status : trv_model_load(session, path, NULL, out_model);

    // The model keeps what it needs alive.
    trv_session_release(session);
    trv_runtime_release(runtime);
    return status;
}

static trv_status stream(trv_context *context, const trv_prompt *prompt) {
    trv_generation_options options;
    trv_generation_options_init(&options);
    options.max_tokens = 256;

    trv_generation *generation = NULL;
    trv_status status =
        trv_generation_create(context, prompt->tokens, prompt->token_count, &options, &generation);

    const trv_piece *piece = NULL;
    while (!status && !(status = trv_generation_next(generation, &piece)) && piece) {
        fwrite(piece->text, 1, piece->text_size, stdout);
        fflush(stdout);
    }
    putchar('\n');
    trv_generation_release(generation);
    return status;
}

int main(int count, char **arguments) {
    if (count != 3) {
        fprintf(stderr, "usage: %s MODEL QUESTION\n", arguments[0]);
        return 2;
    }

    trv_model *model = NULL;
    trv_chat *chat = NULL;
    trv_context *context = NULL;
    const trv_prompt *prompt = NULL;
    trv_status status = load(arguments[1], &model);
    status = status ? status : trv_chat_create(model, NULL, &chat);
    status = status ? status : trv_chat_add(chat, "user", arguments[2], strlen(arguments[2]));
    status = status ? status : trv_chat_render(chat, &prompt);
    status = status ? status : trv_context_create(model, NULL, &context);
    status = status ? status : stream(context, prompt);

    trv_context_release(context);
    trv_chat_release(chat);
    trv_model_release(model);
    return report(status);
}
