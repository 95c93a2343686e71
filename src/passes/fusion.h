// Fusion: finds the blocks of nodes that can run as one pass over memory.
//
// A block holds elementwise ops, reshapes, reductions along the last axes, and broadcasts that
// spread such a reduction's result back over its rows. Seen in row-major order, each of its values
// has either `element_count` elements or one for each row of `columns`. Only its last node's result
// is used outside it, so running the whole block at that node's place is always in order.
//
// Whether nodes fit together depends on their dimensions, so this runs on a function without
// symbols. It only groups nodes, and builds no new function.
#ifndef TRV_PASSES_FUSION_H
#define TRV_PASSES_FUSION_H

#include "ir/function.h"

#define TRV_BLOCK_NODES 64

// A longer row does not stay in cache, so its reduction ends a block.
#define TRV_LONG_ROW 16384

typedef struct trv_block {
    const trv_node **nodes; // In order.
    size_t node_count;
    size_t element_count;
    size_t columns; // 1 if nothing is reduced.

    // A node with TRV_HAS_EPILOGUE whose result only this block uses, or NULL. It runs at the
    // block's place, and is not among `nodes`.
    const trv_node *anchor;
} trv_block;

typedef enum trv_block_role {
    TRV_ROLE_NONE,
    TRV_ROLE_MAP,
    TRV_ROLE_RELABEL, // The same bytes in the same order.
    TRV_ROLE_REDUCE,
    TRV_ROLE_REPEAT, // Each element, `columns` times.
} trv_block_role;

trv_block_role trv_block_role_of(const trv_node *node);

// Gives each node's block, or NULL, by the node's index. Without `fuse`, each map and each
// reduction of rows is a block of its own. Allocates from the arena.
TRV_MUST_USE trv_status trv_find_blocks(const trv_function *function, bool fuse, trv_arena *arena,
                                        trv_block ***out_block_of);

#endif
