// The hub's address and token, and one request with its redirects.
#include "hub/http.h"

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include <trivet/runtime.h>

#include "hub/cache.h"
#include "input.h"
#include "report.h"

enum {
    MOST_REDIRECTS = 10,
    CONNECT_SECONDS = 15,
    STALL_SECONDS = 60,
};

#ifdef __APPLE__
#define CURL_LIBRARY "libcurl.4.dylib"
#else
#define CURL_LIBRARY "libcurl.so.4"
#endif

static struct {
    CURL *handle; // One for all requests, so that they share connections.
    CURLcode (*set)(CURL *, CURLoption, ...);
    CURLcode (*get)(CURL *, CURLINFO, ...);
    CURLcode (*perform)(CURL *);
    const char *(*describe)(CURLcode);
} curl;

typedef struct transfer {
    const http_request *request;
    http_response *response;
    uint64_t offset;
    trv_status refusal; // What `receive` failed with.

    // Headers. The hub describes a large file in its redirect to where the file is stored.
    const char *linked_hash;
    const char *linked_size;
    const char *hash;
    const char *size;
    const char *message;
} transfer;

static const char *first_set(const char *first, const char *second) {
    return first ? first : second;
}

static const char *endpoint(void) {
    char *address =
        format_text("%s", first_set(environment("HF_ENDPOINT"), "https://huggingface.co"));
    for (size_t end = strlen(address); end > 0 && address[end - 1] == '/'; end--) {
        address[end - 1] = '\0';
    }
    return address;
}

// Without the white space around it, so that it cannot add a header either. NULL if there is none.
static const char *access_token(void) {
    input_text token = {first_set(environment("HF_TOKEN"), environment("HUGGING_FACE_HUB_TOKEN"))};
    if (!token.data) {
        const char *path =
            first_set(environment("HF_TOKEN_PATH"), format_text("%s/token", hub_home()));
        trv_status_release(read_text(path, KEEP_LINE_ENDS, &token));
    }

    const char *start = token.data ? token.data + strspn(token.data, " \t\r\n") : "";
    return *start ? format_text("%.*s", (int)strcspn(start, " \t\r\n"), start) : NULL;
}

// The part of a URL before its path.
static size_t origin_length(const char *url) {
    const char *separator = strstr(url, "://");
    size_t scheme = separator ? separator + 3 - url : 0;
    return scheme + strcspn(url + scheme, "/");
}

static bool same_origin(const char *a, const char *b) {
    return origin_length(a) == origin_length(b) && strncasecmp(a, b, origin_length(a)) == 0;
}

const char *escape_path(const char *path) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~/";
    char *escaped = keep(allocate(3 * strlen(path) + 1, 1));
    for (char *end = escaped; *path; path++) {
        end += snprintf(end, 4, strchr(plain, *path) ? "%c" : "%%%02X", (unsigned char)*path);
    }
    return escaped;
}

// Sets `value` if the line is that header. An entity tag loses its quotes and its weak mark.
static void match_header(const char *line, const char *name, const char **value) {
    size_t length = strlen(name);
    if (strncasecmp(line, name, length) == 0 && line[length] == ':') {
        const char *start = line + length + 1 + strspn(line + length + 1, " \t");
        start += strncmp(start, "W/\"", 3) == 0 ? 3 : *start == '"';
        *value = format_text("%.*s", (int)strcspn(start, "\"\r\n"), start);
    }
}

static size_t receive_header(char *bytes, size_t one, size_t size, void *user) {
    transfer *job = user;
    const char *line = format_text("%.*s", (int)size, bytes);
    const char *range = NULL;
    match_header(line, "x-linked-etag", &job->linked_hash);
    match_header(line, "x-linked-size", &job->linked_size);
    match_header(line, "etag", &job->hash);
    match_header(line, "content-length", &job->size);
    match_header(line, "x-error-message", &job->message);
    match_header(line, "content-range", &range);

    if (range) {
        job->offset = strtoull(range + strcspn(range, "0123456789"), NULL, 10);
    }
    return one * size;
}

static bool is_success(long code) {
    return code == HTTP_OK || code == HTTP_PARTIAL;
}

static size_t receive_body(char *bytes, size_t one, size_t size, void *user) {
    transfer *job = user;
    curl.get(curl.handle, CURLINFO_RESPONSE_CODE, &job->response->code);
    if (is_success(job->response->code)) {
        job->refusal = job->request->receive(job->request->user, job->offset, bytes, size);
        job->offset += size;
    }
    return job->refusal ? 0 : one * size;
}

