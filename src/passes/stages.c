// A value is known if specializing will fold it: it follows from constants and dimensions alone.
// Every node goes to the earliest level at which it can run. Even levels hold the nodes between
// pauses, and odd ones the pauses, so there are as few stages as the dependencies allow.
#include "passes/stages.h"

#include "base/arithmetic.h"
#include "ir/ops/control.h"

// Known values are computed again in each stage, or they would be data there. Past this many in a
// chain, they are data.
enum {
    LONGEST_KNOWN_CHAIN = 200
};

typedef struct survey {
    const trv_function *function;
    trv_arena *scratch;
    uint8_t *chains; // By value id: the nodes in the chain that makes it known, or 0.
    bool *is_pause;  // By node index.
    bool has_pause;
} survey;

static trv_status take_survey(survey *self, const trv_region_use *region, const survey *outer);

static bool is_known(const survey *self, const trv_value *value) {
    return self->chains[value->id] > 0;
}

static void note_if_known(survey *self, const trv_node *node) {
    bool known = node->op == TRV_OP_CONSTANT ? node->outputs[0].type.storage == TRV_DENSE
                                             : trv_is_shape_arithmetic(node);
    int longest = 0;
    for (size_t i = 0; i < node->dependency_count; i++) {
        known = known && (i >= node->input_count || is_known(self, node->inputs[i]));
        longest = TRV_MAX(longest, self->chains[node->inputs[i]->id]);
    }

    for (size_t i = 0; known && longest < LONGEST_KNOWN_CHAIN && i < node->output_count; i++) {
        self->chains[node->outputs[i].id] = (uint8_t)(longest + 1);
    }
}

static trv_status decide_pause(const survey *self, const trv_node *node, bool *out_is_pause) {
    if (node->op == TRV_OP_VALUE_TO_DIM) {
        *out_is_pause = !is_known(self, node->inputs[0]);
        return TRV_OK;
    }
    if (!trv_op_has(node->op, TRV_IS_CONTROL)) {
        return TRV_OK;
    }

    bool is_settled = node->op == TRV_OP_CASE && is_known(self, node->inputs[0]);
    *out_is_pause = !is_settled && trv_control_chooses_shapes(node);
    for (size_t i = 0; i < node->region_count && !*out_is_pause; i++) {
        survey inner = {node->regions[i].function, self->scratch};
        TRV_TRY(take_survey(&inner, &node->regions[i], self));
        *out_is_pause = inner.has_pause;
    }
    return TRV_OK;
}

// In a region that is planned along with its node, what is known outside is known inside.
static trv_status take_survey(survey *self, const trv_region_use *region, const survey *outer) {
    const trv_function *function = self->function;
    TRV_TRY(TRV_NEW(&self->scratch->allocator, self->chains, function->value_count));
    TRV_TRY(TRV_NEW(&self->scratch->allocator, self->is_pause, function->node_count));
    for (size_t i = 0; region && i < region->capture_count; i++) {
        self->chains[function->inputs[region->argument_count + i]->id] =
            outer->chains[region->captures[i]->id];
    }

    for (size_t i = 0; i < function->node_count; i++) {
        note_if_known(self, function->nodes[i]);
        TRV_TRY(decide_pause(self, function->nodes[i], &self->is_pause[i]));
        self->has_pause |= self->is_pause[i];
    }
    return TRV_OK;
}

typedef TRV_ARRAY(const trv_node *) node_list;

typedef struct staging {
    survey survey;
    size_t *part_of; // By node index: its level, or TRV_REPEATED.
    node_list *levels;
    size_t last_level;
    trv_cutter cutter;
} staging;

static size_t earliest_level(const size_t *levels, const trv_node *node) {
    size_t level = 0;
    for (size_t i = 0; i < node->dependency_count; i++) {
        const trv_node *producer = node->inputs[i]->node;
        level = producer ? TRV_MAX(level, levels[producer->index]) : level;
    }
    return level;
}

static bool is_repeated(const survey *self, const trv_node *node) {
    return node->op == TRV_OP_CONSTANT || (node->output_count > 0 && is_known(self, node->outputs));
}

