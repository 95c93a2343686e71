// Answers the JSON list of requests on stdin, one line each. [SCHEMA, N] gives N seeded random
// outputs. [SCHEMA, TEXT] gives whether the tokens of that text are a whole output. Along the way,
// masks are checked against trv_matcher_accept.
//
// Usage: text_grammar_driver TOKENIZER
#include <stdio.h>
#include <stdlib.h>

#include "formats/json.h"
#include "support/test.h"
#include "text/grammar.h"

#define MAX_TOKENS 20000

typedef struct walker {
    trv_tokenizer *tokenizer;
    trv_matcher *matcher;
    trv_matcher *copy;
    int32_t token_count;
    uint32_t *mask;
    int32_t *candidates;
    uint64_t seed;
} walker;

static void require(bool condition, const char *message) {
    if (!condition) {
        fprintf(stderr, "%s\n", message);
        _Exit(1);
    }
}

static void check(trv_status status) {
    require(!status, status ? trv_status_message(status) : "");
}

static bool is_allowed(const walker *walk, int32_t token) {
    return walk->mask[token / 32] >> token % 32 & 1;
}

static void fill_mask(walker *walk) {
    trv_matcher_fill_mask(walk->matcher, walk->mask, walk->token_count / 32 + 1);

    size_t stride = random_below(&walk->seed, 400) == 0 ? 1 : 997;
    for (size_t token = random_below(&walk->seed, stride); token < (size_t)walk->token_count;
         token += stride) {
        trv_matcher_copy(walk->copy, walk->matcher);
        require(trv_matcher_accept(walk->copy, (int32_t)token) == is_allowed(walk, (int32_t)token),
                "the mask and accept disagree");
    }
}

// Any allowed token, if possible one that starts with a byte of `wanted`.
static int32_t pick(walker *walk, const char *wanted) {
    size_t count = 0;
    for (int32_t word = 0; word <= walk->token_count / 32; word++) {
        for (uint32_t bits = walk->mask[word]; bits != 0; bits &= bits - 1) {
            int32_t token = 32 * word + __builtin_ctz(bits);
            walk->candidates[count] = token;
            count += !*wanted || strchr(wanted, trv_token_bytes(walk->tokenizer, token).data[0]);
        }
    }

    if (count == 0) {
        return *wanted ? pick(walk, "") : TRV_NO_TOKEN;
    }
    return walk->candidates[random_below(&walk->seed, count)];
}

static void write_random_output(walker *walk, trv_writer *line) {
    static const char *const tastes[] = {
        "",   "", "\"", "\"", "]}", ",", "[{", "\\u", "dD", "\xE0\xED\xF0\xF4", "-.e0123456789",
        "tfn"};
    trv_writer text = {line->allocator};
    trv_matcher_reset(walk->matcher);

    for (size_t count = 0;; count++) {
        require(count < MAX_TOKENS, "the output does not end");
        fill_mask(walk);
        const char *taste = tastes[random_below(&walk->seed, sizeof tastes / sizeof *tastes)];
        int32_t token = pick(walk, count > 100 && count % 2 ? "]}" : taste);
        require((token == TRV_NO_TOKEN) == trv_matcher_must_end(walk->matcher), "a dead end");

        if (trv_matcher_may_end(walk->matcher) &&
            (token == TRV_NO_TOKEN || random_below(&walk->seed, 4) == 0)) {
            break;
        }
        require(trv_matcher_accept(walk->matcher, token), "an allowed token was refused");
        trv_write_string(&text, trv_token_bytes(walk->tokenizer, token));
    }

    // In hexadecimal, so that the test sees the very bytes.
    trv_write_byte(line, '"');
    for (size_t i = 0; i < text.bytes.count; i++) {
        trv_write_format(line, "%02x", (uint8_t)text.bytes.items[i]);
    }
    trv_write_byte(line, '"');
    trv_writer_free(&text);
}

static bool accepts(walker *walk, trv_string text) {
    trv_token_array tokens = {0};
    check(trv_tokenizer_append(walk->tokenizer, (trv_marked_text){text}, TRV_IGNORE_CONTROL_TOKENS,
                               &trv_system_allocator, &tokens));

    bool is_accepted = true;
    for (size_t i = 0; i < tokens.count && is_accepted; i++) {
        fill_mask(walk);
        is_accepted = trv_matcher_accept(walk->matcher, tokens.items[i]);
        require(is_accepted == is_allowed(walk, tokens.items[i]), "the mask and accept disagree");
    }
    trv_free(&trv_system_allocator, tokens.items);
    return is_accepted && trv_matcher_may_end(walk->matcher);
}

static void answer(walker *walk, const trv_json *request, trv_writer *line) {
    trv_grammar *grammar = NULL;
    check(trv_grammar_compile(walk->tokenizer, trv_json_text(&request->items[0]), &grammar));
    check(trv_matcher_create(grammar, &walk->matcher));
    check(trv_matcher_create(grammar, &walk->copy));
    trv_grammar_release(grammar);

    int64_t count = 0;
    if (request->items[1].kind == TRV_JSON_STRING) {
        trv_write_text(line, accepts(walk, trv_json_text(&request->items[1])) ? "true" : "false");
    } else {
        check(trv_json_to_i64(&request->items[1], &count));
    }
    for (int64_t i = 0; i < count; i++) {
        trv_write_text(line, i == 0 ? "[" : ",");
        write_random_output(walk, line);
        trv_write_text(line, i == count - 1 ? "]" : "");
    }

    trv_matcher_free(walk->matcher);
    trv_matcher_free(walk->copy);
}

int main(int argc, char **argv) {
    require(argc == 2, "usage: text_grammar_driver TOKENIZER");
    trv_runtime *runtime = test_runtime(1, NULL);
    walker walk = {.seed = 1};
    check(trv_tokenizer_load(runtime, argv[1], &walk.tokenizer));
    walk.token_count = (int32_t)trv_tokenizer_vocabulary_size(walk.tokenizer);

    trv_arena arena;
    const trv_json *requests = NULL;
    trv_arena_init(&arena, &trv_system_allocator);
    check(trv_json_parse_file(&arena, "/dev/stdin", &requests));
    check(TRV_NEW(&arena.allocator, walk.mask, walk.token_count / 32 + 1));
    check(TRV_NEW(&arena.allocator, walk.candidates, walk.token_count));

    for (size_t i = 0; i < trv_json_item_count(requests); i++) {
        trv_writer line = {&arena.allocator};
        answer(&walk, &requests->items[i], &line);
        puts(trv_writer_string(&line).data);
    }

    trv_arena_clear(&arena);
    trv_tokenizer_release(walk.tokenizer);
    trv_runtime_release(runtime);
    return 0;
}
