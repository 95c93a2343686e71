// Thompson's construction turns the expressions into a graph of nodes, and the subset construction
// turns that into states.
//
// A state is the set of nodes that the text so far can be at, with the text's length while that is
// below the least. The graphs of several expressions lie side by side, so a state that holds the
// end of each is in their intersection.
#include "text/grammar/dfa.h"

#include <stdlib.h>

#include "base/arithmetic.h"
#include "base/limits.h"
#include "base/map.h"
#include "base/utf8.h"

// Work is counted in the words that it reads or writes, and each byte of those is a step.
#define WORDS_PER_OBJECT 16

// A class takes a character and an anchor takes a place. TRV_REGEX_EITHER leads to both of `next`
// and `other`, and a node without an expression is a match.
typedef struct node {
    const trv_regex *test;
    uint32_t next;
    uint32_t other;
    size_t visit; // The last search that came by.
} node;

typedef TRV_ARRAY(uint32_t) index_array;

typedef struct builder {
    const trv_allocator *kept;
    const trv_allocator *scratch;
    trv_dfa *dfa;
    size_t *steps;
    size_t expression_count;
    uint32_t least;

    TRV_ARRAY(node) nodes;
    size_t visit;
    index_array pending; // Where a search has yet to go.
    index_array found;   // The length, and then the nodes that a search has stopped at.

    TRV_ARRAY(trv_string) states; // Each is the bytes of what was `found`.
    trv_map places;
} builder;

static const trv_regex fork_test = {TRV_REGEX_EITHER};
static const trv_regex any_character = {TRV_REGEX_CLASS, .is_negated = true};
static const trv_regex any_text = {TRV_REGEX_REPEAT, &any_character, .most = UINT32_MAX};

static trv_status count_words(builder *build, size_t count) {
    *build->steps += count * sizeof(uint32_t);
    TRV_REQUIRE(*build->steps <= TRV_LIMIT_SCHEMA_STEPS, TRV_OUT_OF_RANGE,
                "the automata for its patterns and formats take more than %d steps to make",
                TRV_LIMIT_SCHEMA_STEPS);
    return TRV_OK;
}

// `entry` is the node that follows the new one, and becomes the new one.
static trv_status add_node(builder *build, const trv_regex *test, uint32_t other, uint32_t *entry) {
    TRV_TRY(count_words(build, WORDS_PER_OBJECT));
    TRV_TRY(TRV_ARRAY_PUSH(build->scratch, &build->nodes, (node){test, *entry, other}));
    *entry = (uint32_t)build->nodes.count - 1;
    return TRV_OK;
}

static trv_status add_nodes(builder *build, const trv_regex *regex, uint32_t *entry);

static trv_status add_repeat(builder *build, const trv_regex *repeat, uint32_t *entry) {
    uint32_t after = *entry;
    if (repeat->most == UINT32_MAX) {
        TRV_TRY(add_node(build, &fork_test, after, entry));
        uint32_t body = *entry;
        TRV_TRY(add_nodes(build, repeat->last_part, &body));
        build->nodes.items[*entry].next = body;
    }
    for (uint32_t i = repeat->least; i < repeat->most && repeat->most != UINT32_MAX; i++) {
        TRV_TRY(add_nodes(build, repeat->last_part, entry));
        TRV_TRY(add_node(build, &fork_test, after, entry));
    }
    for (uint32_t i = 0; i < repeat->least; i++) {
        TRV_TRY(add_nodes(build, repeat->last_part, entry));
    }
    return TRV_OK;
}

