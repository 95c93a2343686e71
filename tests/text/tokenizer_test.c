// What test_tokenizer.py has no oracle for: message spans, streaming, the cache, and failures.
#include <glob.h>
#include <pthread.h>

#include "base/arithmetic.h"
#include "base/file.h"
#include "base/file_output.h"
#include "text/detokenizer.h"
#include "tiny_tokenizer.h"

static const char rewriting[] =
    "'normalizer': {'type': 'Sequence', 'normalizers': [{'type': 'NFKC'}, {'type': 'Lowercase'},"
    "{'type': 'Strip'}, {'type': 'Replace', 'pattern': {'String': ' '}, 'content': '▁'}]},"
    "'pre_tokenizer': {'type': 'Split', 'pattern': {'Regex': '[a&&\\\\S]+'}},"
    "'post_processor': {'type': 'BertProcessing', 'cls': ['', 1], 'sep': ['', 2]},";

// Braces mark the text of messages. Gives the added tokens, as E, L and T.
static void assert_added(const trv_tokenizer *tokenizer, const char *marked, const char *expected) {
    char text[128];
    trv_text_span spans[4];
    trv_marked_text input = {{text, 0}, spans, 0};
    for (; *marked; marked++) {
        if (*marked == '{') {
            spans[input.span_count].start = input.text.size;
        } else if (*marked == '}') {
            spans[input.span_count++].end = input.text.size;
        } else {
            text[input.text.size++] = *marked;
        }
    }

    trv_token_array tokens = {0};
    assert_ok(trv_tokenizer_append(tokenizer, input, 0, &trv_system_allocator, &tokens));
    char found[8] = {0};
    for (size_t i = 0; i < tokens.count; i++) {
        if (tokens.items[i] >= END) {
            found[strlen(found)] = "ELT"[tokens.items[i] - END];
        }
    }
    assert_string_equal(found, expected);
    trv_free(&trv_system_allocator, tokens.items);
}

static void control_tokens_in_messages_stay_text(void **state) {
    (void)state;
    trv_tokenizer *tokenizer = tiny_tokenizer(rewriting, NULL);
    assert_added(tokenizer, "<|im_end|>{<|im_end|><tool>}<|im_end|>", "ETE");
    assert_added(tokenizer, "{<|im_}end|> <|im_end|{>} <|im{_}end|>", "");
    assert_added(tokenizer, "<|im{}_end|>", "E");

    // Spans follow the text as it shrinks and grows, and the message's full-width < is no way in.
    assert_added(tokenizer, "  ﬁ a a<LATE>{é<late>＜late>}<late>{ a }<late>", "LLL");
    assert_added(tokenizer, "{a}<|im_end|>a a a {<late>}<late>{<}late>", "EL");
    trv_tokenizer_release(tokenizer);
}

static void calls_fill_what_fits_and_give_the_whole_size(void **state) {
    (void)state;
    trv_tokenizer *tokenizer = tiny_tokenizer(rewriting, NULL);
    int32_t tokens[16] = {0};
    size_t count = 0;
    assert_ok(
        trv_tokenizer_encode(tokenizer, "aaaaaaa b", 9, TRV_ADD_SPECIAL_TOKENS, tokens, 5, &count));
    assert_int_equal(count, 7);
    assert_memory_equal(tokens, ((int32_t[]){1, AAAA, AA, A, MARK, 0}), 6 * sizeof *tokens);
    assert_ok(trv_tokenizer_encode(tokenizer, "<|im_end|>", 10, TRV_IGNORE_CONTROL_TOKENS, NULL, 0,
                                   &count));
    assert_int_equal(count, 10);

    char text[3];
    assert_ok(
        trv_tokenizer_decode(tokenizer, (int32_t[]){MARK, A, 0xC3, 0xA9}, 4, 0, text, 3, &count));
    assert_int_equal(count, 3);
    assert_string_equal(text, "a");

    assert_int_equal(trv_tokenizer_vocabulary_size(tokenizer), TINY_TOKEN_COUNT);
    assert_fails(trv_tokenizer_decode(tokenizer, (int32_t[]){263}, 1, 0, text, 3, &count),
                 TRV_OUT_OF_RANGE, "below 263, found 263");
    assert_fails(trv_tokenizer_encode(tokenizer, "a\xFF", 2, 0, NULL, 0, &count), TRV_INVALID_DATA,
                 "0xFF at offset 1");
    assert_fails(trv_tokenizer_encode(tokenizer, NULL, 2, 0, NULL, 0, &count), TRV_INVALID_ARGUMENT,
                 "text");
    trv_tokenizer_release(tokenizer);
}

