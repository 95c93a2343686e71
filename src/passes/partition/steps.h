// The steps of the partitioner, in the order in which they run.
#ifndef TRV_PASSES_PARTITION_STEPS_H
#define TRV_PASSES_PARTITION_STEPS_H

#include "passes/partition.h"

// Replaces the composites that the device lacks, but for those that belong on the host as a whole.
// The context is a trv_split_target.
trv_transform trv_expand_for_device;

// NULL if the user has nothing against the node being on the device.
TRV_MUST_USE trv_status trv_ask_user(const trv_split_rules *rules, const trv_node *node,
                                     const char **out_reason);

// Gives a reason to each node that must stay on the host, and marks the repeated ones.
TRV_MUST_USE trv_status trv_choose_sides(const trv_split_target *target, trv_arena *scratch,
                                         trv_partition *partition);

// Whether a device segment, whose crossing bytes are counted, is worth having.
bool trv_repays_transfers(const trv_segment *segment);

// Groups the nodes into segments, which have all but their functions and ports afterwards.
TRV_MUST_USE trv_status trv_group_nodes(const trv_split_target *target, trv_arena *arena,
                                        trv_arena *scratch, trv_partition *partition);

static inline bool trv_is_repeated(const trv_partition *partition, const trv_value *value) {
    return value->node && partition->segment_of[value->node->index] == TRV_REPEATED;
}

#endif
