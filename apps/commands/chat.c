// `trivet chat`: a conversation in the terminal.
//
// The messages are the only state. Each turn renders all of them, and the generation computes just
// what the context does not hold yet, so undoing or retrying is a matter of editing the list.
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "command.h"
#include "device.h"
#include "files.h"
#include "hub/hub.h"
#include "language/answer.h"
#include "language/chat_template.h"
#include "language/line_editor.h"
#include "language/sampling.h"
#include "output.h"
#include "ranks.h"

#define FILE_VERSION "1"

typedef struct conversation {
    language_model *loaded;
    trv_chat *chat;
    trv_generation_options options;
    text_list messages; // JSON objects.
    bool ended;
} conversation;

static void add_message(conversation *talk, const char *role, const char *text, size_t size) {
    text_list_add(&talk->messages,
                  format_text("{\"role\":\"%s\",\"content\":%s}", role, json_quote(text, size)));
}

// How many messages precede the user's last, or SIZE_MAX if the user has said nothing.
static size_t last_question(const conversation *talk) {
    for (size_t i = talk->messages.count; i-- > 0;) {
        json_value message = NULL;
        const char *json = talk->messages.items[i];
        trv_status_release(json_parse(json, strlen(json), &message));

        const char *role = json_text(json_member(message, "role"));
        if (role && strcmp(role, "user") == 0) {
            return i;
        }
    }
    return SIZE_MAX;
}

// The prompt for the first `count` messages.
static trv_status render(conversation *talk, size_t count, token_list *out_tokens) {
    trv_chat_remove(talk->chat, 0, SIZE_MAX);
    for (size_t i = 0; i < count; i++) {
        const char *json = talk->messages.items[i];
        TRY(trv_chat_add_json(talk->chat, json, strlen(json)));
    }

    const trv_prompt *prompt = NULL;
    TRY(trv_chat_render(talk->chat, &prompt));
    *out_tokens = (token_list){prompt->tokens, prompt->token_count};
    return TRV_OK;
}

static void end_answer(const conversation *talk, const answer *reply) {
    putchar('\n');
    if (reply->finish_reason == TRV_FINISH_CANCELLED) {
        note("[stopped]");
    } else if (reply->finish_reason == TRV_FINISH_LENGTH) {
        note(reply->token_count < talk->options.max_tokens
                 ? "[the context is full: /undo or /reset makes room]"
                 : "[cut off at --max-tokens]");
    }
}

// Answers the first `count` messages. The answer, even a stopped one, replaces the rest.
static trv_status respond(conversation *talk, size_t count) {
    answer_request request = {.options = &talk->options, .stream = true};
    TRY(render(talk, count, &request.prompt));

    answer reply = {0};
    trv_generation_counts counts = {0};
    trv_status status = generate_answers(talk->loaded->context, &request, &reply, &counts);
    if (!status) {
        end_answer(talk, &reply);
        report_statistics(&counts);
        talk->messages.count = count;
        add_message(talk, "assistant", reply.text, reply.text_size);
    }

    free_answer(&reply);
    return status;
}

static trv_status say(conversation *talk, const char *text) {
    add_message(talk, "user", text, strlen(text));
    trv_status status = respond(talk, talk->messages.count);
    talk->messages.count -= status != TRV_OK;
    return status;
}

static trv_status undo(conversation *talk, const char *argument) {
    (void)argument;
    size_t question = last_question(talk);
    if (question == SIZE_MAX) {
        return fail("there is nothing to undo");
    }

    talk->messages.count = question;
    note("[removed the last question and its answer]");
    return TRV_OK;
}

static trv_status retry(conversation *talk, const char *argument) {
    (void)argument;
    size_t question = last_question(talk);
    if (question == SIZE_MAX) {
        return fail("there is nothing to retry");
    }

    trv_sampling sampling;
    trv_context_get_sampling(talk->loaded->context, &sampling);
    sampling.seed++;
    TRY(trv_context_set_sampling(talk->loaded->context, &sampling));
    if (sampling.temperature == 0) {
        note("[sampling is greedy, so the answer is the same: see --temp]");
    }
    return respond(talk, question + 1);
}

static void start_over(conversation *talk) {
    talk->messages.count = 0;
    if (system_prompt()) {
        add_message(talk, "system", system_prompt(), strlen(system_prompt()));
    }
}

static trv_status reset(conversation *talk, const char *argument) {
    (void)argument;
    start_over(talk);
    note("[started a new conversation]");
    return TRV_OK;
}

static trv_status save(conversation *talk, const char *path) {
    const char *list = join_texts(talk->messages, ",\n");
    const char *text = format_text("{\"version\":" FILE_VERSION ",\"messages\":[\n%s\n]}\n", list);
    TRY(trv_communicator_agree(ranks(), "saving",
                               is_first_rank() ? save_text(path, text) : TRV_OK));
    TRY(trv_context_save(talk->loaded->context, format_text("%s.context", path)));
    note("[saved %zu messages to %s, and the KV cache to %s.context]", talk->messages.count, path,
         path);
    return TRV_OK;
}

// The saved KV cache only spares a prefill, so a conversation also loads without it.
static trv_status restore_context(trv_context *context, const char *path) {
    trv_sampling sampling;
    trv_context_get_sampling(context, &sampling);
    bool exists = access(path, F_OK) == 0;
    TRY(SHARE(exists));
    trv_status status = exists ? trv_context_restore(context, path) : TRV_OK;
    if (status) {
        note("[the next answer reads the conversation anew: %s]", trv_status_message(status));
        trv_status_release(status);
    }
    return trv_context_set_sampling(context, &sampling);
}

