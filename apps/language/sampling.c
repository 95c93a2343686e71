#include "language/sampling.h"

#include <math.h>
#include <time.h>
#include <unistd.h>

#include "ranks.h"
#include "report.h"

static double temperature = NAN;
static double top_p = NAN;
static double min_p = NAN;
static double repetition_penalty = NAN;
static double presence_penalty = NAN;
static double frequency_penalty = NAN;
static size_t top_k = NOT_GIVEN;
static size_t penalty_window = NOT_GIVEN;
static size_t seed = NOT_GIVEN;

const option sampling_options[] = {
    {0, "temp", "T", "Temperature; 0 is greedy (default: the model's)", .real = &temperature},
    {0, "seed", "N", "Makes sampling repeatable (default: random)", .count = &seed},
    {0, "top-k", "N", "Sample from the N likeliest tokens; 0 is off", .count = &top_k},
    {0, "top-p", "P", "Sample from the likeliest that add up to P; 1 is off", .real = &top_p,
     .most = 1},
    {0, "min-p", "P", "Drop tokens below P times the likeliest; 0 is off", .real = &min_p,
     .most = 1},
    {0, "repeat-penalty", "X", "Divides the logits of tokens in the context; 1 is off",
     .real = &repetition_penalty},
    {0, "presence-penalty", "X", "Subtracted once for a token in the answer",
     .real = &presence_penalty, .least = -INFINITY},
    {0, "frequency-penalty", "X", "Subtracted for each time a token is in the answer",
     .real = &frequency_penalty, .least = -INFINITY},
    {0, "penalty-window", "N", "How far the penalties look back; 0 is all the way",
     .count = &penalty_window},
    {0},
};

static void override(float *setting, double given) {
    if (!isnan(given)) {
        *setting = (float)given;
    }
}

// 32 bits, so that it is short to type and survives any JSON reader.
static uint32_t random_seed(void) {
    uint32_t bits = 0;
    return getentropy(&bits, sizeof bits) == 0 ? bits : (uint32_t)time(NULL);
}

bool seed_is_given(void) {
    return seed != NOT_GIVEN;
}

trv_status apply_sampling(trv_context *context, bool new_seed) {
    trv_sampling sampling;
    trv_context_get_sampling(context, &sampling);
    override(&sampling.temperature, temperature);
    override(&sampling.top_p, top_p);
    override(&sampling.min_p, min_p);
    override(&sampling.repetition_penalty, repetition_penalty);
    override(&sampling.presence_penalty, presence_penalty);
    override(&sampling.frequency_penalty, frequency_penalty);

    if (top_k != NOT_GIVEN) {
        sampling.top_k = top_k;
    }
    if (penalty_window != NOT_GIVEN) {
        sampling.penalty_window = penalty_window;
    }
    if (seed != NOT_GIVEN || new_seed) {
        sampling.seed = seed != NOT_GIVEN ? seed : random_seed();
    }
    TRY(SHARE(sampling.seed));
    return trv_context_set_sampling(context, &sampling);
}
