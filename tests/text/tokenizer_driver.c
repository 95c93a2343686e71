// Opens the tokenizer at PATH and answers the JSON list of requests on stdin, one line each. A text
// gives [ids, ids with special tokens, decoded, decoded without control tokens]. A list of ids
// gives its text.
//
// Usage: text_tokenizer_driver PATH [CACHE_FOLDER]
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "formats/json.h"
#include "text/detokenizer.h"

static void check(trv_status status) {
    if (status) {
        fprintf(stderr, "%s\n", trv_status_message(status));
        _Exit(1);
    }
}

static void write_tokens(trv_writer *line, const trv_token_array *tokens) {
    trv_json_write_bracket(line, '[');
    for (size_t i = 0; i < tokens->count; i++) {
        trv_json_write_i64(line, tokens->items[i]);
    }
    trv_json_write_bracket(line, ']');
}

static void write_decoded(trv_writer *line, const trv_tokenizer *tokenizer,
                          const trv_token_array *tokens, uint32_t flags) {
    trv_writer text = {line->allocator};
    trv_detokenizer detokenizer = trv_detokenizer_start(tokenizer, flags);
    for (size_t i = 0; i < tokens->count; i++) {
        trv_detokenizer_push(&detokenizer, tokens->items[i], &text);
    }
    trv_detokenizer_finish(&detokenizer, &text);

    trv_json_write_string(line, trv_writer_string(&text));
    trv_writer_free(&text);
}

static void answer(const trv_tokenizer *tokenizer, const trv_json *request, trv_writer *line) {
    trv_token_array tokens = {0};
    if (request->kind == TRV_JSON_STRING) {
        trv_marked_text text = {trv_json_text(request)};
        trv_json_write_bracket(line, '[');
        for (uint32_t flags = 0; flags <= TRV_ADD_SPECIAL_TOKENS; flags++) {
            tokens.count = 0;
            check(trv_tokenizer_append(tokenizer, text, flags, line->allocator, &tokens));
            write_tokens(line, &tokens);
        }
        write_decoded(line, tokenizer, &tokens, 0);
        write_decoded(line, tokenizer, &tokens, TRV_IGNORE_CONTROL_TOKENS);
        trv_json_write_bracket(line, ']');
    } else {
        for (size_t i = 0; i < trv_json_item_count(request); i++) {
            int64_t token = 0;
            check(trv_json_to_i64(&request->items[i], &token));
            check(TRV_ARRAY_PUSH(line->allocator, &tokens, (int32_t)token));
        }
        write_decoded(line, tokenizer, &tokens, 0);
    }
    trv_free(line->allocator, tokens.items);
}

int main(int argc, char **argv) {
    trv_runtime_options options;
    trv_runtime_options_init(&options);
    options.thread_count = 1;
    options.cache_folder = argc > 2 ? argv[2] : NULL;

    trv_runtime *runtime = NULL;
    trv_tokenizer *tokenizer = NULL;
    check(trv_runtime_create(&options, &runtime));
    check(trv_tokenizer_load(runtime, argv[1], &tokenizer));

    trv_arena arena;
    const trv_json *requests = NULL;
    trv_arena_init(&arena, &trv_system_allocator);
    check(trv_json_parse_file(&arena, "/dev/stdin", &requests));

    trv_writer line = {&trv_system_allocator};
    for (size_t i = 0; i < trv_json_item_count(requests); i++) {
        trv_writer_truncate(&line, 0);
        answer(tokenizer, &requests->items[i], &line);
        puts(trv_writer_string(&line).data);
    }

    trv_writer_free(&line);
    trv_arena_clear(&arena);
    trv_tokenizer_release(tokenizer);
    trv_runtime_release(runtime);
    return 0;
}
