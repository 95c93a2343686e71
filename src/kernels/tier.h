// How a family of kernels is found for a tier.
//
// A file in templates/ is compiled once for each tier, by a file that includes the tier's vector
// header before it. The template defines a const table named TRV_TIER(NAME), as in NAME_avx2.
#ifndef TRV_KERNELS_TIER_H
#define TRV_KERNELS_TIER_H

#include "base/cpu.h"

// Calls X(name, ISA, tier) for each tier of this architecture, with the tier whose table it takes.
#if defined(__x86_64__)
#define TRV_EACH_TIER(X, name, for_avx_vnni, for_avx512, for_neon) \
    X(name, PORTABLE, portable)                                    \
    X(name, AVX2, avx2) X(name, AVX_VNNI, for_avx_vnni) X(name, AVX512, for_avx512)
#else
#define TRV_EACH_TIER(X, name, for_avx_vnni, for_avx512, for_neon) \
    X(name, PORTABLE, portable) X(name, NEON, for_neon)
#endif

#define TRV_TIER_DECLARATION(name, ISA, tier) extern const name name##_##tier;
#define TRV_TIER_ENTRY(name, ISA, tier) [TRV_ISA_##ISA] = &name##_##tier,

// Declares the tables of the type `name`, and `name##_of(isa)` to choose among them. The other
// arguments say whose table AVX-VNNI, AVX-512 and NEON take: their own, or a lower tier's.
#define TRV_DECLARE_TIERS_AS(name, ...)                        \
    TRV_EACH_TIER(TRV_TIER_DECLARATION, name, __VA_ARGS__)     \
    static inline const name *name##_of(trv_isa isa) {         \
        static const name *const tables[TRV_ISA_COUNT] = {     \
            TRV_EACH_TIER(TRV_TIER_ENTRY, name, __VA_ARGS__)}; \
        return tables[isa];                                    \
    }

// For a family that computes on floats, to which AVX-VNNI adds nothing.
#define TRV_DECLARE_TIERS(name) TRV_DECLARE_TIERS_AS(name, avx2, avx512, neon)

// For one that waits for memory, and gains nothing from the higher tiers.
#define TRV_DECLARE_LOWER_TIERS(name) TRV_DECLARE_TIERS_AS(name, avx2, avx2, portable)

#endif
