// Rotary position embeddings: how fast each pair of a head's channels turns with the position.
#ifndef TRV_LLM_MODELS_ROPE_H
#define TRV_LLM_MODELS_ROPE_H

#include "llm/models/settings.h"

typedef enum trv_rope_scaling {
    TRV_ROPE_LINEAR, // With a factor of 1, no scaling.
    TRV_ROPE_LLAMA3,
    TRV_ROPE_YARN,
} trv_rope_scaling;

// Pair i turns by theta^(-2i/size) a position, divided by anything from 1 to `factor`.
typedef struct trv_rope_config {
    double theta;
    int64_t size;      // The channels that form pairs. 0 means the whole head.
    double proportion; // Of the pairs, the share that turns at all.
    double amplitude;  // Multiplies the cosines and sines.

    // Pairs that make more than `fast_turns` over the original context keep their speed, those
    // that make fewer than `slow_turns` are slowed in full, and the scaling says how to blend.
    trv_rope_scaling scaling;
    double factor;
    double original_length;
    double fast_turns;
    double slow_turns;
    bool blends_whole_pairs;

    // GGUF gives what it has no settings for as a tensor of further divisors, "rope_freqs".
    bool takes_divisors;
} trv_rope_config;

// Reads `rope_parameters`, the older `rope_scaling` and `rope_theta`, or GGUF's keys. `theta` is
// the family's default.
trv_rope_config trv_rope_read(trv_settings settings, double theta, int64_t context_length);

// The same for the sliding layers of a family that gives them a rotation of their own.
trv_rope_config trv_rope_read_local(trv_settings settings, double theta, int64_t context_length);

// In radians a position, for each of `pair_count` pairs.
void trv_rope_frequencies(const trv_rope_config *rope, int64_t pair_count, float *out_frequencies);

#endif
