#include "server/routes.h"

#include <stdlib.h>
#include <string.h>

#include <event2/buffer.h>

#include "report.h"
#include "server/access.h"
#include "server/completion.h"
#include "server/encoding.h"
#include "server/exchange.h"
#include "server/page.h"

#define MODEL_PREFIX "/v1/models/"

// A route is answered at once, to GET, or by a job, to POST.
typedef struct route {
    const char *path;
    void (*answer)(const exchange *current);
    const job_kind *kind;
    bool needs_no_key;
} route;

static const char *path_of(struct evhttp_request *request) {
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    return path ? path : "";
}

static void answer_health(const exchange *current) {
    buffer body = {0};
    append(&body, "{\"status\":\"ok\"}");
    send_body(current, STATUS_OK, JSON_TYPE, &body);
}

static void answer_metrics(const exchange *current) {
    buffer body = {0};
    append_metrics(&body, &current->host->metrics, current->host->models);
    send_body(current, STATUS_OK, "text/plain; version=0.0.4; charset=utf-8", &body);
}

static void answer_models(const exchange *current) {
    buffer body = {0};
    append(&body, "{\"object\":\"list\",\"data\":[");
    for (size_t i = 0; i < current->host->models->count; i++) {
        append_comma(&body);
        append_model(&body, &current->host->models->items[i]);
    }
    append(&body, "]}");
    send_body(current, STATUS_OK, JSON_TYPE, &body);
}

static void answer_model(const exchange *current) {
    size_t size = 0;
    char *name = evhttp_uridecode(path_of(current->request) + strlen(MODEL_PREFIX), 0, &size);
    api_error error = {0};
    const served_model *model = NULL;
    if (name) {
        model = find_served_model(current->host->models, (text_view){name, size}, &error);
    } else {
        refuse_for_memory(&error);
    }
    free(name);
    if (!model) {
        send_error(current, &error);
        return;
    }

    buffer body = {0};
    append_model(&body, model);
    send_body(current, STATUS_OK, JSON_TYPE, &body);
}

static const route routes[] = {
    {"/v1/chat/completions", .kind = &chat_job},
    {"/v1/completions", .kind = &text_completion_job},
    {"/v1/embeddings", .kind = &embedding_job},
    {"/v1/rerank", .kind = &rerank_job},
    {"/v1/models", answer_models},
    {MODEL_PREFIX, answer_model},
    {"/metrics", answer_metrics},
    {"/health", answer_health, .needs_no_key = true},
    {"/", answer_page, .needs_no_key = true},
};

static const route *find_route(const char *path) {
    path = strncmp(path, MODEL_PREFIX, strlen(MODEL_PREFIX)) == 0 ? MODEL_PREFIX : path;
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        if (strcmp(routes[i].path, path) == 0) {
            return &routes[i];
        }
    }
    return NULL;
}

static bool has_room_for(const server *host, struct evhttp_request *request) {
    const server_settings *settings = host->settings;
    size_t size = evbuffer_get_length(evhttp_request_get_input_buffer(request));
    return host->metrics.jobs < settings->parallel + settings->queue &&
           (size <= LARGE_BODY_BYTES ||
            host->job_bytes + size <= MOST_HELD_BODIES * settings->body_bytes);
}

static bool may_go_on(const exchange *current, const route *found, api_error *error) {
    const server *host = current->host;
    if (!found) {
        return refuse(error, STATUS_NOT_FOUND, "unknown_url", NULL, "there is nothing at '%.80s'",
                      path_of(current->request));
    }
    if (!found->needs_no_key && !check_key(host->settings, current->request, error)) {
        return false;
    }

    unsigned methods = found->kind ? EVHTTP_REQ_POST : EVHTTP_REQ_GET | EVHTTP_REQ_HEAD;
    if (!(evhttp_request_get_command(current->request) & methods)) {
        set_header(current, "Allow", found->kind ? "POST" : "GET, HEAD");
        return refuse(error, STATUS_WRONG_METHOD, "method_not_allowed", NULL, "%s takes %s",
                      found->path, found->kind ? "POST" : "GET");
    }

    if (!host->listener || !current->link) {
        return refuse(error, STATUS_UNAVAILABLE, "shutting_down", NULL, "the server is stopping");
    }
    if (found->kind && !has_room_for(host, current->request)) {
        return refuse(error, STATUS_TOO_MANY, "queue_full", NULL,
                      "the queue is full, with %zu requests in progress", host->metrics.jobs);
    }
    return true;
}

static void on_request(struct evhttp_request *request, void *user) {
    server *host = user;
    const route *found = find_route(path_of(request));
    exchange current = {host, request, connection_begin(host->links, request),
                        found ? found->path : "other", seconds_now()};

    api_error error = {0};
    bool is_welcome = check_sender(host->settings, request, &error);
    if (is_welcome && found && evhttp_request_get_command(request) == EVHTTP_REQ_OPTIONS) {
        add_preflight_headers(request);
        send_body(&current, STATUS_NO_CONTENT, NULL, &(buffer){0});
    } else if (!is_welcome || !may_go_on(&current, found, &error)) {
        send_error(&current, &error);
    } else if (found->kind) {
        start_job(&current, found->kind);
    } else {
        found->answer(&current);
    }
}

void add_routes(server *host) {
    evhttp_set_allowed_methods(host->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD | EVHTTP_REQ_POST |
                                               EVHTTP_REQ_OPTIONS | EVHTTP_REQ_PUT |
                                               EVHTTP_REQ_PATCH | EVHTTP_REQ_DELETE);
    evhttp_set_gencb(host->http, on_request, host);
}
