// Splits a text at a pattern.
//
// The matches and the gaps between them cover the text. The behavior says which neighbours among
// these stretches stay together.
#include "text/tokenizer/step.h"

typedef struct splitter {
    const trv_step *step;
    trv_text_piece piece;
    trv_status (*visit)(void *context, trv_text_piece part);
    void *context;
    trv_text_span pending;
    bool ends_in_match;
} splitter;

static bool stay_together(trv_split_behavior behavior, bool left_matches, bool right_matches) {
    switch (behavior) {
    case TRV_SPLIT_MERGED_WITH_PREVIOUS:
        return !left_matches && right_matches;
    case TRV_SPLIT_MERGED_WITH_NEXT:
        return left_matches && !right_matches;
    case TRV_SPLIT_CONTIGUOUS:
        return left_matches == right_matches;
    default:
        return false;
    }
}

static trv_status flush(splitter *split) {
    trv_text_span pending = split->pending;
    split->pending.start = pending.end;

    bool is_removed = split->step->behavior == TRV_SPLIT_REMOVED && split->ends_in_match;
    if (is_removed || pending.start == pending.end) {
        return TRV_OK;
    }
    return split->visit(split->context, trv_part_of_piece(&split->piece, pending));
}

static trv_status add_stretch(splitter *split, size_t end, bool is_match) {
    if (!is_match && end == split->pending.end) {
        return TRV_OK;
    }

    is_match ^= split->step->is_inverted;
    if (!stay_together(split->step->behavior, split->ends_in_match, is_match)) {
        TRV_TRY(flush(split));
    }
    split->pending.end = end;
    split->ends_in_match = is_match;
    return TRV_OK;
}

trv_status trv_step_split(const trv_step *step, trv_searcher *searcher, trv_text_piece piece,
                          trv_status (*visit)(void *context, trv_text_piece part), void *context) {
    splitter split = {step, piece, visit, context};
    trv_search search = {&step->pattern, piece.text};

    TRV_TRY(trv_search_next(searcher, &search));
    while (search.found) {
        TRV_TRY(add_stretch(&split, search.match.start, false));
        TRV_TRY(add_stretch(&split, search.match.end, true));
        TRV_TRY(trv_search_next(searcher, &search));
    }

    TRV_TRY(add_stretch(&split, piece.text.size, false));
    return flush(&split);
}