// The same for a whole expression. The graph grows from its end to its start.
static trv_status add_nodes(builder *build, const trv_regex *regex, uint32_t *entry) {
    TRV_TRY(count_words(build, 1));
    if (regex->kind == TRV_REGEX_REPEAT) {
        return add_repeat(build, regex, entry);
    }
    if (regex->kind != TRV_REGEX_SEQUENCE && regex->kind != TRV_REGEX_EITHER) {
        return add_node(build, regex, 0, entry);
    }

    uint32_t after = *entry;
    for (const trv_regex *part = regex->last_part; part; part = part->previous) {
        if (regex->kind == TRV_REGEX_SEQUENCE || part == regex->last_part) {
            TRV_TRY(add_nodes(build, part, entry));
        } else {
            uint32_t branch = after;
            TRV_TRY(add_nodes(build, part, &branch));
            TRV_TRY(add_node(build, &fork_test, branch, entry));
        }
    }
    return TRV_OK;
}

static int compare_indices(const void *a, const void *b) {
    uint32_t first = *(const uint32_t *)a;
    uint32_t second = *(const uint32_t *)b;
    return (first > second) - (first < second);
}

static bool is_writable(int32_t character) {
    return character < ' ' ? character > 0 && strchr(TRV_ESCAPED_CHARACTERS, character)
                           : character < 0xD800 || character > 0xDFFF;
}

static trv_status add_edges(builder *build, const trv_regex *regex, index_array *edges) {
    TRV_TRY(count_words(build, 2 * regex->runs.count));
    for (size_t i = 0; i < regex->runs.count; i++) {
        TRV_TRY(TRV_ARRAY_PUSH(build->scratch, edges, (uint32_t)regex->runs.items[i].first));
        TRV_TRY(TRV_ARRAY_PUSH(build->scratch, edges, (uint32_t)regex->runs.items[i].last + 1));
    }
    for (const trv_regex *part = regex->last_part; part; part = part->previous) {
        TRV_TRY(add_edges(build, part, edges));
    }
    return TRV_OK;
}

static trv_status find_bands(builder *build, const trv_regex *const *expressions) {
    static const uint32_t writable_edges[] = {0, '\b', '\v', '\f', '\r' + 1, ' ', 0xD800, 0xE000};
    index_array edges = {0};
    for (size_t i = 0; i < TRV_COUNT_OF(writable_edges); i++) {
        TRV_TRY(TRV_ARRAY_PUSH(build->scratch, &edges, writable_edges[i]));
    }
    for (size_t i = 0; i < build->expression_count; i++) {
        TRV_TRY(add_edges(build, expressions[i], &edges));
    }

    qsort(edges.items, edges.count, sizeof *edges.items, compare_indices);
    for (size_t i = 0; i < edges.count && edges.items[i] <= TRV_LAST_CHARACTER; i++) {
        if (i == 0 || edges.items[i] != edges.items[i - 1]) {
            TRV_TRY(TRV_ARRAY_PUSH(build->kept, &build->dfa->bands, (int32_t)edges.items[i]));
        }
    }
    return TRV_OK;
}

static trv_status add_pending(builder *build, uint32_t index) {
    TRV_TRY(count_words(build, 1));
    return TRV_ARRAY_PUSH(build->scratch, &build->pending, index);
}

// Goes from the pending nodes as far as is possible without a character.
static trv_status search(builder *build, uint32_t length, bool is_at_end) {
    build->visit++;
    build->found.count = 0;
    TRV_TRY(TRV_ARRAY_PUSH(build->scratch, &build->found, length));

    while (build->pending.count > 0) {
        uint32_t index = build->pending.items[--build->pending.count];
        node *here = &build->nodes.items[index];
        if (here->visit == build->visit) {
            continue;
        }
        here->visit = build->visit;

        trv_regex_kind kind = here->test ? here->test->kind : TRV_REGEX_CLASS;
        if (kind == TRV_REGEX_CLASS || (kind == TRV_REGEX_END && !is_at_end)) {
            TRV_TRY(TRV_ARRAY_PUSH(build->scratch, &build->found, index));
        } else if (kind != TRV_REGEX_START || length == 0) {
            TRV_TRY(add_pending(build, here->next));
            TRV_TRY(kind == TRV_REGEX_EITHER ? add_pending(build, here->other) : TRV_OK);
        }
    }
    return TRV_OK;
}

