// The encoder's calls on a tiny random BERT. test_encoders.py compares the results with
// sentence-transformers.
#include <pthread.h>

#include "base/arithmetic.h"
#include "base/number.h"
#include "formats/safetensors.h"
#include "support/test.h"

enum {
    WIDTH = 32,
    POSITIONS = 64,
    TEXT_COUNT = 300,
    MOST_WORDS = 70,
};

static char words[2 * MOST_WORDS + TEXT_COUNT];
static trv_text texts[TEXT_COUNT];

static void write_weights(const char *path) {
    static const struct {
        const char *name;
        int64_t rows;
        bool is_norm;
    } parts[] = {
        {"bert.embeddings.word_embeddings", 12},
        {"bert.embeddings.position_embeddings", POSITIONS},
        {"bert.embeddings.token_type_embeddings", 2},
        {"bert.embeddings.LayerNorm", WIDTH, true},
        {"bert.encoder.layer.0.attention.self.query", WIDTH},
        {"bert.encoder.layer.0.attention.self.key", WIDTH},
        {"bert.encoder.layer.0.attention.self.value", WIDTH},
        {"bert.encoder.layer.0.attention.output.dense", WIDTH},
        {"bert.encoder.layer.0.attention.output.LayerNorm", WIDTH, true},
        {"bert.encoder.layer.0.intermediate.dense", WIDTH},
        {"bert.encoder.layer.0.output.dense", WIDTH},
        {"bert.encoder.layer.0.output.LayerNorm", WIDTH, true},
        {"bert.pooler.dense", WIDTH},
        {"classifier", 1},
    };
    static float numbers[POSITIONS * WIDTH + 64];
    uint64_t seed = 1;
    for (size_t i = 0; i < TRV_COUNT_OF(numbers); i++) {
        numbers[i] = random_float(&seed) / 2;
    }

    char names[2 * TRV_COUNT_OF(parts)][80];
    trv_safetensors_tensor tensors[TRV_COUNT_OF(names)];
    for (size_t i = 0; i < TRV_COUNT_OF(names); i++) {
        int64_t rows = parts[i / 2].rows;
        bool is_vector = i % 2 || parts[i / 2].is_norm;
        trv_format(names[i], sizeof names[i], "%s.%s", parts[i / 2].name,
                   i % 2 ? "bias" : "weight");
        tensors[i] = (trv_safetensors_tensor){
            names[i], is_vector ? TRV_TYPE(TRV_F32, rows) : TRV_TYPE(TRV_F32, rows, WIDTH),
            numbers + i};
    }
    assert_ok(
        trv_safetensors_write(&trv_system_allocator, path, tensors, TRV_COUNT_OF(tensors), NULL));
}

#define CONFIG                                                                                   \
    "\"model_type\": \"bert\", \"vocab_size\": 12, \"hidden_size\": 32, \"intermediate_size\": " \
    "32,"                                                                                        \
    "\"num_attention_heads\": 2, \"num_hidden_layers\": 1, \"max_position_embeddings\": 64}"

// The embedder's tokenizer is WordPiece, and the reranker's Unigram. Each word is one token.
static int write_models(void **state) {
    (void)state;
    temporary_text("embedder/config.json", "{" CONFIG);
    temporary_text("embedder/vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\nb\nc\nd\n##a\n");
    temporary_text("embedder/modules.json",
                   "[{\"type\": \"sentence_transformers.models.Transformer\"},"
                   " {\"type\": \"sentence_transformers.models.Pooling\", \"path\": \"1\"},"
                   " {\"type\": \"sentence_transformers.models.Normalize\", \"path\": \"2\"}]");
    temporary_text("embedder/1/config.json",
                   "{\"pooling_mode\": \"mean\", \"include_prompt\": false}");
    temporary_text("embedder/config_sentence_transformers.json",
                   "{\"prompts\": {\"query\": \"d \"}}");
    write_weights(temporary_path("embedder/model.safetensors"));

    temporary_text(
        "reranker/config.json",
        "{\"architectures\": [\"BertForSequenceClassification\"], \"num_labels\": 1," CONFIG);
    temporary_text("reranker/tokenizer.json",
                   "{\"pre_tokenizer\": {\"type\": \"WhitespaceSplit\"}, \"post_processor\":"
                   " {\"type\": \"BertProcessing\", \"cls\": [\"\", 1], \"sep\": [\"\", 2]},"
                   " \"model\": {\"unk_id\": 0, \"vocab\": [[\"?\", 0], [\"<\", 0], [\">\", 0],"
                   " [\"a\", -1], [\"b\", -2], [\"c\", -3], [\"d\", -4]]}}");
    write_weights(temporary_path("reranker/model.safetensors"));

    uint64_t seed = 2;
    for (size_t i = 0; i < sizeof words; i++) {
        words[i] = (char)(i % 2 ? ' ' : 'a' + random_below(&seed, 4));
    }
    for (size_t i = 0; i < TEXT_COUNT; i++) {
        texts[i] = (trv_text){words + i / 2 * 2, 2 * random_below(&seed, MOST_WORDS)};
    }
    return 0;
}

