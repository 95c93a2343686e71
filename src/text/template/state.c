// The budgets and the error of a parse or a rendering.
#include "text/template/state.h"

static void *metered_allocate(void *user, size_t size, size_t alignment) {
    jinja_state *state = user;
    if (size > TRV_LIMIT_TEMPLATE_MEMORY || state->arena.size + size > TRV_LIMIT_TEMPLATE_MEMORY) {
        state->over_budget = true;
        return NULL;
    }
    return state->source->allocate(state->source->user, size, alignment);
}

static void metered_free(void *user, void *memory) {
    const jinja_state *state = user;
    trv_free(state->source, memory);
}

void trv_jinja_state_init(jinja_state *state, const trv_allocator *allocator) {
    *state = (jinja_state){
        .metered = {metered_allocate, metered_free, state},
        .source = allocator,
        .line = 1,
    };
    trv_arena_init(&state->arena, &state->metered);
}

void trv_jinja_error(jinja_state *state, trv_code code, const char *format, ...) {
    if (state->status) {
        return;
    }

    va_list arguments;
    va_start(arguments, format);
    trv_status status = trv_fail_list(code, format, arguments);
    va_end(arguments);
    state->status = trv_annotate(status, "line %zu", state->line);
}

bool trv_jinja_check(jinja_state *state, trv_status allocation) {
    if (!allocation) {
        return true;
    }

    if (state->over_budget) {
        trv_jinja_error(state, TRV_OUT_OF_RANGE, "needs more than %zu MiB of memory",
                        TRV_LIMIT_TEMPLATE_MEMORY >> 20);
    }
    if (state->status) {
        trv_status_release(allocation);
    } else {
        state->status = allocation;
    }
    return false;
}

void *trv_jinja_allocate(jinja_state *state, size_t count, size_t size) {
    void *memory = trv_allocate(&state->arena.allocator, count, size);
    trv_jinja_check(state, TRV_ALLOCATED(memory));
    return memory;
}

bool trv_jinja_charge(jinja_state *state, size_t steps) {
    if (steps > TRV_LIMIT_TEMPLATE_STEPS - state->steps) {
        trv_jinja_error(state, TRV_OUT_OF_RANGE, "takes more than %zu steps",
                        TRV_LIMIT_TEMPLATE_STEPS);
        return false;
    }

    state->steps += steps;
    return !state->status;
}

bool trv_jinja_enter(jinja_state *state) {
    if (state->depth == TRV_LIMIT_TEMPLATE_DEPTH) {
        trv_jinja_error(state, TRV_OUT_OF_RANGE, "calls or values nest more than %d levels deep",
                        TRV_LIMIT_TEMPLATE_DEPTH);
    }
    if (!trv_jinja_charge(state, 1)) {
        return false;
    }

    state->depth++;
    return true;
}

void trv_jinja_leave(jinja_state *state) {
    state->depth--;
}
