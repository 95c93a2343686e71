// How a family of kernels is found for a tier.
//
// A file in templates/ is compiled once for each tier, by a file that includes the tier's vector
// header before it. The template defines a const table named TRV_TIER(NAME), as in NAME_avx2.
#ifndef TRV_KERNELS_TIER_H
#define TRV_KERNELS_TIER_H

#include "base/cpu.h"

// The tiers that this architecture's build has.
#if defined(__x86_64__)
#define TRV_EACH_TIER(X, name) X(name, PORTABLE, portable) X(name, AVX2, avx2)
#else
#define TRV_EACH_TIER(X, name) X(name, PORTABLE, portable)
#endif

#define TRV_TIER_DECLARATION(name, ISA, tier) extern const name name##_##tier;
#define TRV_TIER_ENTRY(name, ISA, tier) [TRV_ISA_##ISA] = &name##_##tier,

// Declares every tier's table of the type `name`, and `name##_of(isa)` to choose among them.
#define TRV_DECLARE_TIERS(name)                                                                 \
    TRV_EACH_TIER(TRV_TIER_DECLARATION, name)                                                   \
    static inline const name *name##_of(trv_isa isa) {                                          \
        static const name *const tables[TRV_ISA_COUNT] = {TRV_EACH_TIER(TRV_TIER_ENTRY, name)}; \
        return tables[isa];                                                                     \
    }

#endif
