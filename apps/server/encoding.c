#include "server/encoding.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <nettle/base64.h>

#include "language/encoder.h"
#include "report.h"

// One step takes texts until it has this many bytes, or this many texts.
enum {
    STEP_BYTES = 2 * KIB,
    STEP_TEXTS = 32,
};

typedef struct encoding {
    const char *parameter; // That holds the texts.
    buffer *texts;
    size_t count;
    bool truncates;

    size_t dimensions;
    bool is_base64;
    buffer prompt_name;

    buffer query;
    size_t top_count;
    bool returns_documents;
    ranked *ranking;

    size_t done;
    size_t tokens;
    buffer output;
} encoding;

static void free_encoding(void *state) {
    encoding *request = state;
    for (size_t i = 0; i < request->count; i++) {
        buffer_free(&request->texts[i]);
    }
    free(request->texts);
    free(request->ranking);
    buffer_free(&request->prompt_name);
    buffer_free(&request->query);
    buffer_free(&request->output);
    free(request);
}

static void copy_text(field source, buffer *to) {
    text_view text = {0};
    if (read_string(required(source), &text) && text.size > MOST_INPUT_BYTES) {
        reject(source, "context_length_exceeded", "the text has %zu bytes, and the limit is %d",
               text.size, MOST_INPUT_BYTES);
    } else {
        append_view(to, text);
    }
}

// NULL if there is no memory.
static encoding *start_request(job *work, const char *parameter, size_t count) {
    encoding *request = try_allocate(1, sizeof *request);
    buffer *texts = try_allocate(count, sizeof *texts);
    if (!request || !texts) {
        free(request);
        free(texts);
        return NULL;
    }

    *request = (encoding){parameter, texts, count};
    work->state = request;
    return request;
}

static void read_embedding_request(job *work, field body) {
    is_object_with(body, "model input encoding_format dimensions truncate prompt_name user");
    field input = required(member_of(body, "input"));
    json_value first = json_at(input.value, 0);
    if (json_is_number(first) || json_is_array(first)) {
        reject(input, "unsupported_value",
               "token ids are not supported; send the text, which LangChain does with "
               "check_embedding_ctx_length=False");
    }
    bool is_one = json_is_string(input.value);
    if (has_failed(body) || (!is_one && !is_array_of(input, 1, MOST_INPUTS))) {
        return;
    }

    encoding *request = start_request(work, "input", is_one ? 1 : json_count(input.value));
    if (!request) {
        return;
    }
    for (size_t i = 0; i < request->count; i++) {
        copy_text(is_one ? input : item_of(input, i), &request->texts[i]);
    }

    text_view format = {0};
    request->dimensions = trv_encoder_get_info(work->model->encoder)->embedding_size;
    read_count(member_of(body, "dimensions"), 1, request->dimensions, &request->dimensions);
    read_word(member_of(body, "encoding_format"), "float base64", &format);
    request->is_base64 = view_is(format, "base64");
    read_flag(member_of(body, "truncate"), &request->truncates);
    if (is_given(member_of(body, "prompt_name"))) {
        copy_text(member_of(body, "prompt_name"), &request->prompt_name);
    }
    append(&request->output, "{\"object\":\"list\",\"data\":[");
}

static void read_rerank_request(job *work, field body) {
    is_object_with(body, "model query documents top_n return_documents truncate user");
    field documents = required(member_of(body, "documents"));
    if (!is_array_of(documents, 1, MOST_INPUTS)) {
        return;
    }

    encoding *request = start_request(work, "documents", json_count(documents.value));
    if (!request) {
        return;
    }
    copy_text(member_of(body, "query"), &request->query);
    for (size_t i = 0; i < request->count; i++) {
        field document = item_of(documents, i);
        copy_text(json_is_object(document.value) ? member_of(document, "text") : document,
                  &request->texts[i]);
    }

    request->ranking = try_allocate(request->count, sizeof *request->ranking);
    request->top_count = request->count;
    request->truncates = true;
    read_count(member_of(body, "top_n"), 1, INT32_MAX, &request->top_count);
    read_flag(member_of(body, "return_documents"), &request->returns_documents);
    read_flag(member_of(body, "truncate"), &request->truncates);
}

const job_kind embedding_job = {TASK_EMBED, read_embedding_request, free_encoding};
const job_kind rerank_job = {TASK_RERANK, read_rerank_request, free_encoding};

static void append_real(buffer *to, float real) {
    append_format(to, isfinite(real) ? "%.9g" : "null", real);
}

static void append_embedding(encoding *request, size_t index, const float *vector) {
    buffer *to = &request->output;
    append_comma(to);
    append_format(to, "{\"object\":\"embedding\",\"index\":%zu,\"embedding\":", index);
    if (request->is_base64) {
        size_t size = request->dimensions * sizeof *vector;
        char *text = try_allocate(BASE64_ENCODE_RAW_LENGTH(size) + 1, 1);
        if (text) {
            base64_encode_raw(text, size, (const uint8_t *)vector);
            append_format(to, "\"%s\"}", text);
        }
        free(text);
        return;
    }

    append(to, "[");
    for (size_t i = 0; i < request->dimensions; i++) {
        append_comma(to);
        append_real(to, vector[i]);
    }
    append(to, "]}");
}

