#include "backends/cpu/chains.h"

// A chain that reads a value for each row is run row by row, which shorter rows do not repay.
enum {
    SHORTEST_ROW = 64
};

// What exp or tanh costs, in additions.
enum {
    FUNCTION_COST = 16
};

static bool find_link_op(trv_op op, bool is_swapped, trv_link_op *out_op) {
    static const struct {
        trv_op op;
        trv_link_op forms[2];
    } table[] = {
        {TRV_OP_ADD, {TRV_LINK_ADD, TRV_LINK_ADD}},
        {TRV_OP_MUL, {TRV_LINK_MUL, TRV_LINK_MUL}},
        {TRV_OP_MAX, {TRV_LINK_MAX, TRV_LINK_MAX}},
        {TRV_OP_MIN, {TRV_LINK_MIN, TRV_LINK_MIN}},
        {TRV_OP_SUB, {TRV_LINK_SUB, TRV_LINK_SUB_FROM}},
        {TRV_OP_DIV, {TRV_LINK_DIV, TRV_LINK_DIV_INTO}},
        {TRV_OP_EXP, {TRV_LINK_EXP, TRV_LINK_EXP}},
        {TRV_OP_TANH, {TRV_LINK_TANH, TRV_LINK_TANH}},
    };
    for (size_t i = 0; i < sizeof table / sizeof *table; i++) {
        if (table[i].op == op) {
            *out_op = table[i].forms[is_swapped];
            return true;
        }
    }
    return false;
}

static void count_uses(const trv_instruction *instructions, size_t count, uint16_t *out_uses) {
    memset(out_uses, 0, count * sizeof *out_uses);
    for (size_t i = 0; i < count; i++) {
        for (size_t k = 0; k < instructions[i].operand_count; k++) {
            out_uses[instructions[i].operands[k]]++;
        }
    }
}

static bool can_go_on(const trv_instruction *chain, size_t use_count) {
    return chain->kind == TRV_INSTRUCTION_CHAIN && use_count == 1 &&
           chain->operand_count < TRV_INSTRUCTION_OPERANDS;
}

static bool is_spread(const trv_instruction *instruction) {
    return instruction->kind == TRV_INSTRUCTION_SPLAT ||
           instruction->kind == TRV_INSTRUCTION_REPEAT;
}

static size_t cost_of(const trv_instruction *chain) {
    size_t cost = 0;
    for (size_t k = 1; k < chain->operand_count; k++) {
        cost += chain->links[k - 1].op >= TRV_LINK_EXP ? FUNCTION_COST : 1;
    }
    return cost;
}

// Whether the op's chain runs through its second operand. Of two chains the costlier goes on, so
// that the result's stores are spread over as much work as can be.
static bool goes_through_second(const trv_instruction *instructions, const uint16_t *uses,
                                uint16_t a, uint16_t b) {
    bool second_can = can_go_on(&instructions[b], uses[b]);
    if (can_go_on(&instructions[a], uses[a])) {
        return second_can && cost_of(&instructions[b]) > cost_of(&instructions[a]);
    }
    return second_can || is_spread(&instructions[a]);
}

static void add_link(trv_instruction *chain, trv_link_op op, const trv_instruction *instructions,
                     uint16_t operand, size_t columns) {
    const trv_instruction *source = &instructions[operand];
    bool by_row = source->kind == TRV_INSTRUCTION_REPEAT && columns >= SHORTEST_ROW;
    size_t place = chain->operand_count++;

    chain->operands[place] = by_row ? source->operands[0] : operand;
    chain->links[place - 1] = (trv_link_form){op, source->kind == TRV_INSTRUCTION_SPLAT, by_row};
    chain->goes_by_row |= by_row;
}

