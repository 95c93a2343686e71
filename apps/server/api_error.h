// Why a request fails, as OpenAI's API tells it.
//
// An error keeps its first cause and ignores later ones, so a reader of many parameters checks it
// once, at the end.
#ifndef TRIVET_APPS_SERVER_API_ERROR_H
#define TRIVET_APPS_SERVER_API_ERROR_H

#include <trivet/status.h>

#include "buffer.h"

enum {
    STATUS_OK = 200,
    STATUS_NO_CONTENT = 204,
    STATUS_BAD_REQUEST = 400,
    STATUS_UNAUTHORIZED = 401,
    STATUS_FORBIDDEN = 403,
    STATUS_NOT_FOUND = 404,
    STATUS_WRONG_METHOD = 405,
    STATUS_TIMEOUT = 408,
    STATUS_TOO_LARGE = 413,
    STATUS_TOO_MANY = 429,
    STATUS_CLIENT_LEFT = 499, // Only counted, since nobody is there to be told.
    STATUS_INTERNAL = 500,
    STATUS_UNAVAILABLE = 503,

    PARAMETER_SIZE = 160,
};

typedef struct api_error {
    int status;       // 0 while there is no error.
    const char *code; // A literal, or NULL.
    char parameter[PARAMETER_SIZE];
    char message[512];
} api_error;

// `code` and `parameter` may be NULL. The message gets the parameter's name in front. Gives false.
__attribute__((format(printf, 5, 6))) bool refuse(api_error *error, int status, const char *code,
                                                  const char *parameter, const char *format, ...);

// Consumes a status of the library, and gives true for TRV_OK. What a request can cause is a 400.
bool accept_status(api_error *error, trv_status status, const char *parameter);

// The server lacks the memory for this request. That replaces any earlier cause.
void refuse_for_memory(api_error *error);

void append_error(buffer *to, const api_error *error);

// As in "Not Found".
const char *status_phrase(int status);

#endif
