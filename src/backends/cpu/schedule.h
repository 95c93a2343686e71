// The planner's record of buffers and steps, from which come the waves and the layout of memory.
// Only the planner uses it.
#ifndef TRV_BACKENDS_CPU_SCHEDULE_H
#define TRV_BACKENDS_CPU_SCHEDULE_H

#include "backends/cpu/plan.h"
#include "passes/memory.h"

typedef struct trv_buffer_state {
    trv_buffer where;
    trv_lifetime life; // In waves, once `is_used`.
    bool is_used;
    bool is_writable;    // At its last use.
    size_t ready_wave;   // The first in which its contents can be read.
    size_t pending_uses; // Of the values that lie in it, by nodes not yet lowered.
} trv_buffer_state;

typedef struct trv_touch {
    size_t buffer;
    bool writes;
} trv_touch;

typedef struct trv_schedule {
    const trv_allocator *allocator; // An arena's.
    TRV_ARRAY(trv_buffer_state) buffers;
    TRV_ARRAY(trv_step) steps;
    TRV_ARRAY(trv_touch) touches; // By the node being lowered, so far.
    size_t applied_count;         // Those of them that a step has followed.
    bool lost_touch;              // Memory ran out while one was recorded.

    size_t wave_count;
    size_t open_wave; // The first that a step may still join.
    size_t node_wave; // The first for the node's next step.
} trv_schedule;

TRV_MUST_USE trv_status trv_schedule_add_buffer(trv_schedule *schedule, trv_buffer where,
                                                size_t size, bool is_writable, size_t *out_buffer);

void trv_schedule_begin_node(trv_schedule *schedule);
void trv_schedule_touch(trv_schedule *schedule, size_t buffer, bool writes);

// From now on the buffer is only read, by this node and by any other.
void trv_schedule_seal(trv_schedule *schedule, size_t buffer);

// Puts the step in the earliest recent wave that what it touches allows.
TRV_MUST_USE trv_status trv_schedule_add_step(trv_schedule *schedule, trv_step step);

// Writes the steps, the buffers and the sizes of memory into the plan.
TRV_MUST_USE trv_status trv_schedule_finish(trv_schedule *schedule, trv_plan *plan);

#endif
