// Drafting with a smaller model, which follows the context in one of its own.
//
// It samples with the same settings and the same random numbers, so where the two models agree on
// the probabilities, they agree on the token.
#include "llm/context.h"
#include "text/tokenizer.h"

// Vocabularies often differ in their last, added tokens, which does no harm. This many tokens from
// the first half tell whether they are otherwise the same.
#define COMPARED_TOKENS 64

static trv_status check_vocabulary(const trv_tokenizer *main, const trv_tokenizer *draft) {
    size_t size =
        TRV_MIN(trv_tokenizer_vocabulary_size(main), trv_tokenizer_vocabulary_size(draft));
    for (size_t i = 1; i <= COMPARED_TOKENS; i++) {
        int32_t token = (int32_t)(size / 2 * i / COMPARED_TOKENS);
        trv_string expected = trv_token_bytes(main, token);
        trv_string found = trv_token_bytes(draft, token);
        TRV_REQUIRE(trv_string_equal(expected, found), TRV_INVALID_ARGUMENT,
                    "the draft model has another vocabulary: token %d is \"%.*s\" in the model and "
                    "\"%.*s\" in the draft model",
                    token, TRV_SHOW(trv_token_name(main, token)),
                    TRV_SHOW(trv_token_name(draft, token)));
    }
    return TRV_OK;
}

static trv_status open_follower(trv_model *model, trv_model *draft_model,
                                trv_context **out_context) {
    if (model->info.tokenizer && draft_model->info.tokenizer) {
        TRV_TRY(check_vocabulary(model->info.tokenizer, draft_model->info.tokenizer));
    }
    return trv_context_create(draft_model, NULL, out_context);
}

// An embedding, or an id that the smaller model lacks, becomes token 0.
static int32_t token_for(const trv_context *follower, int32_t token) {
    return (size_t)token < follower->model->info.vocabulary_size ? token : 0;
}

static void catch_up(trv_context *follower, const trv_context *context) {
    const trv_sequence *leader = &context->sequence;
    trv_sequence *sequence = &follower->sequence;
    size_t shared = 0;
    while (shared < TRV_MIN(leader->step, sequence->step) &&
           sequence->tokens[shared] == token_for(follower, leader->tokens[shared])) {
        shared++;
    }

    trv_context_drop_lookahead(follower);
    trv_sequence_cut(sequence, shared);
    for (size_t i = shared; i < leader->step; i++) {
        int32_t token = token_for(follower, leader->tokens[i]);
        trv_sequence_append(sequence, &token, 1);
    }

    sequence->answer_start = leader->answer_start;
    follower->sampling = context->sampling;
    follower->sampling.mask = NULL;
}

static trv_status decode_guess(const trv_guess_request *request, trv_workspace *workspace,
                               trv_guess *guess) {
    trv_context *follower = request->context->speculation.context;
    trv_request step = {.most_tokens = SIZE_MAX, .cancels_run = request->cancel};
    while (guess->count < request->most && follower->sequence.step < follower->settings.length) {
        int32_t token = TRV_NO_TOKEN;
        TRV_TRY(trv_context_enqueue(follower, workspace, &step));
        TRV_TRY(trv_contexts_run(workspace, request->context->settings.chunk_size));
        TRV_TRY(trv_context_choose(follower, workspace, &follower->sampling, &token));
        if ((size_t)token >= request->context->model->info.vocabulary_size) {
            break;
        }

        trv_context_accept(follower, token);
        guess->tokens[guess->count++] = token;
    }
    return TRV_OK;
}

static trv_status guess_by_model(const trv_guess_request *request, trv_guess *guess) {
    trv_context *follower = request->context->speculation.context;
    if (request->context->sequence.step >= follower->settings.length) {
        return TRV_OK;
    }
    catch_up(follower, request->context);

    trv_workspace *workspace = NULL;
    TRV_TRY(trv_workspace_borrow(follower->model, &workspace));
    trv_status status = decode_guess(request, workspace, guess);
    trv_workspace_return(workspace);
    return status;
}

const trv_drafter_methods trv_model_drafter = {
    .open = open_follower,
    .guess = guess_by_model,
    .hit_rates = {0.7, 0.7, 0.7, 0.7, 0.7, 0.7, 0.7, 0.7, 0.7, 0.7},
    .cost = 0.35,
};
