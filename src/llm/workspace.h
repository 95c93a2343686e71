// What one call on a model works in: the tensors of a run, a batch, and a sampler.
//
// A model keeps its idle workspaces, so a warm call allocates nothing and a context stays small.
#ifndef TRV_LLM_WORKSPACE_H
#define TRV_LLM_WORKSPACE_H

#include "llm/model.h"
#include "llm/sampler.h"
#include "tensor/tensor.h"

typedef struct trv_workspace {
    trv_model *model;
    struct trv_workspace *next_idle;

    // A role's tensor takes the shape of each run, over a buffer that only ever grows.
    trv_tensor *tensors[TRV_ROLE_COUNT];
    void *buffers[TRV_ROLE_COUNT];
    size_t capacities[TRV_ROLE_COUNT];

    trv_tensor **views;  // One for each state.
    trv_tensor **states; // Those of the next run: the views, or a page on a device.
    trv_tensor **ports;  // Room for the inputs and the outputs of any function.

    TRV_ARRAY(struct trv_feed) feeds; // Empty when borrowed.
    trv_sampler sampler;

    const struct trv_context_settings *observer; // Whose callback hears of each kernel, or NULL.
} trv_workspace;

TRV_MUST_USE trv_status trv_workspace_borrow(trv_model *model, trv_workspace **out_workspace);

// Takes NULL too.
void trv_workspace_return(trv_workspace *workspace);

void trv_workspaces_destroy(trv_workspace *first_idle);

// Gives a role's tensor its shape. Its elements stay if they fit, or are those at `memory` if that
// is not NULL.
TRV_MUST_USE trv_status trv_workspace_shape(trv_workspace *workspace, trv_role role,
                                            const trv_extents *extents, void *memory);

static inline void *trv_workspace_data(const trv_workspace *workspace, trv_role role) {
    return workspace->tensors[role]->data;
}

// Runs a function on the tensors as they are. Its owner is the workspace's model, or a drafter head
// that has been checked against it.
TRV_MUST_USE trv_status trv_workspace_run(trv_workspace *workspace, const trv_model *owner,
                                          const trv_signature *signature);

// Starts one of the model's own functions on its device. An input whose role has no tensor in
// `roles` is a copy of the workspace's. The outputs go to `roles`, and the new state to its page.
TRV_MUST_USE trv_status trv_workspace_start(trv_workspace *workspace,
                                            const trv_signature *signature,
                                            trv_tensor *roles[TRV_ROLE_COUNT]);

void trv_release_roles(trv_tensor *roles[TRV_ROLE_COUNT]);

// Waits for a tensor of f32 or f16, wherever it lies, and gives its elements as f32.
TRV_MUST_USE trv_status trv_read_floats(const trv_tensor *tensor, float *out_floats);

// Fills the tokens, and from them the embeddings. `tokens` may be that role's own elements.
TRV_MUST_USE trv_status trv_workspace_embed(trv_workspace *workspace, const int32_t *tokens,
                                            size_t count);

#endif
