// The devices of a module as ranks, and the groups in which they exchange values.
//
// One group of all ranks in order is a collective of the IR. Among any other groups, a value is
// gathered from all ranks, and each takes what its group gave.
#ifndef TRV_IMPORT_STABLEHLO_GROUPS_H
#define TRV_IMPORT_STABLEHLO_GROUPS_H

#include "import/stablehlo/translation.h"

// `members` lists every rank once, in groups of `size`.
typedef struct trv_groups {
    int64_t rank_count; // With 1, a device is by itself in a job of any size. 0 is any job.
    int64_t size;
    int32_t *members; // NULL after an error.
} trv_groups;

// One group, in order.
trv_groups trv_groups_of_all(trv_builder *builder, int64_t rank_count);

bool trv_groups_are_all_in_order(const trv_groups *groups);

// This rank's entry of a table that has one for each rank, as a scalar of i32.
trv_value *trv_entry_of_rank(trv_builder *builder, const int32_t *table, int64_t rank_count);

// The values of all ranks, or of this rank's group, along a new first axis.
trv_value *trv_stack_ranks(trv_builder *builder, trv_value *x, int64_t rank_count);
trv_value *trv_stack_group(trv_builder *builder, const trv_groups *groups, trv_value *x);

// Takes the first axis away, by joining its entries along `axis` of what is left.
trv_value *trv_join_stack(trv_builder *builder, trv_value *stack, int axis);

// The group's values joined along `axis`, and the inverse: this rank's part of such a value.
trv_value *trv_group_gather(trv_builder *builder, const trv_groups *groups, trv_value *x, int axis);
trv_value *trv_group_part(trv_builder *builder, const trv_groups *groups, trv_value *x, int axis);

#endif
