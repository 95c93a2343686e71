// What every C test uses: cmocka, assertions on statuses, and a runtime that watches its memory.
#ifndef TRV_TESTS_SUPPORT_TEST_H
#define TRV_TESTS_SUPPORT_TEST_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <trivet/trivet.h>

#include "support/refusals.h"

// Fails with the status's message unless it is TRV_OK.
#define assert_ok(status) check_status(status, TRV_CODE_OK, "", __FILE__, __LINE__)

// Expects that code, and a message that contains `text`. Releases the status.
#define assert_fails(status, code, text) check_status(status, code, text, __FILE__, __LINE__)

#define assert_near(actual, expected, tolerance) \
    check_near(actual, expected, tolerance, __FILE__, __LINE__)

void check_status(trv_status status, trv_code code, const char *text, const char *file, int line);
void check_near(double actual, double expected, double tolerance, const char *file, int line);

// `watched` may be NULL.
trv_runtime *test_runtime(size_t thread_count, watched_allocator *watched);

// Runs `job` once for each allocation that it makes, with that one refused. Every run must succeed
// or report TRV_OUT_OF_MEMORY, and leak nothing.
void fail_each_allocation(trv_status (*job)(trv_runtime *runtime, void *context), void *context);

// True under `scripts/test --full`, which asks for the long sweeps.
bool test_is_full(void);

// The callbacks of a custom op whose results have its first operand's type, and of one with no
// work.
trv_status infer_same(const trv_custom_call *call, trv_type *out_types);
trv_status do_nothing(const trv_custom_call *call);

// A seeded stream of numbers.
uint64_t random_bits(uint64_t *seed);
size_t random_below(uint64_t *seed, size_t limit);
int64_t random_between(uint64_t *seed, int64_t least, int64_t most);
float random_float(uint64_t *seed); // Between -1 and 1.

// A path in a folder of this process's own, which is removed at exit. Valid until then.
const char *temporary_path(const char *name);

// Writes such a file, making its folders, and gives its path.
const char *temporary_file(const char *name, const void *data, size_t size);
const char *temporary_text(const char *name, const char *text);

#endif
