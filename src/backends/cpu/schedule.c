#include "backends/cpu/schedule.h"

#include "base/arithmetic.h"

// Moving a step back to an earlier wave saves a barrier, and keeps its result alive for longer. A
// few waves are enough to bring sibling projections together.
enum {
    WAVES_LOOKED_BACK = 4
};

trv_status trv_schedule_add_buffer(trv_schedule *schedule, trv_buffer where, size_t size,
                                   bool is_writable, size_t *out_buffer) {
    *out_buffer = schedule->buffers.count;
    trv_buffer_state buffer = {.where = where, .life.size = size, .is_writable = is_writable};
    return TRV_ARRAY_PUSH(schedule->allocator, &schedule->buffers, buffer);
}

// A touch holds for each step of its node from then on. Those run one after another, so it need be
// applied only to the first and the last, however many a concatenation or a loop has between them.
static void apply_touch(trv_schedule *schedule, trv_touch touch) {
    trv_buffer_state *buffer = &schedule->buffers.items[touch.buffer];
    size_t wave = schedule->node_wave - 1;
    buffer->life.first = buffer->is_used ? TRV_MIN(buffer->life.first, wave) : wave;
    buffer->life.last = TRV_MAX(buffer->life.last, wave);
    buffer->ready_wave = touch.writes ? wave + 1 : buffer->ready_wave;
    buffer->is_used = true;
}

static void end_node(trv_schedule *schedule) {
    for (size_t i = 0; i < schedule->applied_count; i++) {
        apply_touch(schedule, schedule->touches.items[i]);
    }
}

void trv_schedule_begin_node(trv_schedule *schedule) {
    end_node(schedule);
    schedule->touches.count = 0;
    schedule->applied_count = 0;
    schedule->node_wave = 0;
}

void trv_schedule_touch(trv_schedule *schedule, size_t buffer, bool writes) {
    trv_touch touch = {buffer, writes};
    schedule->lost_touch |=
        TRV_ARRAY_PUSH(schedule->allocator, &schedule->touches, touch) != TRV_OK;
}

void trv_schedule_seal(trv_schedule *schedule, size_t buffer) {
    schedule->buffers.items[buffer].is_writable = false;
    for (size_t i = 0; i < schedule->touches.count; i++) {
        trv_touch *touch = &schedule->touches.items[i];
        if (touch->buffer == buffer && i < schedule->applied_count) {
            apply_touch(schedule, *touch);
        }
        touch->writes &= touch->buffer != buffer;
    }
}

// A step comes after whatever wrote what it touches, and after whatever touched what it writes.
static size_t earliest_wave(const trv_schedule *schedule) {
    size_t wave = TRV_MAX(schedule->open_wave, schedule->node_wave);
    if (schedule->wave_count > wave + WAVES_LOOKED_BACK) {
        wave = schedule->wave_count - WAVES_LOOKED_BACK;
    }

    for (size_t i = schedule->applied_count; i < schedule->touches.count; i++) {
        const trv_touch *touch = &schedule->touches.items[i];
        const trv_buffer_state *buffer = &schedule->buffers.items[touch->buffer];
        size_t free_wave =
            touch->writes && buffer->is_used ? buffer->life.last + 1 : buffer->ready_wave;
        wave = TRV_MAX(wave, free_wave);
    }
    return wave;
}

trv_status trv_schedule_add_step(trv_schedule *schedule, trv_step step) {
    if (schedule->lost_touch) {
        return trv_out_of_memory();
    }

    step.wave = step.run ? schedule->wave_count : earliest_wave(schedule);
    schedule->wave_count = TRV_MAX(schedule->wave_count, step.wave + 1);
    schedule->node_wave = step.wave + 1;
    schedule->open_wave = step.run ? step.wave + 1 : schedule->open_wave;

    while (schedule->applied_count < schedule->touches.count) {
        apply_touch(schedule, schedule->touches.items[schedule->applied_count++]);
    }
    return TRV_ARRAY_PUSH(schedule->allocator, &schedule->steps, step);
}

// A counting sort by wave, which keeps the order within each.
static trv_status order_steps(const trv_schedule *schedule, trv_plan *plan) {
    size_t *starts = NULL;
    plan->step_count = schedule->steps.count;
    TRV_TRY(TRV_NEW(schedule->allocator, starts, schedule->wave_count + 1));
    TRV_TRY(TRV_NEW(&plan->arena.allocator, plan->steps, plan->step_count));

    for (size_t i = 0; i < plan->step_count; i++) {
        starts[schedule->steps.items[i].wave + 1]++;
    }
    for (size_t wave = 0; wave < schedule->wave_count; wave++) {
        starts[wave + 1] += starts[wave];
    }
    for (size_t i = 0; i < plan->step_count; i++) {
        const trv_step *step = &schedule->steps.items[i];
        plan->steps[starts[step->wave]++] = *step;
        plan->scratch_pitch = TRV_MAX(plan->scratch_pitch, step->scratch_size);
    }
    return TRV_OK;
}

static trv_status place_buffers(trv_schedule *schedule, trv_plan *plan) {
    trv_lifetime **lifetimes = NULL;
    size_t count = 0;
    plan->buffer_count = schedule->buffers.count;
    TRV_TRY(TRV_NEW(schedule->allocator, lifetimes, plan->buffer_count));
    TRV_TRY(TRV_NEW(&plan->arena.allocator, plan->buffers, plan->buffer_count));

    for (size_t i = 0; i < plan->buffer_count; i++) {
        trv_buffer_state *buffer = &schedule->buffers.items[i];
        if (buffer->where.kind == TRV_BUFFER_ARENA && buffer->is_used) {
            lifetimes[count++] = &buffer->life;
        }
    }

    size_t threads = trv_runtime_thread_count(plan->function->runtime);
    plan->scratch_pitch = trv_round_up(plan->scratch_pitch, TRV_ALIGNMENT);
    plan->scratch_offset = trv_round_up(plan->buffer_count * sizeof(char *), TRV_ALIGNMENT);
    size_t arena_offset = plan->scratch_offset + threads * plan->scratch_pitch;
    ptrdiff_t total = 0;
    TRV_REQUIRE(TRV_CHECKED_ADD(arena_offset, trv_plan_memory(lifetimes, count), &total),
                TRV_OUT_OF_MEMORY, "the run needs more memory than can be addressed");
    plan->memory_size = (size_t)total;

    for (size_t i = 0; i < plan->buffer_count; i++) {
        const trv_buffer_state *buffer = &schedule->buffers.items[i];
        plan->buffers[i] = buffer->where;
        if (buffer->where.kind == TRV_BUFFER_ARENA) {
            plan->buffers[i].place = arena_offset + buffer->life.offset;
            plan->buffers[i].size = buffer->is_used ? buffer->life.size : 0;
        }
    }
    return TRV_OK;
}

trv_status trv_schedule_finish(trv_schedule *schedule, trv_plan *plan) {
    end_node(schedule);
    TRV_TRY(order_steps(schedule, plan));
    return place_buffers(schedule, plan);
}