static void configure(void) {
    const char *timeout = environment("HF_HUB_DOWNLOAD_TIMEOUT");
    long stall = timeout ? strtol(timeout, NULL, 10) : 0;
    curl.set(curl.handle, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl.set(curl.handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl.set(curl.handle, CURLOPT_LOW_SPEED_TIME, stall > 0 ? stall : (long)STALL_SECONDS);

    curl.set(curl.handle, CURLOPT_USERAGENT, format_text("trivet/%s", trv_version()));
    curl.set(curl.handle, CURLOPT_BUFFERSIZE, 1L << 19);
    curl.set(curl.handle, CURLOPT_HEADERFUNCTION, receive_header);
    curl.set(curl.handle, CURLOPT_WRITEFUNCTION, receive_body);

    const char *authorities =
        first_set(environment("SSL_CERT_FILE"), environment("CURL_CA_BUNDLE"));
    if (authorities) {
        curl.set(curl.handle, CURLOPT_CAINFO, authorities);
    }
}

static trv_status load_curl(void) {
    void *library = dlopen(CURL_LIBRARY, RTLD_LAZY);
    if (!library) {
        return fail("downloads need libcurl: %s", dlerror());
    }

    CURL *(*create)(void) = dlsym(library, "curl_easy_init");
    curl.set = dlsym(library, "curl_easy_setopt");
    curl.get = dlsym(library, "curl_easy_getinfo");
    curl.perform = dlsym(library, "curl_easy_perform");
    curl.describe = dlsym(library, "curl_easy_strerror");
    if (create && curl.set && curl.get && curl.perform && curl.describe) {
        curl.handle = create();
    }
    if (!curl.handle) {
        return fail("cannot start %s", CURL_LIBRARY);
    }

    configure();
    return TRV_OK;
}

// One request, without following a redirect.
static trv_status exchange(transfer *job, const char *url, const char *token) {
    const http_request *request = job->request;
    struct curl_slist authorization = {token ? format_text("Authorization: Bearer %s", token)
                                             : NULL};
    job->offset = 0;

    curl.set(curl.handle, CURLOPT_URL, url);
    curl.set(curl.handle, CURLOPT_HTTPHEADER, token ? &authorization : NULL);
    curl.set(curl.handle, request->receive ? CURLOPT_HTTPGET : CURLOPT_NOBODY, 1L);
    curl.set(curl.handle, CURLOPT_RANGE,
             request->start > 0 ? format_text("%" PRIu64 "-", request->start) : NULL);
    curl.set(curl.handle, CURLOPT_HEADERDATA, job);
    curl.set(curl.handle, CURLOPT_WRITEDATA, job);

    CURLcode result = curl.perform(curl.handle);
    curl.get(curl.handle, CURLINFO_RESPONSE_CODE, &job->response->code);
    TRY(job->refusal);

    job->response->may_retry = result != CURLE_OK;
    if (result != CURLE_OK) {
        return fail("cannot %s %.*s: %s", job->response->code ? "read from" : "reach",
                    (int)origin_length(url), url, curl.describe(result));
    }
    return TRV_OK;
}

static trv_status explain(const transfer *job, bool has_token) {
    long code = job->response->code;
    const char *reason = "the hub could not answer";
    if (code == HTTP_NOT_FOUND) {
        reason = "not found on the hub";
    } else if (code == HTTP_UNAUTHORIZED || code == HTTP_FORBIDDEN) {
        reason = has_token ? "it does not exist, or your token gives no access to it"
                           : "it does not exist, or it is private or gated and needs HF_TOKEN";
    }

    job->response->may_retry = code >= HTTP_SERVER_ERROR || code == HTTP_TOO_MANY_REQUESTS;
    return fail("%s (HTTP %ld%s%s)", reason, code, job->message ? ": " : "",
                job->message ? job->message : "");
}

// A redirect may not leave the web, nor go from encrypted to plain.
static bool may_follow(const char *from, const char *to) {
    return strncasecmp(to, "https://", 8) == 0 ||
           (strncasecmp(to, "http://", 7) == 0 && strncasecmp(from, "https://", 8) != 0);
}

trv_status http_fetch(const http_request *request, http_response *out_response) {
    *out_response = (http_response){0};
    TRY(curl.handle ? TRV_OK : load_curl());

    transfer job = {request, out_response};
    const char *url = format_text("%s%s", endpoint(), request->path);
    const char *token = access_token();

    for (int redirects = 0;; redirects++) {
        const char *next = NULL;
        TRY(exchange(&job, url, token));
        curl.get(curl.handle, CURLINFO_REDIRECT_URL, &next);
        if (!next || (!request->receive && job.linked_hash && job.linked_size)) {
            out_response->hash = first_set(job.linked_hash, job.hash);
            out_response->size = first_set(job.linked_size, job.size);
            return next || is_success(out_response->code) ? TRV_OK : explain(&job, token);
        }

        if (redirects == MOST_REDIRECTS) {
            return fail("the hub redirects more than %d times", MOST_REDIRECTS);
        }
        if (!may_follow(url, next)) {
            return fail("refused a redirect to %.*s", (int)origin_length(next), next);
        }
        token = same_origin(url, next) ? token : NULL;
        url = format_text("%s", next);
    }
}
