// llm_sampler_driver LOGITS.npy HISTORY.npy DRAWS REPETITION TEMPERATURE TOP_K TOP_P MIN_P
//
// Draws with that many seeds and prints how often each token came, for test_sampler.py.
#include <stdio.h>
#include <stdlib.h>

#include "llm/sampler.h"
#include "support/test.h"

static size_t length_of(const trv_tensor *tensor) {
    return (size_t)trv_tensor_type(tensor)->dims[0];
}

int main(int count, char **arguments) {
    assert_int_equal(count, 9);
    trv_runtime *runtime = test_runtime(1, NULL);
    trv_tensor *logits = NULL;
    trv_tensor *tokens = NULL;
    assert_ok(trv_npy_load(runtime, arguments[1], &logits));
    assert_ok(trv_npy_load(runtime, arguments[2], &tokens));

    trv_sampling sampling;
    trv_sampling_init(&sampling);
    sampling.repetition_penalty = strtof(arguments[4], NULL);
    sampling.temperature = strtof(arguments[5], NULL);
    sampling.top_k = strtoul(arguments[6], NULL, 10);
    sampling.top_p = strtof(arguments[7], NULL);
    sampling.min_p = strtof(arguments[8], NULL);

    trv_sampler sampler;
    size_t *counts = calloc(length_of(logits), sizeof *counts);
    trv_history history = {trv_tensor_data(tokens), length_of(tokens), 0};
    assert_ok(trv_sampler_init(&sampler, runtime, length_of(logits)));
    for (sampling.seed = strtoul(arguments[3], NULL, 10); sampling.seed > 0; sampling.seed--) {
        int32_t token = 0;
        assert_ok(
            trv_sampler_choose(&sampler, &sampling, trv_tensor_data(logits), history, &token));
        counts[token]++;
    }
    for (size_t token = 0; token < length_of(logits); token++) {
        printf("%zu\n", counts[token]);
    }

    free(counts);
    trv_sampler_free(&sampler);
    trv_tensor_release(logits);
    trv_tensor_release(tokens);
    trv_runtime_release(runtime);
    return 0;
}
