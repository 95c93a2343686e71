// Time, for measuring how long something took.
#ifndef TRV_BASE_CLOCK_H
#define TRV_BASE_CLOCK_H

#include <time.h>

// Seconds since a fixed moment in the past.
static inline double trv_clock_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

#endif
