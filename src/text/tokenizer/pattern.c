// Patterns, on PCRE2's interpreter: its compiler to machine code would need executable memory.
#include "text/tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/arithmetic.h"
#include "base/limits.h"
#include "base/utf8.h"
#include "text/tokenizer/oniguruma.h"

static void *allocate_for_pcre(size_t size, void *allocator) {
    return trv_allocate_aligned(allocator, size, 1);
}

static void free_for_pcre(void *memory, void *allocator) {
    trv_free(allocator, memory);
}

// Objects made from the context copy it, so it can be freed before them.
static pcre2_general_context *create_memory_context(const trv_allocator *allocator) {
    return pcre2_general_context_create(allocate_for_pcre, free_for_pcre, (void *)allocator);
}

static trv_status pcre_failure(int error, trv_code code) {
    if (error == PCRE2_ERROR_NOMEMORY || error == PCRE2_ERROR_HEAP_FAILED) {
        return trv_out_of_memory();
    }

    PCRE2_UCHAR message[128] = {0};
    pcre2_get_error_message(error, message, sizeof message);
    return trv_fail(code, "%s", (const char *)message);
}

static trv_status compile(trv_arena *arena, trv_string source, trv_writer *translated,
                          trv_pattern *out_pattern) {
    TRV_REQUIRE(source.size <= TRV_LIMIT_PATTERN_BYTES, TRV_OUT_OF_RANGE,
                "expected at most %d bytes, found %zu", TRV_LIMIT_PATTERN_BYTES, source.size);
    TRV_TRY(trv_translate_oniguruma(source, translated));

    pcre2_general_context *memory = create_memory_context(&arena->allocator);
    pcre2_compile_context *context = memory ? pcre2_compile_context_create(memory) : NULL;
    TRV_TRY(TRV_ALLOCATED(context));
    pcre2_set_newline(context, PCRE2_NEWLINE_LF);

    int error = 0;
    PCRE2_SIZE offset = 0;
    trv_string text = trv_writer_string(translated);
    uint32_t options = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
    out_pattern->code =
        pcre2_compile((PCRE2_SPTR)text.data, text.size, options, &error, &offset, context);
    return out_pattern->code ? TRV_OK : pcre_failure(error, TRV_UNSUPPORTED);
}

trv_status trv_pattern_compile(trv_arena *arena, trv_string source, trv_pattern *out_pattern) {
    *out_pattern = (trv_pattern){0};
    trv_writer translated = {arena->parent};
    trv_status status = compile(arena, source, &translated, out_pattern);
    trv_writer_free(&translated);
    return trv_annotate(status, "the pattern '%.*s'", TRV_SHOW(source));
}

static trv_status prepare_searcher(trv_searcher *searcher) {
    if (searcher->match && searcher->limits) {
        return TRV_OK;
    }

    trv_searcher_free(searcher);
    pcre2_general_context *memory = create_memory_context(searcher->allocator);
    TRV_TRY(TRV_ALLOCATED(memory));
    searcher->match = pcre2_match_data_create(1, memory);
    searcher->limits = pcre2_match_context_create(memory);
    pcre2_general_context_free(memory);
    return TRV_ALLOCATED(searcher->match && searcher->limits);
}

void trv_searcher_free(trv_searcher *searcher) {
    pcre2_match_data_free(searcher->match);
    pcre2_match_context_free(searcher->limits);
    *searcher = (trv_searcher){searcher->allocator};
}

static trv_status search_from(trv_searcher *searcher, trv_search *search, size_t start) {
    TRV_TRY(prepare_searcher(searcher));

    uint64_t steps = TRV_LIMIT_PATTERN_STEPS + 64 * (uint64_t)search->text.size;
    pcre2_set_match_limit(searcher->limits, (uint32_t)TRV_MIN(steps, UINT32_MAX));

    // In KiB. A step of an ordinary pattern keeps about 128 bytes, and each of its groups adds 16.
    pcre2_set_heap_limit(searcher->limits, (uint32_t)TRV_MIN(steps / 4, UINT32_MAX));
    int result =
        pcre2_match(search->pattern->code, (PCRE2_SPTR)search->text.data, search->text.size, start,
                    PCRE2_NO_UTF_CHECK, searcher->match, searcher->limits);
    if (result < 0 && result != PCRE2_ERROR_NOMATCH) {
        return trv_annotate(pcre_failure(result, TRV_OUT_OF_RANGE), "a pattern of the tokenizer");
    }

    const PCRE2_SIZE *offsets = pcre2_get_ovector_pointer(searcher->match);
    search->found = result >= 0;
    if (search->found) {
        search->match = (trv_text_span){offsets[0], offsets[1]};
    }
    return TRV_OK;
}

trv_status trv_search_next(trv_searcher *searcher, trv_search *search) {
    size_t start = search->match.end;
    if (!search->pattern->code) {
        trv_string literal = search->pattern->literal;
        size_t at = literal.size > 0 ? trv_string_find(search->text, literal, start) : SIZE_MAX;
        search->found = at != SIZE_MAX;
        search->match = search->found ? (trv_text_span){at, at + literal.size} : search->match;
        return TRV_OK;
    }

    bool follows_match = search->found;
    if (follows_match && start == search->text.size) {
        search->found = false;
        return TRV_OK;
    }

    TRV_TRY(search_from(searcher, search, start));
    if (follows_match && search->found && search->match.end == start) {
        size_t size = 0;
        trv_utf8_decode(trv_string_slice(search->text, start, SIZE_MAX), &size);
        return search_from(searcher, search, start + size);
    }
    return TRV_OK;
}
