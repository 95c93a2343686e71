// What libevent's HTTP server leaves undone for each connection: a limit on their number, on the
// bytes that they hold and on the time that a request takes to arrive, news of a client that leaves
// while its answer is computed, and errors in JSON for the requests that it refuses by itself.
#ifndef TRIVET_APPS_SERVER_CONNECTIONS_H
#define TRIVET_APPS_SERVER_CONNECTIONS_H

#include <event2/http.h>

#include "server/metrics.h"
#include "server/settings.h"

typedef struct connections connections;
typedef struct connection connection;

// `on_calm` is called whenever a connection stops being busy.
connections *connections_create(struct event_base *base, struct evhttp *http,
                                const server_settings *settings, http_metrics *metrics,
                                void (*on_calm)(void *), void *user);

// Closes them all, and may be called again.
void connections_close(connections *all);
void connections_free(connections *all);

// A connection is busy from this call until the last byte of the answer has been written. Gives
// NULL for one that libevent has kept to itself.
connection *connection_begin(connections *all, struct evhttp_request *request);
bool connections_are_busy(const connections *all);

// Has `on_lost` called if the connection ends, after which the request is gone. NULL stops that,
// and must come before the end of the answer.
void connection_watch(connection *link, void (*on_lost)(void *), void *user);

#endif
