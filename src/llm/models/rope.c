#include "llm/models/rope.h"

#include <math.h>

static trv_rope_config unscaled(double theta) {
    return (trv_rope_config){.theta = theta, .proportion = 1, .amplitude = 1, .factor = 1};
}

static double yarn_amplitude(double factor, double weight) {
    return factor <= 1 ? 1 : 1 + 0.1 * weight * log(factor);
}

// Here 0 stands for the default too.
static double number_or(trv_settings settings, const char *json_key, const char *gguf_key,
                        double fallback) {
    double number = trv_setting_number(settings, json_key, gguf_key, 0);
    return number > 0 ? number : fallback;
}

static void read_yarn(trv_settings settings, int64_t context_length, trv_rope_config *rope) {
    rope->scaling = TRV_ROPE_YARN;
    rope->factor = trv_setting_scale(settings, "factor", "rope.scaling.factor",
                                     (double)context_length / rope->original_length);
    rope->fast_turns = number_or(settings, "beta_fast", "rope.scaling.yarn_beta_fast", 32);
    rope->slow_turns = number_or(settings, "beta_slow", "rope.scaling.yarn_beta_slow", 1);
    rope->blends_whole_pairs =
        trv_setting_flag(settings, "truncate", "rope.scaling.yarn_truncate", true);

    double above = trv_setting_number(settings, "mscale", NULL, 0);
    double below = trv_setting_number(settings, "mscale_all_dim", NULL, 0);
    double amplitude = above > 0 && below > 0 ? yarn_amplitude(rope->factor, above) /
                                                    yarn_amplitude(rope->factor, below)
                                              : yarn_amplitude(rope->factor, 1);
    rope->amplitude =
        trv_setting_scale(settings, "attention_factor", "rope.scaling.yarn_attn_factor", amplitude);

    if (trv_setting_number(settings, NULL, "rope.scaling.yarn_ext_factor", 1) != 1) {
        trv_setting_refuse(settings, NULL, "rope.scaling.yarn_ext_factor", TRV_UNSUPPORTED,
                           "only 1 is supported");
    }
}

static void read_llama3(trv_settings settings, trv_rope_config *rope) {
    rope->scaling = TRV_ROPE_LLAMA3;
    rope->factor = trv_setting_scale(settings, "factor", NULL, TRV_REQUIRED);
    rope->fast_turns = trv_setting_scale(settings, "high_freq_factor", NULL, TRV_REQUIRED);
    rope->slow_turns = trv_setting_scale(settings, "low_freq_factor", NULL, TRV_REQUIRED);
}

// `inner` describes the rotation. `outer`, the whole config, holds what older files put there.
static trv_rope_config read_rotation(trv_settings outer, trv_settings inner, double theta,
                                     int64_t context_length) {
    trv_rope_config rope =
        unscaled(trv_setting_scale(inner, "rope_theta", "rope.freq_base", theta));
    double original = number_or(inner, "original_max_position_embeddings",
                                "rope.scaling.original_context_length", (double)context_length);
    rope.original_length = number_or(outer, "original_max_position_embeddings", NULL, original);
    rope.proportion = trv_setting_number(outer, "partial_rotary_factor", NULL, 1);
    rope.proportion = trv_setting_number(inner, "partial_rotary_factor", NULL, rope.proportion);

    const char *key = trv_setting(inner, "rope_type", NULL) ? "rope_type" : "type";
    trv_string type =
        trv_setting_text(inner, key, "rope.scaling.type", inner.is_gguf ? "linear" : "default");
    if (trv_string_is(type, "linear") || trv_string_is(type, "proportional")) {
        double old_factor = number_or(inner, NULL, "rope.scale_linear", 1);
        rope.factor = number_or(inner, "factor", "rope.scaling.factor", old_factor);
    } else if (trv_string_is(type, "yarn")) {
        read_yarn(inner, context_length, &rope);
    } else if (trv_string_is(type, "llama3") && !inner.is_gguf) {
        read_llama3(inner, &rope);
    } else if (!trv_string_is(type, inner.is_gguf ? "none" : "default")) {
        trv_setting_refuse(inner, key, "rope.scaling.type", TRV_UNSUPPORTED,
                           "the RoPE type \"%.*s\" is not supported: expected default, linear, "
                           "llama3, yarn or proportional",
                           TRV_SHOW(type));
    }

    if (rope.proportion > 1 || (rope.proportion < 1 && !trv_string_is(type, "proportional"))) {
        trv_setting_refuse(inner, "partial_rotary_factor", NULL, TRV_UNSUPPORTED,
                           "expected 1, or less with proportional RoPE, found %g", rope.proportion);
    }
    return rope;
}