// The state of the pending nodes. A length counts up to the least, and at any rate to 1.
static trv_status find_state(builder *build, uint32_t length, uint32_t *out_state) {
    TRV_TRY(search(build, TRV_MIN(length, TRV_MAX(build->least, 1)), false));
    index_array found = build->found;
    qsort(found.items + 1, found.count - 1, sizeof *found.items, compare_indices);

    trv_string key = {(const char *)found.items, found.count * sizeof *found.items};
    uintptr_t place = build->states.count;
    if (!trv_map_get(&build->places, key, &place)) {
        uint32_t *copy = NULL;
        TRV_TRY(count_words(build, WORDS_PER_OBJECT));
        TRV_TRY(TRV_NEW(build->scratch, copy, found.count));
        key.data = memcpy(copy, key.data, key.size);
        TRV_TRY(TRV_ARRAY_PUSH(build->scratch, &build->states, key));
        TRV_TRY(trv_map_put(&build->places, key, place));
    }
    *out_state = (uint32_t)place;
    return TRV_OK;
}

static bool takes(const trv_regex *test, int32_t character) {
    bool is_listed = false;
    for (size_t i = 0; i < test->runs.count; i++) {
        is_listed |=
            character >= test->runs.items[i].first && character <= test->runs.items[i].last;
    }
    return test->kind == TRV_REGEX_CLASS && is_listed != test->is_negated;
}

static trv_status add_target(builder *build, const uint32_t *state, size_t size,
                             int32_t character) {
    for (size_t i = 1; i < size && is_writable(character); i++) {
        const node *here = &build->nodes.items[state[i]];
        TRV_TRY(count_words(build, here->test ? 1 + here->test->runs.count / 4 : 1));
        TRV_TRY(here->test && takes(here->test, character) ? add_pending(build, here->next)
                                                           : TRV_OK);
    }

    uint32_t target = TRV_DFA_DEAD;
    TRV_TRY(count_words(build, 1));
    TRV_TRY(build->pending.count > 0 ? find_state(build, state[0] + 1, &target) : TRV_OK);
    return TRV_ARRAY_PUSH(build->kept, &build->dfa->targets, target);
}

// Its targets, and a distance of 0 if the text may end there.
static trv_status add_row(builder *build, trv_string key) {
    const uint32_t *state = (const uint32_t *)(const void *)key.data;
    size_t size = key.size / sizeof *state;
    for (size_t band = 0; band < build->dfa->bands.count; band++) {
        TRV_TRY(add_target(build, state, size, build->dfa->bands.items[band]));
    }

    for (size_t i = 1; i < size; i++) {
        TRV_TRY(add_pending(build, state[i]));
    }
    TRV_TRY(search(build, state[0], true));
    size_t matches = 0;
    for (size_t i = 1; i < build->found.count; i++) {
        matches += !build->nodes.items[build->found.items[i]].test;
    }
    bool may_end = matches == build->expression_count && state[0] >= build->least;
    return TRV_ARRAY_PUSH(build->kept, &build->dfa->distances, may_end ? 0 : UINT32_MAX);
}

// The band of the first character that leads towards the nearest match.
static size_t best_band(const trv_dfa *dfa, size_t state, uint32_t *out_distance) {
    const uint32_t *row = dfa->targets.items + state * dfa->bands.count;
    const uint32_t *distances = dfa->distances.items;
    size_t best = 0;
    for (size_t band = 1; band < dfa->bands.count; band++) {
        best = distances[row[band]] < distances[row[best]] ? band : best;
    }
    *out_distance = distances[row[best]] + (distances[row[best]] != UINT32_MAX);
    return best;
}

