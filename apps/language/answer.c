// Pulls a generation to its end, collecting and printing its pieces.
#include "language/answer.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "report.h"

static size_t max_tokens = NOT_GIVEN;
static text_list stop_strings;
static const char *schema_file;
static bool any_json;
static bool ignore_stop_tokens;
static bool show_control_tokens;
static bool show_statistics;

const option answer_options[] = {
    {'n', "max-tokens", "N", "The most tokens in an answer (default: until the context is full)",
     .count = &max_tokens},
    {0, "stop", "TEXT", "End the answer before this text; may be repeated", .list = &stop_strings},
    {0, "ignore-eos", NULL, "Go on past the model's own stop tokens", .flag = &ignore_stop_tokens},
    {0, "json-schema", "FILE", "Answer in JSON that fits this schema", .text = &schema_file},
    {0, "json-answer", NULL, "Answer in JSON of any shape", .flag = &any_json},
    {0, "special", NULL, "Show control tokens in the text", .flag = &show_control_tokens},
    {0, "stats", NULL, "Print speeds and the drafts' acceptance rate", .flag = &show_statistics},
    {0},
};

trv_status prepare_generation(trv_generation_options *out_options) {
    trv_generation_options_init(out_options);
    out_options->max_tokens = max_tokens;
    out_options->stop_strings = stop_strings.items;
    out_options->stop_string_count = stop_strings.count;
    out_options->ignore_model_stop_tokens = ignore_stop_tokens;
    out_options->show_control_tokens = show_control_tokens;
    out_options->json_schema = any_json ? "{}" : NULL;

    if (schema_file) {
        json_value schema = NULL;
        TRY(read_shared_json(schema_file, &schema));
        out_options->json_schema = json_source(schema);
    }
    return TRV_OK;
}

static trv_context *_Atomic interruptible;

static void interrupt(int signal_number) {
    (void)signal_number;
    trv_context_cancel(interruptible);
}

static void collect(answer *into, const trv_piece *piece, size_t row_size) {
    into->text = reallocate(into->text, into->text_size + piece->text_size + 1, 1);
    memcpy(into->text + into->text_size, piece->text, piece->text_size + 1);
    into->text_size += piece->text_size;
    into->finish_reason = piece->finish_reason;
    if (piece->token == TRV_NO_TOKEN) {
        return;
    }

    size_t index = into->token_count++;
    into->tokens = reallocate(into->tokens, index + 1, sizeof *into->tokens);
    into->tokens[index] = piece->token;
    if (row_size > 0) {
        into->logits = reallocate(into->logits, (index + 1) * row_size, sizeof *into->logits);
        memcpy(into->logits + index * row_size, piece->logits, row_size * sizeof *into->logits);
    }
}

static trv_status pull_pieces(trv_generation *generation, bool stream, size_t row_size,
                              answer *answers) {
    for (;;) {
        const trv_piece *piece = NULL;
        TRY(trv_generation_next(generation, &piece));
        if (!piece) {
            return TRV_OK;
        }

        collect(&answers[piece->candidate], piece, row_size);
        if (stream && (fwrite(piece->text, 1, piece->text_size, stdout) < piece->text_size ||
                       fflush(stdout) != 0)) {
            return fail_system("cannot write to standard output");
        }
    }
}

trv_status generate_answers(trv_context *context, const answer_request *request, answer *answers,
                            trv_generation_counts *out_counts) {
    const trv_model_info *info = trv_model_get_info(trv_context_model(context));
    trv_generation *generation = NULL;
    TRY(trv_generation_create(context, request->prompt.items, request->prompt.count,
                              request->options, &generation));

    struct sigaction previous;
    interruptible = context;
    sigaction(SIGINT, &(struct sigaction){.sa_handler = interrupt, .sa_flags = SA_RESTART},
              &previous);
    trv_status status = pull_pieces(generation, request->stream,
                                    request->keep_logits ? info->vocabulary_size : 0, answers);
    sigaction(SIGINT, &previous, NULL);

    *out_counts = *trv_generation_get_counts(generation);
    trv_generation_release(generation);
    return status;
}

void free_answer(answer *one) {
    free(one->text);
    free(one->tokens);
    free(one->logits);
    *one = (answer){0};
}

static double rate(size_t count, double seconds) {
    return seconds > 0 ? (double)count / seconds : 0;
}

void report_statistics(const trv_generation_counts *counts) {
    if (!show_statistics) {
        return;
    }

    note("prompt: %zu tokens, %zu reused, %.1f tokens/s; answer: %zu tokens, %.1f tokens/s",
         counts->prompt_tokens, counts->reused_tokens,
         rate(counts->prompt_tokens - counts->reused_tokens, counts->prefill_seconds),
         counts->generated_tokens, rate(counts->generated_tokens, counts->decode_seconds));
    if (counts->drafted_tokens > 0) {
        note("drafts: %zu of %zu tokens accepted (%.0f%%)", counts->accepted_tokens,
             counts->drafted_tokens,
             100.0 * (double)counts->accepted_tokens / (double)counts->drafted_tokens);
    }
}
