// Arithmetic on the elements and indices of sparse tensors.
//
// A kernel is written once, as an inline function whose first parameter is a trv_algebra.
// TRV_SPECIALIZE calls it with a constant for each common algebra, so that the branches below fold
// away, and with the variable for all others. That is why the combiners and their identities are
// inline here, while the graph ops' are kernels over arrays. tests/sparse holds the two equal.
#ifndef TRV_SPARSE_ALGEBRA_H
#define TRV_SPARSE_ALGEBRA_H

#include <math.h>

#include <trivet/einsum.h>

#include "base/number.h"
#include "base/status.h"
#include "tensor/dtype.h"

#define TRV_SPECIALIZED static inline __attribute__((always_inline))

// Only the member of the dtype in use has a meaning. Unlike a union, this stays in one register.
typedef struct trv_datum {
    float f32;
    double f64;
    int64_t integer; // For i32, i64 and bool.
} trv_datum;

// Room for one element as it lies in an array.
typedef union trv_cell {
    float f32;
    double f64;
    int32_t i32;
    int64_t i64;
} trv_cell;

// A reduction has the number of the combiner that it repeats.
TRV_MUST_USE trv_status trv_combiner_of(int64_t reduction, trv_combiner *out_combiner);

typedef struct trv_algebra {
    trv_dtype dtype;
    trv_combiner sum;
    trv_combiner product;
    bool wide; // Indices have 64 bits, and not 32.
} trv_algebra;

TRV_SPECIALIZED size_t trv_index_size(bool wide) {
    return wide ? sizeof(int64_t) : sizeof(int32_t);
}

// As trv_dtype_size, but a constant wherever the dtype is.
TRV_SPECIALIZED size_t trv_value_size(trv_dtype dtype) {
    return dtype == TRV_BOOL ? 1 : dtype == TRV_F32 || dtype == TRV_I32 ? 4 : 8;
}

TRV_SPECIALIZED int64_t trv_index_get(bool wide, const void *indices, size_t at) {
    return wide ? ((const int64_t *)indices)[at] : ((const int32_t *)indices)[at];
}

TRV_SPECIALIZED void trv_index_set(bool wide, void *indices, size_t at, int64_t index) {
    if (wide) {
        ((int64_t *)indices)[at] = index;
    } else {
        ((int32_t *)indices)[at] = (int32_t)index;
    }
}

// The first place from `start` up to `end` whose index is not below `wanted`, or `end`. The steps
// double, so the cost is the logarithm of the distance moved.
static inline size_t trv_index_seek(bool wide, const void *indices, size_t start, size_t end,
                                    int64_t wanted) {
    size_t step = 1;
    while (step <= end - start && trv_index_get(wide, indices, start + step - 1) < wanted) {
        start += step;
        step *= 2;
    }

    end = step <= end - start ? start + step - 1 : end;
    while (start < end) {
        size_t middle = start + (end - start) / 2;
        bool is_below = trv_index_get(wide, indices, middle) < wanted;
        start = is_below ? middle + 1 : start;
        end = is_below ? end : middle;
    }
    return start;
}

TRV_SPECIALIZED trv_datum trv_datum_of(int number) {
    return (trv_datum){(float)number, number, number};
}

TRV_SPECIALIZED trv_datum trv_datum_get(trv_dtype dtype, const void *values, size_t at) {
    switch (dtype) {
    case TRV_F32:
        return (trv_datum){.f32 = ((const float *)values)[at]};
    case TRV_F64:
        return (trv_datum){.f64 = ((const double *)values)[at]};
    case TRV_BOOL:
        return (trv_datum){.integer = ((const uint8_t *)values)[at] != 0};
    default:
        return (trv_datum){.integer = trv_index_get(dtype == TRV_I64, values, at)};
    }
}

TRV_SPECIALIZED void trv_datum_set(trv_dtype dtype, void *values, size_t at, trv_datum value) {
    switch (dtype) {
    case TRV_F32:
        ((float *)values)[at] = value.f32;
        break;
    case TRV_F64:
        ((double *)values)[at] = value.f64;
        break;
    case TRV_BOOL:
        ((uint8_t *)values)[at] = (uint8_t)value.integer;
        break;
    default:
        trv_index_set(dtype == TRV_I64, values, at, value.integer);
    }
}

