#include "llm/constraint.h"

#include "base/arithmetic.h"

static void start_answer(trv_constraint *constraint) {
    constraint->active = constraint->whole;
    constraint->is_opening = constraint->whole && constraint->triggered;
    constraint->trigger_progress = 0;
}

trv_status trv_constraint_init(trv_constraint *constraint, const trv_constraint_rules *rules) {
    *constraint = (trv_constraint){rules};
    TRV_TRY(rules->whole ? trv_matcher_create(rules->whole, &constraint->whole) : TRV_OK);
    TRV_TRY(rules->triggered ? trv_matcher_create(rules->triggered, &constraint->triggered)
                             : TRV_OK);
    start_answer(constraint);
    return TRV_OK;
}

void trv_constraint_free(trv_constraint *constraint) {
    trv_matcher_free(constraint->whole);
    trv_matcher_free(constraint->triggered);
}

// The longest start of the trigger that the text ends in, after one more byte.
static size_t extend_trigger(trv_string trigger, size_t progress, char byte) {
    for (size_t size = TRV_MIN(progress + 1, trigger.size); size > 0; size--) {
        if (trigger.data[size - 1] == byte &&
            memcmp(trigger.data, trigger.data + progress + 1 - size, size - 1) == 0) {
            return size;
        }
    }
    return 0;
}

// A token may go on past the trigger. If its rest starts no value, the text stays free.
static void watch_for_trigger(trv_constraint *constraint, trv_string bytes) {
    trv_string trigger = constraint->rules->trigger;
    constraint->active = NULL;
    for (size_t i = 0; i < bytes.size && !constraint->active; i++) {
        constraint->trigger_progress =
            extend_trigger(trigger, constraint->trigger_progress, bytes.data[i]);
        if (constraint->trigger_progress == trigger.size) {
            trv_string rest = trv_string_slice(bytes, i + 1, bytes.size);
            bool is_within = trv_matcher_start_within(constraint->triggered, rest) &&
                             !trv_matcher_must_end(constraint->triggered);
            constraint->trigger_progress = 0;
            constraint->active = is_within ? constraint->triggered : NULL;
        }
    }
}

void trv_constraint_follow_prompt(trv_constraint *constraint, const int32_t *prompt, size_t count) {
    const trv_constraint_rules *rules = constraint->rules;
    for (size_t i = count - TRV_MIN(count, rules->trigger.size); i < count; i++) {
        watch_for_trigger(constraint, trv_token_bytes(rules->tokenizer, prompt[i]));
    }

    constraint->is_opening = false;
    if (constraint->whole && !constraint->active) {
        start_answer(constraint);
    }
}

// Whether the bytes are more of the trigger, or its rest and the start of a value.
static bool continues_opening(trv_constraint *constraint, trv_string bytes) {
    trv_string missing =
        trv_string_slice(constraint->rules->trigger, constraint->trigger_progress, SIZE_MAX);
    size_t shared = TRV_MIN(bytes.size, missing.size);
    return shared > 0 && memcmp(bytes.data, missing.data, shared) == 0 &&
           trv_matcher_start_within(constraint->triggered,
                                    trv_string_slice(bytes, shared, bytes.size));
}

void trv_constraint_fill_mask(trv_constraint *constraint, uint32_t *mask, size_t word_count) {
    if (constraint->active) {
        trv_matcher_fill_mask(constraint->active, mask, word_count);
    } else {
        memset(mask, 0, word_count * sizeof *mask);
    }

    for (size_t token = 0; constraint->is_opening && token < 32 * word_count; token++) {
        trv_string bytes = trv_token_bytes(constraint->rules->tokenizer, (int32_t)token);
        mask[token / 32] |= (uint32_t)continues_opening(constraint, bytes) << token % 32;
    }
}

bool trv_constraint_may_end(const trv_constraint *constraint) {
    return constraint->active && trv_matcher_may_end(constraint->active);
}

// A trigger may start as a value does. Both readings are then followed until one fails or ends.
bool trv_constraint_accept(trv_constraint *constraint, int32_t token) {
    const trv_constraint_rules *rules = constraint->rules;
    trv_string bytes =
        rules->triggered ? trv_token_bytes(rules->tokenizer, token) : (trv_string){0};
    constraint->is_opening = constraint->is_opening && continues_opening(constraint, bytes);
    if (constraint->is_opening &&
        constraint->trigger_progress + bytes.size >= rules->trigger.size) {
        constraint->is_opening = false;
        constraint->active = NULL;
    }

    trv_matcher *active = constraint->active;
    if (constraint->is_opening) {
        constraint->trigger_progress += bytes.size;
    } else if (!active) {
        watch_for_trigger(constraint, bytes);
    }
    if (!active) {
        return true;
    }

    bool fits = trv_matcher_accept(active, token);
    bool has_ended = fits && trv_matcher_must_end(active);
    constraint->active = has_ended || (!fits && constraint->is_opening) ? NULL : active;
    return !has_ended || active != constraint->whole;
}
