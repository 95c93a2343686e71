#include "llm/encoders/passage.h"

#include "base/arithmetic.h"
#include "base/runtime.h"

// A prompt and its text are tokenized as one, since a token may span them.
static trv_status tokenize(trv_passage_maker *maker, const char *prompt, trv_text text,
                           trv_token_array *tokens) {
    const trv_encoder *encoder = maker->encoder;
    TRV_REQUIRE(text.data || text.size == 0, TRV_INVALID_ARGUMENT, "its bytes are NULL");
    trv_string whole = {text.data ? text.data : "", text.size};
    if (prompt[0]) {
        trv_writer_truncate(&maker->prompted, 0);
        trv_write_text(&maker->prompted, prompt);
        trv_write_string(&maker->prompted, whole);
        TRV_TRY(trv_writer_status(&maker->prompted));
        whole = trv_writer_string(&maker->prompted);
    }

    tokens->count = 0;
    return trv_tokenizer_append(encoder->info.tokenizer, (trv_marked_text){whole},
                                encoder->tokenizer_flags, &encoder->runtime->allocator, tokens);
}

// As sentence-transformers counts them: those of the prompt alone, but for a special one at the
// end.
static trv_status count_prompt_tokens(trv_passage_maker *maker) {
    const trv_token_layout *layout = &maker->encoder->layout;
    TRV_TRY(trv_annotate(tokenize(maker, maker->prompt, (trv_text){0}, &maker->tokens[0]),
                         "the prompt"));
    bool ends_in_special = layout->parts[layout->count - 1].token >= 0;
    maker->prompt_tokens = maker->tokens[0].count + layout->count - 1 - ends_in_special;
    return TRV_OK;
}

trv_status trv_passage_maker_start(trv_passage_maker *maker, const trv_encoding_options *options,
                                   const trv_text *query) {
    const trv_encoder *encoder = maker->encoder;
    maker->prompted.allocator = &encoder->runtime->allocator;
    maker->prompt = options->prompt ? options->prompt : encoder->default_prompt;
    if (options->prompt_name) {
        TRV_REQUIRE(!options->prompt, TRV_INVALID_ARGUMENT,
                    "expected a prompt or the name of one, found both");
        TRV_TRY(
            trv_encoder_find_prompt(encoder, trv_string_of(options->prompt_name), &maker->prompt));
    }

    if (query) {
        return trv_annotate(tokenize(maker, maker->prompt, *query, &maker->tokens[0]), "the query");
    }
    return maker->prompt[0] && !encoder->pools_prompt ? count_prompt_tokens(maker) : TRV_OK;
}

void trv_passage_maker_free(trv_passage_maker *maker) {
    const trv_allocator *allocator = &maker->encoder->runtime->allocator;
    trv_free(allocator, maker->prompted.bytes.items);
    trv_free(allocator, maker->tokens[0].items);
    trv_free(allocator, maker->tokens[1].items);
}

// The longer text is cut first. If both must be, they share the room, and the longer one, or else
// the second, gets an odd token.
static void share_room(size_t room, size_t counts[2]) {
    size_t longer = counts[0] <= counts[1];
    counts[!longer] = TRV_MIN(counts[!longer], counts[0] + counts[1] > room ? room / 2 : room);
    counts[longer] = TRV_MIN(counts[longer], room - counts[!longer]);
}

static trv_status lay_out(const trv_passage_maker *maker, const size_t kept[2],
                          trv_passage *passage) {
    const trv_encoder *encoder = maker->encoder;
    TRV_TRY(TRV_NEW(&encoder->runtime->allocator, passage->tokens,
                    encoder->layout.count + kept[0] + kept[1]));

    size_t count = 0;
    for (size_t i = 0; i < encoder->layout.count; i++) {
        trv_layout_part part = encoder->layout.parts[i];
        if (part.token >= 0) {
            passage->tokens[count++] = part;
            continue;
        }

        size_t text = part.token == TRV_SECOND_TEXT;
        const trv_token_array *tokens = &maker->tokens[text];
        size_t first = encoder->cuts_left ? tokens->count - kept[text] : 0;
        for (size_t k = 0; k < kept[text]; k++) {
            passage->tokens[count++] = (trv_layout_part){tokens->items[first + k], part.type};
        }
    }
    passage->usage.tokens = count;
    return TRV_OK;
}

trv_status trv_passage_make(trv_passage_maker *maker, trv_text text, trv_passage *out_passage) {
    const trv_encoder *encoder = maker->encoder;
    bool is_pair = encoder->info.task == TRV_ENCODER_RERANKS;
    TRV_TRY(tokenize(maker, is_pair ? "" : maker->prompt, text, &maker->tokens[is_pair]));

    size_t kept[2] = {maker->tokens[0].count, maker->tokens[1].count};
    size_t total = kept[0] + kept[1];
    share_room(encoder->text_room, kept);
    out_passage->usage.cut_tokens = total - kept[0] - kept[1];
    TRV_TRY(lay_out(maker, kept, out_passage));

    size_t count = out_passage->usage.tokens;
    TRV_REQUIRE(count > 0, TRV_INVALID_ARGUMENT, "it has no tokens");
    out_passage->unpooled = TRV_MIN(maker->prompt_tokens, count - 1);
    for (size_t i = 0; i < count; i++) {
        TRV_REQUIRE((size_t)out_passage->tokens[i].token < encoder->vocabulary_size,
                    TRV_OUT_OF_RANGE, "the tokenizer gives the id %d, but the model has %zu",
                    out_passage->tokens[i].token, encoder->vocabulary_size);
    }
    return TRV_OK;
}
