// The median and the range of repeated measurements.
#include "statistics.h"

#include <stdlib.h>

static int compare_samples(const void *left, const void *right) {
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

summary summarize(double *samples, size_t count) {
    qsort(samples, count, sizeof *samples, compare_samples);
    return (summary){
        .median = (samples[(count - 1) / 2] + samples[count / 2]) / 2,
        .least = samples[0],
        .most = samples[count - 1],
    };
}
