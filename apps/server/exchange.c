#include "server/exchange.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include <event2/buffer.h>
#include <event2/event.h>

#include "report.h"

// An exchange that waits for its job. It may outlive its request, which is NULL then.
typedef struct pending {
    exchange current;
    job *work;
    size_t body_size;
    bool has_started; // Its stream.
    size_t handed;    // Bytes of that which libevent has yet to write.
} pending;

void set_header(const exchange *current, const char *name, const char *value) {
    evhttp_add_header(evhttp_request_get_output_headers(current->request), name, value);
}

static void record(const exchange *current, int status) {
    count_outcome(&current->host->metrics, current->route, status);
    if (current->host->settings->is_verbose) {
        fprintf(stderr, "%d %s %.0f ms\n", status, current->route,
                1e3 * (seconds_now() - current->start));
    }
}

static void set_common_headers(const exchange *current, const char *type) {
    if (type) {
        set_header(current, "Content-Type", type);
    }
    set_header(current, "Cache-Control", "no-store");
    set_header(current, "X-Content-Type-Options", "nosniff");
    if (!current->host->listener) {
        set_header(current, "Connection", "close");
    }
}

static void free_sent(const void *data, size_t size, void *user) {
    (void)size;
    (void)user;
    free((void *)data);
}

// Without a copy, so that the event loop needs no memory of an answer's size.
static void hand_over(struct evbuffer *to, buffer *text) {
    if (evbuffer_add_reference(to, text->data, text->size, free_sent, NULL) != 0) {
        report_shortage();
    }
    *text = (buffer){0};
}

void send_body(const exchange *current, int status, const char *type, buffer *body) {
    record(current, status);
    set_common_headers(current, type);
    if (body->size > 0 && evhttp_request_get_command(current->request) != EVHTTP_REQ_HEAD) {
        hand_over(evhttp_request_get_output_buffer(current->request), body);
    }
    buffer_free(body);
    evhttp_send_reply(current->request, status, status_phrase(status), NULL);
}

void send_error(const exchange *current, const api_error *error) {
    if (error->status == STATUS_TOO_MANY) {
        set_header(current, "Retry-After", "1");
    }

    buffer body = {0};
    append_error(&body, error);
    send_body(current, error->status, JSON_TYPE, &body);
}

static void on_lost(void *user) {
    pending *waiter = user;
    waiter->current.request = NULL;
    waiter->work->is_cancelled = true;
    engine_wake(waiter->current.host->computer);
}

static void on_written(struct evhttp_connection *http, void *user) {
    (void)http;
    pending *waiter = user;
    if (atomic_fetch_sub(&waiter->work->unsent, waiter->handed) > MOST_UNSENT_BYTES) {
        engine_wake(waiter->current.host->computer);
    }
    waiter->handed = 0;
}

static void start_stream(const exchange *current) {
    // For HTTP/1.0, which has no chunks, only closing the connection can end a stream.
    struct evkeyvalq *headers = evhttp_request_get_input_headers(current->request);
    const char *wish = evhttp_find_header(headers, "Connection");
    if (wish && strcasecmp(wish, "close") != 0) {
        evhttp_remove_header(headers, "Connection");
    }

    set_common_headers(current, "text/event-stream");
    set_header(current, "X-Accel-Buffering", "no");
    evhttp_send_reply_start(current->request, STATUS_OK, status_phrase(STATUS_OK));
}

static void send_events(pending *waiter, buffer *events) {
    if (events->size == 0) {
        return;
    }
    if (!waiter->has_started) {
        start_stream(&waiter->current);
        waiter->has_started = true;
    }

    struct evbuffer *chunk = checked(evbuffer_new());
    waiter->handed += events->size;
    hand_over(chunk, events);
    evhttp_send_reply_chunk_with_cb(waiter->current.request, chunk, on_written, waiter);
    evbuffer_free(chunk);
}

// Once a stream has started, an error can only be its last event.
static void conclude(pending *waiter, buffer *output) {
    const exchange *current = &waiter->current;
    const api_error *error = &waiter->work->error;
    connection_watch(current->link, NULL, NULL);
    if (error->status && !waiter->has_started) {
        send_error(current, error);
    } else if (!waiter->work->is_stream) {
        send_body(current, STATUS_OK, JSON_TYPE, output);
    } else {
        send_events(waiter, output);
        if (error->status) {
            append(output, "data: ");
            append_error(output, error);
            append(output, "\n\n");
            send_events(waiter, output);
        }
        record(current, error->status ? error->status : STATUS_OK);
        evhttp_send_reply_end(current->request);
    }
}

static void on_outbox(evutil_socket_t socket, short what, void *user) {
    (void)socket;
    (void)what;
    pending *waiter = user;
    job *work = waiter->work;
    buffer output = {0};

    pthread_mutex_lock(&work->lock);
    bool is_finished = work->is_finished;
    if (is_finished || work->is_stream) {
        output = work->output;
        work->output = (buffer){0};
    }
    pthread_mutex_unlock(&work->lock);

    if (waiter->current.request && is_finished) {
        conclude(waiter, &output);
    } else if (waiter->current.request) {
        send_events(waiter, &output);
    } else if (is_finished) {
        record(&waiter->current, STATUS_CLIENT_LEFT);
    }
    buffer_free(&output);

    if (is_finished) {
        server *host = waiter->current.host;
        host->job_bytes -= waiter->body_size;
        job_free(work);
        free(waiter);
        host->metrics.jobs--;
        stop_if_done(host);
    }
}

void start_job(const exchange *current, const job_kind *kind) {
    struct evbuffer *input = evhttp_request_get_input_buffer(current->request);
    size_t size = evbuffer_get_length(input);
    buffer body = {calloc(size + 1, 1), size, size + 1};
    if (!body.data) {
        api_error error = {0};
        refuse_for_memory(&error);
        send_error(current, &error);
        return;
    }
    evbuffer_remove(input, body.data, size);

    server *host = current->host;
    pending *waiter = allocate(1, sizeof *waiter);
    waiter->current = *current;
    waiter->body_size = size;
    waiter->work = job_create(kind, body, checked(evtimer_new(host->base, on_outbox, waiter)));
    connection_watch(current->link, on_lost, waiter);

    host->metrics.jobs++;
    host->job_bytes += size;
    intake_submit(host->readers, waiter->work);
}