static trv_status load(trv_runtime *runtime, const char *name, trv_dtype dtype,
                       trv_encoder **out_encoder) {
    trv_encoder_options options;
    trv_encoder_options_init(&options);
    options.weight_dtype = dtype;

    trv_session *session = NULL;
    TRV_TRY(trv_session_open(runtime, "cpu", &session));
    trv_status status = trv_encoder_load(session, temporary_path(name), &options, out_encoder);
    trv_session_release(session);
    return status;
}

static trv_encoder *load_with(size_t thread_count, const char *name, trv_dtype dtype) {
    trv_runtime *runtime = test_runtime(thread_count, NULL);
    trv_encoder *encoder = NULL;
    assert_ok(load(runtime, name, dtype, &encoder));
    trv_runtime_release(runtime);
    return encoder;
}

typedef struct call {
    trv_encoder *encoder;
    size_t first;
    size_t count;
    const trv_encoding_options *options;
    trv_status status;
    float results[TEXT_COUNT * WIDTH];
    trv_text_usage usage[TEXT_COUNT];
} call;

static void *make_call(void *argument) {
    call *self = argument;
    const trv_text *some = texts + self->first;
    self->status = trv_encoder_get_info(self->encoder)->task == TRV_ENCODER_EMBEDS
                       ? trv_encoder_embed(self->encoder, some, self->count, self->options,
                                           self->results, TRV_COUNT_OF(self->results), self->usage)
                       : trv_encoder_rerank(self->encoder, (trv_text){"a b", 3}, some, self->count,
                                            self->options, self->results, self->usage);
    return NULL;
}

static trv_status status_of(call *self) {
    make_call(self);
    return self->status;
}

static void check_same_bits(const char *name, trv_dtype dtype) {
    static call calls[3];
    static call alone;
    pthread_t threads[TRV_COUNT_OF(calls)];
    trv_encoder *shared = load_with(3, name, dtype);
    for (size_t i = 0; i < TRV_COUNT_OF(calls); i++) {
        calls[i] = (call){shared, 7 * i, TEXT_COUNT - 7 * i};
        assert_int_equal(pthread_create(&threads[i], NULL, make_call, &calls[i]), 0);
    }
    for (size_t i = 0; i < TRV_COUNT_OF(calls); i++) {
        pthread_join(threads[i], NULL);
        assert_ok(calls[i].status);
    }

    size_t size = TRV_MAX(trv_encoder_get_info(shared)->embedding_size, 1);
    assert_memory_not_equal(calls[0].results, calls[0].results + size, size * sizeof(float));
    alone = (call){load_with(1, name, dtype), .count = 1};
    for (alone.first = 14; alone.first < TEXT_COUNT; alone.first += 3) {
        assert_ok(status_of(&alone));
        for (size_t i = 0; i < TRV_COUNT_OF(calls); i++) {
            assert_memory_equal(alone.results,
                                calls[i].results + (alone.first - calls[i].first) * size,
                                size * sizeof(float));
        }
    }
    trv_encoder_release(alone.encoder);
    trv_encoder_release(shared);
}

static void bits_depend_on_neither_the_batch_nor_the_threads(void **state) {
    (void)state;
    check_same_bits("embedder", TRV_DTYPE_NONE);
    check_same_bits("embedder", TRV_Q8_0);
    check_same_bits("reranker", TRV_DTYPE_NONE);
}

