// From a generation's pieces to the choices of an answer.
#include "report.h"
#include "server/completion.h"
#include "server/completion_json.h"

static choice *choices_of(const completion *request, size_t index) {
    return &request->choices[index * request->options.candidate_count];
}

bool prompt_is_answered(const completion *request, size_t index) {
    for (size_t i = 0; i < request->options.candidate_count; i++) {
        if (!choices_of(request, index)[i].finish_reason) {
            return false;
        }
    }
    return true;
}

static void begin_choice(job *work, const prompt *own, choice *one) {
    completion *request = work->state;
    one->parts = reply_start(request->rules);
    reply_add(&one->parts, buffer_from(&own->echo, 0));
    one->scores.offset = own->character_count;
    if (request->streams) {
        append_first_event(work, one);
    }
}

void begin_answers(job *work, size_t index, size_t reused_tokens) {
    completion *request = work->state;
    prompt *own = &request->prompts[index];
    for (size_t i = 0; i < request->options.candidate_count; i++) {
        choices_of(request, index)[i].seen = (trail){0};
        if (!own->has_begun) {
            begin_choice(work, own, &choices_of(request, index)[i]);
        }
    }

    if (!own->has_begun) {
        own->has_begun = true;
        request->cached_tokens += reused_tokens;
        work->model->metrics.of[METRIC_PROMPT_TOKENS] += own->token_count;
        work->model->metrics.of[METRIC_CACHED_TOKENS] += reused_tokens;
    }
}

static void count_bytes(job *work, size_t size) {
    completion *request = work->state;
    request->held_bytes += size;
    if (request->held_bytes > MOST_ANSWER_BYTES) {
        refuse(&work->error, STATUS_BAD_REQUEST, "invalid_value", NULL,
               "the answer would take over %d MiB; stream it, or ask for less",
               MOST_ANSWER_BYTES / MIB);
    }
}

static void add_score(job *work, choice *one, const trv_piece *piece) {
    const completion *request = work->state;
    size_t size = logprobs_size(&one->scores);
    logprobs_add(&one->scores, request->is_chat, work->model->language.info->tokenizer, piece);
    count_bytes(work, logprobs_size(&one->scores) - size);
}

void add_prompt_score(job *work, size_t index, const trv_piece *piece) {
    const completion *request = work->state;
    for (size_t i = 0; i < request->options.candidate_count && !job_is_over(work); i++) {
        add_score(work, &choices_of(request, index)[i], piece);
    }
}

// Whether the piece was taken before its task was put back. A device may not repeat itself.
static bool is_repeated(job *work, choice *one, int32_t token) {
    one->seen.count++;
    one->seen.hash = (one->seen.hash ^ (uint32_t)token) * UINT64_C(0x100000001B3);
    if (one->seen.count > one->taken.count) {
        one->taken = one->seen;
        return false;
    }

    if (one->seen.count == one->taken.count && one->seen.hash != one->taken.hash) {
        refuse(&work->error, STATUS_UNAVAILABLE, NULL, NULL,
               "the KV cache was full, and the answer could not be taken up again");
    }
    return true;
}

static bool is_stop_token(const trv_model_info *info, const trv_piece *piece) {
    for (size_t i = 0; i < info->stop_token_count; i++) {
        if (info->stop_tokens[i] == piece->token) {
            return piece->finish_reason == TRV_FINISH_STOP;
        }
    }
    return false;
}

// Some tokenizers have the tags as control tokens, which add no text to a piece.
static text_view hidden_tag(job *work, int32_t token) {
    const trv_tokenizer *tokenizer = work->model->language.info->tokenizer;
    text_view bytes = token_bytes(tokenizer, token);
    size_t size = 1;
    if (view_is_among(bytes, THINK_OPENING " " THINK_CLOSING " " CALL_OPENING " " CALL_CLOSING)) {
        char text[sizeof CALL_CLOSING];
        accept_status(&work->error,
                      trv_tokenizer_decode(tokenizer, &token, 1, TRV_IGNORE_CONTROL_TOKENS, text,
                                           sizeof text, &size),
                      NULL);
    }
    return size == 0 ? bytes : view_of("");
}

static void count_token(job *work, const choice *one) {
    completion *request = work->state;
    if (request->generated_tokens++ == 0) {
        observe(&work->model->metrics.first_token, seconds_now() - work->arrival);
    }
    request->reasoning_tokens += one->parts.place == IN_REASONING;
    work->model->metrics.of[METRIC_GENERATED_TOKENS]++;
}

void add_piece(job *work, size_t index, const trv_piece *piece) {
    completion *request = work->state;
    const trv_model_info *info = work->model->language.info;
    choice *one = &choices_of(request, index)[piece->candidate];
    if (one->finish_reason || is_repeated(work, one, piece->token)) {
        return;
    }

    reply_add(&one->parts, (text_view){piece->text, piece->text_size});
    count_bytes(work, piece->text_size);
    if (piece->token != TRV_NO_TOKEN) {
        count_token(work, one);
        if (request->is_chat) {
            reply_add(&one->parts, hidden_tag(work, piece->token));
        }
        if (request->options.log_probabilities && !is_stop_token(info, piece)) {
            add_score(work, one, piece);
        }
    }

    if (one->parts.is_over || piece->finish_reason != TRV_FINISH_NONE) {
        bool is_cut = !one->parts.is_over && piece->finish_reason == TRV_FINISH_LENGTH;
        reply_end(&one->parts);
        one->finish_reason = is_cut ? "length" : one->parts.call_count > 0 ? "tool_calls" : "stop";
    }
    if (request->streams) {
        append_events(work, one);
        request->held_bytes = 0;
    }
}

void finish_completion(job *work) {
    completion *request = work->state;
    job_take_up(work);
    if (!job_is_over(work)) {
        observe(&work->model->metrics.duration, seconds_now() - work->arrival);
        (request->streams ? append_last_events : append_whole_answer)(work);
        (request->streams ? job_post_events : job_post_body)(work, &request->output);
    }
    job_finish(work);
}
