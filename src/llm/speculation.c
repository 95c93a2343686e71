// Pacing a drafter.
//
// If its tokens are right with probabilities p1, p2, ... and each adds c to the time of a step, a
// draft of k tokens multiplies the speed by
//
//     (1 + p1 + p1 p2 + ... + p1 ... pk) / (1 + c k)
//
// and the k with the largest gain is taken, which may be 0. Both p and c are running averages.
#include "llm/speculation.h"

#include <math.h>

#include "base/clock.h"
#include "llm/context.h"

// An expected hit rate counts as this many samples, so that the first real ones move it far. Later
// it follows about this many of the latest.
#define PRIOR_SAMPLES 3
#define REMEMBERED_SAMPLES 16

// The weight of the newest time in the averages.
#define TIME_WEIGHT 0.2

// A cost that is no longer measured drifts back to the expected one, so that a slow moment of the
// machine does not end the drafting for good.
#define DRIFT_WEIGHT 0.01

#define LOWEST_COST 0.03
#define HIGHEST_COST 2.0

// A draft must promise this gain, since the estimates are rough.
#define LEAST_GAIN 1.04

// A step without a draft is timed this often, since steps get slower as the context grows.
#define RETIMING_INTERVAL 32

#define LEAST_PATIENCE 2
#define MOST_PATIENCE 128

static trv_status find_drafter(const trv_context_settings *settings,
                               const trv_drafter_methods **out_drafter) {
    switch (settings->drafter) {
    case TRV_DRAFTER_NONE:
        *out_drafter = NULL;
        return TRV_OK;
    case TRV_DRAFTER_NGRAM:
        *out_drafter = &trv_ngram_drafter;
        return TRV_OK;
    case TRV_DRAFTER_MODEL:
        TRV_REQUIRE(settings->draft_model, TRV_INVALID_ARGUMENT,
                    "TRV_DRAFTER_MODEL needs a draft model");
        *out_drafter =
            trv_model_is_head(settings->draft_model) ? &trv_head_drafter : &trv_model_drafter;
        return TRV_OK;
    }
    return trv_fail(TRV_INVALID_ARGUMENT, "%d is not a drafter", (int)settings->drafter);
}

trv_status trv_speculation_init(trv_speculation *speculation, trv_model *model,
                                const trv_context_settings *settings) {
    *speculation = (trv_speculation){.patience = LEAST_PATIENCE};
    const trv_drafter_methods *drafter = NULL;
    TRV_TRY(find_drafter(settings, &drafter));
    if (!drafter) {
        return TRV_OK;
    }

    TRV_TRY(drafter->open(model, settings->draft_model, &speculation->context));
    speculation->drafter = model->verify.signature ? drafter : NULL;
    speculation->cost = drafter->cost;
    memcpy(speculation->hit_rates, drafter->hit_rates, sizeof speculation->hit_rates);
    return TRV_OK;
}

void trv_speculation_free(trv_speculation *speculation) {
    trv_context_release(speculation->context);
}

static size_t cap_grade(size_t grade) {
    return TRV_MIN(grade, TRV_GRADE_COUNT - 1);
}

// With static shapes, a short draft is padded to a whole run.
static size_t paid_length(const trv_model *model, size_t length) {
    size_t run_length = trv_size_or(model->verify.token_count, 1);
    return trv_round_up(length + 1, run_length) - 1;
}

static size_t best_length(const trv_context *context, size_t grade, size_t most,
                          size_t batch_size) {
    // A batch already shares the pass over the weights, so there a token is dearer in comparison.
    const trv_speculation *speculation = &context->speculation;
    double size = (double)batch_size;
    double cost = speculation->cost * size / (1 + (size - 1) * fmin(speculation->cost, 1));

    size_t best = 0;
    double best_gain = LEAST_GAIN;
    double all_right = 1;
    double expected = 1;
    for (size_t length = 1; length <= most; length++) {
        all_right *= speculation->hit_rates[cap_grade(grade + length - 1)];
        expected += all_right;

        double gain = expected / (1 + cost * (double)paid_length(context->model, length));
        if (gain > best_gain) {
            best = length;
            best_gain = gain;
        }
    }
    return best;
}

