// The inside of a language model.
#ifndef TRV_LLM_MODEL_H
#define TRV_LLM_MODEL_H

#include <pthread.h>

#include <trivet/communicator.h>
#include <trivet/model.h>

#include "base/arithmetic.h"
#include "base/runtime.h"
#include "base/string.h"
#include "llm/kv_pool.h"
#include "llm/signature.h"

// One way to run the graph: a function, with the sizes that its inputs are padded to.
typedef struct trv_entry_point {
    const trv_signature *signature; // NULL if the model has no such way.
    size_t token_count;             // Or TRV_ANY_SIZE, as for the next.
    size_t row_count;
} trv_entry_point;

struct trv_model {
    trv_refcount references;
    trv_runtime *runtime;
    trv_arena arena;
    trv_model_info info;
    trv_sampling sampling; // What a new context starts with.

    trv_interface interface;
    TRV_ARRAY(trv_entry_point) prefills; // The shortest first. None in a drafter head.
    trv_entry_point decode;
    trv_entry_point verify;

    // A run is shown either the whole pool and a page table, or the one page of its one sequence.
    trv_kv_pool *pool;
    bool binds_one_page;

    // NULL unless the model runs on several ranks. The executable keeps it alive.
    trv_communicator *communicator;

    trv_session *device; // NULL on the host. The executable keeps it alive.
    bool prefills_asynchronously;
    trv_executable *device_sampler; // NULL if the device does not feed itself.
    size_t device_steps;

    // Nothing above changes once the model is made.
    pthread_mutex_t lock; // Guards the next.
    struct trv_workspace *idle_workspaces;
    _Atomic uint64_t fingerprint; // 0 until it is first needed.
};

// Fills the entry points and the sizes in `info` from the interface.
TRV_MUST_USE trv_status trv_model_find_entry_points(trv_model *model,
                                                    const trv_model_options *options);

static inline bool trv_model_is_head(const trv_model *model) {
    return model->prefills.count == 0;
}

// The width of the page table.
static inline size_t trv_model_pages_per_context(const trv_model *model) {
    return trv_divide_up(model->info.context_length, model->info.page_size);
}

TRV_MUST_USE trv_status trv_model_check_tokens(const trv_model *model, const int32_t *tokens,
                                               size_t count);

// A hash of the compiled graph and all of its weights. The first call reads them.
TRV_MUST_USE trv_status trv_model_fingerprint(trv_model *model, uint64_t *out_fingerprint);

#endif
