#include "backends/cpu/combiner.h"

#include "base/arithmetic.h"
#include "ir/ops/regions.h"

// Several tiles of this many elements fit L1.
enum {
    MOST_LANES = 1024
};

static void add_lifted_body(trv_builder *builder, const trv_region_use *region, int64_t width) {
    const trv_function *body = region->function;
    trv_value **inputs = trv_builder_allocate(builder, body->input_count, sizeof *inputs);
    for (size_t i = 0; inputs && i < body->input_count; i++) {
        trv_type type = body->inputs[i]->type;
        inputs[i] = trv_input(builder, NULL,
                              i < region->argument_count ? TRV_TYPE(type.dtype, width) : type);
    }

    trv_value **values = trv_region_lift(builder, body, inputs);
    for (size_t i = 0; values && i < body->output_count; i++) {
        trv_output(builder, NULL,
                   trv_broadcast_to(builder, values[body->outputs[i]->id], TRV_INTS(width)));
    }
}

// The result lives as long as the plan.
static trv_status lift(trv_planner *planner, const trv_region_use *region, size_t width,
                       const trv_function **out_function) {
    trv_builder *builder = NULL;
    trv_function *function = NULL;
    TRV_TRY(trv_builder_create(trv_planner_runtime(planner), &builder));
    add_lifted_body(builder, region, (int64_t)width);
    TRV_TRY(trv_builder_consume(builder, &function));
    *out_function = function;
    return trv_function_give(function, trv_planner_arena(planner));
}

trv_status trv_plan_lanes(trv_planner *planner, const trv_region_use *region, size_t wanted,
                          trv_lanes *out_lanes) {
    const trv_function *function = region->function;
    trv_lanes lanes = {.width = 1, .argument_count = region->argument_count};
    if (wanted > 1 && trv_region_can_lift(function)) {
        lanes.width = TRV_MIN(wanted, MOST_LANES);
        TRV_TRY(lift(planner, region, lanes.width, &function));
    }
    TRV_TRY(trv_plan_nested(planner, function, NULL, &lanes.plan));

    trv_address *captures = NULL;
    TRV_TRY(TRV_NEW(&trv_planner_arena(planner)->allocator, captures, region->capture_count));
    for (size_t i = 0; i < region->capture_count; i++) {
        TRV_TRY(trv_plan_dense(planner, region->captures[i], &captures[i]));
    }
    lanes.captures = captures;

    size_t pointer_count = function->input_count + function->output_count;
    lanes.tile_size = trv_round_up(lanes.width * sizeof(trv_element), TRV_ALIGNMENT);
    lanes.tiles_offset = trv_round_up(pointer_count * sizeof(void *), TRV_ALIGNMENT);
    lanes.memory_offset =
        lanes.tiles_offset + (lanes.argument_count + function->output_count) * lanes.tile_size;
    lanes.scratch_size = lanes.memory_offset + trv_round_up(lanes.plan->memory_size, TRV_ALIGNMENT);
    *out_lanes = lanes;
    return TRV_OK;
}

void trv_lanes_begin(const trv_lanes *lanes, const trv_frame *frame, void *scratch) {
    const trv_function *function = lanes->plan->function;
    void **pointers = scratch;
    for (size_t i = 0; i < lanes->argument_count; i++) {
        *pointers++ = memset(trv_lanes_tile(lanes, scratch, i), 0,
                             trv_type_bytes(&function->inputs[i]->type));
    }
    for (size_t i = lanes->argument_count; i < function->input_count; i++) {
        *pointers++ = trv_frame_at(frame, lanes->captures[i - lanes->argument_count]);
    }
    for (size_t i = 0; i < function->output_count; i++) {
        *pointers++ = trv_lanes_tile(lanes, scratch, lanes->argument_count + i);
    }
}

// Only a step with an effect can fail, and the shape rules allow none here.
void trv_lanes_run(const trv_lanes *lanes, void *scratch) {
    void **pointers = scratch;
    trv_status_release(trv_plan_run(lanes->plan, pointers,
                                    pointers + lanes->plan->function->input_count,
                                    (char *)scratch + lanes->memory_offset, NULL));
}

trv_status trv_plan_combiner(trv_planner *planner, const trv_node *node, trv_op op,
                             size_t wanted_width, trv_combining *out_combiner) {
    trv_combining *self = out_combiner;
    *self = (trv_combining){op, node->output_count, .width = MOST_LANES};
    for (size_t i = 0; i < self->count; i++) {
        self->sizes[i] = (uint8_t)trv_dtype_size(node->outputs[i].type.dtype);
    }
    if (node->region_count > 0) {
        TRV_TRY(trv_plan_lanes(planner, node->regions, wanted_width, &self->lanes));
        self->width = self->lanes.width;
        self->scratch_size = self->lanes.scratch_size;
        return TRV_OK;
    }

    trv_isa isa = trv_planner_runtime(planner)->isa;
    trv_dtype dtype = node->outputs->type.dtype;
    trv_dtype computed = trv_dtype_computed(dtype);
    if (op != TRV_COMBINER_REPLACE) {
        self->kernel = trv_find_map_kernel(isa, (trv_elementwise)op, computed);
    }
    if (self->kernel && computed != dtype) {
        self->widen = trv_find_convert_kernel(isa, dtype, computed);
        self->narrow = trv_find_convert_kernel(isa, computed, dtype);
        self->scratch_size = 2 * sizeof(float) * MOST_LANES;
    }
    return TRV_OK;
}

void trv_combining_begin(const trv_combining *combiner, const trv_frame *frame, void *scratch) {
    if (combiner->lanes.plan) {
        trv_lanes_begin(&combiner->lanes, frame, scratch);
    }
}

// Operands that fill every lane are read where they lie.
static void combine_by_region(const trv_combining *self, void *scratch, char *const *out,
                              char *const *first, char *const *second, size_t count) {
    void **pointers = scratch;
    for (size_t i = 0; i < 2 * self->count; i++) {
        size_t value = i < self->count ? i : i - self->count;
        char *operand = i < self->count ? first[value] : second[value];
        pointers[i] = count == self->width ? operand
                                           : memcpy(trv_lanes_tile(&self->lanes, scratch, i),
                                                    operand, count * self->sizes[value]);
    }
    trv_lanes_run(&self->lanes, scratch);
    for (size_t i = 0; i < self->count; i++) {
        memcpy(out[i], trv_lanes_tile(&self->lanes, scratch, 2 * self->count + i),
               count * self->sizes[i]);
    }
}

void trv_combining_run(const trv_combining *combiner, void *scratch, char *const *out,
                       char *const *first, char *const *second, size_t count) {
    if (combiner->lanes.plan) {
        combine_by_region(combiner, scratch, out, first, second, count);
    } else if (combiner->widen) {
        float *wide = scratch;
        combiner->widen(wide, *first, NULL, NULL, count);
        combiner->widen(wide + MOST_LANES, *second, NULL, NULL, count);
        combiner->kernel(wide, wide, wide + MOST_LANES, NULL, count);
        combiner->narrow(*out, wide, NULL, NULL, count);
    } else if (combiner->kernel) {
        combiner->kernel(*out, *first, *second, NULL, count);
    } else {
        memmove(*out, *second, count * combiner->sizes[0]);
    }
}