static void long_texts_are_cut_and_counted_or_refused(void **state) {
    (void)state;
    static call all;
    all = (call){load_with(1, "embedder", TRV_DTYPE_NONE), 0, TEXT_COUNT};
    assert_ok(status_of(&all));
    for (size_t i = 0; i < TEXT_COUNT; i++) {
        size_t whole = texts[i].size / 2 + 2;
        assert_int_equal(all.usage[i].tokens, TRV_MIN(whole, POSITIONS));
        assert_int_equal(all.usage[i].tokens + all.usage[i].cut_tokens, whole);
    }

    all.options = &(trv_encoding_options){sizeof *all.options, .refuse_long_texts = true};
    assert_fails(status_of(&all), TRV_OUT_OF_RANGE, "and the limit is 64");
    trv_encoder_release(all.encoder);
}

static trv_status stop_at_once(void *user, size_t done) {
    *(size_t *)user = done;
    return trv_status_create(TRV_CANCELLED, "stopped");
}

static void a_call_can_be_cancelled_after_a_batch(void **state) {
    (void)state;
    static call all;
    size_t done = 0;
    trv_encoding_options options = {sizeof options, .progress = stop_at_once, .user = &done};
    all = (call){load_with(1, "reranker", TRV_DTYPE_NONE), 0, TEXT_COUNT, &options};
    assert_fails(status_of(&all), TRV_CANCELLED, "of 300 texts");
    assert_in_range(done, 1, TEXT_COUNT / 4);

    all.options = NULL;
    assert_ok(status_of(&all));
    trv_encoder_release(all.encoder);
}

static void wrong_arguments_are_named(void **state) {
    (void)state;
    float results[2 * WIDTH];
    trv_encoder *encoder = load_with(1, "embedder", TRV_DTYPE_NONE);
    trv_text bad[] = {{NULL, 0}, {"a\xFF", 2}, {NULL, 1}};
    trv_encoding_options options = {sizeof options, .prompt_name = "passage"};

    assert_ok(trv_encoder_embed(encoder, NULL, 0, NULL, NULL, 0, NULL));
    assert_fails(trv_encoder_embed(encoder, bad, 2, NULL, results, 64, NULL), TRV_INVALID_DATA,
                 "text 2 of 2: expected UTF-8");
    assert_fails(trv_encoder_embed(encoder, bad + 2, 1, NULL, results, 64, NULL),
                 TRV_INVALID_ARGUMENT, "NULL");
    assert_fails(trv_encoder_embed(encoder, texts, 2, NULL, results, 63, NULL),
                 TRV_INVALID_ARGUMENT, "2 rows of 32 floats");
    assert_fails(trv_encoder_embed(encoder, texts, 1, &options, results, 64, NULL), TRV_NOT_FOUND,
                 "\"passage\": it has query");
    assert_fails(trv_encoder_rerank(encoder, texts[0], texts, 1, NULL, results, NULL),
                 TRV_UNSUPPORTED, "gives embeddings");
    trv_encoder_release(encoder);
}

static trv_status load_and_call(trv_runtime *runtime, void *name) {
    static call some;
    trv_encoding_options options = {sizeof options, .prompt = "d "};
    some = (call){NULL, 0, 2, &options};
    TRV_TRY(load(runtime, name, TRV_DTYPE_NONE, &some.encoder));
    trv_status status = status_of(&some);

    // The call that follows a failed one gives what the call after that gives.
    static call again;
    again = some;
    if (status) {
        assert_ok(status_of(&some));
        assert_ok(status_of(&again));
        assert_memory_equal(some.results, again.results, sizeof again.results);
    }
    trv_encoder_release(some.encoder);
    return status;
}

static void a_failed_allocation_is_reported(void **state) {
    (void)state;
    fail_each_allocation(load_and_call, "embedder");
    fail_each_allocation(load_and_call, "reranker");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bits_depend_on_neither_the_batch_nor_the_threads),
        cmocka_unit_test(long_texts_are_cut_and_counted_or_refused),
        cmocka_unit_test(a_call_can_be_cancelled_after_a_batch),
        cmocka_unit_test(wrong_arguments_are_named),
        cmocka_unit_test(a_failed_allocation_is_reported),
    };
    return cmocka_run_group_tests(tests, write_models, NULL);
}
