#include "backends/cpu/view.h"

#include "base/arithmetic.h"

trv_view trv_view_dense(trv_address address, const trv_type *type) {
    trv_view view = {address, *type};
    size_t stride = 1;
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        view.strides[axis] = (ptrdiff_t)stride;
        stride *= (size_t)type->dims[axis];
    }
    return view;
}

bool trv_view_is_dense(const trv_view *view) {
    size_t stride = 1;
    bool matches = true;
    for (int axis = view->type.rank - 1; axis >= 0; axis--) {
        matches =
            matches && (view->type.dims[axis] == 1 || view->strides[axis] == (ptrdiff_t)stride);
        stride *= (size_t)view->type.dims[axis];
    }
    return matches || stride == 0;
}

trv_view trv_view_transpose(const trv_view *view, const trv_ints *order) {
    trv_view result = *view;
    for (int axis = 0; axis < order->count; axis++) {
        result.type.dims[axis] = view->type.dims[order->values[axis]];
        result.strides[axis] = view->strides[order->values[axis]];
    }
    return result;
}

void trv_view_narrow(trv_view *view, int axis, int64_t start, int64_t count, int64_t step) {
    const trv_dtype_traits *traits = &trv_dtypes[view->type.dtype];
    ptrdiff_t skipped = start * view->strides[axis] / traits->block_elements * traits->block_size;
    view->address.offset += (size_t)skipped;
    view->type.dims[axis] = count;
    view->strides[axis] *= count > 1 ? step : 1;
}

// Each new axis, from the last, is cut from a run of old axes that step through memory evenly.
bool trv_view_reshape(const trv_view *view, const trv_ints *dims, trv_view *out_view) {
    trv_view result = {view->address, trv_type_of(view->type.dtype, *dims)};
    if (trv_view_is_dense(view)) {
        *out_view = trv_view_dense(view->address, &result.type);
        return true;
    }

    int old_axis = view->type.rank;
    int64_t left = 1;
    ptrdiff_t stride = 0;
    for (int axis = dims->count - 1; axis >= 0; axis--) {
        while (left % dims->values[axis] != 0) {
            int64_t size = view->type.dims[--old_axis];
            if (left == 1) {
                stride = view->strides[old_axis];
            } else if (size != 1 && view->strides[old_axis] != stride * left) {
                return false;
            }
            left *= size;
        }
        result.strides[axis] = stride;
        stride *= dims->values[axis];
        left /= dims->values[axis];
    }

    *out_view = result;
    return true;
}

static void append_axis(trv_walk *walk, size_t size, ptrdiff_t to_stride, ptrdiff_t from_stride) {
    int last = walk->rank - 1;
    bool continues = last >= 0 && walk->to_strides[last] == to_stride * (ptrdiff_t)size &&
                     walk->from_strides[last] == from_stride * (ptrdiff_t)size;
    int axis = continues ? last : walk->rank++;
    walk->dims[axis] = continues ? walk->dims[last] * size : size;
    walk->to_strides[axis] = to_stride;
    walk->from_strides[axis] = from_stride;
}

trv_walk trv_walk_between(trv_isa isa, const trv_view *to, const trv_view *from) {
    trv_walk walk = {.element_size = trv_dtype_size(from->type.dtype),
                     .count = trv_type_elements(&from->type)};
    walk.kernel = trv_find_copy_kernel(isa, walk.element_size);

    for (int axis = 0; axis < from->type.rank; axis++) {
        if (from->type.dims[axis] != 1) {
            append_axis(&walk, from->type.dims[axis], to->strides[axis], from->strides[axis]);
        }
    }
    if (walk.rank == 0 || walk.to_strides[walk.rank - 1] != 1) {
        append_axis(&walk, 1, 1, 0);
    }

    if (walk.rank == 1) {
        walk.dims[1] = walk.dims[0];
        walk.to_strides[1] = 1;
        walk.from_strides[1] = walk.from_strides[0];
        walk.dims[0] = 1;
        walk.from_strides[0] = 0;
        walk.rank = 2;
    }
    return walk;
}

trv_walk trv_walk_of(trv_isa isa, const trv_view *from) {
    trv_view dense = trv_view_dense(from->address, &from->type);
    return trv_walk_between(isa, &dense, from);
}

// Where an element lies on both sides, and its index along the last two axes.
typedef struct position {
    ptrdiff_t to;
    ptrdiff_t from;
    size_t row;
    size_t column;
} position;

static position locate(const trv_walk *walk, size_t number) {
    position at = {0};
    for (int axis = walk->rank - 1; number > 0; axis--) {
        size_t outer = number < walk->dims[axis] ? 0 : number / walk->dims[axis];
        size_t index = number - outer * walk->dims[axis];
        at.to += (ptrdiff_t)index * walk->to_strides[axis];
        at.from += (ptrdiff_t)index * walk->from_strides[axis];
        at.column = axis == walk->rank - 1 ? index : at.column;
        at.row = axis == walk->rank - 2 ? index : at.row;
        number = outer;
    }
    return at;
}

// Copies as many whole rows at a time as the last two axes hold. `to` points to the destination's
// element number `to_start`.
static void copy_range(const trv_walk *walk, char *to, size_t to_start, const char *from,
                       size_t start, size_t count) {
    int last = walk->rank - 1;
    ptrdiff_t size = (ptrdiff_t)walk->element_size;

    for (size_t end = start + count; start < end;) {
        position at = locate(walk, start);
        size_t columns = TRV_MIN(walk->dims[last] - at.column, end - start);
        size_t rows = 1;
        if (columns == walk->dims[last] && end - start > columns) {
            rows = TRV_MIN(walk->dims[last - 1] - at.row, (end - start) / columns);
        }

        walk->kernel(to + (at.to - (ptrdiff_t)to_start) * size, walk->to_strides[last - 1],
                     from + at.from * size, walk->from_strides[last - 1], walk->from_strides[last],
                     rows, columns);
        start += rows * columns;
    }
}

void trv_walk_copy(const trv_walk *walk, void *to, const void *from, size_t start, size_t count) {
    copy_range(walk, to, 0, from, start, count);
}

void trv_walk_load(const trv_walk *walk, void *tile, const void *from, size_t start, size_t count) {
    copy_range(walk, tile, start, from, start, count);
}

const void *trv_walk_read(const trv_walk *walk, void *tile, const void *from, size_t start,
                          size_t count) {
    int last = walk->rank - 1;
    if (walk->from_strides[last] == 1) {
        position at = locate(walk, start);
        if (at.column + count <= walk->dims[last]) {
            return (const char *)from + at.from * (ptrdiff_t)walk->element_size;
        }
    }

    trv_walk_load(walk, tile, from, start, count);
    return tile;
}
