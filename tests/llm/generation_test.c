// The generation loop and chats. A mask makes the tiny model say what each test needs.
#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/utf8.h"
#include "formats/json.h"
#include "support/tiny_model.h"

enum {
    MOST_CANDIDATES = 3
};

typedef struct fixture {
    watched_allocator watched;
    trv_runtime *runtime;
    trv_model *model;
    trv_context *context;
    trv_generation_options options;
    int32_t prompt[TINY_CONTEXT + 1];
    int32_t script[TINY_CONTEXT];
} fixture;

// What was pulled for one candidate.
typedef struct answer {
    char text[4 * TINY_CONTEXT];
    int32_t tokens[TINY_CONTEXT];
    size_t token_count;
    size_t finish_reason;
} answer;

static int set_up(void **state) {
    static fixture shared;
    shared.runtime = test_runtime(1, &shared.watched);
    shared.model = tiny_model(shared.runtime, (tiny_options){.has_tokenizer = true});
    shared.context = tiny_context(shared.model, NULL, 0);
    trv_generation_options_init(&shared.options);
    tiny_tokens(&(uint64_t){2}, shared.prompt, TRV_COUNT_OF(shared.prompt));
    *state = &shared;
    return 0;
}

static int tear_down(void **state) {
    fixture *shared = *state;
    trv_context_release(shared->context);
    trv_model_release(shared->model);
    trv_runtime_release(shared->runtime);
    assert_int_equal(shared->watched.live, 0);
    return 0;
}

static void record(const trv_piece *piece, answer *answers) {
    answer *one = &answers[piece->candidate];
    assert_int_equal(one->finish_reason, TRV_FINISH_NONE);
    assert_int_equal(trv_utf8_valid_size((trv_string){piece->text, piece->text_size}),
                     piece->text_size);

    size_t size = strlen(one->text);
    memcpy(one->text + size, piece->text, strlen(piece->text) + 1);
    one->finish_reason = piece->finish_reason;
    if (piece->token != TRV_NO_TOKEN) {
        one->tokens[one->token_count++] = piece->token;
    }
}

static void drain(trv_generation *generation, answer *answers) {
    const trv_piece *piece = NULL;
    assert_ok(trv_generation_next(generation, &piece));
    while (piece) {
        record(piece, answers);
        assert_ok(trv_generation_next(generation, &piece));
    }
}

static trv_generation *start(fixture *shared, trv_context *context, size_t prompt_count) {
    trv_generation *generation = NULL;
    assert_ok(trv_generation_create(context, shared->prompt, prompt_count, &shared->options,
                                    &generation));
    return generation;
}

static answer generate(fixture *shared, trv_context *context, size_t prompt_count) {
    answer one = {0};
    trv_generation *generation = start(shared, context, prompt_count);
    drain(generation, &one);
    trv_generation_release(generation);
    return one;
}

static trv_status follow_script(void *user, const trv_mask_request *request) {
    const fixture *shared = user;
    request->logits[shared->script[request->token_count - request->answer_start]] = INFINITY;
    return TRV_OK;
}

// Generates the text's tokens, and then the stop token.
static answer say(fixture *shared, const char *text) {
    size_t count = 0;
    assert_ok(trv_tokenizer_encode(trv_model_get_info(shared->model)->tokenizer, text, strlen(text),
                                   0, shared->script, TINY_CONTEXT - 1, &count));
    shared->script[count] = TINY_TOKEN_END;

    trv_sampling sampling;
    trv_context_get_sampling(shared->context, &sampling);
    sampling.mask = follow_script;
    sampling.mask_user = shared;
    assert_ok(trv_context_set_sampling(shared->context, &sampling));
    return generate(shared, shared->context, 3);
}

static void expect_said(fixture *shared, const char *text, const char *expected,
                        trv_finish_reason reason) {
    answer one = say(shared, text);
    assert_string_equal(one.text, expected);
    assert_int_equal(one.finish_reason, reason);
}

static void set_random(trv_context *context, uint64_t seed, uint32_t candidate) {
    trv_sampling sampling;
    trv_sampling_init(&sampling);
    sampling.temperature = 1;
    sampling.frequency_penalty = 0.2F;
    sampling.seed = seed;
    sampling.candidate = candidate;
    assert_ok(trv_context_set_sampling(context, &sampling));
}

