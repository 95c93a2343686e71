#include "server/metrics.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "server/models.h"

static const double bucket_seconds[BUCKET_COUNT] = {0.01, 0.025, 0.05, 0.1, 0.25, 0.5,
                                                    1,    2.5,   5,    10,  30,   120};

static const char *const model_rows[MODEL_METRIC_COUNT][2] = {
    [METRIC_PROMPT_TOKENS] = {"trivet_prompt_tokens_total", "Tokens in prompts and inputs"},
    [METRIC_CACHED_TOKENS] = {"trivet_cached_tokens_total", "Prompt tokens that were reused"},
    [METRIC_GENERATED_TOKENS] = {"trivet_generated_tokens_total", "Tokens in answers"},
    [METRIC_STEPS] = {"trivet_steps_total", "Batches that were computed"},
    [METRIC_PREEMPTIONS] = {"trivet_preemptions_total", "Answers put back for lack of KV cache"},
    [METRIC_RUNNING] = {"trivet_prompts_running", "Prompts in the batch"},
    [METRIC_WAITING] = {"trivet_prompts_waiting", "Prompts that wait for a place in it"},
    [METRIC_PAUSED] = {"trivet_prompts_paused", "Prompts that wait for a slow reader"},
    [METRIC_CACHED_PROMPTS] = {"trivet_prompts_cached", "Conversations in the prefix cache"},
    [METRIC_KV_BYTES] = {"trivet_kv_cache_bytes", "KV cache in use"},
};

void observe(histogram *times, double seconds) {
    size_t bucket = 0;
    while (bucket < BUCKET_COUNT && seconds > bucket_seconds[bucket]) {
        bucket++;
    }
    times->counts[bucket]++;
    times->microseconds += (uint64_t)(seconds * 1e6);
}

void count_outcome(http_metrics *metrics, const char *route, int status) {
    size_t index = 0;
    while (index < metrics->outcome_count && (metrics->outcomes[index].status != status ||
                                              strcmp(metrics->outcomes[index].route, route) != 0)) {
        index++;
    }
    if (index < MOST_OUTCOMES) {
        metrics->outcome_count += index == metrics->outcome_count;
        metrics->outcomes[index].route = route;
        metrics->outcomes[index].status = status;
        metrics->outcomes[index].count++;
    }
}

// By Prometheus's convention, a name's ending tells its type.
static void describe(buffer *to, const char *name, const char *help) {
    const char *type = strstr(name, "_seconds") ? "histogram" : "gauge";
    append_format(to, "# HELP %s %s.\n# TYPE %s %s\n", name, help, name,
                  strstr(name, "_total") ? "counter" : type);
}

// Leaves the labels open.
static void start_sample(buffer *to, const char *name, const char *suffix,
                         const served_model *model) {
    append_format(to, "%s%s{model=\"", name, suffix);
    for (const char *at = model->id; *at; at++) {
        append_format(to, "%s%c", strchr("\"\\\n", *at) ? "\\" : "", *at == '\n' ? 'n' : *at);
    }
    append(to, "\"");
}

static void append_histogram(buffer *to, const char *name, const served_model *model,
                             const histogram *times) {
    uint64_t count = 0;
    for (size_t bucket = 0; bucket <= BUCKET_COUNT; bucket++) {
        count += times->counts[bucket];
        start_sample(to, name, "_bucket", model);
        if (bucket < BUCKET_COUNT) {
            append_format(to, ",le=\"%g\"} %" PRIu64 "\n", bucket_seconds[bucket], count);
        } else {
            append_format(to, ",le=\"+Inf\"} %" PRIu64 "\n", count);
        }
    }

    start_sample(to, name, "_sum", model);
    append_format(to, "} %.6f\n", (double)times->microseconds / 1e6);
    start_sample(to, name, "_count", model);
    append_format(to, "} %" PRIu64 "\n", count);
}

static void append_model_metrics(buffer *to, const model_list *models) {
    const served_model *end = models->items + models->count;
    for (model_metric metric = 0; metric < MODEL_METRIC_COUNT; metric++) {
        describe(to, model_rows[metric][0], model_rows[metric][1]);
        for (const served_model *model = models->items; model < end; model++) {
            start_sample(to, model_rows[metric][0], "", model);
            append_format(to, "} %" PRIu64 "\n", atomic_load(&model->metrics.of[metric]));
        }
    }

    describe(to, "trivet_first_token_seconds", "From a request's arrival to its first token");
    for (const served_model *model = models->items; model < end; model++) {
        append_histogram(to, "trivet_first_token_seconds", model, &model->metrics.first_token);
    }
    describe(to, "trivet_request_seconds", "From a request's arrival to the end of its answer");
    for (const served_model *model = models->items; model < end; model++) {
        append_histogram(to, "trivet_request_seconds", model, &model->metrics.duration);
    }
}

static void append_gauge(buffer *to, const char *name, const char *help, size_t value) {
    describe(to, name, help);
    append_format(to, "%s %zu\n", name, value);
}

static void append_memory(buffer *to) {
    FILE *file = fopen("/proc/self/statm", "r");
    size_t pages = 0;
    if (file && fscanf(file, "%*s %zu", &pages) == 1) {
        append_gauge(to, "process_resident_memory_bytes", "Resident memory",
                     pages * (size_t)sysconf(_SC_PAGESIZE));
    }
    if (file) {
        fclose(file);
    }
}

void append_metrics(buffer *to, const http_metrics *http, const model_list *models) {
    describe(to, "trivet_requests_total", "Requests that have ended; 499 means the client left");
    for (size_t i = 0; i < http->outcome_count; i++) {
        append_format(to, "trivet_requests_total{route=\"%s\",status=\"%d\"} %" PRIu64 "\n",
                      http->outcomes[i].route, http->outcomes[i].status, http->outcomes[i].count);
    }

    append_gauge(to, "trivet_requests_in_progress", "Requests that run or wait", http->jobs);
    append_gauge(to, "trivet_connections", "Open connections", http->connections);
    append_model_metrics(to, models);
    append_memory(to);
}
