// A model that is split among ranks that are threads. tests/mpi compares every family with
// transformers, over MPI.
#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "formats/safetensors.h"
#include "llm/models/share.h"
#include "support/ranks.h"

// Nothing here divides evenly, and a head is half a quantized block.
enum {
    VOCABULARY = 101,
    WIDTH = 64,
    HEAD = 16,
    QUERIES = 6 * HEAD,
    KEYS = 3 * HEAD,
    INNER = 160,
    PROMPT_SIZE = 6,
    LOGIT_COUNT = PROMPT_SIZE * VOCABULARY,
};

static const int32_t prompt[PROMPT_SIZE] = {100, 0, 50, 51, 33, 34};

static void write_checkpoint(const char *config_path, const char *weights_path, uint64_t seed) {
    static float numbers[2 * INNER * WIDTH];
    for (size_t i = 0; i < TRV_COUNT_OF(numbers); i++) {
        numbers[i] = 0.3F * random_float(&seed);
    }
    trv_safetensors_tensor tensors[] = {
        {"model.embed_tokens.weight", TRV_TYPE(TRV_F32, VOCABULARY, WIDTH)},
        {"model.norm.weight", TRV_TYPE(TRV_F32, WIDTH)},
        {"model.layers.0.input_layernorm.weight", TRV_TYPE(TRV_F32, WIDTH)},
        {"model.layers.0.self_attn.q_proj.weight", TRV_TYPE(TRV_F32, QUERIES, WIDTH)},
        {"model.layers.0.self_attn.k_proj.weight", TRV_TYPE(TRV_F32, KEYS, WIDTH)},
        {"model.layers.0.self_attn.v_proj.weight", TRV_TYPE(TRV_F32, KEYS, WIDTH)},
        {"model.layers.0.self_attn.o_proj.weight", TRV_TYPE(TRV_F32, WIDTH, QUERIES)},
        {"model.layers.0.post_attention_layernorm.weight", TRV_TYPE(TRV_F32, WIDTH)},
        {"model.layers.0.mlp.gate_proj.weight", TRV_TYPE(TRV_F32, INNER, WIDTH)},
        {"model.layers.0.mlp.up_proj.weight", TRV_TYPE(TRV_F32, INNER, WIDTH)},
        {"model.layers.0.mlp.down_proj.weight", TRV_TYPE(TRV_F32, WIDTH, INNER)},
    };
    for (size_t i = 0; i < TRV_COUNT_OF(tensors); i++) {
        tensors[i].data = numbers + 777 * i;
    }

    temporary_text(config_path,
                   "{\"model_type\": \"llama\", \"vocab_size\": 101, \"hidden_size\": 64,"
                   " \"num_attention_heads\": 6, \"num_key_value_heads\": 3, \"head_dim\": 16,"
                   " \"intermediate_size\": 160, \"num_hidden_layers\": 1,"
                   " \"max_position_embeddings\": 256, \"tie_word_embeddings\": true}");
    assert_ok(trv_safetensors_write(&trv_system_allocator, temporary_path(weights_path), tensors,
                                    TRV_COUNT_OF(tensors), NULL));
}

static const char *model_path;
static const char *other_path;
static const char *saved_path;

static int write_checkpoints(void **state) {
    (void)state;
    write_checkpoint("model/config.json", "model/model.safetensors", 1);
    write_checkpoint("other/config.json", "other/model.safetensors", 2);
    model_path = temporary_path("model");
    other_path = temporary_path("other");
    saved_path = temporary_path("saved");
    return 0;
}

typedef struct scenario {
    trv_status (*act)(test_rank *self, trv_context *context, struct scenario *scene);
    trv_dtype dtype;
    uint64_t kv_limit;
    trv_drafter drafter;

    // What the last rank has instead, if anything.
    const char *last_path;
    trv_dtype last_dtype;

    float logits[MOST_TEST_RANKS][LOGIT_COUNT];
    int32_t tokens[MOST_TEST_RANKS][100];
} scenario;

static trv_status play(test_rank *self, void *user) {
    scenario *scene = user;
    bool is_last = self->rank + 1 == self->rank_count;
    trv_model_options options;
    trv_model_options_init(&options);
    options.weight_dtype = is_last && scene->last_dtype ? scene->last_dtype : scene->dtype;
    options.kv_dtype = TRV_F32;

    // By default a model reserves as many addresses as there is memory, and QEMU keeps a record of
    // each page for good.
    options.kv_limit = scene->kv_limit ? scene->kv_limit : 16 << 20;

    trv_model *model = NULL;
    const char *path = is_last && scene->last_path ? scene->last_path : model_path;
    TRV_TRY(trv_model_load(self->session, path, &options, &model));

    trv_context *context = NULL;
    trv_context_settings settings;
    trv_context_settings_init(&settings);
    settings.drafter = scene->drafter;
    trv_status status = trv_context_create(model, &settings, &context);
    status = status ? status : scene->act(self, context, scene);
    trv_context_release(context);
    trv_model_release(model);
    return status;
}