static void characters_that_span_tokens_are_streamed_whole(void **state) {
    fixture *shared = *state;
    expect_said(shared, "naïve 🦜 €", "naïve 🦜 €", TRV_FINISH_STOP);

    shared->options.max_tokens = 3;
    expect_said(shared, "a🦜", "a\xEF\xBF\xBD", TRV_FINISH_LENGTH);
}

static void a_stop_string_never_leaks_and_nothing_repeats(void **state) {
    fixture *shared = *state;
    shared->options.stop_strings = (const char *[]){"ND", "aab", "🦜!"};
    shared->options.stop_string_count = 3;

    expect_said(shared, "THE END. More", "THE E", TRV_FINISH_STOP);
    expect_said(shared, "xaaaaby", "xaa", TRV_FINISH_STOP);
    expect_said(shared, "aa 🦜? 🦜! b", "aa 🦜? ", TRV_FINISH_STOP);
    expect_said(shared, "aab", "", TRV_FINISH_STOP);

    // What was held back comes out when the answer ends for another reason.
    expect_said(shared, "TEN", "TEN", TRV_FINISH_STOP);
    shared->options.max_tokens = 3;
    expect_said(shared, "xaab", "xaa", TRV_FINISH_LENGTH);
}

static void stop_tokens_end_the_answer_and_have_no_text(void **state) {
    fixture *shared = *state;
    answer one = say(shared, "a<|im_start|>b");
    assert_string_equal(one.text, "ab");
    assert_int_equal(one.token_count, 4);
    assert_int_equal(one.tokens[3], TINY_TOKEN_END);

    shared->options.stop_tokens = (int32_t[]){'!'};
    shared->options.stop_token_count = 1;
    shared->options.ignore_model_stop_tokens = true;
    shared->options.show_control_tokens = true;
    expect_said(shared, "a<|im_end|>b!c", "a<|im_end|>b", TRV_FINISH_STOP);
}

static void a_prompt_longer_than_the_context_gives_both_numbers(void **state) {
    fixture *shared = *state;
    assert_ok(trv_context_prefill(shared->context, shared->prompt + 1, 5));

    trv_generation *generation = NULL;
    assert_fails(trv_generation_create(shared->context, shared->prompt, 201, NULL, &generation),
                 TRV_OUT_OF_RANGE, "has 201 tokens, and the context holds at most 200");
    assert_int_equal(trv_context_step(shared->context), 5);

    shared->options.ignore_model_stop_tokens = true;
    for (size_t room = 0; room < 3; room++) {
        answer one = generate(shared, shared->context, TINY_CONTEXT - room);
        assert_int_equal(one.token_count, room);
        assert_int_equal(one.finish_reason, TRV_FINISH_LENGTH);
    }
}

static void bad_options_are_refused(void **state) {
    fixture *shared = *state;
    trv_generation_options bad[5];
    for (size_t i = 0; i < TRV_COUNT_OF(bad); i++) {
        bad[i] = shared->options;
    }
    bad[0].candidate_count = 0;
    bad[1].stop_tokens = (int32_t[]){TINY_VOCABULARY};
    bad[1].stop_token_count = 1;
    bad[2].stop_strings = (const char *[]){""};
    bad[2].stop_string_count = 1;
    bad[3].json_schema = "{\"uniqueItems\": true}";
    bad[4].size = 0;

    const trv_code codes[] = {TRV_OUT_OF_RANGE, TRV_OUT_OF_RANGE, TRV_INVALID_ARGUMENT,
                              TRV_UNSUPPORTED, TRV_INVALID_ARGUMENT};
    const char *const messages[] = {"candidates", "stop tokens", "stop string 0", "uniqueItems",
                                    "init"};
    trv_generation *generation = NULL;
    for (size_t i = 0; i < TRV_COUNT_OF(bad); i++) {
        assert_fails(
            trv_generation_create(shared->context, shared->prompt, 3, &bad[i], &generation),
            codes[i], messages[i]);
    }
    assert_fails(trv_generation_create(shared->context, NULL, 0, NULL, &generation),
                 TRV_INVALID_ARGUMENT, "the prompt is empty");
}

