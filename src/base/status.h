// Making errors, and adding context to them on their way up.
#ifndef TRV_BASE_STATUS_H
#define TRV_BASE_STATUS_H

#include <stdarg.h>

#include <trivet/status.h>

#define TRV_FORMAT(text, first) __attribute__((format(printf, text, first)))
#define TRV_FAILS __attribute__((warn_unused_result, returns_nonnull, cold))

// Returns from the calling function if `call` fails.
#define TRV_TRY(call)               \
    do {                            \
        trv_status tried_ = (call); \
        if (tried_) {               \
            return tried_;          \
        }                           \
    } while (0)

// Returns an error from the calling function unless `condition` holds.
#define TRV_REQUIRE(condition, code, ...)       \
    do {                                        \
        if (!(condition)) {                     \
            return trv_fail(code, __VA_ARGS__); \
        }                                       \
    } while (0)

// For the pointer arguments of public functions.
#define TRV_REQUIRE_ARGUMENT(argument) \
    TRV_REQUIRE(argument, TRV_INVALID_ARGUMENT, "%s: %s is NULL", __func__, #argument)

// A message starts in lower case and has no final stop: "expected 3 inputs, found 2".
TRV_FAILS TRV_FORMAT(2, 3) trv_status trv_fail(trv_code code, const char *format, ...);
TRV_FAILS trv_status trv_fail_list(trv_code code, const char *format, va_list arguments);

// "CONTEXT: what the system says of `error`", an errno value.
TRV_FAILS TRV_FORMAT(2, 3) trv_status trv_fail_system(int error, const char *format, ...);

// Allocates nothing.
__attribute__((returns_nonnull, cold)) trv_status trv_out_of_memory(void);

// Consumes `status` and puts "CONTEXT: " before its message. TRV_OK stays as it is.
TRV_MUST_USE TRV_FORMAT(2, 3) trv_status trv_annotate(trv_status status, const char *format, ...);

#endif
