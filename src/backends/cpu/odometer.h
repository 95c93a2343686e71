// Stepping through the indices of a box in row-major order, and finding them in memory.
#ifndef TRV_BACKENDS_CPU_ODOMETER_H
#define TRV_BACKENDS_CPU_ODOMETER_H

#include <trivet/type.h>

typedef struct trv_odometer {
    const size_t *dims;
    int rank;
    size_t index[TRV_MAX_RANK + 1];
} trv_odometer;

// At element `number`, which the box must have.
static inline trv_odometer trv_odometer_at(const size_t *dims, int rank, size_t number) {
    trv_odometer odometer = {dims, rank};
    for (int axis = rank - 1; axis >= 0 && number > 0; axis--) {
        odometer.index[axis] = number % dims[axis];
        number /= dims[axis];
    }
    return odometer;
}

// False once it has gone round.
static inline bool trv_odometer_next(trv_odometer *odometer) {
    for (int axis = odometer->rank - 1; axis >= 0; axis--) {
        if (++odometer->index[axis] < odometer->dims[axis]) {
            return true;
        }
        odometer->index[axis] = 0;
    }
    return false;
}

static inline ptrdiff_t trv_odometer_offset(const trv_odometer *odometer,
                                            const ptrdiff_t *strides) {
    ptrdiff_t offset = 0;
    for (int axis = 0; axis < odometer->rank; axis++) {
        offset += (ptrdiff_t)odometer->index[axis] * strides[axis];
    }
    return offset;
}

#endif
