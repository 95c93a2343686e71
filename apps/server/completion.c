// Reads the parameters that chats and text completions share.
#include "server/completion.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "language/sampling.h"
#include "report.h"

// OpenAI's lowest bias bans a token, however sure the model is.
#define LARGEST_BIAS 100

static uint64_t random_bits(void) {
    uint64_t bits = 0;
    return getentropy(&bits, sizeof bits) == 0 ? bits : (uint64_t)(seconds_now() * 1e9);
}

static trv_status apply_biases(void *user, const trv_mask_request *mask) {
    const completion *request = user;
    for (size_t i = 0; i < request->bias_count; i++) {
        float bias = request->biases[i].bias;
        mask->logits[request->biases[i].token] += bias == -LARGEST_BIAS ? -INFINITY : bias;
    }
    return TRV_OK;
}

// SIZE_MAX unless the key is all digits.
static size_t token_of_key(text_view key) {
    size_t token = 0;
    for (size_t i = 0; i < key.size; i++) {
        if (key.data[i] < '0' || key.data[i] > '9' || token > INT32_MAX) {
            return SIZE_MAX;
        }
        token = 10 * token + (size_t)(key.data[i] - '0');
    }
    return key.size > 0 ? token : SIZE_MAX;
}

static void read_biases(completion *request, field biases, size_t vocabulary_size) {
    if (!is_object_with(biases, NULL) || json_count(biases.value) == 0) {
        return;
    }
    if (json_count(biases.value) > vocabulary_size) {
        reject(biases, "invalid_value", "there are more entries than tokens");
        return;
    }

    request->biases = try_allocate(json_count(biases.value), sizeof *request->biases);
    for (size_t i = 0; request->biases && i < json_count(biases.value) && !has_failed(biases);
         i++) {
        text_view key = json_key_at(biases.value, i);
        token_bias *entry = &request->biases[request->bias_count++];
        field bias = biases;
        bias.value = json_at(biases.value, i);
        read_real(bias, -LARGEST_BIAS, LARGEST_BIAS, &entry->bias);

        entry->token = (int32_t)token_of_key(key);
        if (token_of_key(key) >= vocabulary_size) {
            reject(biases, "invalid_value", "expected token ids below %zu as keys, found '%.*s'",
                   vocabulary_size, SHOW(key));
        }
    }
    request->sampling.mask = apply_biases;
    request->sampling.mask_user = request;
}

static void read_sampling(completion *request, field body) {
    trv_sampling *sampling = &request->sampling;
    read_real(member_of(body, "temperature"), 0, 2, &sampling->temperature);
    read_real(member_of(body, "top_p"), 0, 1, &sampling->top_p);
    read_real(member_of(body, "min_p"), 0, 1, &sampling->min_p);
    read_real(member_of(body, "presence_penalty"), -2, 2, &sampling->presence_penalty);
    read_real(member_of(body, "frequency_penalty"), -2, 2, &sampling->frequency_penalty);
    read_real(member_of(body, "repetition_penalty"), 0.01, 100, &sampling->repetition_penalty);

    // Clients of other servers turn it off with -1.
    field top_k = member_of(body, "top_k");
    if (view_is(json_view(top_k.value), "-1")) {
        sampling->top_k = 0;
    } else {
        read_count(top_k, 0, INT32_MAX, &sampling->top_k);
    }

    field seed = member_of(body, "seed");
    int64_t given = 0;
    if (is_given(seed) && !json_to_integer(seed.value, &given)) {
        reject_type(seed, "an integer of 64 bits");
    }
    if (is_given(seed) || !seed_is_given()) {
        sampling->seed = is_given(seed) ? (uint64_t)given : random_bits();
    }
}

static void read_stop_strings(completion *request, field stop) {
    bool is_one = json_is_string(stop.value);
    size_t count =
        is_one || !is_array_of(stop, 0, MOST_STOP_STRINGS) ? is_one : json_count(stop.value);
    for (size_t i = 0; i < count; i++) {
        field item = is_one ? stop : required(item_of(stop, i));
        text_view text = view_of("");
        read_string(item, &text);
        if (text.size == 0 || text.size > MOST_STOP_BYTES || memchr(text.data, 0, text.size)) {
            reject(item, "invalid_value", "expected 1 to %d bytes without a NUL", MOST_STOP_BYTES);
            return;
        }
        append_view(&request->stop_text, text);
        append_bytes(&request->stop_text, "", 1);
    }

    for (size_t i = 0, at = 0; at < request->stop_text.size; i++) {
        request->stop_strings[i] = request->stop_text.data + at;
        at += strlen(request->stop_strings[i]) + 1;
    }
    request->options.stop_strings = request->stop_strings;
    request->options.stop_string_count = count;
}

