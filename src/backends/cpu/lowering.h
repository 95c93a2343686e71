// The ops that the CPU back end runs directly: a row X(ID, name) declares trv_lower_name. A
// composite without a row is decomposed. Elementwise ops go through block.h instead.
#ifndef TRV_BACKENDS_CPU_LOWERING_H
#define TRV_BACKENDS_CPU_LOWERING_H

#include "backends/cpu/planner.h"

#define TRV_CPU_LOWERINGS(X)                      \
    X(CONSTANT, constant)                         \
    X(IOTA, iota)                                 \
    X(BITCAST, bitcast)                           \
    X(RESHAPE, reshape)                           \
    X(BROADCAST, broadcast)                       \
    X(TRANSPOSE, transpose)                       \
    X(REVERSE, reverse)                           \
    X(SLICE, slice)                               \
    X(DYNAMIC_SLICE, dynamic_slice)               \
    X(DYNAMIC_UPDATE_SLICE, dynamic_update_slice) \
    X(CONCAT, concat)                             \
    X(PAD, pad)                                   \
    X(REDUCE, reduce)                             \
    X(RMS_NORM, rms_norm)                         \
    X(LAYER_NORM, layer_norm)                     \
    X(SOFTMAX, softmax)                           \
    X(ROPE, rope)                                 \
    X(ATTENTION, attention)                       \
    X(CACHE_WRITE, cache_write)                   \
    X(RAGGED_ATTENTION, ragged_attention)         \
    X(PAGED_ATTENTION, paged_attention)           \
    X(CONVERT, convert)                           \
    X(DOT, dot)                                   \
    X(LINEAR, linear)                             \
    X(EMBEDDING, embedding)                       \
    X(GATHER, gather)                             \
    X(SCATTER, scatter)                           \
    X(SCATTER_WITH, scatter_with)                 \
    X(REDUCE_WITH, reduce_with)                   \
    X(REDUCE_WINDOW, reduce_window)               \
    X(REDUCE_WINDOW_WITH, reduce_window_with)     \
    X(SORT, sort)                                 \
    X(SORT_WITH, sort_with)                       \
    X(TOP_K, top_k)                               \
    X(ARGMAX, argmax)                             \
    X(CHOLESKY, cholesky)                         \
    X(TRIANGULAR_SOLVE, triangular_solve)         \
    X(LU, lu)                                     \
    X(CONVOLUTION, convolution)                   \
    X(CONTRACT, contract)                         \
    X(COMBINE, combine)                           \
    X(REDUCE_SPARSE, reduce_sparse)               \
    X(REFORMAT, reformat)                         \
    X(WHILE, while)                               \
    X(CASE, case)                                 \
    X(CUSTOM, custom)

#define X(id, name) trv_lowering trv_lower_##name;
TRV_CPU_LOWERINGS(X)
#undef X

// NULL if the op has no row.
trv_lowering *trv_find_lowering(trv_op op);

#endif
