#include "backends/cpu/assembler.h"

#include "backends/cpu/chains.h"
#include "base/arithmetic.h"

enum {
    TILE_ELEMENTS = 1024,
    SHORT_PROGRAM = 20,    // Instructions.
    PIECE_ELEMENTS = 4096, // A long row is reduced in pieces of this size, and then their results.
    SMALLEST_TASK = 8192,  // In elements.
    LARGEST_TASK = 131072,
    TASKS_WANTED = 32,
    UNCACHED_BYTES = 32 << 20, // A result of this size will have left the cache before it is read.
};

trv_assembler trv_assembler_start(trv_planner *planner, size_t element_count, size_t columns) {
    return (trv_assembler){planner, trv_planner_runtime(planner)->isa, element_count, columns};
}

static uint16_t add(trv_assembler *assembler, trv_instruction instruction) {
    const trv_allocator *allocator = &trv_planner_runtime(assembler->planner)->allocator;
    assembler->failed |= TRV_ARRAY_PUSH(allocator, &assembler->instructions, instruction) != TRV_OK;
    return assembler->failed ? 0 : (uint16_t)(assembler->instructions.count - 1);
}

static trv_instruction instruction_at(const trv_assembler *assembler, uint16_t value) {
    return assembler->failed ? (trv_instruction){.dtype = TRV_U8}
                             : assembler->instructions.items[value];
}

uint16_t trv_assemble_load(trv_assembler *assembler, const trv_view *view) {
    trv_walk walk = trv_walk_of(assembler->isa, view);
    bool is_one_element = walk.rank == 2 && walk.from_strides[0] == 0 && walk.from_strides[1] == 0;

    const trv_allocator *arena = &trv_planner_arena(assembler->planner)->allocator;
    const trv_walk *kept = trv_allocate_copy(arena, &walk, 1, sizeof walk);
    assembler->failed |= !kept;
    return add(assembler,
               (trv_instruction){is_one_element ? TRV_INSTRUCTION_SPLAT : TRV_INSTRUCTION_LOAD,
                                 view->type.dtype, walk.count < assembler->element_count,
                                 .source = view->address, .walk = kept});
}

static uint16_t add_map(trv_assembler *assembler, trv_op op, trv_map_kernel *kernel,
                        trv_dtype dtype, const uint16_t *operands) {
    trv_instruction map = {TRV_INSTRUCTION_MAP,
                           dtype,
                           instruction_at(assembler, operands[0]).is_per_row,
                           (uint16_t)trv_ops[op].most_inputs,
                           .op = op,
                           .map = kernel};
    memcpy(map.operands, operands, map.operand_count * sizeof *operands);
    return add(assembler, map);
}

uint16_t trv_assemble_convert(trv_assembler *assembler, uint16_t operand, trv_dtype from,
                              trv_dtype to) {
    return add_map(assembler, TRV_OP_CONVERT, trv_find_convert_kernel(assembler->isa, from, to), to,
                   &operand);
}

static uint16_t convert_if_needed(trv_assembler *assembler, uint16_t operand, trv_dtype from,
                                  trv_dtype to) {
    return from == to ? operand : trv_assemble_convert(assembler, operand, from, to);
}

// TRV_ACTIVATION_COUNT for an op that is none.
static trv_activation activation_of(trv_op op) {
    switch (op) {
    case TRV_OP_SILU:
        return TRV_ACTIVATION_SILU;
    case TRV_OP_GELU:
        return TRV_ACTIVATION_GELU;
    case TRV_OP_GELU_TANH:
        return TRV_ACTIVATION_GELU_TANH;
    default:
        return TRV_ACTIVATION_COUNT;
    }
}

bool trv_has_map_kernel(trv_op op) {
    return trv_op_is_elementwise(op) || activation_of(op) != TRV_ACTIVATION_COUNT;
}

