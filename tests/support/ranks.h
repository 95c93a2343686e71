// A job whose ranks are threads of the test, joined by a transport in memory.
#ifndef TRV_TESTS_SUPPORT_RANKS_H
#define TRV_TESTS_SUPPORT_RANKS_H

#include "base/status.h"
#include "support/test.h"

enum {
    MOST_TEST_RANKS = 8
};

typedef struct test_rank {
    size_t rank;
    size_t rank_count;
    watched_allocator watched; // The runtime's and the communicator's.
    trv_runtime *runtime;
    trv_session *session;
    trv_communicator *communicator;

    // What it has sent so far.
    size_t round_count;
    size_t byte_count;
} test_rank;

// cmocka's assertions do not work on other threads, so a job gives a status, as from this.
#define RANK_CHECK(condition) \
    TRV_REQUIRE(condition, TRV_CHECK_FAILED, "line %d: %s does not hold", __LINE__, #condition)

// Expects an error that contains `text`, and releases it.
trv_status expect_error(trv_status status, const char *text);

// Runs `job` on each rank, which then agree on the outcome as a program would at its end. Fails the
// test if their verdicts differ, or if anything leaks.
trv_status run_on_ranks(size_t rank_count, trv_status (*job)(test_rank *self, void *context),
                        void *context);

// As fail_each_allocation, for the allocations of the last of two ranks.
void fail_each_allocation_of_a_rank(trv_status (*job)(test_rank *self, void *context),
                                    void *context);

#endif
