// Runs the automaton on tokens.
//
// A token is tried from each reading separately, both for a mask and to accept it, so the two agree
// even where the limit on readings drops some.
#include "base/arithmetic.h"
#include "text/grammar/automaton.h"
#include "text/grammar/handle.h"

// Readings that own their frames. Little of this is ever touched, or copied.
typedef struct place {
    size_t count;
    size_t frame_count;
    const trv_frame *tops[TRV_LIMIT_GRAMMAR_READINGS];
    trv_frame frames[TRV_LIMIT_GRAMMAR_READINGS * (TRV_LIMIT_GRAMMAR_DEPTH + 1)];
} place;

struct trv_matcher {
    trv_grammar *grammar;
    place *current; // One of the two.
    place places[2];
    trv_readings trail[TRV_LIMIT_GRAMMAR_TOKEN_BYTES + 1]; // After each byte of a token on trial.
};

typedef struct token_mask {
    uint32_t *words;
    size_t word_count;
} token_mask;

static void clear_place(place *target) {
    target->count = 0;
    target->frame_count = 0;
}

static void keep_reading(place *target, const trv_frame *top) {
    for (size_t i = 0; i < target->count; i++) {
        if (trv_reading_equal(target->tops[i], top)) {
            return;
        }
    }
    if (target->count == TRV_LIMIT_GRAMMAR_READINGS) {
        return;
    }

    target->tops[target->count++] = &target->frames[target->frame_count];
    for (const trv_frame *frame = top; frame; frame = frame->parent) {
        trv_frame *copy = &target->frames[target->frame_count++];
        *copy = *frame;
        copy->parent = frame->parent ? copy + 1 : NULL;
    }
}

trv_status trv_matcher_create(trv_grammar *grammar, trv_matcher **out_matcher) {
    TRV_TRY(TRV_NEW_ALIGNED(grammar->arena.parent, *out_matcher, 1));
    (*out_matcher)->grammar = trv_grammar_retain(grammar);
    (*out_matcher)->current = &(*out_matcher)->places[0];
    trv_matcher_reset(*out_matcher);
    return TRV_OK;
}

void trv_matcher_free(trv_matcher *matcher) {
    if (matcher) {
        trv_grammar *grammar = matcher->grammar;
        trv_free(grammar->arena.parent, matcher);
        trv_grammar_release(grammar);
    }
}

static void restart(trv_matcher *matcher, bool allows_gap) {
    trv_frame start = trv_automaton_start(&matcher->grammar->schema, allows_gap);
    clear_place(matcher->current);
    keep_reading(matcher->current, &start);
}

void trv_matcher_reset(trv_matcher *matcher) {
    restart(matcher, false);
}

void trv_matcher_copy(trv_matcher *matcher, const trv_matcher *from) {
    if (matcher != from) {
        clear_place(matcher->current);
        for (size_t i = 0; i < from->current->count; i++) {
            keep_reading(matcher->current, from->current->tops[i]);
        }
    }
}

static void start_trail(trv_readings *trail, const trv_frame *top) {
    trail->count = 1;
    trail->tops[0] = *top;
}

// Goes on along a token, whose first `done` bytes the trail already holds.
static bool follow(trv_matcher *matcher, trv_string bytes, size_t done) {
    for (size_t i = done; i < bytes.size; i++) {
        if (!trv_automaton_step(&matcher->trail[i], bytes.data[i], &matcher->trail[i + 1])) {
            return false;
        }
    }
    return bytes.size > 0;
}

static bool accept_bytes(trv_matcher *matcher, trv_string bytes) {
    place *next = &matcher->places[matcher->current == &matcher->places[0]];
    clear_place(next);

    const trv_readings *end = &matcher->trail[bytes.size];
    for (size_t i = 0; i < matcher->current->count; i++) {
        start_trail(matcher->trail, matcher->current->tops[i]);
        size_t count = follow(matcher, bytes, 0) ? end->count : 0;
        for (size_t k = 0; k < count; k++) {
            keep_reading(next, &end->tops[k]);
        }
    }

    matcher->current = next->count > 0 ? next : matcher->current;
    return next->count > 0;
}

