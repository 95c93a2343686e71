// Kernels over contiguous arrays of one plain type: maps, conversions and reductions.
//
// Arrays need only their elements' alignment, and nothing is touched past `count`. An element's
// result depends neither on its place in the array nor on `count`.
#ifndef TRV_KERNELS_VECTOR_H
#define TRV_KERNELS_VECTOR_H

#include "base/cpu.h"
#include "tensor/dtype.h"
#include "tensor/elementwise.h"

// out[i] = f(a[i], b[i], c[i]), of which an op reads as many as it has operands. `out` may be the
// same array as an operand whose elements have its size.
typedef void trv_map_kernel(void *out, const void *a, const void *b, const void *c, size_t count);

// out[row] = the reduction of in[row * columns ...], with columns > 0. The order of its operations
// depends on `columns` alone.
typedef void trv_reduce_kernel(void *out, const void *in, size_t rows, size_t columns);

// NULL if the op does not take the dtype, and for f16 and bf16, which are computed as f32 between
// two conversions. Select alone has kernels for those too.
trv_map_kernel *trv_find_map_kernel(trv_isa isa, trv_elementwise op, trv_dtype dtype);

// Between any two plain types, by the rules in tensor/dtype.h, rounding once.
trv_map_kernel *trv_find_convert_kernel(trv_isa isa, trv_dtype from, trv_dtype to);

// For add, mul, max, min, and, or and xor, wherever there is a map kernel.
trv_reduce_kernel *trv_find_reduce_kernel(trv_isa isa, trv_elementwise op, trv_dtype dtype);

// The activations, on f32.
typedef enum trv_activation {
    TRV_ACTIVATION_SILU,
    TRV_ACTIVATION_GELU,
    TRV_ACTIVATION_GELU_TANH,
    TRV_ACTIVATION_COUNT,
} trv_activation;

trv_map_kernel *trv_find_activation_kernel(trv_isa isa, trv_activation activation);

#endif
