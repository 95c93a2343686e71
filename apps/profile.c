#include "profile.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "output.h"
#include "report.h"

typedef struct kernel_total {
    const char *name;
    size_t calls;
    double seconds;
    double bytes;
    double operations;
} kernel_total;

enum {
    NAME_WIDTH = 36
};

static kernel_total *find_total(profile *totals, const char *name) {
    for (size_t i = 0; i < totals->kernel_count; i++) {
        if (strcmp(totals->kernels[i].name, name) == 0) {
            return &totals->kernels[i];
        }
    }

    // The list is full whenever its length is a power of two.
    size_t count = totals->kernel_count++;
    if ((count & (count - 1)) == 0) {
        kernel_total *longer = keep(allocate(2 * count + 1, sizeof *longer));
        totals->kernels =
            count > 0 ? memcpy(longer, totals->kernels, count * sizeof *longer) : longer;
    }
    totals->kernels[count].name = format_text("%s", name);
    return &totals->kernels[count];
}

void add_to_profile(void *user, const trv_kernel_report *report) {
    kernel_total *total = find_total(user, report->kernel);
    total->calls++;
    total->seconds += report->end - report->start;
    total->bytes += (double)report->bytes;
    total->operations += (double)report->operations;
}

static int slowest_first(const void *a, const void *b) {
    double difference = ((const kernel_total *)b)->seconds - ((const kernel_total *)a)->seconds;
    return (difference > 0) - (difference < 0);
}

static const char *rate_text(double count, double seconds) {
    return count > 0 && seconds > 0 ? format_text("%.1f", count / seconds / 1e9) : "-";
}

static void print_total(const profile *totals, const kernel_total *total) {
    double calls = (double)total->calls / (double)totals->run_count;
    double milliseconds = 1e3 * total->seconds / (double)totals->run_count;
    double share = total->seconds / totals->seconds;
    if (!wants_json()) {
        printf("%-*s %7.5g %10.3f %5.1f%% %7s %7s\n", NAME_WIDTH, total->name, calls, milliseconds,
               100 * share, rate_text(total->bytes, total->seconds),
               rate_text(total->operations, total->seconds));
        return;
    }
    put_open(NULL, '{');
    put_text("kernel", total->name);
    put_real("calls", calls);
    put_real("ms", milliseconds);
    put_real("share", share);
    put_real("gb_per_second", total->bytes / total->seconds / 1e9);
    put_real("gop_per_second", total->operations / total->seconds / 1e9);
    put_close('}');
}

void print_profile(const char *key, const char *title, profile *totals) {
    if (totals->run_count == 0) {
        return;
    }
    if (totals->kernel_count > 0) {
        qsort(totals->kernels, totals->kernel_count, sizeof *totals->kernels, slowest_first);
    }
    if (wants_json()) {
        put_open(key, '[');
    } else {
        printf("\n%-*s %7s %10s %6s %7s %7s\n", NAME_WIDTH, title, "calls", "ms", "share", "GB/s",
               "GOP/s");
    }

    kernel_total rest = {"(between kernels)", .seconds = totals->seconds};
    for (size_t i = 0; i < totals->kernel_count; i++) {
        print_total(totals, &totals->kernels[i]);
        rest.seconds -= totals->kernels[i].seconds;
    }
    print_total(totals, &rest);
    if (wants_json()) {
        put_close(']');
    }
}
