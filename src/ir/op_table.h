// Every op but the elementwise ones of tensor/elementwise.h, a row each.
//
// A row NAME brings the declaration of its shape rule, trv_infer_NAME, and for a composite that of
// its decomposition, trv_decompose_NAME. Its attributes column A names trv_A_schema, which
// describes the struct trv_A_attributes. All three are defined under ops/, beside the op's
// function.
#ifndef TRV_IR_OP_TABLE_H
#define TRV_IR_OP_TABLE_H

// clang-format off
#define TRV_PRIMITIVE_OPS(X) \
    /* id                   name                  inputs  outputs attributes  traits */ \
    X(CONSTANT,             constant,             0, 0,   1,      constant,   0) \
    X(IOTA,                 iota,                 0, 0,   1,      iota,       0) \
    X(DIM_TO_VALUE,         dim_to_value,         0, 0,   1,      dim,        0) \
    X(VALUE_TO_DIM,         value_to_dim,         1, 1,   1,      none,       0) \
    X(CONVERT,              convert,              1, 1,   1,      dtype,      TRV_TAKES_WEIGHTS) \
    X(BITCAST,              bitcast,              1, 1,   1,      dtype,      0) \
    X(RESHAPE,              reshape,              1, 1,   1,      reshape,    TRV_MOVES_ELEMENTS) \
    X(BROADCAST,            broadcast,            1, 1,   1,      broadcast,  TRV_MOVES_ELEMENTS) \
    X(TRANSPOSE,            transpose,            1, 1,   1,      axes,       TRV_MOVES_ELEMENTS) \
    X(REVERSE,              reverse,              1, 1,   1,      axes,       TRV_MOVES_ELEMENTS) \
    X(SLICE,                slice,                1, 1,   1,      slice,      TRV_TAKES_WEIGHTS | TRV_MOVES_ELEMENTS | TRV_READS_PART) \
    X(DYNAMIC_SLICE,        dynamic_slice,        1, ANY, 1,      reshape,    TRV_MOVES_ELEMENTS | TRV_READS_PART) \
    X(DYNAMIC_UPDATE_SLICE, dynamic_update_slice, 2, ANY, 1,      none,       TRV_MOVES_ELEMENTS) \
    X(CONCAT,               concat,               1, ANY, 1,      axis,       TRV_MOVES_ELEMENTS) \
    X(PAD,                  pad,                  2, 2,   1,      pad,        TRV_MOVES_ELEMENTS) \
    X(GATHER,               gather,               2, 2,   1,      gather,     TRV_MOVES_ELEMENTS | TRV_READS_PART) \
    X(SCATTER,              scatter,              3, 3,   1,      scatter,    0) \
    X(SCATTER_WITH,         scatter_with,         3, ANY, ANY,    scatter,    TRV_HAS_REGIONS) \
    X(REDUCE_WITH,          reduce_with,          2, ANY, ANY,    axes,       TRV_HAS_REGIONS) \
    X(REDUCE_WINDOW,        reduce_window,        2, 2,   1,      window,     0) \
    X(REDUCE_WINDOW_WITH,   reduce_window_with,   2, ANY, ANY,    window,     TRV_HAS_REGIONS) \
    X(SORT_WITH,            sort_with,            1, ANY, ANY,    axis,       TRV_HAS_REGIONS) \
    X(CHOLESKY,             cholesky,             1, 1,   1,      none,       0) \
    X(TRIANGULAR_SOLVE,     triangular_solve,     2, 2,   1,      triangle,   0) \
    X(LU,                   lu,                   1, 1,   2,      none,       0) \
    X(REDUCE,               reduce,               1, 1,   1,      reduce,     0) \
    X(DOT,                  dot,                  2, 2,   1,      dot,        TRV_HAS_EPILOGUE) \
    X(CONVOLUTION,          convolution,          2, 2,   1,      convolution, TRV_TAKES_WEIGHTS | TRV_HAS_EPILOGUE) \
    X(CONTRACT,             contract,             1, ANY, 1,      contract,   TRV_TAKES_SPARSE | TRV_HAS_EPILOGUE) \
    X(COMBINE,              combine,              2, 2,   1,      combine,    TRV_TAKES_SPARSE) \
    X(REDUCE_SPARSE,        reduce_sparse,        1, 1,   1,      reduce_sparse, TRV_TAKES_SPARSE) \
    X(REFORMAT,             reformat,             1, 1,   1,      reformat,   TRV_TAKES_SPARSE) \
    X(WHILE,                while,                0, ANY, ANY,    none,       TRV_HAS_REGIONS | TRV_IS_CONTROL) \
    X(CASE,                 case,                 1, 1,   ANY,    none,       TRV_HAS_REGIONS | TRV_IS_CONTROL) \
    X(ALL_REDUCE,           all_reduce,           1, 1,   1,      all_reduce, TRV_HAS_EFFECT | TRV_IS_COLLECTIVE) \
    X(ALL_GATHER,           all_gather,           1, 1,   1,      all_gather, TRV_HAS_EFFECT | TRV_IS_COLLECTIVE) \
    X(BROADCAST_FROM,       broadcast_from,       1, 1,   1,      broadcast_from, TRV_HAS_EFFECT | TRV_IS_COLLECTIVE) \
    X(BARRIER,              barrier,              0, 0,   0,      ranks,      TRV_HAS_EFFECT | TRV_IS_COLLECTIVE) \
    X(OWN_RANK,             own_rank,             0, 0,   1,      ranks,      TRV_HAS_EFFECT | TRV_IS_COLLECTIVE) \
    X(CUSTOM,               custom,               0, ANY, ANY,    custom,     TRV_HAS_EFFECT)

#define TRV_COMPOSITE_OPS(X) \
    X(LINEAR,               linear,               2, 2,   1,      none,       TRV_TAKES_WEIGHTS | TRV_HAS_EPILOGUE) \
    X(EMBEDDING,            embedding,            2, 2,   1,      none,       TRV_TAKES_WEIGHTS | TRV_READS_PART) \
    X(RMS_NORM,             rms_norm,             1, 2,   1,      norm,       0) \
    X(LAYER_NORM,           layer_norm,           3, 3,   1,      norm,       0) \
    X(ROPE,                 rope,                 3, 3,   1,      rope,       0) \
    X(ATTENTION,            attention,            3, 4,   1,      attention,  0) \
    X(CACHE_WRITE,          cache_write,          7, 9,   ANY,    none,       0) \
    X(RAGGED_ATTENTION,     ragged_attention,     4, 5,   1,      attention,  0) \
    X(PAGED_ATTENTION,      paged_attention,      6, 8,   1,      attention,  0) \
    X(SOFTMAX,              softmax,              1, 1,   1,      none,       0) \
    X(SORT,                 sort,                 1, ANY, ANY,    sort,       0) \
    X(TOP_K,                top_k,                1, 1,   2,      dim,        0) \
    X(ARGMAX,               argmax,               1, 1,   1,      argmax,     0) \
    X(SILU,                 silu,                 1, 1,   1,      none,       TRV_MAPS_ELEMENTS) \
    X(GELU,                 gelu,                 1, 1,   1,      none,       TRV_MAPS_ELEMENTS) \
    X(GELU_TANH,            gelu_tanh,            1, 1,   1,      none,       TRV_MAPS_ELEMENTS)
// clang-format on

#endif