bool trv_matcher_accept(trv_matcher *matcher, int32_t token) {
    return accept_bytes(matcher, trv_grammar_token_bytes(matcher->grammar->tokenizer, token));
}

bool trv_matcher_start_within(trv_matcher *matcher, trv_string written) {
    restart(matcher, true);
    return written.size == 0 ||
           (written.size <= TRV_LIMIT_GRAMMAR_TOKEN_BYTES && accept_bytes(matcher, written));
}

static void allow_followed(trv_matcher *matcher, const int32_t *tokens, size_t count, size_t done,
                           token_mask mask) {
    for (size_t i = 0; i < count; i++) {
        size_t word = (size_t)tokens[i] / 32;
        uint32_t bit = UINT32_C(1) << tokens[i] % 32;
        if (word < mask.word_count && !(mask.words[word] & bit) &&
            follow(matcher, trv_token_bytes(matcher->grammar->tokenizer, tokens[i]), done)) {
            mask.words[word] |= bit;
        }
    }
}

static void allow_by_groups(trv_matcher *matcher, token_mask mask) {
    const trv_token_index *index = &matcher->grammar->index;
    trv_readings *trail = matcher->trail;

    for (int first = 0; first < 256; first++) {
        if (!trv_automaton_step(&trail[0], first, &trail[1])) {
            continue;
        }
        for (int second = 0; second < 256; second++) {
            const uint32_t *group = &index->group_starts[TRV_TOKEN_GROUP(first, second)];
            size_t count = group[1] - group[0];
            if (count > 0 && (second == 0 || trv_automaton_step(&trail[1], second, &trail[2]))) {
                allow_followed(matcher, index->grouped + group[0], count, 2, mask);
            }
        }
    }
}

// Allows the tokens that are plain text of at most `room` characters.
static void allow_text(const trv_token_index *index, uint32_t room, token_mask mask) {
    size_t word_count = TRV_MIN(mask.word_count, trv_divide_up(index->token_count, 32));
    for (size_t word = 0; word < word_count; word++) {
        uint32_t too_long = 0;
        for (size_t bit = 0; bit < 32 && room < TRV_LIMIT_GRAMMAR_TOKEN_BYTES; bit++) {
            too_long |= (uint32_t)(index->text_lengths[32 * word + bit] > room) << bit;
        }
        mask.words[word] |= index->text_mask[word] & ~too_long;
    }
}

void trv_matcher_fill_mask(trv_matcher *matcher, uint32_t *mask, size_t word_count) {
    const trv_token_index *index = &matcher->grammar->index;
    token_mask allowed = {mask, word_count};
    memset(mask, 0, word_count * sizeof *mask);

    uint32_t most_room = 0;
    for (size_t i = 0; i < matcher->current->count; i++) {
        uint32_t room = 0;
        start_trail(matcher->trail, matcher->current->tops[i]);
        if (trv_reading_is_in_text(matcher->current->tops[i], &room)) {
            most_room = TRV_MAX(most_room, room);
            allow_followed(matcher, index->quoting.items, index->quoting.count, 0, allowed);
        } else {
            allow_by_groups(matcher, allowed);
        }
    }

    if (most_room > 0) {
        allow_text(index, most_room, allowed);
    }
}

bool trv_matcher_may_end(const trv_matcher *matcher) {
    bool may_end = false;
    for (size_t i = 0; i < matcher->current->count; i++) {
        may_end |= trv_reading_may_end(matcher->current->tops[i]);
    }
    return may_end;
}

bool trv_matcher_must_end(const trv_matcher *matcher) {
    trv_readings trail[2];
    for (size_t i = 0; i < matcher->current->count; i++) {
        if (!trv_reading_may_end(matcher->current->tops[i])) {
            return false;
        }

        // Only a number can be whole and still go on, and then in ASCII.
        start_trail(trail, matcher->current->tops[i]);
        for (int byte = 0; byte < 0x80; byte++) {
            if (trv_automaton_step(&trail[0], byte, &trail[1])) {
                return false;
            }
        }
    }
    return true;
}
