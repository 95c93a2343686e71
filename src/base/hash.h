// Hashes for tables, cache keys and checksums. They do not resist an attacker.
#ifndef TRV_BASE_HASH_H
#define TRV_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

// To hash several parts, give each the result of the one before as its seed.
uint64_t trv_hash(uint64_t seed, const void *data, size_t size);

// Scrambles an integer, one to one: the finalizer of SplitMix64.
static inline uint64_t trv_hash_integer(uint64_t value) {
    value = (value ^ value >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    value = (value ^ value >> 27) * UINT64_C(0x94D049BB133111EB);
    return value ^ value >> 31;
}

#endif