const char *finish_schema(const buffer *schema, field source) {
    if (schema->size > MOST_SCHEMA_BYTES) {
        reject(source, "invalid_value", "the schema has %zu bytes, and the limit is %d",
               schema->size, MOST_SCHEMA_BYTES);
    }
    return schema->data;
}

static void read_response_format(completion *request, field format) {
    text_view type = view_of("text");
    if (is_object_with(format, "type json_schema")) {
        read_word(required(member_of(format, "type")), "text json_object json_schema", &type);
    }
    if (view_is(type, "text")) {
        return;
    }

    json_value schema = NULL;
    if (view_is(type, "json_schema")) {
        field details = required(member_of(format, "json_schema"));
        is_object_with(details, "name description schema strict");
        schema = required(member_of(details, "schema")).value;
    }
    if (schema) {
        append_json(&request->schema, schema);
    } else {
        append(&request->schema, "{\"type\":\"object\"}");
    }
    request->options.json_schema = finish_schema(&request->schema, format);
}

static void read_streaming(completion *request, field body) {
    read_flag(member_of(body, "stream"), &request->streams);
    field options = member_of(body, "stream_options");
    if (!is_object_with(options, "include_usage include_obfuscation")) {
        return;
    }

    read_flag(member_of(options, "include_usage"), &request->streams_usage);
    field obfuscation = member_of(options, "include_obfuscation");
    if (json_is_true(obfuscation.value)) {
        reject(obfuscation, "unsupported_value", "only false is supported");
    }
}

completion *read_completion(job *work, field body, size_t prompt_count) {
    const language_model *language = &work->model->language;
    completion *request = try_allocate(1, sizeof *request);
    if (!request) {
        return NULL;
    }
    work->state = request;
    *request = (completion){.id = random_bits(),
                            .created = time(NULL),
                            .prompts = try_allocate(prompt_count, sizeof(prompt))};
    trv_context_get_sampling(language->context, &request->sampling);

    trv_generation_options *options = &request->options;
    trv_generation_options_init(options);
    read_count(member_of(body, "n"), 1, MOST_CHOICES / prompt_count, &options->candidate_count);
    read_flag(member_of(body, "ignore_eos"), &options->ignore_model_stop_tokens);
    request->choices = try_allocate(prompt_count * options->candidate_count, sizeof(choice));
    if (!request->prompts || !request->choices) {
        return NULL;
    }
    request->prompt_count = prompt_count;

    read_streaming(request, body);
    read_sampling(request, body);
    read_biases(request, member_of(body, "logit_bias"), language->info->vocabulary_size);
    read_stop_strings(request, member_of(body, "stop"));
    read_response_format(request, member_of(body, "response_format"));
    return request;
}

void free_completion(void *state) {
    completion *request = state;
    for (size_t i = 0; i < request->prompt_count; i++) {
        free(request->prompts[i].tokens);
        buffer_free(&request->prompts[i].echo);
    }
    for (size_t i = 0; i < request->prompt_count * request->options.candidate_count; i++) {
        reply_free(&request->choices[i].parts);
        logprobs_free(&request->choices[i].scores);
    }

    free(request->prompts);
    free(request->choices);
    free(request->biases);
    buffer_free(&request->stop_text);
    buffer_free(&request->schema);
    buffer_free(&request->call_schema);
    buffer_free(&request->output);
    free(request);
}

// Tokens beyond the context are only counted, for check_prompt's message.
void append_tokens(const job *work, field source, text_view text, uint32_t flags, prompt *to) {
    const trv_model_info *info = work->model->language.info;
    size_t room = 0;
    size_t count = text.size < info->context_length ? text.size + 1 : info->context_length;
    while (count > room && count <= info->context_length && !has_failed(source)) {
        room = count;
        int32_t *tokens = try_reallocate(to->tokens, to->token_count + room, sizeof *tokens);
        if (!tokens) {
            return;
        }
        to->tokens = tokens;
        accept_status(source.error,
                      trv_tokenizer_encode(info->tokenizer, text.data, text.size, flags,
                                           to->tokens + to->token_count, room, &count),
                      source.path);
    }
    to->token_count += count;
}

void check_prompt(const job *work, field source, const prompt *one) {
    size_t most = work->model->language.info->context_length;
    if (one->token_count == 0) {
        reject(source, "invalid_value", "the prompt is empty");
    } else if (one->token_count > most) {
        reject(source, "context_length_exceeded",
               "the prompt has %zu tokens, and the model's maximum context length is %zu",
               one->token_count, most);
    }
}
