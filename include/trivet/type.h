// The type of a tensor or of a value in a graph: its elements, its storage and its dimensions.
#ifndef TRIVET_TYPE_H
#define TRIVET_TYPE_H

#include <trivet/status.h>

TRV_BEGIN_DECLARATIONS

#define TRV_MAX_RANK 8

typedef enum trv_dtype {
    TRV_DTYPE_NONE = 0,
    TRV_BOOL = 1, // One byte, 0 or 1.
    TRV_I8 = 2,
    TRV_I16 = 3,
    TRV_I32 = 4,
    TRV_I64 = 5,
    TRV_U8 = 6,
    TRV_U16 = 7,
    TRV_U32 = 8,
    TRV_U64 = 9,
    TRV_F16 = 10,
    TRV_BF16 = 11,
    TRV_F32 = 12,
    TRV_F64 = 13,

    // GGUF's quantized blocks, which run along the last axis and must fill it.
    TRV_Q8_0 = 14,
    TRV_Q4_0 = 15,
    TRV_Q4_1 = 16,
    TRV_Q5_0 = 17,
    TRV_Q5_1 = 18,
    TRV_Q2_K = 19,
    TRV_Q3_K = 20,
    TRV_Q4_K = 21,
    TRV_Q5_K = 22,
    TRV_Q6_K = 23,
    TRV_IQ4_NL = 24,
    TRV_IQ4_XS = 25,

    // Trivet's own blocks, likewise: a bf16 scale and 64 codes of int16. Make them with
    // trv_convert. The codes' Euclidean length must be below 2^15, or the sums of a product may
    // wrap.
    TRV_Q16 = 26,
} trv_dtype;

typedef enum trv_storage {
    TRV_DENSE = 0, // Row-major, without gaps.
    TRV_SPARSE = 1,
    TRV_PACKED = 2, // A back end's own layout for weights. Seen only in compiled plans.
} trv_storage;

// In a graph, a dimension may be a symbol instead of a number: see trv_builder_symbol.
typedef struct trv_type {
    trv_dtype dtype;
    trv_storage storage;
    int rank;
    int64_t dims[TRV_MAX_RANK];
} trv_type;

// A short list, of dimensions or of axes.
typedef struct trv_ints {
    int count;
    int64_t values[TRV_MAX_RANK];
} trv_ints;

// Literals, as in TRV_TYPE(TRV_F32, 2, 3), TRV_SCALAR(TRV_I64) and TRV_INTS(1, 0).
#define TRV_TYPE(dtype, ...) TRV_STORED_TYPE(dtype, TRV_DENSE, __VA_ARGS__)

#ifdef __cplusplus
extern "C++" {
template <typename... Ints> constexpr trv_ints trv_ints_of(Ints... values) {
    return {static_cast<int>(sizeof...(values)), {static_cast<int64_t>(values)...}};
}

template <typename... Ints>
constexpr trv_type trv_type_with(trv_dtype dtype, trv_storage storage, Ints... dims) {
    return {dtype, storage, static_cast<int>(sizeof...(dims)), {static_cast<int64_t>(dims)...}};
}
}

#define TRV_INTS(...) trv_ints_of(__VA_ARGS__)
#define TRV_NO_INTS trv_ints_of()
#define TRV_STORED_TYPE(dtype, storage, ...) trv_type_with(dtype, storage, __VA_ARGS__)
#define TRV_SCALAR(dtype) trv_type_with(dtype, TRV_DENSE)
#else
#define TRV_COUNT_INTS(...) ((int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)))
#define TRV_INTS(...) ((trv_ints){TRV_COUNT_INTS(__VA_ARGS__), {__VA_ARGS__}})
#define TRV_NO_INTS ((trv_ints){0, {0}})
#define TRV_STORED_TYPE(dtype, storage, ...) \
    ((trv_type){(dtype), (storage), TRV_COUNT_INTS(__VA_ARGS__), {__VA_ARGS__}})
#define TRV_SCALAR(dtype) ((trv_type){(dtype), TRV_DENSE, 0, {0}})
#endif

// Names are lower case, as in "bf16" and "q4_k". Lookup ignores case, and gives TRV_DTYPE_NONE for
// an unknown name.
TRV_API const char *trv_dtype_name(trv_dtype dtype);
TRV_API trv_dtype trv_dtype_from_name(const char *name);

// A dimension that a shape rule cannot know yet. The builder gives it a symbol of its own.
#define TRV_DIM_UNKNOWN INT64_MIN

// Symbols are far below any number that could be meant as a size, an offset or a padding.
static inline bool trv_dim_is_symbol(int64_t dim) {
    return dim < INT64_MIN / 2;
}

// The bytes that a dense tensor of this type takes. For a type that is sparse, has symbols or is
// not valid, this is 0.
TRV_API size_t trv_type_size(const trv_type *type);

// A type as text, as in "f32[2,3]", with symbols as in "f32[?0,3]".
typedef struct trv_type_text {
    char text[200];
} trv_type_text;

TRV_API trv_type_text trv_type_describe(const trv_type *type);

TRV_END_DECLARATIONS

#endif
