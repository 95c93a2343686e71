#include "llm/run_ahead.h"

#include "base/limits.h"
#include "llm/sampler_graph.h"

// The tensors of one step, by role.
typedef trv_tensor *step_tensors[TRV_ROLE_COUNT];

size_t trv_steps_ahead(const trv_context *context, const trv_request *request) {
    const trv_sequence *sequence = &context->sequence;
    bool is_cancelled = request->cancels_draft && atomic_load(request->cancels_draft);
    if (!context->model->device_sampler || context->speculation.drafter || is_cancelled ||
        trv_context_backlog(context) != 1 || sequence->tokens[sequence->step - 1] < 0 ||
        !trv_sampler_graph_takes(&context->sampling)) {
        return 1;
    }

    size_t drafts = TRV_MIN(request->most_drafts, context->model->device_steps - 1);
    return TRV_MIN(drafts + 1, context->settings.length - sequence->step);
}

// The first step's token and position come from the host. One sequence on one page makes the other
// integers 0 in every step.
static trv_status fill_first_step(trv_context *context, trv_workspace *workspace,
                                  step_tensors first) {
    const trv_sequence *sequence = &context->sequence;
    trv_runtime *runtime = context->model->runtime;
    trv_extents extents = context->model->decode.signature->extents;
    for (trv_extent extent = TRV_EXTENT_TOKENS; extent <= TRV_EXTENT_ROWS; extent++) {
        extents.of[extent] = trv_size_or(extents.of[extent], 1);
    }

    static const trv_role zeros[] = {TRV_ROLE_SEQUENCE, TRV_ROLE_PAGE_TABLE, TRV_ROLE_LOGIT_ROWS};
    for (size_t i = 0; i < TRV_COUNT_OF(zeros); i++) {
        TRV_TRY(trv_workspace_shape(workspace, zeros[i], &extents, NULL));
        memset(trv_workspace_data(workspace, zeros[i]), 0, workspace->tensors[zeros[i]]->size);
    }
    workspace->states = trv_sequence_show(
        sequence, trv_workspace_data(workspace, TRV_ROLE_PAGE_TABLE), workspace->views);

    int32_t position = (int32_t)sequence->step - 1;
    TRV_TRY(trv_tensor_create(runtime, TRV_TYPE(TRV_I32, 1), &sequence->tokens[position],
                              sizeof(int32_t), &first[TRV_ROLE_TOKENS]));
    return trv_tensor_create(runtime, TRV_TYPE(TRV_I32, 1), &position, sizeof position,
                             &first[TRV_ROLE_POSITIONS]);
}

static trv_status start_steps(trv_context *context, trv_workspace *workspace, step_tensors *steps,
                              size_t count) {
    const trv_model *model = context->model;
    const trv_signature *embed = trv_interface_find(&model->interface, "embed");
    TRV_TRY(fill_first_step(context, workspace, steps[0]));

    for (size_t i = 0; i < count; i++) {
        TRV_TRY(embed ? trv_workspace_start(workspace, embed, steps[i]) : TRV_OK);
        TRV_TRY(trv_workspace_start(workspace, model->decode.signature, steps[i]));
        if (i + 1 < count) {
            trv_tensor *next[2];
            TRV_TRY(trv_sampler_graph_start(model->device_sampler, &context->sampling,
                                            context->sequence.step + i, steps[i][TRV_ROLE_LOGITS],
                                            steps[i][TRV_ROLE_POSITIONS], next));
            steps[i + 1][TRV_ROLE_TOKENS] = next[0];
            steps[i + 1][TRV_ROLE_POSITIONS] = next[1];
        }
    }
    return TRV_OK;
}

static trv_status collect_steps(trv_context *context, step_tensors *steps, size_t count) {
    trv_sequence *sequence = &context->sequence;
    const trv_model_info *info = &context->model->info;
    for (size_t i = 0; i < count; i++) {
        TRV_TRY(trv_read_floats(steps[i][TRV_ROLE_LOGITS],
                                context->rows.logits + i * info->vocabulary_size));
        if (steps[i][TRV_ROLE_HIDDEN] && info->embedding_size > 0) {
            TRV_TRY(trv_read_floats(steps[i][TRV_ROLE_HIDDEN],
                                    context->rows.hidden + i * info->embedding_size));
        }
        TRV_TRY(trv_tensor_read(steps[i][TRV_ROLE_TOKENS],
                                &sequence->tokens[sequence->step - 1 + i], sizeof(int32_t)));
    }

    sequence->draft_count = count - 1;
    sequence->count = sequence->step + sequence->draft_count;
    sequence->cached = sequence->count;
    context->rows.start = sequence->step - 1;
    context->rows.count = count;
    context->counts.runs += count;
    context->counts.computed_tokens += count;
    context->counts.drafted_tokens += sequence->draft_count;
    return TRV_OK;
}

trv_status trv_run_ahead(trv_context *context, trv_workspace *workspace, size_t steps) {
    trv_sequence *sequence = &context->sequence;
    TRV_TRY(trv_context_reserve_rows(context, context->model->device_steps));
    trv_context_drop_lookahead(context);
    trv_sequence_cut(sequence, sequence->step);

    step_tensors tensors[TRV_LIMIT_DRAFT_LENGTH] = {{NULL}};
    trv_status status =
        trv_sequence_prepare_write(sequence, sequence->step - 1, sequence->step - 1 + steps);
    status = status ? status : start_steps(context, workspace, tensors, steps);
    status = status ? status : collect_steps(context, tensors, steps);

    for (size_t i = 0; i < steps; i++) {
        trv_release_roles(tensors[i]);
    }
    if (status) {
        trv_sequence_lose_pages(sequence);
    }
    return status;
}
