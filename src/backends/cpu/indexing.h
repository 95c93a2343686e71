// What gather and scatter share: a window of the operand for each index vector.
//
// Both work on a block of positions at a time, whose windows' offsets they find first. A window
// with long rows is then moved row by row. For others, the loop over the block is the inner one.
#ifndef TRV_BACKENDS_CPU_INDEXING_H
#define TRV_BACKENDS_CPU_INDEXING_H

#include "backends/cpu/planner.h"

enum {
    TRV_INDEXING_BLOCK = 256,
    TRV_INDEXING_LONG_ROW = 8,
    TRV_INDEXING_TASK = 1 << 14, // Elements.
};

// The axes of a gather or a scatter, by their parts. The "other" side is the result or the updates.
typedef struct trv_indexing_roles {
    const trv_ints *other_window;
    const trv_ints *dropped;
    const trv_ints *operand_batch;
    const trv_ints *indices_batch;
    const trv_ints *indexed;
    int64_t vector_axis;
} trv_indexing_roles;

// What one number of an index vector moves.
typedef struct trv_indexed_axis {
    int64_t highest; // The last start at which the window fits.
    ptrdiff_t stride;
    int window_axis; // -1 if the window has no extent there.
} trv_indexed_axis;

typedef struct trv_indexing {
    trv_address indices; // Dense, as [positions, axis_count].
    trv_dtype index_dtype;
    int axis_count;
    trv_indexed_axis axes[TRV_MAX_RANK];

    // From the operand, where only batching axes move, to the other side.
    trv_walk positions;
    trv_view operand_window;
    trv_view other_window;
} trv_indexing;

TRV_MUST_USE trv_status trv_plan_indexing(trv_planner *planner, const trv_indexing_roles *role,
                                          const trv_view *operand, const trv_value *indices,
                                          const trv_view *other, trv_indexing *out);

static inline int64_t trv_read_index(trv_dtype dtype, const void *indices, size_t place) {
    if (dtype == TRV_I32) {
        return ((const int32_t *)indices)[place];
    }
    int64_t index = dtype == TRV_I64 ? ((const int64_t *)indices)[place]
                                     : trv_element_get_i64(dtype, indices, place);
    return dtype == TRV_U64 && index < 0 ? INT64_MAX : index;
}

// Where the windows of some positions start, in elements.
typedef struct trv_window_starts {
    size_t count;
    ptrdiff_t operand[TRV_INDEXING_BLOCK];
    ptrdiff_t other[TRV_INDEXING_BLOCK];
} trv_window_starts;

// Fills in what does not depend on the indices.
void trv_start_block(const trv_walk *walk, size_t first, size_t count, trv_window_starts *out);

void trv_move_elements(void *to, const ptrdiff_t *to_offsets, const void *from,
                       const ptrdiff_t *from_offsets, size_t count, size_t size);

#endif
