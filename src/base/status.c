// Errors come from the C library's heap, not from a runtime's allocator: they outlive runtimes,
// and must be able to report that allocator's failure.
#include "base/status.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/number.h"
#include "base/refcount.h"
#include "base/utf8.h"

struct trv_error {
    trv_refcount references;
    trv_code code;
    const char *message;
};

static const struct trv_error out_of_memory = {.code = TRV_OUT_OF_MEMORY,
                                               .message = "out of memory"};

trv_status trv_out_of_memory(void) {
    return &out_of_memory;
}

// A message quotes its input, which may hold any bytes and may be cut inside a character.
static void make_printable(char *text, size_t length) {
    for (size_t at = 0, size = 0; at < length; at += size) {
        int32_t character = trv_utf8_decode((trv_string){text + at, length - at}, &size);
        if (character < ' ' && character != '\n' && character != '\t') {
            memset(text + at, '?', size);
        }
    }
}

// The formatted text, followed by ": CAUSE" if there is a cause. NULL if memory ran out.
static trv_status compose(trv_code code, const char *format, va_list arguments, const char *cause) {
    va_list measured;
    va_copy(measured, arguments);
    size_t length = trv_format_list(NULL, 0, format, measured);
    va_end(measured);

    size_t cause_length = cause ? strlen(cause) : 0;
    struct trv_error *error = calloc(1, sizeof *error + length + cause_length + sizeof ": ");
    if (!error) {
        return NULL;
    }

    char *message = (char *)(error + 1);
    trv_format_list(message, length + 1, format, arguments);
    make_printable(message, length);
    if (cause) {
        memcpy(message + length, ": ", sizeof ": ");
        memcpy(message + length + 2, cause, cause_length + 1);
    }
    error->code = code;
    error->message = message;
    return error;
}

trv_status trv_fail_list(trv_code code, const char *format, va_list arguments) {
    trv_status status = compose(code, format, arguments, NULL);
    return status ? status : &out_of_memory;
}

trv_status trv_fail(trv_code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    trv_status status = trv_fail_list(code, format, arguments);
    va_end(arguments);
    return status;
}

trv_status trv_fail_system(int error, const char *format, ...) {
    trv_code code = error == ENOENT   ? TRV_NOT_FOUND
                    : error == ENOMEM ? TRV_OUT_OF_MEMORY
                                      : TRV_SYSTEM_ERROR;
    va_list arguments;
    va_start(arguments, format);
    trv_status status = compose(code, format, arguments, strerror(error));
    va_end(arguments);
    return status ? status : &out_of_memory;
}

trv_status trv_annotate(trv_status status, const char *format, ...) {
    if (!status) {
        return TRV_OK;
    }

    va_list arguments;
    va_start(arguments, format);
    trv_status annotated = compose(status->code, format, arguments, status->message);
    va_end(arguments);
    if (!annotated) {
        return status;
    }

    trv_status_release(status);
    return annotated;
}

trv_status trv_status_create(trv_code code, const char *message) {
    return trv_fail(code == TRV_CODE_OK ? TRV_INVALID_ARGUMENT : code, "%s",
                    message ? message : "");
}

trv_code trv_status_code(trv_status status) {
    return status ? status->code : TRV_CODE_OK;
}

const char *trv_status_message(trv_status status) {
    return status ? status->message : "ok";
}

trv_status trv_status_retain(trv_status status) {
    if (status && status != &out_of_memory) {
        trv_refcount_retain(&((struct trv_error *)status)->references);
    }
    return status;
}

void trv_status_release(trv_status status) {
    struct trv_error *error = (struct trv_error *)status;
    if (status && status != &out_of_memory && trv_refcount_release(&error->references)) {
        free(error);
    }
}