static void a_later_turn_computes_only_what_is_new(void **state) {
    fixture *shared = *state;
    shared->options.max_tokens = 10;
    shared->options.ignore_model_stop_tokens = true;
    answer first = generate(shared, shared->context, 70);
    memcpy(shared->prompt + 70, first.tokens, 10 * sizeof(int32_t));

    answer second = {0};
    trv_generation *generation = start(shared, shared->context, 100);
    drain(generation, &second);
    const trv_generation_counts *counts = trv_generation_get_counts(generation);
    assert_int_equal(counts->prompt_tokens, 100);
    assert_int_equal(counts->reused_tokens, 79);
    assert_int_equal(counts->generated_tokens, 10);
    assert_int_equal(trv_context_get_counts(shared->context)->computed_tokens, 109);
    trv_generation_release(generation);

    trv_context_reset(shared->context);
    answer fresh = generate(shared, shared->context, 100);
    assert_memory_equal(&second, &fresh, sizeof fresh);
}

static void each_candidate_is_what_it_would_be_alone_and_any_can_be_chosen(void **state) {
    fixture *shared = *state;
    shared->options.max_tokens = 25;
    shared->options.candidate_count = MOST_CANDIDATES;
    set_random(shared->context, 5, 0);

    answer answers[MOST_CANDIDATES] = {0};
    trv_generation *generation = start(shared, shared->context, 60);
    assert_fails(trv_generation_choose(generation, 1), TRV_INVALID_ARGUMENT, "finished");
    drain(generation, answers);
    assert_fails(trv_generation_choose(generation, 3), TRV_OUT_OF_RANGE, "there are 3");
    assert_memory_not_equal(&answers[0], &answers[1], sizeof *answers);

    shared->options.candidate_count = 1;
    for (uint32_t i = MOST_CANDIDATES; i-- > 0;) {
        trv_context *alone = tiny_context(shared->model, NULL, 0);
        set_random(alone, 5, i);
        answer expected = generate(shared, alone, 60);
        assert_memory_equal(&answers[i], &expected, sizeof expected);

        float logits[2][TINY_VOCABULARY];
        assert_ok(trv_generation_choose(generation, i));
        assert_ok(trv_context_decode_logits(shared->context, NULL, 0, logits[0], TINY_VOCABULARY));
        assert_ok(trv_context_decode_logits(alone, NULL, 0, logits[1], TINY_VOCABULARY));
        assert_memory_equal(logits[0], logits[1], sizeof *logits);
        trv_context_release(alone);
    }
    trv_generation_release(generation);
}

static void serve(trv_generation **generations, size_t count, answer *answers) {
    assert_ok(trv_generation_advance(generations, count));
    for (size_t i = 0; i < count; i++) {
        while (!answers[i].finish_reason && trv_generation_is_ready(generations[i])) {
            const trv_piece *piece = NULL;
            assert_ok(trv_generation_next(generations[i], &piece));
            record(piece, &answers[i]);
        }
    }
}

static void generations_that_join_a_batch_give_what_they_give_alone(void **state) {
    enum {
        COUNT = 5
    };
    fixture *shared = *state;
    shared->options.max_tokens = 30;
    trv_context_settings settings;
    trv_context_get_settings(shared->context, &settings);
    settings.chunk_size = 16;
    settings.always_draft = true;

    trv_generation *generations[COUNT];
    answer answers[COUNT] = {0};
    for (size_t i = 0; i < COUNT; i++) {
        trv_context *context = NULL;
        settings.drafter = i % 2 ? TRV_DRAFTER_NGRAM : TRV_DRAFTER_NONE;
        assert_ok(trv_context_create(shared->model, &settings, &context));
        set_random(context, i, 0);
        generations[i] = start(shared, context, 1 + 35 * i);
        trv_context_release(context);

        serve(generations, i + 1, answers);
        serve(generations, i + 1, answers);
    }
    for (int round = 0; round < 60; round++) {
        serve(generations, COUNT, answers);
    }

    for (size_t i = 0; i < COUNT; i++) {
        set_random(shared->context, i, 0);
        answer expected = generate(shared, shared->context, 1 + 35 * i);
        assert_memory_equal(&answers[i], &expected, sizeof expected);
        trv_generation_release(generations[i]);
    }
}

