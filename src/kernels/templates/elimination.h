// Row operations. A stretch of the row stays in registers while the other rows pass by.
#include "kernels/elimination.h"

// Subtracts from as many stretches of `vectors` vectors of `lanes` elements as fit.
#define SUBTRACT_STRETCHES(real, lanes, vectors)                                     \
    for (; column + (vectors) * (lanes) <= columns; column += (vectors) * (lanes)) { \
        typedef real vector __attribute__((vector_size(sizeof(real) * (lanes))));    \
        vector sums[vectors];                                                        \
        UNROLLED for (size_t v = 0; v < (vectors); v++) {                            \
            memcpy(&sums[v], (real *)row + column + v * (lanes), sizeof(vector));    \
        }                                                                            \
        for (size_t k = 0; k < count; k++) {                                         \
            real factor = ((const real *)factors)[k * factor_stride];                \
            const real *other = (const real *)rows + k * pitch + column;             \
            UNROLLED for (size_t v = 0; v < (vectors); v++) {                        \
                vector x;                                                            \
                memcpy(&x, other + v * (lanes), sizeof x);                           \
                sums[v] -= factor * x;                                               \
            }                                                                        \
        }                                                                            \
        UNROLLED for (size_t v = 0; v < (vectors); v++) {                            \
            memcpy((real *)row + column + v * (lanes), &sums[v], sizeof(vector));    \
        }                                                                            \
    }

#define DEFINE_ROW_OPERATIONS(real)                                                       \
    static void subtract_##real(void *row, size_t columns, const void *factors,           \
                                size_t factor_stride, const void *rows, size_t pitch,     \
                                size_t count) {                                           \
        size_t column = 0;                                                                \
        SUBTRACT_STRETCHES(real, 4 * LANES / sizeof(real), 8)                             \
        SUBTRACT_STRETCHES(real, 4 * LANES / sizeof(real), 2)                             \
        SUBTRACT_STRETCHES(real, 16 / sizeof(real), 1)                                    \
        SUBTRACT_STRETCHES(real, 1, 1)                                                    \
    }                                                                                     \
                                                                                          \
    static void divide_##real(void *row, size_t columns, size_t stride, double divisor) { \
        for (size_t column = 0; column < columns; column++) {                             \
            ((real *)row)[column * stride] /= (real)divisor;                              \
        }                                                                                 \
    }

DEFINE_ROW_OPERATIONS(float)
DEFINE_ROW_OPERATIONS(double)

const trv_elimination_kernels TRV_TIER(trv_elimination_kernels) = {
    {subtract_float, divide_float},
    {subtract_double, divide_double},
};