// Equality under which NaN is itself.
static inline bool trv_datum_same(trv_dtype dtype, trv_datum a, trv_datum b) {
    switch (dtype) {
    case TRV_F32:
        return a.f32 == b.f32 || (isnan(a.f32) && isnan(b.f32));
    case TRV_F64:
        return a.f64 == b.f64 || (isnan(a.f64) && isnan(b.f64));
    default:
        return a.integer == b.integer;
    }
}

#define TRV_COMBINE_FLOATS(combiner, a, b)                     \
    ((combiner) == TRV_COMBINE_ADD   ? (a) + (b)               \
     : (combiner) == TRV_COMBINE_MUL ? (a) * (b)               \
     : (combiner) == TRV_COMBINE_SUB ? (a) - (b)               \
     : (combiner) == TRV_COMBINE_DIV ? (a) / (b)               \
     : isnan(a)                      ? (a)                     \
     : (combiner) == TRV_COMBINE_MIN ? ((a) < (b) ? (a) : (b)) \
                                     : ((a) > (b) ? (a) : (b)))

TRV_SPECIALIZED int64_t trv_combine_integers(trv_combiner combiner, int64_t a, int64_t b) {
    switch (combiner) {
    case TRV_COMBINE_ADD:
        return (int64_t)((uint64_t)a + (uint64_t)b);
    case TRV_COMBINE_MUL:
        return (int64_t)((uint64_t)a * (uint64_t)b);
    case TRV_COMBINE_SUB:
        return (int64_t)((uint64_t)a - (uint64_t)b);
    case TRV_COMBINE_DIV:
        return b == 0 ? -1 : b == -1 ? (int64_t)(0 - (uint64_t)a) : a / b;
    case TRV_COMBINE_MIN:
    case TRV_COMBINE_AND:
        return a < b ? a : b;
    default:
        return a > b ? a : b;
    }
}

TRV_SPECIALIZED trv_datum trv_combine(trv_dtype dtype, trv_combiner combiner, trv_datum a,
                                      trv_datum b) {
    if (dtype == TRV_F32) {
        return (trv_datum){.f32 = TRV_COMBINE_FLOATS(combiner, a.f32, b.f32)};
    }
    if (dtype == TRV_F64) {
        return (trv_datum){.f64 = TRV_COMBINE_FLOATS(combiner, a.f64, b.f64)};
    }

    int64_t exact = trv_combine_integers(combiner, a.integer, b.integer);
    int64_t wrapped = dtype == TRV_I32 ? (int32_t)exact : exact;
    return (trv_datum){.integer = dtype == TRV_BOOL ? exact != 0 : wrapped};
}

// The value that leaves another unchanged.
TRV_SPECIALIZED trv_datum trv_identity(trv_dtype dtype, trv_combiner combiner) {
    int64_t highest = dtype == TRV_BOOL ? 1 : dtype == TRV_I32 ? INT32_MAX : INT64_MAX;
    switch (combiner) {
    case TRV_COMBINE_MIN:
        return (trv_datum){INFINITY, INFINITY, highest};
    case TRV_COMBINE_MAX:
        return (trv_datum){-INFINITY, -INFINITY, dtype == TRV_BOOL ? 0 : -highest - 1};
    default:
        return trv_datum_of(combiner == TRV_COMBINE_MUL || combiner == TRV_COMBINE_AND);
    }
}

TRV_SPECIALIZED trv_datum trv_algebra_zero(trv_algebra algebra) {
    return algebra.product == TRV_COMBINE_MUL ? trv_datum_of(0)
                                              : trv_identity(algebra.dtype, algebra.sum);
}

TRV_SPECIALIZED trv_datum trv_algebra_sum(trv_algebra algebra, trv_datum a, trv_datum b) {
    return trv_combine(algebra.dtype, algebra.sum, a, b);
}

