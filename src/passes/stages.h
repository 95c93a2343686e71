// Cutting a function where its shapes depend on data, so that planning can resume there.
//
//     | nodes | pause | nodes | pause | pause | ... | nodes, which give all the outputs |
//
// A pause is a node that no plan can hold: a dimension taken from data, a loop whose values change
// their shapes, or a branch that the data picks among shapes. The runtime performs it. Each run of
// other nodes is a function whose shapes all follow from those of its inputs: a dimension from data
// reaches it in the type of an empty tensor, so it is planned and cached as any function is.
#ifndef TRV_PASSES_STAGES_H
#define TRV_PASSES_STAGES_H

#include "passes/cutter.h"

// Either a pause or a cut.
typedef struct trv_stage {
    const trv_node *pause;
    trv_cut cut;
} trv_stage;

typedef TRV_ARRAY(trv_stage) trv_stage_list;

// Gives no stages for a function without a pause. They last until the arena is cleared, and refer
// to the function.
TRV_MUST_USE trv_status trv_find_stages(const trv_function *function, trv_arena *arena,
                                        trv_stage_list *out_stages);

#endif
