// A tensor for each input of a loaded graph.
#ifndef TRIVET_APPS_GRAPHS_INPUTS_H
#define TRIVET_APPS_GRAPHS_INPUTS_H

#include "graphs/model.h"

// Those of the form NAME=FILE first, and then the others in the places that are left.
TRV_MUST_USE trv_status read_inputs(graph_model *graph, text_list files);

// Small numbers for f32, so that nothing is zero or overflows, and zeros for other types.
TRV_MUST_USE trv_status invent_inputs(graph_model *graph);

#endif