// The logits of the whole prompt at once are those of its tokens one by one.
static trv_status score(test_rank *self, trv_context *context, scenario *scene) {
    float *logits = scene->logits[self->rank];
    TRV_TRY(trv_context_decode_logits(context, prompt, PROMPT_SIZE, logits, LOGIT_COUNT));
    trv_context_reset(context);

    for (size_t i = 0; i < PROMPT_SIZE; i++) {
        float row[VOCABULARY];
        TRV_TRY(trv_context_decode_logits(context, prompt + i, 1, row, VOCABULARY));
        for (size_t k = 0; k < VOCABULARY; k++) {
            RANK_CHECK(row[k] == logits[i * VOCABULARY + k]);
        }
    }
    return TRV_OK;
}

// Quantized activations are rounded by blocks, and ranks that share a block round it otherwise.
static void every_rank_gets_the_logits_of_one_process(void **state) {
    (void)state;
    static const struct {
        trv_dtype dtype;
        double tolerance;
    } cases[] = {{TRV_F32, 1e-5}, {TRV_Q4_0, 0.02}};

    for (size_t i = 0; i < TRV_COUNT_OF(cases); i++) {
        scenario alone = {score, cases[i].dtype};
        assert_ok(run_on_ranks(1, play, &alone));
        for (size_t count = 2; count <= 6; count++) {
            scenario split = {score, cases[i].dtype};
            assert_ok(run_on_ranks(count, play, &split));
            for (size_t k = 0; k < LOGIT_COUNT; k++) {
                assert_near(split.logits[0][k], alone.logits[0][k], cases[i].tolerance);
            }
            for (size_t rank = 1; rank < count; rank++) {
                assert_memory_equal(split.logits[rank], split.logits[0], sizeof split.logits[0]);
            }
        }
    }
}

static void shares_cover_every_head_once_and_keep_queries_with_their_keys(void **state) {
    (void)state;
    for (int64_t kv_heads = 1; kv_heads <= 9; kv_heads++) {
        for (int64_t group = 1; group <= 7; group++) {
            for (int64_t count = 1; count <= kv_heads * group; count++) {
                int64_t next = 0;
                for (int64_t rank = 0; rank < count; rank++) {
                    trv_head_shares own =
                        trv_share_heads((trv_job){rank, count}, kv_heads * group, kv_heads);
                    assert_true(own.queries.start == next && own.queries.count > 0);
                    next += own.queries.count;
                    assert_int_equal(own.kv.start, own.queries.start / group);
                    assert_int_equal(own.kv.start + own.kv.count - 1, (next - 1) / group);
                    assert_true(own.kv.count == 1 || own.queries.count == own.kv.count * group);
                }
                assert_int_equal(next, kv_heads * group);
            }
        }
    }

    trv_share columns = trv_share_columns((trv_job){1, 3}, 8192, 256);
    assert_true(columns.start == 2560 && columns.count == 2816);
}

// With one layer: a vote, the embedding, two sums and the logits.
static trv_status count_rounds(test_rank *self, trv_context *context, scenario *scene) {
    int32_t *tokens = scene->tokens[self->rank];
    TRV_TRY(trv_context_prefill(context, prompt, PROMPT_SIZE));
    TRV_TRY(trv_context_decode(context, tokens));

    size_t rounds = self->round_count;
    size_t bytes = self->byte_count;
    size_t allocations = self->watched.made;
    TRV_TRY(trv_context_decode(context, tokens));
    RANK_CHECK(self->round_count - rounds == 5);
    RANK_CHECK(self->byte_count - bytes == 5 * 192 + 1 + (3 * WIDTH + 51) * sizeof(float));
    RANK_CHECK(self->watched.made == allocations);

    // The ranks hold one and two KV heads.
    size_t page_bytes = trv_model_get_info(trv_context_model(context))->page_bytes;
    RANK_CHECK(page_bytes == (self->rank + 1) * 2 * 64 * HEAD * sizeof(float));
    return TRV_OK;
}

static void a_token_takes_the_messages_that_the_manual_gives(void **state) {
    (void)state;
    assert_ok(run_on_ranks(2, play, &(scenario){count_rounds}));
}

static trv_status decode_many(test_rank *self, trv_context *context, scenario *scene) {
    TRV_TRY(trv_context_prefill(context, prompt, PROMPT_SIZE));
    for (size_t i = 0; i < TRV_COUNT_OF(scene->tokens[0]); i++) {
        TRV_TRY(trv_context_decode(context, &scene->tokens[self->rank][i]));
    }
    RANK_CHECK((trv_context_get_counts(context)->accepted_tokens > 0) == (scene->drafter != 0));
    return TRV_OK;
}

static void drafts_that_the_clock_paces_stay_in_step(void **state) {
    (void)state;
    scenario plain = {decode_many};
    scenario drafting = {decode_many, .drafter = TRV_DRAFTER_NGRAM};
    assert_ok(run_on_ranks(3, play, &plain));
    assert_ok(run_on_ranks(3, play, &drafting));
    assert_memory_equal(plain.tokens, drafting.tokens, sizeof plain.tokens);
}

