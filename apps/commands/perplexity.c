// `trivet perplexity`: exp of the mean of -log p(token | the tokens before it).
//
// A text longer than the context is cut into windows that overlap by one token, so that every token
// but the first is scored exactly once.
#include <math.h>
#include <stdio.h>

#include "command.h"
#include "device.h"
#include "hub/hub.h"
#include "language/model.h"
#include "output.h"

enum {
    ROWS_AT_ONCE = 128
};

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

// Feeds `count` tokens, and scores the one that follows each.
static trv_status score_window(const language_model *loaded, const int32_t *tokens, size_t count,
                               float *logits, double *loss) {
    size_t width = loaded->info->vocabulary_size;
    trv_context_reset(loaded->context);

    for (size_t start = 0; start < count; start += ROWS_AT_ONCE) {
        size_t rows = smaller(ROWS_AT_ONCE, count - start);
        TRY(trv_context_decode_logits(loaded->context, tokens + start, rows, logits, rows * width));

        for (size_t row = 0; row < rows; row++) {
            int32_t next = tokens[start + row + 1];
            if ((size_t)next >= width) {
                return fail("the tokenizer gives the id %d, but the model has %zu", next, width);
            }
            *loss += log_sum_exp(logits + row * width, width) - logits[row * width + next];
        }
    }
    return TRV_OK;
}

static trv_status score(language_model *loaded, void *text) {
    token_list tokens = {0};
    TRY(encode_text(loaded->info->tokenizer, *(input_text *)text, TRV_ADD_SPECIAL_TOKENS, &tokens));
    if (tokens.count < 2) {
        return fail("a perplexity needs at least 2 tokens, and the text has %zu", tokens.count);
    }

    size_t scored = tokens.count - 1;
    size_t window = loaded->info->context_length;
    float *logits = keep(allocate(ROWS_AT_ONCE * loaded->info->vocabulary_size, sizeof *logits));
    double loss = 0;
    for (size_t start = 0; start < scored; start += window) {
        size_t count = smaller(window, scored - start);
        TRY(score_window(loaded, tokens.items + start, count, logits, &loss));
    }

    double perplexity = exp(loss / (double)scored);
    if (wants_json()) {
        put_open(NULL, '{');
        put_real("perplexity", perplexity);
        put_count("scored_tokens", scored);
        put_count("window", window);
        put_close('}');
    } else {
        printf("perplexity %.4f over %zu tokens, in windows of %zu\n", perplexity, scored, window);
    }
    return TRV_OK;
}

static trv_status run(text_list operands) {
    input_text text = {0};
    TRY(read_prompt(AS_IF_TYPED, &text));
    return with_language_model(operands.items[0], WITH_TEXT, score, &text);
}

const command perplexity_command = {
    .name = "perplexity",
    .operands = "MODEL",
    .summary = "Score how well a model predicts a text",
    .example = "openai-community/gpt2 -f article.txt --quant q8_0",
    .least_operands = 1,
    .most_operands = 1,
    .options = {prompt_options, model_options, runtime_options, device_options, hub_options,
                output_options},
    .runs_on_ranks = true,
    .run = run,
};
