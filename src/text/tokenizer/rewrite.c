// The steps that rewrite a text.
//
// Each walks its input once, and keeps or replaces one stretch after another. The edges of the
// message spans move along. An edge inside a replaced stretch moves outwards, so that whatever
// came from a message is still in a span.
#include "base/utf8.h"
#include "text/tokenizer/step.h"
#include "text/tokenizer/unicode.h"

typedef struct rewriter {
    trv_piece *piece;
    trv_writer *output;
    size_t at;          // In the input.
    size_t moved_edges; // Span i has edges 2i and 2i + 1.
} rewriter;

// Moves the edges in the input up to `end`, whose output was written from `output_start` on.
static void advance(rewriter *rewrite, size_t end, size_t output_start, bool is_kept) {
    trv_piece *piece = rewrite->piece;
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
        replace(rewrite, search.match.end, step->text);
        TRV_TRY(trv_search_next(searcher, &search));
    }
    return TRV_OK;
}

static bool wants_prefix(const trv_step *step, const trv_piece *piece) {
    bool is_present =
        trv_string_equal(trv_string_slice(piece->text, 0, step->text.size), step->text);
    return !(step->only_if_absent && is_present) && (piece->is_first || !step->only_if_first);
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

trv_status trv_step_rewrite(const trv_step *step, trv_searcher *searcher, trv_piece *piece,
                            trv_writer *output) {
    rewriter rewrite = {piece, output};
    trv_writer_truncate(output, 0);

    if (piece->text.size == 0) {
        return TRV_OK;
    }
    if (step->kind == TRV_STEP_REPLACE) {
        TRV_TRY(replace_matches(&rewrite, step, searcher));
    } else if (step->kind == TRV_STEP_UNICODE_FORM) {
        TRV_TRY(normalize_form(&rewrite, step));
    } else if (step->kind == TRV_STEP_LOWERCASE) {
        lowercase(&rewrite);
    } else if (step->kind == TRV_STEP_BYTE_LEVEL) {
        spell_bytes(&rewrite);
    } else if (wants_prefix(step, piece)) {
        replace(&rewrite, 0, step->text);
    }

    keep(&rewrite, piece->text.size);
    piece->text = trv_writer_string(output);
    return trv_writer_status(output);
}

trv_status trv_steps_rewrite(const trv_step_array *steps, trv_searcher *searcher, trv_piece *piece,
                             trv_writer outputs[2]) {
    for (size_t i = 0; i < steps->count; i++) {
        TRV_TRY(trv_step_rewrite(&steps->items[i], searcher, piece, &outputs[i % 2]));
    }
    return TRV_OK;
}
