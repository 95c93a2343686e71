#include "server/connections.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <unistd.h>

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>

#include "report.h"
#include "server/api_error.h"

enum {
    MOST_LINGERING = 32,
    LINGER_SECONDS = 2,
};

struct connection {
    TAILQ_ENTRY(connection) link;
    connections *all;
    struct bufferevent *stream;
    struct evhttp_connection *http; // NULL until it has been adopted.
    struct evhttp_request *request; // While it is busy.
    size_t received;                // Bytes since the last whole request.

    // libevent calls back from the middle of its own work, so the rest is left to `check`.
    struct event *check;
    struct event *deadline; // For the request that is arriving.
    struct event *readable; // While it is watched.
    void (*on_lost)(void *);
    void *user;
};

// The socket of a refused request. Closing it while the client still sends would reset the
// connection, and the client would never see the reason.
typedef struct lingerer {
    struct event *readable; // NULL if the place is free.
    double end;
} lingerer;

struct connections {
    struct event_base *base;
    const server_settings *settings;
    http_metrics *metrics;
    void (*on_calm)(void *);
    void *user;
    TAILQ_HEAD(, connection) list; // The one with the oldest request first.
    struct event *trim;            // Active when a large holding has grown.
    lingerer lingerers[MOST_LINGERING];
};

static int socket_of(const connection *link) {
    return bufferevent_getfd(link->stream);
}

static void stop_lingering(lingerer *one) {
    int socket = event_get_fd(one->readable);
    event_free(one->readable);
    one->readable = NULL;
    close(socket);
}

static void discard_input(evutil_socket_t socket, short what, void *user) {
    lingerer *one = user;
    char bytes[64 * KIB];
    if (what != EV_READ || recv(socket, bytes, sizeof bytes, 0) <= 0 || seconds_now() > one->end) {
        stop_lingering(one);
    }
}

static void linger(connections *all, int socket) {
    lingerer *one = all->lingerers;
    while (one < all->lingerers + MOST_LINGERING && one->readable) {
        one++;
    }

    int copy = one < all->lingerers + MOST_LINGERING ? fcntl(socket, F_DUPFD_CLOEXEC, 0) : -1;
    if (copy >= 0) {
        shutdown(copy, SHUT_WR);
        one->readable =
            checked(event_new(all->base, copy, EV_READ | EV_PERSIST, discard_input, one));
        one->end = seconds_now() + LINGER_SECONDS;
        event_add(one->readable, &(struct timeval){LINGER_SECONDS});
    }
}

// Answers past libevent, and closes the connection. So short a text fits any socket's buffer.
static void turn_away(connection *link, const api_error *error) {
    buffer body = {0};
    buffer answer = {0};
    append_error(&body, error);
    append_format(&answer,
                  "HTTP/1.1 %d %s\r\nContent-Type: application/json\r\nContent-Length: %zu\r\n"
                  "%sConnection: close\r\n\r\n%s",
                  error->status, status_phrase(error->status), body.size,
                  error->status == STATUS_TOO_MANY ? "Retry-After: 1\r\n" : "", body.data);
    send(socket_of(link), answer.data, answer.size, MSG_NOSIGNAL);
    buffer_free(&body);
    buffer_free(&answer);

    count_outcome(link->all->metrics, "other", error->status);
    linger(link->all, socket_of(link));
    evhttp_connection_free(link->http);
}

static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *change, void *user);
static void on_output(struct evbuffer *output, const struct evbuffer_cb_info *change, void *user);

static void forget(connection *link) {
    TAILQ_REMOVE(&link->all->list, link, link);
    link->all->metrics->connections--;
    evbuffer_remove_cb(bufferevent_get_input(link->stream), on_input, link);
    evbuffer_remove_cb(bufferevent_get_output(link->stream), on_output, link);
    bufferevent_decref(link->stream);

    event_free(link->check);
    event_free(link->deadline);
    if (link->readable) {
        event_free(link->readable);
    }
    free(link);
}

// libevent leaves a request to its user if the connection fails before the answer has ended.
static void on_close(struct evhttp_connection *http, void *user) {
    (void)http;
    connection *link = user;
    connections *all = link->all;
    if (link->request && !evhttp_request_get_connection(link->request)) {
        evhttp_request_free(link->request);
    }
    if (link->on_lost) {
        link->on_lost(link->user);
    }
    forget(link);
    all->on_calm(all->user);
}