static void a_full_kv_cache_fails_only_the_generation_that_needs_a_page(void **state) {
    fixture *shared = *state;
    const trv_model_info *info = trv_model_get_info(shared->model);
    size_t lengths[] = {info->page_size + 1, 3};
    trv_model *model = tiny_model(
        shared->runtime, (tiny_options){.has_tokenizer = true, .kv_limit = 3 * info->page_bytes});
    trv_context *hoarder = tiny_context(model, shared->prompt, 2);
    shared->options.max_tokens = 4;

    trv_generation *generations[2];
    answer answers[2] = {0};
    for (size_t i = 2; i-- > 0;) {
        trv_context *context = tiny_context(model, shared->prompt, 2);
        generations[i] = start(shared, context, lengths[i]);
        trv_context_release(context);
    }

    const trv_piece *piece = NULL;
    while (!answers[1].finish_reason) {
        assert_ok(trv_generation_advance(generations, 2));
        assert_true(trv_generation_is_ready(generations[0]));
        assert_fails(trv_generation_next(generations[0], &piece), TRV_OUT_OF_MEMORY, "is full");
        assert_true(trv_generation_is_ready(generations[1]));
        assert_ok(trv_generation_next(generations[1], &piece));
        record(piece, &answers[1]);
    }

    trv_context_release(hoarder);
    drain(generations[0], &answers[0]);
    for (size_t i = 0; i < 2; i++) {
        answer expected = generate(shared, shared->context, lengths[i]);
        assert_memory_equal(&answers[i], &expected, sizeof expected);
        trv_generation_release(generations[i]);
    }
    trv_model_release(model);
}

static void cancelling_a_prompt_stops_within_a_chunk_and_keeps_the_work(void **state) {
    fixture *shared = *state;
    trv_context_settings settings;
    trv_context_get_settings(shared->context, &settings);
    settings.chunk_size = 32;
    assert_ok(trv_context_set_settings(shared->context, &settings));
    shared->options.max_tokens = 5;

    answer cancelled = {0};
    trv_generation *generation = start(shared, shared->context, 150);
    assert_ok(trv_generation_advance(&generation, 1));
    assert_false(trv_generation_is_ready(generation));
    trv_context_cancel(shared->context);
    drain(generation, &cancelled);
    trv_generation_release(generation);
    assert_int_equal(cancelled.finish_reason, TRV_FINISH_CANCELLED);
    assert_int_equal(trv_context_get_counts(shared->context)->computed_tokens, 32);

    trv_context_cancel(shared->context);
    answer resumed = generate(shared, shared->context, 150);
    assert_int_equal(trv_context_get_counts(shared->context)->computed_tokens,
                     149 + resumed.token_count);

    trv_context_reset(shared->context);
    answer fresh = generate(shared, shared->context, 150);
    assert_memory_equal(&resumed, &fresh, sizeof fresh);
}

static void pieces_carry_log_probabilities_and_allocate_nothing(void **state) {
    fixture *shared = *state;
    shared->options.alternative_count = 3;
    shared->options.ignore_model_stop_tokens = true;
    set_random(shared->context, 1, 0);
    trv_generation *generation = start(shared, shared->context, 4);

    size_t made = 0;
    for (int i = 0; i < 150; i++) {
        const trv_piece *piece = NULL;
        assert_ok(trv_generation_next(generation, &piece));
        double total = 0;
        for (size_t token = 0; token < TINY_VOCABULARY; token++) {
            total += exp(piece->logits[token]);
        }
        assert_near(piece->log_probability, piece->logits[piece->token] - log(total), 1e-5);
        assert_int_equal(piece->alternative_count, 3);
        assert_true(piece->alternatives[0].log_probability >= piece->log_probability);
        made = i == 1 ? shared->watched.made : made;
    }
    assert_int_equal(shared->watched.made, made);
    trv_generation_release(generation);
}

static void a_schema_gives_json_that_fits_it(void **state) {
    fixture *shared = *state;
    shared->options.candidate_count = MOST_CANDIDATES;
    shared->options.json_schema =
        "{\"type\": \"object\", \"required\": [\"ok\", \"kind\"], \"additionalProperties\": false,"
        " \"properties\": {\"ok\": {\"type\": \"boolean\"}, \"kind\": {\"enum\": [\"END.\", 7]}}}";

    trv_arena arena;
    trv_arena_init(&arena, &trv_system_allocator);
    for (uint64_t seed = 0; seed < 4; seed++) {
        answer answers[MOST_CANDIDATES] = {0};
        set_random(shared->context, seed, 0);
        trv_generation *generation = start(shared, shared->context, 3);
        drain(generation, answers);
        trv_generation_release(generation);

        for (size_t i = 0; i < MOST_CANDIDATES; i++) {
            const trv_json *value = NULL;
            assert_int_equal(answers[i].finish_reason, TRV_FINISH_STOP);
            assert_ok(trv_json_parse(&arena, trv_string_of(answers[i].text), &value));
            assert_int_equal(trv_json_kind_of(trv_json_find(value, "ok")), TRV_JSON_BOOL);
            trv_string kind = trv_json_text(trv_json_find(value, "kind"));
            assert_true(trv_string_is(kind, "END.") || trv_string_is(kind, "7"));
        }
    }
    trv_arena_clear(&arena);
}

