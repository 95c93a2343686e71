// How a model is split among ranks. Every rank works out its own part from the sizes alone.
#ifndef TRV_LLM_MODELS_SHARE_H
#define TRV_LLM_MODELS_SHARE_H

#include "llm/models/config.h"

typedef struct trv_job {
    int64_t rank;
    int64_t rank_count;
} trv_job;

// `count` of `total` things, from `start` on.
typedef struct trv_share {
    int64_t start;
    int64_t count;
    int64_t total;
} trv_share;

static inline trv_share trv_share_whole(int64_t total) {
    return (trv_share){0, total, total};
}

// The same share, where each thing is `size` smaller ones.
static inline trv_share trv_share_times(trv_share share, int64_t size) {
    return (trv_share){share.start * size, share.count * size, share.total * size};
}

// That every rank gets something of each part.
TRV_MUST_USE trv_status trv_job_check(trv_job job, const trv_model_config *config);

// A rank has whole KV heads with all their query heads or, if ranks outnumber KV heads, a copy of
// one with some of its query heads.
typedef struct trv_head_shares {
    trv_share queries;
    trv_share kv;
} trv_head_shares;

trv_head_shares trv_share_heads(trv_job job, int64_t head_count, int64_t kv_head_count);

// The columns of a feed-forward, in whole blocks of `block` if there is one for each rank.
trv_share trv_share_columns(trv_job job, int64_t total, int64_t block);

// All shares but the last are equally large, so that gathering them leaves no gaps.
trv_share trv_share_vocabulary(trv_job job, int64_t total);

#endif
