// A chain of f32 arithmetic in which each op takes the result of the one before. That result stays
// in registers, so the chain costs one pass over memory, and gives the bits of the ops one by one.
#ifndef TRV_KERNELS_CHAIN_H
#define TRV_KERNELS_CHAIN_H

#include "kernels/tier.h"

// What the running result x becomes, with the link's operand y.
typedef enum trv_link_op {
    TRV_LINK_ADD,
    TRV_LINK_MUL,
    TRV_LINK_MAX,
    TRV_LINK_MIN,
    TRV_LINK_SUB,      // x - y
    TRV_LINK_SUB_FROM, // y - x
    TRV_LINK_DIV,      // x / y
    TRV_LINK_DIV_INTO, // y / x

    // These have no operand.
    TRV_LINK_EXP,
    TRV_LINK_TANH,
} trv_link_op;

typedef struct trv_link {
    trv_link_op op;
    bool is_scalar; // `operand` is one element for all.
    const float *operand;
    ptrdiff_t pitch; // Between the operand's rows, for a chain over a rectangle.
} trv_link;

// How to treat arrays that are too large for the cache.
typedef struct trv_traffic {
    // How many elements ahead of `first` to prefetch, or 0.
    size_t fetch_distance;

    // Writes `out` without reading it first, where the tier can. The writer must then call `fence`
    // before another thread reads it.
    bool bypasses_cache;
} trv_traffic;

// `out` may be the same array as `first` or as an operand.
typedef void trv_chain_kernel(float *out, const float *first, const trv_link *links,
                              size_t link_count, size_t count, trv_traffic traffic);

#define TRV_CHAIN_LINKS 11

// The same over `rows` rows, which may be short. Only the operand and the pitch of `first` count.
typedef void trv_rectangle_kernel(float *out, ptrdiff_t out_pitch, const trv_link *first,
                                  const trv_link *links, size_t link_count, size_t rows,
                                  size_t columns);

typedef struct trv_chain_kernels {
    trv_chain_kernel *run;
    trv_rectangle_kernel *run_rectangle;
    void (*fence)(void);
} trv_chain_kernels;

TRV_DECLARE_TIERS(trv_chain_kernels)

#endif