// States were found from the start on, so a sweep in the other direction settles most of them.
static trv_status find_distances(builder *build) {
    trv_dfa *dfa = build->dfa;
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        TRV_TRY(count_words(build, dfa->targets.count / 4));
        for (size_t state = dfa->distances.count; state-- > 0;) {
            uint32_t distance = 0;
            best_band(dfa, state, &distance);
            has_changed |= distance < dfa->distances.items[state];
            dfa->distances.items[state] = TRV_MIN(distance, dfa->distances.items[state]);
        }
    }
    return TRV_OK;
}

static trv_status build_states(builder *build, const trv_regex *const *expressions) {
    uint32_t state = 0;
    TRV_TRY(find_bands(build, expressions));
    TRV_TRY(find_state(build, 1, &state)); // With no node pending, that is TRV_DFA_DEAD.

    for (size_t i = 0; i < build->expression_count; i++) {
        uint32_t entry = 0;
        TRV_TRY(add_node(build, NULL, 0, &entry));
        TRV_TRY(add_nodes(build, &any_text, &entry));
        TRV_TRY(add_nodes(build, expressions[i], &entry));
        TRV_TRY(add_nodes(build, &any_text, &entry));
        TRV_TRY(add_pending(build, entry));
    }
    TRV_TRY(find_state(build, 0, &state));

    for (size_t i = 0; i < build->states.count; i++) {
        TRV_TRY(add_row(build, build->states.items[i]));
    }
    return find_distances(build);
}

trv_status trv_dfa_build(trv_arena *arena, const trv_regex *const *expressions, size_t count,
                         uint32_t least, size_t *steps, trv_dfa **out_dfa) {
    TRV_TRY(TRV_NEW(&arena->allocator, *out_dfa, 1));

    trv_arena scratch;
    trv_arena_init(&scratch, arena->parent);
    builder build = {&arena->allocator,         &scratch.allocator, *out_dfa,
                     .expression_count = count, .least = least,     .places = {&scratch.allocator}};
    build.steps = steps;
    trv_status status = build_states(&build, expressions);
    trv_arena_clear(&scratch);
    return status;
}

static size_t band_of(const trv_dfa *dfa, int32_t character) {
    size_t low = 0;
    for (size_t high = dfa->bands.count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        *(dfa->bands.items[middle] <= character ? &low : &high) = middle;
    }
    return low;
}

uint32_t trv_dfa_step(const trv_dfa *dfa, uint32_t state, int32_t first, int32_t last,
                      uint32_t room) {
    const uint32_t *row = dfa->targets.items + state * dfa->bands.count;
    for (size_t band = band_of(dfa, first);
         band < dfa->bands.count && dfa->bands.items[band] <= last; band++) {
        uint32_t distance = dfa->distances.items[row[band]];
        if (distance != UINT32_MAX && distance <= room) {
            return row[band];
        }
    }
    return TRV_DFA_DEAD;
}

bool trv_dfa_matches(const trv_dfa *dfa, trv_string text) {
    uint32_t state = TRV_DFA_START;
    for (size_t at = 0, size = 0; at < text.size; at += size) {
        int32_t character = trv_utf8_decode(trv_string_slice(text, at, text.size), &size);
        state = trv_dfa_step(dfa, state, character, character, UINT32_MAX);
    }
    return dfa->distances.items[state] == 0;
}

static int first_byte_of(int32_t character) {
    if (character < 0x800) {
        return character < 0x80 ? character : 0xC0 | character >> 6;
    }
    return character < 0x10000 ? 0xE0 | character >> 12 : 0xF0 | character >> 18;
}

void trv_dfa_mark_bytes(const trv_dfa *dfa, bool needed[256]) {
    for (size_t state = 0; state < dfa->distances.count; state++) {
        uint32_t distance = 0;
        int32_t character = dfa->bands.items[best_band(dfa, state, &distance)];
        needed[first_byte_of(character)] |=
            distance != UINT32_MAX && dfa->distances.items[state] > 0;
    }
}
