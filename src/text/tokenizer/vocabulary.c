// A tokenizer's tables: two hash tables with linear probing, at most half full, and the records.
#include "text/tokenizer/vocabulary.h"

#include "base/arithmetic.h"
#include "base/cursor.h"
#include "base/hash.h"

#define ID_BITS 21
#define RANK_BITS 22
#define ID_MASK ((UINT32_C(1) << ID_BITS) - 1)
#define RANK_MASK ((UINT32_C(1) << RANK_BITS) - 1)

_Static_assert(TRV_LIMIT_VOCABULARY <= ID_MASK && TRV_LIMIT_MERGES <= RANK_MASK, "a slot's fields");
_Static_assert(TRV_LIMIT_TOKEN_BYTES <= UINT16_MAX, "a record's sizes");

static const trv_token_record *record_of(const trv_vocabulary *vocabulary, int32_t token) {
    static const trv_token_record none = {0};
    return (uint32_t)token < vocabulary->header.token_count ? &vocabulary->tokens[token] : &none;
}

static trv_string text_at(const trv_vocabulary *vocabulary, uint64_t at, size_t size) {
    bool is_inside = size > 0 && at + size <= vocabulary->header.text_size;
    return is_inside ? (trv_string){vocabulary->text + at, size} : (trv_string){"", 0};
}

uint32_t trv_vocabulary_flags(const trv_vocabulary *vocabulary, int32_t token) {
    return record_of(vocabulary, token)->flags;
}

trv_string trv_vocabulary_name(const trv_vocabulary *vocabulary, int32_t token) {
    const trv_token_record *record = record_of(vocabulary, token);
    return text_at(vocabulary, record->name_at, record->name_size);
}

trv_string trv_vocabulary_bytes(const trv_vocabulary *vocabulary, int32_t token) {
    const trv_token_record *record = record_of(vocabulary, token);
    return text_at(vocabulary, record->bytes_at, record->bytes_size);
}

trv_string trv_vocabulary_settings(const trv_vocabulary *vocabulary) {
    return text_at(vocabulary, vocabulary->header.settings_at, vocabulary->header.settings_size);
}

// The slot that holds the name, or the empty one where it would go.
static uint32_t *find_name_slot(const trv_vocabulary *vocabulary, trv_string name, uint64_t hash) {
    uint32_t mask = vocabulary->header.name_slot_count - 1;
    for (uint32_t probe = 0; probe <= mask; probe++) {
        uint32_t *slot = &vocabulary->name_slots[((hash >> 32) + probe) & mask];
        int32_t token = (int32_t)(*slot & ID_MASK) - 1;
        bool may_match = ((*slot ^ (uint32_t)hash) & ~ID_MASK) == 0;
        if (*slot == 0 ||
            (may_match && trv_string_equal(trv_vocabulary_name(vocabulary, token), name))) {
            return slot;
        }
    }
    return NULL;
}

int32_t trv_vocabulary_find(const trv_vocabulary *vocabulary, trv_string name) {
    const uint32_t *slot = find_name_slot(vocabulary, name, trv_hash(0, name.data, name.size));
    return slot && name.size > 0 ? (int32_t)(*slot & ID_MASK) - 1 : TRV_NO_TOKEN;
}

static bool is_plain(const trv_vocabulary *vocabulary, int32_t token) {
    uint32_t flags = trv_vocabulary_flags(vocabulary, token);
    return (flags & (TRV_TOKEN_IN_MODEL | TRV_TOKEN_CONTROL)) == TRV_TOKEN_IN_MODEL;
}

int32_t trv_vocabulary_find_plain(const trv_vocabulary *vocabulary, trv_string name) {
    int32_t token = trv_vocabulary_find(vocabulary, name);
    return is_plain(vocabulary, token) ? token : TRV_NO_TOKEN;
}

void trv_vocabulary_list_sizes(const trv_vocabulary *vocabulary, trv_name_sizes *out_sizes) {
    *out_sizes = (trv_name_sizes){0};
    for (int32_t token = 0; token < (int32_t)vocabulary->header.token_count; token++) {
        size_t size = is_plain(vocabulary, token) ? vocabulary->tokens[token].name_size : 0;
        out_sizes->longest = TRV_MAX(out_sizes->longest, size);
        out_sizes->is_used[size / 64] |= UINT64_C(1) << size % 64;
    }
}

static uint64_t pair_of(int32_t left, int32_t right) {
    return (uint64_t)left << ID_BITS | (uint32_t)right;
}

static uint64_t *find_merge_slot(const trv_vocabulary *vocabulary, uint64_t pair) {
    uint64_t hash = trv_hash_integer(pair);
    uint32_t mask = vocabulary->header.merge_slot_count - 1;
    for (uint32_t probe = 0; probe <= mask; probe++) {
        uint64_t *slot = &vocabulary->merge_slots[(hash + probe) & mask];
        if (*slot == 0 || *slot >> RANK_BITS == pair) {
            return slot;
        }
    }
    return NULL;
}

