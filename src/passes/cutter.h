// Making closed functions of parts of a graph. One rewriter serves them all, with a new builder for
// each, so that the time for a part does not depend on the size of the graph.
//
//     trv_cutter_begin, then any of trv_cutter_copy, _export and _output, then trv_cutter_end
//
// What a part needs from elsewhere becomes an input, unless its node is repeated in every part.
#ifndef TRV_PASSES_CUTTER_H
#define TRV_PASSES_CUTTER_H

#include "ir/rewriter.h"
#include "passes/passes.h"

#define TRV_REPEATED SIZE_MAX

// A port is named as the graph's port that has its value, and otherwise "v" and the value's id.
typedef struct trv_cut {
    trv_function *function;
    const trv_value **inputs; // The graph's value at each port.
    const trv_value **outputs;
} trv_cut;

typedef TRV_ARRAY(const trv_value *) trv_port_values;

typedef struct trv_cutter {
    const size_t *part_of;
    const trv_allocator *scratch;
    struct trv_value_facts *facts; // By value id.
    trv_rewriter rewriter;

    size_t part_count; // Begun so far.
    const trv_capabilities *device;
    trv_port_values inputs;
    trv_port_values outputs;
} trv_cutter;

// `part_of` has a number for each node's part, or TRV_REPEATED. Chains of repeated nodes are short.
TRV_MUST_USE trv_status trv_cutter_init(trv_cutter *cutter, const trv_function *graph,
                                        const size_t *part_of, trv_arena *scratch);

// With a `device`, ports have the dtypes that trv_port_dtype gives.
TRV_MUST_USE trv_status trv_cutter_begin(trv_cutter *cutter, const trv_capabilities *device);

void trv_cutter_copy(trv_cutter *cutter, const trv_node *node);

// Makes outputs of those results of the node that another part or the graph's caller needs.
void trv_cutter_export(trv_cutter *cutter, const trv_node *node);

void trv_cutter_output(trv_cutter *cutter, const trv_value *value);

// What it gives lasts until the arena is cleared.
TRV_MUST_USE trv_status trv_cutter_end(trv_cutter *cutter, trv_arena *arena, trv_cut *out_cut);

#endif
