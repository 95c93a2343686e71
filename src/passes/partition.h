// Splitting a function between the host and a device.
//
//     function --expand, narrow, the device's rewrites--> graph --place, cut--> segments
//
// The segments run in order, and their sides alternate. Each is a closed function that computes
// something, uses all of its inputs, and has no input or constant among its outputs. Constants, and
// cheap views of them, are repeated in each segment that uses them, and share their tensors.
#ifndef TRV_PASSES_PARTITION_H
#define TRV_PASSES_PARTITION_H

#include <trivet/session.h>

#include "passes/cutter.h"

// What the user has asked for. Zeroed, it is the default.
typedef struct trv_split_rules {
    bool is_host_op[TRV_OP_COUNT];
    bool always; // No segment is too small for the device.
} trv_split_rules;

// Fails for a name that is no op's.
TRV_MUST_USE trv_status trv_split_rules_parse(const trv_compile_options *options,
                                              trv_split_rules *out_rules);

bool trv_split_rules_name_ops(const trv_split_rules *rules);

// Whether a value of this type can move between the host and a device.
static inline bool trv_type_can_cross(const trv_type *type) {
    return type->storage == TRV_DENSE && trv_dtype_is(type->dtype, TRV_KIND_PLAIN);
}

// Whether the device takes every node and port of a function, which may have symbols. It may
// take a check of indices, and then drops it in its own passes.
bool trv_device_takes_all(const trv_capabilities *capabilities, const trv_function *function);

typedef struct trv_split_target {
    const trv_capabilities *capabilities;
    trv_split_rules rules;
    const trv_evaluator *evaluator; // Folds the constants that rewriting leaves. May be NULL.
} trv_split_target;

typedef struct trv_segment {
    bool is_device;

    // A port is named as the graph's port that has its value, and otherwise "v" and the value's id.
    trv_function *function;

    // The graph's value at each port. Where its dtype is one of the device's `inner_dtypes`, the
    // port has another that holds the same numbers, i32 or f32: whoever runs the segments converts.
    const trv_value **inputs;
    const trv_value **outputs;

    // The graph's nodes, without the repeated ones.
    const trv_node **nodes;
    size_t node_count;

    // What a device segment takes from the host or the graph's inputs, and gives to the host.
    size_t bytes_in;
    size_t bytes_out;
} trv_segment;

typedef struct trv_partition {
    // The function after its rewrites, with the same ports. Each of its outputs is one of its
    // inputs, a constant, or an output of one segment.
    trv_function *graph;

    trv_segment *segments;
    size_t segment_count;

    // By the index of the graph's nodes: the segment or TRV_REPEATED, and why a node is on the host
    // or NULL.
    size_t *segment_of;
    const char **reasons;
} trv_partition;

// Takes time linear in the size of the function. All that it makes lasts until the arena is
// cleared. A function with symbols is refused with the name of a node that has one: specialize it
// first.
TRV_MUST_USE trv_status trv_partition_function(const trv_function *function,
                                               const trv_split_target *target, trv_arena *arena,
                                               trv_partition *out_partition);

#endif
