#include "server/api_error.h"

#include <stdarg.h>
#include <stdio.h>

#include "json.h"

bool refuse(api_error *error, int status, const char *code, const char *parameter,
            const char *format, ...) {
    if (error->status) {
        return false;
    }

    *error = (api_error){status, code};
    int start = 0;
    if (parameter && parameter[0]) {
        snprintf(error->parameter, sizeof error->parameter, "%s", parameter);
        start = snprintf(error->message, sizeof error->message, "%.150s: ", parameter);
    }

    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message + start, sizeof error->message - start, format, arguments);
    va_end(arguments);
    return false;
}

bool accept_status(api_error *error, trv_status status, const char *parameter) {
    trv_code code = trv_status_code(status);
    if (code == TRV_OUT_OF_MEMORY || code == TRV_SYSTEM_ERROR) {
        refuse(error, code == TRV_SYSTEM_ERROR ? STATUS_INTERNAL : STATUS_UNAVAILABLE, NULL, NULL,
               "%s", trv_status_message(status));
    } else if (status) {
        refuse(error, STATUS_BAD_REQUEST,
               code == TRV_UNSUPPORTED ? "unsupported_value" : "invalid_value", parameter, "%s",
               trv_status_message(status));
    }
    trv_status_release(status);
    return !status;
}

void refuse_for_memory(api_error *error) {
    error->status = 0;
    refuse(error, STATUS_UNAVAILABLE, NULL, NULL, "out of memory for this request");
}

static void append_or_null(buffer *to, const char *key, const char *text) {
    append_format(to, ",\"%s\":", key);
    if (text && text[0]) {
        append_quoted(to, view_of(text));
    } else {
        append(to, "null");
    }
}

void append_error(buffer *to, const api_error *error) {
    const char *type = error->status >= STATUS_INTERNAL ? "server_error" : "invalid_request_error";
    append(to, "{\"error\":{\"message\":");
    append_quoted(to, view_of(error->message));
    append_or_null(to, "type", error->status == STATUS_TOO_MANY ? "rate_limit_error" : type);
    append_or_null(to, "param", error->parameter);
    append_or_null(to, "code", error->code);
    append(to, "}}");
}

const char *status_phrase(int status) {
    static const struct {
        int status;
        const char *phrase;
    } phrases[] = {
        {STATUS_OK, "OK"},
        {STATUS_NO_CONTENT, "No Content"},
        {STATUS_BAD_REQUEST, "Bad Request"},
        {STATUS_UNAUTHORIZED, "Unauthorized"},
        {STATUS_FORBIDDEN, "Forbidden"},
        {STATUS_NOT_FOUND, "Not Found"},
        {STATUS_WRONG_METHOD, "Method Not Allowed"},
        {STATUS_TIMEOUT, "Request Timeout"},
        {STATUS_TOO_LARGE, "Content Too Large"},
        {STATUS_TOO_MANY, "Too Many Requests"},
        {STATUS_UNAVAILABLE, "Service Unavailable"},
        {0, "Internal Server Error"},
    };

    size_t index = 0;
    while (phrases[index].status && phrases[index].status != status) {
        index++;
    }
    return phrases[index].phrase;
}
