// An exchange: one request and its answer, on the event loop.
#ifndef TRIVET_APPS_SERVER_EXCHANGE_H
#define TRIVET_APPS_SERVER_EXCHANGE_H

#include "server/server.h"

#define JSON_TYPE "application/json"

typedef struct exchange {
    server *host;
    struct evhttp_request *request;
    connection *link;
    const char *route; // As the metrics name it.
    double start;
} exchange;

void set_header(const exchange *current, const char *name, const char *value);

// Each of these three ends the exchange, now or when the job is done. The first frees the body.
void send_body(const exchange *current, int status, const char *type, buffer *body);
void send_error(const exchange *current, const api_error *error);
void start_job(const exchange *current, const job_kind *kind);

#endif
