#include "server/prefix_cache.h"

#include <string.h>

size_t shared_length(token_list a, token_list b) {
    size_t length = 0;
    while (length < a.count && length < b.count && a.items[length] == b.items[length]) {
        length++;
    }
    return length;
}

token_list tokens_of(prefix entry) {
    return (token_list){trv_context_tokens(entry.context), entry.count};
}

static prefix take_out(prefix_cache *cache, size_t index) {
    prefix entry = cache->entries[index];
    cache->count--;
    memmove(&cache->entries[index], &cache->entries[index + 1],
            (cache->count - index) * sizeof entry);
    return entry;
}

// Of entries that share as much, only the newest is used, so that a system prompt which all have in
// common does not keep the old ones alive.
prefix prefix_cache_find(prefix_cache *cache, token_list prompt) {
    size_t best = 0;
    size_t best_length = 0;
    for (size_t i = cache->count; i-- > 0;) {
        size_t length = shared_length(tokens_of(cache->entries[i]), prompt);
        best = length > best_length ? i : best;
        best_length = length > best_length ? length : best_length;
    }
    if (best_length == 0) {
        return (prefix){0};
    }

    prefix entry = take_out(cache, best);
    cache->entries[cache->count++] = entry;
    return (prefix){entry.context, best_length};
}

bool prefix_cache_evict(prefix_cache *cache) {
    if (cache->count == 0) {
        return false;
    }
    trv_context_release(take_out(cache, 0).context);
    return true;
}

// A page counts for each entry that holds it, so this is an upper bound.
static uint64_t bytes_of(prefix entry) {
    const trv_model_info *info = trv_model_get_info(trv_context_model(entry.context));
    return (entry.count + info->page_size - 1) / info->page_size * info->page_bytes;
}

static uint64_t total_bytes(const prefix_cache *cache) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < cache->count; i++) {
        bytes += bytes_of(cache->entries[i]);
    }
    return bytes;
}

void prefix_cache_put(prefix_cache *cache, prefix entry) {
    if (bytes_of(entry) > cache->byte_limit || entry.count == 0) {
        trv_context_release(entry.context);
        return;
    }

    // Of two entries where one is a start of the other, the longer serves for both.
    for (size_t i = cache->count; i-- > 0;) {
        prefix other = cache->entries[i];
        size_t length = shared_length(tokens_of(other), tokens_of(entry));
        if (length == other.count || length == entry.count) {
            take_out(cache, i);
            trv_context_release(length == other.count ? other.context : entry.context);
            entry = length == other.count ? entry : other;
        }
    }

    cache->entries[cache->count++] = entry;
    while (cache->count > MOST_CACHED_PREFIXES || total_bytes(cache) > cache->byte_limit) {
        prefix_cache_evict(cache);
    }
}
