// Arithmetic on counts and sizes.
#ifndef TRV_BASE_ARITHMETIC_H
#define TRV_BASE_ARITHMETIC_H

#include <stdbool.h>
#include <stddef.h>

#define TRV_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

// These may evaluate an argument twice.
#define TRV_MIN(a, b) ((a) < (b) ? (a) : (b))
#define TRV_MAX(a, b) ((a) > (b) ? (a) : (b))

// False if the exact result does not fit the integer that `out` points to.
#define TRV_CHECKED_ADD(a, b, out) (!__builtin_add_overflow(a, b, out))
#define TRV_CHECKED_MULTIPLY(a, b, out) (!__builtin_mul_overflow(a, b, out))

static inline size_t trv_divide_up(size_t count, size_t step) {
    return count / step + (count % step != 0);
}

static inline size_t trv_round_up(size_t count, size_t step) {
    return trv_divide_up(count, step) * step;
}

#endif
