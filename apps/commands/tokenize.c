// `trivet tokenize`: the ids that a model's own tokenizer gives for a text.
#include <inttypes.h>
#include <stdio.h>

#include "command.h"
#include "device.h"
#include "hub/hub.h"
#include "language/model.h"
#include "output.h"

static bool no_special;
static bool plain;
static bool show_pieces;

static const option tokenize_options[] = {
    {0, "no-special", NULL, "Add no tokens around the text, such as <s>", .flag = &no_special},
    {0, "plain", NULL, "Read the names of control tokens as ordinary text", .flag = &plain},
    {0, "pieces", NULL, "Show each token's text", .flag = &show_pieces},
    {0},
};

static trv_status print_pieces(const trv_tokenizer *tokenizer, token_list tokens) {
    for (size_t i = 0; i < tokens.count; i++) {
        const char *bytes = NULL;
        size_t size = 0;
        TRY(trv_tokenizer_token_bytes(tokenizer, tokens.items[i], &bytes, &size));

        if (wants_json()) {
            put_bytes(NULL, bytes, size);
        } else {
            printf("%" PRId32 "\t", tokens.items[i]);
            fputs(json_quote(bytes, size), stdout);
            putchar('\n');
        }
    }
    return TRV_OK;
}

static trv_status print_json(const trv_tokenizer *tokenizer, token_list tokens) {
    put_open(NULL, '{');
    put_tokens("tokens", tokens.items, tokens.count);
    if (show_pieces) {
        put_open("pieces", '[');
        TRY(print_pieces(tokenizer, tokens));
        put_close(']');
    }
    put_close('}');
    return TRV_OK;
}

static trv_status tokenize(const trv_tokenizer *tokenizer, input_text text) {
    uint32_t flags =
        (no_special ? 0 : TRV_ADD_SPECIAL_TOKENS) | (plain ? TRV_IGNORE_CONTROL_TOKENS : 0);
    token_list tokens = {0};
    TRY(encode_text(tokenizer, text, flags, &tokens));

    if (wants_json()) {
        return print_json(tokenizer, tokens);
    }
    if (show_pieces) {
        return print_pieces(tokenizer, tokens);
    }

    print_ids(tokens);
    return TRV_OK;
}

static trv_status run(text_list operands) {
    input_text text = {0};
    const char *path = NULL;
    trv_runtime *runtime = NULL;
    TRY(read_prompt(KEEP_LINE_ENDS, &text));
    TRY(find_model(operands.items[0], NEED_TOKENIZER, &path));
    TRY(open_runtime(&runtime));

    trv_tokenizer *tokenizer = NULL;
    trv_status status = trv_tokenizer_load(runtime, path, &tokenizer);
    if (!status) {
        status = tokenize(tokenizer, text);
    }

    trv_tokenizer_release(tokenizer);
    trv_runtime_release(runtime);
    return status;
}

const command tokenize_command = {
    .name = "tokenize",
    .operands = "MODEL",
    .summary = "Print the token ids of a text",
    .example = "openai-community/gpt2 -p 'Hello, world' --pieces",
    .least_operands = 1,
    .most_operands = 1,
    .options = {prompt_options, tokenize_options, runtime_options, hub_options, output_options},
    .run = run,
};
