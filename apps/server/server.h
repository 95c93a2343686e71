// The HTTP server: an event loop that only moves bytes, in front of the threads that do the work.
#ifndef TRIVET_APPS_SERVER_SERVER_H
#define TRIVET_APPS_SERVER_SERVER_H

#include "server/connections.h"
#include "server/intake.h"

typedef struct server {
    const server_settings *settings;
    const model_list *models;
    engine *computer;
    intake *readers;

    struct event_base *base;
    struct evhttp *http;
    struct evhttp_bound_socket *listener; // NULL once it has been told to stop.
    connections *links;
    http_metrics metrics;
    size_t job_bytes; // Of the bodies that the jobs in progress came with.
} server;

// Serves until SIGTERM or SIGINT, and then until the requests in progress have been answered.
TRV_MUST_USE trv_status serve(server_settings settings, const model_list *models);

// Ends the event loop if the server is stopping and has nothing left to do.
void stop_if_done(void *user);

#endif
