// The harness for kernels: runs one trial on every tier that the processor supports, and compares
// each tier's outputs with the portable one's.
//
// A trial is a function that draws sizes and buffers from its kernel_trial and calls the kernels of
// `trial->isa`. It sees the same sizes and data on every tier. One end of each buffer touches a
// page that cannot be read, and the other end has a canary. The ends change places from trial to
// trial.
#ifndef TRV_TESTS_SUPPORT_KERNEL_CHECK_H
#define TRV_TESTS_SUPPORT_KERNEL_CHECK_H

#include "base/cpu.h"
#include "support/test.h"
#include "tensor/dtype.h"

// A loop over the supported tiers, the portable one first.
#define FOR_EACH_TIER(isa) \
    for (trv_isa isa = TRV_ISA_PORTABLE; isa < TRV_ISA_COUNT; isa = next_tier(isa))

trv_isa next_tier(trv_isa isa);

typedef struct kernel_trial {
    trv_isa isa;
    uint64_t seed; // For random_bits and its kin.
} kernel_trial;

typedef struct kernel_check {
    const char *name;
    void (*run)(kernel_trial *trial, const void *context);
    const void *context;
    size_t trials; // Ten times as many are run under test_is_full().

    // A float matches if it is within either bound. With both at 0 it must be equal, in the sign of
    // a zero too. A NaN matches any NaN. Other types are compared exactly.
    double ulps;
    double tolerance; // A share of the largest finite magnitude in the same output.
} kernel_check;

void check_kernel(const kernel_check *check);

// From 1 to `limit`: often small, often next to a multiple of a vector's length.
size_t trial_size(kernel_trial *trial, size_t limit);

// The buffers of a trial, at most 32 of 64 MB each, live until it returns.

// Random bytes, which are not compared afterwards: scratch space, or data that the trial fills in.
void *trial_bytes(kernel_trial *trial, size_t size);

// Floats between -1 and 1, or integers of any value.
void *trial_input(kernel_trial *trial, trv_dtype dtype, size_t count);

// Values of every magnitude, with many zeros, extremes, ties, infinities and NaNs among them.
void *trial_extremes(kernel_trial *trial, trv_dtype dtype, size_t count);

// Filled like an input, and compared when the trial returns.
void *trial_output(kernel_trial *trial, trv_dtype dtype, size_t count);

// |actual - exact| in units of the last place of `exact` as a float of that dtype. Infinite where
// they disagree about being NaN, or about the sign of a zero.
double ulp_error(trv_dtype dtype, double actual, double exact);

#endif
