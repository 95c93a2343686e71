// Reads a request to /v1/completions.
#include <stdlib.h>

#include "report.h"
#include "server/completion.h"

#define DEFAULT_MAX_TOKENS 16

static void read_token_ids(const job *work, field ids, prompt *out_prompt) {
    size_t vocabulary_size = work->model->language.info->vocabulary_size;
    out_prompt->token_count = json_count(ids.value);
    check_prompt(work, ids, out_prompt);
    if (has_failed(ids)) {
        return;
    }

    out_prompt->tokens = try_allocate(out_prompt->token_count, sizeof *out_prompt->tokens);
    out_prompt->token_count = out_prompt->tokens ? out_prompt->token_count : 0;
    for (size_t i = 0; i < out_prompt->token_count && !has_failed(ids); i++) {
        size_t token = 0;
        read_count(required(item_of(ids, i)), 0, vocabulary_size - 1, &token);
        out_prompt->tokens[i] = (int32_t)token;
    }
}

// Ids and `n` both multiply what a body can ask to have written, at no cost in computing.
static bool fits_echo(field source, size_t size) {
    if (size > MOST_ECHO_BYTES) {
        reject(
            source, "invalid_value",
            "the text of all choices' prompts takes over %d MiB, the limit with echo or logprobs",
            MOST_ECHO_BYTES / MIB);
    }
    return !has_failed(source);
}

static void echo_tokens(const job *work, field ids, prompt *one) {
    const trv_tokenizer *tokenizer = work->model->language.info->tokenizer;
    char *text = NULL;
    size_t size = 0;
    for (size_t room = 0; size >= room && fits_echo(ids, size);) {
        room = size + 1;
        free(text);
        text = try_allocate(room, 1);
        if (!text) {
            return;
        }
        accept_status(
            ids.error,
            trv_tokenizer_decode(tokenizer, one->tokens, one->token_count, 0, text, room, &size),
            ids.path);
    }
    append_bytes(&one->echo, text, has_failed(ids) ? 0 : size);
    free(text);
}

static void read_prompt_of(const job *work, field source, bool echoes, prompt *out_prompt) {
    if (json_is_string(source.value)) {
        append_tokens(work, source, json_view(source.value), TRV_ADD_SPECIAL_TOKENS, out_prompt);
        check_prompt(work, source, out_prompt);
        append_view(&out_prompt->echo, json_view(source.value));
    } else if (json_is_array(source.value)) {
        read_token_ids(work, source, out_prompt);
        if (echoes || ((const completion *)work->state)->options.log_probabilities) {
            echo_tokens(work, source, out_prompt);
        }
    } else {
        reject_type(source, "a string or an array of token ids");
    }

    out_prompt->character_count = count_characters(buffer_from(&out_prompt->echo, 0));
    if (!echoes) {
        buffer_free(&out_prompt->echo);
    }
}

static void read_text_request(job *work, field body) {
    is_object_with(body, COMPLETION_KEYS "prompt echo best_of suffix");
    field prompts = required(member_of(body, "prompt"));
    bool is_list = json_is_array(prompts.value) && !json_is_number(json_at(prompts.value, 0));
    if (has_failed(body) || (is_list && !is_array_of(prompts, 1, MOST_CHOICES))) {
        return;
    }

    completion *request = read_completion(work, body, is_list ? json_count(prompts.value) : 1);
    if (!request) {
        return;
    }
    trv_generation_options *options = &request->options;
    options->max_tokens = DEFAULT_MAX_TOKENS;
    read_count(member_of(body, "max_tokens"), 0, INT32_MAX, &options->max_tokens);
    options->log_probabilities =
        read_count(member_of(body, "logprobs"), 0, MOST_TOP_LOGPROBS, &options->alternative_count);

    size_t best_of = 1;
    field best_of_field = member_of(body, "best_of");
    if (read_count(best_of_field, 1, INT32_MAX, &best_of) && best_of > options->candidate_count) {
        reject(best_of_field, "unsupported_value", "a value above n is not supported");
    }
    text_view suffix = {0};
    if (read_string(member_of(body, "suffix"), &suffix) && suffix.size > 0) {
        reject(member_of(body, "suffix"), "unsupported_parameter", "insertion is not supported");
    }

    bool echoes = false;
    read_flag(member_of(body, "echo"), &echoes);
    request->scores_prompt = echoes && options->log_probabilities;
    size_t echo_bytes = 0;
    for (size_t i = 0; i < request->prompt_count && !has_failed(body); i++) {
        read_prompt_of(work, is_list ? item_of(prompts, i) : prompts, echoes, &request->prompts[i]);
        echo_bytes += request->prompts[i].echo.size * options->candidate_count;
        fits_echo(prompts, echo_bytes);
    }
}

const job_kind text_completion_job = {TASK_GENERATE, read_text_request, free_completion};
