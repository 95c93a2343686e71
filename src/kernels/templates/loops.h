// Map and reduction kernels as plain loops, which the compiler vectorizes for the tier.
//
// A list of ops calls X(ID, Type, Result, expression) for each, where the expression is in terms of
// the operands x and y. Such a list defines kernels with DEFINE_..., and fills a table's row with
// ..._ENTRY.
#ifndef TRV_KERNELS_TEMPLATES_LOOPS_H
#define TRV_KERNELS_TEMPLATES_LOOPS_H

#include <math.h>

#include "kernels/vector_table.h"

#define DEFINE_LOOP(name, Type, Result, expression)      \
    TRV_MAP_KERNEL(name) {                               \
        INDEPENDENT for (size_t i = 0; i < count; i++) { \
            Type x = ((const Type *)a)[i];               \
            ((Result *)out)[i] = (Result)(expression);   \
        }                                                \
    }

#define DEFINE_UNARY(ID, Type, Result, expression) \
    DEFINE_LOOP(map_##ID##_##Type, Type, Result, expression)

#define DEFINE_BINARY(ID, Type, Result, expression)      \
    TRV_MAP_KERNEL(map_##ID##_##Type) {                  \
        INDEPENDENT for (size_t i = 0; i < count; i++) { \
            Type x = ((const Type *)a)[i];               \
            Type y = ((const Type *)b)[i];               \
            ((Result *)out)[i] = (Result)(expression);   \
        }                                                \
    }

#define DEFINE_REDUCTION(ID, Type, Result, expression)                                         \
    static void reduce_##ID##_##Type(void *out, const void *in, size_t rows, size_t columns) { \
        for (size_t row = 0; row < rows; row++) {                                              \
            const Type *elements = (const Type *)in + row * columns;                           \
            Type x = elements[0];                                                              \
            for (size_t i = 1; i < columns; i++) {                                             \
                Type y = elements[i];                                                          \
                x = (Type)(expression);                                                        \
            }                                                                                  \
            ((Result *)out)[row] = x;                                                          \
        }                                                                                      \
    }

#define MAP_ENTRY(ID, Type, ...) [TRV_ELEMENTWISE_##ID] = map_##ID##_##Type,
#define REDUCTION_ENTRY(ID, Type, ...) [TRV_ELEMENTWISE_##ID] = reduce_##ID##_##Type,

// clang-format off
#define EQUALITIES(X, Type) \
    X(EQUAL,      Type, uint8_t, x == y) \
    X(NOT_EQUAL,  Type, uint8_t, x != y)

#define ORDERINGS(X, Type) \
    X(LESS,       Type, uint8_t, x < y) \
    X(LESS_EQUAL, Type, uint8_t, x <= y)

#define EXTREMES(X, Type) \
    X(MAX,        Type, Type, x > y ? x : y) \
    X(MIN,        Type, Type, x < y ? x : y)

// These take an unsigned type and serve the signed one too. 1U * x keeps a short x from becoming an
// int, which could overflow.
#define BIT_COUNT(Type) (8 * sizeof(Type))

#define WRAPPING_UNARY(X, Type) \
    X(NEG,        Type, Type, 0U - x) \
    X(NOT,        Type, Type, ~x)

#define WRAPPING_ASSOCIATIVE(X, Type) \
    X(ADD,        Type, Type, x + y) \
    X(MUL,        Type, Type, 1U * x * y) \
    X(AND,        Type, Type, x & y) \
    X(OR,         Type, Type, x | y) \
    X(XOR,        Type, Type, x ^ y)

#define WRAPPING_BINARY(X, Type) \
    X(SUB,                 Type, Type, x - y) \
    X(SHIFT_LEFT,          Type, Type, y < BIT_COUNT(Type) ? (1U * x) << y : 0) \
    X(SHIFT_RIGHT_LOGICAL, Type, Type, y < BIT_COUNT(Type) ? x >> y : 0) \
    WRAPPING_ASSOCIATIVE(X, Type) \
    EQUALITIES(X, Type)
// clang-format on

// x > y is y < x.
#define DEFINE_ORDERINGS(Type)                         \
    ORDERINGS(DEFINE_BINARY, Type)                     \
    TRV_MAP_KERNEL(map_GREATER_##Type) {               \
        map_LESS_##Type(out, b, a, NULL, count);       \
    }                                                  \
    TRV_MAP_KERNEL(map_GREATER_EQUAL_##Type) {         \
        map_LESS_EQUAL_##Type(out, b, a, NULL, count); \
    }

#define ORDERING_ENTRIES(Type) \
    ORDERINGS(MAP_ENTRY, Type) MAP_ENTRY(GREATER, Type, ) MAP_ENTRY(GREATER_EQUAL, Type, )

// By masks, so that the loop has no branch.
#define DEFINE_SELECT(Type)                                                                    \
    TRV_MAP_KERNEL(map_SELECT_##Type) {                                                        \
        INDEPENDENT for (size_t i = 0; i < count; i++) {                                       \
            Type mask = (Type)0 - ((const uint8_t *)a)[i];                                     \
            ((Type *)out)[i] = (((const Type *)b)[i] & mask) | (((const Type *)c)[i] & ~mask); \
        }                                                                                      \
    }

// The cheap ops on the two integer types of one size, and their rows in the tables.
#define DEFINE_ORDERED_INTEGER(Type) \
    DEFINE_ORDERINGS(Type) EXTREMES(DEFINE_BINARY, Type) EXTREMES(DEFINE_REDUCTION, Type)

#define DEFINE_UNSIGNED(Type)            \
    DEFINE_ORDERED_INTEGER(Type)         \
    DEFINE_SELECT(Type)                  \
    WRAPPING_UNARY(DEFINE_UNARY, Type)   \
    WRAPPING_BINARY(DEFINE_BINARY, Type) \
    WRAPPING_ASSOCIATIVE(DEFINE_REDUCTION, Type)

#define ORDERED_INTEGER_MAPS(Type) ORDERING_ENTRIES(Type) EXTREMES(MAP_ENTRY, Type)
#define ORDERED_INTEGER_REDUCTIONS(Type) EXTREMES(REDUCTION_ENTRY, Type)

#define UNSIGNED_MAPS(Type)         \
    ORDERED_INTEGER_MAPS(Type)      \
    MAP_ENTRY(SELECT, Type, )       \
    WRAPPING_UNARY(MAP_ENTRY, Type) \
    WRAPPING_BINARY(MAP_ENTRY, Type)

#define UNSIGNED_REDUCTIONS(Type) \
    ORDERED_INTEGER_REDUCTIONS(Type) WRAPPING_ASSOCIATIVE(REDUCTION_ENTRY, Type)

#endif
