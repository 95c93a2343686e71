// A model's mean KL divergence from reference probabilities, for accuracy.py.
//
//     bench_divergence MODEL REFERENCE [THREADS]
//
// The reference is what `llama-perplexity --kl-divergence-base` writes:
//
//     | "_logits_" | window | vocabulary | windows | every window's tokens | a row for each score |
//
// The second half of a window is scored, but for its last token. A row is two floats, a step and a
// start, and then each token's log-probability as a 16-bit count of steps from that start.
#include <math.h>

#include "timing.h"

// The file cuts log-probabilities off near here, and llama.cpp's own sum leaves those out too.
#define LEAST_LOG_PROBABILITY (-16.0F)

typedef struct reference_header {
    char magic[8];
    int32_t window;
    int32_t vocabulary_size;
    int32_t window_count;
} reference_header;

typedef struct reference_row {
    float step;
    float start;
    uint16_t counts[];
} reference_row;

static void expect(bool holds, const char *message) {
    require(holds ? TRV_OK : trv_status_create(TRV_INVALID_ARGUMENT, message));
}

static void *allocate(size_t count, size_t size) {
    void *memory = calloc(count, size);
    expect(memory, "out of memory");
    return memory;
}

static void read_into(void *out, size_t size, FILE *file) {
    expect(fread(out, size, 1, file) == 1, "the reference ends early");
}

static double divergence(const reference_row *row, const float *logits, size_t count) {
    float largest = logits[0];
    for (size_t i = 1; i < count; i++) {
        largest = TRV_MAX(largest, logits[i]);
    }
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        total += expf(logits[i] - largest);
    }

    double normalizer = largest + log(total);
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        float expected = row->start + row->step * (float)row->counts[i];
        if (expected > LEAST_LOG_PROBABILITY) {
            sum += expf(expected) * (expected - (logits[i] - normalizer));
        }
    }
    return sum;
}

static void score(trv_context *context, reference_header header, FILE *file) {
    size_t window = (size_t)header.window;
    size_t width = (size_t)header.vocabulary_size;
    size_t unscored = window / 2;
    size_t scored = window - unscored - 1;
    size_t row_size = sizeof(reference_row) + trv_round_up(width, 2) * sizeof(uint16_t);

    int32_t *tokens = allocate(window * (size_t)header.window_count, sizeof *tokens);
    float *logits = allocate(scored * width, sizeof *logits);
    reference_row *row = allocate(1, row_size);
    read_into(tokens, window * (size_t)header.window_count * sizeof *tokens, file);

    double sum = 0;
    for (size_t i = 0; i < (size_t)header.window_count; i++) {
        const int32_t *text = tokens + i * window;
        trv_context_reset(context);
        require(trv_context_prefill(context, text, unscored));
        require(
            trv_context_decode_logits(context, text + unscored, scored, logits, scored * width));
        for (size_t position = 0; position < scored; position++) {
            read_into(row, row_size, file);
            sum += divergence(row, logits + position * width, width);
        }
    }
    printf("mean KL divergence %.7f\n", sum / (double)scored / header.window_count);
    free(row);
    free(logits);
    free(tokens);
}

int main(int count, char **arguments) {
    expect(count == 3 || count == 4, "usage: bench_divergence MODEL REFERENCE [THREADS]");
    FILE *file = fopen(arguments[2], "rb");
    expect(file, "cannot open the reference");
    reference_header header;
    read_into(&header, sizeof header, file);
    expect(memcmp(header.magic, "_logits_", sizeof header.magic) == 0 && header.window > 2 &&
               header.window_count > 0,
           "the reference was not written by llama-perplexity");

    trv_session *session = open_session(count == 4 ? strtoul(arguments[3], NULL, 10) : 0);
    trv_model *model = NULL;
    trv_context *context = NULL;
    require(trv_model_load(session, arguments[1], NULL, &model));
    require(trv_context_create(model, NULL, &context));
    expect(trv_model_get_info(model)->vocabulary_size == (size_t)header.vocabulary_size,
           "the reference has another vocabulary than the model");
    score(context, header, file);

    fclose(file);
    trv_context_release(context);
    trv_model_release(model);
    trv_session_release(session);
    return 0;
}
