// The sampler at its edges. test_sampler.py compares its distributions with those of transformers.
#include <float.h>
#include <math.h>
#include <string.h>

#include "llm/sampler.h"
#include "support/test.h"

enum {
    SIZE = 300,
    DRAWS = 2000,
};

typedef struct fixture {
    trv_runtime *runtime;
    trv_sampler sampler;
    trv_sampling sampling;
    float logits[SIZE];
    size_t counts[SIZE];
} fixture;

static int set_up(void **state) {
    static fixture shared;
    shared = (fixture){.runtime = test_runtime(1, NULL)};
    assert_ok(trv_sampler_init(&shared.sampler, shared.runtime, SIZE));
    trv_sampling_init(&shared.sampling);
    *state = &shared;
    return 0;
}

static int tear_down(void **state) {
    fixture *shared = *state;
    trv_sampler_free(&shared->sampler);
    trv_runtime_release(shared->runtime);
    return 0;
}

static int32_t choose(fixture *shared, trv_history history) {
    int32_t token = 0;
    assert_ok(
        trv_sampler_choose(&shared->sampler, &shared->sampling, shared->logits, history, &token));
    assert_in_range(token, 0, SIZE - 1);
    return token;
}

// Draws at many positions, and gives how many different tokens came.
static size_t draw_many(fixture *shared) {
    size_t kinds = 0;
    memset(shared->counts, 0, sizeof shared->counts);
    for (size_t position = 0; position < DRAWS; position++) {
        kinds += shared->counts[choose(shared, (trv_history){.count = position})]++ == 0;
    }
    return kinds;
}

static void fill(fixture *shared, float logit) {
    for (size_t i = 0; i < SIZE; i++) {
        shared->logits[i] = logit;
    }
}

static void greedy_takes_the_lowest_of_equals(void **state) {
    fixture *shared = *state;
    fill(shared, -3);
    shared->logits[299] = shared->logits[140] = shared->logits[131] = -1;
    assert_int_equal(choose(shared, (trv_history){0}), 131);
}

static void nan_is_never_chosen_and_infinity_always(void **state) {
    fixture *shared = *state;
    int32_t token = 0;
    fill(shared, NAN);
    assert_fails(trv_sampler_choose(&shared->sampler, &shared->sampling, shared->logits,
                                    (trv_history){0}, &token),
                 TRV_INVALID_DATA, "masked or NaN");

    shared->logits[7] = shared->logits[290] = -1e30F;
    shared->sampling.temperature = 1;
    shared->sampling.top_k = 5;
    shared->sampling.top_p = 0.9F;
    assert_int_equal(draw_many(shared), 2);
    assert_int_equal(shared->counts[7] + shared->counts[290], DRAWS);

    shared->logits[200] = INFINITY;
    draw_many(shared);
    assert_int_equal(shared->counts[200], DRAWS);
}

static void the_narrowest_settings_are_greedy(void **state) {
    fixture *shared = *state;
    uint64_t seed = 1;
    for (size_t i = 0; i < SIZE; i++) {
        shared->logits[i] = random_float(&seed);
    }
    int32_t best = choose(shared, (trv_history){0});

    trv_sampling open = shared->sampling;
    open.temperature = 1;
    trv_sampling narrow[] = {open, open, open, open};
    narrow[0].temperature = FLT_TRUE_MIN;
    narrow[1].top_k = 1;
    narrow[2].top_p = 0;
    narrow[3].min_p = 1;
    for (size_t i = 0; i < 4; i++) {
        shared->sampling = narrow[i];
        draw_many(shared);
        assert_int_equal(shared->counts[best], DRAWS);
    }
}

static void extreme_logits_and_temperatures_still_give_a_token(void **state) {
    fixture *shared = *state;
    const float temperatures[] = {FLT_TRUE_MIN, 1, FLT_MAX};
    for (size_t i = 0; i < 3; i++) {
        fill(shared, -FLT_MAX);
        shared->logits[0] = -INFINITY;
        shared->logits[5] = FLT_MAX;
        shared->logits[6] = -0.0F;
        shared->sampling.temperature = temperatures[i];
        shared->sampling.top_k = 2;
        shared->sampling.top_p = 0.99F;
        draw_many(shared);
        assert_int_equal(shared->counts[5] + shared->counts[6], DRAWS);
    }
}

