// The nodes of rope, cache_write and the three forms of attention. Their activations are f32.
#ifndef TRV_IR_OPS_ATTENTION_H
#define TRV_IR_OPS_ATTENTION_H

#include <math.h>

#include <trivet/attention.h>

#include "ir/builder.h"

typedef struct trv_rope_attributes {
    bool interleaved;
} trv_rope_attributes;

// As in trv_attention_options. The mask of an attention node, if any, has the scores' dimensions.
typedef struct trv_attention_attributes {
    double scale;
    double soft_cap;
    int64_t window;
    bool causal;
} trv_attention_attributes;

static inline double trv_attention_scale(const trv_attention_attributes *settings,
                                         int64_t key_size) {
    return settings->scale != 0 || key_size == 0 ? settings->scale : 1 / sqrt((double)key_size);
}

// The operands of the two ops on a cache:
//
//     | queries, or keys and values | positions, sequences, page table | the cache's tensors |
typedef struct trv_cache_operands {
    trv_token_places places;
    trv_kv_cache cache;
    size_t tensor_count;
} trv_cache_operands;

// `leading` counts the operands before the places.
static inline trv_cache_operands trv_cache_operands_of(trv_value *const *inputs, size_t count,
                                                       size_t leading) {
    trv_value *const *rest = inputs + leading;
    size_t tensors = count - leading - 3;
    return (trv_cache_operands){
        .places = {rest[0], rest[1], rest[2]},
        .cache = {rest[3], rest[4], tensors == 4 ? rest[5] : NULL, tensors == 4 ? rest[6] : NULL},
        .tensor_count = tensors,
    };
}

// The rest is shared by the files that define these ops.

// f16 and bf16 as f32. Anything else stays as it is, for the shape rule to judge.
trv_value *trv_widen_activation(trv_builder *builder, trv_value *x);

// False, with the error recorded, if the options cannot be read.
bool trv_read_attention_options(trv_builder *builder, const trv_attention_options *options,
                                trv_attention_attributes *out_settings);

TRV_MUST_USE trv_status trv_expect_activation(const trv_type *type, int rank, const char *what);
TRV_MUST_USE trv_status trv_expect_attention(const trv_attention_attributes *settings,
                                             int64_t heads, int64_t kv_heads);

// The query heads for each KV head, as a dimension for trv_reshape.
int64_t trv_head_group(int64_t heads, int64_t kv_heads);

// Products of queries and keys, scaled and capped.
trv_value *trv_attention_scores(trv_builder *builder, const trv_attention_attributes *settings,
                                trv_value *products, int64_t key_size);

// Whether a query sees a key, from their positions. NULL if it always does.
trv_value *trv_attention_sees(trv_builder *builder, const trv_attention_attributes *settings,
                              trv_value *query_positions, trv_value *key_positions);

// A softmax over `axes` that leaves out what is not `seen`, and gives zeros if that is everything.
// `seen` may be NULL.
trv_value *trv_attention_weights(trv_builder *builder, trv_value *scores, trv_value *seen,
                                 trv_ints axes);

#endif
