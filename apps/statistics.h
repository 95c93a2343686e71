// The summary of repeated measurements.
#ifndef TRIVET_APPS_STATISTICS_H
#define TRIVET_APPS_STATISTICS_H

#include <stddef.h>

typedef struct summary {
    double median;
    double least;
    double most;
} summary;

// Sorts the samples, of which there must be at least one.
summary summarize(double *samples, size_t count);

#endif