int32_t trv_vocabulary_merge(const trv_vocabulary *vocabulary, int32_t left, int32_t right,
                             uint32_t *out_rank) {
    const uint64_t *slot = find_merge_slot(vocabulary, pair_of(left, right));
    *out_rank = (slot ? (uint32_t)*slot & RANK_MASK : 0) - 1;
    return *out_rank < vocabulary->header.merge_count ? vocabulary->merge_results[*out_rank]
                                                      : TRV_NO_TOKEN;
}

#define SECTION_COUNT 6

static void list_sections(const trv_vocabulary *vocabulary, trv_string sections[SECTION_COUNT]) {
    const trv_vocabulary_header *header = &vocabulary->header;
    const trv_string all[SECTION_COUNT] = {
        {(const char *)header, sizeof *header},
        {(const char *)vocabulary->merge_slots, header->merge_slot_count * sizeof(uint64_t)},
        {(const char *)vocabulary->tokens, header->token_count * sizeof(trv_token_record)},
        {(const char *)vocabulary->name_slots, header->name_slot_count * sizeof(uint32_t)},
        {(const char *)vocabulary->merge_results, header->merge_count * sizeof(int32_t)},
        {vocabulary->text, header->text_size},
    };
    memcpy(sections, all, sizeof all);
}

void trv_vocabulary_store(const trv_vocabulary *vocabulary, trv_runtime *runtime,
                          trv_cache_key key) {
    trv_string sections[SECTION_COUNT];
    list_sections(vocabulary, sections);

    size_t size = 0;
    for (size_t i = 0; i < SECTION_COUNT; i++) {
        size += sections[i].size;
    }

    char *bytes = runtime->cache_folder ? trv_allocate(&runtime->allocator, size, 1) : NULL;
    if (!bytes) {
        return;
    }
    for (size_t i = 0, at = 0; i < SECTION_COUNT; at += sections[i++].size) {
        if (sections[i].size > 0) {
            memcpy(bytes + at, sections[i].data, sections[i].size);
        }
    }
    trv_cache_store_checked(runtime, key, (trv_string){bytes, size});
    trv_free(&runtime->allocator, bytes);
}

bool trv_vocabulary_map(trv_string bytes, trv_vocabulary *out_vocabulary) {
    trv_vocabulary vocabulary = {0};
    const trv_vocabulary_header *header = &vocabulary.header;
    trv_cursor cursor = {bytes};
    if (!trv_cursor_read(&cursor, &vocabulary.header, sizeof *header)) {
        return false;
    }

    trv_string sections[SECTION_COUNT];
    list_sections(&vocabulary, sections);
    for (size_t i = 1; i < SECTION_COUNT; i++) {
        if (!trv_cursor_take(&cursor, sections[i].size, &sections[i])) {
            return false;
        }
    }

    vocabulary.merge_slots = (uint64_t *)sections[1].data;
    vocabulary.tokens = (trv_token_record *)sections[2].data;
    vocabulary.name_slots = (uint32_t *)sections[3].data;
    vocabulary.merge_results = (int32_t *)sections[4].data;
    vocabulary.text = sections[5].data;
    *out_vocabulary = vocabulary;
    return trv_cursor_left(&cursor) == 0 && header->name_slot_count > 0 &&
           header->merge_slot_count > 0 && header->token_count <= TRV_LIMIT_VOCABULARY &&
           header->pair.count <= TRV_COUNT_OF(header->pair.parts) &&
           TRV_MAX(header->before.count, header->after.count) <= TRV_LIMIT_FRAME_TOKENS;
}

static uint32_t slot_count_for(size_t count) {
    uint32_t slots = 1;
    while (slots <= 2 * count) {
        slots *= 2;
    }
    return slots;
}

trv_status trv_vocabulary_reserve(trv_vocabulary_builder *builder, size_t token_capacity) {
    TRV_REQUIRE(token_capacity <= TRV_LIMIT_VOCABULARY, TRV_OUT_OF_RANGE,
                "expected at most %d tokens, found %zu", TRV_LIMIT_VOCABULARY, token_capacity);

    trv_vocabulary *vocabulary = builder->vocabulary;
    trv_vocabulary_header *header = &vocabulary->header;
    *vocabulary = (trv_vocabulary){.header.name_slot_count = slot_count_for(token_capacity)};
    for (size_t role = 0; role < TRV_TOKEN_ROLE_COUNT; role++) {
        header->roles[role] = TRV_NO_TOKEN;
    }
    builder->token_capacity = token_capacity;

    TRV_TRY(TRV_NEW(builder->allocator, vocabulary->tokens, token_capacity));
    return TRV_NEW(builder->allocator, vocabulary->name_slots, header->name_slot_count);
}