// How many tokens to ask of a drafter that takes time. One that does not pay is tried again with a
// single token, after ever longer waits.
static size_t length_to_ask(trv_context *context, size_t most, size_t batch_size) {
    trv_speculation *speculation = &context->speculation;
    size_t length = best_length(context, 0, most, batch_size);
    if (length > 0) {
        speculation->patience = LEAST_PATIENCE;
        return length;
    }
    if (speculation->idle_steps < speculation->patience) {
        return 0;
    }

    speculation->patience = TRV_MIN(2 * speculation->patience, MOST_PATIENCE);
    return 1;
}

// A drafter that is cancelled or short of memory ends its guess, and the decode goes on.
static trv_status make_guess(trv_speculation *speculation, const trv_guess_request *request) {
    double start = trv_clock_seconds();
    trv_status status = speculation->drafter->guess(request, &speculation->guess);
    speculation->guess_seconds = trv_clock_seconds() - start;

    trv_code code = trv_status_code(status);
    if (code == TRV_CANCELLED || code == TRV_OUT_OF_MEMORY) {
        trv_status_release(status);
        return TRV_OK;
    }
    return trv_annotate(status, "drafting");
}

trv_status trv_speculation_draft(trv_context *context, trv_workspace *workspace,
                                 const trv_request *request, size_t most) {
    trv_speculation *speculation = &context->speculation;
    speculation->guess.count = 0;
    speculation->guess.grade = 0;
    speculation->confirmed = 0;
    speculation->guess_seconds = 0;
    if (!speculation->drafter || most == 0) {
        return TRV_OK;
    }

    bool is_paced = !context->settings.always_draft;
    bool needs_timing =
        speculation->step_seconds == 0 || speculation->drafting_steps >= RETIMING_INTERVAL;
    if (is_paced && needs_timing && request->batch_size == 1) {
        return TRV_OK;
    }

    bool is_free = speculation->drafter->is_free;
    trv_guess_request guessing = {context, workspace, most, request->cancels_draft};
    if (is_paced && !is_free) {
        guessing.most = length_to_ask(context, most, request->batch_size);
    }
    if (guessing.most > 0) {
        TRV_TRY(make_guess(speculation, &guessing));
    }

    const trv_guess *guess = &speculation->guess;
    size_t length = is_paced && is_free
                        ? best_length(context, guess->grade, guess->count, request->batch_size)
                        : guess->count;
    speculation->idle_steps = length > 0 ? 0 : speculation->idle_steps + 1;

    trv_sequence *sequence = &context->sequence;
    memcpy(sequence->tokens + sequence->count, guess->tokens, length * sizeof *guess->tokens);
    sequence->count += length;
    sequence->draft_count = length;
    return TRV_OK;
}

static void blend(double *average, double sample, double weight) {
    *average += weight * (sample - *average);
}

// Noise only ever adds time, so a faster step is believed at once.
void trv_speculation_time(trv_context *context, double seconds) {
    trv_speculation *speculation = &context->speculation;
    size_t length = context->sequence.draft_count;
    double *step = &speculation->step_seconds;
    if (!speculation->drafter) {
        return;
    }

    if (length == 0) {
        blend(step, seconds, *step == 0 || seconds < *step ? 1 : TIME_WEIGHT);
        blend(&speculation->cost, speculation->drafter->cost, DRIFT_WEIGHT);
        speculation->drafting_steps = 0;
    } else if (*step > 0) {
        double added = (seconds + speculation->guess_seconds) / *step - 1;
        double cost = added / (double)paid_length(context->model, length);
        double most = fmin(HIGHEST_COST, 3 * speculation->cost);
        blend(&speculation->cost, fmax(LOWEST_COST, fmin(cost, most)), TIME_WEIGHT);
        speculation->drafting_steps++;
    }
}

void trv_speculation_observe(trv_speculation *speculation, int32_t token) {
    const trv_guess *guess = &speculation->guess;
    if (speculation->confirmed >= guess->count) {
        return;
    }

    size_t grade = cap_grade(guess->grade + speculation->confirmed);
    size_t *samples = &speculation->sample_counts[grade];
    *samples = TRV_MIN(*samples + 1, REMEMBERED_SAMPLES - PRIOR_SAMPLES);

    bool is_hit = guess->tokens[speculation->confirmed] == token;
    blend(&speculation->hit_rates[grade], is_hit, 1.0 / (double)(PRIOR_SAMPLES + *samples));
    speculation->confirmed = is_hit ? speculation->confirmed + 1 : guess->count;
}
