// Who may use the server.
//
// A web page can make a browser send requests to loopback, under the page's own origin or, by
// pointing its DNS name there, under its own host name. So both have to be known.
#ifndef TRIVET_APPS_SERVER_ACCESS_H
#define TRIVET_APPS_SERVER_ACCESS_H

#include <event2/http.h>

#include "server/api_error.h"
#include "server/settings.h"

// Checks Host and Origin. The answer to an allowed foreign origin gets its CORS headers.
bool check_sender(const server_settings *settings, struct evhttp_request *request,
                  api_error *error);

bool check_key(const server_settings *settings, struct evhttp_request *request, api_error *error);

// The further headers of the answer to a preflight.
void add_preflight_headers(struct evhttp_request *request);

#endif