static trv_map_kernel *find_kernel(trv_isa isa, trv_op op, trv_dtype dtype) {
    return trv_op_is_elementwise(op) ? trv_find_map_kernel(isa, (trv_elementwise)op, dtype)
                                     : trv_find_activation_kernel(isa, activation_of(op));
}

uint16_t trv_assemble_map(trv_assembler *assembler, trv_op op, trv_dtype dtype,
                          trv_dtype result_dtype, const uint16_t *operands) {
    trv_dtype wide = op == TRV_OP_SELECT ? dtype : trv_dtype_computed(dtype);
    trv_dtype wide_result = result_dtype == dtype ? wide : result_dtype;
    size_t count = trv_ops[op].most_inputs;

    uint16_t widened[3] = {0};
    for (size_t i = 0; i < count; i++) {
        widened[i] = convert_if_needed(assembler, operands[i], dtype, wide);
    }
    uint16_t result =
        add_map(assembler, op, find_kernel(assembler->isa, op, wide), wide_result, widened);
    return convert_if_needed(assembler, result, wide_result, result_dtype);
}

uint16_t trv_assemble_reduce(trv_assembler *assembler, trv_op combiner, trv_dtype dtype,
                             uint16_t operand) {
    trv_dtype wide = trv_dtype_computed(dtype);
    uint16_t widened = convert_if_needed(assembler, operand, dtype, wide);
    trv_reduce_kernel *kernel =
        trv_find_reduce_kernel(assembler->isa, (trv_elementwise)combiner, wide);
    uint16_t result =
        add(assembler,
            (trv_instruction){TRV_INSTRUCTION_REDUCE, wide, true, 1, {widened}, .reduce = kernel});

    // The pieces of a long row stay wide until they are merged.
    return assembler->columns > TRV_LONG_ROW ? result
                                             : convert_if_needed(assembler, result, wide, dtype);
}

uint16_t trv_assemble_repeat(trv_assembler *assembler, uint16_t operand) {
    trv_dtype dtype = instruction_at(assembler, operand).dtype;
    trv_copy_kernel *kernel = trv_find_copy_kernel(assembler->isa, trv_dtype_size(dtype));
    return add(
        assembler,
        (trv_instruction){TRV_INSTRUCTION_REPEAT, dtype, false, 1, {operand}, .repeat = kernel});
}

// Gives each value the lowest slot that is free, and gives the number of slots. A splat's slot is
// filled before the first instruction, so it is one that nothing else has had.
static size_t assign_slots(trv_instruction *instructions, size_t count, size_t slot_size) {
    size_t last_use[TRV_PROGRAM_INSTRUCTIONS] = {0};
    for (size_t i = 0; i < count; i++) {
        for (size_t k = 0; k < instructions[i].operand_count; k++) {
            last_use[instructions[i].operands[k]] = i;
        }
    }

    size_t busy_until[TRV_PROGRAM_INSTRUCTIONS];
    size_t slot_count = 0;
    for (size_t i = 0; i < count; i++) {
        bool is_splat = instructions[i].kind == TRV_INSTRUCTION_SPLAT;
        size_t slot = is_splat ? slot_count : 0;
        while (slot < slot_count && busy_until[slot] >= i) {
            slot++;
        }

        slot_count = TRV_MAX(slot_count, slot + 1);
        busy_until[slot] = is_splat ? count : last_use[i];
        instructions[i].slot = slot * slot_size;
    }
    return slot_count;
}

static size_t tile_of(const trv_assembler *assembler) {
    if (assembler->columns > TRV_LONG_ROW) {
        return PIECE_ELEMENTS;
    }

    // A short program has few slots, so L1 has room for a larger tile.
    size_t elements =
        assembler->instructions.count <= SHORT_PROGRAM ? 2 * TILE_ELEMENTS : TILE_ELEMENTS;
    size_t rows = TRV_MAX(elements / assembler->columns, 1);
    return TRV_MIN(rows * assembler->columns, assembler->element_count);
}

