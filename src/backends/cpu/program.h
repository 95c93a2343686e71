// A program: a short list of calls to vector kernels, run over one tile of elements after another.
//
// A tile is small enough that every value in between stays in L1, so a fused block reads its inputs
// and writes its result once, with no compiler and no executable memory. Instruction i makes value
// i. The last one makes the result.
#ifndef TRV_BACKENDS_CPU_PROGRAM_H
#define TRV_BACKENDS_CPU_PROGRAM_H

#include "backends/cpu/planner.h"
#include "kernels/chain.h"
#include "kernels/vector.h"
#include "passes/fusion.h"

// For each node: three loads, three widenings, the op and a narrowing.
#define TRV_PROGRAM_INSTRUCTIONS (8 * TRV_BLOCK_NODES)

#define TRV_INSTRUCTION_OPERANDS (TRV_CHAIN_LINKS + 1)

typedef enum trv_instruction_kind {
    TRV_INSTRUCTION_NOTHING, // A chain has taken over its work.
    TRV_INSTRUCTION_LOAD,
    TRV_INSTRUCTION_SPLAT, // A load of one element, repeated. It fills its slot once for all tiles.
    TRV_INSTRUCTION_SCALAR, // The same, for chains alone, which read it where it lies.
    TRV_INSTRUCTION_MAP,
    TRV_INSTRUCTION_CHAIN, // Its first operand, and then one for each link.
    TRV_INSTRUCTION_REDUCE,
    TRV_INSTRUCTION_REPEAT,
} trv_instruction_kind;

typedef struct trv_link_form {
    trv_link_op op;
    bool is_scalar;
    bool is_per_row;
} trv_link_form;

typedef struct trv_instruction {
    trv_instruction_kind kind;
    trv_dtype dtype;
    bool is_per_row; // The value has one element for each row.
    uint16_t operand_count;
    uint16_t operands[TRV_INSTRUCTION_OPERANDS];
    trv_op op;           // Of a map.
    bool goes_by_row;    // Of a chain that has a link with an element for each row.
    trv_traffic traffic; // Of a chain.
    size_t slot;         // Where in the scratch its tile goes.
    trv_address source;
    union {
        const trv_walk *walk;
        trv_map_kernel *map;
        trv_reduce_kernel *reduce;
        trv_copy_kernel *repeat;
        trv_link_form *links;
    };
} trv_instruction;

typedef struct trv_program {
    const trv_instruction *instructions;
    size_t instruction_count;
    size_t columns; // 1 if nothing is reduced.
    size_t tile;    // In elements, and a whole number of rows.
    size_t scratch_size;
    trv_address result;
    trv_copy_kernel *store;
    const trv_chain_kernels *chains;
    bool is_one_chain;   // Of operands that it can read where they lie, a row at a time.
    bool bypasses_cache; // Its last chain does.
} trv_program;

// Computes `count` elements from number `start` on. Both are whole rows.
void trv_program_run(const trv_program *program, const trv_frame *frame, size_t start, size_t count,
                     void *scratch);

// For a program that ends in the reduction of rows too long for a tile: reduces one tile's worth of
// a row, or less, to one element.
void trv_program_reduce_piece(const trv_program *program, const trv_frame *frame, size_t start,
                              size_t count, void *out_element, void *scratch);

#endif
