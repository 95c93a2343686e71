// `trivet generate`: one answer, or several candidates, to one prompt.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "device.h"
#include "hub/hub.h"
#include "language/answer.h"
#include "language/chat_template.h"
#include "language/sampling.h"
#include "output.h"
#include "ranks.h"
#include "tensor_file.h"

static bool raw;
static const char *token_ids;
static const char *messages_file;
static size_t candidate_count = 1;
static const char *logits_file;
static const char *load_file;
static const char *save_file;

static const option generate_options[] = {
    {0, "raw", NULL, "Continue the text as it is, without the chat template", .flag = &raw},
    {0, "tokens", "IDS", "The prompt as token ids, with commas or spaces", .text = &token_ids},
    {0, "messages", "FILE", "A JSON array of messages that precede the prompt",
     .text = &messages_file},
    {0, "candidates", "N", "Decode N answers as one batch", .count = &candidate_count, .least = 1,
     .most = 1024},
    {0, "logits", "OUT.npy", "Save a row of logits for each generated token", .text = &logits_file},
    {0, "load-context", "FILE", "Restore a context, and compute only what it lacks of the prompt",
     .text = &load_file},
    {0, "save-context", "FILE", "Save the context after the answer", .text = &save_file},
    {0},
};

typedef struct job {
    input_text text; // Its data is NULL if the prompt comes from elsewhere.
    token_list prompt;
    trv_generation_options options;
    trv_generation_counts counts;
    trv_chat *chat;
    answer *answers;
} job;

static token_list parse_ids(const char *text) {
    static const char separators[] = ", \t\r\n[]";
    int32_t *ids = keep(allocate(strlen(text), sizeof *ids));
    size_t count = 0;

    while (*(text += strspn(text, separators))) {
        char *end = NULL;
        long long id = strtoll(text, &end, 10);
        if (end == text || id < 0 || id > INT32_MAX) {
            usage_error("--tokens takes token ids, found '%s'", text);
        }
        ids[count++] = (int32_t)id;
        text = end;
    }
    return (token_list){ids, count};
}

static trv_status add_messages(trv_chat *chat) {
    json_value messages = NULL;
    TRY(read_shared_json(messages_file, &messages));
    if (!json_is_array(messages)) {
        return fail("%s: expected a JSON array of messages", messages_file);
    }

    for (size_t i = 0; i < json_count(messages); i++) {
        const char *json = json_source(json_at(messages, i));
        TRY(annotate(trv_chat_add_json(chat, json, strlen(json)), messages_file));
    }
    return TRV_OK;
}

static trv_status render_prompt(const language_model *loaded, job *work) {
    TRY(create_chat(loaded->model, &work->chat));
    if (system_prompt()) {
        TRY(trv_chat_add(work->chat, "system", system_prompt(), strlen(system_prompt())));
    }
    if (messages_file) {
        TRY(add_messages(work->chat));
    }
    if (work->text.data) {
        TRY(trv_chat_add(work->chat, "user", work->text.data, work->text.size));
    }

    const trv_prompt *prompt = NULL;
    TRY(trv_chat_render(work->chat, &prompt));
    work->prompt = (token_list){prompt->tokens, prompt->token_count};
    return TRV_OK;
}

// A model without a template is a base model, which continues text.
static trv_status make_prompt(const language_model *loaded, job *work) {
    if (!work->text.data && !messages_file) {
        return TRV_OK;
    }
    if (!raw && (has_template(loaded->info) || wants_template() || messages_file)) {
        return render_prompt(loaded, work);
    }

    TRY(encode_text(loaded->info->tokenizer, work->text, TRV_ADD_SPECIAL_TOKENS, &work->prompt));
    return work->prompt.count > 0 ? TRV_OK : fail("the prompt is empty");
}

static trv_status save_logits(const language_model *loaded, const answer *one) {
    trv_type type =
        TRV_TYPE(TRV_F32, (int64_t)one->token_count, (int64_t)loaded->info->vocabulary_size);
    return write_floats(trv_session_runtime(loaded->session), type, one->logits, logits_file);
}

static void put_answer(const answer *one) {
    put_bytes("text", one->text, one->text_size);
    put_tokens("tokens", one->tokens, one->token_count);
    put_text("finish_reason", trv_finish_reason_name(one->finish_reason));
}

