// Writes a program, and adds the steps that run it.
//
// Each call adds instructions and gives the number of the value made. f16 and bf16 are widened to
// f32 for an op and narrowed after it, so a fused block rounds wherever its nodes would.
#ifndef TRV_BACKENDS_CPU_ASSEMBLER_H
#define TRV_BACKENDS_CPU_ASSEMBLER_H

#include "backends/cpu/program.h"

typedef struct trv_assembler {
    trv_planner *planner;
    trv_isa isa;
    size_t element_count;
    size_t columns;
    TRV_ARRAY(trv_instruction) instructions;
    bool failed; // Memory ran out. Finishing reports it.
} trv_assembler;

// For `element_count` elements in rows of `columns`, which is 1 if nothing is reduced.
trv_assembler trv_assembler_start(trv_planner *planner, size_t element_count, size_t columns);

// The view has every element, or one for each row.
uint16_t trv_assemble_load(trv_assembler *assembler, const trv_view *view);

// True of the elementwise ops, and of the activations that have a vector kernel.
bool trv_has_map_kernel(trv_op op);

// `op` has a map kernel, and its operands have `dtype` but for select's first.
uint16_t trv_assemble_map(trv_assembler *assembler, trv_op op, trv_dtype dtype,
                          trv_dtype result_dtype, const uint16_t *operands);
uint16_t trv_assemble_convert(trv_assembler *assembler, uint16_t operand, trv_dtype from,
                              trv_dtype to);

// Rows longer than TRV_LONG_ROW can be reduced only as the last thing that a program does.
uint16_t trv_assemble_reduce(trv_assembler *assembler, trv_op combiner, trv_dtype dtype,
                             uint16_t operand);
uint16_t trv_assemble_repeat(trv_assembler *assembler, uint16_t operand);

// Both end the assembler's life: one gives an epilogue, and the other adds steps. The value made
// last is the result, and goes to `result`.
TRV_MUST_USE trv_status trv_assembler_finish(trv_assembler *assembler, trv_address result,
                                             const trv_program **out_program);
TRV_MUST_USE trv_status trv_assembler_add_steps(trv_assembler *assembler, const char *name,
                                                trv_address result, trv_dtype dtype);

#endif
