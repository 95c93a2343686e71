// Errors, notes, and memory that lasts as long as the command.
#include "report.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "ranks.h"

static bool is_silent;
static void **kept;
static size_t kept_count;
static _Thread_local bool *shortage_flag;

void *checked(void *memory) {
    if (!memory) {
        fputs("trivet: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    return memory;
}

void flag_shortages(bool *flag) {
    shortage_flag = flag;
}

void report_shortage(void) {
    *(bool *)checked(shortage_flag) = true;
}

static void *reported(void *memory) {
    if (!memory) {
        report_shortage();
    }
    return memory;
}

void *try_allocate(size_t count, size_t size) {
    return reported(calloc(count ? count : 1, size));
}

void *try_reallocate(void *memory, size_t count, size_t size) {
    return reported(count > SIZE_MAX / size ? NULL : realloc(memory, count ? count * size : 1));
}

void *allocate(size_t count, size_t size) {
    return checked(try_allocate(count, size));
}

void *reallocate(void *memory, size_t count, size_t size) {
    return checked(try_reallocate(memory, count, size));
}

void *keep(void *memory) {
    if ((kept_count & (kept_count - 1)) == 0) {
        kept = reallocate(kept, 2 * kept_count + 1, sizeof *kept);
    }
    kept[kept_count++] = memory;
    return memory;
}

void free_kept(void) {
    while (kept_count > 0) {
        free(kept[--kept_count]);
    }
    free(kept);
    kept = NULL;
}

static char *format_list(const char *format, va_list arguments) {
    char *text = NULL;
    return keep(checked(vasprintf(&text, format, arguments) < 0 ? NULL : text));
}

// Declares `text`, formatted from the calling function's own `format` and what follows it.
#define FORMAT_ARGUMENTS(text)                   \
    va_list arguments;                           \
    va_start(arguments, format);                 \
    char *text = format_list(format, arguments); \
    va_end(arguments)

char *format_text(const char *format, ...) {
    FORMAT_ARGUMENTS(text);
    return text;
}

char *format_size(uint64_t bytes) {
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 999.95 && unit + 1 < COUNT_OF(units); unit++) {
        amount /= 1000;
    }
    return format_text("%.*f %s", unit > 0, amount, units[unit]);
}

trv_status fail(const char *format, ...) {
    FORMAT_ARGUMENTS(message);
    return trv_status_create(TRV_INVALID_DATA, message);
}

trv_status fail_system(const char *format, ...) {
    int error = errno;
    FORMAT_ARGUMENTS(context);
    return trv_status_create(TRV_SYSTEM_ERROR, format_text("%s: %s", context, strerror(error)));
}

trv_status annotate(trv_status status, const char *context) {
    if (!status) {
        return TRV_OK;
    }

    const char *message = format_text("%s: %s", context, trv_status_message(status));
    trv_status annotated = trv_status_create(trv_status_code(status), message);
    trv_status_release(status);
    return annotated;
}

void note(const char *format, ...) {
    FORMAT_ARGUMENTS(line);
    fflush(stdout);
    if (!is_silent) {
        fprintf(stderr, "%s\n", line);
    }
}

void silence_notes(bool are_silent) {
    is_silent = are_silent;
}

bool report_error(trv_status status) {
    if (!status) {
        return false;
    }

    note("trivet: %s", trv_status_message(status));
    trv_status_release(status);
    return true;
}

void usage_error(const char *format, ...) {
    FORMAT_ARGUMENTS(message);
    exit(leave_ranks(fail("%s (see --help)", message), EXIT_USAGE));
}

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
