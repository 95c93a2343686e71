// What the server counts, and its text in Prometheus's format.
#ifndef TRIVET_APPS_SERVER_METRICS_H
#define TRIVET_APPS_SERVER_METRICS_H

#include <stdatomic.h>
#include <stdint.h>

#include "buffer.h"

struct model_list;

typedef enum model_metric {
    METRIC_PROMPT_TOKENS,
    METRIC_CACHED_TOKENS,
    METRIC_GENERATED_TOKENS,
    METRIC_STEPS,
    METRIC_PREEMPTIONS,
    METRIC_RUNNING,
    METRIC_WAITING,
    METRIC_PAUSED,
    METRIC_CACHED_PROMPTS,
    METRIC_KV_BYTES,
    MODEL_METRIC_COUNT,
} model_metric;

enum {
    BUCKET_COUNT = 12,
    MOST_OUTCOMES = 128, // More than there are pairs of a route and a status.
};

// The last count is for the times beyond every bucket.
typedef struct histogram {
    _Atomic uint64_t counts[BUCKET_COUNT + 1];
    _Atomic uint64_t microseconds;
} histogram;

void observe(histogram *times, double seconds);

// The engine writes these, and the event loop reads them.
typedef struct model_metrics {
    _Atomic uint64_t of[MODEL_METRIC_COUNT];
    histogram first_token;
    histogram duration;
} model_metrics;

// These are the event loop's own.
typedef struct http_metrics {
    struct {
        const char *route;
        int status;
        uint64_t count;
    } outcomes[MOST_OUTCOMES];
    size_t outcome_count;
    size_t jobs;
    size_t connections;
} http_metrics;

// `route` is a literal.
void count_outcome(http_metrics *metrics, const char *route, int status);

void append_metrics(buffer *to, const http_metrics *http, const struct model_list *models);

#endif