// A client that only holds connections open must not keep others out, so its oldest makes way.
static void keep_within_limit(connection *newest) {
    connections *all = newest->all;
    connection *oldest = TAILQ_FIRST(&all->list);
    size_t count = 0;
    for (connection *one = oldest; one; one = TAILQ_NEXT(one, link)) {
        count += one->http != NULL;
        oldest = oldest->http && !oldest->request ? oldest : one;
    }

    if (count > all->settings->connections && oldest != newest && oldest->http) {
        evhttp_connection_free(oldest->http);
    } else if (count > all->settings->connections) {
        api_error error = {0};
        refuse(&error, STATUS_TOO_MANY, "too_many_connections", NULL,
               "all %zu connections are busy", all->settings->connections);
        turn_away(newest, &error);
    }
}

static size_t bytes_held(const connection *link) {
    return link->received + evbuffer_get_length(bufferevent_get_output(link->stream));
}

// The connection that holds the most has to go while the others alone fill the budget. So one
// answer of any size gets through, and no small request suffers for the large ones.
static void trim(evutil_socket_t socket, short what, void *user) {
    (void)socket;
    (void)what;
    connections *all = user;
    connection *largest = NULL;
    size_t total = 0;
    for (connection *one = TAILQ_FIRST(&all->list); one; one = TAILQ_NEXT(one, link)) {
        total += bytes_held(one);
        largest = one->http && (!largest || bytes_held(one) > bytes_held(largest)) ? one : largest;
    }
    if (!largest || bytes_held(largest) <= LARGE_BODY_BYTES ||
        total - bytes_held(largest) <= MOST_HELD_BODIES * all->settings->body_bytes) {
        return;
    }

    event_active(all->trim, 0, 0);
    if (largest->request) {
        evhttp_connection_free(largest->http);
    } else {
        api_error error = {0};
        refuse(&error, STATUS_TOO_MANY, "too_many_bytes", NULL,
               "too many large requests are arriving at once");
        turn_away(largest, &error);
    }
}

static void note_growth(const connection *link) {
    if (bytes_held(link) > LARGE_BODY_BYTES) {
        event_active(link->all->trim, 0, 0);
    }
}

// libevent 2.1 announces a connection only with its first whole request. By now it has made the
// connection the argument of the stream's callbacks, or else has given up on it.
static void adopt(connection *link) {
    void *argument = NULL;
    bufferevent_getcb(link->stream, NULL, NULL, NULL, &argument);
    if (!argument) {
        forget(link);
        return;
    }

    link->http = argument;
    evhttp_connection_set_closecb(link->http, on_close, link);
    setsockopt(socket_of(link), IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(socket_of(link), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){MOST_UNSENT_BYTES},
               sizeof(int));
    keep_within_limit(link);
}

static bool output_has(const connection *link, const char *text) {
    struct evbuffer *output = bufferevent_get_output(link->stream);
    return evbuffer_search(output, text, view_of(text).size, NULL).pos >= 0;
}

// libevent bounds neither the line that gives a chunk's size, nor what comes while it writes.
static bool holds_too_much(const connection *link) {
    return evbuffer_get_length(bufferevent_get_input(link->stream)) >
           link->all->settings->body_bytes + MOST_HEADER_BYTES;
}

// Runs before the next write to the socket, so a page of libevent's can still be replaced.
static void check(evutil_socket_t socket, short what, void *user) {
    (void)socket;
    (void)what;
    connection *link = user;
    api_error error = {0};
    if (!link->http) {
        adopt(link);
    } else if (link->request) {
        if (holds_too_much(link)) {
            evhttp_connection_free(link->http);
        }
    } else if (holds_too_much(link) || output_has(link, " 413 ")) {
        refuse(&error, STATUS_TOO_LARGE, "request_too_large", NULL,
               "the body is larger than the limit of %zu bytes", link->all->settings->body_bytes);
    } else if (output_has(link, "text/html")) {
        refuse(&error, STATUS_BAD_REQUEST, "invalid_http", NULL,
               "the request is not valid HTTP, or has over %d bytes of headers", MOST_HEADER_BYTES);
    }

    if (error.status) {
        turn_away(link, &error);
    }
}

static void on_deadline(evutil_socket_t socket, short what, void *user) {
    (void)socket;
    (void)what;
    connection *link = user;
    api_error error = {0};
    refuse(&error, STATUS_TIMEOUT, "request_timeout", NULL,
           "the request took over %zu seconds to arrive", link->all->settings->idle_seconds);
    turn_away(link, &error);
}

