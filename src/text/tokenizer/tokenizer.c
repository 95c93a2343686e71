// The calls on an open tokenizer.
#include "base/arithmetic.h"
#include "text/detokenizer.h"
#include "text/tokenizer/handle.h"

trv_tokenizer *trv_tokenizer_retain(trv_tokenizer *tokenizer) {
    if (tokenizer) {
        trv_refcount_retain(&tokenizer->references);
    }
    return tokenizer;
}

void trv_tokenizer_release(trv_tokenizer *tokenizer) {
    if (tokenizer && trv_refcount_release(&tokenizer->references)) {
        trv_writer_free(&tokenizer->text);
        trv_arena_clear(&tokenizer->arena);
        trv_runtime_free_handle(tokenizer->runtime, tokenizer);
    }
}

size_t trv_tokenizer_vocabulary_size(const trv_tokenizer *tokenizer) {
    return tokenizer ? tokenizer->vocabulary.header.token_count : 0;
}

static trv_status check_flags(uint32_t flags) {
    uint32_t unknown = flags & ~(uint32_t)(TRV_ADD_SPECIAL_TOKENS | TRV_IGNORE_CONTROL_TOKENS);
    TRV_REQUIRE(unknown == 0, TRV_INVALID_ARGUMENT, "unknown tokenizer flags 0x%X", unknown);
    return TRV_OK;
}

static trv_status check_token(const trv_tokenizer *tokenizer, int32_t token) {
    uint32_t count = tokenizer->vocabulary.header.token_count;
    TRV_REQUIRE((uint32_t)token < count, TRV_OUT_OF_RANGE, "expected a token id below %u, found %d",
                count, token);
    return TRV_OK;
}

trv_status trv_tokenizer_encode(const trv_tokenizer *tokenizer, const char *text, size_t size,
                                uint32_t flags, int32_t *tokens, size_t capacity,
                                size_t *out_count) {
    TRV_REQUIRE_ARGUMENT(out_count);
    *out_count = 0;
    TRV_REQUIRE_ARGUMENT(tokenizer);
    if (size > 0) {
        TRV_REQUIRE_ARGUMENT(text);
    }
    if (capacity > 0) {
        TRV_REQUIRE_ARGUMENT(tokens);
    }
    TRV_TRY(check_flags(flags));

    const trv_allocator *allocator = &tokenizer->runtime->allocator;
    trv_token_array all = {0};
    trv_marked_text marked = {{size > 0 ? text : "", size}};
    trv_status status = trv_tokenizer_append(tokenizer, marked, flags, allocator, &all);

    if (all.count > 0 && capacity > 0) {
        memcpy(tokens, all.items, TRV_MIN(all.count, capacity) * sizeof *tokens);
    }
    *out_count = all.count;
    trv_free(allocator, all.items);
    return status;
}

// Copies as many whole characters as fit before a NUL.
static void copy_text(trv_string whole, char *text, size_t capacity) {
    size_t size = TRV_MIN(whole.size, capacity - 1);
    while (size > 0 && size < whole.size && (whole.data[size] & 0xC0) == 0x80) {
        size--;
    }
    memcpy(text, whole.data, size);
    text[size] = '\0';
}

trv_status trv_tokenizer_decode(const trv_tokenizer *tokenizer, const int32_t *tokens, size_t count,
                                uint32_t flags, char *text, size_t capacity, size_t *out_size) {
    TRV_REQUIRE_ARGUMENT(out_size);
    *out_size = 0;
    TRV_REQUIRE_ARGUMENT(tokenizer);
    if (count > 0) {
        TRV_REQUIRE_ARGUMENT(tokens);
    }
    if (capacity > 0) {
        TRV_REQUIRE_ARGUMENT(text);
    }
    TRV_TRY(check_flags(flags));
    for (size_t i = 0; i < count; i++) {
        TRV_TRY(check_token(tokenizer, tokens[i]));
    }

    trv_writer whole = {&tokenizer->runtime->allocator};
    trv_detokenizer detokenizer = trv_detokenizer_start(tokenizer, flags);
    for (size_t i = 0; i < count; i++) {
        trv_detokenizer_push(&detokenizer, tokens[i], &whole);
    }
    trv_detokenizer_finish(&detokenizer, &whole);

    trv_status status = trv_writer_status(&whole);
    if (!status && capacity > 0) {
        copy_text(trv_writer_string(&whole), text, capacity);
    }
    *out_size = status ? 0 : whole.bytes.count;
    trv_writer_free(&whole);
    return status;
}

trv_status trv_tokenizer_token_bytes(const trv_tokenizer *tokenizer, int32_t token,
                                     const char **out_bytes, size_t *out_size) {
    TRV_REQUIRE_ARGUMENT(out_bytes);
    TRV_REQUIRE_ARGUMENT(out_size);
    *out_bytes = NULL;
    *out_size = 0;
    TRV_REQUIRE_ARGUMENT(tokenizer);
    TRV_TRY(check_token(tokenizer, token));

    trv_string bytes = trv_token_bytes(tokenizer, token);
    *out_bytes = bytes.data;
    *out_size = bytes.size;
    return TRV_OK;
}

static void add_frame(trv_token_layout *layout, const trv_token_frame *frame) {
    for (size_t i = 0; i < frame->count; i++) {
        layout->parts[layout->count++].token = frame->tokens[i];
    }
}

trv_token_layout trv_tokenizer_layout(const trv_tokenizer *tokenizer, bool is_pair) {
    const trv_vocabulary_header *header = &tokenizer->vocabulary.header;
    if (is_pair) {
        return header->pair;
    }

    trv_token_layout layout = {0};
    add_frame(&layout, &header->before);
    layout.parts[layout.count++].token = TRV_FIRST_TEXT;
    add_frame(&layout, &header->after);
    return layout;
}

trv_string trv_token_bytes(const trv_tokenizer *tokenizer, int32_t token) {
    return trv_vocabulary_bytes(&tokenizer->vocabulary, token);
}

trv_string trv_token_name(const trv_tokenizer *tokenizer, int32_t token) {
    return trv_vocabulary_name(&tokenizer->vocabulary, token);
}

int32_t trv_token_find(const trv_tokenizer *tokenizer, trv_string name) {
    return trv_vocabulary_find(&tokenizer->vocabulary, name);
}

bool trv_token_is_control(const trv_tokenizer *tokenizer, int32_t token) {
    return trv_vocabulary_flags(&tokenizer->vocabulary, token) & TRV_TOKEN_CONTROL;
}

int32_t trv_token_with_role(const trv_tokenizer *tokenizer, trv_token_role role) {
    return tokenizer->vocabulary.header.roles[role];
}

trv_runtime *trv_tokenizer_runtime(const trv_tokenizer *tokenizer) {
    return tokenizer->runtime;
}
