// A literal string or a regular expression, and the search for it in valid UTF-8.
#ifndef TRV_TEXT_TOKENIZER_PATTERN_H
#define TRV_TEXT_TOKENIZER_PATTERN_H

#include "base/arena.h"
#include "text/tokenizer.h"

typedef struct trv_pattern {
    trv_string literal;
    struct pcre2_real_code_8 *code; // NULL for a literal.
} trv_pattern;

// `source` is in Oniguruma's dialect. The pattern lives as long as the arena.
TRV_MUST_USE trv_status trv_pattern_compile(trv_arena *arena, trv_string source,
                                            trv_pattern *out_pattern);

// One thread's working memory, made on first use. Start with `trv_searcher searcher = {allocator}`.
typedef struct trv_searcher {
    const trv_allocator *allocator;
    struct pcre2_real_match_data_8 *match;
    struct pcre2_real_match_context_8 *limits;
} trv_searcher;

void trv_searcher_free(trv_searcher *searcher);

// Start with `trv_search search = {pattern, text}`.
typedef struct trv_search {
    const trv_pattern *pattern;
    trv_string text;
    bool found;
    trv_text_span match;
} trv_search;

// Moves `match` to the next match, or clears `found`. An empty match directly after another match
// does not count.
TRV_MUST_USE trv_status trv_search_next(trv_searcher *searcher, trv_search *search);

#endif
