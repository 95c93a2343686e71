// Lending workspaces, and binding their tensors to a function's ports.
#include "llm/workspace.h"

#include <trivet/context.h>

#include "tensor/half.h"

static size_t most_ports(const trv_model *model) {
    return TRV_ROLE_COUNT + 2 * model->interface.states.count;
}

static trv_status create_view(trv_runtime *runtime, trv_tensor **out_view) {
    return trv_tensor_wrap(runtime, &TRV_TYPE(TRV_U8, 0), NULL, 0, NULL, NULL, out_view);
}

static trv_status fill_workspace(trv_workspace *workspace) {
    const trv_model *model = workspace->model;
    trv_runtime *runtime = model->runtime;
    TRV_TRY(TRV_NEW(&runtime->allocator, workspace->ports, most_ports(model)));
    TRV_TRY(TRV_NEW(&runtime->allocator, workspace->views, model->interface.states.count));

    for (size_t i = 0; i < model->interface.states.count; i++) {
        TRV_TRY(create_view(runtime, &workspace->views[i]));
    }
    for (trv_role role = 0; role < TRV_ROLE_COUNT; role++) {
        TRV_TRY(create_view(runtime, &workspace->tensors[role]));
    }
    workspace->states = trv_kv_pool_show(model->pool, TRV_ALL_PAGES, workspace->views);

    TRV_TRY(trv_sampler_init(&workspace->sampler, runtime, model->info.vocabulary_size));
    workspace->sampler.suppressed = model->info.suppressed_tokens;
    workspace->sampler.suppressed_count = model->info.suppressed_token_count;
    return TRV_OK;
}

static trv_status create_workspace(trv_model *model, trv_workspace **out_workspace) {
    trv_workspace *workspace = NULL;
    TRV_TRY(TRV_NEW(&model->runtime->allocator, workspace, 1));
    workspace->model = model;

    trv_status status = fill_workspace(workspace);
    if (status) {
        trv_workspaces_destroy(workspace);
        return status;
    }
    *out_workspace = workspace;
    return TRV_OK;
}

trv_status trv_workspace_borrow(trv_model *model, trv_workspace **out_workspace) {
    pthread_mutex_lock(&model->lock);
    *out_workspace = model->idle_workspaces;
    if (*out_workspace) {
        model->idle_workspaces = (*out_workspace)->next_idle;
    }
    pthread_mutex_unlock(&model->lock);

    return *out_workspace ? TRV_OK : create_workspace(model, out_workspace);
}

void trv_workspace_return(trv_workspace *workspace) {
    if (!workspace) {
        return;
    }

    trv_model *model = workspace->model;
    workspace->feeds.count = 0;
    pthread_mutex_lock(&model->lock);
    workspace->next_idle = model->idle_workspaces;
    model->idle_workspaces = workspace;
    pthread_mutex_unlock(&model->lock);
}

void trv_workspaces_destroy(trv_workspace *first_idle) {
    while (first_idle) {
        trv_workspace *workspace = first_idle;
        const trv_model *model = workspace->model;
        const trv_allocator *allocator = &model->runtime->allocator;
        first_idle = workspace->next_idle;

        for (size_t i = 0; workspace->views && i < model->interface.states.count; i++) {
            trv_tensor_release(workspace->views[i]);
        }
        for (trv_role role = 0; role < TRV_ROLE_COUNT; role++) {
            trv_tensor_release(workspace->tensors[role]);
            trv_free(allocator, workspace->buffers[role]);
        }
        trv_sampler_free(&workspace->sampler);
        trv_free(allocator, workspace->feeds.items);
        trv_free(allocator, workspace->views);
        trv_free(allocator, workspace->ports);
        trv_free(allocator, workspace);
    }
}

static trv_status reserve(trv_workspace *workspace, trv_role role, size_t size) {
    if (workspace->buffers[role] && size <= workspace->capacities[role]) {
        return TRV_OK;
    }

    const trv_allocator *allocator = &workspace->model->runtime->allocator;
    char *buffer = NULL;
    TRV_TRY(TRV_NEW_ALIGNED(allocator, buffer, size));
    trv_free(allocator, workspace->buffers[role]);
    workspace->buffers[role] = buffer;
    workspace->capacities[role] = size;
    return TRV_OK;
}

trv_status trv_workspace_shape(trv_workspace *workspace, trv_role role, const trv_extents *extents,
                               void *memory) {
    trv_type type = trv_role_type(role, extents);
    TRV_TRY(trv_type_check(&type));
    size_t size = trv_type_bytes(&type);
    if (!memory) {
        TRV_TRY(reserve(workspace, role, size));
    }

    trv_tensor *tensor = workspace->tensors[role];
    tensor->type = type;
    tensor->size = size;
    tensor->data = memory ? memory : workspace->buffers[role];
    return TRV_OK;
}

