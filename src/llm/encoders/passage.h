// A passage is a text or a pair as the model takes it: tokenized, cut to the limit, and with its
// special tokens.
#ifndef TRV_LLM_ENCODERS_PASSAGE_H
#define TRV_LLM_ENCODERS_PASSAGE_H

#include "base/writer.h"
#include "llm/encoders/encoder.h"

typedef struct trv_passage {
    trv_layout_part *tokens; // From the runtime's allocator.
    trv_text_usage usage;
    size_t unpooled; // How many of its first tokens the pooling leaves out.
    size_t index;    // Among the call's texts.
} trv_passage;

// What the passages of one call have in common. Start with `trv_passage_maker maker = {encoder}`.
typedef struct trv_passage_maker {
    const trv_encoder *encoder;
    const char *prompt;
    size_t prompt_tokens; // That are not pooled.
    trv_writer prompted;
    trv_token_array tokens[2]; // Of the first text and of the second, uncut.
} trv_passage_maker;

// `query` is a reranker's first text, and NULL for a model that embeds.
TRV_MUST_USE trv_status trv_passage_maker_start(trv_passage_maker *maker,
                                                const trv_encoding_options *options,
                                                const trv_text *query);
void trv_passage_maker_free(trv_passage_maker *maker);

// The passage's tokens are the caller's to free, after a failure too.
TRV_MUST_USE trv_status trv_passage_make(trv_passage_maker *maker, trv_text text,
                                         trv_passage *out_passage);

#endif
