#include "backends/cpu/block.h"

#include "backends/cpu/assembler.h"
#include "ir/ops/attributes.h"

// A value of the graph, and the program's value that holds it.
typedef struct binding {
    const trv_value *value;
    uint16_t number;
    size_t use_count; // Within the block.
    bool is_loaded;
} binding;

typedef struct translation {
    trv_assembler assembler;
    binding bindings[4 * TRV_BLOCK_NODES];
    size_t binding_count;
} translation;

static uint16_t use_value(translation *self, const trv_value *value) {
    binding *found = self->bindings;
    while (found < self->bindings + self->binding_count && found->value != value) {
        found++;
    }

    if (found == self->bindings + self->binding_count) {
        trv_view view = trv_plan_view(self->assembler.planner, value);
        *found = (binding){value, trv_assemble_load(&self->assembler, &view), 0, true};
        self->binding_count++;
    }
    found->use_count++;
    return found->number;
}

static uint16_t translate_node(translation *self, const trv_node *node) {
    uint16_t operands[3] = {0};
    for (size_t i = 0; i < node->input_count; i++) {
        operands[i] = use_value(self, node->inputs[i]);
    }

    trv_assembler *assembler = &self->assembler;
    trv_dtype dtype = trv_input_type(node, node->input_count - 1)->dtype;
    trv_dtype result_dtype = node->outputs[0].type.dtype;
    switch (trv_block_role_of(node)) {
    case TRV_ROLE_MAP:
        return node->op == TRV_OP_CONVERT
                   ? trv_assemble_convert(assembler, operands[0], dtype, result_dtype)
                   : trv_assemble_map(assembler, node->op, dtype, result_dtype, operands);
    case TRV_ROLE_REDUCE:
        return trv_assemble_reduce(assembler,
                                   ((const trv_reduce_attributes *)node->attributes)->combiner,
                                   dtype, operands[0]);
    case TRV_ROLE_REPEAT:
        return trv_assemble_repeat(assembler, operands[0]);
    default:
        return operands[0];
    }
}

static const trv_value *result_of(const trv_block *block) {
    return block->nodes[block->node_count - 1]->outputs;
}

// A tile is read before it is written, so the result can take the place of an operand that is laid
// out like it. `only` restricts the choice.
static trv_status place_result(translation *self, const trv_value *result, const trv_value *only,
                               trv_address *out_address) {
    trv_planner *planner = self->assembler.planner;
    for (size_t i = 0; i < self->binding_count; i++) {
        const binding *operand = &self->bindings[i];
        if (operand->is_loaded && (!only || operand->value == only) &&
            trv_dtype_size(operand->value->type.dtype) == trv_dtype_size(result->type.dtype) &&
            trv_plan_overwrite(planner, operand->value, operand->use_count, result, out_address)) {
            return TRV_OK;
        }
    }
    return trv_plan_output(planner, result, out_address);
}

// On failure the assembler is marked, so that finishing it reports the error and frees it.
static trv_address translate(translation *self, trv_planner *planner, const trv_block *block,
                             const trv_value *only) {
    self->assembler = trv_assembler_start(planner, block->element_count, block->columns);
    self->binding_count = 0;
    for (size_t i = 0; i < block->node_count; i++) {
        uint16_t number = translate_node(self, block->nodes[i]);
        self->bindings[self->binding_count++] = (binding){block->nodes[i]->outputs, number};
    }

    trv_address address = {0};
    self->assembler.failed |= place_result(self, result_of(block), only, &address) != TRV_OK;
    return address;
}

// "mul+add+max", cut short after a few.
static const char *name_of(trv_planner *planner, const trv_block *block) {
    enum {
        MOST_NAMED = 6
    };
    trv_writer name = {&trv_planner_arena(planner)->allocator};
    size_t named = 0;

    for (size_t i = 0; i < block->node_count && named <= MOST_NAMED; i++) {
        trv_block_role role = trv_block_role_of(block->nodes[i]);
        if (role == TRV_ROLE_MAP || role == TRV_ROLE_REDUCE) {
            trv_write_text(&name, named > 0 ? "+" : "");
            trv_write_text(&name, named++ < MOST_NAMED ? trv_ops[block->nodes[i]->op].name : "...");
        }
    }
    return name.failed ? "fused" : name.bytes.items;
}

trv_status trv_lower_block(trv_planner *planner, const trv_block *block) {
    translation self;
    trv_address address = translate(&self, planner, block, NULL);
    return trv_assembler_add_steps(&self.assembler, name_of(planner, block), address,
                                   result_of(block)->type.dtype);
}

// Any operand but the anchor's result could be one that the anchor's kernel is still reading.
trv_status trv_lower_epilogue(trv_planner *planner, const trv_block *block, trv_result *result) {
    translation self;
    trv_address address = translate(&self, planner, block, block->anchor->outputs);
    TRV_TRY(trv_assembler_finish(&self.assembler, address, &result->epilogue));
    result->scratch_size = result->epilogue->scratch_size;
    return TRV_OK;
}