static trv_status load(conversation *talk, const char *path) {
    json_value root = NULL;
    TRY(read_shared_json(path, &root));
    const char *version = json_text(json_member(root, "version"));
    json_value saved = json_member(root, "messages");
    if (version && strcmp(version, FILE_VERSION) != 0) {
        return fail("%s has format version %s, and this Trivet reads version " FILE_VERSION, path,
                    version);
    }
    if (!version || !json_is_array(saved)) {
        return fail("%s is not a saved conversation", path);
    }

    text_list messages = {0};
    for (size_t i = 0; i < json_count(saved); i++) {
        if (!json_text(json_member(json_at(saved, i), "role"))) {
            return fail("%s: message %zu has no role", path, i);
        }
        text_list_add(&messages, json_source(json_at(saved, i)));
    }

    talk->messages = messages;
    note("[loaded %zu messages]", messages.count);
    return restore_context(talk->loaded->context, format_text("%s.context", path));
}

static trv_status leave(conversation *talk, const char *argument) {
    (void)argument;
    talk->ended = true;
    return TRV_OK;
}

static trv_status help(conversation *talk, const char *argument);

static const struct {
    const char *name;
    const char *argument;
    const char *help;
    trv_status (*run)(conversation *talk, const char *argument);
} actions[] = {
    {"/undo", "", "Remove the last question and its answer", undo},
    {"/retry", "", "Answer the last question again, with a new seed", retry},
    {"/reset", "", "Start a new conversation", reset},
    {"/save", "FILE", "Save the conversation", save},
    {"/load", "FILE", "Go on with a saved conversation", load},
    {"/help", "", "Show this list", help},
    {"/exit", "", "Leave, as Ctrl-D does", leave},
    {"/quit", "", "The same", leave},
};

static trv_status help(conversation *talk, const char *argument) {
    (void)talk;
    (void)argument;
    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        note("%-6s %-5s %s", actions[i].name, actions[i].argument, actions[i].help);
    }
    note("Ctrl-C stops an answer. A backslash at the end of a line continues the message.\n"
         "Start with // to send a message that starts with a slash.");
    return TRV_OK;
}

// Without the spaces or the quotes around it.
static const char *trim_argument(const char *text) {
    text += strspn(text, " \t");
    size_t length = strlen(text);
    while (length > 0 && strchr(" \t", text[length - 1])) {
        length--;
    }

    bool quoted = length >= 2 && strchr("'\"", text[0]) && text[length - 1] == text[0];
    return format_text("%.*s", (int)(length - (quoted ? 2 : 0)), text + quoted);
}

static trv_status handle(conversation *talk, const char *entry) {
    if (entry[0] != '/' || entry[1] == '/') {
        return say(talk, entry + (entry[0] == '/'));
    }

    const char *name = format_text("%.*s", (int)strcspn(entry, " \t"), entry);
    const char *argument = trim_argument(entry + strlen(name));
    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        if (strcmp(name, actions[i].name) != 0) {
            continue;
        }
        if (!actions[i].argument[0] != !argument[0]) {
            return fail("%s takes %s", name, argument[0] ? "no argument" : "a file name");
        }
        return actions[i].run(talk, argument);
    }
    return fail("there is no %s; /help lists the commands", name);
}

// Gives NULL at the end of the input. Only the first rank has any.
static trv_status read_entry(line_editor *editor, const char **out_entry) {
    *out_entry = is_first_rank() ? line_editor_read(editor) : NULL;
    return share_text(TRV_OK, out_entry, &(size_t){*out_entry ? strlen(*out_entry) : 0});
}

// On a terminal, an error is shown and the conversation goes on. A script stops at its first.
static trv_status converse(conversation *talk, line_editor *editor) {
    bool interactive = line_editor_is_interactive(editor);
    TRY(SHARE(interactive));
    if (interactive) {
        note("Ctrl-C stops an answer, Ctrl-D leaves, and /help lists the commands.\n");
    }

    while (!talk->ended) {
        const char *entry = NULL;
        TRY(read_entry(editor, &entry));
        if (!entry) {
            break;
        }
        if (!entry[strspn(entry, " \t\n")]) {
            continue;
        }

        trv_status status = handle(talk, entry);
        if (!interactive) {
            TRY(status);
        } else if (!talk->ended) {
            report_error(status);
            note("%s", "");
        }
    }
    return TRV_OK;
}

static trv_status chat(language_model *loaded, void *user) {
    conversation *talk = user;
    talk->loaded = loaded;
    if (!has_template(loaded->info)) {
        return fail("the model has no chat template: use `trivet generate`, or give --template");
    }

    TRY(apply_sampling(loaded->context, true));
    TRY(create_chat(loaded->model, &talk->chat));
    start_over(talk);

    line_editor *editor = line_editor_open();
    trv_status status = converse(talk, editor);
    line_editor_close(editor);
    trv_chat_release(talk->chat);
    return status;
}

static trv_status run(text_list operands) {
    conversation talk = {0};
    TRY(prepare_generation(&talk.options));
    return with_language_model(operands.items[0], WITH_TEXT, chat, &talk);
}

const command chat_command = {
    .name = "chat",
    .operands = "MODEL",
    .summary = "Talk to a model",
    .example = "HuggingFaceTB/SmolLM2-135M-Instruct --temp 0.7 -s 'Answer briefly.'",
    .least_operands = 1,
    .most_operands = 1,
    .options = {template_options, answer_options, sampling_options, draft_options, model_options,
                runtime_options, device_options, hub_options},
    .runs_on_ranks = true,
    .run = run,
};
