// Running a region over scalars on many elements at once.
//
// A region of elementwise ops is rebuilt on arrays of `width` lanes and planned like any function,
// so it costs a few vector kernels for each run. Any other region has one lane. A combiner is such
// a region, or a single kernel in its place.
#ifndef TRV_BACKENDS_CPU_COMBINER_H
#define TRV_BACKENDS_CPU_COMBINER_H

#include "backends/cpu/planner.h"
#include "base/limits.h"
#include "kernels/vector.h"

// Its scratch:  | pointers | a tile for each argument and result | the plan's memory |
typedef struct trv_lanes {
    const trv_plan *plan;
    size_t width;
    size_t argument_count;
    const trv_address *captures;
    size_t tile_size;
    size_t tiles_offset;
    size_t memory_offset;
    size_t scratch_size;
} trv_lanes;

// The width is `wanted`, or less.
TRV_MUST_USE trv_status trv_plan_lanes(trv_planner *planner, const trv_region_use *region,
                                       size_t wanted, trv_lanes *out_lanes);

// Readies a task's scratch. Lanes that are never set then hold zeros.
void trv_lanes_begin(const trv_lanes *lanes, const trv_frame *frame, void *scratch);

// The tile of an argument or, counting on from there, of a result.
static inline void *trv_lanes_tile(const trv_lanes *lanes, void *scratch, size_t index) {
    return (char *)scratch + lanes->tiles_offset + index * lanes->tile_size;
}

void trv_lanes_run(const trv_lanes *lanes, void *scratch);

typedef struct trv_combining {
    trv_op op; // Unused with a region.
    size_t count;
    uint8_t sizes[TRV_LIMIT_REGION_OPERANDS]; // Of each value's elements.
    size_t width;                             // The most elements for one call.
    size_t scratch_size;

    trv_map_kernel *kernel;
    trv_map_kernel *widen; // For f16 and bf16, as is `narrow`.
    trv_map_kernel *narrow;
    trv_lanes lanes;
} trv_combining;

// For the node's outputs, by its region if it has one and else by `op`.
TRV_MUST_USE trv_status trv_plan_combiner(trv_planner *planner, const trv_node *node, trv_op op,
                                          size_t wanted_width, trv_combining *out_combiner);

void trv_combining_begin(const trv_combining *combiner, const trv_frame *frame, void *scratch);

// out = combination of `first` and `second`, each a list with an array for each value. `out` may be
// one of the two.
void trv_combining_run(const trv_combining *combiner, void *scratch, char *const *out,
                       char *const *first, char *const *second, size_t count);

#endif