static void print_json(const language_model *loaded, const job *work) {
    const trv_generation_counts *counts = &work->counts;
    put_open(NULL, '{');
    put_answer(&work->answers[0]);
    put_tokens("prompt_tokens", trv_context_tokens(loaded->context),
               trv_context_step(loaded->context) < counts->prompt_tokens
                   ? trv_context_step(loaded->context)
                   : counts->prompt_tokens);

    if (candidate_count > 1) {
        put_open("candidates", '[');
        for (size_t i = 0; i < candidate_count; i++) {
            put_open(NULL, '{');
            put_answer(&work->answers[i]);
            put_close('}');
        }
        put_close(']');
    }

    trv_sampling sampling;
    trv_context_get_sampling(loaded->context, &sampling);
    put_count("seed", sampling.seed);
    put_count("reused_tokens", counts->reused_tokens);
    put_count("drafted_tokens", counts->drafted_tokens);
    put_count("accepted_tokens", counts->accepted_tokens);
    put_real("acceptance_rate", (double)counts->accepted_tokens / (double)counts->drafted_tokens);
    put_real("prefill_seconds", counts->prefill_seconds);
    put_real("decode_seconds", counts->decode_seconds);
    put_close('}');
}

// A single answer's text has been streamed already. With no tokenizer, the ids stand for it.
static void print_text(const language_model *loaded, const job *work) {
    for (size_t i = 0; i < candidate_count; i++) {
        const answer *one = &work->answers[i];
        if (candidate_count > 1) {
            printf("%s--- %zu ---\n", i > 0 ? "\n" : "", i + 1);
            fwrite(one->text, 1, one->text_size, stdout);
        }
        if (!loaded->info->tokenizer) {
            print_ids((token_list){one->tokens, one->token_count});
        } else if (one->text_size == 0 || one->text[one->text_size - 1] != '\n') {
            putchar('\n');
        }
    }

    if (work->answers[0].finish_reason == TRV_FINISH_LENGTH &&
        work->answers[0].token_count < work->options.max_tokens) {
        note("trivet: the answer stops because the context of %zu tokens is full",
             loaded->info->context_length);
    }
}

static trv_status generate(language_model *loaded, void *user) {
    job *work = user;
    TRY(make_prompt(loaded, work));
    if (load_file) {
        TRY(trv_context_restore(loaded->context, load_file));
    }
    TRY(apply_sampling(loaded->context, !load_file));

    answer_request request = {
        .prompt = work->prompt,
        .options = &work->options,
        .stream = !wants_json() && candidate_count == 1,
        .keep_logits = logits_file && is_first_rank(),
    };
    TRY(generate_answers(loaded->context, &request, work->answers, &work->counts));
    (wants_json() ? print_json : print_text)(loaded, work);
    report_statistics(&work->counts);

    if (request.keep_logits) {
        TRY(save_logits(loaded, &work->answers[0]));
    }
    if (save_file) {
        TRY(trv_context_save(loaded->context, save_file));
    }
    return work->answers[0].finish_reason == TRV_FINISH_CANCELLED ? fail("interrupted") : TRV_OK;
}

static void check_usage(void) {
    if (logits_file && candidate_count > 1) {
        usage_error("--logits takes one candidate");
    }
    if (token_ids && prompt_is_given()) {
        usage_error("give --tokens or a text, not both");
    }
    if ((raw || token_ids) && (wants_template() || messages_file)) {
        usage_error("--raw and --tokens skip the chat template, so its options do not apply");
    }
}

static trv_status run(text_list operands) {
    check_usage();

    job work = {.answers = keep(allocate(candidate_count, sizeof *work.answers))};
    TRY(prepare_generation(&work.options));
    work.options.candidate_count = candidate_count;

    if (token_ids) {
        work.prompt = parse_ids(token_ids);
    } else if (prompt_is_given() || (!messages_file && !load_file)) {
        TRY(read_prompt(raw ? KEEP_LINE_ENDS : AS_IF_TYPED, &work.text));
    }

    model_use use = work.text.data || messages_file ? WITH_TEXT : WITH_TEXT_IF_POSSIBLE;
    trv_status status = with_language_model(operands.items[0], use, generate, &work);
    trv_chat_release(work.chat);
    for (size_t i = 0; i < candidate_count; i++) {
        free_answer(&work.answers[i]);
    }
    return status;
}

const command generate_command = {
    .name = "generate",
    .operands = "MODEL",
    .summary = "Answer one prompt",
    .example = "HuggingFaceTB/SmolLM2-135M-Instruct -p 'Why is the sky blue?' -n 100",
    .least_operands = 1,
    .most_operands = 1,
    .options = {prompt_options, generate_options, template_options, answer_options,
                sampling_options, draft_options, model_options, runtime_options, device_options,
                hub_options, output_options},
    .runs_on_ranks = true,
    .run = run,
};
