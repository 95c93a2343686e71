// Finds the chains of kernels/chain.h in a program.
#ifndef TRV_BACKENDS_CPU_CHAINS_H
#define TRV_BACKENDS_CPU_CHAINS_H

#include "backends/cpu/program.h"

// Each run of f32 arithmetic becomes one instruction, at the place of its last op. The splats and
// repeats that only chains read are not spread over a tile.
TRV_MUST_USE trv_status trv_join_chains(trv_instruction *instructions, size_t count, size_t columns,
                                        const trv_allocator *arena);

// For a program whose data is too large for the cache: says how its chains meet memory.
void trv_plan_traffic(trv_program *program, trv_instruction *instructions);

// Whether the program is a chain that reads scalars, and arrays with no gaps in their rows.
bool trv_is_one_chain(const trv_instruction *instructions, size_t count);

#endif
