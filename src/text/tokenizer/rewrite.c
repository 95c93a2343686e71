// The steps that rewrite a text.
//
// Each walks its input once, and keeps or replaces one stretch after another. The edges of the
// message spans move along. An edge inside a replaced stretch moves outwards, so that whatever
// came from a message is still in a span.
#include "base/arithmetic.h"
#include "base/utf8.h"
#include "text/tokenizer/step.h"
#include "text/tokenizer/unicode.h"

typedef struct rewriter {
    trv_text_piece *piece;
    trv_writer *output;
    size_t at;          // In the input.
    size_t moved_edges; // Span i has edges 2i and 2i + 1.
    bool is_out_of_room;
} rewriter;

// Moves the edges in the input up to `end`, whose output was written from `output_start` on.
static void advance(rewriter *rewrite, size_t end, size_t output_start, bool is_kept) {
    trv_text_piece *piece = rewrite->piece;
    for (; rewrite->moved_edges < 2 * piece->span_count; rewrite->moved_edges++) {
        trv_text_span *span = &piece->spans[rewrite->moved_edges / 2];
        bool is_end = rewrite->moved_edges % 2;
        size_t *edge = is_end ? &span->end : &span->start;
        if (*edge >= end + is_end) {
            break;
        }

        if (is_kept) {
            *edge = output_start + *edge - rewrite->at;
        } else {
            *edge = is_end ? rewrite->output->bytes.count : output_start;
        }
    }
    rewrite->at = end;
}

static void keep(rewriter *rewrite, size_t end) {
    size_t output_start = rewrite->output->bytes.count;
    trv_write(rewrite->output, rewrite->piece->text.data + rewrite->at, end - rewrite->at);
    advance(rewrite, end, output_start, true);
}

static void replace(rewriter *rewrite, size_t end, trv_string text) {
    size_t growth = text.size - TRV_MIN(text.size, end - rewrite->at);
    rewrite->is_out_of_room |= growth > *rewrite->piece->room;
    if (rewrite->is_out_of_room) {
        return;
    }
    *rewrite->piece->room -= growth;

    size_t output_start = rewrite->output->bytes.count;
    if (end > 0 && output_start + text.size == 0) {
        rewrite->piece->is_first = false;
    }
    trv_write_string(rewrite->output, text);
    advance(rewrite, end, output_start, false);
}

static trv_status replace_matches(rewriter *rewrite, const trv_step *step, trv_searcher *searcher) {
    trv_search search = {&step->pattern, rewrite->piece->text};

    TRV_TRY(trv_search_next(searcher, &search));
    while (search.found) {
        keep(rewrite, search.match.start);
        if (step->kind == TRV_STEP_SURROUND) {
            replace(rewrite, search.match.start, step->text);
            keep(rewrite, search.match.end);
        }
        replace(rewrite, search.match.end, step->text);
        TRV_TRY(trv_search_next(searcher, &search));
    }
    return TRV_OK;
}

static bool starts_with(const trv_text_piece *piece, trv_string start) {
    return trv_string_equal(trv_string_slice(piece->text, 0, start.size), start);
}

static void add_prefix(rewriter *rewrite, const trv_step *step) {
    const trv_text_piece *piece = rewrite->piece;
    if (step->unless_marked.data && starts_with(piece, step->unless_marked)) {
        replace(rewrite, step->unless_marked.size, (trv_string){"", 0});
    } else if (!(step->only_if_absent && starts_with(piece, step->text)) &&
               (piece->is_first || !step->only_if_first)) {
        replace(rewrite, 0, step->text);
    }
}

// False if the map leaves these bytes as they are.
static bool map_stretch(rewriter *rewrite, const trv_character_map *map, size_t at, size_t size) {
    trv_string text = {rewrite->piece->text.data + at, size};
    if (!trv_character_map_find(map, text, &text)) {
        return false;
    }
    keep(rewrite, at);
    replace(rewrite, at + size, text);
    return true;
}

// As `tokenizers` does it, which is not as SentencePiece does: a short grapheme is looked up whole,
// and any other one character at a time.
static void map_characters(rewriter *rewrite, const trv_character_map *map) {
    const size_t longest_whole = 5;
    trv_string text = rewrite->piece->text;
    for (size_t at = 0, end = 0; at < text.size; at = end) {
        end = at + trv_grapheme_size((trv_string){text.data + at, text.size - at});
        if ((end - at <= longest_whole && map_stretch(rewrite, map, at, end - at)) ||
            end - at == 1) {
            continue;
        }
        for (size_t size = 0; at < end; at += size) {
            trv_utf8_decode((trv_string){text.data + at, end - at}, &size);
            map_stretch(rewrite, map, at, size);
        }
    }
}

