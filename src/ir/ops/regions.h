// The ops that combine or compare scalars: scatter, reductions over windows, and sorts.
//
// Each has a form with a region, whose name ends in `with`, and one that names a single op or an
// order. Their operands come in this order:
//
//     scatter          inputs..., indices, updates...
//     reduce, window   inputs..., initial values...
#ifndef TRV_IR_OPS_REGIONS_H
#define TRV_IR_OPS_REGIONS_H

#include <trivet/reduction.h>

#include "ir/builder.h"
#include "ir/ops/attributes.h"
#include "ir/ops/combiners.h"

typedef struct trv_scatter_attributes {
    trv_op combiner; // Unused with a region.
    trv_scatter_axes axes;
} trv_scatter_attributes;

// Every list is complete.
typedef struct trv_window_attributes {
    trv_op combiner; // Unused with a region.
    trv_window window;
} trv_window_attributes;

typedef struct trv_sort_attributes {
    int64_t axis;
    int64_t key_count;
    bool descending;
} trv_sort_attributes;

typedef struct trv_argmax_attributes {
    int64_t axis;
    bool least;
    trv_dtype dtype;
} trv_argmax_attributes;

// The nodes of linear algebra take f32 and f64 alone: their op functions convert the other floats.
typedef struct trv_triangle_attributes {
    bool lower;
    bool unit_diagonal;
} trv_triangle_attributes;

// That the first `count` operands have dimensions that agree, which it merges into `out_shape`.
TRV_MUST_USE trv_status trv_expect_same_dims(trv_value *const *operands, size_t count,
                                             trv_type *out_shape);

// That the node's region maps two scalars for each of its outputs' operands to one.
TRV_MUST_USE trv_status trv_expect_combining_region(const trv_node *node);

// The first `count` values of one list and then of the other, with `middle` between them unless it
// is NULL. The result lasts as long as the builder.
trv_value **trv_join_operands(trv_builder *builder, trv_value *const *first, trv_value *middle,
                              trv_value *const *second, size_t count);

// Whether a region is made of elementwise ops on scalars, so that it can run on arrays instead.
bool trv_region_can_lift(const trv_function *region);

// Builds such a region on `inputs`, which are scalars or have equal dimensions. Gives what each of
// its values has become, by id, or NULL after an error.
trv_value **trv_region_lift(trv_builder *builder, const trv_function *region,
                            trv_value *const *inputs);

// For a float, a signed integer whose order is the float's total order. Others stay as they are.
trv_value *trv_total_order_key(trv_builder *builder, trv_value *x);

#endif
