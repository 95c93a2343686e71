#include "language/encoder.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <trivet/trivet.h>

#include "device.h"
#include "hub/hub.h"
#include "input.h"
#include "output.h"
#include "report.h"
#include "tensor_file.h"

enum {
    CUTS_LISTED = 5
};

static const char *text_file;
static text_list given_texts;
static const char *output_file;
static const char *prefix;
static const char *prefix_name;
static size_t max_tokens;
static bool no_truncate;
static trv_dtype weight_dtype;

const option encoder_options[] = {
    {'f', "file", "FILE", "A text on each line (default: standard input)", .text = &text_file},
    {'p', "text", "TEXT", "A text, in place of a file; may be repeated", .list = &given_texts},
    {'o', "output", "OUT.npy", "Write the results to a NumPy file", .text = &output_file},
    {0, "prefix", "TEXT", "Put this before each text, or before the query", .text = &prefix},
    {0, "prefix-name", "NAME", "The same with one of the model's prompts", .text = &prefix_name},
    {0, "max-tokens", "N", "Where texts are cut (default: the model's limit)", .count = &max_tokens,
     .least = 1},
    {0, "no-truncate", NULL, "Fail on a text over the limit", .flag = &no_truncate},
    {0, "quant", "TYPE", "Convert the weights: f32, f16, bf16, q16, q8_0, q4_0, ...",
     .dtype = &weight_dtype},
    {0},
};

bool is_encoder_folder(const char *path) {
    trv_runtime_options options;
    trv_runtime_options_init(&options);
    options.thread_count = 1;

    trv_runtime *runtime = NULL;
    trv_status_release(trv_runtime_create(&options, &runtime));
    bool is_encoder = trv_encoder_recognizes(runtime, path);
    trv_runtime_release(runtime);
    return is_encoder;
}

// A blank line is an empty text, so that result n is always that of line n.
static void split_lines(input_text text, encoder_job *job) {
    const char *end = text.data + text.size;
    size_t most = 1;
    for (const char *at = text.data; at < end; at++) {
        most += *at == '\n';
    }

    job->texts = keep(allocate(most, sizeof *job->texts));
    for (const char *line = text.data; line < end;) {
        const char *line_end = memchr(line, '\n', end - line);
        size_t size = (line_end ? line_end : end) - line;
        job->texts[job->count++] = (trv_text){line, size};
        line += size + 1;
    }
}

static void note_blank_lines(const encoder_job *job) {
    size_t count = 0;
    for (size_t i = 0; i < job->count; i++) {
        count += strspn(job->texts[i].data, " \t") >= job->texts[i].size;
    }
    if (count > 0) {
        note("trivet: blank lines count as empty texts, and %s has %zu", job->source, count);
    }
}

static trv_status read_texts(encoder_job *job) {
    if (given_texts.count > 0) {
        job->source = "-p";
        job->texts = keep(allocate(given_texts.count, sizeof *job->texts));
        for (; job->count < given_texts.count; job->count++) {
            const char *text = given_texts.items[job->count];
            job->texts[job->count] = (trv_text){text, strlen(text)};
        }
        return TRV_OK;
    }

    bool is_stdin = !text_file || strcmp(text_file, "-") == 0;
    if (is_stdin && isatty(STDIN_FILENO)) {
        note("Type a text on each line, then Ctrl-D on a line of its own.");
    }
    input_text text = {0};
    job->source = is_stdin ? "standard input" : text_file;
    TRY(read_text(is_stdin ? "-" : text_file, UNIFY_LINE_ENDS, &text));
    split_lines(text, job);
    note_blank_lines(job);
    return job->count > 0 ? TRV_OK : fail("%s is empty: expected a text on each line", job->source);
}

static trv_status show_progress(void *user, size_t done) {
    const encoder_job *job = user;
    fputs("\r\033[K", stderr);
    if (done < job->count) {
        fprintf(stderr, "%zu of %zu texts", done, job->count);
    }
    return TRV_OK;
}

static void check_usage(void) {
    if (text_file && given_texts.count > 0) {
        usage_error("give -p or -f, not both");
    }
    if (prefix && prefix_name) {
        usage_error("give --prefix or --prefix-name, not both");
    }
    if (output_file && !has_extension(output_file, ".npy")) {
        usage_error("-o expects the name of a .npy file, found '%s'", output_file);
    }
}

