// Building, running and comparing small graphs in a few lines.
//
//     test_graph *test = test_graph_start(2);
//     trv_value *x = test_input(test, test_tensor(test, TRV_TYPE(TRV_F32, 2), ELEMENTS(1, -2)));
//     assert_elements(test_run(test, trv_relu(test->builder, x)), TRV_TYPE(TRV_F32, 2), ELEMENTS(1,
//     0)); test_graph_end(test);
#ifndef TRV_TESTS_SUPPORT_GRAPH_H
#define TRV_TESTS_SUPPORT_GRAPH_H

#include "base/arena.h"
#include "base/array.h"
#include "support/test.h"

// An array of doubles and its length, as two arguments.
#define ELEMENTS(...) \
    (const double[]){__VA_ARGS__}, sizeof((const double[]){__VA_ARGS__}) / sizeof(double)

// Whatever these functions make belongs to the test, and lasts until it ends.
typedef struct test_graph {
    watched_allocator watched;
    trv_runtime *runtime;
    trv_session *session;
    trv_builder *builder; // A fresh one takes its place after each finish.
    trv_compile_options options;
    uint64_t seed;
    TRV_ARRAY(trv_tensor *) inputs;
    trv_arena arena;
} test_graph;

// On the CPU, or on a device as trv_session_open names it.
test_graph *test_graph_start(size_t thread_count);
test_graph *test_graph_start_on(const char *device, size_t thread_count);

// Fails if anything has leaked.
void test_graph_end(test_graph *test);

trv_tensor *test_tensor(test_graph *test, trv_type type, const double *elements, size_t count);

// Floats between -1 and 1, and integers between -8 and 8.
trv_tensor *test_random(test_graph *test, trv_type type);

// Takes over a reference.
trv_tensor *test_adopt(test_graph *test, trv_tensor *tensor);

// The tensor, or a copy of it from its device.
trv_tensor *test_on_host(test_graph *test, trv_tensor *tensor);

// The device of the conformance suite: TRIVET_TEST_DEVICE, or else "cpu".
const char *test_device(void);

// An input of the builder, to which test_run passes the tensor.
trv_value *test_input(test_graph *test, trv_tensor *tensor);

// Both finish the builder, whose outputs are already given.
trv_function *test_finish(test_graph *test);
trv_executable *test_compile(test_graph *test);

trv_executable *test_compile_function(test_graph *test, trv_function *function);

// Makes the values outputs, compiles, and runs on the tensors of test_input.
trv_tensor *test_run(test_graph *test, trv_value *output);
void test_run_all(test_graph *test, trv_value *const *outputs, size_t count,
                  trv_tensor **out_results);

// Element `index` of a tensor of a plain type.
double element_of(const trv_tensor *tensor, size_t index);

// Exactly, with NaN equal to NaN.
void assert_elements(const trv_tensor *tensor, trv_type type, const double *elements, size_t count);

// Equal types, and elements within `tolerance`.
void assert_tensors_near(const trv_tensor *actual, const trv_tensor *expected, double tolerance);
void assert_same_bits(const trv_tensor *actual, const trv_tensor *expected);

#endif
