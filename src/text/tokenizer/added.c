// Added tokens. The sorted list serves as a trie: each byte of the text narrows a range of it.
#include "text/tokenizer/added.h"

#include <stdlib.h>

#include "base/arithmetic.h"
#include "base/utf8.h"
#include "text/tokenizer/unicode.h"

static int compare_added(const void *first, const void *second) {
    const trv_added_token *a = first;
    const trv_added_token *b = second;
    int order = trv_string_compare(a->text, b->text);
    return order != 0 ? order : a->token - b->token;
}

static trv_status list_token(trv_arena *arena, const trv_step_array *steps, trv_added_token added,
                             trv_added_tokens *list) {
    trv_searcher searcher = {arena->parent};
    trv_writer outputs[2] = {{&arena->allocator}, {&arena->allocator}};
    size_t room = trv_room_to_grow(added.text);
    trv_text_piece piece = {added.text, &room};
    if (trv_utf8_valid_size(piece.text) < piece.text.size) {
        return TRV_OK;
    }

    trv_status status = trv_steps_rewrite(steps, &searcher, &piece, outputs);
    trv_searcher_free(&searcher);
    if (status || piece.text.size == 0) {
        return status;
    }

    added.text = piece.text;
    list->starts_with[(uint8_t)added.text.data[0]] = true;
    return TRV_ARRAY_PUSH(&arena->allocator, &list->sorted, added);
}

static void sort_list(trv_added_tokens *list) {
    if (list->sorted.count > 0) {
        qsort(list->sorted.items, list->sorted.count, sizeof(trv_added_token), compare_added);
    }
}

trv_status trv_added_tokens_list(trv_arena *arena, const trv_vocabulary *vocabulary,
                                 const trv_step_array *normalizer, trv_added_tokens *out_raw,
                                 trv_added_tokens *out_normalized) {
    *out_raw = *out_normalized = (trv_added_tokens){0};

    const trv_step_array no_steps = {0};
    for (int32_t token = 0; token < (int32_t)vocabulary->header.token_count; token++) {
        uint32_t flags = vocabulary->tokens[token].flags;
        if (flags & TRV_TOKEN_ADDED) {
            trv_added_token added = {trv_vocabulary_name(vocabulary, token), token, flags};
            TRV_TRY(flags & TRV_TOKEN_NORMALIZED
                        ? list_token(arena, normalizer, added, out_normalized)
                        : list_token(arena, &no_steps, added, out_raw));
        }
    }

    sort_list(out_raw);
    sort_list(out_normalized);
    return TRV_OK;
}

// The first of the tokens from `low` up to `high` whose byte at `depth` is at least `byte`.
static const trv_added_token *lower_bound(const trv_added_token *low, const trv_added_token *high,
                                          size_t depth, int byte) {
    while (low < high) {
        const trv_added_token *middle = low + (high - low) / 2;
        if (middle->text.size <= depth || (uint8_t)middle->text.data[depth] < byte) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

// How many bytes from the search's place on are outside every span.
static size_t room_for_control(trv_added_search *search) {
    if (search->ignores_control) {
        return 0;
    }

    for (; search->next_span < search->piece.span_count; search->next_span++) {
        trv_text_span span = search->piece.spans[search->next_span];
        if (span.end > search->at && span.end > span.start) {
            return TRV_MAX(span.start, search->at) - search->at;
        }
    }
    return SIZE_MAX;
}

static const trv_added_token *longest_here(trv_added_search *search) {
    trv_string rest = trv_string_slice(search->piece.text, search->at, SIZE_MAX);
    size_t room = room_for_control(search);
    const trv_added_token *low = search->tokens->sorted.items;
    const trv_added_token *high = low + search->tokens->sorted.count;

    const trv_added_token *longest = NULL;
    for (size_t depth = 0; depth < rest.size && low < high; depth++) {
        low = lower_bound(low, high, depth, (uint8_t)rest.data[depth]);
        high = lower_bound(low, high, depth, (uint8_t)rest.data[depth] + 1);
        if (low < high && low->text.size == depth + 1 &&
            (depth < room || !(low->flags & TRV_TOKEN_CONTROL))) {
            longest = low;
        }
    }
    return longest;
}

// The size of the character that starts at `at`, if it is of that class, and otherwise 0.
static size_t size_after(trv_string text, size_t at, bool (*belongs)(int32_t character)) {
    size_t size = 0;
    int32_t character = trv_utf8_decode(trv_string_slice(text, at, SIZE_MAX), &size);
    return character >= 0 && belongs(character) ? size : 0;
}

// The same for the character that ends at `at`.
static size_t size_before(trv_string text, size_t at, bool (*belongs)(int32_t character)) {
    size_t start = at;
    while (start > 0 && (text.data[--start] & 0xC0) == 0x80) {
    }
    return at > 0 ? size_after(text, start, belongs) : 0;
}

static trv_text_span take_in_space(trv_string text, trv_text_span match, uint32_t flags,
                                   size_t earliest) {
    for (size_t size = 1; (flags & TRV_TOKEN_STRIPS_LEFT) && size > 0 && match.start > earliest;) {
        size = size_before(text, match.start, trv_is_white_space);
        match.start -= size;
    }

    // A match may lie in the space that the last one took in, which is not read again.
    match.end = flags & TRV_TOKEN_STRIPS_RIGHT ? TRV_MAX(match.end, earliest) : match.end;
    for (size_t size = 1; (flags & TRV_TOKEN_STRIPS_RIGHT) && size > 0;) {
        size = size_after(text, match.end, trv_is_white_space);
        match.end += size;
    }
    return match;
}

bool trv_added_search_next(trv_added_search *search) {
    trv_string text = search->piece.text;
    while (search->at < text.size) {
        bool may_start = search->tokens->starts_with[(uint8_t)text.data[search->at]];
        const trv_added_token *added = may_start ? longest_here(search) : NULL;
        trv_text_span match = {search->at, search->at + (added ? added->text.size : 1)};
        search->at = match.end;

        if (!added || ((added->flags & TRV_TOKEN_SINGLE_WORD) &&
                       (size_before(text, match.start, trv_is_word_character) ||
                        size_after(text, match.end, trv_is_word_character)))) {
            continue;
        }
        search->token = added->token;
        search->match = take_in_space(text, match, added->flags, search->match.end);
        return true;
    }
    return false;
}
