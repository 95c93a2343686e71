#include "llm/lockstep.h"

#include "base/hash.h"
#include "runtime/collectives/communicator.h"

enum {
    FLAG_COUNT = 64
};

static uint64_t hash_inputs(const trv_workspace *workspace) {
    static const trv_role roles[] = {TRV_ROLE_TOKENS, TRV_ROLE_POSITIONS, TRV_ROLE_SEQUENCE,
                                     TRV_ROLE_LOGIT_ROWS};
    uint64_t hash = workspace->feeds.count;
    for (size_t i = 0; i < TRV_COUNT_OF(roles); i++) {
        const trv_tensor *tensor = workspace->tensors[roles[i]];
        hash = trv_hash(hash, tensor->data, tensor->size);
    }
    return hash;
}

static trv_context *asker_of(const trv_feed *feed) {
    return feed->asker ? feed->asker : feed->context;
}

// A vote has a flag for each of these feeds.
static trv_status vote(const trv_model *model, const trv_feed *feeds, size_t count,
                       trv_status status, uint64_t digest) {
    uint64_t cancels = 0;
    for (size_t i = 0; i < count; i++) {
        cancels |= (uint64_t)atomic_load(&asker_of(&feeds[i])->wants_cancel) << i;
    }
    TRV_TRY(trv_communicator_vote(model->communicator, "the tokens that they compute", status,
                                  digest, &cancels));

    for (size_t i = 0; i < count; i++) {
        if (cancels >> i & 1) {
            atomic_store(&asker_of(&feeds[i])->wants_cancel, false);
            atomic_store(&asker_of(&feeds[i])->is_cancelled, true);
        }
    }
    return TRV_OK;
}

trv_status trv_lockstep_run(const trv_workspace *workspace, trv_status status) {
    const trv_model *model = workspace->model;
    if (!model->communicator) {
        return status;
    }

    const trv_feed *feeds = workspace->feeds.items;
    size_t count = workspace->feeds.count;
    uint64_t digest = status ? 0 : hash_inputs(workspace);
    for (size_t start = 0; start < count; start += FLAG_COUNT) {
        TRV_TRY(vote(model, feeds + start, TRV_MIN(FLAG_COUNT, count - start), status, digest));
    }
    return trv_feeds_check_cancel(workspace);
}

trv_status trv_lockstep_times(trv_context *context, double *step_seconds) {
    trv_speculation *speculation = &context->speculation;
    if (!context->model->communicator || !speculation->drafter) {
        return TRV_OK;
    }

    double times[] = {*step_seconds, speculation->guess_seconds};
    TRV_TRY(trv_communicator_broadcast(context->model->communicator, 0, times, sizeof times));
    *step_seconds = times[0];
    speculation->guess_seconds = times[1];
    return TRV_OK;
}

trv_status trv_lockstep_path(const trv_model *model, const char *path, trv_writer *text,
                             const char **out_path) {
    size_t rank = trv_communicator_rank(model->communicator);
    *text = (trv_writer){&model->runtime->allocator};
    if (rank > 0) {
        trv_write_format(text, "%s.rank%zu", path, rank);
    }
    *out_path = rank > 0 ? text->bytes.items : path;
    return trv_writer_status(text);
}
