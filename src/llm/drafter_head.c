// Drafting with a head that predicts several tokens from the main model's last hidden state and KV
// cache, and keeps no state of its own. docs/language-model-graphs.md gives its function.
#include "llm/context.h"

static trv_status check_extent(const char *what, size_t head_size, size_t model_size) {
    TRV_REQUIRE(head_size == TRV_ANY_SIZE || head_size == model_size, TRV_INVALID_ARGUMENT,
                "its %s is %zu, where %zu is needed", what, head_size, model_size);
    return TRV_OK;
}

static trv_status check_states(const trv_model *model, const trv_model *head) {
    const trv_interface *interface = &model->interface;
    for (size_t i = 0; i < head->interface.states.count; i++) {
        const trv_port *wanted = &head->interface.states.items[i];
        size_t state = trv_interface_find_state(interface, wanted->name);
        TRV_REQUIRE(state < interface->states.count, TRV_INVALID_ARGUMENT,
                    "it reads \"%s\", which the model does not have", wanted->name);

        const trv_type *found = &interface->states.items[state].type;
        TRV_REQUIRE(trv_state_types_agree(&wanted->type, found), TRV_INVALID_ARGUMENT,
                    "it reads \"%s\" as %s, and the model has %s; load both with the same options",
                    wanted->name, TRV_SHOW_TYPE(&wanted->type), TRV_SHOW_TYPE(found));
    }

    size_t pages = model->binds_one_page ? 1 : interface->extents.of[TRV_EXTENT_PAGES];
    size_t head_pages = head->interface.extents.of[TRV_EXTENT_PAGES];
    TRV_REQUIRE(pages != TRV_ANY_SIZE || (head_pages == TRV_ANY_SIZE && head->interface.is_paged),
                TRV_INVALID_ARGUMENT, "it must read any number of pages, by paged attention alone");
    return check_extent("number of pages", head_pages, pages);
}

static trv_status check_head(const trv_model *model, const trv_model *head) {
    const size_t *of = head->interface.signatures.items->extents.of;
    TRV_REQUIRE(model->decode.signature->has[TRV_ROLE_HIDDEN] && model->info.embedding_size > 0,
                TRV_INVALID_ARGUMENT, "the model gives no embeddings and hidden states");
    TRV_TRY(check_extent("hidden size", of[TRV_EXTENT_EMBEDDING], model->info.embedding_size));
    TRV_TRY(
        check_extent("vocabulary size", of[TRV_EXTENT_VOCABULARY], model->info.vocabulary_size));
    TRV_TRY(check_extent("number of tokens", of[TRV_EXTENT_TOKENS], 1));
    TRV_TRY(check_extent("number of rows", of[TRV_EXTENT_ROWS], 1));
    TRV_TRY(check_extent("number of sequences", of[TRV_EXTENT_SEQUENCES], 1));
    TRV_TRY(check_extent("page table's width", of[TRV_EXTENT_TABLE],
                         trv_model_pages_per_context(model)));
    return check_states(model, head);
}

static trv_status open_head(trv_model *model, trv_model *head, trv_context **out_context) {
    (void)out_context;
    return trv_annotate(check_head(model, head), "the drafter head does not fit the model");
}

// Everything that stays the same for a whole draft.
static trv_status fill_inputs(trv_workspace *workspace, const trv_sequence *sequence,
                              const trv_signature *draft) {
    trv_extents extents = draft->extents;
    extents.of[TRV_EXTENT_TOKENS] = 1;
    extents.of[TRV_EXTENT_ROWS] = 1;
    extents.of[TRV_EXTENT_SEQUENCES] = 1;
    extents.of[TRV_EXTENT_TABLE] = trv_model_pages_per_context(workspace->model);

    static const trv_role roles[] = {TRV_ROLE_POSITIONS,  TRV_ROLE_SEQUENCE,
                                     TRV_ROLE_PAGE_TABLE, TRV_ROLE_PREVIOUS_HIDDEN,
                                     TRV_ROLE_LOGITS,     TRV_ROLE_HIDDEN};
    for (size_t i = 0; i < TRV_COUNT_OF(roles); i++) {
        TRV_TRY(trv_workspace_shape(workspace, roles[i], &extents, NULL));
    }

    const trv_tensor *table = workspace->tensors[TRV_ROLE_PAGE_TABLE];
    memset(table->data, 0, table->size);
    workspace->states = trv_sequence_show(sequence, table->data, workspace->views);
    *(int32_t *)trv_workspace_data(workspace, TRV_ROLE_POSITIONS) = (int32_t)sequence->step - 1;
    *(int32_t *)trv_workspace_data(workspace, TRV_ROLE_SEQUENCE) = 0;
    return TRV_OK;
}

static trv_status guess_by_head(const trv_guess_request *request, trv_guess *guess) {
    const trv_context *context = request->context;
    const trv_sequence *sequence = &context->sequence;
    size_t row = trv_context_find_row(context, sequence->step - 2);
    if (row == SIZE_MAX) {
        return TRV_OK;
    }

    trv_workspace *workspace = request->workspace;
    const trv_model *head = context->settings.draft_model;
    const trv_signature *draft = head->interface.signatures.items;
    TRV_TRY(fill_inputs(workspace, sequence, draft));

    trv_sampling greedy;
    trv_sampling_init(&greedy);
    const trv_tensor *previous = workspace->tensors[TRV_ROLE_PREVIOUS_HIDDEN];
    const float *hidden = context->rows.hidden + row * context->model->info.embedding_size;
    int32_t token = sequence->tokens[sequence->step - 1];

    while (guess->count < request->most) {
        memcpy(previous->data, hidden, previous->size);
        TRV_TRY(trv_workspace_embed(workspace, &token, 1));
        TRV_TRY(trv_workspace_run(workspace, head, draft));
        TRV_TRY(trv_sampler_choose(&workspace->sampler, &greedy,
                                   trv_workspace_data(workspace, TRV_ROLE_LOGITS), (trv_history){0},
                                   &token));

        hidden = trv_workspace_data(workspace, TRV_ROLE_HIDDEN);
        guess->tokens[guess->count++] = token;
    }
    return TRV_OK;
}

const trv_drafter_methods trv_head_drafter = {
    .open = open_head,
    .guess = guess_by_head,
    .hit_rates = {0.7, 0.7, 0.7, 0.7, 0.7, 0.7, 0.7, 0.7, 0.7, 0.7},
    .cost = 0.25,
};