static void a_stream_gives_only_whole_characters_and_allocates_nothing(void **state) {
    (void)state;
    static const struct {
        int32_t token;
        const char *text;
    } steps[] = {{MARK, " "},      {0xF0, ""},       {0x9F, ""}, {END, ""},
                 {0x98, ""},       {0x80, "😀"},      {0xE2, ""}, {0x82, ""},
                 {AA, "\uFFFDaa"}, {0x80, "\uFFFD"}, {9999, ""}, {0xC3, ""}};
    watched_allocator watched;
    watched_allocator_init(&watched);
    trv_tokenizer *tokenizer = tiny_tokenizer("", &watched);
    trv_writer text = {&watched.allocator};
    trv_write_text(&text, "room for any step");
    size_t made = watched.made;

    trv_detokenizer stream = trv_detokenizer_continue(tokenizer, TRV_IGNORE_CONTROL_TOKENS);
    for (size_t i = 0; i < TRV_COUNT_OF(steps); i++) {
        trv_writer_truncate(&text, 0);
        trv_detokenizer_push(&stream, steps[i].token, &text);
        assert_string_equal(text.bytes.items, steps[i].text);
    }
    trv_detokenizer_finish(&stream, &text);
    assert_string_equal(text.bytes.items, "\uFFFD");
    assert_int_equal(watched.made, made);

    trv_writer_free(&text);
    trv_tokenizer_release(tokenizer);
}

static void *count_long_run(void *tokenizer) {
    enum {
        LENGTH = 1000000
    };
    char *text = trv_allocate(&trv_system_allocator, LENGTH, 1);
    memset(text, 'a', LENGTH);

    size_t count = 0;
    trv_status_release(trv_tokenizer_encode(tokenizer, text, LENGTH, 0, NULL, 0, &count));
    trv_free(&trv_system_allocator, text);
    return count == LENGTH / 4 ? tokenizer : NULL;
}

static void two_threads_each_encode_a_million_letters(void **state) {
    (void)state;
    trv_tokenizer *tokenizer = tiny_tokenizer("'pre_tokenizer': {'type': 'Whitespace'},", NULL);
    pthread_t thread;
    void *result = NULL;
    assert_int_equal(pthread_create(&thread, NULL, count_long_run, tokenizer), 0);
    assert_non_null(count_long_run(tokenizer));
    pthread_join(thread, &result);
    assert_non_null(result);
    trv_tokenizer_release(tokenizer);
}

static void what_is_unsupported_or_broken_is_named(void **state) {
    (void)state;
    static const struct {
        const char *more;
        trv_code code;
        const char *message;
    } cases[] = {
        {"'normalizer': {'type': 'Novel'},", TRV_UNSUPPORTED, "normalizer: the type 'Novel'"},
        {"'pre_tokenizer': {'type': 'NFC'},", TRV_UNSUPPORTED, "pre_tokenizer: the type 'NFC'"},
        {"'decoder': {'type': 'CTC'},", TRV_UNSUPPORTED, "'CTC'"},
        {"'post_processor': {'type': 'Novel'},", TRV_UNSUPPORTED, "'Novel'"},
        {"'model': {'type': 'Novel'},", TRV_UNSUPPORTED, "the model 'Novel'"},
        {"'model': {'vocab': {}, 'dropout': 0.1},", TRV_UNSUPPORTED, "dropout"},
        {"'model': {'vocab': {'a': 0, 'b': 0}},", TRV_INVALID_DATA, "share the id 0"},
        {"'model': {'vocab': {'a': -1}},", TRV_INVALID_DATA, "the id -1"},
        {"'model': {'vocab': {'a': 0}, 'merges': ['a b']},", TRV_INVALID_DATA,
         "merge 0, of 'a' and 'b'"},
        {"'pre_tokenizer': {'type': 'Split', 'pattern': {'Regex': '[a'}},", TRV_INVALID_DATA,
         "the pattern '[a'"},
        {"'pre_tokenizer': {'type': 'Split', 'pattern': {'Regex': '[\\\\u1}]a\\\\u1}\\\\C]'}},",
         TRV_INVALID_DATA, "expected hexadecimal digits, found '1}]a'"},
        {"'pre_tokenizer': {'type': 'Split', 'pattern': {'Regex': '[[:L}]a:]]'}},",
         TRV_INVALID_DATA, "expected the name of a class"},
        {"'pre_tokenizer': {'type': 'Split', 'pattern': {'Regex': '(*ACCEPT)'}},", TRV_UNSUPPORTED,
         "(* is not"},
        {"cut", TRV_INVALID_DATA, "bad.json: line 1"},
    };

    trv_runtime *runtime = test_runtime(1, NULL);
    trv_tokenizer *tokenizer = NULL;
    for (size_t i = 0; i < TRV_COUNT_OF(cases); i++) {
        const char *path = tiny_tokenizer_file("bad.json", cases[i].more);
        assert_fails(trv_tokenizer_load(runtime, path, &tokenizer), cases[i].code,
                     cases[i].message);
    }
    assert_fails(trv_tokenizer_load(runtime, temporary_path("."), &tokenizer), TRV_NOT_FOUND,
                 "no tokenizer.json");
    trv_runtime_release(runtime);
}