// Under min.plus the highest integer stands for infinity, so adding to it must not wrap.
TRV_SPECIALIZED trv_datum trv_algebra_product(trv_algebra algebra, trv_datum a, trv_datum b) {
    trv_datum zero = trv_algebra_zero(algebra);
    bool is_integer = algebra.dtype == TRV_I32 || algebra.dtype == TRV_I64;
    if (is_integer && (a.integer == zero.integer || b.integer == zero.integer)) {
        return zero;
    }
    return trv_combine(algebra.dtype, algebra.product, a, b);
}

// sum + a * b
TRV_SPECIALIZED trv_datum trv_algebra_step(trv_algebra algebra, trv_datum sum, trv_datum a,
                                           trv_datum b) {
    return trv_algebra_sum(algebra, sum, trv_algebra_product(algebra, a, b));
}

// sums[at] += a * b
TRV_SPECIALIZED void trv_algebra_accumulate(trv_algebra algebra, void *sums, size_t at, trv_datum a,
                                            trv_datum b) {
    trv_datum sum = trv_datum_get(algebra.dtype, sums, at);
    trv_datum_set(algebra.dtype, sums, at, trv_algebra_step(algebra, sum, a, b));
}

static inline bool trv_algebra_equal(trv_algebra a, trv_algebra b) {
    return a.dtype == b.dtype && a.sum == b.sum && a.product == b.product && a.wide == b.wide;
}

#define TRV_ALGEBRA(dtype, sum, product, wide) \
    ((trv_algebra){TRV_##dtype, TRV_COMBINE_##sum, TRV_COMBINE_##product, wide})

#define TRV_SPECIALIZE_FOR(constant, algebra, kernel, ...) \
    trv_algebra_equal(algebra, constant) ? kernel(constant, __VA_ARGS__)

// clang-format off
#define TRV_SPECIALIZE(algebra, kernel, ...) (                                            \
    TRV_SPECIALIZE_FOR(TRV_ALGEBRA(F32, ADD, MUL, false), algebra, kernel, __VA_ARGS__) : \
    TRV_SPECIALIZE_FOR(TRV_ALGEBRA(F64, ADD, MUL, false), algebra, kernel, __VA_ARGS__) : \
    TRV_SPECIALIZE_FOR(TRV_ALGEBRA(F32, ADD, MUL, true),  algebra, kernel, __VA_ARGS__) : \
    TRV_SPECIALIZE_FOR(TRV_ALGEBRA(F64, ADD, MUL, true),  algebra, kernel, __VA_ARGS__) : \
    TRV_SPECIALIZE_FOR(TRV_ALGEBRA(I64, ADD, MUL, false), algebra, kernel, __VA_ARGS__) : \
    TRV_SPECIALIZE_FOR(TRV_ALGEBRA(F32, MIN, ADD, false), algebra, kernel, __VA_ARGS__) : \
    TRV_SPECIALIZE_FOR(TRV_ALGEBRA(F64, MIN, ADD, false), algebra, kernel, __VA_ARGS__) : \
    TRV_SPECIALIZE_FOR(TRV_ALGEBRA(BOOL, OR, AND, false), algebra, kernel, __VA_ARGS__) : \
    kernel(algebra, __VA_ARGS__))
// clang-format on

bool trv_dtype_is_sparse(trv_dtype dtype);

// The sparse element type that holds both. `a` may be TRV_DTYPE_NONE.
trv_dtype trv_dtype_join(trv_dtype a, trv_dtype b);

// Checks a combiner, and gives the type of its results: bool for and and or, and otherwise the one
// asked for or, if that is TRV_DTYPE_NONE, the operands' joined one.
TRV_MUST_USE trv_status trv_combined_dtype(trv_combiner combiner, trv_dtype joined, trv_dtype asked,
                                           trv_dtype *out_dtype);

trv_datum trv_datum_cast(trv_dtype from, trv_datum value, trv_dtype to);
void trv_data_fill(trv_dtype dtype, void *values, size_t start, size_t end, trv_datum value);

// Text that reads back as the same value. That of an integer or a bool has only digits and a sign.
trv_number_text trv_datum_text(trv_dtype dtype, trv_datum value);

// The algebra of a valid semiring, with narrow indices.
trv_algebra trv_algebra_of(trv_semiring semiring, trv_dtype dtype);

#endif
