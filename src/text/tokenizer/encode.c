// Encodes a text, in the order that the `tokenizers` library does:
//
//   cut at added tokens -> normalize -> cut at normalized added tokens -> pre-tokenize -> model
//
// Each part goes all the way through before the next is cut, so no list of words is ever held.
#include "base/arithmetic.h"
#include "base/utf8.h"
#include "text/tokenizer/handle.h"

typedef TRV_ARRAY(trv_text_span) span_array;

typedef struct encoder {
    const trv_tokenizer *tokenizer;
    bool ignores_control;
    bool lowercases;
    trv_word_output output;
    trv_searcher searcher;
    span_array spans; // Those of the part being normalized.
    trv_writer lowercased;
    trv_writer normalized[2];
    trv_writer rewritten[TRV_LIMIT_TOKENIZER_STEPS];
    size_t step; // The pre-tokenizer's next.
} encoder;

// Takes a piece through the rest of the pre-tokenizer, and then through the model.
static trv_status pre_tokenize(void *context, trv_text_piece piece) {
    encoder *encoding = context;
    const trv_pipeline *pipeline = &encoding->tokenizer->pipeline;

    for (size_t i = encoding->step; i < pipeline->pre_tokenizer.count; i++) {
        const trv_step *step = &pipeline->pre_tokenizer.items[i];
        if (step->kind == TRV_STEP_SPLIT) {
            size_t outer_step = encoding->step;
            encoding->step = i + 1;
            TRV_TRY(trv_step_split(step, &encoding->searcher, piece, pre_tokenize, encoding));
            encoding->step = outer_step;
            return TRV_OK;
        }
        TRV_TRY(trv_step_rewrite(step, &encoding->searcher, &piece, &encoding->rewritten[i]));
    }
    return piece.text.size > 0
               ? pipeline->model->encode(pipeline->model_state, piece.text, &encoding->output)
               : TRV_OK;
}

static trv_status push_token(encoder *encoding, int32_t token) {
    return TRV_ARRAY_PUSH(encoding->output.allocator, encoding->output.tokens, token);
}

// Encodes the bytes of `whole` in `range`, which has no added token of the kind being searched.
typedef trv_status encode_gap(encoder *encoding, trv_text_piece *whole, trv_text_span range);

static trv_status cut_at_added(encoder *encoding, const trv_added_tokens *tokens,
                               trv_text_piece piece, encode_gap *encode) {
    trv_added_search search = {tokens, piece, encoding->ignores_control};
    size_t done = 0;
    while (trv_added_search_next(&search)) {
        if (done < search.match.start) {
            TRV_TRY(encode(encoding, &piece, (trv_text_span){done, search.match.start}));
        }
        TRV_TRY(push_token(encoding, search.token));
        done = search.match.end;
    }
    return done < piece.text.size ? encode(encoding, &piece, (trv_text_span){done, piece.text.size})
                                  : TRV_OK;
}

static trv_status encode_normalized(encoder *encoding, trv_text_piece *whole, trv_text_span range) {
    return pre_tokenize(encoding, trv_part_of_piece(whole, range));
}

// Copies the spans that reach into `range`, counted from its start. Drops those before it.
static trv_status clip_spans(encoder *encoding, trv_text_piece *whole, trv_text_span range) {
    while (whole->span_count > 0 && whole->spans->end <= range.start) {
        whole->spans++;
        whole->span_count--;
    }

    encoding->spans.count = 0;
    for (size_t i = 0; i < whole->span_count && whole->spans[i].start < range.end; i++) {
        trv_text_span clipped = {TRV_MAX(whole->spans[i].start, range.start) - range.start,
                                 TRV_MIN(whole->spans[i].end, range.end) - range.start};
        if (clipped.start < clipped.end) {
            TRV_TRY(TRV_ARRAY_PUSH(encoding->output.allocator, &encoding->spans, clipped));
        }
    }
    return TRV_OK;
}

static trv_status encode_raw(encoder *encoding, trv_text_piece *whole, trv_text_span range) {
    const trv_tokenizer *tokenizer = encoding->tokenizer;
    trv_text_piece piece = trv_part_of_piece(whole, range);
    TRV_TRY(clip_spans(encoding, whole, range));
    piece.spans = encoding->spans.items;
    piece.span_count = encoding->spans.count;

    if (encoding->lowercases) {
        TRV_TRY(trv_step_rewrite(&(trv_step){TRV_STEP_LOWERCASE}, &encoding->searcher, &piece,
                                 &encoding->lowercased));
    }
    TRV_TRY(trv_steps_rewrite(&tokenizer->pipeline.normalizer, &encoding->searcher, &piece,
                              encoding->normalized));
    return cut_at_added(encoding, &tokenizer->normalized_added, piece, encode_normalized);
}

static trv_status push_frame(encoder *encoding, const trv_token_frame *frame) {
    for (size_t i = 0; i < frame->count; i++) {
        TRV_TRY(push_token(encoding, frame->tokens[i]));
    }
    return TRV_OK;
}

static trv_status encode_text(encoder *encoding, trv_marked_text text, bool is_framed) {
    const trv_tokenizer *tokenizer = encoding->tokenizer;

    // The raw text is never rewritten, so its spans are only read.
    size_t room = trv_room_to_grow(text.text);
    trv_text_piece piece = {text.text, &room, true, (trv_text_span *)text.spans, text.span_count};
    TRV_TRY(is_framed ? push_frame(encoding, &tokenizer->vocabulary.header.before) : TRV_OK);
    TRV_TRY(cut_at_added(encoding, &tokenizer->raw_added, piece, encode_raw));
    return is_framed ? push_frame(encoding, &tokenizer->vocabulary.header.after) : TRV_OK;
}

static void free_encoder(encoder *encoding) {
    trv_free(encoding->output.allocator, encoding->output.scratch.items);
    trv_free(encoding->output.allocator, encoding->spans.items);
    trv_searcher_free(&encoding->searcher);
    trv_writer_free(&encoding->lowercased);
    trv_writer_free(&encoding->normalized[0]);
    trv_writer_free(&encoding->normalized[1]);
    for (size_t i = 0; i < TRV_COUNT_OF(encoding->rewritten); i++) {
        trv_writer_free(&encoding->rewritten[i]);
    }
}

trv_status trv_tokenizer_append(const trv_tokenizer *tokenizer, trv_marked_text text,
                                uint32_t flags, const trv_allocator *allocator,
                                trv_token_array *tokens) {
    size_t valid_size = trv_utf8_valid_size(text.text);
    TRV_REQUIRE(valid_size == text.text.size, TRV_INVALID_DATA,
                "expected UTF-8 text, found the byte 0x%02X at offset %zu",
                (uint8_t)text.text.data[valid_size], valid_size);

    encoder encoding = {tokenizer,
                        flags & TRV_IGNORE_CONTROL_TOKENS,
                        flags & TRV_LOWERCASE_TEXT,
                        {allocator, tokens},
                        {allocator},
                        .lowercased = {allocator},
                        .normalized = {{allocator}, {allocator}}};
    for (size_t i = 0; i < TRV_COUNT_OF(encoding.rewritten); i++) {
        encoding.rewritten[i].allocator = allocator;
    }

    size_t count_before = tokens->count;
    trv_status status = encode_text(&encoding, text, flags & TRV_ADD_SPECIAL_TOKENS);
    if (status) {
        tokens->count = count_before;
    }
    free_encoder(&encoding);
    return status;
}
