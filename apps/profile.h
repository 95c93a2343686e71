// Where the time of some runs went, kernel by kernel.
#ifndef TRIVET_APPS_PROFILE_H
#define TRIVET_APPS_PROFILE_H

#include <trivet/session.h>

// Starts as zeros. Its memory is kept until the command ends.
typedef struct profile {
    struct kernel_total *kernels;
    size_t kernel_count;
    size_t run_count;
    double seconds; // Of the whole runs. The caller adds to this and to their count.
} profile;

// A `kernel_ran` callback, whose `user` is a profile.
void add_to_profile(void *user, const trv_kernel_report *report);

// The kernels from the slowest on, with figures for one run. `key` is its name in JSON.
void print_profile(const char *key, const char *title, profile *totals);

#endif
