// Grouping nodes into few segments, and giving back to the host those that are too small.
//
// Segments alternate between the sides, and each node goes into the first one of its side that
// comes no earlier than anything it depends on. For a given first side that makes the fewest
// segments possible, since every node is as early as it can be; both first sides are tried. Within
// a segment, nodes keep the graph's order.

#include "base/arithmetic.h"
#include "passes/partition/steps.h"

static size_t find_earliest(const trv_partition *partition, const trv_node *node) {
    size_t earliest = 0;
    for (size_t i = 0; i < node->dependency_count; i++) {
        const trv_value *value = node->inputs[i];
        if (value->node && !trv_is_repeated(partition, value)) {
            earliest = TRV_MAX(earliest, partition->segment_of[value->node->index]);
        }
    }
    return earliest;
}

// Gives the number of segments, of which the first may be empty.
static size_t number_segments(trv_partition *partition, bool starts_on_device) {
    size_t count = 0;
    size_t last_effect = 0;
    for (size_t i = 0; i < partition->graph->node_count; i++) {
        const trv_node *node = partition->graph->nodes[i];
        if (partition->segment_of[i] == TRV_REPEATED) {
            continue;
        }

        size_t segment = find_earliest(partition, node);
        segment = node->has_effect ? TRV_MAX(segment, last_effect) : segment;
        bool is_device = (segment % 2 == 0) == starts_on_device;
        segment += is_device != !partition->reasons[i];

        partition->segment_of[i] = segment;
        last_effect = node->has_effect ? segment : last_effect;
        count = TRV_MAX(count, segment + 1);
    }
    return count;
}

static trv_status collect_nodes(trv_arena *arena, trv_partition *partition) {
    const trv_function *graph = partition->graph;
    const trv_node **nodes = NULL;
    TRV_TRY(TRV_NEW(&arena->allocator, partition->segments, partition->segment_count));
    TRV_TRY(TRV_NEW(&arena->allocator, nodes, graph->node_count));
    for (size_t i = 0; i < graph->node_count; i++) {
        if (partition->segment_of[i] != TRV_REPEATED) {
            partition->segments[partition->segment_of[i]].node_count++;
        }
    }

    for (size_t i = 0; i < partition->segment_count; i++) {
        partition->segments[i].nodes = nodes;
        nodes += partition->segments[i].node_count;
        partition->segments[i].node_count = 0;
    }

    for (size_t i = 0; i < graph->node_count; i++) {
        if (partition->segment_of[i] != TRV_REPEATED) {
            trv_segment *segment = &partition->segments[partition->segment_of[i]];
            segment->nodes[segment->node_count++] = graph->nodes[i];
            segment->is_device = !partition->reasons[i];
        }
    }
    return TRV_OK;
}

// A value crosses once, however many segments of the other side use it.
static void count_crossing(const trv_split_target *target, trv_partition *partition,
                           trv_segment *user, const trv_value *value, bool *has_crossed) {
    if (trv_is_repeated(partition, value) || has_crossed[value->id]) {
        return;
    }

    trv_segment *maker =
        value->node ? &partition->segments[partition->segment_of[value->node->index]] : NULL;
    bool is_from_device = maker && maker->is_device;
    if (is_from_device != user->is_device) {
        size_t bytes = trv_dtype_bytes(trv_port_dtype(target->capabilities, value->type.dtype),
                                       trv_type_elements(&value->type));
        *(is_from_device ? &maker->bytes_out : &user->bytes_in) += bytes;
        has_crossed[value->id] = true;
    }
}

static trv_status form_segments(const trv_split_target *target, trv_arena *arena,
                                trv_arena *scratch, trv_partition *partition) {
    bool *has_crossed = NULL;
    TRV_TRY(TRV_NEW(&scratch->allocator, has_crossed, partition->graph->value_count));
    TRV_TRY(collect_nodes(arena, partition));

    for (size_t i = 0; i < partition->segment_count; i++) {
        trv_segment *segment = &partition->segments[i];
        for (size_t k = 0; k < segment->node_count; k++) {
            const trv_node *node = segment->nodes[k];
            for (size_t use = 0; use < node->dependency_count; use++) {
                count_crossing(target, partition, segment, node->inputs[use], has_crossed);
            }
        }
    }
    return TRV_OK;
}

static bool has_input(const trv_partition *partition, size_t index) {
    const trv_segment *segment = &partition->segments[index];
    for (size_t i = 0; i < segment->node_count; i++) {
        for (size_t k = 0; k < segment->nodes[i]->dependency_count; k++) {
            const trv_node *maker = segment->nodes[i]->inputs[k]->node;
            if (!maker || partition->segment_of[maker->index] < index) {
                return true;
            }
        }
    }
    return false;
}

// A graph that the device takes whole runs there, as it was asked to, however small it is.
static const char *find_objection(const trv_split_target *target, const trv_partition *partition,
                                  size_t index) {
    if (target->capabilities->needs_input && !has_input(partition, index)) {
        return "its segment would have no input";
    }

    bool is_judged = !target->rules.always && partition->segment_count > 1;
    return is_judged && !trv_repays_transfers(&partition->segments[index])
               ? "its segment is too small to repay the transfers"
               : NULL;
}

// A segment that goes to the host merges with its neighbours. Those that stay do not change.
static void withdraw_segments(const trv_split_target *target, trv_partition *partition) {
    for (size_t i = 0; i < partition->segment_count; i++) {
        trv_segment *segment = &partition->segments[i];
        const char *objection = segment->is_device ? find_objection(target, partition, i) : NULL;
        for (size_t k = 0; objection && k < segment->node_count; k++) {
            partition->reasons[segment->nodes[k]->index] = objection;
        }
        segment->is_device &= !objection;
    }

    size_t count = 0;
    for (size_t i = 0; i < partition->segment_count; i++) {
        const trv_segment *segment = &partition->segments[i];
        count += i == 0 || segment->is_device != segment[-1].is_device;
        for (size_t k = 0; k < segment->node_count; k++) {
            partition->segment_of[segment->nodes[k]->index] = count - 1;
        }
    }
    partition->segment_count = count;
}

trv_status trv_group_nodes(const trv_split_target *target, trv_arena *arena, trv_arena *scratch,
                           trv_partition *partition) {
    // A side that no node can start on has an empty segment more than the other, and so loses.
    size_t from_host = number_segments(partition, false);
    partition->segment_count = number_segments(partition, true);
    if (from_host < partition->segment_count) {
        partition->segment_count = number_segments(partition, false);
    }

    TRV_TRY(form_segments(target, scratch, scratch, partition));
    withdraw_segments(target, partition);
    return form_segments(target, arena, scratch, partition);
}
