#include "server/prompt_scores.h"

#include <math.h>
#include <stdlib.h>

#include "server/completion.h"

// Each takes a row of the vocabulary's size.
#define CHUNK_TOKENS 32

// Fills the piece's scores from the logits that came before its token.
static void score(const float *logits, size_t width, trv_scored_token *likeliest,
                  trv_piece *piece) {
    size_t wanted = piece->alternative_count < width ? piece->alternative_count : width;
    size_t listed = 0;
    for (size_t token = 0; token < width; token++) {
        size_t place = listed;
        for (; place > 0 && likeliest[place - 1].log_probability < logits[token]; place--) {
            likeliest[place] = likeliest[place - 1];
        }
        likeliest[place] = (trv_scored_token){(int32_t)token, logits[token]};
        listed += listed < wanted;
    }

    double offset = log_sum_exp(logits, width);
    for (size_t i = 0; i < listed; i++) {
        likeliest[i].log_probability = (float)(likeliest[i].log_probability - offset);
    }
    piece->log_probability = (float)(logits[piece->token] - offset);
    piece->alternatives = likeliest;
    piece->alternative_count = listed;
}

trv_status score_prompt_chunk(job *work, size_t index, trv_context *context) {
    const completion *request = work->state;
    prompt *own = &request->prompts[index];
    size_t width = work->model->language.info->vocabulary_size;
    size_t start = trv_context_step(context);
    size_t end = start + CHUNK_TOKENS < own->token_count ? start + CHUNK_TOKENS : own->token_count;

    float *logits = calloc(end - start, width * sizeof *logits);
    if (!logits) {
        return trv_status_create(TRV_OUT_OF_MEMORY, "out of memory");
    }
    trv_status status = trv_context_decode_logits(context, own->tokens + start, end - start, logits,
                                                  (end - start) * width);

    // A row scores the token after its own, and nothing scores the first.
    for (; !status && own->scored <= end && own->scored < own->token_count; own->scored++) {
        trv_scored_token likeliest[MOST_TOP_LOGPROBS + 1];
        trv_piece piece = {.token = own->tokens[own->scored], .log_probability = NAN};
        if (own->scored > 0) {
            piece.alternative_count = request->options.alternative_count;
            score(logits + (own->scored - 1 - start) * width, width, likeliest, &piece);
        }
        add_prompt_score(work, index, &piece);
    }
    free(logits);
    return status;
}
