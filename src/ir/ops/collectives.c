// The ops among ranks. No back end sees them: a session binds them to its communicator first.
#include "ir/ops/collectives.h"

#include <trivet/collectives.h>

#include "base/arithmetic.h"
#include "base/limits.h"
#include "ir/builder.h"
#include "ir/ops/attributes.h"
#include "ir/ops/combiners.h"
#include "ir/shape.h"

TRV_SCHEMA(ranks, TRV_FIELD(ranks, rank_count, INT));
TRV_SCHEMA(all_reduce, TRV_FIELD(all_reduce, rank_count, INT), TRV_FIELD(all_reduce, combiner, OP),
           TRV_FIELD(all_reduce, is_mean, BOOL));
TRV_SCHEMA(all_gather, TRV_FIELD(all_gather, rank_count, INT), TRV_FIELD(all_gather, axis, INT));
TRV_SCHEMA(broadcast_from, TRV_FIELD(broadcast_from, rank_count, INT),
           TRV_FIELD(broadcast_from, root, INT));

static trv_status check_rank_count(const trv_node *node, int64_t least) {
    int64_t count = *(const int64_t *)node->attributes;
    TRV_EXPECT(count >= least && count <= TRV_LIMIT_RANKS, "expected 1 to %d ranks, found %lld",
               TRV_LIMIT_RANKS, (long long)count);
    return TRV_OK;
}

trv_status trv_infer_all_reduce(trv_node *node) {
    const trv_all_reduce_attributes *attributes = node->attributes;
    const trv_type *operand = trv_input_type(node, 0);
    TRV_TRY(trv_expect_reduction(attributes->combiner, operand));
    TRV_EXPECT(!attributes->is_mean || (attributes->combiner == TRV_OP_ADD &&
                                        trv_dtype_is(operand->dtype, TRV_KIND_FLOAT)),
               "a mean is a sum of floats");
    node->outputs[0].type = *operand;
    return check_rank_count(node, 0);
}

trv_value *trv_all_reduce(trv_builder *builder, trv_reduction reduction, trv_value *x) {
    trv_all_reduce_attributes attributes = {0, trv_combiner_of_reduction(builder, reduction)};
    return TRV_EMIT(builder, TRV_OP_ALL_REDUCE, &attributes, x);
}

trv_value *trv_all_mean(trv_builder *builder, trv_value *x) {
    trv_all_reduce_attributes attributes = {0, TRV_OP_ADD, .is_mean = true};
    return TRV_EMIT(builder, TRV_OP_ALL_REDUCE, &attributes, x);
}

trv_status trv_gathered_type(const trv_all_gather_attributes *attributes, const trv_type *operand,
                             trv_type *out_type) {
    *out_type = *operand;
    int64_t *dim = &out_type->dims[attributes->axis];
    if (trv_dim_is_symbol(*dim)) {
        *dim = attributes->rank_count == 1 ? *dim : TRV_DIM_UNKNOWN;
        return TRV_OK;
    }

    TRV_EXPECT(*dim <= INT64_MAX / attributes->rank_count, "the result is too large");
    *dim *= attributes->rank_count;
    return TRV_OK;
}

trv_status trv_infer_all_gather(trv_node *node) {
    const trv_all_gather_attributes *attributes = node->attributes;
    const trv_type *operand = trv_input_type(node, 0);
    TRV_TRY(check_rank_count(node, 1));
    TRV_TRY(trv_expect_axes(&TRV_INTS(attributes->axis), operand->rank, "the axis"));
    return trv_gathered_type(attributes, operand, &node->outputs[0].type);
}

trv_value *trv_all_gather(trv_builder *builder, trv_value *x, int axis, size_t rank_count) {
    trv_all_gather_attributes attributes = {(int64_t)rank_count,
                                            trv_axis_of(axis, trv_value_type(x)->rank)};
    return TRV_EMIT(builder, TRV_OP_ALL_GATHER, &attributes, x);
}

trv_status trv_infer_broadcast_from(trv_node *node) {
    int64_t root = ((const trv_broadcast_from_attributes *)node->attributes)->root;
    TRV_EXPECT(root >= 0 && root < TRV_LIMIT_RANKS, "there is no rank %lld", (long long)root);
    node->outputs[0].type = *trv_input_type(node, 0);
    return check_rank_count(node, 0);
}

trv_value *trv_broadcast_from(trv_builder *builder, trv_value *x, size_t root) {
    trv_broadcast_from_attributes attributes = {0, (int64_t)root};
    return TRV_EMIT(builder, TRV_OP_BROADCAST_FROM, &attributes, x);
}

trv_status trv_infer_barrier(trv_node *node) {
    return check_rank_count(node, 0);
}

void trv_barrier(trv_builder *builder) {
    trv_operation operation = {TRV_OP_BARRIER, &(trv_ranks_attributes){0}};
    trv_emit_operation(builder, &operation, NULL, 0);
}

trv_status trv_infer_own_rank(trv_node *node) {
    node->outputs[0].type = TRV_SCALAR(TRV_I32);
    return check_rank_count(node, 0);
}

trv_value *trv_own_rank(trv_builder *builder) {
    return trv_emit(builder, TRV_OP_OWN_RANK, &(trv_ranks_attributes){0}, NULL, 0);
}
