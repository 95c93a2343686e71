// The kernels of attention: some queries against one span of one KV head.
//
// A span is 256 positions that start at a multiple of 256. It gives each query a partial result:
//
//     | sum of e^(score - maximum) * value | padding | maximum | sum of e^(score - maximum) | ...
//     0                                              pitch - 16
//
// Merging a query's partials in the order of their positions gives its output. Every sum runs in
// ascending order over keys and values as they are stored, so a query's bits do not depend on which
// others it is computed with, nor on anything outside the positions that it sees.
#ifndef TRV_KERNELS_ATTENTION_H
#define TRV_KERNELS_ATTENTION_H

#include <trivet/attention.h>

#include "base/arithmetic.h"
#include "kernels/copy.h"

enum {
    TRV_SPAN_BLOCKS = 4,
    TRV_SPAN = TRV_SPAN_BLOCKS * TRV_KV_BLOCK,
    TRV_KV_GROUP = 32, // The elements of a head that share a scale.
    TRV_PARTIAL_TAIL = 16,
};

// How a block's keys, or its values, are stored. Strides count elements. Only f32 may have other
// strides than the cache's.
typedef struct trv_kv_format {
    trv_dtype dtype; // f32, f16 or i8.
    size_t size;     // Of a head.
    ptrdiff_t position_stride;
    ptrdiff_t element_stride;
} trv_kv_format;

static inline trv_kv_format trv_cached_keys(trv_dtype dtype, size_t size) {
    return (trv_kv_format){dtype, size, 1, TRV_KV_BLOCK};
}

static inline trv_kv_format trv_cached_values(trv_dtype dtype, size_t size) {
    return (trv_kv_format){dtype, size, (ptrdiff_t)size, 1};
}

typedef struct trv_kv_block {
    void *elements;
    uint16_t *scales; // For i8: f16[groups][64].
} trv_kv_block;

typedef struct trv_attention_shape {
    trv_kv_format keys;
    trv_kv_format values;
    bool is_cached;       // The blocks are whole and contiguous, whatever is seen of them.
    float soft_cap;       // 0 for none.
    trv_dtype mask_dtype; // bool, f32 or none.
    bool prefers_one_stream;
} trv_attention_shape;

// Positions from `start` up to `end`.
typedef struct trv_position_range {
    int64_t start;
    int64_t end;
} trv_position_range;

typedef struct trv_attention_rows {
    size_t count;
    const float *queries; // [count][key size], already scaled.
    const trv_position_range *seen;
    const void *const *masks; // For each row, its mask from position 0 on.
} trv_attention_rows;

typedef struct trv_attention_span {
    int64_t start;

    // Blocks that no row sees have NULL.
    trv_kv_block keys[TRV_SPAN_BLOCKS];
    trv_kv_block values[TRV_SPAN_BLOCKS];
} trv_attention_span;

// In floats.
static inline size_t trv_partial_pitch(size_t value_size) {
    return trv_round_up(value_size, 64) + TRV_PARTIAL_TAIL;
}

static inline size_t trv_panel_floats(const trv_attention_shape *shape) {
    return TRV_KV_BLOCK * TRV_MAX(shape->keys.size, TRV_KV_BLOCK);
}

// In floats: a row of scores for each query, an unpacked panel, and a block's scales.
static inline size_t trv_attend_scratch(const trv_attention_shape *shape, size_t rows) {
    size_t groups = trv_divide_up(TRV_MAX(shape->keys.size, shape->values.size), TRV_KV_GROUP);
    return rows * (TRV_SPAN + 16) + trv_panel_floats(shape) + (groups + 1) * TRV_KV_BLOCK;
}

typedef struct trv_attention_kernels {
    void (*scale)(float *out, const float *query, size_t size, float factor);

    // Writes a partial for each row. The blocks of `next` are only prefetched.
    void (*attend)(const trv_attention_shape *shape, const trv_attention_rows *rows,
                   const trv_attention_span *span, const trv_attention_span *next, float *partials,
                   float *scratch);

    // Merges the partials of a later span into `totals`.
    void (*merge)(float *totals, const float *partials, size_t rows, size_t value_size);

    // One row's output from its total.
    void (*finish)(float *out, const float *total, size_t value_size);

    // Stores one head at `position` of a cached block.
    void (*store)(const trv_kv_format *format, trv_kv_block block, size_t position,
                  const float *head);
} trv_attention_kernels;

TRV_DECLARE_TIERS(trv_attention_kernels)

#endif
