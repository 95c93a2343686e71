// The result of a call: TRV_OK, or an error with a code and a message.
//
// The caller owns an error and releases it. An error never changes, so any thread may read it.
#ifndef TRIVET_STATUS_H
#define TRIVET_STATUS_H

#include <trivet/api.h>

TRV_BEGIN_DECLARATIONS

typedef const struct trv_error *trv_status;

#define TRV_OK ((trv_status)NULL)

typedef enum trv_code {
    TRV_CODE_OK = 0,
    TRV_INVALID_ARGUMENT = 1, // The call itself is wrong: a shape, a type, a count, an option.
    TRV_INVALID_DATA = 2,     // A file or a text is malformed, cut off or inconsistent.
    TRV_UNSUPPORTED = 3,      // Well formed, but not something Trivet does.
    TRV_NOT_FOUND = 4,
    TRV_OUT_OF_RANGE = 5, // An index, a step or a size is past its limit.
    TRV_OUT_OF_MEMORY = 6,
    TRV_CANCELLED = 7,
    TRV_SYSTEM_ERROR = 8, // The operating system, a plugin or a device failed.
    TRV_CHECK_FAILED = 9, // A check in a graph or a template did not hold.
} trv_code;

// Makes an error for a callback to return. Never returns TRV_OK.
TRV_API TRV_MUST_USE trv_status trv_status_create(trv_code code, const char *message);

TRV_API trv_code trv_status_code(trv_status status);

// One line that names what failed and why. It lives as long as the status.
TRV_API const char *trv_status_message(trv_status status);

TRV_API trv_status trv_status_retain(trv_status status);
TRV_API void trv_status_release(trv_status status);

TRV_END_DECLARATIONS

#endif
