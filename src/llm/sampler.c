// Sampling without sorting.
//
// Every filter keeps the tokens whose logit reaches some floor, and a row is worked on in blocks,
// so that one look at a block's maximum skips most of it.
//
// - Top-k finds its floor by bisection, counting the logits that reach it.
// - Min-p's floor is peak + temperature * log(min_p).
// - Top-p never finds its floor. A token is in the nucleus if those above it weigh less than top_p
//   of the whole. So draw one, weigh those above it and, if it is outside, draw again among them.
//   That is rejection sampling from sets that all contain the nucleus: it takes fewer than 1 /
//   top_p rounds on average, and a failed round leaves half of the mass.
#include "llm/sampler.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/hash.h"
#include "base/options.h"

enum {
    BLOCK = 128,
    LANES = 4,
};

// A million tokens this many temperatures below the peak together weigh less than a float shows.
#define NEGLIGIBLE 32.0

typedef float float_lanes __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t integer_lanes __attribute__((vector_size(LANES * sizeof(int32_t))));

void trv_sampling_init_sized(trv_sampling *sampling, size_t size) {
    trv_sampling defaults = {.size = sizeof defaults, .repetition_penalty = 1, .top_p = 1};
    trv_options_fill(sampling, size, &defaults);
}

trv_status trv_sampling_resolve(const trv_sampling *given, trv_sampling *out_sampling) {
    trv_sampling sampling;
    trv_sampling_init(&sampling);
    TRV_TRY(trv_options_copy(&sampling, given));

    const struct {
        const char *name;
        float value;
        float low;
        float high;
        const char *expected;
    } ranges[] = {
        {"repetition_penalty", sampling.repetition_penalty, FLT_MIN, FLT_MAX, "above 0"},
        {"presence_penalty", sampling.presence_penalty, -FLT_MAX, FLT_MAX, "finite"},
        {"frequency_penalty", sampling.frequency_penalty, -FLT_MAX, FLT_MAX, "finite"},
        {"temperature", sampling.temperature, 0, FLT_MAX, "0 or more"},
        {"top_p", sampling.top_p, 0, 1, "from 0 to 1"},
        {"min_p", sampling.min_p, 0, 1, "from 0 to 1"},
    };
    for (size_t i = 0; i < TRV_COUNT_OF(ranges); i++) {
        TRV_REQUIRE(ranges[i].value >= ranges[i].low && ranges[i].value <= ranges[i].high,
                    TRV_INVALID_ARGUMENT, "%s must be %s, found %g", ranges[i].name,
                    ranges[i].expected, ranges[i].value);
    }
    *out_sampling = sampling;
    return TRV_OK;
}

trv_status trv_sampler_init(trv_sampler *sampler, const trv_runtime *runtime,
                            size_t vocabulary_size) {
    size_t blocks = trv_divide_up(vocabulary_size, BLOCK);
    *sampler = (trv_sampler){
        .allocator = &runtime->allocator,
        .vocabulary_size = vocabulary_size,
        .block_count = blocks,
        .exp = trv_find_map_kernel(runtime->isa, TRV_ELEMENTWISE_EXP, TRV_F32),
        .max = trv_find_reduce_kernel(runtime->isa, TRV_ELEMENTWISE_MAX, TRV_F32),
    };
    TRV_TRY(TRV_NEW_ALIGNED(sampler->allocator, sampler->logits, 2 * blocks * (BLOCK + 1)));

    sampler->weights = sampler->logits + blocks * BLOCK;
    sampler->maxima = sampler->weights + blocks * BLOCK;
    sampler->masses = sampler->maxima + blocks;
    for (size_t i = vocabulary_size; i < blocks * BLOCK; i++) {
        sampler->logits[i] = -INFINITY;
    }
    return TRV_OK;
}

void trv_sampler_free(trv_sampler *sampler) {
    trv_free(sampler->allocator, sampler->logits);
}

static float_lanes load_lanes(const float *from) {
    float_lanes lanes;
    memcpy(&lanes, from, sizeof lanes);
    return lanes;
}

