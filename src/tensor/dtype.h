// The traits of element types.
#ifndef TRV_TENSOR_DTYPE_H
#define TRV_TENSOR_DTYPE_H

#include <trivet/type.h>

#define TRV_DTYPE_COUNT (TRV_Q16 + 1)

// Plain types, whose elements stand alone, come before the quantized ones.
#define TRV_PLAIN_DTYPE_COUNT (TRV_F64 + 1)

// Kinds are bits, so that a set of them says what an op takes.
typedef enum trv_kind {
    TRV_KIND_BOOL = 1,
    TRV_KIND_SIGNED = 2,
    TRV_KIND_UNSIGNED = 4,
    TRV_KIND_FLOAT = 8,
    TRV_KIND_QUANTIZED = 16,

    TRV_KIND_INTEGER = TRV_KIND_SIGNED | TRV_KIND_UNSIGNED,
    TRV_KIND_BITS = TRV_KIND_BOOL | TRV_KIND_INTEGER,
    TRV_KIND_NUMBER = TRV_KIND_INTEGER | TRV_KIND_FLOAT,
    TRV_KIND_PLAIN = TRV_KIND_BOOL | TRV_KIND_NUMBER,
    TRV_KIND_ANY = TRV_KIND_PLAIN | TRV_KIND_QUANTIZED,
} trv_kind;

// A plain element is a block of one.
typedef struct trv_dtype_traits {
    const char *name;
    trv_kind kind;
    uint16_t block_elements;
    uint16_t block_size;
} trv_dtype_traits;

extern const trv_dtype_traits trv_dtypes[TRV_DTYPE_COUNT];

// False for a number that is no dtype, so this also validates what a caller passed.
static inline bool trv_dtype_is(trv_dtype dtype, trv_kind kinds) {
    return (unsigned)dtype < TRV_DTYPE_COUNT && (trv_dtypes[dtype].kind & kinds) != 0;
}

// The bytes of an element, or of a block if the type is quantized.
static inline size_t trv_dtype_size(trv_dtype dtype) {
    return trv_dtypes[dtype].block_size;
}

// The bytes of `count` elements, a whole number of blocks.
static inline size_t trv_dtype_bytes(trv_dtype dtype, size_t count) {
    return count / trv_dtypes[dtype].block_elements * trv_dtypes[dtype].block_size;
}

// The type in which arithmetic on a plain type is done.
static inline trv_dtype trv_dtype_computed(trv_dtype dtype) {
    return dtype == TRV_F16 || dtype == TRV_BF16 ? TRV_F32 : dtype;
}

// Room for one element of any plain type.
typedef union trv_element {
    uint64_t u64;
    uint16_t u16;
    float f32;
    double f64;
} trv_element;

// One element of a plain type, for constants, indices and tests; kernels convert arrays. A float
// becomes an integer by truncation, saturating, with NaN as 0. A wider integer wraps.
double trv_element_get_f64(trv_dtype dtype, const void *elements, size_t index);
int64_t trv_element_get_i64(trv_dtype dtype, const void *elements, size_t index);
void trv_element_set_f64(trv_dtype dtype, void *elements, size_t index, double value);
void trv_element_set_i64(trv_dtype dtype, void *elements, size_t index, int64_t value);

#endif
