// Starting, listening and stopping.
#include "server/server.h"

#include <netdb.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>

#include <event2/event.h>
#include <event2/listener.h>
#include <event2/thread.h>

#include "report.h"
#include "server/routes.h"

// Files that are not connections: the models', libevent's, and the sockets that linger.
#define SPARE_FILES 128

void stop_if_done(void *user) {
    server *self = user;
    if (!self->listener && self->metrics.jobs == 0 && !connections_are_busy(self->links)) {
        event_base_loopbreak(self->base);
    }
}

static void on_signal(evutil_socket_t signal_number, short what, void *user) {
    (void)signal_number;
    (void)what;
    server *self = user;
    if (self->listener) {
        evhttp_del_accept_socket(self->http, self->listener);
        self->listener = NULL;
        if (self->metrics.jobs > 0) {
            note("trivet: finishing %zu requests; a second signal cancels them",
                 self->metrics.jobs);
        }
    } else {
        connections_close(self->links);
    }
    stop_if_done(self);
}

// Raises the limit on open files as far as is needed and allowed.
static size_t fit_connections(size_t wanted) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0 || files.rlim_cur >= 2 * wanted + SPARE_FILES) {
        return wanted;
    }

    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    getrlimit(RLIMIT_NOFILE, &files);
    size_t room =
        files.rlim_cur > 2 * SPARE_FILES ? files.rlim_cur - SPARE_FILES : files.rlim_cur / 2;
    return room < wanted ? room : wanted;
}

static void announce(const server *self) {
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    char host[NI_MAXHOST] = "";
    char port[NI_MAXSERV] = "";
    getsockname(evhttp_bound_socket_get_fd(self->listener), (struct sockaddr *)&address, &size);
    getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);

    for (size_t i = 0; i < self->models->count; i++) {
        note("trivet: serving %s", self->models->items[i].id);
    }
    if (!self->settings->api_key && strncmp(host, "127.", 4) != 0 && strcmp(host, "::1") != 0) {
        note("trivet: without --api-key, anyone who reaches this address can use the models");
    }
    note(strchr(host, ':') ? "trivet: listening on http://[%s]:%s"
                           : "trivet: listening on http://%s:%s",
         host, port);
}

static trv_status listen_on(server *self, const char *host, size_t port) {
    struct addrinfo *addresses = NULL;
    int error = getaddrinfo(host, format_text("%zu", port),
                            &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses);
    if (error) {
        return fail("cannot listen on %s: %s", host, gai_strerror(error));
    }

    struct evconnlistener *listener = NULL;
    for (const struct addrinfo *one = addresses; one && !listener; one = one->ai_next) {
        listener = evconnlistener_new_bind(self->base, NULL, NULL,
                                           LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC |
                                               LEV_OPT_REUSEABLE,
                                           SOMAXCONN, one->ai_addr, (int)one->ai_addrlen);
    }
    trv_status status =
        listener ? TRV_OK : fail_system("cannot listen on %s, port %zu", host, port);
    freeaddrinfo(addresses);
    TRY(status);

    self->listener = checked(evhttp_bind_listener(self->http, listener));
    return TRV_OK;
}

static trv_status run_loop(server *self) {
    TRY(engine_start(self->models, self->settings, &self->computer));
    TRY(intake_start(self->models, self->computer, &self->readers));
    TRY(listen_on(self, self->settings->host, self->settings->port));

    struct event *signals[] = {checked(evsignal_new(self->base, SIGTERM, on_signal, self)),
                               checked(evsignal_new(self->base, SIGINT, on_signal, self))};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        evsignal_add(signals[i], NULL);
    }

    announce(self);
    int result = event_base_dispatch(self->base);
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        event_free(signals[i]);
    }
    return result < 0 ? fail_system("the event loop failed") : TRV_OK;
}

trv_status serve(server_settings settings, const model_list *models) {
    settings.connections = fit_connections(settings.connections);
    server self = {&settings, models};
    self.base = evthread_use_pthreads() == 0 ? event_base_new() : NULL;
    if (!self.base) {
        return fail_system("cannot start the event loop");
    }

    self.http = checked(evhttp_new(self.base));
    self.links =
        connections_create(self.base, self.http, &settings, &self.metrics, stop_if_done, &self);
    add_routes(&self);
    trv_status status = run_loop(&self);

    connections_free(self.links);
    intake_stop(self.readers);
    engine_stop(self.computer);
    evhttp_free(self.http);
    event_base_free(self.base);
    libevent_global_shutdown();
    return status;
}
