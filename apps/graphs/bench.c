// `trivet bench` for a graph: warm runs with bound outputs, and what it takes to get there.
#include <stdio.h>

#include "device.h"
#include "graphs/model.h"
#include "output.h"
#include "profile.h"
#include "ranks.h"
#include "report.h"
#include "statistics.h"

#define TOTAL_SECONDS 1.0

// Shorter runs are timed in batches, so that the clock itself does not count.
#define SAMPLE_SECONDS 1e-4

enum {
    FEWEST_SAMPLES = 5
};

static trv_status time_runs(graph_model *graph, size_t count, double *out_seconds) {
    double start = seconds_now();
    for (size_t i = 0; i < count; i++) {
        TRY(run_graph(graph, NULL));
    }
    *out_seconds = (seconds_now() - start) / (double)count;
    return TRV_OK;
}

static trv_status profile_runs(graph_model *graph, size_t count, profile *kernels) {
    trv_run_options options;
    trv_run_options_init(&options);
    options.kernel_ran = add_to_profile;
    options.user = kernels;

    double start = seconds_now();
    for (; kernels->run_count < count; kernels->run_count++) {
        TRY(run_graph(graph, &options));
    }
    kernels->seconds = seconds_now() - start;
    return TRV_OK;
}

static void print_times(const graph_model *graph, double first_run, summary warm, size_t runs) {
    const trv_runtime *runtime = trv_session_runtime(graph->session);
    if (!wants_json()) {
        printf("%s (%s), threads %zu\n", device_name(), trv_runtime_isa(runtime),
               trv_runtime_thread_count(runtime));
        printf("load       %10.3f ms\ncompile    %10.3f ms  (%.3f to plan these shapes)\nfirst run "
               " %10.3f ms\n",
               1e3 * graph->load_seconds, 1e3 * graph->compile_seconds, 1e3 * graph->plan_seconds,
               1e3 * first_run);
        printf("warm run   %10.4g ms  (median of %zu; %.4g to %.4g)\n", 1e3 * warm.median, runs,
               1e3 * warm.least, 1e3 * warm.most);
        return;
    }
    put_open(NULL, '{');
    put_text("device", device_name());
    put_text("isa", trv_runtime_isa(runtime));
    put_count("threads", trv_runtime_thread_count(runtime));
    put_count("repetitions", runs);
    put_real("load_ms", 1e3 * graph->load_seconds);
    put_real("compile_ms", 1e3 * graph->compile_seconds);
    put_real("plan_ms", 1e3 * graph->plan_seconds);
    put_real("first_run_ms", 1e3 * first_run);
    put_real("median_ms", 1e3 * warm.median);
    put_open("range_ms", '[');
    put_real(NULL, 1e3 * warm.least);
    put_real(NULL, 1e3 * warm.most);
    put_close(']');
}

static trv_status measure(graph_model *graph, size_t repetitions, bool profiles) {
    trv_tensor *plan = NULL;
    double first_run = 0;
    double estimate = 0;
    TRY(compile_graph(graph, INVENT_INPUTS));
    TRY(plan_graph(graph, &plan));
    trv_tensor_release(plan);
    TRY(time_runs(graph, 1, &first_run));

    // All ranks must make the same number of runs.
    TRY(SHARE(first_run));
    TRY(time_runs(graph, first_run < SAMPLE_SECONDS ? 100 : 1, &estimate));
    TRY(SHARE(estimate));

    estimate += 1e-8;
    size_t batch = 1 + (size_t)(SAMPLE_SECONDS / estimate);
    if (repetitions == NOT_GIVEN) {
        repetitions = FEWEST_SAMPLES + (size_t)(TOTAL_SECONDS / (estimate * (double)batch));
    }
    double *samples = keep(allocate(repetitions, sizeof *samples));
    for (size_t i = 0; i < repetitions; i++) {
        TRY(time_runs(graph, batch, &samples[i]));
    }

    profile kernels = {0};
    TRY(profile_runs(graph, profiles ? repetitions : 0, &kernels));
    print_times(graph, first_run, summarize(samples, repetitions), repetitions);
    print_profile("profile", "A run", &kernels);
    if (wants_json()) {
        put_close('}');
    }
    return TRV_OK;
}

trv_status bench_graph(const char *path, size_t repetitions, bool profiles) {
    graph_model graph;
    trv_status status = load_graph(path, &graph);
    if (!status) {
        status = measure(&graph, repetitions, profiles);
    }
    close_graph(&graph);
    return status;
}
