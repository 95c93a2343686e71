// Contexts whose answers have ended, kept for the next prompt that starts in the same way. That one
// works in a clone, which shares the pages. The least recently used go first.
#ifndef TRIVET_APPS_SERVER_PREFIX_CACHE_H
#define TRIVET_APPS_SERVER_PREFIX_CACHE_H

#include "language/model.h"

enum {
    MOST_CACHED_PREFIXES = 32
};

// A context, and how many of its tokens have been computed.
typedef struct prefix {
    trv_context *context;
    size_t count;
} prefix;

// Starts as zeros but for the limit.
typedef struct prefix_cache {
    uint64_t byte_limit;
    prefix entries[MOST_CACHED_PREFIXES + 1]; // The least recently used first.
    size_t count;
} prefix_cache;

// The length of the start that the two have in common.
size_t shared_length(token_list a, token_list b);
token_list tokens_of(prefix entry);

// The entry that shares most with the prompt, cut to that. Its context is borrowed, or NULL.
prefix prefix_cache_find(prefix_cache *cache, token_list prompt);

// Takes over the reference to the context.
void prefix_cache_put(prefix_cache *cache, prefix entry);

// Drops one entry. False if there is none.
bool prefix_cache_evict(prefix_cache *cache);

#endif