trv_status trv_vocabulary_reserve_merges(trv_vocabulary_builder *builder, size_t count) {
    TRV_REQUIRE(count <= TRV_LIMIT_MERGES, TRV_OUT_OF_RANGE,
                "expected at most %d merges, found %zu", TRV_LIMIT_MERGES, count);

    trv_vocabulary *vocabulary = builder->vocabulary;
    vocabulary->header.merge_slot_count = slot_count_for(count);
    TRV_TRY(TRV_NEW(builder->allocator, vocabulary->merge_slots, slot_count_for(count)));
    return TRV_NEW(builder->allocator, vocabulary->merge_results, count);
}

static trv_status append_text(trv_vocabulary_builder *builder, trv_string text, uint32_t *out_at) {
    trv_vocabulary *vocabulary = builder->vocabulary;
    *out_at = vocabulary->header.text_size;
    TRV_REQUIRE(text.size <= UINT32_MAX - *out_at, TRV_OUT_OF_RANGE, "the tokens take over 4 GiB");

    trv_write_string(builder->text, text);
    vocabulary->text = builder->text->bytes.items;
    vocabulary->header.text_size = (uint32_t)builder->text->bytes.count;
    return trv_writer_status(builder->text);
}

static trv_status append_token_text(trv_vocabulary_builder *builder, trv_string text,
                                    uint32_t *out_at, uint16_t *out_size) {
    TRV_REQUIRE(text.size <= TRV_LIMIT_TOKEN_BYTES, TRV_OUT_OF_RANGE,
                "expected a token of at most %d bytes, found %zu", TRV_LIMIT_TOKEN_BYTES,
                text.size);
    *out_size = (uint16_t)text.size;
    return append_text(builder, text, out_at);
}

trv_status trv_vocabulary_put(trv_vocabulary_builder *builder, int64_t token, trv_string name,
                              uint32_t flags) {
    trv_vocabulary *vocabulary = builder->vocabulary;
    TRV_REQUIRE(token >= 0 && (uint64_t)token < builder->token_capacity, TRV_INVALID_DATA,
                "the token '%.*s' has the id %lld, which is out of range", TRV_SHOW(name),
                (long long)token);

    trv_token_record *record = &vocabulary->tokens[token];
    TRV_REQUIRE(record->flags == 0, TRV_INVALID_DATA,
                "the tokens '%.*s' and '%.*s' share the id %d",
                TRV_SHOW(trv_vocabulary_name(vocabulary, token)), TRV_SHOW(name), (int)token);
    TRV_TRY(append_token_text(builder, name, &record->name_at, &record->name_size));
    record->flags = flags;
    vocabulary->header.token_count = TRV_MAX(vocabulary->header.token_count, (uint32_t)token + 1);

    uint64_t hash = trv_hash(0, name.data, name.size);
    *find_name_slot(vocabulary, name, hash) = ((uint32_t)hash & ~ID_MASK) | (uint32_t)(token + 1);
    return TRV_OK;
}

bool trv_vocabulary_put_merge(trv_vocabulary_builder *builder, trv_string left, trv_string right,
                              trv_writer *scratch) {
    trv_vocabulary *vocabulary = builder->vocabulary;
    trv_writer_truncate(scratch, 0);
    trv_write_string(scratch, left);
    trv_write_string(scratch, right);

    int32_t first = trv_vocabulary_find(vocabulary, left);
    int32_t second = trv_vocabulary_find(vocabulary, right);
    int32_t result = trv_vocabulary_find(vocabulary, trv_writer_string(scratch));
    if (first == TRV_NO_TOKEN || second == TRV_NO_TOKEN || result == TRV_NO_TOKEN) {
        return false;
    }

    // Plain text must never merge into a control token.
    if (!(trv_vocabulary_flags(vocabulary, result) & TRV_TOKEN_CONTROL)) {
        uint64_t pair = pair_of(first, second);
        uint32_t rank = vocabulary->header.merge_count++;
        vocabulary->merge_results[rank] = result;
        *find_merge_slot(vocabulary, pair) = pair << RANK_BITS | (rank + 1);
    }
    return true;
}

trv_status trv_vocabulary_put_bytes(trv_vocabulary_builder *builder, int32_t token,
                                    trv_string bytes) {
    trv_token_record *record = &builder->vocabulary->tokens[token];
    if (trv_string_equal(bytes, trv_vocabulary_name(builder->vocabulary, token))) {
        record->bytes_at = record->name_at;
        record->bytes_size = record->name_size;
        return TRV_OK;
    }
    return append_token_text(builder, bytes, &record->bytes_at, &record->bytes_size);
}

trv_status trv_vocabulary_put_settings(trv_vocabulary_builder *builder, trv_string settings) {
    trv_vocabulary_header *header = &builder->vocabulary->header;
    header->settings_size = (uint32_t)settings.size;
    return append_text(builder, settings, &header->settings_at);
}
