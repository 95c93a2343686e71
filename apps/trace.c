// The JSON form of the Trace Event Format, with a complete event for each kernel.
#include "trace.h"

#include <inttypes.h>
#include <string.h>

#include "json.h"
#include "report.h"

static void write_event(void *user, const trv_kernel_report *report) {
    trace *events = user;
    if (events->event_count++ > 0) {
        fputs(",\n", events->file);
    }
    fputs("{\"name\":", events->file);
    fputs(json_quote(report->kernel, strlen(report->kernel)), events->file);
    fprintf(events->file,
            ",\"ph\":\"X\",\"pid\":1,\"tid\":1,\"ts\":%.3f,\"dur\":%.3f,\"args\":{\"label\":",
            1e6 * (report->start - events->origin), 1e6 * (report->end - report->start));
    fputs(json_quote(report->label, strlen(report->label)), events->file);
    fprintf(events->file, ",\"bytes\":%" PRIu64 ",\"operations\":%" PRIu64 "}}", report->bytes,
            report->operations);
}

trv_status open_trace(const char *path, trace *out_trace, trv_run_options *options) {
    *out_trace = (trace){path, fopen(path, "w"), 0, seconds_now()};
    if (!out_trace->file) {
        return fail_system("cannot write %s", path);
    }
    fputs("{\"traceEvents\":[\n", out_trace->file);
    options->kernel_ran = write_event;
    options->user = out_trace;
    return TRV_OK;
}

trv_status close_trace(trace *events, trv_status status) {
    fputs("\n]}\n", events->file);
    bool has_failed = ferror(events->file);
    has_failed |= fclose(events->file) != 0;
    return !status && has_failed ? fail_system("cannot write %s", events->path) : status;
}