trv_status load_encoder(const char *name, trv_dtype dtype, trv_encoder **out_encoder) {
    const char *path = NULL;
    trv_session *session = NULL;
    TRY(find_model(name, NEED_EVERYTHING, &path));
    TRY(open_session(&session));

    trv_encoder_options options;
    trv_encoder_options_init(&options);
    options.weight_dtype = dtype;
    options.max_tokens = max_tokens;
    trv_status status = trv_encoder_load(session, path, &options, out_encoder);
    trv_session_release(session);
    return status;
}

trv_status with_encoder(const char *name, trv_encoder_task task,
                        trv_status (*run)(const encoder_job *job)) {
    encoder_job job = {.is_saved = output_file != NULL};
    check_usage();
    TRY(read_texts(&job));
    job.usage = keep(allocate(job.count, sizeof *job.usage));

    trv_encoding_options_init(&job.options);
    job.options.prompt = prefix;
    job.options.prompt_name = prefix_name;
    job.options.refuse_long_texts = no_truncate;
    job.options.progress = isatty(STDERR_FILENO) ? show_progress : NULL;
    job.options.user = &job;

    TRY(load_encoder(name, weight_dtype, &job.encoder));
    job.info = trv_encoder_get_info(job.encoder);
    trv_status status =
        job.info->task == task ? run(&job)
        : task == TRV_ENCODER_EMBEDS
            ? fail("%s is a reranker, which gives no embeddings: use `trivet rerank`", name)
            : fail("%s gives embeddings, and scores no pairs: use `trivet embed`", name);
    trv_encoder_release(job.encoder);
    return status;
}

static trv_status save(trv_type type, const float *results) {
    trv_runtime *runtime = NULL;
    TRY(open_runtime(&runtime));
    trv_status status = write_floats(runtime, type, results, output_file);
    trv_runtime_release(runtime);
    return status;
}

static void note_cuts(const encoder_job *job) {
    size_t count = 0;
    const char *list = "";
    for (size_t i = 0; i < job->count; i++) {
        trv_text_usage usage = job->usage[i];
        if (usage.cut_tokens > 0 && count++ < CUTS_LISTED) {
            list = format_text("%s%s%s %zu had %zu", list, count > 1 ? ", " : "",
                               given_texts.count > 0 ? "text" : "line", i + 1,
                               usage.tokens + usage.cut_tokens);
        }
    }
    if (count > 0) {
        note("trivet: truncated %zu of %zu texts to %zu tokens: %s%s", count, job->count,
             job->info->max_tokens, list, count > CUTS_LISTED ? ", ..." : "");
    }
}

static void put_usage(const encoder_job *job) {
    put_count("max_tokens", job->info->max_tokens);
    put_open("token_counts", '[');
    for (size_t i = 0; i < job->count; i++) {
        put_count(NULL, job->usage[i].tokens);
    }
    put_close(']');

    put_open("truncated", '[');
    for (size_t i = 0; i < job->count; i++) {
        if (job->usage[i].cut_tokens > 0) {
            put_open(NULL, '{');
            put_count("index", i);
            put_count("cut_tokens", job->usage[i].cut_tokens);
            put_close('}');
        }
    }
    put_close(']');
}

trv_status report_results(const encoder_job *job, trv_type type, const float *results) {
    TRY(output_file ? save(type, results) : TRV_OK);
    note_cuts(job);
    if (wants_json()) {
        put_open(NULL, '{');
        put_usage(job);
    }
    return TRV_OK;
}

void normalize(float *vector, size_t size) {
    double squares = 0;
    for (size_t i = 0; i < size; i++) {
        squares += (double)vector[i] * vector[i];
    }
    for (size_t i = 0; i < size && squares > 0; i++) {
        vector[i] = (float)(vector[i] / sqrt(squares));
    }
}

static int compare_ranked(const void *first, const void *second) {
    const ranked *a = first;
    const ranked *b = second;
    int order = isnan(a->score) || isnan(b->score) ? (bool)isnan(a->score) - (bool)isnan(b->score)
                                                   : (a->score < b->score) - (a->score > b->score);
    return order != 0 ? order : (a->index > b->index) - (a->index < b->index);
}

void sort_best_first(ranked *items, size_t count) {
    qsort(items, count, sizeof *items, compare_ranked);
}
