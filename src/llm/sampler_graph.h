// The sampler as a graph, so that a device can feed itself its next token.
//
//     greedy(logits, position)                    -> token, position + 1
//     draw(logits, position, settings, uniforms)  -> token, position + 1
//
// It makes sampler.c's choice from the same random numbers, but for rounding, and for a top-p that
// rejects more draws than it has numbers for. It knows no masks and no penalties.
#ifndef TRV_LLM_SAMPLER_GRAPH_H
#define TRV_LLM_SAMPLER_GRAPH_H

#include <trivet/sampling.h>
#include <trivet/session.h>

// `logits` is the type of one row, as the model gives it.
TRV_MUST_USE trv_status trv_sampler_graph_compile(trv_session *session, trv_type logits,
                                                  trv_executable **out_sampler);

bool trv_sampler_graph_takes(const trv_sampling *sampling);

// Starts the choice of the token at `place`, which is one more than `position` holds.
TRV_MUST_USE trv_status trv_sampler_graph_start(trv_executable *sampler,
                                                const trv_sampling *sampling, size_t place,
                                                trv_tensor *logits, trv_tensor *position,
                                                trv_tensor *out_token_and_position[2]);

#endif
