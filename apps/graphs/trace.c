// The JSON form of the Trace Event Format, with a complete event for each kernel.
#include "graphs/trace.h"

#include <inttypes.h>

#include "files.h"
#include "json.h"
#include "report.h"

static void write_event(void *user, const trv_kernel_report *report) {
    trace *events = user;
    append_comma(&events->text);
    append(&events->text, "\n{\"name\":");
    append_quoted(&events->text, view_of(report->kernel));
    append_format(&events->text,
                  ",\"ph\":\"X\",\"pid\":1,\"tid\":1,\"ts\":%.3f,\"dur\":%.3f,\"args\":{\"label\":",
                  1e6 * (report->start - events->origin), 1e6 * (report->end - report->start));
    append_quoted(&events->text, view_of(report->label));
    append_format(&events->text, ",\"bytes\":%" PRIu64 ",\"operations\":%" PRIu64 "}}",
                  report->bytes, report->operations);
}

void start_trace(trace *out_trace, trv_run_options *options) {
    *out_trace = (trace){.origin = seconds_now()};
    append(&out_trace->text, "{\"traceEvents\":[");
    options->kernel_ran = write_event;
    options->user = out_trace;
}

trv_status save_trace(trace *events, const char *path, trv_status status) {
    append(&events->text, "\n]}\n");
    trv_status saving = save_text(path, events->text.data);
    buffer_free(&events->text);

    trv_status_release(status ? saving : TRV_OK);
    return status ? status : saving;
}
