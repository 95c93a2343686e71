// A feed is a stretch of one sequence that is to go through the graph. This cuts a batch of them
// into runs: chunks with dynamic shapes, and padded lengths with static ones.
#ifndef TRV_LLM_FEED_H
#define TRV_LLM_FEED_H

#include "llm/sequence.h"
#include "llm/workspace.h"

typedef struct trv_feed {
    trv_context *context;

    // Positions. `next` is at most the sequence's `cached`, and moves up to `end`.
    size_t next;
    size_t end;

    // The positions from `first_row` on get a row of each. `hidden` may be NULL.
    size_t first_row;
    float *logits;
    float *hidden;

    const atomic_bool *cancel; // Looked at before each run. May be NULL.
    trv_context *asker;        // What a caller cancels, if that is not `context`.
    size_t taken;              // Its tokens in the run under way.
} trv_feed;

// Runs the workspace's feeds to their ends, in order, with at most `chunk_size` tokens in a run of
// dynamic shape.
TRV_MUST_USE trv_status trv_feeds_run(trv_workspace *workspace, size_t chunk_size);

// Fails if any of the workspace's feeds is cancelled.
TRV_MUST_USE trv_status trv_feeds_check_cancel(const trv_workspace *workspace);

TRV_FAILS trv_status trv_cancelled(void);

#endif
