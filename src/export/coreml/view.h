// A value of the graph as a MIL tensor that is yet to be transposed and repeated.
//
// Transposes and broadcasts only change a view, and elementwise ops and reductions work on the
// tensor as it lies. So a network with its features last stays in Core ML's order from one
// convolution to the next, and a bias is never tiled. MIL's inputs need an axis, so a scalar is a
// tensor of one element throughout.
#ifndef TRV_EXPORT_COREML_VIEW_H
#define TRV_EXPORT_COREML_VIEW_H

#include "export/coreml/mil.h"

typedef struct trv_mil_view {
    trv_mil_value tensor; // Has size 1 along an axis over which it is repeated.
    trv_ints axes;        // For each axis of the tensor, the value's axis that it is.
    trv_ints dims;        // The value's.
} trv_mil_view;

// A type's dimensions, or [1] for a scalar.
trv_ints trv_mil_dims(const trv_type *type);

// The items of `list` at those places.
trv_ints trv_mil_pick(const trv_ints *list, const trv_ints *places);

// One list after the other. Together they must fit.
trv_ints trv_mil_join(trv_ints first, trv_ints second);

// The view of a tensor that is all of its value, in order or with those axes.
trv_mil_view trv_mil_view_of(trv_mil_value tensor);
trv_mil_view trv_mil_view_with_axes(trv_mil_value tensor, trv_ints axes);

// The tensor with the value's axes in that order, and nothing repeated yet.
trv_mil_value trv_mil_align(trv_mil *mil, const trv_mil_view *view, trv_ints axes);

// The whole value, with its axes in that order or in their own.
trv_mil_value trv_mil_arrange(trv_mil *mil, const trv_mil_view *view, trv_ints axes);
trv_mil_value trv_mil_whole(trv_mil *mil, const trv_mil_view *view);

#endif
