// The step that runs attention, dense, ragged or paged, on the thread pool.
//
// It cuts the queries into tiles: tokens that follow each other in one sequence. A task is a tile,
// with all the heads that share one KV head, against a run of spans. Where there are few tiles, as
// in decoding, one is shared among several tasks. These keep a partial for every span, and the last
// to finish merges them, in the order that a single task would.
#ifndef TRV_BACKENDS_CPU_ATTENTION_H
#define TRV_BACKENDS_CPU_ATTENTION_H

#include "backends/cpu/kv_cache.h"

typedef struct trv_attention_step {
    const trv_attention_kernels *kernels;
    trv_attention_shape shape;
    trv_kv_pages pages;
    trv_attention_attributes settings; // With its scale settled.
    size_t key_count;                  // The most that a sequence can have.

    // All are [batch, heads, tokens, columns], with no gaps in a row. A ragged batch is a batch
    // of 1.
    trv_view queries;
    trv_view out;
    trv_view mask;

    // Ragged attention: `pages.sequences` tells the sequences apart, and a token's page is the one
    // that starts at its sequence's first token. The mask is the bias, as seen from position 0.
    bool is_ragged;

    // Set by trv_attention_prepare, but for the address.
    size_t group; // Query heads for each KV head.
    size_t tile_tokens;
    size_t most_tiles;
    size_t shared_floats;
    size_t scratch_size;
    size_t temporary_size;
    trv_address temporary;
} trv_attention_step;

void trv_attention_prepare(trv_attention_step *step, size_t thread_count);

// A trv_step's `run`.
TRV_MUST_USE trv_status trv_attention_run(const void *arguments, const trv_frame *frame);

// Its `recount`, for a cache: what the tokens saw, where a plan knows only what they could.
void trv_attention_recount(const void *arguments, const trv_frame *frame,
                           trv_kernel_report *report);

#endif