trv_rope_config trv_rope_read(trv_settings settings, double theta, int64_t context_length) {
    if (settings.is_gguf) {
        trv_rope_config rope = read_rotation(settings, settings, theta, context_length);
        rope.size = trv_setting_count(settings, NULL, "rope.dimension_count", 0);
        rope.amplitude *= trv_setting_scale(settings, NULL, "rope.scaling.attn_factor", 1);
        rope.takes_divisors = true;
        return rope;
    }

    trv_settings parameters = trv_settings_inside(settings, "rope_parameters");
    if (trv_setting(parameters, "full_attention", NULL)) {
        parameters = trv_settings_inside(parameters, "full_attention");
    }
    theta = trv_setting_scale(settings, "rope_theta", NULL, theta);
    theta = trv_setting_scale(parameters, "rope_theta", NULL, theta);

    trv_settings scaling = trv_settings_inside(settings, "rope_scaling");
    bool is_older = trv_json_member_count(scaling.object) > 0;
    return read_rotation(settings, is_older ? scaling : parameters, theta, context_length);
}

trv_rope_config trv_rope_read_local(trv_settings settings, double theta, int64_t context_length) {
    theta = trv_setting_scale(settings, "rope_local_base_freq", "rope.freq_base_swa", theta);
    if (settings.is_gguf) {
        trv_rope_config rope = unscaled(theta);
        rope.size = trv_setting_count(settings, NULL, "rope.dimension_count_swa", 0);
        return rope;
    }

    trv_settings parameters = trv_settings_inside(settings, "rope_parameters");
    return read_rotation(settings, trv_settings_inside(parameters, "sliding_attention"), theta,
                         context_length);
}

// The pair, as a real number, that makes that many turns over the original context.
static double pair_making(const trv_rope_config *rope, int64_t pair_count, double turns) {
    return (double)pair_count * log(rope->original_length / (2 * M_PI * turns)) / log(rope->theta);
}

// From 0 for a pair that keeps its speed to 1 for one that is slowed by the whole factor. Llama 3
// blends linearly in the turns, and YaRN in the pair's number.
static double slowed_share(const trv_rope_config *rope, int64_t pair, int64_t pair_count,
                           double frequency) {
    double share = 1;
    if (rope->scaling == TRV_ROPE_LLAMA3) {
        double turns = rope->original_length * frequency / (2 * M_PI);
        share = (rope->fast_turns - turns) / fmax(rope->fast_turns - rope->slow_turns, 1e-9);
    } else if (rope->scaling == TRV_ROPE_YARN) {
        double first = pair_making(rope, pair_count, rope->fast_turns);
        double last = pair_making(rope, pair_count, rope->slow_turns);
        first = fmax(rope->blends_whole_pairs ? floor(first) : first, 0);
        last = fmin(rope->blends_whole_pairs ? ceil(last) : last, 2 * (double)pair_count - 1);
        share = ((double)pair - first) / (last == first ? 0.001 : last - first);
    }
    return fmin(fmax(share, 0), 1);
}

void trv_rope_frequencies(const trv_rope_config *rope, int64_t pair_count, float *out_frequencies) {
    int64_t turning = (int64_t)(rope->proportion * (double)pair_count);
    for (int64_t pair = 0; pair < pair_count; pair++) {
        // Rounded to f32 at the same steps as in training, since the position multiplies any gap.
        float exponent = (float)pair / (float)pair_count;
        float frequency = 1.0F / (float)pow(rope->theta, exponent);

        double share = slowed_share(rope, pair, pair_count, frequency);
        double scaled = frequency * (1 - share) + frequency / rope->factor * share;
        out_frequencies[pair] = pair < turning ? (float)scaled : 0;
    }
}