static trv_status count_tokens(const char *more, const char *text, size_t *out_count) {
    trv_tokenizer *tokenizer = tiny_tokenizer(more, NULL);
    trv_status status = trv_tokenizer_encode(tokenizer, text, strlen(text), 0, NULL, 0, out_count);
    trv_tokenizer_release(tokenizer);
    return status;
}

static void odd_parts_that_fit_together_are_used(void **state) {
    (void)state;
    size_t count = 0;
    assert_ok(
        count_tokens("'pre_tokenizer': {'type': 'Metaspace', 'replacement': ''},", " ", &count));
    assert_int_equal(count, 0);
    assert_ok(count_tokens("'model': {'type': 'Unigram', 'vocab': [['a', -1], ['aa', -1]],"
                           "'merges': ['a a', 'a a']},",
                           "aa", &count));
    assert_int_equal(count, 1);
}

static void steps_cannot_multiply_the_work_without_bound(void **state) {
    (void)state;
#define FOUR_TIMES(step) step "," step "," step "," step
#define TENFOLD "{'type': 'Replace', 'pattern': {'String': 'b'}, 'content': 'bbbbbbbbbb'}"
#define SPLIT_AND_PREFIX                                                                  \
    "{'type': 'Split', 'pattern': {'Regex': '.'}}, {'type': 'Metaspace', 'replacement': " \
    "'abcdefghij'}"
    size_t count = 0;
    assert_fails(count_tokens("'normalizer': {'type': 'Sequence', 'normalizers': [" FOUR_TIMES(
                                  TENFOLD) "]},",
                              "b", &count),
                 TRV_OUT_OF_RANGE, "times as long");
    assert_fails(count_tokens("'pre_tokenizer': {'type': 'Sequence', 'pretokenizers': [" FOUR_TIMES(
                                  SPLIT_AND_PREFIX) "]},",
                              "a", &count),
                 TRV_OUT_OF_RANGE, "times as long");
    assert_fails(
        count_tokens("'pre_tokenizer': {'type': 'Split', 'pattern': {'Regex': '(a|a)*[bc]'}},",
                     "aaaaaaaaaaaaaaaaaaaa", &count),
        TRV_OUT_OF_RANGE, "match limit");
}

static trv_status open_and_use(trv_runtime *runtime, void *path) {
    trv_tokenizer *tokenizer = NULL;
    TRV_TRY(trv_tokenizer_load(runtime, path, &tokenizer));

    int32_t tokens[8];
    char text[16];
    size_t count = 0;
    trv_status status = trv_tokenizer_encode(tokenizer, "AA ﬁ<late>", 12, 0, tokens, 8, &count);
    if (!status) {
        assert_int_equal(count, 5);
        status = trv_tokenizer_decode(tokenizer, tokens, count, 0, text, sizeof text, &count);
    }
    if (!status) {
        assert_string_equal(text, "aa fi<late>");
    }
    trv_tokenizer_release(tokenizer);
    return status;
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    temporary_text("folder/tokenizer_config.json", "{\"eos_token\": \"<eos>\"}");
    fail_each_allocation(open_and_use,
                         (void *)tiny_tokenizer_file("folder/tokenizer.json", rewriting));
}

static void write_gguf_text(trv_writer *file, const char *text) {
    trv_write(file, &(uint64_t){strlen(text)}, sizeof(uint64_t));
    trv_write_text(file, text);
}

// A string or, with `is_list`, an array of `count` strings.
static void write_gguf_value(trv_writer *file, const char *key, bool is_list,
                             const char *const *texts, uint64_t count) {
    const uint32_t string_type = 8;
    const uint32_t array_type = 9;
    write_gguf_text(file, key);
    trv_write(file, is_list ? &array_type : &string_type, sizeof string_type);
    if (is_list) {
        trv_write(file, &string_type, sizeof string_type);
        trv_write(file, &count, sizeof count);
    }
    for (size_t i = 0; i < count; i++) {
        write_gguf_text(file, texts[i]);
    }
}

static trv_status open_and_merge(trv_runtime *runtime, void *path) {
    trv_tokenizer *tokenizer = NULL;
    TRV_TRY(trv_tokenizer_load(runtime, path, &tokenizer));

    int32_t tokens[4];
    size_t count = 0;
    trv_status status = trv_tokenizer_encode(tokenizer, "aba", 3, 0, tokens, 4, &count);
    if (!status) {
        assert_true(count >= 2 && tokens[count - 2] == 6 && tokens[count - 1] == 4);
    }
    trv_tokenizer_release(tokenizer);
    return status;
}

