// What shape rules and op functions share.
#ifndef TRV_IR_SHAPE_H
#define TRV_IR_SHAPE_H

#include "ir/function.h"

// The builder adds the op's name, its label and its operands' types to the message.
#define TRV_EXPECT(condition, ...) TRV_REQUIRE(condition, TRV_INVALID_ARGUMENT, __VA_ARGS__)

// False only if both are numbers, and differ.
static inline bool trv_dims_agree(int64_t a, int64_t b) {
    return a == b || trv_dim_is_symbol(a) || trv_dim_is_symbol(b);
}

// False only if both are numbers, and `a` is the greater.
static inline bool trv_dim_fits(int64_t a, int64_t b) {
    return a <= b || trv_dim_is_symbol(a) || trv_dim_is_symbol(b);
}

// Of two dimensions that agree, the one that says more.
static inline int64_t trv_dim_merge(int64_t a, int64_t b) {
    return trv_dim_is_symbol(a) && !trv_dim_is_symbol(b) ? b : a;
}

// A negative axis, counted from the end. The shape rule checks the result.
static inline int64_t trv_axis_of(int64_t axis, int rank) {
    return axis < 0 && axis >= -rank ? axis + rank : axis;
}

trv_ints trv_axes_of(trv_ints axes, int rank);

// The axes below `rank` that are in neither list, in order. `second` may be NULL.
trv_ints trv_other_axes(int rank, const trv_ints *first, const trv_ints *second);

// The order of a transpose that moves `axes`, as they are listed, behind the others.
trv_ints trv_axes_last(int rank, const trv_ints *axes);

// Element i is list[order[i]].
trv_ints trv_ints_pick(const trv_ints *list, const trv_ints *order);

// The permutation that undoes `order`.
trv_ints trv_ints_inverse(const trv_ints *order);

// The type's dimensions along its other axes.
trv_ints trv_dims_without(const trv_type *type, const trv_ints *axes);

// Whether the two have one rank and their dimensions agree. If so, merges `other` into `type`.
bool trv_type_merge_dims(trv_type *type, const trv_type *other);

// Whether `op` is elementwise, and takes operands of that dtype.
bool trv_elementwise_takes(trv_op op, trv_dtype dtype);

// The same dtype, storage and rank, and dimensions that agree.
bool trv_types_agree(const trv_type *a, const trv_type *b);

// Each names `what` in its error.
TRV_MUST_USE trv_status trv_expect_axes(const trv_ints *axes, int rank, const char *what);
TRV_MUST_USE trv_status trv_expect_count(const trv_ints *list, int count, const char *what);
TRV_MUST_USE trv_status trv_expect_kind(const trv_type *type, trv_kind kinds, const char *what);
TRV_MUST_USE trv_status trv_expect_type(const trv_type *type, const trv_type *expected,
                                        const char *what);

// That a region takes and gives so many values.
TRV_MUST_USE trv_status trv_expect_region(const trv_region_use *region, size_t argument_count,
                                          size_t output_count, const char *what);

#endif
