// Seeded random graphs over f32, i64 and bool, with random host ops, for the tests of splitting.
// Their floats are small integers, so every back end must give the same numbers.
#ifndef TRV_TESTS_SUPPORT_MIXED_GRAPH_H
#define TRV_TESTS_SUPPORT_MIXED_GRAPH_H

#include "support/graph.h"

enum {
    MIXED_OUTPUTS = 7
};

// Odd and above 2^53, so that no float holds it.
#define BEYOND_DOUBLE INT64_C(0x4000000000000401)

// Finishes the test's builder, and sets the host ops in its options. The inputs are the test's.
trv_function *mixed_graph(test_graph *test);

#endif