static void assign_levels(staging *self) {
    const trv_function *function = self->survey.function;
    size_t effect_level = 0;
    for (size_t i = 0; i < function->node_count; i++) {
        const trv_node *node = function->nodes[i];
        size_t level = earliest_level(self->part_of, node);
        level = node->has_effect ? TRV_MAX(level, effect_level) : level;
        level = self->survey.is_pause[i] ? level | 1 : trv_round_up(level, 2);

        self->part_of[i] = level;
        self->last_level = TRV_MAX(self->last_level, trv_round_up(level, 2));
        effect_level = node->has_effect ? level : effect_level;
    }
}

static trv_status list_levels(staging *self) {
    const trv_function *function = self->survey.function;
    const trv_allocator *scratch = &self->survey.scratch->allocator;
    TRV_TRY(TRV_NEW(scratch, self->part_of, function->node_count));
    assign_levels(self);

    TRV_TRY(TRV_NEW(scratch, self->levels, self->last_level + 2));
    for (size_t i = 0; i < function->node_count; i++) {
        if (is_repeated(&self->survey, function->nodes[i])) {
            self->part_of[i] = TRV_REPEATED;
        } else {
            TRV_TRY(TRV_ARRAY_PUSH(scratch, &self->levels[self->part_of[i]], function->nodes[i]));
        }
    }
    return TRV_OK;
}

// A pause takes tensors, so the stage before it computes those of its operands that are repeated.
static void output_repeated_operands(staging *self, const trv_node *pause) {
    for (size_t i = 0; i < pause->dependency_count; i++) {
        const trv_node *producer = pause->inputs[i]->node;
        if (producer && self->part_of[producer->index] == TRV_REPEATED) {
            trv_cutter_output(&self->cutter, pause->inputs[i]);
        }
    }
}

static trv_status cut_level(staging *self, size_t level, trv_arena *arena, trv_cut *out_cut) {
    TRV_TRY(trv_cutter_begin(&self->cutter, NULL));
    const node_list *nodes = &self->levels[level];
    for (size_t i = 0; i < nodes->count; i++) {
        trv_cutter_copy(&self->cutter, nodes->items[i]);
        if (level < self->last_level) {
            trv_cutter_export(&self->cutter, nodes->items[i]);
        }
    }

    const node_list *pauses = &self->levels[level + 1];
    for (size_t i = 0; i < pauses->count; i++) {
        output_repeated_operands(self, pauses->items[i]);
    }

    const trv_function *function = self->survey.function;
    for (size_t i = 0; level == self->last_level && i < function->output_count; i++) {
        trv_cutter_output(&self->cutter, function->outputs[i]);
    }
    return trv_cutter_end(&self->cutter, arena, out_cut);
}

static trv_status find_stages(staging *self, trv_arena *arena, trv_stage_list *stages) {
    TRV_TRY(take_survey(&self->survey, NULL, NULL));
    if (!self->survey.has_pause) {
        return TRV_OK;
    }

    TRV_TRY(list_levels(self));
    TRV_TRY(
        trv_cutter_init(&self->cutter, self->survey.function, self->part_of, self->survey.scratch));
    for (size_t level = 0; level <= self->last_level; level += 2) {
        trv_stage stage = {0};
        TRV_TRY(cut_level(self, level, arena, &stage.cut));
        if (stage.cut.function->node_count > 0 || level == self->last_level) {
            TRV_TRY(TRV_ARRAY_PUSH(&arena->allocator, stages, stage));
        }

        const node_list *pauses = &self->levels[level + 1];
        for (size_t i = 0; i < pauses->count; i++) {
            TRV_TRY(TRV_ARRAY_PUSH(&arena->allocator, stages, (trv_stage){pauses->items[i]}));
        }
    }
    return TRV_OK;
}

trv_status trv_find_stages(const trv_function *function, trv_arena *arena,
                           trv_stage_list *out_stages) {
    *out_stages = (trv_stage_list){0};
    trv_arena scratch;
    trv_arena_init(&scratch, &function->runtime->allocator);
    trv_status status = find_stages(&(staging){{function, &scratch}}, arena, out_stages);
    trv_arena_clear(&scratch);
    return status;
}