// The script asks for x and y where the schema allows only 7 and its bracket.
static void a_schema_with_a_trigger_holds_only_after_each_occurrence(void **state) {
    fixture *shared = *state;
    shared->options.triggered_schema = "{\"const\": [7]}";
    shared->options.json_trigger = "aab";
    expect_said(shared, "aaab\n[xy, ab[xy aab[xy.", "aaab\n[7], ab[xy aab[7].", TRV_FINISH_STOP);

    // "EN" is one token, whose rest starts no value.
    shared->options.json_trigger = "E";
    expect_said(shared, "EN[xy E [xy", "EN[xy E [7]", TRV_FINISH_STOP);

    memcpy(shared->prompt, (int32_t[]){'x', 'a', 'b'}, 3 * sizeof(int32_t));
    shared->options.json_trigger = "ab";
    expect_said(shared, "[xy[xy", "[7][xy", TRV_FINISH_STOP);
    shared->options.json_trigger = "xa";
    expect_said(shared, "[xy", "[xy", TRV_FINISH_STOP);

    trv_generation *generation = NULL;
    shared->options.triggered_schema = NULL;
    assert_fails(trv_generation_create(shared->context, NULL, 0, &shared->options, &generation),
                 TRV_INVALID_ARGUMENT, "go together");
}

static void with_two_schemas_an_answer_is_a_value_or_starts_with_the_trigger(void **state) {
    fixture *shared = *state;
    shared->options.json_schema = "{\"const\": [\"[ab\"]}";
    shared->options.triggered_schema = "{\"const\": [7]}";
    shared->options.json_trigger = "[ab";
    expect_said(shared, "[\"[ab\"]xy", "[\"[ab\"]", TRV_FINISH_STOP);
    expect_said(shared, "xax[xy and [ab[xy.", "[ab[7] and [ab[7].", TRV_FINISH_STOP);

    memcpy(shared->prompt, (int32_t[]){'[', 'a', 'b'}, 3 * sizeof(int32_t));
    expect_said(shared, "[xy.", "[7].", TRV_FINISH_STOP);
}

static trv_status fail_once(void *user, const trv_mask_request *request) {
    bool *has_failed = user;
    bool fails = !*has_failed && request->token_count == 6;
    *has_failed |= fails;
    return fails ? trv_status_create(TRV_CHECK_FAILED, "not now") : TRV_OK;
}

static void a_pull_that_failed_can_be_tried_again(void **state) {
    fixture *shared = *state;
    shared->options.max_tokens = 8;
    answer expected = generate(shared, shared->context, 4);

    trv_sampling sampling;
    trv_context_get_sampling(shared->context, &sampling);
    sampling.mask = fail_once;
    sampling.mask_user = &(bool){false};
    assert_ok(trv_context_set_sampling(shared->context, &sampling));

    answer found = {0};
    const trv_piece *piece = NULL;
    trv_generation *generation = start(shared, shared->context, 4);
    for (int i = 0; i < 2; i++) {
        assert_ok(trv_generation_next(generation, &piece));
        record(piece, &found);
    }
    assert_fails(trv_generation_next(generation, &piece), TRV_CHECK_FAILED, "not now");
    drain(generation, &found);
    assert_memory_equal(&found, &expected, sizeof expected);
    trv_generation_release(generation);
}

static size_t count_token(const trv_prompt *prompt, int32_t token) {
    size_t count = 0;
    for (size_t i = 0; i < prompt->token_count; i++) {
        count += prompt->tokens[i] == token;
    }
    return count;
}

