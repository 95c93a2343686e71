// What the benchmarks share: inputs, compiling and timing. Any error ends the program.
#ifndef TRV_BENCH_TIMING_H
#define TRV_BENCH_TIMING_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <trivet/trivet.h>

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/hash.h"
#include "tensor/type.h"

enum {
    MOST_INPUTS = 256,
    FEWEST_RUNS = 5,
};

typedef struct timed_graph {
    trv_session *session;
    trv_builder *builder;
    trv_tensor *inputs[MOST_INPUTS];
    size_t input_count;
} timed_graph;

static inline void require(trv_status status) {
    if (status) {
        fprintf(stderr, "%s\n", trv_status_message(status));
        exit(1);
    }
}

static inline int compare_samples(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// Sorts them.
static inline double median_of(double *samples, size_t count) {
    qsort(samples, count, sizeof *samples, compare_samples);
    return samples[count / 2];
}

// A thread count of 0 means the default.
static inline trv_session *open_session(size_t thread_count) {
    trv_runtime_options options;
    trv_runtime_options_init(&options);
    options.thread_count = thread_count;

    trv_runtime *runtime = NULL;
    trv_session *session = NULL;
    require(trv_runtime_create(&options, &runtime));
    require(trv_session_open(runtime, NULL, &session));
    printf("%s, %zu threads\n", trv_runtime_isa(runtime), trv_runtime_thread_count(runtime));
    trv_runtime_release(runtime);
    return session;
}

static inline timed_graph start_graph(trv_session *session) {
    timed_graph graph = {session};
    require(trv_builder_create(trv_session_runtime(session), &graph.builder));
    return graph;
}

// Numbers between -2 and 2, of which a few thousand repeat.
static inline trv_tensor *random_tensor(const timed_graph *graph, trv_type type) {
    trv_tensor *tensor = NULL;
    require(trv_tensor_create(trv_session_runtime(graph->session), type, NULL, 0, &tensor));
    char *data = trv_tensor_data(tensor);
    size_t count = TRV_MIN(trv_type_elements(&type), 4099);
    for (size_t i = 0; i < count; i++) {
        trv_element_set_f64(type.dtype, data, i, (double)(trv_hash_integer(i) >> 40) * 0x1p-22 - 2);
    }

    size_t size = trv_tensor_size(tensor);
    for (size_t filled = trv_dtype_bytes(type.dtype, count); filled < size; filled *= 2) {
        memcpy(data + filled, data, TRV_MIN(filled, size - filled));
    }
    return tensor;
}

// Takes over the tensor.
static inline trv_value *add_input(timed_graph *graph, trv_tensor *tensor) {
    graph->inputs[graph->input_count++] = tensor;
    return trv_input(graph->builder, NULL, *trv_tensor_type(tensor));
}

static inline trv_executable *compile_output(const timed_graph *graph, trv_value *output) {
    trv_function *function = NULL;
    trv_module *module = NULL;
    trv_executable *executable = NULL;
    trv_output(graph->builder, NULL, output);
    require(trv_builder_finish(graph->builder, &function));
    require(trv_module_from_function(function, &module));
    require(trv_session_compile(graph->session, module, NULL, &executable));
    trv_module_release(module);
    trv_function_release(function);
    return executable;
}

// The seconds of the fastest run in about a tenth of a second. Releases the graph.
static inline double time_output(timed_graph *graph, trv_value *output) {
    trv_executable *executable = compile_output(graph, output);
    trv_tensor *result = NULL;
    double best = 1e9;
    double end = trv_clock_seconds() + 0.1;
    for (int run = 0; run < FEWEST_RUNS || trv_clock_seconds() < end; run++) {
        double start = trv_clock_seconds();
        require(
            trv_executable_run(executable, graph->inputs, graph->input_count, &result, 1, NULL));
        double seconds = trv_clock_seconds() - start;
        best = TRV_MIN(best, seconds);
    }

    for (size_t i = 0; i < graph->input_count; i++) {
        trv_tensor_release(graph->inputs[i]);
    }
    trv_tensor_release(result);
    trv_executable_release(executable);
    trv_builder_release(graph->builder);
    return best;
}

#endif
