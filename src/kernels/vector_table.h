// The tables behind vector.h. Where a tier's table has no kernel, the one for rare cases has it.
#ifndef TRV_KERNELS_VECTOR_TABLE_H
#define TRV_KERNELS_VECTOR_TABLE_H

#include "kernels/tier.h"
#include "kernels/vector.h"

// A row for each dtype. An op that ignores the sign is listed under the unsigned type alone, and
// one that treats a bool as a byte, under u8.
typedef struct trv_vector_kernels {
    trv_map_kernel *maps[TRV_PLAIN_DTYPE_COUNT][TRV_ELEMENTWISE_COUNT];
    trv_reduce_kernel *reductions[TRV_PLAIN_DTYPE_COUNT][TRV_ELEMENTWISE_COUNT];
    trv_map_kernel *conversions[TRV_PLAIN_DTYPE_COUNT][TRV_PLAIN_DTYPE_COUNT];
    trv_map_kernel *activations[TRV_ACTIVATION_COUNT];
} trv_vector_kernels;

TRV_DECLARE_TIERS(trv_vector_kernels)

// What gains too little from wider vectors to be compiled for each tier.
extern const trv_vector_kernels trv_rare_vector_kernels;

// Every conversion, by way of a 64-bit type.
extern trv_map_kernel *const trv_general_conversions[TRV_PLAIN_DTYPE_COUNT][TRV_PLAIN_DTYPE_COUNT];

// The head of a map kernel's definition.
#define TRV_UNUSED __attribute__((unused))
#define TRV_MAP_KERNEL(name)                                                                       \
    static void name(void *out, const void *a, TRV_UNUSED const void *b, TRV_UNUSED const void *c, \
                     size_t count)

#endif