// The last rank cancels a prefill, and then a generation after three tokens.
static trv_status cancel(test_rank *self, trv_context *context, scenario *scene) {
    (void)scene;
    trv_context *cancelled = self->rank + 1 == self->rank_count ? context : NULL;
    trv_context_cancel(cancelled);
    TRV_TRY(expect_error(trv_context_prefill(context, prompt, PROMPT_SIZE), "cancelled"));

    trv_generation *generation = NULL;
    TRV_TRY(trv_generation_create(context, prompt, PROMPT_SIZE, NULL, &generation));
    const trv_piece *piece = NULL;
    trv_status status = TRV_OK;
    for (int i = 0; i < 4 && !status; i++) {
        trv_context_cancel(i == 3 ? cancelled : NULL);
        status = trv_generation_next(generation, &piece);
    }
    bool has_stopped = piece && piece->finish_reason == TRV_FINISH_CANCELLED;
    trv_generation_release(generation);
    TRV_TRY(status);

    RANK_CHECK(has_stopped && trv_context_step(context) == PROMPT_SIZE + 3);
    return trv_context_decode(context, &(int32_t){0});
}

static void a_cancel_on_one_rank_stops_all_at_one_token(void **state) {
    (void)state;
    assert_ok(run_on_ranks(3, play, &(scenario){cancel}));
}

// Only rank 1, with the larger pages, lacks room for a second one.
static trv_status overflow(test_rank *self, trv_context *context, scenario *scene) {
    TRV_TRY(expect_error(trv_context_prefill(context, scene->tokens[self->rank], 100), "rank 1: "));
    return trv_context_prefill(context, prompt, PROMPT_SIZE);
}

static trv_status diverge(test_rank *self, trv_context *context, scenario *scene) {
    (void)scene;
    return trv_context_prefill(context, prompt + self->rank, 3);
}

static void ranks_agree_on_a_full_cache_and_notice_different_tokens(void **state) {
    (void)state;
    assert_ok(run_on_ranks(2, play, &(scenario){overflow, .kv_limit = 20000}));
    assert_fails(run_on_ranks(2, play, &(scenario){diverge}), TRV_INVALID_ARGUMENT,
                 "ranks 0 and 1 differ in the tokens that they compute");
}

static trv_status save(test_rank *self, trv_context *context, scenario *scene) {
    TRV_TRY(trv_context_prefill(context, prompt, PROMPT_SIZE));
    TRV_TRY(trv_context_save(context, saved_path));
    return trv_context_decode_logits(context, NULL, 0, scene->logits[self->rank], VOCABULARY);
}

static trv_status restore(test_rank *self, trv_context *context, scenario *scene) {
    TRV_TRY(trv_context_restore(context, saved_path));
    return trv_context_decode_logits(context, NULL, 0, scene->logits[self->rank], VOCABULARY);
}

static void a_context_is_restored_by_as_many_ranks_as_saved_it(void **state) {
    (void)state;
    scenario saving = {save};
    scenario restoring = {restore};
    assert_ok(run_on_ranks(3, play, &saving));
    assert_ok(run_on_ranks(3, play, &restoring));
    assert_memory_equal(saving.logits, restoring.logits, sizeof saving.logits);
    assert_fails(run_on_ranks(1, play, &restoring), TRV_INVALID_DATA, "number of ranks");
    assert_fails(run_on_ranks(2, play, &restoring), TRV_INVALID_DATA, "number of ranks");
}

static void ranks_that_load_different_things_all_get_one_error(void **state) {
    (void)state;
    assert_fails(run_on_ranks(3, play, &(scenario){score, .last_path = other_path}),
                 TRV_INVALID_ARGUMENT, "other is not the model of rank 0");
    assert_fails(run_on_ranks(3, play, &(scenario){score, .last_dtype = TRV_Q8_0}),
                 TRV_INVALID_ARGUMENT, "rank 2: the model's options differ");
    assert_fails(run_on_ranks(3, play, &(scenario){score, .last_path = temporary_path("none")}),
                 TRV_NOT_FOUND, "rank 2: ");
    assert_fails(run_on_ranks(7, play, &(scenario){score}), TRV_OUT_OF_RANGE,
                 "6 attention heads cannot be split among 7 ranks");
}

static void a_rank_that_runs_out_of_memory_leaves_none_waiting(void **state) {
    (void)state;
    fail_each_allocation_of_a_rank(play, &(scenario){save});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_rank_gets_the_logits_of_one_process),
        cmocka_unit_test(shares_cover_every_head_once_and_keep_queries_with_their_keys),
        cmocka_unit_test(a_token_takes_the_messages_that_the_manual_gives),
        cmocka_unit_test(drafts_that_the_clock_paces_stay_in_step),
        cmocka_unit_test(a_cancel_on_one_rank_stops_all_at_one_token),
        cmocka_unit_test(ranks_agree_on_a_full_cache_and_notice_different_tokens),
        cmocka_unit_test(a_context_is_restored_by_as_many_ranks_as_saved_it),
        cmocka_unit_test(ranks_that_load_different_things_all_get_one_error),
        cmocka_unit_test(a_rank_that_runs_out_of_memory_leaves_none_waiting),
    };
    return cmocka_run_group_tests(tests, write_checkpoints, NULL);
}