static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *change, void *user) {
    (void)input;
    connection *link = user;
    if (change->n_added == 0) {
        return;
    }

    link->received += change->n_added;
    note_growth(link);
    if (!link->request && !evtimer_pending(link->deadline, NULL)) {
        evtimer_add(link->deadline, &(struct timeval){(time_t)link->all->settings->idle_seconds});
    }
    if (holds_too_much(link)) {
        event_active(link->check, 0, 0);
    }
}

static void on_output(struct evbuffer *output, const struct evbuffer_cb_info *change, void *user) {
    (void)output;
    connection *link = user;
    if (change->n_added == 0) {
        return;
    }

    note_growth(link);
    if (!link->request) {
        event_active(link->check, 0, 0);
    }
}

static struct bufferevent *on_accept(struct event_base *base, void *user) {
    connection *link = allocate(1, sizeof *link);
    *link = (connection){
        .all = user,
        .stream = checked(bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE)),
        .check = checked(evtimer_new(base, check, link)),
        .deadline = checked(evtimer_new(base, on_deadline, link)),
    };
    TAILQ_INSERT_TAIL(&link->all->list, link, link);
    link->all->metrics->connections++;

    bufferevent_incref(link->stream);
    evbuffer_add_cb(bufferevent_get_input(link->stream), on_input, link);
    evbuffer_add_cb(bufferevent_get_output(link->stream), on_output, link);
    event_active(link->check, 0, 0);
    return link->stream;
}

connections *connections_create(struct event_base *base, struct evhttp *http,
                                const server_settings *settings, http_metrics *metrics,
                                void (*on_calm)(void *), void *user) {
    connections *all = allocate(1, sizeof *all);
    *all = (connections){base, settings, metrics, on_calm, user};
    all->trim = checked(evtimer_new(base, trim, all));
    TAILQ_INIT(&all->list);

    evhttp_set_bevcb(http, on_accept, all);
    evhttp_set_max_headers_size(http, MOST_HEADER_BYTES);
    evhttp_set_max_body_size(http, (ev_ssize_t)settings->body_bytes);
    evhttp_set_timeout(http, (int)settings->idle_seconds);
    return all;
}

void connections_close(connections *all) {
    for (connection *link; (link = TAILQ_FIRST(&all->list));) {
        if (link->http) {
            evhttp_connection_free(link->http);
        } else {
            forget(link);
        }
    }
}

void connections_free(connections *all) {
    connections_close(all);
    for (size_t i = 0; i < MOST_LINGERING; i++) {
        if (all->lingerers[i].readable) {
            stop_lingering(&all->lingerers[i]);
        }
    }
    event_free(all->trim);
    free(all);
}

static void on_answered(struct evhttp_request *request, void *user) {
    (void)request;
    connection *link = user;
    link->request = NULL;
    link->all->on_calm(link->all->user);
}

connection *connection_begin(connections *all, struct evhttp_request *request) {
    connection *link = TAILQ_FIRST(&all->list);
    while (link && link->http != evhttp_request_get_connection(request)) {
        link = TAILQ_NEXT(link, link);
    }
    if (!link) {
        return NULL;
    }

    link->request = request;
    link->received = evbuffer_get_length(bufferevent_get_input(link->stream));
    evtimer_del(link->deadline);
    evhttp_request_set_on_complete_cb(request, on_answered, link);
    TAILQ_REMOVE(&all->list, link, link);
    TAILQ_INSERT_TAIL(&all->list, link, link);
    return link;
}

bool connections_are_busy(const connections *all) {
    const connection *link = TAILQ_FIRST(&all->list);
    while (link && !link->request) {
        link = TAILQ_NEXT(link, link);
    }
    return link != NULL;
}

// libevent does not read while it waits for an answer. Bytes are the client's next request, and
// after those only a failed write tells that it has left.
static void on_readable(evutil_socket_t socket, short what, void *user) {
    (void)what;
    connection *link = user;
    ssize_t size = recv(socket, &(char){0}, 1, MSG_PEEK);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) {
        event_add(link->readable, NULL);
    } else if (size <= 0) {
        evhttp_connection_free(link->http);
    }
}

void connection_watch(connection *link, void (*on_lost)(void *), void *user) {
    link->on_lost = on_lost;
    link->user = user;
    if (!link->readable) {
        link->readable =
            checked(event_new(link->all->base, socket_of(link), EV_READ, on_readable, link));
    }

    if (on_lost) {
        event_add(link->readable, NULL);
    } else {
        event_del(link->readable);
    }
}