// Lowers the logit of each token that occurs, once however often it occurs. The weights are free at
// this point, and hold the logits as they were.
static void penalize_once(trv_sampler *sampler, const int32_t *tokens, size_t count, float factor,
                          float offset) {
    for (size_t i = 0; i < count; i++) {
        if (tokens[i] >= 0) {
            sampler->weights[tokens[i]] = sampler->logits[tokens[i]];
        }
    }

    for (size_t i = 0; i < count; i++) {
        if (tokens[i] >= 0) {
            float logit = sampler->weights[tokens[i]];
            sampler->logits[tokens[i]] = (logit < 0 ? logit * factor : logit / factor) - offset;
        }
    }
}

static void penalize(trv_sampler *sampler, const trv_sampling *sampling, trv_history history) {
    size_t window = sampling->penalty_window ? sampling->penalty_window : SIZE_MAX;
    size_t start = history.count - TRV_MIN(window, history.count);
    if (sampling->repetition_penalty != 1) {
        penalize_once(sampler, history.tokens + start, history.count - start,
                      sampling->repetition_penalty, 0);
    }

    start = TRV_MAX(start, history.answer_start);
    if (sampling->presence_penalty != 0) {
        penalize_once(sampler, history.tokens + start, history.count - start, 1,
                      sampling->presence_penalty);
    }
    for (size_t i = start; i < history.count && sampling->frequency_penalty != 0; i++) {
        if (history.tokens[i] >= 0) {
            sampler->logits[history.tokens[i]] -= sampling->frequency_penalty;
        }
    }
}

// Fills the maxima, and gives the first block with the largest. A NaN becomes -INFINITY.
static size_t find_peak_block(trv_sampler *sampler) {
    sampler->max(sampler->maxima, sampler->logits, sampler->block_count, BLOCK);

    size_t best = 0;
    for (size_t block = 0; block < sampler->block_count; block++) {
        if (isnan(sampler->maxima[block])) {
            float *logits = sampler->logits + block * BLOCK;
            for (size_t i = 0; i < BLOCK; i++) {
                logits[i] = isnan(logits[i]) ? -INFINITY : logits[i];
            }
            sampler->max(&sampler->maxima[block], logits, 1, BLOCK);
        }
        best = sampler->maxima[block] > sampler->maxima[best] ? block : best;
    }
    return best;
}

static int32_t find_likeliest(trv_sampler *sampler) {
    size_t block = find_peak_block(sampler);
    size_t token = block * BLOCK;
    while (sampler->logits[token] != sampler->maxima[block]) {
        token++;
    }
    return (int32_t)token;
}

// Counts the logits that reach the floor, and gives up once there are more than `enough`.
static size_t count_from(const trv_sampler *sampler, float floor, size_t enough) {
    size_t count = 0;
    for (size_t block = 0; block < sampler->block_count && count <= enough; block++) {
        if (sampler->maxima[block] < floor) {
            continue;
        }

        integer_lanes reached = {0};
        for (size_t i = block * BLOCK; i < (block + 1) * BLOCK; i += LANES) {
            reached -= load_lanes(sampler->logits + i) >= floor;
        }
        count += reached[0] + reached[1] + reached[2] + reached[3];
    }
    return count;
}

// Floats in ascending order, as consecutive integers. The map is its own inverse.
static int32_t flip_negative(int32_t bits) {
    return bits < 0 ? bits ^ INT32_MAX : bits;
}

static int64_t rank_of(float value) {
    int32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return flip_negative(bits);
}

