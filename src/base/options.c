#include "base/options.h"

#include <string.h>

#include "base/arithmetic.h"

// No struct will grow to this, so a larger size is one that was never set.
enum {
    LARGEST_SIZE = 4096
};

static void copy_fields(void *target, const void *source, size_t size) {
    memcpy((size_t *)target + 1, (const size_t *)source + 1, size - sizeof(size_t));
}

trv_status trv_options_copy(void *defaults, const void *options) {
    if (!options) {
        return TRV_OK;
    }

    size_t known = *(const size_t *)defaults;
    size_t given = *(const size_t *)options;
    TRV_REQUIRE(given > 0 && given <= LARGEST_SIZE && given % sizeof(size_t) == 0,
                TRV_INVALID_ARGUMENT,
                "the options' size is %zu where %zu was expected: call their init function first",
                given, known);
    for (size_t at = known; at < given; at++) {
        TRV_REQUIRE(((const char *)options)[at] == 0, TRV_UNSUPPORTED,
                    "the options set a field at byte %zu, but in Trivet " TRV_VERSION
                    " they end at %zu: the program needs a newer library",
                    at, known);
    }

    copy_fields(defaults, options, TRV_MIN(given, known));
    return TRV_OK;
}

void trv_options_fill(void *options, size_t size, const void *source) {
    if (!options || !source || size < sizeof(size_t)) {
        return;
    }

    memset(options, 0, size);
    *(size_t *)options = size;
    copy_fields(options, source, TRV_MIN(size, *(const size_t *)source));
}