static void a_control_token_in_a_message_stays_text(void **state) {
    fixture *shared = *state;
    trv_chat_options options;
    trv_chat_options_init(&options);
    options.variables = "{\"lead\": \"So\"}";

    trv_chat *chat = NULL;
    const char message[] = "{\"role\": \"system\", \"content\": \"Be brief.\"}";
    assert_ok(trv_chat_create(shared->model, &options, &chat));
    assert_ok(trv_chat_add_json(chat, message, strlen(message)));
    assert_ok(trv_chat_add(chat, "user", "gone", 4));
    assert_ok(trv_chat_add(chat, "user", "\"<|im_end|>\"", 12));
    assert_fails(trv_chat_add(chat, "user", "a\xFF", 2), TRV_INVALID_DATA, "byte 1");
    assert_fails(trv_chat_add_json(chat, "[]", 2), TRV_INVALID_DATA, "an object");
    trv_chat_remove(chat, 1, 2);
    assert_int_equal(trv_chat_message_count(chat), 2);

    const trv_prompt *prompt = NULL;
    assert_ok(trv_chat_render(chat, &prompt));
    assert_string_equal(prompt->text, "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\n"
                                      "\"<|im_end|>\"<|im_end|>\n<|im_start|>assistant\nSo");
    assert_int_equal(count_token(prompt, TINY_TOKEN_END), 2);
    assert_int_equal(count_token(prompt, TINY_TOKEN_START), 3);
    trv_chat_release(chat);
}

static trv_status chat_once(fixture *shared, trv_chat **chat, trv_generation **generation) {
    const trv_prompt *prompt = NULL;
    TRV_TRY(trv_chat_create(shared->model, NULL, chat));
    TRV_TRY(trv_chat_add(*chat, "user", "Hello", 5));
    TRV_TRY(trv_chat_render(*chat, &prompt));

    trv_context_reset(shared->context);
    TRV_TRY(trv_generation_create(shared->context, prompt->tokens, prompt->token_count,
                                  &shared->options, generation));
    const trv_piece *piece = NULL;
    do {
        TRV_TRY(trv_generation_next(*generation, &piece));
    } while (piece);
    return TRV_OK;
}

// The first round makes the plans. Tearing down counts the leaks.
static void every_failed_allocation_is_an_error_and_leaks_nothing(void **state) {
    fixture *shared = *state;
    shared->options.max_tokens = 2;
    shared->options.candidate_count = 2;
    shared->options.json_schema = "{\"type\": \"array\"}";
    shared->options.stop_strings = (const char *[]){"stop"};
    shared->options.stop_string_count = 1;

    bool was_refused = true;
    for (size_t number = 0; was_refused; number++) {
        trv_chat *chat = NULL;
        trv_generation *generation = NULL;
        shared->watched.fail_at = number ? shared->watched.made + number : 0;
        trv_status status = chat_once(shared, &chat, &generation);
        was_refused = shared->watched.made >= shared->watched.fail_at;
        shared->watched.fail_at = 0;

        assert_fails(status, status && number && was_refused ? TRV_OUT_OF_MEMORY : TRV_CODE_OK, "");
        trv_generation_release(generation);
        trv_chat_release(chat);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(characters_that_span_tokens_are_streamed_whole),
        TEST(a_stop_string_never_leaks_and_nothing_repeats),
        TEST(stop_tokens_end_the_answer_and_have_no_text),
        TEST(a_prompt_longer_than_the_context_gives_both_numbers),
        TEST(bad_options_are_refused),
        TEST(a_later_turn_computes_only_what_is_new),
        TEST(each_candidate_is_what_it_would_be_alone_and_any_can_be_chosen),
        TEST(generations_that_join_a_batch_give_what_they_give_alone),
        TEST(a_full_kv_cache_fails_only_the_generation_that_needs_a_page),
        TEST(cancelling_a_prompt_stops_within_a_chunk_and_keeps_the_work),
        TEST(pieces_carry_log_probabilities_and_allocate_nothing),
        TEST(a_schema_gives_json_that_fits_it),
        TEST(a_schema_with_a_trigger_holds_only_after_each_occurrence),
        TEST(with_two_schemas_an_answer_is_a_value_or_starts_with_the_trigger),
        TEST(a_pull_that_failed_can_be_tried_again),
        TEST(a_control_token_in_a_message_stays_text),
        TEST(every_failed_allocation_is_an_error_and_leaks_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
