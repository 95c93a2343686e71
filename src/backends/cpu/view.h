// Where a value's elements lie. Reshaping, broadcasting, transposing, slicing and reversing only
// change a view; elements move when a kernel needs them in another order.
#ifndef TRV_BACKENDS_CPU_VIEW_H
#define TRV_BACKENDS_CPU_VIEW_H

#include "backends/cpu/plan.h"
#include "kernels/copy.h"

// Strides count elements, and may be 0 or negative. Quantized, packed and sparse values always have
// the strides of a dense tensor.
typedef struct trv_view {
    trv_address address; // Of the first element.
    trv_type type;
    ptrdiff_t strides[TRV_MAX_RANK];
} trv_view;

trv_view trv_view_dense(trv_address address, const trv_type *type);
bool trv_view_is_dense(const trv_view *view);

// Axis i of the result is axis order[i].
trv_view trv_view_transpose(const trv_view *view, const trv_ints *order);

// `count` elements along `axis`, from `start` on, `step` apart.
void trv_view_narrow(trv_view *view, int axis, int64_t start, int64_t count, int64_t step);

// The same elements under other dimensions. False if no strides can express that.
bool trv_view_reshape(const trv_view *view, const trv_ints *dims, trv_view *out_view);

// A copy between two views of equal dimensions, with every two axes merged that can be.
typedef struct trv_walk {
    trv_copy_kernel *kernel;
    size_t element_size;
    size_t count;
    int rank; // At least 2. The last axis has a stride of 1 in the destination.
    size_t dims[TRV_MAX_RANK + 1];
    ptrdiff_t to_strides[TRV_MAX_RANK + 1];
    ptrdiff_t from_strides[TRV_MAX_RANK + 1];
} trv_walk;

trv_walk trv_walk_between(trv_isa isa, const trv_view *to, const trv_view *from);

// The walk from a view to a dense copy of it.
trv_walk trv_walk_of(trv_isa isa, const trv_view *from);

// Copies `count` elements in row-major order, from number `start` on. `to` and `from` point to the
// views' first elements.
void trv_walk_copy(const trv_walk *walk, void *to, const void *from, size_t start, size_t count);

// The same for a walk made by trv_walk_of, with element `start` going to `tile` itself.
void trv_walk_load(const trv_walk *walk, void *tile, const void *from, size_t start, size_t count);

// Gives those elements where they lie if they have no gaps, and otherwise loads them into `tile`.
const void *trv_walk_read(const trv_walk *walk, void *tile, const void *from, size_t start,
                          size_t count);

#endif
