#include "server/access.h"

#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/socket.h>

#include <event2/bufferevent.h>
#include <nettle/memops.h>
#include <nettle/sha2.h>

static const char *header_of(struct evhttp_request *request, const char *name) {
    return evhttp_find_header(evhttp_request_get_input_headers(request), name);
}

static void add_header(struct evhttp_request *request, const char *name, const char *value) {
    evhttp_add_header(evhttp_request_get_output_headers(request), name, value);
}

static bool is_listed(text_list list, const char *text) {
    for (size_t i = 0; i < list.count; i++) {
        if (strcmp(list.items[i], "*") == 0 || strcasecmp(list.items[i], text) == 0) {
            return true;
        }
    }
    return false;
}

// Whether the client has reached the server at that numeric address.
static bool is_own_address(struct evhttp_request *request, const char *name) {
    struct bufferevent *stream =
        evhttp_connection_get_bufferevent(evhttp_request_get_connection(request));
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    char own[NI_MAXHOST];
    if (getsockname(bufferevent_getfd(stream), (struct sockaddr *)&address, &size) != 0 ||
        getnameinfo((struct sockaddr *)&address, size, own, sizeof own, NULL, 0, NI_NUMERICHOST)) {
        return false;
    }

    size_t mapping = strncmp(own, "::ffff:", strlen("::ffff:")) == 0 ? strlen("::ffff:") : 0;
    return strcasecmp(own + mapping, name) == 0;
}

static bool is_known_host(const server_settings *settings, struct evhttp_request *request,
                          const char *host) {
    bool is_bracketed = host[0] == '[';
    const char *start = host + is_bracketed;
    char name[NI_MAXHOST];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(start, is_bracketed ? "]" : ":"), start);

    return strcasecmp(name, "localhost") == 0 || view_is_among(view_of(name), "127.0.0.1 ::1") ||
           strcasecmp(name, settings->host) == 0 || is_listed(settings->allowed_hosts, name) ||
           is_listed(settings->allowed_hosts, host) || is_own_address(request, name);
}

static bool is_same_origin(const char *origin, const char *host) {
    const char *scheme_end = strstr(origin, "://");
    return host && scheme_end && strcasecmp(scheme_end + strlen("://"), host) == 0;
}

bool check_sender(const server_settings *settings, struct evhttp_request *request,
                  api_error *error) {
    const char *host = header_of(request, "Host");
    if (host && !is_known_host(settings, request, host)) {
        return refuse(error, STATUS_FORBIDDEN, "host_not_allowed", NULL,
                      "the host '%.80s' is not allowed; see --allow-host", host);
    }

    const char *origin = header_of(request, "Origin");
    add_header(request, "Vary", "Origin");
    if (origin && is_listed(settings->allowed_origins, origin)) {
        add_header(request, "Access-Control-Allow-Origin", origin);
        add_header(request, "Access-Control-Expose-Headers", "Retry-After");
    } else if (origin && !is_same_origin(origin, host)) {
        return refuse(error, STATUS_FORBIDDEN, "origin_not_allowed", NULL,
                      "the origin '%.80s' is not allowed; see --allow-origin", origin);
    }
    return true;
}

static void digest(const char *text, uint8_t out_digest[SHA256_DIGEST_SIZE]) {
    struct sha256_ctx hash;
    sha256_init(&hash);
    sha256_update(&hash, strlen(text), (const uint8_t *)text);
    sha256_digest(&hash, SHA256_DIGEST_SIZE, out_digest);
}

// Digests are compared, in constant time, so that the time tells nothing of the key.
bool check_key(const server_settings *settings, struct evhttp_request *request, api_error *error) {
    if (!settings->api_key) {
        return true;
    }

    const char *header = header_of(request, "Authorization");
    if (header && strncasecmp(header, "Bearer ", strlen("Bearer ")) == 0) {
        uint8_t given[SHA256_DIGEST_SIZE];
        uint8_t expected[SHA256_DIGEST_SIZE];
        header += strlen("Bearer");
        digest(header + strspn(header, " "), given);
        digest(settings->api_key, expected);
        if (memeql_sec(given, expected, sizeof given)) {
            return true;
        }
    }

    add_header(request, "WWW-Authenticate", "Bearer");
    return refuse(error, STATUS_UNAUTHORIZED, "invalid_api_key", NULL,
                  "the API key is missing or wrong; send it as 'Authorization: Bearer KEY'");
}

void add_preflight_headers(struct evhttp_request *request) {
    const char *wanted = header_of(request, "Access-Control-Request-Headers");
    add_header(request, "Access-Control-Allow-Methods", "GET, POST");
    add_header(request, "Access-Control-Allow-Headers",
               wanted ? wanted : "Authorization, Content-Type");
    add_header(request, "Access-Control-Max-Age", "600");
}