static void bind(const trv_workspace *workspace, const trv_model *owner, const trv_slot *slots,
                 size_t count, trv_tensor **out_tensors) {
    for (size_t i = 0; i < count; i++) {
        if (slots[i].role != TRV_ROLE_STATE) {
            out_tensors[i] = workspace->tensors[slots[i].role];
        } else if (owner == workspace->model) {
            out_tensors[i] = workspace->states[slots[i].state];
        } else {
            const char *name = owner->interface.states.items[slots[i].state].name;
            size_t state = trv_interface_find_state(&workspace->model->interface, name);
            out_tensors[i] = workspace->states[state];
        }
    }
}

static trv_run_options options_for(const trv_signature *signature) {
    trv_run_options options;
    trv_run_options_init(&options);
    options.function = signature->name;
    options.uses = signature->uses;
    return options;
}

// Halves are read into the upper half of the floats, and widened from the front.
trv_status trv_read_floats(const trv_tensor *tensor, float *out_floats) {
    if (tensor->type.dtype == TRV_F32) {
        return trv_tensor_read(tensor, out_floats, tensor->size);
    }

    char *halves = (char *)out_floats + tensor->size;
    TRV_TRY(trv_tensor_read(tensor, halves, tensor->size));
    for (size_t i = 0; i < tensor->size / sizeof(uint16_t); i++) {
        uint16_t half = 0;
        memcpy(&half, halves + i * sizeof half, sizeof half);
        out_floats[i] = trv_f16_to_f32(half);
    }
    return TRV_OK;
}

trv_status trv_workspace_run(trv_workspace *workspace, const trv_model *owner,
                             const trv_signature *signature) {
    trv_tensor **inputs = workspace->ports;
    trv_tensor **outputs = inputs + signature->input_count;
    bind(workspace, owner, signature->inputs, signature->input_count, inputs);
    bind(workspace, owner, signature->outputs, signature->output_count, outputs);

    trv_tensor **half_logits = NULL;
    for (size_t i = 0; signature->has_half_logits && i < signature->output_count; i++) {
        if (signature->outputs[i].role == TRV_ROLE_LOGITS) {
            half_logits = &outputs[i];
            *half_logits = NULL;
        }
    }

    trv_run_options options = options_for(signature);
    if (workspace->observer) {
        options.kernel_ran = workspace->observer->kernel_ran;
        options.user = workspace->observer->user;
    }
    TRV_TRY(trv_executable_run(owner->info.executable, inputs, signature->input_count, outputs,
                               signature->output_count, &options));
    if (!half_logits) {
        return TRV_OK;
    }

    trv_status status =
        trv_read_floats(*half_logits, trv_workspace_data(workspace, TRV_ROLE_LOGITS));
    trv_tensor_release(*half_logits);
    return status;
}

static trv_tensor **place_of(const trv_workspace *workspace, trv_tensor **roles, trv_slot slot) {
    return slot.role == TRV_ROLE_STATE ? &workspace->states[slot.state] : &roles[slot.role];
}

trv_status trv_workspace_start(trv_workspace *workspace, const trv_signature *signature,
                               trv_tensor *roles[TRV_ROLE_COUNT]) {
    const trv_model *model = workspace->model;
    trv_tensor **inputs = workspace->ports;
    trv_tensor **outputs = inputs + signature->input_count;
    for (size_t i = 0; i < signature->input_count; i++) {
        trv_tensor **place = place_of(workspace, roles, signature->inputs[i]);
        if (!*place) {
            const trv_tensor *own = workspace->tensors[signature->inputs[i].role];
            TRV_TRY(trv_tensor_create(model->runtime, own->type, own->data, own->size, place));
        }
        inputs[i] = *place;
    }

    trv_run_options options = options_for(signature);
    TRV_TRY(trv_executable_start(model->info.executable, inputs, signature->input_count, outputs,
                                 signature->output_count, &options, NULL));
    for (size_t i = 0; i < signature->output_count; i++) {
        trv_tensor **place = place_of(workspace, roles, signature->outputs[i]);
        trv_tensor_release(*place);
        *place = outputs[i];
    }
    return TRV_OK;
}

void trv_release_roles(trv_tensor *roles[TRV_ROLE_COUNT]) {
    for (trv_role role = 0; role < TRV_ROLE_COUNT; role++) {
        trv_tensor_release(roles[role]);
    }
}

trv_status trv_workspace_embed(trv_workspace *workspace, const int32_t *tokens, size_t count) {
    const trv_signature *embed = trv_interface_find(&workspace->model->interface, "embed");
    trv_extents extents = embed->extents;
    extents.of[TRV_EXTENT_TOKENS] = count;
    for (trv_role role = 0; role < TRV_ROLE_COUNT; role++) {
        if (embed->has[role]) {
            TRV_TRY(trv_workspace_shape(workspace, role, &extents, NULL));
        }
    }

    memmove(trv_workspace_data(workspace, TRV_ROLE_TOKENS), tokens, count * sizeof *tokens);
    return trv_workspace_run(workspace, workspace->model, embed);
}
