#include "llm/models/share.h"

#include "base/arithmetic.h"

// Rows are packed in groups, so even floats are best cut at multiples of this.
#define LEAST_BLOCK 32

// Shares differ by at most one. The larger go to the later ranks, since rank 0 has more to do.
static trv_share divide(int64_t total, int64_t index, int64_t count) {
    int64_t start = total * index / count;
    return (trv_share){start, total * (index + 1) / count - start, total};
}

trv_head_shares trv_share_heads(trv_job job, int64_t head_count, int64_t kv_head_count) {
    int64_t group = head_count / kv_head_count;
    if (job.rank_count <= kv_head_count) {
        trv_share kv = divide(kv_head_count, job.rank, job.rank_count);
        return (trv_head_shares){trv_share_times(kv, group), kv};
    }

    // The ranks are divided among the KV heads, and each head's queries among its ranks.
    int64_t head = ((job.rank + 1) * kv_head_count - 1) / job.rank_count;
    trv_share ranks = divide(job.rank_count, head, kv_head_count);
    trv_share queries = divide(group, job.rank - ranks.start, ranks.count);
    return (trv_head_shares){{head * group + queries.start, queries.count, head_count},
                             {head, 1, kv_head_count}};
}

trv_share trv_share_columns(trv_job job, int64_t total, int64_t block) {
    block = TRV_MAX(block, LEAST_BLOCK);
    while (block > 1 && (total % block != 0 || total / block < job.rank_count)) {
        block /= 2;
    }
    return trv_share_times(divide(total / block, job.rank, job.rank_count), block);
}

trv_share trv_share_vocabulary(trv_job job, int64_t total) {
    int64_t most = (total + job.rank_count - 1) / job.rank_count;
    return (trv_share){job.rank * most, TRV_MIN(most, total - job.rank * most), total};
}

trv_status trv_job_check(trv_job job, const trv_model_config *config) {
    long long count = job.rank_count;
    TRV_REQUIRE(count <= config->head_count, TRV_OUT_OF_RANGE,
                "%lld attention heads cannot be split among %lld ranks",
                (long long)config->head_count, count);
    for (int64_t i = 0; i < config->layer_count; i++) {
        TRV_REQUIRE(count <= config->layers[i].feed_forward_size, TRV_OUT_OF_RANGE,
                    "a feed-forward of %lld columns cannot be split among %lld ranks",
                    (long long)config->layers[i].feed_forward_size, count);
    }

    trv_job last = {count - 1, count};
    TRV_REQUIRE(trv_share_vocabulary(last, config->vocabulary_size).count > 0, TRV_OUT_OF_RANGE,
                "a vocabulary of %lld tokens cannot be split among %lld ranks",
                (long long)config->vocabulary_size, count);
    return TRV_OK;
}
