// A run's kernels as a trace that Perfetto and chrome://tracing open.
#ifndef TRIVET_APPS_GRAPHS_TRACE_H
#define TRIVET_APPS_GRAPHS_TRACE_H

#include <trivet/session.h>

#include "buffer.h"

typedef struct trace {
    buffer text;
    double origin;
} trace;

// Has runs with these options write to the trace.
void start_trace(trace *out_trace, trv_run_options *options);

// Takes the outcome of the runs, and gives the first error.
TRV_MUST_USE trv_status save_trace(trace *events, const char *path, trv_status status);

#endif