static trv_status keep_program(trv_assembler *assembler, trv_address result, bool is_epilogue,
                               const trv_program **out_program) {
    TRV_TRY(TRV_ALLOCATED(!assembler->failed));
    trv_instruction *instructions = assembler->instructions.items;
    size_t count = assembler->instructions.count;
    trv_program program = {NULL, count, assembler->columns, tile_of(assembler), .result = result};
    program.store =
        trv_find_copy_kernel(assembler->isa, trv_dtype_size(instructions[count - 1].dtype));

    program.chains = trv_chain_kernels_of(assembler->isa);

    const trv_allocator *arena = &trv_planner_arena(assembler->planner)->allocator;
    TRV_TRY(trv_join_chains(instructions, count, program.columns, arena));
    program.is_one_chain = trv_is_one_chain(instructions, count);
    if (!is_epilogue && trv_dtype_bytes(instructions[count - 1].dtype, assembler->element_count) >=
                            UNCACHED_BYTES) {
        trv_plan_traffic(&program, instructions);
    }

    // The extra line keeps slots from falling on the same sets of the cache.
    size_t widest = 0;
    for (size_t i = 0; i < count; i++) {
        widest = TRV_MAX(widest, trv_dtype_size(instructions[i].dtype));
    }
    size_t slot_size = trv_round_up(program.tile * widest, TRV_ALIGNMENT) + TRV_ALIGNMENT;
    program.scratch_size = assign_slots(instructions, count, slot_size) * slot_size;

    TRV_TRY(TRV_NEW_COPY(arena, program.instructions, instructions, count));
    return TRV_NEW_COPY(arena, *out_program, &program, 1);
}

static trv_status finish(trv_assembler *assembler, trv_address result, bool is_epilogue,
                         const trv_program **out_program) {
    trv_status status = keep_program(assembler, result, is_epilogue, out_program);
    trv_free(&trv_planner_runtime(assembler->planner)->allocator, assembler->instructions.items);
    return status;
}

trv_status trv_assembler_finish(trv_assembler *assembler, trv_address result,
                                const trv_program **out_program) {
    return finish(assembler, result, true, out_program);
}

typedef struct program_step {
    const trv_program *program;
    size_t element_count;
    size_t task_size; // In elements or, for long rows, in pieces.

    // For long rows alone.
    size_t pieces_per_row;
    trv_address pieces;
    trv_map_kernel *narrow;
} program_step;

static void run_elements(const void *arguments, const trv_frame *frame, size_t task,
                         void *scratch) {
    const program_step *self = arguments;
    size_t start = task * self->task_size;
    trv_program_run(self->program, frame, start,
                    TRV_MIN(self->task_size, self->element_count - start), scratch);
}

static const trv_instruction *reduction_of(const trv_program *program) {
    return &program->instructions[program->instruction_count - 1];
}

static void reduce_pieces(const void *arguments, const trv_frame *frame, size_t task,
                          void *scratch) {
    const program_step *self = arguments;
    size_t columns = self->program->columns;
    size_t piece_count = self->element_count / columns * self->pieces_per_row;
    size_t size = trv_dtype_size(reduction_of(self->program)->dtype);
    char *pieces = trv_frame_at(frame, self->pieces);

    size_t end = TRV_MIN((task + 1) * self->task_size, piece_count);
    for (size_t piece = task * self->task_size; piece < end; piece++) {
        size_t column = piece % self->pieces_per_row * PIECE_ELEMENTS;
        trv_program_reduce_piece(
            self->program, frame, piece / self->pieces_per_row * columns + column,
            TRV_MIN(PIECE_ELEMENTS, columns - column), pieces + piece * size, scratch);
    }
}