// A vector that is cut short gets the length 1 again, as OpenAI's do.
static trv_status embed(trv_encoder *encoder, encoding *request, const trv_text *texts,
                        size_t count, trv_text_usage *out_usage) {
    size_t width = trv_encoder_get_info(encoder)->embedding_size;
    float *vectors = try_allocate(count * width, sizeof *vectors);
    if (!vectors) {
        return trv_status_create(TRV_OUT_OF_MEMORY, "out of memory");
    }

    trv_encoding_options options;
    trv_encoding_options_init(&options);
    options.prompt_name = request->prompt_name.data;
    trv_status status =
        trv_encoder_embed(encoder, texts, count, &options, vectors, count * width, out_usage);
    for (size_t i = 0; i < count && !status; i++) {
        if (request->dimensions < width) {
            normalize(vectors + i * width, request->dimensions);
        }
        append_embedding(request, request->done + i, vectors + i * width);
    }
    free(vectors);
    return status;
}

static trv_status rerank(trv_encoder *encoder, encoding *request, const trv_text *texts,
                         size_t count, trv_text_usage *out_usage) {
    float scores[STEP_TEXTS];
    TRY(trv_encoder_rerank(encoder, (trv_text){request->query.data, request->query.size}, texts,
                           count, NULL, scores, out_usage));
    for (size_t i = 0; i < count; i++) {
        request->ranking[request->done + i] = (ranked){request->done + i, scores[i]};
    }
    return TRV_OK;
}

static void count_usage(job *work, const trv_text_usage *usage, size_t count) {
    encoding *request = work->state;
    for (size_t i = 0; i < count; i++) {
        request->tokens += usage[i].tokens;
        work->model->metrics.of[METRIC_PROMPT_TOKENS] += usage[i].tokens;
        if (usage[i].cut_tokens > 0 && !request->truncates) {
            refuse(&work->error, STATUS_BAD_REQUEST, "context_length_exceeded", request->parameter,
                   "text %zu has %zu tokens, and the model's maximum context length is %zu; "
                   "\"truncate\": true cuts it",
                   request->done + i, usage[i].tokens + usage[i].cut_tokens,
                   trv_encoder_get_info(work->model->encoder)->max_tokens);
        }
    }
}

static void compute_some(job *work) {
    encoding *request = work->state;
    trv_text texts[STEP_TEXTS];
    size_t count = 0;
    for (size_t bytes = 0;
         bytes < STEP_BYTES && count < STEP_TEXTS && request->done + count < request->count;) {
        const buffer *text = &request->texts[request->done + count];
        texts[count++] = (trv_text){text->data, text->size};
        bytes += text->size + request->query.size;
    }

    trv_text_usage usage[STEP_TEXTS];
    trv_status status =
        (request->ranking ? rerank : embed)(work->model->encoder, request, texts, count, usage);
    if (accept_status(&work->error, status, request->parameter)) {
        count_usage(work, usage, count);
    }
    request->done += count;
    work->model->metrics.of[METRIC_STEPS]++;
}

static void append_ranking(encoding *request) {
    buffer *to = &request->output;
    sort_best_first(request->ranking, request->count);
    append(to, "{\"object\":\"list\",\"results\":[");
    for (size_t i = 0; i < request->count && i < request->top_count; i++) {
        append_comma(to);
        append_format(to, "{\"index\":%zu,\"relevance_score\":", request->ranking[i].index);
        append_real(to, request->ranking[i].score);
        if (request->returns_documents) {
            append(to, ",\"document\":{\"text\":");
            append_quoted(to, buffer_from(&request->texts[request->ranking[i].index], 0));
            append(to, "}");
        }
        append(to, "}");
    }
}

static void answer_with_results(job *work) {
    encoding *request = work->state;
    if (request->ranking) {
        append_ranking(request);
    }
    append(&request->output, "],\"model\":");
    append_quoted(&request->output, view_of(work->model->id));
    append_format(&request->output, ",\"usage\":{\"prompt_tokens\":%zu,\"total_tokens\":%zu}}",
                  request->tokens, request->tokens);

    observe(&work->model->metrics.duration, seconds_now() - work->arrival);
    job_post_body(work, &request->output);
}

bool encoding_step(job_queue *jobs) {
    job *work = job_queue_pop(jobs);
    if (!work) {
        return false;
    }

    const encoding *request = work->state;
    job_take_up(work);
    if (!job_is_over(work)) {
        compute_some(work);
    }
    if (job_is_over(work)) {
        job_finish(work);
    } else if (request->done < request->count) {
        job_queue_push(jobs, work);
    } else {
        answer_with_results(work);
        job_finish(work);
    }
    return true;
}
