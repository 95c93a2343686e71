// A run's kernels as a trace that Perfetto and chrome://tracing open.
#ifndef TRIVET_APPS_TRACE_H
#define TRIVET_APPS_TRACE_H

#include <stdio.h>

#include <trivet/session.h>

typedef struct trace {
    const char *path;
    FILE *file;
    size_t event_count;
    double origin;
} trace;

// Has runs with these options write to the trace.
TRV_MUST_USE trv_status open_trace(const char *path, trace *out_trace, trv_run_options *options);

// Takes the outcome of the runs, and gives the first error.
TRV_MUST_USE trv_status close_trace(trace *events, trv_status status);

#endif
