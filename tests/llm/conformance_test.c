// A language model with static shapes on the device of TRIVET_TEST_DEVICE, against the CPU back end
// with dynamic ones.
#include "support/graph.h"
#include "support/tiny_model.h"
#include "tensor/half.h"

enum {
    PROMPT = 21,
    ANSWER = 24
};

typedef struct pair {
    watched_allocator watched;
    trv_runtime *runtime;
    trv_model *models[2]; // The reference, and the one on the device.
    trv_context *contexts[2];
} pair;

static void open_pair(pair *self, tiny_options options) {
    self->runtime = test_runtime(1, &self->watched);
    options.kv_dtype = TRV_F32;
    self->models[0] = tiny_model(self->runtime, options);
    options.device = test_device();
    options.shapes = TRV_SHAPES_STATIC;
    self->models[1] = tiny_model(self->runtime, options);

    uint64_t seed = 1;
    int32_t prompt[PROMPT];
    tiny_tokens(&seed, prompt, PROMPT);
    for (size_t i = 0; i < 2; i++) {
        self->contexts[i] = tiny_context(self->models[i], prompt, PROMPT);
    }
}

static void close_pair(pair *self) {
    for (size_t i = 0; i < 2; i++) {
        trv_context_release(self->contexts[i]);
        trv_model_release(self->models[i]);
    }
    trv_runtime_release(self->runtime);
    assert_int_equal(self->watched.live, 0);
}

static void assert_same_answers(trv_context *reference, trv_context *context, size_t count) {
    for (size_t step = 0; step < count; step++) {
        int32_t expected = 0;
        int32_t token = 0;
        assert_ok(trv_context_decode(reference, &expected));
        assert_ok(trv_context_decode(context, &token));
        assert_int_equal(token, expected);
        for (size_t i = 0; i < TINY_VOCABULARY; i++) {
            assert_near(trv_context_logits(context)[i], trv_context_logits(reference)[i], 1e-3);
        }
    }
}

static void set_steps(const pair *self, size_t step) {
    assert_ok(trv_context_set_step(self->contexts[0], step));
    assert_ok(trv_context_set_step(self->contexts[1], step));
}

static void clones_rollbacks_and_saved_contexts_keep_their_caches(void **state) {
    (void)state;
    pair self = {0};
    open_pair(&self, (tiny_options){.asynchronous_prefill = true});

    trv_context *clone = NULL;
    assert_ok(trv_context_clone(self.contexts[1], &clone));
    assert_same_answers(self.contexts[0], self.contexts[1], ANSWER);
    assert_ok(trv_context_save(self.contexts[1], temporary_path("context")));
    set_steps(&self, PROMPT);
    assert_same_answers(self.contexts[0], clone, ANSWER);

    assert_ok(trv_context_restore(self.contexts[1], temporary_path("context")));
    uint64_t computed = trv_context_get_counts(self.contexts[1])->computed_tokens;
    assert_same_answers(self.contexts[0], self.contexts[1], 3);
    assert_int_equal(trv_context_get_counts(self.contexts[1])->computed_tokens, computed + 3);
    trv_context_release(clone);
    close_pair(&self);
}

static void a_device_that_samples_for_itself_chooses_what_the_host_does(void **state) {
    (void)state;
    pair self = {0};
    open_pair(&self, (tiny_options){.device_steps = 4});
    assert_same_answers(self.contexts[0], self.contexts[1], ANSWER);

    trv_sampling sampling;
    trv_sampling_init(&sampling);
    sampling.temperature = 1.5F;
    sampling.top_k = 40;
    sampling.top_p = 0.8F;
    sampling.min_p = 0.001F;
    set_steps(&self, PROMPT);
    assert_ok(trv_context_set_sampling(self.contexts[0], &sampling));
    assert_ok(trv_context_set_sampling(self.contexts[1], &sampling));
    assert_same_answers(self.contexts[0], self.contexts[1], ANSWER);

    const trv_context_counts *counts = trv_context_get_counts(self.contexts[1]);
    assert_int_equal(counts->drafted_tokens,
                     strcmp(test_device(), "cpu") == 0 ? 0 : 2 * ANSWER * 3 / 4);
    assert_int_equal(counts->accepted_tokens, counts->drafted_tokens);
    close_pair(&self);
}

// f16 keeps 11 bits, and the logits here are of the order of 10.
static void logits_from_f16_activations_are_halves_near_the_f32_ones(void **state) {
    (void)state;
    pair self = {0};
    open_pair(&self, (tiny_options){.activation_dtype = TRV_F16});
    float logits[2][TINY_VOCABULARY];
    for (size_t i = 0; i < 2; i++) {
        assert_ok(trv_context_decode_logits(self.contexts[i], NULL, 0, logits[i], TINY_VOCABULARY));
    }

    for (size_t i = 0; i < TINY_VOCABULARY; i++) {
        assert_near(logits[1][i], logits[0][i], 0.05);
        assert_true(strcmp(test_device(), "cpu") == 0 ||
                    trv_f16_to_f32(trv_f32_to_f16(logits[1][i])) == logits[1][i]);
    }
    close_pair(&self);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(clones_rollbacks_and_saved_contexts_keep_their_caches),
        cmocka_unit_test(a_device_that_samples_for_itself_chooses_what_the_host_does),
        cmocka_unit_test(logits_from_f16_activations_are_halves_near_the_f32_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
