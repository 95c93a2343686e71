// Requests to the hub, through libcurl, which is loaded when the first one is made.
#ifndef TRIVET_APPS_HUB_HTTP_H
#define TRIVET_APPS_HUB_HTTP_H

#include <trivet/status.h>

enum {
    HTTP_OK = 200,
    HTTP_PARTIAL = 206,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_BAD_RANGE = 416,
    HTTP_TOO_MANY_REQUESTS = 429,
    HTTP_SERVER_ERROR = 500,
};

typedef struct http_request {
    const char *path; // After the hub's address, and already escaped.
    uint64_t start;   // Asks for the bytes from here on.

    // Gets the body of a successful answer piece by piece, with each piece's place in the whole.
    // A server may start from 0 whatever was asked. NULL asks for the headers alone.
    trv_status (*receive)(void *user, uint64_t offset, const char *bytes, size_t size);
    void *user;
} http_request;

typedef struct http_response {
    long code;
    bool may_retry; // The failure was the network's or the server's, and may pass.

    // What the hub says of a file, or NULL.
    const char *hash;
    const char *size;
} http_response;

// Follows redirects. The user's token goes only to the hub's own scheme, host and port. Any answer
// but a success is an error.
TRV_MUST_USE trv_status http_fetch(const http_request *request, http_response *out_response);

// Percent-encodes everything but slashes and unreserved characters.
const char *escape_path(const char *path);

#endif