static void tokens_that_tie_at_a_cut_are_all_kept(void **state) {
    fixture *shared = *state;
    fill(shared, -1);
    shared->logits[1] = 0.0F;
    shared->logits[150] = -0.0F;
    shared->logits[299] = 0.0F;
    shared->sampling.temperature = 1;
    shared->sampling.top_k = 2;
    assert_int_equal(draw_many(shared), 3);
}

static void a_draw_depends_on_seed_candidate_and_position_alone(void **state) {
    fixture *shared = *state;
    shared->sampling.temperature = 1;
    size_t same[4] = {0};
    for (size_t i = 0; i < DRAWS; i++) {
        shared->sampling.seed = i;
        shared->sampling.candidate = 0;
        int32_t token = choose(shared, (trv_history){(int32_t[]){1, 2, 3}, 2, 0});
        same[0] += token == choose(shared, (trv_history){(int32_t[]){9, 8}, 2, 1});
        same[1] += token == choose(shared, (trv_history){(int32_t[]){1, 2, 3}, 3, 0});
        shared->sampling.candidate = 1;
        same[2] += token == choose(shared, (trv_history){(int32_t[]){1, 2}, 2, 0});
        shared->sampling.seed = i + 1;
        shared->sampling.candidate = 0;
        same[3] += token == choose(shared, (trv_history){(int32_t[]){1, 2}, 2, 0});
    }

    // By chance, DRAWS / SIZE are the same.
    assert_int_equal(same[0], DRAWS);
    assert_true(same[1] < 25 && same[2] < 25 && same[3] < 25);
}

// Whether token 1, at a logit of 4, still beats token 0 at `rival`.
static bool beats(fixture *shared, float rival) {
    fill(shared, -100);
    shared->logits[0] = rival;
    shared->logits[1] = 4;
    return choose(shared, (trv_history){(int32_t[]){1, -1, 1, 2, 1, 1, 2}, 7, 2}) == 1;
}

static void presence_and_frequency_count_the_answer_within_the_window(void **state) {
    fixture *shared = *state;
    shared->sampling.repetition_penalty = 2;
    shared->sampling.presence_penalty = 0.5F;
    shared->sampling.frequency_penalty = 0.25F;

    // 4 / 2 - 0.5 - 3 * 0.25
    assert_true(beats(shared, 0.74F) && !beats(shared, 0.76F));
    shared->sampling.penalty_window = 2;
    assert_true(beats(shared, 1.24F) && !beats(shared, 1.26F));
    shared->sampling.penalty_window = 1;
    assert_true(beats(shared, 3.99F) && !beats(shared, 4.01F));
}

static void scores_are_the_log_softmax_in_order(void **state) {
    fixture *shared = *state;
    double total = 0;
    for (size_t i = 0; i < SIZE; i++) {
        shared->logits[i] = (float)(i * 7 % SIZE) / 10;
        total += exp(shared->logits[i]);
    }

    trv_scored_token best[20];
    assert_near(trv_sampler_score(&shared->sampler, shared->logits, 0, best, 20), -log(total),
                1e-5);
    for (size_t i = 0; i < 20; i++) {
        assert_int_equal(best[i].token * 7 % SIZE, SIZE - 1 - i);
        assert_near(best[i].log_probability, shared->logits[best[i].token] - log(total), 1e-5);
    }
}

static void settings_out_of_range_are_named(void **state) {
    fixture *shared = *state;
    trv_sampling bad[] = {shared->sampling, shared->sampling, shared->sampling, shared->sampling};
    bad[0].temperature = -1;
    bad[1].top_p = NAN;
    bad[2].repetition_penalty = 0;
    bad[3].presence_penalty = INFINITY;

    const char *const names[] = {"temperature", "top_p", "repetition_penalty", "presence_penalty"};
    for (size_t i = 0; i < 4; i++) {
        assert_fails(trv_sampling_resolve(&bad[i], &shared->sampling), TRV_INVALID_ARGUMENT,
                     names[i]);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(greedy_takes_the_lowest_of_equals),
        TEST(nan_is_never_chosen_and_infinity_always),
        TEST(the_narrowest_settings_are_greedy),
        TEST(extreme_logits_and_temperatures_still_give_a_token),
        TEST(tokens_that_tie_at_a_cut_are_all_kept),
        TEST(a_draw_depends_on_seed_candidate_and_position_alone),
        TEST(presence_and_frequency_count_the_answer_within_the_window),
        TEST(scores_are_the_log_softmax_in_order),
        TEST(settings_out_of_range_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
