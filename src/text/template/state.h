// What one parse or one rendering of a template shares: its memory, its budgets and its error.
//
// The first error sticks. After it every function still returns something harmless, and every loop
// stops at its next charge, so the interpreter checks for failure only where it would go on
// working.
#ifndef TRV_TEXT_TEMPLATE_STATE_H
#define TRV_TEXT_TEMPLATE_STATE_H

#include <time.h>

#include "base/arena.h"
#include "base/arithmetic.h"
#include "base/limits.h"
#include "base/writer.h"

// UTF-8 text. `marks` has an entry for each byte, true if it came from a message; NULL if none did.
typedef struct jinja_text {
    const char *data;
    const bool *marks;
    size_t size;
} jinja_text;

// Builds a text in the arena. Start with `jinja_builder builder = trv_jinja_builder(state)`.
typedef struct jinja_builder {
    struct jinja_state *state;
    trv_writer bytes;
    TRV_ARRAY(bool) marks;
} jinja_builder;

typedef struct jinja_state {
    trv_arena arena;
    trv_allocator metered; // The arena's parent: `source`, up to the limit on memory.
    const trv_allocator *source;
    bool over_budget;

    trv_status status;
    size_t line;
    size_t steps;
    size_t depth;

    const struct tm *now;
    struct jinja_scope *scope;
    jinja_builder *output;

    // The results of the last long concatenations, which the next may extend in place. Without
    // them, `text = text + part` in a loop would take quadratic time and memory.
    jinja_builder growing[8];
    size_t growing_count;
} jinja_state;

// The state must not move afterwards. Clearing its arena frees everything.
void trv_jinja_state_init(jinja_state *state, const trv_allocator *allocator);

// Records an error at the current line, unless there already is one.
TRV_FORMAT(3, 4) void trv_jinja_error(jinja_state *state, trv_code code, const char *format, ...);

// Records the status of an allocation from the arena. True if it succeeded.
bool trv_jinja_check(jinja_state *state, trv_status allocation);

// Zeroed objects from the arena, or NULL.
void *trv_jinja_allocate(jinja_state *state, size_t count, size_t size);

// Counts work against the limit on steps. False once anything has failed.
bool trv_jinja_charge(jinja_state *state, size_t steps);

// Brackets a level of recursion. Leave only after entering gave true.
bool trv_jinja_enter(jinja_state *state);
void trv_jinja_leave(jinja_state *state);

#define JINJA_PUSH(state, array, ...) \
    trv_jinja_check(state, TRV_ARRAY_PUSH(&(state)->arena.allocator, array, __VA_ARGS__))

#endif
