// The attributes of the ops among ranks.
#ifndef TRV_IR_OPS_COLLECTIVES_H
#define TRV_IR_OPS_COLLECTIVES_H

#include "ir/op.h"

// Each starts with the size of the job that the node was built for, where 0 means any.
typedef struct trv_ranks_attributes {
    int64_t rank_count;
} trv_ranks_attributes;

typedef struct trv_all_reduce_attributes {
    int64_t rank_count;
    trv_op combiner;
    bool is_mean;
} trv_all_reduce_attributes;

typedef struct trv_all_gather_attributes {
    int64_t rank_count;
    int64_t axis;
} trv_all_gather_attributes;

typedef struct trv_broadcast_from_attributes {
    int64_t rank_count;
    int64_t root;
} trv_broadcast_from_attributes;

// The type that all_gather gives, for attributes that have passed its shape rule.
TRV_MUST_USE trv_status trv_gathered_type(const trv_all_gather_attributes *attributes,
                                          const trv_type *operand, trv_type *out_type);

#endif