static void lowercase(rewriter *rewrite) {
    trv_string text = rewrite->piece->text;
    while (rewrite->at < text.size) {
        size_t size = 0;
        size_t output_start = rewrite->output->bytes.count;
        int32_t character = trv_utf8_decode(trv_string_slice(text, rewrite->at, SIZE_MAX), &size);
        trv_write_lowercase(rewrite->output, character);
        advance(rewrite, rewrite->at + size, output_start, false);
    }
}

static void spell_bytes(rewriter *rewrite) {
    trv_string text = rewrite->piece->text;
    for (size_t at = 0; at < text.size; at++) {
        int32_t character = trv_byte_to_character(text.data[at]);
        if (character >= 0x80) {
            char spelling[2] = {(char)(0xC0 | character >> 6), (char)(0x80 | (character & 0x3F))};
            keep(rewrite, at);
            replace(rewrite, at + 1, (trv_string){spelling, 2});
        }
    }
}

// Replaces only the bytes that differ, so that a span's edge moves no further than it must.
static void replace_difference(rewriter *rewrite, trv_text_span run, trv_string text) {
    const char *input = rewrite->piece->text.data;
    while (run.start < run.end && text.size > 0 && input[run.start] == text.data[0]) {
        run.start++;
        text = (trv_string){text.data + 1, text.size - 1};
    }
    while (run.start < run.end && text.size > 0 && input[run.end - 1] == text.data[text.size - 1]) {
        run.end--;
        text.size--;
    }

    keep(rewrite, run.start);
    replace(rewrite, run.end, text);
}

// ASCII is the same in every form, and never combines with what is before it. So only the runs of
// other characters are normalized, each with the character before it.
static trv_status normalize_form(rewriter *rewrite, const trv_step *step) {
    trv_string text = rewrite->piece->text;
    trv_writer normalized = {rewrite->output->allocator};
    trv_code_points scratch = {0};

    trv_status status = TRV_OK;
    for (size_t start = 0, end = 0; start < text.size && !status; start = end) {
        end = start + 1;
        while (end < text.size && (text.data[end] & 0x80)) {
            end++;
        }
        if (end - start > 1) {
            trv_writer_truncate(&normalized, 0);
            status = trv_write_normalized(&normalized, trv_string_slice(text, start, end),
                                          step->composes, step->is_compatible, &scratch);
            replace_difference(rewrite, (trv_text_span){start, end},
                               trv_writer_string(&normalized));
        }
    }

    trv_free(normalized.allocator, scratch.items);
    trv_writer_free(&normalized);
    return status;
}

trv_status trv_step_rewrite(const trv_step *step, trv_searcher *searcher, trv_text_piece *piece,
                            trv_writer *output) {
    rewriter rewrite = {piece, output};
    trv_writer_truncate(output, 0);

    if (piece->text.size == 0) {
        return TRV_OK;
    }
    if (step->kind == TRV_STEP_REPLACE || step->kind == TRV_STEP_SURROUND) {
        TRV_TRY(replace_matches(&rewrite, step, searcher));
    } else if (step->kind == TRV_STEP_UNICODE_FORM) {
        TRV_TRY(normalize_form(&rewrite, step));
    } else if (step->kind == TRV_STEP_LOWERCASE) {
        lowercase(&rewrite);
    } else if (step->kind == TRV_STEP_BYTE_LEVEL) {
        spell_bytes(&rewrite);
    } else if (step->kind == TRV_STEP_CHARACTER_MAP) {
        map_characters(&rewrite, &step->map);
    } else {
        add_prefix(&rewrite, step);
    }

    TRV_REQUIRE(!rewrite.is_out_of_room, TRV_OUT_OF_RANGE,
                "the tokenizer's steps make a text more than %d times as long",
                TRV_LIMIT_TEXT_GROWTH);
    keep(&rewrite, piece->text.size);
    piece->text = trv_writer_string(output);
    return trv_writer_status(output);
}

trv_status trv_steps_rewrite(const trv_step_array *steps, trv_searcher *searcher,
                             trv_text_piece *piece, trv_writer outputs[2]) {
    for (size_t i = 0; i < steps->count; i++) {
        TRV_TRY(trv_step_rewrite(&steps->items[i], searcher, piece, &outputs[i % 2]));
    }
    return TRV_OK;
}