static trv_status make_chain(trv_instruction *instructions, size_t index, const uint16_t *uses,
                             size_t columns, const trv_allocator *arena) {
    trv_instruction *self = &instructions[index];
    uint16_t a = self->operands[0];
    uint16_t b = self->operands[self->operand_count - 1];
    bool is_unary = self->operand_count == 1;
    bool is_swapped = goes_through_second(instructions, uses, a, b);
    trv_link_op op = TRV_LINK_ADD;
    if (!find_link_op(self->op, is_swapped, &op)) {
        return TRV_OK;
    }

    uint16_t first = is_swapped ? b : a;
    if (can_go_on(&instructions[first], uses[first]) &&
        instructions[first].is_per_row == self->is_per_row) {
        *self = instructions[first];
        instructions[first] = (trv_instruction){TRV_INSTRUCTION_NOTHING, TRV_F32};
    } else {
        *self = (trv_instruction){TRV_INSTRUCTION_CHAIN, TRV_F32, self->is_per_row, 1, {first}};
        TRV_TRY(TRV_NEW(arena, self->links, TRV_INSTRUCTION_OPERANDS));
    }

    // A link without an operand names the chain's first again.
    add_link(self, op, instructions, is_unary ? self->operands[0] : is_swapped ? a : b, columns);
    return TRV_OK;
}

static void drop_spreading(trv_instruction *instructions, size_t count) {
    bool needs_tile[TRV_PROGRAM_INSTRUCTIONS] = {0};
    for (size_t i = count; i-- > 0;) {
        trv_instruction *self = &instructions[i];
        if (!needs_tile[i] && self->kind == TRV_INSTRUCTION_SPLAT) {
            self->kind = TRV_INSTRUCTION_SCALAR;
        } else if (!needs_tile[i] && self->kind == TRV_INSTRUCTION_REPEAT) {
            *self = (trv_instruction){TRV_INSTRUCTION_NOTHING, self->dtype};
        }

        for (size_t k = 0; k < self->operand_count; k++) {
            bool is_link = self->kind == TRV_INSTRUCTION_CHAIN && k > 0;
            needs_tile[self->operands[k]] |= !is_link || !self->links[k - 1].is_scalar;
        }
    }
}

trv_status trv_join_chains(trv_instruction *instructions, size_t count, size_t columns,
                           const trv_allocator *arena) {
    uint16_t uses[TRV_PROGRAM_INSTRUCTIONS];
    count_uses(instructions, count, uses);

    for (size_t i = 0; i < count; i++) {
        if (instructions[i].kind == TRV_INSTRUCTION_MAP && instructions[i].dtype == TRV_F32) {
            TRV_TRY(make_chain(instructions, i, uses, columns, arena));
        }
    }
    drop_spreading(instructions, count);
    return TRV_OK;
}

bool trv_is_one_chain(const trv_instruction *instructions, size_t count) {
    const trv_instruction *last = &instructions[count - 1];
    bool fits = last->kind == TRV_INSTRUCTION_CHAIN;
    for (const trv_instruction *self = instructions; fits && self < last; self++) {
        fits = self->kind == TRV_INSTRUCTION_NOTHING || self->kind == TRV_INSTRUCTION_SCALAR ||
               (self->kind == TRV_INSTRUCTION_LOAD && self->walk->rank == 2 &&
                self->walk->from_strides[1] == 1);
    }
    return fits;
}

// The next tile is fetched during the longest chain that starts from memory. A result that
// overwrites an operand finds its lines in the cache already.
void trv_plan_traffic(trv_program *program, trv_instruction *instructions) {
    trv_instruction *last = &instructions[program->instruction_count - 1];
    trv_instruction *longest = NULL;
    bool is_in_place = false;

    for (trv_instruction *self = instructions; self <= last; self++) {
        is_in_place |=
            self->kind == TRV_INSTRUCTION_LOAD && self->source.buffer == program->result.buffer;
        if (self->kind == TRV_INSTRUCTION_CHAIN && !self->is_per_row &&
            instructions[self->operands[0]].kind == TRV_INSTRUCTION_LOAD &&
            (!longest || cost_of(self) > cost_of(longest))) {
            longest = self;
        }
    }

    if (longest) {
        longest->traffic.fetch_distance = program->tile;
    }
    program->bypasses_cache =
        last->kind == TRV_INSTRUCTION_CHAIN && !last->is_per_row && !is_in_place;
    last->traffic.bypasses_cache = program->bypasses_cache;
}