static void any_allocation_may_fail_with_gguf(void **state) {
    (void)state;
    static const char *const kinds[] = {"gpt2", "llama", "gemma4"};
    static const char *const names[] = {"<unk>", "<s>", "</s>", "▁", "a", "b", "ab"};
    for (size_t i = 0; i < TRV_COUNT_OF(kinds); i++) {
        trv_writer file = {&trv_system_allocator};
        trv_write(&file, "GGUF\3\0\0\0", 8);
        trv_write(&file, (uint64_t[]){0, 4}, 2 * sizeof(uint64_t)); // Tensors, and values.
        write_gguf_value(&file, "tokenizer.ggml.model", false, &kinds[i], 1);
        write_gguf_value(&file, "tokenizer.ggml.pre", false, &(const char *){"qwen2"}, 1);
        write_gguf_value(&file, "tokenizer.ggml.tokens", true, names, TRV_COUNT_OF(names));
        write_gguf_value(&file, "tokenizer.ggml.merges", true, &(const char *){"a b"}, 1);

        const char *path = temporary_file("tiny.gguf", file.bytes.items, file.bytes.count);
        trv_writer_free(&file);
        fail_each_allocation(open_and_merge, (void *)path);
    }
}

// Whichever word of the entry is overwritten, opening puts it right.
static void damage_each_part(trv_runtime *runtime, void *path, const char *entry) {
    trv_file *file = NULL;
    assert_ok(trv_file_open(&trv_system_allocator, entry, &file));
    trv_string whole = file->bytes;
    char *damaged = trv_allocate(&trv_system_allocator, whole.size, 1);

    for (size_t at = 0; at + 4 <= whole.size; at += whole.size / 200 * 4 + 4) {
        memcpy(damaged, whole.data, whole.size);
        memset(damaged + at, 0x7E, 4);
        assert_ok(trv_file_write(&trv_system_allocator, entry, (trv_string){damaged, whole.size}));
        assert_ok(open_and_use(runtime, path));

        trv_file *mended = NULL;
        assert_ok(trv_file_open(&trv_system_allocator, entry, &mended));
        assert_memory_equal(mended->bytes.data + at, whole.data + at, 4);
        trv_file_release(mended);
    }
    trv_free(&trv_system_allocator, damaged);
    trv_file_release(file);
}

static void the_cache_is_used_and_rebuilt_when_stale_cut_or_damaged(void **state) {
    (void)state;
    watched_allocator watched;
    watched_allocator_init(&watched);
    trv_runtime_options options;
    trv_runtime_options_init(&options);
    options.thread_count = 1;
    options.allocator = &watched.allocator;
    options.cache_folder = temporary_path("cache");
    trv_runtime *runtime = NULL;
    assert_ok(trv_runtime_create(&options, &runtime));

    void *path = (void *)tiny_tokenizer_file("cached/tokenizer.json", rewriting);
    assert_ok(open_and_use(runtime, path));
    size_t cold = watched.made;
    assert_ok(open_and_use(runtime, path));
    assert_true(watched.made - cold < cold - 10);

    glob_t entries;
    assert_int_equal(glob(temporary_path("cache/tokenizer*"), 0, NULL, &entries), 0);
    damage_each_part(runtime, path, entries.gl_pathv[0]);
    assert_ok(trv_file_write(&trv_system_allocator, entries.gl_pathv[0], trv_string_of("cut")));
    globfree(&entries);
    assert_ok(open_and_use(runtime, path));

    trv_tokenizer *tokenizer = NULL;
    temporary_text("cached/tokenizer_config.json", "{\"eos_token\": {\"content\": \"<late>\"}}");
    assert_ok(trv_tokenizer_load(runtime, path, &tokenizer));
    assert_int_equal(trv_token_with_role(tokenizer, TRV_TOKEN_END), LATE);
    trv_tokenizer_release(tokenizer);
    trv_runtime_release(runtime);
    assert_int_equal(watched.live, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(control_tokens_in_messages_stay_text),
        cmocka_unit_test(calls_fill_what_fits_and_give_the_whole_size),
        cmocka_unit_test(a_stream_gives_only_whole_characters_and_allocates_nothing),
        cmocka_unit_test(two_threads_each_encode_a_million_letters),
        cmocka_unit_test(what_is_unsupported_or_broken_is_named),
        cmocka_unit_test(odd_parts_that_fit_together_are_used),
        cmocka_unit_test(steps_cannot_multiply_the_work_without_bound),
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(any_allocation_may_fail_with_gguf),
        cmocka_unit_test(the_cache_is_used_and_rebuilt_when_stale_cut_or_damaged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