static float value_of(int64_t rank) {
    int32_t bits = flip_negative((int32_t)rank);
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// Raises the floor until it keeps the k largest logits, and any that equal the last of them.
static float raise_to_top_k(const trv_sampler *sampler, float floor, float peak, size_t k) {
    int64_t low = rank_of(floor);
    int64_t high = rank_of(fabsf(peak) > 0 ? peak : 0.0F);
    while (low < high) {
        int64_t middle = low + (high - low + 1) / 2;
        size_t count = count_from(sampler, value_of(middle), k);
        if (count == k) {
            return value_of(middle);
        }
        low = count > k ? middle : low;
        high = count > k ? high : middle - 1;
    }
    return value_of(low);
}

static float floor_below(float peak, double distance) {
    return (float)fmax(peak - distance, -FLT_MAX);
}

static void fill_weights(trv_sampler *sampler, float floor, float peak, float temperature) {
    float scale = (float)fmin(1.0 / temperature, FLT_MAX);
    for (size_t block = 0; block < sampler->block_count; block++) {
        if (sampler->maxima[block] < floor) {
            continue;
        }

        float *weights = sampler->weights + block * BLOCK;
        for (size_t i = 0; i < BLOCK; i += LANES) {
            // Those below the floor are never read. Zero keeps them from slow subnormal results.
            float_lanes logits = load_lanes(sampler->logits + block * BLOCK + i);
            integer_lanes exponents = (integer_lanes)((logits - peak) * scale) & (logits >= floor);
            memcpy(weights + i, &exponents, sizeof exponents);
        }
        sampler->exp(weights, weights, NULL, NULL, BLOCK);
    }
}

static float_lanes weights_from(const trv_sampler *sampler, size_t token, float floor) {
    integer_lanes reached = load_lanes(sampler->logits + token) >= floor;
    return (float_lanes)((integer_lanes)load_lanes(sampler->weights + token) & reached);
}

// Fills the masses for the tokens that reach the floor, and gives their sum.
static double weigh_from(trv_sampler *sampler, float floor) {
    double total = 0;
    for (size_t block = 0; block < sampler->block_count; block++) {
        sampler->masses[block] = 0;
        if (sampler->maxima[block] < floor) {
            continue;
        }

        float_lanes even = {0};
        float_lanes odd = {0};
        for (size_t i = block * BLOCK; i < (block + 1) * BLOCK; i += 2 * LANES) {
            even += weights_from(sampler, i, floor);
            odd += weights_from(sampler, i + LANES, floor);
        }
        even += odd;
        sampler->masses[block] = (even[0] + even[1]) + (even[2] + even[3]);
        total += sampler->masses[block];
    }
    return total;
}

// The token at which the running weight, in the order of the ids, passes `target`. If rounding
// leaves the target unreached, the last one that was looked at.
static int32_t find_by_weight(const trv_sampler *sampler, float floor, double target) {
    size_t found = 0;
    for (size_t block = 0; block < sampler->block_count && target >= 0; block++) {
        found = sampler->masses[block] > 0 ? block : found;
        target -= sampler->masses[block];
    }
    target += sampler->masses[found];

    size_t token = found * BLOCK;
    for (size_t i = found * BLOCK; i < (found + 1) * BLOCK && target >= 0; i++) {
        if (sampler->logits[i] >= floor) {
            token = i;
            target -= sampler->weights[i];
        }
    }
    return (int32_t)token;
}

// The next number of a SplitMix64 stream, from 0 up to 1.
static double next_uniform(uint64_t *stream) {
    *stream += UINT64_C(0x9E3779B97F4A7C15);
    return (double)(trv_hash_integer(*stream) >> 11) * 0x1p-53;
}

static uint64_t open_stream(const trv_sampling *sampling, size_t position) {
    const uint64_t key[] = {sampling->candidate, position};
    return trv_hash(sampling->seed, key, sizeof key);
}

void trv_sampling_uniforms(const trv_sampling *sampling, size_t position, float *out_uniforms,
                           size_t count) {
    uint64_t stream = open_stream(sampling, position);
    for (size_t i = 0; i < count; i++) {
        out_uniforms[i] = (float)next_uniform(&stream);
    }
}

static int32_t draw(trv_sampler *sampler, const trv_sampling *sampling, float peak,
                    size_t position) {
    float floor = floor_below(peak, NEGLIGIBLE * sampling->temperature);
    if (sampling->top_k > 0 && sampling->top_k < sampler->vocabulary_size) {
        floor = raise_to_top_k(sampler, floor, peak, sampling->top_k);
    }
    fill_weights(sampler, floor, peak, sampling->temperature);
    double mass = weigh_from(sampler, floor);
    double nucleus = mass * sampling->top_p;

    if (sampling->min_p > 0) {
        floor = fmaxf(floor, floor_below(peak, -log(sampling->min_p) * sampling->temperature));
        mass = weigh_from(sampler, floor);
    }

    uint64_t stream = open_stream(sampling, position);
    while (true) {
        int32_t token = find_by_weight(sampler, floor, next_uniform(&stream) * mass);
        if (sampling->top_p == 1 || sampler->logits[token] == peak) {
            return token;
        }

        floor = nextafterf(sampler->logits[token], INFINITY);
        mass = weigh_from(sampler, floor);
        if (mass < nucleus) {
            return token;
        }
    }
}

// TRV_NO_TOKEN if every logit is -INFINITY or NaN.
static int32_t choose(trv_sampler *sampler, const trv_sampling *sampling, trv_history history) {
    penalize(sampler, sampling, history);

    int32_t likeliest = find_likeliest(sampler);
    float peak = sampler->logits[likeliest];
    if (peak == -INFINITY) {
        return TRV_NO_TOKEN;
    }

    bool is_certain = sampling->temperature == 0 || peak == INFINITY;
    return is_certain ? likeliest : draw(sampler, sampling, peak, history.count);
}

trv_status trv_sampler_choose(trv_sampler *sampler, const trv_sampling *sampling,
                              const float *logits, trv_history history, int32_t *out_token) {
    memcpy(sampler->logits, logits, sampler->vocabulary_size * sizeof *logits);
    for (size_t i = 0; i < sampler->suppressed_count; i++) {
        if ((size_t)sampler->suppressed[i] < sampler->vocabulary_size) {
            sampler->logits[sampler->suppressed[i]] = -INFINITY;
        }
    }

    if (sampling->mask) {
        trv_mask_request request = {history.tokens,      history.count,   history.answer_start,
                                    sampling->candidate, sampler->logits, sampler->vocabulary_size};
        TRV_TRY(sampling->mask(sampling->mask_user, &request));
    }

    uint64_t host_mode = trv_float_mode_enter();
    *out_token = choose(sampler, sampling, history);
    trv_float_mode_leave(host_mode);

    TRV_REQUIRE(*out_token != TRV_NO_TOKEN, TRV_INVALID_DATA,
                "no token can be chosen at position %zu: every logit is masked or NaN",
                history.count);
    return TRV_OK;
}

// Keeps a list in order by insertion, with logits in place of the log-probabilities.
static void list_likeliest(const trv_sampler *sampler, trv_scored_token *list, size_t count) {
    size_t listed = 0;
    for (size_t token = 0; token < sampler->vocabulary_size && count > 0; token++) {
        float logit = sampler->logits[token];
        if (listed == count && logit <= list[count - 1].log_probability) {
            bool skips_block = sampler->maxima[token / BLOCK] <= list[count - 1].log_probability;
            token |= skips_block ? BLOCK - 1 : 0;
            continue;
        }

        size_t place = listed < count ? listed++ : count - 1;
        for (; place > 0 && list[place - 1].log_probability < logit; place--) {
            list[place] = list[place - 1];
        }
        list[place] = (trv_scored_token){(int32_t)token, logit};
    }
}

// An infinite peak takes all of the probability.
static float log_probability(float logit, float peak, double log_mass) {
    return (float)((logit == peak ? 0 : (double)logit - peak) - log_mass);
}

float trv_sampler_score(trv_sampler *sampler, const float *logits, int32_t token,
                        trv_scored_token *out_likeliest, size_t count) {
    uint64_t host_mode = trv_float_mode_enter();
    memcpy(sampler->logits, logits, sampler->vocabulary_size * sizeof *logits);
    float peak = sampler->maxima[find_peak_block(sampler)];

    double log_mass = 0;
    if (isfinite(peak)) {
        float floor = floor_below(peak, NEGLIGIBLE);
        fill_weights(sampler, floor, peak, 1);
        log_mass = log(weigh_from(sampler, floor));
    }

    list_likeliest(sampler, out_likeliest, count);
    for (size_t i = 0; i < count; i++) {
        float *score = &out_likeliest[i].log_probability;
        *score = log_probability(*score, peak, log_mass);
    }

    float score = log_probability(sampler->logits[token], peak, log_mass);
    trv_float_mode_leave(host_mode);
    return score;
}
