// Tests as a careful host would run the library: with little memory, and on a small stack.
#ifndef TRV_TESTS_SUPPORT_CONFINED_H
#define TRV_TESTS_SUPPORT_CONFINED_H

#include "base/arena.h"
#include "base/writer.h"
#include "support/test.h"

// The state of such a test. Input that is refused only after it has taken more than `cap` bytes
// gives TRV_OUT_OF_MEMORY, and not the error that the test expects.
typedef struct confined {
    trv_runtime *runtime;
    trv_session *session;
    size_t cap; // 8 MiB, until the test changes it.
    size_t live;
    trv_arena arena; // For the test's own data.
} confined;

int confine(void **state);
int unconfine(void **state);
#define CONFINED_TEST(name) cmocka_unit_test_setup_teardown(name, confine, unconfine)

// Gives what `run` gives on a thread with the stack that docs/limits.md asks for.
int run_on_small_stack(int (*run)(void));

// A text that lasts as long as the test. What lies between two backquotes is written `count` times,
// with '^' for the number of the time and '~' for the next. Elsewhere, '^' is the count. Single
// quotes become double ones, and a backslash keeps what follows it as it is.
const char *expanded(confined *test, size_t count, const char *pattern);

#endif
