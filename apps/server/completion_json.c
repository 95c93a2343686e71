#include "server/completion_json.h"

#include <inttypes.h>

static void append_member(buffer *to, const char *key, text_view text) {
    append_comma(to);
    append_format(to, "\"%s\":", key);
    append_quoted(to, text);
}

// Leaves the list of choices open.
static void start_answer(const job *work) {
    completion *request = work->state;
    const char *object = request->streams ? "chat.completion.chunk" : "chat.completion";
    append_format(&request->output,
                  "%s{\"id\":\"%s-%016" PRIx64 "\",\"object\":\"%s\",\"created\":%" PRId64,
                  request->streams ? "data: " : "", request->is_chat ? "chatcmpl" : "cmpl",
                  request->id, request->is_chat ? object : "text_completion", request->created);
    append_member(&request->output, "model", view_of(work->model->id));
    append(&request->output, ",\"choices\":[");
}

static void end_with_usage(completion *request) {
    size_t prompt_tokens = 0;
    for (size_t i = 0; i < request->prompt_count; i++) {
        prompt_tokens += request->prompts[i].token_count;
    }
    append_format(&request->output,
                  "],\"usage\":{\"prompt_tokens\":%zu,\"completion_tokens\":%zu,"
                  "\"total_tokens\":%zu,\"prompt_tokens_details\":{\"cached_tokens\":%zu},"
                  "\"completion_tokens_details\":{\"reasoning_tokens\":%zu}}}",
                  prompt_tokens, request->generated_tokens,
                  prompt_tokens + request->generated_tokens, request->cached_tokens,
                  request->reasoning_tokens);
}

// Of a call that is not new, only what its arguments have grown by.
static void append_call(completion *request, const choice *one, size_t index, bool is_new) {
    buffer *to = &request->output;
    const tool_call *call = &one->parts.calls[index];
    append_comma(to);
    append(to, "{");
    if (request->streams) {
        append_format(to, "\"index\":%zu,", index);
    }
    if (is_new) {
        append_format(to, "\"id\":\"call_%016" PRIx64 "%02zx%02zx\",\"type\":\"function\",",
                      request->id, (size_t)(one - request->choices), index);
    }

    append(to, "\"function\":{");
    if (is_new) {
        append_member(to, "name", buffer_from(&call->name, 0));
    }
    append_member(to, "arguments", buffer_from(&call->arguments, is_new ? 0 : one->sent_arguments));
    append(to, "}}");
}

static bool has_new_arguments(const choice *one) {
    return one->sent_calls > 0 &&
           one->parts.calls[one->sent_calls - 1].arguments.size > one->sent_arguments;
}

static void append_new_calls(completion *request, choice *one) {
    const reply *parts = &one->parts;
    size_t first = one->sent_calls - has_new_arguments(one);
    if (first == parts->call_count) {
        return;
    }

    append_comma(&request->output);
    append(&request->output, "\"tool_calls\":[");
    for (size_t i = first; i < parts->call_count; i++) {
        append_call(request, one, i, i >= one->sent_calls);
    }
    append(&request->output, "]");
    one->sent_calls = parts->call_count;
    one->sent_arguments = parts->calls[parts->call_count - 1].arguments.size;
}

static void append_new_text(buffer *to, const char *key, const buffer *part, size_t *sent) {
    append_member(to, key, buffer_from(part, *sent));
    *sent = part->size;
}

// A whole message, or a delta: the members for what has not been sent.
static void append_message(completion *request, choice *one, bool is_first) {
    buffer *to = &request->output;
    const reply *parts = &one->parts;
    append(to, request->streams ? ",\"delta\":{" : ",\"message\":{");
    append(to, is_first ? "\"role\":\"assistant\",\"refusal\":null" : "");

    bool has_content = parts->content.size > one->sent_content;
    if (has_content || (is_first && parts->call_count == 0 && request->rules.start != IN_CALL)) {
        append_new_text(to, "content", &parts->content, &one->sent_content);
    } else if (is_first) {
        append(to, ",\"content\":null");
    }
    if (parts->reasoning.size > one->sent_reasoning) {
        append_new_text(to, "reasoning_content", &parts->reasoning, &one->sent_reasoning);
    }
    append_new_calls(request, one);
    append(to, "}");
}

static void append_choice(completion *request, choice *one, bool is_first, bool is_last) {
    buffer *to = &request->output;
    append_comma(to);
    append_format(to, "{\"index\":%zu", (size_t)(one - request->choices));
    if (request->is_chat) {
        append_message(request, one, is_first);
    } else {
        append_new_text(to, "text", &one->parts.content, &one->sent_content);
    }

    append(to, ",\"logprobs\":");
    if (request->streams ? logprobs_size(&one->scores) > 0 : request->options.log_probabilities) {
        logprobs_move(&one->scores, request->is_chat, to);
    } else {
        append(to, "null");
    }
    append_format(to, is_last ? ",\"finish_reason\":\"%s\"}" : ",\"finish_reason\":%s}",
                  is_last ? one->finish_reason : "null");
}

void append_whole_answer(job *work) {
    completion *request = work->state;
    start_answer(work);
    for (size_t i = 0; i < request->prompt_count * request->options.candidate_count; i++) {
        append_choice(request, &request->choices[i], true, true);
    }
    end_with_usage(request);
}

static void append_event(job *work, choice *one, bool is_first, bool is_last) {
    completion *request = work->state;
    start_answer(work);
    append_choice(request, one, is_first, is_last);
    append(&request->output, request->streams_usage ? "],\"usage\":null}\n\n" : "]}\n\n");
}

static bool has_news(const choice *one) {
    const reply *parts = &one->parts;
    return parts->content.size > one->sent_content || parts->reasoning.size > one->sent_reasoning ||
           parts->call_count > one->sent_calls || has_new_arguments(one) ||
           logprobs_size(&one->scores) > 0;
}

void append_first_event(job *work, choice *one) {
    if (((const completion *)work->state)->is_chat || has_news(one)) {
        append_event(work, one, true, false);
    }
}

void append_events(job *work, choice *one) {
    if (has_news(one)) {
        append_event(work, one, false, false);
    }
    if (one->finish_reason) {
        append_event(work, one, false, true);
    }
}

void append_last_events(job *work) {
    completion *request = work->state;
    if (request->streams_usage) {
        start_answer(work);
        end_with_usage(request);
        append(&request->output, "\n\n");
    }
    append(&request->output, "data: [DONE]\n\n");
}