static void merge_pieces(const void *arguments, const trv_frame *frame, size_t task,
                         void *scratch) {
    (void)task;
    const program_step *self = arguments;
    const trv_instruction *reduction = reduction_of(self->program);
    size_t rows = self->element_count / self->program->columns;

    void *result = trv_frame_at(frame, self->program->result);
    reduction->reduce(self->narrow ? scratch : result, trv_frame_at(frame, self->pieces), rows,
                      self->pieces_per_row);
    if (self->narrow) {
        self->narrow(result, scratch, NULL, NULL, rows);
    }
}

static trv_status add_long_row_steps(trv_planner *planner, trv_step step, program_step self,
                                     trv_dtype dtype) {
    trv_dtype wide = reduction_of(self.program)->dtype;
    size_t rows = self.element_count / self.program->columns;
    self.pieces_per_row = trv_divide_up(self.program->columns, PIECE_ELEMENTS);
    self.task_size /= PIECE_ELEMENTS;
    self.narrow = wide == dtype
                      ? NULL
                      : trv_find_convert_kernel(trv_planner_runtime(planner)->isa, wide, dtype);
    TRV_TRY(trv_plan_temporary(planner, trv_dtype_bytes(wide, rows * self.pieces_per_row),
                               &self.pieces));

    step.run_task = reduce_pieces;
    step.task_count = trv_divide_up(rows * self.pieces_per_row, self.task_size);
    TRV_TRY(trv_plan_step(planner, step, &self, sizeof self));

    trv_step merge = {"merge_pieces", merge_pieces, 1, .scratch_size = trv_dtype_bytes(wide, rows)};
    return trv_plan_step(planner, merge, &self, sizeof self);
}

static void estimate_cost(const trv_program *program, size_t element_count, trv_step *step) {
    for (size_t i = 0; i < program->instruction_count; i++) {
        const trv_instruction *instruction = &program->instructions[i];
        size_t count = element_count / (instruction->is_per_row ? program->columns : 1);
        bool meets_memory =
            instruction->kind == TRV_INSTRUCTION_LOAD || i + 1 == program->instruction_count;
        step->bytes += meets_memory ? trv_dtype_bytes(instruction->dtype, count) : 0;
        step->operations += instruction->kind == TRV_INSTRUCTION_MAP ? count : 0;
        step->operations += instruction->kind == TRV_INSTRUCTION_CHAIN
                                ? count * (instruction->operand_count - 1)
                                : 0;
        step->operations += instruction->kind == TRV_INSTRUCTION_REDUCE ? element_count : 0;
    }
}

trv_status trv_assembler_add_steps(trv_assembler *assembler, const char *name, trv_address result,
                                   trv_dtype dtype) {
    program_step self = {.element_count = assembler->element_count};
    TRV_TRY(finish(assembler, result, false, &self.program));

    size_t wanted =
        TRV_MIN(TRV_MAX(self.element_count / TASKS_WANTED, SMALLEST_TASK), LARGEST_TASK);
    self.task_size = trv_round_up(wanted, self.program->tile);
    trv_step step = {name, run_elements, trv_divide_up(self.element_count, self.task_size),
                     .scratch_size = self.program->scratch_size};
    estimate_cost(self.program, self.element_count, &step);

    return assembler->columns > TRV_LONG_ROW
               ? add_long_row_steps(assembler->planner, step, self, dtype)
               : trv_plan_step(assembler->planner, step, &self, sizeof self);
}

trv_status trv_plan_convert(trv_planner *planner, trv_address to, trv_dtype to_dtype,
                            trv_address from, trv_dtype from_dtype, size_t count) {
    if (count == 0) {
        return TRV_OK;
    }

    trv_view source = trv_view_dense(from, &TRV_TYPE(from_dtype, (int64_t)count));
    trv_assembler assembler = trv_assembler_start(planner, count, 1);
    trv_assemble_convert(&assembler, trv_assemble_load(&assembler, &source), from_dtype, to_dtype);
    return trv_assembler_add_steps(&assembler, "convert", to, to_dtype);
}
